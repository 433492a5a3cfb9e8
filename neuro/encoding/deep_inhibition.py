"""Whether held-out spikes are predicted better with the deep part of a scaffold's inhibition than without it.

A fitted scaffold nearly always has deep inhibition: it fits noise, cancels deep excitation, or bends the output
nonlinearity. So each neuron gets a stand-in, which has all that the network offers but the deep part of inhibition.
That part is then added, and the two are compared on spikes that neither has seen.

The stand-in's weights and output nonlinearity are fitted on the validation spikes, and the gain is measured on the
test spikes. `NULL_FACTOR` and `MARGIN` were fixed on simulations, with other seeds than those that check the test.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, stdtr
from torch import Tensor

from neuro.encoding.likelihood import EPSILON
from neuro.encoding.models import Scaffold
from neuro.encoding.shallow_parts import InputParts, ShallowProjection

BLOCKS = 20
"""The test data are cut into this many blocks, which are the samples of the test."""
FEWEST_BLOCKS = 5
FEWEST_SPIKES = 20
"""A neuron takes part if it has this many spikes in the validation data, and in the test data."""
NULL_FACTOR = 2
"""The gain must be this many times the null's, since the gain of a refit varies from one draw to the next."""
MARGIN = 0.001
"""The gain must be over this share of all that the model explains. No fitted stand-in is perfect, so enough data would
show some gain for any neuron."""
_KNOTS = (0.1, 0.35, 0.65, 0.9)


class SpikeSegments(NamedTuple):
    """The segments of one split, for neurons that saw the same frames.

    Attributes
    ----------
    stimulus
        ``(segment, time, *frame)``. The first lags are only looked back into.
    counts
        ``(segment, bin, neuron)``; NaN in bins that do not count.
    frames
        ``(segment, bin)``: numbers that rise with time, and are the same for bins that are repeats of each other.
    """

    stimulus: Tensor
    counts: np.ndarray
    frames: np.ndarray


class PooledGains(NamedTuple):
    """Over all neurons' test spikes, in bits per spike: the gains of each deep part, and of the whole prediction."""

    excitation: float
    inhibition: float
    explained: float


@dataclass(frozen=True)
class HeldOutGains:
    """What the deep parts add to the log-likelihood of test spikes, in bits.

    Attributes
    ----------
    inhibition
        ``(comparison, block, neuron)``. In the first comparison the stand-in is wholly shallow, and in the second it
        has the deep part of excitation. Deep inhibition must help in both: in the second alone it may only cancel noise
        in the excitation, and in the first alone it may only mirror the excitation.
    excitation
        ``(comparison, neuron)``: the same with the two inputs exchanged, over all blocks.
    explained
        ``(neuron,)``: what the prediction from all parts gains over the neuron's mean rate.
    spikes
        ``(block, neuron)``: the test spikes. A neuron with too few to take part has zeros throughout.
    """

    inhibition: np.ndarray
    excitation: np.ndarray
    explained: np.ndarray
    spikes: np.ndarray

    @classmethod
    def zeros(cls, neurons: int) -> "HeldOutGains":
        """Those of neurons that take no part."""
        return cls(
            np.zeros((2, BLOCKS, neurons)), np.zeros((2, neurons)), np.zeros(neurons), np.zeros((BLOCKS, neurons))
        )

    @classmethod
    def joined(cls, parts: Sequence["HeldOutGains"]) -> "HeldOutGains":
        """The neurons of several groups or recordings, side by side."""
        arrays = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(each, axis=-1) for each in arrays))

    @property
    def neurons(self) -> int:
        """How many take part."""
        return int(self.spikes.any(0).sum())

    @property
    def by_block(self) -> np.ndarray:
        """``(comparison, block)``: each block's share of the gain in bits per spike, over all neurons."""
        return self.inhibition.sum(2) / max(self.spikes.sum(), 1)

    @property
    def by_neuron(self) -> np.ndarray:
        """``(neuron, excitation|inhibition)``: the smaller gain of the two comparisons, in bits per spike."""
        spikes = self.spikes.sum(0)
        gains = np.stack([self.excitation.min(0), self.inhibition.sum(1).min(0)], 1)
        return gains / np.where(spikes > 0, spikes, np.nan)[:, None]

    @property
    def pooled(self) -> PooledGains:
        """For each deep part, the smaller gain of the two comparisons."""
        spikes = self.spikes.sum() or math.nan
        bits = self.excitation.sum(1).min(), self.inhibition.sum((1, 2)).min(), self.explained.sum()
        return PooledGains(*(float(each / spikes) for each in bits))


