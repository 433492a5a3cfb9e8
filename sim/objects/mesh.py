"""Triangle meshes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sim.checks import positive
from sim.errors import InputError
from sim.objects.coating import Coating, Texture
from sim.objects.welding import Indices, merge_repeats, slivers, weld
from sim.whiskers.array import Floats

MAX_TRIANGLES = 20_000_000
MAX_COORDINATE = 1e30

MANY_VERTICES = 300_000
_HULL_TOLERANCE = 4e-4  # as a share of the distance from the middle to the outermost vertex


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles, which need not be closed, connected or wound alike.

    Attributes
    ----------
    vertices
        ``(vertex, 3)`` positions. Those that no face uses are dropped, so that they cannot affect the mesh's size.
    faces
        ``(triangle, 3)`` indices into ``vertices``, counted from 0.
    coating
        The texture that `textured` gave it, and where that lies. None for a smooth mesh.

    Raises
    ------
    InputError
        If a face names no vertex, a position is not finite, or the triangles have no area at all.

    Examples
    --------
    >>> import sim
    >>> card = sim.Mesh([(0, 0, 0), (2, 0, 0), (2, 1, 0), (0, 1, 0)], [(0, 1, 2), (0, 2, 3)])
    >>> card.area, card.extents.tolist()
    (2.0, [2.0, 1.0, 0.0])
    >>> card.placed(at=(10, 0, 0), yaw_deg=90).extents.round(6).tolist()
    [1.0, 2.0, 0.0]
    """

    vertices: Floats
    faces: Indices
    coating: Coating | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        vertices, faces = _checked(self.vertices, self.faces)
        for name, values in (("vertices", vertices), ("faces", faces)):
            values.flags.writeable = False
            object.__setattr__(self, name, values)
        # Nearly every mesh shows some area in its first few triangles.
        if all(slivers(vertices, part).all() for part in (faces[:16], faces)):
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
        return self.mapped(turn.as_matrix(), at)

    def resized(self, longest_mm: float) -> Mesh:
        """The mesh centred on the origin and scaled, whatever its own units and position were.

        Parameters
        ----------
        longest_mm
            The longest side of its bounding box.

        Returns
        -------
        A `Mesh`, ready to be `placed`.

        Examples
        --------
        >>> import sim
        >>> sim.Mesh([(5, 0, 0), (7, 0, 0), (7, 1, 0)], [(0, 1, 2)]).resized(20).bounds.tolist()
        [[-10.0, -5.0, 0.0], [10.0, 5.0, 0.0]]
        """
        size, unit = positive("longest_mm", longest_mm), unit_mesh(self)
        coating = None if unit.coating is None else replace(unit.coating, origin=size * unit.coating.origin)
        return Mesh(size * unit.vertices, unit.faces, coating=coating)

    def mapped(self, matrix: Floats, shift: ArrayLike = (0, 0, 0)) -> Mesh:
        """The mesh under a ``(3, 3)`` rotation or reflection, and then a shift. Its texture goes with it."""
        coating, offset = self.coating, np.asarray(shift, float)
        if coating is not None:
            coating = replace(coating, origin=matrix @ coating.origin + offset, axes=matrix @ coating.axes)
        return Mesh(self.vertices @ matrix.T + offset, self.faces, coating=coating)

    def textured(self, texture: Texture | None) -> Mesh:
        """The mesh with relief on both sides of every face. It stays in mm at any scale, and moves with the mesh.

        Parameters
        ----------
        texture
            From `sim.grating`, `sim.sandpaper` or `sim.height_map`. Its lowest points lie on the mesh. None gives the
            smooth mesh again.

        Returns
        -------
        A `Mesh` of the same triangles.

        Examples
        --------
        >>> import sim
        >>> wall = sim.wall().textured(sim.grating(period=1.0, depth=0.5)).placed((30, 0, 0), yaw_deg=10)
        >>> wall.coating.texture
        <Texture: grating period=1 depth=0.5>
        """
        if not isinstance(texture, Texture | None):
            raise InputError(f"texture is {texture!r:.80}; give one such as sim.sandpaper(grit=150).")
        return replace(self, coating=None if texture is None else Coating(texture, np.zeros(3), np.eye(3)))

    @cached_property
    def hull(self) -> Mesh:
        """The convex hull, wound outward. That of a flat mesh is a polygon.

        It is exact up to 300,000 vertices. Beyond that, a vertex may lie outside by about 0.02% of the mesh's size.
        """
        from scipy.spatial import QhullError  # a quarter of a second, which not every user of a mesh should pay

        try:
            return self._hull()
        except QhullError as error:  # its own text fills a page
            raise InputError(
                "The convex hull of the mesh cannot be found. It may be almost a line or plane."
            ) from error

    def _hull(self) -> Mesh:
        from scipy.spatial import ConvexHull

        points = self.vertices - self.vertices.mean(axis=0)
        points = points @ np.linalg.eigh(points.T @ points)[1]  # principal axes, the thinnest first
        size = np.abs(points).max(axis=0)
        if size[0] <= 1e-9 * size[2]:
            ring = ConvexHull(points[:, 1:] / size[1:]).vertices
            return Mesh(self.vertices, np.stack([np.full(len(ring) - 2, ring[0]), ring[1:-1], ring[2:]], axis=1))
        # Q12 accepts the wide merged facets that nearly coplanar CAD vertices give. W passes over points that are just
        # outside, since every vertex of a round object is a corner, and a million corners take a gigabyte.
        options = "Qt Q12" if len(points) <= MANY_VERTICES else f"Qt Q12 W{_HULL_TOLERANCE}"
        faces = ConvexHull(points / size, qhull_options=options).simplices
        a, b, c = self.vertices[faces.T] - self.vertices.mean(axis=0)
        inward = np.einsum("ij,ij->i", np.cross(a, b), c) < 0
        return Mesh(self.vertices, np.where(inward[:, None], faces[:, ::-1], faces))

    def triangles(self) -> Floats:
        """``(triangle, corner, 3)``: the surface that a whisker can feel, in a canonical form.

        Repeating, reversing or reordering faces and vertices leaves the result the same to the bit. A triangle of no
        area is dropped if the sides of real ones cover it. Otherwise it is a wire or a point, and stays.
        """
        vertices, faces = self.welded()
        return vertices.take(faces, axis=0)

    def welded(self) -> tuple[Floats, Indices]:
        """The vertices and faces of `triangles`, with one vertex at each position."""
        return weld(self.vertices, self.faces)


