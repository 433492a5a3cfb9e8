"""Layers as points, whose distances are those between their RDMs."""

import itertools
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import neuro
from neuro.rsa.moments import defined_mean
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.models import NamedRun
from whisker.analysis.survey import object_rdms
from whisker.progress import progress_bar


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

    def between(self, seed: NamedRun, other: NamedRun, third: int | None = None) -> float:
        """The distance of two runs: the mean over each one's layers of the distance to the other's `nearest`.

        That needs no pairing of layers, so networks may differ in depth. With ``third``, the mean is over the first
        (0), middle (1) or last (2) third of each network's layers. The nearest layer may still be any of the other's.
        """
        each_way = [self.nearest(seed, other), self.nearest(other, seed)]
        if third is not None:
            each_way = [np.array_split(distances, 3)[third] for distances in each_way]
        return float(defined_mean(each_way[0]) + defined_mean(each_way[1])) / 2

    def among(self, seeds: Sequence[NamedRun], third: int | None = None) -> np.ndarray:
        """(runs, runs): the distance `between` every two runs."""
        return np.array([[self.between(seed, other, third) for other in seeds] for seed in seeds])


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


def untrained_space(evaluation: Evaluation, seeds: Sequence[NamedRun]) -> Space:
    """The space of the networks that the runs started from, read in the same way as the trained ones."""
    with tempfile.TemporaryDirectory(prefix=".untrained-", dir=evaluation.out) as scratch:
        rdms = {}
        with progress_bar("Untrained networks", len(seeds), passing=True) as bar:
            for number, seed in enumerate(seeds):
                probe = evaluation.probe(seed, trained=False)
                rdms[seed.name] = object_rdms(probe, evaluation.surveyed, Path(scratch, str(number)))
                bar.update()
        return rdm_space(evaluation, rdms)
