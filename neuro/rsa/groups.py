"""Do two models differ by more than the seeds of one model do?"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from neuro.arrays import float_array, refuse_masked
from neuro.errors import InputError
from neuro.rsa.moments import defined_mean
from neuro.rsa.resampling import SAME

FEWEST_FOR_JACKKNIFE = 3  # runs in each group


@dataclass(frozen=True)
class GroupTest:
    """Distance between two groups of runs against distance within them.

    Attributes
    ----------
    within
        The mean of the two groups' own mean distances. NaN if both have one run.
    interval
        For ``between − within``, by the jackknife over runs. NaN unless both groups have three runs or more.
    p_value
        One-sided, from regrouping whole runs. It can be no smaller than ``smallest_p``.
    control
        The same test of the control's distances, if there are any.
    p_beyond_control
        The p-value of the groups differing, and by more than their controls do. NaN without a control, and 1
        unless both groups have three runs or more.
    """

    between: float
    within: float
    interval: tuple[float, float]
    p_value: float
    smallest_p: float
    control: "GroupTest | None" = None
    p_beyond_control: float = math.nan

    @property
    def difference(self) -> float:
        return self.between - self.within


def compare_groups(
    distances: np.ndarray,
    first: Sequence[int],
    second: Sequence[int],
    level: float = 0.05,
    permutations: int = 20000,
    seed: int = 0,
    control: np.ndarray | None = None,
) -> GroupTest:
    """Test whether two groups of runs lie further from each other than the runs within each group do.

    The distances that share a run are not independent, so it is whole runs that are regrouped.

    Parameters
    ----------
    distances
        (runs, runs), in any unit. If one between the chosen runs is NaN or masked, so is the result.
    first, second
        The row numbers of each group's runs, which must be independent, as different seeds are.
    level
        The interval covers 1 − ``level``.
    permutations
        Every regrouping is tried if there are at most this many, and otherwise this many at random.
    seed
        Of the random regroupings.
    control
        (runs, runs): the distances between the same networks untrained. Two architectures differ even then, so only
        what exceeds this control is due to training. The excess of between over within must grow both as a
        difference and as a ratio: all distances growing or shrinking together is no evidence.

    Returns
    -------
    GroupTest
        The mean distances ``between`` and ``within`` the groups, their ``difference`` with its ``interval``, and the
        ``p_value``. With a control, also its own test as ``control``, and ``p_beyond_control``.

    Examples
    --------
    >>> import numpy as np
    >>> import neuro
    >>> places = np.array([0, 1, 2, 3, 10, 11, 12, 13])
    >>> distances = abs(places - places[:, None])
    >>> test = neuro.compare_groups(distances, [0, 1, 2, 3], [4, 5, 6, 7])
    >>> test.between, round(test.within, 2), round(test.p_value, 3)
    (10.0, 1.67, 0.029)
    """
    runs = [*first, *second]
    refuse_masked(runs, "row numbers")
    if not len(first) or not len(second) or len(set(runs)) < len(runs):
        raise InputError("Each group needs at least one run, and no run may appear twice.")
    if control is None:
        return _regrouped(float_array(distances), first, second, level, permutations, seed)
    distances, control = float_array(distances), float_array(control)
    if control.shape != distances.shape:
        raise InputError(f"The distances have shape {distances.shape}, but their control has {control.shape}.")
    log_ratio = np.log(np.maximum(distances, SAME) / np.maximum(control, SAME))
    plain, controlled, as_difference, as_ratio = (
        _regrouped(each, first, second, level, permutations, seed)
        for each in (distances, control, distances - control, log_ratio)
    )
    # Groups that differ just as much as their controls cannot be exchanged, and regrouping alone then errs in about one
    # case in ten. The jackknife does not assume that they can.
    by_jackknife = [_jackknife_p(each, first, second) for each in (distances - control, log_ratio)]
    p_value = np.max([plain.p_value, as_difference.p_value, as_ratio.p_value, *by_jackknife])
    return replace(plain, control=controlled, p_beyond_control=float(p_value))


def _regrouped(
    distances: np.ndarray, first: Sequence[int], second: Sequence[int], level: float, permutations: int, seed: int
) -> GroupTest:
    runs = [*first, *second]
    among = distances[np.ix_(runs, runs)]
    if np.isnan(among[~np.eye(len(runs), dtype=bool)]).any():
        return GroupTest(math.nan, math.nan, (math.nan, math.nan), math.nan, math.nan)
    np.fill_diagonal(among, 0)
    given = np.arange(len(runs)) < len(first)
    if math.comb(len(runs), len(first)) <= permutations:
        members = np.array(list(itertools.combinations(range(len(runs)), len(first))))
        groupings = np.zeros((len(members), len(runs)), bool)
        np.put_along_axis(groupings, members, True, axis=1)
    else:
        shuffled = np.random.default_rng(seed).permuted(np.tile(given, (permutations, 1)), axis=1)
        groupings = np.vstack([given, shuffled])
    between, within = _means(among, groupings, ~groupings)  # the given grouping comes first
    excess = between - within
    p_value = float(np.mean(excess >= excess[0] - SAME)) if np.isfinite(excess[0]) else math.nan
    smallest = max(smallest_p(len(first), len(second)), 1 / len(groupings))
    margin = _jackknife_margin(among, given, level)
    return GroupTest(float(between[0]), float(within[0]), (excess[0] - margin, excess[0] + margin), p_value, smallest)


def smallest_p(first: int, second: int) -> float:
    """The p-value of the clearest possible difference. Equal groups tie with their own mirror image."""
    return (2 if first == second else 1) / math.comb(first + second, first)


def seeds_needed(level: float = 0.05, tests: int = 1) -> int:
    """How many seeds of each model it takes before `compare_groups` can give a significant result at all.

    Parameters
    ----------
    level
        The level of significance.
    tests
        How many pairs of models are compared, and corrected for.

    Returns
    -------
    int
        The fewest seeds.

    Examples
    --------
    >>> import neuro
    >>> neuro.seeds_needed(), neuro.seeds_needed(tests=3)
    (4, 5)
    """
    return next(seeds for seeds in itertools.count(2) if smallest_p(seeds, seeds) * tests <= level)


def _means(distances: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean distance between and within groups, for each row of two (groupings, runs) masks."""

    def mean(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        pairs = a.sum(axis=1) * b.sum(axis=1) - (a & b).sum(axis=1)
        return np.vecdot(a @ distances, b) / np.where(pairs > 0, pairs, np.nan)

    return mean(first, second), defined_mean(np.array([mean(first, first), mean(second, second)]), axis=0)


def _jackknife_error(distances: np.ndarray, given: np.ndarray) -> tuple[float, int]:
    """The standard error of between less within, from leaving out each run in turn, and its degrees of freedom."""
    others = ~np.eye(len(given), dtype=bool)
    without = np.subtract(*_means(distances, given & others, ~given & others))
    variance = sum((group.sum() - 1) * without[group].var() for group in (given, ~given))
    return math.sqrt(variance), int(min(given.sum(), (~given).sum())) - 1


def _jackknife_margin(distances: np.ndarray, given: np.ndarray, level: float) -> float:
    if min(given.sum(), (~given).sum()) < FEWEST_FOR_JACKKNIFE:
        return math.nan
    error, freedom = _jackknife_error(distances, given)
    return float(stdtrit(freedom, 1 - level / 2) * error)


def _jackknife_p(distances: np.ndarray, first: Sequence[int], second: Sequence[int]) -> float:
    """One-sided, for the groups lying further apart than the runs within them. Too few runs can show nothing."""
    if min(len(first), len(second)) < FEWEST_FOR_JACKKNIFE:
        return 1.0
    runs = [*first, *second]
    among, given = distances[np.ix_(runs, runs)], np.arange(len(runs)) < len(first)
    np.fill_diagonal(among, 0)
    (between,), (within,) = _means(among, given[None], ~given[None])
    error, freedom = _jackknife_error(among, given)
    return float(stdtr(freedom, (within - between) / max(error, SAME)))


def classical_mds(distances: np.ndarray) -> np.ndarray:
    """(items, 2): the plane that keeps the most of the distances (Torgerson 1952), with its axes' signs fixed."""
    squares = np.square(float_array(distances))
    centred = squares.mean(axis=0) + squares.mean(axis=1)[:, None] - squares.mean() - squares
    values, vectors = np.linalg.eigh(centred / 2)
    points = vectors[:, :-3:-1] * np.sqrt(np.maximum(values[:-3:-1], 0))
    return points * np.where(points[0] > 0, -1, 1)
