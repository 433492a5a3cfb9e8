"""What the analyses of one evaluation share: the runs, the stimuli, and results that several of them need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from neuro.recordings.spikes import ResponseWindow
from whisker.analysis.categories import similar_classes
from whisker.analysis.fits import FittedRun, fits_of
from whisker.analysis.models import Models, NamedRun, NotApplicable
from whisker.analysis.stimuli import Stimuli, object_stimuli, spread_over_classes, swept_objects
from whisker.analysis.survey import LayerSurvey, survey
from whisker.errors import InputError
from whisker.progress import progress_bar
from whisker.report.content import Table
from whisker.report.files import distinct_file_names, save
from whisker.shards.manifest import Manifest
from whisker.shards.reader import Sweeps
from whisker.training.allocator import importing_torch

if TYPE_CHECKING:
    from whisker.analysis.probe import Probe

POOL = 200
"""The most objects that an experiment is planned from."""


@dataclass
class Evaluation:
    """The runs to evaluate, with the options that concern every analysis. See ``conf/evaluate.yaml``."""

    models: Models
    out: Path
    stimuli: Manifest | None = None
    recordings: str | list[str] | None = None
    window: Sequence[float] | None = None
    latency: float = 0.0
    max_objects: int | None = 1000
    step: int | None = None
    method: str = "pearson"
    level: float = 0.05
    seed: int = 0
    stream: bool = False
    trust: Sequence[str] = ()
    device: str = "auto"
    _surveys: dict[str, dict[str, LayerSurvey]] = field(default_factory=dict, repr=False)

    @property
    def seeds(self) -> list[NamedRun]:
        return [seed for seeds in self.models.values() for seed in seeds]

    @cached_property
    def sound(self) -> Evaluation | None:
        """The same evaluation without the runs that have a `NamedRun.problem`; None if every run has one."""
        kept = {model: [seed for seed in seeds if not seed.problem] for model, seeds in self.models.items()}
        kept = {model: seeds for model, seeds in kept.items() if seeds}
        if kept == self.models:
            return self
        return replace(self, models=kept, _surveys={}) if kept else None

    def only(self, models: Sequence[str], option: str) -> Evaluation:
        """The same evaluation of some of its models, which the ``option`` named. The two share their surveys."""
        if not isinstance(models, list) or not models or not all(model in list(self.models) for model in models):
            raise InputError(f"{option} must list some of these runs' models: [{','.join(self.models)}].")
        return replace(self, models={model: self.models[model] for model in models})

    @cached_property
    def ranked(self) -> list[str]:
        """The models, best first by the score that chose their checkpoints, so that test scores choose nothing."""

        def score(model: str) -> float:
            return float(np.mean([seed.run.score for seed in self.models[model]]))

        return sorted(self.models, key=score, reverse=True)

    @cached_property
    def fits(self) -> dict[str, list[FittedRun]]:
        """The runs, if they were fitted to spikes. Each loads its network and its predictions once."""
        return fits_of(self.models, self.trust, self.device)

    def best_seed(self, model: str | None = None) -> NamedRun:
        return max(self.models[model or self.ranked[0]], key=lambda seed: seed.run.score)

    @cached_property
    def class_groups(self) -> list[list[str]]:
        """The best run's classes, in groups that its top hidden layer finds alike."""
        rdms = self.best_seed().run.rdms(self.rdm_split)
        groups = similar_classes(rdms.rdms[max(len(rdms.layers) - 2, 0)], self.seed)
        return [[rdms.conditions[number] for number in group] for group in groups]

    def class_order(self, classes: Sequence[str]) -> np.ndarray:
        """The places of classes in the order of `class_groups`, with any others last."""
        if self.best_seed().run.record.targets:  # a regression's RDMs are of ranges, which have their own order
            return np.arange(len(classes))
        place = {name: number for number, name in enumerate(name for group in self.class_groups for name in group)}
        return np.argsort([place.get(name, len(place)) for name in classes], kind="stable")

    @property
    def rdm_split(self) -> str:
        return self.best_seed().run.splits[0]

    @cached_property
    def dataset(self) -> Manifest:
        """What the networks are run on: ``stimuli``, or else their own dataset if it is still where it was."""
        if self.stimuli is not None:
            return self.stimuli
        for location in dict.fromkeys(seed.run.record.dataset["location"] for seed in self.seeds):
            try:
                manifest = Manifest.read(location, self.stream)
                if manifest.fingerprint == self.seeds[0].run.record.dataset["fingerprint"]:
                    Sweeps(manifest, self.rdm_split)
                    return manifest
                problem = f"The dataset in {location} is no longer the one that was trained on."
            except InputError as error:
                problem = f"The runs' dataset cannot be read. {error}"
        raise NotApplicable(f"{problem} If it lies elsewhere, name it with stimuli=DATASET.")

    def probe(self, seed: NamedRun, trained: bool = True, window: ResponseWindow | None = None) -> Probe:
        manifest = self.dataset  # before torch, which takes seconds to import
        with importing_torch():
            from whisker.analysis.probe import Probe

        return Probe(seed.run, manifest, self.trust, trained, self.step, window, self.device)

    @cached_property
    def surveyed(self) -> Stimuli:
        """The objects of the object RDMs: those of the runs' validation split, or all of ``stimuli``."""
        if self.max_objects == 0:
            raise NotApplicable("max_objects=0 turns off the RDMs of objects.")
        manifest = self.dataset
        numbers = np.array(swept_objects(manifest, None if self.stimuli else self.rdm_split))
        classes = np.array([manifest.objects[number].label for number in numbers])
        kept = spread_over_classes(classes, self.max_objects, self.seed)
        if len(kept) < 3:
            raise NotApplicable(
                f"An RDM of objects needs three of them, and {manifest.store.location} has {len(kept)}."
            )
        return object_stimuli(manifest, numbers[kept].tolist())

    @cached_property
    def surveyed_classes(self) -> np.ndarray:
        return np.array([self.dataset.objects[number].label for (number,) in self.surveyed.objects])

    @cached_property
    def pool(self) -> np.ndarray:
        """The places in `surveyed` of the objects that an experiment may use."""
        return spread_over_classes(self.surveyed_classes, POOL, self.seed)

    def surveys(self, seeds: Sequence[NamedRun]) -> dict[str, dict[str, LayerSurvey]]:
        """The `survey` of each run, by its name."""
        with progress_bar("Object RDMs", len(seeds), shown=len(seeds) > 1, passing=True) as bar:
            for seed in seeds:
                self.survey(seed)
                bar.update()
        return {seed.name: self._surveys[seed.name] for seed in seeds}

    def survey(self, seed: NamedRun) -> dict[str, LayerSurvey]:
        """The run's responses to `surveyed`, computed once. Its object RDMs are kept in ``rdms/``."""
        if seed.name not in self._surveys:
            objects = self.surveyed
            if not self._surveys:
                rows = [
                    [name, self.dataset.classes[c]]
                    for name, c in zip(objects.labels, self.surveyed_classes, strict=True)
                ]
                save(Table("rdm_objects", "", "", ["object", "class"], rows), self.out)
            folder = self.out / "rdms" / distinct_file_names(each.name for each in self.seeds)[seed.name]
            self._surveys[seed.name] = survey(self.probe(seed), objects, self.pool, folder, self.seed)
        return self._surveys[seed.name]
