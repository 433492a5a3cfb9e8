"""Runs that were fitted to neurons. Their neurons are matched across runs by recording and name."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from neuro.recordings.summary import Summary
from neuro.rsa.moments import defined_mean
from whisker.analysis.models import Models, NamedRun, NotApplicable
from whisker.errors import InputError
from whisker.report.content import listed
from whisker.runs.folds import joined_traces
from whisker.runs.health import describes_recording
from whisker.runs.run import DATASET, Run
from whisker.runs.spikes import NeuronResponse, traces_of
from whisker.shards.segments import RecordingManifest
from whisker.training.allocator import importing_torch

if TYPE_CHECKING:
    from torch import Tensor

_INCIDENTAL = ("lags", "bins", "history", "coupling", "vibrissa", "code")
"""The parts of a recipe that say nothing about which stimulus was shown."""


class Neuron(NamedTuple):
    recording: str
    name: str
    multi: bool

    @property
    def kind(self) -> str:
        return "multi-unit" if self.multi else "single unit"


@dataclass(frozen=True, eq=False)
class FittedRun:
    """A run. Those with the same ``recording`` were scored on the same spikes, and their neurons share ``names``."""

    seed: NamedRun
    manifest: RecordingManifest
    recording: str
    names: Sequence[str]
    trust: Sequence[str]
    device: str = "auto"
    """Where models like this one are fitted to simulated neurons."""
    _traces: dict[str, list[NeuronResponse]] = field(default_factory=dict, repr=False)

    @property
    def run(self) -> Run:
        return self.seed.run

    @property
    def summary(self) -> Summary:
        return self.manifest.summary

    @property
    def validation(self) -> float:
        return float(np.mean([run.score for run in self.seed.folds or [self.run]]))

    @cached_property
    def neurons(self) -> list[Neuron]:
        return [Neuron(self.recording, *each) for each in zip(self.names, self.summary.multi, strict=True)]

    def repeats(self, split: str) -> str:
        """The split whose repeats go with this one's scores. The frozen sequence is test data, so not with val."""
        return "repeats" if split == "test" and "repeats" in self.run.splits else split

    def traces(self, split: str) -> list[NeuronResponse]:
        """Each neuron's predictions, read once."""
        if split not in self._traces:
            self._traces[split] = list(traces_of(self.run, split).values())
        return self._traces[split]

    def held_out(self, split: str) -> list[NeuronResponse]:
        """As `traces`, but from all the folds if it is a cross-validation. A neuron that any fold lacks has no bins."""
        if not self.seed.folds or split == "val":
            return self.traces(split)
        key = f"{split} of all folds"
        if key not in self._traces:
            joined, nothing = joined_traces(self.seed.folds, split), NeuronResponse(*np.empty((4, 0), int))
            self._traces[key] = [joined.get(name, nothing) for name in self.summary.neurons]
        return self._traces[key]

    @cached_property
    def first_segment(self) -> np.ndarray:
        """The stimulus with which the training data begin, ``(time, *frame)``."""
        return self.run.sample()["stimulus"][0].copy()

    @cached_property
    def network(self) -> Any:
        if "_target_" not in self.run.config["model"]:
            raise NotApplicable(f"The network of {self.run.path} was given as a module, so it cannot be rebuilt.")
        with importing_torch():  # every evaluation imports this file, and not all need torch
            from whisker.runs.load import load_model

        return load_model(self.run.path, self.trust)

    @cached_property
    def stimulus(self) -> Tensor:
        """Some training segments, ``(segment, time, *frame)``."""
        from torch import from_numpy

        return self.network.front(from_numpy(self.run.sample()["stimulus"]))


def fits_of(models: Models, trust: Sequence[str], device: str = "auto") -> dict[str, list[FittedRun]]:
    """By model, best first on the validation data. A model's runs may differ in their seed or in their recording."""
    recordings: dict[str, FittedRun] = {}
    fits: dict[str, list[FittedRun]] = {}
    for named, seeds in models.items():
        model = named.replace(" model.", " ").replace(", ", ",")  # or a figure would cut out what tells them apart
        for seed in seeds:
            if not describes_recording(seed.run):
                raise NotApplicable(
                    f"Fits are analysed neuron by neuron, and the data of {seed.name} did not describe their neurons."
                )
            manifest = RecordingManifest.read(seed.run.path / DATASET)
            name = _recording_name(seed.run, manifest.recipe)
            name = f"{name} ({len(recordings) + 1})" if name in recordings else name
            fit = FittedRun(seed, manifest, name, manifest.summary.neurons, trust, device)
            for known in recordings.values():
                names = _names_in(known, fit)
                if names is not None:
                    fit = replace(fit, recording=known.recording, names=names)
                    break
            recordings.setdefault(fit.recording, fit)
            fits.setdefault(model, []).append(fit)
    likelihoods = {fit.summary.likelihood: fit.seed.name for own in fits.values() for fit in own}
    if len(likelihoods) > 1:
        kinds = " and ".join(f"{name} has the likelihood {likelihood}" for likelihood, name in likelihoods.items())
        raise InputError(f"{kinds}, so their scores cannot be compared. Evaluate them apart.")
    return best_first(fits)


