"""The order for a dataset, and how it divides into lots, each of which makes its own shards.

A lot is a few dozen objects, drawn at random, and a range of their groups. Lots depend on the order alone, and never
on workers or parts, so neither do the shards. An object is loaded once for all its groups in a lot.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from sim.objects import Item, ObjectSet
from sim.protocols.base import seeded
from sim.stored import data_digest
from whisker.checks import whole_number
from whisker.errors import InputError
from whisker.generation.recipe import Group, Recipe
from whisker.shards.manifest import SPLITS, Manifest
from whisker.shards.packing import nonzero_rows
from whisker.shards.samples import interleaved

LOT_OBJECTS = 32
LOT_GROUPS = 32
MAX_EXAMPLES = 200_000_000

_SPLITS_OF = {"train": ("train", "val"), "dev": ("dev",), "test": ("test",)}

T = TypeVar("T", bound=tuple[Any, ...])
"""An example on its way to a shard. Its record comes first."""


@dataclass(frozen=True)
class Chunk:
    """Objects by their number, and for each split the groups to simulate. It makes one shard for each such split."""

    role: str
    number: int
    objects: tuple[int, ...]
    groups: dict[str, range]

    @property
    def name(self) -> str:
        return f"{self.role}-{self.number:05d}"


@dataclass(frozen=True)
class DatasetPlan:
    """All that decides a dataset. ``groups`` says how many each object gets in each split."""

    objects: ObjectSet
    recipe: Recipe
    groups: dict[str, int]
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.groups, dict):
            raise InputError(f"groups={self.groups} must name a split, as in groups.train=4 groups.val=1.")
        for split, count in self.groups.items():
            if split not in SPLITS:
                raise InputError(f"There is no groups.{split}. The splits are: {', '.join(SPLITS)}.")
            whole_number(f"groups.{split}", count, 0)
        object.__setattr__(self, "groups", {split: self.groups.get(split, 0) for split in SPLITS})
        groups = sum(self.groups[split] for item in self.objects.objects for split in _SPLITS_OF[item.split])
        if not groups:
            raise InputError(
                "There is nothing to simulate: every split has no objects or no groups. Raise groups.train."
            )
        if (examples := groups * self.recipe.protocol.turns) > MAX_EXAMPLES:
            raise InputError(f"That is {examples:,} examples; the limit is {MAX_EXAMPLES:,}. Ask for fewer groups.")

    @cached_property
    def lots(self) -> tuple[Chunk, ...]:
        items = self.objects.objects
        shuffled = sorted(
            range(len(items)), key=lambda i: hashlib.sha256(f"{self.seed}/{items[i].id}".encode()).digest()
        )
        lots: list[Chunk] = []
        for role, splits in _SPLITS_OF.items():
            numbers = [number for number in shuffled if items[number].split == role]
            cohorts = np.array_split(numbers, -(-len(numbers) // LOT_OBJECTS)) if numbers else []
            before = len(lots)
            for first in range(0, max(self.groups[split] for split in splits), LOT_GROUPS):
                ranges = {split: range(first, min(first + LOT_GROUPS, self.groups[split])) for split in splits}
                for cohort in cohorts:
                    groups = {split: numbers for split, numbers in ranges.items() if numbers}
                    lots.append(Chunk(role, len(lots) - before, tuple(cohort.tolist()), groups))
        return tuple(lots)

    def groups_of(self, lot: Chunk, number: int) -> list[tuple[str, int]]:
        """The split and number of each group that an object gets in a lot."""
        return [(split, index) for split, indices in lot.groups.items() for index in indices]

    def sweeps_of(self, lot: Chunk, number: int) -> int:
        return len(self.groups_of(lot, number)) * self.recipe.layout.turns * self.recipe.layout.sweeps

    def prepare(self, number: int) -> Any:
        """What an object's groups share. If this raises `InputError`, the object is skipped."""
        return self.recipe.prepare(self.objects.objects[number].load())

    def group(self, prepared: Any, number: int, split: str, index: int) -> Group:
        return self.recipe.group(prepared, nonzero_rows, self.seed, self.objects.objects[number].id, split, index)

    def dealt(self, examples: Sequence[Sequence[Sequence[T]]], shard: str) -> Iterator[T]:
        """A shard's examples, given by object, group and turn, in the order in which it stores them."""
        return interleaved(examples, seeded(self.seed, shard))

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON. Its ``recipe`` is the manifest's."""
        return {
            "classes": list(self.objects.classes),
            "objects": [item.to_dict() for item in self.objects.objects],
            "layout": self.recipe.layout.to_dict(),
            "recipe": {"seed": self.seed, "groups": self.groups} | self.recipe.to_dict(),
        }

    def differences(self, earlier: dict[str, Any] | Manifest) -> list[str]:
        """How this order departs from an earlier one's `to_dict`, or from the order of a complete dataset."""
        if isinstance(earlier, Manifest):
            earlier = {
                "classes": list(earlier.classes),
                "objects": [record.source for record in earlier.objects],
                "layout": earlier.layout.to_dict(),
                "recipe": earlier.recipe,
            }
        then, now = _settings(earlier), _settings(self.to_dict())
        return [
            f"{name} was {then.get(name)} and is now {now.get(name)}"
            for name in then | now
            if then.get(name) != now.get(name)
        ]


def _settings(order: dict[str, Any]) -> dict[str, Any]:
    """An order's settings under the names that the command line gives them. Where its files lie is not one."""
    recipe, layout = order["recipe"], order["layout"]
    objects = [[source.get(name) for name in ("id", "label", "split")] for source in order["objects"]]
    digest = data_digest([order["classes"], objects], 8)
    settings = {"seed": recipe.get("seed"), "the release": recipe.get("vibrissa")}
    settings["objects"] = f"{len(objects)} in {len(order['classes'])} classes ({digest})"
    for part in ("groups", "protocol", "simulator"):
        settings |= {f"{part}.{name}": value for name, value in recipe.get(part, {}).items()}
    settings |= {"protocol.frame": layout["frame"], "protocol.table": None, "protocol.angles": None}
    return settings | {part: f"{layout[part]} ({layout[f'{part}_digest'][:8]})" for part in ("array", "mechanics")}


def fingerprint(item: Item) -> str:
    """A hash of the object's content as it is now; empty if it cannot be read."""
    try:
        return item.fingerprint()
    except InputError:
        return ""
