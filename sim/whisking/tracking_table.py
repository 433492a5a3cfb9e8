"""Tracked angles and head poses from a table, as a lab saves it."""

from __future__ import annotations

import logging
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sim.checks import number, one_of, positive
from sim.errors import InputError
from sim.tables import InputTable, name_key, read_table
from sim.whiskers.array import Floats, WhiskerArray
from sim.whisking.tracking import MAX_PROTRACTION_DEG, Tracked

log = logging.getLogger(__name__)

HEAD = ("head_x_mm", "head_y_mm", "head_z_mm", "head_yaw_deg", "head_pitch_deg", "head_roll_deg")

ZEROS = {"rest": None, "mean": None, "caudal": 0.0, "lateral": 90.0, "rostral": 180.0}
"""What an angle of 0 can mean and, for a direction, its θ in degrees."""

GAP = 1.75
"""Rows this many usual steps apart have lost one between them."""

_TIME = re.compile(r"(?:time|times|timestamp|t)(s|sec|seconds|ms|msec|milliseconds)?|(seconds|milliseconds|ms)")
_FRAME = re.compile(r"frames?(number|index|no|id)?")
_LIKE_A_WHISKER = re.compile(r"(left|right|l|r)?([a-z]{0,2}\d+|alpha|beta|gamma|delta|[α-ω])(left|right|l|r)?")
_WORDS = {"angle", "angles", "protraction", "theta", "θ", "whisker", "whiskers", "deg", "degrees", "rad", "radians"}


def angles_from_table(
    path: str | Path,
    array: WhiskerArray,
    angle_zero: str | None = None,
    frame_rate: float | None = None,
    max_gap_s: float = 0.0,
) -> Tracked:
    """Tracked angles for an array, from a CSV file with a row for each frame.

    The columns are ``time_s``, ``time_ms`` or ``frame``; ``angle_deg`` for all whiskers, or one for each tracked
    whisker under its name, or ``whisker`` and ``angle_deg``; and any of the `HEAD` columns. Angles grow forward. A
    whisker that was not tracked is protracted by the mean of those on its side.

    Parameters
    ----------
    angle_zero
        What an angle of 0 means: each whisker at ``rest``; pointing ``caudal``, ``lateral`` or ``rostral``; or
        ``mean``, which takes a column's mean for rest. By default rest, but caudal for a column called theta.
    frame_rate
        Frames a second, for a table with no times.
    max_gap_s
        Bridge lost frames that last up to this long. Any other gap is refused.
    """
    return read_angles(path, array, angle_zero, frame_rate, max_gap_s).unbroken()


def read_angles(
    path: str | Path, array: WhiskerArray, angle_zero: str | None, frame_rate: float | None, max_gap_s: float
) -> Tracked:
    """As `angles_from_table`, but a gap is only noted: a session is seldom filmed between its trials."""
    if angle_zero is not None:
        one_of("angle_zero", angle_zero, ZEROS)
    if frame_rate is not None:
        positive("frame_rate", frame_rate)
    number("max_gap_s", max_gap_s, 0)
    table = read_table(path, (), (*HEAD, "whisker"), others=True)
    reader = _Reader(table, array, frame_rate, max_gap_s)
    columns = reader.angle_columns()
    if not columns and not any(name in table for name in HEAD):
        raise InputError(
            f"{path} has no column of angles, only {', '.join(table.cells)}. Name one angle_deg for all whiskers, or "
            f"name each after its whisker, such as {array.names[0]}."
        )
    times = reader.times[columns[0].rows] if columns else reader.times
    protraction = np.transpose([reader.protraction(each, angle_zero, times) for each in columns]) if columns else None
    head = reader.head(columns[0].rows if columns else slice(None))
    return Tracked(
        times, protraction, head, name=f"The rows of {path}", shares=_shares(array, columns), gaps=reader.gaps
    )


@dataclass(frozen=True, eq=False)
class _Column:
    """The angles of some whiskers of the untrimmed array: a column or, in a long table, some of its rows."""

    title: str
    whiskers: list[int]
    rows: Any


