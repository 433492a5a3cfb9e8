"""What a table seems to be, and what is read from it, in a few lines for ``whisker-inspect``."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sim.errors import InputError, UnknownWhiskerError
from sim.protocols.trial_columns import TrialColumns
from sim.protocols.trial_table import COLUMNS as TRIAL_COLUMNS
from sim.protocols.trial_table import NOTHING, trials_from_table
from sim.tables import InputTable, name_key, read_table, top_rows
from sim.tables.names import some_names
from sim.tracking.angle_table import AngleReader, read_tracking_table
from sim.tracking.table_clock import is_time
from sim.tracking.table_columns import HEAD, POINTS, holds_points, is_angle, is_renamed_angle
from sim.whiskers.array import WhiskerArray
from sim.whiskers.array_table import COLUMNS, array_from_table
from sim.whiskers.mechanics_file import read_mechanics_file
from sim.whiskers.mouse import mouse_array
from sim.whiskers.rat import rat_array

KINDS = {
    "tracking": "a table of tracked angles or head poses, for protocol.angles=FILE",
    "points": "a table of tracked points",
    "trials": "a table of trials, for protocol.table=FILE",
    "array": "a table of whiskers, for array=table array.path=FILE",
    "measurements": "a table of whiskers' ringing, for task=calibrate task.measurements=FILE",
    "mechanics": "a mechanics file, for mechanics=file mechanics.path=FILE",
    "index": "an index of meshes, for objects=meshes objects.index=FILE",
    "other": "a table, but not of tracked angles, trials, whiskers or their ringing",
    "unknown": "no table that can be read as it is",
}


@dataclass(frozen=True)
class TableSummary:
    """One of the `KINDS`, the ``lines`` to print, and any ``problem`` that keeps it from being read.

    ``array_options`` are those that choose the built-in array with the table's whiskers, if it is not the default.
    """

    kind: str
    lines: tuple[str, ...]
    problem: str | None = None
    array_options: dict[str, str] = field(default_factory=dict)


_BUILT_IN: tuple[tuple[Callable[[], WhiskerArray], dict[str, str]], ...] = (
    (rat_array, {}),
    (mouse_array, {"array": "mouse"}),
    (lambda: rat_array("both"), {"array.side": "both"}),
    (lambda: mouse_array("both"), {"array": "mouse", "array.side": "both"}),
)


@dataclass
class _Request:
    """A table, and how the user wants it read. ``array_options`` is set once an array is found to fit it."""

    path: Path
    array: WhiskerArray | None
    options: dict[str, Any]
    array_options: dict[str, str] = field(default_factory=dict)

    def with_first_array_that_fits(self, read: Callable[[WhiskerArray], Any]) -> Any:
        """What is read with the given array or, with none, the first built-in one that has the table's whiskers."""
        if self.array is not None:
            return read(self.array)
        errors = []
        for make, options in _BUILT_IN:
            try:
                result = read(make())
            except InputError as error:
                errors.append(error)
            else:
                self.array_options = options
                return result
        raise next((error for error in errors if not isinstance(error, UnknownWhiskerError)), errors[0])


def describe_table(path: str | Path, array: WhiskerArray | None = None, **options: Any) -> TableSummary:
    """Read a table as a simulation would, and say what was found. A refusal becomes the last line.

    Whiskers' names are those of ``array``, or else of the rat or the mouse. ``options`` are those of
    `angles_from_table`, of which ``ignore`` serves every kind of table.
    """
    path, kind = Path(str(path)).expanduser(), "unknown"
    lines: list[str] = []
    problem = None
    request = _Request(path, array, options)
    try:
        kind = kind_of_table(path, array, options)
        for line in _DESCRIBERS[kind](request):
            lines.append(line)  # one at a time, so that those before a refusal are kept
    except InputError as error:
        problem = str(error)
        lines.append(f"Not read: {problem}")
    return TableSummary(kind, (f"{path.name} seems to be {KINDS[kind]}.", *lines), problem, request.array_options)


def kind_of_table(path: Path, array: WhiskerArray | None, options: dict[str, Any]) -> str:
    """Which of the `KINDS` its first rows suggest. Raises `InputError` if they cannot be read."""
    if path.suffix.lower() == ".json":
        read_mechanics_file(path)
        return "mechanics"
    rows = top_rows(path, ignore=options.get("ignore"), sheet=options.get("sheet"))
    if holds_points(rows):
        return "points"
    arrays = [rat_array("both"), array.whole if array else mouse_array("both")]
    for row in rows:
        keys = set(map(name_key, row))
        if {"stimulus", "mesh"} <= keys:
            return "trials"
        if 2 * len(keys.intersection(map(name_key, COLUMNS))) > len(COLUMNS):
            return "array"
        if {"name", "frequencyhz"} <= keys:
            return "measurements"
        if {"path", "category"} <= keys:
            return "index"
    titles = _header(rows)
    has_head = any(name_key(title) in map(name_key, HEAD) for title in titles)
    has_angles = any(is_angle(title, each) for each in arrays for title in titles if name_key(title) != "whisker")
    has_angles |= any(is_renamed_angle(title, arrays[1]) for title in titles)
    is_meant = any(options.get(name) for name in ("whisker_names", "angle_unit", "angle_zero"))
    return "tracking" if has_head or has_angles or is_meant else "other"


def _header(rows: list[list[str]]) -> list[str]:
    """The cells above the first row that begins with a number. A header is among them."""
    above: list[str] = []
    for row in rows:
        if above and row[0].lstrip("-+.")[:1].isdecimal():
            return above
        above += row
    return rows[0] if rows else []


