"""An engine that is advanced in stretches gives what one run gives."""

import pickle
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from benchmarks.scenes import sample_scenes
from sim import Motion, Trace
from sim.bullet.whisker import WhiskerRun
from sim.objects.generators import generate
from sim.objects.solids import box, joined
from sim.rod.engine import RodState
from sim.rod.state import _CONTACT_STIFFNESS
from sim.rod.timeline import UNSOLVED
from tests.sim.rigs import FAR, peg, rat, shifts, straight
from tests.sim.test_both_engines import tumbling, whisking

pytestmark = pytest.mark.usefixtures("own_cache")

TWO_TAPS = shifts((0, 0.04, 0.08, 0.25, 0.29, 0.33, 0.4), [(0, y, 0) for y in (3, -1, 3, 3, -1, 3, 3)])
SCENES = [
    pytest.param(generate("mug", 0), rat("C2"), tumbling(), id="a tumbling mug"),
    pytest.param(joined(box((4, 4, 60), (22, 0, -10))), rat("C2", "C1"), whisking(2), id="whisking at a post"),
    pytest.param(peg(8, 0.2), straight(10), TWO_TAPS, id="sleeping and waking"),
]


@pytest.fixture(params=["RodEngine", "BulletEngine"])
def engine(request):
    return getattr(sim, request.param)()


def in_stretches(engine, body, mechanics, motion, samples, sizes=(1,), plan=None):
    state, traces, interval = engine.start(body, mechanics, plan or motion), [], motion.duration / samples
    for size in cycle(sizes):
        first, stop = state.samples, min(state.samples + size, samples)
        if first == samples:
            return traces
        traces.append(engine.advance(state, motion.between(first * interval, stop * interval), stop - first, True))


def assert_same(trace, expected):
    assert expected.touching.any()
    for name in ("signals", "touching", "nodes", "contacts"):
        np.testing.assert_array_equal(getattr(trace, name), getattr(expected, name))


@pytest.mark.parametrize(("mesh", "mechanics", "motion"), SCENES)
def test_stretches_give_what_a_run_gives(engine, mesh, mechanics, motion):
    body = engine.prepare(mesh)
    expected = engine.run(body, mechanics, motion, 50, True)
    if motion is TWO_TAPS:
        assert expected.touching[:10].any() and not expected.signals[28].any() and expected.touching[30:].any()
    for sizes in (1,), (3, 1, 7):
        assert_same(Trace.join(in_stretches(engine, body, mechanics, motion, 50, sizes)), expected)


def test_sweeps_of_real_meshes_are_the_same_to_the_bit(real_data):
    """Close is not enough: about one sweep in a hundred amplifies a rounding error past a millionth of its peak."""
    engine, touched = sim.RodEngine(), 0
    for scene in sample_scenes(real_data / "meshes" / "as_found", 10, sweeps=6):
        body = engine.prepare(scene.mesh)
        for motion in scene.motions:
            try:
                expected = engine.run(body, rat(), motion, 110)
            except sim.SimulationError as error:  # a trapped whisker, which must fail alike after the same retries
                with pytest.raises(sim.SimulationError) as caught:
                    in_stretches(engine, body, rat(error.whisker), motion, 110)
                assert caught.value.time == error.time
                continue
            trace = Trace.join(in_stretches(engine, body, rat(), motion, 110))
            np.testing.assert_array_equal(trace.signals, expected.signals)
            touched += expected.touching.any()
    assert touched > 40


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    sizes=st.lists(st.integers(1, 30), min_size=1, max_size=6),
    samples=st.integers(7, 90),
    scene=st.sampled_from(range(len(SCENES))),
)
def test_it_makes_no_difference_where_a_motion_is_cut(sizes, samples, scene):
    engine, (mesh, mechanics, motion) = sim.RodEngine(), SCENES[scene].values
    body = engine.prepare(mesh)
    traces = in_stretches(engine, body, mechanics, motion, samples, sizes)
    assert_same(Trace.join(traces), engine.run(body, mechanics, motion, samples, True))


def test_stretches_that_are_made_by_hand_follow_the_plan_too():
    engine, mechanics, motion = sim.RodEngine(), rat("C2"), Motion.linear((0, -100, 0), 0.5)
    body = engine.prepare(sim.pole().placed((20, 5, 0)))
    state = engine.start(body, mechanics, motion)
    traces = [
        engine.advance(state, Motion.linear((0, -100, 0), 1 / 110, state.object_pose[:3]), 1, True) for _ in range(55)
    ]
    assert_same(Trace.join(traces), engine.run(body, mechanics, motion, 55, True))


def test_a_motion_that_is_changed_in_place_is_followed_and_not_the_plan(engine):
    body, mechanics = engine.prepare(peg(8, 0.2)), straight(10)
    motion = shifts((0, 0.05, 0.1, 0.15), [(0, y, 0) for y in (3, -0.5, -0.5, -0.5)])
    state = engine.start(body, mechanics, motion)
    traces = [engine.advance(state, motion.between(0, 0.1), 10)]
    motion.object_poses[-1, 1] = -1
    traces += [engine.advance(state, motion.between(k / 100, (k + 1) / 100), 1) for k in range(10, 15)]
    expected = engine.run(body, mechanics, motion, 15).signals
    assert not state.follows_plan
    assert np.abs(Trace.join(traces).signals - expected).max() < 1e-4 * np.abs(expected).max()


