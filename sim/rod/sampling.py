"""What is recorded of a whisker: the loads at its first joints, its shape, and how it slides."""

from __future__ import annotations

from typing import Any, NamedTuple

from sim.rod.compiler import inline, kernel
from sim.rod.dynamics import centre_force, joint_torque
from sim.rod.scene import Scene
from sim.rod.state import Links, Progress
from sim.rod.vectors import (
    ZERO,
    Pose,
    Quat,
    across,
    add,
    between,
    compose,
    dot,
    get,
    get_quat,
    inverse,
    plus,
    put,
    rotate,
    sub,
    transform,
)
from sim.trace import CARRIED, HELD, SLID
from sim.whiskers.array import Floats

_TILTED = 0.9998  # the cosine of the least tilt of the relief that holds a whisker back


class Output(NamedTuple):
    """A `Trace` being filled in, whose shapes and sliding are empty if they are not wanted."""

    signals: Any
    touching: Any
    nodes: Floats
    contacts: Floats
    sliding: Any


@inline
def read_loads(links: Links, to_head: Quat, share: float, loads: Floats) -> bool:
    """Move ``loads`` this share of the way to each sensed joint's force and moment. Returns whether anything pushes."""
    force, touched = ZERO, False
    for i in range(len(links) - 1, 0, -1):
        link, start = links[i], get(links[i - 1].node)
        force = add(force, centre_force(link, start, sub(get(link.node), start)))
        for k in range(link.count):
            force = add(force, get(link.contacts[k].force))
            touched |= link.contacts[k].pressure > 0
        if i <= len(loads):
            put(loads[i - 1, 0], between(get(loads[i - 1, 0]), rotate(to_head, force), share))
            moment = rotate(to_head, joint_torque(links[i - 1], link))
            put(loads[i - 1, 1], between(get(loads[i - 1, 1]), moment, share))
    return touched


@kernel
def record_shape(links: Links, body: Pose, nodes: Floats, strongest: Floats) -> None:
    pressure = 0.0
    for i in range(len(links)):
        put(nodes[i], transform(body, get(links[i].node)))
        for k in range(links[i].count):
            contact = links[i].contacts[k]
            if contact.pressure > pressure:
                pressure, point = contact.pressure, between(get(links[i - 1].node), get(links[i].node), contact.along)
                put(strongest, transform(body, plus(point, -links[i].fixed.radius, get(contact.normal))))


@kernel
def record_sliding(scene: Scene, links: Links, progress: Progress, share: float, sliding: Any) -> None:
    """Add a part of a step, which is this share of its sample, to a row of `Trace.sliding`."""
    pressure, is_held = 0.0, False
    for i in range(1, len(links)):
        for k in range(links[i].count):
            contact = links[i].contacts[k]
            if contact.pressure > pressure:
                mesh_normal = get(contact.mesh_normal) if scene.texture.is_present else get(contact.normal)
                pressure, progress.pressed_link, progress.pressed_along = contact.pressure, i, contact.along
                is_held = scene.static_friction > 0 or dot(mesh_normal, get(contact.normal)) < _TILTED
                put(progress.pressed_normal, mesh_normal)
    follicle, parent, link = links[0], links[progress.pressed_link - 1], links[progress.pressed_link]
    point = between(get(parent.node), get(link.node), progress.pressed_along)
    slid = sub(point, between(get(parent.start_node), get(link.start_node), progress.pressed_along))
    back = compose(get_quat(follicle.start_quat), inverse(get_quat(follicle.quat)))
    carried = sub(point, add(get(follicle.start_node), rotate(back, sub(point, get(follicle.node)))))
    slid, carried = across(slid, get(progress.pressed_normal)), across(carried, get(progress.pressed_normal))
    for axis in range(3):
        sliding[SLID + axis] += slid[axis]
        sliding[CARRIED + axis] += carried[axis]
    sliding[HELD] += share * is_held


@inline
def accumulate(sample: Any, weight: float, loads: Floats) -> None:
    for i in range(len(loads)):
        for kind in range(2):
            put(sample[i, kind], plus(get(sample[i, kind]), weight, get(loads[i, kind])))
