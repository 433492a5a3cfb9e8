"""What workers do: simulate one object of a chunk, and write a chunk's shards once all its objects are simulated.

Each leaves a file in the dataset's ``unfinished`` folder, so that an interrupted job loses at most the objects that
were being simulated. An object's file is a line of JSON, then the packed signals. A chunk's record is JSON, and takes
the place of its objects' files.
"""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

from sim.objects.items import printable
from whisker.errors import InputError
from whisker.files import replacing, write_text
from whisker.generation.plan import Chunk, DatasetPlan, fingerprint
from whisker.shards.manifest import UNFINISHED
from whisker.shards.packing import pack
from whisker.shards.samples import sample
from whisker.shards.tars import Sample, write_shard

ObjectReport = dict[str, Any]
"""Of an object in a chunk: ``object``, ``fingerprint``, ``skipped``, ``redrawn``, ``abandoned`` and the time taken."""

_Located = tuple[dict[str, Any], BinaryIO, int, list[int]]
"""An example's record, and the file, offset and sizes of its packed signals and whiskers."""


@dataclass(frozen=True)
class ShardWriter:
    """A plan, and the folder that its dataset is being made in."""

    plan: DatasetPlan
    folder: Path

    def object_path(self, chunk: Chunk, number: int) -> Path:
        return self.folder / UNFINISHED / f"{chunk.name}.{number:06d}.piece"

    def record_path(self, chunk: Chunk) -> Path:
        return self.folder / UNFINISHED / f"{chunk.name}.json"

    def is_complete(self, chunk: Chunk) -> bool:
        return self.record_path(chunk).exists()

    def record(self, chunk: Chunk) -> dict[str, Any]:
        """Of a complete chunk: its objects' ``reports``, and its ``shards`` by split."""
        return json.loads(self.record_path(chunk).read_bytes())

    def simulate_object(self, chunk: Chunk, number: int) -> ObjectReport:
        """Simulate one object's groups in a chunk, and write them to the object's file."""
        start = time.process_time()
        item = self.plan.objects.objects[number]
        report: ObjectReport = {"object": number, "fingerprint": fingerprint(item), "skipped": None}
        report |= {"redrawn": Counter(), "abandoned": [], "engine_seconds": 0.0}
        stored: dict[str, list[Any]] = {split: [] for split in chunk.groups}
        contents: list[bytes] = []
        try:
            prepared = self.plan.prepare(number)
        except InputError as error:
            report["skipped"] = printable(str(error))
        else:
            size = 0
            for split, index in self.plan.groups_of(chunk, number):
                group = self.plan.simulate(prepared, number, split, index)
                report["redrawn"] += group.failures
                report["engine_seconds"] += group.engine_seconds
                if group.latents is None:
                    report["abandoned"].append({"id": item.id, "split": split, "group": index, "cause": group.reason})
                    continue
                turns = []
                for turn, (kept, whiskers) in enumerate(zip(group.kept, group.whiskers, strict=True)):
                    record = {"object_id": item.id, "object": number, "label": item.label, "group": index, "turn": turn}
                    signals = pack(*kept)
                    turns.append((record | group.latents, size, len(signals), len(whiskers)))
                    contents += [signals, whiskers]
                    size += len(signals) + len(whiskers)
                stored[split].append(turns)
        report["cpu_seconds"] = time.process_time() - start
        header = json.dumps({"report": report, "stored": stored})
        with replacing(self.object_path(chunk, number)) as file:
            file.writelines([header.encode(), b"\n", *contents])
        return report

    def write_shards(self, chunk: Chunk) -> None:
        """Write the examples of the chunk's objects to a shard for each split, and record the chunk as complete."""
        paths = [self.object_path(chunk, number) for number in chunk.objects]
        shards = {}
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("rb")) for path in paths]
            headers = [json.loads(file.readline()) for file in files]
            located = {
                split: [_located(header["stored"][split], file) for header, file in zip(headers, files, strict=True)]
                for split in chunk.groups
            }
            for split, examples in located.items():
                if any(examples):
                    shard = self.folder / f"{split}-{chunk.number:05d}.tar"
                    stored, rows = write_shard(shard, _samples(self.plan.in_shard_order(examples, shard.name)))
                    shards[split] = {"file": asdict(stored), "rows": rows}
        reports = [header["report"] for header in headers]
        write_text(self.record_path(chunk), json.dumps({"reports": reports, "shards": shards}))
        for path in paths:
            path.unlink(missing_ok=True)

    def reports(self, chunk: Chunk) -> list[ObjectReport]:
        """Of the chunk's objects that have been simulated so far."""
        if self.is_complete(chunk):
            return self.record(chunk)["reports"]
        reports = []
        for number in chunk.objects:
            if self.object_path(chunk, number).exists():
                with self.object_path(chunk, number).open("rb") as file:
                    reports.append(json.loads(file.readline())["report"])
        return reports

    def discard_damaged(self, chunk: Chunk) -> list[str]:
        """Forget the chunk's work whose files are not whole, as after a copy that broke off. Returns their names."""
        paths = [self.record_path(chunk), *(self.object_path(chunk, number) for number in chunk.objects)]
        damaged = []
        for path in filter(Path.exists, paths):
            try:
                sizes = self._expected_sizes(path)
            except ValueError:
                broken = [path.name]
            else:
                broken = [file.name for file, size in sizes.items() if not file.exists() or file.stat().st_size != size]
            if broken:
                path.unlink()
            damaged += broken
        return damaged

    def _expected_sizes(self, path: Path) -> dict[Path, int]:
        """The sizes that an object's file or a chunk's record gives for itself and for any shards, in bytes."""
        with path.open("rb") as file:
            line = file.readline()
        header = json.loads(line)
        sizes = {path: len(line)}
        for groups in header.get("stored", {}).values():
            sizes[path] += sum(signals + whiskers for turns in groups for _, _, signals, whiskers in turns)
        for shard in header.get("shards", {}).values():
            sizes[self.folder / shard["file"]["name"]] = shard["file"]["size"]
        return sizes


def _located(groups: list[Any], file: BinaryIO) -> list[list[_Located]]:
    start = file.tell()
    return [[(record, file, start + offset, sizes) for record, offset, *sizes in turns] for turns in groups]


def _samples(examples: Iterator[_Located]) -> Iterator[Sample]:
    for record, file, offset, sizes in examples:
        file.seek(offset)
        yield sample(record, *map(file.read, sizes))
