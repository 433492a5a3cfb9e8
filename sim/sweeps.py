"""The passive sweeps of Zhuang et al. (2017): where an object starts, how it is turned and how fast it passes.

Where their paper and their code disagree, this follows the paper: rotations are uniform over all rotations, and scale
is the longest axis. The start box, the heights and the clearance from the pad are their code's.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from sim.bout import along
from sim.checks import whole_number
from sim.errors import InputError
from sim.motion import Motion
from sim.protocol import Protocol, Rig, seeded
from sim.trace import Trace
from sim.whiskers.array import Floats, WhiskerArray
from sim.whiskers.mechanics import LINK_LENGTH
from sim.whiskers.rat import rat_array

PAD_BAND = 10.0
"""Only the part of an object that passes within this many mm above or below a follicle must keep clear of it."""

_HELD: dict[str, dict[str, Any]] = {
    "rotation": {"max_rotation_deg": 0.0, "orientation_deg": (0.0, -90.0, 0.0)},
    "scale": {"scale_mm": (75.0, 75.0)},
    "speed": {"speed_mm_s": (115.5, 115.5)},
    "position": {"start_mm": (22.996, 10.0, -10.120), "start_box_mm": (0.0, 0.0, 0.0)},
}


@dataclass(frozen=True)
class Latents:
    """What is drawn once for a group of sweeps.

    Attributes
    ----------
    scale
        The longest side of the unrotated mesh's bounding box, in mm.
    speed
        In mm/s.
    rotation
        A unit quaternion ``(x, y, z, w)``, applied before each turn.
    start
        Where the leading vertex starts at height 0, in mm, before any shift to clear the pad.
    """

    scale: float
    speed: float
    rotation: tuple[float, ...]
    start: tuple[float, ...]


@dataclass(frozen=True)
class SweepProtocol(Protocol):
    """How objects pass a still array. The defaults are the paper's, for the right side of a rat.

    Points are given for the right side. An array that is all on the left gets the mirror image of the path.

    Attributes
    ----------
    scale_mm, speed_mm_s
        Ranges of the uniform draws. Equal ends hold a variable fixed.
    orientation_deg, max_rotation_deg
        Rotations are uniform over all that lie within ``max_rotation_deg`` of an orientation, which is given as a
        rotation vector. 180 allows every rotation.
    start_mm, start_box_mm
        Centre and sides of the box in which the leading vertex starts.
    aim_mm
        The point that it heads for.
    heights_mm
        The path is raised by each of these in turn. They make one example.
    turns
        Equal turns about the vertical, each of which makes another example of the group.
    clearance_mm
        An object is shifted sideways until its convex hull passes this far lateral to every follicle.
    duration, rate, frame
        The length of each simulation in s, its samples per second, and the ``head``'s or each ``follicle``'s axes.

    Notes
    -----
    The object heads for a point 4 mm lateral to the array's centre. Its sweeps are kept even if they touch nothing. A
    dataset whose protocol holds every variable fixed is refused unless ``groups.val=0``, because its validation
    examples would be copies of the training ones.

    Examples
    --------
    >>> import sim
    >>> protocol = sim.SweepProtocol(scale_mm=(40, 40))
    >>> protocol.samples, protocol.draw("any name", 0).scale
    (110, 40.0)
    """

    scale_mm: tuple[float, ...] = (25.0, 135.0)
    speed_mm_s: tuple[float, ...] = (77.0, 154.0)
    orientation_deg: tuple[float, ...] = (0.0, 0.0, 0.0)
    max_rotation_deg: float = 180.0
    start_mm: tuple[float, ...] = (26.996, 13.0, -10.120)
    start_box_mm: tuple[float, ...] = (20.0, 8.0, 20.0)
    aim_mm: tuple[float, ...] = (22.996, -13.170, -10.120)
    heights_mm: tuple[float, ...] = (0.0, -20.0, 20.0)
    turns: int = 4
    clearance_mm: float = 5.0

    LATENTS: ClassVar[type[Latents]] = Latents
    MAY_STAND: ClassVar[bool] = False
    """Whether an object's speed may be 0."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("max_rotation_deg", "clearance_mm"):
            self._normalise(name, (), "a number")
        for name in ("scale_mm", "speed_mm_s"):
            self._normalise(name, (2,), "two numbers, [lowest, highest]")
            low, high = getattr(self, name)
            stands = name == "speed_mm_s" and self.MAY_STAND and low == 0
            self._require(name, (low > 0 or stands) and low <= high, "[lowest, highest], above 0")
        for name in ("orientation_deg", "start_mm", "start_box_mm", "aim_mm"):
            self._normalise(name, (3,), "three numbers, [x, y, z]")
        self._normalise("heights_mm", (max(np.size(self.heights_mm), 1),), "a list of one number or more")
        self._require("max_rotation_deg", 0 <= self.max_rotation_deg <= 180, "from 0 to 180")
        self._require("start_box_mm", min(self.start_box_mm) >= 0, "0 or more on each side")
        self._require("clearance_mm", self.clearance_mm >= 0, "0 or more")
        whole_number("protocol.turns", self.turns, 1, 360)
        behind = self.aim_mm[1] < self.start_mm[1] - self.start_box_mm[1] / 2
        self._require("aim_mm", behind, "caudal to the whole start box")

    @classmethod
    def for_array(cls, array: WhiskerArray, **options: Any) -> Self:
        """A size or point that is not given is the rat's, scaled by mean whisker length about the array's middle."""
        (middle, length), (rat_middle, rat_length) = _middle_and_length(array.whole), _middle_and_length(rat_array())
        factor, lengths = length / rat_length, ("scale_mm", "start_box_mm", "heights_mm", "clearance_mm")
        path = {name: factor * np.array(getattr(cls, name)) for name in lengths}
        path |= {name: middle + factor * (getattr(cls, name) - rat_middle) for name in ("start_mm", "aim_mm")}
        fitted = {name: values.round(3).tolist() for name, values in path.items() if options.get(name) is None}
        return super().for_array(array, **options | fitted)

    def holding(self, *variables: str) -> SweepProtocol:
        """This protocol with some of rotation, scale, speed and position held at their values in Figure 2d."""
        unknown = set(variables) - set(_HELD)
        if unknown:
            raise InputError(f"Cannot hold {min(unknown)!r} fixed. The variables are: {', '.join(_HELD)}.")
        return replace(self, **{name: value for variable in variables for name, value in _HELD[variable].items()})

    def draw(self, *identity: str | int) -> Latents:
        """The latents of a group. They depend on its identity alone, such as seed, object, split and number.

        Narrowing one variable leaves the draws of the others as they were.
        """
        draws = seeded(*identity).random(8)
        height, azimuth = 2 * draws[0] - 1, 2 * np.pi * draws[1]
        across = math.sqrt(1 - height**2)
        axis = np.array([across * math.cos(azimuth), across * math.sin(azimuth), height])
        wobble = Rotation.from_rotvec(axis * _rotation_angle(draws[2], math.radians(self.max_rotation_deg)))
        rotation = wobble * Rotation.from_rotvec(np.radians(self.orientation_deg))
        return Latents(
            scale=float(np.interp(draws[3], (0, 1), self.scale_mm)),
            speed=float(np.interp(draws[4], (0, 1), self.speed_mm_s)),
            rotation=tuple(rotation.as_quat().tolist()),
            start=tuple((self.start_mm + (draws[5:] - 0.5) * self.start_box_mm).tolist()),
        )

    def motions(self, hull: Floats, pad: Floats, latents: Latents) -> list[list[Motion]]:
        """A group's motions, by turn and then by height.

        Parameters
        ----------
        hull
            ``(point, 3)``: the corners of the convex hull of the `unit_mesh` that is to move.
        pad
            ``(whisker, 3)``: the `pad_points` of the array.
        """
        heading = np.subtract(self.aim_mm, latents.start)
        heading /= np.linalg.norm(heading)
        to_snout_plane = np.array([[1, 0], [-heading[0] / heading[1], -heading[2] / heading[1]], [0, 1]])
        mirror = np.array([-1.0 if (pad[:, 0] < 0).all() else 1.0, 1.0, 1.0])
        follicles = (pad * mirror) @ to_snout_plane
        starts = latents.start + np.outer(self.heights_mm, (0, 0, 1))
        turns = Rotation.from_rotvec(np.outer(np.arange(self.turns), (0, 0, 2 * np.pi / self.turns)))
        rotations = turns * Rotation.from_quat(latents.rotation)
        group = []
        for matrix, quaternion in zip(rotations.as_matrix(), rotations.as_quat(), strict=True):
            points = hull @ (latents.scale * matrix.T * mirror)
            origins = starts - points[np.argmax(points @ heading)]
            # Seen along the heading, the object's whole passage is one convex outline, and each follicle a point.
            seen = follicles - (origins @ to_snout_plane)[:, None]
            intrusion = seen[..., 0] + self.clearance_mm - _medial_edge(points @ to_snout_plane, seen[..., 1])
            origins[:, 0] += np.maximum(intrusion.max(axis=1), 0)
            origins, velocity = origins * mirror, latents.speed * heading * mirror
            group.append([Motion.linear(velocity, self.duration, at, quaternion, latents.scale) for at in origins])
        return group

    def run(self, rig: Rig, body: Any, motion: Motion, latents: Latents, shapes: bool = False) -> Trace:
        """Simulate one of a group's `motions`."""
        trace = rig.engine.run(body, rig.mechanics, motion, self.samples, shapes)
        return trace if self.frame == "head" else replace(trace, signals=along(trace.signals, rig.array.frames))


