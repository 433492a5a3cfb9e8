"""`RodEngine` and its state: the Python side, which sets up the arrays and calls the compiled kernels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from sim.engine import Engine, Span, State, check_step_count
from sim.errors import InputError, OverlapError, SimulationError
from sim.motion import Motion
from sim.objects.mesh import Mesh
from sim.objects.relief import RESOLUTION, mesh_relief
from sim.rod.lanes import WIDTH
from sim.rod.modes import SHAPES, STIFFNESS, fill_modes, has_modes
from sim.rod.poses import raise_top_speeds
from sim.rod.relief import Relief
from sim.rod.scene import new_scene
from sim.rod.state import LINK, PROGRESS, UNCHECKED, link_constants, progress_at_rest
from sim.rod.textured import TexturedBody
from sim.rod.timeline import HITS_FOLLICLE, SOLVED, STARTS_THROUGH, run_whiskers
from sim.rod.tree import Tree, build_tree
from sim.smoothing import FolliclePath
from sim.trace import SLIDING_RATE, SLIDING_VALUES, Trace
from sim.whiskers.array import Floats
from sim.whiskers.mechanics import Mechanics

STEP_RATE = 110.0
"""The fewest steps a second, at ``refine=1``."""

MAX_TRAVEL = 1.5
"""The most mm that object and resting whisker may move past each other in a step, at ``refine=1``."""

MAX_TURN = 0.05
"""The most radians that a follicle may turn in a step, at ``refine=1``."""

TOLERANCES = {110: 60.0, 200: 0.05, 500: 3e-3, 1000: 1.5e-3, 8000: 2e-4}
"""The error allowed in a part of a step at some sampling rates, at ``refine=1``. Others lie between, on log axes.

