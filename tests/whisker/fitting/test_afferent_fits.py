"""``model=afferent`` on planted cells and on a real one, and its table in the report."""

import numpy as np
import pytest
import torch

import neuro
import whisker
from benchmarks.afferents import deflections
from benchmarks.nulls.afferents import RATE, determines_the_sigmoid, fitted, smooth_bending
from neuro.afferents import AfferentCells, spike_times
from neuro.afferents.model import AfferentModel
from tests.whisker.analysis.evaluating import evaluate

OPTIONS = {"model.lags": 12, "model.starts": 2, "logger": "none", "trainer": "cpu"}
RAPID = AfferentCells(180, 0.8, threshold=0.6, width=0.8, elastic_hz=0, viscous_spikes=2, relaxation_ms=8)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A rapidly adapting cell with a refractory period, in bins of half a frame, and one that ignores the whisker."""
    rng = np.random.default_rng(0)
    bending = smooth_bending(rng, 40 * RATE)
    times = spike_times(
        RAPID.rates(bending.repeat(2), 2 * RATE)[:, 0], 2 * RATE, regularity=1, refractory_ms=0, latency_ms=5
    )
    kept = [times[0]]
    for time in times:
        kept += [time] * bool(time - kept[-1] > 0.005)
    edges = np.arange(2 * len(bending) + 1) / (2 * RATE)
    counts = np.column_stack([np.histogram(kept, edges)[0], rng.poisson(0.02, len(edges) - 1)])
    experiment = neuro.Experiment(bending + 7, counts, RATE, bins_per_frame=2, grey=7, neurons=["rapid", "null"])
    options, out = OPTIONS | {"model.history": 6}, tmp_path_factory.mktemp("afferent") / "run"
    return experiment, whisker.fit("afferent", experiment, out=out, options=options, progress=False)


def test_the_report_gives_the_planted_parameters_and_none_for_a_cell_that_follows_nothing(planted, tmp_path):
    report = evaluate(tmp_path / "report", [planted[1].path], "analysis=filters")
    rows = {
        (row["neuron"], row["parameter"]): row for row in report.table("afferent_values_afferent_given_past_spikes")
    }
    for name, true in {"direction_deg": 180, "latency_ms": 5, "relaxation_ms": 8}.items():
        assert float(rows["rapid", name]["value"]) == pytest.approx(true, rel=0.3)
        assert float(rows["rapid", name]["low"]) <= true <= float(rows["rapid", name]["high"])
    assert not any(row["low"] for (neuron, _), row in rows.items() if neuron == "null")
    assert "not determined" in report.text and "of the 24 parameters" in report.text


@torch.no_grad()
def test_the_saved_model_has_the_refractory_period_and_never_looks_ahead(planted):
    experiment, result = planted
    model, stimulus = whisker.load_model(result.path), torch.tensor(experiment.stimulus[None, :60])
    assert model.history_filters().weights[0, 0] < -2 and np.abs(model.history_filters().weights[1]).max() < 1
    torch.testing.assert_close(model(stimulus[:, :30]), result.model(stimulus)[:, :60])
    assert model.generate(stimulus, repeats=3).shape == (3, 120, 2)


def test_a_direction_in_the_plane_is_recovered_with_the_rates():
    rng, cell = np.random.default_rng(1), AfferentCells(250, 0.7, 0.8, 0.7, elastic_hz=200, relaxation_ms=6)
    bending = smooth_bending(rng, 60 * RATE, 2)
    rates = cell.rates(bending, RATE)[:, 0]
    model = fitted(bending, rng.poisson(rates / RATE))
    found = {each.parameter: each for each in model.fitted_parameters()}
    assert found["direction_deg"].low - 1 < 250 < found["direction_deg"].high + 1 < 260
    assert found["directionality"].is_determined and found["directionality"].value == pytest.approx(0.7, abs=0.06)
    for predicted in model.cells().rates(bending, RATE), RATE * model(bending[None]).detach().numpy():
        assert np.linalg.norm(predicted.ravel() - rates) < 0.1 * np.linalg.norm(rates)


def test_a_sigmoid_is_determined_only_if_the_bending_reaches_its_curve():
    assert [determines_the_sigmoid(np.random.default_rng(0), planted) for planted in (False, True)] == [False, True]


def test_coupling_and_covariates_are_fitted_beside_the_afferent():
    rng = np.random.default_rng(2)
    bending, arousal = smooth_bending(rng, 20 * RATE), rng.normal(size=20 * RATE)
    rates = RAPID.rates(bending, RATE)[:, 0] / RATE
    leader = rng.poisson(rates)
    follower = rng.poisson(rates * np.exp(0.5 * arousal - 1.0 * np.r_[0, leader[:-1]]))
    experiment = neuro.Experiment(bending, np.column_stack([leader, follower]), RATE, covariates={"arousal": arousal})
    options = OPTIONS | {"model.coupling": 1, "model.covariates": 1, "model.gain_penalties.coupling": 0.1}
    model = whisker.fit("afferent", experiment, options=options, progress=False).model
    np.testing.assert_allclose(model.covariate_filters()["arousal"].weights[:, 0], [0, 0.5], atol=0.12)
    (coupling,) = model.coupling_filters().values()
    np.testing.assert_allclose(coupling.weights[..., 0], [[0, 0], [-1, 0]], atol=0.3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frame": [3]}, "These frames have 3 values"),
        ({"frame_rate": None}, "needs dataset.frame_rate"),
        ({"likelihood": "quasi_poisson"}, "counts of spikes"),
    ],
)
def test_a_recording_that_is_not_of_one_whiskers_afferent_is_refused(changes, message):
    population = {"frame": [], "spatial_axes": 0, "neurons": ["a"], "spikes": [5], "bins": [90], "frame_rate": 100}
    with pytest.raises(neuro.InputError, match=message):
        AfferentModel(population | changes)


def test_history_cannot_be_added_to_an_afferents_drive():
    population = {"frame": [], "spatial_axes": 0, "neurons": ["a"], "spikes": [5], "bins": [90], "frame_rate": 100}
    with pytest.raises(neuro.InputError, match="terms_act_on"):
        AfferentModel(population, history=5, terms_act_on="drive")


def test_a_thalamic_unit_is_predicted_at_a_new_speed(real_data):
    stimulus, spikes = deflections.read_unit(real_data / "recordings/rat_thalamus_deflection/Dir3/Neuron1")
    stimulus, spikes = stimulus[:, :5], spikes[:, :5]
    experiment = deflections.with_speed_held_out(stimulus, spikes, 1)
    result = whisker.fit("afferent", experiment, options=deflections.OPTIONS, progress=False)
    by_hand = deflections.bits_per_spike(result.model(stimulus[1, :1]).detach().numpy()[..., 0], spikes[1])
    assert result.metrics["test/bits_per_spike"] == pytest.approx(by_hand, abs=0.02) and by_hand > 0.8
