"""Which files are tables, how large they may be, and opening those that are text."""

from __future__ import annotations

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from sim.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
"""By which a search of a folder knows a table. A text file that the user names may have any suffix."""

MAX_BYTES = 2 * 2**30
MAX_TEXT_BYTES = 256 * 2**20
"""For a file that is held as Python strings: a list, a JSON file, or a table with rows of uneven length."""

OTHER_FORMATS = {
    ".mat": "a MATLAB file",
    ".nwb": "an NWB file",
    ".h5": "an HDF5 file",
    ".hdf5": "an HDF5 file",
    ".measurements": "a file of Janelia Whisk's measurements",
    ".whiskers": "a file of Janelia Whisk's traced whiskers",
    ".slp": "a SLEAP project",
    ".npy": "a NumPy array",
    ".npz": "a NumPy archive",
    ".pkl": "a Python pickle",
    ".pickle": "a Python pickle",
    ".parquet": "a Parquet file",
    ".xls": "a workbook in the format of Excel 2003",
    ".xlsb": "a binary Excel workbook",
    ".ods": "an OpenDocument spreadsheet",
    ".numbers": "an Apple Numbers spreadsheet",
    ".gz": "a compressed file",
    ".zip": "a compressed folder",
}
"""Files that are given in place of a table, and what to call them."""


def user_path(path: str | Path) -> Path:
    return Path(str(path)).expanduser()


def checked_size(path: Path, limit: int, what: str) -> int:
    """The size of a file in bytes, if it is within the limit for ``what`` it is."""
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if size > limit:
        raise InputError(f"{path} is larger than {limit >> 20:,} MiB, the limit for {what}. Divide it into parts.")
    return size


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A text file in UTF-8, or in the UTF-16 of Excel's "Unicode Text". Any failure to read it is an `InputError`."""
    try:
        with path.open("rb") as file:
            encoding = "utf-16" if file.read(2) in (BOM_UTF16_LE, BOM_UTF16_BE) else "utf-8-sig"
        with path.open(encoding=encoding) as text:
            yield text
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        with path.open("rb") as file:
            is_binary = b"\0" in file.read(4096)
        if is_binary:
            raise InputError(f"{path} is a binary file, and not text.") from None
        raise InputError(f"{path} is not UTF-8 text. Save it again as 'CSV UTF-8'.") from None


def read_text(path: str | Path) -> str:
    """The content of a text file that the user named."""
    path = user_path(path)
    checked_size(path, MAX_TEXT_BYTES, "a text file")
    with open_text(path) as file:
        return file.read()
