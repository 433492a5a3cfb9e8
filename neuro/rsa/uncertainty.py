"""How far a model's score, or its lead over another, would move with other stimuli, animals and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from neuro.rsa.moments import defined_mean
from neuro.rsa.resampling import SAME

Variance = tuple[float, float]
"""The variance of a mean, and its degrees of freedom."""


def variance_of_mean(values: np.ndarray) -> list[Variance]:
    """One `Variance`, or none if there are too few values to tell."""
    values = values[np.isfinite(values)]
    return [(values.var(ddof=1) / len(values), len(values) - 1)] if len(values) > 1 else []


def combined(parts: Sequence[Variance]) -> Variance:
    """The sum of independent variances, with Satterthwaite's degrees of freedom."""
    variance = sum(part for part, _ in parts)
    spread = sum(part**2 / freedom for part, freedom in parts)
    return variance, variance**2 / spread if spread > 1e-30 else parts[0][1]


@dataclass(frozen=True)
class Uncertainty:
    """t-tests that generalise over stimuli and animals, from scores (models, animals) and their bootstrap over stimuli.

    The variance over animals and the variance over stimuli each contain the measurement noise, so their interaction is
    taken off the sum, as in the corrected two-factor bootstrap of Schütt et al. (2023, eLife 12, e82566). ``seeds``
    holds each model's score seed by seed: its variance is added, or a lucky run would pass for a better model.
    """

    observed: np.ndarray
    samples: np.ndarray
    seeds: Sequence[np.ndarray]
    stimuli: int
    level: float

    def of(self, model: int, other: int | None = None) -> tuple[float, tuple[float, float], float]:
        """A model's mean score, or its lead over another, with the interval and two-sided p-value."""
        observed, samples = self.observed[model], self.samples[:, model]
        over_seeds = variance_of_mean(self.seeds[model])
        if other is not None:
            observed, samples = observed - self.observed[other], samples - self.samples[:, other]
            over_seeds += variance_of_mean(self.seeds[other])
        observed, samples = observed[np.isfinite(observed)], samples[:, np.isfinite(observed)]
        samples = samples[np.isfinite(samples).any(axis=1)]
        mean, animals = float(defined_mean(observed)), len(observed)
        if len(samples) < 2:
            return mean, (np.nan, np.nan), np.nan
        moved = samples - defined_mean(samples, axis=0)
        together = defined_mean(moved)
        inflation = self.stimuli / (self.stimuli - 1)
        variance, freedom = inflation * together.var(ddof=1), self.stimuli - 1
        if animals > 1:
            over_animals = observed.var(ddof=1) / animals
            noise = inflation * np.nanmean((moved - together[:, None]) ** 2) / (animals - 1)
            variance = max(variance + over_animals - noise, variance, over_animals)
            freedom = min(freedom, animals - 1)
        variance, degrees = combined([(variance, freedom), *over_seeds])
        error = max(variance**0.5, SAME)
        limit = 1.0 if other is None else 2.0  # of a score, or of a difference of two
        margin = float(stdtrit(degrees, 1 - self.level / 2) * error)
        interval = max(mean - margin, -limit), min(mean + margin, limit)
        return mean, interval, float(2 * stdtr(degrees, -abs(mean) / error))
