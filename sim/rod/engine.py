"""The rod engine's face to Python."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from sim.engine import SENSED_LINKS, Engine, Trace, check_run
from sim.errors import OverlapError, SimulationError
from sim.motion import STILL, Motion
from sim.objects.mesh import Mesh
from sim.rod.schedule import approach_speeds
from sim.rod.state import LINK, link_constants, new_scene
from sim.rod.timeline import HITS_FOLLICLE, SOLVED, STARTS_THROUGH, UNSOLVED, run_whiskers
from sim.rod.tree import Tree, build_tree
from sim.whiskers.array import Floats
from sim.whiskers.mechanics import Chain, Mechanics

STEP_RATE = 110.0
"""The fewest steps a second, at ``refine=1``."""

MAX_TRAVEL = 1.5
"""The most mm that object and resting whisker may move past each other in a step, at ``refine=1``."""

MAX_TURN = 0.05
"""The most radians that a follicle may turn in a step, at ``refine=1``."""

RETRIES = (2, 4)
"""A whisker that cannot be solved starts over, with steps this many times finer."""


@dataclass(frozen=True)
class RodEngine(Engine[Tree]):
    """The fast engine: implicit dynamics of linked whiskers against any soup of triangles.

    At ``refine=1`` it takes at least 110 steps a second and one a sample, and more for fast motions and hard moments.
    Each whisker has steps of its own, so its signals do not depend on the others.
    """

    def prepare(self, mesh: Mesh) -> Tree:
        return build_tree(mesh.triangles())

    def run(self, body: Tree, mechanics: Mechanics, motion: Motion, samples: int, shapes: bool = False) -> Trace:
        check_run(mechanics, motion, samples, self.refine)
        constants, starts, bases, lengths = _constants(mechanics)
        follicles, moving = np.empty((len(mechanics), 0, 7)), np.zeros(len(mechanics), np.bool_)
        if motion.follicle_poses is not None:
            follicles = motion.follicle_poses.transpose(1, 0, 2).copy()
            moving = (follicles != STILL).any(axis=(1, 2))
        speeds, spins = np.empty((2, len(mechanics)))
        approach_speeds(motion.times, motion.object_poses, follicles, bases, lengths, speeds, spins)
        interval, rates = motion.duration / samples, np.maximum(speeds / MAX_TRAVEL, spins / MAX_TURN).clip(STEP_RATE)
        counts = self.refine * np.ceil(interval * rates * (1 - 1e-9))
        check_run(mechanics, motion, samples, counts.max())
        steps = counts.astype(np.int64)

        trace = Trace.blank(mechanics, samples, shapes)
        nodes, contacts = np.empty((0, 0, 0, 3)), np.empty((0, 0, 3))
        if trace.nodes is not None and trace.contacts is not None:
            nodes, contacts = trace.nodes, trace.contacts
            for w, chain in enumerate(mechanics.chains):
                _put_at_rest(trace, w, chain)
        scene, loads = new_scene(motion.scale, self.friction), np.empty((SENSED_LINKS, 2, 3))
        whiskers = constants, starts, np.empty(np.diff(starts).max(), LINK)
        keys = motion.times, motion.object_poses, follicles, moving, speeds
        out = trace.signals, trace.touching, nodes, contacts, loads

        def solve(first: int, stop: int, finer: int = 1) -> tuple[int, int, float]:
            timing = interval, steps * finer, math.sqrt(self.refine * finer)
            return run_whiskers(body, scene, whiskers, keys, timing, out, first, stop)

        outcome, w, time = solve(0, len(mechanics))
        while outcome == UNSOLVED:
            for finer in RETRIES:
                _put_at_rest(trace, w, mechanics.chains[w])
                if solve(w, w + 1, finer)[0] == SOLVED:
                    break
            else:
                break
            outcome, w, time = solve(w + 1, len(mechanics))
        if outcome == SOLVED:
            return trace
        name = mechanics.names[w]
        if outcome == STARTS_THROUGH:
            raise OverlapError(f"The object starts through whisker {name}. Start it clear of the array.")
        if outcome == HITS_FOLLICLE:
            raise OverlapError(f"The object hits the face, at the follicle of {name}, after {time:.3f} s. Move it out.")
        raise SimulationError(
            f"The step at {time:.3f} s could not be solved for whisker {name}, which the object may have trapped. "
            "Move the object a little, or raise refine."
        )


def _put_at_rest(trace: Trace, w: int, chain: Chain) -> None:
    """What a whisker's column holds for as long as it sleeps."""
    trace.signals[:, w], trace.touching[:, w] = 0, False
    if trace.nodes is not None and trace.contacts is not None:
        trace.nodes[:, w, : len(chain) + 1], trace.contacts[:, w] = chain.nodes, np.nan


@lru_cache(maxsize=8)
def _constants(mechanics: Mechanics) -> tuple[Any, Any, Floats, Floats]:
    """All the whiskers' constants end to end, where each whisker's begin, and each whisker's base point and length."""
    whiskers = [link_constants(chain) for chain in mechanics.chains]
    return (
        np.concatenate(whiskers),
        np.cumsum([0, *map(len, whiskers)]),
        np.array([chain.nodes[0] for chain in mechanics.chains]),
        np.array([links["length"].sum() for links in whiskers]),
    )
