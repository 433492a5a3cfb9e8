"""Whole fits with history, coupling and covariates, against planted filters and scikit-learn."""

import json

import numpy as np
import pytest
import torch
from sklearn.linear_model import PoissonRegressor

import neuro
import whisker
from neuro.encoding import objective
from neuro.encoding.glm import GLM
from neuro.encoding.population import TrainingBatch
from neuro.errors import InputError
from whisker.runs.run import Run
from whisker.runs.spikes import traces_of

FRAMES = 30_000
HISTORY = -2.5 * np.exp(-np.arange(10) / 1.5)
COUPLING = 0.8 * np.exp(-np.arange(10) / 2.5)
OPTIONS = {"model.lags": 3, "model.history": 10, "model.coupling": 10, "logger": "none"}


@pytest.fixture(scope="module")
def experiment():
    """The first neuron excites the second, and running raises the gain of the first. Some bins were not recorded."""
    rng = np.random.default_rng(0)
    stimulus, speed = rng.normal(size=(FRAMES, 2)), 20 + 5 * rng.normal(size=FRAMES)
    drive = -1.2 + 0.6 * np.roll(stimulus, 1, axis=0) + np.outer(speed - 20, [0.06, 0])
    counts = np.zeros((10 + FRAMES, 2))
    for now in range(FRAMES):
        past = counts[now : now + 10][::-1]
        counts[10 + now] = rng.poisson(np.exp(drive[now] + HISTORY @ past + [0, COUPLING @ past[:, 0]]))
    counts[5000:6000, 0] = np.nan
    return neuro.Experiment(stimulus, counts[10:], 200, covariates={"speed": speed})


@pytest.fixture(scope="module")
def fitted(experiment, tmp_path_factory):
    return whisker.fit("glm", experiment, out=tmp_path_factory.mktemp("glm") / "run", options=OPTIONS)


class Own(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 2)

    def forward(self, stimulus):
        return self.linear(stimulus[:, :-1]).exp()


@pytest.mark.parametrize("name", ["glm", "nim", "own"])
def test_planted_filters_are_recovered(experiment, fitted, name):
    torch.manual_seed(0)
    options = OPTIONS | {"model.covariates": 3}
    model = (
        fitted if name == "glm" else whisker.fit(Own() if name == "own" else name, experiment, options=options)
    ).model
    np.testing.assert_allclose(model.history_filters().weights, [HISTORY, HISTORY], atol=0.25)
    coupling = model.coupling_filters()["1", "2"].weights
    np.testing.assert_allclose([coupling[1, 0], coupling[0, 1]], [COUPLING, 0 * COUPLING], atol=0.1)
    np.testing.assert_allclose(model.covariate_filters()["speed"].weights, [[0.06, 0, 0], [0, 0, 0]], atol=0.012)


def test_a_history_that_was_planted_on_the_drive_is_recovered_there_and_reported_as_such(tmp_path):
    rng = np.random.default_rng(0)
    stimulus, counts, planted = rng.normal(size=FRAMES), np.zeros(3 + FRAMES), np.array([0.5, 0.2, 0.1])
    for now in range(FRAMES):
        counts[3 + now] = rng.poisson(np.logaddexp(0, stimulus[now] - 1 + planted @ counts[now : now + 3][::-1]))
    data = neuro.Experiment(stimulus[:, None], counts[3:, None], 200)
    options = {"model.lags": 2, "model.history": 3, "model.fit_output": False, "logger": "none"}
    on_rate = whisker.fit("glm", data, options=options)
    on_drive = whisker.fit("glm", data, out=tmp_path / "run", options=options | {"model.terms_act_on": "drive"})
    np.testing.assert_allclose(on_drive.model.history_filters().weights[0], planted, atol=0.04)
    assert on_drive.metrics["test/bits_per_spike"] > on_rate.metrics["test/bits_per_spike"] + 0.01

    whisker.evaluate(on_drive, out=tmp_path / "report", options={"analysis": "filters"})
    page = (tmp_path / "report" / "report.html").read_text()
    assert "adds to its later drive" in page and "multiplies its later rate" not in page
    assert "the stimulus has no part of the prediction to itself" in page