class _Reader:
    def __init__(self, table: InputTable, array: WhiskerArray, frame_rate: float | None, max_gap_s: float) -> None:
        self.table, self.array, self.max_gap_s = table, array, max_gap_s
        self.all_rows = np.arange(len(table))
        self.gaps: dict[tuple[float, float], str] = {}
        clocks = {title: found for title in table.cells if (found := _TIME.fullmatch(name_key(title)))}
        frames = [title for title in table.cells if _FRAME.fullmatch(name_key(title))]
        self.bookkeeping = {"", "whisker", *clocks, *frames, *HEAD}
        if len(table) < 2:
            raise InputError(f"{table.path} has one row, and a motion needs at least two.")
        if clocks:
            self.clock, found = next(iter(clocks.items()))
            plural = self.clock.casefold() in ("times", "timestamps", "ts")  # that s is no unit
            unit = "" if plural else found[1] or found[2] or ""
            self.times = _unrounded(np.array(table.numbers(self.clock)) / (1000 if unit.startswith("m") else 1))
            if not unit and len(steps := np.diff(np.unique(self.times))) and np.median(steps) > 0.2:
                raise InputError(f"{table.path}: the column {self.clock} has no unit. Call it time_s or time_ms.")
        elif frame_rate is None:
            raise InputError(
                f"{table.path} has no column time_s or time_ms, only {', '.join(table.cells)}. "
                "Add one, or give the frames a second, as in protocol.frame_rate=500."
            )
        else:
            self.clock = frames[0] if frames else next(iter(table.cells))
            numbers = np.array(table.numbers(self.clock) if frames else self.all_rows)
            self.times = (numbers - numbers.min()) / frame_rate

    def angle_columns(self) -> list[_Column]:
        table, whole, columns = self.table, self.array.whole, []
        for title in table.cells:
            if title in self.bookkeeping:
                continue
            name = "".join(word for word in _words(title) if word not in _WORDS)
            if not name and _words(title):
                columns += self._by_row(title) if "whisker" in table else [_Column(title, [], self.all_rows)]
            elif found := whole.find(title) or whole.find(name) or self._side(name):
                columns.append(_Column(title, found, self.all_rows))
            elif _LIKE_A_WHISKER.fullmatch(name):
                raise InputError(f"{table.path} has a column {title}, but {whole.lacks()}.")
            elif name.startswith("head"):
                raise InputError(f"{table.path} has a column {title}. Those for the head are {', '.join(HEAD)}.")
            else:
                log.warning("%s: the column %s names no whisker, and is not used.", table.path, title)
        for later, column in enumerate(columns):
            for other in columns[:later]:
                if column.whiskers == other.whiskers:
                    raise InputError(f"{table.path}: {other.title} and {column.title} are the same angle. Keep one.")
        return columns

    def _side(self, name: str) -> list[int]:
        side = {"left": -1, "l": -1, "right": 1, "r": 1}.get(name, 0)
        return np.flatnonzero(self.array.whole.sides == side).tolist()

    def _by_row(self, title: str) -> list[_Column]:
        names, columns = np.array(self.table.text("whisker")), []
        for name in dict.fromkeys(names.tolist()):
            rows = np.flatnonzero(names == name)
            if not (found := self.array.whole.find(name)):
                raise self.table.error(rows[0], "whisker", self.array.whole.lacks())
            columns.append(_Column(title, found, rows))
        return columns

    def _values(self, title: str, rows: Any) -> tuple[Any, Floats]:
        """The rows that have a value, and those values. The gaps between them are noted."""
        table, times = self.table, self.times[rows]
        if len(times) < 2:
            raise table.error(rows[0], title, "it is this whisker's only angle")
        if (backward := np.diff(times) <= 0).any():
            raise table.error(rows[backward.argmax() + 1], self.clock, "times must rise from row to row")
        step = float(np.median(np.diff(times)))
        longest = max(GAP * step, self.max_gap_s + 1.25 * step)
        remedy = "fill the gap, or bridge short ones with protocol.max_gap_s"

        def note(before: int, after: int, row: int, column: str, problem: str) -> None:
            span = float(times[before] + step), float(times[after] - step)
            self.gaps.setdefault(span, str(table.error(rows[row], column, problem)))

        for at in np.flatnonzero(np.diff(times) > longest).tolist():
            gap = f"that is {times[at + 1] - times[at]:.4g} s after the last frame, where {step:.4g} s is usual"
            note(at, at + 1, at + 1, self.clock, f"{gap}: {remedy}")
        values = np.array(table.numbers(title, math.nan))[rows]
        known = np.flatnonzero(np.isfinite(values))
        for end in (0, -1):
            if np.isnan(values[end]):
                raise table.error(rows[end], title, "the first and the last frame need a value")
        for at in np.flatnonzero(np.diff(times[known]) > longest).tolist():
            note(known[at], known[at + 1], known[at] + 1, title, remedy)
        return rows[known], values[known]

    def protraction(self, column: _Column, zero: str | None, times: Floats) -> Floats:
        """``(frame,)`` degrees from rest."""
        rows, angles = self._values(column.title, column.rows)
        words, where = set(_words(column.title)), f"{self.table.path}: the angles under {column.title}"
        if words & {"rad", "radians"}:
            angles = np.degrees(angles)
        elif not words & {"deg", "degrees"} and "°" not in column.title and 0 < np.abs(angles).max() <= math.pi:
            log.warning("%s are taken as degrees. If they are radians, end the column's name in _rad.", where)
        meant = zero or ("caudal" if words & {"theta", "θ"} else "rest")
        if (direction := ZEROS[meant]) is not None:
            resting = self.array.whole.resting_angles[column.whiskers] if column.whiskers else self.array.resting_angles
            angles = angles + direction - np.degrees(resting[:, 0].mean())
        elif meant == "mean":
            angles = angles - angles.mean()
        remedy = f"say what 0 means in this table with protocol.angle_zero={'|'.join(ZEROS)}; it is now {meant}"
        if (beyond := np.abs(angles) > MAX_PROTRACTION_DEG).any():
            at = beyond.argmax()
            problem = f"that is {angles[at]:.0f}° from rest, and the limit is ±{MAX_PROTRACTION_DEG:g}°"
            raise self.table.error(rows[at], column.title, f"{problem}. Mend it, or {remedy}")
        if zero is None and abs(angles.mean()) > MAX_PROTRACTION_DEG / 2:
            raise InputError(f"{where} lie {angles.mean():.0f}° from rest on average, so {remedy}.")
        own = self.times[rows]
        if own[0] > times[0] or own[-1] < times[-1]:
            raise self.table.error(
                rows[0 if own[0] > times[0] else -1], self.clock, "other whiskers are tracked longer"
            )
        return np.interp(times, own, angles)

    def head(self, rows: Any) -> Floats | None:
        if not any(title in self.table for title in HEAD):
            return None
        rows = self.all_rows[rows]
        head = np.zeros((len(rows), len(HEAD)))
        for axis, title in enumerate(HEAD):
            if title in self.table:
                known, values = self._values(title, rows)
                values = np.unwrap(values, period=360) if title.endswith("deg") else values
                head[:, axis] = np.interp(self.times[rows], self.times[known], values)
        return head


