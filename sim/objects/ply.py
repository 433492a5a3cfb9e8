"""PLY files, binary or text, with polygons of any size or strips of triangles."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sim.errors import InputError
from sim.objects.file_contents import FileContents, check_counts, unit_in
from sim.objects.mesh import Indices
from sim.objects.mesh_text import check_last_index, counted_lists, filled_lines, number_columns, text_blocks
from sim.objects.polygons import strip, triangulate
from sim.whiskers.array import Floats

_LONGEST_HEADER = 2**20
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I", "float": "f", "double": "d"}
_TYPES |= {"int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I"}
_TYPES |= {"int64": "q", "uint64": "Q", "float32": "f", "float64": "d"}
_WANTED = {"vertex": ("x", "y", "z"), "face": ("vertex_indices",), "tristrips": ("vertex_indices",)}

_Columns = dict[str, tuple[np.ndarray, Indices | None]]
"""For each property, the values of all rows one after another and, if it is a list, each row's length."""


class _Property(NamedTuple):
    """A column of an element. The types are `struct` codes, and only a list has one for its length."""

    name: str
    type: str
    length_type: str | None


@dataclass
class _Element:
    """A table in the file."""

    name: str
    rows: int
    properties: list[_Property] = field(default_factory=list)

    @property
    def wanted(self) -> tuple[str, ...]:
        return _WANTED.get(self.name, ())


