"""The units and trials of a Neurodata Without Borders (NWB 2) file."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from neuro.errors import InputError
from neuro.recordings.sessions import Session
from neuro.recordings.spikes import Unit
from neuro.rsa.labelled import as_label
from whisker.readers.files import reading


def read_nwb(path: str | Path) -> Session:
    """Read with h5py alone, so that no extension stored in the file is loaded."""
    path = Path(path)
    with reading(path, "an NWB file"), h5py.File(path, "r") as file:
        if "units/spike_times" not in file:
            raise InputError("It has no units table with spike times.")
        table = file["units"]
        ids = [as_label(id_) for id_ in table["id"][()]]
        observed = _ragged(table, "obs_intervals") if "obs_intervals" in table else [None] * len(ids)
        units = [Unit(*row) for row in zip(ids, _ragged(table, "spike_times"), observed, strict=True)]
        animal = file.get("general/subject/subject_id")
        invalid = _columns(file.get("intervals/invalid_times"))
        return Session(
            None if animal is None else as_label(animal[()]),
            units,
            _columns(file.get("intervals/trials")),
            np.column_stack([invalid.get("start_time", []), invalid.get("stop_time", [])]),
        )


def _ragged(table: h5py.Group, column: str) -> list[Any]:
    return np.split(table[column][()], table[f"{column}_index"][()].astype(np.intp))[:-1]


def _columns(table: h5py.Group | None) -> dict[str, np.ndarray]:
    if table is None:
        return {}
    ragged = {name for name in table if f"{name}_index" in table}
    ragged |= {f"{name}_index" for name in ragged}
    return {
        name: column.asstr()[()] if h5py.check_string_dtype(column.dtype) else column[()]
        for name, column in table.items()
        if name not in ragged and isinstance(column, h5py.Dataset) and column.ndim == 1
    }
