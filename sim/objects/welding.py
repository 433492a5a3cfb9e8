"""Merging the vertices and triangles that a mesh repeats, and finding triangles of no area."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from sim.whiskers.array import Floats

Indices = NDArray[np.int64]

SLIVER = 1e-12
"""A triangle has no area if its height is below this share of its longest side."""

_FEW_ROWS = 1000
_ROWS_AT_ONCE = 2**13  # so that the work stays in the processor's cache
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Knuth's multiplicative hashing


def weld(vertices: Floats, faces: Indices) -> tuple[Floats, Indices]:
    """Distinct vertices and distinct triangles, both in lexical order, without the slivers that others cover."""
    vertices, faces = merge_repeats(vertices, faces)
    vertices, index = _unique_rows(vertices + 0.0)  # adding zero turns -0.0 into 0.0
    faces = _unique_faces(index.take(faces), len(vertices))
    sliver = slivers(vertices, faces)
    if not sliver.any():
        return vertices, faces
    # Only a real triangle that shares a vertex with a sliver can cover it.
    touched = np.zeros(len(vertices), np.bool_)
    touched[faces[sliver]] = True
    real = faces[touched.take(faces).any(axis=1) & ~sliver]
    if len(real):
        # Vertices are in lexical order, which on a line is their order along it: 0-2 is a sliver's long side.
        real_sides, sides = (some[:, [0, 1, 0]] * len(vertices) + some[:, [1, 2, 2]] for some in (real, faces[sliver]))
        cover = np.sort(np.concatenate([real_sides.ravel(), real.ravel() * (len(vertices) + 1)]))
        covered = cover.take(np.searchsorted(cover, sides), mode="clip") == sides
        faces = np.delete(faces, np.flatnonzero(sliver)[covered[:, 2] | covered[:, :2].all(axis=1)], axis=0)
    return vertices, faces


def merge_repeats(vertices: Floats, faces: Indices) -> tuple[Floats, Indices]:
    """The same triangles on fewer vertices, if most are repeats, as in an STL file. A few repeats may remain.

    Sorting by a hash brings equal vertices together, which is several times quicker than sorting by position.
    """
    count = len(vertices)
    if count <= max(2 * len(faces), _FEW_ROWS):
        return vertices, faces
    index_bits = np.uint64(count.bit_length())
    keys = np.empty(count, np.uint64)
    for start in range(0, count, _ROWS_AT_ONCE):
        bits = vertices[start : start + _ROWS_AT_ONCE].view(np.uint64)
        mixed = np.zeros(len(bits), np.uint64)
        for column in bits.T:
            mixed = (mixed ^ column ^ (column >> np.uint64(29)) ^ (mixed >> np.uint64(32))) * _MIXER
        numbers = np.arange(start, start + len(bits), dtype=np.uint64)
        keys[start : start + len(bits)] = (mixed >> index_bits << index_bits) | numbers
    keys.sort()
    keys &= (np.uint64(1) << index_bits) - np.uint64(1)
    order = keys.view(np.int64)

    first = np.ones(count, np.bool_)
    for start in range(1, count, _ROWS_AT_ONCE):
        first[start : start + _ROWS_AT_ONCE] = _changes(vertices.take(order[start - 1 : start + _ROWS_AT_ONCE], axis=0))
    # The vertices keep the order of their first appearance, in which neighbours tend to lie together.
    kept = np.zeros(count, np.bool_)
    kept[order[first]] = True
    numbers_kept = (np.cumsum(kept, dtype=np.int32) - 1)[order[first]]
    index = np.empty(count, np.int32)
    index[order] = numbers_kept.take(np.cumsum(first, dtype=np.int32) - 1)
    return vertices.compress(kept, axis=0), index.take(faces).astype(np.int64)


def slivers(vertices: Floats, faces: Indices) -> NDArray[np.bool_]:
    """Whether each triangle has no area."""
    flat = np.empty(len(faces), np.bool_)
    for start in range(0, len(faces), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        a, b, c = vertices.take(faces[part].T, axis=0).transpose(0, 2, 1).copy()
        u, v = b - a, c - a
        normal = u[[1, 2, 0]] * v[[2, 0, 1]] - u[[2, 0, 1]] * v[[1, 2, 0]]
        flat[part] = np.abs(normal).max(axis=0) <= SLIVER * np.maximum(u * u, v * v).max(axis=0)
    return flat


def _changes(rows: NDArray) -> NDArray[np.bool_]:
    """Whether each row after the first differs from the one before it."""
    differs = rows[1:] != rows[:-1]
    return differs[:, 0] | differs[:, 1] | differs[:, 2]


def _unique_rows(rows: NDArray) -> tuple[NDArray, Indices]:
    """The distinct rows in lexical order, and where each row went; many times faster than ``np.unique(axis=0)``."""
    if len(rows) < _FEW_ROWS:
        order = np.lexsort(rows.T[::-1])
    else:  # one whole number for each row sorts much faster than three columns do
        key, span = np.zeros(len(rows), np.int64), 1
        for column in rows.T:
            values, rank = np.unique(column, return_inverse=True)
            if span * len(values) >= 2**63:
                key, span = np.unique(key, return_inverse=True)[1], len(rows)
            key, span = key * len(values) + rank, span * len(values)
        order = np.argsort(key)
    rows = rows.take(order, axis=0)
    first = np.concatenate([[True], _changes(rows)])
    index = np.empty(len(rows), np.int64)
    index[order] = np.cumsum(first) - 1
    return rows.compress(first, axis=0), index


def _unique_faces(faces: Indices, vertex_count: int) -> Indices:
    """The distinct triangles in lexical order, each with its corners in order."""
    a, b, c = faces.T
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    middle = a + b + c - low - high
    if vertex_count > 2**21:
        return _unique_rows(np.stack([low, middle, high], axis=1))[0]
    keys = np.sort(low << 42 | middle << 21 | high)
    keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
    return np.stack([keys >> 42, keys >> 21 & 2**21 - 1, keys & 2**21 - 1], axis=1)
