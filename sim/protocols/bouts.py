"""Protocols that whisk: their shared options, and ``protocol=whisk``, in which the animal meets objects at random."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial.transform import Rotation

from sim.bout import Bout
from sim.motion import Motion
from sim.protocol import Protocol, Rig, seeded
from sim.stored import file_digest
from sim.sweeps import Latents, SweepProtocol
from sim.tracking.angle_table import read_angles_leniently
from sim.tracking.options import TrackingOptions
from sim.tracking.reading import read_tracking, tracked_from_file
from sim.tracking.traces import Tracking
from sim.whiskers.array import Floats, WhiskerArray
from sim.whisking.kinematics import RHYTHM, Sinusoid, Whisking
from sim.whisking.reflex_options import BUILT_IN, recorded, reflexes_from
from sim.whisking.reflexive import with_reflexes
from sim.whisking.tracking import Tracked

Range = float | tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class WhiskingProtocol(Protocol, TrackingOptions):
    """How the animal whisks.

    Attributes
    ----------
    frequency_hz, amplitude_deg, setpoint_deg, phase_deg
        Of the `Sinusoid`. Each is a number, or ``(lowest, highest)`` for a uniform draw.
    frame
        The axes of the signals. Whiskers that move give them along each ``follicle``'s own by default.
    angles
        A file of tracked angles in place of the sinusoid. The attributes of `TrackingOptions` say how it is read.
    coupling, head_velocity_mm_s, head_turn_deg_s
        As in `Whisking`.
    reflex
        How touch changes the whisking, as in `sim.whisk`.
    lenient_tables
        Read tables as release 0.1 did, passing over what it did not know. This is set for the datasets that it made.
    """

    frame: str = "follicle"
    frequency_hz: Range = Sinusoid.frequency_hz
    amplitude_deg: Range = Sinusoid.amplitude_deg
    setpoint_deg: Range = Sinusoid.setpoint_deg
    phase_deg: Range = Sinusoid.phase_deg
    angles: str | None = None
    coupling: str = Whisking.coupling
    head_velocity_mm_s: tuple[float, ...] = (0.0, 0.0, 0.0)
    head_turn_deg_s: float = 0.0
    reflex: Any = field(default=(), hash=False)
    lenient_tables: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in RHYTHM:
            is_range = isinstance(getattr(self, name), list | tuple)
            self._normalise(name, (2,) if is_range else (), "a number, or [lowest, highest]")
        self._normalise("head_velocity_mm_s", (3,), "three numbers, [x, y, z]")
        self._normalise("head_turn_deg_s", (), "a number")
        object.__setattr__(self, "reflex", reflexes_from(self.reflex))
        for corner in product(*self.ranges.values()):
            Sinusoid(*corner)
        TrackingOptions.__post_init__(self)
        if self.angles is not None:
            object.__setattr__(self, "angles", str(Path(str(self.angles)).expanduser().absolute()))

    @classmethod
    def for_array(cls, array: WhiskerArray, **options: Any) -> Self:
        """What is not given of the rhythm is that of the array's animal."""
        own = {name: value for name, value in asdict(Sinusoid.for_array(array)).items() if options.get(name) is None}
        protocol = super().for_array(array, **options | own)
        protocol.whisking(array, {"angles": None})
        return protocol

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The lowest and highest value of each of the sinusoid's settings."""
        return {name: (np.min(getattr(self, name)).item(), np.max(getattr(self, name)).item()) for name in RHYTHM}

    def rhythm(self, *identity: str | int) -> dict[str, float]:
        """The settings of a sinusoid, drawn from the ranges."""
        draws = seeded("rhythm", *identity).random(len(RHYTHM)).tolist()
        return {name: low + (high - low) * u for (name, (low, high)), u in zip(self.ranges.items(), draws, strict=True)}

    @cached_property
    def _tables(self) -> dict[tuple[str, WhiskerArray], Tracked]:
        return {}

    def tracked(self, array: WhiskerArray, path: str) -> Tracked:
        """A table of angles, which is read only once. Its angles count from the average animal's at rest."""
        array = array.average
        if (path, array) not in self._tables:
            self._tables[path, array] = self._read_angles(array, path)
        return self._tables[path, array]

    def _read_angles(self, array: WhiskerArray, path: str) -> Tracked:
        if self.lenient_tables:
            return read_angles_leniently(path, array, self.angle_zero, self.frame_rate, self.max_gap_s or 0.0)
        return tracked_from_file(path, array, self.tracking_options, "protocol.")

    @property
    def tracking_options(self) -> TrackingOptions:
        return TrackingOptions.among(vars(self))

    def tracking(self, path: str) -> Tracking:
        """All that a file holds of its whiskers, as it was saved."""
        return read_tracking(path, self.tracking_options, prefix="protocol.")

    @property
    def reads_tables(self) -> bool:
        return self.angles is not None

    def with_clock(self, duration: float, rate: float) -> Self:
        """The same protocol for another time or at another rate, with the tables that it has read."""
        other = replace(self, duration=duration, rate=rate)
        other._tables.update(self._tables)
        return other

    @cached_property
    def _latest(self) -> dict[Any, Whisking]:
        return {}

    def whisking(self, array: WhiskerArray, drawn: Mapping[str, Any], samples: int | None = None) -> Whisking:
        """One bout. ``drawn`` has any of a `rhythm`, ``angles``, ``angles_start_s`` and ``head_velocity_mm_s``."""
        samples = samples or self.samples
        key = (array, samples, *drawn.items())
        if key not in self._latest:  # the sweeps of a group whisk alike, and share their follicles' poses
            path = drawn.get("angles", self.angles)
            tracked = None
            if path is not None:
                tracked, start = self.tracked(array, path), drawn.get("angles_start_s")
                tracked = tracked.unbroken() if start is None else tracked.since(start)
            sinusoid = Sinusoid(*(drawn.get(name, low) for name, (low, _) in self.ranges.items()))
            head = drawn.get("head_velocity_mm_s", self.head_velocity_mm_s), self.head_turn_deg_s
            self._latest.clear()
            whisking = Whisking(array, samples, self.rate, sinusoid, tracked, self.coupling, *head)
            self._latest[key] = with_reflexes(whisking, self.reflex)
        return self._latest[key]

    def to_dict(self) -> dict[str, Any]:
        """Options that release 0.1 lacked are left out at their defaults, so its datasets keep their exact bytes."""
        options, defaults = {}, asdict(TrackingOptions())
        given = super().to_dict() | {"reflex": recorded(self.reflex)}
        if not self.reflex:
            del given["reflex"]
        changed = [name for name in defaults if given[name] != defaults[name]]
        for name, value in given.items():
            if name not in defaults:
                options[name] = value
            if name == "angles":  # the options of tracking follow it
                options |= {each: given[each] for each in ("angle_zero", "frame_rate", "max_gap_s", *changed)}
        if self.lenient_tables or not self.reads_tables:  # the recipes of release 0.1 are known by its absence
            del options["lenient_tables"]
            options["max_gap_s"] = options["max_gap_s"] or 0
        return options | {"angles_sha256": self.angles and file_digest(self.angles)}


