"""The Poisson likelihood of spike counts, per spike, and the scores that follow from it.

Counts and rates are ``(..., neuron)``, in spikes per bin. A count of NaN marks a bin that the data filter leaves out,
and so does a mask.
"""

import math

import numpy as np
import torch
from torch import Tensor

from neuro.arrays import float_array, masked_to_nan, refuse_masked

EPSILON = 1e-8


def poisson_terms(rates: Tensor, counts: Tensor) -> Tensor:
    """``r − R ln r`` in each bin: the negative log-likelihood in nats, without ``ln R!``. A filtered bin gives 0.

    The poster of Butts et al. prints ``R log₂ r − r``, whose optimum is 1/ln 2 times the true rate. Their code uses the
    natural logarithm, as this does.
    """
    # Filtered bins are replaced, not multiplied by zero, so that a NaN there reaches neither value nor gradient.
    rates = rates.masked_fill(counts.isnan(), 0)
    return rates - counts.nan_to_num() * torch.log(rates + EPSILON)


def poisson_sums(rates: Tensor, counts: Tensor) -> Tensor:
    """``(bins|spikes|terms, neuron)``: all that the scores need. Those of any parts of the data add up.

    The terms are averaged over any first axes that the rates have and the counts do not.
    """
    terms = poisson_terms(rates, counts).reshape(-1, *counts.shape).mean(0)
    parts = torch.stack([(~counts.isnan()).to(terms.dtype), counts.nan_to_num(), terms])
    return parts.reshape(3, -1, counts.shape[-1]).sum(1)


def bits_from_sums(sums: Tensor) -> Tensor:
    """Each neuron's gain in log-likelihood over its mean rate in those bins, in bits per spike; NaN with no spike."""
    bins, spikes, terms = sums
    return torch.where(spikes > 0, (1 - torch.log(spikes / bins) - terms / spikes) / math.log(2), torch.nan)


def bits_per_spike(rates: np.ndarray | Tensor, counts: np.ndarray | Tensor) -> np.ndarray:
    """`bits_from_sums` of whole arrays."""
    rates, counts = (torch.as_tensor(masked_to_nan(values)).detach().double() for values in (rates, counts))
    return bits_from_sums(poisson_sums(rates, counts)).numpy()


def explainable_share(rates: np.ndarray, counts: np.ndarray, frames: np.ndarray, least: int = 20) -> float:
    """The share of one neuron's stimulus-driven variance that the rates explain.

    It is ``1 − (squared error − noise) / (variance − noise)`` over the frames that were shown more than once, with the
    noise estimated from the scatter between showings (Sahani and Linden 2003). So the true rates score 1 on average.

    Parameters
    ----------
    rates, counts, frames
        ``(bin,)``. Bins with the same number in ``frames`` are repeats of each other.
    least
        With fewer repeated frames than this, or a signal within two standard errors of nothing, the result is NaN.
    """
    refuse_masked(frames, "frame numbers")
    rates, counts = float_array(rates), float_array(counts)
    kept = ~np.isnan(counts)
    _, frame, shown = np.unique(frames[kept], return_inverse=True, return_counts=True)
    repeated = shown[frame] > 1
    if (shown > 1).sum() < least:
        return math.nan
    rates, counts = rates[kept], counts[kept]
    scatter = (counts - (np.bincount(frame, counts) / shown)[frame]) ** 2
    noise = np.mean(scatter[repeated] * shown[frame][repeated] / (shown[frame][repeated] - 1))
    signal = counts[repeated].var(ddof=1) - noise
    if signal <= 2 * noise * math.sqrt(2 / np.sum(shown * (shown - 1))):
        return math.nan
    return float(1 - (np.mean((counts - rates)[repeated] ** 2) - noise) / signal)
