"""What every engine does: prepare a mesh, start a simulation, and advance it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from sim.checks import number, whole_number
from sim.errors import InputError
from sim.motion import STILL, Motion
from sim.objects.mesh import Mesh
from sim.trace import Trace
from sim.whiskers.array import Floats
from sim.whiskers.mechanics import Mechanics

MAX_REFINE = 4096
MAX_STEPS = 10**8
MAX_STATIC_FRICTION = 4.0

MAX_JUMP = 1e-6
"""How far a motion may begin from where the last one ended, in mm and in each number of a quaternion."""

ROUNDING = 1e-9
"""A motion that is this close to the plan is taken to be the plan: in mm, in a quaternion, and as a share of time."""

Body = TypeVar("Body")


class Span(NamedTuple):
    """The samples that an engine is to simulate, and the motion in which they lie. Samples count from time 0.

    Contacts amplify rounding errors. So for as long as the stretches follow the plan, the motion here is the plan
    itself, and the engine does the very same arithmetic as in `Engine.run`.

    Attributes
    ----------
    motion, motion_samples
        The key poses, and the samples from the first key to the last.
    samples
        Those of them that are to be simulated now.
    """

    motion: Motion
    motion_samples: range
    samples: range

    @classmethod
    def of(cls, motion: Motion, samples: int, first: int = 0) -> Span:
        """All of a motion."""
        numbers = range(first, first + samples)
        return cls(motion, numbers, numbers)

    @property
    def interval(self) -> float:
        """The length of a sample, in s."""
        return self.motion.duration / len(self.motion_samples)


class State:
    """A simulation in progress. `Engine.start` makes one, and `Engine.advance` changes it.

    It holds each whisker's shape, velocity, contacts and choice of steps, and the motion so far, since a whisker that
    cannot be solved starts over. The body and the mechanics are constants that any number of states may share.

    Attributes
    ----------
    engine, body, mechanics
        What it was started with.
    plan
        A copy of the ``poses`` that it was started with, whose speeds decide the steps.
    time
        The simulated time so far, in s.
    samples
        How many samples have been recorded so far.
    object_pose, follicle_poses
        ``(7,)`` and ``(whisker, 7)`` as in `sim.Motion`: where the next motion must begin.
    closed
        True after `close` or a failed `Engine.advance`. A closed state cannot be advanced.

    Notes
    -----
    Stretches that follow the plan to within 10⁻⁹ give exactly the signals of `Engine.run`, and ``follows_plan`` says
    whether they have. Off the plan, give each stretch three keys or more. Otherwise the follicles move in a straight
    line, and the whiskers are kicked at each call. A whisker that starts over corrects its earlier samples through the
    trace's ``revisions``, which `sim.Trace.join` applies.

    Examples
    --------
    >>> import sim
    >>> engine, mechanics = sim.RodEngine(), sim.measured_mechanics(sim.rat_array(whiskers=["C1", "C2"]))
    >>> body = engine.prepare(sim.pole().placed((20, 5, 0)))
    >>> motion = sim.Motion.linear((0, -100, 0), duration=0.5)
    >>> state = engine.start(body, mechanics, motion)
    >>> traces = [engine.advance(state, motion.between(k / 100, (k + 1) / 100), samples=1) for k in range(50)]
    >>> state
    <State: 2 whiskers after 0.5 s>
    >>> sim.Trace.join(traces)
    <Trace: 50 samples, 2 whiskers (2 touched)>
    """

    def __init__(self, engine: Engine[Any], body: Any, mechanics: Mechanics, plan: Motion) -> None:
        self.engine = engine
        self.body = body
        self.mechanics = mechanics
        self.plan = plan
        self.time = 0.0
        self.samples = 0
        self.closed = False
        self._failure = ""
        self._still = np.array([STILL]).repeat(len(mechanics), axis=0)
        self._history: list[Motion] = []  # empty until the motion leaves the plan
        self.span = Span.of(plan, 0)
        """For engines: what the advance in progress is to simulate."""
        self._latest = plan, 0  # a motion, and its key at which things now stand

    def __repr__(self) -> str:
        whiskers = "1 whisker" if len(self.mechanics) == 1 else f"{len(self.mechanics)} whiskers"
        closed = ", closed" if self.closed else ""
        return f"<State: {whiskers} after {self.time:g} s{closed}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free what the engine holds for this state. A ``with`` block does so too, as does dropping the state."""
        self.closed = True
        self._history.clear()

    @property
    def follows_plan(self) -> bool:
        """Whether every motion so far has been the next stretch of the plan."""
        return self.span.motion is self.plan

    def span_from_start(self) -> Span:
        """For engines: all the samples from time 0 to the end of the advance in progress."""
        stop = self.span.samples.stop
        if self.follows_plan:
            return self.span._replace(samples=range(stop))
        return Span.of(Motion.join(self._history), stop)

    def _take(self, motion: Motion, samples: int) -> None:
        """Make a motion the next `span`."""
        planned = self._planned_span(motion, samples) if self.follows_plan else None
        if planned is None:
            self._leave_plan(motion.copy(), samples)
        else:
            self.span = planned

    def _leave_plan(self, motion: Motion, samples: int) -> None:
        """Make a motion that is not the plan's the next `span`. It is kept, so it must never change."""
        if not self._history and self.samples:
            self._history.append(self.plan.between(0, self.samples * self.span.interval))
        self._history.append(motion)
        numbers = range(self.samples, self.samples + samples)
        self.span = Span(motion, numbers, numbers)

    def _planned_span(self, motion: Motion, samples: int) -> Span | None:
        """The plan's next samples, if the motion is that stretch of it."""
        if motion is self.plan and not self.samples:
            return Span.of(motion, samples)
        total = len(self.span.motion_samples) or round(self.plan.duration / motion.duration * samples)
        stop = self.samples + samples
        if stop > total:
            return None
        span = Span(self.plan, range(total), range(self.samples, stop))
        expected = self.plan.between(self.samples * span.interval, stop * span.interval)
        return span if _is_same(motion, expected) else None

    def _follicles_at(self, motion: Motion, key: int) -> Floats:
        return self._still if motion.follicle_poses is None else motion.follicle_poses[key]

    @property
    def object_pose(self) -> Floats:
        motion, key = self._latest
        return motion.object_poses[key].copy()

    @property
    def follicle_poses(self) -> Floats:
        return self._follicles_at(*self._latest).copy()

    def _check_continued_by(self, motion: Motion, samples: int) -> None:
        if self.closed:
            reason = f"its last advance failed ({self._failure})" if self._failure else "it has been closed"
            raise InputError(f"This state cannot go on, because {reason}. Start a new one.")
        _check_motion("motion", motion, self.mechanics)
        if not isinstance(samples, int | np.integer) or isinstance(samples, bool):
            raise InputError(f"samples={samples!r} must be a whole number.")
        if samples < 1:
            raise InputError(f"A simulation needs at least one sample, not {samples}: raise the duration or the rate.")
        if motion.scale != self.plan.scale:
            raise InputError(f"The motion has scale={motion.scale:g}, but the object began at {self.plan.scale:g}.")
        interval = motion.duration / samples
        if self.samples and not math.isclose(interval, self.time / self.samples, rel_tol=1e-6):
            raise InputError(
                f"These samples would last {interval:.9g} s each, and the earlier ones lasted "
                f"{self.time / self.samples:.9g} s. A state keeps one rate."
            )
        if _differ(self.object_pose, motion.object_poses[0], MAX_JUMP):
            raise InputError("The object cannot jump. Begin the motion's object_poses with state.object_pose.")
        if _differ(self.follicle_poses, self._follicles_at(motion, 0), MAX_JUMP):
            raise InputError("A follicle cannot jump. Begin the motion's follicle_poses with state.follicle_poses.")


