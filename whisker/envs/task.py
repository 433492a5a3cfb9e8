"""What every task has: an animal, what it can move, and what it observes."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from sim.checks import one_of, positive, whole_number
from sim.engine import Engine
from sim.motion import Motion
from sim.objects.mesh import Mesh
from sim.protocol import Protocol, Rig
from sim.simulation import with_defaults
from sim.whiskers.array import Floats, WhiskerArray
from sim.whiskers.mechanics import Mechanics
from sim.whisking.kinematics import Sinusoid, Whisking
from sim.whisking.loop import LoopPlan
from sim.whisking.tracking import MAX_PROTRACTION_DEG
from whisker.envs.kernels import HEAD, LIMIT
from whisker.envs.senses import AfferentSense, LoadSense, NoSense
from whisker.errors import InputError

MAX_YAW_DEG = 15.0

FACE_MARGIN_MM = 0.5
"""No follicle can be brought nearer than this to an object."""


@dataclass(frozen=True, eq=False)
class Presentation:
    """An object as it stands in one episode, and the right answer.

    Attributes
    ----------
    label
        The right answer's place in the task's ``classes``.
    stimulus
        The name under which the episode is saved, and by which recordings are matched to it.
    mesh, body
        The object, and the engine's form of it.
    position_mm, yaw_deg, scale
        Where the mesh's origin stands in the room, its turn about the vertical, and mm per unit of the mesh.
    columns
        For a built-in shape, the cells that name it in a table of trials. They are empty for any other mesh.
    """

    label: int
    stimulus: str
    mesh: Mesh = field(repr=False)
    body: Any = field(repr=False)
    position_mm: tuple[float, float, float]
    yaw_deg: float = 0.0
    scale: float = 1.0
    columns: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def path(self, duration: float) -> Motion:
        """The object standing still."""
        half = math.radians(self.yaw_deg) / 2
        pose = *self.position_mm, 0.0, 0.0, math.sin(half), math.cos(half)
        return Motion(np.array([0, duration]), np.array([pose, pose]), self.scale)


@dataclass(frozen=True, eq=False, kw_only=True)
class Task(ABC):
    """A question to be answered by touch. Its attributes are the keywords of ``gymnasium.make``.

    Attributes
    ----------
    array, mechanics, engine
        By default some of the mouse's whiskers, their measured mechanics, and the rod engine.
    duration, step_s, rate
        The length of an episode and of a control step, in s, and the samples in a second.
    answer_s
        The answers of an episode's last steps count, for this many s. The reward is the share of them that are right.
    sense
        What is felt: ``"loads"``, ``"afferents"``, or ``"none"`` for zeros in place of the loads.
    cells
        The afferents of each whisker.
    memory
        Also observe each whisker's strongest touch so far, with its protraction and the head's pose at that time.
    control
        One action for the whiskers of each ``"side"``, or one for each ``"whisker"``.
    protraction_deg
        The commands at the actions -1 and 1, in degrees from rest.
    coupling
        As in `sim.whisk`.
    head
        Whether the agent moves the head. Otherwise the head goes where the action 0 would take it.
    answer_early
        Add a last action, which ends the episode when it is above 0.

    Notes
    -----
    An action is a flat array from -1 to 1, whose slices are in ``env.unwrapped.task.action_parts``. ``protraction``
    commands the whiskers' muscles. ``head`` shifts the head to the right, forward and up, and turns it by up to 15°,
    through assumed lags of 20 and 30 ms. No follicle can reach the object. ``answer`` names a class.

    An observation is a flat array within ±5, whose slices are in ``env.unwrapped.task.parts``. ``protraction``,
    ``velocity``, ``head`` and ``time_left`` are the body's own state. ``touch`` has each whisker's mean axial force and
    two bending moments in the step, and ``memory`` is as above.

    At the end, ``info`` has the ``label``, the most frequent ``answer`` and ``is_success``. If the engine cannot solve
    a step, the episode is truncated and ``info["failure"]`` says why. A seed repeats an episode exactly.
    ``gymnasium.make_vec`` runs many animals in one process; for several cores, give it ``vectorization_mode="async"``.
    """

    array: WhiskerArray | None = None
    mechanics: Mechanics | None = None
    engine: Engine[Any] | None = None
    duration: float = 0.15
    step_s: float = 0.005
    rate: float = 1000.0
    answer_s: float = 0.05
    sense: str = "loads"
    cells: int = 8
    memory: bool = True
    control: str = "side"
    protraction_deg: tuple[float, float] = (-30.0, 45.0)
    coupling: str = Whisking.coupling
    head: bool = True
    answer_early: bool = False

    WHISKERS: ClassVar[tuple[str, ...] | None] = None
    """Those of the mouse that the task has by default. None is all of one side."""

    RESET_OPTIONS: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        one_of("sense", self.sense, ("loads", "afferents", "none"))
        one_of("control", self.control, ("side", "whisker"))
        positive("answer_s", self.answer_s)
        whole_number("cells", self.cells)
        for name in ("memory", "head", "answer_early"):
            one_of(name, getattr(self, name), (True, False))
        least, most = rising("protraction_deg", self.protraction_deg, 2)
        if not -MAX_PROTRACTION_DEG <= least < most <= MAX_PROTRACTION_DEG or not least <= 0 <= most:
            raise InputError(
                f"protraction_deg={self.protraction_deg} must lie on both sides of 0, and within "
                f"{MAX_PROTRACTION_DEG:g}° of it."
            )
        samples, steps = positive("step_s", self.step_s) * positive("rate", self.rate), self.steps
        if samples < 0.5 or not math.isclose(samples, round(samples), rel_tol=1e-6):
            raise InputError(f"step_s={self.step_s} must be a whole number of samples at rate={self.rate:g}.")
        if steps < 2 or not math.isclose(steps * self.step_s, self.duration, rel_tol=1e-6):
            raise InputError(f"duration={self.duration} must be a whole number of steps of {self.step_s} s, 2 or more.")
        Protocol(self.duration, self.rate)  # which has a limit, and an episode may be saved as a trial
        _ = self.plan, self.observation_space, self.action_space
        if self.side * self.nearest_mm < self.face_reach_mm + FACE_MARGIN_MM:
            raise InputError(
                f"The object could stand {self.side * self.nearest_mm:.1f} mm from the midline, and the head can bring "
                f"a follicle to {self.face_reach_mm:.1f} mm. Put the object further out, clear of the face."
            )

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """The task with the keywords of ``gymnasium.make``."""
        known = [each.name for each in fields(cls)]
        for name in options:
            if name not in known:
                raise InputError(f"This environment has no option {name}. It has: {', '.join(known)}, render_mode.")
        return cls(**options)

    @property
    @abstractmethod
    def classes(self) -> tuple[str, ...]:
        """The names of the answers."""

    @property
    @abstractmethod
    def head_ranges_mm(self) -> Floats:
        """``(right|forward|up, action -1|action 1)``: how far the head can be shifted from where it starts."""

    @property
    @abstractmethod
    def nearest_mm(self) -> float:
        """The x of the nearest to the midline that any object comes."""

    @abstractmethod
    def present(self, label: int, rng: np.random.Generator, options: Mapping[str, Any]) -> Presentation:
        """Draw an object for which this is the right answer, unless the options of ``reset`` choose another."""

    @property
    def scores(self) -> int:
        """How many numbers of an action give the answer."""
        return len(self.classes)

    def answers(self, scores: Floats) -> list[int]:
        """The class that those numbers name in each step, from ``(step, score)``."""
        return scores.argmax(axis=1).tolist()

    @cached_property
    def rig(self) -> Rig:
        from sim.whiskers.mouse import mouse_array

        array = mouse_array(whiskers=self.WHISKERS) if self.array is None else self.array
        array, engine, mechanics = with_defaults(array, self.engine, self.mechanics)
        return Rig(array, mechanics, engine)

    @cached_property
    def steps(self) -> int:
        """In an episode, counting the one that ``reset`` takes."""
        return round(positive("duration", self.duration) / self.step_s)

    @cached_property
    def step_samples(self) -> int:
        return round(self.step_s * self.rate)

    @cached_property
    def answer_steps(self) -> int:
        return max(1, round(min(self.answer_s, self.duration) / self.step_s))

    @cached_property
    def plan(self) -> LoopPlan:
        """Whiskers that stay at rest, so that the commands are all the movement."""
        still = Sinusoid(amplitude_deg=0, setpoint_deg=0)
        return LoopPlan(Whisking(self.rig.array, self.steps * self.step_samples, self.rate, still, None, self.coupling))

    @cached_property
    def side(self) -> float:
        """1 if objects stand on the right, which they do unless all the whiskers are on the left. Then it is -1."""
        return float(self.rig.array.sides.max())

    @cached_property
    def pad(self) -> Floats:
        """The middle of the follicles on that side, in mm."""
        return self.rig.array.base[self.rig.array.sides == self.side].mean(axis=0)

    @cached_property
    def length_mm(self) -> float:
        """The whiskers' mean length, by which the task's distances are scaled."""
        return float(self.rig.array.length.mean())

    @cached_property
    def turning_reach_mm(self) -> float:
        """How far from the midline, towards the object, a turn of the head can bring a follicle."""
        yaws = np.radians(np.linspace(-MAX_YAW_DEG, MAX_YAW_DEG, 61))[:, None]
        x, y, _ = self.rig.array.base.T
        return float((self.side * (x * np.cos(yaws) - y * np.sin(yaws))).max())

    @property
    def face_reach_mm(self) -> float:
        """The same, with a shift. A muscle never overshoots, so no actions can bring a follicle further."""
        return self.turning_reach_mm + float((self.side * self.head_ranges_mm[0]).max())

    @cached_property
    def touch_sense(self) -> LoadSense | AfferentSense | NoSense:
        array, mechanics, _ = self.rig
        if self.sense == "afferents":
            return AfferentSense(array, mechanics, self.cells, self.rate)
        return LoadSense(array, mechanics) if self.sense == "loads" else NoSense()

    @cached_property
    def _grouping(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """One whisker of each group that moves together, and each whisker's group. The right side comes first."""
        array = self.rig.array
        keys = -array.sides if self.control == "side" else np.arange(len(array))
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        return firsts, groups

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        return self._grouping[0]

    @cached_property
    def sources(self) -> NDArray[np.int64]:
        """``(muscle,)``: which number of the action commands each muscle, or -1 for none."""
        head = len(self.groups) + np.arange(HEAD) if self.head else np.full(HEAD, -1)
        return np.concatenate([self._grouping[1], head])

    @cached_property
    def ranges(self) -> Floats:
        """``(muscle, middle|reach)`` of the commands, in radians and mm."""
        whiskers = np.tile(np.radians(self.protraction_deg), (len(self.rig.array), 1))
        low, high = np.vstack([whiskers, self.head_ranges_mm, np.radians([-MAX_YAW_DEG, MAX_YAW_DEG])]).T
        return np.stack([(low + high) / 2, (high - low) / 2], axis=1)

    @cached_property
    def action_parts(self) -> dict[str, slice]:
        """Where each part of an action lies. One that the task lacks is empty."""
        sizes = {"protraction": len(self.groups), "head": HEAD if self.head else 0, "answer": self.scores}
        return _slices(sizes | {"stop": int(self.answer_early)})

    @property
    def memory_shape(self) -> tuple[int, int]:
        return len(self.rig.array) if self.memory else 0, self.touch_sense.channels + 1 + HEAD

    @cached_property
    def parts(self) -> dict[str, slice]:
        """Where each part of an observation lies."""
        body = {"protraction": len(self.groups), "velocity": len(self.groups), "head": HEAD, "time_left": 1}
        touch = len(self.rig.array) * self.touch_sense.channels
        return _slices(body | {"touch": touch, "memory": math.prod(self.memory_shape)})

    @property
    def action_space(self) -> spaces.Box:
        """A new space, with a random generator of its own."""
        return spaces.Box(-1.0, 1.0, (self.action_parts["stop"].stop,), np.float32)

    @property
    def observation_space(self) -> spaces.Space[Any]:
        return spaces.Box(-LIMIT, LIMIT, (self.parts["memory"].stop,), np.float32)


def _slices(sizes: dict[str, int]) -> dict[str, slice]:
    stops = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(stop - size, stop) for (name, size), stop in zip(sizes.items(), stops, strict=True)}


def rising(name: str, given: Any, count: int) -> tuple[float, ...]:
    """So many finite numbers, none of them less than the one before."""
    values = np.asarray(given)
    is_numbers = values.shape == (count,) and values.dtype.kind in "iuf" and np.isfinite(values).all()
    if not is_numbers or (np.diff(values) < 0).any():
        raise InputError(f"{name}={given!r} must be {count} numbers, from the lowest to the highest.")
    return tuple(values.astype(float).tolist())
