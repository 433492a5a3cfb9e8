"""How much of a recorded RDM is signal, and so how well any model could match it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuro.arrays import float_array, masked_to_nan
from neuro.errors import InputError
from neuro.rsa.compare import condensed, known_method, scores, stacked
from neuro.rsa.labelled import LabelledRDM
from neuro.rsa.moments import defined_mean
from neuro.rsa.ranks import centred_ranks
from neuro.rsa.responses import Responses


def spearman_brown(r: Any) -> Any:
    """The reliability of all the trials, 2r / (1 + |r|), from the correlation r between their halves.

    Spearman and Brown's 2r / (1 + r) is for halves that agree. Below zero it would fall without bound.

    Parameters
    ----------
    r
        A split-half correlation, or an array of them. A masked one counts as NaN.

    Returns
    -------
    float or numpy.ndarray
        From −1 to 1, in the shape of ``r``.

    Examples
    --------
    >>> import neuro
    >>> round(float(neuro.spearman_brown(0.6)), 2)
    0.75
    """
    r = float_array(r)
    return (2 * r / (1 + np.abs(r)))[()]


def noise_corrected(raw: Any, data_split_half: Any, model_split_half: Any = 1.0) -> Any:
    """A score divided by the square root of the data's reliability times the model's.

    Parameters
    ----------
    raw
        The correlation between the model's RDM and the data's. All three arguments are numbers, or arrays that
        broadcast together. A masked value counts as NaN.
    data_split_half, model_split_half
        The correlation between the RDMs of two halves of the trials. That of a model without noise is 1.

    Returns
    -------
    float or numpy.ndarray
        The corrected score, which can exceed 1. It is NaN where either reliability is not positive, since two negative
        ones would multiply to a number that means nothing.

    Examples
    --------
    >>> import neuro
    >>> round(float(neuro.noise_corrected(0.5, data_split_half=1 / 3)), 3)
    0.707
    """
    data, model = spearman_brown(data_split_half), spearman_brown(model_split_half)
    both = np.where((data > 0) & (model > 0), data * model, np.nan)
    return np.divide(masked_to_nan(raw), np.sqrt(both))


def split_half_correlations(
    responses: Responses, method: str = "pearson", metric: str = "correlation", splits: int = 200, seed: int = 0
) -> np.ndarray:
    """The similarity of the RDMs from two halves of the trials, for each of many random splits.

    Parameters
    ----------
    responses
        One animal's trials, with at least two of each stimulus, or four for ``"crossnobis"``.
    method
        ``"pearson"``, ``"spearman"``, ``"kendall"`` or ``"cosine"``, as in `compare_rdms`.
    metric
        How trials become an RDM, as in `Responses.rdm`.
    splits
        How many times each stimulus's trials are split in half at random.
    seed
        Of the splits.

    Returns
    -------
    numpy.ndarray
        (splits,), from −1 to 1, and NaN where a split's similarity is undefined.

    Examples
    --------
    >>> import numpy as np
    >>> import neuro
    >>> rng = np.random.default_rng(0)
    >>> tuning = rng.random((10, 50))  # (stimuli, units)
    >>> labels = np.tile(np.arange(10), 6)
    >>> mouse = neuro.Responses(tuning[labels] + rng.normal(0, 0.3, (60, 50)), labels)
    >>> halves = neuro.split_half_correlations(mouse, splits=20)
    >>> halves.shape, bool(halves.mean() > 0.3)
    ((20,), True)
    """
    rng = np.random.default_rng(seed)
    halves = (map(condensed, responses.half_rdms(rng, metric)) for _ in range(splits))
    return np.array([scores(first[None], second[None], method).item() for first, second in halves])


@dataclass(frozen=True)
class CorrectedScore:
    """A noise-corrected score, with all that is needed to judge it.

    Attributes
    ----------
    raw
        The uncorrected similarity, from all the trials.
    corrected
        The median of `noise_corrected` over the splits that define it.
    reliability, model_reliability
        Spearman–Brown of the median split-half correlation.
    valid
        The share of splits that define a corrected score. Far below 1, the correction is mostly noise.
    """

    raw: float
    corrected: float
    reliability: float
    model_reliability: float
    valid: float

    @classmethod
    def of(cls, raw: float, data_split_half: Any, model_split_half: Any = 1.0) -> "CorrectedScore":
        each = np.atleast_1d(noise_corrected(raw, data_split_half, model_split_half))
        data, model = (float(spearman_brown(_median(r))) for r in (data_split_half, model_split_half))
        return cls(raw, _median(each), data, model, float(np.isfinite(each).mean()))


def corrected_score(
    model: LabelledRDM | Responses,
    data: Responses,
    method: str = "pearson",
    metric: str = "correlation",
    splits: int = 200,
    seed: int = 0,
) -> CorrectedScore:
    """Score a model against recorded trials, and correct the score for their noise as Chung et al. (2025) do.

    The correction is approximate where reliability is low. In 12 simulations each of 30 stimuli, 8 trials and 100
    units, the true model averaged 0.98 to 1.00 at reliabilities of 0.65 and above, and 1.07 at 0.36.

    Parameters
    ----------
    model
        A model's RDM, or another animal's trials, with the same stimuli as the data.
    data
        One animal's trials.
    method
        ``"pearson"``, ``"spearman"``, ``"kendall"`` or ``"cosine"``, as in `compare_rdms`.
    metric
        How trials become an RDM, as in `Responses.rdm`.
    splits
        How many times each stimulus's trials are split in half at random.
    seed
        Of the splits.

    Returns
    -------
    CorrectedScore
        The ``raw`` and the ``corrected`` score, the ``reliability`` of the data and of the model, and the share of
        splits that are ``valid``.

    Examples
    --------
    >>> import numpy as np
    >>> import neuro
    >>> rng = np.random.default_rng(0)
    >>> tuning = rng.random((10, 50))  # (stimuli, units)
    >>> labels = np.tile(np.arange(10), 6)
    >>> mouse = neuro.Responses(tuning[labels] + rng.normal(0, 0.3, (60, 50)), labels)
    >>> score = neuro.corrected_score(neuro.LabelledRDM(neuro.rdm(tuning), range(10)), mouse, splits=20)
    >>> score.raw < score.corrected, score.valid
    (True, 1.0)
    """
    source = model.rdm(metric, equalise=True) if isinstance(model, Responses) else model
    x, y = stacked([source], [data.rdm(metric, equalise=True)])
    data_halves = split_half_correlations(data, method, metric, splits, seed)
    model_halves: Any = 1.0
    if isinstance(model, Responses):
        model_halves = split_half_correlations(model, method, metric, splits, seed + 1)
    return CorrectedScore.of(scores(x, y, method).item(), data_halves, model_halves)


def noise_ceiling(rdms: Iterable[Any], method: str = "spearman") -> tuple[float, float]:
    """Bounds on the mean score of the true model over subjects (Nili et al. 2014, PLoS Comput. Biol. 10, e1003553).

    Parameters
    ----------
    rdms
        One RDM for each of two subjects or more, in any form that `compare_rdms` takes.
    method
        ``"pearson"``, ``"spearman"``, ``"kendall"`` or ``"cosine"``, as in `compare_rdms`.

    Returns
    -------
    tuple of float
        The lower bound, which predicts each subject from the others, and the upper bound, which predicts it from all,
        itself included. Both are similarities, from −1 to 1.

    Examples
    --------
    >>> import numpy as np
    >>> import neuro
    >>> rng = np.random.default_rng(0)
    >>> tuning = rng.random((12, 50))  # (stimuli, units)
    >>> brains = [neuro.rdm(tuning + rng.normal(0, 0.1, tuning.shape)) for _ in range(6)]
    >>> lower, upper = neuro.noise_ceiling(brains)
    >>> 0.5 < lower < upper < 1
    True
    """
    (data,) = stacked(rdms)
    if len(data) < 2:
        raise InputError("A noise ceiling needs the RDMs of two subjects or more. For one, split its trials in half.")
    lower, upper = ceiling_scores(data, ~np.eye(len(data), dtype=bool), method)[0]
    return float(defined_mean(lower)), float(defined_mean(upper))


def ceiling_scores(data: np.ndarray, peers: np.ndarray, method: str, weights: np.ndarray | None = None) -> np.ndarray:
    """(draws, lower|upper, subjects): how well each row of data is predicted by its ``peers``, without and with it."""
    comparable = np.array([_comparable(row, known_method(method)) for row in data])
    out = []
    for subject, others in enumerate(peers):
        everyone = others | (np.arange(len(data)) == subject)
        pooled = np.array([defined_mean(comparable[others], axis=0), defined_mean(comparable[everyone], axis=0)])
        out.append(scores(pooled, data[subject, None], method, weights))
    return np.concatenate(out, axis=2)


def _comparable(vector: np.ndarray, method: str) -> np.ndarray:
    """An RDM without the offset, scale or spacing that the method ignores, so that subjects weigh alike."""
    out, defined = np.full(len(vector), np.nan), ~np.isnan(vector)
    values = vector[defined]
    if not len(values):
        return out
    if method in ("spearman", "kendall"):
        out[defined] = centred_ranks(values) / len(values)
        return out
    values = values - values.mean() if method == "pearson" else values
    out[defined] = values / (np.sqrt(np.mean(values**2)) or np.nan)
    return out


def _median(values: Any) -> float:
    values = np.atleast_1d(float_array(values))
    defined = values[np.isfinite(values)]
    return float(np.median(defined)) if len(defined) else np.nan
