"""Made-up recordings, and the file formats that hold them."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

BARS, RATE = 16, 100
Variables = dict[str, Any]


def counts(frames: int, neurons: int, frame: tuple[int, ...] = (BARS,)) -> Variables:
    """Neurons that follow one bar or pixel each."""
    rng = np.random.default_rng(0)
    stimulus = rng.integers(-1, 2, (frames, *frame), dtype=np.int8)
    followed = stimulus.reshape(frames, -1).take(np.arange(neurons), axis=1, mode="wrap")
    spikes = rng.poisson(0.2 + 0.15 * followed).astype(np.uint8)
    return {"stimulus": stimulus, "counts": spikes, "frame_rate": RATE}


def spikes(seconds: float, neurons: int, hz: float = 10) -> Variables:
    rng, count = np.random.default_rng(0), round(hz * seconds * neurons)
    return {"spike_times": np.sort(rng.random(count) * seconds), "spike_clusters": rng.integers(neurons, size=count)}


def session(trials: int, neurons: int) -> Variables:
    """Trials of a second, back to back."""
    return spikes(trials, neurons) | {"onset": np.arange(float(trials)), "trial": np.arange(trials)}


def responses(labels: Sequence[str], repeats: int, neurons: int, animal: int = 0) -> Variables:
    tuning = np.random.default_rng(0).random((len(labels), neurons))
    values = np.random.default_rng(animal + 1).poisson(10 * np.tile(tuning, (repeats, 1)))
    return {"stimulus": np.tile(labels, repeats), "responses": values}


def write_npz(path: Path, variables: Variables) -> None:
    np.savez(path, **variables)


def write_mat(path: Path, variables: Variables) -> None:
    scipy.io.savemat(path, variables)


def write_hdf5(path: Path, variables: Variables) -> None:
    with h5py.File(path, "w") as file:
        file.update(variables)


def write_mat73(path: Path, variables: Variables) -> None:
    write_hdf5(path, {name: np.atleast_2d(values).T for name, values in variables.items()})


def write_nwb(path: Path, variables: Variables) -> None:
    """Just the parts of the standard that are read: the units, and a session's trials or else the stimulus."""
    units = variables["spike_clusters"]
    found = {
        "units/id": np.unique(units),
        "units/spike_times": variables["spike_times"][np.argsort(units, kind="stable")],
        "units/spike_times_index": np.cumsum(np.bincount(units)),
    }
    if "onset" in variables:
        columns = {"start_time": variables["onset"], "stop_time": variables["onset"] + 1}
        columns |= {name: variables[name] for name in ("trial", "stimulus") if name in variables}
        found |= {f"intervals/trials/{name}": values for name, values in columns.items()}
    else:
        series = {"data": variables["stimulus"], "timestamps": np.arange(len(variables["stimulus"])) / RATE}
        found |= {f"stimulus/presentation/bars/{name}": values for name, values in series.items()}
    write_hdf5(path, found)


def write_csv(path: Path, columns: Mapping[Any, Iterable[Any]]) -> None:
    with path.open("w", newline="") as file:
        rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
        csv.writer(file).writerows([list(columns), *rows])
