"""The plan for a dataset of the trials in a table.

Each stimulus is one of the dataset's objects, and each trial is a group of one example with one sweep. A chunk is a run
of trials, so a split holds them in the table's order.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from sim.bout import Bout
from sim.errors import OverlapError, SimulationError
from sim.objects import Item, ObjectSet
from sim.objects.items import Skipped
from sim.objects.mesh_files import mesh_digest
from sim.objects.splits import MAX_CLASSES
from sim.objects.texture_names import TextureName
from sim.protocols.trial_runner import TrialRunner
from sim.protocols.trial_table import NOTHING, Trial
from sim.protocols.trials import TrialProtocol
from sim.trace import Trace
from whisker.errors import InputError
from whisker.generation.plan import Chunk, DatasetPlan, HeldOut, Nouns, T
from whisker.generation.recipe import MAX_DRAWS, Group, Recipe
from whisker.generation.scene import Scene, scene_of
from whisker.shards.manifest import Manifest
from whisker.shards.packing import nonzero_rows
from whisker.shards.reader import Example, Sweeps

CHUNK_TRIALS = 32


@dataclass(frozen=True)
class Stimulus(Item):
    """The trials that have one label. They may differ in mesh, pose and whisking."""

    trials: tuple[Trial, ...] = field(default=(), repr=False)

    def fingerprint(self) -> str:
        """A hash of the meshes, textures and tables of angles that its trials name."""
        return self._digest

    @cached_property
    def _digest(self) -> str:
        names = (name for trial in self.trials for name in (trial.placement.mesh, dict(trial.whisking).get("angles")))
        parts = (mesh_digest(name) if Path(name).is_absolute() else name for name in dict.fromkeys(names) if name)
        texts = dict.fromkeys(trial.placement.texture for trial in self.trials)
        textures = (TextureName.read(text).digest() for text in texts if text)
        return hashlib.sha256(" ".join([*parts, *textures]).encode()).hexdigest()

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Stimulus:
        return replace(cls(**data), trials=tuple(map(Trial.from_dict, data["trials"])))

    def to_dict(self) -> dict[str, Any]:
        return asdict(replace(self, trials=())) | {"trials": tuple(trial.to_dict() for trial in self.trials)}


@dataclass(frozen=True)
class TrialPlan(DatasetPlan):
    """``trials`` are in the order of their table."""

    trials: tuple[Trial, ...] = field(repr=False)
    seed: int = 0

    NOUNS: ClassVar[Nouns] = Nouns("trials", "stimulus", "stimuli")

    @classmethod
    def of(cls, recipe: Recipe[TrialProtocol], seed: int = 0) -> TrialPlan:
        """Read the protocol's table, and check all that it names."""
        runner = TrialRunner(recipe.protocol, recipe.rig, seed)
        recipe, trials = _with_own_lengths(recipe, runner.trials(recipe.variation.is_random))
        classes = tuple(dict.fromkeys(trial.category for trial in trials))
        is_for_training = len({trial.split for trial in trials}) > 1  # otherwise the classes are only names
        if is_for_training and len(classes) > MAX_CLASSES and not recipe.protocol.lenient_tables:
            raise InputError(
                f"{recipe.protocol.table} has {len(classes):,} classes, and the limit for training is {MAX_CLASSES:,}. "
                "Group the stimuli with a column class: without it, each one is a class of its own."
            )
        labels = {name: label for label, name in enumerate(classes)}
        by_stimulus: dict[str, list[Trial]] = {}
        for trial in trials:
            by_stimulus.setdefault(trial.stimulus, []).append(trial)
        stimuli = []
        for name, own in by_stimulus.items():
            splits = {"train" if trial.split == "val" else trial.split for trial in own}
            role = next(split for split in ("train", "dev", "test") if split in splits)
            source = f"A file of the stimulus {name}"
            stimuli.append(Stimulus(name, labels[own[0].category], role, source, trials=tuple(own), seed=None))
        skipped = tuple(Skipped(f"trial {id_}", reason) for id_, reason in runner.left_out.items())
        return cls(ObjectSet(classes, tuple(stimuli), skipped), recipe, trials, seed)

    @classmethod
    def from_manifest(cls, manifest: Manifest, recipe: Recipe) -> TrialPlan:
        stimuli = tuple(Stimulus.from_dict(record.source) for record in manifest.objects)
        trials = sorted((trial for stimulus in stimuli for trial in stimulus.trials), key=lambda trial: trial.number)
        return cls(ObjectSet(manifest.classes, stimuli), recipe, tuple(trials), manifest.recipe["seed"])

    @cached_property
    def runner(self) -> TrialRunner:
        return TrialRunner(self.recipe.protocol, self.recipe.rig, self.seed)

    @cached_property
    def chunks(self) -> tuple[Chunk, ...]:
        numbers = {item.id: number for number, item in enumerate(self.objects.objects)}
        chunks: list[Chunk] = []
        for first in range(0, len(self.trials), CHUNK_TRIALS):
            trials = self.trials[first : first + CHUNK_TRIALS]
            stimuli = tuple(dict.fromkeys(numbers[trial.stimulus] for trial in trials))
            groups = {trial.split: range(first, first + len(trials)) for trial in trials}
            chunks.append(Chunk("trials", len(chunks), stimuli, groups))
        return tuple(chunks)

    def groups_of(self, chunk: Chunk, number: int) -> list[tuple[str, int]]:
        wanted = self.objects.objects[number].id
        first = chunk.number * CHUNK_TRIALS
        trials = self.trials[first : first + CHUNK_TRIALS]
        return [(trial.split, trial.number) for trial in trials if trial.stimulus == wanted]

    def prepare(self, number: int) -> None:
        """Trials load their own meshes: one that is broken stops the job, and is never skipped."""

    def simulate(self, prepared: None, number: int, split: str, index: int) -> Group:
        trial, group = self.trials[index], Group()
        animal = self._run_on_an_animal(trial, group)
        placement = trial.placement
        size = 0.0 if placement.mesh == NOTHING else self.runner.mesh(placement).extents.max() * placement.scale
        group.latents = {
            "scale": float(size),
            "speed": float(np.linalg.norm(placement.velocity)),
            "trial": trial.id,
            "repeat": trial.repeat,
            "line": trial.line,
            "whisking": {name: value for name, value in self.runner.whisking(trial).items() if name != "angles"},
            **animal,
        }
        if trial.columns:
            group.latents["columns"] = dict(trial.columns)
        if trial.start_s is not None:
            group.latents["start_s"] = trial.start_s
        if self.recipe.longest:
            group.latents["samples"] = self.recipe.protocol.samples_of(trial)
        return group

    def _run_on_an_animal(self, trial: Trial, group: Group) -> dict[str, Any]:
        """Add a trial to its group, and return the animal. One on which the trial fails is drawn again."""
        variation = self.recipe.variation
        draws = MAX_DRAWS if variation.is_random else 1
        for draw in range(draws):
            animal = variation.draw(self.recipe.array, self.seed, trial.stimulus, trial.repeat, draw)
            try:
                group.add([partial(self.runner.run, trial, animal=animal)], nonzero_rows)
                break
            except (OverlapError, SimulationError) as error:
                if draw == draws - 1:
                    raise
                group.discard(error)
        return animal

    def in_shard_order(self, examples: Sequence[Sequence[Sequence[T]]], shard: str) -> Iterator[T]:
        trials = (turns[0] for groups in examples for turns in groups)
        return iter(sorted(trials, key=lambda example: example[0]["group"]))

    def traces(self, prepared: None, example: Example, sweeps: Sequence[int], shapes: bool = False) -> list[Trace]:
        return [self.runner.run(self.trials[example.group], shapes, example.latents) for _ in sweeps]

    def replay(self, example: Example, sweep: int) -> Scene:
        trial = self.trials[example.group]
        return trial_scene(self.runner, trial, self.runner.run(trial, shapes=True, animal=example.latents))

    def settings(self) -> dict[str, Any]:
        return {"seed": self.seed, "groups": {}}

    def check_splits(self) -> None:
        """The splits are the table's own, so copies across them are counted and not refused."""

    @classmethod
    def copies_to_record(cls, manifest: Manifest) -> dict[str, int]:
        held_out = [split for split in manifest.splits if split != "train"]
        if not held_out:
            return {}
        trained = set(Sweeps(manifest, "train").digests()) if "train" in manifest.splits else set()
        return {split: sum(digest in trained for digest in Sweeps(manifest, split).digests()) for split in held_out}

    @classmethod
    def held_out(cls, manifest: Manifest) -> dict[str, HeldOut]:
        copies = manifest.copies
        if not copies:
            with suppress(InputError, OSError):  # a run keeps its dataset's manifest without the shards
                copies = cls.copies_to_record(manifest)
        splits_of_stimuli = [{trial["split"] for trial in record.source["trials"]} for record in manifest.objects]
        accounts = {}
        for split, examples in manifest.counts.items():
            if split == "train":
                continue
            shown = [splits for splits in splits_of_stimuli if split in splits]
            known = sum("train" in splits for splits in shown)
            accounts[split] = HeldOut(examples, len(shown), known, copies.get(split), is_users_split=True)
        return accounts

    @classmethod
    def is_for_training(cls, manifest: Manifest) -> bool:
        return len(manifest.splits) > 1


def _with_own_lengths(
    recipe: Recipe[TrialProtocol], trials: tuple[Trial, ...]
) -> tuple[Recipe[TrialProtocol], tuple[Trial, ...]]:
    """If any trial has a length of its own, all get theirs, and the protocol gets that of the shortest."""
    protocol = recipe.protocol
    if all(trial.duration_s is None for trial in trials):
        return recipe, trials
    lengths = [protocol.samples_of(trial) for trial in trials]
    timed = (replace(trial, duration_s=own / protocol.rate) for trial, own in zip(trials, lengths, strict=True))
    shortest = protocol.with_clock(min(lengths) / protocol.rate, protocol.rate)
    return replace(recipe, protocol=shortest, longest=max(lengths) if max(lengths) > min(lengths) else 0), tuple(timed)


def trial_scene(runner: TrialRunner, trial: Trial, bout: Bout) -> Scene:
    """The scene of a trial that was run with ``shapes=True``."""
    mesh, scale = runner.mesh(trial.placement), trial.placement.scale
    title = f"{trial.stimulus}, trial {trial.id}"
    return scene_of(runner.rig.array, runner.protocol, mesh, scale, bout.object_poses, bout, title)
