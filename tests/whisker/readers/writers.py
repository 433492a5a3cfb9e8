"""Recordings as other libraries write them."""

import datetime

import numpy as np
import pytest
import scipy.io


def cells(*items):
    """A MATLAB cell array."""
    out = np.empty((1, len(items)), object)
    for place, item in enumerate(items):
        out[0, place] = item
    return out


def write_mat(path, variables, version):
    if version == "5":
        scipy.io.savemat(path, variables)
    else:
        pytest.importorskip("hdf5storage").savemat(str(path), variables, store_python_metadata=False)
    return path


def write_nwb(path, units, trials=(), animal=None, invalid=()):
    """``units`` and ``trials`` are lists of the keyword arguments of pynwb's add_unit and add_trial."""
    pynwb = pytest.importorskip("pynwb")
    file = pynwb.NWBFile("a test", path.stem, datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))
    if animal:
        file.subject = pynwb.file.Subject(subject_id=animal)
    for column in set(trials[0] if trials else ()) - {"start_time", "stop_time"}:
        file.add_trial_column(column, column)
    for trial in trials:
        file.add_trial(**trial)
    for unit in units:
        file.add_unit(**unit)
    for start, stop in invalid:
        file.add_invalid_time_interval(start, stop)
    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(file)
    return path
