"""The tree's searches against slow, obvious geometry."""

import numba
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from sim.rod.crossing import NEVER, aim_along, search_along
from sim.rod.proximity import aim_around, clearance_of, search_around
from sim.rod.scene import PROBES, new_scene
from sim.rod.tree import build_tree
from sim.rod.vectors import get

RADIUS = 0.05


@numba.njit
def search(tree, scenes, ends, close, reach):
    """All the searches, of ``(link, a0|b0|a1|b1, axis)`` ends. The places nearby are left in the scene's probes."""
    scene, quick, when = scenes[0], np.empty(len(ends)), np.empty(len(ends))
    for k in range(len(ends)):
        quick[k] = clearance_of(tree, scene, get(ends[k, 0]), get(ends[k, 1]), close)
    for k in range(len(ends)):
        aim_along(scene, k, get(ends[k, 0]), get(ends[k, 1]), get(ends[k, 2]), get(ends[k, 3]))
    search_along(tree, scene, len(ends))
    for k in range(len(ends)):
        when[k] = scene.probes[k].when
        aim_around(scene, k, get(ends[k, 0]), get(ends[k, 1]), RADIUS, close, 2.0, reach)
    search_around(tree, scene, len(ends))
    return quick, when


def query(tree, scene, ends):
    """One link's exact distance, the quick bound on it, and when its move first meets the mesh."""
    bound, when = search(tree, scene, ends[None], 0.0, 0.0)
    search(tree, scene, ends[None], 1e3, 0.0)
    return scene["probes"]["clearance"][0, 0], bound[0], when[0]


def soup(seed, count):
    random = np.random.default_rng(seed)
    sizes = random.choice([0.1, 1, 3], (count, 1, 1))
    return random.uniform(-6, 6, (count, 1, 3)) + sizes * random.normal(size=(count, 3, 3)), random


def pierces(triangles, a, b):
    """For each segment, does it pass through any triangle? By solving for the meeting point."""
    systems = np.broadcast_arrays(*(triangles[:, k] - triangles[:, 0] for k in (1, 2)), (a - b)[:, None])
    weights = np.linalg.solve(np.stack(systems, axis=-1), (a[:, None] - triangles[:, 0])[..., None])[..., 0]
    return ((weights >= 0).all(axis=-1) & (weights[..., :2].sum(axis=-1) <= 1) & (weights[..., 2] <= 1)).any(axis=1)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([1, 8, 9, 70]), st.sampled_from([1.0, 0.01]))
def test_distances_and_crossings_are_those_of_brute_force(seed, count, scale):
    triangles, random = soup(seed, count)
    ends = triangles[0].mean(axis=0) + random.normal(size=(4, 3)) * 1.5
    tree, scene = build_tree(triangles / scale), new_scene(scale, 0)
    exact, bound, when = query(tree, scene, ends)
    if pierces(triangles, ends[:1], ends[1:2])[0]:
        assert exact == bound == 0
        return
    points = np.repeat(np.linspace(ends[0], ends[1], 200), count, axis=0)
    nearest = trimesh.triangles.closest_point(np.tile(triangles, (200, 1, 1)), points)
    sampled = np.linalg.norm(nearest - points, axis=1).min()
    assert sampled - np.linalg.norm(ends[1] - ends[0]) / 398 <= exact <= sampled + 1e-9
    assert 0 < bound <= exact + 1e-9

    if not pierces(triangles, ends[:1], ends[2:3])[0]:  # the path of the first end is another link's concern
        times = np.linspace(0, 1, 1001)
        inside = pierces(triangles, *(np.linspace(ends[k], ends[k + 2], len(times)) for k in (0, 1)))
        assert when == pytest.approx(times[np.argmax(inside)] if inside.any() else NEVER, abs=1.1e-3)


@pytest.mark.parametrize("spacing", ["same", "geometric"])
def test_a_lopsided_mesh_still_gives_a_whole_tree(spacing):
    sizes = np.ones(900) if spacing == "same" else 1.07 ** -np.arange(900)
    triangles = sizes[:, None, None] * np.array([(1, 0, 0), (1.1, 0, 0), (1, 0.1, 0)])
    ends = np.array([(0, 0, 1), (0, 0, 2)] * 2, dtype=float)
    assert query(build_tree(triangles), new_scene(1, 0), ends)[0] == pytest.approx(np.hypot(sizes.min(), 1))


def approaches(triangles, a, b):
    """Each triangle's least distance from a segment that does not pierce it, and the fraction along the segment."""
    span, count = b - a, len(triangles)
    alongs = [np.zeros(count), np.ones(count)]
    for k in range(3):  # the nearest point is an end, or is nearest to a corner, or to the line of an edge
        corner, edge = triangles[:, k], triangles[:, k - 1] - triangles[:, k]
        across = np.cross(edge, np.cross(span, edge))
        alongs += [(corner - a) @ span / (span @ span), ((corner - a) * across).sum(axis=1) / (across @ span)]
    alongs = np.clip(alongs, 0, 1)
    points = a + alongs.reshape(-1, 1) * span
    distances = np.linalg.norm(points - nearest_points(np.tile(triangles, (8, 1, 1)), points), axis=1).reshape(8, -1)
    best = distances.argmin(axis=0), np.arange(count)
    return distances[best], alongs[best]


def nearest_points(triangles, points):
    """Trimesh's tolerances are absolute, so it is given the triangles in micrometres."""
    return trimesh.triangles.closest_point(1e3 * triangles, 1e3 * points) / 1e3


