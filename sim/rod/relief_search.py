"""Where one link comes nearest to a texture's relief.

A point of the link's axis is clear by its distance from the mesh, less the whisker's radius there and the height by
which the relief lifts a ball of that radius. The contacts are the link's far end and the minima of this along the link.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from sim.rod.compiler import deep_kernel, inline
from sim.rod.proximity import aim_around, search_around
from sim.rod.relief import Relief, relief_at
from sim.rod.scene import Scene
from sim.rod.state import OPEN, SLOTS
from sim.rod.tree import FAR, Tree
from sim.rod.vectors import ZERO, Vec, between, dot, get, norm, put, sub, times

_LEVEL = 1e-3  # a slope along the link that counts as none
_WALK = 6  # samples that a minimum may lie from where it is looked for
_SECANTS = 8
_CURVED_SPACING = 0.1  # mm; the most between samples where the mesh is not flat


class LinkOverMesh(NamedTuple):
    """A link as it passes over the mesh, which is the plane ``mesh_normal · point = level`` if it ``is_flat``.

    Otherwise the mesh is searched up to ``close`` mm from each point that is felt.
    """

    parent: Any
    link: Any
    is_flat: bool
    mesh_normal: Vec
    level: float
    close: float


class Touch(NamedTuple):
    """What is felt at the fraction ``along`` of a link.

    Attributes
    ----------
    height, slope
        The clearance in mm, measured straight down to the mesh, and its change for each mm along the link.
    gap, normal
        The clearance from the relief's tangent plane, and that plane's normal.
    distance, mesh_normal
        The distance from the axis to the mesh, and the mesh's normal.
    """

    along: float
    height: float
    slope: float
    gap: float
    normal: Vec
    distance: float
    mesh_normal: Vec


@deep_kernel
def nearest_plane(tree: Tree, scene: Scene, point: Vec, close: float) -> tuple[float, Vec]:
    """A point's distance from the mesh, and the normal. Past ``close`` they are a lower bound, and zero."""
    aim_around(scene, 0, point, point, 0.0, close, close, close)
    search_around(tree, scene, 1)
    probe = scene.probes[0]
    if probe.count == 0 or probe.clearance == 0:
        return max(probe.clearance, close), ZERO
    return probe.nearby[0].distance, get(probe.nearby[0].normal)


@deep_kernel
def touch_at(tree: Tree, scene: Scene, relief: Relief, over: LinkOverMesh, along: float) -> Touch:
    fixed, start, end = over.link.fixed, get(over.parent.node), get(over.link.node)
    point = between(start, end, along)
    distance, mesh_normal = dot(over.mesh_normal, point) - over.level, over.mesh_normal
    if not over.is_flat:
        distance, mesh_normal = nearest_plane(tree, scene, point, over.close)
        if mesh_normal == ZERO:
            return Touch(along, FAR, 0.0, FAR, ZERO, distance, ZERO)
    lift, rise = relief_at(scene, relief, point, fixed.table)
    height = distance - lift - fixed.radius - (1 - along) * (over.parent.fixed.radius - fixed.radius)
    gradient = sub(mesh_normal, rise)
    scale, slope = 1 / max(norm(gradient), 1e-9), dot(gradient, sub(end, start)) / fixed.length
    return Touch(along, height, slope, scale * height, times(scale, gradient), distance, mesh_normal)


@inline
def _spacing(scene: Scene, over: LinkOverMesh) -> float:
    """How far apart a link is sampled, in mm."""
    spacing = scene.texture.spacing * over.link.fixed.feature
    return spacing if over.is_flat else min(spacing, _CURVED_SPACING)


