from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.spatial.transform import Rotation
from scipy.stats import ks_2samp, kstest

import sim
from sim.objects.mesh import unit_mesh
from sim.sweeps import SweepProtocol, pad_points

PAPER = SweepProtocol()
PAD = pad_points(sim.rat_array())


def cloud(seed, flat=False):
    points = np.random.default_rng(seed).normal(size=(12, 3)) * (30, 8, 0 if flat else 15) + 500
    return unit_mesh(sim.Mesh(points, np.arange(12).reshape(4, 3)))


def placed(mesh, motion):
    pose = motion.object_poses[0]
    return Rotation.from_quat(pose[3:]).apply(mesh.vertices * motion.scale) + pose[:3]


def velocity(motion):
    return np.diff(motion.object_poses[:, :3], axis=0)[0] / motion.duration


def least_clearance(points, heading):
    """By linear programming over all mixtures of the points: how far lateral to a follicle the hull passes."""
    found = []
    for follicle in PAD:
        level = points + np.outer((follicle[1] - points[:, 1]) / heading[1], heading) - follicle
        ones = np.ones((1, len(points)))
        best = linprog(level[:, 0], [level[:, 2], -level[:, 2]], [10, 10], ones, [1])
        found.append(best.fun if best.success else np.inf)
    return min(found)


@pytest.fixture(scope="module")
def draws():
    return [PAPER.draw(0, "chair", "train", group) for group in range(3000)]


def test_rotations_are_uniform_over_all_rotations(draws):
    ours = Rotation.from_quat([latents.rotation for latents in draws])
    assert kstest(ours.magnitude(), lambda angle: (angle - np.sin(angle)) / np.pi).pvalue > 0.01
    # Each entry of a uniform rotation's matrix is uniform on [-1, 1]. Uniform Euler angles fail this.
    for entry in ours.as_matrix().reshape(-1, 9).T:
        assert kstest(entry, "uniform", (-1, 2)).pvalue > 0.001


def test_limited_rotations_are_the_uniform_ones_within_the_limit():
    protocol = replace(PAPER, max_rotation_deg=70, orientation_deg=(10, 20, 30))
    ours = Rotation.from_quat([protocol.draw(i).rotation for i in range(1000)])
    angles = (ours * Rotation.from_rotvec((10, 20, 30), degrees=True).inv()).magnitude()
    reference = Rotation.random(30_000, 0).magnitude()
    assert angles.max() <= np.radians(70)
    assert ks_2samp(angles, reference[reference < np.radians(70)]).pvalue > 0.01


def test_the_other_latents_are_uniform_and_independent(draws):
    values = np.array([(latents.scale, latents.speed, *latents.start) for latents in draws])
    ranges = [(25, 110), (77, 77), (16.996, 20), (9, 8), (-20.12, 20)]
    for column, (low, width) in zip(values.T, ranges, strict=True):
        assert low <= column.min() and column.max() <= low + width
        assert kstest(column, "uniform", (low, width)).pvalue > 0.001
    assert np.abs(np.corrcoef(values.T) - np.eye(5)).max() < 0.06


def test_every_part_of_an_identity_matters_and_nothing_else():
    identities = [
        (0, "a", "train", 1),
        (1, "a", "train", 1),
        (0, "b", "train", 1),
        (0, "a", "val", 1),
        (0, "a", "train", 2),
    ]
    assert len({PAPER.draw(*identity) for identity in identities}) == len(identities)
    assert PAPER.draw("a/1", 1) != PAPER.draw("a", "1/1")
    assert PAPER.draw(*identities[0]) == SweepProtocol().draw(*identities[0])


def test_holding_fixes_the_values_of_figure_2d_and_leaves_the_rest():
    free, held = PAPER.draw(3), PAPER.holding("rotation", "scale").draw(3)
    assert (held.scale, held.speed, held.start) == (75, free.speed, free.start)
    dorsal_rostral_medial = [(0, 0, 1), (0, 1, 0), (-1, 0, 0)]
    np.testing.assert_allclose(Rotation.from_quat(held.rotation).apply(np.eye(3)), dorsal_rostral_medial, atol=1e-12)
    held = PAPER.holding("speed", "position").draw(3)
    assert (held.scale, held.speed, held.start, held.rotation) == (
        free.scale,
        115.5,
        (22.996, 10, -10.12),
        free.rotation,
    )
    with pytest.raises(sim.InputError, match=r"'size'.*rotation, scale"):
        PAPER.holding("size")


