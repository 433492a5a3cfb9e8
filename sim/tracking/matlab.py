"""Whisker angles, curvatures and touches in the arrays, structs and cells of a MATLAB file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.files.matlab import open_mat
from sim.files.variables import Variable
from sim.tables import is_left_out, name_key
from sim.tracking.choosing import called, chosen_variables, owner_in
from sim.tracking.names import Meaning, angle_unit_in, curvature_unit_in, meaning_of, whisker_name
from sim.tracking.options import TrackingOptions
from sim.tracking.saved import SavedSeries, SavedTracking, paired
from sim.tracking.table_clock import is_time, ticks_per_second
from sim.whiskers.array import Floats

Matrix = NDArray[Any]
"""``(frame, column)``."""

_RATES = ("framespersecond", "framerate", "fps", "frameratehz")
_LABELS = ("whiskeridentity", "whiskernames", "whiskername", "whiskers", "whisker", "whiskerid", "names", "name")
_WHISKER_TRACKER_SIDES = {1: "R", 2: "L"}
_MOST_WHISKERS = 100
_DEEPEST = 5


class _Contents:
    """Every array of a file by its path. In an array of structs, a path has a value for each element."""

    def __init__(self, variables: Mapping[str, Variable], options: TrackingOptions) -> None:
        self._ignore = options.ignore
        self.found: dict[str, list[Variable]] = {}
        self._add(variables, "")

    def _add(self, variables: Mapping[str, Variable], folder: str) -> None:
        for name, variable in variables.items():
            if is_left_out(name, self._ignore) or is_left_out(folder + name, self._ignore):
                continue
            if variable.members is None:
                self.found.setdefault(folder + name, []).append(variable)
            elif folder.count("/") < _DEEPEST:
                for record in variable.members().ravel(order="F"):
                    self._add(record, f"{folder}{name}/")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of what could be a trace."""
        return {
            path: parts[0].shape if len(parts) == 1 else (len(parts), *parts[0].shape)
            for path, parts in self.found.items()
            if any(len(part.shape) == 2 and part.size > 1 for part in parts)
        }

    def values(self, path: str) -> list[Any]:
        """The arrays or texts at a path, taken out of any cells."""
        return [value for variable in self.found[path] for value in _out_of_cells(variable.load(path))]

    def beside(self, path: str, names: tuple[str, ...]) -> list[Any]:
        """The values of the first of some names that is in the same struct as a path, or in a struct around it."""
        folders = path.split("/")[:-1]
        for depth in range(len(folders), -1, -1):
            here = {
                name_key(each.split("/")[-1]): each for each in self.found if each.split("/")[:-1] == folders[:depth]
            }
            for name in names:
                if name in here and any(variable.size for variable in self.found[here[name]]):
                    return self.values(here[name])
        return []

    def matrices(self, path: str) -> list[Matrix]:
        """Frames run along the longer axis."""
        arrays = self.values(path)
        if not arrays or any(array.dtype.kind not in "biuf" or array.ndim != 2 for array in arrays):
            raise InputError(f"{path} must hold numbers: a vector, a matrix of frames by whiskers, or cells of those.")
        return [array.T if array.shape[1] > array.shape[0] else array for array in arrays]


def _out_of_cells(value: Any) -> Iterator[Any]:
    value = np.asarray(value)
    if value.dtype == object and value.ndim:
        for each in value.ravel(order="F"):
            yield from _out_of_cells(each)
    else:
        yield value


def read_matlab_tracking(path: Path, options: TrackingOptions, prefix: str, stack: ExitStack) -> SavedTracking:
    contents = _Contents(open_mat(path, stack), options)
    shapes = contents.shapes()
    chosen = chosen_variables({name: _meaning(name) for name in shapes}, shapes, options, prefix)
    first = next(iter(chosen))
    labels = [str(value) for value in contents.beside(first, _LABELS) if value.dtype.kind == "U"]
    bouts = {name: _in_bouts(contents.matrices(name), name, labels, options, prefix) for name in chosen}
    lengths = [len(bout) for bout in bouts[first]]
    found: dict[str, dict[str, SavedSeries]] = {}
    for name, (quantity, owner) in chosen.items():
        if [len(bout) for bout in bouts[name]] != lengths:
            raise InputError(f"{name} and {first} differ in their frames. Leave one out with {prefix}ignore=[NAME].")
        title = name.rpartition("/")[2]
        unit = angle_unit_in(title) if quantity == "angle" else curvature_unit_in(title)
        width = bouts[name][0].shape[1]
        own = _labels(contents, first, labels, width, owner)
        for column, label in enumerate(own):
            found.setdefault(quantity, {})[label] = SavedSeries(title, partial(_column, bouts[name], column), unit)

    saved = SavedTracking("a MATLAB file with tracked whiskers", paired(found))
    rates = {
        float(value.flat[0]) for value in contents.beside(first, _RATES) if value.size and value.dtype.kind in "iuf"
    }
    saved.stated_rate = rates.pop() if len(rates) == 1 and 0 < min(rates) < np.inf else None
    saved.times = _times(contents, first, lengths, options, prefix)
    if saved.times is None:
        saved.frame_numbers = np.arange(sum(lengths))
    if saved.times is None and len(lengths) > 1:
        saved.bouts = np.repeat(np.arange(len(lengths)), lengths)
        saved.notes.append(f"Its {len(lengths)} bouts have no clock in common, and are laid end to end, 1 s apart.")
    if first.endswith("Angle") and contents.beside(first, ("splinepoints",)):
        _add_what_whisker_tracker_means(saved, is_head_tracked=bool(contents.beside(first, ("eyenoseaxlen",))))
    return saved


