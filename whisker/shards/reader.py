"""Reading examples from a dataset, with NumPy alone."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whisker.shards.manifest import Manifest
from whisker.shards.packing import Packed, unpack, unpack_whiskers
from whisker.shards.samples import COLUMNS, RECORD, SIGNALS, WHISKERS
from whisker.shards.tars import PLACE, Shards

_READ_AHEAD = 32


@dataclass(frozen=True, eq=False)
class Example:
    """One pass of an object at every height or, if the sweeps were opened ``grouped``, at every turn too.

    Attributes
    ----------
    signals
        ``(sweep, time, whisker, link, force|moment, axis)`` in mN and mN·mm.
    label, object
        Positions in the manifest's classes and objects.
    index
        Its own position in the split.
    latents
        What was drawn for its group: ``scale``, ``speed``, ``rotation`` and ``start``. A trial, whose ``group``
        is its place in the table, has its ``trial`` id, ``repeat``, ``line`` and ``whisking``; the
        table's further ``columns`` by title; its ``start_s`` on the session's clock; and, if trials differ in length,
        its ``samples``. If animals vary, it also has what `sim.Variation.draw` gives, such as ``friction``.
    touching, angles_deg
        If the whiskers whisked: ``(sweep, time, whisker)`` contact flags, and the follicles' protraction, elevation and
        roll, ``(sweep, time, whisker, theta|phi|zeta)``.
    """

    signals: NDArray[np.float32] = field(repr=False)
    label: int
    object_id: str
    object: int
    index: int
    group: int
    turn: int
    latents: dict[str, Any]
    touching: NDArray[np.bool_] | None = field(default=None, repr=False)
    angles_deg: NDArray[np.float32] | None = field(default=None, repr=False)

    def shortened(self, samples: int) -> Example:
        """The example's first so many samples."""
        if self.signals.shape[1] <= samples:
            return self
        arrays = {name: getattr(self, name) for name in ("signals", "touching", "angles_deg")}
        return replace(self, **{name: values[:, :samples] for name, values in arrays.items() if values is not None})


class Sweeps:
    """The examples of one split, to iterate over or to pick by number. Only a small index is held in memory.

    Attributes
    ----------
    layout
        That of the examples given, which differs from the manifest's if they are ``grouped``.
    whole
        Whether trials of unequal length are given whole. Otherwise all are cut to the layout's ``samples``.
    stored
        ``(example, sample)``: the stored samples that make each example.
    """

    def __init__(self, manifest: Manifest, split: str, grouped: bool = False, whole: bool = False) -> None:
        self.manifest, self.split, self.whole = manifest, split, whole
        self.layout = manifest.layout.grouped() if grouped else manifest.layout
        self._shards = Shards(manifest.store, manifest.split(split), [name for name, _ in COLUMNS])
        index = self._shards.index
        self.stored = np.arange(len(index), dtype=np.uint32)[:, None]
        with self._shards.decoding():
            if index["label"].max() >= len(manifest.classes) or index["object"].max() >= len(manifest.objects):
                raise ValueError("its index names a class or an object that its manifest lacks")
            if grouped:
                by_group = np.lexsort((index["turn"], index["group"], index["object"])).astype(np.uint32)
                by_group = by_group.reshape(-1, manifest.layout.turns)
                self.stored = by_group[np.argsort(by_group.min(axis=1))]

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, number: int) -> Example:
        if not -len(self) <= number < len(self):
            raise IndexError(f"{self.split} has {len(self)} examples, so there is no number {number}.")
        return next(self.examples(np.array([number % len(self)])))

    def __iter__(self) -> Iterator[Example]:
        for start in range(0, len(self), _READ_AHEAD):
            yield from self.examples(np.arange(start, min(start + _READ_AHEAD, len(self))))

    def columns(self, numbers: ArrayLike | slice = slice(None)) -> dict[str, NDArray[Any]]:
        """``object``, ``label``, ``group``, ``turn``, ``scale`` and ``speed`` of examples, without reading a shard."""
        rows = self._shards.index[self.stored[:, 0][numbers]]  # type: ignore[index]
        names = (rows.dtype.names or ())[len(PLACE) :]
        return {name: rows[name].astype(np.float32 if rows[name].dtype.kind == "f" else np.int64) for name in names}

    def packed(self, numbers: NDArray[np.integer]) -> Iterator[tuple[int, Packed]]:
        """The samples of these examples in any order, each with its position in ``stored[numbers].ravel()``.

        They always have the layout's length.
        """
        layout = self.manifest.layout
        with self._shards.decoding():
            for position, members in self._shards.read(self.stored[numbers].ravel()):
                if layout.longest:
                    own = layout.lasting(json.loads(bytes(members[RECORD]))["samples"])
                    yield position, unpack(members[SIGNALS], own).first(layout.samples * len(layout.whiskers))
                else:
                    yield position, unpack(members[SIGNALS], layout)

    def records(self, numbers: NDArray[np.integer]) -> list[dict[str, Any]]:
        """What is stored about each of these examples beside its signals, such as its latents."""
        with self._shards.decoding():
            samples = self._shards.read(self.stored[numbers, 0])
            found = {position: json.loads(bytes(members[RECORD])) for position, members in samples}
        return [found[position] for position in range(len(found))]

    def digests(self) -> Iterator[bytes]:
        """A hash of each stored sample's signals, in order. Two are equal only if the signals are."""
        for start in range(0, len(self), _READ_AHEAD):
            numbers = np.arange(start, min(start + _READ_AHEAD, len(self)))
            samples = dict(self._shards.read(self.stored[numbers].ravel()))
            for position in sorted(samples):
                yield hashlib.sha256(samples[position][SIGNALS]).digest()

    def examples(self, numbers: NDArray[np.integer]) -> Iterator[Example]:
        """These examples, in this order. They are fetched together."""
        with self._shards.decoding():
            found = dict(self._shards.read(self.stored[numbers].ravel()))
        count = self.stored.shape[1]
        for i, number in enumerate(numbers.tolist()):
            with self._shards.decoding():
                record = json.loads(bytes(found[i * count][RECORD]))
                layout = self.manifest.layout
                layout = layout.lasting(record["samples"]) if layout.longest else layout
                signals = np.empty((self.layout.sweeps, *layout.shape[1:]), np.float32)
                for j, part in enumerate(signals.reshape(count, -1)):
                    unpack(found[i * count + j][SIGNALS], layout).fill(part)
                identity = {name: record.pop(name) for name in ("label", "object_id", "object", "group", "turn")}
                if self.layout.whisking:
                    parts = (unpack_whiskers(found[i * count + j][WHISKERS], layout) for j in range(count))
                    identity["touching"], identity["angles_deg"] = map(np.concatenate, zip(*parts, strict=True))
            example = Example(signals, index=number, latents=record, **identity)
            yield example if self.whole else example.shortened(self.layout.samples)


