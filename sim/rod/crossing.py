"""Whether a link went through the mesh on its way from one position to another.

A link that starts clear can only get through in two ways: an end passes through a triangle, or an edge passes through
the link. Both are found exactly for ends that move in straight lines, however thin the object and long the move.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

from sim.rod.bounds import (
    BOX_HIGH,
    BOX_LOW,
    MARGIN,
    OWN_ROWS,
    box_distances,
    fill_packet,
    first_child,
    gather_leaves,
    margin_for,
    outline,
    outline_vec,
    packet_items,
    packet_triangles,
    plane_at,
    probe_arguments,
    probe_of,
    probe_rows,
    row_of,
    set_outline,
    start_at_root,
)
from sim.rod.compiler import inline, kernel
from sim.rod.lanes import WIDTH, append_lanes, bits, first_lane, load_columns, maximum, minimum, sqrt, where
from sim.rod.scene import BATCH, Scene
from sim.rod.tree import PLANE, SIDES, Tree, in_tree_units, triangle_from
from sim.rod.vectors import ZERO, Vec, add, between, cross, dot, get, plus, put, sub, times

NEVER = 2.0
"""The time of a crossing that does not happen. A move takes from 0 to 1."""

_SLACK = 1e-9  # so that nothing slips between neighbouring triangles or links by rounding

_CORNERS = OWN_ROWS  # this search's own rows of a scene's ``outlines``: the link's two ends, before and after

Move: TypeAlias = tuple[Vec, Vec, Vec, Vec]
"""The ends a and b of a link before its move, and then after it, in the mesh's own units."""


@inline
def _move_from(scene: Scene, before: Any, after: Any) -> Move:
    """A move, from the items of a probe's two rows of arguments."""
    per_mm = scene.per_mm
    b0, b1 = (before[3], before[4], before[5]), (after[3], after[4], after[5])
    return times(per_mm, get(before)), times(per_mm, b0), times(per_mm, get(after)), times(per_mm, b1)


@inline
def _changes(move: Move) -> tuple[Vec, Vec, Vec, Vec]:
    """The end a and the link's span before a move, and how much each changes."""
    a0, b0, a1, b1 = move
    span = sub(b0, a0)
    return a0, span, sub(a1, a0), sub(sub(b1, a1), span)


@inline
def _record(scene: Scene, probe: Any, when: float, along: float, normal: Vec, surface: Vec, edge: Vec) -> None:
    place = probe.nearby[0]
    probe.when, place.along = when, along
    put(place.normal, normal)
    put(place.edge, edge)
    put(place.surface, times(scene.scale, surface))


@inline
def _side(move: Move, p: Vec, q: Vec) -> tuple[Any, Any, Any]:
    """Which side of the line through p and q the link's line is on, as the coefficients of a quadratic in time."""
    a, span, a_move, span_move = _changes(move)
    edge, offset = sub(q, p), sub(a, p)
    start, change = cross(span, edge), cross(span_move, edge)
    return dot(offset, start), dot(offset, change) + dot(a_move, start), dot(a_move, change)


@inline
def _range_of(w: Any, x: Any, y: Any, z: Any) -> tuple[Any, Any]:
    return minimum(minimum(w, x), minimum(y, z)), maximum(maximum(w, x), maximum(y, z))


@inline
def _may_cross(move: Move, p: Vec, q: Vec, slack: Any) -> Any:
    """Whether the line through p and q may pass through the link during its move.

    The `_side` has to vanish, which its Bernstein coefficients can rule out. And the line has to pass between the
    link's ends, as seen along the line and across the way that the link moves.
    """
    c0, c1, c2 = _side(move, p, q)
    changes_side = minimum(c0 * (c0 + 0.5 * c1), c0 * (c0 + c1 + c2)) <= 0.0
    a, span, a_move, span_move = _changes(move)
    edge = sub(q, p)
    across = cross(edge, plus(a_move, 0.5, span_move))
    end, start_moved, at_line = dot(across, span), dot(across, a_move), dot(across, sub(p, a))
    end_moved = end - start_moved  # the two ends move by opposite amounts in this direction
    low, high = _range_of(0.0 * end, end, start_moved, end_moved)
    return changes_side & (maximum(low - at_line, at_line - high) <= slack)


