"""Angles, curvatures and touches from a table, for any whiskers. `angle_table` reads one for a given array."""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path

import numpy as np

from sim.errors import InputError
from sim.tables import InputTable, name_words
from sim.tables.columns import Rows
from sim.tables.names import some_names
from sim.tracking.angle_table import read_tracking_table
from sim.tracking.names import (
    Meaning,
    angle_unit_in,
    curvature_unit_in,
    is_of_a_whisker,
    label_key,
    meaning_of,
    zero_in_title,
)
from sim.tracking.options import TrackingOptions
from sim.tracking.saved import SavedSeries, SavedTracking, paired
from sim.tracking.table_clock import is_time, read_clock
from sim.tracking.table_columns import HEAD, whisker_column
from sim.whiskers.array import Floats


def read_table_of_traces(path: Path, options: TrackingOptions, prefix: str) -> SavedTracking:
    table = read_tracking_table(path, options.ignore, None, f"{prefix}ignore")
    by_row = whisker_column(table)
    titles = [title for title in table.cells if title not in (by_row, *HEAD) and not is_time(title)]
    of_each = {title: _meaning(title, options) for title in titles}
    meanings = {title: meaning for title, meaning in of_each.items() if meaning is not None}
    if not any(meaning.quantity == "angle" for meaning in meanings.values()):
        raise InputError(
            f"{path} has no column of angles, only {some_names(table.cells)}. Name each after its whisker, such as "
            f"C2_deg, or say which it is with '{prefix}whisker_names={{TITLE:C2}}'."
        )
    owners: dict[str, Rows | None] = {"": None}
    if by_row is not None:
        codes, names = table.labels(by_row)
        owners = {name: np.flatnonzero(codes == code) for code, name in enumerate(names)}
    table, row_times, clock_titles = _times(
        table, [title for title in titles if title not in meanings], owners, options
    )
    used = [*clock_titles, *meanings, *HEAD, by_row or ""]
    table.refuse_unused(used, "If a column tells whiskers apart, call it whisker.")
    for rows in owners.values():
        _check_rising(table, row_times, rows)

    times = row_times if by_row is None else np.unique(row_times)
    places = None if by_row is None else np.searchsorted(times, row_times)
    columns = _NumberColumns(table.without(set(table.cells) - {*meanings, *HEAD}), places, len(times))
    found: dict[str, dict[str, SavedSeries]] = {}
    for title, (quantity, owner) in meanings.items():
        for label, rows in owners.items():
            series = _series(title, quantity, columns, rows)
            other = found.setdefault(quantity, {}).setdefault(label or owner, series)
            if other is not series:
                raise InputError(f"{path}: {other.title} and {title} are the same {quantity}. Keep one.")
    head = None
    if any(title in table for title in HEAD):
        rows = next(iter(owners.values()))
        head = np.column_stack(
            [columns.read(title, rows) if title in table else np.zeros(len(times)) for title in HEAD]
        )
        for angles in head.T[3:]:
            angles[~np.isnan(angles)] = np.unwrap(angles[~np.isnan(angles)], period=360)
    return SavedTracking("a table of tracked angles", paired(found), times, head=head)


def _meaning(title: str, options: TrackingOptions) -> Meaning | None:
    given = {"angle": options.angle_variable, "curvature": options.curvature_variable, "touch": options.touch_variable}
    for quantity, name in given.items():
        if name is not None and label_key(str(name)) == label_key(title):
            return Meaning(quantity, "")
    meaning = meaning_of(title)
    if meaning is not None and is_of_a_whisker(meaning.owner, options.whisker_names):
        return meaning
    return Meaning("angle", title) if label_key(title) in map(label_key, options.whisker_names) else None


def _times(
    table: InputTable, spare: list[str], owners: dict[str, Rows | None], options: TrackingOptions
) -> tuple[InputTable, Floats, tuple[str, ...]]:
    """The table with any empty rows that are lost frames, each row's time, and the columns that tell the time."""
    first = next(iter(owners.values()))
    others = table.without(title for title in table.cells if title not in spare)
    counters = (others if first is None else others.select(first)).frame_counters()
    clock = read_clock(
        table, counters, options.frame_rate, np.arange(len(table), dtype=np.int32) if first is None else first
    )
    if clock is not None:
        return table, clock.times, clock.columns
    if first is not None:
        raise InputError(f"{table.path} has a row for each whisker and frame, so it needs a column frame or time_s.")
    assert options.frame_rate is not None
    table = table.rows_as_frames()
    return table, np.arange(len(table)) / options.frame_rate, ()


def _check_rising(table: InputTable, times: Floats, rows: Rows | None) -> None:
    own = times if rows is None else times[rows]
    falls = np.flatnonzero(own[1:] <= own[:-1]) + 1
    if len(falls):
        line = table.lines[int(falls[0] if rows is None else rows[falls[0]])]
        raise InputError(
            f"{table.path}, line {line}: times must rise from row to row. If each row is of one whisker, name it in a "
            "column whisker."
        )


def _series(title: str, quantity: str, columns: _NumberColumns, rows: Rows | None) -> SavedSeries:
    read = partial(columns.read, title, rows, quantity == "touch")
    if quantity == "angle":
        return SavedSeries(title, read, angle_unit_in(title), zero_in_title(title))
    is_ours = name_words(title)[-3:] == ["curvature", "per", "mm"]  # the manual defines this title, and its sign
    return SavedSeries(title, read, curvature_unit_in(title), "forward" if is_ours else None)


class _NumberColumns:
    """A table's columns as numbers. A long session is mostly text, so each column is let go of once it is read."""

    def __init__(self, table: InputTable, places: Rows | None, frames: int) -> None:
        self._table, self._places, self._frames = table, places, frames
        self._latest: dict[str, Floats] = {}

    def read(self, title: str, rows: Rows | None, is_flag: bool = False) -> Floats:
        if title not in self._latest:
            self._latest = {title: self._flags(title) if is_flag else self._table.floats(title, math.nan)}
        if rows is None or self._places is None:
            self._table = self._table.without([title])
            return self._latest.pop(title)
        values = np.full(self._frames, np.nan)
        values[self._places[rows]] = self._latest[title][rows]
        return values

    def _flags(self, title: str) -> Floats:
        codes, names = self._table.labels(title, "")
        words = {"true": 1.0, "false": 0.0, "": math.nan}
        if not all(name.casefold() in words for name in names):
            return self._table.floats(title, math.nan)
        return np.array([words[name.casefold()] for name in names])[codes]
