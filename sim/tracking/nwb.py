"""Whisker angles, curvatures and touches among the behaviour series of an NWB file."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import h5py
import numpy as np

from sim.errors import InputError
from sim.files.hdf5 import check_written
from sim.files.nwb import is_series, series_times
from sim.files.variables import check_size
from sim.tables import is_left_out, name_key, name_words
from sim.tables.names import some_names
from sim.tracking.choosing import chosen_variables, owner_in
from sim.tracking.names import Meaning, angle_unit_in, curvature_unit_in, meaning_of, sign_in, zero_in
from sim.tracking.options import TrackingOptions
from sim.tracking.saved import SavedSeries, SavedTracking, paired
from sim.whiskers.array import Floats
from sim.whisking.frames import check_frames

_MOST_COLUMNS = 100


@dataclass(frozen=True)
class _Series:
    """A time series, or several that each hold one trial of it, in order of time."""

    pieces: list[h5py.Group]

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(len(piece["data"]) for piece in self.pieces), *self.pieces[0]["data"].shape[1:]

    @property
    def unit(self) -> str:
        return _text(self.pieces[0]["data"].attrs.get("unit", ""))

    @property
    def description(self) -> str:
        first = self.pieces[0]
        frame = first["reference_frame"][()] if "reference_frame" in first else ""
        return " ".join(map(_text, (first.attrs.get("description", ""), first.attrs.get("comments", ""), frame)))

    def times(self) -> Floats:
        check_frames(self.shape[0])
        check_frames(sum(piece["timestamps"].size for piece in self.pieces if "timestamps" in piece))
        times = np.concatenate([series_times(piece) for piece in self.pieces])
        if len(times) != self.shape[0]:
            raise InputError(f"{self.pieces[0].name} has {self.shape[0]:,} values, but {len(times):,} timestamps.")
        return times

    def values(self, column: int | None = None) -> Floats:
        check_size(self.pieces[0].name, self.shape, 8)
        parts = []
        for piece in self.pieces:
            data = piece["data"]
            check_written(data)
            stored = (data[()].reshape(-1) if column is None else data[:, column]).astype(np.float64, copy=False)
            stored *= data.attrs.get("conversion", 1.0)
            stored += data.attrs.get("offset", 0.0)
            parts.append(stored)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def read_nwb_series(file: h5py.File, options: TrackingOptions, prefix: str) -> SavedTracking:
    stored = _all_series(file, options)
    meanings = {name: _meaning(name, series) for name, series in stored.items()}
    chosen = chosen_variables(meanings, {name: series.shape for name, series in stored.items()}, options, prefix)
    first = next(name for name, meaning in chosen.items() if meaning.quantity == "angle")
    times = stored[first].times()
    found: dict[str, dict[str, SavedSeries]] = {}
    for name, (quantity, owner) in chosen.items():
        series = stored[name]
        _check_clock(series, times, f"{name} and {first} do not have the same times", prefix)
        columns = series.shape[1] if len(series.shape) == 2 else 1
        for column, label in enumerate(_column_labels(series, columns) if columns > 1 else [owner]):
            read = partial(series.values, column if columns > 1 else None)
            if quantity == "angle":
                unit = angle_unit_in(series.unit) or angle_unit_in(name.rpartition("/")[2])
                facts = unit, zero_in(series.description)
            else:
                facts = curvature_unit_in(series.unit), sign_in(series.description)
            found.setdefault(quantity, {})[label] = SavedSeries(name.rpartition("/")[2], read, *facts)
    if "touch" not in found:
        found["touch"] = _touches_from_edges(stored, times, prefix)
    return SavedTracking("an NWB file with tracked whiskers", paired(found), times)


def _text(value: Any) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def _span(series: h5py.Group) -> tuple[float, float]:
    if "timestamps" in series:
        return series["timestamps"][0], series["timestamps"][-1]
    start = series["starting_time"]
    return start[()], start[()] + (len(series["data"]) - 1) / start.attrs["rate"]


def _all_series(file: h5py.File, options: TrackingOptions) -> dict[str, _Series]:
    """The series of numbers by their paths. Those such as position_0 and position_1 are one if they run in turn."""
    numbered: dict[str, dict[str, h5py.Group]] = {}

    def visit(_: str, node: Any) -> None:
        if not is_series(node):
            return
        data, path = node.get("data"), node.name.strip("/")
        if not isinstance(data, h5py.Dataset) or data.dtype.kind not in "biuf" or not data.size:
            return
        is_trace = data.ndim == 1 or (data.ndim == 2 and data.shape[1] <= _MOST_COLUMNS)
        if is_trace and not any(is_left_out(name, options.ignore) for name in (path, path.rpartition("/")[2])):
            numbered.setdefault(re.sub(r"_\d+$", "", path), {})[path] = node

    for top in ("processing", "acquisition"):
        if top in file:
            file[top].visititems(visit)
    stored = {}
    for stem, members in numbered.items():
        pieces = sorted(members.values(), key=_span)
        if len(pieces) > 1 and all(_span(one)[1] < _span(other)[0] for one, other in pairwise(pieces)):
            stored[stem] = _Series(pieces)
        else:
            stored |= {path: _Series([node]) for path, node in members.items()}
    return stored


def _meaning(path: str, series: _Series) -> Meaning | None:
    """The O'Connor lab calls the angle position, which its unit tells from a place."""
    name = path.rpartition("/")[2]
    if "position" in name_words(name) and angle_unit_in(series.unit):
        name = re.sub("position", "Angle", name, flags=re.IGNORECASE)
    meaning = meaning_of(name)
    return meaning and Meaning(meaning.quantity, meaning.owner or owner_in(path))


def _column_labels(series: _Series, count: int) -> list[str]:
    """The whiskers that the description lists, if it lists one for each column, and otherwise numbers from 0."""
    listed = re.findall(r"\b[LR]?[A-E]\d\b", series.description)
    return listed if len(listed) == len(set(listed)) == count else [str(column) for column in range(count)]


def _check_clock(series: _Series, times: Floats, problem: str, prefix: str) -> None:
    own = series.times()
    if len(own) != len(times) or np.abs(own - times).max() > np.ptp(times[:2]) / 2:
        raise InputError(f"{problem}. Leave one out with {prefix}ignore=[NAME].")


def _touches_from_edges(stored: dict[str, _Series], times: Floats, prefix: str) -> dict[str, SavedSeries]:
    """The Hires lab marks the first and the last frame of each touch, in two series."""
    by_key = {(path.rpartition("/")[0], name_key(path.rpartition("/")[2])): path for path in stored}
    touches = {}
    for (folder, key), path in by_key.items():
        if key == "touchonset" and (folder, "touchoffset") in by_key:
            edges = stored[path], stored[by_key[folder, "touchoffset"]]
            for series in edges:
                _check_clock(series, times, f"{some_names([path])} and the angles do not have the same times", prefix)
            touches[owner_in(path)] = SavedSeries("touch_onset to touch_offset", partial(_between_edges, *edges))
    return touches


def _between_edges(onsets: _Series, offsets: _Series) -> Floats:
    frames = np.arange(onsets.shape[0])
    began, ended = (np.maximum.accumulate(np.where(edge.values() > 0, frames, -1)) for edge in (onsets, offsets))
    return ((began >= 0) & (began > np.append(-1, ended[:-1]))).astype(np.float64)
