"""An engine that is advanced in stretches gives what one run gives."""

import pickle
from itertools import cycle

import numpy as np
import pytest

import sim
from sim import Motion, Trace
from sim.bullet.whisker import WhiskerRun
from sim.objects.generators import generate
from sim.objects.solids import box, joined
from sim.rod.engine import RodState
from sim.rod.timeline import UNSOLVED
from tests.sim.rigs import FAR, peg, rat, shifts, straight
from tests.sim.test_both_engines import tumbling, whisking

pytestmark = pytest.mark.usefixtures("own_cache")

TWO_TAPS = shifts((0, 0.04, 0.08, 0.25, 0.29, 0.33, 0.4), [(0, y, 0) for y in (3, -1, 3, 3, -1, 3, 3)])


@pytest.fixture(params=["RodEngine", "BulletEngine"])
def engine(request):
    return getattr(sim, request.param)()


def in_stretches(engine, body, mechanics, motion, samples, sizes=(1,)):
    state, traces, interval = engine.start(body, mechanics, motion), [], motion.duration / samples
    for size in cycle(sizes):
        first, stop = state.samples, min(state.samples + size, samples)
        if first == samples:
            return traces
        traces.append(engine.advance(state, motion.between(first * interval, stop * interval), stop - first, True))


def assert_same(trace, expected):
    assert expected.touching.any()
    peaks = np.abs(expected.signals).max(axis=(0, 1, 2, 4), keepdims=True)
    assert (np.abs(trace.signals - expected.signals) / peaks).max() < 1e-6
    np.testing.assert_array_equal(trace.touching, expected.touching)
    np.testing.assert_allclose(trace.nodes, expected.nodes, atol=1e-4)


@pytest.mark.parametrize(
    ("mesh", "mechanics", "motion"),
    [
        pytest.param(generate("mug", 0), rat("C2"), tumbling(), id="a tumbling mug"),
        pytest.param(joined(box((4, 4, 60), (22, 0, -10))), rat("C2", "C1"), whisking(2), id="whisking at a post"),
        pytest.param(peg(8, 0.2), straight(10), TWO_TAPS, id="sleeping and waking"),
    ],
)
def test_stretches_give_what_a_run_gives(engine, mesh, mechanics, motion):
    body = engine.prepare(mesh)
    expected = engine.run(body, mechanics, motion, 50, True)
    if motion is TWO_TAPS:
        assert expected.touching[:10].any() and not expected.signals[28].any() and expected.touching[30:].any()
    for sizes in (1,), (3, 1, 7):
        assert_same(Trace.join(in_stretches(engine, body, mechanics, motion, 50, sizes)), expected)


def test_a_retry_in_a_later_stretch_gives_what_a_run_with_finer_steps_gives(engine, monkeypatch):
    body, mechanics = engine.prepare(peg(8, 0.2)), straight(10)
    expected = type(engine)(refine=2).run(body, mechanics, TWO_TAPS, 50, True)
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
    traces = in_stretches(engine, body, mechanics, TWO_TAPS, 50)
    assert [k for k, trace in enumerate(traces) if trace.revisions] == [35]
    assert_same(Trace.join(traces), expected)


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
