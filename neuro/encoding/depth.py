"""From which levels of a scaffold each neuron takes its excitation and its inhibition.

These measures describe a fitted network, noise included. `neuro.encoding.deep_inhibition` tests the neurons.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from scipy.linalg import cholesky, solve_triangular
from torch import Tensor

from neuro.encoding.models import Scaffold

_MOST_UNITS = 512
_MOST_SHARED = 10_000  # units whose products are held at once: 400 MB


def level_weights(model: Scaffold, stimulus: Tensor | None = None) -> np.ndarray:
    """``(neuron, excitation|inhibition, level)``: readout weights summed over positions and units, as shares of all.

    Raw weights depend on each level's scale, and a silent unit keeps its own. So given a ``stimulus``, whose first
    lags are only looked back into, each weight is multiplied by the standard deviation of its unit's response.
    """
    with torch.no_grad():
        (weights,), _ = model.readout()
        if stimulus is not None:
            responses = model.responses(model.scaled(stimulus, model.lags - 1))[-weights.shape[1] :]
            weights = weights * torch.stack([level.std(0) for level in responses])
    sums = torch.stack([(sign * weights).relu().flatten(2).sum(2) for sign in (1, -1)], 1).double().numpy()
    return sums / np.maximum(sums.sum((1, 2), keepdims=True), 1e-300)


def mean_level(weights: np.ndarray) -> np.ndarray:
    """The centre of mass along the last axis, counting levels from 1; NaN where there is no weight."""
    total = weights.sum(-1)
    return weights @ np.arange(1, weights.shape[-1] + 1) / np.where(total > 0, total, np.nan)


def within_levels(weights: np.ndarray) -> np.ndarray:
    """The excitatory and inhibitory shares within each level, whose `mean_level` is the Butts lab's depth."""
    return weights / np.maximum(weights.sum(-2, keepdims=True), 1e-300)


def needed_levels(model: Scaffold, stimulus: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """How deep each input must come from, and its standard deviation; both ``(neuron, excitation|inhibition)``.

    Where a weight lies does not say that: a deep unit may only pool shallow ones, and a sparse readout prefers one
    that does. The needed level is 1, plus the share of the input's variance that no linear function of level 1
    reproduces, plus the same for levels 1 and 2, and so on.
    """
    with torch.no_grad():
        (weights,), _ = model.readout()
        responses = torch.stack(model.responses(model.scaled(stimulus, model.lags - 1)), 1).flatten(2)
        responses -= responses.mean(0)
        by_sign = torch.stack([weights.relu(), (-weights).relu()], 1)
        inputs = responses.flatten(1) @ by_sign.flatten(2).flatten(0, 1).T
        frames, levels, width = responses.shape
        units = responses[:, :-1].flatten(1)
        units /= units.norm(dim=0).clamp(min=1e-20)
        crossed = (units.T @ inputs).double() / inputs.double().norm(dim=0)
        # All lower units take part if the frames are enough. If not, each input takes those that are most like it.
        whole = min(frames // 2 // width, levels - 1)
        first = units[:, : whole * width]
        shares: list[Tensor] = []
        if whole:
            by_unit = _unexplained(first.T @ first, crossed[: whole * width], frames)
            shares.extend(by_unit[width - 1 :: width])  # with every unit up to the last of each level
        nearest: list[Tensor] = []
        for top in range((whole + 1) * width, levels * width, width):
            likeness = crossed[:top].T.nan_to_num().abs()
            nearest.extend(likeness.topk(min(frames // 2, _MOST_UNITS, top)).indices)
        if nearest:
            found = zip(_products(units, nearest), nearest, itertools.cycle(crossed.T))
            left = [_unexplained(products, each[own, None], frames)[-1] for products, own, each in found]
            shares += torch.cat(left).split(inputs.shape[1])
    needed = 1 + torch.stack(shares).cummin(0).values.sum(0)
    return needed.view(-1, 2).numpy(), inputs.std(0).view(-1, 2).double().numpy()


def _products(units: Tensor, sets: list[Tensor]) -> Iterator[Tensor]:
    """The inner products within each set of the columns of ``units``. Sets that overlap enough share the work."""
    union, places = torch.cat(sets).unique(return_inverse=True)
    if len(union) > _MOST_SHARED or len(union) ** 2 > sum(len(own) ** 2 for own in sets):
        yield from _products(units, sets[: len(sets) // 2])
        yield from _products(units, sets[len(sets) // 2 :])
        return
    columns = units.index_select(1, union).numpy()
    products = torch.from_numpy(columns.T @ columns)  # NumPy computes only half of a symmetric product
    for own in places.split([len(own) for own in sets]):
        yield products.index_select(0, own).index_select(1, own)


def _unexplained(products: Tensor, crossed: Tensor, frames: int) -> Tensor:
    """``(unit, target)``: 1 − adjusted R² on the units up to and including each.

    Units and targets are centred and of length 1. These are the units' products with each other and with the targets.
    """
    ridged = products.numpy().astype(np.float64).T
    ridged[np.diag_indices_from(ridged)] += 1e-4
    factor = cholesky(ridged, lower=True, overwrite_a=True, check_finite=False)  # several times as fast as torch's
    parts = torch.from_numpy(solve_triangular(factor, crossed.numpy(), lower=True, check_finite=False)).square()
    freedom = frames - 1 - (products.diagonal() > 0).cumsum(0)[:, None]
    return (1 - parts.cumsum(0)).clamp(min=0) * (frames - 1) / freedom.clamp(min=1)
