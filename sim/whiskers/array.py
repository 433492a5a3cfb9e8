"""Whisker arrays: where each whisker stands and what shape it has at rest."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.checks import one_of
from sim.errors import InputError, RenamedWhiskerError, UnknownWhiskerError
from sim.tables import name_key

Floats = NDArray[np.float64]

MAX_LENGTH_MM = 500.0
"""Longer than any animal's whisker; a larger figure is in the wrong unit."""
MAX_CURVATURE = 1.0
MAX_GRID = 100
SIDES = ("right", "left", "both")

_GREEK = {"alpha": "a0", "beta": "b0", "gamma": "c0", "delta": "d0", "α": "a0", "β": "b0", "γ": "c0", "δ": "d0"}
_E0 = re.compile(r"(left|right|l|r)?e0(left|right|l|r)?")
_SIDED = re.compile(r"(left|right|l|r)(.+)|(.+?)(left|right|l|r)")


@dataclass(frozen=True, eq=False)
class WhiskerArray:
    """The resting geometry of some whiskers. Every array has one entry per whisker, in mm and radians.

    A whisker is a tapered plane parabola ``(ξ, -curvature ξ², 0)``, placed by its emergence angles as in Towal et al.
    (2011), PLoS Comput Biol 7: e1001120.

    Attributes
    ----------
    name, names
        Of the array, and of each whisker.
    length, base_radius, tip_radius
        Arc length and radii, in mm.
    curvature
        Of the parabola, per mm.
    row, col
        Cell in the grid that networks see, counted from 0.
    base
        ``(whisker, 3)`` base points in the head frame.
    theta, phi, zeta
        Protraction (0 is caudal, π/2 to the right), elevation, and roll (0 is concave downward, π/2 concave forward).
        On the left side, ``theta`` and ``zeta`` change sign.
    untrimmed
        The array that this one was trimmed from, whose grid and follicles it still has.
    drawn_from
        For an animal that a `sim.Variation` drew, the average animal's array.
    whisks_like
        ``"rat"`` or ``"mouse"``: whose rhythm the whiskers have, unless another is given.

    Examples
    --------
    >>> import sim
    >>> array = sim.rat_array().arranged(side="both", whiskers=["C2"])
    >>> array.names, array.base.shape
    (('RC2', 'LC2'), (2, 3))
    """

    name: str
    names: tuple[str, ...]
    row: NDArray[np.int64]
    col: NDArray[np.int64]
    base: Floats
    length: Floats
    curvature: Floats
    theta: Floats
    phi: Floats
    zeta: Floats
    base_radius: Floats
    tip_radius: Floats
    untrimmed: WhiskerArray | None = None
    drawn_from: WhiskerArray | None = None
    whisks_like: str = "rat"

    def __post_init__(self) -> None:
        if not self.names:
            raise InputError("An array needs at least one whisker.")
        one_of("whisks_like", self.whisks_like, ("rat", "mouse"))
        for field in _NUMERIC:
            values = np.array(getattr(self, field), dtype=np.int64 if field in ("row", "col") else np.float64)
            shape = (len(self), 3) if field == "base" else (len(self),)
            if values.shape != shape:
                raise InputError(f"The array's {field} has shape {values.shape}; its names call for {shape}.")
            values.flags.writeable = False
            object.__setattr__(self, field, values)
            self._require(np.isfinite(values).reshape(len(self), -1).all(axis=1), field, "a finite number")
        self._require((self.length > 0) & (self.length <= MAX_LENGTH_MM), "length", f"in (0, {MAX_LENGTH_MM:g}] mm")
        for field in ("base_radius", "tip_radius"):
            radius = getattr(self, field)
            self._require((radius > 0) & (radius < self.length / 2), field, "above 0 and below half the length, in mm")
        self._require(np.abs(self.curvature) <= MAX_CURVATURE, "curvature", f"at most {MAX_CURVATURE:g} per mm")
        for field in ("row", "col"):
            self._require(
                (getattr(self, field) >= 0) & (getattr(self, field) < MAX_GRID), field, f"0 to {MAX_GRID - 1}"
            )
        cells = list(zip(self.row.tolist(), self.col.tolist(), strict=True))
        for i, name in enumerate(self.names):
            if name in self.names[:i]:
                raise InputError(f"Two whiskers are named {name}.")
            if cells[i] in cells[:i]:
                raise InputError(f"Whiskers {self.names[cells.index(cells[i])]} and {name} share the cell {cells[i]}.")

    def _require(self, good: Any, field: str, expected: str) -> None:
        if not good.all():
            i = int(np.argmin(good))
            raise InputError(f"Whisker {self.names[i]} has {field} {getattr(self, field)[i]}; it must be {expected}.")

    def __len__(self) -> int:
        return len(self.names)

    @property
    def whole(self) -> WhiskerArray:
        """The array before any trimming."""
        return self if self.untrimmed is None else self.untrimmed

    @property
    def average(self) -> WhiskerArray:
        """The array before any `sim.Variation` changed it."""
        return self if self.drawn_from is None else self.drawn_from

    @property
    def sides(self) -> Floats:
        """``(whisker,)``: 1 for a whisker that points to the right, and -1 for one that points to the left."""
        return np.where(np.sin(self.theta) + 1e-9 * self.base[:, 0] < 0, -1.0, 1.0)

    @property
    def resting_angles(self) -> Floats:
        """``(whisker, theta|phi|zeta)``, with those of a left whisker as in its mirror image on the right."""
        theta = np.abs(np.arctan2(np.sin(self.theta), np.cos(self.theta)))
        return np.stack([theta, self.phi, self.sides * self.zeta], axis=1)

    @property
    def frames(self) -> Floats:
        """``(whisker, 3, 3)`` follicle frames. The columns are the tangent, the convex side and the plane's normal."""
        return follicle_frames(self.theta, self.phi, self.zeta)

    def centreline(self, whisker: int, arc: Floats) -> Floats:
        """``(point, 3)`` head-frame positions at the arc lengths ``arc`` (mm from the base) of a resting whisker."""
        a = self.curvature[whisker]
        xi = parabola_reach(a, arc)
        return self.base[whisker] + np.stack([xi, -a * xi**2], axis=1) @ self.frames[whisker][:, :2].T

    def mirrored(self) -> WhiskerArray:
        """The same whiskers on the other side of the face."""
        flipped: dict[str, Any] = {"base": self.base * (-1, 1, 1), "theta": -self.theta, "zeta": -self.zeta}
        for origin in ("untrimmed", "drawn_from"):
            if getattr(self, origin) is not None:
                flipped[origin] = getattr(self, origin).mirrored()
        return replace(self, name=f"{self.name} mirrored", **flipped)

    def find(self, name: str) -> list[int]:
        """The whiskers that a name stands for, if any.

        Case and punctuation do not matter, and the Greek letters are column 0. ``C2`` means that whisker on each side
        that the array has, and ``LC2`` or ``C2 left`` on one.
        """
        keys, wanted = [name_key(own) for own in self.names], name_key(name)
        if wanted in keys:
            return [keys.index(wanted)]
        sides = ["l" if side < 0 else "r" for side in self.sides]
        bare = [key.removeprefix(side) for key, side in zip(keys, sides, strict=True)]
        readings = [("", wanted)]
        sided = _SIDED.fullmatch(wanted)
        if sided:
            readings.append(((sided[1] or sided[4])[0], sided[2] or sided[3]))
        for side, rest in readings:
            found = [w for w in range(len(self)) if bare[w] in (rest, _GREEK.get(rest)) and side in ("", sides[w])]
            if found:
                return found
        return []

    def was_renamed(self, name: str) -> bool:
        """Whether a name that `find` does not know is E0, which this array had in release 0.1."""
        return self.whisks_like == "mouse" and bool(_E0.fullmatch(name_key(name))) and not self.whole.find("E0")

    def lacks(self, name: str) -> str:
        """The close of a message about a name that `find` does not know."""
        if self.was_renamed(name):
            return (
                "the mouse's row E now runs from E1 to E6, as in the rat. Release 0.1 called the same whiskers E0 to "
                "E5, so add 1 to every name in row E, and not only to E0. For a network or a dataset from that "
                "release, array=stored array.path=ITS_FOLDER gives the mouse as it was"
            )
        return f"the array '{self.name}' has no such whisker. It has {', '.join(self.names)}"

    def name_error(self, name: str, message: str) -> InputError:
        """The error for a table with a name that `find` does not know."""
        return RenamedWhiskerError(message) if self.was_renamed(name) else UnknownWhiskerError(message)

    def arranged(self, side: str | None = None, whiskers: Sequence[str] | str | None = None) -> WhiskerArray:
        """These whiskers on the ``right``, the ``left`` or ``both`` sides, and trimmed to those named.

        On both sides, names begin with R or L, and the left side's columns follow the right's as their mirror image.
        Whiskers that are left after trimming keep their order, and their cells in the whole grid.
        """
        if side is not None:
            one_of("array.side", side, SIDES)
        if whiskers is not None and not (isinstance(whiskers, str | list | tuple) and whiskers):
            raise InputError(f"array.whiskers is {whiskers!r}; it must list one name or more, such as [C1,C2].")
        names = (whiskers,) if isinstance(whiskers, str) else tuple(map(str, whiskers or ()))
        return _arranged(self, side, names)

    def _on(self, side: str) -> WhiskerArray:
        if len(set(self.sides)) > 1:
            return self if side == "both" else self._keeping(np.flatnonzero((self.sides > 0) == (side == "right")))
        if side != "both":
            same = (self.sides[0] > 0) == (side == "right")
            return self if same else replace(self.mirrored(), name=f"{self.name} {side}")
        right, left = self._on("right"), self._on("left")
        values: dict[str, Any] = {f: np.concatenate([getattr(right, f), getattr(left, f)]) for f in _NUMERIC}
        values["col"][len(self) :] = 2 * self.whole.col.max() + 1 - self.col
        names = tuple(f"{letter}{name}" for letter in "RL" for name in self.names)
        untrimmed = None if self.untrimmed is None else self.untrimmed._on(side)
        return replace(self, name=f"{self.name} two-sided", names=names, untrimmed=untrimmed, drawn_from=None, **values)

    def _keeping(self, kept: Any) -> WhiskerArray:
        if len(kept) == len(self):
            return self
        values = {field: getattr(self, field)[kept] for field in _NUMERIC}
        names = tuple(self.names[w] for w in kept)
        origins: dict[str, Any] = {
            "untrimmed": self.whole,
            "drawn_from": None if self.drawn_from is None else self.drawn_from._keeping(kept),
        }
        return replace(self, name=f"{self.whole.name} trimmed", names=names, **origins, **values)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, which `from_dict` reads back exactly."""
        data = {"name": self.name, "names": list(self.names)} | {f: getattr(self, f).tolist() for f in _NUMERIC}
        if self.whisks_like != "rat":  # in release 0.1 every array whisked like a rat, and none said so
            data["whisks_like"] = self.whisks_like
        return data if self.untrimmed is None else data | {"untrimmed": self.untrimmed.to_dict()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> WhiskerArray:
        untrimmed = cls.from_dict(data["untrimmed"]) if "untrimmed" in data else None
        values = {field: data[field] for field in _NUMERIC} | {"whisks_like": data.get("whisks_like", "rat")}
        return cls(data["name"], tuple(data["names"]), **values, untrimmed=untrimmed)


_NUMERIC = ("row", "col", "base", "length", "curvature", "theta", "phi", "zeta", "base_radius", "tip_radius")


@lru_cache(maxsize=16)  # the same array again lets a caller's mechanics be found in their own cache
def _arranged(array: WhiskerArray, side: str | None, names: tuple[str, ...]) -> WhiskerArray:
    array = array if side is None else array._on(side)
    for name in names:
        if not array.find(name):
            raise InputError(f"array.whiskers names {name}, but {array.lacks(name)}.")
    return array._keeping(sorted({w for name in names for w in array.find(name)})) if names else array


def parabola_arc(curvature: Any, reach: Floats) -> Floats:
    """The arc length of ``y = curvature * x²`` from 0 to ``x = reach``."""
    is_straight = np.abs(curvature) <= 1e-12
    a = np.where(is_straight, 1.0, curvature)
    arc = reach * np.hypot(1, 2 * a * reach) / 2 + np.arcsinh(2 * a * reach) / (4 * a)
    return np.where(is_straight, reach, arc)


def parabola_reach(curvature: Any, arc: Floats) -> Floats:
    """The inverse of `parabola_arc`."""
    reach = np.array(arc, dtype=np.float64)
    for _ in range(40):  # Newton's method; arc length is convex in x, so it falls to the root from above
        excess = parabola_arc(curvature, reach) - arc
        reach -= excess / np.hypot(1, 2 * curvature * reach)
        if np.abs(excess).max() < 1e-12:
            break
    return reach


def follicle_frames(theta: Floats, phi: Floats, zeta: Floats) -> Floats:
    """``(..., 3, 3)``: the `WhiskerArray.frames` of follicles at these angles."""
    return rotation_about(2, theta - np.pi / 2) @ rotation_about(1, -phi) @ rotation_about(0, np.pi / 2 + zeta)


def rotation_about(axis: int, angle: Any) -> Floats:
    """Right-handed rotation matrices about a fixed axis, one per angle."""
    i, j = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.zeros((*np.shape(angle), 3, 3))
    matrix[..., axis, axis] = 1
    matrix[..., i, i] = matrix[..., j, j] = np.cos(angle)
    matrix[..., j, i] = np.sin(angle)
    matrix[..., i, j] = -np.sin(angle)
    return matrix
