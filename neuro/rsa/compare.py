"""How alike two RDMs are."""

import functools
import math
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from neuro.arrays import real_array
from neuro.errors import InputError, UndefinedWarning
from neuro.rsa.labelled import aligned
from neuro.rsa.moments import weighted_moments
from neuro.rsa.ranks import centred_ranks, ordering, weighted_ranks

METHODS = ("pearson", "spearman", "kendall", "cosine")
_ALIASES = {"corr": "pearson", "tau-a": "kendall", "tau_a": "kendall", "kendall_tau_a": "kendall"}
FEWEST_PAIRS = 3  # any two pairs correlate perfectly
WORKING_VALUES = 2**19  # how many values the arrays for one batch of draws may hold and still stay in cache


def compare_rdms(a: Any, b: Any, method: str = "spearman") -> float:
    """The similarity of two RDMs over the entries above the diagonal.

    Parameters
    ----------
    a, b
        Matrices (stimuli, stimuli), or their upper triangles as vectors. `LabelledRDM`s and DataFrames are aligned by
        label. Entries that are NaN or masked in either RDM are left out.
    method
        ``"pearson"``, ``"spearman"``, ``"kendall"`` (tau-a) or ``"cosine"``. Ranks are averaged over ties, and values
        that differ only by rounding are tied.

    Returns
    -------
    float
        From −1 to 1. It is NaN, with a warning, if fewer than three entries remain or one RDM is constant.

    Examples
    --------
    >>> import neuro
    >>> round(neuro.compare_rdms([1, 2, 3], [10, 30, 20]), 2)
    0.5
    """
    first, second = (condensed(each) for each in aligned((a, b)))
    check_same_size(len(first), len(second))
    score = float(scores(first[None], second[None], method)[0, 0, 0])
    if math.isnan(score):
        message = "The RDMs' similarity is undefined: they share fewer than 3 defined entries, or one is constant."
        warnings.warn(message, UndefinedWarning, stacklevel=2)
    return score


def known_method(method: str) -> str:
    """The method's own name, given that or rsatoolbox's."""
    name = _ALIASES.get(method, method)
    if name not in METHODS:
        raise InputError(f"Unknown method {method!r}. Choose from {', '.join(METHODS)}.")
    return name


def stimuli_of(pairs: int) -> int:
    """How many stimuli make this many pairs."""
    stimuli = (1 + math.isqrt(1 + 8 * pairs)) // 2
    if stimuli * (stimuli - 1) // 2 != pairs:
        raise InputError(f"A vector of {pairs} values is not the upper triangle of any square RDM.")
    return stimuli


def check_same_size(pairs: int, other_pairs: int) -> None:
    """Refuse two RDMs that have different numbers of pairs of stimuli."""
    if pairs != other_pairs:
        raise InputError(f"One RDM has {stimuli_of(pairs)} stimuli and another {stimuli_of(other_pairs)}.")


@functools.lru_cache(maxsize=4)
def _above_diagonal(stimuli: int) -> np.ndarray:
    return ~np.tri(stimuli, dtype=bool)


def condensed(rdm: Any) -> np.ndarray:
    """The entries above the diagonal, row by row, as floats. A vector is taken to be that already."""
    values = real_array(rdm, "An RDM's distances")
    if values.ndim == 2 and values.shape[0] == values.shape[1]:
        values = values[_above_diagonal(len(values))]
    elif values.ndim != 1:
        raise InputError(f"An RDM must be square, or a vector of its upper triangle, not of shape {values.shape}.")
    stimuli_of(len(values))
    if np.isinf(values).any():
        raise InputError("An RDM has infinite entries. Mark undefined distances with NaN.")
    return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)


def square(vector: np.ndarray) -> np.ndarray:
    """The inverse of `condensed`, with zeros on the diagonal."""
    stimuli = stimuli_of(len(vector))
    matrix = np.zeros((stimuli, stimuli), vector.dtype)
    matrix[_above_diagonal(stimuli)] = vector
    return matrix + matrix.T


