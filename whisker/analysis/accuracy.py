"""Accuracy, with intervals that respect how the examples came about.

An interval allows for seeds only where a model has several, and with two to four it is wide (Banerjee 1961). In a
test, a model with one seed is taken to vary as much as the seeds of the other models do, if any has several.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_softmax, ndtri, stdtrit

from neuro.rsa.trials import repeat_numbers
from neuro.rsa.uncertainty import Variance, combined, variance_of_mean
from whisker.runs.scores import class_weights

_ENOUGH_FREEDOM = 4
"""The degrees of freedom over seeds from which Satterthwaite's approximation keeps its level."""
_LEAST_P = 1e-30
_WIDEST_LOG = 20.0
"""An interval that spans a factor with this logarithm says nothing, and a wider one could overflow."""


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def hits(logits: np.ndarray, labels: np.ndarray, top: int = 1) -> np.ndarray:
    """Whether each label is among the top guesses. Ties go to the earlier class, as in training."""
    return (np.argsort(-logits, axis=1, kind="stable")[:, :top] == labels[:, None]).any(axis=1)


def _variance_over_units(values: np.ndarray, units: np.ndarray) -> Variance:
    """The variance of the mean of the examples' values, if their units are independent, with its degrees of freedom.

    This is the jackknife's variance, which leaves out one unit at a time, because a large unit pulls the mean towards
    itself and so hides its own error. Units of unequal size count as fewer: as many as Kish's effective sample size.
    """
    _, owner, sizes = np.unique(units, return_inverse=True, return_counts=True)
    count, examples = len(sizes), len(units)
    inflation = (examples - examples / count) / (examples - sizes)  # 1 for a unit of the mean size
    sums = inflation * np.bincount(owner, values - values.mean())
    variance = count / (count - 1) * (sums**2).sum() / examples**2
    effective_units = examples**2 / (sizes**2).sum()
    return float(variance), max(float(effective_units) - 1, 1)


def _margin(over_units: Variance, over_seeds: list[Variance], level: float, most_freedom: float = np.inf) -> float:
    """Half the width of a t-interval for a mean that varies over both units and seeds.

    Two or three seeds often agree by luck, and Satterthwaite's degrees of freedom then hide how little they show. So
    with few seeds each variance gets its own quantile (Banerjee 1961). ``most_freedom`` limits that of the seeds.
    """
    parts = [combined([over_units, *over_seeds])]
    if over_seeds:
        variance, freedom = combined(over_seeds)
        if round(min(freedom, most_freedom), 6) < _ENOUGH_FREEDOM:
            parts = [over_units, (variance, min(freedom, most_freedom))]
    return float(np.sqrt(sum(variance * stdtrit(freedom, level / 2) ** 2 for variance, freedom in parts)))


def _p_value(distance: float, margin: Callable[[float], float]) -> float:
    """The level at which an interval's margin is this distance."""
    if distance >= margin(_LEAST_P):
        return _LEAST_P
    if distance <= margin(1.0):
        return 1.0
    return float(np.exp(brentq(lambda log_p: margin(np.exp(log_p)) - distance, np.log(_LEAST_P), 0.0)))


def _optimism(correct: np.ndarray, units: np.ndarray, choices: int, mistake_cost: float = 1.0) -> float:
    """How much accuracy a run may gain by luck, if it is the best of ``choices`` epochs on these very examples.

    This is the expected largest of that many independent errors, by Blom's formula. Real epochs are alike, and gain
    less. More seeds do not average it away, since each seed makes the same choice.
    """
    if choices == 1:
        return 0.0
    variance = np.mean([_variance_over_units(seed, units)[0] for seed in correct])
    error = max(variance**0.5, mistake_cost / len(np.unique(units)))
    return float(ndtri((choices - 0.375) / (choices + 0.25)) * error)


