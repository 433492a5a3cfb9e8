"""Tracked angles and head poses from a table, as a lab saves it."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sim.checks import number, one_of, positive
from sim.errors import InputError
from sim.tables import Ignore, InputTable, name_key, read_table, top_rows
from sim.tables.columns import Rows
from sim.tables.names import some_names
from sim.tracking.lenient_table import part_once_used
from sim.tracking.names import angle_unit_in, zero_in_title
from sim.tracking.options import ANGLE_UNITS, ZEROS, checked_whisker_names
from sim.tracking.table_clock import TrackingClock, is_time, read_clock
from sim.tracking.table_columns import (
    HEAD,
    POINTS,
    AngleColumn,
    angle_columns,
    has_points,
    is_curvature_or_touch,
    is_pose_header,
    whisker_column,
    whisker_shares,
)
from sim.whiskers.array import Floats, WhiskerArray
from sim.whisking.cleaning import FEWEST_FRAMES, GLITCH_S
from sim.whisking.frames import GAP
from sim.whisking.tracking import MAX_PROTRACTION_DEG, Tracked

log = logging.getLogger(__name__)

_BRIDGE = "fill the gap, or bridge short ones with protocol.max_gap_s"


def angles_from_table(
    path: str | Path,
    array: WhiskerArray,
    angle_zero: str | None = None,
    frame_rate: float | None = None,
    max_gap_s: float = 0.0,
    *,
    angle_unit: str | None = None,
    whisker_names: Mapping[Any, str] | None = None,
    ignore: Ignore = (),
    sheet: str | None = None,
    smooth_hz: float | str = "auto",
    glitch_s: float = GLITCH_S,
) -> Tracked:
    """Read tracked whisker angles and head poses from a CSV file or an Excel workbook.

    The table has a row for each frame, with ``time_s``, ``time_ms`` or the frame's number. Its angles are under
    ``angle_deg`` for all whiskers alike, or under the name of each tracked whisker. It may instead have a row for each
    whisker and frame, with the columns ``whisker`` and ``angle_deg``. Angles grow forward. A whisker that was not
    tracked is protracted by the mean of those on its side.

    Parameters
    ----------
    path
        The table.
    array
        The whiskers that the angles will move.
    angle_zero
        What an angle of 0 means: each whisker at ``rest``; pointing ``caudal``, ``lateral`` or ``rostral``; or
        ``mean``, which takes a column's mean for rest. By default rest, but caudal for a column called theta.
    frame_rate
        Frames a second, for a table with no times.
    max_gap_s
        Bridge lost frames that last up to this many seconds. Any other gap is refused.
    angle_unit
        ``deg`` or ``rad``, for columns whose titles name no unit. By default they are in degrees, and are refused if
        they are all small enough to be radians.
    whisker_names
        The array's name for each whisker that the table numbers or calls otherwise, such as ``{0: "C1", 1: "C2"}``.
    ignore
        Names or patterns of columns and sheets to leave out. Any other column that is not used is refused.
    sheet
        The sheet to read, where a workbook has several.
    smooth_hz, glitch_s
        How a simulation cleans the angles, as in `sim.TrackingOptions`. With both 0 it takes them as they are.

    Returns
    -------
    Tracked
        The times in s, and the protraction from rest in degrees, for ``sim.whisk(angles=...)``.

    Notes
    -----
    The columns ``left`` and ``right`` move a whole side, and a title that ends in ``_rad`` is in radians. A simulation
    begins at time 0 if that was filmed, and else at the first row. A cubic spline joins the frames, and times that were
    rounded, such as 0, 3, 7 and 10 ms, are spaced evenly again.

    ``head_x_mm``, ``head_y_mm`` and ``head_z_mm`` place the head's origin in the room. ``head_yaw_deg`` turns it to the
    left, ``head_pitch_deg`` nose up and ``head_roll_deg`` right side down. Objects are placed relative to the head at
    time 0. With these columns alone, the whiskers follow the usual sinusoid.

    Numbers that a frame counter skips are lost frames. So is a row of empty cells, if only its position gives a row its
    time. An angle more than 90° from rest is refused, as is a counter that skips where the times do not.

    Examples
    --------
    >>> import pathlib, sim
    >>> _ = pathlib.Path("angles.csv").write_text("frame,C2_deg,likelihood\\n0,-5,1\\n1,0,1\\n2,10,1\\n")
    >>> tracked = sim.angles_from_table("angles.csv", sim.mouse_array(), frame_rate=500, ignore=["likelihood"])
    >>> tracked.times.tolist(), tracked.protraction_deg[:, 0].tolist()
    ([0.0, 0.002, 0.004], [-5.0, 0.0, 10.0])
    """
    options: dict[str, Any] = {"angle_unit": angle_unit, "whisker_names": whisker_names, "sheet": sheet}
    tracked = read_angles(path, array, angle_zero, frame_rate, max_gap_s, ignore=ignore, option="ignore", **options)
    return replace(tracked.unbroken(), smooth_hz=smooth_hz, glitch_s=glitch_s)


def read_angles(
    path: str | Path,
    array: WhiskerArray,
    angle_zero: str | None = None,
    frame_rate: float | None = None,
    max_gap_s: float = 0.0,
    *,
    angle_unit: str | None = None,
    whisker_names: Mapping[Any, str] | None = None,
    ignore: Ignore = (),
    sheet: str | None = None,
    option: str = "protocol.ignore",
) -> Tracked:
    """As `angles_from_table`, but a gap is only noted: a session is seldom filmed between its trials."""
    # No name here keeps the table, so that the reader can let go of each column's text once it has the numbers.
    reader = AngleReader(read_tracking_table(path, ignore, sheet, option), array, frame_rate, whisker_names)
    return reader.tracked(angle_zero, angle_unit, max_gap_s)


def read_angles_leniently(
    path: str | Path, array: WhiskerArray, angle_zero: str | None, frame_rate: float | None, max_gap_s: float
) -> Tracked:
    """As `read_angles` of release 0.1, which cleaned nothing, took bare angles for degrees, and put times first."""
    table = part_once_used(read_tracking_table(path, "*", None, "protocol.ignore"), array)
    has_times = any(map(is_time, table.cells))
    reader = AngleReader(table, array, None if has_times else frame_rate, None)
    return replace(reader.tracked(angle_zero, "deg", max_gap_s, checks_zero=False), smooth_hz=0, glitch_s=0)


def read_tracking_table(path: str | Path, ignore: Ignore, sheet: str | None, option: str) -> InputTable:
    try:
        return read_table(path, (), HEAD, others=True, ignore=ignore, option=option, sheet=sheet, is_title=is_time)
    except InputError:
        if is_pose_header(top_rows(path, ignore=ignore, option=option, sheet=sheet)):
            raise InputError(f"{path} {POINTS}") from None
        raise


class AngleReader:
    """Works out what each column of a tracking table is. `tracked` then reads their values, and can be called once."""

    def __init__(
        self, table: InputTable, array: WhiskerArray, frame_rate: float | None, whisker_names: Mapping[Any, str] | None
    ) -> None:
        if frame_rate is not None:
            positive("frame_rate", frame_rate)
        self.table, self.array = table, array
        self.max_gap_s = 0.0
        self.gaps: dict[tuple[float, float], str] = {}
        self.by_row = whisker_column(table)
        titles = [title for title in table.cells if title not in (self.by_row, *HEAD) and not is_time(title)]
        results = [title for title in titles if is_curvature_or_touch(title, array.whole)]
        titles = [title for title in titles if title not in results]
        self.columns = angle_columns(table, titles, array.whole, checked_whisker_names(whisker_names))
        used = [column.title for column in self.columns] + [title for title in HEAD if title in table]
        if not used and has_points(titles):
            raise InputError(f"{table.path} {POINTS}")
        if not used:
            raise InputError(
                f"{table.path} has no column of angles, only {some_names(table.cells)}. Name one angle_deg for all "
                f"whiskers, or name each after its whisker, such as {array.names[0]}."
            )
        if len(table) < 2:
            raise InputError(f"{table.path} has one row, and a motion needs at least two.")
        if self.by_row is not None and any(column.rows is not None for column in self.columns):
            used.append(self.by_row)
        self.clock = self._clock([title for title in titles if title not in used], frame_rate)
        self.used = [*self.clock.columns, *dict.fromkeys(used)]
        table.refuse_unused([*self.used, *results], "If a column tells whiskers apart, call it whisker.")
        self.table = self.table.without(results)

    def _clock(self, spare: list[str], frame_rate: float | None) -> TrackingClock:
        """``spare`` are the columns that could count the frames."""
        table, rows = self.table, self._rows(self.columns[0] if self.columns else None)
        others = table.without(title for title in table.cells if title not in spare)
        counters = (others if len(rows) == len(table) else others.select(rows)).frame_counters()
        clock = read_clock(table, counters, frame_rate, rows)
        if clock is not None:
            return clock
        if len(rows) < len(table):
            raise InputError(f"{table.path} has rows for several whiskers, so it needs a column frame or time_s.")
        assert frame_rate is not None
        self.table = table.rows_as_frames()
        self.columns = [AngleColumn(column.title, column.whiskers) for column in self.columns]
        return TrackingClock(np.arange(len(self.table)) / frame_rate, None, ())

    def _rows(self, column: AngleColumn | None) -> Rows:
        return np.arange(len(self.table), dtype=np.int32) if column is None or column.rows is None else column.rows

    def tracked(self, zero: str | None, unit: str | None, max_gap_s: float, checks_zero: bool = True) -> Tracked:
        if zero is not None:
            one_of("angle_zero", zero, ZEROS)
        if unit is not None:
            one_of("angle_unit", unit, ANGLE_UNITS)
        self.max_gap_s = number("max_gap_s", max_gap_s, 0)
        if zero is None:
            self._refuse_janelia_zero()
        rows = self._rows(self.columns[0] if self.columns else None)
        head = self._head(rows)
        times = _at(self.clock.times, rows)
        protraction = self._all_protraction(times, zero, unit) if self.columns else None
        if zero is None and protraction is not None and checks_zero:
            self._check_zero(protraction)
        shares = whisker_shares(self.array, self.columns)
        return Tracked(times, protraction, head, name=f"The rows of {self.table.path}", shares=shares, gaps=self.gaps)

    def _refuse_janelia_zero(self) -> None:
        """Janelia Whisk numbers its whiskers under wid, and measures their angles in the image."""
        if self.by_row is None or name_key(self.by_row) != "wid":
            return
        if self.table.cells[self.by_row][0][:1].isdecimal():
            raise InputError(
                f"{self.table.path}: the column {self.by_row} is Janelia Whisk's, whose angles do not count from each "
                f"whisker's rest. Say what 0 means with protocol.angle_zero={'|'.join(ZEROS)}."
            )

    def _check_zero(self, protraction: Floats) -> None:
        """Angles under a bare name count from rest, but those of most trackers count from a direction.

        Several whiskers can show which it is, since directions lie as far apart as the whiskers do at rest.
        """
        bare = [at for at, column in enumerate(self.columns) if zero_in_title(column.title) is None]
        if not bare:
            return
        resting = np.array([self._resting_deg(self.columns[at]) for at in bare])
        means = np.array([protraction[:, at].mean() for at in bare])
        titles = some_names(dict.fromkeys(self.columns[at].title for at in bare))
        where, remedy = f"{self.table.path}: the angles under {titles}", f"protocol.angle_zero={'|'.join(ZEROS)}"
        if len(protraction) >= FEWEST_FRAMES and np.ptp(resting) > 5 and np.ptp(means - resting) < np.ptp(resting) / 2:
            raise InputError(
                f"{where} lie as far apart as those whiskers do at rest, so they seem to count from a direction. Say "
                f"what 0 means with {remedy}."
            )
        log.warning(
            "%s are taken to count from rest, since nothing says where 0° points. If it is lateral, as in Janelia's "
            "convention, they are up to %.1f° off. Say which with %s.",
            where,
            np.abs(resting - 90).max(),
            remedy,
        )

    def _resting_deg(self, column: AngleColumn) -> float:
        resting = self.array.whole.resting_angles[column.whiskers] if column.whiskers else self.array.resting_angles
        return float(np.degrees(resting[:, 0].mean()))

    def _all_protraction(self, times: Floats, zero: str | None, unit: str | None) -> Floats:
        """``(frame, column)`` degrees from rest."""
        protraction = np.empty((len(self.columns), len(times)))
        could_be_radians = self._could_be_radians(zero) if unit is None else []
        long_form = {column.title for column in self.columns if column.rows is not None}
        shared = {title: self.table.floats(title, math.nan) for title in long_form}
        for at, column in enumerate(self.columns):
            values = shared[column.title] if column.title in shared else self.table.floats(column.title, math.nan)
            rows, values = self._known(column.title, values, self._rows(column))
            if column.title in could_be_radians:
                raise InputError(
                    f"{self.table.path}: the angles under {some_names(could_be_radians)} are small enough to be "
                    "radians. End each title in _rad or _deg, or say which with protocol.angle_unit=rad or deg."
                )
            if (angle_unit_in(column.title) or unit) == "rad":
                values = np.degrees(values)
            values = self._from_rest(column, rows, values, zero)
            own = _at(self.clock.times, rows)
            if own[0] > times[0] or own[-1] < times[-1]:
                raise self._time_error(rows[0 if own[0] > times[0] else -1], "other whiskers are tracked longer")
            protraction[at] = values if np.array_equal(own, times) else np.interp(times, own, values)
            if column.rows is None:
                self.table = self.table.without([column.title])
        return protraction.T

    def _could_be_radians(self, zero: str | None) -> list[str]:
        """The titles that name no unit, if all their angles would suit radians. One table has one unit."""
        titles = list(dict.fromkeys(column.title for column in self.columns if not angle_unit_in(column.title)))
        largest = 0.0
        for title in titles:
            angles = self.table.floats(title, math.nan)
            low, high = np.fmin.reduce(angles), np.fmax.reduce(angles)
            may_be_whole_turn = _meant(title, zero) != "rest" and high - low <= math.pi
            if max(-low, high) > (2 * math.pi if may_be_whole_turn else math.pi) + 0.005:
                return []
            largest = max(largest, -low, high)
        return titles if largest else []

    def _time_error(self, row: int, problem: str) -> InputError:
        if self.clock.title is None:
            return InputError(f"{self.table.path}, line {self.table.lines[row]}: {problem}.")
        return self.table.error(row, self.clock.title, problem)

    def _known(self, title: str, column: Floats, rows: Rows) -> tuple[Rows, Floats]:
        """Those of a column's rows that have a value, and those values. The gaps between them are noted."""
        table, times, values = self.table, _at(self.clock.times, rows), _at(column, rows)
        if len(times) < 2:
            raise table.error(rows[0], title, "it is this whisker's only angle")
        steps = np.diff(times)
        if (steps <= 0).any():
            problem = "times must rise from row to row. If each row is of one whisker, name it in a column whisker"
            raise self._time_error(rows[np.argmax(steps <= 0) + 1], problem)
        step = float(np.median(steps))
        longest = max(GAP * step, self.max_gap_s + 1.25 * step)

        def note(before: int, after: int, error: InputError) -> None:
            self.gaps.setdefault((float(times[before] + step), float(times[after] - step)), str(error))

        for at in np.flatnonzero(steps > longest).tolist():
            gap = f"that is {steps[at]:.4g} s after the last frame, where {step:.4g} s is usual"
            note(at, at + 1, self._time_error(rows[at + 1], f"{gap}: {_BRIDGE}"))
        if not np.isnan(values).any():
            return rows, values
        for end in (0, -1):
            if np.isnan(values[end]):
                raise table.error(rows[end], title, "the first and the last frame need a value")
        known = np.flatnonzero(np.isfinite(values))
        for at in np.flatnonzero(np.diff(times[known]) > longest).tolist():
            note(known[at], known[at + 1], table.error(rows[known[at] + 1], title, _BRIDGE))
        return rows[known], values[known]

    def _from_rest(self, column: AngleColumn, rows: Rows, angles: Floats, zero: str | None) -> Floats:
        """Degrees from rest, for degrees from the table's zero."""
        meant = _meant(column.title, zero)
        direction = ZEROS[meant]
        if direction is not None:
            angles = angles + direction - self._resting_deg(column)
        elif meant == "mean":
            angles = angles - angles.mean()
        remedy = f"say what 0 means in this table with protocol.angle_zero={'|'.join(ZEROS)}; it is now {meant}"
        beyond = np.abs(angles) > MAX_PROTRACTION_DEG
        if beyond.any():
            at = beyond.argmax()
            problem = f"that is {angles[at]:.4g}° from rest, and the limit is ±{MAX_PROTRACTION_DEG:g}°"
            raise self.table.error(rows[at], column.title, f"{problem}. Mend it, or {remedy}")
        if zero is None and abs(angles.mean()) > MAX_PROTRACTION_DEG / 2:
            where = f"{self.table.path}: the angles under {column.title}"
            raise InputError(f"{where} lie {angles.mean():.0f}° from rest on average, so {remedy}.")
        return angles

    def _head(self, rows: Rows) -> Floats | None:
        if not any(title in self.table for title in HEAD):
            return None
        head, times = np.zeros((len(rows), len(HEAD))), self.clock.times
        for axis, title in enumerate(HEAD):
            if title in self.table:
                known, values = self._known(title, self.table.floats(title, math.nan), rows)
                values = np.unwrap(values, period=360) if title.endswith("deg") else values
                head[:, axis] = np.interp(times[rows], times[known], values)
        return head


def _at(values: Floats, rows: Rows) -> Floats:
    """The values of some rising rows, with no copy if those are all of them."""
    return values if len(rows) == len(values) else values[rows]


def _meant(title: str, zero: str | None) -> str:
    """What 0 means under a title."""
    return zero or zero_in_title(title) or "rest"
