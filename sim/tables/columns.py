"""The cells of one column, and what can be asked of all of them at once."""

from __future__ import annotations

import math
import re
from abc import abstractmethod
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.integer[Any]]

NUMBER = r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?"
"""With a decimal point or a decimal comma."""
RULING = " \t-=:`"
"""A row of nothing but these characters holds no values."""

_PLAIN = re.compile(r"[-+.0-9eE]*")
_NUMBER = re.compile(NUMBER, re.ASCII)


class Column(Sequence[str]):
    """Cells as text, without the spaces around them."""

    @abstractmethod
    def floats(self) -> NDArray[np.float64]:
        """The value of each cell that is a `NUMBER` in ASCII. Any other cell gives a value that is not finite."""

    @abstractmethod
    def labels(self) -> tuple[Rows, list[str]]:
        """A code for each cell, and the distinct cells, in the order in which they first appear."""

    @abstractmethod
    def matches(self, pattern: str) -> NDArray[np.bool_]:
        """Whether each cell, as a whole, matches a regular expression."""

    @abstractmethod
    def holds(self, character: str) -> bool:
        """Whether an ASCII character occurs in any cell."""

    @abstractmethod
    def is_empty(self) -> bool:
        """Whether every cell is empty."""

    @abstractmethod
    def take(self, rows: Rows) -> Column:
        """The cells of these rows. Row -1 gives an empty cell."""


class Body(NamedTuple):
    """What lies below a header: the rows with values, and the lines of those without (see `InputTable`)."""

    lines: Sequence[int]
    columns: Sequence[Column]
    empty_lines: Sequence[int]
    blank_lines: Sequence[int]


class TextColumn(Column):
    """A column of Python strings. Small tables use it, since they are read in less time than Arrow takes to import."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._cells = tuple(cells)

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, row: Any) -> Any:
        return self._cells[row]

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def floats(self) -> NDArray[np.float64]:
        if _PLAIN.fullmatch("".join(self._cells)):
            with suppress(ValueError):
                return np.fromiter(map(float, self._cells), np.float64, len(self))
        values = (float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan for cell in self._cells)
        return np.fromiter(values, np.float64, len(self))

    def labels(self) -> tuple[Rows, list[str]]:
        codes = {cell: code for code, cell in enumerate(dict.fromkeys(self._cells))}
        return np.fromiter(map(codes.__getitem__, self._cells), np.int32, len(self)), list(codes)

    def matches(self, pattern: str) -> NDArray[np.bool_]:
        found = map(re.compile(pattern, re.ASCII).fullmatch, self._cells)
        return np.fromiter(map(bool, found), np.bool_, len(self))

    def holds(self, character: str) -> bool:
        return character in "".join(self._cells)

    def is_empty(self) -> bool:
        return not any(self._cells)

    def take(self, rows: Rows) -> Column:
        return TextColumn(map((*self._cells, "").__getitem__, rows.tolist()))


def as_lines(lines: Rows) -> Sequence[int]:
    """Line numbers that take little memory, and come out as Python's own integers."""
    return array("q", lines.astype(np.int64).tobytes())