def accuracy(correct: np.ndarray, units: np.ndarray, level: float = 0.05, choices: int = 1) -> Estimate:
    """The mean of ``correct``, with Wilson's interval for the effective sample size.

    Parameters
    ----------
    correct
        (seeds, examples). The interval allows for other seeds only if there are several.
    units
        A number for each example. Examples that share one, such as the sweeps of an object, are one sample.
    choices
        How many epochs each network was chosen from by its score on these examples.
    """
    mean, count = float(correct.mean()), len(np.unique(units))
    if count < 2:
        return Estimate(mean, np.nan, np.nan)
    over_units = _variance_over_units(correct.mean(axis=0), units)
    over_seeds = variance_of_mean(correct.mean(axis=1))
    variance, freedom = combined([over_units, *over_seeds])
    quantile = stdtrit(freedom, 1 - level / 2)
    if over_seeds and variance > 1e-30:
        quantile = _margin(over_units, over_seeds, level) / variance**0.5
    # With no errors, or no successes, nothing shows how alike a unit's examples are; assume that they are the same.
    effective_size = min(mean * (1 - mean) / max(variance, 1e-30), len(units)) if 0 < mean < 1 else count
    _, low, high = _wilson(mean, effective_size, quantile)
    # However well a few units agree, this share of all units could be quite unlike them and have been missed.
    missed = 1 - level ** (1 / count)
    low, high = min(low, mean * (1 - missed)), max(high, mean + (1 - mean) * missed)
    return Estimate(mean, max(low - _optimism(correct, units, choices), 0.0), high)


def balanced_accuracy(
    correct: np.ndarray, labels: np.ndarray, units: np.ndarray, level: float = 0.05, choices: int = 1
) -> Estimate:
    """The mean over the classes of each one's `accuracy`, whose arguments these are.

    The classes' own margins are added in quadrature (the method of variance estimates recovery), so a small class
    counts as uncertain even if its few examples agree. A class with one unit could have any accuracy.
    """
    mean = correct.mean(axis=0, keepdims=True)
    members = [labels == label for label in np.unique(labels)]
    values, lows, highs = np.transpose([accuracy(mean[:, among], units[among], level) for among in members])
    if len(np.unique(units)) < 2:
        return Estimate(float(values.mean()), np.nan, np.nan)
    weights = class_weights(labels)
    of_seeds = variance_of_mean((weights * correct).mean(axis=1))
    over_seeds = sum(variance**0.5 * stdtrit(freedom, 1 - level / 2) for variance, freedom in of_seeds)
    lows, highs = np.nan_to_num(lows, nan=0), np.nan_to_num(highs, nan=1)
    # A class at 0% has no margin below, yet the mean of many classes varies as much downwards as upwards.
    even = np.linalg.norm((highs - lows) / 2)
    below = np.hypot(max(np.linalg.norm(values - lows), even) / len(values), over_seeds)
    above = np.hypot(max(np.linalg.norm(highs - values), even) / len(values), over_seeds)
    luck = _optimism(weights * (correct - values @ np.array(members)), units, choices)
    value = float(values.mean())
    return Estimate(value, max(value - float(below) - luck, 0.0), min(value + float(above), 1.0))


def ratio_of_means(
    errors: np.ndarray, scale: np.ndarray, units: np.ndarray, level: float = 0.05, choices: int = 1
) -> Estimate:
    """The mean of ``errors`` (seeds, examples) over that of ``scale`` (examples,). Neither is ever negative.

    Errors are skewed, so the t-interval is that of the ratio's logarithm, by the jackknife. ``units`` and
    ``choices`` are as in `accuracy`: the best of several epochs may have a low error by luck.
    """
    value = float(errors.mean() / scale.mean())
    if len(np.unique(units)) < 2:
        return Estimate(value, np.nan, np.nan)
    if not value:
        return Estimate(value, value, value)
    influence = errors / errors.mean() - scale / scale.mean()
    # Satterthwaite's degrees of freedom if a unit's examples are all alike, so that large units carry the variance.
    shares = np.square(np.unique(units, return_counts=True)[1], dtype=float)
    freedom = max(shares.sum() ** 2 / np.square(shares).sum() - 1, 1)
    logs = _log_without_each_unit(errors.mean(axis=0), units) - _log_without_each_unit(scale, units)
    margin = _margin(((len(logs) - 1) * float(logs.var()), freedom), variance_of_mean(influence.mean(axis=1)), level)
    margin = min(margin, _WIDEST_LOG)
    return Estimate(value, value * np.exp(-margin), value * np.exp(margin + _optimism(influence, units, choices)))


