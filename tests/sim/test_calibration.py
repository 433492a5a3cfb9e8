import math

import numpy as np
import pytest

import sim
from benchmarks.beams import ringing
from sim.calibration import recovery, resonance
from sim.rod.pushing import Push, push_and_release
from sim.whiskers.paper import PaperParameters, paper_chain
from tests.sim.rigs import RAT, rat

C4 = RAT.names.index("C4")
BOUNDS = {
    "tip_stiffness": (100, 9000),
    "stiffness_slope": (0, 9000),
    "base_stiffness": (100, 20000),
    "linear_damping": (0, 0.9),
    "angular_damping": (0, 0.9),
}


def test_the_papers_damping_takes_its_share_of_velocity_each_second():
    """With equal shares, every mode's amplitude falls as (1 - d) to the power t / 2."""
    chain = paper_chain(RAT, C4, PaperParameters(9000, 9000, 20000, 0.5, 0.5))
    period, side = 1 / chain.first_mode(), RAT.frames[C4][:, 2]
    nodes, settled = push_and_release(chain, Push(9, tuple(side), 0, 1, period), period / 4000, 6 * period)
    swing = np.abs((nodes[:, -1] - chain.nodes[-1]) @ side)
    assert not settled
    assert swing[20000:].max() / swing[8000:12000].max() == pytest.approx(0.5 ** (3 * period / 2), rel=0.03)


def test_the_loss_is_the_papers_formula():
    assert recovery.Recovery(None, path=40, closest=7, time=4).loss == 1 + 7 + 80 - 20


def test_the_five_pushes_bend_the_whisker_each_their_own_way():
    outcomes = recovery.recoveries(RAT, C4, PaperParameters(9e4, 9e4, 2e5, 0.9, 0.9))
    moved = [(outcome.nodes[93, -1] - outcome.nodes[0, -1]) @ RAT.frames[C4] for outcome in outcomes]
    assert moved[0][0] < -5
    assert moved[1][1] < -1 < 1 < moved[4][1]
    assert abs(moved[1][2]) < 1e-6 and moved[2][2] > moved[3][2] > 1
    for outcome in outcomes:
        assert recovery.PUSH_TIME < outcome.time < 10
        assert np.abs(outcome.nodes[-1] - outcome.nodes[0]).max() < 1


def test_an_undamped_soft_whisker_never_recovers():
    outcome = recovery.recoveries(RAT, C4, PaperParameters(300, 300, 300, 0, 0))[2]
    assert (outcome.time, len(outcome.nodes)) == (1060, 60 * 240 + 1)


def test_the_loss_prefers_a_rigid_whisker():
    *bounded, rigid = (
        recovery.recovery_loss(RAT, C4, PaperParameters(9 * k, 9 * k, 20 * k, 0.9, 0.9)) for k in (1e2, 1e3, 1e7)
    )
    assert min(bounded) > 2 * rigid


def test_the_search_is_seeded_and_beats_its_random_start():
    whisker = RAT.names.index("D6")
    fit, again = (recovery.fit_recovery(RAT, whisker, BOUNDS, trials=50, seed=1) for _ in range(2))
    assert fit == again
    assert fit.loss == recovery.recovery_loss(RAT, whisker, fit.parameters) < min(fit.history[:10])
    assert np.median(fit.history[-20:]) < np.median(fit.history[:10])


def test_fitted_whiskers_ring_as_measured(tmp_path):
    table = tmp_path / "plucks.csv"
    table.write_text("Plucks, March\n\nName;Frequency (Hz);Damping ratio\nc2;70,5;0,2\nC4;150;\nD1;50;0,1\n")
    measured = resonance.read_ringing(table, RAT)
    fitted, factors = resonance.fit_ringing(rat(), measured)
    for name, expected, expected_ratio in [("C2", 70.5, 0.2), ("C4", 150, 0.15), ("D1", 50, 0.1)]:
        natural, ratio = ringing(fitted.chains[RAT.names.index(name)], steps_per_cycle=2000)
        assert natural * math.sqrt(1 - ratio**2) == pytest.approx(expected, rel=0.005)
        assert ratio == pytest.approx(expected_ratio, abs=0.005)
    assert factors["A0"] == np.median([factors[name] for name in measured])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Z9,50,0.1", "line 2: name is 'Z9'"),
        ("C2,50,0.1\nc2,51,0.1", "line 3.*listed before"),
        ("C2,-50,0.1", "frequency_hz"),
        ("C2,50,14", "must be a fraction"),
    ],
)
def test_bad_measurements_are_refused_by_line(tmp_path, rows, message):
    (tmp_path / "t.csv").write_text(f"name,frequency_hz,damping_ratio\n{rows}\n")
    with pytest.raises(sim.InputError, match=message):
        resonance.read_ringing(tmp_path / "t.csv", RAT)


def test_measured_whiskers_are_named_as_anywhere_else(tmp_path):
    (tmp_path / "t.csv").write_text("name,frequency_hz\nalpha,30\nc-2 left,70\n")
    measured = resonance.read_ringing(tmp_path / "t.csv", sim.rat_array("both"))
    assert {name: ringing.frequency for name, ringing in measured.items()} == {"RA0": 30, "LA0": 30, "LC2": 70}


def test_damping_under_another_name_is_not_dropped_in_silence(tmp_path, caplog):
    (tmp_path / "t.csv").write_text("name,frequency_hz,damping\nC2,50,0.3\n")
    with pytest.raises(sim.InputError, match=r"column damping is not used.*task.ignore=\[damping\]"):
        resonance.read_ringing(tmp_path / "t.csv", RAT)
    assert math.isnan(resonance.read_ringing(tmp_path / "t.csv", RAT, ["damping"])["C2"].damping_ratio)
    assert "no column named damping_ratio" in caplog.text
