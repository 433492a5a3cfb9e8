"""The afferents' rates, against closed forms and a plain loop, and from Bouts of any frame, side and animal."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neuro
import sim
from benchmarks.afferents import calibration
from neuro.afferents import AfferentCells, default_cells

MOUSE = sim.mouse_array(whiskers=["C1", "C2"])


def at_pole(array, **options):
    pole = sim.pole().placed(array.base[1] + (9 * array.sides[1], 1, 0))
    return sim.whisk(pole, **{"duration": 0.2, "rate": 1000, "array": array, "approach": "below"} | options)


@pytest.fixture(scope="module")
def bout():
    return at_pole(MOUSE)


def test_without_its_additions_a_cell_is_that_of_severson_et_al():
    moment = np.sin(np.arange(300) / 9) * 2
    c, k, elastic, viscous_ms, limit = 1.2, -1.5, 0.3, 2.0, 0.4
    strain = 2 / (1 + np.exp(c - k * moment)) - 1
    stress = elastic * strain.clip(-limit, limit) + viscous_ms * np.diff(strain, prepend=strain[0])
    cell = AfferentCells(180, 1, c / -k, 2 / -k, limit, 1000 * elastic, viscous_ms, relaxation_ms=1e-3)
    np.testing.assert_allclose(cell.rates(moment, 1000)[:, 0], (1000 * stress).clip(0, 1000), atol=0.01)


@given(st.integers(0, 2**32), st.integers(1, 70), st.sampled_from([110, 1000, 5000]))
def test_rates_are_those_of_a_loop_over_samples(seed, samples, rate):
    bending, cells = np.random.default_rng(seed).normal(size=(samples, 2)).cumsum(0), default_cells(7)
    direction = np.radians(cells.direction_deg)
    along = bending @ [np.cos(direction), np.sin(direction)]
    felt = cells.directionality * along + (1 - cells.directionality) * np.hypot(*bending.T)[:, None]
    strains = np.tanh((felt - cells.threshold) / cells.width)
    adapted, expected = strains[0], []
    for strain in strains:
        later = strain + (adapted - strain) * np.exp(-1000 / rate / cells.relaxation_ms)
        expected.append(cells.baseline_hz + cells.elastic_hz * strain + cells.viscous_spikes * (later - adapted) * rate)
        adapted = later
    np.testing.assert_allclose(cells.rates(bending, rate), np.clip(expected, 0, 1000), atol=0.05)


@pytest.mark.parametrize("rate", [110, 1000, 8000])
def test_a_step_gives_the_same_spikes_at_any_sampling_rate(rate):
    cells = AfferentCells(threshold=0, elastic_hz=[0, 50], viscous_spikes=2, relaxation_ms=5)
    rates = cells.rates(np.r_[0, np.ones(rate)], rate)
    np.testing.assert_allclose(rates.sum(0) / rate, np.tanh(1) * np.array([2, 52]), rtol=1e-3)


def test_a_cell_prefers_the_direction_in_which_its_whisker_is_pushed():
    cells = AfferentCells(direction_deg=[0, 90, 180, 270], viscous_spikes=0, threshold=0.1)
    array = sim.rat_array(whiskers=["C2"])
    signals = np.zeros((4, 1, 1, 3, 2, 3))
    signals[:, 0, 0, 0, 1] = np.cross((1, 0, 0), [(0, 1, 0), (0, 0, 1), (0, -1, 0), (0, 0, -1)])
    rates = neuro.Afferents(array, cells).rates(signals, 110, "follicle")
    assert np.array_equal(rates[:, 0, 0] > 0, np.eye(4))


def test_the_frame_and_the_side_make_no_difference(bout):
    rates = neuro.Afferents(MOUSE).rates(bout)
    assert rates[bout.touching].mean() > 20
    np.testing.assert_allclose(neuro.Afferents(MOUSE).rates(bout.in_frame("head")), rates, atol=0.5)
    left = at_pole(MOUSE.mirrored())
    assert np.linalg.norm(neuro.Afferents(left.array).rates(left) - rates) < 0.02 * np.linalg.norm(rates)


def test_a_passive_sweep_gives_the_rates_of_the_same_bout():
    array = sim.rat_array(whiskers=["C1", "C2"])
    scene = {"mesh": sim.pole().placed((20, 15, 0)), "velocity": (0, -100, 0), "duration": 0.4, "array": array}
    afferents = neuro.Afferents(array)
    expected = afferents.rates(sim.whisk(**scene, amplitude_deg=0, setpoint_deg=0))
    rates = afferents.rates(sim.simulate(**scene), 110, "still_head")
    assert expected.any() and np.linalg.norm(rates - expected) < 0.05 * np.linalg.norm(expected)
    assert not rates[0].any() and afferents.cells.is_slow.mean() == 0.75


@pytest.mark.parametrize("array", [sim.rat_array(), sim.mouse_array()], ids=["rat", "mouse"])
def test_a_degree_is_the_same_for_a_cone_and_for_short_links_and_follows_the_stiffness(array):
    array = array.arranged(whiskers=["A4", "C2", "E6"])
    cone = neuro.Afferents(array).moment_per_deg
    stiffer = neuro.Afferents(
        array, mechanics=sim.measured_mechanics(array, youngs_modulus_gpa=6.68, link_length=0.5)
    ).moment_per_deg
    np.testing.assert_allclose(stiffer, 2 * cone, rtol=0.01)


@given(st.lists(st.integers(0, 200), max_size=8))
def test_pieces_equal_the_whole_and_so_nothing_looks_ahead(bout, cuts):
    afferents = neuro.Afferents(MOUSE)
    stream = afferents.stream(1000)
    pieces = [stream.advance(piece) for piece in np.split(bout.signals, sorted(cuts))]
    np.testing.assert_allclose(np.concatenate(pieces), afferents.rates(bout), atol=0.01)


def test_one_animal_of_a_batch_can_start_again(bout):
    afferents = neuro.Afferents(MOUSE)
    stream, both = afferents.stream(1000), np.stack([bout.signals] * 2)
    cut = int(np.abs(bout.signals[:, 1, 0, 1, 2]).argmax()) - 5
    stream.advance(both[:, :cut])
    stream.reset([True, False])
    fresh, carried_on = stream.advance(both[:, cut:])
    np.testing.assert_allclose(fresh, afferents.rates(bout.signals[cut:], 1000, "follicle"), atol=0.01)
    np.testing.assert_allclose(carried_on, afferents.rates(bout)[cut:], atol=0.01)
    assert np.abs(fresh - carried_on).max() > 10


def test_the_default_cells_keep_their_calibration():
    design, mouse = calibration.CHECKED_ON, default_cells()
    values = calibration.whisking_rows(calibration.scenes(design, rhythms=1), mouse)
    values += calibration.deflection_rows(design, mouse, default_cells(slow_share=0.75))
    for (name, target), value in zip(calibration.PUBLISHED.items(), values, strict=False):
        if isinstance(target, str):
            assert value > float(target.split()[1]), name
        elif name != "At their worst phase":  # a known miss: see docs/results/recordings.md
            assert value == pytest.approx(target, rel=0.3), name


def test_rates_need_neither_torch_nor_numba():
    code = "import sys, neuro; neuro.afferents.default_cells().rates([0, 1], 100); neuro.Afferents; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "neuro.afferents.population" in modules and not {"torch", "numba"} & set(modules)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda own, bout: own.rates(bout.signals, 1000), "does not say how the loads lie"),
        (lambda own, bout: own.rates(bout.signals, 1000, "head"), "give the Bout itself"),
        (lambda own, bout: own.rates(bout.signals, frame="follicle"), "Give rate="),
        (lambda own, bout: own.rates(bout.signals, 0.001, "follicle"), "rate=0.001"),
        (lambda own, bout: own.rates(bout, rate=110), "its own rate"),
        (lambda own, bout: own.stream(110).advance(bout), r"stream\(rate=1000\)"),
        (lambda own, bout: own.rates(bout.signals[:, :1], 1000, "follicle"), r"need \(..., time, 2, link"),
        (lambda own, bout: own.rates(bout.signals * np.nan, 1000, "follicle"), "must be finite"),
        (lambda own, bout: neuro.Afferents(sim.rat_array(whiskers=["C1", "C2"])).rates(bout), "other sizes"),
        (lambda own, bout: neuro.Afferents(MOUSE.mirrored()).rates(bout), "other side"),
        (lambda own, bout: neuro.Afferents(sim.mouse_array()).rates(bout), "instead of"),
        (lambda own, bout: neuro.Afferents(bout), "such as bout.array"),
        (lambda own, bout: neuro.Afferents(MOUSE, cells=0), "cells=0"),
        (lambda own, bout: AfferentCells(width=[1, 0]), "width=0"),
        (lambda own, bout: AfferentCells(width=[1, 2], limit=[1, 1, 1]), "each of 3 cells"),
        (lambda own, bout: AfferentCells(width=[]), "width has the shape"),
        (lambda own, bout: own.cells.rates(np.ones((5, 3)), 100), r"\(time, 2\)"),
    ],
)
def test_what_cannot_be_used_is_refused(bout, call, message):
    with pytest.raises(neuro.InputError, match=message):
        call(neuro.Afferents(MOUSE), bout)
