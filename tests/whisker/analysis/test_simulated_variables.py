"""From an NWB file of trials, tracking and spikes, through a simulation, to named inputs and to verdicts."""

import csv

import numpy as np
import pytest

import sim
import whisker
from benchmarks import made_session
from benchmarks.variables import true_variables
from neuro.variables.verdicts import Need, NeuronVerdict, VariableComparison
from whisker.analysis.neurons.compared import ComparedSession
from whisker.analysis.neurons.fitted_whiskers import friction_finding
from whisker.generation.session import SimulatedSession
from whisker.generation.trial_inputs import SpikesOfTrials
from whisker.shards.manifest import Manifest
from whisker.training.trial_data import TrialData

TRIALS = 8
STEPS = np.linspace(45_000, 110_000, TRIALS).astype(int)[np.arange(TRIALS) * 3 % TRIALS]


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """Neither whisker nor friction is that of the replay. The neurons lag the axial force and the moment's rate."""
    folder, rng = tmp_path_factory.mktemp("replayed"), np.random.default_rng(0)
    behaviour = made_session.Behaviour(STEPS, STEPS > 80_000, STEPS > 70_000)
    array, engine = made_session.planted_array(0.7), sim.RodEngine(friction=0)
    truth = made_session.simulate_session(behaviour, array, engine, TRIALS)
    made_session.save_nwb(folder / "tracked.nwb", truth, behaviour)
    variables, trains = true_variables(truth), {}
    for name in "axial_force", "moment_rate":
        drive = np.roll(variables[name] / np.quantile(np.abs(variables[name]), 0.95), 10).clip(0, 1)
        trains[name] = truth["times"][rng.random(len(drive)) < 0.005 + 0.4 * drive]
    nwb = made_session.with_units(folder / "tracked.nwb", folder / "session.nwb", trains)
    options = made_session.OPTIONS | {"protocol.table": nwb}
    whisker.make_dataset(None, folder / "data", options=options, progress=False)
    return folder / "data"


def test_a_whisker_fitted_to_the_video_gives_each_neuron_its_load(replayed, tmp_path):
    options = {"analysis": "variables", "stimuli": replayed, "logger": "none", "analysis.variables.neurons": 0}
    options["analysis.variables.inputs"] = ["moment", "moment_rate", "axial_force", "phase"]
    report = whisker.evaluate(out=tmp_path / "report", options=options, progress=False)
    with (report.path / "tables/variables.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["variable"] for row in rows] == ["axial_force", "moment_rate"]
    assert [float(row["latency_ms"]) for row in rows] == pytest.approx([10, 10], abs=2)
    assert report.metrics["variables/curvature_r/C2"] > 0.95
    assert report.metrics["variables/friction/C2"] <= 0.1
    assert any("the session was simulated with 0.25" in finding for finding in report.findings)


def test_named_inputs_of_trials_are_the_stored_signals(replayed, own_cache):
    data = TrialData(replayed, inputs=["angle", "axial_force"], lags=1, bin_samples=2, split="last")
    angle, force = data.summary.channels
    assert [(each["label"], each["unit"]) for each in (angle, force)] == [("angle", "degrees"), ("axial force", "mN")]
    splits = [split.arrays(np.arange(len(split))) for split in data.splits.values()]
    inputs = np.concatenate([each["stimulus"][~np.isnan(each["counts"][..., 0])] for each in splits])
    examples = list(whisker.open_sweeps(replayed))
    stored = [np.column_stack([each.angles_deg[0, :, 0, 0], -each.signals[0, :, 0, 0, 0, 0]]) for each in examples]
    binned = np.concatenate([each[: len(each) // 2 * 2].reshape(-1, 2, 2).mean(1) for each in stored])
    scaled = (binned - [angle["mean"], force["mean"]]) / [angle["spread"], force["spread"]]
    np.testing.assert_allclose(np.sort(inputs, 0), np.sort(scaled, 0), atol=0.02)


def test_a_friction_that_is_not_fitted_is_reported(replayed):
    finding = friction_finding(SimulatedSession(Manifest.read(replayed)), {})
    assert "not fitted here, and stays 0.25" in finding


def test_the_summary_names_a_close_rival_of_variables_that_are_too_alike(replayed):
    names = ["moment", "twist", "axial_force"]
    (data,) = SpikesOfTrials(SimulatedSession(Manifest.read(replayed)), {}, 2).with_variables(names)
    needs = [Need("moment", 0.1, ("twist",), close) for close in [(), (), (), ("axial_force",)]]
    comparison = VariableComparison([NeuronVerdict("", 99, 0.0, [need]) for need in needs], names, np.eye(3), [], 9, 9)
    findings = ComparedSession(data, {name: (name, 0) for name in names}, comparison).findings()
    assert "For 1 of them the lead over axial force is not significant" in findings[-1]