# The mesh's units in mm, and where the soup is in mm. The last is near its origin, but has a triangle a kilometre away.
PLACINGS = [(1.0, 0.0), (1e-9, 0.0), (1e12, 0.0), (1.0, 1e6), (70.0, None)]


def placed_tree(triangles, scale, offset):
    if offset is None:
        return build_tree(np.concatenate([triangles, triangles[:1] + 1e6]) / scale), 0.0
    return build_tree((triangles + offset) / scale), offset


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 16, 17, 300]),
    st.sampled_from([1, 7, 9, PROBES]),
    st.sampled_from(PLACINGS),
    st.sampled_from([0.0, 0.3, 1.0]),
    st.sampled_from([0.0, 1.3]),
)
def test_links_that_are_searched_together_get_the_answers_of_brute_force(seed, count, links, placing, close, reach):
    triangles, random = soup(seed, count)
    triangles[::3, 2] = triangles[::3, 1] + 0.01 * random.normal(size=3)  # slivers
    ends = triangles[random.integers(count, size=links)].mean(axis=1, keepdims=True) + random.normal(size=(links, 4, 3))
    (tree, offset), scene = placed_tree(triangles, *placing), new_scene(placing[0], 0)
    quick, when = search(tree, scene, ends + offset, close, reach)
    for k, (a, b, a_after, b_after) in enumerate(ends):
        probe = scene["probes"][0, k]
        if pierces(triangles, a[None], b[None])[0]:
            assert probe["clearance"] == quick[k] == 0
            continue
        distances, alongs = approaches(triangles, a, b)
        for clearance in (probe["clearance"], quick[k]):
            assert min(distances.min(), close) - 1e-7 <= clearance <= distances.min() + 1e-7

        places = probe["nearby"][: probe["count"]]
        on_link = a + places["along"][:, None] * (b - a)
        np.testing.assert_allclose(
            places["surface"] - offset + places["distance"][:, None] * places["normal"], on_link, atol=1e-7
        )
        for place in places:
            point = np.tile(place["surface"] - offset, (count, 1))
            assert np.linalg.norm(nearest_points(triangles, point) - point, axis=1).min() < 1e-7
            assert place["distance"] >= places["distance"][0] - 1e-9
        for i in np.flatnonzero((distances < close - 1e-7) & (alongs > 0)):
            point = nearest_points(triangles[i : i + 1], (a + alongs[i] * (b - a))[None])[0]
            is_behind_nearest = places["normal"][0] @ (point + offset - places["surface"][0]) <= 2e-3
            assert is_behind_nearest or np.abs(places["distance"] - distances[i]).min() < 1e-7

        if k < 3 and not pierces(triangles, a[None], a_after[None])[0]:
            low, high = ends[k].min(axis=0), ends[k].max(axis=0)
            near = triangles[((triangles.max(axis=1) >= low) & (triangles.min(axis=1) <= high)).all(axis=1)]
            times = np.linspace(0, 1, 201)
            inside = pierces(near, np.linspace(a, a_after, len(times)), np.linspace(b, b_after, len(times)))
            assert when[k] <= (times[np.argmax(inside)] if inside.any() else NEVER)
            if when[k] != NEVER:  # it may be through for less than the time between two samples
                a_then, b_then = a + when[k] * (a_after - a), b + when[k] * (b_after - b)
                assert approaches(near, a_then, b_then)[0].min() < 1e-6


def sheet(side, cells):
    """A square in the plane z = 0, centred on the origin, of twice cells² triangles."""
    steps = np.linspace(-side / 2, side / 2, cells + 1)
    grid = np.stack([*np.meshgrid(steps, steps), np.zeros((cells + 1, cells + 1))], axis=-1)
    halves = [np.stack([grid[:-1, :-1], corner, grid[1:, 1:]], axis=2) for corner in (grid[1:, :-1], grid[:-1, 1:])]
    return np.concatenate(halves).reshape(-1, 3, 3)


@pytest.mark.parametrize(("side", "cells"), [(4.0, 150), (1e6, 1), (1e6, 10)])
def test_rounding_and_full_lists_lose_nothing_on_a_slanted_sheet(side, cells):
    """Thousands of triangles are close to each link, or single precision cannot tell a link's gap from nothing."""
    random = np.random.default_rng(0)
    turn = np.linalg.qr(random.normal(size=(3, 3)))[0]
    ends = random.uniform(-1, 1, (PROBES, 4, 3))
    ends[..., 0] += 0.2 * side
    ends[:, :2, 2] = random.uniform(1e-4, 2e-4, (PROBES, 2))
    ends[:, 2:, 2] = 1e-4
    ends[::2, 3, 2] = -1e-4
    scene = new_scene(1, 0)
    quick, when = search(build_tree(sheet(side, cells) @ turn), scene, ends @ turn, 0.5, 0.0)
    gaps = ends[:, :2, 2].min(axis=1)
    np.testing.assert_allclose([quick, scene["probes"]["clearance"][0]], [gaps, gaps], atol=1e-9)
    np.testing.assert_allclose(when[::2], ends[::2, 1, 2] / (ends[::2, 1, 2] + 1e-4), atol=1e-5)
    assert (when[1::2] == NEVER).all()


def test_an_empty_mesh_is_far_away_and_a_point_is_where_it_is():
    ends = np.array([[(3, 4, 0), (6, 8, 0)] * 2], dtype=float)
    assert search(build_tree(np.empty((0, 3, 3))), new_scene(1, 0), ends, 1.0, 1.0)[0][0] > 1e9
    assert search(build_tree(np.zeros((1, 3, 3))), new_scene(1, 0), ends, 6.0, 1.0)[0][0] == pytest.approx(5)
