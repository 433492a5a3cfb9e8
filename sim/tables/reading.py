"""From a file to an `InputTable`."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from sim.errors import InputError
from sim.tables import files
from sim.tables.columns import RULING, Body, Column, TextColumn
from sim.tables.files import OTHER_FORMATS, WORKBOOK_SUFFIXES, checked_size, open_text, user_path
from sim.tables.header import HEADER_ROWS, Header, TopRow, find_header, has_values, likely_rows, split_lines
from sim.tables.names import Ignore, ignore_list, is_left_out, name_key
from sim.tables.table import InputTable

if TYPE_CHECKING:
    from sim.tables.workbook import Sheet

LARGE_BYTES = 2 * 2**20
"""From this size on, Arrow saves more time than it takes to import."""
MAX_COLUMNS = 100_000

_MAX_LINE = 2**22  # characters
_NARROW = 16  # with no more columns than this, even empty lines take little memory
_ROWS_AT_ONCE = 200  # so few that they are gone before the garbage collector looks at them


def read_table(
    path: str | Path,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    others: bool = False,
    *,
    ignore: Ignore = (),
    option: str = "ignore",
    sheet: str | None = None,
    is_title: Callable[[str], object] | None = None,
    numbered: bool = False,
) -> InputTable:
    """Read a CSV or TSV file, or one sheet of an Excel workbook.

    Rows above the header, empty rows and repeats of the header are not among the table's rows.

    Parameters
    ----------
    required, optional
        The columns to read. Case, spaces and punctuation do not matter: ``Length (mm)`` is read as ``length_mm``. The
        header is the first row that names every required column. With none required, it is the first row that is as
        wide as most others.
    others
        Also read the remaining columns, under their own titles. A first column with no title is called ``""``.
    ignore
        Names or patterns of columns and sheets to leave out. A required column is never left out, and ``*`` alone
        leaves nothing out: it only lets `InputTable.refuse_unused` pass.
    option
        What messages call ``ignore``, such as ``protocol.ignore``.
    sheet
        The sheet to read, where a workbook has several.
    is_title
        With no required columns, a test that one of the header's cells is expected to pass. It sets the header apart
        from a title that is as wide.
    numbered
        Call the other columns by their numbers from 1, since their titles repeat.

    Notes
    -----
    Text may be UTF-8, or the UTF-16 of Excel's "Unicode Text". The header must lie within the first 100 lines. One with
    a cell too few is read only if the first column is certainly the unnamed one, as when R saved the table, since
    unquoted decimal commas look the same. A missing value is an empty cell, ``NaN``, ``NA`` or ``#N/A``. ``1,250`` is
    refused unless the rest of the table shows which mark is decimal. Empty columns, row numbers, and columns with
    titles such as ``notes`` or ``comment`` need not be ignored.

    In a workbook, a formula's saved value is read, and one that Excel never calculated is refused. Dates and errors
    stay text. A word that is merged down several rows labels each of them, and other merged or hidden cells are
    refused. Save ``.xls``, ``.xlsb`` and ``.ods`` files as ``.xlsx``.

    A text table may have 2 GiB and 100,000 columns, but only 256 MiB if its rows differ in length or have quotes within
    cells. A sheet may have 20 million cells.
    """
    path, ignore = user_path(path), ignore_list(ignore)
    size = _checked_file(path)
    needed = set(map(name_key, required))

    def is_skipped(title: str) -> bool:
        return is_left_out(title, ignore) and name_key(title) not in needed

    worksheet = _worksheet(path, sheet, ignore, option)
    top = _top_of_text(path) if worksheet is None else _top_of_sheet(worksheet)
    header = find_header(path, top, required, is_title)
    if len(header.titles) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(header.titles):,} columns; the limit is {MAX_COLUMNS:,}.")
    if worksheet is None:
        body = _text_body(path, size, header, top)
    else:
        left_out = {at for at, title in enumerate(header.titles) if is_skipped(title)}
        worksheet.resolve_layout(path, header.line, left_out)
        body = _body(path, header, islice(enumerate(worksheet.rows, 1), header.line, None))
    if not len(body.lines):
        raise InputError(f"{path} has a header but no rows.")

    names = {name_key(name): name for name in (*required, *optional)}
    cells: dict[str, Column] = {}
    unread, ignored = list[str](), list[str]()
    for at, (title, column) in enumerate(zip(header.titles, body.columns, strict=True)):
        name = names.get(name_key(title), str(at + 1) if numbered else title)
        if not title and column.is_empty():
            continue
        if is_skipped(title):
            ignored.append(title)
        elif not others and name_key(title) not in names:
            if not column.is_empty() and (title or cells or unread):
                unread.append(title or f"number {at + 1}")
        elif not name and cells:  # pandas and R leave only the first column unnamed
            raise InputError(f"{path}, line {header.line}: column {at + 1} has values but no name.")
        elif name in cells:
            raise InputError(f"{path}, line {header.line}: two columns are named {name}.")
        else:
            cells[name] = column

    leading = _leading_rows(path, worksheet, header, body)
    under_header = leading.get(header.line + 1, "")
    is_ruled = worksheet is None and ("--" in under_header or "==" in under_header)  # as in Markdown
    ruling = header.line + 1 if is_ruled else None
    dashes = [line for line, text in leading.items() if line != ruling and any(mark in text for mark in RULING.strip())]
    last = body.lines[-1]
    return InputTable(
        path,
        body.lines,
        cells,
        header.separator,
        empty_lines=tuple(line for line in body.empty_lines if line < last and line != ruling),
        blank_lines=tuple(line for line in body.blank_lines if line < last and line != ruling),
        dashes_line=min(dashes, default=None),
        width=len(header.titles),
        above=header.above,
        unread=tuple(unread),
        ignored=(*ignored, *(worksheet.other if worksheet else ())),
        ignore=ignore,
        option=option,
    )


def top_rows(
    path: str | Path, *, ignore: Ignore = (), option: str = "ignore", sheet: str | None = None
) -> list[list[str]]:
    """The cells of up to 100 of a table's first rows with values, including any title and the header."""
    path = user_path(path)
    _checked_file(path)
    worksheet = _worksheet(path, sheet, ignore_list(ignore), option)
    top = _top_of_text(path) if worksheet is None else _top_of_sheet(worksheet)
    return [row.cells for row in likely_rows(top)]


