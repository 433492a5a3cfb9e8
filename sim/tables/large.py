"""Large text tables, which Arrow reads with no Python object for each cell.

Arrays pass between Arrow and NumPy as buffers, since Arrow's own conversions import pandas, which takes 0.3 s.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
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

_BLOCK_BYTES = 2**20
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # those that str.strip removes


class ArrowColumn(Column):
    """A column of Arrow strings, in the blocks in which it was read."""

    def __init__(self, cells: pa.ChunkedArray) -> None:
        self._cells = cells

    @cached_property
    def lowest(self) -> int:
        """The lowest byte in its cells, which rules out most searches. What is not ASCII counts as negative."""
        return min((int(_bytes(block).view(np.int8).min(initial=127)) for block in self._cells.chunks), default=127)

    def stripped(self) -> ArrowColumn:
        return self if self.lowest > ord(" ") else ArrowColumn(pc.utf8_trim(self._cells, _SPACES))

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
        cells = self._cells
        if all(map(_is_plain_integers, cells.chunks)):  # integers are quicker to look up than text
            cells = pc.cast(cells, pa.int32())
        blocks = pc.dictionary_encode(cells).chunks
        codes = np.concatenate([_numbers(block.indices) for block in blocks if len(block)])
        return codes, list(map(str, blocks[-1].dictionary.to_pylist()))

    def matches(self, pattern: str) -> NDArray[np.bool_]:
        return _mask(pc.match_substring_regex(self._cells, f"^(?:{pattern})$"))

    def holds(self, character: str) -> bool:
        return ord(character) >= self.lowest and any(ord(character) in _bytes(block) for block in self._cells.chunks)

    def is_empty(self) -> bool:
        return not any(len(_bytes(block)) for block in self._cells.chunks)

    def rows_like(self, text: str | None) -> Rows:
        """The rows whose cell is this text or, for None, is empty or ruling."""
        found, start = [np.arange(0)], 0
        for block in self._cells.chunks:
            characters, lengths = _bytes(block), np.diff(_offsets(block))
            if text is None and characters.min(initial=ord("0")) >= ord(".") and characters.max(initial=0) <= ord("9"):
                found.append(start + np.flatnonzero(lengths == 0))
            elif text is None:
                found.append(start + np.flatnonzero(_numbers(pc.binary_length(pc.ascii_ltrim(block, RULING))) == 0))
            elif characters.max(initial=0) >= max(text.encode(), default=0):
                is_equal = (lengths == len(text.encode())) & _mask(pc.starts_with(block, text))
                found.append(start + np.flatnonzero(is_equal))
            start += len(block)
        return np.concatenate(found)

    def take(self, rows: Rows) -> ArrowColumn:
        if not len(rows):
            return ArrowColumn(self._cells.slice(0, 0))
        if rows[0] >= 0 and (rows[1:] > rows[:-1]).all():  # these ways do not copy the whole column
            if rows[-1] - rows[0] == len(rows) - 1:
                return ArrowColumn(self._cells.slice(int(rows[0]), len(rows)))
            kept = np.zeros(len(self), bool)
            kept[rows] = True
            return ArrowColumn(self._cells.filter(_arrow_mask(kept)))
        empty = pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(bytes(8)), pa.py_buffer(b"")])
        cells = pa.chunked_array([*self._cells.chunks, empty])
        return ArrowColumn(cells.take(_arrow(rows.astype(np.int64) % len(cells))))


def read_large(path: Path, encoding: str, header: Header, width: int) -> Body | None:
    """The rows below the header. None unless each is one line of ``width`` cells."""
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
    columns = list(map(ArrowColumn, table.columns))
    del table
    # Arrow does not see a quote that follows a space, and does not count the lines within a cell.
    if any(column.holds(character) for column in columns for character in '"\n\r'):
        return None
    for at, column in enumerate(columns):
        columns[at] = column.stripped()

    titles = header.titles + [""] * (width - len(header.titles))
    empty, repeats = _rows_of(columns, [None] * width), _rows_of(columns, titles)
    first = header.line + 1
    if not len(empty) and not len(repeats):
        return Body(range(first, first + len(columns[0])), columns, (), ())
    kept = np.delete(np.arange(len(columns[0])), np.union1d(empty, repeats))
    for at, column in enumerate(columns):
        columns[at] = column.take(kept)
    empty_lines = as_lines(empty[empty < kept.max(initial=0)] + first)
    return Body(as_lines(kept + first), columns, empty_lines, _blank_lines(path, encoding, header, set(empty_lines)))


def _rows_of(columns: list[ArrowColumn], wanted: Sequence[str | None]) -> Rows:
    """The rows whose every cell is the wanted text or, for None, is empty or ruling."""
    rows = columns[0].rows_like(wanted[0])
    for column, text in zip(columns[1:], wanted[1:], strict=True):
        if len(rows):
            rows = rows[column.take(rows).rows_like(text)]
    return rows


def _blank_lines(path: Path, encoding: str, header: Header, empty: set[int]) -> list[int]:
    """Those of the empty lines that have no separator. Arrow does not tell them apart."""
    if not empty:
        return []
    with path.open(encoding=encoding) as file:
        numbered = enumerate(islice(file, max(empty)), 1)
        return [line for line, text in numbered if line in empty and header.separator not in text]


def _is_plain_integers(block: pa.Array) -> bool:
    """Whether each cell is written as Python writes an integer. As labels, 07 and 7 differ."""
    characters, offsets = _bytes(block), _offsets(block)
    if not len(block):
        return True
    lengths = np.diff(offsets)
    if lengths.min() == 0 or lengths.max() > 9 or characters.min() < ord("0") or characters.max() > ord("9"):
        return False
    return not ((characters.take(offsets[:-1] - offsets[0]) == ord("0")) & (lengths > 1)).any()


def _floats(block: pa.Array) -> NDArray[np.float64]:
    if ord(",") in _bytes(block):
        block = pc.replace_substring(block, ",", ".")
    characters, filled = _bytes(block), np.diff(_offsets(block)) > 0
    values = np.full(len(block), np.nan)
    # A cast is slow to fail, so it is not tried on a block with letters that no number has.
    if characters.max(initial=0) <= ord("9") or np.isin(characters[characters > ord("9")], list(b"eENna")).all():
        with suppress(pa.ArrowInvalid):
            if filled.all():
                return _numbers(pc.cast(block, pa.float64()))
            values[filled] = _numbers(pc.cast(block.filter(_arrow_mask(filled)), pa.float64()))
            return values
    is_number = pc.match_substring_regex(block, f"^(?:{NUMBER})$")
    values[_mask(is_number)] = _numbers(pc.cast(block.filter(is_number), pa.float64()))
    return values


def _offsets(block: pa.Array) -> NDArray[np.int32]:
    """Where each of a block's cells begins in its text, and where the last one ends."""
    if not len(block):
        return np.zeros(1, np.int32)
    return np.frombuffer(block.buffers()[1], np.int32)[block.offset : block.offset + len(block) + 1]


def _bytes(block: pa.Array) -> NDArray[np.uint8]:
    """The text of a block's cells, end to end."""
    offsets = _offsets(block)
    return np.frombuffer(block.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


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
