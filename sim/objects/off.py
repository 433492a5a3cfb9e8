"""OFF files, which are a table of vertices and a table of polygons."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from sim.errors import InputError
from sim.objects.file_contents import FileContents, check_counts, unit_in
from sim.objects.mesh_text import check_last_index, counted_lists, filled_lines, number_columns, text_blocks
from sim.objects.polygons import triangulate


def read_off(path: Path) -> FileContents:
    lines: list[str] = []
    header = unit = None
    block = ""
    for block in text_blocks(path):
        if not lines:
            unit = unit or unit_in(block[:4096])
        lines += filled_lines(re.sub("#.*", "", block) if "#" in block else block)
        if header is None and len(lines) > 1:
            header = _header(lines)  # at once, so that a file which is too large is not read to its end
    first, points, polygons = header or _header(lines)
    if len(lines) - first != points + polygons:
        cause = "is cut short" if len(lines) - first < points + polygons else "holds more than it says"
        raise InputError(
            f"its header promises {points} vertices and {polygons} faces, on {len(lines) - first} lines, so it {cause}."
        )
    vertices = number_columns(lines[first : first + points], [0, 1, 2], np.float64, "vertices")
    corners, sizes = counted_lists(lines[first + points :])
    if block[-1].isdigit():
        check_last_index(corners, sizes)
    unused = ("colours or normals",) if len(lines[first].split()) > 3 else ()
    return FileContents(vertices, triangulate(vertices, corners, sizes), "OFF", unit, unused)


def _header(lines: list[str]) -> tuple[int, int, int]:
    """The number of lines in the header, and its counts of vertices and faces."""
    keyword = re.match(r"(?:ST)?C?N?OFF\s*(.*)", lines[0], re.IGNORECASE) if lines else None
    if not keyword:
        raise InputError("it does not start with 'OFF'. Only the kinds with three coordinates to a vertex are read.")
    glued = keyword[1]  # ModelNet40 puts the counts on the keyword's line
    if glued.upper().startswith("BINARY"):
        raise InputError("it is a binary OFF file, and only text ones are read. Export it as text, or as PLY.")
    counts = re.match(r"(\d+)\s+(\d+)", glued or "".join(lines[1:2]))
    if not counts:
        raise InputError("its header lacks the counts of vertices and faces.")
    points, polygons = map(int, counts.groups())
    if not points or not polygons:
        raise InputError(f"it has {points} vertices and {polygons} faces, and so no surface.")
    check_counts(points, polygons)
    return 1 if glued else 2, points, polygons
