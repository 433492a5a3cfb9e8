"""The force at a contact: a stiff spring along the normal, and static or kinetic Coulomb friction across it."""

from __future__ import annotations

from typing import Any

from sim.rod.compiler import inline, kernel
from sim.rod.relief import Relief
from sim.rod.scene import Scene
from sim.rod.state import OPEN, SLIDING, STUCK, Links
from sim.rod.vectors import ZERO, Vec, across, add, between, dot, get, norm, plus, put, sub, times

_CREEP_TIME = 0.05  # s; a stuck contact creeps by the friction coefficient times its dent in this time
_SWITCH_SHARE = 0.2  # a change of state that moves less than this share of the largest contact force can wait

AGREED, ADJUSTED, SWITCHED = range(3)
"""How a solve's contact forces compare with the law: alike, somewhat off, or computed in the wrong state."""


@inline
def _slid(parent: Any, link: Any, contact: Any) -> Vec:
    """How far the contact point has moved since the step began."""
    moves = sub(get(parent.node), get(parent.start_node)), sub(get(link.node), get(link.start_node))
    return between(moves[0], moves[1], contact.along)


@inline
def _gap(parent: Any, link: Any, contact: Any) -> float:
    return dot(get(contact.normal), between(get(parent.node), get(link.node), contact.along)) - contact.level


@inline
def contact_force(parent: Any, link: Any, contact: Any, friction: float, step: float, one: Any, moved: Vec) -> Vec:
    """A closed contact's force, to first order, once its point has moved from the present pose.

    With ``one = 1`` it takes and gives numbers. With ``one = basis(CONSTANT)`` it takes and gives forms.
    """
    normal, stiffness = get(contact.normal), link.fixed.contact_stiffness
    grip, heading = stiffness * _CREEP_TIME / step, ZERO
    if contact.state == SLIDING:  # friction is in proportion to the normal force, and swings round with the slip
        slip = across(get(contact.slip), normal)
        slowness = 1 / max(norm(slip), 1e-100)
        heading, grip = times(slowness, slip), min(friction * contact.pressure * slowness / step, grip)
    pressure = -stiffness * (_gap(parent, link, contact) * one + dot(normal, moved))
    sideways = across(across(plus(moved, one, _slid(parent, link, contact)), normal), heading)
    return plus(times(pressure, plus(normal, -friction, heading)), -grip, sideways)


@inline
def in_hollows(contact: Any, force: Vec, moved: Vec) -> Vec:
    """A `contact_force` on relief, whose normal tilts back towards the bottom of a hollow as the point moves."""
    for k in range(contact.hollows):
        hollow = get(contact.hollow[k])
        force = plus(force, -contact.pressure * dot(hollow, moved), hollow)
    return force


@kernel
def review_contacts(
    scene: Scene, relief: Relief | None, links: Links, step: float, slack: float, tolerance: float
) -> int:
    """Read the contact forces off the linear solve, and update each contact's state to suit them.

    Only the deepest of the open contacts is closed, since it usually lifts its neighbours clear. One that sinks in
    by less than ``slack`` mm does not call for solving again at once. ``tolerance`` is a share of the largest force.
    """
    strongest = wrong = switched = 0.0
    deepest, deepest_link, deepest_slot = -0.005 * slack, 0, 0
    for i in range(1, len(links)):
        link, parent = links[i], links[i - 1]
        for k in range(link.count):
            contact = link.contacts[k]
            normal, shift = get(contact.normal), between(get(parent.shift), get(link.shift), contact.along)
            slid = across(add(_slid(parent, link, contact), shift), normal)
            if contact.state == OPEN:
                gap = _gap(parent, link, contact) + dot(normal, shift)
                if gap < deepest:
                    deepest, deepest_link, deepest_slot = gap, i, k
            else:
                force = contact_force(parent, link, contact, scene.friction, step, 1.0, shift)
                if relief is not None:
                    force = in_hollows(contact, force, shift)
                pressure, rubbing = dot(force, normal), across(force, normal)
                limit, holding = scene.friction * pressure, scene.static_friction * pressure
                if pressure <= 0:
                    switched = max(switched, norm(force))
                    contact.state, pressure, force = OPEN, 0.0, ZERO
                elif contact.state == STUCK:
                    if norm(rubbing) > holding:
                        contact.state, switched = SLIDING, max(switched, norm(rubbing) - limit)
                elif dot(slid, get(contact.slip)) < 0 < holding:
                    contact.state, switched = STUCK, max(switched, 2 * norm(rubbing))
                else:
                    wrong = max(wrong, norm(plus(rubbing, limit / max(norm(slid), 1e-100), slid)))
                contact.pressure, strongest = pressure, max(strongest, pressure)
                put(contact.force, force)
            put(contact.slip, times(1 / step, slid))
    if deepest_link:
        links[deepest_link].contacts[deepest_slot].state = SLIDING
    if deepest < -slack or switched > _SWITCH_SHARE * strongest + 1e-9:
        return SWITCHED
    return ADJUSTED if max(wrong, switched) > tolerance * strongest + 1e-9 else AGREED
