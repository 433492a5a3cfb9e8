"""STL files, binary or text, which list the three corners of each triangle."""

from __future__ import annotations

import itertools
import re
from pathlib import Path

import numpy as np

from sim.errors import InputError
from sim.objects.file_contents import FileContents, check_counts, unit_in
from sim.objects.mesh import MANY_VERTICES, joined_arrays
from sim.objects.mesh_text import number_columns, text_blocks

_HEADER_BYTES = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("colour", "<u2")])


def read_stl(path: Path) -> FileContents:
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
    count = int.from_bytes(start[80:], "little")
    # A binary file may begin with "solid" too, so its length decides. Any four letters of text make a count that is
    # too large for the file. Some programs add a few bytes after the last triangle.
    room = (path.stat().st_size - _HEADER_BYTES) // _TRIANGLE.itemsize
    if count != room:
        is_text = start.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" not in start
        if is_text:
            return _read_text(path)
        cause = "is cut short" if count > room else "holds more than it says"
        raise InputError(
            f"its header promises {count:,} triangles and it has room for {max(room, 0):,}, so it {cause}, "
            "or is not an STL file."
        )
    check_counts(triangles=count)
    corners = np.fromfile(path, _TRIANGLE, count, offset=_HEADER_BYTES)["corners"]
    title = start[:80].decode("latin-1").replace("\0", " ")
    return _contents(corners.astype(np.float64), "binary STL", title)


def _read_text(path: Path) -> FileContents:
    positions = bytearray()  # it grows in place, where a list of arrays would have to be copied at the end
    solid_ends = set()
    title = end = ""
    corners = facets = 0
    for block in map(str.lower, text_blocks(path)):
        title = title or block.partition("\n")[0]
        end = (end + block[-1024:])[-1024:]
        texts = re.split("solid.*", block) if "solid" in block else [block]  # a solid's name may be any word
        for number, text in enumerate(texts):
            if number and corners:
                solid_ends.add(corners)
            rows = re.findall("vertex(.+)", text)
            corners += len(rows)
            facets += text.count("endloop")
            if rows:
                positions += _positions(rows).tobytes()
        check_counts(triangles=facets, vertices=corners)
    if "endsolid" not in end.rpartition("endfacet")[2].rpartition("\nsolid")[2]:
        raise InputError("it does not end with 'endsolid', so it is cut short, or is not an STL file.")
    if not corners:
        raise InputError("it has no triangles.")
    if corners != 3 * facets or any(count % 3 for count in solid_ends):
        raise InputError(f"its {facets:,} facets have {corners:,} vertices, and each must have three.")
    contents = _contents(np.frombuffer(positions), "text STL", title)
    if len(solid_ends) > 1 and corners <= MANY_VERTICES and np.isfinite(contents.vertices).all():
        return _merged_within_solids(contents, sorted(solid_ends))
    return contents


def _positions(rows: list[str]) -> np.ndarray:
    """Each vertex is written about six times, and is converted once."""
    number = dict(zip(dict.fromkeys(rows), itertools.count()))
    order = np.fromiter(map(number.__getitem__, rows), np.int64, len(rows))
    return number_columns(list(number), [0, 1, 2], np.float64, "vertices").take(order, axis=0)


def _merged_within_solids(contents: FileContents, ends: list[int]) -> FileContents:
    """Stored datasets had the vertices of each of several solids merged by trimesh, which rounds them to 1e-8."""
    import trimesh

    solids = np.split(contents.vertices, ends[:-1])
    merged = [trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3)) for corners in solids]
    vertices, faces = joined_arrays([(solid.vertices, solid.faces) for solid in merged])
    return contents._replace(vertices=vertices, faces=faces)


def _contents(corners: np.ndarray, kind: str, title: str) -> FileContents:
    vertices = corners.reshape(-1, 3)
    return FileContents(vertices, np.arange(len(vertices)).reshape(-1, 3), kind, unit_in(title))