def _log_without_each_unit(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The logarithm of the share of the values' sum that remains if a unit is left out."""
    sums = np.bincount(np.unique(units, return_inverse=True)[1], values)
    return np.log(np.maximum(1 - sums / sums.sum(), np.exp(-_WIDEST_LOG)))


def wilson(mean: float, trials: float, level: float = 0.05) -> Estimate:
    """Wilson's interval for the share of independent trials that succeed."""
    return _wilson(mean, trials, ndtri(1 - level / 2))


def _wilson(mean: float, trials: float, quantile: float) -> Estimate:
    pull = quantile**2 / trials
    centre, half = mean + pull / 2, np.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    return Estimate(mean, max(float((centre - half) / (1 + pull)), 0.0), min(float((centre + half) / (1 + pull)), 1.0))


class Lead(NamedTuple):
    """How much more accurate one model is than another, and the two-sided p-value of their being equal."""

    value: float
    low: float
    high: float
    p: float


def lead(
    first: np.ndarray,
    second: np.ndarray,
    units: np.ndarray,
    level: float = 0.05,
    of_a_seed: Variance | None = None,
    choices: tuple[int, int] = (1, 1),
    mistake_cost: float = 1.0,
) -> Lead:
    """Of two models, each (seeds, examples) on the same examples, whose ``units`` and ``choices`` are as in `accuracy`.

    One seed says nothing of how seeds vary, so such a model is given the variance ``of_a_seed``, if there is one.
    ``mistake_cost`` is what one mistake costs an example's score: 1 in accuracy, and the typical error in a regression.
    """
    gap = first.mean(axis=0) - second.mean(axis=0)
    value, count = float(gap.mean()), len(np.unique(units))
    if count < 2:
        return Lead(value, np.nan, np.nan, np.nan)
    over_seeds = variance_of_mean(first.mean(axis=1)) + variance_of_mean(second.mean(axis=1))
    most_freedom = np.inf
    if of_a_seed is not None and len(over_seeds) < 2:
        over_seeds.append(((2 - len(over_seeds)) * of_a_seed[0], of_a_seed[1]))
        most_freedom = of_a_seed[1]  # the other model's own seeds are among those that it was pooled from
    variance, freedom = _variance_over_units(gap, units)
    if _is_mostly_tied(gap, units):
        # Ties do not show how far the next unit could differ, so the error is at least that of one whole unit.
        variance = max(variance, (mistake_cost / count) ** 2)
    margin = partial(_margin, (variance, freedom), over_seeds, most_freedom=most_freedom)
    least = value - _optimism(first, units, choices[0], mistake_cost)
    most = value + _optimism(second, units, choices[1], mistake_cost)
    return Lead(value, least - margin(level), most + margin(level), _p_value(max(least, -most), margin))


def _is_mostly_tied(values: np.ndarray, units: np.ndarray) -> bool:
    """Whether more than half of the units have the very same mean, as when both models get them all right."""
    _, owner, sizes = np.unique(units, return_inverse=True, return_counts=True)
    _, ties = np.unique(np.bincount(owner, values) / sizes, return_counts=True)
    return bool(ties.max() > len(sizes) / 2)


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


def sets_of_examples(objects: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(sets, count): each object's examples, dealt at random into as many full sets as they make."""
    order = rng.permutation(len(objects))
    order = order[np.argsort(objects[order], kind="stable")]
    available = np.bincount(objects)[objects[order]]
    return order[repeat_numbers(objects[order]) < available // count * count].reshape(-1, count)


def pooled_hits(logits: np.ndarray, labels: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Hits (seeds, sets), when the log probabilities of the examples of each set are added."""
    evidence = (log_softmax(each, axis=1)[sets].sum(axis=1) for each in logits)
    return np.array([hits(each, labels[sets[:, 0]]) for each in evidence])
