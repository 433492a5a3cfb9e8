"""The share of explainable variance, with an interval that allows for few repeats and for noise that neurons share."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from neuro.encoding.correlations import explainable_share
from neuro.rsa.moments import defined_mean
from neuro.rsa.trials import repeat_numbers
from neuro.rsa.uncertainty import Variance
from whisker.runs.spikes import NeuronResponse
from whisker.runs.uncertainty import BLOCKS, cut_into_blocks, t_test, widening


class Share(NamedTuple):
    """The mean of `explainable_share` over the ``neurons`` that have one, and its interval."""

    value: float
    low: float
    high: float
    neurons: int


def explained_share(
    responses: Mapping[Any, NeuronResponse], sessions: Mapping[Any, Hashable], level: float, folds: int = 1
) -> Share | None:
    """None unless the repeats show that the neurons, taken together, have some variance that the stimulus drives.

    Among many neurons with none, a few pass for driven by chance, and their shares mean nothing. The test and the
    interval are jackknives that leave out, for all neurons at once, a block of the stimulus or some of the repeats.
    """
    repeated = {neuron: _repeated(response) for neuron, response in responses.items()}
    repeated = {neuron: each for neuron, each in repeated.items() if len(each.counts) and np.ptp(each.counts)}
    shares = np.array([explainable_share(each.rates, each.counts, each.frames) for each in repeated.values()])
    has_share = np.isfinite(shares)
    if not has_share.any():
        return None
    blocks = cut_into_blocks({neuron: each.frames for neuron, each in repeated.items()}, sessions)
    # Each is (neuron, sample), with the whole of the data as sample 0.
    total, signal, missed = np.array(
        [_jackknifed(each, blocks[neuron]) for neuron, each in repeated.items()]
    ).transpose(2, 0, 1)

    driven = defined_mean(signal / total[:, :1], axis=0)
    if not t_test(driven[0], _jackknife_variances(driven), 2 * level)[0] > 0:
        return None
    # A weak signal may vanish from a sample, so the ratio is replaced by its tangent at the whole of the data.
    signal, missed = signal[has_share], missed[has_share]
    moved = defined_mean((missed - signal * missed[:, :1] / signal[:, :1]) / signal[:, :1], axis=0)
    value = float(shares[has_share].mean())
    low, high, _ = t_test(value, _jackknife_variances(moved * widening(folds)), level)
    return Share(value, low, high, int(has_share.sum()))


def _repeated(response: NeuronResponse) -> NeuronResponse:
    """The bins whose frame was shown more than once, with the frames kept as they are numbered."""
    _, frame, shown = np.unique(response.frames, return_inverse=True, return_counts=True)
    return NeuronResponse(*(values[shown[frame] > 1] for values in response))


def _jackknifed(response: NeuronResponse, blocks: np.ndarray) -> np.ndarray:
    """``(sample, total|signal|missed)``: of all bins, without each block of frames, and without each run of repeats."""
    frame = np.unique(response.frames, return_inverse=True)[1]
    repeat = repeat_numbers(frame)
    repeats = repeat * min(BLOCKS, repeat.max() + 1) // (repeat.max() + 1)
    samples = np.full((1 + 2 * BLOCKS, 3), np.nan)
    samples[0] = _variances(response.rates, response.counts, frame)
    for first, parts in (1, blocks), (1 + BLOCKS, repeats):
        for part in np.flatnonzero(np.bincount(parts)):
            kept = parts != part
            samples[first + part] = _variances(response.rates[kept], response.counts[kept], frame[kept])
    return samples


def _variances(rates: np.ndarray, counts: np.ndarray, frame: np.ndarray) -> tuple[float, float, float]:
    """The counts' variance, the part of it that the stimulus drives, and the part of that which the rates miss."""
    shown = np.bincount(frame)[frame]
    repeated = shown > 1
    if repeated.sum() < 2:
        return math.nan, math.nan, math.nan
    scatter = np.square(counts - np.bincount(frame, counts)[frame] / shown)
    noise = np.mean(scatter[repeated] * shown[repeated] / (shown[repeated] - 1))
    total = counts[repeated].var(ddof=1, dtype=float)
    return total, total - noise, np.square(counts - rates)[repeated].mean(dtype=float) - noise


def _jackknife_variances(samples: np.ndarray) -> list[Variance]:
    """Over blocks of frames, and over repeats if there are more than two. Adding them counts some noise twice."""
    parts: list[Variance] = []
    for values in np.split(samples[1:], 2):
        values = values[np.isfinite(values)]
        if len(values) > 1:
            parts.append((float(values.var() * (len(values) - 1)), len(values) - 1))
    return parts or [(math.nan, 1)]
