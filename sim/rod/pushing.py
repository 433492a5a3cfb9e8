"""One whisker alone, pushed by a known force and let go: the experiment behind calibration and the beam tests."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from sim.errors import SimulationError
from sim.rod.bdf2 import Step, step_after
from sim.rod.compiler import entry, inline
from sim.rod.dynamics import centre_force, joint_torque
from sim.rod.scene import new_scene
from sim.rod.state import LINK, Links, link_constants
from sim.rod.stepping import HALVINGS, STILL, Rules, lay_at_rest, take_step
from sim.rod.tree import Tree, build_tree
from sim.rod.vectors import ZERO, Vec, add, between, get, norm, put, sub, times
from sim.whiskers.array import Floats
from sim.whiskers.mechanics import Chain

_STRICTNESS = 10.0


@dataclass(frozen=True)
class Push:
    """A force on one link's centre of mass, in the units of the chain that it acts on.

    Attributes
    ----------
    direction
        A unit vector, or None for one that keeps pointing at the centre of the first link.
    size, growth
        The force is ``size + growth * t`` until ``duration``, and then zero.
    """

    link: int
    direction: tuple[float, ...] | None
    size: float
    growth: float
    duration: float


@dataclass(frozen=True)
class Settled:
    """A whisker has recovered when the means over its links are all below these."""

    speed: float
    angular_speed: float
    joint_force: float
    joint_torque: float
    displacement: float


NEVER_SETTLED = Settled(0.0, 0.0, 0.0, 0.0, 0.0)


def push_and_release(
    chain: Chain, push: Push, step: float, limit: float, settled: Settled = NEVER_SETTLED, *, first_order: bool = False
) -> tuple[Floats, bool]:
    """The ``(time, node, 3)`` shape at times 0, step, 2 step and so on, and whether it settled before ``limit``.

    With ``first_order`` the steps are those of backward Euler.
    """
    links = np.empty(len(chain) + 1, LINK)
    links["fixed"] = link_constants(chain)
    nodes = np.empty((round(limit / step) + 1, len(links), 3))
    direction = ZERO if push.direction is None else tuple(map(float, push.direction))
    load = int(push.link) + 1, direction, float(push.size), float(push.growth), round(push.duration / step)
    nothing = build_tree(np.empty((0, 3, 3)))
    limits = tuple(map(float, astuple(settled)))
    last = _run(nothing, new_scene(1, 0), links, load, (float(step), first_order), limits, nodes)
    if last < 0:
        time = -last * step
        message = f"The step at {time:.3f} s of a push on link {push.link} could not be solved."
        raise SimulationError(message, time=time, cause="unsolved")
    return nodes[: last + 1], last < len(nodes)


@inline
def _centre(links: Links, i: int) -> Vec:
    return between(get(links[i - 1].node), get(links[i].node), links[i].fixed.centre)


@inline
def _has_settled(links: Links, limits: Any) -> bool:
    speed = angular_speed = force = torque = displacement = 0.0
    carried = ZERO
    for i in range(len(links) - 1, 0, -1):
        link, parent = links[i], links[i - 1]
        carried = add(carried, centre_force(link, get(parent.node), sub(get(link.node), get(parent.node))))
        speed += norm(between(get(parent.velocity), get(link.velocity), link.fixed.centre))
        angular_speed += math.hypot(norm(sub(get(link.velocity), get(parent.velocity))), link.spin) / link.fixed.length
        force, torque = force + norm(carried), torque + norm(joint_torque(parent, link))
        home = between(get(parent.fixed.home), get(link.fixed.home), link.fixed.centre)
        displacement += norm(sub(_centre(links, i), home))
    sums, below = (speed, angular_speed, force, torque, displacement), True
    for k in range(len(sums)):
        below &= sums[k] < limits[k] * (len(links) - 1)
    return below


@entry
def _run(
    tree: Tree, scenes: Any, links: Links, load: Any, steps: tuple[float, bool], limits: Any, nodes: Floats
) -> int:
    """Returns the step at which the whisker settled, one past the last if it did not, or minus an unsolved one."""
    pushed, direction, size, growth, release = load
    step, first_order = steps
    still = ZERO, (ZERO, 1.0)
    follicle = get(links[0].fixed.home), still[1]
    lay_at_rest(links, follicle)
    for i in range(len(links)):
        put(links[i].safe_node, get(links[i].node))
        links[i].clearance = math.inf
    last, rules = step, Rules(STILL, _STRICTNESS, step, math.inf, 1.0, math.inf, False)
    for k in range(len(nodes)):
        left = whole = part = 1 << HALVINGS
        while k and left:
            towards = sub(_centre(links, 1), _centre(links, pushed)) if direction == ZERO else direction
            force = size + growth * (k - (left - part) / whole) * step if k <= release else 0.0
            put(links[pushed].load, times(force / max(norm(towards), 1e-12), towards))
            length = step * part / whole
            part_step = Step(length, last, length, still) if first_order else step_after(last, length, still)
            if take_step(tree, scenes[0], None, links, follicle, part_step, rules)[0]:
                left, last = left - part, length
            elif part == 1:
                return -k
            else:
                part //= 2
        for i in range(len(links)):
            put(nodes[k, i], get(links[i].node))
        if k > release and _has_settled(links, limits):
            return k
    return len(nodes)
