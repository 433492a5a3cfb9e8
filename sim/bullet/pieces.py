"""Cutting a mesh into convex pieces, because Bullet would otherwise take its hull and fill every hollow.

The cut is exact: a connected part that is a convex solid stays whole, and any other becomes flat convex polygons.
V-HACD, which Zhuang et al. (2017) used, works on voxels, so it would thicken sheets and thin rods.
"""

from __future__ import annotations

import hashlib
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sim.cache import cache_folder
from sim.errors import InputError
from sim.objects.mesh import Indices, Mesh
from sim.whiskers.array import Floats

TOLERANCE = 1e-5
"""How far a piece may stray from the surface, as a share of the mesh's longest side."""

_END = b"# end\n"


@dataclass(frozen=True)
class Pieces:
    """An OBJ file with a group per convex piece. Its vertex v is the mesh's ``centre + size * v``."""

    path: Path
    centre: tuple[float, ...]
    size: float


def cached_pieces(mesh: Mesh) -> Pieces:
    """The mesh's pieces, from the cache if they are there. Any number of processes may ask at once."""
    centre, size = mesh.bounds.mean(axis=0), float(mesh.extents.max())
    vertices, faces = mesh.welded()
    vertices = (vertices - centre) / size
    digest = hashlib.sha256(Path(__file__).read_bytes() + vertices[faces].tobytes()).hexdigest()[:32]
    path = cache_folder() / "convex_pieces" / f"{digest}.obj"
    try:
        if not (path.is_file() and path.read_bytes().endswith(_END)):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                draft = Path(scratch) / path.name
                draft.write_bytes(_as_obj(vertices, convex_pieces(vertices, faces)))
                draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write to {path.parent}: {error.strerror}. Set VIBRISSA_CACHE to move it.") from None
    return Pieces(path, tuple(centre.tolist()), size)


def convex_pieces(vertices: Floats, faces: Indices) -> list[Indices]:
    """The ``(triangle, 3)`` faces of each piece, for welded vertices of about unit extent."""
    pieces = []
    for part in _connected_parts(len(vertices), faces):
        pieces += [part] if _is_convex_solid(vertices, part) else _polygons(vertices, part)
    return pieces


def _connected_parts(vertex_count: int, faces: Indices) -> list[Indices]:
    """The faces of each part of a mesh that shares no vertex with the rest."""
    edges = np.repeat(faces[:, 0], 2), faces[:, 1:].ravel()
    graph = coo_array((np.ones(2 * len(faces)), edges), shape=(vertex_count, vertex_count))
    _, part_of_vertex = connected_components(graph, directed=False)
    part_of_face = part_of_vertex[faces[:, 0]]
    _, sizes = np.unique(part_of_face, return_counts=True)
    in_order = faces[np.argsort(part_of_face, kind="stable")]
    return np.split(in_order, np.cumsum(sizes)[:-1])


def _is_convex_solid(vertices: Floats, faces: Indices) -> bool:
    """A surface is its own hull if they have the same area and it has no hole, dent or inner wall."""
    if len(faces) < 4:
        return False
    try:
        part = Mesh(vertices, faces)
    except InputError:  # nothing but wires
        return False
    sides = np.sort(faces[:, [[0, 1], [1, 2], [0, 2]]]).reshape(-1, 2)
    _, uses = np.unique(sides, axis=0, return_counts=True)
    # Dropped slivers leave seams, so an open side alone does not prove a hole; a hole's missing area does.
    tolerance = 1e-7 if (uses == 1).any() else 1e-3
    if abs(part.area - part.hull.area) > tolerance * part.area:
        return False
    a, b, c = part.hull.vertices[part.hull.faces.T]
    normals = np.cross(b - a, c - a)
    lengths = np.linalg.norm(normals, axis=1)
    real = lengths > 1e-12
    normals = normals[real] / lengths[real, None]
    offsets = np.einsum("ij,ij->i", normals, a[real])
    middles = np.array_split(vertices[faces].mean(axis=1), len(faces) // 256 + 1)
    return all(((block @ normals.T - offsets).max(axis=1) > -TOLERANCE).all() for block in middles)


def _polygons(vertices: Floats, faces: Indices) -> list[Indices]:
    """Grow each polygon over neighbouring triangles for as long as it stays flat and convex."""
    a, b, c = vertices[faces.T]
    normals = np.cross(b - a, c - a)
    areas = np.linalg.norm(normals, axis=1)
    corners = faces.tolist()
    beside = defaultdict(list)
    for face, (i, j, k) in enumerate(corners):
        for side in ((i, j), (j, k), (i, k)):
            beside[frozenset(side)].append(face)
    taken = np.zeros(len(faces), np.bool_)
    pieces = []
    for seed in np.argsort(-areas, kind="stable"):
        if taken[seed]:
            continue
        taken[seed] = True
        members = [seed]
        outline = list(corners[seed])
        at = 0
        while at < len(outline) and areas[seed] > 0:
            before, start, end, after = (outline[(at + k) % len(outline)] for k in (-1, 0, 1, 2))
            for face in beside[frozenset((start, end))]:
                apex = sum(corners[face]) - start - end
                if taken[face]:
                    continue
                chain = vertices[[before, start, apex, end, after]]
                if _extends(chain, normals[seed] / areas[seed], a[seed]):
                    taken[face] = True
                    members.append(face)
                    outline.insert(at + 1, apex)
                    break
            else:
                at += 1
        pieces.append(faces[members])
    return pieces


def _extends(chain: Floats, normal: Floats, origin: Floats) -> bool:
    """Does the middle one of five corners lie in the plane, and keep every turn between them to the left?"""
    if abs((chain[2] - origin) @ normal) > TOLERANCE / 2:
        return False
    sides = np.diff(chain, axis=0)
    return bool((np.cross(sides[:-1], sides[1:]) @ normal >= -1e-12).all())


def _as_obj(vertices: Floats, pieces: list[Indices]) -> bytes:
    lines = [f"v {x:.9g} {y:.9g} {z:.9g}" for x, y, z in vertices.tolist()]
    for number, faces in enumerate(pieces):
        lines += [f"o piece{number}", *(f"f {i} {j} {k}" for i, j, k in (faces + 1).tolist())]
    return "\n".join(lines).encode() + b"\n" + _END
