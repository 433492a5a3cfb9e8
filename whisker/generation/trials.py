"""A table of trials as the order for a dataset.

Each stimulus is one of the dataset's objects, and each trial a group of one example with one sweep. A lot is a run of
trials, so a split holds them in the table's order.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sim.objects import Item, ObjectSet
from sim.protocols.trial_table import NOTHING, Trial
from sim.protocols.trials import TrialProtocol, TrialRunner
from sim.stored import file_digest
from whisker.generation.plan import Chunk, DatasetPlan, T
from whisker.generation.recipe import Group, Recipe
from whisker.shards.packing import nonzero_rows

LOT_TRIALS = 32


@dataclass(frozen=True)
class Stimulus(Item):
    """The trials that have one label. They may differ in mesh, pose and whisking."""

    trials: tuple[Trial, ...] = field(default=(), repr=False)

    def fingerprint(self) -> str:
        """A hash of the meshes and tables of angles that its trials name."""
        return self._digest

    @cached_property
    def _digest(self) -> str:
        names = (name for trial in self.trials for name in (trial.placement.mesh, dict(trial.whisking).get("angles")))
        parts = (file_digest(name) if Path(name).is_absolute() else name for name in dict.fromkeys(names) if name)
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Stimulus:
        return replace(cls(**data), trials=tuple(map(Trial.from_dict, data["trials"])))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class TrialPlan(DatasetPlan):
    trials: tuple[Trial, ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, recipe: Recipe[TrialProtocol], seed: int = 0) -> TrialPlan:
        """Read the protocol's table, and check all that it names."""
        trials = TrialRunner(recipe.protocol, recipe.rig, seed).trials()
        classes = {name: label for label, name in enumerate(dict.fromkeys(trial.category for trial in trials))}
        by_label: dict[str, list[Trial]] = {}
        for trial in trials:
            by_label.setdefault(trial.stimulus, []).append(trial)
        stimuli = []
        for name, own in by_label.items():
            splits = {"train" if trial.split == "val" else trial.split for trial in own}
            role = next(split for split in ("train", "dev", "test") if split in splits)
            stimuli.append(
                Stimulus(name, classes[own[0].category], role, f"A file of the stimulus {name}", None, tuple(own))
            )
        return cls(ObjectSet(tuple(classes), tuple(stimuli)), recipe, {}, seed, trials)

    def __post_init__(self) -> None:
        """The table has been checked, and there are no groups to ask for."""

    @cached_property
    def runner(self) -> TrialRunner:
        return TrialRunner(self.recipe.protocol, self.recipe.rig, self.seed)

    @cached_property
    def lots(self) -> tuple[Chunk, ...]:
        numbers = {item.id: number for number, item in enumerate(self.objects.objects)}
        lots = []
        for first in range(0, len(self.trials), LOT_TRIALS):
            trials = self.trials[first : first + LOT_TRIALS]
            stimuli = tuple(dict.fromkeys(numbers[trial.stimulus] for trial in trials))
            groups = {trial.split: range(first, first + len(trials)) for trial in trials}
            lots.append(Chunk("trials", first // LOT_TRIALS, stimuli, groups))
        return tuple(lots)

    def groups_of(self, lot: Chunk, number: int) -> list[tuple[str, int]]:
        wanted = self.objects.objects[number].id
        trials = (self.trials[index] for index in next(iter(lot.groups.values())))
        return [(trial.split, trial.number) for trial in trials if trial.stimulus == wanted]

    def prepare(self, number: int) -> None:
        """Trials load their own meshes: one that is broken stops the job, and is never skipped."""

    def group(self, prepared: Any, number: int, split: str, index: int) -> Group:
        trial, group = self.trials[index], Group()
        group.add([lambda: self.runner.run(trial)], nonzero_rows)
        placement = trial.placement
        size = 0.0 if placement.mesh == NOTHING else self.runner.mesh(placement).extents.max() * placement.scale
        drawn = {name: value for name, value in self.runner.whisking(trial).items() if name != "angles"}
        group.latents = {"scale": float(size), "speed": float(np.linalg.norm(placement.velocity))}
        group.latents |= {"trial": trial.id, "repeat": trial.repeat, "line": trial.line, "whisking": drawn}
        return group

    def dealt(self, examples: Sequence[Sequence[Sequence[T]]], shard: str) -> Iterator[T]:
        return iter(sorted((turns[0] for own in examples for turns in own), key=lambda example: example[0]["group"]))