def _middle_and_length(array: WhiskerArray) -> tuple[Floats, float]:
    """The mean midpoint of the whiskers, as if all were on the right, and their mean length."""
    points = np.concatenate([array.centreline(w, array.length[w : w + 1] / 2) for w in range(len(array))])
    points[:, 0] *= array.sides
    return points.mean(axis=0), float(array.length.mean())


def pad_points(array: WhiskerArray) -> Floats:
    """``(whisker, 3)``: the points that objects keep clear of, half a link out along each whisker, trimmed or not."""
    array = array.whole
    arcs = np.minimum(array.length, LINK_LENGTH) / 2
    return np.concatenate([array.centreline(whisker, arcs[whisker : whisker + 1]) for whisker in range(len(array))])


def _medial_edge(outline: Floats, levels: Floats) -> Floats:
    """The least x of the convex hull of ``(x, z)`` points within `PAD_BAND` of each level z; inf if it has none."""
    corners = outline[ConvexHull(outline, qhull_options="QJ").vertices]  # anticlockwise; QJ admits a sheet seen edge-on
    corners = np.roll(corners, -np.argmax(corners[:, 1]), axis=0)
    x, z = corners[np.argmin(corners[:, 1]) :: -1].T  # the medial side, from bottom to top
    low, high = levels - PAD_BAND, levels + PAD_BAND
    at_edges = np.interp((low, high), z, x, left=np.inf, right=np.inf).min(axis=0)
    extreme = corners[np.argmin(corners[:, 0])]
    return np.where((low <= extreme[1]) & (extreme[1] <= high), extreme[0], at_edges)


def _rotation_angle(quantile: float, limit: float) -> float:
    """Among uniform rotations, the share with an angle below θ goes as θ − sin θ. This inverts it, up to a limit."""
    target = quantile * (limit - math.sin(limit))
    angle = (6 * target) ** (1 / 3)
    if angle > 1e-2:  # below this the first guess is as exact as the formula can be evaluated
        for _ in range(6):
            angle -= (angle - math.sin(angle) - target) / (1 - math.cos(angle))
    return angle
