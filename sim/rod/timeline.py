"""A whisker through a stretch of motion: asleep, carried by its modes, or stepped link by link, and sampled.

Times and steps count from the start of the simulation. Nothing looks past the end of the stretch, and all that the next
one needs is left in the whisker's links and its `PROGRESS` record, so it makes no difference where a motion is cut.
"""

from __future__ import annotations

import math
from typing import Any

from sim.rod.compiler import deep_kernel, entry, inline
from sim.rod.error_control import step_links, wake
from sim.rod.handover import lay_out, try_modes, vibrate
from sim.rod.modes import STIFFNESS
from sim.rod.poses import Follicle, Keys, StepClock, follicle_at, locate, object_at, seen_from
from sim.rod.relief import Relief
from sim.rod.sampling import Output, accumulate, record_shape
from sim.rod.scene import Scene
from sim.rod.sleep import fall_asleep, follicle_hit, is_quiet, sleep
from sim.rod.state import (
    AWAKE,
    DROWSY,
    QUIET_SWAY,
    UNCHECKED,
    VIBRATING,
    Links,
    Progress,
    store_object_pose,
    stored_object_pose,
)
from sim.rod.stepping import lay_at_rest, renew
from sim.rod.tree import Tree
from sim.rod.vectors import ZERO, get
from sim.whiskers.array import Floats

SOLVED, STARTS_THROUGH, HITS_FOLLICLE, UNSOLVED = range(4)

_TRIES_APART = 4  # a whisker that touches nothing tries its modes once in so many steps


@inline
def _leave_rest(
    tree: Tree,
    scene: Scene,
    relief: Relief | None,
    links: Links,
    table: Floats,
    keys: Keys,
    progress: Progress,
    clock: StepClock,
    k: int,
) -> bool:
    """Wake a whisker that is at rest, at the start of step k. Returns False if it lies through the mesh."""
    place = locate(keys, k * clock.step, 0.0)
    body, pose = object_at(keys, place), follicle_at(keys, place).pose
    lay_at_rest(links, seen_from(body, pose))
    if math.isnan(renew(tree, scene, relief, links, 0.0)):
        return False
    wake(progress, clock)
    store_object_pose(progress, body)
    progress.disturbed = progress.driven  # until it is disturbed, its loads are rounding errors and read zero
    progress.loads[:] = 0.0
    if progress.driven and clock.has_modes:
        try_modes(tree, scene, links, table, progress, clock, Follicle(pose, ZERO, ZERO))
    return True


@inline
def _leave_modes(
    tree: Tree, scene: Scene, relief: Relief | None, links: Links, table: Floats, progress: Progress, clock: StepClock
) -> bool:
    """Hand a whisker back to its links. Returns False if they lie through the mesh."""
    if not progress.links_are_behind:
        progress.mode = AWAKE
        return True
    lay_out(table, links, progress)
    wake(progress, clock)
    return not math.isnan(renew(tree, scene, relief, links, 0.0))


@deep_kernel
def _follow(
    tree: Tree,
    scene: Scene,
    relief: Relief | None,
    links: Links,
    table: Floats,
    keys: Keys,
    progress: Progress,
    clock: StepClock,
    out: Output,
) -> tuple[int, float]:
    """Simulate one whisker. ``table`` is that of its modes."""
    w, per_sample = keys.whisker, clock.steps_per_sample
    k, steps = clock.first_sample * per_sample, (clock.first_sample + len(out.signals)) * per_sample
    while k < steps:
        if progress.mode not in (AWAKE, VIBRATING):
            if not progress.driven:
                time = sleep(tree, scene, links, keys, progress, k * clock.step, clock)
                k = steps if time >= clock.end else max(k, int(time / clock.step))
                if k == steps:
                    break
            if not _leave_rest(tree, scene, relief, links, table, keys, progress, clock, k):
                return STARTS_THROUGH if k == 0 else UNSOLVED, k * clock.step

        sample, touched = k // per_sample - clock.first_sample, False
        if progress.mode == VIBRATING:
            if vibrate(tree, scene, links, table, keys, progress, clock, k):
                accumulate(out.signals[sample, w], 1 / per_sample, progress.loads[: len(links) - 1])
            elif not _leave_modes(tree, scene, relief, links, table, progress, clock):
                return UNSOLVED, k * clock.step
        if progress.mode == AWAKE:
            left, touched = step_links(tree, scene, relief, links, keys, progress, clock, out, k)
            if left:
                return UNSOLVED, (k + 1) * clock.step - left
        k += 1
        if len(out.nodes) and k % per_sample == 0:
            if progress.mode == VIBRATING:
                lay_out(table, links, progress)
            record_shape(links, stored_object_pose(progress), out.nodes[sample, w], out.contacts[sample, w])

        if progress.mode == VIBRATING:
            if not progress.driven and progress.sway < QUIET_SWAY:
                progress.mode = DROWSY
                for i in range(1, len(links)):
                    links[i].clearance = links[i].room
        elif not (touched or progress.driven) and is_quiet(links, progress):
            fall_asleep(links, progress)
        elif not touched and clock.has_modes and k % _TRIES_APART == 0:
            follicle = follicle_at(keys, locate(keys, k * clock.step, -1e-6 * clock.step))
            try_modes(tree, scene, links, table, progress, clock, follicle)
    return SOLVED, 0.0