def _checked_file(path: Path) -> int:
    """The size of a file that may be a table."""
    kind = OTHER_FORMATS.get(path.suffix.lower())
    if kind and path.is_file():
        raise InputError(
            f"{path} is {kind}, and that format is not read here. Export the values as a table, in a CSV file or an "
            ".xlsx workbook."
        )
    return checked_size(path, files.MAX_BYTES, "a table")


def _worksheet(path: Path, sheet: str | None, ignore: tuple[str, ...], option: str) -> Sheet | None:
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        from sim.tables.workbook import read_sheet

        return read_sheet(path, sheet, ignore, option)
    if sheet is not None:
        raise InputError(f"{path} is not an Excel workbook, so it has no sheet {sheet}.")
    return None


def _top_of_sheet(sheet: Sheet) -> list[TopRow]:
    return [TopRow(",", line, cells) for line, cells in enumerate(sheet.rows[:HEADER_ROWS], 1) if has_values(cells)]


def _top_of_text(path: Path) -> list[TopRow]:
    with open_text(path) as file:
        lines = _first_lines(path, file, HEADER_ROWS)
    return split_lines(lines)


def _first_lines(path: Path, file: TextIO, count: int) -> list[str]:
    lines: list[str] = []
    for line in islice(iter(partial(file.readline, _MAX_LINE), ""), count):
        if "\0" in line:
            raise InputError(f"{path} is a binary file, and not a table of text.")
        if len(line) == _MAX_LINE:
            raise InputError(f"{path}, line {len(lines) + 1} is longer than the limit of {_MAX_LINE:,} characters.")
        lines.append(line)
    return lines


