"""What whiskers feel of surfaces, on the rod engine."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import sim
from benchmarks.scenes import FORCE, MOMENT, amplitudes, correlations, errors, run_scenes, sample_scenes
from sim import Mesh, Motion, RodEngine
from sim.motion import STILL
from sim.objects.generators import generate
from sim.objects.solids import box, joined, lathe
from sim.rod import state
from sim.rod.timeline import UNSOLVED, run_whiskers
from tests.sim.rigs import correlation, difference, rat, sheet, shifts, straight

TOP_SPEED = Motion.linear((0, -154, 0), 1.0)


def run(mesh, motion=TOP_SPEED, mechanics=None, samples=110, **options):
    engine = RodEngine(**options)
    return engine.run(engine.prepare(mesh), mechanics or rat(), motion, samples, shapes=True)


def placed(kind, medial_edge=14):
    mesh = generate(kind, 1)
    vertices = Rotation.from_rotvec((0.4, 0.9, 0.3)).apply(mesh.vertices - mesh.bounds.mean(axis=0))
    vertices *= 60 / mesh.extents.max()
    return Mesh(vertices - (vertices[:, 0].min() - medial_edge, vertices[:, 1].min() - 10, 10), mesh.faces)


def links_through(trace, mesh, motion):
    """How many times a link ends a sample through a triangle, by an independent library's barycentric coordinates."""
    shift = np.linspace(*motion.object_poses[:, :3], len(trace.nodes) + 1)[1:, None, None]
    nodes = (trace.nodes - shift)[trace.touching]
    starts, ends = nodes[:, :-1].reshape(-1, 3), nodes[:, 1:].reshape(-1, 3)
    triangles = mesh.vertices[mesh.faces]
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    before, after = (points @ normals.T - np.sum(normals * triangles[:, 0], axis=1) for points in (starts, ends))
    link, face = np.nonzero(before * after < 0)
    share = before[link, face] / (before - after)[link, face]
    points = starts[link] + share[:, None] * (ends - starts)[link]
    return int((trimesh.triangles.points_to_barycentric(triangles[face], points) >= 0).all(axis=1).sum())


@pytest.mark.parametrize("friction", [0, 0.1, 0.25, 0.6])
def test_a_whisker_sliding_on_a_plane_feels_the_set_friction(friction):
    floor = Mesh([(-300, -300, 0), (300, -300, 0), (0, 300, 0)], [(0, 1, 2)])
    press_and_slide = shifts((0, 0.2, 1), [(0, 0, -36), (0, -10, -28), (0, -90, -28)])
    force = run(floor, press_and_slide, rat("D2"), friction=friction).signals[-20:, 0, 0, 0]
    assert (force[:, 2] > 1e-3).all()
    assert force[:, 1] / force[:, 2] == pytest.approx(-friction, abs=0.002)
    assert force[:, 0] / force[:, 2] == pytest.approx(0, abs=0.002)


@pytest.mark.parametrize("friction", [0, 0.5])
def test_energy_never_grows_once_the_object_has_stopped(friction):
    """An undamped whisker is struck, and then bounces on the block that struck it."""
    mechanics = straight(damping_ratio=0)
    chain, steps = mechanics.chains[0], 2000
    strike = shifts((0, 0.002, 0.1), [(0, 0, 0), (0, -1.2, 0), (0, -1.2, 0)])
    trace = run(joined(box((4, 2, 4), (12, 1.2, 0))), strike, mechanics, steps, friction=friction)
    nodes = trace.nodes[:, 0]
    angles = np.arctan2(*np.diff(nodes, axis=1).T[1::-1]).T
    centres = nodes[:, :-1] + chain.centre[:, None] * np.diff(nodes, axis=1)
    bends = np.diff(angles, axis=1, prepend=0)
    elastic = (bends[1:] * bends[:-1]) @ chain.stiffness / 2  # midway between samples, like the velocities
    moving = (np.diff(centres, axis=0) ** 2).sum(axis=2) @ chain.mass + np.diff(angles, axis=0) ** 2 @ chain.inertia
    energy = (elastic + moving * (steps / 0.1) ** 2 / 2)[45:]
    touching = trace.touching[46:, 0]
    assert np.count_nonzero(np.diff(touching)) >= 4
    flights = np.split(energy, 1 + np.flatnonzero(np.diff(touching)))[int(touching[0]) :: 2]
    means = np.array([flight.mean() for flight in flights if len(flight) > 20])  # a contact's spring holds some too
    assert len(means) >= 3 and means[-1] < 0.9 * energy[0]
    assert np.diff(means).max() < 1e-3 * energy[0]