@dataclass(frozen=True)
class Engine(ABC, Generic[Body]):
    """A way to compute whisker loads. It holds only options: all that changes in a simulation is in a `State`.

    An engine of your own defines `prepare`, and then either `run`, or `_start` and `_advance` if it can be continued.

    Attributes
    ----------
    refine
        Take steps this many times finer than the engine's default.
    friction
        Coulomb coefficient between whisker and object.
    static_friction
        The coefficient that a contact at rest must overcome. It is at least ``friction``, and by default equal to it.

    Examples
    --------
    >>> import sim
    >>> class Numb(sim.Engine):
    ...     def prepare(self, mesh):
    ...         return mesh
    ...
    ...     def run(self, body, mechanics, motion, samples, shapes=False):
    ...         return sim.Trace.blank(mechanics, samples, shapes)
    >>> sim.whisk(duration=0.1, engine=Numb())
    <Bout: 0.1 s at 110 Hz, 31 whiskers (0 touched), follicle frame>
    """

    refine: int = 1
    friction: float = 0.25
    static_friction: float | None = field(default=None, kw_only=True)

    feels_textures: ClassVar[bool] = False

    revision: ClassVar[int] = 2
    """Rises whenever the same options come to give other signals. A dataset is made wholly with one revision."""

    def __post_init__(self) -> None:
        whole_number("refine", self.refine, 1, MAX_REFINE)
        number("friction", self.friction, 0, 2)
        if self.static_friction is not None:
            number("static_friction", self.static_friction, self.friction, MAX_STATIC_FRICTION)

    @abstractmethod
    def prepare(self, mesh: Mesh) -> Body:
        """Put a mesh in the form that `start` and `run` take.

        Parameters
        ----------
        mesh
            The object, in any unit. A motion's ``scale`` turns that into mm.

        Returns
        -------
        The body. It never changes, and one body serves every pose, scale and state.
        """

    def start(self, body: Body, mechanics: Mechanics, poses: Motion) -> State:
        """Begin a simulation, with the whiskers at rest.

        Parameters
        ----------
        body
            From this engine's `prepare`.
        mechanics
            The whiskers.
        poses
            A motion whose first poses are where the object and the follicles start. The rest of it need not be
            followed. It tells the engine how fast things will move, and each whisker's steps are chosen for that as in
            `run`. So give the motion that you expect, or one as fast. A later motion that is faster gets finer steps.
            For as long as it is followed, the signals are exactly those that `run` gives for it.

        Returns
        -------
        A `sim.State` at time 0, which has an example.
        """
        _check_start(mechanics, "poses", poses)
        return self._start(body, mechanics, poses.copy())

    def advance(self, state: State, motion: Motion, samples: int, shapes: bool = False, *, last: bool = False) -> Trace:
        """Continue a simulation through one more stretch of motion.

        Parameters
        ----------
        state
            From this engine's `start`. It is changed in place.
        motion
            Its times count from 0 again, and its first poses are those at which the state stands.
        samples
            How many equal samples to cut the motion into. They must last as long in every call.
        shapes
            Also record the whiskers' ``nodes`` and the points of their ``contacts``.
        last
            Close the state afterwards. The engine then saves the time and memory of keeping it.

        Returns
        -------
        A `sim.Trace` of these samples alone. `sim.State` has an example.

        Raises
        ------
        InputError
            If the motion does not continue the state, which is then unchanged and can still be used.
        OverlapError
            If the object starts through a whisker or runs into a follicle. The state is closed.
        SimulationError
            If a step cannot be solved. The state is closed.
        """
        if not isinstance(state, State) or (state.engine is not self and state.engine != self):
            raise InputError(f"state must come from the start of this engine, {self}.")
        state._check_continued_by(motion, samples)
        state._take(motion, int(samples))
        trace = self._simulate_span(state, motion, int(samples), shapes, last)
        state._latest = motion.last_keys(), -1  # a copy, since the caller may use its arrays again
        return trace

    def steer(self, state: State, motion: Motion, samples: int, shapes: bool = False) -> Trace:
        """`advance` for a closed loop, in which its checks and copies would cost more than the simulation.

        The state must be open, and the motion must continue it at the same rate. The state keeps the motion, whose
        arrays must not change afterwards.
        """
        state._leave_plan(motion, samples)
        trace = self._simulate_span(state, motion, samples, shapes, False)
        state._latest = motion, -1
        return trace

    def _simulate_span(self, state: State, motion: Motion, samples: int, shapes: bool, last: bool) -> Trace:
        try:
            trace = self._advance(state, motion, samples, shapes, last)
        except BaseException as error:  # also an interrupt: some whiskers have moved on, and others have not
            state._failure = str(error) or type(error).__name__
            state.close()
            raise
        state.time += motion.duration
        state.samples += samples
        if last:
            state.close()
        return trace

    def run(self, body: Body, mechanics: Mechanics, motion: Motion, samples: int, shapes: bool = False) -> Trace:
        """Simulate a whole motion from rest: `start`, and then `advance` once.

        Parameters
        ----------
        body
            From this engine's `prepare`.
        mechanics
            The whiskers.
        motion
            What the object and the follicles do.
        samples
            How many equal samples to cut the motion into.
        shapes
            Also record the whiskers' ``nodes`` and the points of their ``contacts``.

        Returns
        -------
        A `sim.Trace`, which has an example.

        Raises
        ------
        OverlapError
            If the object starts through a whisker or runs into a follicle.
        SimulationError
            If a step cannot be solved.
        """
        _check_start(mechanics, "motion", motion)
        return self.advance(self._start(body, mechanics, motion), motion, samples, shapes, last=True)

    def _start(self, body: Body, mechanics: Mechanics, poses: Motion) -> State:
        """This engine's kind of `State`, for arguments that `start` has checked."""
        raise InputError(f"{type(self).__name__} cannot be advanced in stretches: it has no _start and _advance.")

    def _advance(self, state: Any, motion: Motion, samples: int, shapes: bool, last: bool) -> Trace:
        """Move the whiskers of a state, for arguments that `advance` has checked. That also keeps the state's clock."""
        raise NotImplementedError