def best_first(fits: Mapping[str, list[FittedRun]]) -> dict[str, list[FittedRun]]:
    """The models that have runs, in order of their validation scores."""
    fits = {model: own for model, own in fits.items() if own}
    # Some neurons are far easier to predict than others, so only the recordings that every model has may rank them.
    recordings = [{fit.recording for fit in own} for own in fits.values()]
    shared = set.intersection(*recordings) if recordings else set()

    def score(own: list[FittedRun]) -> float:
        return float(np.mean([fit.validation for fit in own if fit.recording in shared or not shared]))

    return dict(sorted(fits.items(), key=lambda pair: -score(pair[1])))


def _names_in(known: FittedRun, fit: FittedRun) -> Sequence[str] | None:
    """The names of a run's neurons in a known recording; None if its stimulus, spikes or split are others.

    The data decide, since the same recording may have come from a file or from memory, and through any release.
    """
    names = fit.names
    if fit.manifest.fingerprint == known.manifest.fingerprint:
        return known.names
    if len(known.seed.folds) != len(fit.seed.folds) or not _has_same_stimulus(known, fit):
        return None
    if not set(names) & set(known.names):
        if len(names) != len(known.names):
            return None
        names = known.names
    theirs = dict(zip(known.names, known.traces("val"), strict=True))
    shared = scored = 0
    for name, ours in zip(names, fit.traces("val"), strict=True):
        if name in theirs:
            _, here, there = np.intersect1d(ours.time, theirs[name].time, assume_unique=True, return_indices=True)
            if not np.array_equal(ours.counts[here], theirs[name].counts[there]):
                return None
            shared += len(here)
            scored += min(len(ours.time), len(theirs[name].time))
    # Runs with different lags leave out different bins at the start of a block, so theirs need not all be the same.
    return names if shared > 0.9 * scored else None


def _has_same_stimulus(first: FittedRun, second: FittedRun) -> bool:
    if "tracking" in first.manifest.recipe:  # models may take different variables of one session
        return all(first.manifest.recipe[key] == second.manifest.recipe.get(key) for key in ("tracking", "bin_ms"))
    if first.summary.frame != second.summary.frame and "trials" not in first.manifest.recipe:
        return False
    ours, theirs = (
        {key: value for key, value in fit.manifest.recipe.items() if key not in _INCIDENTAL} for fit in (first, second)
    )
    if "trials" in ours or "trials" in theirs:  # it is the fingerprint of the simulated signals
        return ours.get("trials") == theirs.get("trials")
    if ours and ours == theirs:
        return True
    # Whatever its lags, a run's first segment begins at the same frame.
    frames = min(len(fit.first_segment) for fit in (first, second))
    is_as_strong = math.isclose(first.summary.contrast, second.summary.contrast, rel_tol=1e-6)
    return is_as_strong and np.array_equal(first.first_segment[:frames], second.first_segment[:frames])


def _recording_name(run: Run, source: dict[str, Any]) -> str:
    if "experiments" in source:  # they were given in memory
        return listed(name for name, _ in source["experiments"])
    path = run.config["dataset"].get("path")
    return PurePath(path).stem if path else f"built-in {source.get('builtin', '')}".strip()


def best_of_each_recording(fits: Sequence[FittedRun]) -> list[FittedRun]:
    return list({fit.recording: fit for fit in sorted(fits, key=lambda fit: fit.validation)}.values())


def over_seeds(fits: Sequence[FittedRun], values: Sequence[Any]) -> dict[Neuron, np.ndarray]:
    """Each neuron's mean over its runs, from each run's ``(neuron, ...)``."""
    found: dict[Neuron, list[np.ndarray]] = {}
    for fit, rows in zip(fits, values, strict=True):
        for neuron, row in zip(fit.neurons, rows, strict=True):
            found.setdefault(neuron, []).append(row)
    return {neuron: defined_mean(np.array(rows, float), axis=0) for neuron, rows in found.items()}