@given(st.integers(0, 10**6))
def test_a_group_is_four_turns_at_three_heights(seed):
    mesh, latents = cloud(seed), PAPER.draw(seed)
    heading = np.subtract((22.996, -13.170, -10.120), latents.start)
    heading /= np.linalg.norm(heading)
    group = PAPER.motions(mesh.hull.vertices, PAD, latents)
    assert np.shape(group) == (4, 3)
    for turn, motions in enumerate(group):
        rotation = Rotation.from_euler("z", 90 * turn, degrees=True) * Rotation.from_quat(latents.rotation)
        for height, motion in zip((0, -20, 20), motions, strict=True):
            points = placed(mesh, motion)
            assert np.ptp(rotation.inv().apply(points), axis=0).max() == pytest.approx(latents.scale)
            assert Rotation.from_quat(motion.object_poses[:, 3:]).approx_equal(rotation).all()
            np.testing.assert_allclose(velocity(motion), latents.speed * heading, atol=1e-9)
            lateral, *others = points[np.argmax(points @ heading)] - latents.start
            assert lateral > -1e-9
            np.testing.assert_allclose(others, (0, height), atol=1e-9)


@pytest.mark.parametrize("flat", [False, True])
def test_the_hull_is_shifted_just_enough_to_clear_the_pad(flat):
    shifted = []
    for seed in range(4):
        mesh, latents = cloud(seed, flat), PAPER.draw(seed)
        for motion in PAPER.motions(mesh.hull.vertices, PAD, latents)[seed]:
            points, heading = placed(mesh, motion), velocity(motion)
            shifted.append(points[np.argmax(points @ heading), 0] > latents.start[0] + 1e-9)
            clearance = least_clearance(points, heading)
            assert clearance == pytest.approx(5, abs=1e-6) if shifted[-1] else clearance > 5 - 1e-6
    assert any(shifted) and not all(shifted)


@pytest.mark.parametrize("corners", [[(0, 0, 0), (1, 0, 0), (0, 1, 0)], [(0, 0, 0), (0, 1, 0), (0, 0, 1)]])
def test_a_triangle_seen_exactly_edge_on_clears_the_pad(corners):
    protocol = replace(PAPER.holding("position", "scale"), max_rotation_deg=0, clearance_mm=25)
    mesh = unit_mesh(sim.Mesh(corners, [(0, 1, 2)]))
    for motion, *_ in protocol.motions(mesh.hull.vertices, PAD, protocol.draw(0)):
        assert least_clearance(placed(mesh, motion), velocity(motion)) > 25 - 1e-6


@pytest.mark.parametrize(
    "option",
    [
        {"scale_mm": (135, 25)},
        {"scale_mm": 75},
        {"speed_mm_s": (0, 100)},
        {"speed_mm_s": ("fast", "faster")},
        {"duration": -1},
        {"rate": 0},
        {"rate": 110.5},
        {"rate": float("nan")},
        {"rate": 1e9},
        {"heights_mm": ()},
        {"turns": 0},
        {"turns": 2.5},
        {"max_rotation_deg": 360},
        {"start_box_mm": (-1, 0, 0)},
        {"aim_mm": (20, 13, 0)},
        {"clearance_mm": None},
    ],
)
def test_impossible_settings_are_named(option):
    with pytest.raises(sim.InputError, match=next(iter(option))):
        SweepProtocol(**option)


def test_a_sweep_that_is_too_long_is_refused_for_its_number_of_samples():
    with pytest.raises(sim.InputError, match=r"duration of 7200 s .* 792,000 samples.* to 909\.091 s"):
        SweepProtocol(duration=7200)
