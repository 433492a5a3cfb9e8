"""Which contact planes a whisker has: found near its links, or where a move took it through the mesh."""

from __future__ import annotations

import math
from typing import Any

from sim.rod.compiler import deep_kernel, inline, kernel
from sim.rod.crossing import NEVER, aim_along, search_along
from sim.rod.proximity import Spot, aim_around, hides, search_around, spot
from sim.rod.scene import PROBES, Scene
from sim.rod.state import OPEN, SLIDING, SLOTS, Links
from sim.rod.tree import FAR, Tree
from sim.rod.vectors import ZERO, Vec, add, between, cross, dot, get, norm, plus, put, sub, times

# Distances in mm.
_DUE = 0.05  # a link's surroundings are searched when its surface may be this near the mesh
_CLOSE = 0.2  # every place this near is then considered for contact
_HORIZON = 2.0  # and the nearest one up to here, so that the next move is stopped in time
_REACH = 1.26  # a search opens the boxes within the link's last clearance, but none further than this
THROUGH = 1e-9  # a link's axis this near the mesh passes through it, at an edge where rounding can hide that
_STALE = 0.01  # planes stand until their link has moved this far, or else by the multiple of the step's slack below
_STALE_SLACKS = 20

_TURNED = 0.7  # the cosine of the most that a contact's normal may turn without a search


@inline
def _set_plane(contact: Any, parent: Any, link: Any, place: Any) -> None:
    normal = get(place.normal)
    put(contact.normal, normal)
    put(contact.surface, get(place.surface))
    put(contact.edge, get(place.edge))
    contact.along, contact.level = place.along, dot(normal, get(place.surface)) + link.fixed.radius
    contact.gap = dot(normal, between(get(parent.node), get(link.node), place.along)) - contact.level
    contact.state, contact.pressure, contact.hollows = OPEN, 0.0, 0
    put(contact.slip, ZERO)
    put(contact.force, ZERO)


@inline
def _choose(nearby: Any, parent: Any, link: Any, count: int) -> None:
    """Make a link's contacts from the places nearby, nearest first. Two slots are left for crossings."""
    link.count = 0
    while count and link.count < SLOTS - 2:
        nearest = 0
        for k in range(1, count):
            if nearby[k].distance < nearby[nearest].distance:
                nearest = k
        _set_plane(link.contacts[link.count], parent, link, nearby[nearest])
        link.count += 1
        if count == 1:
            return
        chosen, kept = spot(nearby[nearest]), 0
        for k in range(count):
            if not hides(chosen, spot(nearby[k]), link.fixed.radius):
                nearby[kept] = nearby[k]
                kept += 1
        count = kept


@inline
def _contact_spot(parent: Any, link: Any, contact: Any, links_on: int) -> Spot:
    """Where a contact is, as seen from the link that lies so many links before its own."""
    normal, distance = get(contact.normal), contact.gap + link.fixed.radius
    point = between(get(parent.node), get(link.node), contact.along)
    return contact.along + links_on, normal, plus(point, -distance, normal), distance, get(contact.edge)


@inline
def _drop_hidden(links: Links, i: int, side: int) -> None:
    """Drop the contacts of link i that a nearer one hides, on the link before (side -1) or after (1)."""
    link, neighbour, kept = links[i], links[i + side], 0
    for k in range(link.count):
        contact, hidden = link.contacts[k], False
        place = _contact_spot(links[i - 1], link, contact, 0)
        for m in range(neighbour.count):
            other = neighbour.contacts[m]
            if other.gap <= contact.gap:
                hidden |= hides(_contact_spot(links[i + side - 1], neighbour, other, side), place, link.fixed.radius)
        if not hidden:
            if kept < k:
                link.contacts[kept] = contact
            kept += 1
    link.count = kept


@inline
def pass_state_on(old: Any, successor: Any) -> float:
    """Give a pressing contact's state and force to its successor. Returns that one's gap."""
    if successor.pressure <= old.pressure:
        successor.state = old.state
        put(successor.slip, get(old.slip))
    successor.pressure += old.pressure
    put(successor.force, add(get(successor.force), get(old.force)))
    return successor.gap


@inline
def _inherit(links: Links, i: int, old: Any) -> float:
    """Hand a pressing contact's state to its successor near link i. Returns that one's gap, or FAR if it has none."""
    best, successor = FAR, old
    for j in range(max(i - 1, 1), min(i + 2, len(links))):
        for k in range(links[j].count):
            contact = links[j].contacts[k]
            turned = 1 - dot(get(contact.normal), get(old.normal))
            unlike = 0.05 * abs(j + contact.along - i - old.along) + turned + max(contact.gap, 0.0)
            if turned < 0.6 and unlike < best:
                best, successor = unlike, contact
    return FAR if best == FAR else pass_state_on(old, successor)


@inline
def _nearest_along(links: Links, i: int, point: Vec, edge: Vec) -> float:
    """The fraction along a link at which its line is nearest to an edge's; NaN if they are nearly parallel."""
    start = get(links[i - 1].node)
    span = sub(get(links[i].node), start)
    sideways = plus(times(dot(edge, edge), span), -dot(span, edge), edge)
    size = dot(sideways, span)
    return dot(sideways, sub(point, start)) / size if size > 0.1 * dot(edge, edge) * dot(span, span) else math.nan


