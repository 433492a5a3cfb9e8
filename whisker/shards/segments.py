"""Recordings as WebDataset shards: a sample is one segment of stimulus, with the counts of the neurons that saw it.

Its members are ``stimulus.npy``, ``counts.npy``, ``start.npy`` and ``frames.npy``, each in the narrowest type that
holds it. For spike history or coupling, ``past.npy`` has the spikes before and in the segment.
"""

from __future__ import annotations

import errno
import functools
import io
import json
import math
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neuro.recordings.blocks import SPLITS
from neuro.recordings.images import mean_over_repeats
from neuro.recordings.likelihoods import POISSON
from neuro.recordings.segments import Segment
from neuro.recordings.summary import Summary
from whisker.errors import InputError
from whisker.files import write_json
from whisker.formats import check_format, reading
from whisker.shards.manifest import FORMAT as SWEEPS
from whisker.shards.manifest import MANIFEST, Split, StoredFile, fingerprint_of
from whisker.shards.store import Folder, Store, open_store
from whisker.shards.tars import PLACE, Sample, Shards, write_index, write_shard
from whisker.shards.urls import without_password

FORMAT, VERSION = "vibrissa-recording", 1
SHARD_BYTES = 64 * 2**20
MOST_SEGMENT_BYTES = 2**30
_CHUNK = 40
_COUNTS = ("counts", "past")
_LATER_FIELDS = {
    **{"covariates": {}, "stimulus_ids": [], "bins_per_frame": 1, "past_bins": 0},
    **{"likelihood": POISSON, "offsets": [], "scales": [], "repeats": 0, "channels": []},
}
"""The fields of a summary that earlier shards lack, each with the value that it has for them."""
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
        """The same exactly for the same examples, whichever release cut them and whatever it called their split."""
        meaning = asdict(self.summary)
        del meaning["held_out"], meaning["split_rule"], meaning["bar_width_deg"]
        for extra, unused in _LATER_FIELDS.items():
            if meaning[extra] == unused:
                del meaning[extra]
        return fingerprint_of([meaning], self.splits)

    def write(self, folder: Path) -> None:
        content = {"format": FORMAT, "version": VERSION, "fingerprint": self.fingerprint, "recipe": self.recipe}
        splits = {name: asdict(split) for name, split in self.splits.items()}
        write_json(folder / MANIFEST, content | {"summary": asdict(self.summary), "splits": splits})

    @classmethod
    def read(
        cls, location: str | Path, stream: bool = False, storage_options: dict[str, Any] | None = None
    ) -> RecordingManifest:
        store = open_store(location, stream, storage_options)
        location = without_password(str(location))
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
    _check_disk_space(folder, summary)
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


def _check_disk_space(folder: Path, summary: Summary) -> None:
    """Refuse at once what could only fail after long writing."""
    needed = 0
    for group, (first, stop) in enumerate(summary.groups):
        size = sum(np.dtype(kind).itemsize * math.prod(shape) for kind, shape in _members(summary, group).values())
        if size > MOST_SEGMENT_BYTES:
            raise InputError(
                f"One segment of {summary.bins} bins and {summary.lags} lags would take {size / 2**30:.1f} GiB, and "
                "the limit is 1 GiB. Lower dataset.bins, model.lags or model.history, or use fewer pixels."
            )
        scored = (max(bins[first:stop]) for bins in summary.scored.values())
        needed += size * sum(math.ceil(bins / summary.segment_bins / (summary.repeats or 1)) for bins in scored)
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise OSError(errno.ENOSPC, f"They need at least {needed / 2**30:,.1f} GiB, and {free / 2**30:,.1f} are free")


def _a_shard_of(first: Sample, rest: Iterator[Sample]) -> Iterator[Sample]:
    yield first
    size = 0
    for sample in rest:
        yield sample
        size += sum(map(len, sample.members.values()))
        if size > SHARD_BYTES:
            return