def read_ply(path: Path) -> FileContents:
    header, header_bytes = _header_text(path)
    byte_order, elements = _parse_header(header)
    if byte_order:
        tables = _read_binary(path.read_bytes(), header_bytes, byte_order, elements)
    else:
        tables = _read_text(path, elements)

    vertices = _positions(tables["vertex"], elements)
    parts = []
    for name in ("face", "tristrips"):
        if name in tables:
            values, sizes = tables[name]["vertex_indices"]
            assert sizes is not None
            corners = values.astype(np.int64, copy=False).ravel()
            if name == "face":
                parts.append(triangulate(vertices, corners, sizes, as_ply=True))
            else:
                check_counts(triangles=len(corners) // 3)
                parts.append(strip(np.insert(corners, np.cumsum(sizes), -1)))
    faces = parts[0] if len(parts) == 1 else np.concatenate(parts)
    kind = "binary PLY" if byte_order else "text PLY"
    return FileContents(vertices, faces, kind, unit_in(header), _unused(elements))


def _header_text(path: Path) -> tuple[str, int]:
    """The header, and the number of bytes that it takes in a binary file."""
    with path.open("rb") as file:
        start = file.read(2**12)
        if b"end_header" not in start[:-16]:
            start += file.read(_LONGEST_HEADER)
    text = start.decode("latin-1") if start[:3].lower() == b"ply" else next(text_blocks(path), "")
    if not text.lstrip().lower().startswith("ply"):
        raise InputError("it does not start with 'ply', so it is not a readable PLY file.")
    end = re.search(r"[\r\n]end_header[ \t]*(?:\r?\n|\r)", text)
    if not end:
        raise InputError("its header has no 'end_header', so it is cut short.")
    return text[: end.start()], end.end()


def _parse_header(header: str) -> tuple[str, list[_Element]]:
    """The byte order, which is empty for text, and the elements that have rows."""
    byte_order, elements = None, list[_Element]()
    for line in re.split("[\r\n]+", header.strip())[1:]:
        match line.replace("vertex_index", "vertex_indices").split():
            case ["format", kind, _] if kind in _BYTE_ORDERS:
                byte_order = _BYTE_ORDERS[kind]
            case ["element", name, rows] if rows.isdecimal():
                elements.append(_Element(name, int(rows)))
            case ["property", "list", length, kind, name] if elements and {length, kind} <= _TYPES.keys():
                elements[-1].properties.append(_Property(name, _TYPES[kind], _TYPES[length]))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(_Property(name, _TYPES[kind], None))
            case ["format" | "element" | "property", *_]:
                raise InputError(f"its header has the line {line[:80]!r}, which is not valid PLY.")
    if byte_order is None:
        raise InputError("its header does not say whether it is text or binary.")
    elements = [element for element in elements if element.rows and (element.properties or element.wanted)]
    _check_elements(elements)
    return byte_order, elements


def _check_elements(elements: list[_Element]) -> None:
    rows = {element.name: element.rows for element in elements}
    if len(rows) < len(elements):
        raise InputError("its header has two elements of the same name.")
    if "vertex" not in rows or not rows.keys() & {"face", "tristrips"}:
        raise InputError("it has no faces. A cloud of points must be made into a surface first, as MeshLab can do.")
    check_counts(rows["vertex"], rows.get("face", 0))
    for element in elements:
        for name in element.wanted:
            found = [each for each in element.properties if each.name == name]
            if len(found) != 1 or bool(found[0].length_type) == (element.name == "vertex"):
                raise InputError(f"its element {element.name} must have one property {name}, of the usual kind.")
            if found[0].length_type and found[0].type in "fd":
                raise InputError(f"the vertex indices of its element {element.name} are not whole numbers.")


def _cut_short(element: _Element) -> InputError:
    return InputError(f"its header promises {element.rows:,} rows of {element.name}, so it is cut short.")


def _holds_more() -> InputError:
    return InputError("it holds more than its header says, so some of its surface would be lost.")


def _read_text(path: Path, elements: list[_Element]) -> dict[str, _Columns]:
    lines: list[str] = []
    block = ""
    for block in text_blocks(path):
        lines += filled_lines(block)
    at = lines.index("end_header") + 1
    tables: dict[str, _Columns] = {}
    for element in elements:
        rows = lines[at : at + element.rows]
        at += element.rows
        if len(rows) < element.rows:
            raise _cut_short(element)
        if element.wanted:
            tables[element.name] = _text_columns(rows, element)
    if any(line[0].isdigit() for line in lines[at:]):
        raise _holds_more()
    if block[-1].isdigit() and elements[-1].name == "face":
        corners, sizes = tables["face"]["vertex_indices"]
        assert sizes is not None
        check_last_index(corners, sizes)
    return tables


def _text_columns(rows: list[str], element: _Element) -> _Columns:
    names = [each.name for each in element.properties]
    columns = [names.index(name) for name in element.wanted]
    for column, each in enumerate(element.properties[: max(columns)]):
        if each.length_type:  # shorten the list to its length, so that each later property has a column
            words = map(str.split, rows)
            rows = [" ".join(row[: column + 1] + row[column + 1 + int(row[column]) :]) for row in words]
    if element.name != "vertex":
        return {"vertex_indices": counted_lists(rows, columns[0])}
    positions = number_columns(rows, columns, np.float64, "vertices")
    return {name: (values, None) for name, values in zip(element.wanted, positions.T, strict=True)}


def _read_binary(data: bytes, at: int, byte_order: str, elements: list[_Element]) -> dict[str, _Columns]:
    tables = {}
    for element in elements:
        if element.rows > len(data) - at:
            raise _cut_short(element)
        found = _even_rows(data, at, byte_order, element) or _uneven_rows(data, at, byte_order, element)
        tables[element.name], at = found
    if data[at:].strip(b"\0 \t\r\n\x1a"):
        raise _holds_more()
    return tables


def _walk(data: bytes, at: int, byte_order: str, element: _Element, rows: int) -> tuple[Indices, int]:
    """The ``(row, property)`` lengths in the first rows, where a single value counts as 1, and where these rows end."""
    steps = []
    for each in element.properties:
        length = struct.Struct(byte_order + each.length_type) if each.length_type else None
        steps.append((length, struct.calcsize(byte_order + each.type)))
    lengths = []
    try:
        for _ in range(rows):
            for length, size in steps:
                count = 1
                if length:
                    count = length.unpack_from(data, at)[0]
                    at += length.size
                if count < 0:
                    raise InputError(f"a list in its element {element.name} has a length of {count}.")
                lengths.append(count)
                at += count * size
    except struct.error:
        raise _cut_short(element) from None
    if at > len(data):
        raise _cut_short(element)
    return np.array(lengths, np.int64).reshape(rows, -1), at


def _even_rows(data: bytes, at: int, byte_order: str, element: _Element) -> tuple[_Columns, int] | None:
    """An element's columns and its end, if every row has lists as long as those of the first."""
    lengths, second_row = _walk(data, at, byte_order, element, 1)
    stride = second_row - at
    end = at + stride * element.rows
    if end > len(data):
        return None
    columns: _Columns = {}
    for each, length in zip(element.properties, lengths[0].tolist(), strict=True):
        sizes = None
        if each.length_type:
            stored = np.ndarray(element.rows, byte_order + each.length_type, data, at, stride)
            sizes = stored.astype(np.int64)
            if (sizes != length).any():
                return None
            at += stored.itemsize
        kind = np.dtype(byte_order + each.type)
        if each.name in element.wanted:
            columns[each.name] = np.ndarray((element.rows, length), kind, data, at, (stride, kind.itemsize)), sizes
        at += length * kind.itemsize
    return columns, end


def _uneven_rows(data: bytes, at: int, byte_order: str, element: _Element) -> tuple[_Columns, int]:
    """An element's columns and its end, found by stepping from each row to the next."""
    if not any(each.length_type for each in element.properties):
        raise _cut_short(element)
    lengths, end = _walk(data, at, byte_order, element, element.rows)
    sizes = np.array([struct.calcsize(byte_order + each.type) for each in element.properties])
    prefixes = np.array([struct.calcsize(byte_order + (each.length_type or "")) for each in element.properties])
    ends = at + np.cumsum(prefixes + lengths * sizes).reshape(lengths.shape)
    columns: _Columns = {}
    for column, each in enumerate(element.properties):
        if each.name in element.wanted:
            counts, size = lengths[:, column], sizes[column]
            places = np.repeat(ends[:, column] - np.cumsum(counts) * size, counts) + np.arange(counts.sum()) * size
            at_every_byte = np.ndarray(len(data) - size + 1, byte_order + each.type, data, 0, 1)
            columns[each.name] = at_every_byte[places], counts if each.length_type else None
    return columns, end


def _positions(columns: _Columns, elements: list[_Element]) -> Floats:
    """The vertices in single precision, as stored datasets had them, unless that would blur a mesh of doubles."""
    vertices = np.column_stack([columns[axis][0] for axis in "xyz"])
    properties = next(element.properties for element in elements if element.name == "vertex")
    if _Property("x", "d", None) in properties:
        low, high = np.array([(axis.min(), axis.max()) for axis in vertices.T], np.float64).T
        if np.abs([low, high]).max() > 100 * (high - low).max():  # such as a small scan in a survey's coordinates
            return vertices.astype(np.float64)
    return vertices.astype(np.float32, copy=False).astype(np.float64)


def _unused(elements: list[_Element]) -> tuple[str, ...]:
    unused = []
    for element in elements:
        others = [each.name for each in element.properties if each.name not in element.wanted]
        if not element.wanted:
            unused.append(f"the element {element.name}")
        elif others:
            unused.append(f"the {element.name} properties {', '.join(others)}")
    return tuple(unused)