def stacked(*sets: Iterable[Any]) -> list[np.ndarray]:
    """Each set of RDMs as (RDMs, pairs), all aligned with each other."""
    lists = [list(rdms) for rdms in sets]
    if not all(lists):
        raise InputError("There are no RDMs to compare.")
    vectors = [condensed(each) for each in aligned(rdm for rdms in lists for rdm in rdms)]
    for vector in vectors:
        check_same_size(len(vectors[0]), len(vector))
    ends = np.cumsum([len(rdms) for rdms in lists])
    return [np.array(vectors[end - len(rdms) : end]) for rdms, end in zip(lists, ends, strict=True)]


def scores(x: np.ndarray, y: np.ndarray, method: str, weights: np.ndarray | None = None) -> np.ndarray:
    """Compare each row of x (RDMs, pairs) with each of y, over the entries that both define: (draws, x rows, y rows).

    ``weights`` (draws, pairs) says how many times each entry counts in each draw. Without it there is one draw.
    """
    method = known_method(method)
    x_missing, y_missing = np.isnan(x), np.isnan(y)
    if not (x_missing.any() or y_missing.any()):
        return _complete_scores(x, y, method, weights)
    out = np.empty((1 if weights is None else len(weights), len(x), len(y)))
    for x_rows in rows_with_same_gaps(x_missing):
        for y_rows in rows_with_same_gaps(y_missing):
            kept = ~(x_missing[x_rows[0]] | y_missing[y_rows[0]])
            out[:, x_rows[:, None], y_rows] = _complete_scores(
                x[x_rows][:, kept], y[y_rows][:, kept], method, None if weights is None else weights[:, kept]
            )
    return out


def rows_with_same_gaps(missing: np.ndarray) -> list[np.ndarray]:
    """The row numbers of a boolean matrix, grouped by their pattern."""
    groups: dict[bytes, list[int]] = {}
    for row, gaps in enumerate(np.packbits(missing, axis=1)):
        groups.setdefault(gaps.tobytes(), []).append(row)
    return [np.array(rows) for rows in groups.values()]


def _complete_scores(x: np.ndarray, y: np.ndarray, method: str, weights: np.ndarray | None) -> np.ndarray:
    if x.shape[1] < FEWEST_PAIRS:
        return np.full((1 if weights is None else len(weights), len(x), len(y)), np.nan)
    if method == "kendall":
        from neuro.rsa.kendall import tau_a  # Numba takes a while to import, and nothing else here needs it

        out = tau_a(ordering(x), ordering(y), weights)
    elif method == "spearman" and weights is None:
        x_ranks, y_ranks = (np.array([centred_ranks(row) for row in rows]) for rows in (x, y))
        out = weighted_moments(x_ranks, y_ranks, None).pearson()
    else:
        out = _linear_scores(x, y, method, weights)
    if weights is not None:
        out[np.count_nonzero(weights, axis=1) < FEWEST_PAIRS] = np.nan
    return out


def _linear_scores(x: np.ndarray, y: np.ndarray, method: str, weights: np.ndarray | None) -> np.ndarray:
    batches: list[Any] = [None]
    if weights is not None:
        rows = len(x) + len(y) if method == "spearman" else min(len(x), len(y))
        size = max(WORKING_VALUES // (rows * x.shape[1]), 1 if method == "spearman" else 8)
        batches = [weights[start : start + size] for start in range(0, len(weights), size)]
    if method == "spearman":
        x_order, y_order = ordering(x), ordering(y)
        parts = [weighted_moments(weighted_ranks(x_order, w), weighted_ranks(y_order, w), w).pearson() for w in batches]
    elif method == "cosine":
        x, y = x.astype(np.float64, copy=False), y.astype(np.float64, copy=False)
        parts = [weighted_moments(x, y, w).cosine() for w in batches]
    else:
        x_mean, y_mean = (rows.mean(axis=1, dtype=np.float64, keepdims=True) for rows in (x, y))
        x, y = x - x_mean, y - y_mean
        parts = [weighted_moments(x, y, w).pearson(np.abs(x_mean), np.abs(y_mean).T) for w in batches]
    return np.concatenate(parts)
