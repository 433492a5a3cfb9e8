"""How near a link is to the mesh, and where. Distances are unsigned, so triangles have two sides."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

from sim.rod.bounds import (
    BEYOND,
    BOX_HIGH,
    BOX_LOW,
    MARGIN,
    OWN_ROWS,
    bound_distance,
    fill_packet,
    first_child,
    gather_leaves,
    link_outline,
    outline,
    outline_vec,
    packet_items,
    packet_triangles,
    probe_arguments,
    probe_of,
    probe_rows,
    row_of,
    set_outline,
    start_at_root,
    triangle_bounds,
)
from sim.rod.compiler import inline, kernel
from sim.rod.lanes import (
    WIDTH,
    append_lanes,
    bits,
    doubles,
    first_lane,
    lane,
    load,
    load_columns,
    load_double,
    load_singles,
    lower_row,
    maximum,
    minimum,
    singles,
    smallest,
    sqrt,
    store,
    tag_of,
    tagged,
    where,
)
from sim.rod.scene import BATCH, PACKET_ROWS, PROBE, Scene
from sim.rod.tree import FAR, Tree, tree_units
from sim.rod.vectors import Vec, cross, dot, get, norm, plus, put, sub, times

# This search's own rows of a scene's ``outlines``. The two distances are squared.
_MIDDLE, _HALF, _CLOSE, _HORIZON = OWN_ROWS, OWN_ROWS + 3, OWN_ROWS + 6, OWN_ROWS + 7

# The rows of a packet. Each triangle has two places: on its nearest edge, and on its face under the link's far end.
_ON_EDGE, _ON_FACE, _PLACE_DISTANCE = 0, 16, 7
# Then come the link's distance from the triangle, that of the nearer place, and the probe's ``close`` and ``radius``.
_DISTANCE, _NEARER, _CLOSE_MM, _RADIUS = 27, 28, 29, 30

_NO_PLACE = 2.0**300  # a power of two has the tag 0
_PROBE_ROWS, _NEARBY_ROW = PROBE.itemsize // 64, (PROBE.itemsize - PROBE["nearby"].itemsize) // 64

Spot: TypeAlias = tuple[float, Vec, Vec, float, Vec]
"""The fields of a `PLACE`: the fraction along the link, the normal, the surface's point, the distance, the edge."""


@inline
def _clamp(x: Any) -> Any:
    return minimum(maximum(x, 0.0), 1.0)


@inline
def _edge(a: Vec, span: Vec, span_scale: Any, p: Vec, q: Vec, edge_scale: Any, normal: Vec) -> Any:
    """A link against the edges from p to q.

    Returns their closest approach (squared distance, fraction along the link, vector from edge to link), and how far
    each end of the link lies on the triangles' side of the edges.
    """
    edge, offset = sub(q, p), sub(a, p)
    skew, on_span, on_edge = dot(span, edge), dot(span, offset), dot(edge, offset) * edge_scale
    slope = skew * edge_scale
    along = _clamp((skew * on_edge - on_span) / maximum(dot(span, span) - skew * slope, 1e-200))
    share = _clamp(slope * along + on_edge)
    along = _clamp((skew * share - on_span) * span_scale)
    apart = sub(plus(offset, along, span), times(share, edge))
    inward = cross(normal, edge)
    inside = dot(inward, offset)
    return (dot(apart, apart), along, apart, edge), inside, inside + dot(inward, span)


@inline
def _closer(x: Any, y: Any) -> Any:
    pick = x[0] <= y[0]
    apart = where(pick, x[2][0], y[2][0]), where(pick, x[2][1], y[2][1]), where(pick, x[2][2], y[2][2])
    edge = where(pick, x[3][0], y[3][0]), where(pick, x[3][1], y[3][1]), where(pick, x[3][2], y[3][2])
    return minimum(x[0], y[0]), where(pick, x[1], y[1]), apart, edge


@inline
def hides(nearer: Any, place: Any, radius: float) -> Any:
    """Does a nearer place already stand for another one, as a contact for a link of this radius?

    It does if the other is behind its plane: on a flat or convex surface that would only be a ghost, which snags the
    whisker. But a whisker that lies along a surface needs support at more than one point. Lanes give a mask.
    """
    along, normal, surface, distance = place[:4]
    links_apart = abs(along - nearer[0])
    behind = dot(nearer[1], sub(surface, nearer[2])) <= 2e-3
    not_parallel = (abs(along - 1.0) > 0.0) | (links_apart <= 0.05) | (dot(nearer[1], normal) <= 0.98)
    not_touching = (links_apart <= 0.3) | (distance >= 1.3 * radius)
    not_pressing = (links_apart <= 0.05) | (distance >= 1.05 * radius)  # or a link would rock between two near edges
    return behind & not_parallel & not_touching & not_pressing