@deep_kernel
def descend(tree: Tree, scene: Scene, relief: Relief, over: LinkOverMesh, here: Touch) -> Touch:
    """Go downhill along the link to the nearest minimum, or to an end. The last stretch is by the Illinois method."""
    step, there = _spacing(scene, over) / over.link.fixed.length, here
    for _ in range(_WALK):
        here = there
        along = min(max(here.along - math.copysign(step, here.slope), 0.0), 1.0)
        if along == here.along or abs(here.slope) < _LEVEL:
            return here
        there = touch_at(tree, scene, relief, over, along)
        if there.gap == FAR:
            return here
        if there.slope * here.slope <= 0:
            break
    if there.slope * here.slope > 0:
        return there
    other, other_slope = here.along, here.slope
    for _ in range(_SECANTS):
        if abs(there.slope) < _LEVEL:
            break
        along = there.along + (other - there.along) * there.slope / (there.slope - other_slope)
        middle = touch_at(tree, scene, relief, over, along)
        if middle.slope * there.slope < 0:
            other, other_slope = there.along, there.slope
        else:
            other_slope /= 2
        there = middle
    return there


@inline
def set_planes(contact: Any, over: LinkOverMesh, touch: Touch) -> None:
    """Give a contact the tangent planes of the relief and of the mesh."""
    point = between(get(over.parent.node), get(over.link.node), touch.along)
    contact.along, contact.gap = touch.along, touch.gap
    contact.level = dot(touch.normal, point) - touch.gap
    contact.mesh_level = dot(touch.mesh_normal, point) - touch.distance
    put(contact.normal, touch.normal)
    put(contact.mesh_normal, touch.mesh_normal)


@inline
def _room(scene: Scene, link: Any) -> tuple[int, float]:
    """The slot for another contact, and the gap that it must be under. One slot is left for crossings."""
    if link.count < SLOTS - 1:
        return link.count, scene.texture.near * link.fixed.feature
    farthest = 0
    for k in range(1, link.count):
        if link.contacts[k].gap > link.contacts[farthest].gap:
            farthest = k
    return farthest, link.contacts[farthest].gap


@deep_kernel
def add_contact(scene: Scene, over: LinkOverMesh, touch: Touch) -> None:
    """Make a touch one of the link's contacts, if it is near and new. The link before has the one at its start."""
    link = over.link
    slot, limit = _room(scene, link)
    if touch.along == 0 or touch.gap >= limit:
        return
    same = 0.25 * _spacing(scene, over) / link.fixed.length
    for k in range(link.count):
        along = link.contacts[k].along
        if abs(along - touch.along) < same and (along == 1) == (touch.along == 1):
            return
    link.count = max(link.count, slot + 1)
    contact = link.contacts[slot]
    set_planes(contact, over, touch)
    contact.state, contact.pressure, contact.hollows = OPEN, 0.0, 0
    put(contact.slip, ZERO)
    put(contact.force, ZERO)


@deep_kernel
def add_minimum(tree: Tree, scene: Scene, relief: Relief, over: LinkOverMesh, touch: Touch) -> None:
    """Add a contact at the minimum that lies downhill of a touch, unless that is too far from the relief to bother."""
    if touch.gap < _room(scene, over.link)[1] + 0.5 * _spacing(scene, over):
        add_contact(scene, over, descend(tree, scene, relief, over, touch))


@deep_kernel
def scan_link(tree: Tree, scene: Scene, relief: Relief, over: LinkOverMesh, last: Touch) -> None:
    """Sample a link from the touch at its far end to its start, and keep the minima. Clear stretches are skipped."""
    fixed, spacing, is_falling = over.link.fixed, _spacing(scene, over), False
    descent = 1.0
    if over.is_flat:
        descent = max(dot(over.mesh_normal, sub(get(over.link.node), get(over.parent.node))) / fixed.length, 1e-9)
    while last.along > 0:
        advance = max(spacing, (last.distance - fixed.cushion - spacing) / descent)
        touch = touch_at(tree, scene, relief, over, max(last.along - advance / fixed.length, 0.0))
        if is_falling and touch.height > last.height:
            add_minimum(tree, scene, relief, over, last)
        is_falling, last = touch.height < last.height, touch
