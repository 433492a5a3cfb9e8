"""Finding a table's separator and its header, below any title."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from sim.errors import InputError
from sim.tables.columns import NUMBER, RULING
from sim.tables.names import name_key

SEPARATORS = ",;\t|"
HEADER_ROWS = 100
"""The header must come within this many rows."""

_NUMBER = re.compile(rf"{NUMBER}|nan|na", re.IGNORECASE)


class TopRow(NamedTuple):
    """One of the first rows of a table, as it reads with one separator. ``text`` is its last line as written."""

    separator: str
    line: int
    cells: list[str]
    text: str = ""

    @property
    def width(self) -> int:
        """How many cells it has, without the empty ones at its end."""
        return max((at + 1 for at, cell in enumerate(self.cells) if cell), default=0)


@dataclass(frozen=True)
class Header:
    """The ``titles`` of the columns, the ``line`` on which they end, and the rows ``above`` them."""

    separator: str
    line: int
    titles: list[str]
    above: tuple[str, ...] = ()


def has_values(cells: Sequence[str]) -> bool:
    return any(cell.strip().strip(RULING) for cell in cells)


def split_lines(lines: Sequence[str]) -> list[TopRow]:
    """The rows with values that the first lines of a file give, with each separator in turn."""
    rows = []
    for separator in SEPARATORS:
        if separator != "," and not any(separator in line for line in lines):
            continue
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                if has_values(cells):
                    line = reader.line_num
                    rows.append(TopRow(separator, line, list(map(str.strip, cells)), lines[line - 1]))
        except csv.Error:  # with the wrong separator, a long row is one cell that is too long
            continue
    return rows


def likely_rows(rows: list[TopRow]) -> list[TopRow]:
    """The rows as they read with the likeliest separator.

    Decimal commas split rows too, but not the header. So the right separator gives the most rows of one length.
    """
    shapes = Counter((row.separator, len(row.cells)) for row in rows if len(row.cells) > 1)
    separator, _ = max(shapes, key=lambda shape: (shapes[shape], shape[0] != ","), default=(",", 1))
    return [row for row in rows if row.separator == separator]


def find_header(
    path: Path, rows: list[TopRow], required: Sequence[str], is_title: Callable[[str], object] | None
) -> Header:
    """The header among the first rows, by the rules of `read_table`."""
    likely = likely_rows(rows)
    if not likely:
        columns = f" with the columns {', '.join(required)}" if required else ""
        raise InputError(f"{path} is empty. It needs a header{columns}.")
    found = _naming(path, rows, required) if required else _by_shape(likely, is_title)
    own = [row for row in rows if row.separator == found.separator]
    above = tuple(" ".join(filter(None, row.cells)) for row in own if row.line < found.line)
    header = Header(found.separator, found.line, found.cells, above)

    below = [row for row in own if row.line > found.line and row.cells != found.cells]
    if not below or _usual_width(below) != len(found.cells) + 1:
        return header
    if _has_row_names(found, below):
        return replace(header, titles=["", *header.titles])
    raise InputError(
        f"{path}, line {below[0].line}: there are more cells than the header's {len(found.cells)}. If the first column "
        f"holds the rows' names, give it a heading. Otherwise name the last column, or put quotes around any value "
        f"that holds {found.separator!r}."
    )


def _naming(path: Path, rows: list[TopRow], required: Sequence[str]) -> TopRow:
    """The first row that names every required column."""

    def missing(row: TopRow) -> list[str]:
        keys = set(map(name_key, row.cells))
        return [name for name in required if name_key(name) not in keys]

    def rank(row: TopRow) -> tuple[int, int, int]:
        return len(missing(row)), row.line, -len(row.cells)

    # Rows far down cannot be closer than a complete one above them, and a wide table is slow to search.
    ordered = sorted(rows, key=lambda row: (row.line, -len(row.cells)))
    for row in ordered:
        if not missing(row):
            return row
    closest = min(rows, key=rank)
    lacking = missing(closest)
    raise InputError(
        f"{path} lacks the {'column' if len(lacking) == 1 else 'columns'} {', '.join(lacking)}. "
        f"The closest thing to a header is line {closest.line}: {', '.join(closest.cells)[:200]}"
    )


def _by_shape(rows: list[TopRow], is_title: Callable[[str], object] | None) -> TopRow:
    """The first row that is as wide as most others, or the row above it if that is a header with one cell too few."""
    width = _usual_width(rows)
    if is_title is not None:
        for row in rows:
            is_setting = row.width == 2 and _NUMBER.fullmatch(row.cells[1])  # such as "frames,4000"
            if row.width >= width - 1 and not is_setting and any(map(is_title, row.cells)):
                return row
    length = max(len(row.cells) for row in rows if row.width == width)  # with the empty cells at its end
    least_filled = min(max(length // 2, 2), length - 1, width)
    wide = [at for at, row in enumerate(rows) if len(row.cells) >= width]
    filled = (at for at in wide if sum(map(bool, rows[at].cells)) >= least_filled)
    at = next((at for at in filled if rows[at].width >= min(width, 2)), wide[0])
    if at and len(rows[at - 1].cells) == rows[at - 1].width == width - 1 and _is_data(rows[at : at + 2]):
        return rows[at - 1]
    return rows[at]


def _usual_width(rows: list[TopRow]) -> int:
    return Counter(row.width for row in reversed(rows)).most_common(1)[0][0]


def _is_data(rows: list[TopRow]) -> bool:
    """Whether the first row has numbers, and has text only where the next row has text too."""
    first, following = rows[0].cells, rows[-1].cells
    if not first[0] or not any(map(_NUMBER.fullmatch, first)):
        return False
    pairs = zip(first, following, strict=False)
    return not any(cell and not _NUMBER.fullmatch(cell) and _NUMBER.fullmatch(below) for cell, below in pairs)


def _has_row_names(header: TopRow, below: list[TopRow]) -> bool:
    """Whether it is certainly the first column that lacks a heading, as when R's write.table saved the table."""
    numbers_are_quoted = all(re.match(r'"\d+"', row.text) for row in below)
    if numbers_are_quoted and header.text.startswith('"'):
        return True
    is_series = len(header.cells) > 1 and len({re.sub(r"\d+", "0", title) for title in header.cells}) == 1
    return is_series and not any(_NUMBER.fullmatch(row.cells[0]) for row in below)
