"""The runs and recordings that the analyses are timed on."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.features import datasets, recordings
from benchmarks.features.case import made
from benchmarks.features.classifiers import BRIEF
from benchmarks.features.encoding import FRAMES, bars, spike_options
from benchmarks.features.jobs import run
from whisker.analysis.wall_mice import KEPT
from whisker.runs.run import Run
from whisker.shards.manifest import Manifest

MODELS = ("temporal_spatial", "spatiotemporal")
MICE, UNITS = 4, 50


def _one_step(folder: Path, data: Path) -> None:
    options = {"trainer.max_steps": 1, "trainer.limit_val_batches": 1.0, "test": True, "batch_size": 4}
    run("train", BRIEF | options | {"model": "temporal_spatial", "dataset.path": data}, folder)


@made
def classifier(folder: Path, model: str) -> None:
    """It must learn, since several analyses leave out a run that did not, and would then take no time."""
    options = {"model": model, "dataset.path": datasets.upright(), "trainer.max_epochs": 5, "batch_size": 32}
    problem = run("train", options, folder).problem
    if problem:
        raise RuntimeError(problem)


@made
def seeds(folder: Path, count: int) -> None:
    """Copies of a run of each of `MODELS`, which pass for other seeds."""
    for model in MODELS:
        for seed in range(count):
            copy = shutil.copytree(classifier(model), folder / f"{model}{seed}")
            replace(Run.open(copy).record, seed=seed).write(copy)


@made
def mouse_classifier(folder: Path) -> None:
    _one_step(folder, datasets.trials(1))


@made
def session_classifier(folder: Path, scale: int) -> None:
    _one_step(folder, datasets.replayed(scale))


@made
def texture_classifier(folder: Path) -> None:
    _one_step(folder, datasets.textures())


@made
def scaffold(folder: Path, neurons: int) -> None:
    run("train", {"model": "scaffold"} | spike_options(bars(10 * FRAMES, neurons)), folder)


@made
def mice(folder: Path, stimuli: int) -> None:
    labels = [record.id for record in Manifest.read(datasets.upright()).objects[:stimuli]]
    for mouse in range(MICE):
        recordings.write_npz(folder / f"mouse{mouse}.npz", recordings.responses(labels, 4, UNITS, mouse))


@made
def wall_mice(folder: Path, count: int) -> None:
    """In the layout of Sofroniew et al. (2015), with units that pass their criteria."""
    rng, units = np.random.default_rng(0), np.arange(UNITS)
    for mouse in range(count):
        own = folder / str(mouse)
        own.mkdir()
        quality = {name: np.full(UNITS, np.clip(0, low + 1, high - 1)) for name, (low, high) in KEPT.items()}
        recordings.write_csv(own / "units.csv", {"sourceId": units} | quality)
        rows = {"sourceId": np.tile(units, 2), "label": np.repeat(["meanRate", "numTrials"], UNITS)}
        recordings.write_csv(own / "tuning.csv", rows | {mm: rng.poisson(10, 2 * UNITS) for mm in range(0, 31, 3)})
