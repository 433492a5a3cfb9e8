"""Active whisking: follicles that protract, rise and roll on a moving head, and the loads that each feels."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from sim.bout import FRAMES, Bout, along
from sim.checks import number, one_of
from sim.engine import Engine
from sim.errors import InputError, OverlapError, SimulationError
from sim.motion import STILL, Motion, checked_velocity
from sim.objects.mesh import Mesh
from sim.trace import Trace
from sim.whiskers.array import Floats, WhiskerArray
from sim.whiskers.mechanics import Mechanics
from sim.whisking.quaternions import follicle_quaternions, product
from sim.whisking.tracking import MAX_PROTRACTION_DEG, Tracked

COUPLINGS = {
    "knutsen": ((0.12, 0.30, 0.30, 0.14, 0.02), (-0.76, -0.25, 0.22, 0.43, 0.73)),
    "whiskit": ((0.398, 0.591, 0.578, 0.393, 0.217), (-0.900, -0.284, 0.243, 0.449, 0.744)),
    "none": ((0.0,) * 5, (0.0,) * 5),
}
"""Elevation and roll per unit of protraction in a rat's rows A to E: Knutsen et al. (2008), Zweifel et al. (2021)."""

APPROACHES = {
    "right": (1, 0, 0),
    "left": (-1, 0, 0),
    "front": (0, 1, 0),
    "behind": (0, -1, 0),
    "above": (0, 0, 1),
    "below": (0, 0, -1),
}
APPROACH_S = 0.25
"""An object takes four fifths of this time to arrive, and the whiskers have the rest to settle."""

KEY_RATE = 1000
"""The fewest poses a second that an engine is given. They fall on the ends of samples."""

MOUSE_RHYTHM = {"frequency_hz": 15.4, "amplitude_deg": 7.85}
"""Of head-fixed mice at a pole, in Hires et al. (2015), eLife 4: e06619. The setpoint stays the rat's."""

MAX_FREQUENCY_HZ = 50.0
MAX_POSES = 10_000_000
"""Of all follicles together: five and a half minutes of 30 whiskers, which take several GB."""

AIR = Mesh(np.vstack([np.eye(3), np.zeros(3)]) - 1e5, np.array([[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]]))
"""Engines need an object. This one is over 100 m away."""


@dataclass(frozen=True)
class Sinusoid:
    """Protraction from rest: ``setpoint - amplitude * cos(2π * frequency * t + phase)``. Phase 0 is fully retracted.

    The defaults are the rat's whisk of Zweifel et al. (2021), from 10° behind rest to 35° ahead of it. `for_array`
    gives a mouse its own.

    Attributes
    ----------
    frequency_hz
        Whisks per second.
    amplitude_deg, setpoint_deg
        Half the swing, and the protraction at its middle, in degrees.
    phase_deg
        At time 0, in degrees.

    Examples
    --------
    >>> import sim
    >>> import numpy as np
    >>> sim.Sinusoid().at(np.array([0, 1 / 16])).round(6).tolist()
    [-10.0, 35.0]
    """

    frequency_hz: float = 8.0
    amplitude_deg: float = 22.5
    setpoint_deg: float = 12.5
    phase_deg: float = 0.0

    def __post_init__(self) -> None:
        number("frequency_hz", self.frequency_hz, 0, MAX_FREQUENCY_HZ)
        for name in ("amplitude_deg", "setpoint_deg", "phase_deg"):
            number(name, getattr(self, name), -1e9, 1e9)
        if not 0 <= self.amplitude_deg <= MAX_PROTRACTION_DEG - abs(self.setpoint_deg):
            raise InputError(
                f"amplitude_deg is {self.amplitude_deg:g} and setpoint_deg {self.setpoint_deg:g}; the amplitude must "
                f"be 0 or more, and the whiskers stay within {MAX_PROTRACTION_DEG:g}° of rest."
            )

    @classmethod
    def for_array(cls, array: WhiskerArray, **options: float | None) -> Sinusoid:
        """The rhythm of the array's animal, with any ``options`` that are not None in place of its values."""
        given = {name: value for name, value in options.items() if value is not None}
        return cls(**(MOUSE_RHYTHM if array.whisks_like == "mouse" else {}) | given)

    def at(self, times: Floats) -> Floats:
        """``(time,)`` degrees of protraction from rest, at ``(time,)`` times in s."""
        phase = 2 * np.pi * self.frequency_hz * times + math.radians(self.phase_deg)
        return self.setpoint_deg - self.amplitude_deg * np.cos(phase)


