"""Tables as people save them: any common separator or letter case, with titles, blank rows and decimal commas."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, islice, zip_longest
from pathlib import Path

from sim.errors import InputError

MAX_BYTES = 256 * 2**20
SEPARATORS = ",;\t|"
SUMMARIES = ("total", "sum", "mean", "average", "median", "sd", "std", "sem")
"""What a spreadsheet calls a row that is computed from the others."""
HEADER_ROWS = 100
"""The header must come within this many rows."""
_ROWS_AT_ONCE = 200  # so few that they are gone before the garbage collector looks at them


@dataclass(frozen=True)
class InputTable:
    """The wanted columns of a table. ``name in table`` tells whether an optional column is there.

    Attributes
    ----------
    lines
        The line of the file on which each row ends, counted from 1.
    cells
        Each column's cells, without the spaces around them.
    """

    path: Path
    lines: tuple[int, ...]
    cells: dict[str, tuple[str, ...]]
    separator: str

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def error(self, row: int, column: str, problem: str) -> InputError:
        """An error to raise about one cell, which says where it is and what it holds."""
        cell = self.cells[column][row]
        return InputError(
            f"{self.path}, line {self.lines[row]}: {column} is {repr(cell) if cell else 'empty'}; {problem}."
        )

    def text(self, column: str, default: str | None = None) -> list[str]:
        """A column's cells. An empty cell or absent column takes ``default``; with none, an empty cell is an error."""
        if column not in self and default is not None:
            return [default] * len(self)
        if default is None and "" in self.cells[column]:
            raise self.error(self.cells[column].index(""), column, "every row needs one")
        return [cell or default for cell in self.cells[column]] if default else list(self.cells[column])

    def numbers(self, column: str, default: float | None = None) -> list[float]:
        """A column of finite numbers, with ``default`` as in `text`. A default of NaN also stands for NaN or N/A."""
        cells = self.text(column, None if default is None else "")
        if _PLAIN.fullmatch("".join(cells)) and "." in self._decimal_marks:  # a long, tidy column is read in one go
            with suppress(ValueError):
                if math.isfinite(sum(values := list(map(float, cells)))):
                    return values
        if default is not None and math.isnan(default):
            cells = ["" if name_key(cell) in ("nan", "na") else cell for cell in cells]
        return [self._number(row, column) if cell or default is None else default for row, cell in enumerate(cells)]

    def integers(self, column: str) -> list[int]:
        """A column of whole numbers."""
        values = self.numbers(column)
        for row, value in enumerate(values):
            if not value.is_integer():
                raise self.error(row, column, "it must be a whole number")
        return [int(value) for value in values]

    def _number(self, row: int, column: str) -> float:
        cell = unicodedata.normalize("NFKC", self.cells[column][row]).replace("−", "-")
        if _THOUSANDS.fullmatch(cell) and self._decimal_marks.isdisjoint(cell):
            raise self.error(row, column, "the mark could be decimal or for thousands, so write it without either")
        if not _NUMBER.fullmatch(cell) or not math.isfinite(value := float(cell.replace(",", "."))):
            raise self.error(row, column, "it must be a finite number, with no unit or thousands mark")
        return value

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """How to take a number such as 1,234: by the rest of the table, or by the separator if that does not tell."""
        if not any("," in "".join(cells) for cells in self.cells.values()):
            return {"."}
        plain = (cell for cells in self.cells.values() for cell in cells if not _THOUSANDS.fullmatch(cell))
        marks = {mark for cell in plain if _NUMBER.fullmatch(cell) for mark in ".," if mark in cell}
        return set() if len(marks) > 1 else marks or set(".," if self.separator == ";" else ".")


