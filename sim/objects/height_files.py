"""Height maps as instruments and people save them: a grid of numbers in text, a NumPy array, or a grey image."""

from __future__ import annotations

import csv
import os
import re
from pathlib import Path

import numpy as np

from sim.errors import InputError
from sim.tables.files import MAX_TEXT_BYTES, OTHER_FORMATS, WORKBOOK_SUFFIXES, checked_size, read_text, user_path
from sim.whiskers.array import Floats

MAX_PIXELS = 2048**2

_IMAGES = (".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg")
_IMAGE_FORMATS = ("PNG", "TIFF", "BMP", "JPEG")
"""Pillow tells formats by content, and would hand a PostScript file to Ghostscript, which runs it."""
_COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A|#+[,;\t])")  # a spreadsheet's error, such as #DIV/0!, is a cell


def read_heights(name: str | os.PathLike[str]) -> Floats:
    """``(row, column)`` the numbers in a file, in whatever unit it has."""
    path = user_path(os.fspath(name))
    checked_size(path, MAX_TEXT_BYTES, "a height map")
    suffix = path.suffix.lower()
    if suffix == ".npy":
        try:
            return np.load(path, mmap_mode="r", allow_pickle=False)
        except (ValueError, OSError, EOFError) as error:
            raise InputError(f"{path} is not an array of numbers: {error}") from None
    if suffix in _IMAGES:
        return _image(path)
    if suffix in (*OTHER_FORMATS, *WORKBOOK_SUFFIXES):
        raise InputError(f"{path} cannot be read as a height map. Save it as CSV, .npy, or a grey PNG or TIFF image.")
    return _grid(path)


def _image(path: Path) -> Floats:
    from PIL import Image

    try:
        with Image.open(path, formats=_IMAGE_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS or getattr(image, "n_frames", 1) > 1:
                raise InputError(f"{path} must be a single image of at most {MAX_PIXELS:,} pixels.")
            if image.mode != "P" and len(image.getbands()) == 1:
                return np.asarray(image)
            colours = np.asarray(image.convert("RGBA"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not an image that can be read: {error}") from None
    if np.ptp(colours[..., :3], axis=-1).any() or np.ptp(colours[..., 3]):
        raise InputError(f"{path} has colours or clear parts, which do not say how high it is. Export it in grey.")
    return colours[..., 0]


def _grid(path: Path) -> Floats:
    """Lines of words above the numbers are a title. The last line shows the separator."""
    lines = [(at, line) for at, line in enumerate(read_text(path).splitlines(), 1) if line.strip(' \t,;"')]
    lines = [(at, line) for at, line in lines if not _COMMENT.match(line)]
    if not lines:
        raise InputError(f"{path} has no heights.")
    last = lines[-1][1].strip()
    separator = next((mark for mark in ";\t," if mark in last), " ")
    rows: list[list[float]] = []
    for at, line in lines:
        cells = _cells(line, separator)
        numbers = [_number(cell) for cell in cells]
        if None in numbers or not cells:
            if rows:
                cell = cells[numbers.index(None)]
                raise InputError(f"{path}, line {at}: {cell!r:.40} is not a number. Every point needs its height.")
            _refuse_labels(path, at, cells, numbers)
        elif rows and len(numbers) != len(rows[0]):
            raise InputError(
                f"{path}, line {at}: there are {len(numbers)} heights, and the first row has {len(rows[0])}."
            )
        else:
            rows.append([value for value in numbers if value is not None])
    if not rows:
        raise InputError(f"{path} has no row that is all numbers. Save the heights alone, with a line for each row.")
    return _without_coordinates(path, np.array(rows))


def _cells(line: str, separator: str) -> list[str]:
    cells = (
        line.split() if separator == " " else [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    )
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def _refuse_labels(path: Path, at: int, cells: list[str], numbers: list[float | None]) -> None:
    """A line that is mostly numbers is no title. It labels the columns, or is a row with a point missing."""
    if numbers.count(None) < len(numbers) / 2:
        cell = cells[numbers.index(None)]
        raise InputError(
            f"{path}, line {at}: {cell!r:.40} is not a number. Save the heights alone, with no labels of rows or "
            "columns and no gaps."
        )


def _without_coordinates(path: Path, grid: Floats) -> Floats:
    """The grid, unless it holds positions or counters that would be taken for heights."""
    if grid.shape[1] in (2, 3) and len(grid) > 3:
        raise InputError(
            f"{path} has {grid.shape[1]} columns, like a list of positions with their heights. Save the heights alone, "
            "as a grid or as one column."
        )
    if min(grid.shape) > 2:
        for which, first, second in (("row", grid[0], grid[1]), ("column", grid[:, 0], grid[:, 1])):
            if _counts_evenly(first) and not _counts_evenly(second):
                raise InputError(f"The first {which} of {path} counts up evenly, like a label. Save the heights alone.")
    return grid


def _counts_evenly(values: Floats) -> bool:
    steps = np.diff(values[1:])
    return bool(len(steps) > 1 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-2, atol=0))