def test_an_untouched_whisker_reads_exactly_zero():
    trace = run(placed("chair", medial_edge=22))
    touched = trace.touching.any(axis=0)
    assert 3 < touched.sum() < 28
    assert not trace.signals[:, ~touched].any()
    assert not trace.signals[np.cumsum(trace.touching, axis=0) == 0].any()
    near_miss = joined(box((40, 4, 4), (22, 0, 2.07)))
    assert not run(near_miss, Motion.linear((0, 100, 0), 0.1, (0, -5, 0)), straight()).signals.any()


def test_a_link_that_a_whisker_lacks_reads_zero():
    signals = run(joined(box((4, 4, 4), (5, 5, 0))), mechanics=straight(4)).signals
    assert signals[:, 0, 1].any()
    assert not signals[:, 0, 2].any()


@pytest.mark.parametrize("kind", ["mug", "chair"])
def test_mirroring_array_and_scene_mirrors_the_signals(kind):
    mesh, left = placed(kind), sim.rat_array().mirrored()
    mirrored = sim.simulate(Mesh(mesh.vertices * (-1, 1, 1), mesh.faces), array=left)
    assert difference(mirrored * [(-1, 1, 1), (1, -1, -1)], sim.simulate(mesh)) < 1e-4


def upright_rod(diameter, hollow):
    vertices, faces = lathe(diameter / 2, (-70, 30), sides=12, capped=not hollow)
    return Mesh(vertices + np.array((22 + diameter / 2, 10, 0)), faces)


@pytest.mark.parametrize(
    ("thin", "solid"),
    [
        (sheet(), joined(box((40, 0.3, 80), (40, 10.15, -20)))),
        (upright_rod(0.5, hollow=True), joined(box((0.5, 0.5, 100), (22.25, 10, -20)))),
    ],
    ids=["sheet", "rod"],
)
def test_thin_things_stop_whiskers_at_top_speed_as_solid_ones_do(thin, solid):
    trace, expected = run(thin), run(solid)
    moments, solid_moments = trace.signals[:, :, 0, 1], expected.signals[:, :, 0, 1]
    assert correlation(moments, solid_moments) > 0.98
    # A touch of five samples changes by a fifth if it ends one early, so single whiskers are compared at finer steps.
    sizes = [np.linalg.norm(run(mesh, refine=8).signals[:, :, 0, 1], axis=(0, 2)) for mesh in (thin, solid)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.15, abs=0.05)
    assert np.linalg.norm(moments) == pytest.approx(np.linalg.norm(solid_moments), rel=0.05)
    assert links_through(trace, thin, TOP_SPEED) == 0


def test_a_wire_with_no_area_is_felt():
    wire = Mesh([(22, 10, -70), (22, 10, 0), (22, 10, 30), (99, 0, 0), (99, 1, 0), (99, 0, 1)], [(0, 1, 2), (3, 4, 5)])
    assert correlation(run(wire).signals, run(upright_rod(0.02, hollow=False)).signals) > 0.99


def test_a_whisker_reaches_into_a_cup():
    vertices, faces = lathe((0, 4, 4), (25, 25, 10), sides=32, capped=False)  # open towards the whisker
    cup = Mesh(vertices[:, [2, 0, 1]], faces)
    over_and_aside = shifts((0, 0.5, 0.8, 1), [(15, 0, 0), (0, 0, 0), (0, -5, 0), (0, -5, 0)])
    trace = run(cup, over_and_aside, straight())
    assert not trace.signals[:55].any()
    assert trace.contacts[-1, 0] == pytest.approx((10, -1, 0), abs=0.1)  # the rim, from inside
    assert trace.signals[-1, 0, 0, 0, 1] < 0


@pytest.mark.parametrize("kind", ["mug", "chair", "airplane"])
def test_only_the_surface_matters_and_nothing_passes_through_it(kind):
    mesh = placed(kind)
    trace = run(mesh)
    assert trace.touching.sum() > 50
    assert links_through(trace, mesh, TOP_SPEED) == 0
    doubled = Mesh(mesh.vertices, np.vstack([mesh.faces[:, ::-1], mesh.faces[::-1]]))
    np.testing.assert_array_equal(run(doubled).signals, trace.signals)
    divided = Mesh(*trimesh.remesh.subdivide(*trimesh.remesh.subdivide(mesh.vertices, mesh.faces)))
    assert difference(run(divided).signals, trace.signals) < difference(trace.signals, run(mesh, refine=16).signals)