_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_PLAIN = re.compile(r"[-+.0-9eE]+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read_text(path: str | Path) -> str:
    """The content of a UTF-8 text file that the user named."""
    path = Path(str(path)).expanduser()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a table or list.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as 'CSV UTF-8'.") from None


def read_table(
    path: str | Path, required: Sequence[str], optional: Sequence[str] = (), others: bool = False
) -> InputTable:
    """Read the named columns of a CSV or TSV file and, with ``others``, the rest under their own headers.

    The header is the first row that names every required column, ignoring case, spaces and punctuation: ``Length (mm)``
    is ``length_mm``. With none required, it is the first row as wide as most others. Rows above it, blank rows and
    repeats of it are passed over.
    """
    path = Path(str(path)).expanduser()
    text = read_text(path)
    try:
        separator, header_line, header = _find_header(path, text, required)
        lines, columns = _columns(path, text, separator, header_line, header)
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}.") from None
    if not lines:
        raise InputError(f"{path} has a header but no rows.")
    names = {name_key(name): name for name in (*required, *optional)}
    cells: dict[str, tuple[str, ...]] = {}
    for at, (title, column) in enumerate(zip(header, columns, strict=True)):
        if name_key(title) in names or (others and (title or any(column))):
            name = names.get(name_key(title), title)
            if not name and cells:  # pandas leaves the first column unnamed
                raise InputError(f"{path}, line {header_line}: column {at + 1} has values but no name.")
            if name in cells:
                raise InputError(f"{path}, line {header_line}: two columns are named {name}.")
            cells[name] = tuple(column)
        column.clear()
    return InputTable(path, tuple(lines), cells, separator)


def name_key(name: str) -> str:
    """A name without case, spaces or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold more than spaces and ruling, each with its line number."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader if "".join(row).strip(" \t-=:`"))


def _stripped(cells: Sequence[str]) -> list[str]:
    return list(map(str.strip, cells))


def _columns(
    path: Path, text: str, separator: str, header_line: int, header: list[str]
) -> tuple[list[int], list[list[str]]]:
    """The lines of the rows below the header, other than its repeats, and the cells under each of its titles."""
    below = dropwhile(lambda found: found[0] <= header_line, _rows(text, separator))
    rows = (found for found in below if found[1][0].strip() != header[0] or _stripped(found[1]) != header)
    lines, width = list[int](), len(header)
    columns: list[list[str]] = [[] for _ in header]
    while some := dict(islice(rows, _ROWS_AT_ONCE)):
        if wide := [line for line, row in some.items() if len(row) > width and any(_stripped(row[width:]))]:
            raise InputError(
                f"{path}, line {wide[0]}: there are more cells than the header's {width}. "
                f"Put quotes around any value that holds {separator!r}."
            )
        lines += some
        for column, cells in zip(columns, zip_longest(header, *some.values(), fillvalue=""), strict=False):
            shared = {cell: cell.strip() for cell in set(cells)}  # equal cells then take the memory of one
            column += map(shared.__getitem__, cells[1:])
    return lines, columns


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    top = "\n".join(text.split("\n", HEADER_ROWS)[:HEADER_ROWS])
    candidates = [(mark, line, _stripped(row)) for mark in SEPARATORS for line, row in _rows(top, mark)]
    if not candidates:
        raise InputError(
            f"{path} is empty. It needs a header{' with the columns ' * bool(required)}{', '.join(required)}."
        )

    if not required:
        shapes = Counter((separator, len(row)) for separator, _, row in candidates if len(row) > 1)
        # Decimal commas split rows too, but not the header: so the right separator gives the most rows of one width.
        shape = max(shapes, key=lambda shape: (shapes[shape], shape[0] != ","), default=(",", 1))
        wide = [(s, line, row) for s, line, row in candidates if s == shape[0] and len(row) >= shape[1]]
        return next(
            (found for found in wide if sum(map(bool, found[2])) >= min(max(shape[1] // 2, 2), shape[1] - 1)), wide[0]
        )

    def missing(row: list[str]) -> list[str]:
        return [name for name in required if name_key(name) not in map(name_key, row)]

    separator, line, header = min(candidates, key=lambda found: (len(missing(found[2])), found[1], -len(found[2])))
    if missing(header):
        raise InputError(
            f"{path} lacks the column{'s' * (len(missing(header)) > 1)} {', '.join(missing(header))}. "
            f"The closest thing to a header is line {line}: {', '.join(header)[:200]}"
        )
    return separator, line, header
