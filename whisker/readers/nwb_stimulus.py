"""An experiment from an NWB file: its units, and the stimulus that was presented to them."""

from pathlib import Path

import h5py
import numpy as np

from neuro.errors import InputError, some
from neuro.recordings.experiment import Experiment
from neuro.recordings.spikes import EDGE
from neuro.rsa.labelled import as_label
from whisker.readers.files import plain_name, reading
from whisker.readers.frame_clock import FrameClock
from whisker.readers.nwb import read_nwb
from whisker.readers.options import ReadOptions

_QUALITY = ("quality", "kslabel", "group", "unittype", "label")


def nwb_experiment(path: Path, stated: ReadOptions) -> Experiment:
    session, notes = read_nwb(path), list[str]()
    with reading(path, "an NWB file"), h5py.File(path, "r") as file:
        presented = {name: node for name, node in file.get("stimulus/presentation", {}).items() if "data" in node}
        series = _one(presented, stated, "stimulus")
        if series is None:
            raise InputError("It has no time series under stimulus/presentation.")
        stimulus, clock = _frames(series), FrameClock(_times(series))
        if len(stimulus) != len(clock.onsets):
            raise InputError(f"The stimulus has {len(stimulus):,} frames, but {len(clock.onsets):,} timestamps.")
        stimulus = stimulus.reshape(len(stimulus), *(size for size in stimulus.shape[1:] if size > 1))
        onsets, offsets = clock.onsets, clock.offsets
        trial = np.full(len(onsets), -1 if session.trials else 0)
        spans = zip(session.trials.get("start_time", ()), session.trials.get("stop_time", ()), strict=True)
        for number, span in enumerate(spans):
            trial[slice(*np.searchsorted(onsets, np.subtract(span, EDGE)))] = number
        for start, stop in session.invalid:
            trial[np.searchsorted(offsets, start + EDGE) : np.searchsorted(onsets, stop - EDGE)] = -1
        if (trial < 0).any():
            notes.append(f"{np.sum(trial < 0):,} frames lie outside its trials or in invalid times, and are left out.")
        eye, eye_unit = _eye(file, stated, (onsets + offsets) / 2)
        return Experiment(
            name=path.stem,
            stimulus=stimulus,
            counts=clock.count(session.units, notes),
            neurons=[unit.id for unit in session.units],
            trial=clock.trials(trial),
            multi=_multi_units(file["units"]),
            spatial_axes=stimulus.ndim - 1 if stated.spatial_axes is None else stated.spatial_axes,
            frame_rate=stated.settle("frame_rate", clock.rate),
            grey=stated.grey,
            bar_width_deg=stated.bar_width_deg,
            eye=stated.eye_in_bars(eye, eye_unit, stated.bar_width_deg),
            notes=notes,
        ).without_gaps()


def linked_files(path: Path) -> list[Path]:
    """The other files that hold its stimulus frames."""
    with reading(path, "an NWB file"), h5py.File(path, "r") as file:
        presented = file.get("stimulus/presentation", {}).values()
        nodes = [node for series in presented if isinstance(series, h5py.Group) for node in series.values() if node]
        return sorted({Path(node.file.filename) for node in nodes} - {Path(file.filename)})


def _one(found: dict[str, h5py.Group], stated: ReadOptions, role: str) -> h5py.Group | None:
    name = stated.names.get(role)
    if name in found:
        return found[name]
    if name is not None or len(found) > 1:
        raise InputError(f"Say which is the {role} with dataset.names.{role}=NAME. It has {some(found) or 'none'}.")
    return next(iter(found.values()), None)


def _times(series: h5py.Group) -> np.ndarray:
    if "timestamps" in series:
        return series["timestamps"][()].astype(float)
    start = series["starting_time"]
    return float(start[()]) + np.arange(len(series["data"])) / float(start.attrs["rate"])


def _values(series: h5py.Group) -> np.ndarray:
    data = series["data"]
    factor, offset = data.attrs.get("conversion", 1), data.attrs.get("offset", 0)
    return data[()] if (factor, offset) == (1, 0) else data[()] * float(factor) + float(offset)


def _frames(series: h5py.Group) -> np.ndarray:
    """The series' own frames, or the templates that it numbers."""
    link = next((name for name in ("indexed_timeseries", "indexed_images") if name in list(series)), None)
    if link is None:
        return _values(series)
    if (templates := series.get(link)) is None:
        where = getattr(series.get(link, getlink=True), "filename", "another file")
        raise InputError(f"Its stimulus frames are kept in {where}, which cannot be opened. Put that file beside it.")
    if link == "indexed_timeseries":
        return _values(templates)[series["data"][()]]
    return np.stack([templates.file[image][()] for image in templates["order_of_images"]])[series["data"][()]]


def _eye(file: h5py.File, stated: ReadOptions, times: np.ndarray) -> tuple[np.ndarray | None, str | None]:
    """The trace of an EyeTracking group at these times, and its unit."""
    places = [*file.get("acquisition", {}).values()]
    places += [group for module in file.get("processing", {}).values() for group in module.values()]
    tracked = [group for group in places if as_label(group.attrs.get("neurodata_type")) == "EyeTracking"]
    series = (
        _one({name: each for group in tracked for name, each in group.items()}, stated, "eye") if stated.eye else None
    )
    if series is None:
        return None, None
    sampled, trace = FrameClock(_times(series)), _values(series)
    columns = trace.reshape(len(trace), -1).T
    eye = np.column_stack([np.interp(times, sampled.onsets, column, np.nan) for column in columns])
    eye[times > sampled.offsets[np.searchsorted(sampled.onsets, times, "right") - 1]] = np.nan
    return eye, as_label(series["data"].attrs.get("unit"))


def _multi_units(units: h5py.Group) -> np.ndarray:
    """Those that a column of the units table calls so, as spike sorters write it."""
    multi = np.zeros(len(units["id"]), bool)
    for name, column in units.items():
        if plain_name(name) in _QUALITY and h5py.check_string_dtype(column.dtype):
            multi |= [plain_name(text) in ("mu", "mua", "multi", "multiunit") for text in column.asstr()[()]]
    return multi
