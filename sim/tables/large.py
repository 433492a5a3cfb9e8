"""Large text tables, which Arrow reads with no Python object for each cell.

Arrays pass between Arrow and NumPy as buffers, since Arrow's own conversions import pandas, which takes 0.3 s.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from sim.tables.columns import NUMBER, RULING, Body, Column, Rows, as_lines
from sim.tables.header import Header

_BLOCK_BYTES = 2**19  # larger blocks take fresh pages from the system, which costs more than parsing them
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # those that str.strip removes


class ArrowColumn(Column):
    """A column of Arrow strings, in the blocks in which it was read."""

    def __init__(self, cells: pa.ChunkedArray) -> None:
        self._cells = cells

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, row: Any) -> Any:
        return tuple(self._cells[row].to_pylist()) if isinstance(row, slice) else self._cells[row].as_py()

    def __iter__(self) -> Iterator[str]:
        for block in self._cells.chunks:
            yield from block.to_pylist()

    def floats(self) -> NDArray[np.float64]:
        values, start = np.empty(len(self)), 0
        for block in self._cells.chunks:
            values[start : start + len(block)] = _floats(block)
            start += len(block)
        return values

    def labels(self) -> tuple[Rows, list[str]]:
        if not len(self):
            return np.empty(0, np.int32), []
        blocks = pc.dictionary_encode(self._cells).chunks
        return np.concatenate([np.from_dlpack(block.indices) for block in blocks]), blocks[-1].dictionary.to_pylist()

    def matches(self, pattern: str) -> NDArray[np.bool_]:
        return _mask(pc.match_substring_regex(self._cells, f"^(?:{pattern})$"))

    def holds(self, character: str) -> bool:
        return any(ord(character) in _bytes(block) for block in self._cells.chunks)

    def is_empty(self) -> bool:
        return not any(len(_bytes(block)) for block in self._cells.chunks)

    def equals(self, text: str | None) -> NDArray[np.bool_]:
        """Whether each cell is this text or, for None, is empty or ruling."""
        found = [np.zeros(0, bool)]
        for block in self._cells.chunks:
            if text is None:
                found.append(_numbers(pc.binary_length(pc.ascii_ltrim(block, RULING))) == 0)
            else:
                is_as_long = _numbers(pc.binary_length(block)) == len(text.encode())
                found.append(is_as_long & _mask(pc.starts_with(block, text)) if is_as_long.any() else is_as_long)
        return np.concatenate(found)

    def take(self, rows: Rows) -> ArrowColumn:
        if (np.diff(rows) > 0).all() and not (rows < 0).any():  # a filter does not copy the whole column first
            kept = np.zeros(len(self), bool)
            kept[rows] = True
            return ArrowColumn(self._cells.filter(_arrow_mask(kept)))
        empty = pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(bytes(8)), pa.py_buffer(b"")])
        cells = pa.chunked_array([*self._cells.chunks, empty])
        return ArrowColumn(cells.take(_arrow(rows.astype(np.int64) % len(cells))))


def read_large(path: Path, encoding: str, header: Header, width: int, lines: int) -> Body | None:
    """The rows below the header, in a file of so many ``lines``. None unless each is one line of ``width`` cells."""
    names = [str(at) for at in range(width)]
    try:
        table = csv.read_csv(
            pa.OSFile(str(path)),
            csv.ReadOptions(
                use_threads=False,
                block_size=max(_BLOCK_BYTES, min(2**13 * width, 2**26)),
                skip_rows=header.line,
                column_names=names,
                encoding="utf8" if encoding.startswith("utf-8") else encoding,
            ),
            csv.ParseOptions(delimiter=header.separator, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except (pa.ArrowException, UnicodeError):
        return None
    if len(table) != lines - header.line:
        return None
    columns = [ArrowColumn(pa.chunked_array(map(_stripped, cells.chunks), pa.string())) for cells in table.columns]
    del table
    if any(column.holds('"') for column in columns):  # Arrow does not see a quote that follows a space
        return None

    titles = header.titles + [""] * (width - len(header.titles))
    empty, repeats = _rows_of(columns, [None] * width), _rows_of(columns, titles)
    first = header.line + 1
    if not len(empty) and not len(repeats):
        return Body(range(first, lines + 1), columns, (), ())
    kept = np.delete(np.arange(len(columns[0])), np.union1d(empty, repeats))
    for at, column in enumerate(columns):
        columns[at] = column.take(kept)
    empty_lines = as_lines(empty[empty < kept.max(initial=0)] + first)
    return Body(as_lines(kept + first), columns, empty_lines, _blank_lines(path, encoding, header, set(empty_lines)))


def _rows_of(columns: list[ArrowColumn], wanted: Sequence[str | None]) -> Rows:
    """The rows whose every cell is the wanted text or, for None, is empty or ruling."""
    rows = np.flatnonzero(columns[0].equals(wanted[0]))
    for column, text in zip(columns[1:], wanted[1:], strict=True):
        if len(rows):
            rows = rows[column.take(rows).equals(text)]
    return rows


def _blank_lines(path: Path, encoding: str, header: Header, empty: set[int]) -> list[int]:
    """Those of the empty lines that have no separator. Arrow does not tell them apart."""
    if not empty:
        return []
    with path.open(encoding=encoding) as file:
        numbered = enumerate(islice(file, max(empty)), 1)
        return [line for line, text in numbered if line in empty and header.separator not in text]


def _stripped(block: pa.Array) -> pa.Array:
    is_plain = _bytes(block).view(np.int8).min(initial=127) > ord(" ")  # what is not ASCII is negative here
    return block if is_plain else pc.utf8_trim(block, _SPACES)


def _floats(block: pa.Array) -> NDArray[np.float64]:
    if ord(",") in _bytes(block):
        block = pc.replace_substring(block, ",", ".")
    values = np.full(len(block), np.nan)
    filled = _numbers(pc.binary_length(block)) > 0
    # A cast is slow to fail, so a block with letters in it is sorted by the pattern first.
    letters = _bytes(block)[_bytes(block) > ord("9")]
    if np.isin(letters, list(b"eENna")).all():
        try:
            numbers = block if filled.all() else block.filter(_arrow_mask(filled))
            values[filled] = _numbers(pc.cast(numbers, pa.float64()))
            return values
        except pa.ArrowInvalid:
            pass
    is_number = pc.match_substring_regex(block, f"^(?:{NUMBER})$")
    values[_mask(is_number)] = _numbers(pc.cast(block.filter(is_number), pa.float64()))
    return values


def _bytes(block: pa.Array) -> NDArray[np.uint8]:
    """The text of a block's cells, end to end."""
    _, offsets, text = block.buffers()
    if not len(block) or text is None:
        return np.empty(0, np.uint8)
    start, stop = np.frombuffer(offsets, np.int32)[[block.offset, block.offset + len(block)]]
    return np.frombuffer(text, np.uint8)[start:stop]


def _numbers(values: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    if not len(values):
        return np.empty(0)
    return np.from_dlpack(values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values)


def _mask(values: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    return _numbers(pc.cast(values, pa.uint8())).astype(bool)


def _arrow(rows: NDArray[np.int64]) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])


def _arrow_mask(mask: NDArray[np.bool_]) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, pa.py_buffer(np.packbits(mask, bitorder="little"))])
