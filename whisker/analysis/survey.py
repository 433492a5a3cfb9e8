"""Showing the objects to a network once, and keeping each layer's RDMs and a sample of its units."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import neuro
from neuro.rsa.compare import condensed, stimuli_of
from neuro.rsa.gram import unit_blocks
from whisker.analysis.responses import mean_responses
from whisker.analysis.stimuli import Stimuli
from whisker.report.files import file_name

if TYPE_CHECKING:
    from whisker.analysis.probe import Probe

POPULATION_UNITS = 2000


@dataclass(frozen=True)
class LayerSurvey:
    """One layer of one run.

    Attributes
    ----------
    path
        The object RDM's upper triangle, as a ``.npy`` file.
    by_class
        The category RDM, from the means of each class's objects.
    population
        (pool, units): a random sample of the units that respond to the pool of objects.
    """

    path: Path
    by_class: np.ndarray
    population: np.ndarray

    def rdm(self, objects: np.ndarray) -> np.ndarray:
        """The object RDM's given rows and columns, without reading the rest."""
        vector = np.load(self.path, mmap_mode="r")
        low, high = np.minimum.outer(objects, objects), np.maximum.outer(objects, objects)
        places = low * (2 * stimuli_of(len(vector)) - low - 3) // 2 + high - 1
        return np.where(low == high, 0, vector[np.where(low == high, 0, places)])


def _saved_rdm(means: np.ndarray, folder: Path, number: int, layer: str) -> Path:
    path = folder / f"{number:02d}_{file_name(layer)}.npy"
    np.save(path, condensed(neuro.rdm(means, warn=False)).astype(np.float32))
    return path


def object_rdms(probe: Probe, objects: Stimuli, folder: Path) -> dict[str, Path]:
    """Only the files of a `survey`: each layer's object RDM."""
    folder.mkdir(parents=True)
    with mean_responses(probe, probe.shown(objects), folder, "Responses", probe.grouped) as responses:
        layers = enumerate(responses.items(), 1)
        return {name: _saved_rdm(means, folder, number, name) for number, (name, means) in layers}


def survey(probe: Probe, objects: Stimuli, pool: np.ndarray, folder: Path, seed: int) -> dict[str, LayerSurvey]:
    """Save each layer's object RDM in ``folder``, numbered in the order of the layers."""
    folder.mkdir(parents=True)
    classes = np.array([objects.manifest.objects[number].label for (number,) in objects.objects])
    members = (classes == np.arange(len(objects.manifest.classes))[:, None]).astype(np.float32)
    with np.errstate(invalid="ignore"):  # a class with no objects has no mean
        members /= members.sum(axis=1, keepdims=True)
    layers, rng = {}, np.random.default_rng(seed)
    with mean_responses(probe, probe.shown(objects), folder, f"Responses of {folder.name}", probe.grouped) as responses:
        for number, (name, means) in enumerate(responses.items(), 1):
            path = _saved_rdm(means, folder, number, name)
            by_class, population, keys = [], np.empty((len(pool), 0), np.float32), np.empty(0)
            for block in unit_blocks(means):
                by_class.append(members @ block)
                # Each responsive unit draws a random key, and the units with the lowest keys so far are kept.
                drawn = np.where(block[pool].any(axis=0), rng.random(block.shape[1]), np.inf)
                highest = keys[-1] if len(keys) == POPULATION_UNITS else np.inf
                entering = np.flatnonzero(drawn < highest)
                keys = np.concatenate([keys, drawn[entering]])
                kept = np.argsort(keys)[:POPULATION_UNITS]
                population = np.hstack([population, block[np.ix_(pool, entering)]])[:, kept]
                keys = keys[kept]
            layers[name] = LayerSurvey(path, neuro.rdm(np.hstack(by_class), warn=False), population)
    return layers