@inline
def spot(place: Any) -> Spot:
    return place.along, get(place.normal), get(place.surface), place.distance, get(place.edge)


@inline
def _set(place: Any, found: Spot) -> None:
    place.along, place.distance = found[0], found[3]
    put(place.normal, found[1])
    put(place.surface, found[2])
    put(place.edge, found[4])


@kernel
def _note(probe: Any, found: Spot) -> None:
    """Add to a probe's places, of which the nearest comes first. When there is no room, the farthest gives way."""
    nearby, slot = probe.nearby, probe.count
    nearest = spot(nearby[0])
    if found[3] < nearest[3]:
        _set(nearby[0], found)
        found = nearest
    if slot < len(nearby):
        probe.count += 1
    else:
        slot = 1
        for other in range(2, len(nearby)):
            if nearby[other].distance > nearby[slot].distance:
                slot = other
        if nearby[slot].distance <= found[3]:
            return
    _set(nearby[slot], found)


@inline
def _store_places(rows: Any, row: int, places: Spot) -> None:
    along, normal, surface, distance, edge = places
    store(rows, row, along)
    for k in range(3):
        store(rows, row + 1 + k, normal[k])
        store(rows, row + 4 + k, surface[k])
        store(rows, row + 8 + k, edge[k])
    store(rows, row + _PLACE_DISTANCE, distance)


@inline
def _load_places(rows: Any, row: int) -> Any:
    """The places that begin at a row, without their edges."""
    normal = load(rows, row + 1), load(rows, row + 2), load(rows, row + 3)
    surface = load(rows, row + 4), load(rows, row + 5), load(rows, row + 6)
    return load(rows, row), normal, surface, load(rows, row + _PLACE_DISTANCE)


@inline
def _stored_place(rows: Any, row: int, i: int) -> Spot:
    """The place in one lane of those that begin at a row."""
    at = row * WIDTH + i
    normal = load_double(rows, at + 8), load_double(rows, at + 16), load_double(rows, at + 24)
    surface = load_double(rows, at + 32), load_double(rows, at + 40), load_double(rows, at + 48)
    edge = load_double(rows, at + 64), load_double(rows, at + 72), load_double(rows, at + 80)
    return load_double(rows, at), normal, surface, load_double(rows, at + 56), edge


@inline
def _packet_row(triangle: int) -> int:
    return (triangle >> 3) * PACKET_ROWS


@inline
def _measure_packet(tree: Tree, scene: Scene, first: int) -> None:
    """Find the exact approaches of eight listed triangles to their links."""
    items, scale, per_mm = packet_items(scene, first), scene.scale, scene.per_mm
    ax, ay, az, bx, by, bz, close, radius = load_columns(scene.arguments, probe_rows(items, 2), 0)
    a, span = times(per_mm, (ax, ay, az)), times(per_mm, (bx - ax, by - ay, bz - az))
    span_scale = 1.0 / maximum(dot(span, span), 1e-200)
    (p, q, r), normal, edge_scales = packet_triangles(tree, items)
    edge1, a1, b1 = _edge(a, span, span_scale, p, q, edge_scales[0], normal)
    edge2, a2, b2 = _edge(a, span, span_scale, q, r, edge_scales[1], normal)
    edge3, a3, b3 = _edge(a, span, span_scale, r, p, edge_scales[2], normal)
    squared, along, apart, edge = _closer(_closer(edge1, edge2), edge3)
    to_edge = sqrt(squared)

    height_a = dot(normal, sub(a, p))
    height_b = height_a + dot(normal, span)
    size_a, size_b = abs(height_a), abs(height_b)
    inside = minimum(minimum(a1 * size_b + b1 * size_a, a2 * size_b + b2 * size_a), a3 * size_b + b3 * size_a)
    pierces = (height_a * height_b < 0.0) & (inside > 0.0)
    to_face = where(minimum(minimum(b1, b2), b3) > 0.0, scale * size_b, FAR)
    to_start = where(minimum(minimum(a1, a2), a3) > 0.0, scale * size_a, FAR)

    rows, row = scene.packets, _packet_row(first)
    store(rows, row + _DISTANCE, where(pierces, 0.0, minimum(minimum(scale * to_edge, to_face), to_start)))
    past_start = where((along > 0.0) | (dot(span, span) <= 0.0), scale * to_edge, FAR)
    on_edge = times(scale, sub(plus(a, along, span), apart))
    _store_places(rows, row + _ON_EDGE, (along, times(1.0 / to_edge, apart), on_edge, past_start, edge))
    on_face = plus((bx, by, bz), -scale * height_b, normal)
    side, zero = where(height_b > 0.0, 1.0, -1.0), doubles(0.0)
    _store_places(rows, row + _ON_FACE, (doubles(1.0), times(side, normal), on_face, to_face, (zero, zero, zero)))
    store(rows, row + _NEARER, minimum(past_start, to_face))
    store(rows, row + _CLOSE_MM, close)
    store(rows, row + _RADIUS, radius)


