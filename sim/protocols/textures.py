"""``protocol=texture``: a wall passes along the face, at a distance that is drawn anew for each group."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial.transform import Rotation

from sim.motion import Motion
from sim.protocol import Rig, seeded
from sim.protocols.bouts import Range, WhiskLatents, WhiskProtocol
from sim.sweeps import Latents
from sim.whiskers.array import Floats, WhiskerArray
from sim.whisking.kinematics import APPROACH_S

DISTANCE_SHARES = (0.55, 0.85)
"""The default distances, as shares of how far the whiskers reach beyond the most lateral follicle, in the median."""

_MARGIN = 60.0  # mm of wall ahead of the follicles at the end, and behind them at the start
_CLEAR = 3.0  # mm between the tips and the wall as it sets out, which leaves room for its relief


@dataclass(frozen=True, kw_only=True)
class TextureProtocol(WhiskProtocol):
    """A wall moves backwards along the face, as it does when an animal runs beside it.

    It arrives from ahead and the side before time 0. The whiskers are still unless ``amplitude_deg`` is given.
    This is made for the walls of `sim.objects.texture_patches`, and any other object passes with its flank to the face.

    Attributes
    ----------
    distance_mm
        The range of the distance from the most lateral follicle to the wall. ``for_array(array, ...)`` suits it to the
        whiskers' reach.
    speed_mm_s, scale_mm
        The ranges of the wall's speed, which may be 0, and of its length.
    orientation_deg, max_rotation_deg
        As in `sim.SweepProtocol`. By default the wall is parallel to the midline.
    start_mm, start_box_mm, aim_mm, heights_mm, turns, clearance_mm, stop
        Not used.
    duration, rate, frame
        The length of each simulation in s, its samples per second, and each ``follicle``'s axes or the ``head``'s.
    frequency_hz, amplitude_deg, setpoint_deg, phase_deg, coupling, head_velocity_mm_s, head_turn_deg_s
        As in `sim.WhiskProtocol`, whose other options of whisking it also takes.

    Examples
    --------
    >>> import sim
    >>> protocol = sim.TextureProtocol(distance_mm=(10, 12))
    >>> protocol.samples, 10 <= protocol.draw("any name", 0).start[0] <= 12
    (250, True)
    """

    duration: float = 0.25
    rate: float = 1000.0
    distance_mm: tuple[float, ...] = (10.0, 15.0)
    speed_mm_s: tuple[float, ...] = (60.0, 120.0)
    scale_mm: tuple[float, ...] = (300.0, 300.0)
    max_rotation_deg: float = 0.0
    heights_mm: tuple[float, ...] = (0.0,)
    turns: int = 1
    amplitude_deg: Range = 0.0
    setpoint_deg: Range = 0.0
    stop: bool = False

    MAY_STAND: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._normalise("distance_mm", (2,), "two numbers, [lowest, highest]")
        self._require("distance_mm", 0 < self.distance_mm[0] <= self.distance_mm[1], "[lowest, highest], above 0")
        self._require("turns", self.turns == 1, "1")
        self._require("heights_mm", self.heights_mm == (0.0,), "[0]")
        needed = self.speed_mm_s[1] * self.duration + 2 * _MARGIN
        self._require("scale_mm", self.scale_mm[0] >= needed, f"at least {needed:g}, or the wall would pass the face")

    @classmethod
    def for_array(cls, array: WhiskerArray, **options: Any) -> Self:
        """Distances that are not given are such that most of the whiskers touch the wall near their tips."""
        tips = np.concatenate([array.centreline(w, array.length[w : w + 1]) for w in range(len(array))])
        beyond = np.abs(tips[:, 0]) - np.abs(array.whole.base[:, 0]).max()
        reach = np.median(beyond[beyond > 0]) if (beyond > 0).any() else 1.0
        own = {"distance_mm": (reach * np.array(DISTANCE_SHARES)).round(3).tolist()}
        own |= {name: getattr(cls, name) for name in ("scale_mm", "heights_mm")}
        given = {name: value for name, value in options.items() if value is not None}
        still = {name: 0.0 for name in ("amplitude_deg", "setpoint_deg") if name not in options}
        return super().for_array(array, **own | still | given)

    def draw(self, *identity: str | int) -> WhiskLatents:
        """``start`` holds the distance, and how far forward and up the wall is shifted, in mm."""
        draws = seeded("wall", *identity).random(3)
        start = np.interp(draws[0], (0, 1), self.distance_mm), *(20 * draws[1:] - 10)
        return replace(super().draw(*identity), start=tuple(map(float, start)))

    def motions(self, hull: Floats, pad: Floats, latents: Latents) -> list[list[Motion]]:
        side = -1.0 if (pad[:, 0] < 0).all() else 1.0
        turn = Rotation.from_rotvec((0, 0, np.pi if side < 0 else 0.0)) * Rotation.from_quat(latents.rotation)
        flank = (side * turn.apply(hull * latents.scale)[:, 0]).min()
        distance, forward, up = latents.start
        origin = pad.mean(axis=0) + np.array([0, forward + latents.speed * self.duration / 2, up])
        origin[0] = side * ((side * pad[:, 0]).max() + distance - flank)
        return [[Motion.linear((0, -latents.speed, 0), self.duration, origin, turn.as_quat(), latents.scale)]]

    def arrival(self, rig: Rig, motion: Motion, latents: Latents) -> Floats | None:
        """From beyond the tips, and from so far ahead that they already trail along the wall."""
        side = np.sign(motion.object_poses[0, 0])
        reach = (side * rig.array.base[:, 0] + rig.array.length).max()
        face = (side * rig.array.whole.base[:, 0]).max() + latents.start[0]
        return np.array([side * (max(reach - face, 0) + _CLEAR), latents.speed * APPROACH_S, 0])
