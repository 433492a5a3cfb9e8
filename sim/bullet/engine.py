"""`BulletEngine` and its state, which choose each whisker's steps and start it over if it fails."""

from __future__ import annotations

import weakref
from dataclasses import dataclass

from sim.bullet.pieces import Pieces, cached_pieces
from sim.bullet.planning import Stretch, Turning
from sim.bullet.whisker import WhiskerRun
from sim.bullet.world import MAX_LINKS, World, load_pybullet
from sim.engine import Engine, Span, State, check_step_count
from sim.errors import InputError, SimulationError
from sim.motion import Motion
from sim.objects.mesh import Mesh
from sim.trace import Trace
from sim.whiskers.mechanics import Mechanics

RETRIES = 4
"""A whisker that fails starts over with half the step, at most this many times."""


@dataclass(frozen=True)
class BulletEngine(Engine[Pieces]):
    """PyBullet's multibodies, collision detection and contact solver, with explicit springs.

    It is slow, and serves as an independent check of `RodEngine`. The methods are those of `Engine`.

    Attributes
    ----------
    refine
        Take steps this many times finer. At 1 there are at least 3,520 steps a second, and more for fast motions.
    friction
        Coulomb coefficient between whisker and object.
    static_friction
        It is refused unless it equals ``friction``. So is a textured mesh.

    Notes
    -----
    Object and whisker move at most 0.1 mm past each other in a step. A whisker that is run through starts over with
    half the step, up to four times. For stability, each link's rotational inertia is raised and each damper acts
    through a short lag. That lowers the whisker's frequencies, changes no static deflection, and vanishes as ``refine``
    grows.

    Bullet would fill every hollow, so a mesh is cut exactly into convex pieces, whose seams feel like small bumps. A
    whisker may have 30 links, which is about 80 mm. With friction, the moments differ from the rod engine's at any
    ``refine``: docs/results/validation.md says by how much.

    Examples
    --------
    >>> import sim
    >>> array = sim.rat_array(whiskers=["C2"])
    >>> sim.whisk(duration=0.05, rate=200, array=array, engine=sim.BulletEngine())
    <Bout: 0.05 s at 200 Hz, 1 whisker (0 touched), follicle frame>
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.static_friction not in (None, self.friction):
            raise InputError("PyBullet has no static_friction apart from its friction. Use the rod engine.")

    def prepare(self, mesh: Mesh) -> Pieces:
        if mesh.coating is not None:
            raise InputError(f"PyBullet cannot feel the texture {mesh.coating.texture.name}. Use the rod engine.")
        load_pybullet()
        return cached_pieces(mesh)

    def _start(self, body: Pieces, mechanics: Mechanics, poses: Motion) -> BulletState:
        if not isinstance(body, Pieces):
            raise InputError(f"body is a {type(body).__name__}; it must come from this engine's prepare(mesh).")
        for name, chain in zip(mechanics.names, mechanics.chains, strict=True):
            if len(chain) > MAX_LINKS:
                raise InputError(
                    f"Whisker {name} has {len(chain)} links, and PyBullet takes at most {MAX_LINKS}. "
                    "Raise the mechanics' link_length, or use the rod engine."
                )
        return BulletState(self, body, mechanics, poses)

    def _advance(self, state: BulletState, motion: Motion, samples: int, shapes: bool, last: bool) -> Trace:
        check_step_count(samples * self.refine)
        stretch = state.stretch(state.span)
        plan = None if state.samples else state.planned(stretch)
        trace = Trace.blank(state.mechanics, samples, shapes)
        for w in range(len(state.mechanics)):
            if plan is not None:
                state.choose_steps(w, plan, stretch)
            if plan is not None or not state.keep_going(w, stretch, trace):
                state.start_over(w, stretch, trace)
            if last:
                state.remove(w)
        return trace


@dataclass
class StepChoice:
    """One whisker's steps in a sample at ``refine=1``, its retries, and whether its follicle moves."""

    per_sample: int
    moving: bool
    retries: int = 0


