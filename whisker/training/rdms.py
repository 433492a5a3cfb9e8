"""RDM metrics: sums of each layer's responses by condition, which add up exactly across batches and devices."""

import math
import warnings
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, distributed

import neuro
from neuro.rsa.trials import repeat_numbers
from whisker.runs.run import LayerRDMs
from whisker.training.data import Conditions

RECORDED = "recorded"
"""Among the layers of a run on recordings, the neurons themselves."""


class ConditionMeans:
    """Collects responses for the RDMs of one split.

    Parameters
    ----------
    sizes
        Units in each layer. They are given, as a process may never see a batch.
    examples, units
        Use at most this many examples of each condition and units of each layer: always the same ones.
    """

    def __init__(
        self,
        conditions: Conditions,
        sizes: Mapping[str, int],
        device: torch.device,
        examples: int | None = None,
        units: int | None = None,
    ) -> None:
        rng = np.random.default_rng(0)
        spare = 2 * len(conditions.names)  # a last cell takes the examples that belong to no condition
        cell = np.where(conditions.of_example < 0, spare, 2 * conditions.of_example + conditions.half)
        self._names = conditions.names
        self._cell = torch.as_tensor(cell, device=device)
        most_in_a_half = None if examples is None else math.ceil(examples / 2)
        self.wanted = torch.as_tensor(_some_of_each(cell, most_in_a_half, rng), device=device)
        self._units = {
            layer: torch.as_tensor(np.sort(rng.choice(size, units, replace=False)), device=device)
            for layer, size in sizes.items()
            if units is not None and size > units
        }
        cells = spare + 1
        self._counts = torch.zeros(cells, device=device)
        self._sums = {
            layer: torch.zeros(cells, min(size, units or size), device=device) for layer, size in sizes.items()
        }

    def add(self, index: Tensor, activations: Mapping[str, Tensor]) -> None:
        """Count the responses ``(example, ...)`` of the examples numbered ``index``."""
        cell = self._cell[index]
        self._counts += torch.bincount(cell, minlength=len(self._counts))
        for layer, sums in self._sums.items():
            responses = activations[layer].flatten(1)
            if layer in self._units:
                responses = responses.index_select(1, self._units[layer])
            sums.index_add_(0, cell, responses.float())

    def rdms(self) -> LayerRDMs:
        """Every process must call this, once."""
        if distributed.is_initialized():
            for total in (self._counts, *self._sums.values()):
                distributed.all_reduce(total)
        counts = self._counts[:-1].cpu().numpy().reshape(-1, 2, 1)
        whole, halves = [], []
        for layer_sums in self._sums.values():
            sums = layer_sums[:-1].cpu().numpy().reshape(len(counts), 2, -1)
            sums[~np.isfinite(sums).all(axis=2)] = np.nan  # a diverged network's RDM is undefined
            with np.errstate(invalid="ignore"):  # a condition without examples has no mean, and so no distances
                whole.append(neuro.rdm(sums.sum(1) / counts.sum(1), warn=False))
                halves.append([neuro.rdm(sums[:, half] / counts[:, half], warn=False) for half in (0, 1)])
        return layer_rdms(tuple(self._sums), self._names, np.array(whole), np.array(halves))


def layer_rdms(layers: tuple[str, ...], conditions: tuple[str, ...], rdms: np.ndarray, halves: np.ndarray) -> LayerRDMs:
    """The RDMs, with the reliability that their halves imply."""
    return LayerRDMs(layers, conditions, rdms, halves, neuro.spearman_brown([_correlation(*pair) for pair in halves]))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson r between two RDMs; NaN if it is undefined, as with fewer than three conditions."""
    with warnings.catch_warnings(action="ignore", category=neuro.UndefinedWarning):
        return neuro.compare_rdms(first, second, method="pearson")


def rdm_scores(now: LayerRDMs, before: LayerRDMs | None = None) -> dict[str, float]:
    """Each layer's split-half reliability and, given the previous epoch's RDMs, its correlation with them.

    Where neurons were recorded, also each layer's match with their RDM.
    """
    scores = {f"rdm/reliability/{layer}": float(r) for layer, r in zip(now.layers, now.reliability, strict=True)}
    if RECORDED in now.layers:
        scores |= {
            f"rdm/match/{name}": _correlation(now[name], now[RECORDED]) for name in now.layers if name != RECORDED
        }
    if before is not None:
        scores |= {f"rdm/stability/{layer}": _correlation(now[layer], before[layer]) for layer in now.layers}
    return scores


def _some_of_each(cell: np.ndarray, most: int | None, rng: np.random.Generator) -> np.ndarray:
    """A mask that keeps at most ``most`` examples of each cell, at random."""
    shuffled = np.argsort(rng.random(len(cell)))
    kept = np.empty(len(cell), bool)
    kept[shuffled] = repeat_numbers(cell[shuffled]) < (most or len(cell))
    return kept
