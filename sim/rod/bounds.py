"""The first part of every search: ruling out nodes and triangles, sixteen at a time, by bounds in single precision.

Everything here is in tree units. Each bound has a margin for its rounding, so it can keep a triangle that need not be
examined but never rules out one that must be.
"""

from __future__ import annotations

import math
from typing import Any

from sim.rod.compiler import inline, kernel
from sim.rod.lanes import (
    append_lanes,
    bits,
    first_lane,
    lane,
    load_columns,
    load_singles,
    lower_row,
    maximum,
    minimum,
    replaced,
    singles,
    smallest,
    store,
    store_as_singles,
    where,
)
from sim.rod.scene import PROBES, WAVE, Scene
from sim.rod.tree import (
    HIGH,
    LOW,
    PLANE,
    ROOT,
    ROOT_SLOT,
    SIDES,
    Tree,
    first_slot,
    in_tree_units,
    kinds_of,
    row_in,
    tree_units,
    triangle_from,
)
from sim.rod.vectors import Vec, add, dot, plus, sub, times

BEYOND = 1e30
"""A squared distance past all that matter, which single precision can still hold."""

# The rows of a scene's ``outlines`` that every search has: a box around the link, the margin for rounding, and the
# squared distance from that box within which nodes and leaves are opened. The rest are each search's own.
BOX_LOW, BOX_HIGH, MARGIN, REACH, OWN_ROWS = 0, 3, 6, 7, 8

# As a share of the largest numbers in a bound. That is 16 times the rounding of one operation, and a bound has 8.
_ROUNDING = 1e-6

_PRUNING = 0.4
"""A search for the clearance alone opens a box only if it is within this share of the least squared distance so far.

That lowers the bound by at most 37%, and far fewer leaves are opened.
"""


@inline
def probe_of(item: int) -> int:
    return item >> 32 & PROBES - 1


@inline
def row_of(tree: Tree, item: int) -> int:
    return row_in(tree, item & 0xFFFFFFFF)


@inline
def first_child(node: int, probe: int) -> int:
    """The item of the first child of a node or leaf. The others follow it."""
    return probe << 32 | first_slot(node)


@inline
def margin_for(point: Vec, size: Vec) -> Any:
    """The most that rounding can change a bound for something that is within ``size`` of a point."""
    return _ROUNDING * (1.0 + abs(point[0]) + abs(point[1]) + abs(point[2]) + size[0] + size[1] + size[2])


@inline
def probe_arguments(scene: Scene, k: int, row: int) -> Any:
    """One of the two rows of arguments, of eight probes from number k on, with a probe in each lane."""
    return load_columns(scene.arguments, (0, 2, 4, 6, 8, 10, 12, 14), 2 * k + row)


@inline
def set_outline(scene: Scene, row: int, k: int, values: Any) -> None:
    """Set some rows of the outlines of eight probes, from number k on."""
    for j in range(len(values)):
        store_as_singles(scene.outlines, (row + j) * PROBES + k, values[j])


@inline
def outline(scene: Scene, row: int, k: int) -> Any:
    """One number of a probe's outline, in all lanes."""
    return singles(scene.outlines[row, k])


@inline
def outline_vec(scene: Scene, row: int, k: int) -> Vec:
    return outline(scene, row, k), outline(scene, row + 1, k), outline(scene, row + 2, k)


@inline
def _load_vec(tree: Tree, row: int) -> Vec:
    return load_singles(tree, row), load_singles(tree, row + 1), load_singles(tree, row + 2)


@inline
def plane_at(tree: Tree, row: int) -> tuple[Vec, Any]:
    """The normals and levels of one of a leaf's planes."""
    return _load_vec(tree, row), load_singles(tree, row + 3)


@inline
def box_distances(tree: Tree, node: int, low: Vec, high: Vec) -> Any:
    """Squared distances from a box to that of each child of a node or leaf."""
    above, below = sub(_load_vec(tree, node + LOW), high), sub(low, _load_vec(tree, node + HIGH))
    x, y, z = maximum(above[0], below[0]), maximum(above[1], below[1]), maximum(above[2], below[2])
    apart = maximum(x, 0.0), maximum(y, 0.0), maximum(z, 0.0)
    return dot(apart, apart)


@inline
def link_outline(tree: Tree, a: Vec, b: Vec) -> tuple[Vec, Vec, Vec, Vec, Any]:
    """A link in the mesh's units as the bounds take it: its box, its middle, half its span, and the margin."""
    span = sub(b, a)
    middle, half = in_tree_units(tree, plus(a, 0.5, span)), times(0.5 * tree_units(tree), span)
    size = abs(half[0]), abs(half[1]), abs(half[2])
    margin = margin_for(middle, size)
    size = add(size, (margin, margin, margin))
    return sub(middle, size), add(middle, size), middle, half, margin


@inline
def _outside(tree: Tree, row: int, middle: Vec, half: Vec) -> Any:
    """How far the whole of a link is in front of some planes."""
    normal, level = plane_at(tree, row)
    return dot(normal, middle) - level - abs(dot(normal, half))