class BulletState(State):
    """Each whisker in a PyBullet world of its own, since Bullet steps all that a world holds at once."""

    def __init__(self, engine: BulletEngine, body: Pieces, mechanics: Mechanics, plan: Motion) -> None:
        super().__init__(engine, body, mechanics, plan)
        self.choices: dict[int, StepChoice] = {}
        self.runs: dict[int, WhiskerRun] = {}
        self._plan_turning = Turning.of(plan, len(mechanics))
        self._worlds: list[World] = []
        self._free_worlds: list[World] = []
        self._close_worlds = weakref.finalize(self, _close_all, self._worlds)

    def close(self) -> None:
        super().close()
        self.runs.clear()
        self._close_worlds()

    def stretch(self, span: Span) -> Stretch:
        turning = self._plan_turning if span.motion is self.plan else Turning.of(span.motion, len(self.mechanics))
        return Stretch(self.body, self.mechanics, span, turning)

    def planned(self, first: Stretch) -> Stretch:
        """The plan, cut into samples that are about as long as those of the first stretch."""
        samples = max(1, round(self.plan.duration / first.interval))
        if self.follows_plan and first.samples == samples:
            return first
        return self.stretch(Span.of(self.plan, samples))

    def choose_steps(self, w: int, plan: Stretch, first: Stretch) -> None:
        """Choose a whisker's steps, for the plan and for the first stretch."""
        self.choices[w] = StepChoice(plan.steps_needed(w, first.interval), plan.moves(w))
        if not self.follows_plan:
            self._raise_steps_for(self.choices[w], w, first)

    def keep_going(self, w: int, stretch: Stretch, trace: Trace) -> bool:
        """Continue a whisker with the steps that it has. If that will not do, choose others and return False."""
        choice = self.choices[w]
        if not self.follows_plan and self._raise_steps_for(choice, w, stretch):
            return False
        try:
            self.runs[w].record(stretch.schedule(w, self._steps(choice)), trace, w)
        except SimulationError:
            if choice.retries == RETRIES:
                raise
            choice.retries += 1
            return False
        return True

    def _raise_steps_for(self, choice: StepChoice, w: int, stretch: Stretch) -> bool:
        """Change a choice that will not do for a stretch, and say so. Bullet's whisker must then be built again."""
        needed = stretch.steps_needed(w, stretch.interval, slack=1e-7)
        is_faster = needed > choice.per_sample
        begins_to_move = stretch.moves(w) and not choice.moving
        if is_faster:  # at least doubling the steps keeps new starts few, however the motion speeds up
            choice.per_sample = max(needed, 2 * choice.per_sample) if self.samples else needed
        choice.moving |= begins_to_move
        return is_faster or begins_to_move

    def start_over(self, w: int, stretch: Stretch, trace: Trace) -> None:
        """Simulate a whisker from time 0 to the end of this stretch, with finer steps for as long as it fails."""
        choice, name, chain = self.choices[w], self.mechanics.names[w], self.mechanics.chains[w]
        whole, recorded = stretch, trace
        if self.samples:
            whole = self.stretch(self.span_from_start())
            recorded = Trace.blank(self.mechanics, whole.samples, trace.nodes is not None)
        while True:
            self.remove(w)
            schedule = whole.schedule(w, self._steps(choice))
            self.runs[w] = WhiskerRun(self._free_world(), name, chain, schedule.step, choice.moving)
            try:
                self.runs[w].record(schedule, recorded, w)
                break
            except SimulationError:
                if choice.retries == RETRIES:
                    raise
                choice.retries += 1
        if self.samples:
            trace.revise(w, recorded)

    def remove(self, w: int) -> None:
        """Take a whisker out of its world, if it is in one. The next whisker can then use that world."""
        run = self.runs.pop(w, None)
        if run is not None:
            run.close()
            self._free_worlds.append(run.world)

    def _steps(self, choice: StepChoice) -> int:
        return choice.per_sample * self.engine.refine * 2**choice.retries

    def _free_world(self) -> World:
        if self._free_worlds:
            return self._free_worlds.pop()
        self._worlds.append(World(self.body, self.plan.scale, self.engine.friction))
        return self._worlds[-1]


def _close_all(worlds: list[World]) -> None:
    for world in worlds:
        world.close()
