"""History, coupling, covariates and finer bins, in every kind of model."""

import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from neuro.encoding.bases import widening_tents
from neuro.encoding.generation import RunawayWarning
from neuro.encoding.glm import GLM
from neuro.encoding.models import LN, NIM, DeepCNN, Scaffold
from neuro.encoding.population import Population, TrainingBatch
from neuro.errors import InputError
from tests.whisker.networks import building
from tests.whisker.planted import grid_layout
from whisker.fitting.own_network import _encoder
from whisker.runs.load import build_network

FRAMES, LAGS = 8, 3
TERMS = {"history": 13, "coupling": 5, "covariates": 2}
STACK = {"units": 4, "widths": [3, 1], "members": 2}
KINDS = {
    "glm": (GLM, {}),
    "ln": (LN, {}),
    "local ln": (LN, {"form": "local"}),
    "nim": (NIM, {"subunits": 2}),
    "shared_subunits": (Scaffold, {"units": 4, "widths": [3]}),
    "deep_cnn": (DeepCNN, STACK),
    "scaffold": (Scaffold, STACK),
    "local scaffold": (Scaffold, STACK | {"form": "local"}),
}


def population(fine=1):
    """The first two neurons were recorded together, and the third apart."""
    form = {"frame": [4], "spatial_axes": 1, "neurons": list("abc"), "spikes": [10, 20, 30], "bins": [100] * 3}
    return form | {"bins_per_frame": fine, "experiment": list("xxy"), "covariates": {"speed": []}, "frame_rate": 50}


class Own(torch.nn.Module):
    def __init__(self, fine):
        super().__init__()
        self.linear = torch.nn.Linear(4, 3 * fine)

    def forward(self, stimulus):
        return self.linear(stimulus).exp().reshape(len(stimulus), -1, 3)


def model_and_stimulus(name, fine, **options):
    torch.manual_seed(0)
    stimulus = torch.randn(2, FRAMES, 4)
    if name in KINDS:
        kind, sizes = KINDS[name]
        model = kind(population(fine), LAGS, strengths=[1, 2], fit_output=True, **sizes, **TERMS, **options)
        model.chosen.copy_(torch.tensor([1, 0, 1]))
    elif name == "own":
        model = _encoder(Own(fine), population(fine), TERMS)
    else:
        layout = grid_layout(2, 2, samples=5 * FRAMES, heights=(0.0,))
        inputs = {"population": population(fine), "layout": layout.to_dict(), "bin_samples": 5}
        config = {**building.settings("ln" if name == "pad" else name), **TERMS}
        model = build_network(config, inputs | {"readout": None if name == "pad" else {}})
        stimulus = torch.randn(2, 5 * FRAMES, *layout.shape[2:])
    for part in model.gain, getattr(model, "finer", None):
        for weights in part.parameters() if part is not None else ():
            torch.nn.init.normal_(weights, std=0.1 / part.pace)
    return model.eval(), stimulus


@pytest.mark.parametrize("fine", [1, 3])
@pytest.mark.parametrize("name", [*KINDS, "rnn", "pad", "own"])
@torch.no_grad()
def test_no_prediction_depends_on_the_spikes_of_its_own_bin_or_later_ones(name, fine):
    model, stimulus = model_and_stimulus(name, fine)

    @settings(max_examples=4, deadline=None, derandomize=True)
    @given(first=st.integers(0, FRAMES * fine - 2), earlier=st.integers(0, 20), training=st.booleans())
    def check(first, earlier, training):
        model.train(training and name in KINDS)
        spikes = torch.poisson(torch.ones(2, earlier + FRAMES * fine, 3))
        changed = spikes.clone()
        changed[:, earlier + first :] += 1
        changed[:, earlier + first + 1 :: 2] = torch.nan
        before, after = model(stimulus, spikes=spikes), model(stimulus, spikes=changed)
        assert before.shape[-3:] == (2, FRAMES * fine, 3)
        assert torch.equal(before[..., : first + 1, :], after[..., : first + 1, :])
        assert (before[..., first + 1, :] != after[..., first + 1, :]).all()
        torch.testing.assert_close(model.observe(stimulus, spikes=spikes)[0], before)

    check()


@pytest.mark.parametrize("name", ["glm", "scaffold", "rnn"])
@torch.no_grad()
def test_the_reported_filters_are_the_ones_that_act_and_the_unknown_counts_as_average(name):
    model, stimulus = model_and_stimulus(name, fine=2)
    plain = model(stimulus)
    spikes = torch.full_like(plain, torch.nan)
    torch.testing.assert_close(model(stimulus, spikes=spikes), plain)
    spikes[:, 0, 0] = 10 / 100 / 2 + 1
    effect = (model(stimulus, spikes=spikes) / plain).log()[0].numpy()
    history, coupling = model.history_filters(), model.coupling_filters()["a", "b"]
    np.testing.assert_allclose(effect[1:14, 0], history.weights[0], atol=1e-5)
    np.testing.assert_allclose(effect[1:6, 1], coupling.weights[1, 0], atol=1e-5)
    assert not effect[:, 2].any() and not effect[6:, 1].any() and not effect[14:].any()
    assert history.lags_ms[:2].tolist() == [10, 20]

    speed = np.zeros((2, FRAMES))
    speed[:, 0] = 1
    effect = (model(stimulus, covariates={"speed": speed}) / plain).log()[0].numpy()
    np.testing.assert_allclose(effect[:4:2].T, model.covariate_filters()["speed"].weights, atol=1e-5)
    torch.testing.assert_close(model(stimulus, warm_up=4), plain[:, 8:])


