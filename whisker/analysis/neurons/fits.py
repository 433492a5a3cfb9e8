"""What these analyses share: each run with its neurons, which are matched across runs by recording and name."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import torch
import yaml
from scipy.stats import wilcoxon

from neuro.encoding.models import Scaffold
from neuro.recordings.pool import Summary
from neuro.rsa.moments import defined_mean
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.models import Seed
from whisker.cli.command import CONF, invocation
from whisker.recordings.segments import RecordingManifest
from whisker.runs.load import load_model
from whisker.runs.run import DATASET, Run


class Neuron(NamedTuple):
    recording: str
    name: str
    multi: bool

    @property
    def kind(self) -> str:
        return "multi-unit" if self.multi else "single unit"


@dataclass(frozen=True, eq=False)
class Fit:
    """A run. Those with the same ``recording`` were scored on the same spikes."""

    seed: Seed
    summary: Summary
    recording: str
    trust: Sequence[str]

    @property
    def run(self) -> Run:
        return self.seed.run

    @property
    def validation(self) -> float:
        return self.run.metrics[self.run.record.chosen_by]

    @cached_property
    def neurons(self) -> list[Neuron]:
        return [Neuron(self.recording, *each) for each in zip(self.summary.neurons, self.summary.multi, strict=True)]

    @cached_property
    def network(self) -> Any:
        return load_model(self.run.path, self.trust)

    @cached_property
    def stimulus(self) -> torch.Tensor:
        """Some training segments, ``(segment, time, *frame)``."""
        return self.network.front(torch.from_numpy(self.run.sample()["stimulus"]))


def fits_of(evaluation: Evaluation) -> dict[str, list[Fit]]:
    """By model, best first on the validation data. A model's runs may differ in their seed or in their recording."""
    recordings: dict[str, str] = {}
    fits: dict[str, list[Fit]] = {}
    for named, seeds in evaluation.models.items():
        model = named.replace(" model.", " ").replace(", ", ",")  # or a figure would cut out what tells them apart
        for seed in seeds:
            manifest = RecordingManifest.read(seed.run.path / DATASET)
            source = {key: value for key, value in manifest.recipe.items() if key not in ("lags", "bins", "vibrissa")}
            key = json.dumps(source or manifest.fingerprint, sort_keys=True)
            if key not in recordings:
                path = seed.run.config["dataset"].get("path")
                name = PurePath(path).stem if path else f"built-in {source.get('builtin', '')}".strip()
                recordings[key] = f"{name} ({len(recordings) + 1})" if name in recordings.values() else name
            fits.setdefault(model, []).append(Fit(seed, manifest.summary, recordings[key], evaluation.trust))
    # Some neurons are far easier to predict than others, so only the recordings that every model has may rank them.
    shared = set.intersection(*({fit.recording for fit in own} for own in fits.values()))

    def score(own: list[Fit]) -> float:
        return float(np.mean([fit.validation for fit in own if fit.recording in shared or not shared]))

    return dict(sorted(fits.items(), key=lambda pair: -score(pair[1])))


def scaffolds_of(evaluation: Evaluation) -> dict[str, list[Fit]]:
    """Those of `fits_of` whose neurons read several levels, some of whose units inhibit."""

    def is_scaffold(network: Any) -> bool:
        return isinstance(network, Scaffold) and network.free.shape[2] > 1 and bool((network.signs < 0).any())

    found = {model: fits for model, fits in fits_of(evaluation).items() if is_scaffold(fits[0].network)}
    if not found:
        raise NotApplicable("It needs a run of model=scaffold, with two levels or more and some inhibitory units.")
    return found


def next_command(evaluation: Evaluation) -> str | None:
    """What would let the next report say more: the other models, on the same data."""
    runs = [seed.run for seed in evaluation.seeds]
    if len(evaluation.models) == 1 and runs[0].record.family == "encoding" and "readout" not in runs[0].config:
        usual, own = yaml.safe_load((CONF / "dataset" / "recording.yaml").read_bytes()), runs[0].config["dataset"]
        usual = {key: value for key, value in usual.items() if key not in ("lags", "names")}
        given = {f"dataset.{key}": own[key] for key in usual if own.get(key, usual[key]) != usual[key]}
        given |= {f"dataset.names.{key}": name for key, name in own.get("names", {}).items() if name}
        given["model.lags"] = own["lags"]
        return f"{invocation('train', given)} -m model=ln,nim,shared_subunits,deep_cnn,scaffold"
    return None


def best_of_each_recording(fits: Sequence[Fit]) -> list[Fit]:
    return list({fit.recording: fit for fit in sorted(fits, key=lambda fit: fit.validation)}.values())


def over_seeds(fits: Sequence[Fit], values: Sequence[Any]) -> dict[Neuron, np.ndarray]:
    """Each neuron's mean over its runs, from each run's ``(neuron, ...)``."""
    found: dict[Neuron, list[np.ndarray]] = {}
    for fit, rows in zip(fits, values, strict=True):
        for neuron, row in zip(fit.neurons, rows, strict=True):
            found.setdefault(neuron, []).append(row)
    return {neuron: defined_mean(np.array(rows, float), axis=0) for neuron, rows in found.items()}


def signed_rank(differences: Any) -> float:
    """The two-sided p-value of Wilcoxon's test over neurons; NaN with fewer than two differences."""
    differences = np.asarray(differences, float)
    differences = differences[np.isfinite(differences) & (differences != 0)]
    return float(wilcoxon(differences).pvalue) if len(differences) > 1 else math.nan
