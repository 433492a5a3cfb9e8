"""Large text tables, which Arrow reads with no Python object for each cell.

Arrays pass between Arrow and NumPy as buffers, since Arrow's own conversions import pandas, which takes 0.3 s.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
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
    """Cells end to end in one buffer, with their lengths. That takes as much memory as the file does.

    Arrow works on them a block at a time, and the buffer goes back to the system as soon as the column is dropped.
    """

    def __init__(self, blocks: Iterable[pa.Array] = ()) -> None:
        self._text = bytearray()
        self._lengths: list[NDArray[np.unsignedinteger[Any]]] = []
        self._first_rows, self._first_bytes = [0], [0]
        self._is_stripped = True
        for block in blocks:
            self.append(block)

    def append(self, block: pa.Array) -> None:
        """Add cells, while the column is being read."""
        if not len(block):
            return
        characters, lengths = _bytes(block), np.diff(_offsets(block))
        self._text += characters.data
        self._lengths.append(lengths.astype(np.min_scalar_type(lengths.max())))
        self._first_rows.append(len(self) + len(block))
        self._first_bytes.append(len(self._text))
        if characters.view(np.int8).min(initial=127) <= ord(" "):  # what is not ASCII is negative here
            self._is_stripped = False

    def _characters(self, at: int) -> NDArray[np.uint8]:
        return np.frombuffer(self._text, np.uint8)[self._first_bytes[at] : self._first_bytes[at + 1]]

    def _block(self, at: int) -> pa.Array:
        offsets = np.zeros(len(self._lengths[at]) + 1, np.int32)
        np.cumsum(self._lengths[at], dtype=np.int32, out=offsets[1:])
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._characters(at))]
        return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)

    def _blocks(self) -> Iterator[pa.Array]:
        return map(self._block, range(len(self._lengths)))

    def stripped(self) -> ArrowColumn:
        return self if self._is_stripped else ArrowColumn(pc.utf8_trim(block, _SPACES) for block in self._blocks())

    def __len__(self) -> int:
        return self._first_rows[-1]

    def __getitem__(self, row: Any) -> Any:
        rows = range(len(self))[row]
        if isinstance(rows, range):
            return tuple(self.take(np.arange(rows.start, rows.stop, rows.step)))
        at = bisect_right(self._first_rows, rows) - 1
        lengths = self._lengths[at][: rows - self._first_rows[at] + 1]
        stop = self._first_bytes[at] + int(lengths.sum())
        return self._text[stop - int(lengths[-1]) : stop].decode()

    def __iter__(self) -> Iterator[str]:
        for block in self._blocks():
            yield from block.to_pylist()

    def floats(self) -> NDArray[np.float64]:
        values = np.empty(len(self))
        for start, block in zip(self._first_rows, self._blocks(), strict=False):
            values[start : start + len(block)] = _floats(block)
        return values

    def labels(self) -> tuple[Rows, list[str]]:
        if not len(self):
            return np.empty(0, np.int32), []
        # Each block's distinct cells are listed first, and those lists then get the column's codes.
        codes, listed, count = np.empty(len(self), np.int32), [], 0
        for start, block in zip(self._first_rows, self._blocks(), strict=False):
            coded = pc.dictionary_encode(block)
            np.add(_numbers(coded.indices), count, out=codes[start : start + len(block)])
            listed.append(coded.dictionary)
            count += len(coded.dictionary)
        coded = pc.dictionary_encode(pa.concat_arrays(listed))
        for part in np.split(codes, self._first_rows[1:-1]):
            part[:] = _numbers(coded.indices).take(part)
        return codes, coded.dictionary.to_pylist()

    def matches(self, pattern: str) -> NDArray[np.bool_]:
        found = (_mask(pc.match_substring_regex(block, f"^(?:{pattern})$")) for block in self._blocks())
        return np.concatenate([np.zeros(0, bool), *found])

    def holds(self, character: str) -> bool:
        return ord(character) in self._text

    def is_empty(self) -> bool:
        return not self._text

    def rows_like(self, text: str | None) -> Rows:
        """The rows whose cell is this text or, for None, is empty or ruling."""
        found = [np.arange(0)]
        for at, (start, lengths) in enumerate(zip(self._first_rows, self._lengths, strict=False)):
            characters = self._characters(at)
            if text is None:
                span = self._first_bytes[at : at + 2]
                if any(self._text.find(ord(mark), *span) >= 0 for mark in RULING):
                    lengths = _numbers(pc.binary_length(pc.ascii_ltrim(self._block(at), RULING)))
                found.append(start + np.flatnonzero(lengths == 0))
            elif characters.max(initial=0) >= max(text.encode(), default=0):  # numbers cannot spell a title
                is_equal = (lengths == len(text.encode())) & _mask(pc.starts_with(self._block(at), text))
                found.append(start + np.flatnonzero(is_equal))
        return np.concatenate(found)

    def take(self, rows: Rows) -> ArrowColumn:
        if len(rows) and (rows[0] < 0 or (rows[1:] < rows[:-1]).any()):
            empty = pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(bytes(8)), pa.py_buffer(b"")])
            cells = pa.concat_arrays([*self._blocks(), empty])
            parts = np.array_split(rows.astype(np.int64) % len(cells), len(self._lengths) + 1)
            return ArrowColumn(cells.take(_arrow(part)) for part in parts if len(part))
        parts = np.split(rows, np.searchsorted(rows, self._first_rows[1:-1]))
        return ArrowColumn(
            self._block(at).take(_arrow(part.astype(np.int64) - self._first_rows[at]))
            for at, part in enumerate(parts)
            if len(part)
        )


def read_large(path: Path, encoding: str, header: Header, width: int) -> Body | None:
    """The rows below the header. None unless each is one line of ``width`` cells."""
    if _is_cut_within_quotes(path):
        return None
    names = [str(at) for at in range(width)]
    columns = [ArrowColumn() for _ in names]
    try:
        batches = csv.open_csv(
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
        with batches:
            for batch in batches:
                for column, block in zip(columns, batch.columns, strict=True):
                    column.append(block)
    except (pa.ArrowException, UnicodeError):
        return None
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


def _is_cut_within_quotes(path: Path) -> bool:
    """Arrow would take what is left of the last cell for all of it."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _BLOCK_BYTES, 0))
        last_line = file.read().rpartition(b"\n")[2]
    return last_line.count(b'"') % 2 == 1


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