@inline
def _edge_crossing(scene: Scene, probe: Any, move: Move, p: Vec, q: Vec) -> None:
    a, span, a_move, span_move = _changes(move)
    c0, c1, c2 = _side(move, p, q)
    discriminant = c1 * c1 - 4 * c0 * c2
    if discriminant <= 0:
        return
    pivot = -0.5 * (c1 + math.copysign(math.sqrt(discriminant), c1))
    edge = sub(q, p)
    for t in (c0 / pivot, pivot / c2):
        if not 0 <= t <= min(probe.when, 1.0):
            continue
        link, offset = plus(span, t, span_move), sub(p, plus(a, t, a_move))
        normal = cross(link, edge)
        size = dot(normal, normal)
        if size <= 1e-14 * dot(link, link) * dot(edge, edge):
            continue
        along, share = dot(cross(offset, edge), normal) / size, dot(cross(offset, link), normal) / size
        if min(along, share) >= -_SLACK and max(along, share) <= 1 + _SLACK:
            normal = times(-math.copysign(1 / math.sqrt(size), c1 + 2 * c2 * t), normal)
            _record(scene, probe, t, min(max(along, 0.0), 1.0), normal, plus(p, share, edge), edge)


@inline
def _within(point: Vec, p: Vec, q: Vec, normal: Vec) -> Any:
    edge = sub(q, p)
    return dot(cross(normal, edge), sub(point, p)) >= -_SLACK * dot(edge, edge)


@inline
def _meet_plane(move: Move, p: Vec, normal: Vec) -> tuple[Any, Any, Vec]:
    """The height of the end b above a plane at first, and when and where its path meets the plane."""
    before, after = dot(normal, sub(move[1], p)), dot(normal, sub(move[3], p))
    when = before / (before - after)
    return before, when, between(move[1], move[3], when)


@kernel
def _solve(tree: Tree, scene: Scene, item: int, part: int) -> None:
    """Record when a link meets one of the `_candidates`, if that is its earliest crossing. Part 3 is the face."""
    k, row = probe_of(item), row_of(tree, item)
    move = _move_from(scene, scene.arguments[k], scene.arguments[k, WIDTH:])
    corners, normal, _ = triangle_from(tree[row], tree[row + 1])
    if part == 3:
        height, when, point = _meet_plane(move, corners[0], normal)
        if when < scene.probes[k].when:
            _record(scene, scene.probes[k], when, 1.0, times(math.copysign(1.0, height), normal), point, ZERO)
    else:
        _edge_crossing(scene, scene.probes[k], move, corners[part], corners[(part + 1) % 3])


@inline
def _candidates(tree: Tree, scene: Scene, first: int) -> int:
    """For eight listed triangles, eight bits for each of the three edges and for the face, set if it may be met."""
    items = packet_items(scene, first)
    rows = probe_rows(items, 2)
    move = _move_from(scene, load_columns(scene.arguments, rows, 0), load_columns(scene.arguments, rows, 1))
    a0, b0, a1, b1 = move
    (p, q, r), normal, _ = packet_triangles(tree, items)
    _, when, point = _meet_plane(move, p, normal)
    is_inside = _within(point, p, q, normal) & _within(point, q, r, normal) & _within(point, r, p, normal)
    chosen = bits((when >= 0.0) & (when <= 1.0) & is_inside) << 24

    diagonals = sub(b1, a0), sub(b0, a1)
    flat = cross(diagonals[0], diagonals[1])  # what the link sweeps out lies in a thin slab with this normal
    span = sub(b0, a0)
    size = dot(diagonals[0], diagonals[0]) + dot(diagonals[1], diagonals[1]) + dot(span, span)
    level, slack = dot(flat, span), _SLACK * size * sqrt(size)
    bottom, top = minimum(level, 0.0) - slack, maximum(level, 0.0) + slack
    at_p, at_q, at_r = dot(flat, sub(p, a0)), dot(flat, sub(q, a0)), dot(flat, sub(r, a0))
    slack = _SLACK * size * sqrt(size + dot(sub(q, p), sub(q, p)) + dot(sub(r, p), sub(r, p)))
    chosen |= bits((minimum(at_p, at_q) <= top) & (maximum(at_p, at_q) > bottom) & _may_cross(move, p, q, slack))
    chosen |= bits((minimum(at_q, at_r) <= top) & (maximum(at_q, at_r) > bottom) & _may_cross(move, q, r, slack)) << 8
    chosen |= bits((minimum(at_r, at_p) <= top) & (maximum(at_r, at_p) > bottom) & _may_cross(move, r, p, slack)) << 16
    return chosen


