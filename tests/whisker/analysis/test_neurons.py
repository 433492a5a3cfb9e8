"""The report on fits to simulated neurons, whose answers are known."""

import numpy as np
import pytest

from neuro.encoding.simulated import simulated_population
from tests.whisker.analysis.evaluating import evaluate
from tests.whisker.spike_runs import saved, spike_run
from whisker.runs.run import Run

SCAFFOLD = "model=scaffold", "model.widths=[7,5,5]", "model.units=16", "trainer.max_epochs=5"


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    for inhibition in "deep", "shallow":
        lab = saved(folder / f"{inhibition}-lab", simulated_population(inhibition, 1, 16, 300, 16, 8)[0])
        spike_run(folder / inhibition, lab, *SCAFFOLD)
    spike_run(folder / "ln", folder / "deep-lab", "model=ln")
    return folder


def test_the_report_finds_what_was_planted(fitted, tmp_path):
    report = evaluate(tmp_path, [fitted / "deep", fitted / "ln"], "analysis.depth.surrogates=0")
    metrics = report.metrics
    own = Run.open(fitted / "deep").metrics
    assert metrics["scaffold/test/bits_per_spike"] == pytest.approx(own["test/bits_per_spike"])
    assert metrics["scaffold/test/multi_units"] == pytest.approx(own["test/bits_per_spike/multi_units"])
    assert metrics["scaffold/test/explainable_variance"] > 0.8 > metrics["ln/test/explainable_variance"]
    assert own["rdm/match/predicted"] > own["rdm/match/level1"] > 0

    sizes = report.table("size_tuning")
    surround = np.array(["surround" in row["neuron"] for row in sizes])
    suppression = np.array([float(row["suppression"]) for row in sizes])
    assert suppression[surround].min() > 0.25 > suppression[~surround].max()
    figures = {path.stem for path in (tmp_path / "figures").glob("*.png")}
    assert {"neuron_scores", "responses", "filters_ln", "filters_scaffold", "scaffold_weights"} <= figures


def test_fits_to_different_recordings_are_one_model(fitted, tmp_path):
    report = evaluate(tmp_path, [fitted / "deep", fitted / "shallow"], "analysis=neurons")
    metrics = report.metrics
    assert (metrics["models"], metrics["neurons"]) == (1, 32)
    assert {row["recording"] for row in report.table("neuron_scores")} == {"deep-lab", "shallow-lab"}


@pytest.mark.parametrize(
    ("option", "message"),
    [("analysis=depth", "needs a run of model=scaffold"), ("analysis=performance", "these predict spikes")],
)
def test_an_analysis_that_does_not_apply_says_why(fitted, tmp_path, option, message):
    with pytest.raises(SystemExit, match=message):
        evaluate(tmp_path, [fitted / "ln"], option)
