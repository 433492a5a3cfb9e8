"""The cross-validated Mahalanobis distance (Walther et al. 2016, NeuroImage 137, 188)."""

from collections.abc import Sequence

import numpy as np

from neuro.arrays import float_array, refuse_masked
from neuro.errors import InputError
from neuro.rsa.compare import rows_with_same_gaps

NOISE = ("shrinkage", "diagonal", "identity")


def group_means(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The mean of each group's rows, (count, units), over the values that are not NaN."""
    order = np.argsort(groups, kind="stable")
    found, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    if len(values) == len(found) == count:
        return values[order]
    if values.size > 2**16 and len(found) == count:
        from scipy.sparse import csr_array  # it reads each row once, where sorting the rows would copy them all

        means = csr_array((np.repeat(1 / sizes, sizes), order, np.append(starts, len(order)))) @ values
        if not np.isnan(np.vdot(means, means)):
            return means
    rows = values[order]
    missing = np.isnan(rows)
    sizes = sizes[:, None]
    if missing.any():
        rows[missing] = 0
        sizes = np.add.reduceat(~missing, starts, dtype=np.intp)
    means = np.full((count, values.shape[1]), np.nan)
    with np.errstate(invalid="ignore"):
        means[found] = np.add.reduceat(rows, starts) / sizes
    return means


def repeat_numbers(stimulus: np.ndarray) -> np.ndarray:
    """For each trial, how many earlier trials had its stimulus."""
    order = np.argsort(stimulus, kind="stable")
    numbers = np.empty(len(stimulus), np.intp)
    numbers[order] = np.arange(len(stimulus)) - np.searchsorted(stimulus[order], stimulus[order])
    return numbers


def crossnobis(
    values: np.ndarray, stimulus: np.ndarray, stimuli: int, folds: Sequence | None, noise: str | np.ndarray
) -> np.ndarray:
    """The mean over folds f ≠ g of (x_if − x_jf)ᵀ P (x_ig − x_jg), per unit, for trials ``values`` (trials, units).

    Noise is independent between folds, so for a given P it adds nothing to the expected value, and a distance may be
    negative. A P that is estimated from these same trials raises every distance, the more so the fewer they are.
    Units that were recorded on different trials have no covariance, so each such set is whitened on its own.
    """
    if isinstance(noise, str) and noise not in NOISE:
        raise InputError(f"Unknown noise {noise!r}. Choose from {', '.join(NOISE)}, or give a precision matrix.")
    if not isinstance(noise, str) and np.shape(noise) != (values.shape[1],) * 2:
        raise InputError(f"A precision matrix of shape {np.shape(noise)} does not fit {values.shape[1]} units.")
    if not isinstance(noise, str):
        noise = float_array(noise)
        if not np.isfinite(noise).all():
            raise InputError("The precision matrix has entries that are masked, NaN or infinite.")
    refuse_masked(folds, "folds")
    if folds is not None and len(folds) != len(values):
        raise InputError(f"There are {len(folds)} folds for {len(values)} trials. Give one for each trial.")
    missing = np.isnan(values)
    total, weight = np.zeros((2, stimuli, stimuli))
    for units in rows_with_same_gaps(missing.T) if missing.any() else [np.arange(values.shape[1])]:
        seen = ~missing[:, units[0]]
        if not seen.any():
            continue
        trials, shown = values[np.ix_(seen, units)] if missing.any() else values, stimulus[seen]
        fold = repeat_numbers(shown) if folds is None else np.unique(np.asarray(folds)[seen], return_inverse=True)[1]
        precision = _precision(trials, shown, stimuli, noise) if isinstance(noise, str) else noise[np.ix_(units, units)]
        distances = _distances(trials, shown, stimuli, fold, precision)
        total += np.nan_to_num(distances)
        weight += np.isfinite(distances) * len(units)
    return total / np.where(weight > 0, weight, np.nan)


def _precision(trials: np.ndarray, shown: np.ndarray, stimuli: int, noise: str) -> np.ndarray:
    """The inverse noise covariance, or its diagonal as a vector, from the scatter about each stimulus's mean."""
    freedom = len(trials) - len(np.unique(shown))
    if noise == "identity" or freedom == 0:
        return np.ones(trials.shape[1])
    residuals = trials - group_means(trials, shown, stimuli)[shown]
    deviation = np.sqrt(np.square(residuals).sum(axis=0) / freedom)
    # A unit that never varies has no scale on which to measure a difference.
    scale = 1 / np.where(deviation > 1e-12 * np.abs(trials).max(axis=0), deviation, np.inf)
    if noise == "diagonal" or np.count_nonzero(scale) < 2:
        return scale**2
    from sklearn.covariance import ledoit_wolf_shrinkage  # slow to import, and only needed here

    standard = residuals * scale
    shrinkage = max(ledoit_wolf_shrinkage(standard[:, scale > 0], assume_centered=True), 1 / freedom)
    correlation = (1 - shrinkage) * standard.T @ standard / freedom + shrinkage * np.eye(len(scale))
    return np.linalg.inv(correlation) * np.outer(scale, scale)


def _distances(
    trials: np.ndarray, shown: np.ndarray, stimuli: int, fold: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """Products between different folds are those of the folds' sum, less those within each fold."""
    folds = int(fold.max()) + 1
    patterns = group_means(trials, shown * folds + fold, stimuli * folds)
    present = ~np.isnan(patterns[:, 0])
    patterns[~present] = 0
    # A large offset costs digits. The mean shares its noise equally with every pattern, so removing it biases no pair.
    patterns -= patterns.sum(axis=0) / present.sum()
    patterns[~present] = 0
    if precision.ndim == 1:
        weighed = patterns * precision
    else:
        from scipy.linalg.blas import dtrmm

        # Only products + productsᵀ is used, so one triangle of the precision does the work at half the cost.
        triangle = precision + precision.T
        np.fill_diagonal(triangle, precision.diagonal())
        weighed = dtrmm(1.0, triangle.T, patterns.T).T
    summed, weighed_sum = (each.reshape(stimuli, folds, -1).sum(axis=1) for each in (patterns, weighed))
    products = summed @ weighed_sum.T - patterns.reshape(stimuli, -1) @ weighed.reshape(stimuli, -1).T
    has = present.reshape(stimuli, folds).astype(float)
    terms = np.outer(has.sum(axis=1), has.sum(axis=1)) - has @ has.T
    products /= np.where(terms > 0, terms, np.nan)
    return np.add.outer(products.diagonal(), products.diagonal()) - (products + products.T)
