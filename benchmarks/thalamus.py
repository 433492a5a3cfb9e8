"""A thalamic neuron in free whisking, predicted from named variables in the last fifth of its recording.

The recording is VPM_cell_83_E2.mat of Moore et al. (2015), in the folder that VIBRISSA_TEST_DATA names. A GLM is given
the phase and amplitude, and then whichever inputs and lags cross-validate best. That choice, and the length of its
history, are made on the first three of the four stretches, which hold no test bin. History is tried both on the rate,
as by default, and on the drive.
"""

import argparse
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from scipy.io import loadmat, savemat

import whisker

RECORDING = "recordings/rat_vpm_whisking/VPM_cell_83_E2.mat"
READING = {
    "dataset": "session",
    "dataset.intervals": "whiskparams",
    "dataset.angle_variable": "position",
    "dataset.time_variable": "samples",
    "dataset.time_unit": "samples",
    "dataset.angle_zero": "rostral",
    "logger": "none",
}
INPUTS = (["angle"], ["velocity"], ["phase"], ["phase", "amplitude"], ["phase", "amplitude", "midpoint"], "all")
LAGS, FOLDS = (1, 5, 14), 3
HISTORY_BINS = 20, 50, 100, 250

Options = Mapping[str, Any]


def held_out_score(path: Path, options: Options) -> float:
    return whisker.fit("glm", path, options={**READING, **options}, progress=False).metrics["test/bits_per_spike"]


def best_of(candidates: Sequence[Options], early: Path, whole: Path) -> Options:
    """The options that cross-validate best in the ``early`` part. Only they are then tested."""
    scores = []
    for options in candidates:
        scores.append(held_out_score(early, {**options, "dataset.folds": FOLDS}))
        print(f"{options}: {scores[-1]:.3f}", flush=True)
    best = candidates[scores.index(max(scores))]
    print(
        f"Chosen: {best}. With split=last: {held_out_score(whole, {**best, 'dataset.split': 'last'}):.3f}\n", flush=True
    )
    return best


def try_histories(options: Options, early: Path, whole: Path) -> None:
    for place in "rate", "drive":
        histories = [{**options, "model.history": bins, "model.terms_act_on": place} for bins in HISTORY_BINS]
        best_of(histories, early, whole)


def main(arguments: Sequence[str]) -> None:
    argparse.ArgumentParser(description=__doc__).parse_args(arguments)
    if "VIBRISSA_TEST_DATA" not in os.environ:
        print("VIBRISSA_TEST_DATA names no folder of recordings, so nothing is measured.")
        return
    whole = Path(os.environ["VIBRISSA_TEST_DATA"], RECORDING)
    with TemporaryDirectory() as scratch:
        early, saved = Path(scratch, "early.mat"), loadmat(whole)
        savemat(early, {"Fs": saved["Fs"], "whiskparams": saved["whiskparams"][:, :3]})
        print("The phase and amplitude, fixed in advance")
        rhythm = best_of([{"dataset.inputs": ["phase", "amplitude"]}], early, whole)
        try_histories(rhythm, early, whole)
        print("Any inputs and lags")
        grid = [{"dataset.inputs": inputs, "model.lags": lags} for inputs, lags in itertools.product(INPUTS, LAGS)]
        best = best_of(grid, early, whole)
        try_histories(best, early, whole)
