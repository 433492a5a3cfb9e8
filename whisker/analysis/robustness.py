"""``analysis=robustness``: each model's score with noisy sensors, and on other bodies than the dataset's.

One imperfection changes at a time, and nothing is trained again. An ideal or noisy sensor is replaced by one with the
level in question, and any other sensor is given noisy loads. For each body the examples are simulated once for all the
runs, and compared with the same examples simulated on the dataset's own animals. So a change of engine since the
dataset was made counts as no loss. A regression's targets stay as stored. If the meshes are gone or have changed, only
the sensors are tried.

An example that a network refuses counts as wrong, or as a guess of the training mean. Each loss is tested in pairs,
with Holm's correction over all levels and models. Where there is none, the report says how large a loss could have been
missed. A network that was given to `whisker.fit` as a module, or that has its own dataset class, cannot be analysed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.held_out import ScoredSplit, scored_split
from whisker.analysis.imperfections import IMPERFECTIONS, Imperfection, Outputs, body_levels, outputs_for
from whisker.analysis.predictions import (
    Predictions,
    chosen_split,
    facts_of,
    in_order_of,
    require_classifiers,
    shared_classes,
    shared_splits,
    trained_on_sweeps,
)
from whisker.analysis.robustness_report import Measured, Series, robustness_section
from whisker.analysis.stimuli import spread_over_classes
from whisker.checks import number, whole_number
from whisker.errors import InputError
from whisker.generation.stored import simulate_again
from whisker.networks.targets import QUANTITIES
from whisker.progress import progress_bar
from whisker.report.content import Section, counted
from whisker.shards.layout import SignalLayout
from whisker.shards.reader import Sweeps
from whisker.training.allocator import importing_torch

if TYPE_CHECKING:
    from whisker.analysis.imperfect_sensing import ImperfectSensing

SWEEP_DATA = "whisker.training.sweep_data.SweepData"
MOST_SIMULATED, FEWEST_SIMULATED = 200, 16
SIMULATED_SECONDS = {"still": 600.0, "whisking": 150.0}
"""How much is simulated for each body by default. Whiskers that move cost several times as much as still ones."""


@dataclass
class Robustness:
    """The analysis, as an object so that its options are refused before any network is run.

    ``conf/analysis/robustness.yaml`` describes them.
    """

    split: str = "auto"
    examples: int = 500
    simulated: int | str = "auto"
    noise: Sequence[float] = ()
    floor: Sequence[float] = ()
    lost: Sequence[float] = ()
    friction: Sequence[float] = ()
    stiffness: Sequence[float] = ()
    shape: Sequence[float] = ()
    angles: Sequence[float] = ()

    def __post_init__(self) -> None:
        whole_number("analysis.robustness.examples", self.examples, 2)
        if self.simulated != "auto":
            whole_number("analysis.robustness.simulated", self.simulated, 0)
        self._levels: dict[Imperfection, list[float]] = {}
        for each in IMPERFECTIONS:
            given = getattr(self, each.name)
            levels = given if isinstance(given, list | tuple) else [given]
            if levels and (each.is_of_sensor or self.simulated != 0):
                option = f"analysis.robustness.{each.name}"
                self._levels[each] = [float(number(option, level, 0, each.most)) for level in levels]
        if not self._levels:
            raise InputError("analysis.robustness has no level of anything to try.")

    def __call__(self, evaluation: Evaluation) -> Section:
        study = _Study(evaluation, self._split(evaluation))
        of_sensor = {each: levels for each, levels in self._levels.items() if each.is_of_sensor}
        of_body = {each: levels for each, levels in self._levels.items() if not each.is_of_sensor}
        series, notes, findings = [], [], []
        if of_sensor:
            series += study.vary_sensors(of_sensor, self.examples)
        if of_body:
            most = _affordable(study.sweeps.layout) if self.simulated == "auto" else int(self.simulated)
            try:
                series += study.vary_bodies(of_body, most)
                notes.append(
                    "For friction, stiffness, shape and angles, the examples were simulated again, once for all the "
                    "runs. They are compared with the same examples on the dataset's own animals, simulated again too."
                )
            except InputError as error:
                reason = f"Friction, stiffness, shape and angles were skipped, as they cannot be simulated. {error}"
                if not series:
                    raise NotApplicable(reason) from error
                findings.append(reason)
        if evaluation.stimuli is not None:
            notes.append("In each panel the rest of the body is that of the stimuli, which may be new to a model.")
        section = robustness_section(evaluation, study.scored, series, study.reasons())
        section.findings += findings
        section.notes += notes
        return section

    def _split(self, evaluation: Evaluation) -> str:
        """People choose models by their robustness, so the test split is used only if it is asked for."""
        if self.split != "auto":
            return chosen_split(evaluation, self.split, "analysis.robustness.split")
        for split in shared_splits(evaluation):
            if split != "test":
                return split
        raise NotApplicable("There is no dev or val split. To use test, give analysis.robustness.split=test.")


def _affordable(layout: SignalLayout) -> int:
    seconds = layout.sweeps * layout.samples / layout.rate
    examples = SIMULATED_SECONDS["whisking" if layout.whisking else "still"] / seconds
    return int(np.clip(examples, FEWEST_SIMULATED, MOST_SIMULATED))


class _Study:
    """The networks of an evaluation, and the split that they are shown under each condition."""

    def __init__(self, evaluation: Evaluation, split: str) -> None:
        self.evaluation, self._seeds = evaluation, evaluation.seeds
        _check_runs(evaluation)
        manifest = evaluation.dataset
        self.scored: ScoredSplit = scored_split(evaluation, split)
        probes = [evaluation.probe(seed) for seed in self._seeds]
        if len({probe.grouped for probe in probes}) > 1 or not all(probe.whole for probe in probes):
            raise NotApplicable("Robustness needs networks that all take examples with as many sweeps as these have.")
        self.sweeps = Sweeps(manifest, split, probes[0].grouped)
        self._classes = shared_classes(evaluation)
        self._facts = {model: facts_of(self.sweeps, seeds, self._classes) for model, seeds in evaluation.models.items()}
        with importing_torch():
            from whisker.analysis.imperfect_sensing import ImperfectSensing, median_load

        median = median_load(Sweeps(manifest, "train") if "train" in manifest.splits else self.sweeps)
        self._networks: list[ImperfectSensing] = [
            ImperfectSensing(probe, len(seed.run.record.targets or seed.run.classes), median, evaluation.seed)
            for seed, probe in zip(self._seeds, probes, strict=True)
        ]

    def reasons(self) -> dict[str, str]:
        """What each model that refused an example said."""
        pairs = zip(self._seeds, self._networks, strict=True)
        return {seed.model: network.reason for seed, network in pairs if network.reason}

    def vary_sensors(self, levels: dict[Imperfection, list[float]], most: int) -> list[Series]:
        numbers = self._chosen(most)

        def outputs(settings: dict[str, float]) -> Outputs:
            for network in self._networks:
                network.change(settings)
            return outputs_for(self._networks, (self.sweeps[number] for number in numbers.tolist()), numbers)

        reference, series = outputs({}), []
        for each, wanted in levels.items():
            own = [network.trained_on[each.name] for network in self._networks]
            trained_on = {seed.model: (level, level) for seed, level in zip(self._seeds, own, strict=True)}
            found = {}
            for level in _with_progress(each, {*wanted, *own}):
                found[level] = reference if set(own) == {level} else outputs({each.name: level})
            series.append(self._series(each, found, reference, numbers, trained_on))
        return series

    def vary_bodies(self, levels: dict[Imperfection, list[float]], most: int) -> list[Series]:
        numbers, manifest = self._chosen(most), self.sweeps.manifest
        for network in self._networks:
            network.change({})

        def outputs(change: dict[str, float]) -> Outputs:
            examples = simulate_again(self.sweeps, numbers.tolist(), seed=self.evaluation.seed, **change)
            return outputs_for(self._networks, examples, numbers)

        reference, series = outputs({}), []
        if not reference.shown.any():
            raise InputError(f"The engine failed on each of the {counted(len(numbers), 'example')}.")
        for each, wanted in levels.items():
            trained_on = {seed.model: body_levels(seed.run.manifest, each.name) for seed in self._seeds}
            stored = body_levels(manifest, each.name)
            single = [span[0] for span in (stored, *trained_on.values()) if span and span[0] == span[1]]
            found = {}
            for level in _with_progress(each, {*wanted, *single}):
                found[level] = reference if stored == (level, level) else outputs({each.name: level})
            series.append(self._series(each, found, reference, numbers, trained_on))
        return series

    def _chosen(self, most: int) -> np.ndarray:
        """The numbers of some examples that count, spread evenly over the objects."""
        facts = next(iter(self._facts.values()))
        counting = np.flatnonzero(self.scored.sampling.of(facts)[0])
        if not len(counting):  # they are all copies of training examples, which the report says
            counting = facts["index"]
        return counting[spread_over_classes(facts["object"][counting], most, self.evaluation.seed)]

    def _series(
        self,
        imperfection: Imperfection,
        found: dict[float, Outputs],
        reference: Outputs,
        numbers: np.ndarray,
        trained_on: Mapping[str, tuple[float, float] | None],
    ) -> Series:
        measured = {}
        for level, outputs in found.items():
            shown = outputs.shown & reference.shown
            if shown.any():
                now, before = (self._predictions(each, numbers, shown) for each in (outputs, reference))
                measured[level] = Measured(now, before, int((~shown).sum()))
        return Series(imperfection, measured, self._predictions(reference, numbers, reference.shown), trained_on)

    def _predictions(self, outputs: Outputs, numbers: np.ndarray, shown: np.ndarray) -> dict[str, Predictions]:
        by_run = {seed.name: values[shown] for seed, values in zip(self._seeds, outputs.values, strict=True)}
        by_model = {}
        for model, seeds in self.evaluation.models.items():
            values = np.array([in_order_of(by_run[seed.name], seed.run, self._classes) for seed in seeds])
            facts = self._facts[model] | {"unit": self.scored.sampling.of(self._facts[model])[1]}
            facts = {name: column[numbers[shown]] for name, column in facts.items()}
            epochs = max(self.scored.epochs_compared(seed.run) for seed in seeds)
            by_model[model] = Predictions(values, facts, seeds[0].sweeps, epochs)
        return by_model


def _check_runs(evaluation: Evaluation) -> None:
    for seed in evaluation.seeds:
        if not trained_on_sweeps(seed.run) or seed.run.config["dataset"]["_target_"] != SWEEP_DATA:
            raise NotApplicable(
                f"The dataset of {seed.name} is a class of your own, which may change the signals on their way to the "
                "network. Robustness is measured only for dataset=sweeps."
            )
    if evaluation.seeds[0].run.record.kind != QUANTITIES:
        require_classifiers(evaluation)


def _with_progress(imperfection: Imperfection, levels: set[float]) -> Iterator[float]:
    with progress_bar(f"Robustness to {imperfection.noun}", len(levels), passing=True) as bar:
        for level in sorted(levels):
            yield level
            bar.update()