def _leading_rows(path: Path, worksheet: Sheet | None, header: Header, body: Body) -> dict[int, str]:
    """The text of the first rows between the header and the values, by line. They are empty, or hold only dashes."""
    lines = [line for line in body.empty_lines[:HEADER_ROWS] if header.line < line < body.lines[0]]
    if worksheet is not None:
        return {line: "".join(worksheet.rows[line - 1]) for line in lines}
    with open_text(path) as file:
        texts = _first_lines(path, file, max(lines, default=0))
    return {line: texts[line - 1] for line in lines}


def _text_body(path: Path, size: int, header: Header, top: list[TopRow]) -> Body:
    width = len(header.titles)
    with open_text(path) as file:
        encoding = file.encoding
        lines = _count_lines(file) if width > _NARROW else 0
    if lines * width > 10**7 + 2 * size:  # a full table has a byte or more for each cell
        raise InputError(f"{path} has {width:,} columns, but most of its {lines:,} lines have far fewer cells.")
    if size >= LARGE_BYTES:
        from sim.tables.large import read_large

        below = (row for row in top if row.separator == header.separator and row.line > header.line)
        lengths = Counter(len(row.cells) for row in below)
        length = max(width, max(lengths, key=lengths.__getitem__, default=0))  # rows may end in a separator
        body = read_large(path, encoding, header, min(length, width + 1))
        if body is not None and all(column.is_empty() for column in body.columns[width:]):
            return body._replace(columns=body.columns[:width])
        checked_size(path, files.MAX_TEXT_BYTES, "a table whose rows differ in length or have quotes inside cells")
    with open_text(path) as file:
        return _body(path, header, _csv_rows(path, file, header))


def _count_lines(file: TextIO) -> int:
    count, last = 0, "\n"
    while block := file.read(2**20):
        count, last = count + block.count("\n"), block[-1]
    return count if last == "\n" else count + 1


def _csv_rows(path: Path, file: TextIO, header: Header) -> Iterator[tuple[int, list[str]]]:
    """The rows below the header, each with the line on which it ends."""
    # The added line is read as an empty row, unless a quote is still open at the end of the file.
    lines = chain(islice(file, header.line, None), ["\n"])
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
    begins = ends = header.line
    row: list[str] = []
    try:
        for row in reader:
            begins, ends = ends + 1, header.line + reader.line_num
            yield ends, row
    except csv.Error as error:
        raise InputError(f"{path}, line {ends + 1} is not readable: {error}. Is a quote left open?") from None
    if row:
        raise InputError(f"{path}, line {begins}: a quote is opened and never closed.")


def _body(path: Path, header: Header, rows: Iterable[tuple[int, list[str]]]) -> Body:
    titles, width = header.titles, len(header.titles)
    lines, empty_lines, blank_lines = list[int](), list[int](), list[int]()

    def filled_rows() -> Iterator[list[str]]:
        for line, row in rows:
            first = row[0].strip() if row else ""
            if not first.strip(RULING) and not has_values(row):
                empty_lines.append(line)
                if len(row) <= 1:
                    blank_lines.append(line)
            elif len(row) > width and any(map(str.strip, row[width:])):
                raise InputError(
                    f"{path}, line {line}: there are more cells than the header's {width}. "
                    f"Put quotes around any value that holds {header.separator!r}."
                )
            elif first != titles[0] or any(a.strip() != b for a, b in zip_longest(row, titles, fillvalue="")):
                lines.append(line)
                yield row

    columns: list[list[str]] = [[] for _ in titles]
    remaining = filled_rows()
    while some := list(islice(remaining, _ROWS_AT_ONCE)):
        for column, cells in zip(columns, zip_longest(titles, *some, fillvalue=""), strict=False):
            shared = {cell: cell.strip() for cell in set(cells)}  # equal cells then take the memory of one
            column += map(shared.__getitem__, cells[1:])
    finished = []
    for column in columns:
        finished.append(TextColumn(column))
        column.clear()
    return Body(tuple(lines), finished, empty_lines, blank_lines)
