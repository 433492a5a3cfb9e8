"""The runs and recordings that the analyses are timed on. How well the runs learned makes no difference."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.features import recordings
from benchmarks.features.case import made
from benchmarks.features.datasets import sweeps, trials
from benchmarks.features.train import BRIEF, FRAMES, bars, spike_options
from whisker.analysis.wall_mice import KEPT
from whisker.cli.train import COMMAND
from whisker.runs.run import Run
from whisker.shards.manifest import Manifest

MODELS = ("temporal_spatial", "rnn_feedback")
MICE, UNITS = 4, 50


def _train(out: Path, *options: str) -> None:
    COMMAND.main([*BRIEF, *options, f"out={out}"])


@made
def classifier(folder: Path, model: str) -> None:
    _train(folder, f"model={model}", f"dataset.path={sweeps()}", "trainer.max_steps=1", "trainer.limit_val_batches=2")


@made
def seeds(folder: Path, count: int) -> None:
    """Copies of a run of each of `MODELS`, which pass for other seeds."""
    for model in MODELS:
        for seed in range(count):
            copy = shutil.copytree(classifier(model), folder / f"{model}{seed}")
            replace(Run.open(copy).record, seed=seed).write(copy)


@made
def mouse_classifier(folder: Path) -> None:
    _train(folder, "model=temporal_spatial", f"dataset.path={trials(1)}", "batch_size=6")


@made
def scaffold(folder: Path, neurons: int) -> None:
    _train(folder, "model=scaffold", *spike_options(bars(FRAMES, neurons)))


@made
def mice(folder: Path, stimuli: int) -> None:
    labels = [record.id for record in Manifest.read(sweeps()).objects[:stimuli]]
    for mouse in range(MICE):
        recordings.write_npz(folder / f"mouse{mouse}.npz", recordings.responses(labels, 4, UNITS, mouse))


@made
def wall_mice(folder: Path, count: int) -> None:
    """In the layout of Sofroniew et al. (2015), with units that pass their criteria."""
    rng, units = np.random.default_rng(0), np.arange(UNITS)
    for mouse in range(count):
        (own := folder / str(mouse)).mkdir()
        quality = {name: np.full(UNITS, np.clip(0, low + 1, high - 1)) for name, (low, high) in KEPT.items()}
        recordings.write_csv(own / "units.csv", {"sourceId": units} | quality)
        rows = {"sourceId": np.tile(units, 2), "label": np.repeat(["meanRate", "numTrials"], UNITS)}
        recordings.write_csv(own / "tuning.csv", rows | {mm: rng.poisson(10, 2 * UNITS) for mm in range(0, 31, 3)})
