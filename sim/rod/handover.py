"""When the bending modes carry a whisker in place of its links, and how each takes over from the other."""

from __future__ import annotations

from typing import Any

from sim.rod.compiler import inline, kernel
from sim.rod.dynamics import move
from sim.rod.lanes import basis, load, store
from sim.rod.modes import DAMPING, SHAPES, STIFFNESS
from sim.rod.poses import Follicle, Keys, StepClock, follicle_at, locate, object_at, seen_from
from sim.rod.proximity import clearance_of
from sim.rod.scene import Scene
from sim.rod.state import (
    AMPLITUDE,
    FORCE,
    RATE,
    VIBRATING,
    Links,
    Progress,
    store_follicle_pose,
    store_object_pose,
    stored_follicle_pose,
    stored_object_pose,
)
from sim.rod.stepping import lay_at_rest
from sim.rod.tree import Tree, load_vec
from sim.rod.vectors import (
    ZERO,
    Pose,
    Vec,
    add,
    compose,
    cross,
    dot,
    get,
    get_quat,
    inverse,
    midway,
    norm,
    plus,
    put,
    rotate,
    sub,
    times,
    transform,
)
from sim.rod.vibration import forces_on_modes, step_modes, store_velocities, sway_of, total
from sim.whiskers.array import Floats

LINEAR_SWAY = 0.03
"""The modes carry a whisker up to this sway, at ``refine=1``. Their loads are off by up to half the sway."""

_SPARE = 1.4  # the modes take over only with this much sway to spare, so that they do not have to hand back at once
_STEPS_CLEAR = 2  # and only if the object needs so many steps to come near
_LEFT_OUT = 0.02  # and only if they hold all but this share of the whisker's energy


@inline
def _is_clear(tree: Tree, scene: Scene, links: Links, pose: Pose, shift: float, turn: float) -> bool:
    """Is each link of the resting shape further from the mesh than ``shift``, plus ``turn`` times its distal arc?

    ``pose`` is the follicle's. The mesh is searched only where a link's ``room`` does not settle the matter.
    """
    base = get(links[0].fixed.home)
    for i in range(len(links) - 1, 0, -1):
        link, fixed = links[i], links[i].fixed
        needed = fixed.cushion + shift + turn * fixed.end_arc
        if link.room > needed:
            continue
        end = transform(pose, sub(get(fixed.home), base))
        link.room = clearance_of(tree, scene, sub(end, rotate(pose[1], get(fixed.rest))), end, 0.0)
        if link.room <= needed:
            return False
        for j in range(1, i):  # a link cannot be nearer by more than its distance along the whisker
            links[j].room = max(links[j].room, link.room - (fixed.end_arc - fixed.length - links[j - 1].fixed.end_arc))
    return True


@kernel
def try_modes(
    tree: Tree, scene: Scene, links: Links, table: Floats, progress: Progress, clock: StepClock, follicle: Follicle
) -> None:
    """Let the modes carry the whisker from here, if it is bent little enough and the object is far enough away."""
    amplitude = rate = 0.0 * basis(0)
    energy = 0.0
    for i in range(1, len(links)):
        link, shape = links[i], load_vec(table, SHAPES + 3 * (i - 1))
        moment = times(link.fixed.stiffness, get(link.bend))
        amplitude = amplitude + dot(shape, moment)
        rate = rate + link.fixed.stiffness * dot(shape, get(link.bend_rate))
        energy += dot(moment, get(link.bend))
    stiffness = load(table, STIFFNESS)
    amplitude, rate = amplitude / stiffness, rate / stiffness
    sway = sway_of(table, amplitude, rate, amplitude)
    left_out = energy - total(stiffness * amplitude * amplitude)
    if _SPARE * sway > LINEAR_SWAY / clock.fineness**2 or left_out > _LEFT_OUT * (energy + total(rate * rate)):
        return
    pose = seen_from(stored_object_pose(progress), follicle.pose)
    for i in range(1, len(links)):
        links[i].room = links[i].clearance - sway * links[i].fixed.end_arc
    if _is_clear(tree, scene, links, pose, _STEPS_CLEAR * progress.speed * clock.step, _SPARE * sway):
        progress.mode, progress.sway, progress.links_are_behind = VIBRATING, sway, False
        store(progress.modes, AMPLITUDE, amplitude)
        store(progress.modes, RATE, rate)
        store_velocities(progress, follicle)
        store_follicle_pose(progress, pose)