@entry
def run_whiskers(
    tree: Tree,
    scenes: Any,
    relief: Relief | None,
    whiskers: tuple[Any, Any, Floats, Any, Links],
    motion: tuple[Floats, Floats, Floats, Floats, Any],
    timing: tuple[float, int, float, float],
    accuracy: tuple[int, float, bool],
    out: tuple[Any, Any, Floats, Floats, Any],
    first: int,
    stop: int,
) -> tuple[int, int, float]:
    """Simulate some whiskers in turn, until one fails. Returns how it went and, if badly, for which whisker and when.

    Parameters
    ----------
    whiskers
        Every whisker's constants end to end, where each whisker's begin, their tables of modes, their `PROGRESS`
        records, and their links.
    motion
        Key times, object poses, and the rest of the follicles' `FolliclePath`, which has no keys if all stay still.
    timing
        The length of a sample in s, the number of the first one, and the ``origin`` and ``pace`` of the `Keys`.
    accuracy
        The engine's ``refine``, the tolerance of its error control at ``refine=1``, and whether the samples are short
        enough for the modes to be of use to a whisker whose follicle is still.
    out
        The fields of an `Output`. Python hands over plain tuples much faster than named ones.
    first, stop
        The range of whiskers.
    """
    constants, starts, tables, progresses, all_links = whiskers
    key_times, body, follicles, slopes, curved = motion
    interval, first_sample, origin, pace = timing
    refine, tolerance, sees_ringing = accuracy
    end = (first_sample + len(out[0])) * interval
    for simulating in (False, True):  # every follicle is checked before the long work
        for w in range(first, stop):
            progress = progresses[w]
            own_follicles = follicles if progress.driven else follicles[:0]
            keys = Keys(key_times, body, own_follicles, slopes, curved, w, get(constants[starts[w]].home), origin, pace)
            if not simulating:
                time = follicle_hit(tree, scenes[0], keys, progress, end)
                if time >= 0:
                    return HITS_FOLLICLE, w, time
                continue
            links = all_links[progress.first_link : progress.first_link + starts[w + 1] - starts[w]]
            steps, fineness = progress.steps * refine * progress.finer, float(refine * progress.finer)
            if progress.mode == UNCHECKED:
                for i in range(len(links)):
                    links[i].fixed, links[i].clearance = constants[starts[w] + i], 0.0
                    # An impact can drive a tip through a soft contact. Those on relief are stiff from the start.
                    links[i].fixed.contact_stiffness *= progress.finer**3 if relief is None else progress.finer
                progress.mode = DROWSY
            has_modes = (progress.driven or sees_ringing) and tables[w, STIFFNESS, 0] > 0
            own_tolerance = tolerance * progress.tolerance_share / fineness**3
            clock = StepClock(interval / steps, steps, fineness, own_tolerance, has_modes, first_sample, end)
            outcome, time = _follow(tree, scenes[0], relief, links, tables[w], keys, progress, clock, Output(*out))
            if outcome != SOLVED:
                return outcome, w, time
    return SOLVED, 0, 0.0
