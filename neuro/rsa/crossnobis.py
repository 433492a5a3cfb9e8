"""The cross-validated Mahalanobis distance (Walther et al. 2016, NeuroImage 137, 188).

Two stimuli that the neurons answer alike have an expected distance of exactly 0, whatever their numbers of trials and
the distribution of the noise, provided that trials are independent. Give ``folds`` if there were sessions or blocks.
Without it, drifting rates can add a common offset to all distances. Correlations between RDMs ignore that, but cosines
and tests against zero do not.

The trials are dealt into four parts, and a stimulus with fewer than four trials goes into one part whole. Each two
parts give distances under the noise of the other two, and the six results are averaged. With few trials the estimate
of the noise is rough, and so is the scale of the distances: with two trials of each of a dozen stimuli, correlated
noise is hardly removed. If some two parts leave fewer than two degrees of freedom, all units weigh the same.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from neuro.arrays import float_array, refuse_masked
from neuro.errors import InputError
from neuro.rsa.compare import rows_with_same_gaps
from neuro.rsa.moments import defined_mean
from neuro.rsa.trials import group_means, repeat_numbers
from neuro.rsa.whitening import times_estimated_precision, times_precision

NOISE = ("shrinkage", "diagonal", "identity")
PARTS = 4  # of the trials: any two of them are compared, under the noise of the other two
FEWEST_FREEDOM = 2  # degrees of freedom from which the noise is estimated at all


def crossnobis(
    values: np.ndarray, stimulus: np.ndarray, stimuli: int, folds: Sequence | None, noise: str | np.ndarray
) -> np.ndarray:
    """The mean over folds f ≠ g of (x_if − x_jf)ᵀ P (x_ig − x_jg), per unit, for trials ``values`` (trials, units).

    Noise is independent between folds, so it adds nothing to the expected value, and a distance may be negative. That
    holds only if the precision P is independent of those trials too, so it is always estimated from others.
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
        trials = values[np.ix_(seen, units)] if missing.any() else values
        # A large offset costs digits. The mean shares its noise equally with all trials, so it biases no pair.
        trials = trials - trials.mean(axis=0)
        shown = stimulus[seen]
        fold = _default_folds(shown) if folds is None else np.unique(np.asarray(folds)[seen], return_inverse=True)[1]
        if not isinstance(noise, str):
            precision = noise[np.ix_(units, units)] if missing.any() else noise
            distances = _distances(trials, shown, stimuli, fold, partial(times_precision, precision=precision))
        elif noise == "identity":
            distances = _distances(trials, shown, stimuli, fold)
        else:
            distances = _cross_fitted(trials, shown, stimuli, fold, correlated=noise == "shrinkage")
        total += np.nan_to_num(distances)
        weight += np.isfinite(distances) * len(units)
    return total / np.where(weight > 0, weight, np.nan)


def _default_folds(shown: np.ndarray) -> np.ndarray | None:
    """Each stimulus's nth trial is in fold n if all have as many trials. Otherwise None: each trial is its own fold.

    With unequal repeats the nth trials of two stimuli lie far apart in time. If they shared a fold, drifting rates
    would bias each distance by an amount that depends on its numbers of trials.
    """
    repeats = np.bincount(shown)
    return repeat_numbers(shown) if repeats[repeats > 0].min() == repeats.max() else None


def _parts(shown: np.ndarray, fold: np.ndarray | None) -> np.ndarray:
    """Each trial's part, such that any two parts hold either several trials of a stimulus or none.

    A stimulus with enough trials deals them out in turn. Each of the others goes into one part whole.
    """
    order = np.arange(len(shown)) if fold is None else np.argsort(fold, kind="stable")
    turn = np.empty(len(shown), np.intp)
    turn[order] = repeat_numbers(shown[order])
    repeats = np.bincount(shown)
    is_rare = (repeats > 1) & (repeats < PARTS)
    return np.where(is_rare[shown], np.cumsum(is_rare)[shown], turn) % PARTS


def _cross_fitted(
    trials: np.ndarray, shown: np.ndarray, stimuli: int, fold: np.ndarray | None, correlated: bool
) -> np.ndarray:
    """The mean of the distances in every two parts of the centred trials, each under the noise of the remaining parts.

    Noise that was estimated from the compared trials themselves would raise each distance, and the more so the fewer
    trials it has. If too few trials remain to estimate any noise, all units weigh the same.
    """
    part = _parts(shown, fold)
    pairs = itertools.combinations(range(PARTS), 2)
    choices = [((part == first) | (part == second)).nonzero()[0] for first, second in pairs]
    remainders = choices[::-1]
    freedoms = [len(others) - len(set(shown[others].tolist())) for others in remainders]
    # This takes no notice of the stimuli, so it cannot favour the products of one stimulus's trials over others.
    total_variance = np.einsum("tu,tu->u", trials, trials) / len(trials)
    varies = (trials != trials[0]).any(axis=0)
    if min(freedoms) < FEWEST_FREEDOM or not varies.any():
        return _distances(trials, shown, stimuli, fold)
    if not varies.all():
        trials, total_variance = trials[:, varies], total_variance[varies]
    estimate = partial(times_estimated_precision, total_variance=total_variance, correlated=correlated)
    each = []
    for compared, others, freedom in zip(choices, remainders, freedoms, strict=True):
        residuals, their_stimuli = trials[others], shown[others]
        residuals -= group_means(residuals, their_stimuli, stimuli)[their_stimuli]
        weigh = partial(estimate, residuals=residuals, freedom=freedom)
        own_folds = None if fold is None else fold[compared]
        each.append(_distances(trials[compared], shown[compared], stimuli, own_folds, weigh))
    return defined_mean(np.array(each), axis=0)


def _distances(
    trials: np.ndarray,
    shown: np.ndarray,
    stimuli: int,
    fold: np.ndarray | None,
    weigh: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> np.ndarray:
    """The distances summed over units. ``weigh`` multiplies patterns by the precision.

    Products between different folds are those of the folds' sum, less those within each fold.
    """
    if fold is None:
        patterns = trials
        weighed = weigh(patterns)
        counts = np.bincount(shown, minlength=stimuli)
        summed, weighed_sum = (group_means(each, shown, stimuli) * counts[:, None] for each in (patterns, weighed))
        within = np.diag(np.bincount(shown, np.vecdot(patterns, weighed), minlength=stimuli))
        terms_within = np.diag(counts)
    else:
        numbers = (np.bincount(fold) > 0).cumsum()  # of the folds that occur, without gaps
        fold = numbers[fold] - 1
        folds = int(numbers[-1])
        patterns = group_means(trials, shown * folds + fold, stimuli * folds)
        present = ~np.isnan(patterns[:, 0])
        patterns[~present] = 0
        weighed = weigh(patterns)
        has = present.reshape(stimuli, folds).astype(float)
        counts = has.sum(axis=1)
        summed, weighed_sum = (each.reshape(stimuli, folds, -1).sum(axis=1) for each in (patterns, weighed))
        within = patterns.reshape(stimuli, -1) @ weighed.reshape(stimuli, -1).T
        terms_within = has @ has.T
    terms = counts[:, None] * counts - terms_within
    products = (summed @ weighed_sum.T - within) / np.where(terms > 0, terms, np.nan)
    return np.add.outer(products.diagonal(), products.diagonal()) - (products + products.T)