def _floats(block: pa.Array) -> NDArray[np.float64]:
    if ord(",") in _bytes(block):
        block = pc.replace_substring(block, ",", ".")
    characters, filled = _bytes(block), np.diff(_offsets(block)) > 0
    # A cast is slow to fail, so it is not tried on a block with letters that no number has.
    if characters.max(initial=0) <= ord("9") or np.isin(characters[characters > ord("9")], list(b"eENna")).all():
        with suppress(pa.ArrowInvalid):
            if filled.all():
                return _numbers(pc.cast(block, pa.float64()))
            return _floats_among_nan(block, _arrow_mask(filled))
    return _floats_among_nan(block, pc.match_substring_regex(block, f"^(?:{NUMBER})$"))


def _floats_among_nan(block: pa.Array, is_number: pa.Array) -> NDArray[np.float64]:
    values = np.full(len(block), np.nan)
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


def _numbers(values: pa.Array) -> NDArray[Any]:
    return np.from_dlpack(values) if len(values) else np.empty(0)


def _mask(values: pa.Array) -> NDArray[np.bool_]:
    return _numbers(pc.cast(values, pa.uint8())).astype(bool)


def _arrow(rows: NDArray[np.int64]) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])


def _arrow_mask(mask: NDArray[np.bool_]) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, pa.py_buffer(np.packbits(mask, bitorder="little"))])