def deep_inhibition_p(observed: HeldOutGains, nulls: Sequence[HeldOutGains] = ()) -> float:
    """The one-sided p-value for a gain above both the margin and the null's; NaN with too few blocks.

    Neurons share one network, and their noise may be correlated. So their gains are summed, and the samples of the
    t-test are the blocks of test data. Both comparisons must pass, so the p-value is the larger of the two.
    """
    shares = observed.spikes.sum(1) / max(observed.spikes.sum(), 1)
    is_used = shares > 0
    if is_used.sum() < FEWEST_BLOCKS:
        return math.nan
    margin = MARGIN * abs(observed.pooled.explained) * shares
    excesses = [*(observed.by_block - margin)]
    if nulls:
        null = np.mean([each.by_block for each in nulls], axis=0)
        excesses += [*(observed.by_block - NULL_FACTOR * null)]
    return max(_p_above_zero(excess[is_used]) for excess in excesses)


def _p_above_zero(values: np.ndarray) -> float:
    error = values.std(ddof=1) / math.sqrt(len(values))
    return float(stdtr(len(values) - 1, -values.mean() / error)) if error > 0 else 1.0


class StandIns:
    """Predictions for neurons that saw the same frames, with and without the deep parts of their inputs.

    Parameters
    ----------
    model, one_level, neurons, stimulus
        As for `ShallowProjection`, which cuts each input into its shallow and its deep part.
    val
        The validation spikes, on which the parts get their weights and each neuron its output nonlinearity.
    """

    def __init__(
        self, model: Scaffold, one_level: Scaffold, neurons: slice, stimulus: Tensor, val: SpikeSegments
    ) -> None:
        self._projection = ShallowProjection(model, one_level, neurons, stimulus)
        self._predictors: dict[int, dict[tuple[bool, bool], _Predictor]] = {}
        parts = self._projection(val.stimulus)
        for neuron, counts in enumerate(np.concatenate(val.counts).T):
            if np.nansum(counts) >= FEWEST_SPIKES:
                is_scored = ~np.isnan(counts)
                own = _of_neuron(parts, neuron, is_scored)
                self._predictors[neuron] = {
                    (excitation, inhibition): _Predictor(own, counts[is_scored], excitation, inhibition)
                    for excitation in (False, True)
                    for inhibition in (False, True)
                }

    def gains(self, test: SpikeSegments) -> HeldOutGains:
        """Score each neuron's four predictions on the test spikes."""
        gains = HeldOutGains.zeros(test.counts.shape[2])
        parts, blocks = self._projection(test.stimulus), _blocks(test)
        for neuron, predictors in self._predictors.items():
            counts = test.counts[..., neuron].ravel()
            if np.nansum(counts) < FEWEST_SPIKES:
                continue
            is_scored = ~np.isnan(counts)
            own, counts, block = _of_neuron(parts, neuron, is_scored), counts[is_scored], blocks[is_scored]
            bits = np.empty((2, 2, BLOCKS))  # without and with deep excitation, then the same for inhibition
            for (has_excitation, has_inhibition), predictor in predictors.items():
                by_bin = _bits(predictor.rates(own), counts)
                bits[int(has_excitation), int(has_inhibition)] = np.bincount(block, by_bin, BLOCKS)
            gains.inhibition[..., neuron] = bits[:, 1] - bits[:, 0]
            gains.excitation[:, neuron] = (bits[1] - bits[0]).sum(1)
            gains.explained[neuron] = bits[1, 1].sum() - _bits(counts.mean(), counts).sum()
            gains.spikes[:, neuron] = np.bincount(block, counts, BLOCKS)
        return gains

    def null_rates(self, stimulus: Tensor) -> dict[int, np.ndarray]:
        """Expected spikes with all of the excitation and only shallow inhibition, for each neuron that takes part.

        Each is ``(frame,)``: the bins of one segment after another.
        """
        parts = self._projection(stimulus)
        return {
            neuron: predictors[True, False].rates(_of_neuron(parts, neuron, slice(None)))
            for neuron, predictors in self._predictors.items()
        }


