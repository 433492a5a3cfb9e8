"""What workers do: sweep one object into a piece, and bind a lot's pieces into shards.

Both results are files in the dataset's ``unfinished`` folder, so that an interrupted job loses at most the objects that
were being swept. A piece is a line of JSON, then the packed signals. A bound lot leaves a receipt, in JSON.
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

from scipy.spatial import QhullError

from sim.objects.items import printable
from whisker.errors import InputError
from whisker.files import replacing, write_text
from whisker.generation.plan import Chunk, DatasetPlan, fingerprint
from whisker.shards.manifest import UNFINISHED
from whisker.shards.packing import pack
from whisker.shards.samples import sample
from whisker.shards.tars import Sample, write_shard

Report = dict[str, Any]
"""Of one object in one lot: ``object``, ``fingerprint``, ``skipped``, ``redrawn``, ``abandoned`` and the time taken."""


@dataclass(frozen=True)
class ShardWriter:
    """An order, and the folder that its dataset is being made in."""

    order: DatasetPlan
    folder: Path

    def piece(self, lot: Chunk, number: int) -> Path:
        return self.folder / UNFINISHED / f"{lot.name}.{number:06d}.piece"

    def receipt(self, lot: Chunk) -> Path:
        return self.folder / UNFINISHED / f"{lot.name}.json"

    def sweep(self, lot: Chunk, number: int) -> Report:
        """Simulate one object's groups in a lot."""
        start = time.process_time()
        item = self.order.objects.objects[number]
        report: Report = {"object": number, "fingerprint": fingerprint(item), "skipped": None}
        report |= {"redrawn": Counter(), "abandoned": [], "engine_seconds": 0.0}
        stored: dict[str, list[Any]] = {split: [] for split in lot.groups}
        contents: list[bytes] = []
        try:
            prepared = self.order.prepare(number)
        except (InputError, QhullError) as error:
            report["skipped"] = printable(str(error)).partition("\n")[0]
        else:
            size = 0
            for split, index in self.order.groups_of(lot, number):
                group = self.order.group(prepared, number, split, index)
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
        with replacing(self.piece(lot, number)) as file:
            file.writelines([json.dumps({"report": report, "stored": stored}).encode(), b"\n", *contents])
        return report

    def discard_damaged(self, lot: Chunk) -> list[str]:
        """Forget the lot's work whose files are not whole, as after a copy that broke off. Returns their names."""
        damaged = []
        for path in filter(Path.exists, (self.receipt(lot), *(self.piece(lot, number) for number in lot.objects))):
            try:
                with path.open("rb") as file:
                    head = json.loads(file.readline())
                    sizes = {
                        self.folder / s["file"]["name"]: s["file"]["size"] for s in head.get("shards", {}).values()
                    }
                    examples = (
                        turn for groups in head.get("stored", {}).values() for group in groups for turn in group
                    )
                    sizes[path] = file.tell() + sum(sum(example[2:]) for example in examples)
                broken = [file.name for file, size in sizes.items() if not file.exists() or file.stat().st_size != size]
            except ValueError:
                broken = [path.name]
            if broken:
                path.unlink()
            damaged += broken
        return damaged

    def reports(self, lot: Chunk) -> list[Report]:
        """Of the lot's objects that have been swept so far."""
        if self.receipt(lot).exists():
            return json.loads(self.receipt(lot).read_bytes())["reports"]
        reports = []
        for piece in filter(Path.exists, (self.piece(lot, number) for number in lot.objects)):
            with piece.open("rb") as file:
                reports.append(json.loads(file.readline())["report"])
        return reports

    def bind(self, lot: Chunk) -> None:
        """Deal the lot's pieces into a shard for each split, and put a receipt in their place."""
        shards = {}
        with ExitStack() as stack:
            files = [stack.enter_context(self.piece(lot, number).open("rb")) for number in lot.objects]
            heads = [json.loads(file.readline()) for file in files]
            located = {
                split: [_located(head["stored"][split], file) for head, file in zip(heads, files, strict=True)]
                for split in lot.groups
            }
            for split, examples in located.items():
                if any(examples):
                    path = self.folder / f"{split}-{lot.number:05d}.tar"
                    stored, rows = write_shard(path, _samples(self.order.dealt(examples, path.name)))
                    shards[split] = {"file": asdict(stored), "rows": rows}
        write_text(self.receipt(lot), json.dumps({"reports": [head["report"] for head in heads], "shards": shards}))
        for number in lot.objects:
            self.piece(lot, number).unlink(missing_ok=True)


_Located = tuple[dict[str, Any], BinaryIO, int, list[int]]


def _located(groups: list[Any], file: BinaryIO) -> list[list[_Located]]:
    start = file.tell()
    return [[(record, file, start + offset, sizes) for record, offset, *sizes in turns] for turns in groups]


def _samples(examples: Iterator[_Located]) -> Iterator[Sample]:
    for record, file, offset, sizes in examples:
        file.seek(offset)
        yield sample(record, *map(file.read, sizes))
