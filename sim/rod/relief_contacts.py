"""Which contact planes a whisker has on a textured mesh. This takes the place of `sim.rod.collision` there.

The mesh lies under the relief, so the check for crossing it still stops anything from passing through.
"""

from __future__ import annotations

import math
from typing import Any

from sim.rod.collision import THROUGH, pass_state_on
from sim.rod.compiler import deep_kernel, inline
from sim.rod.proximity import aim_around, search_around
from sim.rod.relief import Relief, relief_at
from sim.rod.relief_search import (
    LinkOverMesh,
    add_contact,
    add_minimum,
    descend,
    nearest_plane,
    scan_link,
    set_planes,
    touch_at,
)
from sim.rod.scene import Scene
from sim.rod.state import OPEN, SLIDING, Links
from sim.rod.tree import FAR, Tree
from sim.rod.vectors import ZERO, between, cross, dot, get, norm, plus, put, sub, times

# Distances in mm.
_MOST_STALE = 0.05  # a link's surroundings are searched again when it has moved this far, however coarse the relief
_REACH = 1.0  # a search opens the boxes up to this far beyond the relief
_COPLANAR = 1e-6
_BURIED = 0.02  # a whisker that starts this deep in the relief starts through the object

_STEPS_AHEAD = 3  # a link is searched for when so many moves like its last could bring it to the relief


@inline
def _close(scene: Scene, link: Any) -> float:
    """Within this many mm of the mesh, a link may come to have contacts before it is next searched for."""
    return link.fixed.cushion + scene.texture.near * link.fixed.feature + _MOST_STALE


@deep_kernel
def _survey(tree: Tree, scene: Scene, parent: Any, link: Any) -> None:
    """Find a link's clearance and, if it is near the mesh, whether all that it can touch there is one plane."""
    start, end, close = get(parent.node), get(link.node), _close(scene, link)
    distance, mesh_normal = FAR, ZERO
    if link.clearance < close:
        distance, mesh_normal = nearest_plane(tree, scene, end, close)
    aim_around(scene, 0, start, end, 0.0, close, close, close + _REACH)
    search_around(tree, scene, 1)
    probe = scene.probes[0]
    link.clearance, link.stale = probe.clearance, 0.0
    link.is_near, link.is_flat = probe.clearance < close, False
    if not link.is_near or mesh_normal == ZERO:
        return
    level = dot(mesh_normal, end) - distance
    for k in range(probe.count):
        if dot(mesh_normal, get(probe.nearby[k].surface)) > level + _COPLANAR:
            return
    # The plane must also lie under the link's start, or under the point where the link rises out of reach.
    rise = dot(mesh_normal, sub(start, end))
    point = between(end, start, min((close - distance) / rise, 1.0) if rise > 0 else 1.0)
    height = dot(mesh_normal, point) - level
    link.is_flat = abs(nearest_plane(tree, scene, point, close + _MOST_STALE)[0] - height) < _COPLANAR
    put(link.mesh_normal, mesh_normal)
    link.mesh_level = level


@deep_kernel
def _find_contacts(tree: Tree, scene: Scene, relief: Relief, parent: Any, link: Any) -> None:
    """Follow a link's contacts to where they now are. After a survey, look along the whole link for others too."""
    over = LinkOverMesh(parent, link, link.is_flat, get(link.mesh_normal), link.mesh_level, _close(scene, link))
    known, link.count = link.count, 0
    for k in range(known):
        scene.alongs[k] = link.contacts[k].along
    end = touch_at(tree, scene, relief, over, 1.0)
    add_contact(scene, over, end)
    for k in range(known):
        if scene.alongs[k] < 1:
            add_minimum(tree, scene, relief, over, touch_at(tree, scene, relief, over, scene.alongs[k]))
    if end.slope > 0:
        add_minimum(tree, scene, relief, over, end)
    start = touch_at(tree, scene, relief, over, 0.0)
    if start.slope < 0:
        add_minimum(tree, scene, relief, over, start)
    if link.stale == 0:
        scan_link(tree, scene, relief, over, end)


@deep_kernel
def _find_hollows(scene: Scene, relief: Relief, parent: Any, link: Any, contact: Any) -> None:
    """Note how the relief curves up around a contact, along its principal directions.

    A tip is so light that Newton's method would otherwise throw it from one side of a hollow to the other. A crest's
    curvature is left out, like a link's compression: it could make the system singular.
    """
    point, normal = between(get(parent.node), get(link.node), contact.along), get(contact.normal)
    first = cross(normal, (1.0, 0.0, 0.0) if abs(normal[0]) < 0.6 else (0.0, 1.0, 0.0))
    first = times(1 / norm(first), first)
    second, apart, table = cross(normal, first), 0.02 * link.fixed.feature, link.fixed.table
    rise = relief_at(scene, relief, point, table)[1]
    by_first = sub(relief_at(scene, relief, plus(point, apart, first), table)[1], rise)
    by_second = sub(relief_at(scene, relief, plus(point, apart, second), table)[1], rise)
    a, b, c = dot(first, by_first), (dot(first, by_second) + dot(second, by_first)) / 2, dot(second, by_second)
    mean, spread = (a + c) / 2, math.sqrt((a - c) ** 2 / 4 + b * b)
    contact.hollows = int(mean + spread > 0) + int(mean - spread > 0)
    if contact.hollows:
        angle, scale = math.atan2(2 * b, a - c) / 2, 1 / (apart * norm(sub(get(contact.mesh_normal), rise)))
        steepest = plus(times(math.cos(angle), first), math.sin(angle), second)
        put(contact.hollow[0], times(math.sqrt(scale * (mean + spread)), steepest))
        put(contact.hollow[1], times(math.sqrt(scale * max(mean - spread, 0.0)), cross(normal, steepest)))


