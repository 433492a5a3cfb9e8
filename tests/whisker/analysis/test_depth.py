"""The reports on depth and size tuning, from small fits to simulated neurons whose answers are known."""

import shutil
from functools import partial

import numpy as np
import pytest
import yaml

import whisker
from benchmarks.nulls import depth as nulls
from neuro.encoding.simulated import simulated_population
from tests.whisker.analysis.evaluating import evaluate
from whisker.analysis.fits import fits_of
from whisker.analysis.models import gather
from whisker.analysis.neurons.surrogates import run_options
from whisker.errors import InputError
from whisker.figures.scaffold import size_figure
from whisker.runs.run import CONFIG, SHARDS, Run

TINY = nulls.SMALL | {"model.widths": [3, 3], "model.units": 8, "trainer.max_epochs": 2, "logger": "none"}


def fit(out, experiments, options):
    return whisker.fit("scaffold", experiments, out=out, options={"logger": "none"} | options, progress=False).path


def few_trials(experiments=1):
    return simulated_population("shallow", experiments, 4, 30, 10, 0)[0]


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    experiments, _ = simulated_population("deep", 1, 8, 120, 16, 0)
    return fit(tmp_path_factory.mktemp("deep") / "run", experiments, nulls.SMALL)


def test_planted_deep_inhibition_is_found_by_default_and_its_null_has_none(deep, tmp_path):
    report = evaluate(tmp_path, [deep], "analysis=[depth,size_tuning]")
    metrics = report.metrics
    assert metrics["depth/deep_inhibition"] is True and metrics["depth/scaffold/p"] < 0.01
    assert metrics["depth/scaffold/gain"] > 5 * abs(metrics["depth/scaffold/null_gain"])
    rows = report.table("depth_gain_by_neuron")
    has_surround = np.array(["surround" in row["neuron"] for row in rows])
    gains = np.array([float(row["deep_inhibition"]) for row in rows])
    assert gains[has_surround].mean() > 5 * np.abs(gains[~has_surround]).mean()
    assert "is not a test of the recorded neurons" in report.text and "size_tuning/p" not in metrics


@pytest.mark.parametrize(
    ("population", "options"),
    [
        (nulls.ln_bars, nulls.SMALL),
        (nulls.ln_checkerboard, nulls.OVERFITTED),
        (partial(nulls.built_in, "shallow"), nulls.SMALL),
        (nulls.deep_for_other_reasons, nulls.SMALL),
    ],
    ids=["ln_bars", "ln_checkerboard", "shallow", "other_depth"],
)
def test_neurons_without_deep_inhibition_are_not_called_deep(population, options):
    assert nulls.p_value(population, options, np.random.default_rng(0)) > 0.05


def test_surrogates_are_fitted_on_request_for_each_group_of_neurons(tmp_path):
    run = fit(tmp_path / "run", few_trials(experiments=2), TINY).rename(tmp_path / "moved")  # with its shards inside
    report = evaluate(tmp_path / "report", [run], "analysis=depth", "analysis.depth.surrogates=1")
    assert report.metrics["depth/deep_inhibition"] is False
    assert abs(report.metrics["depth/scaffold/null_gain"]) < 0.01
    assert report.table("depth_test")[0]["neurons"] == "8" and "depth/null/needed" in report.metrics


def test_without_its_shards_a_run_is_described_and_not_judged(tmp_path):
    run = fit(tmp_path / "run", few_trials(), TINY)
    shutil.rmtree(run / SHARDS)
    report = evaluate(tmp_path / "report", [run], "analysis=depth")
    assert "was not tested" in report.text and "restores its shards" in report.text
    assert report.metrics["depth/deep_inhibition"] is False and report.metrics["depth/scaffold/p"] is None
    assert len(report.table("scaffold_weights")) == 4


def test_withheld_test_spikes_stay_unseen(tmp_path):
    run = fit(tmp_path / "run", few_trials(), TINY | {"test": False})
    report = evaluate(tmp_path / "report", [run], "analysis=depth")
    assert "withheld" in report.text and "depth/scaffold/gain" not in report.metrics


@pytest.mark.parametrize("value", ["-1", "many", "true", "0.5"])
def test_a_bad_number_of_surrogates_is_refused(deep, tmp_path, value):
    with pytest.raises(SystemExit, match="must be auto or a whole number"):
        evaluate(tmp_path, [deep], "analysis=depth", f"analysis.depth.surrogates={value}")


def options_of(run):
    return run_options(fits_of(gather(run, []), ())["scaffold"][0])


def test_a_refit_has_the_runs_own_settings(tmp_path):
    unusual = {"optimizer": "sgd", "schedule": "plateau", "model.penalties": None, "++model.penalties.readout.l2": 3}
    first = fit(tmp_path / "first", few_trials(), TINY | unusual)
    again = fit(tmp_path / "again", few_trials(), options_of(first))
    first, again = Run.open(first), Run.open(again)
    for part in "model", "optimizer", "schedule", "loss", "batch_size":
        assert again.config[part] == first.config[part]
    assert again.metrics["val/loss"] == first.metrics["val/loss"]


def test_a_refit_calls_nothing_foreign_from_a_stored_config(deep, tmp_path):
    run = shutil.copytree(deep, tmp_path / "run")
    config = yaml.safe_load((run / CONFIG).read_text(encoding="utf-8"))
    config["schedule"] = {"_target_": "collections.Counter"}
    (run / CONFIG).write_text(yaml.safe_dump(config), encoding="utf-8")
    with pytest.raises(InputError, match="not one of Vibrissa's parts"):
        options_of(run)


def test_the_whole_stimulus_is_drawn_apart_from_the_apertures():
    widths, rates = np.array([0, 1, 3, 5, np.inf]), np.tile(np.arange(5.0), (4, 1))
    panel = size_figure([("a", "bars", widths, rates)], np.zeros((4, 1)), list("abcd")).axes[0]
    assert panel.lines[0].get_xdata().tolist() == [0, 1, 3, 5]
    assert panel.lines[1].get_xdata()[0] == panel.get_xticks()[-1] > 5
    assert panel.get_xticklabels()[-1].get_text() == "whole"
