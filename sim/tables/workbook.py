"""One sheet of an Excel workbook, as rows of text.

Calamine reads the values. It does not tell of hidden rows, errors or formulas, so those are taken from the XML.
"""

from __future__ import annotations

import re
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from python_calamine import CalamineError, CalamineWorkbook

from sim.errors import InputError
from sim.tables.names import ignore_setting, is_left_out, some_names

MAX_UNPACKED_BYTES = 2**30
MAX_CELLS = 20_000_000

_TRUE = ("1", "true")
_DAMAGED = (
    zipfile.BadZipFile,
    zlib.error,
    CalamineError,
    ElementTree.ParseError,
    expat.ExpatError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    ValueError,
)


@dataclass(frozen=True)
class Sheet:
    """A sheet's ``rows`` from A1, and the names of the ``other`` sheets that hold something."""

    name: str
    rows: list[list[str]]
    other: tuple[str, ...]
    marks: _Marks

    def resolve_layout(self, path: Path, header_line: int, left_out: set[int]) -> None:
        """Repeat each label that is merged down several rows, and refuse any other merged or hidden cells.

        Titles above the header, and the columns that are ``left_out``, may be laid out in any way.
        """
        where = f"{path}, sheet {self.name}"
        used = [column for column in range(len(self.rows[0])) if column not in left_out]
        for row in self.marks.hidden_rows:
            if header_line <= row < len(self.rows) and any(self.rows[row]):
                raise InputError(f"{where}: row {row + 1} is hidden. Show the hidden rows to use them, or delete them.")
        for first, last in self.marks.hidden_columns:
            for column in used:
                if first <= column <= last and any(row[column] for row in self.rows[header_line:]):
                    raise InputError(f"{where}: column {_letters(column)} is hidden. Show it, ignore it or delete it.")
        for cell, (row, column) in self.marks.uncalculated.items():
            if row >= header_line - 1 and column not in left_out:
                raise InputError(
                    f"{where}: the formula in {cell} has no saved value. Open the workbook in Excel and save it again."
                )
        for cells in self.marks.merged:
            (top, left), (bottom, right) = map(_place, cells.split(":"))
            if bottom < header_line - 1 or top >= len(self.rows) or not any(left <= at <= right for at in used):
                continue
            label = self.rows[top][left]
            if left != right or top < header_line or re.fullmatch(r"[-+.,\deE]+", label):
                raise InputError(f"{where}: the cells {cells} are merged. Unmerge them, and give each its own value.")
            for below in self.rows[top : bottom + 1]:
                below[left] = label


@dataclass
class _Marks:
    """What a sheet's XML says besides its values. Rows and columns count from 0."""

    height: int = 0
    width: int = 0
    hidden_rows: list[int] = field(default_factory=list)
    hidden_columns: list[tuple[int, int]] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)
    errors: dict[tuple[int, int], str] = field(default_factory=dict)
    uncalculated: dict[str, tuple[int, int]] = field(default_factory=dict)


def read_sheet(path: Path, sheet: str | None, ignore: tuple[str, ...], option: str) -> Sheet:
    """The named sheet, or else the only one that holds something and is not ignored."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over 1 GiB, the limit for a workbook. Save the sheet as CSV.")
            parts, is_stale = _sheet_parts(archive)
            filled = [name for name, part in parts.items() if _holds_values(archive, part)]
            name = _chosen(path, filled, sheet, ignore, option)
            marks = _Scanner(is_stale).scan(archive, parts[name])
        if marks.height * marks.width > MAX_CELLS:
            raise InputError(
                f"{path}, sheet {name} reaches to {_letters(marks.width - 1)}{marks.height}, and the limit is "
                f"{MAX_CELLS:,} cells. Delete any stray cells, or save the sheet as CSV."
            )
        with CalamineWorkbook.from_path(path) as workbook:
            values = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    except InputError:
        raise
    except _DAMAGED as error:
        raise InputError(
            f"{path} cannot be read as an Excel workbook ({error}). It may be damaged, protected by a password, or a "
            "file of another kind."
        ) from None
    rows = [list(map(_text, row)) + [""] * (marks.width - len(row)) for row in values]
    rows += [[""] * marks.width for _ in range(marks.height - len(rows))]
    for (row, column), error_text in marks.errors.items():
        rows[row][column] = error_text
    return Sheet(name, rows, tuple(other for other in filled if other != name), marks)


def _sheet_parts(archive: zipfile.ZipFile) -> tuple[dict[str, str], bool]:
    """Each sheet's file in the archive, and whether the workbook asks for its formulas to be calculated on opening."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    parts = {}
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        [link] = (value for key, value in sheet.items() if key.endswith("}id"))
        target = targets[link]
        parts[sheet.attrib["name"]] = target[1:] if target.startswith("/") else f"xl/{target}"
    return parts, any(each.get("fullCalcOnLoad") in _TRUE for each in book.iterfind("{*}calcPr"))