def check_step_count(steps: float) -> None:
    """Refuse a simulation that would never end."""
    if steps > MAX_STEPS:
        raise InputError(f"This simulation takes over {MAX_STEPS:,} steps. Durations are in s and speeds in mm/s.")


def _check_start(mechanics: Mechanics, name: str, motion: Motion) -> None:
    if not isinstance(mechanics, Mechanics):
        raise InputError(f"mechanics is a {type(mechanics).__name__}; give sim.measured_mechanics(array).")
    _check_motion(name, motion, mechanics)


def _check_motion(name: str, motion: Motion, mechanics: Mechanics) -> None:
    if not isinstance(motion, Motion):
        raise InputError(f"{name} is a {type(motion).__name__}; it must be a sim.Motion.")
    if motion.follicle_poses is not None and motion.follicle_poses.shape[1] != len(mechanics):
        raise InputError(f"The motion moves {motion.follicle_poses.shape[1]} follicles, not {len(mechanics)}.")


def _is_same(motion: Motion, other: Motion) -> bool:
    """Do two motions have the same keys, to within rounding?"""
    if len(motion.times) != len(other.times) or np.abs(motion.times - other.times).max() > ROUNDING * other.duration:
        return False
    if _differ(motion.object_poses, other.object_poses, ROUNDING):
        return False
    if motion.follicle_poses is None or other.follicle_poses is None:
        return motion.follicle_poses is other.follicle_poses
    return not _differ(motion.follicle_poses, other.follicle_poses, ROUNDING)


def _differ(before: Floats, after: Floats, tolerance: float) -> bool:
    """Do some poses differ by more than this? A quaternion and its negative are the same rotation."""
    if before.tobytes() == after.tobytes() or np.abs(after - before).max() <= tolerance:
        return False
    negated = after * (1, 1, 1, -1, -1, -1, -1)
    gaps = np.minimum(np.abs(after - before).max(axis=-1), np.abs(negated - before).max(axis=-1))
    return bool(gaps.max() > tolerance)