def test_stored_predictions_are_those_from_the_whole_recording(experiment, fitted):

    inputs = {"spikes": experiment.counts[None], "covariates": {"speed": experiment.covariates["speed"][None]}}
    rates = fitted.model(experiment.stimulus[None], **inputs).detach()[0]
    trace = traces_of(Run.open(fitted), "test")["2"]
    np.testing.assert_allclose(trace.rates, rates[trace.time, 1], rtol=1e-4)


def test_held_out_spikes_do_not_reach_the_weights(experiment):
    split = np.array(["train", "train", "val", "test"])[np.arange(4000) // 100 % 4]
    fits = []
    for extra in 0, 3:
        counts = experiment.counts[:4000] + extra * (split == "test")[:, None]
        data = neuro.Experiment(experiment.stimulus[:4000], counts, split=split)
        fits.append(whisker.fit("glm", data, options=OPTIONS))
    torch.testing.assert_close(*(each.model.state_dict() for each in fits), rtol=0, atol=0)
    assert fits[0].metrics["val/loss"] == fits[1].metrics["val/loss"]


def test_scores_from_past_spikes_are_labelled_and_kept_apart(experiment, fitted, tmp_path):
    plain = whisker.fit("glm", experiment, out=tmp_path / "plain", options={"model.lags": 3, "logger": "none"})
    assert json.loads((fitted.path / "metrics.json").read_text())["uses_past_spikes"] is True
    assert "uses_past_spikes" not in plain.metrics and "given past spikes" in repr(fitted)
    whisker.evaluate([fitted, plain], out=tmp_path / "report", options={"analysis": "neurons"})
    page = (tmp_path / "report" / "report.html").read_text()
    assert "(given past spikes) scores" in page and "tested only against others of its kind" in page
    assert page.count("bits per spike on the test split, as the mean") >= 2 and "differs by" not in page


@pytest.mark.parametrize("kept_bytes", [2**30, 0])
def test_the_convex_fit_is_that_of_scikit_learn(experiment, monkeypatch, kept_bytes):
    monkeypatch.setattr(objective, "MOST_KEPT_BYTES", kept_bytes)
    stimulus, counts = torch.tensor(experiment.stimulus[:4002]).float(), torch.tensor(experiment.counts[:4002])
    batches = []
    for first in 2, 2002:
        own, past = counts[None, first : first + 2000], counts[None, : first + 2000]
        frames = stimulus[None, first - 2 : first + 2000]
        batches.append(TrainingBatch(frames, own, own >= 0, slice(0, 2), 2, own, past))
    population = {"frame": [2], "spatial_axes": 1, "neurons": "ab", "spikes": counts[2:].sum(0).tolist()}
    options = {"penalties": {"filters": {"l2": 40}}, "gain_penalties": {"history": 20, "coupling": 20}}
    model = GLM(population | {"bins": [4000] * 2}, 3, output="exp", history=2, coupling=2, tolerance=1e-7, **options)
    model.see_training_data(batches)

    centred = counts - counts[2:].mean(0)
    columns = [stimulus[2 - lag : 4002 - lag] for lag in range(3)] + [centred[1:-1], centred[:-2]]
    peer = PoissonRegressor(alpha=40 / 4000, solver="newton-cholesky", tol=1e-9)
    peer.fit(torch.cat(columns, 1).double(), counts[2:, 1])
    spikes = np.stack([model.coupling_filters()["a", "b"].weights[1, 0], model.history_filters().weights[1]], 1)
    found = np.append(model.filters()[1].detach(), spikes)
    np.testing.assert_allclose(found, peer.coef_, atol=2e-3)


def test_a_penalty_with_corners_is_refused(experiment):
    with pytest.raises(InputError, match="needs quadratic penalties"):
        whisker.fit("glm", experiment, options={"+model.penalties.filters.l1": 1})