class _Predictor:
    """One neuron's rate from the parts of its inputs: a Poisson regression with a softplus link.

    The regressors are a linear spline of the drive without deep inhibition, which frees the output nonlinearity, the
    shallow inhibition, the drive from the network of one level, and the deep parts that are allowed. Deep inhibition
    may be left unused, but cannot turn into excitation.
    """

    def __init__(self, parts: InputParts, counts: np.ndarray, deep_excitation: bool, deep_inhibition: bool) -> None:
        self._has_excitation, self._has_inhibition = deep_excitation, deep_inhibition
        self._knots = np.quantile(self._drive(parts), _KNOTS, weights=counts, method="inverted_cdf")
        regressors = self._regressors(parts)
        self._means, self._scales = regressors.mean(0), regressors.std(0) + 1e-3
        design = self._design(parts)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            drive = design @ weights
            rates = np.logaddexp(0, drive) + EPSILON
            slopes = expit(drive) * (1 - counts / rates)
            ridge = np.append(0, weights[1:])
            return np.sum(rates - counts * np.log(rates)) + ridge @ ridge / 2, slopes @ design + ridge

        bounds: list[tuple[float | None, None]] = [(None, None)] * design.shape[1]
        if deep_inhibition:
            bounds[-1] = (0, None)
        self._weights = minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x

    def rates(self, parts: InputParts) -> np.ndarray:
        return np.logaddexp(0, self._design(parts) @ self._weights)

    def _drive(self, parts: InputParts) -> np.ndarray:
        """The two networks' shallow drives have different errors, so their mean is better than either."""
        drive = (parts.shallow_excitation - parts.shallow_inhibition + parts.one_level) / 2
        return drive + parts.deep_excitation if self._has_excitation else drive

    def _regressors(self, parts: InputParts) -> np.ndarray:
        drive = self._drive(parts)
        columns = [drive, *(np.maximum(drive - knot, 0) for knot in self._knots)]
        columns += [parts.shallow_inhibition, parts.one_level]
        if self._has_excitation:
            columns.append(parts.deep_excitation)
        if self._has_inhibition:
            columns.append(-parts.deep_inhibition)
        return np.column_stack(columns)

    def _design(self, parts: InputParts) -> np.ndarray:
        scaled = (self._regressors(parts) - self._means) / self._scales
        return np.column_stack([np.ones(len(scaled)), scaled])


def _of_neuron(parts: InputParts, neuron: int, bins: np.ndarray | slice) -> InputParts:
    return InputParts(*(part[bins, neuron].astype(float) for part in parts))


def _bits(rates: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The log-likelihood of each count, without the term that does not depend on the rate."""
    return (counts * np.log(rates + EPSILON) - rates) / math.log(2)


def _blocks(test: SpikeSegments) -> np.ndarray:
    """Each bin's block. A block is a stretch of the stimulus, with all of its repeats."""
    is_scored = ~np.isnan(test.counts).all(2)
    shown = np.unique(test.frames[is_scored])
    return np.searchsorted(shown, test.frames.ravel()) * BLOCKS // len(shown)
