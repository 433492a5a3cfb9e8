"""Bootstraps over stimuli and subjects, and permutation tests over stimulus labels."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuro.arrays import float_array
from neuro.errors import InputError
from neuro.rsa.compare import scores, stacked, stimuli_of
from neuro.rsa.labelled import LabelledRDM
from neuro.rsa.moments import defined_mean

OVER = ("stimuli", "subjects", "both")
BATCH_VALUES = 2**23
SAME = 1e-10  # a resampled statistic this close to the observed one equals it


@dataclass(frozen=True)
class Bootstrap:
    """Each model's mean score over subjects, and how it varies when the experiment is resampled.

    Attributes
    ----------
    scores
        (models,), from the data as they are.
    samples
        (draws, models). Draws in which a model that has a score got none are left out, and counted in ``dropped``.
    size
        How many stimuli or subjects were resampled: the fewer, if both were.
    """

    scores: np.ndarray
    samples: np.ndarray
    dropped: int
    size: int

    def interval(self, confidence: float = 0.95) -> np.ndarray:
        """(models, low|high): Student's t interval, from the spread of the draws.

        Percentiles of the draws would be too narrow: with four subjects they miss the truth a quarter of the time.
        """
        from scipy.special import stdtrit  # slow to import

        margin = stdtrit(self.size - 1, (1 + confidence) / 2) * self._standard_error(self.samples)
        return np.clip(np.column_stack([self.scores - margin, self.scores + margin]), -1, 1)

    def p_value(self, model: int = 0, other: int | None = None) -> float:
        """One-sided, that a model's score is above zero; or two-sided and paired, that it differs from another's."""
        from scipy.special import stdtr

        score, samples = self.scores[model], self.samples[:, model]
        if other is not None:
            score, samples = score - self.scores[other], samples - self.samples[:, other]
        t = score / np.maximum(self._standard_error(samples), SAME)
        return float(stdtr(self.size - 1, -t) if other is None else 2 * stdtr(self.size - 1, -abs(t)))

    def _standard_error(self, samples: np.ndarray) -> np.ndarray:
        """The spread of the draws, which a bootstrap underestimates by the root of (size − 1) / size."""
        if len(samples) < 2 or self.size < 2:
            return np.full(samples.shape[1:], np.nan)
        return samples.std(axis=0, ddof=1) * math.sqrt(self.size / (self.size - 1))


def bootstrap(
    models: Any, data: Any, method: str = "spearman", over: str = "both", draws: int = 1000, seed: int = 0
) -> Bootstrap:
    """Resample stimuli, subjects or both, with replacement, and score every model on each draw.

    The pair of a stimulus with its own copy, whose distance is zero in every RDM and would flatter every model, is left
    out.

    Parameters
    ----------
    models, data
        Each is one RDM or a list of them, in any form that `compare_rdms` takes. ``data`` has one for each subject.
    method
        ``"pearson"``, ``"spearman"``, ``"kendall"`` or ``"cosine"``, as in `compare_rdms`.
    over
        What is resampled, and so what the result generalises over: ``"stimuli"``, ``"subjects"`` or ``"both"``.
    draws
        How many times to resample.
    seed
        Of the draws.

    Returns
    -------
    Bootstrap
        The models' ``scores`` (models,) and their ``samples`` (draws, models), with the methods ``interval`` and
        ``p_value``.

    Examples
    --------
    >>> import numpy as np
    >>> import neuro
    >>> rng = np.random.default_rng(0)
    >>> tuning = rng.random((12, 50))  # (stimuli, units)
    >>> brains = [neuro.rdm(tuning + rng.normal(0, 0.1, tuning.shape)) for _ in range(6)]
    >>> result = neuro.bootstrap(neuro.rdm(tuning), brains, draws=200)
    >>> low, high = result.interval()[0]
    >>> bool(0 < low < high), result.p_value() < 0.05
    (True, True)
    """
    if over not in OVER:
        raise InputError(f"Cannot resample over {over!r}. Choose from {', '.join(OVER)}.")
    x, y = stacked(_listed(models), _listed(data))
    rng = np.random.default_rng(seed)
    each = observed = scores(x, y, method)
    if over != "subjects":
        each = np.concatenate([scores(x, y, method, weights) for weights in pair_weights(x.shape[1], draws, rng)])
    subjects = np.ones((draws, len(y))) if over == "stimuli" else _counts(len(y), draws, rng)
    samples, means = defined_mean(each, weights=subjects[:, None]), defined_mean(observed[0])
    kept = (np.isfinite(samples) | np.isnan(means)).all(axis=1) & np.isfinite(samples).any(axis=1)
    sizes = {"stimuli": stimuli_of(x.shape[1]), "subjects": len(y)}
    sizes["both"] = min(sizes.values()) if len(y) > 1 else sizes["stimuli"]
    return Bootstrap(means, samples[kept], int(draws - kept.sum()), sizes[over])


def pair_weights(pairs: int, draws: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Batches (draws, pairs) of how often each pair of different stimuli occurs when the stimuli are resampled."""
    stimuli = stimuli_of(pairs)
    counts, (first, second) = _counts(stimuli, draws, rng), np.triu_indices(stimuli, 1)
    size = max(BATCH_VALUES // max(pairs, 1), 8)
    for start in range(0, draws, size):
        batch = counts[start : start + size]
        yield batch.take(first, axis=1) * batch.take(second, axis=1)


@dataclass(frozen=True)
class PermutationTest:
    """Each model's score, and the share of relabellings that score as high. ``exact``: all were tried."""

    scores: np.ndarray
    p_values: np.ndarray
    permutations: int
    exact: bool


def permutation_test(
    models: Any, data: Any, method: str = "spearman", permutations: int = 5040, seed: int = 0
) -> PermutationTest:
    """Test each model's mean score over subjects against relabellings of the stimuli, the same in every subject.

    Parameters
    ----------
    models, data
        Each is one RDM or a list of them, in any form that `compare_rdms` takes. ``data`` has one for each subject.
    method
        ``"pearson"``, ``"spearman"``, ``"kendall"`` or ``"cosine"``, as in `compare_rdms`.
    permutations
        How many random relabellings to try. If there are no more than this, as for seven stimuli or fewer by default,
        all are tried.
    seed
        Of the random relabellings.

    Returns
    -------
    PermutationTest
        The models' ``scores`` and one-sided ``p_values``, both (models,). They are not corrected for their number.

    Examples
    --------
    >>> import numpy as np
    >>> import neuro
    >>> rng = np.random.default_rng(0)
    >>> tuning = rng.random((12, 50))  # (stimuli, units)
    >>> brains = [neuro.rdm(tuning + rng.normal(0, 0.1, tuning.shape)) for _ in range(6)]
    >>> neuro.permutation_test(neuro.rdm(tuning), brains, permutations=999).p_values.tolist()
    [0.001]
    """
    x, y = stacked(_listed(models), _listed(data))
    return relabelled(x, y, method, defined_mean, permutations, np.random.default_rng(seed))


def relabelled(
    x: np.ndarray,
    y: np.ndarray,
    method: str,
    statistic: Callable[[np.ndarray], np.ndarray],
    permutations: int,
    rng: np.random.Generator,
) -> PermutationTest:
    """A permutation test of any statistic that maps scores (draws, x rows, y rows) to (draws, results)."""
    stimuli = stimuli_of(x.shape[1])
    first, second = np.triu_indices(stimuli, 1)
    pair = np.zeros((stimuli, stimuli), np.intp)
    pair[first, second] = pair[second, first] = np.arange(len(first))
    # A stimulus that either side lacks takes no part: it would move the gaps about, and the number of pairs with them.
    both = np.isfinite(x).any(axis=0) & np.isfinite(y).any(axis=0)
    present = np.union1d(first[both], second[both])
    first, second = np.triu_indices(len(present), 1)
    observed = statistic(scores(x, y, method))[0]
    kept = pair[present[first], present[second]]
    exact = math.factorial(min(len(present), 20)) <= permutations
    if exact:
        orders = np.array(list(itertools.permutations(present)), dtype=np.intp)
    else:
        orders = np.vstack([present, rng.permuted(np.tile(present, (permutations, 1)), axis=1)])
    # Relabelling either side is the same test. It is quickest on the side that has no gaps, and fewer RDMs.
    x_cost, y_cost = ((np.isnan(side[:, kept]).any(), len(side)) for side in (x, y))
    x_moves = x_cost < y_cost
    still, moving = (y[:, kept], x) if x_moves else (x[:, kept], y)
    reached, tried = np.zeros((2, len(observed)))
    size = max(BATCH_VALUES // max(moving.size, 1), 1)
    for start in range(0, len(orders), size):
        batch = orders[start : start + size]
        moved = moving[:, pair[batch[:, first], batch[:, second]]].reshape(len(moving) * len(batch), len(first))
        table = scores(still, moved, method)[0].reshape(len(still), len(moving), len(batch)).T
        null = statistic(table if x_moves else table.mT)
        reached += (null >= observed - SAME).sum(axis=0)
        tried += np.isfinite(null).sum(axis=0)
    p_values = reached / np.where(np.isfinite(observed), tried, np.nan)
    return PermutationTest(observed, p_values, len(orders) if exact else permutations, exact)


def holm(p_values: Iterable[float]) -> np.ndarray:
    """p-values corrected for their number by Holm's method. NaN stays NaN, and is not counted."""
    p = float_array(list(p_values))
    order = np.argsort(p)[: np.count_nonzero(np.isfinite(p))]
    p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return p


def _counts(items: int, draws: int, rng: np.random.Generator) -> np.ndarray:
    if draws < 1:
        raise InputError(f"draws={draws} must be at least 1.")
    return rng.multinomial(items, np.full(items, 1 / items), size=draws).astype(np.float64)


def _listed(rdms: Any) -> list:
    """One RDM as a list of one. An array that is a square or a vector is one RDM; any other holds one in each row."""
    shape = tuple(getattr(rdms, "shape", ()))
    is_vector = len(shape) == 1
    is_square = len(shape) == 2 and shape[0] == shape[1]
    return [rdms] if is_vector or is_square or isinstance(rdms, LabelledRDM) else list(rdms)