def test_one_tree_serves_every_pose_and_scale():
    mesh, turn = placed("mug"), Rotation.from_rotvec((1, 2, -0.5))
    small = Mesh(turn.inv().apply(mesh.vertices - (7, 8, 9)) / 1e4, mesh.faces)
    motion = Motion.linear((0, -154, 0), 1.0, (7, 8, 9), -turn.as_quat(), 1e4)
    signals = run(mesh).signals
    assert difference(run(small, motion).signals, signals) < difference(signals, run(mesh, refine=16).signals) / 2


def test_moving_the_head_equals_moving_the_object():
    """The head speeds up gently and then holds its speed, so inertia has long stopped mattering at first touch."""
    times = np.linspace(0, 1, 111)
    travel = np.outer(np.cumsum(np.minimum(times / 0.1, 1)), (0, 1, 0))
    moving_object = shifts(times, -travel)
    follicles = np.repeat(shifts(times, travel).object_poses[:, None], 31, axis=1)
    moving_head = replace(moving_object, object_poses=np.tile(STILL, (111, 1)), follicle_poses=follicles)
    head, body = (run(placed("box"), motion).signals[30:] for motion in (moving_head, moving_object))
    assert difference(head, body) < 0.02


def test_the_default_step_agrees_with_one_16_times_finer():
    scenes = sample_scenes(None, 12, sweeps=2)
    default, fine = (run_scenes(RodEngine(refine=refine), rat(), scenes)[0] for refine in (1, 16))
    for kind in (MOMENT, FORCE):
        assert np.median(correlations(default, fine, kind)) > 0.98
        assert np.median(errors(default, fine, kind)) < 0.15 and np.median(errors(default, fine, kind, order=1)) < 0.7
        assert np.median(amplitudes(default, fine, kind)) == pytest.approx(1, abs=0.03)


def test_a_whisker_that_fails_starts_over_with_finer_steps_and_the_others_go_on(monkeypatch):
    mechanics, calls = rat("B1", "C2", "D2"), []
    coarse = run(sheet(), mechanics=mechanics)
    with monkeypatch.context() as patch:
        patch.setattr("sim.rod.state._CONTACT_STIFFNESS", 8 * state._CONTACT_STIFFNESS)
        fine = run(sheet(), mechanics=replace(mechanics), refine=2)

    def failing_once(*arguments):
        calls.append(arguments[-2:])
        if len(calls) > 1:
            return run_whiskers(*arguments)
        run_whiskers(*arguments[:-1], 2)
        return UNSOLVED, 1, 0.5

    monkeypatch.setattr("sim.rod.engine.run_whiskers", failing_once)
    trace = run(sheet(), mechanics=mechanics)
    assert trace.touching.any(axis=0).all()
    for w, expected in enumerate((coarse, fine, coarse)):
        for field in ("signals", "touching", "nodes", "contacts"):
            np.testing.assert_array_equal(getattr(trace, field)[:, w], getattr(expected, field)[:, w])


def test_trimming_the_other_whiskers_changes_nothing():
    whole, alone = sim.rat_array(), sim.rat_array(whiskers=["C4"])
    pole = sim.pole().placed(alone.base[0] + (8, 3, 0))
    signals = [sim.whisk(pole, duration=0.25, rate=110, array=a, approach="right").signals for a in (whole, alone)]
    np.testing.assert_array_equal(signals[0][:, whole.find("C4")], signals[1])


def test_a_crushed_whisker_is_an_error_and_not_a_signal():
    """A plate comes down end-on on a whisker of one link, which can neither bend away nor shorten."""
    plate = Mesh([(3, -9, -9), (3, 9, -9), (3, 0, 9)], [(0, 1, 2)])
    with pytest.raises(sim.SimulationError, match="whisker W"):
        run(plate, Motion.linear((-10, 0, 0), 0.25), straight(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"velocity": (0, np.nan, 0)}, "velocity"),
        ({"velocity": (0, -1e12, 0)}, "steps"),
        ({"duration": 0}, "duration"),
        ({"rate": 1e12}, "steps"),
        ({"mechanics": rat("C2"), "array": sim.rat_array()}, "not for the whiskers"),
    ],
)
def test_impossible_runs_are_refused(options, message):
    with pytest.raises(sim.InputError, match=message):
        sim.simulate(sheet(), **options)