@inline
def triangle_bounds(tree: Tree, leaf: int, link: tuple[Vec, Vec, Vec, Vec, Any]) -> Any:
    """Lower bounds on the squared distances from a `link_outline` to a leaf's triangles.

    The link's height above a triangle and its distance outside an edge are at right angles, so they add as squares.
    That is tight for long, thin and slanted triangles. The box is the tighter bound beyond a sharp corner.
    """
    low, high, middle, half, margin = link
    normal, level = plane_at(tree, leaf + PLANE)
    height = maximum(abs(dot(normal, middle) - level) - abs(dot(normal, half)) - margin, 0.0)
    aside = maximum(_outside(tree, leaf + SIDES, middle, half), _outside(tree, leaf + SIDES + 4, middle, half))
    aside = maximum(maximum(aside, _outside(tree, leaf + SIDES + 8, middle, half)) - margin, 0.0)
    return maximum(height * height + aside * aside, box_distances(tree, leaf, low, high))


@inline
def start_at_root(scene: Scene, probes: int) -> None:
    for k in range(probes):
        scene.nodes[k] = k << 32 | ROOT_SLOT
        store(scene.probes[k].skipped, 0, singles(BEYOND))


@kernel
def gather_leaves(tree: Tree, scene: Scene, waiting: int) -> tuple[int, int]:
    """Open the ``waiting`` nodes and those below them, until none is left or enough leaves are listed for now.

    Returns how many nodes are still waiting, and how many leaves are listed.

    The lists grow in loops of their own, here and in every search. Where an item goes depends on the tests of all those
    before it, and the processor would hold up the next test's loads until it knew.
    """
    listed = 0
    while waiting and listed < WAVE:
        wave = min(waiting, WAVE)
        waiting -= wave
        for j in range(wave):
            item = scene.nodes[waiting + j]
            node, k = row_of(tree, item), probe_of(item)
            distances = box_distances(tree, node, outline_vec(scene, BOX_LOW, k), outline_vec(scene, BOX_HIGH, k))
            near = distances <= outline(scene, REACH, k)
            lower_row(scene.probes[k].skipped, 0, where(near, BEYOND, distances))
            nodes, leaves = kinds_of(tree, node)
            opened = scene.opened[j]
            opened[0], opened[1], opened[2] = first_child(node, k), bits(near) & nodes, bits(near) & leaves
        for j in range(wave):
            first, nodes, leaves = scene.opened[j, 0], scene.opened[j, 1], scene.opened[j, 2]
            waiting = append_lanes(scene.nodes, waiting, first, nodes)
            listed = append_lanes(scene.leaves, listed, first, leaves)
    return waiting, listed


@inline
def fill_packet(scene: Scene, listed: int) -> None:
    """Repeat the last of the listed triangles, so that every packet of eight is full."""
    last = scene.triangles[listed - 1]
    for j in range(8):
        scene.triangles[listed + j] = last


@inline
def packet_items(scene: Scene, j: int) -> Any:
    """Eight of the listed triangles, from number j on."""
    x = scene.triangles
    return x[j], x[j + 1], x[j + 2], x[j + 3], x[j + 4], x[j + 5], x[j + 6], x[j + 7]


@inline
def probe_rows(items: Any, rows_each: int) -> Any:
    """Where the probes of eight items begin, in an array that has so many rows for each probe."""
    s, t, u, v, w, x, y, z = items
    first = probe_of(s) * rows_each, probe_of(t) * rows_each, probe_of(u) * rows_each, probe_of(v) * rows_each
    return first + (probe_of(w) * rows_each, probe_of(x) * rows_each, probe_of(y) * rows_each, probe_of(z) * rows_each)  # noqa: RUF005


@inline
def packet_triangles(tree: Tree, items: Any) -> tuple[tuple[Vec, Vec, Vec], Vec, Vec]:
    """The triangles of eight items in double precision, one in each lane, as `triangle_from` gives them."""
    s, t, u, v, w, x, y, z = items
    rows = row_of(tree, s), row_of(tree, t), row_of(tree, u), row_of(tree, v)
    all_rows = (*rows, row_of(tree, w), row_of(tree, x), row_of(tree, y), row_of(tree, z))
    return triangle_from(load_columns(tree, all_rows, 0), load_columns(tree, all_rows, 1))


@kernel
def bound_distance(tree: Tree, scene: Scene, a: Vec, b: Vec) -> float:
    """A lower bound in mm on a link's distance from the mesh, from the bounds alone, nearest box first."""
    link = link_outline(tree, times(scene.per_mm, a), times(scene.per_mm, b))
    low, high = link[0], link[1]
    reach = bound = singles(BEYOND)
    depth, node, distances = 0, ROOT, box_distances(tree, ROOT, low, high)
    while True:
        nodes, leaves = kinds_of(tree, node)
        if not bits(distances < reach) & (nodes | leaves):
            bound = minimum(bound, distances)
            if not depth:
                return math.sqrt(lane(smallest(bound), 0)) * scene.scale / tree_units(tree)
            depth -= 1
            node, distances = scene.stack[depth], load_singles(scene.stack_distances, depth)
            continue
        i = first_lane(bits(distances <= smallest(distances)))
        distances, child = replaced(distances, 1 << i, math.inf), row_in(tree, first_slot(node) + i)
        if leaves >> i & 1:
            bound = minimum(bound, triangle_bounds(tree, child, link))
            reach = _PRUNING * smallest(bound)
        elif nodes >> i & 1:
            scene.stack[depth] = node
            store(scene.stack_distances, depth, distances)
            depth += 1
            node, distances = child, box_distances(tree, child, low, high)
