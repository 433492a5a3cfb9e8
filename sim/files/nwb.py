"""The time series of an NWB file."""

from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.files.hdf5 import hdf5_values
from sim.files.variables import check_size


def is_series(node: Any) -> bool:
    return isinstance(node, h5py.Group) and "data" in node and ("timestamps" in node or "starting_time" in node)


def series_times(series: h5py.Group) -> NDArray[np.float64]:
    """In seconds, from its timestamps, or else from its starting time and its rate."""
    if "timestamps" in series:
        check_size(f"The times of {series.name}", series["timestamps"].shape, 8)
        return np.asarray(hdf5_values(series["timestamps"]), np.float64)
    start = series["starting_time"]
    rate = float(start.attrs["rate"])
    if not 0 < rate < np.inf:
        raise InputError(f"{series.name} has a rate of {rate}, which must be above 0.")
    check_size(f"The times of {series.name}", series["data"].shape[:1], 8)
    return float(start[()]) + np.arange(len(series["data"])) / rate
