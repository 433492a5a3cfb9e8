"""Resuming, and two real processes on loopback, for the GLM and for models with spike history."""

import numpy as np
import pytest
import torch

import whisker
from tests.whisker.processes import finish
from tests.whisker.training.runs import assert_same_run, start, weights
from whisker.cli.train import COMMAND
from whisker.runs.run import Run

TERMS = ["model.lags=3", "model.history=4", "model.coupling=4", "logger=none", "schedule=constant", "batch_size=8"]


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    rng = np.random.default_rng(0)
    stimulus = rng.normal(size=(6000, 2))
    counts = rng.poisson(np.exp(0.6 * stimulus - 1))
    counts[1:] *= counts[:-1] == 0
    path = tmp_path_factory.mktemp("recording") / "day.npz"
    np.savez(path, stimulus=stimulus, counts=counts)
    return [f"dataset.path={path}", "dataset.bins=50", "dataset.least_epoch=1", *TERMS]


@pytest.mark.parametrize("model", ["glm", "ln"])
def test_a_resumed_run_is_the_uninterrupted_one(options, tmp_path, model):
    for name, epochs in ("whole", 2), ("parts", 1):
        COMMAND.main([f"model={model}", *options, f"out={tmp_path / name}", f"trainer.max_epochs={epochs}"])
    first = weights(tmp_path / "parts")["network.gain.history"]  # the last epoch's, which may not be kept
    COMMAND.main([f"resume={tmp_path / 'parts'}", "trainer.max_epochs=2"])
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    assert torch.equal(first, weights(tmp_path / "parts")["network.gain.history"]) == (model == "glm")
    assert (whisker.load_model(tmp_path / "parts").history_filters().weights[:, 0] < -2).all()


@pytest.mark.parametrize("model", ["glm", "ln"])
def test_two_processes_fit_as_one_does(options, tmp_path, model):
    options = [f"model={model}", *options, "trainer.max_epochs=1", "trainer.precision=32-true"]
    finish(start([*options, "trainer=ddp_cpu", "out=two"], tmp_path))
    COMMAND.main([*options, f"out={tmp_path / 'one'}"])
    one, two = Run.open(tmp_path / "one"), Run.open(tmp_path / "two")
    assert (one.record.devices, two.record.devices) == (1, 2)
    torch.testing.assert_close(weights(two.path), weights(one.path), atol=1e-3, rtol=1e-3)
    assert two.metrics["test/loss"] == pytest.approx(one.metrics["test/loss"], rel=1e-4)
