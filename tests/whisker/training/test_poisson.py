"""Fitting simulated neurons with the real trainer."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import whisker
from neuro.encoding.likelihood import bits_per_spike, poisson_terms
from neuro.encoding.simulated import simulated_population
from tests.whisker.processes import finish
from tests.whisker.spike_runs import saved, spike_options, spike_run
from tests.whisker.training.runs import start
from tests.whisker.training.wandb_log import only_wandb_run
from whisker.runs.spikes import traces_of
from whisker.training.data import Rank
from whisker.training.poisson import Poisson
from whisker.training.recording_data import RecordingData

EXPERIMENTS, CELLS = simulated_population(experiments=2, neurons=3, trials=70, bars=12, repeats=6)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("v1") / "lab", EXPERIMENTS)


def captured(planted, fitted):
    """The length of each planted filter's projection on the fitted ones, of which only the first lags are kept."""
    basis = np.linalg.qr(fitted.reshape(len(fitted), -1).T)[0]
    return np.linalg.norm(planted[:, :8].reshape(len(planted), -1) @ basis, axis=1)


def test_the_mean_over_batches_is_the_loss_per_spike_of_the_split(lab, tmp_path):
    data, loss = RecordingData(str(lab), 8, shards=str(tmp_path / "shards")), Poisson()
    loss.prepare(data)
    metric, total, terms = loss.metric(), 0, torch.zeros(6)
    for batch in data.batches("val", 7, Rank()):
        rates = 0.1 + batch["stimulus"][:, 7:, :3].float().square()
        total += loss(rates, batch) * len(rates) / data.counts["val"]
        terms[batch["neurons"]] += poisson_terms(rates, batch["counts"]).sum((0, 1))
        metric.update(rates, batch)
    expected = (terms / torch.tensor(data.summary.spikes["val"])).mean()
    torch.testing.assert_close([total, metric.compute()["loss"]], [expected] * 2)


@pytest.mark.parametrize(("output", "tolerance"), [("softplus", 0.05), ("exp", 0.02)])
def test_ln_recovers_simple_cells_and_matches_mean_rates(lab, tmp_path, output, tolerance):
    """Only with an exponential is the mean matched exactly at the optimum."""
    run = spike_run(
        tmp_path / "ln", lab, "model=ln", f"model.output={output}", "dataset.least_epoch=2000", "trainer.max_epochs=6"
    )
    model = whisker.load_model(run.path)
    for neuron in 0, 3:
        assert captured(CELLS[neuron].excitatory, model.filters()[neuron].detach().numpy()) > 0.97
    for number, each in enumerate(EXPERIMENTS):
        rates = model(torch.from_numpy(each.stimulus).view(-1, 400, 12), slice(3 * number, 3 * number + 3))
        trained = [trial for trial in range(70) if trial % 5 != 2 and trial % 10 != 5]
        counts = each.counts.reshape(-1, 400, 3)
        np.testing.assert_allclose(
            rates.detach()[trained, 8:].mean((0, 1)), counts[trained, 8:].mean((0, 1)), rtol=tolerance
        )
    trace = traces_of(run, "test")["expt2/simple1"]
    np.testing.assert_allclose(trace.rates, rates.detach()[..., 0].ravel()[trace.time], rtol=1e-3)
    np.testing.assert_array_equal(trace.counts, EXPERIMENTS[1].counts[trace.time, 0])


def test_nim_recovers_a_complex_cells_pair_of_filters(lab, tmp_path):
    options = "model=nim", "dataset.least_epoch=2000", "trainer.max_epochs=3", "test=false"
    run = spike_run(tmp_path / "nim", lab / "expt1.npz", *options)
    filters = whisker.load_model(run.path).filters().detach().numpy()
    assert (captured(CELLS[1].excitatory, filters[1]) > 0.9).all()
    assert not [name for name in run.metrics if name.startswith(("test", "repeats"))]


def test_two_devices_give_the_same_run_as_one_and_log_the_rdms(lab, tmp_path):
    options = "model=scaffold", "model.units=8", "model.members=2", "trainer.max_steps=6", "trainer.precision=32-true"
    finish(start(spike_options(tmp_path / "two", lab, *options, "trainer=ddp_cpu"), tmp_path))
    one = spike_run(tmp_path / "one", lab, *options, "logger=wandb")
    two = one.open(tmp_path / "two")
    assert two.record.devices == 2
    for name in "val/bits_per_spike", "test/bits_per_spike", "test/bits_per_spike/multi_units", "rdm/match/predicted":
        assert two.metrics[name] == pytest.approx(one.metrics[name], abs=2e-3)
    bits = [bits_per_spike(each.rates[:, None], each.counts[:, None]) for each in traces_of(two, "test").values()]
    assert two.metrics["test/bits_per_spike"] == pytest.approx(np.mean(bits), abs=1e-9)
    assert two.metrics["test/bits_per_spike/multi_units"] == pytest.approx(np.mean(bits[2::3]), abs=1e-9)
    logged = only_wandb_run(one.path).history[-1]
    assert {f"rdm/match/{layer}" for layer in one.record.layers} <= set(logged)


@pytest.mark.parametrize(("model", "frame", "axes"), [("deep_cnn", (3, 4), 2), ("shared_subunits", (12,), 0)])
def test_other_stimuli_and_a_neuron_that_falls_silent(tmp_path, model, frame, axes):
    first = EXPERIMENTS[0]
    counts = first.counts * [1, 0, 1]
    counts[first.trial % 5 == 2, 2] = 0
    lab = saved(tmp_path / "lab", [replace(first, stimulus=first.stimulus.reshape(-1, *frame), counts=counts)])
    options = f"model={model}", "model.units=16", f"dataset.spatial_axes={axes}"
    metrics = spike_run(tmp_path / "run", lab, *options).metrics
    assert (metrics["neurons_excluded"], metrics["val/neurons"], metrics["test/neurons"]) == (1, 2, 1)
    assert metrics["test/bits_per_spike"] > 0.2


def test_a_recording_whose_cells_are_all_lost_before_the_test_split(tmp_path):
    first = EXPERIMENTS[0]
    lab = saved(tmp_path / "lab", [replace(first, counts=first.counts * (first.trial < 50)[:, None])])
    run = spike_run(tmp_path / "run", lab, "model=ln", "dataset.split=last")
    assert run.finished and "val/bits_per_spike" in run.metrics and "test/bits_per_spike" not in run.metrics


@pytest.mark.parametrize("model", ["ln", "nim", "shared_subunits", "deep_cnn", "scaffold"])
def test_every_model_learns_in_a_few_dozen_steps_at_its_own_rate(tmp_path, model):
    lab = saved(tmp_path / "lab", [replace(EXPERIMENTS[0], stimulus=EXPERIMENTS[0].stimulus.reshape(-1, 3, 4))])
    narrow = [] if model in ("ln", "nim") else ["model.units=16"]
    run = spike_run(tmp_path / "run", lab, f"model={model}", "dataset.spatial_axes=2", "seed=2", *narrow)
    assert run.metrics["steps"] < 40 and run.metrics["val/bits_per_spike"] > 0.3
