"""What labs put before whiskers, in mm, with z up. A surface faces the midline from the right, at its origin."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sim.checks import positive
from sim.errors import InputError
from sim.objects.mesh import Mesh
from sim.objects.solids import box, joined, lathe, loft


def pole(diameter: float = 1.0, length: float = 120.0) -> Mesh:
    """An upright round pole, centred on the origin.

    Parameters
    ----------
    diameter, length
        In mm. The pole has 24 flat sides, and the diameter is the distance between opposite ones.

    Returns
    -------
    Mesh
        A closed surface, in mm.

    Examples
    --------
    >>> import sim
    >>> sim.pole(diameter=2, length=50).extents.round(3).tolist()
    [2.0, 2.0, 50.0]
    """
    _check(diameter=diameter, length=length)
    return joined(lathe(diameter / 2 / np.cos(np.pi / 24), (-length / 2, length / 2), sides=24))


def wall(length: float = 300.0, height: float = 150.0) -> Mesh:
    """An upright wall, 2 mm thick and parallel to the midline. The middle of its face is the origin.

    Parameters
    ----------
    length, height
        In mm, along y and z.

    Returns
    -------
    Mesh
        A closed surface, in mm.

    Examples
    --------
    >>> import sim
    >>> sim.wall(length=100, height=40).bounds.tolist()
    [[0.0, -50.0, -20.0], [2.0, 50.0, 20.0]]
    """
    _check(length=length, height=height)
    return joined(box((2, length, height), (1, 0, 0)))


def convex(radius: float = 50.0, arc_deg: float = 61.0, thickness: float = 2.0, height: float = 17.0) -> Mesh:
    """A strip of an upright cylinder that bulges towards the animal. The middle of that face is the origin.

    The defaults are the stand-in of Chung et al. (2025) for the shapes of Rodgers (2022), whose sizes are not published
    with the data.

    Parameters
    ----------
    radius
        The radius of the bulging face, in mm.
    arc_deg
        The angle of the cylinder that the strip covers, in degrees.
    thickness, height
        In mm. The height is along z.

    Returns
    -------
    Mesh
        A closed surface, in mm.

    Examples
    --------
    >>> import sim
    >>> sim.convex(radius=10, arc_deg=180, height=5).extents.round(3).tolist()
    [10.0, 20.0, 5.0]
    """
    _check(radius=radius, arc_deg=arc_deg, thickness=thickness, height=height)
    if thickness >= radius or arc_deg >= 360:
        raise InputError("A strip must be thinner than its radius, and cover less than 360°.")
    angle = np.radians(np.linspace(-arc_deg, arc_deg, 2 * int(np.ceil(arc_deg / 4)) + 1) / 2)[:, None]
    distance, z = radius - np.array([0, 0, thickness, thickness]), np.array([-1, 1, 1, -1]) * height / 2
    rings = np.broadcast_arrays(radius - distance * np.cos(angle), distance * np.sin(angle), z)
    return joined(loft(np.stack(rings, axis=-1)))


def concave(radius: float = 50.0, arc_deg: float = 61.0, thickness: float = 2.0, height: float = 17.0) -> Mesh:
    """The `convex` strip turned round, so that its hollow faces the animal. The middle of that face is the origin.

    Parameters
    ----------
    radius
        The radius of the bulging face, in mm.
    arc_deg
        The angle of the cylinder that the strip covers, in degrees.
    thickness, height
        In mm. The height is along z.

    Returns
    -------
    Mesh
        A closed surface, in mm.

    Examples
    --------
    >>> import sim
    >>> sim.concave(radius=10, arc_deg=180, thickness=1).bounds[:, 0].round(3).tolist()
    [-9.0, 1.0]
    """
    strip = convex(radius, arc_deg, thickness, height)
    return Mesh(strip.vertices * (-1, -1, 1) + (thickness, 0, 0), strip.faces)


APPARATUS: dict[str, Callable[..., Mesh]] = {"pole": pole, "wall": wall, "convex": convex, "concave": concave}


def _check(**sizes: float) -> None:
    for name, size in sizes.items():
        positive(name, size)
