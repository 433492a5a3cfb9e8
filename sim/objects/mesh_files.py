"""Mesh files. Only the named file is read: never its materials or textures, and never the network."""

from __future__ import annotations

import io
import json
import logging
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.objects.mesh import Indices, Mesh
from sim.whiskers.array import Floats

log = logging.getLogger(__name__)

MAX_BYTES = 2**31


def load_mesh(path: str | Path) -> Mesh:
    """Read an OBJ, OFF, STL, PLY or GLB file as one mesh, in the file's units, with all its parts in their places.

    Raises
    ------
    InputError
        If the file cannot be used. The message names it and the cause.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path}: a mesh file's name must end in one of {', '.join(READERS)}.")
    try:
        if not path.is_file():
            raise InputError("there is no such file.")
        if not 0 < path.stat().st_size <= MAX_BYTES:
            raise InputError(f"it is {'over the limit of 2 GiB' if path.stat().st_size else 'empty'}.")
        return Mesh(*READERS[path.suffix.lower()](path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # the libraries meet a damaged file with errors of every type
        raise InputError(f"{path}: it is not a readable {path.suffix[1:].upper()} file ({error}).") from error


def _text(path: Path) -> str:
    # Only comments and names may hold anything but ASCII, and neither is used.
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _read_off(path: Path) -> tuple[Floats, Indices]:
    """An OFF file is two tables of numbers. NumPy reads them 8 times faster than trimesh, and notices a short one."""
    text = _text(path)
    lines = list(filter(None, map(str.strip, (re.sub("#.*", "", text) if "#" in text else text).split("\n"))))
    keyword = re.match(r"(?:ST)?C?N?OFF\s*(.*)", lines[0], re.IGNORECASE) if lines else None
    if not keyword:
        raise InputError("it does not start with 'OFF'.")
    first = 1 if keyword[1] else 2  # ModelNet40 glues the counts to the keyword
    counts = re.match(r"(\d+)\s+(\d+)", keyword[1] or "".join(lines[1:2]))
    if not counts:
        raise InputError("its header lacks the counts of vertices and faces.")
    points, polygons = map(int, counts.groups())
    if not points or not polygons:
        raise InputError(f"it has {points} vertices and {polygons} faces, and so no surface.")
    if len(lines) - first != points + polygons:
        raise InputError(f"its header promises {points} vertices and {polygons} faces, on {len(lines) - first} lines.")
    vertices = np.loadtxt(lines[first : first + points], usecols=(0, 1, 2), ndmin=2)
    lines = lines[first + points :]
    if {line[:2] for line in lines} == {"3 "}:
        return vertices, np.loadtxt(lines, np.int64, usecols=(1, 2, 3), ndmin=2)
    rows = [line.split() for line in lines]
    corners = [row[1 : int(row[0]) + 1] for row in rows]  # a colour may follow
    sizes = np.array([int(row[0]) for row in rows])
    if (short := sizes != list(map(len, corners))).any():
        raise InputError(f"face {short.argmax()} lists fewer vertices than it promises.")
    return vertices, _triangulate(vertices, np.array([i for face in corners for i in face], np.int64), sizes)


_NUMBER = r"[ \t]++[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+"
_BAD_OBJ_VERTEX = re.compile(rf"\n[ \t]*+v(?=\s)(?!(?:{_NUMBER}){{3}}[\s#]).*")


def _read_obj(path: Path) -> tuple[Floats, Indices]:
    import tinyobjloader

    text = "\n" + _text(path).replace("\\\n", " ")
    unended = text[text.rindex("\n") :].partition("#")[0].split()
    text += "\n"
    if bad := _BAD_OBJ_VERTEX.search(text):  # tinyobjloader would read NaN, a decimal comma or a gap as zero
        raise InputError(f"the vertex {bad[0].strip()[:80]!r} is not three finite numbers with decimal points.")
    reader, config = tinyobjloader.ObjReader(), tinyobjloader.ObjReaderConfig()
    config.triangulate = False  # it would cut a concave quad along the outside, and drop one with a bad index
    if not reader.ParseFromString(re.sub(r"#.*", "", text[1:]), "", config):
        raise InputError(" ".join(reader.Error().split()))
    parts = [shape.mesh for shape in reader.GetShapes()]
    if not parts:
        raise InputError("it has no faces.")
    vertices = _contiguous(reader.GetAttrib().numpy_vertices()).reshape(-1, 3)
    corners = np.concatenate([_contiguous(part.numpy_indices())[::3] for part in parts])
    sizes = np.array([size for part in parts for size in part.num_face_vertices], np.int64)
    faces = _triangulate(vertices, corners, sizes)
    if unended:
        _check_last_line(path, unended, len(vertices) - len(np.unique(corners)))
    return vertices, faces


def _check_last_line(path: Path, words: list[str], unused: int) -> None:
    """An OBJ file counts nothing. Only a last line with no line break suggests that a copy broke off in it."""
    forms = {re.sub(r"-?\d+", "1", corner) for corner in words[1:]}
    if words[0] == "f" and (len(words) < 4 or len(forms) > 1 or words[-1].endswith(("/", "-"))):
        raise InputError(f"it is cut short, in the face {' '.join(words)[:80]!r}.")
    if unused:
        log.warning("%s may be cut short: it ends within a line, and no face uses %d of its vertices.", path, unused)


def _contiguous(values: NDArray) -> NDArray:
    """tinyobjloader's wheels predate NumPy 2, under which their contiguous arrays claim a stride of zero."""
    return np.lib.stride_tricks.as_strided(values, strides=(values.itemsize,))