def _words(title: str) -> list[str]:
    """In lower case. MATLAB joins them as in C2Angle."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", title).casefold())


def _unrounded(times: Floats) -> Floats:
    """Evenly spaced times for frames whose own were rounded, as 300 a second are to 0, 3, 7 and 10 ms.

    Taken at its word, such a clock shakes the whiskers harder than whisking does.
    """
    frames, places = np.unique(times, return_inverse=True)
    if len(frames) < 3:
        return times
    for run in np.split(frames, np.flatnonzero(np.diff(frames) > GAP * np.median(np.diff(frames))) + 1):
        steps, even = np.diff(run), np.linspace(run[0], run[-1], len(run))
        if len(steps) and (tick := np.ptp(steps)) > 0:
            is_last_digit = math.isclose(tick, 10.0 ** round(math.log10(tick)), rel_tol=0.01)
            if is_last_digit and steps.min() > 1.99 * tick and np.abs(run - even).max() <= tick:
                run[:] = even
    return frames[places]


def _shares(array: WhiskerArray, columns: list[_Column]) -> Floats | None:
    """``(column, whisker)``. A whisker takes its most particular column, or else the mean on its side."""
    if len(columns) <= 1:
        return None
    whole = array.whole
    weights = np.zeros((len(columns), len(array)))
    for w, name in enumerate(array.names):
        place = whole.names.index(name)
        own = [c for c, column in enumerate(columns) if place in column.whiskers or not column.whiskers]
        own = sorted(own, key=lambda c: len(columns[c].whiskers) or math.inf)[:1]
        beside = [c for c, column in enumerate(columns) if whole.sides[place] in whole.sides[column.whiskers]]
        chosen = own or beside or list(range(len(columns)))
        weights[chosen, w] = 1 / len(chosen)
    return weights
