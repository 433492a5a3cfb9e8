"""The part of a model's held-out predictions that comes from the stimulus, and whether the neurons follow it.

A model with history, coupling or covariates beats the mean rate without the stimulus, so its score cannot show that a
neuron has a field. The test is instead of the correlation between the stimulus's part of the prediction and what the
other terms leave unexplained. Without such terms, that is the correlation between prediction and response.
"""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.stats import rankdata

from neuro.recordings.likelihoods import GAUSSIAN
from whisker.analysis.fits import FittedRun
from whisker.analysis.models import NotApplicable
from whisker.runs.spikes import NeuronResponse, by_neuron, shards_of
from whisker.runs.uncertainty import RunResponses, gain_of_each_neuron
from whisker.shards.segments import RecordingManifest, Segments, named_covariates

_FAINT = 1e-4


class Driven(NamedTuple):
    """One neuron's held-out bins.

    Attributes
    ----------
    response
        Its ``rates`` are what the stimulus alone predicts.
    others
        The gain from history, coupling and covariates in each bin, or None if the model has none.
    adds
        Whether ``others`` are added to the prediction, as for Gaussian responses. If not, they multiply it.
    """

    response: NeuronResponse
    others: np.ndarray | None = None
    adds: bool = False

    def mean_response(self, bins: Any = slice(None)) -> float:
        """Over some bins, with the effect of the ``others`` taken out."""
        observed = self.response.counts[bins].mean(dtype=float)
        if self.others is None:
            return float(observed)
        others = self.others[bins].mean(dtype=float)
        return float(observed - others if self.adds else observed / others)

    def unexplained(self, bins: Any = slice(None)) -> np.ndarray:
        """Each bin's response, less what is expected without knowing the stimulus."""
        counts, mean = self.response.counts[bins].astype(float), self.mean_response(bins)
        if self.others is None:
            return counts - mean
        return counts - (mean + self.others[bins] if self.adds else mean * self.others[bins])


class Evidence(NamedTuple):
    """Pearson's r, and the test's p-value: two-sided if the response follows the prediction, and else 1."""

    correlation: float = math.nan
    p: float = math.nan


def evidence_of_drive(
    neurons: Mapping[Any, Driven], sessions: Mapping[Any, Hashable], folds: int = 1
) -> dict[Any, Evidence]:
    """For each neuron, whether it follows the stimulus's part of the prediction. Nothing is corrected for their number.

    A faint copy of a prediction explains variance exactly if the prediction is correlated with the response. So this
    is the report's usual test of a score, over blocks of the stimulus and of time, on such a copy. It is made of the
    prediction's ranks, or a few bins with very high rates would decide it.
    """
    faint, correlations = {}, {}
    for neuron, driven in neurons.items():
        predicted = driven.response.rates.astype(float)
        if len(predicted) and np.ptp(driven.response.counts) and np.ptp(predicted) > 0:
            left, ranks = driven.unexplained(), rankdata(predicted)
            correlations[neuron] = float(np.corrcoef(predicted, left)[0, 1])
            copy = _FAINT * left.std() * (ranks - ranks.mean()) / ranks.std()
            faint[neuron] = driven.response._replace(rates=copy, counts=left)
    gains = gain_of_each_neuron([RunResponses("", faint, GAUSSIAN, folds)], sessions, 0.05)
    found = dict.fromkeys(neurons, Evidence())
    for neuron, gain in gains.items():
        is_negative = gain.value <= 0 and not math.isnan(gain.p)
        found[neuron] = Evidence(correlations[neuron], 1.0 if is_negative else gain.p)
    return found


def has_other_terms(fit: FittedRun) -> bool:
    return bool(fit.network.past_bins or fit.network.uses_covariates)


def driven_neurons(fit: FittedRun, split: str, stream: bool) -> list[Driven]:
    """Those of a run, or of its first fold. Raises `NotApplicable` if the stimulus's part cannot be had."""
    if not has_other_terms(fit):
        return [Driven(response) for response in fit.traces(split)]
    if fit.network.adds_to_drive:
        raise NotApplicable("With model.terms_act_on=drive, the stimulus has no part of the prediction to itself.")
    stored, adds = fit.run.predictions(split), fit.summary.likelihood == GAUSSIAN
    alone, others = np.full((2, *stored["rates"].shape), np.nan, np.float32)
    done = 0
    for group, arrays in Segments(_shards(fit, stream), split).chunks():
        rates, gain = _parts(fit, slice(*fit.summary.groups[group]), arrays, adds)
        own = np.s_[done : done + len(rates), :, : rates.shape[2]]
        alone[own], others[own] = rates, gain
        done += len(rates)
    responses, gains = (by_neuron({**stored, "rates": rates}, fit.summary).values() for rates in (alone, others))
    return [Driven(response, gain.rates, adds) for response, gain in zip(responses, gains, strict=True)]


@torch.no_grad()
def _parts(fit: FittedRun, neurons: slice, arrays: Mapping[str, np.ndarray], adds: bool) -> tuple[Any, Any]:
    """The prediction from the stimulus alone, and the other terms. Both are ``(segment, bin, neuron)``."""
    network = fit.network
    rates = network(torch.from_numpy(arrays["stimulus"]), neurons, fit.summary.lags - 1)
    spikes = torch.from_numpy(arrays["past"]) if network.past_bins else None
    covariates = None
    if network.uses_covariates:
        covariates = named_covariates(torch.from_numpy(arrays["covariates"]), fit.summary)
    neutral = torch.full_like(rates, 0 if adds else 1)
    return rates.numpy(), network.with_gain(neutral[None], neurons, spikes, covariates)[0].numpy()


def _shards(fit: FittedRun, stream: bool) -> RecordingManifest:
    need = "With history, coupling or covariates, the stimulus's own part of the prediction is"
    if "trials" in fit.manifest.recipe:
        raise NotApplicable(f"{need} not worked out for whisker trials.")
    manifest = shards_of(fit.run, stream)
    if manifest is None:
        raise NotApplicable(
            f"{need} worked out from the run's shards, which are gone. Training on the same files again restores them."
        )
    return manifest
