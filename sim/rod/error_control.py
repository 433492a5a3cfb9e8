"""Error control: a step is cut into short parts around impacts and slips, and left whole elsewhere.

The error of a part is how far the bending moments along the whisker end up from their extrapolation, which grows as the
cube of its length. It is judged against the recent size of those moments, so a light touch is as exact as a firm one.
"""

from __future__ import annotations

import math

from sim.rod.bdf2 import step_after
from sim.rod.compiler import deep_kernel, inline
from sim.rod.poses import Keys, StepClock, poses_at, seen_from
from sim.rod.relief import Relief
from sim.rod.sampling import Output, accumulate, read_loads, record_sliding
from sim.rod.scene import Scene
from sim.rod.state import AWAKE, Links, Progress, store_object_pose, stored_object_pose
from sim.rod.stepping import HALVINGS, PARABOLA, STILL, STRAIGHT, Rules, take_step
from sim.rod.tree import Tree

PARTS = 32
"""Its error cuts a step into at most this many parts. At an impact the error never becomes small."""

_REJECTED = 4.0  # a part whose error is this many times the tolerance is taken again
_MEMORY = 0.05  # s; the size of the moments is forgotten in about this time
_SMOOTH, _ROUGH = 0.05, 0.4  # errors that decide how far the next part trusts the extrapolation
_RESOLVED = 0.0021  # s; over longer parts, extrapolating the acceleration would only amplify what Newton's method left


@inline
def wake(progress: Progress, clock: StepClock) -> None:
    """Begin to step the links, whose history is that of a whole step."""
    progress.mode, progress.peak, progress.guess = AWAKE, 0.0, PARABOLA
    progress.last_step = progress.next_step = clock.step
    progress.pressed_link = 0


@deep_kernel
def step_links(
    tree: Tree,
    scene: Scene,
    relief: Relief | None,
    links: Links,
    keys: Keys,
    progress: Progress,
    clock: StepClock,
    out: Output,
    k: int,
) -> tuple[float, bool]:
    """Take the links through step k, and add their loads to its sample.

    Returns the time that is left of the step if it cannot be solved, or else 0, and whether it ends in a touch.
    """
    w, sample = keys.whisker, k // clock.steps_per_sample - clock.first_sample
    loads, body = progress.loads[: len(links) - 1], stored_object_pose(progress)
    left, touched, shortest = clock.step, False, clock.step / PARTS
    if relief is not None:
        shortest = min(shortest, scene.texture.shortest_s / clock.fineness)
    while left:
        length = left / max(math.ceil(left / progress.next_step - 1e-6), 1)
        next_body, follicle = poses_at(keys, (k + 1) * clock.step - (left - length))
        step = step_after(progress.last_step, length, seen_from(next_body, body))
        is_shortest = length < 1.01 * shortest
        allowed = math.inf if is_shortest else _REJECTED * clock.tolerance
        scale = max(progress.peak, progress.least_moment)
        strictness, slack_time = math.sqrt(clock.fineness), max(length, shortest)
        rules = Rules(progress.guess, strictness, slack_time, allowed, scale, clock.tolerance, is_shortest)
        taken, error, size = take_step(tree, scene, relief, links, follicle, step, rules)
        if error == math.inf:
            if length < 1.01 * shortest * PARTS / 2**HALVINGS:
                return left, touched
            progress.next_step, progress.guess = length / 2, STILL
            continue
        # Parts must not grow faster than this, or the formula of second order would be unstable.
        progress.next_step = min(max(length * (clock.tolerance / (error + 1e-30)) ** (1 / 3), shortest), 2 * length)
        if not taken:
            continue

        progress.last_step, progress.peak = length, max(size, progress.peak * (1 - length / _MEMORY))
        is_resolved = error < _SMOOTH and length < _RESOLVED
        progress.guess = PARABOLA if is_resolved else STRAIGHT if error < _ROUGH else STILL
        body, left = next_body, left - length
        # Over short steps the formula's own mean keeps the momentum of an impact, however the parts' lengths change.
        # Over long ones it would smear a release, so they take the trapezoid rule. Neither adds a delay.
        is_short, weight = clock.step < _RESOLVED, length / (clock.step * clock.steps_per_sample)
        if progress.disturbed and not is_short:
            accumulate(out.signals[sample, w], weight / 2, loads)
        touched = read_loads(links, body[1], step.implicit / length if is_short else 1.0, loads)
        progress.disturbed |= touched
        out.touching[sample, w] |= touched
        if len(out.sliding) and (touched or progress.pressed_link):
            record_sliding(scene, links, progress, weight, out.sliding[sample, w])
        if progress.disturbed:
            accumulate(out.signals[sample, w], weight if is_short else weight / 2, loads)
    store_object_pose(progress, body)
    return 0.0, touched