@inline
def _note_nearest(scene: Scene, k: int) -> None:
    """Note a probe's nearest place among the triangles that were just measured, if it is within the horizon."""
    probe, rows, triangle = scene.probes[k], scene.packets, tag_of(scene.probes[k].nearest)
    row, i = _packet_row(triangle), triangle & 7
    is_on_face = rows[row + _ON_FACE + _PLACE_DISTANCE, i] <= rows[row + _ON_EDGE + _PLACE_DISTANCE, i]
    nearest = _stored_place(rows, row + _ON_FACE * is_on_face, i)
    is_wanted = (probe.nearest < _NO_PLACE) & (nearest[3] <= scene.arguments[k, 8])
    if not probe.count:
        _set(probe.nearby[0], nearest)
        probe.count = is_wanted
    elif is_wanted & (nearest[3] < probe.nearby[0].distance):
        _note(probe, nearest)
    probe.nearest = _NO_PLACE


@inline
def _note_unhidden(scene: Scene, first: int, listed: int) -> None:
    """Note the close places of one packet, except those that their link's nearest place hides."""
    rows, row = scene.packets, _packet_row(first)
    x = load_columns(scene.probes, probe_rows(packet_items(scene, first), _PROBE_ROWS), _NEARBY_ROW)
    nearest = x[0], (x[1], x[2], x[3]), (x[4], x[5], x[6]), x[7]
    close, radius = load(rows, row + _CLOSE_MM), load(rows, row + _RADIUS)
    on_edge, on_face = _load_places(rows, row + _ON_EDGE), _load_places(rows, row + _ON_FACE)
    in_use = (1 << min(listed - first, WIDTH)) - 1
    edges = bits(on_edge[3] <= close) & ~bits(hides(nearest, on_edge, radius)) & in_use
    faces = bits(on_face[3] <= close) & ~bits(hides(nearest, on_face, radius)) & in_use
    chosen = edges << _ON_EDGE | faces << _ON_FACE
    while chosen:
        bit = first_lane(chosen)
        chosen &= chosen - 1
        i = bit & 7
        probe = scene.probes[probe_of(scene.triangles[first + i])]
        if probe.distance > 0:
            _note(probe, _stored_place(rows, row + bit - i, i))


@kernel
def _examine(tree: Tree, scene: Scene, probes: int, listed: int) -> None:
    """Measure the listed triangles in double precision, and add what is found to their probes."""
    fill_packet(scene, listed)
    for packet in range((listed + 7) >> 3):
        _measure_packet(tree, scene, WIDTH * packet)
    for triangle in range(listed):
        probe, at = scene.probes[probe_of(scene.triangles[triangle])], _packet_row(triangle) * WIDTH + (triangle & 7)
        probe.distance = min(probe.distance, load_double(scene.packets, at + _DISTANCE * WIDTH))
        probe.nearest = min(probe.nearest, tagged(load_double(scene.packets, at + _NEARER * WIDTH), triangle))
    for k in range(probes):
        _note_nearest(scene, k)
    for packet in range((listed + 7) >> 3):
        _note_unhidden(scene, WIDTH * packet, listed)


