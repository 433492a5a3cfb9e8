"""A closed loop: a bout that is simulated a few samples at a time, with commands that depend on what was felt.

A command is added to the planned whisking, after it has passed through a muscle's lag. So with no commands the plan is
followed, and with a plan that stands still the commands are all the movement.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation

from sim.bout import Bout
from sim.engine import Engine
from sim.motion import STILL, Motion
from sim.smoothing import FolliclePath, slopes_at_keys
from sim.trace import SENSED_LINKS, Trace
from sim.whiskers.array import Floats
from sim.whiskers.mechanics import Mechanics
from sim.whisking.kinematics import Whisking
from sim.whisking.muscles import HEAD_AXES, NECK, WHISKER_MUSCLE
from sim.whisking.quaternions import follicle_quaternions
from sim.whisking.steering import ACTIVATION, FOLLICLE, POSITION, move_follicles, turn_to_follicles


class LoopPlan:
    """Planned whisking in the form that the kernels take. Any number of loops may share it.

    Attributes
    ----------
    lags, rhythm, head, follicles
        As `move_follicles` takes them.
    is_still
        Whether nothing moves unless it is commanded to.
    """

    def __init__(self, whisking: Whisking) -> None:
        self.whisking, self.keys_per_sample = whisking, whisking.keys_per_sample
        times, count = whisking.key_times, len(whisking.array)
        lags = [WHISKER_MUSCLE] * count + [NECK] * len(HEAD_AXES)
        self.lags = np.array([lag.over(times[1]) for lag in lags])

        protraction = whisking.protraction(times)[..., None]
        self.rhythm = np.empty((len(times), count, 2))
        self.rhythm[:] = np.concatenate([protraction, slopes_at_keys(times, protraction)], axis=2)

        shifts, turns, velocity = whisking.head_keys
        head = np.tile(STILL, (len(times), 1, 1))
        head[:, 0, :3] = shifts
        if turns is not None:
            head[:, 0, 3:] = turns.as_quat()
        self.head = np.concatenate([head, slopes_at_keys(times, head)], axis=1)
        self.is_still = not (protraction.any() or shifts.any() or velocity.any()) and turns is None

        self.follicles = np.zeros(count, FOLLICLE)
        self.follicles["angles"], self.follicles["coupling"] = whisking.angle_lines
        self.follicles["base"] = whisking.array.base
        self.follicles["axes"] = np.stack(follicle_quaternions(*self.follicles["angles"].T), axis=1)
        self._stretches: dict[int, tuple[Floats, NDArray[np.bool_]]] = {}

    @cached_property
    def drive(self) -> Floats:
        """``(interval, whisker)`` the commands, in radians, that would make the planned protraction."""
        protraction, velocity = np.moveaxis(self.rhythm, 2, 0)
        interval = self.whisking.key_times[1]
        middles = (protraction[1:] + protraction[:-1]) / 2, np.diff(protraction, axis=0) / interval
        return WHISKER_MUSCLE.command_for(*middles, np.diff(velocity, axis=0) / interval)

    def stretch(self, intervals: int) -> tuple[Floats, NDArray[np.bool_]]:
        """The ``times`` and ``curved`` of a `FolliclePath` through this many intervals between keys."""
        if intervals not in self._stretches:
            self._stretches[intervals] = self.whisking.key_times[: intervals + 1].copy(), np.ones(intervals, np.bool_)
        return self._stretches[intervals]


class Loop:
    """One bout in progress. The arguments are those of `Whisking.run`, and any approach is simulated at once.

    Attributes
    ----------
    samples
        How many have been simulated since time 0.
    follows_plan
        Whether no command has yet changed the planned movement.
    muscles
        ``(key, muscle, stage)``: what the commands have added to the plan, in radians and mm.
    """

    def __init__(
        self,
        plan: LoopPlan,
        engine: Engine[Any],
        body: Any,
        mechanics: Mechanics,
        path: Motion | None = None,
        approach: Floats | None = None,
        shapes: bool = False,
    ) -> None:
        self.plan, self.engine, self.path, self.shapes = plan, engine, path, shapes
        self.samples = 0
        keys, count = plan.rhythm.shape[:2]
        self.muscles = np.zeros((keys, len(plan.lags), 2))
        self._poses, self._slopes = np.empty((keys, count, 7)), np.empty((keys, count, 7))
        self._traces: list[Trace] = []
        self._early = 0 if approach is None else plan.whisking.approach_samples

        stands = path is not None and approach is None and (path.object_poses == path.object_poses[0]).all()
        self.follows_plan = not (plan.is_still and stands)  # a plan in which nothing moves is not worth building
        if self.follows_plan or path is None:
            motion = plan.whisking.motion(path, approach)
            assert motion.follicle_poses is not None
            self._object_poses = motion.object_poses[-keys:]
            self._poses[:] = motion.follicle_poses[-keys:]
        else:
            motion = path
            self._object_poses = path.object_poses[:1].repeat(keys, axis=0)
        self._scale = motion.scale
        self._state: Any = engine.start(body, mechanics, motion)
        if self._early:
            self._traces.append(self._as_planned(self._early))

    def advance(self, commands: Floats, samples: int) -> Trace:
        """Simulate the next samples, under ``(interval or 1, muscle)`` commands as `move_follicles` takes them.

        Until the first command that is not zero, the engine does the very arithmetic of the open loop.
        """
        plan = self.plan
        if self.follows_plan and not commands.any():
            trace = self._as_planned(samples)
        else:
            self.follows_plan = False
            first = self.samples * plan.keys_per_sample
            last = first + samples * plan.keys_per_sample
            poses, slopes = self._poses, self._slopes
            move_follicles(
                commands, plan.lags, plan.rhythm, plan.head, plan.follicles, self.muscles, poses, slopes, first, last
            )
            keys = slice(first, last + 1)
            times, curved = plan.stretch(last - first)
            path = FolliclePath(times, poses[keys], slopes[keys], curved)
            motion = Motion.along(path, self._object_poses[keys], self._scale)
            trace = self.engine.steer(self._state, motion, samples, self.shapes)
        self._traces.append(trace)
        self.samples += samples
        return trace

    def _as_planned(self, samples: int) -> Trace:
        state, rate = self._state, self.plan.whisking.rate
        stretch = state.plan.between(state.samples / rate, (state.samples + samples) / rate)
        return self.engine.advance(state, stretch, samples, self.shapes)

    def felt(self, links: int = SENSED_LINKS) -> NDArray[np.float32]:
        """The signals of the latest `advance` at the first few links, along each follicle's own axes."""
        plan, signals = self.plan, self._traces[-1].signals
        samples, count = signals.shape[:2]
        felt = np.empty((samples, count, links, 2, 3), np.float32)
        first = (self.samples - samples) * plan.keys_per_sample
        turn_to_follicles(signals, self._poses, plan.follicles, first, plan.keys_per_sample, felt)
        return felt

    def protraction(self, keys: Any) -> Floats:
        """Each whisker's radians from rest, at keys that have been reached."""
        return self.plan.rhythm[keys, :, 0] + self.muscles[keys, : -len(HEAD_AXES), POSITION]

    def close(self) -> None:
        """Free all that is needed only to go on. The `bout` can still be had."""
        if self._state is not None:
            self._state.close()
        self._state = None
        self._poses = self._slopes = self._object_poses = np.empty((0, 0, 7))

    def whisking(self) -> SteeredWhisking:
        """What follicles and head have really done so far."""
        planned = self.plan.whisking
        keys = self.samples * self.plan.keys_per_sample + 1
        activation, position = self.muscles[:keys, :, ACTIVATION], self.muscles[:keys, :, POSITION]
        moved = CubicHermiteSpline(planned.key_times[:keys], position, (activation - position) * self.plan.lags[:, 3])
        options = planned.options
        options["samples"] = self.samples
        return SteeredWhisking(**options, planned=planned, moved=moved)

    def bout(self, frame: str = "follicle") -> Bout:
        """All that has happened since time 0."""
        trace = Trace.join(self._traces).select(slice(self._early, None))
        return self.whisking().to_bout(trace, self.path, frame)


@dataclass(frozen=True, eq=False, kw_only=True)
class SteeredWhisking(Whisking):
    """The ``planned`` whisking, with what the muscles added: ``moved(times)`` is ``(time, muscle)``."""

    planned: Whisking
    moved: CubicHermiteSpline

    def protraction(self, times: Floats) -> Floats:
        return self.planned.protraction(times) + self.moved(times)[:, : -len(HEAD_AXES)]

    def head_poses(self, times: Floats) -> tuple[Floats, Rotation | None]:
        shifts, turns = self.planned.head_poses(times)
        moved = self.moved(times)[:, -len(HEAD_AXES) :]
        if moved[:, 3].any():
            commanded = Rotation.from_rotvec(np.outer(moved[:, 3], (0, 0, 1)))
            turns = commanded if turns is None else commanded * turns
        return shifts + moved[:, :3], turns

    @property
    def frame_velocity(self) -> Floats:
        return self.planned.frame_velocity
