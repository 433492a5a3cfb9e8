"""Fitting each kind of model to spikes, from the file to the finished run. Only those that are solved converge."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import whisker
from benchmarks.features import recordings
from benchmarks.features.case import Case, Size, made, new_folder
from benchmarks.features.datasets import SESSION_UNITS, TRIALS, session, trials
from benchmarks.features.jobs import job_case, run

FRAMES, NEURONS, STEPS, IMAGES, PIXELS = 2000, 10, 50, 100, 24
CAPPED = f"capped at {STEPS} steps"
_PAST = {"model": "glm", "model.history": True, "model.coupling": True}
READOUTS: dict[str, dict[str, Any]] = {
    "readout of steps": {"model": "rnn_feedback", "loss": "poisson"},
    "readout of trials": {"model": "temporal_spatial", "loss": "poisson"},
    "readout by ln": {"model": "ln", "dataset": "trials", "model.lags": 4},
}


@made
def bars(folder: Path, frames: int, neurons: int) -> None:
    recordings.write_npz(folder / "day.npz", recordings.counts(frames, neurons))


@made
def checkerboard(folder: Path, frames: int) -> None:
    recordings.write_npz(folder / "day.npz", recordings.counts(frames, NEURONS, (PIXELS, PIXELS)))


@made
def calcium(folder: Path, frames: int) -> None:
    found = recordings.counts(frames, 10 * NEURONS)
    noise = np.random.default_rng(0).standard_normal(found["counts"].shape, np.float32)
    recordings.write_npz(folder / "day.npz", {"responses": found.pop("counts") + noise} | found)


@made
def flashed(folder: Path, images: int) -> None:
    """Each image is shown twice."""
    found = recordings.counts(images, 5 * NEURONS, (PIXELS, PIXELS))
    repeats = np.random.default_rng(0).poisson(1 + found["counts"][:, None], (images, 2, 5 * NEURONS))
    recordings.write_npz(folder / "day.npz", {"images": found["stimulus"], "responses": repeats})


@made
def bending(folder: Path, frames: int) -> None:
    """One cell, which fires when the whisker bends forward quickly."""
    rng = np.random.default_rng(0)
    moment = np.convolve(rng.normal(size=frames), np.hanning(30), "same")
    counts = rng.poisson(0.01 + 0.1 * np.gradient(moment).clip(0))
    recordings.write_npz(folder / "day.npz", {"stimulus": moment, "counts": counts, "frame_rate": 1000})


@made
def trial_spikes(folder: Path, scale: int) -> None:
    recordings.write_npz(folder / "day.npz", recordings.session(TRIALS * scale, NEURONS))


def spike_options(path: Path, steps: int = STEPS) -> dict[str, Any]:
    """The shards are written anew, as in the first fit to a recording."""
    data = {"dataset.path": path, "dataset.least_epoch": 1, "dataset.shards": new_folder()}
    return data | {"trainer.max_epochs": 1, "trainer.max_steps": steps}


def _case(name: str, size: Size, data: Callable[[int], Path], own: dict[str, Any]) -> Case:
    return job_case("train", name, size, lambda scale: own | spike_options(data(scale)))


def _on_bars(name: str, own: dict[str, Any], neurons: int = NEURONS, how: str = CAPPED) -> Case:
    size = Size(FRAMES, f"frames of {recordings.BARS} bars, {neurons} neurons, {how}", study=30)
    return _case(name, size, lambda scale: bars(FRAMES * scale, neurons), own)


def _readout(name: str) -> Case:
    def options(scale: int) -> dict[str, Any]:
        return READOUTS[name] | spike_options(trials(scale), steps=10) | {"dataset.spikes": trial_spikes(scale)}

    return job_case("train", name, Size(TRIALS, f"trials, {NEURONS} neurons, capped at 10 steps", 20), options)


def _variables(scale: int) -> dict[str, Any]:
    own = {"model": "glm", "dataset": "session", "dataset.angle_zero": "lateral", "dataset.inputs": ["moment", "phase"]}
    return own | spike_options(session(scale) / "session.nwb")


@made
def history_run(folder: Path) -> None:
    run("train", _PAST | spike_options(bars(FRAMES, NEURONS)), folder)


def _generating(scale: int) -> Callable[[], Any]:
    model = whisker.load_model(history_run())
    stimulus = recordings.counts(FRAMES * scale, 1)["stimulus"][None].astype(np.float32)
    return partial(model.generate, stimulus, repeats=20, seed=0)


CASES = [
    *(_on_bars(model, {"model": model}) for model in ("ln", "nim", "shared_subunits", "deep_cnn", "scaffold")),
    _on_bars("glm", {"model": "glm"}, how="solved"),
    _on_bars("history and coupling", _PAST, how="solved"),
    _on_bars("folds", {"model": "ln", "dataset.folds": 5}, how=f"5 folds, each {CAPPED}"),
    _case(
        "many neurons",
        Size(2 * NEURONS, f"neurons of one scaffold, {FRAMES:,} frames of {recordings.BARS} bars, one epoch", study=10),
        lambda scale: bars(FRAMES, 2 * NEURONS * scale),
        {"model": "scaffold"},
    ),
    _case(
        "local fields",
        Size(FRAMES, f"frames of {PIXELS} by {PIXELS} pixels, {NEURONS} neurons, {CAPPED}", study=10),
        lambda scale: checkerboard(FRAMES * scale),
        {"model": "ln"},
    ),
    _case(
        "calcium",
        Size(FRAMES, f"frames of {recordings.BARS} bars, {10 * NEURONS} cells, {CAPPED}", study=10),
        lambda scale: calcium(FRAMES * scale),
        {"model": "ln", "dataset.likelihood": "gaussian"},
    ),
    _case(
        "flashed images",
        Size(IMAGES, f"images shown twice, {5 * NEURONS} neurons, {CAPPED}", study=15),
        lambda scale: flashed(IMAGES * scale),
        {"model": "ln", "dataset.response_axes": ["image", "repeat", "neuron"]},
    ),
    _case(
        "afferent",
        Size(5 * FRAMES, "ms of bending, 1 cell, solved", study=3),
        lambda scale: bending(5 * FRAMES * scale),
        {"model": "afferent"},
    ),
    job_case("train", "variables", Size(TRIALS, f"tracked trials, {SESSION_UNITS} neurons, solved", 10), _variables),
    *map(_readout, READOUTS),
    Case("generating spikes", Size(FRAMES, f"frames, {NEURONS} coupled neurons, 20 repeats", 3), call=_generating),
]
