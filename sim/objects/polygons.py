"""Cutting polygons, strips and fans into triangles.

Stored datasets are simulated again from their files, so the triangles and their order must stay as they are.
"""

from __future__ import annotations

import mapbox_earcut
import numpy as np

from sim.errors import InputError
from sim.objects.file_contents import check_counts
from sim.objects.mesh import Indices
from sim.whiskers.array import Floats

_TRIANGLES_AT_ONCE = 2**15
_PLY_QUAD = np.array([(0, 1, 3), (2, 3, 1)])


def triangulate(vertices: Floats, corners: Indices, sizes: Indices, as_ply: bool = False) -> Indices:
    """Cut polygons into triangles: as a fan where that stays inside the outline, and otherwise by ear clipping.

    Parameters
    ----------
    vertices
        ``(vertex, 3)`` positions.
    corners
        The vertex indices of all polygons, one polygon after another.
    sizes
        The number of corners of each polygon. One with fewer than three is a line or a point, and is left out.
    as_ply
        Keep the triangles in the polygons' order, and cut a convex quad from its second corner. Otherwise they are
        ordered by the polygons' sizes, and a quad is cut from its first corner.
    """
    if len(corners) and (corners.min() < 0 or corners.max() >= len(vertices)):
        wrong = np.argmax((corners < 0) | (corners >= len(vertices)))
        face = np.searchsorted(np.cumsum(sizes), wrong, side="right")
        raise InputError(f"face {face} names vertex {corners[wrong]}, but there are {len(vertices)}, counted from 0.")
    if (sizes == 3).all():
        return corners.reshape(-1, 3)
    check_counts(triangles=int(np.maximum(sizes - 2, 0).sum()))

    starts = np.cumsum(sizes) - sizes
    triangles, sources = [np.empty((0, 3), np.int64)], [np.empty(0, np.int64)]
    for size in np.unique(sizes[sizes >= 3]):
        numbers = np.flatnonzero(sizes == size)
        polygons = corners[starts[numbers, None] + np.arange(size)]
        pattern = _PLY_QUAD if as_ply and size == 4 else fan(np.arange(size))
        concave, normals = _folds(vertices, polygons, pattern)
        for number, polygon, normal in zip(numbers[concave], polygons[concave], normals[concave], strict=True):
            triangles.append(polygon[_ears(vertices[polygon], normal)])
            sources.append(np.full(len(triangles[-1]), number))
        triangles.append(polygons[~concave][:, pattern].reshape(-1, 3))
        sources.append(np.repeat(numbers[~concave], size - 2))
    faces = np.concatenate(triangles)
    return faces[np.argsort(np.concatenate(sources), kind="stable")] if as_ply else faces


def fan(indices: Indices) -> Indices:
    """The triangles that join the first index to each pair of neighbours after it."""
    return np.stack(np.broadcast_arrays(indices[:1], indices[1:-1], indices[2:]), axis=1)


def strip(indices: Indices) -> Indices:
    """The triangles of every three indices in a row, all wound alike. An index of -1 starts a new strip."""
    triangles = np.stack([indices[:-2], indices[1:-1], indices[2:]], axis=1)
    place = np.arange(len(triangles))
    start = np.maximum.accumulate(np.where(triangles[:, 0] == -1, place + 1, 0))
    odd = (place - start) % 2 == 1
    triangles[odd] = triangles[odd, ::-1]
    return triangles[(triangles != -1).all(axis=1)]


def open_edges(faces: Indices) -> int:
    """The number of edges that an odd number of triangles share. A closed surface has none."""
    ends = np.roll(faces, 1, axis=1)
    edges = np.minimum(faces, ends) * (faces.max() + 1) + np.maximum(faces, ends)
    uses = np.unique(edges[faces != ends], return_counts=True)[1]
    return int(np.count_nonzero(uses % 2))


def _folds(vertices: Floats, polygons: Indices, pattern: Indices) -> tuple[np.ndarray, Floats]:
    """For each polygon, whether the pattern gives a triangle that faces backwards, and the polygon's normal."""
    folded, normal = np.zeros(len(polygons), np.bool_), np.zeros((len(polygons), 3))
    if len(pattern) == 1:
        return folded, normal
    step = max(_TRIANGLES_AT_ONCE // len(pattern), 1)
    for first in range(0, len(polygons), step):
        part = slice(first, first + step)
        a, b, c = (vertices.take(polygons[part][:, corner], axis=0) for corner in pattern.T)
        normals = np.cross(b - a, c - a)
        normal[part] = normals.sum(axis=1)
        folded[part] = (np.einsum("ptx,px->pt", normals, normal[part]) < 0).any(axis=1)
    return folded, normal


def _ears(points: Floats, normal: Floats) -> Indices:
    """The triangles of one polygon, seen along the axis that is nearest to its normal."""
    axes = ((1, 2), (0, 2), (0, 1))[np.abs(normal).argmax()]
    outline = points.take(axes, axis=1)
    ears = mapbox_earcut.triangulate_float64(outline, np.array([len(points)], np.uint32))
    return ears.astype(np.int64).reshape(-1, 3)
