"""A whisker at rest is skipped until the object can reach it."""

from __future__ import annotations

import math

from sim.rod.compiler import inline
from sim.rod.poses import Keys, StepClock, poses_at
from sim.rod.proximity import clearance_of
from sim.rod.scene import Scene
from sim.rod.state import ASLEEP, DROWSY, QUIET_BEND, Links, Progress
from sim.rod.tree import Tree
from sim.rod.vectors import add, dot, get, rotate, sub

FOLLICLE_RADIUS = 0.1
"""An object that comes within this many mm of a base point has hit the face."""

_WAKE = 0.2  # a whisker wakes when its gap is under this share of a step's travel


@inline
def follicle_hit(tree: Tree, scene: Scene, keys: Keys, progress: Progress, end: float) -> float:
    """When the object runs into a follicle, or -1."""
    while progress.follicle_safe_until <= end:
        base = poses_at(keys, progress.follicle_safe_until)[1][0]
        clearance = clearance_of(tree, scene, base, base, 2 * FOLLICLE_RADIUS)
        if clearance < FOLLICLE_RADIUS:
            return progress.follicle_safe_until
        progress.follicle_safe_until += clearance / progress.speed
    return -1.0


@inline
def sleep(
    tree: Tree, scene: Scene, links: Links, keys: Keys, progress: Progress, time: float, clock: StepClock
) -> float:
    """The earliest time at which the object may touch a whisker that rests from ``time`` on.

    Each link is safe for as long as the object needs to cover its clearance, and is looked at again when that is up.
    """
    speed, step = progress.speed, clock.step
    slowness = 1 / speed
    if progress.mode == DROWSY:
        for i in range(1, len(links)):
            links[i].safe_until = time + (links[i].clearance - links[i].fixed.cushion) * slowness
        progress.mode = ASLEEP
    while True:
        due, soonest = 0, math.inf
        for i in range(1, len(links)):
            if links[i].safe_until <= soonest:
                due, soonest = i, links[i].safe_until
        time, fixed = max(time, soonest), links[due].fixed
        if time >= clock.end:
            return time
        base, turn = poses_at(keys, time)[1]
        end = add(base, rotate(turn, sub(get(fixed.home), keys.base)))
        clearance = clearance_of(tree, scene, sub(end, rotate(turn, get(fixed.rest))), end, 0.0)
        if clearance - fixed.cushion <= _WAKE * speed * step:
            break
        for i in range(1, len(links)):  # a neighbour cannot be nearer by more than its distance along the whisker
            gap = clearance - abs(links[i].fixed.arc - fixed.arc) - abs(links[i].fixed.length - fixed.length) / 2
            links[i].safe_until = max(links[i].safe_until, time + (gap - links[i].fixed.cushion) * slowness)
    for i in range(1, len(links)):  # it wakes at the start of the step
        links[i].clearance = (links[i].safe_until - time - step) * speed
    progress.mode = DROWSY
    return time


@inline
def is_quiet(links: Links, progress: Progress) -> bool:
    """Has the whisker all but stopped ringing?"""
    for i in range(1, len(links)):
        bend, rate = get(links[i].bend), get(links[i].bend_rate)
        if dot(bend, bend) + progress.period**2 * dot(rate, rate) > links[i].fixed.quiet_bend ** 2:
            return False
    return True


@inline
def fall_asleep(links: Links, progress: Progress) -> None:
    """Put a quiet whisker back in its resting shape, which lies only a little way off."""
    progress.mode = DROWSY
    for i in range(1, len(links)):
        links[i].clearance -= QUIET_BEND * i * links[i].fixed.end_arc