def _holds_values(archive: zipfile.ZipFile, part: str) -> bool:
    with archive.open(part) as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag.endswith(("}v", "}t", "}f")) and element.text:
                return True
            element.clear()
    return False


def _chosen(path: Path, filled: list[str], sheet: str | None, ignore: tuple[str, ...], option: str) -> str:
    if not filled:
        raise InputError(f"{path} is empty: none of its sheets holds anything.")
    if sheet is not None:
        named = [name for name in filled if name.casefold() == str(sheet).casefold()]
        if not named:
            raise InputError(f"{path} has no sheet {sheet} that holds anything, only {some_names(filled)}.")
        return named[0]
    wanted = [name for name in filled if not is_left_out(name, ignore)] or filled
    if len(wanted) > 1:
        raise InputError(
            f"{path} has several sheets: {some_names(wanted)}. Save the table in a workbook of its own, or ignore "
            f"the other sheets. To read {wanted[0]}, add {ignore_setting(option, [*ignore, *wanted[1:]])}."
        )
    return wanted[0]


class _Scanner:
    """Collects the `_Marks` of one sheet, as the XML parser reports its elements."""

    def __init__(self, is_stale: bool) -> None:
        self.is_stale, self.marks = is_stale, _Marks()
        self.row = self.column = -1
        self.columns: dict[str, int] = {}
        self.kind, self.has_formula, self.value = "", False, list[str]()
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self.start

    def scan(self, archive: zipfile.ZipFile, part: str) -> _Marks:
        with archive.open(part) as file:
            self.parser.ParseFile(file)
        return self.marks

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, marks = tag.rpartition(":")[2], self.marks
        if tag == "c":
            self.start_cell(attributes)
        elif tag in ("v", "is", "f"):
            marks.height, marks.width = max(marks.height, self.row + 1), max(marks.width, self.column + 1)
            self.has_formula |= tag == "f"
            if self.has_formula or self.kind == "e":
                self.parser.EndElementHandler = self.end
                self.parser.CharacterDataHandler = self.value.append if tag == "v" else None
        elif tag == "row":
            self.row, self.column = int(attributes.get("r", self.row + 2)) - 1, -1
            if attributes.get("hidden") in _TRUE:
                marks.hidden_rows.append(self.row)
        elif tag == "col" and attributes.get("hidden") in _TRUE:
            marks.hidden_columns.append((int(attributes["min"]) - 1, int(attributes["max"]) - 1))
        elif tag == "mergeCell" and re.fullmatch(r"[A-Z]{1,3}[1-9]\d*:[A-Z]{1,3}[1-9]\d*", attributes["ref"]):
            marks.merged.append(attributes["ref"])

    def start_cell(self, attributes: dict[str, str]) -> None:
        self.kind, self.has_formula = attributes.get("t", ""), False
        self.column += 1
        if "r" in attributes:
            letters = attributes["r"].rstrip("0123456789")
            if letters not in self.columns:
                self.columns[letters] = _place(f"{letters}1")[1]
            self.row, self.column = int(attributes["r"][len(letters) :]) - 1, self.columns[letters]

    def end(self, tag: str) -> None:
        """Called only within a cell that has a formula or an error."""
        if tag.rpartition(":")[2] != "c":
            return
        value, place = "".join(self.value).strip(), (self.row, self.column)
        # Libraries that cannot calculate save no value, or save 0 and ask Excel to calculate on opening.
        is_missing = (not value and self.kind != "str") or (self.is_stale and value in ("", "0"))
        if self.kind == "e":
            self.marks.errors[place] = value
        elif is_missing:
            self.marks.uncalculated[f"{_letters(self.column)}{self.row + 1}"] = place
        self.value.clear()
        self.parser.EndElementHandler = self.parser.CharacterDataHandler = None


def _text(value: Any) -> str:
    """A number in full precision. A date or a time stays text, so that it cannot pass for a number."""
    if isinstance(value, bool):
        return str(value).upper()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def _place(cell: str) -> tuple[int, int]:
    """The row and the column of a cell such as B7."""
    letters, column = cell.rstrip("0123456789"), 0
    for letter in letters.upper():
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(cell[len(letters) :]) - 1, column - 1


def _letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (_letters(before - 1) if before > 0 else "") + chr(ord("A") + last)