@inline
def vibrate(
    tree: Tree, scene: Scene, links: Links, table: Floats, keys: Keys, progress: Progress, clock: StepClock, k: int
) -> bool:
    """Take the modes through step k, unless the whisker may bend too far in it or reach the object.

    The step's mean loads are left in ``progress.loads``.
    """
    nudge = 1e-6 * clock.step  # velocities may jump at a key, and those within the step are wanted
    start = follicle_at(keys, locate(keys, k * clock.step, nudge))
    place = locate(keys, (k + 1) * clock.step, -nudge)
    end, body = follicle_at(keys, place), object_at(keys, place)
    middle = midway(start.pose[1], end.pose[1])
    forces = forces_on_modes(table, progress, start, middle, end, clock.step)
    sway = sway_of(table, load(progress.modes, AMPLITUDE), forces.rate, forces.steady / load(table, STIFFNESS))
    if sway > LINEAR_SWAY / clock.fineness**2:
        return False

    before, pose = stored_follicle_pose(progress), seen_from(body, end.pose)
    shift, turn = norm(sub(pose[0], before[0])), 2.01 * norm(compose(pose[1], inverse(before[1]))[0])
    _lose_room(links, shift, turn)
    if not _is_clear(tree, scene, links, pose, shift, turn + sway):
        _lose_room(links, shift, turn)  # some rooms are those at the end of the step, which is not taken
        return False
    step_modes(table, progress, forces, middle, clock.step, progress.loads[: len(links) - 1])
    progress.sway, progress.links_are_behind = sway, True
    store_velocities(progress, end)
    store_object_pose(progress, body)
    store_follicle_pose(progress, pose)
    return True


@inline
def _lose_room(links: Links, shift: float, turn: float) -> None:
    for i in range(1, len(links)):
        links[i].room -= shift + turn * links[i].fixed.end_arc


@inline
def _bend(table: Floats, joint: int, modes: Any) -> Vec:
    x, y, z = load_vec(table, SHAPES + 3 * (joint - 1))
    return total(x * modes), total(y * modes), total(z * modes)


@kernel
def lay_out(table: Floats, links: Links, progress: Progress) -> None:
    """Give the links the shape and the motion of the modes, with the history of a step before."""
    lay_at_rest(links, stored_follicle_pose(progress))
    amplitude, rate = load(progress.modes, AMPLITUDE), load(progress.modes, RATE)
    gain = load(progress.modes, FORCE) - load(table, STIFFNESS) * amplitude - load(table, DAMPING) * rate
    frame, turn = get_quat(links[0].quat), ZERO
    put(links[0].shift, ZERO)
    for i in range(1, len(links)):
        turn = add(turn, rotate(frame, _bend(table, i, amplitude)))
        put(links[i].turn, turn)
    move(links, 1.0)

    half = 0.5 * progress.mode_step
    velocity = rotate(inverse(stored_object_pose(progress)[1]), get(progress.follicle_velocity))
    spin = rotate(frame, get(progress.follicle_spin))
    acceleration = rotate(frame, get(progress.follicle_acceleration[0]))
    spin_gain = rotate(frame, get(progress.follicle_acceleration[1]))
    for i in range(len(links)):
        link = links[i]
        if i:
            span, parent = sub(get(link.node), get(links[i - 1].node)), get_quat(links[i - 1].quat)
            bend_rate, bend_gain = _bend(table, i, rate), _bend(table, i, gain)
            put(link.bend_rate, bend_rate)
            put(link.mean_bend_rate, plus(bend_rate, -half, bend_gain))
            spin, spin_gain = add(spin, rotate(parent, bend_rate)), add(spin_gain, rotate(parent, bend_gain))
            velocity = add(velocity, cross(spin, span))
            acceleration = add(acceleration, add(cross(spin_gain, span), cross(spin, cross(spin, span))))
            link.spin, link.spin_acceleration = dot(spin, span), dot(spin_gain, span)
            link.mean_spin = link.spin - half * link.spin_acceleration
            link.clearance = link.room - progress.sway * link.fixed.end_arc
        put(link.velocity, velocity)
        put(link.mean_velocity, plus(velocity, -half, acceleration))
        put(link.mean_acceleration, acceleration)
