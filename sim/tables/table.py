"""A table that has been read: its columns as text, numbers or labels, its frames, and what was not used."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim.errors import InputError
from sim.tables.columns import NUMBER, Column, Rows, TextColumn, as_lines
from sim.tables.names import ignore_setting, is_ignored, is_note, name_key, refuse_unused

_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_FRAME_NUMBER = re.compile(
    r"(video|camera|cam|n)?(frames?|frm)(number|num|nr|no|n|index|idx|ind|id|count|counter)?|fid"
)
_ROW_NUMBER = re.compile(r"|index|idx|unnamed\d+")


@dataclass(frozen=True)
class InputTable:
    """The columns that `read_table` read. ``name in table`` tells whether an optional column is there.

    Attributes
    ----------
    lines
        The line of the file on which each row ends, or its row in a workbook, counted from 1.
    cells
        Each column's cells, without the spaces around them.
    empty_lines, blank_lines
        The lines between the header and the last row that hold no values, and those among them that do not even hold a
        separator. They are not among the rows: see `rows_as_frames`.
    dashes_line
        An empty line above the first row that has dashes in its cells. It could be a row of units, or a lost frame.
    width, above
        How many cells the header has, and the text of the rows above it.
    unread, ignored
        The titles of the columns with values that were not asked for, and of the columns and sheets that the user
        left out.
    ignore, option
        As given to `read_table`.
    """

    path: Path
    lines: Sequence[int]
    cells: Mapping[str, Sequence[str]]
    separator: str
    empty_lines: tuple[int, ...] = ()
    blank_lines: tuple[int, ...] = ()
    dashes_line: int | None = None
    width: int = 0
    above: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    option: str = "ignore"

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def column(self, name: str) -> Column:
        cells = self.cells[name]
        return cells if isinstance(cells, Column) else TextColumn(cells)

    def error(self, row: int, column: str, problem: str) -> InputError:
        """An error to raise about one cell, which says where it is and what it holds."""
        cell = self.cells[column][int(row)]
        shown = repr(cell[:200]) if cell else "empty"
        return InputError(f"{self.path}, line {self.lines[row]}: {column or 'the first column'} is {shown}; {problem}.")

    def labels(self, column: str, default: str | None = None) -> tuple[Rows, list[str]]:
        """A column as ``codes, names``, where row ``r`` holds ``names[codes[r]]``.

        The names are in the order in which they first appear. An empty cell or an absent column takes ``default``.
        With no default, an empty cell is an error.
        """
        if column not in self and default is not None:
            return np.zeros(len(self), np.int32), [default]
        codes, names = self.column(column).labels()
        if "" not in names or default == "":
            return codes, names
        if default is None:
            raise self.error(int(np.argmax(codes == names.index(""))), column, "every row needs one")
        merged, names = TextColumn(name or default for name in names).labels()
        return merged[codes], names

    def floats(self, column: str, default: float | None = None) -> NDArray[np.float64]:
        """A column of finite numbers, with ``default`` as in `labels`. A default of NaN also stands for NaN or N/A."""
        if column not in self and default is not None:
            return np.full(len(self), default, np.float64)
        cells = self.column(column)
        values = cells.floats()
        doubtful = ~np.isfinite(values)
        if any(mark not in self._decimal_marks and cells.holds(mark) for mark in ".,"):
            doubtful |= cells.matches(_THOUSANDS)
        if doubtful.any():
            rows = np.flatnonzero(doubtful)
            codes, names = cells.take(rows).labels()
            firsts = rows[np.unique(codes, return_index=True)[1]]
            found = [self._number(cell, row, column, default) for cell, row in zip(names, firsts, strict=True)]
            values[rows] = np.array(found)[codes]
        return values

    def text(self, column: str, default: str | None = None) -> list[str]:
        """A column's cells as a list, with ``default`` as in `labels`."""
        codes, names = self.labels(column, default)
        return list(map(names.__getitem__, codes.tolist()))

    def numbers(self, column: str, default: float | None = None) -> list[float]:
        """`floats` as a list."""
        return self.floats(column, default).tolist()

    def integers(self, column: str) -> list[int]:
        """A column of whole numbers, as a list."""
        return list(map(int, self._whole_numbers(column).tolist()))

    def select(self, rows: ArrayLike) -> InputTable:
        """The table with only these rows, given as a mask or by their numbers from 0."""
        chosen = np.arange(len(self))[np.asarray(rows)]
        cells = {name: self.column(name).take(chosen) for name in self.cells}
        lines = as_lines(self._line_numbers()[chosen])
        return self._part(replace(self, lines=lines, cells=cells, empty_lines=(), blank_lines=()))

    def without(self, columns: Iterable[str]) -> InputTable:
        """The table without these columns."""
        dropped = set(columns)
        return self._part(replace(self, cells={name: own for name, own in self.cells.items() if name not in dropped}))

    def rows_as_frames(self) -> InputTable:
        """The table for a reader that takes a row's time from its position, so that no row may be passed over.

        Empty rows come back as rows of empty cells, which ``floats(name, math.nan)`` reads as NaN. A blank line among
        rows of several cells could be either a lost frame or nothing, so it is refused, unless the whole file is
        double-spaced. So are a row of dashes under the header, and row numbers that skip or repeat.
        """
        if self.dashes_line in self.empty_lines:
            raise InputError(
                f"{self.path}, line {self.dashes_line} holds only dashes, and each row's position gives its time. If "
                "it is a row of units, delete it. If it stands for a lost frame, write NaN in its cells."
            )
        self._check_row_numbers()
        lines, blank = self._line_numbers(), set(self.blank_lines)
        empty = np.array([line for line in self.empty_lines if self.width == 1 or line not in blank], np.int64)
        every = np.union1d(lines, [line for line in self.empty_lines if line not in blank])
        is_double_spaced = len(every) > 2 and bool((np.diff(every) == 2).all())
        # Among several columns, only double spacing explains blank lines. In one column they are lost frames, unless
        # double spacing could explain them too.
        is_doubtful = is_double_spaced if self.width == 1 else not is_double_spaced
        if blank and is_doubtful:
            raise InputError(
                f"{self.path}, line {min(blank)} is empty, and each row's position gives its time. If it stands for a "
                "lost frame, write NaN in its cells. Otherwise delete it, or add a column of times."
            )
        order = np.argsort(np.concatenate([lines, empty]), kind="stable")
        rows = np.where(order < len(lines), order, -1)
        cells = {name: self.column(name).take(rows) for name in self.cells} if len(empty) else self.cells
        lines = np.union1d(lines, empty)
        return self._part(replace(self, lines=as_lines(lines), cells=cells, empty_lines=(), blank_lines=()))

    def frame_counters(self, among: Iterable[str] | None = None) -> list[str]:
        """The columns that number the frames, the most telling one first.

        A column counts if its title says so, as ``frame``, ``FrameIdx`` and ``fid`` do. Under any other title, or none,
        it counts if it holds rising whole numbers that mostly rise by 1. Since a signal might do that too, give the
        columns for which the reader has no other use as ``among``.
        """
        titles = list(self.cells if among is None else among)
        named = [title for title in titles if _FRAME_NUMBER.fullmatch(name_key(title))]
        spans = {title: self._span_counted(title) for title in titles if title not in named}
        return named + sorted(filter(spans.__getitem__, spans), key=lambda title: -spans[title])

    def unused(self, used: Iterable[str] | None = None) -> list[str]:
        """The titles of the columns with values that are not ``used``. By default, all that were read are used."""
        taken = set(self.cells if used is None else used)
        return [*(name for name in self.cells if name not in taken and not self.column(name).is_empty()), *self.unread]

    def refuse_unused(self, used: Iterable[str] | None = None, advice: str = "") -> None:
        """Refuse the `unused` columns, with the option that ignores them. ``advice`` says how to have them read.

        Notes, comments and row numbers need no option.
        """
        doubtful = [title for title in self.unused(used) if not self._is_harmless(title)]
        refuse_unused(self.path, doubtful, self.ignore, self.option, advice)

    def _check_row_numbers(self) -> None:
        """An index that does not count the rows one by one shows that they are not one frame each."""
        for title in self.cells:
            if not _ROW_NUMBER.fullmatch(name_key(title)) or is_ignored(title, self.ignore):
                continue
            cells = self.column(title)
            breaks = np.flatnonzero(np.diff(cells.floats()) != 1)
            if len(breaks) and not cells.is_empty():
                setting = ignore_setting(self.option, [*self.ignore, title])
                raise self.error(
                    breaks[0] + 1,
                    title,
                    "each row's position gives its time, so the rows must be numbered one by one. Add a column of "
                    f"times or, if no frame is lost or repeated, add {setting}",
                )

    def _is_harmless(self, title: str) -> bool:
        if is_note(title):
            return True
        if not _ROW_NUMBER.fullmatch(name_key(title)):
            return False
        return title not in self or bool(self.column(title).matches(r"\d*").all())

    def _span_counted(self, title: str) -> float:
        """How many frames a column spans if it looks like a counter, and otherwise 0."""
        cells = self.column(title)
        if len(cells) < 2 or not all(re.fullmatch(NUMBER, cell) for cell in cells[:2]):
            return 0
        values = cells.floats()
        if not np.isfinite(values).all() or (values != np.round(values)).any() or np.abs(values).max() > 2**53:
            return 0
        steps = np.diff(values)
        is_counter = (steps > 0).all() and 2 * np.count_nonzero(steps == 1) >= len(steps)
        return float(values[-1] - values[0] + 1) if is_counter else 0

    def _whole_numbers(self, column: str) -> NDArray[np.float64]:
        values = self.floats(column)
        fractional = values != np.round(values)
        if fractional.any():
            raise self.error(int(fractional.argmax()), column, "it must be a whole number")
        return values

    def _line_numbers(self) -> Rows:
        lines = self.lines
        return np.arange(lines.start, lines.stop) if isinstance(lines, range) else np.asarray(lines, np.int64)

    def _part(self, part: InputTable) -> InputTable:
        """A part of this table reads its numbers by the decimal marks of the whole."""
        vars(part)["_decimal_marks"] = self._decimal_marks
        return part

    def _number(self, cell: str, row: int, column: str, default: float | None) -> float:
        """The value of a cell that is not plainly a number."""
        if default is None and not cell:
            raise self.error(row, column, "every row needs one")
        if default is not None and (not cell or (math.isnan(default) and name_key(cell) in ("nan", "na"))):
            return default
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
        if re.fullmatch(_THOUSANDS, cell) and self._decimal_marks.isdisjoint(cell):
            raise self.error(row, column, "the mark could be decimal or for thousands, so write it without either")
        value = float(cell.replace(",", ".")) if re.fullmatch(NUMBER, cell) else math.nan
        if not math.isfinite(value):
            raise self.error(row, column, "it must be a finite number, with no unit or thousands mark")
        return value

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """How to take a number such as 1,234: by the rest of the table, or by the separator if that does not tell."""
        columns = [self.column(name) for name in self.cells]
        if not any(column.holds(",") for column in columns):
            return {"."}
        marks = set()
        for mark in ".,":
            marked = rf"[-+]?(\d+[{mark}]\d*|[{mark}]\d+)([eE][-+]?\d+)?"
            candidates = (column for column in columns if column.holds(mark))
            if any((column.matches(marked) & ~column.matches(_THOUSANDS)).any() for column in candidates):
                marks.add(mark)
        if len(marks) > 1:
            return set()
        return marks or set(".," if self.separator == ";" else ".")
