"""From an NWB file to a dataset of unequal trials, a fitted whisker, fits to spikes and psychometric curves."""

import csv
import json
from itertools import pairwise

import numpy as np
import pytest

import sim
import whisker
from benchmarks import made_session
from benchmarks.nulls.sessions import fit_of_short_trials
from benchmarks.sessions import AS_MADE
from sim.calibration import taper
from sim.calibration.bending import Replay, Shape
from whisker.analysis import replays
from whisker.analysis.behaviour import Choices
from whisker.generation.session import SimulatedSession
from whisker.shards.batches import SweepBatches
from whisker.shards.manifest import Manifest
from whisker.training.trial_data import TrialData

TRIALS, TAPER = 12, 0.6
STEPS = np.linspace(45_000, 110_000, TRIALS).astype(int)[np.arange(TRIALS) * 5 % TRIALS]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The folder, and the truth. A unit fires once in each ms of touch."""
    folder = tmp_path_factory.mktemp("session")
    behaviour = made_session.Behaviour(STEPS, STEPS > 80_000, STEPS > 70_000)
    truth = made_session.simulate_session(
        behaviour, made_session.planted_array(TAPER), sim.RodEngine(friction=0), TRIALS
    )
    made_session.save_nwb(folder / "tracked.nwb", truth, behaviour)
    units = {"touch": truth["times"][truth["touching"]], "always": np.arange(0.0005, 60, 0.001)}
    nwb = made_session.with_units(folder / "tracked.nwb", folder / "session.nwb", units)
    options = AS_MADE | {"protocol.table": nwb, "protocol.rate": 200}
    whisker.make_dataset(None, folder / "data", options=options, progress=False)
    return folder, truth


def test_trials_are_stored_whole_and_batches_hold_only_what_all_of_them_have(made):
    folder, truth = made
    sweeps = whisker.open_sweeps(folder / "data")
    assert json.loads((folder / "data/manifest.json").read_text())["version"] == 2
    examples, (starts, stops) = list(sweeps), truth["trial_times"].T[:2]
    lengths = np.array([example.signals.shape[1] for example in examples])
    assert lengths == pytest.approx(200 * (stops - starts), abs=2) and np.ptp(lengths) > 20
    assert (sweeps.layout.samples, sweeps.layout.longest) == (lengths.min(), lengths.max())
    for example, steps in zip(examples, STEPS, strict=True):
        assert example.latents["columns"]["pole_position"] == steps
        times = example.latents["start_s"] + (np.arange(example.latents["samples"]) + 0.5) / 200
        assert (
            np.abs(example.angles_deg[0, :, 0, 0] - np.interp(times, truth["times"], truth["angles_deg"][:, 0])).mean()
            < 0.4
        )
    [batch] = SweepBatches(sweeps, TRIALS, angles=True)
    for name in ("signals", "angles_deg"):
        np.testing.assert_array_equal(batch[name], [getattr(each, name)[:, : lengths.min()] for each in examples])


def test_a_fit_to_spikes_scores_every_simulated_bin_and_no_other(made):
    folder, _ = made
    options = {"lags": 2, "bin_samples": 2, "onset": "start_time", "shards": folder / "shards"}
    data = TrialData(folder / "data", folder / "session.nwb", **options)
    batches = [data.batch(split, np.arange(len(data.splits[split]))) for split in data.splits]
    counts = np.concatenate([batch["counts"].flatten(0, 1) for batch in batches])
    counts = counts[~np.isnan(counts[:, 1])]
    assert len(counts) == (SimulatedSession(Manifest.read(folder / "data")).samples // 2).sum()
    assert (counts[:, 1] == 10).all()


def test_the_planted_whisker_is_found_and_the_next_simulation_can_use_it(made):
    folder, _ = made
    options = {"analysis": "tracking", "stimuli": folder / "data", "logger": "none", "analysis.tracking.seconds": 8}
    report = whisker.evaluate(out=folder / "report", options=options, progress=False)
    scores = {name.removeprefix("tracking/C2/"): value for name, value in report.metrics.items()}
    assert scores["taper_low"] < TAPER < scores["taper_high"] < TAPER * 1.1
    assert scores["fitted/curvature_r2"] > 0.9 > scores["as_given/curvature_r2"]
    assert scores["fitted/touch_found"] > 0.9 and scores["fitted/touch_confirmed"] > 0.9
    assert any("cannot give absolute stiffness" in finding for finding in report.findings)
    fitted, planted = (
        sim.array_from_table(folder / "report/tables/fitted_array.csv", whiskers=["C2"]),
        made_session.planted_array(TAPER),
    )
    for field in ("tip_radius", "curvature", "base", "theta", "zeta", "length"):
        np.testing.assert_allclose(getattr(fitted, field), getattr(planted, field), rtol=0.05)


def test_a_search_goes_on_from_a_taper_at_which_the_whisker_nearly_slips_past_the_pole(made):
    session = SimulatedSession(Manifest.read(made[0] / "data"))
    recipe = replays.replaying_recipe(session)
    replay = Replay.of(recipe.protocol, recipe.rig, 0, (0, 3))
    errors = taper._Errors(replay, replays._films(session, replay, session.tracking(smooth_hz=0), 0)[9:11])
    shapes = (Shape(each, 0.014) for each in np.arange(TAPER, 0.94, 0.02))
    holds = next(a for a, b in pairwise(shapes) if np.abs(errors(b) - errors(a)).max() > 0.02)
    assert holds.taper > 1.1 * TAPER
    assert taper._least_squares(errors, holds)[0].taper == pytest.approx(TAPER, rel=0.05)


def test_no_taper_is_claimed_without_touches_or_from_other_trials():
    in_air = fit_of_short_trials(np.random.default_rng(0), 0.5, reach_mm=20)
    assert "touches in 0" in in_air.doubt and in_air.shape.taper == pytest.approx(0.94, abs=0.01)
    assert in_air.shape.curvature == pytest.approx(0.014, rel=0.05)
    assert fit_of_short_trials(np.random.default_rng(0), 0.5, shuffled=True).doubt


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """A pole is near if it is within the whisker's reach. The animal's own threshold is at 10 mm."""
    folder, rng = tmp_path_factory.mktemp("choices"), np.random.default_rng(0)
    rows = ["class,x_mm,duration_s,lick,correct,coin"]
    for x in rng.uniform(7, 19, 160):
        lick = (x < 10) != (rng.random() < 0.05)
        rows.append(
            f"{'near' if x < 13 else 'far'},{x},{rng.uniform(0.1, 0.15)},{lick},{int(lick == (x < 13))},{rng.random()}"
        )
    (folder / "trials.csv").write_text("\n".join(rows))
    options = {"protocol": "trials", "protocol.table": folder / "trials.csv", "protocol.rate": 200, "workers": 1}
    options |= {"protocol.constants": {"mesh": "pole", "follicle": "C2", "y_mm": 1.5}}
    options |= {"protocol.held_out": {"val": 0.15, "test": 0.35}, "protocol.phase_deg": [0, 30]}
    options |= {"array": "mouse", "array.whiskers": ["C2"], "protocol.amplitude_deg": 20}
    for part in range(2):  # a job in parts draws no placements
        whisker.make_dataset(None, folder / "data", options=options | {"parts": 2, "part": part}, progress=False)
    options = {"trainer.max_epochs": 12, "batch_size": 16, "logger": "none"}
    return whisker.fit("spatiotemporal_1c0f", folder / "data", out=folder / "run", options=options, progress=False)


def behaviour(run, out, **options):
    options = {f"analysis.behaviour.{name}": value for name, value in options.items()}
    return whisker.evaluate(run, out=out, options={"analysis": "behaviour", "logger": "none"} | options, progress=False)


def test_a_model_and_the_animal_each_get_their_own_threshold_or_none(classifier, tmp_path):
    report = behaviour(classifier, tmp_path / "x", along="x_mm", correct="correct")
    with (report.path / "tables/psychometric.csv").open() as file:
        model, animal = csv.DictReader(file)
    assert (model["trials"], animal["trials"]) == ("56", "160")
    assert 11.5 < float(model["threshold"]) < 14.5 and float(model["slope"]) < 0
    assert float(animal["threshold_from"]) < 10 < float(animal["threshold_to"]) < 11
    report = behaviour(classifier, tmp_path / "coin", along="coin", choice="lick", chosen="near")
    assert sum("no curve is fitted" in finding for finding in report.findings) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "along=NAME. There are: .*coin"),
        ({"along": "x", "choice": "lick"}, "which class a yes chooses"),
        ({"along": "x", "choice": "coin"}, "Each trial needs 1 or 0"),
        ({"along": "x", "chosen": "go"}, "not a class"),
    ],
)
def test_unclear_choices_are_refused(classifier, tmp_path, options, message):
    with pytest.raises(whisker.InputError, match=message):
        behaviour(classifier, tmp_path / "report", **options)


def test_the_real_mouse_licks_wherever_the_pole_is(real_data):
    mouse = made_session.real_behaviour(real_data)
    assert Choices.judged("", mouse.steps * 1.0, mouse.licked * 1.0, 0.05, 1, 0, is_animal=True).curve is None
    assert Choices.judged("", mouse.steps * 1.0, mouse.is_go * 1.0, 0.05, 1, 0, is_animal=True).curve is not None