def unit_mesh(mesh: Mesh) -> Mesh:
    """The mesh centred on its bounding box, with a longest side of 1."""
    coating = mesh.coating
    if len(mesh.vertices) > MANY_VERTICES:  # merging takes a sixth of the memory of an STL file's vertices
        mesh = Mesh(*merge_repeats(mesh.vertices, mesh.faces))
    centre, size = mesh.bounds.mean(axis=0), mesh.extents.max()
    if coating is not None:
        coating = replace(coating, origin=(coating.origin - centre) / size)
    return Mesh((mesh.vertices - centre) / size, mesh.faces, coating=coating)


def joined_arrays(parts: Sequence[tuple[Floats, Indices]]) -> tuple[Floats, Indices]:
    """The vertices and faces of several parts as one."""
    starts = np.cumsum([0] + [len(vertices) for vertices, _ in parts])
    faces = [faces + start for (_, faces), start in zip(parts, starts, strict=False)]
    return np.concatenate([vertices for vertices, _ in parts]), np.concatenate(faces)


def without_unused(vertices: Floats, faces: Indices) -> tuple[Floats, Indices]:
    """The same triangles, on only the vertices that they use."""
    used = np.zeros(len(vertices), np.bool_)
    used[faces] = True
    if used.all():
        return vertices, faces
    return vertices[used], (np.cumsum(used) - 1)[faces]


def _checked(vertices: Floats, faces: Indices) -> tuple[Floats, Indices]:
    try:
        vertices, faces = _own(vertices, np.float64), np.asarray(faces)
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
    faces = _own(faces, np.int64)
    kept_vertices, kept_faces = without_unused(vertices, faces)
    if not -MAX_COORDINATE < kept_vertices.min() <= kept_vertices.max() < MAX_COORDINATE:
        finite = np.abs(vertices).max(axis=1) < MAX_COORDINATE
        bad = faces[~finite[faces]].min()
        raise InputError(f"Vertex {bad} is at {vertices[bad].tolist()}; coordinates must be finite, and not NaN.")
    return kept_vertices, kept_faces


def _own(values: ArrayLike, dtype: type) -> np.ndarray:
    """An array that nobody else will change: a copy, unless it is read-only already."""
    read_only = isinstance(values, np.ndarray) and not values.flags.writeable
    return np.array(values, dtype=dtype, order="C", copy=None if read_only else True)
