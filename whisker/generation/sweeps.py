"""The plan for a dataset of sweeps, whose sizes, poses and speeds are drawn at random.

A chunk is a few dozen objects, drawn at random, and a range of their groups. An object is loaded once for all its
groups in a chunk.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

import sim
from sim.motion import Motion
from sim.objects import Item, ObjectSet
from sim.objects.items import PATCH
from sim.protocol import seeded
from sim.sweeps import Latents, SweepProtocol
from sim.trace import Trace
from sim.variation import Variation, varied_rig
from whisker.checks import whole_number
from whisker.errors import InputError
from whisker.generation.plan import Chunk, DatasetPlan, HeldOut, Nouns, T
from whisker.generation.recipe import Group, Prepared, Recipe, rebuilt_protocol
from whisker.generation.scene import Scene, scene_of
from whisker.shards.manifest import SPLITS, Manifest
from whisker.shards.packing import nonzero_rows
from whisker.shards.reader import Example
from whisker.shards.samples import interleaved

CHUNK_OBJECTS = 32
CHUNK_GROUPS = 32
MAX_EXAMPLES = 200_000_000

_SPLITS_OF = {"train": ("train", "val"), "dev": ("dev",), "test": ("test",)}
"""The splits in which an object is swept, by its role."""


@dataclass(frozen=True)
class SweepPlan(DatasetPlan):
    """``groups`` says how many groups of sweeps each object gets in each split."""

    groups: dict[str, int]
    seed: int = 0

    NOUNS: ClassVar[Nouns] = Nouns("sweeps", "object", "objects")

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
        engine = self.recipe.engine
        if not engine.feels_textures and any(item.source.startswith(PATCH) for item in self.objects.objects):
            raise InputError(f"{type(engine).__name__} cannot feel textures. Use the rod engine: simulator=rod.")
        examples = groups * self.recipe.protocol.turns
        if examples > MAX_EXAMPLES:
            raise InputError(f"That is {examples:,} examples; the limit is {MAX_EXAMPLES:,}. Ask for fewer groups.")

    @classmethod
    def from_manifest(cls, manifest: Manifest, recipe: Recipe) -> SweepPlan:
        items = tuple(Item.from_dict(record.source) for record in manifest.objects)
        return cls(ObjectSet(manifest.classes, items), recipe, manifest.recipe["groups"], manifest.recipe["seed"])

    @cached_property
    def chunks(self) -> tuple[Chunk, ...]:
        return tuple(chunk for role in _SPLITS_OF for chunk in self._chunks_of(role))

    def _chunks_of(self, role: str) -> list[Chunk]:
        items = self.objects.objects
        numbers = [number for number, item in enumerate(items) if item.split == role]
        if not numbers:
            return []
        numbers.sort(key=lambda number: hashlib.sha256(f"{self.seed}/{items[number].id}".encode()).digest())
        object_sets = np.array_split(numbers, math.ceil(len(numbers) / CHUNK_OBJECTS))
        counts = {split: self.groups[split] for split in _SPLITS_OF[role]}
        chunks: list[Chunk] = []
        for first in range(0, max(counts.values()), CHUNK_GROUPS):
            stop = first + CHUNK_GROUPS
            groups = {split: range(first, min(stop, count)) for split, count in counts.items() if count > first}
            for objects in object_sets:
                chunks.append(Chunk(role, len(chunks), tuple(objects.tolist()), groups))
        return chunks

    def groups_of(self, chunk: Chunk, number: int) -> list[tuple[str, int]]:
        return [(split, index) for split, indices in chunk.groups.items() for index in indices]

    def prepare(self, number: int) -> Prepared:
        return self.recipe.prepare(self.objects.objects[number].load())

    def simulate(self, prepared: Prepared, number: int, split: str, index: int) -> Group:
        return self.recipe.group(prepared, nonzero_rows, self.seed, self.objects.objects[number].id, split, index)

    def in_shard_order(self, examples: Sequence[Sequence[Sequence[T]]], shard: str) -> Iterator[T]:
        return interleaved(examples, seeded(self.seed, shard))

    def _latents(self, example: Example) -> Latents:
        kind = self.recipe.protocol.LATENTS
        return kind(*(example.latents[field.name] for field in fields(kind)))

    def _motions(self, prepared: Prepared, example: Example) -> list[Motion]:
        """Those of an example's sweeps. They go on through the later turns, as a grouped example does."""
        turns = self.recipe.motions(prepared, self._latents(example))[example.turn :]
        return [motion for turn in turns for motion in turn]

    def traces(self, prepared: Prepared, example: Example, sweeps: Sequence[int], shapes: bool = False) -> list[Trace]:
        rig = varied_rig(self.recipe.rig, example.latents)
        latents, motions = self._latents(example), self._motions(prepared, example)
        return [self.recipe.protocol.run(rig, prepared.body, motions[sweep], latents, shapes) for sweep in sweeps]

    def replay(self, example: Example, sweep: int) -> Scene:
        recipe, protocol = self.recipe, self.recipe.protocol
        prepared = self.prepare(example.object)
        latents, motion = self._latents(example), self._motions(prepared, example)[sweep]
        (trace,) = self.traces(prepared, example, [sweep], shapes=True)
        ends = np.linspace(0, motion.duration, len(trace.signals) + 1)[1:]
        poses = trace.object_poses if isinstance(trace, sim.Bout) else motion.object_at(ends)
        title = f"{example.object_id}, {latents.scale:.0f} mm long, at {latents.speed:.0f} mm/s"
        return scene_of(recipe.array, protocol, prepared.mesh, motion.scale, poses, trace, title)

    def settings(self) -> dict[str, Any]:
        return {"seed": self.seed, "groups": self.groups}

    def check_splits(self) -> None:
        if self.groups["train"] and self.groups["val"] and _repeats_itself(self.recipe.protocol, self.recipe.variation):
            raise InputError(
                "This protocol holds every variable fixed, so the val examples would be exact copies of the training "
                "ones. Give one a range, as in 'protocol.speed_mm_s=[77,154]', or leave val out with groups.val=0."
            )

    @classmethod
    def copies_to_record(cls, manifest: Manifest) -> dict[str, int]:
        return {}  # they follow from the protocol

    @classmethod
    def held_out(cls, manifest: Manifest) -> dict[str, HeldOut]:
        is_trained = "train" in manifest.splits
        is_copied: bool | None = None
        with suppress(KeyError, InputError):  # a lab's own protocol cannot be rebuilt
            variation = Variation(**manifest.recipe.get("variation", {}))
            is_copied = _repeats_itself(rebuilt_protocol(manifest.recipe["protocol"]), variation)
        swept = [record for record in manifest.objects if record.id not in manifest.skipped]
        accounts = {}
        for split, examples in manifest.counts.items():
            if split == "train":
                continue
            objects = sum(split in _SPLITS_OF[record.split] for record in swept)
            if is_trained and split == "val":
                copies = None
                if is_copied is not None:
                    copies = examples if is_copied else 0
                accounts[split] = HeldOut(examples, objects, objects, copies, is_users_split=False)
            else:
                accounts[split] = HeldOut(examples, objects, 0, 0, is_users_split=False)
        return accounts


def _repeats_itself(protocol: SweepProtocol, variation: Variation) -> bool:
    """Whether every group of an object has the same signals, because nothing that matters is drawn at random."""

    def drawn(identity: int) -> dict[str, Any]:
        latents = dict(vars(protocol.draw(identity)))
        latents |= latents.pop("rhythm", {})
        if getattr(protocol, "angles", None) is None:
            latents["stretch"] = None  # which is a place in a table of angles
        if latents.get("amplitude_deg") == 0:
            latents["frequency_hz"] = latents["phase_deg"] = None
        return latents

    return drawn(0) == drawn(1) and not variation.is_random