@kernel
def _examine(tree: Tree, scene: Scene, listed: int) -> None:
    """Test the listed triangles in double precision."""
    fill_packet(scene, listed)
    for packet in range((listed + 7) >> 3):
        first = WIDTH * packet
        in_use = (1 << min(listed - first, WIDTH)) - 1
        chosen = _candidates(tree, scene, first) & in_use * 0x01010101
        while chosen:
            bit = first_lane(chosen)
            chosen &= chosen - 1
            _solve(tree, scene, scene.triangles[first + (bit & 7)], bit >> 3)


@inline
def aim_along(scene: Scene, k: int, a0: Vec, b0: Vec, a1: Vec, b1: Vec) -> None:
    """Set probe k to a link that moves from (a0, b0) to (a1, b1), in mm, for `search_along`."""
    arguments = scene.arguments[k]
    arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5] = a0 + b0
    arguments[8], arguments[9], arguments[10], arguments[11], arguments[12], arguments[13] = a1 + b1
    scene.probes[k].when = NEVER


@inline
def _set_outlines(tree: Tree, scene: Scene, k: int) -> None:
    a0, b0, a1, b1 = _move_from(scene, probe_arguments(scene, k, 0), probe_arguments(scene, k, 1))
    a0, b0, a1, b1 = in_tree_units(tree, a0), in_tree_units(tree, b0), in_tree_units(tree, a1), in_tree_units(tree, b1)
    x = _range_of(a0[0], b0[0], a1[0], b1[0])
    y = _range_of(a0[1], b0[1], a1[1], b1[1])
    z = _range_of(a0[2], b0[2], a1[2], b1[2])
    low, high = (x[0], y[0], z[0]), (x[1], y[1], z[1])
    margin = margin_for(low, sub(high, low))
    low, high = sub(low, (margin, margin, margin)), add(high, (margin, margin, margin))
    set_outline(scene, BOX_LOW, k, (*low, *high, margin, 0.0 * margin))
    set_outline(scene, _CORNERS, k, (*a0, *b0, *a1, *b1))


@inline
def _heights(tree: Tree, row: int, move: Move) -> Any:
    """How far each of the four corners of a move is in front of one of a leaf's planes."""
    normal, level = plane_at(tree, row)
    before = dot(normal, move[0]) - level, dot(normal, move[1]) - level
    return *before, dot(normal, move[2]) - level, dot(normal, move[3]) - level


@inline
def _passes_edge(above: Any, outside: Any, margin: Any) -> Any:
    """Whether a move stays clear of an edge's triangle, from its corners' heights above that and outside the edge.

    Seen along the edge, the triangle is a ray. The move is clear if it stays outside, or beyond the line through the
    edge that is parallel to the link. That is the usual case for a whisker that slides over the edge.
    """
    rise, run = above[1] - above[0], outside[1] - outside[0]
    up, out = where(rise > 0.0, 0.0 - run, run), abs(rise)
    before = minimum(up * above[0] + out * outside[0], up * above[1] + out * outside[1])
    after = minimum(up * above[2] + out * outside[2], up * above[3] + out * outside[3])
    nearest = minimum(minimum(outside[0], outside[1]), minimum(outside[2], outside[3]))
    return (minimum(before, after) > 2.0 * margin * (abs(up) + out)) | (nearest > margin)


@inline
def _choose_triangles(tree: Tree, scene: Scene, leaf: int, k: int) -> int:
    """A bit for each triangle of a leaf that neither its box nor its planes separate from the move of probe k."""
    before = outline_vec(scene, _CORNERS, k), outline_vec(scene, _CORNERS + 3, k)
    move = *before, outline_vec(scene, _CORNERS + 6, k), outline_vec(scene, _CORNERS + 9, k)
    margin, above = outline(scene, MARGIN, k), _heights(tree, leaf + PLANE, move)
    bottom, top = _range_of(above[0], above[1], above[2], above[3])
    distances = box_distances(tree, leaf, outline_vec(scene, BOX_LOW, k), outline_vec(scene, BOX_HIGH, k))
    chosen = bits((distances <= 0.0) & (maximum(bottom, 0.0 - top) <= margin))
    for edge in range(3):
        chosen &= ~bits(_passes_edge(above, _heights(tree, leaf + SIDES + 4 * edge, move), margin))
    return chosen


@kernel
def search_along(tree: Tree, scene: Scene, probes: int) -> None:
    """Search along the moves of the first so many probes, which `aim_along` has set.

    Each probe's ``when`` is then the time at which its link first meets the mesh, or `NEVER`. The place, with a normal
    that points back to the side the link came from, is its ``nearby[0]``. The path of the end a is left to the link
    before.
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
                _examine(tree, scene, listed)
                listed = 0
    if listed:
        _examine(tree, scene, listed)
