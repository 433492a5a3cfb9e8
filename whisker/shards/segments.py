"""Recordings as WebDataset shards: a sample is one segment of stimulus, with the counts of the neurons that saw it."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neuro.recordings.segments import Segment, Summary
from neuro.recordings.splits import SPLITS
from whisker.errors import InputError
from whisker.files import write_json
from whisker.formats import check_format, reading
from whisker.shards.manifest import FORMAT as SWEEPS
from whisker.shards.manifest import MANIFEST, Split, StoredFile, fingerprint_of
from whisker.shards.store import Folder, Store, open_store
from whisker.shards.tars import PLACE, Sample, Shards, write_index, write_shard

FORMAT, VERSION = "vibrissa-recording", 1
SHARD_BYTES = 64 * 2**20
_CHUNK = 40
_COLUMNS = [("group", "<u4")]


@dataclass(frozen=True)
class RecordingManifest:
    """A complete set of shards. ``recipe`` says which files and options made it."""

    summary: Summary
    splits: dict[str, Split] = field(repr=False)
    recipe: dict[str, Any] = field(default_factory=dict, repr=False)
    store: Store = field(default=Folder("."), compare=False)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of([asdict(self.summary)], self.splits)

    def write(self, folder: Path) -> None:
        content = {"format": FORMAT, "version": VERSION, "fingerprint": self.fingerprint, "recipe": self.recipe}
        splits = {name: asdict(split) for name, split in self.splits.items()}
        write_json(folder / MANIFEST, content | {"summary": asdict(self.summary), "splits": splits})

    @classmethod
    def read(
        cls, location: str | Path, stream: bool = False, storage_options: dict[str, Any] | None = None
    ) -> RecordingManifest:
        store = open_store(location, stream, storage_options)
        with reading(f"{location}/{MANIFEST}"):
            data = json.loads(store.read(MANIFEST))
            if data["format"] == SWEEPS:
                raise InputError(
                    f"{location} holds no recordings but whisker signals. Fit to them with dataset=trials."
                )
            check_format(data, FORMAT, VERSION, location, "a folder of recordings")
            splits = {name: Split.from_dict(split) for name, split in data["splits"].items()}
            return cls(Summary(**data["summary"]), splits, dict(data["recipe"]), store)


def write_recording(
    folder: Path, summary: Summary, segments: Callable[[str], Iterable[Segment]], recipe: dict[str, Any]
) -> RecordingManifest:
    """Write each split's segments, which must come group by group, and then the manifest."""
    splits = {}
    for split in (split for split in SPLITS if any(summary.scored[split])):
        samples = (_sample(number, each, summary) for number, each in enumerate(segments(split)))
        files, rows = list[StoredFile](), []
        for first in samples:
            file, own = write_shard(folder / f"{split}-{len(files):05d}.tar", _a_shard_of(first, samples))
            files.append(file)
            rows += own
        splits[split] = Split(
            write_index(folder / f"{split}.index.npy", np.array(rows, PLACE + _COLUMNS)), tuple(files)
        )
    manifest = RecordingManifest(summary, splits, recipe, open_store(folder))
    manifest.write(folder)
    return manifest


def _a_shard_of(first: Sample, rest: Iterator[Sample]) -> Iterator[Sample]:
    yield first
    size = 0
    for sample in rest:
        yield sample
        if (size := size + sum(map(len, sample.members.values()))) > SHARD_BYTES:
            return


def _members(summary: Summary, group: int) -> dict[str, tuple[str, tuple[int, ...]]]:
    """The type and shape of each array in a sample."""
    neurons = len(range(*summary.groups[group]))
    return {
        "stimulus": (summary.stimulus_type, (summary.lags - 1 + summary.bins, *summary.frame)),
        "counts": (summary.count_type, (summary.bins, neurons)),
        "start": ("<i8", (neurons,)),
        "frames": ("<i8", (summary.bins,)),
    }


def _sample(number: int, segment: Segment, summary: Summary) -> Sample:
    """A filtered bin is stored as the largest count that the type can hold."""
    segment = segment._replace(counts=np.nan_to_num(segment.counts, nan=np.iinfo(summary.count_type).max))
    members = {}
    for name, (kind, _) in _members(summary, segment.group).items():
        np.save(content := io.BytesIO(), np.ascontiguousarray(getattr(segment, name), kind))
        members[f"{name}.npy"] = content.getvalue()
    return Sample(f"{number:09d}", members, (segment.group,))


class Segments:
    """The segments of one split. A split of up to ``memory`` bytes is read once and kept; a larger one streams.

    Attributes
    ----------
    spans
        The first and past-the-last segment of each group.
    """

    def __init__(self, manifest: RecordingManifest, split: str, memory: float = 0) -> None:
        self.summary = manifest.summary
        self._shards = Shards(manifest.store, manifest.splits[split], [name for name, _ in _COLUMNS])
        self.group = self._shards.index["group"].astype(np.int64)
        edges = np.searchsorted(self.group, np.arange(len(self.summary.groups) + 1)).tolist()
        self.spans = {group: edges[group : group + 2] for group in np.unique(self.group).tolist()}
        self._is_small = sum(file.size for file in self._shards.files) <= memory
        self._kept: dict[int, dict[str, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.group)

    def chunks(self) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        """Every segment in order, a few at a time: their group, and their `arrays`."""
        for group, (start, stop) in self.spans.items():
            for first in range(start, stop, _CHUNK):
                yield group, self.arrays(np.arange(first, min(first + _CHUNK, stop)))

    def arrays(self, numbers: np.ndarray) -> dict[str, np.ndarray]:
        """The fields of some `Segment`s of one group, stacked."""
        group = int(self.group[numbers[0]])
        if self._is_small:
            if group not in self._kept:
                self._kept[group] = self._read(np.arange(*self.spans[group]), group)
            arrays = {name: values[numbers - self.spans[group][0]] for name, values in self._kept[group].items()}
        else:
            arrays = self._read(numbers, group)
        counts = arrays["counts"]
        return arrays | {"counts": np.where(counts == np.iinfo(counts.dtype).max, np.float32(np.nan), counts)}

    def _read(self, numbers: np.ndarray, group: int) -> dict[str, np.ndarray]:
        with self._shards.understood():
            kinds = _members(self.summary, group).items()
            arrays = {name: np.empty((len(numbers), *shape), kind) for name, (kind, shape) in kinds}
            for position, members in self._shards.read(numbers):
                for name, values in arrays.items():
                    # The manifest gives type and shape, so the header is passed over, and nothing can be unpickled.
                    content = members[f"{name}.npy"][-values.itemsize * math.prod(values.shape[1:]) :]
                    values[position] = np.frombuffer(content, values.dtype).reshape(values.shape[1:])
        return arrays
