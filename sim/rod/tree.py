"""The bounding-volume tree of a mesh: eight boxes to a node and eight triangles to a leaf, one in each lane."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from sim.rod.compiler import entry, inline, kernel
from sim.rod.lanes import WIDTH, bits, load, most
from sim.rod.vectors import Vec, add, cross, dot, get, lower, norm, put, sub, times, upper
from sim.whiskers.array import Floats

NODE_ROWS = 7
"""A node's rows: the low and high corners of each child's box, then the child's first row (inverted for a leaf)."""
CHILD = 6
LEAF_ROWS = 16
"""A leaf's rows: three corners, the unit normal (zero with no area), 1 / length² of each edge, and 1 if in use."""
NORMAL, EDGE_SCALES, IN_USE = 9, 12, 15

FAR = 1e100
_NOWHERE = (FAR, FAR, FAR), (-FAR, -FAR, -FAR)
_BINS = 12
_SEARCHED_DEPTH = 24
STACK = WIDTH * (_SEARCHED_DEPTH + 32)
"""Enough room for the nodes that a search has yet to visit."""


Tree: TypeAlias = Floats
"""``(row, lane)``: the nodes, root first, and then the leaves, in the mesh's own units."""


def build_tree(triangles: Floats) -> Tree:
    """The tree over ``(triangle, corner, axis)`` positions, split by the surface-area heuristic."""
    triangles = np.require(triangles, np.float64, ("C", "W"))  # Numba would compile again for a read-only array
    count = len(triangles)
    items = np.empty((count, 7))
    items[:, :3] = np.minimum(np.minimum(triangles[:, 0], triangles[:, 1]), triangles[:, 2])
    items[:, 3:6] = np.maximum(np.maximum(triangles[:, 0], triangles[:, 1]), triangles[:, 2])
    items[:, 6] = np.arange(count)
    room = count // (WIDTH - 1) + count // WIDTH + 2  # nodes with eight children, and nodes that hold only leaves
    boxes, spans, leaf_spans = np.empty((room * NODE_ROWS, WIDTH)), np.empty((room, 3), int), np.empty((count, 2), int)
    nodes, leaves = _branch(items, boxes, spans, leaf_spans, np.empty(WIDTH + 1, int), np.empty((_BINS, 8)))
    first_leaf = nodes * NODE_ROWS
    tree = _aligned_rows(first_leaf + leaves * LEAF_ROWS)
    tree[:first_leaf] = boxes[:first_leaf]
    children = tree[CHILD:first_leaf:NODE_ROWS]
    children[children < 0] -= first_leaf
    _fill_leaves(triangles, items, leaf_spans[:leaves], tree[first_leaf:])
    return tree


def _aligned_rows(rows: int) -> Floats:
    """Rows of lanes that each fill one cache line."""
    memory = np.empty((rows + 1) * WIDTH)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + rows * WIDTH].reshape(rows, WIDTH)


@inline
def load_vec(rows: Floats, row: int) -> Vec:
    return load(rows, row), load(rows, row + 1), load(rows, row + 2)


@inline
def in_use(tree: Tree, leaf: int) -> int:
    """A bit for each of a leaf's lanes that is not padding."""
    return bits(load(tree, leaf + IN_USE) > 0.0)


@inline
def box_distances(tree: Tree, node: int, low: Vec, high: Vec) -> Any:
    """Squared distances from a box to each child of a node."""
    above, below = sub(load_vec(tree, node), high), sub(low, load_vec(tree, node + 3))
    x, y, z = most(above[0], below[0]), most(above[1], below[1]), most(above[2], below[2])
    apart = most(x, 0.0), most(y, 0.0), most(z, 0.0)
    return dot(apart, apart)


@inline
def lane_vec(rows: Floats, row: int, lane: int) -> Vec:
    return rows[row, lane], rows[row + 1, lane], rows[row + 2, lane]


@inline
def _put_lane(rows: Floats, row: int, lane: int, v: Vec) -> None:
    rows[row, lane], rows[row + 1, lane], rows[row + 2, lane] = v


@inline
def _grown(box: tuple[Vec, Vec], item: Floats) -> tuple[Vec, Vec]:
    return lower(box[0], get(item)), upper(box[1], (item[3], item[4], item[5]))


@inline
def _cost(box: tuple[Vec, Vec], count: float) -> float:
    """Surface area times the leaves needed. Edge lengths count too, since boxes are met by links and not by rays."""
    x, y, z = sub(box[1], box[0])
    return (x * y + y * z + z * x + 0.05 * (x + y + z) ** 2) * np.ceil(count / WIDTH)


@inline
def _bin(item: Floats, axis: int, low: float, per_unit: float) -> int:
    return min(int((item[axis] + item[axis + 3] - low) * per_unit), _BINS - 1)


