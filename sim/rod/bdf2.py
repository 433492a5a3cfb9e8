"""The second-order backward differentiation formula (BDF2), for steps of any lengths.

A quantity x whose mean rate over the last step was u ends the next step, of length h, at ``x + (h - γ) u + γ v``, where
v is its rate at that end, and ``γ = h (h + last) / (2 h + last)``. So the step is one of backward Euler, of length γ,
from a state that has coasted on for the rest of h. Like backward Euler, it damps whatever is too fast for it.
"""

from __future__ import annotations

from typing import NamedTuple

from sim.rod.compiler import inline
from sim.rod.state import Links
from sim.rod.vectors import (
    ZERO,
    Pose,
    add,
    between,
    dot,
    get,
    get_quat,
    plus,
    put,
    put_quat,
    rotate,
    sub,
    times,
    transform,
)


class Step(NamedTuple):
    """A step's length in s, that of the last, its γ, and how the head frame moves in the object's frame during it."""

    length: float
    last: float
    implicit: float
    drift: Pose


@inline
def step_after(last: float, length: float, drift: Pose) -> Step:
    return Step(length, last, length * (length + last) / (2 * length + last), drift)


@inline
def begin_step(links: Links, step: Step) -> None:
    """Remember the state, and turn inertia, drag and damping into springs for this step."""
    rate, coast, drift = 1 / step.implicit, step.length - step.implicit, step.drift
    linear, angular = 1 + links[1].fixed.linear_drag * step.implicit, 1 + links[1].fixed.angular_drag * step.implicit
    glide, swing, carried = step.implicit / linear, step.implicit / angular, times(-2 * drift[1][1], drift[1][0])
    turning = drift[1][0] != ZERO
    start = start_node = start_velocity = get(links[0].node)
    for i in range(len(links)):
        link, fixed, end = links[i], links[i].fixed, get(links[i].node)
        node = plus(end, coast, get(link.mean_velocity))
        velocity = plus(get(link.velocity), coast, get(link.mean_acceleration))
        if turning:
            node, velocity = rotate(drift[1], node), rotate(drift[1], velocity)
        node = add(node, drift[0])
        put(link.coast_node, node)
        put(link.start_node, end)
        put_quat(link.start_quat, get_quat(link.quat))
        if i:
            put(link.start_bend, get(link.bend))
            put(link.coast_bend, plus(get(link.bend), coast, get(link.mean_bend_rate)))
            link.start_count = link.count
            for k in range(link.count):
                link.start_contacts[k] = link.contacts[k]
            centre_velocity = between(start_velocity, velocity, fixed.centre)
            put(link.coast_centre, plus(between(start_node, node, fixed.centre), glide, centre_velocity))
            put(link.coast_span, plus(sub(node, start_node), swing, sub(velocity, start_velocity)))
            link.coast_spin = (link.spin + coast * link.spin_acceleration) / angular
            link.twist = dot(carried, sub(end, start)) - coast * link.mean_spin - step.implicit * link.coast_spin
            link.centre_spring = fixed.mass * linear * rate**2
            link.span_spring = fixed.swing_mass * angular * rate**2
            link.twist_spring = fixed.spin_mass * angular * rate**2
            link.joint_spring = fixed.stiffness + fixed.damping * rate
        start, start_node, start_velocity = end, node, velocity


@inline
def end_step(links: Links, step: Step) -> None:
    """Update the rates. Velocities are those in the head frame, written along the object's axes."""
    rate, per_s, drift = 1 / step.implicit, 1 / step.length, step.drift
    turning = drift[1][0] != ZERO
    for i in range(len(links)):
        link = links[i]
        start, before = add(get(link.start_node), drift[0]), get(link.velocity)
        if turning:
            start, before = transform(drift, get(link.start_node)), rotate(drift[1], before)
        velocity = times(rate, sub(get(link.node), get(link.coast_node)))
        put(link.velocity, velocity)
        put(link.mean_velocity, times(per_s, sub(get(link.node), start)))
        put(link.mean_acceleration, times(per_s, sub(velocity, before)))
        if i:
            put(link.bend_rate, times(rate, sub(get(link.bend), get(link.coast_bend))))
            put(link.mean_bend_rate, times(per_s, sub(get(link.bend), get(link.start_bend))))
            spin = link.coast_spin + rate * link.twist
            link.spin_acceleration = per_s * (spin - link.spin)
            link.mean_spin += step.implicit * per_s * (spin - link.mean_spin)
            link.spin = spin