def open_sweeps(
    path: str | os.PathLike[str],
    split: str = "train",
    *,
    grouped: bool = False,
    stream: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> Sweeps:
    """Open one split of a dataset.

    Parameters
    ----------
    path
        The dataset's folder, or what `whisker.make_dataset` returned.
    split
        ``train``, ``val``, ``dev`` or ``test``.
    grouped
        Give each group of turns as one example: 12 sweeps rather than 3, under the paper's protocol.
    stream
        Allow ``path`` to be a URL: of a web server, or one that fsspec knows, such as ``s3://lab/sweeps``.
    storage_options
        ``retry_seconds``, ``timeout_seconds``, and a web server's ``headers`` or the options of fsspec's file system.

    Returns
    -------
    Sweeps
        The split's examples, to iterate over or to pick by number. An example's ``signals`` have the axes
        ``(sweep, time, whisker, link, force|moment, axis)``, in mN and mN·mm, along the axes of ``layout.frame``. Its
        ``label`` is a position in ``manifest.classes``. Each trial of a session has its own length.

    Notes
    -----
    A web server that takes range requests is read example by example, and nothing is kept. From one that does not, each
    shard is fetched once into ``downloads`` in the cache. Object storage is read in runs of 16 neighbouring examples,
    so it is shuffled in those runs. Proxies and certificates follow ``https_proxy`` and ``REQUESTS_CA_BUNDLE``.

    A status of 5xx, 408 or 429, a broken connection, or 15 s of silence is tried again for up to 90 s. A refusal, a
    missing file, a wrong checksum or an untrusted certificate is an error at once.

    Examples
    --------
    >>> import whisker
    >>> options = {"objects.classes": ["mug"], "objects.per_class": 1, "groups.train": 1, "workers": 1}
    >>> dataset = whisker.make_dataset(None, "mugs", options=options, progress=False)
    >>> sweeps = whisker.open_sweeps("mugs", "val")
    >>> len(sweeps), sweeps[0].signals.shape
    (4, (3, 110, 31, 3, 2, 3))
    >>> sweeps.manifest.classes[sweeps[0].label]
    'mug'
    """
    return Sweeps(Manifest.read(path, stream, storage_options), split, grouped, whole=True)