def _triangulate(vertices: Floats, corners: Indices, sizes: Indices) -> Indices:
    """Cut polygons, given as runs of ``sizes`` vertex indices, into triangles: fans if convex, else by ear clipping."""
    import mapbox_earcut

    if (wrong := (corners < 0) | (corners >= len(vertices))).any():
        face = np.searchsorted(np.cumsum(sizes), wrong.argmax(), side="right")
        raise InputError(f"face {face} names vertex {corners[wrong][0]}, but there are {len(vertices)}, from 0.")
    triangles = [np.empty((0, 3), np.int64)]
    for size in np.unique(sizes[sizes >= 3]):
        polygons = corners[(np.cumsum(sizes) - sizes)[sizes == size, None] + np.arange(size)]
        fans = polygons[:, [(0, k, k + 1) for k in range(1, size - 1)]]
        concave = np.zeros(len(polygons), np.bool_)
        if size > 3:
            a, b, c = np.moveaxis(vertices[fans], 2, 0)
            normals = np.cross(b - a, c - a)
            normal = normals.sum(axis=1)
            concave = (np.einsum("ptx,px->pt", normals, normal) < 0).any(axis=1)
            for polygon, axis in zip(polygons[concave], np.abs(normal[concave]).argmax(axis=1), strict=True):
                outline = np.ascontiguousarray(np.delete(vertices[polygon], axis, axis=1))
                ears = mapbox_earcut.triangulate_float64(outline, np.array([size], np.uint32))
                triangles.append(polygon[ears.reshape(-1, 3)])
        triangles.append(fans[~concave].reshape(-1, 3))
    return np.concatenate(triangles)


def _read_ply(path: Path) -> tuple[Floats, Indices]:
    import pyminiply  # unlike trimesh, it reads binary files that mix triangles and quads, as Blender's do

    with path.open("rb") as file:
        header = file.read(2**16).partition(b"end_header")[0]
    # miniply would allocate, and fill, whatever the header asks for.
    promised = sum(map(int, re.findall(rb"^element\s+(?:vertex|face)\s+(\d+)", header, re.MULTILINE)))
    if 3 * promised > path.stat().st_size:
        raise InputError(f"its header promises {promised:,} vertices and faces, so it is cut short.")
    vertices, faces = pyminiply.read(str(path), read_normals=False, read_uv=False, read_color=False)[:2]
    if vertices is None or faces is None:
        raise InputError("it has no faces, is cut short, or holds something other than numbers.")
    # miniply gives float32, which is too coarse for a small scan in a survey's coordinates.
    if re.search(rb"(double|float64)\s+x\s", header) and np.abs(vertices).max() > 100 * np.ptp(vertices, axis=0).max():
        return _read_with_trimesh(path.read_bytes(), "ply")
    return vertices.astype(np.float64), faces.astype(np.int64)


def _read_stl(path: Path) -> tuple[Floats, Indices]:
    data = path.read_bytes()
    # Any 4 letters of text make a count too large for a file. Some writers add a few bytes after the last triangle.
    if 0 <= (padding := len(data) - 84 - 50 * int.from_bytes(data[80:84], "little")) < 50:
        data = data[: len(data) - padding]
    elif b"endsolid" not in data[-1024:].lower().rpartition(b"endfacet")[2]:  # trimesh would keep the earlier solids
        raise InputError("it is cut short, or is not an STL file.")
    return _read_with_trimesh(data, "stl")


def _read_glb(path: Path) -> tuple[Floats, Indices]:
    data = path.read_bytes()
    if data[:4] != b"glTF":
        raise InputError("it does not start with 'glTF'.")
    header = json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])
    if packed := [name for name in header.get("extensionsRequired", ()) if name.endswith("_compression")]:
        raise InputError(f"its geometry is packed with {packed[0]}. Export it again without compression.")
    if any(not buffer.get("uri", "data:").startswith("data:") for buffer in header.get("buffers", ())):
        raise InputError("its geometry lies in another file. Export it again as a single GLB.")
    return _read_with_trimesh(data, "glb")


def _read_with_trimesh(data: bytes, kind: str) -> tuple[Floats, Indices]:
    import trimesh  # most of a second, so only for the formats that need it

    mesh = trimesh.load_mesh(io.BytesIO(data), file_type=kind, process=False, skip_materials=True)
    if not len(mesh.faces):
        raise InputError("it has no triangles, or is cut short.")
    return mesh.vertices, mesh.faces


READERS: dict[str, Callable[[Path], tuple[Floats, Indices]]] = {
    ".obj": _read_obj,
    ".off": _read_off,
    ".stl": _read_stl,
    ".ply": _read_ply,
    ".glb": _read_glb,
}
