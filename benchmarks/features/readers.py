"""Each reader of recordings, beside a library's bare reading of the same files.

The commands that use them are timed in ``encoding`` and ``analyses``.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow.csv
import scipy.io

from benchmarks.features.case import Case, Floor, made, new_folder
from benchmarks.features.datasets import TRIALS as TABLE_TRIALS
from benchmarks.features.datasets import trial_table
from benchmarks.features.layouts import LAYOUTS, TRIALS
from benchmarks.features.recordings import write_csv, write_mat, write_npz
from neuro.recordings.spikes import ResponseWindow
from sim import mouse_array
from sim.protocols.trial_table import trials_from_table
from whisker.generation.recordings import Preparation, shards_of_files
from whisker.readers.animals import read_animals
from whisker.readers.experiments import read_recording
from whisker.readers.folders import find_recordings
from whisker.readers.options import ReadOptions
from whisker.readers.responses import RankingOptions
from whisker.readers.trial_spikes import TrialBins, read_recorded


@made
def recording(folder: Path, layout: str, scale: int) -> None:
    for name, variables in LAYOUTS[layout].files.items():
        LAYOUTS[layout].write(folder / name, variables(scale))


def _files(layout: str, scale: int) -> list[Path]:
    return [recording(layout, scale) / name for name in LAYOUTS[layout].files]


def _stimulus(path: Path, spikes: Path | None = None) -> Callable[[], Any]:
    return partial(read_recording, path, spikes=spikes)


def _ranking(path: Path) -> Callable[[], Any]:
    return partial(read_animals, path, RankingOptions(window=ResponseWindow(0, 1)))


def _trials(path: Path) -> Callable[[], Any]:
    trials = trials_from_table(trial_table(TRIALS // TABLE_TRIALS) / "trials.csv", mouse_array())
    (files,) = find_recordings([path], ReadOptions())
    return partial(read_recorded, files, trials, TrialBins(np.linspace(0, 1, 23), 1.0), ReadOptions())


def _bare_hdf5(path: Path) -> None:
    with h5py.File(path) as file:
        found = []
        file.visititems(lambda _, node: found.append(node[()]) if isinstance(node, h5py.Dataset) else None)


_READERS = {"stimulus": _stimulus, "ranking": _ranking, "trials": _trials}
_BARE = {
    write_npz: ("np.load", lambda path: dict(np.load(path))),
    write_mat: ("loadmat", scipy.io.loadmat),
    write_csv: ("pyarrow", pyarrow.csv.read_csv),
}


def _case(layout: str) -> Case:
    library, bare = _BARE.get(LAYOUTS[layout].write, ("h5py", _bare_hdf5))
    floor = Floor(library, lambda scale: partial(lambda files: list(map(bare, files)), _files(layout, scale)))
    reader = _READERS[layout.split()[0]]
    return Case(layout, LAYOUTS[layout].size, call=lambda scale: reader(*_files(layout, scale)), floor=floor)


def _sharding(scale: int) -> Callable[[], Any]:
    (path,) = _files("stimulus npz", scale)
    return lambda: shards_of_files(path, Preparation(lags=14), folder=new_folder())


def _inspecting(layout: str) -> Case:
    def command(scale: int) -> list[str]:
        return ["-m", "whisker.cli.inspect", str(_files(layout, scale)[0])]

    return Case(f"inspect {layout}", LAYOUTS[layout].size, command)


CASES = [
    *map(_case, LAYOUTS),
    Case("into shards", LAYOUTS["stimulus npz"].size, call=_sharding),
    *map(_inspecting, ("stimulus npz", "stimulus nwb", "ranking csv by response")),
]