def _meaning(path: str) -> Meaning | None:
    meaning = meaning_of(path.rpartition("/")[2])
    return meaning and Meaning(meaning.quantity, meaning.owner or owner_in(path))


def _column(bouts: list[Matrix], column: int) -> NDArray[Any]:
    return np.concatenate([bout[:, column] for bout in bouts])


def _in_bouts(
    matrices: list[Matrix], name: str, labels: list[str], options: TrackingOptions, prefix: str
) -> list[Matrix]:
    """The chosen bouts. Vectors of one length could be whiskers or bouts, so something must say which."""
    are_vectors = all(matrix.shape[1] <= 1 for matrix in matrices)
    are_named = len(set(labels)) > 1 or len(options.whisker_names) > 1
    if len(matrices) > 1 and are_vectors and len(set(map(len, matrices))) == 1 and options.bout is None:
        if not are_named and len(set(labels)) != 1:
            raise InputError(
                f"{name} holds {len(matrices)} traces of one length. If they are bouts of one whisker, add "
                f"{prefix}bout=all. If they are whiskers, name them, as in '{prefix}whisker_names={{1:C1,2:C2}}'."
            )
        if are_named:
            matrices = [np.hstack(matrices)]
    elif len(matrices) > 1 and are_vectors and are_named and options.bout in (None, "all"):
        raise InputError(f"{name} holds traces of different lengths or bouts, which cannot be several whiskers.")
    elif len(matrices) == 1 and options.bout is not None and not are_named:
        matrices = np.hsplit(matrices[0], matrices[0].shape[1])  # a matrix of frames by trials
    if isinstance(options.bout, int):
        if options.bout > len(matrices):
            raise InputError(f"{prefix}bout is {options.bout}, but {name} holds {len(matrices)}.")
        matrices = [matrices[options.bout - 1]]
    matrices = [matrix for matrix in matrices if matrix.size]
    widths = {matrix.shape[1] for matrix in matrices}
    if len(widths) != 1:
        raise InputError(f"{name} is empty, or its bouts differ in their number of whiskers.")
    if max(widths) > _MOST_WHISKERS:
        raise InputError(f"{name} has {max(widths):,} traces. If they are bouts of one whisker, add {prefix}bout=all.")
    return matrices


def _labels(contents: _Contents, path: str, labels: list[str], width: int, owner: str) -> list[str]:
    """The file's names for the columns, with their sides, or else numbers from 1."""
    if width == 1:
        return [owner or (labels[0] if len(set(labels)) == 1 and whisker_name(labels[0]) else "")]
    sides = [side for value in contents.beside(path, ("whiskerside",)) for side in value.ravel().tolist()]
    if (
        len(sides) == len(labels)
        and set(sides) == set(_WHISKER_TRACKER_SIDES)
        and contents.beside(path, ("splinepoints",))
    ):
        labels = [_WHISKER_TRACKER_SIDES[side] + label for side, label in zip(sides, labels, strict=True)]
    if len(set(labels)) == len(labels) == width and all(labels):
        return labels
    return [f"{owner}{column}" for column in range(1, width + 1)]


def _times(contents: _Contents, first: str, lengths: list[int], options: TrackingOptions, prefix: str) -> Floats | None:
    """The frames' times, if the file has them and they run on through all the bouts."""
    if options.time_variable is None:
        names = [name for name in contents.shapes() if is_time(name.rpartition("/")[2])]
        names = [name for name in names if first.startswith(name.rpartition("/")[0])]
    else:
        names = called(str(options.time_variable), contents.found)
        if len(names) != 1:
            raise InputError(
                f"{prefix}time_variable must name one variable, and {len(names)} are {options.time_variable}."
            )
    for name in names:
        parts = [matrix[:, :1].ravel() for matrix in contents.matrices(name)]
        if isinstance(options.bout, int) and len(parts) >= options.bout > 0 and len(parts) > 1:
            parts = [parts[options.bout - 1]]
        elif len(lengths) == 1 and all(np.array_equal(part, parts[0]) for part in parts):
            parts = parts[:1]
        times = np.concatenate(parts).astype(np.float64)
        restarts = len(lengths) > 1 and len(parts) > 1 and parts[1][:1] <= parts[0][-1:]
        if len(times) == sum(lengths) and not restarts:
            ticks = ticks_per_second(name.rpartition("/")[2])
            if ticks is None and np.median(np.diff(times)) > 0.2:
                raise InputError(
                    f"{name} has no unit, and does not look like seconds. Call it time_s or time_ms, or add "
                    f"'{prefix}ignore=[{name.rpartition('/')[2]}]' and give {prefix}frame_rate."
                )
            return times / (ticks or 1)
        if options.time_variable is not None:
            raise InputError(f"{name} must have a time for each of the {sum(lengths):,} frames, on one clock.")
    return None


def _add_what_whisker_tracker_means(saved: SavedTracking, is_head_tracked: bool) -> None:
    """The conventions of WhiskerTracker, by Knutsen et al. (2005), J Neurophysiol 93: 2294.

    It turns the picture of a tracked head so that 0° is caudal and positive curvature curls backward. It measures in
    pixels, and leaves 0 in a frame that it has not tracked.
    """
    saved.kind = "a MATLAB file from WhiskerTracker"
    for whisker in saved.whiskers:
        read = partial(_zero_as_lost, whisker.angle)
        whisker.angle = SavedSeries(whisker.angle.title, read, "deg", "caudal" if is_head_tracked else None)
        if whisker.curvature is not None:
            sign = "backward" if is_head_tracked else None
            whisker.curvature = replace(whisker.curvature, unit="per_pixel", convention=sign)


def _zero_as_lost(series: SavedSeries) -> Floats:
    values = series.read()
    return np.where(values == 0, np.nan, values)
