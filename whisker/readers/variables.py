"""Labels, numbers, spike trains and whole sessions among the variables of an NPZ or MATLAB file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neuro.errors import InputError, some
from neuro.recordings.sessions import Session
from neuro.recordings.spikes import Unit, trains_of
from neuro.rsa.labelled import as_label
from whisker.readers.files import UNIT, find, read_npz, reading

SPIKES = ("spike_times", "spikes")
ONSET = ("onset", "onsets", "stimulus_onset", "start_time")


def read_arrays(path: Path) -> dict[str, Any]:
    if path.suffix.lower() != ".mat":
        return read_npz(path)
    from whisker.readers.matlab import read_mat  # SciPy and h5py are slow to import

    return read_mat(path)


def read_session(path: Path, onset: str | None = None) -> Session:
    """The spike times and trials of an NWB, NPZ or MATLAB file. The last two need an ``onset`` for each."""
    if path.suffix.lower() == ".nwb":
        from whisker.readers.nwb import read_nwb

        return read_nwb(path)
    variables = read_arrays(path)
    with reading(path, "spikes and trials"):
        if (spikes := find(variables, SPIKES)) is None:
            raise InputError(f"It has no 'spike_times'. It has {some(variables, 12) or 'nothing'}.")
        trials = np.size(variables[onset_name(list(variables), onset)])
        columns = {
            name: np.array(labels_in(variables, name)) if values.dtype == object else values.ravel()
            for name, values in variables.items()
            if name != spikes and isinstance(values, np.ndarray) and values.size == trials and not is_struct(values)
        }
        return Session(None, units_in(variables, spikes), columns, np.empty((0, 2)))


def is_struct(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size > 0 and isinstance(value.flat[0], dict)


def _present(variables: Mapping[str, Any], name: str) -> np.ndarray:
    if variables[name] is None:
        raise InputError(f"{name!r} is of a class that only MATLAB can read. Save it with cellstr() or double().")
    return np.asarray(variables[name])


def labels_in(variables: Mapping[str, Any], name: str) -> list[str]:
    values = _present(variables, name)
    if values.size != max(values.shape, default=1):
        raise InputError(f"{name!r} must be a list of labels, not of shape {values.shape}.")
    labels = [
        as_label(item.ravel()[0] if isinstance(item, np.ndarray) and item.size == 1 else item) for item in values.flat
    ]
    if blank := [number for number, label in enumerate(labels, 1) if label in ("", "nan", "[]")]:
        raise InputError(f"{name!r} is empty at entry {some(blank)}, counting from 1.")
    return labels


def numbers_in(variables: Mapping[str, Any], name: str) -> np.ndarray:
    values = _present(variables, name)
    if values.dtype.kind not in "fiub":
        raise InputError(f"{name!r} must be an array of real numbers.")
    return values.astype(np.float64)


def units_in(variables: Mapping[str, Any], spikes: str) -> list[Unit]:
    """Units from a cell array with one cell for each, or from all the spikes with the unit of each."""
    times = _present(variables, spikes)
    if times.dtype == object:
        return [Unit(str(number), cell) for number, cell in enumerate(times.flat, 1)]
    name = find(variables, ("spike_unit", "spike_clusters", *UNIT))
    if name is None or np.size(variables[name]) != times.size:
        raise InputError(f"{spikes!r} needs a cell for each unit, or 'spike_unit' beside it with each spike's unit.")
    return [Unit(*each) for each in trains_of(times, variables[name]).items()]


def onset_name(names: Sequence[str], given: str | None) -> str:
    usual = [[given]] if given else [[name] for name in ONSET]
    if found := next(filter(None, (find(names, each) for each in usual)), None):
        return found
    raise InputError(f"There is no {usual[0][0]!r} with each stimulus's time in seconds. It has {some(names, 12)}.")