RHYTHM = tuple(field.name for field in fields(Sinusoid))


@dataclass(frozen=True, eq=False)
class Whisking:
    """What follicles and head do for ``samples / rate`` seconds. Angles are prescribed, so they cannot drift.

    The room's axes are those of the head at time 0.

    Attributes
    ----------
    array
        The whiskers.
    samples, rate
        How many samples there are, and how many in a second.
    sinusoid
        The rhythm of protraction. By default it is that of the array's animal.
    tracked
        Its angles take the place of the sinusoid's, and its head poses add to the steady motion.
    coupling
        One of `COUPLINGS`.
    head_velocity, head_turn_deg_s
        A steady motion of the head: in mm/s through the room, and to the left about its origin.

    Examples
    --------
    >>> import sim
    >>> motion = sim.Whisking(sim.rat_array(), samples=50, rate=500).motion()
    >>> motion.duration, motion.follicle_poses.shape
    (0.1, (101, 31, 7))
    """

    array: WhiskerArray
    samples: int = 110
    rate: float = 110.0
    sinusoid: Sinusoid | None = None
    tracked: Tracked | None = None
    coupling: str = "knutsen"
    head_velocity: ArrayLike = (0.0, 0.0, 0.0)
    head_turn_deg_s: float = 0.0

    def __post_init__(self) -> None:
        checked_velocity("head_velocity", self.head_velocity)
        number("head_turn_deg_s", self.head_turn_deg_s, -3600, 3600)
        if self.samples * self.keys_per_sample * len(self.array) > MAX_POSES:
            most = MAX_POSES / len(self.array) / self.keys_per_sample / self.rate
            raise InputError(
                f"{self.duration:g} s of whisking is too long for {len(self.array)} whiskers at once: the limit is "
                f"{most:.0f} s. Cut it into trials, or trim the array."
            )
        if self.tracked is not None:
            self.tracked.require(self.duration)
            angles = self.tracked.protraction_deg if self.tracked.shares is None else self.tracked.shares
            if angles is not None and angles.shape[1] not in (1, len(self.array)):
                raise InputError(f"The angles are of {angles.shape[1]} whiskers, and the array has {len(self.array)}.")
        _ = self._slopes

    @property
    def duration(self) -> float:
        return self.samples / self.rate

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that make the same planned whisking."""
        return {field.name: getattr(self, field.name) for field in fields(Whisking)}

    @property
    def keys_per_sample(self) -> int:
        return math.ceil(KEY_RATE / self.rate - 1e-9)

    @cached_property
    def _slopes(self) -> Floats:
        """``(whisker, theta|phi|zeta)`` per unit of protraction."""
        one_of("coupling", self.coupling, COUPLINGS)
        slopes = []
        for name, row in zip(self.array.names, self.array.row, strict=True):
            lettered = re.fullmatch(r"[LR]?([A-E])\d+", name.upper())
            if lettered:
                row = "ABCDE".index(lettered[1])
            if row > 4 and self.coupling != "none":
                raise InputError(
                    f"Elevation and roll are known for rows A to E, and whisker {name} is in none of them. "
                    "Rename it, or set coupling=none."
                )
            slopes.append([1.0, *(by_row[min(row, 4)] for by_row in COUPLINGS[self.coupling])])
        return np.array(slopes)

    def protraction(self, times: Floats) -> Floats:
        """``(time, 1 or whisker)`` radians from rest."""
        if self.tracked is None or self.tracked.protraction_deg is None:
            sinusoid = self.sinusoid or Sinusoid.for_array(self.array)
            return np.radians(sinusoid.at(times))[:, None]
        return np.radians(self.tracked.protraction_at(times))

    def _angles(self, protraction: Floats) -> Floats:
        """``(theta|phi|zeta, time, whisker)``, as on the right side."""
        return self.array.resting_angles.T[:, None] + self._slopes.T[:, None] * protraction

    def _signed(self, angles: Floats) -> tuple[Floats, Floats, Floats]:
        """The angles as `WhiskerArray` has them, with theta and zeta negated on the left."""
        return self.array.sides * angles[0], angles[1], self.array.sides * angles[2]

    def head_poses(self, times: Floats) -> tuple[Floats, Rotation | None]:
        """The head's shifts ``(time, 3)`` and, if it turns, rotations in the room. Times must begin at 0."""
        shifts, turns = np.outer(times, np.asarray(self.head_velocity, float)), None
        if self.tracked is not None and self.tracked.head is not None:
            poses = self.tracked.at("head", times)
            tracked = Rotation.from_euler("ZXY", poses[:, 3:], degrees=True)
            shifts += tracked[0].inv().apply(poses[:, :3] - poses[0, :3])
            turns = tracked[0].inv() * tracked
        if self.head_turn_deg_s:
            steady = Rotation.from_rotvec(np.outer(times, (0, 0, math.radians(self.head_turn_deg_s))))
            turns = steady if turns is None else steady * turns
        return shifts, turns

    @cached_property
    def key_times(self) -> Floats:
        """The times of the poses that an engine is given, in s."""
        return np.linspace(0, self.duration, self.samples * self.keys_per_sample + 1)

    @cached_property
    def head_keys(self) -> tuple[Floats, Rotation | None, Floats]:
        """The head's shifts and any rotations at the `key_times`, in the engine's frame, and that frame's velocity.

        An engine starts whiskers at rest. So it works in the frame that keeps the head's first velocity, where they
        truly are.
        """
        shifts, turns = self.head_poses(self.key_times)
        velocity = shifts[1] / self.key_times[1]
        return (shifts - np.outer(self.key_times, velocity)).round(9), turns, velocity

    @property
    def frame_velocity(self) -> Floats:
        """Of the engine's frame through the room, in mm/s."""
        return self.head_keys[2]

    @property
    def angle_lines(self) -> tuple[Floats, Floats]:
        """``(whisker, theta|phi|zeta)`` as `WhiskerArray` has them: at rest, and per unit of protraction."""
        at_rest, slopes = self._signed(self.array.resting_angles.T), self._signed(self._slopes.T)
        return np.stack(at_rest, axis=1), np.stack(slopes, axis=1)

    @cached_property
    def _follicle_keys(self) -> Floats:
        """The follicles' poses at the `key_times`."""
        times = self.key_times
        protraction = self.protraction(times)
        x, y, z, w = follicle_quaternions(*self._signed(self._angles(np.zeros((1, 1)))))
        from_rest = -x, -y, -z, w
        turns = product(follicle_quaternions(*self._signed(self._angles(protraction))), from_rest)
        poses = np.zeros((len(times), len(self.array), 7))
        poses[..., 3:] = np.stack(turns, axis=-1)
        still = np.broadcast_to(~protraction.any(axis=0), len(self.array))
        poses[:, still] = STILL  # exactly, so that the engine lets these whiskers sleep
        shifts, head, _ = self.head_keys
        poses[..., :3] = shifts[:, None]
        if head is not None:
            poses[..., :3] += self.array.base @ head.as_matrix().transpose(0, 2, 1) - self.array.base
            with_head = product(head.as_quat().T[..., None], np.moveaxis(poses[..., 3:], 2, 0))
            poses[..., 3:] = np.stack(with_head, axis=-1)
        return poses

    def motion(self, path: Motion | None = None, approach: Floats | None = None) -> Motion:
        """What an engine takes: this whisking, and an object that follows a path through the room or stays still.

        With ``approach``, the object first arrives from that many mm away, in about `APPROACH_S` more seconds.
        """
        times, follicles, velocity = self.key_times, self._follicle_keys, self.frame_velocity
        poses = np.tile(STILL, (len(times), 1)) if path is None else path.object_at(times)
        poses[:, :3] -= np.outer(times, velocity)
        if approach is not None:
            keys = self.approach_samples * self.keys_per_sample
            before = np.tile(poses[0], (keys, 1))
            elapsed = np.minimum(np.arange(keys) / (0.8 * keys), 1)
            still_to_go = (1 + np.cos(np.pi * elapsed)) / 2
            before[:, :3] += np.outer(still_to_go, approach)
            poses = np.concatenate([before, poses])
            follicles = np.concatenate([np.repeat(follicles[:1], keys, axis=0), follicles])
            times = np.arange(len(poses)) * times[1]
        return Motion(times, poses, 1.0 if path is None else path.scale, follicles)

    @property
    def approach_samples(self) -> int:
        return math.ceil(APPROACH_S * self.rate)

    def clear_of(self, points: Floats, side: str) -> Floats:
        """The shift towards one of the `APPROACHES` that takes ``(point, 3)`` past all the whiskers as they start."""
        one_of("approach", side, APPROACHES)
        direction = np.array(APPROACHES[side], float)
        arrays = self.array, self.array.whole  # the whiskers of a drawn animal may be longer than the whole array's
        beyond_the_tips = max((array.base @ direction + array.length).max() for array in arrays) + 1
        return direction * max(beyond_the_tips - (points @ direction).min(), 0)

    @cached_property
    def _middles(self) -> tuple[Floats, Floats]:
        """The time at the middle of each sample, and the follicles' angles then."""
        times = (np.arange(self.samples) + 0.5) / self.rate
        return times, self._angles(self.protraction(times))

    @cached_property
    def _follicle_frames(self) -> Floats:
        quaternions = np.stack(follicle_quaternions(*self._signed(self._middles[1])), axis=-1)
        return Rotation.from_quat(quaternions.reshape(-1, 4)).as_matrix().reshape(self.samples, -1, 3, 3)

    def run(
        self,
        engine: Engine[Any],
        body: Any,
        mechanics: Mechanics,
        path: Motion | None = None,
        frame: str = "follicle",
        approach: Floats | None = None,
        shapes: bool = False,
    ) -> Bout:
        """Simulate the `motion`, and give what the animal would know of it. The approach is not recorded."""
        with self._running(mechanics, frame, approach) as early:
            trace = engine.run(body, mechanics, self.motion(path, approach), early + self.samples, shapes)
        return self.to_bout(trace.select(slice(early, None)), path, frame)

    @contextmanager
    def _running(self, mechanics: Mechanics, frame: str, approach: Floats | None) -> Iterator[int]:
        """Check a run's arguments, give the samples of its approach, and put its errors on the bout's clock."""
        one_of("frame", frame, FRAMES)
        mechanics.check_made_for(self.array)
        early = 0 if approach is None else self.approach_samples
        try:
            yield early
        except (OverlapError, SimulationError) as error:
            raise error_after_approach(error, early / self.rate) from None

    def to_bout(self, trace: Trace, path: Motion | None, frame: str) -> Bout:
        """Turn what an engine recorded, in a frame that does not follow the head, into a bout in one that does."""
        halves = np.arange(2 * self.samples + 1) / (2 * self.rate)
        shifts, turns = self.head_poses(halves)
        ends, shifts = halves[2::2], shifts[2::2]
        poses = np.tile(STILL, (self.samples, 1)) if path is None else path.object_at(ends)
        poses[:, :3] -= shifts
        signal_axes = self._follicle_frames if frame == "follicle" else None
        shape_axes = np.eye(3)
        if turns is not None:
            midway = turns[1::2].as_matrix()[:, None]
            signal_axes = midway if signal_axes is None else midway @ signal_axes
            shape_axes = turns[2::2].as_matrix()
            back = turns[2::2].inv()
            poses = np.hstack([back.apply(poses[:, :3]), (back * Rotation.from_quat(poses[:, 3:])).as_quat()])
        nodes, contacts = trace.nodes, trace.contacts
        if nodes is not None and contacts is not None:
            origin = (shifts - np.outer(ends, self.frame_velocity))[:, None]
            nodes = ((nodes.reshape(self.samples, -1, 3) - origin) @ shape_axes).reshape(nodes.shape)
            contacts = (contacts - origin) @ shape_axes
        times, angles = self._middles
        return Bout(
            trace.signals if signal_axes is None else along(trace.signals, signal_axes),
            trace.touching,
            nodes,
            contacts,
            sliding=trace.sliding,
            times=times.copy(),
            angles_deg=np.degrees(np.moveaxis(angles, 0, 2), dtype=np.float32, order="C"),
            object_poses=poses,
            frame=frame,
            rate=float(self.rate),
            array=self.array,
        )


def error_after_approach(error: OverlapError | SimulationError, approach_s: float) -> Exception:
    """An engine's error, with its time counted from the end of any approach, and with advice about approaching."""
    if error.whisker is None or error.time is None:
        return error
    time = error.time - approach_s
    another_side = "Move it out, or let it approach from another side."
    if error.cause == "starts_through":
        from_where = (
            f"Check its place. If it does stand there, say from where it came: approach={'|'.join(APPROACHES)}."
        )
        return OverlapError.starts_through(error.whisker, time, another_side if approach_s else from_where)
    if error.cause == "hits_follicle" and approach_s:
        return OverlapError.hits_follicle(error.whisker, time, another_side, timed=False)
    if error.cause == "unsolved" and approach_s:
        return SimulationError.unsolved(error.whisker, time)
    return error
