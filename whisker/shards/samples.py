"""How examples become the samples of a shard, and in what order."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from whisker.shards.manifest import Split, StoredFile
from whisker.shards.tars import PLACE, Sample, write_index

SIGNALS, WHISKERS, RECORD = "signals.npy", "whiskers.npy", "json"

COLUMNS = [("object", "<u4"), ("label", "<u4"), ("group", "<u4"), ("turn", "<u2"), ("scale", "<f4"), ("speed", "<f4")]
"""What the index repeats of each example's record, so that batches need not parse it."""

T = TypeVar("T")


def sample(record: dict[str, Any], packed_signals: bytes, packed_whiskers: bytes = b"") -> Sample:
    """An example as it is stored. ``record`` has at least the `COLUMNS`."""
    members = {SIGNALS: packed_signals}
    if packed_whiskers:
        members[WHISKERS] = packed_whiskers
    members[RECORD] = json.dumps(record, separators=(",", ":")).encode()
    key = "{object:06d}-{group:04d}-{turn}".format(**record)
    return Sample(key, members, tuple(record[name] for name, _ in COLUMNS))


def interleaved(groups_by_object: Sequence[Sequence[Sequence[T]]], rng: np.random.Generator) -> Iterator[T]:
    """Deal out examples, given by object, group and turn, so that neighbours in a shard differ in object and turn.

    A short run of a shard is then as varied as a random draw. Each round deals one group of every object, in one order
    for all its turns, so that a run of whole groups is also only a few runs of examples.
    """
    for group in range(max(map(len, groups_by_object), default=0)):
        dealt = [groups[group] for groups in groups_by_object if group < len(groups)]
        order = np.argsort(rng.random(len(dealt))).tolist()
        for slot in range(len(dealt[0])):
            for place, number in enumerate(order):
                yield dealt[number][(slot + place) % len(dealt[number])]


def write_split(folder: Path, name: str, shards: Iterable[tuple[StoredFile, Sequence[Sequence[Any]]]]) -> Split:
    """Write the index of shards that are already in the folder, from what `write_shard` returned for each."""
    files, tables = [], []
    for file, rows in shards:
        files.append(file)
        tables.append(np.array(list(map(tuple, rows)), PLACE + COLUMNS))
    return Split(write_index(folder / f"{name}.index.npy", np.concatenate(tables)), tuple(files))