def _members(summary: Summary, group: int) -> dict[str, tuple[str, tuple[int, ...]]]:
    """The type and shape of each array in a sample."""
    neurons = len(range(*summary.groups[group]))
    frames = summary.lags - 1 + summary.bins
    members = {
        "stimulus": (summary.stimulus_type, (frames, *summary.frame)),
        "counts": (summary.count_type, (summary.segment_bins, neurons)),
        "start": ("<i8", (neurons,)),
        "frames": ("<i8", (summary.bins,)),
    }
    if summary.covariates:
        members["covariates"] = ("<f4", (frames, sum(map(math.prod, summary.covariates.values()))))
    if summary.stimulus_ids:
        members["stimulus_id"] = ("<i8", (frames,))
    if summary.repeats:
        members["counts"] = (summary.count_type, (summary.bins, summary.repeats, neurons))
    if summary.past_bins:
        members["past"] = (summary.count_type, (summary.past_bins + summary.segment_bins, neurons))
    return members


def named_covariates(columns: Any, summary: Summary) -> dict[str, Any]:
    """The covariates by name, from an array or tensor whose last axis has them side by side."""
    named, start = {}, 0
    for name, shape in summary.covariates.items():
        named[name] = columns[..., start : start + shape[0]] if shape else columns[..., start]
        start += math.prod(shape)
    return named


def _sample(number: int, segment: Segment, summary: Summary) -> Sample:
    """A filtered bin is stored as the largest count that the type can hold, or among real values as NaN."""
    members = {}
    for name, (kind, _) in _members(summary, segment.group).items():
        values = getattr(segment, name)
        if name in _COUNTS and summary.likelihood == POISSON:
            values = np.where(np.isnan(values), np.iinfo(kind).max, values)
        values = np.ascontiguousarray(values, kind)
        members[f"{name}.npy"] = _npy_header(values.dtype, values.shape) + values.tobytes()
    return Sample(f"{number:09d}", members, (segment.group,))


@functools.lru_cache
def _npy_header(kind: np.dtype, shape: tuple[int, ...]) -> bytes:
    """It takes longer to write than a segment's values do, and every segment of a group has the same."""
    content = io.BytesIO()
    description = {"descr": np.lib.format.dtype_to_descr(kind), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(content, description)
    return content.getvalue()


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
        """The fields of some `Segment`s of one group, stacked.

        For flashed images, ``counts`` are the means over so many ``showings``, and ``by_repeat`` has every trial.
        """
        group = int(self.group[numbers[0]])
        if self._is_small:
            if group not in self._kept:
                self._kept[group] = self._read(np.arange(*self.spans[group]), group)
            arrays = {name: values[numbers - self.spans[group][0]] for name, values in self._kept[group].items()}
        else:
            arrays = self._read(numbers, group)
        if self.summary.likelihood == POISSON:
            for name in arrays.keys() & _COUNTS:
                counts = arrays[name]
                arrays[name] = np.where(counts == np.iinfo(counts.dtype).max, np.float32(np.nan), counts)
        if self.summary.repeats:
            trials = arrays["counts"]
            showings = np.sum(~np.isnan(trials), 2, np.float32)
            arrays |= {"counts": mean_over_repeats(trials.swapaxes(2, 3)), "showings": showings, "by_repeat": trials}
        return arrays

    def _read(self, numbers: np.ndarray, group: int) -> dict[str, np.ndarray]:
        with self._shards.decoding():
            kinds = _members(self.summary, group).items()
            arrays = {name: np.empty((len(numbers), *shape), kind) for name, (kind, shape) in kinds}
            for position, members in self._shards.read(numbers):
                for name, values in arrays.items():
                    # The manifest gives type and shape, so the header is passed over, and nothing can be unpickled.
                    content = members[f"{name}.npy"][-values.itemsize * math.prod(values.shape[1:]) :]
                    values[position] = np.frombuffer(content, values.dtype).reshape(values.shape[1:])
        return arrays
