"""Small datasets of any layout, written without an engine, whose classes can be told apart by construction."""

from functools import cache
from pathlib import Path

import numpy as np

from sim.whiskers.mechanics import measured_mechanics
from sim.whiskers.rat import rat_array
from whisker.shards.layout import SignalLayout
from whisker.shards.manifest import Manifest, ObjectRecord
from whisker.shards.packing import nonzero_rows, pack
from whisker.shards.samples import interleaved, sample, write_split
from whisker.shards.tars import write_shard


@cache
def rat_layout(**fields):
    """The layout of the default dataset; ``rat_layout(samples=22, rate=22.0)`` is a cheaper one."""
    return SignalLayout.of(rat_array(), measured_mechanics(rat_array()), **fields)


def grid_layout(rows=2, cols=3, samples=8, **fields):
    """A full grid of made-up whiskers."""
    cells = [(row, col) for row in range(rows) for col in range(cols)]
    return SignalLayout(
        whiskers=tuple(f"{chr(65 + row)}{col}" for row, col in cells),
        rows=tuple(row for row, _ in cells),
        cols=tuple(col for _, col in cells),
        bases=tuple((5.0, -10.0 + col, -2.0 * row) for row, col in cells),
        **{"samples": samples, "rate": float(samples), "array": "grid", "mechanics": "planted"} | fields,
    )


def planted_signals(layout, label, rng, noise=0.3):
    """About 15% of the rows are not zero. Which they are, and their direction, depend on the class."""
    of_class = np.random.default_rng([7, label])
    time = np.linspace(0, 1, layout.samples)[:, None]
    peak = of_class.uniform(0.2, 0.8, (layout.sweeps, 1, len(layout.whiskers)))
    active = of_class.random(peak.shape) < 0.5
    envelope = np.maximum(1 - np.abs(time - peak - noise * 0.1 * rng.normal(size=peak.shape)) / 0.15, 0) * active
    direction = of_class.normal(size=(len(layout.whiskers), layout.links, 2, 3)) * np.array([[0.05], [0.5]])
    signals = np.zeros(layout.shape, np.float32)
    rows = np.nonzero(envelope)
    clean = envelope[rows][:, None, None, None] * direction[rows[2]]
    signals[rows] = clean * (1 + noise * rng.standard_normal(clean.shape, np.float32))
    return signals


def write_planted(folder, layout=None, classes=3, objects=None, groups=None, per_shard=4, seed=0, noise=0.3):
    """Write a dataset and return its manifest.

    Parameters
    ----------
    layout
        The rat's by default.
    classes
        A number, or the names.
    objects
        Objects in each class, by split; by default 2 for train, 1 for dev and 1 for test.
    groups
        Groups of each object, by split; by default 2 for train and 1 for the others. A group has ``layout.turns``
        examples. A split with no objects or no groups is left out.
    per_shard
        Objects in a shard. The last shard takes what is left, so shards are uneven unless this divides the objects.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    layout = layout or rat_layout()
    classes = tuple(f"class{i}" for i in range(classes)) if isinstance(classes, int) else tuple(classes)
    objects = {"train": 2, "dev": 1, "test": 1} | (objects or {})
    groups = {"train": 2, "val": 1, "dev": 1, "test": 1} | (groups or {})
    records = [
        ObjectRecord(f"{name}/{split}{i}", label, split)
        for label, name in enumerate(classes)
        for split, count in objects.items()
        for i in range(count)
    ]
    rng = np.random.default_rng(seed)

    def group_of(number, group):
        record = {"object_id": records[number].id, "object": number, "label": records[number].label, "group": group}
        latents = {"scale": rng.uniform(25, 135), "speed": rng.uniform(77, 154)}
        turns = (nonzero_rows(planted_signals(layout, record["label"], rng, noise)) for _ in range(layout.turns))
        return [sample(record | {"turn": turn} | latents, pack(rows)) for turn, rows in enumerate(turns)]

    def shard_of(name, numbers, count):
        examples = [[group_of(number, group) for group in range(count)] for number in numbers]
        return write_shard(folder / name, interleaved(examples, rng))

    splits = {}
    for split, count in groups.items():
        role = "train" if split == "val" else split
        numbers = rng.permutation([i for i, record in enumerate(records) if record.split == role]).tolist()
        if numbers and count:
            shards = [
                shard_of(f"{split}-{i:05d}.tar", numbers[start : start + per_shard], count)
                for i, start in enumerate(range(0, len(numbers), per_shard))
            ]
            splits[split] = write_split(folder, split, shards)
    Manifest(layout, classes, tuple(records), splits, recipe={"seed": seed, "groups": groups}).write(folder)
    return Manifest.read(folder)