def _plain_table(path: Path, options: dict[str, Any]) -> InputTable:
    return read_table(path, others=True, ignore=options.get("ignore"), sheet=options.get("sheet"), is_title=is_time)


def _contents(table: InputTable) -> Iterator[str]:
    yield f"Rows: {len(table):,}. Columns: {some_names([*table.cells, *table.unread])}."
    if table.above:
        yield f"Above the header, and not used: {some_names(table.above)}."
    if table.empty_lines:
        yield f"Empty rows: {len(table.empty_lines):,}, the first on line {table.empty_lines[0]}."
    if table.ignored:
        yield f"Ignored: {some_names(table.ignored)}."


def _unused(table: InputTable, used: list[str] | None = None) -> str:
    return f"Not used: {some_names(table.unused(used)) or 'nothing'}."


def _tracking(given: _Request) -> Iterator[str]:
    table = read_tracking_table(given.path, given.options.get("ignore"), given.options.get("sheet"), "protocol.ignore")
    yield from _contents(table)
    settings = given.options.get("frame_rate"), given.options.get("whisker_names")
    reader = given.with_first_array_that_fits(lambda candidate: AngleReader(table, candidate, *settings))
    yield _unused(table, reader.used)
    tracked = reader.tracked(
        given.options.get("angle_zero"), given.options.get("angle_unit"), given.options.get("max_gap_s") or 0.0
    )
    times, clock = tracked.times, reader.clock.title
    source = "the rows' positions" if clock is None else clock or "the first column"
    rate = 1 / np.median(np.diff(times))
    yield f"Clock: {source}, with {len(times):,} frames from {times[0]:g} to {times[-1]:g} s, at {rate:.4g} a second."
    if tracked.protraction_deg is not None:
        names = reader.array.whole.names
        owners = ("+".join(names[w] for w in column.whiskers) or "all alike" for column in reader.columns)
        low, high = tracked.protraction_deg.min(), tracked.protraction_deg.max()
        span = f"{low:.3g}° to {high:.3g}° from rest"
        yield f"Whiskers of the array '{reader.array.name}': {some_names(owners)}, at {span}."
    if tracked.head is not None:
        yield f"Head: {', '.join(title for title in HEAD if title in table)}."
    if tracked.gaps:
        yield f"Gaps, which no simulation may span: {len(tracked.gaps):,}. The first: {tracked.gaps[min(tracked.gaps)]}"


def _points(given: _Request) -> Iterator[str]:
    rows = top_rows(given.path, ignore=given.options.get("ignore"), sheet=given.options.get("sheet"))
    parts = next((row[1:] for row in rows if name_key(row[0]) == "bodyparts"), rows[0])
    yield f"Body parts: {some_names(dict.fromkeys(parts))}."
    raise InputError(f"{given.path} {POINTS}")


def _trials(given: _Request) -> Iterator[str]:
    columns = TrialColumns.read(given.path, TRIAL_COLUMNS, given.options.get("ignore"))
    table = columns.table
    yield from _contents(table)
    yield f"Further columns, which stay with each trial: {some_names(columns.further) or 'none'}."
    trials = given.with_first_array_that_fits(
        lambda candidate: trials_from_table(given.path, candidate, ignore=table.ignore)
    )
    stimuli, classes = {trial.stimulus for trial in trials}, {trial.category for trial in trials}
    splits = ", ".join(f"{count:,} in {split}" for split, count in Counter(trial.split for trial in trials).items())
    yield f"Trials: {len(trials):,} ({splits}). Stimuli: {len(stimuli):,}. Classes: {len(classes):,}."
    meshes = dict.fromkeys(Path(trial.placement.mesh).name for trial in trials if trial.placement.mesh != NOTHING)
    yield f"Objects: {some_names(meshes) or 'none'}."


def _array(given: _Request) -> Iterator[str]:
    chosen: dict[str, Any] = {"ignore": given.options.get("ignore"), "sheet": given.options.get("sheet")}
    table = read_table(given.path, COLUMNS, ("tip_radius_mm",), **chosen)
    yield from _contents(table)
    yield _unused(table)
    own = array_from_table(given.path, **chosen)
    yield f"Whiskers: {some_names(own.names)}, from {own.length.min():.3g} to {own.length.max():.3g} mm long."


def _measurements(given: _Request) -> Iterator[str]:
    chosen: dict[str, Any] = {"ignore": given.options.get("ignore"), "sheet": given.options.get("sheet")}
    table = read_table(given.path, ("name", "frequency_hz"), ("damping_ratio",), **chosen)
    yield from _contents(table)
    yield _unused(table)
    frequencies = table.floats("frequency_hz")
    yield f"Whiskers: {some_names(table.text('name'))}, from {frequencies.min():g} to {frequencies.max():g} Hz."


def _mechanics(given: _Request) -> Iterator[str]:
    made_for, mechanics = read_mechanics_file(given.path)
    links = sum(map(len, mechanics.chains))
    yield f"Made for the array '{made_for.name}': {some_names(made_for.names)}, with {links:,} links in all."


def _other(given: _Request) -> Iterator[str]:
    yield from _contents(_plain_table(given.path, given.options))


_DESCRIBERS = {
    "tracking": _tracking,
    "points": _points,
    "trials": _trials,
    "array": _array,
    "measurements": _measurements,
    "mechanics": _mechanics,
    "index": _other,
    "other": _other,
}
