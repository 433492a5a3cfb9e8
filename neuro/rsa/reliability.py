"""How much of a recorded RDM is signal, and so how well any model could match it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuro.errors import InputError
from neuro.rsa.compare import condensed, known_method, scores, stacked
from neuro.rsa.labelled import LabelledRDM
from neuro.rsa.moments import defined_mean
from neuro.rsa.ranks import centred_ranks
from neuro.rsa.responses import Responses


def spearman_brown(r: Any) -> Any:
    """The reliability of all the trials, 2r / (1 + |r|), from the correlation r between their halves.

    Spearman and Brown's 2r / (1 + r) is for halves that agree. Below zero it would fall without bound.
    """
    r = np.asarray(r, dtype=float)
    return (2 * r / (1 + np.abs(r)))[()]


def noise_corrected(raw: Any, data_split_half: Any, model_split_half: Any = 1.0) -> Any:
    """raw / √(data's reliability × model's), from split-half correlations. A deterministic model's is 1.

    NaN where either reliability is not positive: two negative ones would multiply to a number that means nothing.
    """
    data, model = spearman_brown(data_split_half), spearman_brown(model_split_half)
    return (raw / np.sqrt(np.where((data > 0) & (model > 0), data * model, np.nan)))[()]


def split_half_correlations(
    responses: Responses, method: str = "pearson", metric: str = "correlation", splits: int = 200, seed: int = 0
) -> np.ndarray:
    """The similarity of the RDMs from two halves of the trials, for each of many random splits."""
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
    """Score a model's RDM, or another animal's trials, against recorded trials, as Chung et al. (2025) do."""
    source = model.rdm(metric) if isinstance(model, Responses) else model
    x, y = stacked([source], [data.rdm(metric)])
    r_yy = split_half_correlations(data, method, metric, splits, seed)
    r_xx = split_half_correlations(model, method, metric, splits, seed + 1) if isinstance(model, Responses) else 1.0
    return CorrectedScore.of(scores(x, y, method).item(), r_yy, r_xx)


def noise_ceiling(rdms: Iterable[Any], method: str = "spearman") -> tuple[float, float]:
    """Bounds on the mean score of the true model over subjects (Nili et al. 2014, PLoS Comput. Biol. 10, e1003553).

    The lower bound predicts each subject from the others, and the upper from all, itself included.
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
    defined = np.atleast_1d(values)[np.isfinite(np.atleast_1d(values))]
    return float(np.median(defined)) if len(defined) else np.nan