A long sample averages ringing away, and at 110 Hz no step is cut for its error.
"""

RINGING_RATE = 200.0
"""Above this sampling rate, the modes also carry whiskers whose follicles are still."""

RETRIES = (2, 4)
"""A whisker that cannot be solved starts over, with steps this many times finer, and contacts stiffer by its cube."""

_ROUNDING = 1e-7
"""A stretch that is faster than the plan by less than this share is taken to be just as fast."""

_NO_FOLLICLES = np.empty((0, 0, 7))
_NO_SHAPES = np.empty((0, 0, 0, 3)), np.empty((0, 0, 3))
_NO_SLIDING = np.empty((0, 0, SLIDING_VALUES), np.float32)


@dataclass(frozen=True)
class RodEngine(Engine[Tree | TexturedBody]):
    """The fast engine: implicit dynamics of linked whiskers against any soup of triangles.

    Each whisker has steps of its own, so its signals do not depend on the others. The methods are those of `Engine`.
    It feels the relief of a textured mesh. It is compiled on first use, and cached; if neither the installation nor
    your cache folder can be written, set ``NUMBA_CACHE_DIR``.

    Attributes
    ----------
    refine
        Take steps this many times finer. At 1 the engine takes at least 110 steps a second and one a sample, and more
        for fast motions. It cuts them shorter around impacts and slips, as far as the sampling rate calls for.
    friction
        Coulomb coefficient between whisker and object.
    static_friction
        The coefficient that a contact at rest must overcome. It is at least ``friction``, and by default equal to it.

    Notes
    -----
    In a step, object and whisker move at most 1.5 mm past each other, and the follicle turns at most 0.05 rad. A step
    is cut into as many as 32 parts until the bending moments end up near their extrapolation: within 0.15% at 1 kHz,
    or as little as a fifth of that for a whisker that rings fast. At 110 Hz no step is cut for its error. A part that
    does not converge is halved, down to a 1,024th of a step. If that fails, the whisker starts over at twice the
    ``refine`` and then at four times, with contacts 8 and 64 times as stiff, before a `SimulationError` is raised.

    A whisker that is clear of the object, and swings by under 0.03 of the distance from its base, is carried by its
    first eight bending modes. They are linear, so that limit falls with the square of ``refine``. They are not used
    for mechanics with drag, nor for still follicles at 200 Hz or less. A whisker whose joints are all within 10⁻⁴ rad
    and 10⁻⁴ mN·mm of rest is put at rest, and skipped until the object can reach it.

    Examples
    --------
    >>> import sim
    >>> sim.simulate(sim.pole().placed((20, 5, 0)), duration=0.5, engine=sim.RodEngine(refine=4, friction=0.1)).shape
    (55, 31, 3, 2, 3)
    """

    feels_textures = True

    def prepare(self, mesh: Mesh) -> Tree | TexturedBody:
        tree = build_tree(mesh.triangles())
        return tree if mesh.coating is None else TexturedBody(tree, mesh_relief(mesh, mesh.coating))

    def _start(self, body: Tree | TexturedBody, mechanics: Mechanics, poses: Motion) -> RodState:
        if not isinstance(body, np.ndarray | TexturedBody):
            raise InputError(f"body is a {type(body).__name__}; it must come from this engine's prepare(mesh).")
        return RodState(self, body, mechanics, poses)

    def _advance(self, state: RodState, motion: Motion, samples: int, shapes: bool, last: bool) -> Trace:
        state.choose_steps()
        if not state.samples:
            state.make_room(shared=last)
        trace = _resting_trace(state, samples, shapes)
        first, count = 0, len(state.mechanics)
        while first < count:
            outcome, w, time = state.solve(state.span, trace, first, count)
            if outcome == SOLVED:
                break
            name = state.mechanics.names[w]
            if outcome == HITS_FOLLICLE:
                raise OverlapError.hits_follicle(name, time)
            if outcome == STARTS_THROUGH and not state.samples:
                raise OverlapError.starts_through(name)
            if not _retry(state, w, trace):
                raise SimulationError.unsolved(name, time)
            first = w + 1
        return trace


class RodState(State):
    """Each whisker's `PROGRESS` record and its `LINK` records."""

    def __init__(self, engine: RodEngine, body: Tree | TexturedBody, mechanics: Mechanics, plan: Motion) -> None:
        super().__init__(engine, body, mechanics, plan)
        self.constants = _constants(mechanics)
        self.scene = new_scene(plan.scale, engine.friction, engine.static_friction)
        self.relief: Relief | None
        if isinstance(body, TexturedBody):
            self.tree, self.relief = body.tree, body.arrays
            self.link_constants = body.suited_links(self.constants.links, mechanics)
            body.describe_in(self.scene, plan.scale)
        else:
            self.tree, self.relief, self.link_constants = body, None, self.constants.links
        self.progress = self.constants.progress_at_rest.view(np.uint8).copy().view(PROGRESS)  # bytes copy faster
        self.links = np.empty(0, LINK)
        self.interval = 0.0
        self.most_steps = 0.0
        self._followed: tuple[Motion, tuple[Any, ...]] | None = None
        self.tolerance = 0.0
        self.sees_ringing = False
        self.modes = self.constants.no_modes
        self._raise_top_speeds(plan, 0.0)

    def make_room(self, shared: bool) -> None:
        """Allocate the links. Whiskers that will not be continued can use the same records, one after another."""
        if shared:
            self.links = np.empty(self.constants.resting_nodes.shape[1], LINK)
        else:
            self.links = np.empty(len(self.constants.links), LINK)
            self.progress["first_link"] = self.constants.starts[:-1]

    def choose_steps(self) -> None:
        """Set each whisker's steps in a sample from its top speeds. They stay until a motion is faster than those."""
        is_first = not self.samples
        if is_first:
            self.interval = self.span.interval
            self.tolerance = _tolerance(self.interval)
            if isinstance(self.body, TexturedBody):
                self.tolerance = RESOLUTION.tolerance
            self.sees_ringing = self.interval * RINGING_RATE < 1 - _ROUNDING
        if self.span.motion.follicle_poses is not None or self.sees_ringing:
            self.modes = _modes(self.mechanics)
        is_faster = not self.follows_plan and self._raise_top_speeds(self.span.motion, _ROUNDING)
        if is_first or is_faster:
            rates = np.maximum(self.progress["speed"] / MAX_TRAVEL, self.progress["spin"] / MAX_TURN)
            counts = np.ceil(self.interval * np.maximum(rates, STEP_RATE) * (1 - 1e-9))
            self.most_steps = self.engine.refine * float(counts.max())
            check_step_count(self.most_steps)
            self.progress["steps"] = counts
        check_step_count(len(self.span.samples) * self.most_steps)

    def solve(self, span: Span, trace: Trace, first: int, stop: int) -> tuple[int, int, float]:
        """Take a range of whiskers through a span, as `run_whiskers` does."""
        whiskers = self.link_constants, self.constants.starts, self.modes, self.progress, self.links
        shapes = _NO_SHAPES if trace.nodes is None else (trace.nodes, trace.contacts)
        out: Any = trace.signals, trace.touching, *shapes, _NO_SLIDING if trace.sliding is None else trace.sliding
        origin, pace = span.motion_samples.start * self.interval, span.interval / self.interval
        timing = self.interval, span.samples.start, origin, pace
        accuracy = int(self.engine.refine), self.tolerance, self.sees_ringing
        return run_whiskers(
            self.tree, self.scene, self.relief, whiskers, self._path(span.motion), timing, accuracy, out, first, stop
        )

    def _path(self, motion: Motion) -> tuple[Any, ...]:
        """A motion's keys with the follicles' slopes, which are kept for as long as it is followed."""
        if self._followed is None or self._followed[0] is not motion:
            times, object_poses, follicle_poses = _keys(motion)
            path = motion.known_path or FolliclePath.through(times, follicle_poses)
            self._followed = motion, (times, object_poses, *path[1:])
        return self._followed[1]

    def start_over(self, w: int, finer: int) -> None:
        """Put a whisker back at time 0, with steps that are this many times finer than at first."""
        progress = self.progress[w]
        progress["mode"], progress["finer"] = UNCHECKED, finer
        progress["follicle_safe_until"] = np.inf  # the object has already been seen to miss the follicle

    def _raise_top_speeds(self, motion: Motion, slack: float) -> bool:
        bases, lengths, now = self.constants.bases, self.constants.lengths, self.samples * self.interval
        return raise_top_speeds(_keys(motion), bases, lengths, self.progress, slack, now)


