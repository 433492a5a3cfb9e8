"""What these analyses share: each run with its neurons, which are matched across runs by recording and name."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from neuro.recordings.segments import Summary
from neuro.rsa.moments import defined_mean
from whisker.analysis.models import Models, NamedRun, NotApplicable
from whisker.report.content import listed
from whisker.runs.run import DATASET, Run
from whisker.runs.spikes import NeuronResponse, traces_of
from whisker.shards.segments import RecordingManifest
from whisker.training.allocator import importing_torch

if TYPE_CHECKING:
    from torch import Tensor


class Neuron(NamedTuple):
    recording: str
    name: str
    multi: bool

    @property
    def kind(self) -> str:
        return "multi-unit" if self.multi else "single unit"


@dataclass(frozen=True, eq=False)
class FittedRun:
    """A run. Those with the same ``recording`` were scored on the same spikes."""

    seed: NamedRun
    summary: Summary
    recording: str
    trust: Sequence[str]
    _traces: dict[str, list[NeuronResponse]] = field(default_factory=dict, repr=False)

    @property
    def run(self) -> Run:
        return self.seed.run

    @property
    def validation(self) -> float:
        return self.run.metrics[self.run.record.chosen_by]

    @cached_property
    def neurons(self) -> list[Neuron]:
        return [Neuron(self.recording, *each) for each in zip(self.summary.neurons, self.summary.multi, strict=True)]

    def traces(self, split: str) -> list[NeuronResponse]:
        """Each neuron's predictions, read once."""
        if split not in self._traces:
            self._traces[split] = list(traces_of(self.run, split).values())
        return self._traces[split]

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


def fits_of(models: Models, trust: Sequence[str]) -> dict[str, list[FittedRun]]:
    """By model, best first on the validation data. A model's runs may differ in their seed or in their recording."""
    recordings: dict[str, str] = {}
    fits: dict[str, list[FittedRun]] = {}
    for named, seeds in models.items():
        model = named.replace(" model.", " ").replace(", ", ",")  # or a figure would cut out what tells them apart
        for seed in seeds:
            manifest = RecordingManifest.read(seed.run.path / DATASET)
            source = {key: value for key, value in manifest.recipe.items() if key not in ("lags", "bins", "vibrissa")}
            key = json.dumps(source or manifest.fingerprint, sort_keys=True)
            if key not in recordings:
                name = _recording_name(seed.run, source)
                recordings[key] = f"{name} ({len(recordings) + 1})" if name in recordings.values() else name
            fits.setdefault(model, []).append(FittedRun(seed, manifest.summary, recordings[key], trust))
    # Some neurons are far easier to predict than others, so only the recordings that every model has may rank them.
    shared = set.intersection(*({fit.recording for fit in own} for own in fits.values()))

    def score(own: list[FittedRun]) -> float:
        return float(np.mean([fit.validation for fit in own if fit.recording in shared or not shared]))

    return dict(sorted(fits.items(), key=lambda pair: -score(pair[1])))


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


def signed_rank(differences: Any) -> float:
    """The two-sided p-value of Wilcoxon's test over neurons; NaN with fewer than two differences."""
    from scipy.stats import wilcoxon  # it takes half a second to import

    differences = np.asarray(differences, float)
    differences = differences[np.isfinite(differences) & (differences != 0)]
    return float(wilcoxon(differences).pvalue) if len(differences) > 1 else math.nan
