"""Removing from an RDM of mean responses the pattern that unequal numbers of trials put there.

The mean of few trials is noisy, and so lies far from every other. That pattern is the same in every animal and in both
halves of the trials, so it passes for reliable signal. Noise adds only to each mean's squared length, by the variance
of a trial over the number of trials. So it can be estimated, and replaced by that of the median number.

Plain ``Responses.rdm()`` is the textbook RDM of the means, as in rsatoolbox, so equalise it or use crossnobis before
handing it to a test. An RDM or a table of means does not say how many trials lie behind it, and cannot be corrected.
"""

import numpy as np

from neuro.rsa.moments import defined_mean
from neuro.rsa.trials import group_means


def equalised(
    distances: np.ndarray, metric: str, values: np.ndarray, stimulus: np.ndarray, means: np.ndarray
) -> np.ndarray:
    """The distances as they would be, on average, if every stimulus had the median number of trials.

    Parameters
    ----------
    distances
        (stimuli, stimuli): the RDM of ``means`` by ``metric``. With equal numbers of trials it is returned as it is.
    values, stimulus
        The trials (trials, units), and the row of each in ``means``.
    means
        (stimuli, units).
    """
    counts = _trial_counts(values, stimulus, len(means))
    if not (np.fmax.reduce(counts) > np.fmin.reduce(counts)).any():
        return distances
    counts = np.broadcast_to(counts, means.shape)
    recorded = np.isfinite(counts).any(axis=0)
    values, means, counts = values[:, recorded], means[:, recorded], counts[:, recorded]
    residuals = np.nan_to_num(values - means[stimulus])
    if metric == "correlation":
        means = means - defined_mean(means)[:, None]
        residuals = _felt_by_correlation(residuals, means[stimulus])
    variance = np.square(residuals).sum(axis=0) / np.maximum(np.nansum(counts - 1, axis=0), 1)
    noise = variance / counts
    usual = np.nanmedian(noise, axis=0) if np.isnan(noise).any() else np.median(noise, axis=0)  # the first is slow
    change = defined_mean(usual - noise)  # of each mean's squared length, per unit
    if metric == "correlation":
        squares = defined_mean(np.square(means))
        # However little signal a pattern seems to have, it would have at least the usual noise.
        wanted = np.maximum(squares + change, np.minimum(squares, usual.mean()))
        factor = np.sqrt(squares / np.where(wanted > 0, wanted, np.nan))
        result = 1 - (1 - distances) * np.outer(factor, factor)
    elif metric == "squared_euclidean":
        result = distances + np.add.outer(change, change)
    else:
        result = np.sqrt(np.maximum(distances**2 + len(recorded) * np.add.outer(change, change), 0))
    np.fill_diagonal(result, distances.diagonal())
    return result


def _trial_counts(values: np.ndarray, stimulus: np.ndarray, stimuli: int) -> np.ndarray:
    """(stimuli, units), or one column if it serves all: the trials behind each mean, and NaN where there are none."""
    counts = np.bincount(stimulus, minlength=stimuli)[:, None]
    missing = np.isnan(values)
    if missing.any():
        counts = np.rint(counts * (1 - group_means(missing.astype(float), stimulus, stimuli)))
    return np.where(counts > 0, counts, np.nan)


def _felt_by_correlation(residuals: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Each trial's residual without its changes of offset and of gain, which alter no correlation."""
    present = np.isfinite(patterns)
    patterns = np.nan_to_num(patterns)
    offset = residuals.sum(axis=1) / np.maximum(present.sum(axis=1), 1)
    residuals = residuals - offset[:, None] * present
    squares = np.vecdot(patterns, patterns)
    gain = np.vecdot(residuals, patterns) / np.where(squares > 0, squares, 1)
    return residuals - gain[:, None] * patterns