def _retry(state: RodState, w: int, trace: Trace) -> bool:
    """Simulate a whisker again from time 0, with finer steps each time. Returns whether that solved it."""
    span = state.span_from_start()
    follicle_safe_until = state.progress[w]["follicle_safe_until"]
    for finer in RETRIES:
        if finer <= state.progress[w]["finer"]:
            continue
        state.start_over(w, finer)
        whole = _resting_trace(state, len(span.samples), trace.nodes is not None)
        if state.solve(span, whole, w, w + 1)[0] == SOLVED:
            state.progress[w]["follicle_safe_until"] = follicle_safe_until
            trace.revise(w, whole)
            return True
    return False


def _keys(motion: Motion) -> tuple[Floats, Floats, Floats]:
    follicles = _NO_FOLLICLES if motion.follicle_poses is None else motion.follicle_poses
    return motion.times, motion.object_poses, follicles


def _resting_trace(state: RodState, samples: int, shapes: bool) -> Trace:
    """What a trace holds for as long as the whiskers sleep."""
    sliding = state.interval * SLIDING_RATE < 1 + _ROUNDING
    trace = Trace.blank(state.mechanics, samples, shapes, sliding)
    if trace.nodes is not None:
        trace.nodes[:] = state.constants.resting_nodes
    return trace


class RodConstants(NamedTuple):
    """A `Mechanics` in the form that the kernels take.

    Attributes
    ----------
    links, starts
        All the whiskers' `CONSTANTS` records end to end, and ``(whisker + 1,)`` where each whisker's begin.
    bases, lengths
        ``(whisker, 3)`` and ``(whisker,)``, in mm.
    resting_nodes
        ``(whisker, node, 3)`` in mm, with NaN past each tip.
    progress_at_rest
        The `PROGRESS` records that every simulation begins with.
    no_modes
        Stands in for the tables of modes where they would not repay the time that it takes to make them.
    """

    links: Any
    starts: Any
    bases: Floats
    lengths: Floats
    resting_nodes: Floats
    progress_at_rest: Any
    no_modes: Floats


@lru_cache(maxsize=8)
def _constants(mechanics: Mechanics) -> RodConstants:
    whiskers = [link_constants(chain) for chain in mechanics.chains]
    resting_nodes = np.full((len(whiskers), max(map(len, whiskers)), 3), np.nan)
    for nodes, chain in zip(resting_nodes, mechanics.chains, strict=True):
        nodes[: len(chain) + 1] = chain.nodes
    return RodConstants(
        links=np.concatenate(whiskers),
        starts=np.cumsum([0, *map(len, whiskers)]),
        bases=resting_nodes[:, 0].copy(),
        lengths=np.array([links["length"].sum() for links in whiskers]),
        resting_nodes=resting_nodes,
        progress_at_rest=progress_at_rest(whiskers),
        no_modes=np.zeros((len(whiskers), STIFFNESS + 1, WIDTH)),
    )


@lru_cache(maxsize=8)
def _modes(mechanics: Mechanics) -> Floats:
    """Each whisker's table of modes, ``(whisker, row, lane)``."""
    tables = np.zeros((len(mechanics), SHAPES + 3 * max(map(len, mechanics.chains)), WIDTH))
    for table, chain in zip(tables, mechanics.chains, strict=True):
        if has_modes(chain):
            fill_modes(table, chain)
    return tables


@lru_cache(maxsize=8)
def _tolerance(interval: float) -> float:
    rates, tolerances = np.log(list(TOLERANCES.items())).T
    return float(np.exp(np.interp(-np.log(interval), rates, tolerances)))
