"""Wavefront OBJ files. Each block of text is split into words, and converted, by whole-array operations."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sim.errors import InputError
from sim.objects.file_contents import FileContents, check_counts, unit_in
from sim.objects.mesh import Indices
from sim.objects.mesh_text import check_last_index, text_blocks
from sim.objects.polygons import open_edges, triangulate
from sim.whiskers.array import Floats

log = logging.getLogger(__name__)

_LONGEST_NUMBER = 300
_CONTINUED = re.compile(r"^[ \t]*(?:[vflp]|v[tn])[ \t](?:[^\n]*\\[ \t]*\n)+", re.MULTILINE)
_LIKE_GEOMETRY = re.compile(r"\W*(?:[vf]|fo)?\W*\d[-+\d\s./e]*", re.IGNORECASE)
_UNUSED = {"mtllib": "materials", "curv": "curves"}
_REFUSED = {
    "surf": "it has a free-form surface (NURBS). Export it again as polygons.",
    "call": "it takes part of its surface from another file, with 'call'. Export it again as one file.",
}
_END_MARK = "# End of File"
"""MeshLab's last line, which shows that a file is whole."""


class _Words:
    """The words of a block of text. Line ``k`` of those that have any holds ``counts[k]`` words from ``firsts[k]``."""

    def __init__(self, text: str) -> None:
        self.text = f"\n{text}\n\n"
        self.characters = np.frombuffer(self.text.encode("ascii", "replace"), np.uint8)
        blank = self.characters <= ord(" ")
        edges = np.flatnonzero(blank[1:] != blank[:-1]) + 1
        self.starts, self.ends = edges[::2], edges[1::2]
        after_breaks = np.searchsorted(self.starts, np.flatnonzero(self.characters == ord("\n")))
        counts = np.diff(after_breaks)
        self.firsts, self.counts = after_breaks[:-1][counts > 0], counts[counts > 0]

    def line_of(self, word: int) -> str:
        start = self.starts[word]
        return self.text[self.text.rfind("\n", 0, start) + 1 : self.text.find("\n", start)].strip()

    def signs(self, at: Indices) -> tuple[Indices, Indices]:
        """1 or -1 for the number at each place, and the place after its sign."""
        first = self.characters.take(at)
        minus = first == ord("-")
        return 1 - 2 * minus, at + (minus | (first == ord("+")))

    def digits(self, at: Indices) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Step along runs of digits, moving ``at`` past them. Yields which runs go on, and their digits or zeros."""
        for _ in range(_LONGEST_NUMBER):
            digit = self.characters.take(at) - np.uint8(ord("0"))
            running = digit < 10
            if not running.any():
                return
            at += running
            yield running, digit * running

    def whole_numbers(self, at: Indices) -> Floats:
        """The values of runs of digits. It moves ``at`` past them."""
        values = np.zeros(len(at))
        for running, digit in self.digits(at):
            values *= running * np.uint8(9) + np.uint8(1)
            values += digit
        return values

    def decimals(self, words: Indices) -> Floats:
        """The words as numbers, with NaN for any that is not one.

        Digits are summed from left to right, which can differ from the nearest double in the last bits. Stored
        datasets were simulated from these very values, so the order of the arithmetic must stay.
        """
        sign, start = self.signs(self.starts[words])
        at = start.copy()
        values = self.whole_numbers(at)
        has_point = self.characters.take(at) == ord(".")
        at += has_point
        for place, (_, digit) in enumerate(self.digits(at), 1):
            values += digit * (1 / 10**place if place < 8 else math.pow(10, -place))
        valid = at - start > has_point

        scaled = np.flatnonzero(self.characters.take(at) | 0x20 == ord("e"))
        if len(scaled):
            exponent_sign, start = self.signs(at[scaled] + 1)
            end = start.copy()
            exponents = exponent_sign * np.minimum(self.whole_numbers(end), 400).astype(np.int64)
            distinct, which = np.unique(exponents, return_inverse=True)
            fives = np.array([math.pow(5, exponent) for exponent in distinct])
            values[scaled] = np.ldexp(values[scaled] * fives[which], exponents.astype(np.intc))
            valid[scaled] &= end > start
            at[scaled] = end
        return np.where(valid & (at == self.ends[words]), sign * values, np.nan)

    def indices(self, lines: np.ndarray, vertices_before: Indices) -> tuple[Indices, Indices]:
        """The vertices that the chosen lines name, counted from 0, and how many each line names."""
        sizes = self.counts[lines] - 1
        words = np.repeat(self.firsts[lines] + 1 - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        sign, at = self.signs(self.starts[words])
        values = np.minimum(self.whole_numbers(at), 2**53).astype(np.int64)
        after = self.characters.take(at)
        wrong = (values == 0) | ((after > ord(" ")) & (after != ord("/")))
        if wrong.any():
            raise InputError(
                f"{self.line_of(words[wrong.argmax()])[:80]!r} has a zero value or is cut short. "
                "Vertices are named by whole numbers, counted from 1."
            )
        return np.where(sign > 0, values - 1, np.repeat(vertices_before[lines], sizes) - values), sizes


@dataclass
class _Statements:
    """What the blocks of a file have given so far. ``loose`` is the vertices of lines and points."""

    vertices: list[Floats] = field(default_factory=list)
    corners: list[Indices] = field(default_factory=list)
    sizes: list[Indices] = field(default_factory=list)
    loose: list[Indices] = field(default_factory=list)
    unused: set[str] = field(default_factory=set)
    vertex_count: int = 0
    face_count: int = 0
    ends_in_vertices: bool = False

    def add(self, words: _Words) -> None:
        starts = words.starts[words.firsts]
        initial, length = words.characters[starts], words.ends[words.firsts] - starts
        letter = np.where(length == 1, initial, 0)
        is_vertex, is_face = letter == ord("v"), letter == ord("f")
        is_loose = (letter == ord("l")) | (letter == ord("p"))
        is_attribute = (initial == ord("v")) & (length == 2) & (words.characters[starts + 1] >= ord("a"))
        is_grouping = (initial == ord("g")) | (initial == ord("u")) | (letter == ord("s")) | (letter == ord("o"))
        for word in words.firsts[~(is_vertex | is_face | is_loose | is_attribute | is_grouping)]:
            self._add_other(words.line_of(word))
        if is_attribute.any():
            self.unused.add("normals or texture coordinates")

        before = self.vertex_count + np.cumsum(is_vertex)
        if is_vertex.any():
            self._add_vertices(words, is_vertex)
        if is_face.any():
            corners, sizes = words.indices(is_face, before)
            self.corners.append(corners)
            self.sizes.append(sizes)
            self.face_count += len(sizes)
        if is_loose.any():
            self.loose.append(words.indices(is_loose, before)[0])
            self.unused.add("lines or points")
        geometry = np.flatnonzero(is_vertex | is_face | is_loose)
        if len(geometry):
            self.ends_in_vertices = bool(is_vertex[geometry[-1]])
        check_counts(self.vertex_count, self.face_count)

    def _add_vertices(self, words: _Words, lines: np.ndarray) -> None:
        firsts = words.firsts[lines]
        wrong = words.counts[lines] < 4
        if not wrong.any():
            self.vertices.append(words.decimals((firsts[:, None] + (1, 2, 3)).ravel()).reshape(-1, 3))
            wrong = np.isnan(self.vertices[-1].sum(axis=1))
        if wrong.any():
            line = words.line_of(firsts[wrong.argmax()])
            raise InputError(f"the vertex {line[:80]!r} is not three finite numbers with decimal points.")
        self.vertex_count += len(firsts)

    def _add_other(self, line: str) -> None:
        keyword = line.partition(" ")[0].partition("\t")[0]
        if keyword in _REFUSED:
            raise InputError(_REFUSED[keyword])
        if _LIKE_GEOMETRY.fullmatch(line[:200]):
            raise InputError(f"the line {line[:80]!r} looks like a vertex or a face, but is not written as one.")
        if keyword in _UNUSED:
            self.unused.add(_UNUSED[keyword])


def read_obj(path: Path) -> FileContents:
    found, opening, ending, carried = _Statements(), None, "", ""
    for block in text_blocks(path):
        if opening is None:
            opening = re.split(r"(?m)^[ \t]*v\s", block[:4096], maxsplit=1)[0]
        ending = (ending + block[-4096:])[-4096:]
        text = carried + (re.sub("#.*", "", block) if "#" in block else block)
        carried = ""
        if "\\" in text:  # only geometry is continued, since a name may be a Windows path that ends in a backslash
            text = _CONTINUED.sub(lambda lines: re.sub(r"\\[ \t]*\n", " ", lines[0]), text)
            if block.endswith("\n"):
                text, _, carried = text.rpartition("\n")
        found.add(_Words(text))
    if carried.strip():
        raise InputError("its last line is to be continued, so it is cut short.")
    if not found.corners or not found.vertices:
        raise InputError("it has no faces, so it is only points or lines, or is cut short.")

    vertices, corners, sizes = (
        np.concatenate(found.vertices),
        np.concatenate(found.corners),
        np.concatenate(found.sizes),
    )
    faces = triangulate(vertices, corners, sizes)
    if len(faces) and _END_MARK.lower() not in ending[-200:].lower():
        _check_last_line(ending.rpartition("\n")[2], corners, sizes)
        if not _has_promised_faces(opening or "", len(sizes), len(faces)):
            _check_vertices_are_used(path, found, corners, faces)
    return FileContents(vertices, faces, "OBJ", unit_in(opening or ""), tuple(sorted(found.unused)))


def _check_last_line(line: str, corners: Indices, sizes: Indices) -> None:
    """Refuse a last face that has no line break after it, and is not complete."""
    words = line.split()
    if words[:1] != ["f"] or "#" in line:
        return
    forms = {re.sub(r"-?\d+", "1", corner) for corner in words[1:]}
    if len(words) < 4 or len(forms) > 1:
        raise InputError(f"it is cut short, in the face {' '.join(words)[:80]!r}.")
    if words[-1].isdigit():
        check_last_index(corners, sizes, first_index=1)


def _has_promised_faces(opening: str, polygons: int, triangles: int) -> bool:
    """Whether the opening comments count the faces, as many programs do. A file that has fewer is refused."""
    noun = "(?:faces|triangles|polygons)"
    promise = re.search(rf"(?im)^#[ \t]*(?:(?:number of )?{noun}[ \t]*[:=][ \t]*(\d+)|(\d+) {noun})[ \t]*$", opening)
    if not promise:
        return False
    promised = int(promise[1] or promise[2])
    if promised > triangles:
        raise InputError(
            f"its comment {promise[0]!r} promises more than its {polygons:,} faces, so it is cut short. "
            f"If it is whole, add the last line {_END_MARK!r}."
        )
    return promised in (polygons, triangles)


def _check_vertices_are_used(path: Path, found: _Statements, corners: Indices, faces: Indices) -> None:
    """Vertices come before their faces, so a file that was cut at a line's end has vertices that nothing uses.

    Whole files have a few strays too, and a closed surface that ends with its last face has lost nothing.
    """
    used = np.zeros(found.vertex_count, np.bool_)
    used[corners] = True
    for loose in found.loose:
        used[loose.clip(0, len(used) - 1)] = True
    strays = len(used) - np.count_nonzero(used)
    if not strays or not (found.ends_in_vertices or open_edges(faces)):
        return
    evidence = f"no face uses {strays:,} of its {len(used):,} vertices"
    if strays >= 3 and (found.ends_in_vertices or strays >= len(used) / 10):
        raise InputError(f"it seems cut short: {evidence}. If it is whole, add the last line {_END_MARK!r}.")
    log.warning("%s may be cut short: %s.", path, evidence)