@inline
def aim_around(scene: Scene, k: int, a: Vec, b: Vec, radius: float, close: float, horizon: float, reach: float) -> None:
    """Set probe k to a link whose axis runs from a to b, for `search_around`. All lengths are in mm.

    Parameters
    ----------
    radius
        The link's own, for `hides`.
    close
        Every approach to the axis that is this near is found.
    horizon
        The nearest one that is met is kept up to this distance.
    reach
        Boxes are opened up to this distance, or up to ``close`` if that is more. A good guess is the link's last
        clearance. More costs time, and less gives a looser clearance and may miss the nearest approach past ``close``.
    """
    arguments, probe = scene.arguments[k], scene.probes[k]
    arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5] = a + b
    arguments[6], arguments[7], arguments[8], arguments[9] = close, radius, max(close, horizon), max(close, reach)
    store(probe.lowest, 0, singles(BEYOND))
    probe.count, probe.distance, probe.nearest = 0, FAR, _NO_PLACE


@inline
def _set_outlines(tree: Tree, scene: Scene, k: int) -> None:
    per_mm = scene.per_mm
    ax, ay, az, bx, by, bz, close, _ = probe_arguments(scene, k, 0)
    horizon, reach = probe_arguments(scene, k, 1)[:2]
    low, high, middle, half, margin = link_outline(tree, times(per_mm, (ax, ay, az)), times(per_mm, (bx, by, bz)))
    close, horizon, reach = times(per_mm * tree_units(tree), (close, horizon, reach))
    set_outline(scene, BOX_LOW, k, (*low, *high, margin, minimum(reach * reach, BEYOND)))
    set_outline(scene, _MIDDLE, k, (*middle, *half, close * close, minimum(horizon * horizon, BEYOND)))


@inline
def _choose_triangles(tree: Tree, scene: Scene, leaf: int, k: int) -> int:
    """A bit for each triangle of a leaf that may be close to probe k, or that has the least bound so far."""
    probe, box = scene.probes[k], (outline_vec(scene, BOX_LOW, k), outline_vec(scene, BOX_HIGH, k))
    link = *box, outline_vec(scene, _MIDDLE, k), outline_vec(scene, _HALF, k), outline(scene, MARGIN, k)
    bounds = triangle_bounds(tree, leaf, link)
    lowest = lower_row(probe.lowest, 0, smallest(bounds))
    wanted = bounds <= minimum(maximum(lowest, outline(scene, _CLOSE, k)), outline(scene, _HORIZON, k))
    lower_row(probe.skipped, 0, where(wanted, BEYOND, bounds))
    return bits(wanted)


@kernel
def search_around(tree: Tree, scene: Scene, probes: int) -> None:
    """Search around the links of the first so many probes, which `aim_around` has set.

    Each probe's ``clearance`` is then a lower bound on its link's distance, exact below ``close``, and 0 if the link
    passes through a triangle. Otherwise the first ``count`` of its ``nearby`` are the approaches, nearest first. Some
    that the nearest `hides` may be missing. Approaches to the point a itself are left to the link before,
    unless b is that same point.
    """
    for packet in range((probes + 7) >> 3):
        _set_outlines(tree, scene, WIDTH * packet)
    start_at_root(scene, probes)
    waiting, listed = probes, 0
    while waiting:
        waiting, leaves = gather_leaves(tree, scene, waiting)
        for j in range(leaves):
            leaf, k = row_of(tree, scene.leaves[j]), probe_of(scene.leaves[j])
            scene.leaves[j], scene.chosen[j] = first_child(leaf, k), _choose_triangles(tree, scene, leaf, k)
        for j in range(leaves):
            listed = append_lanes(scene.triangles, listed, scene.leaves[j], scene.chosen[j])
            if listed >= BATCH:
                _examine(tree, scene, probes, listed)
                listed = 0
    if listed:
        _examine(tree, scene, probes, listed)
    mm = scene.scale / tree_units(tree)
    for k in range(probes):
        probe = scene.probes[k]
        probe.clearance = min(probe.distance, mm * math.sqrt(lane(smallest(load_singles(probe.skipped, 0)), 0)))


@kernel
def clearance_of(tree: Tree, scene: Scene, a: Vec, b: Vec, close: float) -> float:
    """A lower bound on the distance in mm from the mesh to a link from a to b, which is exact below ``close``.

    This is the quick search, for a link that is probably far away. It measures no triangle exactly unless the link is
    about as near as it is long.
    """
    bound = bound_distance(tree, scene, a, b)
    if bound > close + 0.5 * norm(sub(b, a)):
        return bound
    aim_around(scene, 0, a, b, 0.0, close, FAR, 1.2 * bound)
    search_around(tree, scene, 1)
    return max(bound, scene.probes[0].clearance)