@dataclass(frozen=True)
class WhiskLatents(Latents):
    """Also the group's sinusoid, and the share of a table's spare time that passes before its stretch begins."""

    rhythm: dict[str, float]
    stretch: float


@dataclass(frozen=True, kw_only=True)
class WhiskProtocol(WhiskingProtocol, SweepProtocol):
    """The objects of a `SweepProtocol` come to an animal that whisks. Each group gets its own stretch of any angles.

    Attributes
    ----------
    stop
        An object stops beside the face, once the corner that leads towards it is level with the aim. Otherwise it
        passes by.
    scale_mm, speed_mm_s, orientation_deg, max_rotation_deg, start_mm, start_box_mm, aim_mm, heights_mm, turns
        As in `sim.SweepProtocol`.
    clearance_mm
        As in `sim.SweepProtocol`.
    duration, rate, frame
        The length of each simulation in s, its samples per second, and each ``follicle``'s axes or the ``head``'s.
    frequency_hz, amplitude_deg, setpoint_deg, phase_deg
        Of the `sim.Sinusoid`. Each is a number, or ``(lowest, highest)`` for a uniform draw. The defaults are a rat's,
        and ``for_array(array, ...)`` takes those of the array's animal.
    angles, angle_zero, angle_unit, whisker_names, frame_rate, max_gap_s, ignore
        A file of tracked angles in place of the sinusoid, and how to read it, as in `sim.TrackingOptions`.
    pixel_mm, curvature_unit, curvature_sign, angle_variable, curvature_variable, touch_variable, time_variable
        As in `sim.TrackingOptions`.
    bout, heading, points, min_likelihood, smooth_hz, glitch_s
        As in `sim.TrackingOptions`.
    coupling, head_velocity_mm_s, head_turn_deg_s
        As in `sim.Whisking`.
    reflex
        How touch changes the whisking, as in `sim.whisk`.
    lenient_tables
        Read tables as release 0.1 did. This is set for the datasets that it made, and is not for new work.

    Examples
    --------
    >>> import sim
    >>> protocol = sim.WhiskProtocol(frequency_hz=(7, 12))
    >>> 7 <= protocol.draw("any name", 0).rhythm["frequency_hz"] <= 12
    True
    """

    stop: bool = True

    LATENTS: ClassVar[type[Latents]] = WhiskLatents

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("stop", isinstance(self.stop, bool), "true or false")
        for reflex in self.reflex:
            if type(reflex) in BUILT_IN.values() and self.angles is None:
                self._require(
                    "duration", reflex.delay_s < self.duration, f"over the reflex's {reflex.delay_s:g} s delay"
                )
                for name in ("amplitude_deg", "frequency_hz"):
                    self._require(name, self.ranges[name][1] > 0, "above 0, or null, for a reflex to change a whisk")

    @classmethod
    def for_array(cls, array: WhiskerArray, **options: Any) -> Self:
        protocol = super().for_array(array, **options)
        protocol.whisking(array, {})  # any stretch of the angles may be drawn, so all must be sound
        return protocol

    def draw(self, *identity: str | int) -> WhiskLatents:
        rhythm, stretch = self.rhythm(*identity), seeded("stretch", *identity).random()
        return WhiskLatents(**vars(super().draw(*identity)), rhythm=rhythm, stretch=stretch)

    def motions(self, hull: Floats, pad: Floats, latents: Latents) -> list[list[Motion]]:
        group = super().motions(hull, pad, latents)
        return [[self._stopped(hull, motion) for motion in turn] for turn in group] if self.stop else group

    def _stopped(self, hull: Floats, motion: Motion) -> Motion:
        start, end = motion.object_poses
        points = Rotation.from_quat(start[3:]).apply(hull * motion.scale) + start[:3]
        corner = points[np.argmin(np.abs(points[:, 0]) + points[:, 1])]
        share = (self.aim_mm[1] - corner[1]) / (end[1] - start[1])
        if not 0 < share < 1:
            return motion
        there = start + share * (end - start)
        return replace(
            motion, times=motion.duration * np.array([0, share, 1]), object_poses=np.array([start, there, there])
        )

    def run(self, rig: Rig, body: Any, motion: Motion, latents: Latents, shapes: bool = False) -> Bout:
        assert isinstance(latents, WhiskLatents)
        drawn = dict(latents.rhythm)
        if self.angles is not None:
            tracked = self.tracked(rig.array, self.angles)
            drawn["angles_start_s"] = tracked.start + latents.stretch * max(tracked.duration - self.duration, 0.0)
        arrival = self.arrival(rig, motion, latents)
        return self.whisking(rig.array, drawn).run(rig.engine, body, rig.mechanics, motion, self.frame, arrival, shapes)

    def arrival(self, rig: Rig, motion: Motion, latents: Latents) -> Floats | None:
        """From how many mm away the object comes before time 0, if it starts among the whiskers."""
        return None
