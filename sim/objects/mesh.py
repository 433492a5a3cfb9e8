"""Triangle meshes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim.errors import InputError
from sim.whiskers.array import Floats

Indices = NDArray[np.int64]

MAX_TRIANGLES = 20_000_000
MAX_COORDINATE = 1e30

SLIVER = 1e-12
"""A triangle has no area if its height is below this share of its longest side."""


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles, which need not be closed, connected or wound alike.

    Attributes
    ----------
    vertices
        ``(vertex, 3)`` positions. Those that no face uses are dropped, so that they cannot affect the mesh's size.
    faces
        ``(triangle, 3)`` indices into ``vertices``, counted from 0.
    """

    vertices: Floats
    faces: Indices

    def __post_init__(self) -> None:
        vertices, faces = _checked(self.vertices, self.faces)
        used = np.zeros(len(vertices), np.bool_)
        used[faces] = True
        if not used.all():
            vertices, faces = vertices[used], (np.cumsum(used) - 1)[faces]
        for name, values in (("vertices", vertices), ("faces", faces)):
            values.flags.writeable = False
            object.__setattr__(self, name, values)
        # Nearly every mesh shows some area in its first few triangles.
        if all(_slivers(vertices, part).all() for part in (faces[:16], faces)):
            raise InputError("The mesh has no area: each of its triangles is a line or a point.")

    @cached_property
    def bounds(self) -> Floats:
        """``(low|high, 3)`` corners of the bounding box."""
        columns = np.ascontiguousarray(self.vertices.T)
        return np.array([columns.min(axis=1), columns.max(axis=1)])

    @property
    def extents(self) -> Floats:
        """``(3,)`` sides of the bounding box."""
        return self.bounds[1] - self.bounds[0]

    @property
    def area(self) -> float:
        """The area of all faces, repeats included."""
        a, b, c = self.vertices[self.faces.T]
        return float(np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2)

    def placed(
        self, at: ArrayLike = (0, 0, 0), yaw_deg: float = 0.0, pitch_deg: float = 0.0, roll_deg: float = 0.0
    ) -> Mesh:
        """The mesh rolled about y, pitched about x and yawed about z, in that order, with its origin then at ``at``."""
        from scipy.spatial.transform import Rotation

        turn = Rotation.from_euler("ZXY", (yaw_deg, pitch_deg, roll_deg), degrees=True)
        return Mesh(self.vertices @ turn.as_matrix().T + at, self.faces)

    @cached_property
    def hull(self) -> Mesh:
        """The convex hull, wound outward. That of a flat mesh is a polygon."""
        from scipy.spatial import ConvexHull  # a quarter of a second, which not every user of a mesh should pay

        points = self.vertices - self.vertices.mean(axis=0)
        points = points @ np.linalg.eigh(points.T @ points)[1]  # principal axes, the thinnest first
        size = np.abs(points).max(axis=0)
        if size[0] <= 1e-9 * size[2]:
            ring = ConvexHull(points[:, 1:] / size[1:]).vertices
            return Mesh(self.vertices, np.stack([np.full(len(ring) - 2, ring[0]), ring[1:-1], ring[2:]], axis=1))
        # Q12 accepts the wide merged facets that nearly coplanar CAD vertices give.
        faces = ConvexHull(points / size, qhull_options="Qt Q12").simplices
        a, b, c = self.vertices[faces.T] - self.vertices.mean(axis=0)
        inward = np.einsum("ij,ij->i", np.cross(a, b), c) < 0
        return Mesh(self.vertices, np.where(inward[:, None], faces[:, ::-1], faces))

    def triangles(self) -> Floats:
        """``(triangle, corner, 3)``: the surface that a whisker can feel, in a canonical form.

        Repeating, reversing or reordering faces and vertices leaves the result the same to the bit. A triangle of no
        area is dropped if the sides of real ones cover it. Otherwise it is a wire or a point, and stays.
        """
        vertices, faces = self.welded()
        return vertices[faces]

    def welded(self) -> tuple[Floats, Indices]:
        """The vertices and faces of `triangles`, with one vertex at each position."""
        vertices, index = _unique_rows(self.vertices + 0.0)  # adding zero turns -0.0 into 0.0
        faces = _unique_rows(np.sort(index[self.faces], axis=1))[0]
        sliver = _slivers(vertices, faces)
        if sliver.any():
            # Vertices are in lexical order, which on a line is their order along it: 0-2 is a sliver's long side.
            sides = faces[:, [0, 1, 0]] * len(vertices) + faces[:, [1, 2, 2]]
            real = np.sort(np.concatenate([sides[~sliver].ravel(), faces[~sliver].ravel() * (len(vertices) + 1)]))
            covered = real.take(np.searchsorted(real, sides[sliver]), mode="clip") == sides[sliver]
            sliver[sliver] = covered[:, 2] | covered[:, :2].all(axis=1)
        return vertices, faces[~sliver]


