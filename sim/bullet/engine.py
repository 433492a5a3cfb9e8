"""The PyBullet engine's face to Python."""

from __future__ import annotations

import math
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from sim.bullet.pieces import Pieces, cached_pieces
from sim.bullet.trajectory import Trajectory
from sim.bullet.whisker import StepPlan, WhiskerRun
from sim.bullet.world import MAX_LINKS, World
from sim.engine import Engine, Trace, check_run
from sim.errors import InputError, SimulationError
from sim.motion import STILL, Motion
from sim.objects.mesh import Mesh
from sim.whiskers.mechanics import Mechanics

STEPS_PER_SECOND = 3520
MAX_TRAVEL = 0.1
"""The most mm that object and resting whisker may move past each other in a step, at ``refine=1``."""

MAX_STEPS = 2 * 10**7
"""Paths are held in memory, at about 200 bytes a step."""

RETRIES = 4
"""A whisker that fails starts over with half the step, at most this many times."""


@dataclass(frozen=True)
class BulletEngine(Engine[Pieces]):
    """PyBullet's multibodies, collision detection and contact solver, with explicit springs.

    At ``refine=1`` it takes at least 3,520 steps a second, and more for fast motions.
    """

    def prepare(self, mesh: Mesh) -> Pieces:
        return cached_pieces(mesh)

    def run(self, body: Pieces, mechanics: Mechanics, motion: Motion, samples: int, shapes: bool = False) -> Trace:
        check_run(mechanics, motion, samples, self.refine)
        for name, chain in zip(mechanics.names, mechanics.chains, strict=True):
            if len(chain) > MAX_LINKS:
                raise InputError(
                    f"Whisker {name} has {len(chain)} links, and PyBullet takes at most {MAX_LINKS}. "
                    "Raise the mechanics' link_length, or use the rod engine."
                )
        trace = Trace.blank(mechanics, samples, shapes)
        plans = _Planner(body, mechanics, motion, samples)
        with closing(World(body, motion.scale, self.friction)) as world:
            for w, (name, chain) in enumerate(zip(mechanics.names, mechanics.chains, strict=True)):
                for retry in range(RETRIES + 1):
                    with closing(WhiskerRun(world, name, chain, plans.schedule(w, self.refine << retry))) as run:
                        try:
                            run.record(trace, w)
                            break
                        except SimulationError:
                            if retry == RETRIES:
                                raise
        return trace


class _Planner:
    """Chooses each whisker's step."""

    def __init__(self, body: Pieces, mechanics: Mechanics, motion: Motion, samples: int) -> None:
        self.mechanics, self.motion, self.samples = mechanics, motion, samples
        self.reach = body.size * motion.scale * math.sqrt(3) / 2
        centre = np.multiply(body.centre, motion.scale)
        self.object_path = cache(partial(Trajectory.through, motion.times, motion.object_poses, point=centre))

    def schedule(self, whisker: int, refine: int) -> StepPlan:
        chain = self.mechanics.chains[whisker]
        rate = max(STEPS_PER_SECOND, 5 * chain.linear_drag, 5 * chain.angular_drag)  # Bullet's drag is explicit
        first = self._with_steps(whisker, math.ceil(rate * self.motion.duration / self.samples - 1e-6))
        per_sample = refine * math.ceil(first.per_sample * max(1, np.diff(first.closing).max() / MAX_TRAVEL))
        return first if per_sample == first.per_sample else self._with_steps(whisker, per_sample)

    def _with_steps(self, whisker: int, per_sample: int) -> StepPlan:
        motion, nodes, steps = self.motion, self.mechanics.chains[whisker].nodes, per_sample * self.samples
        if steps > MAX_STEPS:
            raise InputError(f"This takes PyBullet over {MAX_STEPS:,} steps. Durations are in s and speeds in mm/s.")
        still = np.tile(STILL, (len(motion.times), 1))
        poses = still if motion.follicle_poses is None else motion.follicle_poses[:, whisker]
        follicle = Trajectory.through(motion.times, poses + np.append(nodes[0], np.zeros(4)), steps)
        path = self.object_path(steps)
        travel = path.travel(self.reach) + follicle.travel(np.linalg.norm(nodes - nodes[0], axis=1).max())
        return StepPlan(motion.duration / steps, per_sample, path, follicle, np.append(0, np.cumsum(travel)))
