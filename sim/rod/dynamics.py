"""One Newton iteration of an implicit step, solved exactly in time proportional to the number of links.

From tip to base, the force and torque of everything beyond a joint are written as linear functions of the motion of
that joint's link. The joint's own balance then gives its turn, which is eliminated in favour of the parent's motion
(the articulated-body recursion). A pass from base to tip reads off every link's motion.
"""

from __future__ import annotations

import math
from typing import Any

from sim.rod.compiler import inline, kernel
from sim.rod.contact_law import contact_force, in_hollows
from sim.rod.forms import CONSTANT, SHIFT, TURN, coefficients, constant, evaluate, offset, shift_form, turn_form
from sim.rod.lanes import basis, store
from sim.rod.relief import Relief
from sim.rod.state import OPEN, Links
from sim.rod.vectors import (
    ZERO,
    Quat,
    Vec,
    add,
    apply,
    compose,
    cross,
    dot,
    get,
    get_quat,
    inverse,
    plus,
    put,
    put_quat,
    rotate,
    sub,
    times,
)


@inline
def joint_torque(parent: Any, link: Any) -> Vec:
    """The torque that a link puts on its joint's spring and damper."""
    damper = link.joint_spring - link.fixed.stiffness
    return rotate(get_quat(parent.quat), plus(times(link.joint_spring, get(link.bend)), -damper, get(link.coast_bend)))


@inline
def centre_force(link: Any, start: Vec, span: Vec) -> Vec:
    """The force at a link's centre of mass: its inertia and drag, and any prescribed load."""
    lag = sub(get(link.coast_centre), plus(start, link.fixed.centre, span))
    return plus(get(link.load), link.centre_spring, lag)


@inline
def _balance(torque: Vec, spring: float) -> Vec:
    """The turn of a joint at which its spring takes up a torque, which itself changes with that turn."""
    x = sub((spring, 0.0, 0.0), coefficients(torque[0], TURN))
    y = sub((0.0, spring, 0.0), coefficients(torque[1], TURN))
    z = sub((0.0, 0.0, spring), coefficients(torque[2], TURN))
    u, v, w = cross(y, z), cross(z, x), cross(x, y)
    return times(1 / dot(x, u), apply(((u[0], v[0], w[0]), (u[1], v[1], w[1]), (u[2], v[2], w[2])), torque))


@kernel
def eliminate(relief: Relief | None, links: Links, friction: float, step: float) -> None:
    """The pass from tip to base."""
    force = torque = constant(ZERO)
    tension = ZERO
    for i in range(len(links) - 1, 0, -1):
        link, parent = links[i], links[i - 1]
        start, centre = get(parent.node), link.fixed.centre
        span = sub(get(link.node), start)
        swing = cross(turn_form(), span)

        # Inertia acts at the centre of mass, as a couple on the two ends, and about the axis.
        inertial, couple = centre_force(link, start, span), times(link.span_spring, sub(get(link.coast_span), span))
        own_force = plus(constant(inertial), -link.centre_spring, plus(shift_form(), centre, swing))
        own_torque = cross(span, plus(plus(constant(couple), -link.span_spring, swing), centre, own_force))
        own_torque = plus(
            own_torque, -link.twist_spring * (link.twist * basis(CONSTANT) + dot(span, turn_form())), span
        )
        pull, tension = plus(add(tension, couple), centre, inertial), add(tension, inertial)

        for k in range(link.count):
            contact = link.contacts[k]
            if contact.state != OPEN:
                moved = plus(shift_form(), contact.along, swing)
                push = contact_force(parent, link, contact, friction, step, basis(CONSTANT), moved)
                if relief is not None:
                    push = in_hollows(contact, push, moved)
                own_force, own_torque = add(own_force, push), plus(own_torque, contact.along, cross(span, push))
                pull, tension = plus(pull, contact.along, get(contact.force)), add(tension, get(contact.force))

        # A link pulled along its length is harder to turn. Compression is left out: it could make the system singular.
        held = constant(joint_torque(parent, link))
        own_torque = plus(sub(own_torque, held), -max(dot(pull, span), 0.0), turn_form())

        force = offset(force, SHIFT, swing)
        bending = _balance(add(add(offset(torque, SHIFT, swing), own_torque), cross(span, force)), link.joint_spring)
        for axis in range(3):
            store(link.response, axis, bending[axis])
        force, torque = offset(add(force, own_force), TURN, bending), plus(held, link.joint_spring, bending)


@kernel
def substitute(links: Links, base: Vec) -> float:
    """The pass from base to tip, given where the base must go. Returns the largest turn of any link, in radians."""
    shift, turn, largest = sub(base, get(links[0].node)), ZERO, 0.0
    put(links[0].shift, shift)
    for i in range(1, len(links)):
        link = links[i]
        x, y, z = link.response[0], link.response[1], link.response[2]
        turn = add(turn, (evaluate(x, shift, turn), evaluate(y, shift, turn), evaluate(z, shift, turn)))
        shift = add(shift, cross(turn, sub(get(link.node), get(links[i - 1].node))))
        put(link.turn, turn)
        put(link.shift, shift)
        largest = max(largest, dot(turn, turn))
    return math.sqrt(largest) if math.isfinite(dot(shift, shift)) else math.inf


@inline
def joint_angle(parent: Quat, child: Quat) -> Vec:
    """The rotation vector between two links, up to a whole turn."""
    half, cosine = compose(inverse(parent), child)
    sine2 = dot(half, half)
    if cosine > 0.9:  # the series of 2 asin is within 0.01% here
        return times(2 + sine2 * (1 / 3 + sine2 * (3 / 20 + sine2 * (5 / 56))), half)
    return times(2 * math.atan2(math.sqrt(sine2), cosine) / math.sqrt(sine2), half)


@kernel
def move(links: Links, share: float) -> None:
    """Move every link by a share of the solved motion. Links stay rigid and joined."""
    node = plus(get(links[0].node), share, get(links[0].shift))
    parent = get_quat(links[0].quat)
    put(links[0].node, node)
    for i in range(1, len(links)):
        link = links[i]
        half = times(0.5 * share, get(link.turn))
        angle2 = dot(half, half)
        quat = compose((times(1 - angle2 * (1 / 6), half), 1 - angle2 * (0.5 - angle2 * (1 / 24))), get_quat(link.quat))
        scale = 1.5 - 0.5 * (dot(quat[0], quat[0]) + quat[1] * quat[1])  # 1 / its length, which is very near 1
        quat = times(scale, quat[0]), scale * quat[1]
        span = rotate(quat, get(link.fixed.rest))
        node = add(node, span)
        put_quat(link.quat, quat)
        put(link.node, node)
        put(link.bend, joint_angle(parent, quat))
        link.twist += 2 * dot(half, span)
        parent = quat
