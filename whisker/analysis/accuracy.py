"""Accuracy, with intervals that respect how the examples came about."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, stdtr, stdtrit

from neuro.rsa.crossnobis import repeat_numbers
from neuro.rsa.uncertainty import Variance, combined, variance_of_mean


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def hits(logits: np.ndarray, labels: np.ndarray, top: int = 1) -> np.ndarray:
    """Whether each label is among the top guesses. Ties go to the earlier class, as in training."""
    return (np.argsort(-logits, axis=1, kind="stable")[:, :top] == labels[:, None]).any(axis=1)


def _variances(values: np.ndarray, objects: np.ndarray) -> list[Variance]:
    """The variance of the mean of (seeds, examples) over objects and over seeds, each with its degrees of freedom.

    Sweeps of one object are far from independent, so it is objects that count as samples.
    """
    _, owner = np.unique(objects, return_inverse=True)
    sums = np.bincount(owner, values.mean(axis=0) - values.mean())
    count = len(sums)
    parts: list[Variance] = []
    if count > 1:
        parts.append((count / (count - 1) * (sums**2).sum() / len(objects) ** 2, count - 1))
    return parts + variance_of_mean(values.mean(axis=1))


def accuracy(correct: np.ndarray, objects: np.ndarray, level: float = 0.05) -> Estimate:
    """The mean of (seeds, examples), with Wilson's interval for the effective sample size."""
    mean, count = float(correct.mean()), len(np.unique(objects))
    if count < 2:
        return Estimate(mean, np.nan, np.nan)
    variance, freedom = combined(_variances(correct, objects))
    # With no errors, or no successes, nothing shows how alike an object's sweeps are; assume that they are the same.
    effective_size = min(mean * (1 - mean) / max(variance, 1e-30), len(objects)) if 0 < mean < 1 else count
    return wilson(mean, effective_size, level, freedom)


def wilson(mean: float, trials: float, level: float = 0.05, freedom: float = np.inf) -> Estimate:
    """Wilson's interval for the share of independent trials that succeed."""
    pull = stdtrit(freedom, 1 - level / 2) ** 2 / trials
    centre, half = mean + pull / 2, np.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    return Estimate(mean, max(float((centre - half) / (1 + pull)), 0.0), min(float((centre + half) / (1 + pull)), 1.0))


class Lead(NamedTuple):
    """How much more accurate one model is than another, and the two-sided p-value of their being equal."""

    value: float
    low: float
    high: float
    p: float


def lead(
    first: np.ndarray, second: np.ndarray, objects: np.ndarray, level: float = 0.05, of_a_seed: Variance | None = None
) -> Lead:
    """Of two models, each (seeds, examples) on the same examples.

    One seed says nothing of how seeds vary, so such a model is given the variance ``of_a_seed``, if there is one.
    """
    gap = first.mean(axis=0) - second.mean(axis=0)
    value = float(gap.mean())
    if len(np.unique(objects)) < 2:
        return Lead(value, np.nan, np.nan, np.nan)
    over_seeds = variance_of_mean(first.mean(axis=1)) + variance_of_mean(second.mean(axis=1))
    if of_a_seed is not None and len(over_seeds) < 2:
        over_seeds.append(((2 - len(over_seeds)) * of_a_seed[0], of_a_seed[1]))
    variance, freedom = combined(_variances(gap[None], objects) + over_seeds)
    error = max(variance**0.5, 1e-12)
    margin = float(stdtrit(freedom, 1 - level / 2) * error)
    return Lead(value, value - margin, value + margin, float(2 * stdtr(freedom, -abs(value) / error)))


def variance_of_a_seed(accuracies: Iterable[np.ndarray]) -> Variance | None:
    """Pooled over the models, each given as its seeds' accuracies, that have more than one."""
    residuals = [each - each.mean() for each in accuracies]
    freedom = sum(len(each) - 1 for each in residuals)
    return (float(np.square(np.concatenate(residuals)).sum()) / freedom, freedom) if freedom else None


def quantile_bins(values: np.ndarray, most: int = 5) -> list[np.ndarray]:
    """Masks that share the values out about equally, from the lowest up; one for each value if there are that few."""
    distinct = np.unique(values)
    edges = distinct[1:] if len(distinct) <= most else np.quantile(values, np.arange(1, most) / most)
    bins = np.searchsorted(edges, values, side="right")
    return [bins == number for number in np.unique(bins)]


def pooled_hits(
    logits: np.ndarray, labels: np.ndarray, objects: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Hits (seeds, sets), and each set's object, when the log probabilities of ``count`` of its examples are added."""
    order = rng.permutation(len(objects))
    order = order[np.argsort(objects[order], kind="stable")]
    available = np.bincount(objects)[objects[order]]
    sets = order[repeat_numbers(objects[order]) < available // count * count].reshape(-1, count)
    evidence = (log_softmax(each, axis=1)[sets].sum(axis=1) for each in logits)
    return np.array([hits(each, labels[sets[:, 0]]) for each in evidence]), objects[sets[:, 0]]