def test_a_follicle_may_begin_to_move_unplanned(engine):
    body, mechanics = engine.prepare(peg(8, 0.2)), straight(10)
    half_turns = np.radians([0, 0, 5, 5]) / 2
    follicles = np.array([[(0, 0, 0, 0, 0, np.sin(half), np.cos(half))] for half in half_turns])
    still = shifts((0, 0.05, 0.1, 0.15), [(0, 0, 0)] * 4)
    motion = Motion(still.times, still.object_poses, follicle_poses=follicles)
    state = engine.start(body, mechanics, still)
    traces = [engine.advance(state, still.between(0, 0.05), 5)]
    traces += [engine.advance(state, motion.between(k / 100, (k + 1) / 100), 1) for k in range(5, 15)]
    trace, expected = Trace.join(traces), engine.run(body, mechanics, motion, 15)
    assert not expected.touching[:6].any() and expected.touching[-1].all()
    np.testing.assert_array_equal(trace.touching, expected.touching)
    assert np.abs(trace.signals - expected.signals).max() < 1e-3 * np.abs(expected.signals).max()
    restarts = [k for k, part in enumerate(traces) if part.revisions]
    assert restarts == ([1] if isinstance(engine, sim.BulletEngine) else [])


@pytest.mark.parametrize("planned", [True, False])
def test_a_retry_in_a_later_stretch_gives_what_a_run_with_finer_steps_gives(engine, monkeypatch, planned):
    body, mechanics = engine.prepare(peg(8, 0.2)), straight(10)
    with monkeypatch.context() as patch:  # the rod engine also hardens its contacts for a retry
        patch.setattr("sim.rod.state._CONTACT_STIFFNESS", 8 * _CONTACT_STIFFNESS)
        expected = type(engine)(refine=2).run(body, straight(10), TWO_TAPS, 50, True)
    solve, record = RodState.solve, WhiskerRun.record

    def rod_fails(state, *arguments):
        outcome = solve(state, *arguments)
        return (UNSOLVED, 0, 0.0) if state.samples == 35 and state.progress["finer"][0] == 1 else outcome

    def bullet_fails(run, *arguments):
        record(run, *arguments)
        if not failed and run.time > 0.285:
            failed.append(True)
            raise sim.SimulationError("planted")

    failed = []
    monkeypatch.setattr(RodState, "solve", rod_fails)
    monkeypatch.setattr(WhiskerRun, "record", bullet_fails)
    plan = TWO_TAPS if planned else TWO_TAPS.between(0, 0.16)
    traces = in_stretches(engine, body, mechanics, TWO_TAPS, 50, plan=plan)
    assert [k for k, trace in enumerate(traces) if trace.revisions] == [35]
    trace = Trace.join(traces)
    if planned:
        assert_same(trace, expected)
    peaks = np.abs(expected.signals).max(axis=(0, 1, 2, 4), keepdims=True)
    assert (np.abs(trace.signals - expected.signals) / peaks).max() < 1e-6


def test_a_motion_faster_than_the_plan_wakes_a_sleeping_whisker(engine):
    body, mechanics = engine.prepare(peg(8, 0.2)), straight(10)
    still, press = shifts((0, 0.05), [(0, 3, 0)] * 2), shifts((0, 0.05, 0.2), [(0, y, 0) for y in (3, -0.5, -0.5)])
    state = engine.start(body, mechanics, still)
    assert not engine.advance(state, still, 5).signals.any()
    moment = engine.advance(state, press, 20).signals[-1, 0, 0, 1, 2]
    assert moment == pytest.approx(engine.run(body, mechanics, press, 20).signals[-1, 0, 0, 1, 2], rel=0.01)
    assert moment < 0


def test_bad_input_leaves_the_state_usable(engine):
    motion = Motion.linear((0, -10, 0), 1.0)
    state = engine.start(engine.prepare(FAR), straight(), motion)
    engine.advance(state, motion.between(0, 0.1), 10)
    for stretch, samples, message in (
        (motion.between(0.2, 0.3), 10, "cannot jump"),
        (motion.between(0.1, 0.2), 5, "one rate"),
        (motion.between(0.1, 0.2), 10.0, "whole number"),
        (whisking(2), 25, "2 follicles"),
    ):
        with pytest.raises(sim.InputError, match=message):
            engine.advance(state, stretch, samples)
    engine.advance(state, motion.between(0.1, 0.2), 10)
    assert (state.samples, state.time) == (20, pytest.approx(0.2))


def test_a_failure_has_fields_and_closes_the_state(engine):
    motion = Motion.linear((0, -100, 0), 1.0)
    state = engine.start(engine.prepare(joined(box((4, 4, 4), (0, 20, 0)))), straight(), motion)
    engine.advance(state, motion.between(0, 0.1), 10)
    with pytest.raises(sim.OverlapError) as caught:
        engine.advance(state, motion.between(0.1, 0.3), 20)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.whisker, error.cause, str(error)) == ("W", "hits_follicle", str(caught.value))
    assert error.time == pytest.approx(0.18, abs=0.002)
    with pytest.raises(sim.InputError, match="last advance failed"):
        engine.advance(state, motion.between(0.1, 0.3), 20)
