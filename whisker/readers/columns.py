"""The opener of tables: CSV and TSV files, Excel workbooks, and text files of bare numbers."""

import math
import re
import weakref
from functools import partial
from pathlib import Path

import numpy as np

from sim.tables import SUMMARIES, WORKBOOK_SUFFIXES, InputTable, name_key, read_table
from sim.tables.files import MAX_BYTES, checked_size, open_text
from whisker.errors import InputError
from whisker.readers.labels import Labels
from whisker.readers.options import ReadOptions
from whisker.readers.variables import SAMPLE_ROWS, Variable, Variables, held
from whisker.readers.vocabulary import NAMES, TIME_COLUMNS, is_among

SPIKE_COLUMNS = ("spike_time", "spike_times", *TIME_COLUMNS, "spikes")
FRAME_COLUMNS = ("frame_time", "frame_times", *TIME_COLUMNS, "onset")

_NUMBER_ROW = re.compile(r"([-+.\d][-+.\de]*|nan)([\s,]+([-+.\d][-+.\de]*|nan))*[\s,]*", re.IGNORECASE)


class Columns(Variables):
    """The columns of a table, as variables."""

    is_table = True

    def __init__(self, table: InputTable, options: ReadOptions) -> None:
        # A strong reference would form a cycle, and keep a large table in memory long after it has been read.
        values = partial(Columns._values, weakref.proxy(self))
        found = {name: Variable((len(table),), partial(values, name), 0) for name in table.cells}
        super().__init__(table.path, found, options)
        self.table = table

    def not_used(self) -> list[str]:
        return [name or "the unnamed first column" for name in (*super().not_used(), *self.table.ignored)]

    def keep_rows(self, table: InputTable) -> None:
        """Go on with other rows of the same columns."""
        self.table = table
        self._loaded.clear()
        self._labels.clear()
        for name in filter(table.__contains__, self):
            self.restate(name, shape=(len(table),))

    def numbers(self, name: str, missing: bool = True) -> np.ndarray:
        if name not in self.table:
            return super().numbers(name)
        return self.table.floats(name, math.nan if missing else None)

    def _read_labels(self, name: str) -> Labels:
        return Labels.of_codes(*self.table.labels(name, "")) if name in self.table else super()._read_labels(name)

    def sample(self, name: str) -> Labels:
        cells = self.table.column(name)
        rows = range(0, len(cells), max(len(cells) // SAMPLE_ROWS, 1))
        return Labels.of(np.array([cells[row] for row in rows], object))

    def error(self, row: int, name: str, problem: str) -> InputError:
        return self.table.error(row, name, problem)

    def refuse_summaries(self) -> None:
        """A spreadsheet's totals at the foot of a list are neither a frame nor a spike."""
        last_rows = range(len(self.table))[-len(SUMMARIES) :]
        for name, cells in self.table.cells.items():
            for row in last_rows:
                if name_key(cells[row]) in SUMMARIES:
                    raise self.error(row, name, "a summary of the other rows must be deleted")

    def _values(self, name: str) -> np.ndarray:
        if all(_NUMBER_ROW.fullmatch(label) or not label for label in self.sample(name).names):
            return self.numbers(name)
        labels = self.labels(name)
        return np.array(labels.names)[labels.codes]


def open_table(path: Path, options: ReadOptions, is_stimulus: bool = False) -> Variables:
    """A table with a header, or bare numbers: one neuron's spike times, or frame times and then the stimulus."""
    first_row = None if path.suffix.lower() in WORKBOOK_SUFFIXES else _row_of_numbers(path)
    if first_row is not None:
        return _bare_numbers(path, first_row, options, is_stimulus)
    given = [name for role in NAMES for name in options.named(role)]
    # A cell that says "t" or "spikes" could as well be a stimulus's label, or a title.
    titles = [name for name in (FRAME_COLUMNS if is_stimulus else SPIKE_COLUMNS) if name not in ("t", "spikes")]
    table = read_table(
        path,
        others=True,
        ignore=options.ignore,
        option=f"{options.PREFIX}ignore",
        is_title=lambda cell: cell[:1].isalpha() and is_among(cell, (*titles, *given), timed=True),
    )
    if "" not in table and all(_NUMBER_ROW.fullmatch(name) for name in table.cells):
        raise InputError(f"{path} needs a header, such as time_s and bar1: its first row holds numbers.")
    return Columns(table, options)


def _row_of_numbers(path: Path) -> str | None:
    """The first line that is not a comment, if it holds nothing but numbers."""
    checked_size(path, MAX_BYTES, "a table")
    with open_text(path) as file:
        lines = (line.partition("#")[0].strip() for line in iter(partial(file.readline, 2**22), ""))
        first = next(filter(None, lines), "")
    return first if _NUMBER_ROW.fullmatch(first) else None


def _bare_numbers(path: Path, first_row: str, options: ReadOptions, is_stimulus: bool) -> Variables:
    with open_text(path) as file:
        encoding = file.encoding
    values = np.loadtxt(path, ndmin=2, delimiter="," if "," in first_row else None, encoding=encoding)
    if not is_stimulus:
        if values.shape[1] > 1:
            raise InputError("It has several columns and no header. Give each a name, such as time_s and unit.")
        found = {"spike_times": values[:, 0]}
    elif values.shape[1] > 1:
        found = {"stimulus": values[:, 1:], "frame_times": values[:, 0]}
    else:
        if options.reads("empty rows"):
            _refuse_blank_lines(path)
        found = {"stimulus": values}
    variables = Variables(path, {}, options)
    variables.is_table = True
    for role, each in found.items():
        variables.supply(role, held(each))
    return variables


def _refuse_blank_lines(path: Path) -> None:
    """In one column of frames, a blank line may be a lost frame."""
    has_begun, blank = False, None
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                blank = blank or (number if has_begun else None)
            elif line.partition("#")[0].strip():
                has_begun = True
                if blank:
                    raise InputError(
                        f"Line {blank} is empty, and each row's position gives its time. If it stands for a lost "
                        "frame, write NaN there. Otherwise delete it."
                    )
