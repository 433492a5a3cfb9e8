"""Simple solids, from which the generated shapes are put together. Each is ``(vertices, faces)``."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from sim.objects.mesh import Indices, Mesh, joined_arrays
from sim.whiskers.array import Floats

Solid = tuple[Floats, Indices]


def circle(sides: int) -> Floats:
    """``(side, 2)`` corners of a regular polygon on the unit circle."""
    angle = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    return np.stack([np.cos(angle), np.sin(angle)], axis=1)


def loft(rings: ArrayLike, capped: bool = True) -> Solid:
    """The skin over ``(ring, corner, 3)`` closed outlines. Caps close the first and the last, which must be convex."""
    rings = np.asarray(rings, dtype=np.float64)
    here = np.arange(rings.size // 3).reshape(rings.shape[:2])
    beside = np.roll(here, -1, axis=1)
    faces = [np.stack([here[:-1], beside[:-1], beside[1:]], -1), np.stack([here[:-1], beside[1:], here[1:]], -1)]
    if capped:
        faces += [np.stack(np.broadcast_arrays(end[0], end[1:-1], end[2:]), -1) for end in (here[0, ::-1], here[-1])]
    return rings.reshape(-1, 3), np.concatenate([part.reshape(-1, 3) for part in faces])


def lathe(radius: ArrayLike, z: ArrayLike, sides: int = 20, capped: bool = True) -> Solid:
    """A profile turned about the z axis."""
    radius, z = np.broadcast_arrays(radius, z)
    x, y = radius[:, None] * circle(sides).T[:, None]
    return loft(np.stack(np.broadcast_arrays(x, y, z[:, None]), axis=-1), capped)


def box(size: ArrayLike, centre: ArrayLike = (0, 0, 0)) -> Solid:
    """A box along the axes."""
    corners = np.array([[(x, y, z) for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1))] for z in (-1, 1)])
    return loft(corners * np.divide(size, 2) + centre)


def pipe(path: ArrayLike, radius: ArrayLike, across: ArrayLike = (0, 1, 0), sides: int = 8) -> Solid:
    """A round bar along ``(point, 3)`` positions that never head in the direction ``across``."""
    path = np.asarray(path, dtype=np.float64)
    tangent = np.gradient(path, axis=0)
    u = np.cross(np.asarray(across, dtype=np.float64), tangent)
    axes = np.stack([u, np.cross(tangent, u)], axis=1)
    axes *= np.reshape(radius, (-1, 1, 1)) / np.linalg.norm(axes, axis=2, keepdims=True)
    return loft(path[:, None] + circle(sides) @ axes)


def joined(*solids: Solid, stretch: ArrayLike = 1.0) -> Mesh:
    """One mesh of all the solids, stretched along the axes."""
    vertices, faces = joined_arrays(solids)
    return Mesh(vertices * np.asarray(stretch), faces)