@kernel
def _split(items: Floats, start: int, stop: int, bins: Floats) -> int:
    """Reorder some items into two compact groups, and return where the second begins."""
    low, high = _NOWHERE
    for i in range(start, stop):
        centre = add(get(items[i]), (items[i, 3], items[i, 4], items[i, 5]))
        low, high = lower(low, centre), upper(high, centre)
    best, best_axis, best_bin = np.inf, -1, 0
    for axis in range(3):
        if high[axis] - low[axis] < 1e-300:
            continue
        for b in range(_BINS):
            put(bins[b], _NOWHERE[0])
            bins[b, 3], bins[b, 4], bins[b, 5], bins[b, 6] = -FAR, -FAR, -FAR, 0.0
        per_unit = _BINS / (high[axis] - low[axis])
        for i in range(start, stop):
            row = bins[_bin(items[i], axis, low[axis], per_unit)]
            box = _grown((get(row), (row[3], row[4], row[5])), items[i])
            put(row, box[0])
            row[3], row[4], row[5] = box[1]
            row[6] += 1
        box, count = _NOWHERE, 0.0
        for b in range(_BINS - 1, 0, -1):
            box, count = _grown(box, bins[b]), count + bins[b, 6]
            bins[b, 7] = _cost(box, count)
        box, count = _NOWHERE, 0.0
        for b in range(1, _BINS):
            box, count = _grown(box, bins[b - 1]), count + bins[b - 1, 6]
            cost = _cost(box, count) + bins[b, 7]
            if cost < best:
                best, best_axis, best_bin = cost, axis, b
    if best_axis < 0:
        return (start + stop) // 2
    per_unit = _BINS / (high[best_axis] - low[best_axis])
    middle = start
    for i in range(start, stop):
        if _bin(items[i], best_axis, low[best_axis], per_unit) < best_bin:
            for k in range(7):
                items[i, k], items[middle, k] = items[middle, k], items[i, k]
            middle += 1
    return middle


@entry
def _branch(items: Floats, boxes: Floats, spans: Any, leaf_spans: Any, cuts: Any, bins: Floats) -> tuple[int, int]:
    """Fill the nodes breadth first. ``spans[node]`` is its first item, the item past its last, and its depth."""
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, len(items), 0
    node, nodes, leaves = 0, 1, 0
    while node < nodes:
        cuts[0], cuts[1], depth = spans[node, 0], spans[node, 1], spans[node, 2]
        parts = 1 if len(items) else 0
        while 0 < parts < WIDTH:
            big = 0
            for part in range(1, parts):
                if cuts[part + 1] - cuts[part] > cuts[big + 1] - cuts[big]:
                    big = part
            start, stop = cuts[big], cuts[big + 1]
            if stop - start <= WIDTH:
                break
            for part in range(parts, big, -1):
                cuts[part + 1] = cuts[part]
            cuts[big + 1] = _split(items, start, stop, bins) if depth < _SEARCHED_DEPTH else (start + stop) // 2
            parts += 1
        for part in range(WIDTH):
            box, child = _NOWHERE, 0
            if part < parts:
                start, stop = cuts[part], cuts[part + 1]
                for i in range(start, stop):
                    box = _grown(box, items[i])
                if stop - start <= WIDTH:
                    leaf_spans[leaves, 0], leaf_spans[leaves, 1] = start, stop
                    child = ~(leaves * LEAF_ROWS)
                    leaves += 1
                else:
                    spans[nodes, 0], spans[nodes, 1], spans[nodes, 2] = start, stop, depth + 1
                    child = nodes * NODE_ROWS
                    nodes += 1
            _put_lane(boxes, node * NODE_ROWS, part, box[0])
            _put_lane(boxes, node * NODE_ROWS + 3, part, box[1])
            boxes[node * NODE_ROWS + CHILD, part] = child
        node += 1
    return nodes, leaves


@entry
def _fill_leaves(triangles: Floats, items: Floats, leaf_spans: Any, leaves: Floats) -> None:
    for leaf in range(len(leaf_spans)):
        start, stop, row = leaf_spans[leaf, 0], leaf_spans[leaf, 1], leaf * LEAF_ROWS
        for lane in range(WIDTH):
            corners = triangles[int(items[min(start + lane, stop - 1), 6])]
            leaves[row + IN_USE, lane] = start + lane < stop
            longest = 0.0
            for k in range(3):
                edge = sub(get(corners[(k + 1) % 3]), get(corners[k]))
                _put_lane(leaves, row + 3 * k, lane, get(corners[k]))
                leaves[row + EDGE_SCALES + k, lane] = 1 / dot(edge, edge) if dot(edge, edge) > 0 else 0.0
                longest = max(longest, dot(edge, edge))
            normal = cross(sub(get(corners[1]), get(corners[0])), sub(get(corners[2]), get(corners[0])))
            has_area = norm(normal) > 1e-9 * longest
            _put_lane(leaves, row + NORMAL, lane, times(1 / norm(normal) if has_area else 0.0, normal))