def unit_mesh(mesh: Mesh) -> Mesh:
    """The mesh centred on its bounding box, with a longest side of 1."""
    return Mesh((mesh.vertices - mesh.bounds.mean(axis=0)) / mesh.extents.max(), mesh.faces)


def _checked(vertices: Floats, faces: Indices) -> tuple[Floats, Indices]:
    try:
        vertices, faces = np.array(vertices, dtype=np.float64, order="C"), np.asarray(faces)
    except (TypeError, ValueError):
        raise InputError("A mesh's vertices and faces must each be rows of three numbers.") from None
    if faces.size == 0:
        raise InputError("The mesh has no triangles. Points or lines alone are not a surface.")
    for name, values in (("vertices", vertices), ("faces", faces)):
        if values.ndim != 2 or values.shape[1] != 3:
            raise InputError(f"The mesh's {name} have shape {values.shape}; it must be (n, 3).")
    if len(faces) > MAX_TRIANGLES:
        raise InputError(f"The mesh has {len(faces):,} triangles; the limit is {MAX_TRIANGLES:,}. Simplify it.")
    if faces.dtype.kind not in "iu" and (faces.dtype.kind != "f" or (faces != np.round(faces)).any()):
        raise InputError("The mesh's faces must be whole numbers: indices of vertices, counted from 0.")
    if faces.min() < 0 or faces.max() >= len(vertices):
        face, corner = np.argwhere((faces < 0) | (faces >= len(vertices)))[0]
        raise InputError(
            f"Face {face} names vertex {faces[face, corner]}, but the mesh has {len(vertices)}, counted from 0."
        )
    if not np.abs(vertices).max() < MAX_COORDINATE:
        bad = np.argmin((np.abs(vertices) < MAX_COORDINATE).all(axis=1))
        raise InputError(f"Vertex {bad} is at {vertices[bad].tolist()}; coordinates must be finite, and not NaN.")
    return vertices, np.array(faces, dtype=np.int64, order="C")


def _slivers(vertices: Floats, faces: Indices) -> NDArray[np.bool_]:
    a, b, c = vertices.T.take(faces.T, axis=1).transpose(1, 0, 2)
    u, v = b - a, c - a
    normal = u[[1, 2, 0]] * v[[2, 0, 1]] - u[[2, 0, 1]] * v[[1, 2, 0]]
    return np.abs(normal).max(axis=0) <= SLIVER * np.maximum(u * u, v * v).max(axis=0)


def _unique_rows(rows: NDArray) -> tuple[NDArray, Indices]:
    """The distinct rows in lexical order, and where each row went; several times faster than ``np.unique(axis=0)``."""
    order = np.lexsort(rows.T[::-1])
    rows = rows.take(order, axis=0)
    differs = rows[1:] != rows[:-1]
    first = np.concatenate([[True], differs[:, 0] | differs[:, 1] | differs[:, 2]])
    index = np.empty(len(rows), np.int64)
    index[order] = np.cumsum(first) - 1
    return rows[first], index
