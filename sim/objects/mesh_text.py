"""What the text formats share: reading in blocks, rows of numbers, and noticing a last line that broke off."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sim.errors import InputError
from sim.objects.mesh import Indices

_BLOCK = 2**18
_LONGEST_LINE = 2**27
_STRAY_ZEROS = 16


def text_blocks(path: Path) -> Iterator[str]:
    """A text file in blocks of whole lines, which may be UTF-8, or UTF-16 with its byte-order mark."""
    with path.open("rb") as raw:
        is_utf16 = raw.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    # Only comments and names may hold anything but ASCII, so another 8-bit encoding does no harm.
    with path.open(encoding="utf-16" if is_utf16 else "utf-8-sig", errors="replace") as file:
        while block := file.read(_BLOCK):
            rest = file.readline(_LONGEST_LINE)
            if len(rest) == _LONGEST_LINE:
                raise InputError(f"it has a line of over {_LONGEST_LINE:,} characters, which is the limit.")
            block += rest
            if "\0" in block:
                if block.count("\0") > _STRAY_ZEROS:
                    raise InputError(
                        "it has zero bytes where text belongs, so it is damaged, cut short, or in an encoding that "
                        "is not read. Save it again as UTF-8."
                    )
                block = block.replace("\0", " ")
            yield block


def filled_lines(text: str) -> list[str]:
    """The lines that are not blank, without the spaces around them."""
    return list(filter(None, map(str.strip, text.split("\n"))))


def number_columns(lines: list[str], columns: list[int], dtype: type, what: str) -> np.ndarray:
    """``(line, column)`` numbers from the given columns of lines that describe ``what``."""
    try:
        return np.loadtxt(lines, dtype, comments=None, usecols=columns, ndmin=2)
    except ValueError as error:
        raise InputError(f"its {what} are cut short, or are not all numbers with decimal points ({error})") from None


def counted_lists(lines: list[str], column: int = 0) -> tuple[Indices, Indices]:
    """All the indices, and the counts, of lines that have a count in ``column`` and then that many indices."""
    if lines[0].split()[column : column + 1] == ["3"]:
        try:
            rows = np.loadtxt(lines, np.int64, comments=None, usecols=range(column, column + 4), ndmin=2)
        except ValueError:
            pass  # some line is not a triangle, and the code below reads it or says what is wrong
        else:
            if (rows[:, 0] == 3).all():
                return rows[:, 1:].ravel(), rows[:, 0].copy()

    sizes = number_columns(lines, [column], np.int64, "faces")[:, 0]
    words = np.fromiter(map(len, map(str.split, lines)), np.int64, len(lines))
    short = (sizes < 0) | (sizes >= words - column)
    if short.any():
        raise InputError(f"face {short.argmax()} lists fewer vertices than it promises, so it may be cut short.")
    corners, starts = np.empty(sizes.sum(), np.int64), np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        numbers = np.flatnonzero(sizes == size)
        alike = [lines[number] for number in numbers.tolist()]
        columns = list(range(column + 1, column + 1 + size))
        corners[starts[numbers, None] + np.arange(size)] = number_columns(alike, columns, np.int64, "faces")
    return corners, sizes


def check_last_index(corners: Indices, sizes: Indices, first_index: int = 0) -> None:
    """Refuse a file with no final line break whose last index has lost digits, as 12 for 123.

    The sign of that is a last corner which lies elsewhere on the surface, while a vertex that neighbours both
    corners beside it has an index that starts with the same digits.
    """
    if len(sizes) < 2 or sizes[-1] < 3:
        return
    others, last_face = corners[: -sizes[-1]], corners[-sizes[-1] :]
    face_of = np.repeat(np.arange(len(sizes) - 1), sizes[:-1])
    near_first, near_previous = (set(others[np.isin(face_of, face_of[others == v])]) for v in last_face[[0, -2]])
    last = last_face[-1]
    repeated = last in last_face[:-1]
    if not repeated and (last not in others or (last in near_first and last in near_previous)):
        return
    for vertex in (near_first & near_previous) - set(last_face):
        if str(vertex + first_index).startswith(str(last + first_index)):
            raise InputError("it seems cut short within its last number. If it is whole, add a line break at its end.")
