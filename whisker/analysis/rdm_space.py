"""Layers as points, whose distances are those between their RDMs."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import neuro
from neuro.rsa.moments import defined_mean
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.models import NamedRun


@dataclass(frozen=True)
class Space:
    """Every layer of every run as a point, with the distances (points, points) between their RDMs."""

    points: list[tuple[NamedRun, str]]
    distances: np.ndarray

    def of(self, seed: NamedRun) -> list[int]:
        return np.flatnonzero(self._owners == seed.name).tolist()

    @cached_property
    def _owners(self) -> np.ndarray:
        return np.array([seed.name for seed, _ in self.points])

    def nearest(self, seed: NamedRun, other: NamedRun) -> np.ndarray:
        """For each layer of one run, the distance to the other run's nearest layer."""
        return np.fmin.reduce(self.distances[np.ix_(self.of(seed), self.of(other))], axis=1, initial=np.nan)

    def between(self, seed: NamedRun, other: NamedRun) -> float:
        """The distance of two runs. It needs no pairing of layers, so networks may differ in depth."""
        return float(defined_mean(self.nearest(seed, other)) + defined_mean(self.nearest(other, seed))) / 2

    def among(self, seeds: Sequence[NamedRun]) -> np.ndarray:
        """(runs, runs): the distance `between` every two runs."""
        return np.array([[self.between(seed, other) for other in seeds] for seed in seeds])


def rdm_space(evaluation: Evaluation, rdms: Mapping[str, Mapping[str, Any]]) -> Space:
    """The space of ``{run: {layer: RDM or its file}}``, without the layers that cannot be compared with the rest."""
    points = [(seed, layer) for seed in evaluation.seeds for layer in rdms.get(seed.name, ())]
    each = [rdms[seed.name][layer] for seed, layer in points]
    distances = 1 - neuro.compare_all(each, evaluation.method, scratch=evaluation.out)
    kept = np.isfinite(distances.diagonal())
    while np.isnan(distances[np.ix_(kept, kept)]).any():
        gaps = np.isnan(distances[:, kept]).sum(axis=1)
        kept[np.where(kept, gaps, 0).argmax()] = False
    np.fill_diagonal(distances, 0)
    return Space(list(itertools.compress(points, kept)), np.maximum(distances[np.ix_(kept, kept)], 0))