@inline
def _inherit(links: Links, i: int, old: Any) -> float:
    """Hand a pressing contact's state to its successor on the same grain. Returns its gap, or FAR if there is none."""
    fixed = links[i].fixed
    best, successor, arc = FAR, old, fixed.end_arc - (1 - old.along) * fixed.length
    for j in range(max(i - 1, 1), min(i + 2, len(links))):
        for k in range(links[j].count):
            contact = links[j].contacts[k]
            apart = abs(links[j].fixed.end_arc - (1 - contact.along) * links[j].fixed.length - arc) / fixed.feature
            turned = 1 - dot(get(contact.normal), get(old.normal))
            unlike = apart + turned + 10 * max(contact.gap, 0.0) / fixed.feature
            if turned < 0.6 and apart < 0.75 and unlike < best:
                best, successor = unlike, contact
    return FAR if best == FAR else pass_state_on(old, successor)


@deep_kernel
def renew_on_relief(tree: Tree, scene: Scene, relief: Relief, links: Links, slack: float) -> float:
    """As `renew_contacts`. With no ``slack`` the whisker has just woken, and NaN also says that it is in the relief."""
    put(links[0].safe_node, get(links[0].node))
    first = len(links)
    for i in range(1, len(links)):
        link, travel = links[i], links[i].travel
        put(link.safe_node, get(link.node))
        link.clearance, link.stale, link.travel, link.old_count = link.clearance - travel, link.stale + travel, 0.0, 0
        for k in range(link.count):
            if link.contacts[k].state != OPEN:
                link.old_contacts[link.old_count] = link.contacts[k]
                link.old_count += 1
        if link.clearance > _close(scene, link) + _STEPS_AHEAD * travel:
            link.is_near = False
        elif link.stale >= min(scene.texture.stale * link.fixed.feature, _MOST_STALE):
            _survey(tree, scene, links[i - 1], link)
            if link.clearance < THROUGH:
                return math.nan
        if link.is_near:
            _find_contacts(tree, scene, relief, links[i - 1], link)
        else:
            link.count = 0
        if link.count or link.old_count:
            first = min(first, i)

    error = 0.0
    for i in range(first, len(links)):
        for k in range(links[i].old_count):
            error = max(error, _inherit(links, i, links[i].old_contacts[k]))
    deepest, deepest_link, deepest_slot = 0.0, 0, 0
    for i in range(first, len(links)):
        for k in range(links[i].count):
            contact = links[i].contacts[k]
            error = max(error, -contact.gap - contact.pressure / links[i].fixed.contact_stiffness)
            if contact.state == OPEN and contact.gap < deepest:
                deepest, deepest_link, deepest_slot = contact.gap, i, k
            if contact.pressure > 0:
                _find_hollows(scene, relief, links[i - 1], links[i], contact)
    if deepest_link and deepest < -slack:
        links[deepest_link].contacts[deepest_slot].state = SLIDING
    return math.nan if slack == 0 and error > _BURIED else error


@deep_kernel
def follow_relief(tree: Tree, scene: Scene, relief: Relief, links: Links) -> None:
    """Bring the contacts' planes to the first guess of a step. That may lie through the mesh, so none is searched."""
    for i in range(1, len(links)):
        link, parent = links[i], links[i - 1]
        for k in range(link.count):
            contact = link.contacts[k]
            over = LinkOverMesh(parent, link, True, get(contact.mesh_normal), contact.mesh_level, 0.0)
            touch = touch_at(tree, scene, relief, over, contact.along)
            if contact.state != OPEN and contact.along < 1 and link.is_flat:
                touch = descend(tree, scene, relief, over, touch)
            set_planes(contact, over, touch)
            if contact.pressure > 0:
                _find_hollows(scene, relief, parent, link, contact)


@inline
def set_leeways(scene: Scene, links: Links, fineness: float) -> None:
    """A link may travel as far as the top of the relief in a step, and then a small share of a grain."""
    for i in range(1, len(links)):
        link = links[i]
        link.leeway = (
            max(link.clearance - link.fixed.cushion, 0.0) + scene.texture.stride * link.fixed.feature / fineness
        )


@inline
def overreach(links: Links) -> float:
    """The square of the most that any link has travelled in this step, as a share of its leeway."""
    worst = moved = 0.0
    for i in range(1, len(links)):
        travel = sub(get(links[i].node), get(links[i].start_node))
        start_moved, moved = moved, dot(travel, travel)
        worst = max(worst, max(start_moved, moved) / links[i].leeway ** 2)
    return worst
