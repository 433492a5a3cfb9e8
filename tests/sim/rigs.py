"""Small scenes that any engine can run, and the files that a user would bring."""

import csv
from functools import cache

import numpy as np

from sim import Mechanics, Mesh, Motion, WhiskerArray, measured_mechanics, rat_array
from sim.motion import STILL
from sim.objects.solids import box, joined, lathe
from sim.whiskers.array_table import COLUMNS

RAT = rat_array()
YOUNG = 3.34e6  # mN/mm²
BLOCK = joined(box((4, 2, 30), (3, 1, 0)))
FAR = joined(box((1, 1, 1), (500, 0, 0)))


@cache
def rat(*names):
    """The rat's measured mechanics: all of them, or those of the whiskers named."""
    if not names:
        return measured_mechanics(RAT)
    return Mechanics("some", names, tuple(rat().chains[rat().names.index(name)] for name in names))


def straight(length=20.0, base_radius=0.06, tip_radius=0.02, **material):
    """One straight whisker, from the origin along x."""
    shape = ([length], [0], [np.pi / 2], [0], [0], [base_radius], [tip_radius])
    return measured_mechanics(WhiskerArray("straight", ("W",), [0], [0], [(0, 0, 0)], *shape), **material)


def sheet(faces=((0, 1, 2), (0, 2, 3))):
    """Two triangles in front of the rat's array."""
    return Mesh([(20, 10, -60), (60, 10, -60), (60, 10, 20), (20, 10, 20)], faces)


def tube():
    """A hollow cylinder along y, whose bore admits the rat's whole array."""
    vertices, faces = lathe((45, 50, 50, 45, 45), (10, 10, 30, 30, 10), sides=48, capped=False)
    return Mesh(vertices[:, [0, 2, 1]] + (20, 0, -20), faces)


def peg(x, y):
    """An upright wedge whose edge, at (x, y), points caudally."""
    vertices, faces = lathe(1.0, (-3, 3), sides=3)
    return Mesh(vertices[:, [1, 0, 2]] + (x, y + 1, 0), faces)


def shifts(times, offsets):
    """The object moves through these offsets without turning."""
    return Motion(times, [(*offset, *STILL[3:]) for offset in offsets])


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def difference(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


def tips(array):
    return np.concatenate([array.centreline(w, array.length[w : w + 1]) for w in range(len(array))])


def write_table(path, array=RAT, separator=",", above=""):
    angles = np.degrees([array.theta, array.phi, array.zeta])
    columns = (array.names, array.row, array.col, *array.base.T, array.length, array.curvature, *angles)
    with path.open("w", newline="") as file:
        file.write(above)
        csv.writer(file, delimiter=separator).writerows([COLUMNS, *zip(*columns, array.base_radius, strict=True)])
    return path


def write_stl(path, mesh, scale=1.0):
    import trimesh

    path.parent.mkdir(exist_ok=True)
    trimesh.Trimesh(mesh.vertices * scale, mesh.faces).export(path)


def tetrahedron(path, height):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"OFF\n4 4 0\n0 0 0\n1 0 0\n0 1 0\n0 0 {height}\n3 0 2 1\n3 0 1 3\n3 1 2 3\n3 2 0 3\n")
