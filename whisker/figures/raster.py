"""A depth buffer in NumPy. Sorting whole triangles, as Matplotlib's 3D axes do, garbles the long ones of CAD meshes."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from sim.whiskers.array import Floats

_FRAGMENTS_AT_ONCE = 2_000_000


def rasterise(triangles: Floats, width: int, height: int) -> tuple[NDArray[np.int64], Floats]:
    """For each pixel ``[y, x]``, the nearest triangle and its nearness; -1 and -inf where there is none.

    ``triangles`` is ``(triangle, corner, x|y|nearness)``, in pixels whose centres lie at whole numbers.
    """
    nearest, nearness = np.full(height * width, -1), np.full(height * width, -np.inf)
    normal = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    facing = np.flatnonzero(np.abs(normal[:, 2]) > 1e-9)
    sides = np.minimum(np.ptp(triangles[facing, :, :2], axis=1) + 1, (width, height))
    batch = np.cumsum(sides.prod(axis=1)) // _FRAGMENTS_AT_ONCE
    for chosen in np.split(facing, np.flatnonzero(np.diff(batch)) + 1):
        corners = triangles[chosen]
        owner, y = _whole_numbers(corners[..., 1].min(axis=1), corners[..., 1].max(axis=1), height)
        start, end = corners[owner], np.roll(corners, 1, axis=1)[owner]
        with np.errstate(divide="ignore", invalid="ignore"):
            along = (y[:, None] - start[..., 1]) / (end[..., 1] - start[..., 1])
            crossings = start[..., 0] + along * (end[..., 0] - start[..., 0])
        crossed = (along >= 0) & (along <= 1)
        left, right = crossings.min(1, where=crossed, initial=np.inf), crossings.max(1, where=crossed, initial=-np.inf)
        line, x = _whole_numbers(left, right, width)
        triangle, y = chosen[owner][line], y[line]
        corner, slope = triangles[triangle, 0], normal[triangle]
        depth = corner[:, 2] - (slope[:, 0] * (x - corner[:, 0]) + slope[:, 1] * (y - corner[:, 1])) / slope[:, 2]
        pixel = y * width + x
        np.maximum.at(nearness, pixel, depth)
        won = depth == nearness[pixel]
        nearest[pixel[won]] = triangle[won]
    return nearest.reshape(height, width), nearness.reshape(height, width)


def _whole_numbers(low: Floats, high: Floats, limit: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """All whole numbers in each interval and in ``range(limit)``, with the interval that each came from."""
    first = np.ceil(np.clip(low, 0, limit)).astype(np.int64)
    counts = np.maximum(np.floor(np.clip(high, -1, limit - 1)).astype(np.int64) - first + 1, 0)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (first - np.cumsum(counts) + counts)[owner]