@inline
def _follow_edge(links: Links, i: int, contact: Any) -> int:
    """Move a contact of link i to where the whisker now lies on the edge's line. Returns the link that this is on.

    It is left as it is if the whisker lies along the edge, has turned far, or has slid off: a search must settle that.
    """
    edge, point, normal = get(contact.edge), get(contact.surface), get(contact.normal)
    if dot(edge, normal) ** 2 > 1e-4 * dot(edge, edge):  # it lies on a corner, which acts like an edge straight across
        edge = cross(normal, sub(get(links[i].node), get(links[i - 1].node)))
    j, along = i, _nearest_along(links, i, point, edge)
    while along < 0 and j > 1:
        j, along = j - 1, _nearest_along(links, j - 1, point, edge)
    while j >= i and along > 1 and j + 1 < len(links):
        j, along = j + 1, _nearest_along(links, j + 1, point, edge)
    if math.isnan(along) or (along > 1 and j + 1 == len(links)) or (j != i and links[j].count == SLOTS):
        return i
    facing = cross(edge, sub(get(links[j].node), get(links[j - 1].node)))
    facing = times(math.copysign(1 / norm(facing), dot(facing, normal)), facing)
    if dot(facing, normal) < _TURNED:
        return i
    contact.along, contact.level = min(max(along, 0.0), 1.0), dot(facing, point) + links[j].fixed.radius
    put(contact.normal, facing)
    return j


@kernel
def follow_edges(links: Links) -> None:
    """Slide the pressing contacts along a whisker that has moved, without a search.

    A force that acted where the whisker lay a step ago would make an error of the first order.
    """
    for i in range(1, len(links)):
        link = links[i]
        for k in range(link.count - 1, -1, -1):
            contact = link.contacts[k]
            if contact.state == OPEN or get(contact.edge) == ZERO:
                continue
            j = _follow_edge(links, i, contact)
            if j != i:
                links[j].contacts[links[j].count] = contact
                links[j].count, links[j].stale = links[j].count + 1, math.inf
                link.count -= 1
                link.contacts[k] = link.contacts[link.count]


@kernel
def block_crossings(tree: Tree, scene: Scene, links: Links) -> bool:
    """Check the move from the safe pose to the present one. Each link that went through gets a plane to stop it."""
    moved = norm(sub(get(links[0].node), get(links[0].safe_node)))
    deepest, deepest_link, deepest_slot = FAR, 0, 0
    end_link, end_crossed = 0, NEVER  # the latest link whose far end went through, and when
    for first in range(1, len(links), PROBES):
        probes = 0
        for i in range(first, min(first + PROBES, len(links))):
            link, parent = links[i], links[i - 1]
            start_moved, moved = moved, norm(sub(get(link.node), get(link.safe_node)))
            link.travel = max(start_moved, moved)
            if link.travel < link.clearance:
                continue
            aim_along(scene, probes, get(parent.safe_node), get(link.safe_node), get(parent.node), get(link.node))
            scene.probes[probes].link = i
            probes += 1
        search_along(tree, scene, probes)
        for k in range(probes):
            probe = scene.probes[k]
            if probe.when == NEVER:
                continue
            i = probe.link
            link = links[i]
            if probe.nearby[0].along == 1:
                end_link, end_crossed = i, probe.when
            elif end_link == i - 1 and end_crossed <= probe.when:
                continue  # the link was already inside, so this edge was met from behind
            slot = min(link.count, SLOTS - 1)
            link.count = slot + 1
            _set_plane(link.contacts[slot], links[i - 1], link, probe.nearby[0])
            if link.contacts[slot].gap < deepest:
                deepest, deepest_link, deepest_slot = link.contacts[slot].gap, i, slot
    if deepest_link:
        links[deepest_link].contacts[deepest_slot].state = SLIDING
    return deepest_link > 0


@deep_kernel
def renew_contacts(tree: Tree, scene: Scene, links: Links, slack: float) -> float:
    """Take the present pose as safe, and find the contacts of the links that may be near the mesh.

    Returns how far in mm the new planes are from where the last solve took them to be; NaN if a link is in the mesh.
    """
    put(links[0].safe_node, get(links[0].node))
    first, last, stale = len(links), -1, min(_STALE, _STALE_SLACKS * slack)
    for start in range(1, len(links), PROBES):
        probes = 0
        for i in range(start, min(start + PROBES, len(links))):
            link, parent = links[i], links[i - 1]
            put(link.safe_node, get(link.node))
            reach = min(link.clearance, _REACH)
            link.clearance, link.stale = link.clearance - link.travel, link.stale + link.travel
            link.travel, link.old_count = 0.0, 0
            if link.stale < stale:
                continue
            for k in range(link.count):
                if link.contacts[k].state != OPEN:
                    link.old_contacts[link.old_count] = link.contacts[k]
                    link.old_count += 1
            if link.old_count == 0 and link.clearance > link.fixed.radius + _DUE:
                link.count = 0
                continue
            radius = link.fixed.radius
            aim_around(scene, probes, get(parent.node), get(link.node), radius, radius + _CLOSE, _HORIZON, reach)
            scene.probes[probes].link = i
            probes += 1
        search_around(tree, scene, probes)
        for k in range(probes):
            probe = scene.probes[k]
            if probe.clearance < THROUGH:
                return math.nan
            i = probe.link
            links[i].clearance, links[i].stale = probe.clearance, 0.0
            _choose(probe.nearby, links[i - 1], links[i], probe.count)
            if last == i - 1:
                _drop_hidden(links, i, -1)
                _drop_hidden(links, i - 1, 1)
            first, last = min(first, i), i

    error = 0.0
    for i in range(first, last + 1):
        for k in range(links[i].old_count):
            error = max(error, _inherit(links, i, links[i].old_contacts[k]))
    for i in range(first, last + 1):
        for k in range(links[i].count if links[i].stale == 0 else 0):
            contact = links[i].contacts[k]
            error = max(error, -contact.gap - contact.pressure / links[i].fixed.contact_stiffness)
            if contact.gap < 0 and contact.state == OPEN:
                contact.state = SLIDING
    return error