@torch.no_grad()
def test_finer_bins_start_as_a_filter_in_continuous_time():
    fine = 10
    model = LN(population(fine) | {"frame": [], "spatial_axes": 0}, LAGS, output="exp").eval()
    model.free.normal_()
    flash = torch.zeros(1, 10)
    flash[0, 2] = 1
    response = (model(flash) / model(0 * flash)).log()[0, :, 0]
    knots = [0, *model.free[0, 0].flatten().tolist(), 0]
    within = (np.arange(1000) + 0.5) / 1000
    times = (np.arange(10 * fine) + 0.5) / fine - 2
    expected = [np.interp(time - within, np.arange(5), knots).mean() for time in times]
    np.testing.assert_allclose(response, expected, atol=1e-4)


@given(length=st.integers(1, 400), count=st.integers(1, 12))
@settings(deadline=None, derandomize=True, max_examples=40)
def test_the_tents_add_up_to_one_and_are_independent(length, count):
    tents = widening_tents(length, count).numpy()
    np.testing.assert_allclose(tents.sum(0), 1, atol=1e-6)
    assert np.linalg.matrix_rank(tents) == min(length, count)


@pytest.mark.parametrize("name", ["glm", "nim", "scaffold"])
@torch.no_grad()
def test_terms_on_the_drive_are_added_before_the_softplus(name):
    model, stimulus = model_and_stimulus(name, fine=2, terms_act_on="drive")
    spikes = torch.full((2, 2 * FRAMES, 3), torch.nan)
    spikes[:, 0, 2] = 30 / 100 / 2 + 1
    drive = model.drive(stimulus)[0][0].clone()
    drive[:, 1:14, 2] += torch.from_numpy(model.history_filters().weights[2])
    np.testing.assert_allclose(model(stimulus, spikes=spikes), model.nonlinearity(drive) / 2, rtol=1e-5)
    with pytest.raises(InputError, match="Choose from: rate, drive"):
        model_and_stimulus(name, fine=2, terms_act_on="gain")


@pytest.mark.parametrize("terms_act_on", ["rate", "drive"])
@torch.no_grad()
def test_generated_spikes_follow_the_models_own_rates_given_those_spikes(terms_act_on):
    model, stimulus = model_and_stimulus("ln", fine=2, terms_act_on=terms_act_on)
    model.gain.history.abs_().mul_(-3)
    model.gain.coupling[0][:, 1, 0] = 0.1  # one way only, which cannot run away
    model.gain.coupling[0][:, 0, 1] = -0.3
    spikes = model.generate(stimulus[:1], repeats=8000, seed=1)
    np.testing.assert_array_equal(spikes, model.generate(stimulus[:1], repeats=8000, seed=1))
    rates = model(stimulus[:1].expand(8000, -1, -1), spikes=spikes).numpy().ravel()
    parts = np.array_split(np.argsort(rates), 20)
    observed, expected = (np.array([values[part].sum() for part in parts]) for values in (spikes.ravel(), rates))
    assert expected[-1] > 5 * expected[0]
    assert observed.sum() == pytest.approx(expected.sum(), rel=0.02)
    assert chisquare(observed, expected, sum_check=False).pvalue > 0.01


@torch.no_grad()
def test_feedback_that_runs_away_is_stopped_and_named():
    model = LN(Population([], 0, ["wild", "tame"], [20, 20], [100, 100]), 1, history=5).eval()
    model.gain.history[0, 0] = 2
    model.gain.busiest.fill_(6)
    with pytest.warns(RunawayWarning, match="wild") as caught:
        spikes = model.generate(np.zeros((1, 2000)))
    assert "tame" not in str(caught[0].message) and spikes.max() < 40
    model.gain.history.zero_()
    model.free.fill_(100)
    with warnings.catch_warnings(action="error"):  # a strong stimulus is no runaway
        assert model.generate(np.ones((1, 50))).mean() > 50


def test_wrong_inputs_are_refused():
    model, stimulus = model_and_stimulus("ln", fine=2)
    with pytest.raises(InputError, match=r"shape \(batch, 16, 3\)"):
        model(stimulus, spikes=np.zeros((2, FRAMES, 3)))
    with pytest.raises(InputError, match="all of an experiment's neurons"):
        model(stimulus, slice(1, 3), spikes=np.zeros((2, 16, 2)))
    with pytest.raises(InputError, match="with the names"):
        model(stimulus, covariates={"pupil": np.zeros((2, FRAMES))})
    with pytest.raises(InputError, match="recorded together"):
        LN(population() | {"experiment": list("xyz")}, 1, coupling=True)
    with pytest.raises(InputError, match="true, false, or how far"):
        LN(population(), 1, history=0.5)


@pytest.mark.parametrize("output", ["softplus", "exp"])
@torch.no_grad()
def test_a_fit_with_history_starts_at_the_mean_rate(output):
    """If it starts too high, the first epochs flatten the refractory period to make up for it."""
    rng, planted, counts = np.random.default_rng(0), -2.5 * np.exp(-np.arange(5) / 1.5), np.zeros(5 + 8000)
    for now in range(8000):
        counts[5 + now] = rng.poisson(0.4 * np.exp(planted @ counts[now : now + 5][::-1]))
    spikes, stimulus = torch.tensor(counts).float()[None, :, None], torch.zeros(1, 8000)
    scored = spikes[:, 5:]
    model = LN(Population([], 0, ["a"], [scored.sum().item()], [8000]), 1, output=output, history=5).eval()
    model.see_training_data([TrainingBatch(stimulus, scored, scored.isfinite(), slice(0, 1), 0, scored, spikes)])
    assert model.history_filters().weights[0, 0] < -1.5
    assert model(stimulus, spikes=spikes).mean().item() == pytest.approx(scored.mean().item(), rel=0.15)
