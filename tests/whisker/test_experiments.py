"""The commands of examples/README.md, on fewer and shorter trials."""

import json
import re
import runpy
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import torch

import sim
import whisker
from neuro.encoding.likelihood import bits_per_spike
from tests.manual.markdown import ROOT, commands
from tests.whisker.analysis.evaluating import Report
from tests.whisker.planted import rat_layout
from tests.whisker.tiny_runs import tiny_dataset, tiny_run
from whisker.analysis.wall import references
from whisker.analysis.wall_mice import read_mice
from whisker.cli import evaluate, simulate, train
from whisker.runs.run import Run
from whisker.runs.spikes import traces_of
from whisker.tasks import placements

MANUAL = commands(ROOT / "examples/README.md")
COMMANDS = {"whisker-simulate": simulate, "whisker-train": train, "whisker-evaluate": evaluate}
SHORT = ["protocol.duration=0.5", "workers=1"]
QUIET = ["trainer=cpu", "trainer.precision=32-true", "logger=none"]
BRIEF = [*QUIET, "dataset.least_epoch=400", "trainer.max_epochs=2", "batch_size=16"]


def documented(fragment, *changes):
    """Run the page's command that has this in it, with some options replaced. Returns its metrics, if any."""
    (words,) = (words for words in MANUAL if fragment in " ".join(words))
    program, *options = words[words[0] == "python" :]
    if program not in COMMANDS:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", [program, *options, *changes])
            return runpy.run_path(str(ROOT / program), run_name="__main__")
    given = {option.partition("=")[0]: option.replace("=examples/", f"={ROOT}/examples/") for option in options}
    given |= {option.partition("=")[0]: option for option in changes}
    COMMANDS[program].COMMAND.main(list(given.values()))
    metrics = Path(given["out"].partition("=")[2], "metrics.json")
    return json.loads(metrics.read_text()) if metrics.exists() else None


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A lab's apparatus, simulated, and two networks of the mouse. They learn curvature, which takes seconds."""
    pytest.importorskip("pynwb")
    with chdir(folder := tmp_path_factory.mktemp("lab")), pytest.MonkeyPatch.context() as patch:
        patch.setenv("VIBRISSA_CACHE", str(folder / "cache"))
        patch.setattr(placements, "MOST_BEFORE_A_JOB", 1)  # drawing them costs more than the trials
        documented("out=data/curvature", *SHORT)
        models = "model=rnn_feedback,temporal_spatial", "dataset.path=data/curvature", "batch_size=16"
        documented("out=outputs/mouse", *models, *QUIET)
        documented("examples/apparatus.py")
        documented("out=data/trials", *SHORT, "protocol.repeats=6")
        documented("plant.py data/trials lab/planted", "--neurons", "6")
        yield folder


@pytest.mark.parametrize("job", ["0", "1"])
def test_a_network_tells_convex_from_concave_at_new_distances(folder, job):
    shown = {split: {e.object_id for e in whisker.open_sweeps("data/curvature", split)} for split in ("train", "test")}
    assert {name.split()[1] for name in shown["train"]}.isdisjoint(name.split()[1] for name in shown["test"])
    assert Run.open(folder / "outputs/mouse" / job).metrics["test/top1"] > 0.85


@pytest.mark.parametrize(("job", "layer"), [("0", "node4"), ("1", "spatial_conv2")])
def test_from_stl_files_and_nwb_files_the_ranking_recovers_the_planted_model(folder, job, layer):
    mice, run = f"lab/mice{job}", Run.open(folder / "outputs/mouse" / job)
    documented("--layer node4", "--run", str(run.path), "--layer", layer, "--mice", "4", "--neurons", "400")
    Path("lab/mice").rename(mice)
    metrics = documented("out=outputs/ranking", f"recordings={mice}", f"out=ranking{job}", "analysis.ranking.draws=200")
    scores = {key.split("/")[1]: value for key, value in metrics.items() if key.endswith("/score")}
    assert (max(scores, key=scores.get), metrics[f"ranking/{run.record.model}/layer"]) == (run.record.model, layer)
    assert scores[run.record.model] > metrics["ranking/ceiling_low"] - 0.03
    assert metrics["ranking/stimuli"] == 24


def test_planted_neurons_are_fitted_step_by_step(folder):
    fitted = {
        "ln": documented("out=outputs/steps/ln", *QUIET, "trainer.max_epochs=2"),
        "frozen": documented("out=outputs/steps/frozen", *BRIEF),
        "trained": documented("out=outputs/steps/trained", *BRIEF),
    }
    assert all(metrics["test/bits_per_spike"] > 0.3 for metrics in fitted.values()), fitted
    models = {name: whisker.load_model(f"outputs/steps/{name}") for name in fitted}
    classifier = whisker.load_model("outputs/mouse/0").state_dict()
    assert all(torch.equal(weights, classifier[name]) for name, weights in models["frozen"].trunk.state_dict().items())

    # What a run stores is what its model makes of the raw signals of those trials.
    signals = np.concatenate([example.signals for example in whisker.open_sweeps("data/trials")])
    for name, model in models.items():
        trace = traces_of(Run.open(f"outputs/steps/{name}"), "test")["2"]
        rates, stored = model(signals).detach().numpy()[..., 2], trace.rates.reshape(-1, 11)
        assert np.abs(rates[:, None] - stored).max(2).min(0).max() < 1e-3
        assert bits_per_spike(trace.rates[:, None], trace.counts[:, None]) > 0.2

    metrics = documented("out=outputs/fits", "logger=none")
    assert (metrics["models"], metrics["neurons"]) == (3, 6)
    assert re.search(r"median size is [\d.]+ whiskers", Report(Path("outputs/fits")).text)


def test_another_family_predicts_counts_per_trial_and_resumes(folder):
    whole = documented("out=outputs/counts", *BRIEF, "schedule=constant")
    assert whole["test/bits_per_spike"] > 0.2 and whole["test/examples"] == 29
    documented("out=outputs/counts", *BRIEF, "schedule=constant", "trainer.max_epochs=1", "out=cut")
    train.COMMAND.main(["resume=cut", "trainer.max_epochs=2"])
    assert Run.open("cut").metrics["test/bits_per_spike"] == pytest.approx(whole["test/bits_per_spike"], abs=1e-6)


def test_every_trial_is_tested_once_in_folds_and_its_repeats_with_it(folder):
    metrics = documented("out=outputs/steps/ln", *QUIET, "trainer.max_epochs=1", "dataset.folds=3", "out=folds")
    tested = [traces_of(Run.open(f"folds/fold{number}"), "test")["2"] for number in (1, 2, 3)]
    assert sorted(np.concatenate([each.time for each in tested])) == list(range(24 * 6 * 11))
    assert len(set().union(*(each.frames for each in tested))) == sum(len(set(each.frames)) for each in tested)
    assert metrics["test/bits_per_spike/low"] > 0


def test_a_rats_network_and_other_mismatches_are_refused_with_the_remedy(folder):
    rat = tiny_dataset(folder / "rat", layout=rat_layout(samples=55, heights=(0.0,)), classes=2)
    tiny_run(folder / "rat_run", rat, "model=rnn_feedback", "trainer.max_epochs=1")
    for fragment, changes, remedy in [
        ("out=outputs/ranking", ["runs=rat_run", "recordings=lab/planted"], r"mouse .* instead of rat .*\(array=rat"),
        ("out=outputs/steps/frozen", [*BRIEF, "readout.run=rat_run"], r"mouse .* instead of rat .*\(array=rat"),
        ("out=outputs/steps/frozen", [*BRIEF, "model=rnn_bypass"], "another network .* model.skips"),
        ("out=outputs/steps/ln", ["dataset=recording", "dataset.spikes=null"], "with dataset=trials"),
        ("out=outputs/steps/trained", ["dataset.path=rat"], "protocol=trials"),
        ("out=outputs/wall", ["runs=rat_run", f"recordings={planted_mice(folder / 'few')}"], "array=mouse"),
        ("out=outputs/wall", ["recordings=lab"], "does not hold the probe recordings"),
    ]:
        with pytest.raises(SystemExit, match=remedy):
            documented(fragment, *changes, "out=refused")


def test_a_multirun_takes_options_that_only_its_own_models_have(tmp_path):
    options = ["-m", "model=ln,nim", "dataset=trials", f"out={tmp_path / 'out'}"]
    for option, cause in ("model.lags=4", "give dataset.path=DIR"), ("model.lag=4", "no option model.lag"):
        with pytest.raises(SystemExit, match=cause):
            train.COMMAND.main([*options, option])


def planted_mice(folder):
    """Four mice whose units are tuned to distance, each with a bad unit that is not, and one that was imaged."""
    rng, distances = np.random.default_rng(0), np.arange(0, 31, 3)
    for mouse in range(5):
        (folder / f"{mouse:02}").mkdir(parents=True)
        rates = 20 * np.exp(-(((distances - rng.uniform(-5, 35, (12, 1))) / 9) ** 2))
        rates[0] = rng.uniform(0, 1000, len(distances))
        rows = [
            ",".join(map(str, [float(unit), label, *values]))
            for unit, own in enumerate(rates)
            for label, values in [("meanRate", own), ("numTrials", distances + 1)]
        ]
        (folder / f"{mouse:02}/tuning.csv").write_text(
            "\n".join([",label," + ",".join(map(str, 1.0 * distances)), *rows])
        )
        header = "sourceId,waveformSNR,rateFA,spkAmpDrift,firingDrift" if mouse < 4 else "sourceId,a,b,c,d"
        units = [f"{unit},{6 + unit},0.5,-149,174" for unit in range(12)]
        (folder / f"{mouse:02}/units.csv").write_text("\n".join([header, *units]))
    return folder


def test_the_wall_is_scored_where_whiskers_reach_it_and_so_are_its_references(folder):
    mice = planted_mice(folder / "mice")
    options = "runs=outputs/mouse/0", "analysis.ranking.repeats=2", "analysis.ranking.draws=50", "logger=none"
    metrics, report = documented("out=outputs/wall", f"recordings={mice}", *options), Report(Path("outputs/wall"))
    assert (metrics["ranking/animals"], metrics["wall/nearest_mm"], metrics["wall/farthest_mm"]) == (4, 3, 18)
    array = sim.mouse_array()
    assert f"{array.base[:, 0].max():.1f} mm from the midline" in report.text and "44 units of 4 mice" in report.text
    touched = [row["whiskers_touched"] for row in report.table("wall_distances")]
    assert touched[0] == "" and int(touched[1]) > int(touched[3]) > int(touched[6]) > 0 and set(touched[7:]) == {"0"}

    rates, upper = [mouse.rates[1:7] for mouse in read_mice(mice)[0].values()], np.triu_indices(6, 1)

    def agreement(a, b):
        return np.corrcoef((1 - np.corrcoef(a))[upper], b[upper])[0, 1]

    others = [agreement(own, 1 - np.corrcoef(np.hstack(rates[:n] + rates[n + 1 :]))) for n, own in enumerate(rates)]
    plain = np.mean([agreement(own, np.abs(np.arange(6) - np.arange(6)[:, None])) for own in rates])
    assert metrics["wall/other_mice"] == pytest.approx(np.mean(others), abs=1e-5)
    assert [metrics["wall/plain_distance"], metrics["ranking/plain distance/score"]] == pytest.approx(
        [plain] * 2, abs=1e-5
    )
    layers = {row["layer"] for row in report.table("ranking_layers") if row["model"] == "rnn_feedback"}
    assert layers >= {f"node{number}" for number in range(1, 9)} | {"head1", "head2"}


def test_the_real_mice_give_the_known_references(real_data):
    mice, distances = read_mice(real_data / "neural/sofroniew2015_wall_distance")
    assert (len(mice), sum(len(mouse.units) for mouse in mice.values())) == (13, 209)
    found = references(mice, distances, distances, "pearson")
    assert found == pytest.approx({"other_mice": 0.698, "plain_distance": 0.604}, abs=5e-4)


def test_the_thalamus_neuron_is_predicted_from_its_simulated_whisker(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VIBRISSA_CACHE", str(tmp_path / "cache"))
    Path("VPM_cell_83_E2.mat").symlink_to(real_data / "recordings/rat_vpm_whisking/VPM_cell_83_E2.mat")
    documented("examples/thalamus.py")
    documented("out=data/thalamus", "workers=1")
    tracked = np.loadtxt("thalamus/angles2.csv", delimiter=",", skiprows=1)[:, 1]
    theta = whisker.open_sweeps("data/thalamus")[1].angles_deg[0, :, 0, 0]
    np.testing.assert_allclose(theta, 180 + (tracked[:10_000] + tracked[1:10_001]) / 2, atol=0.5)
    documented("out=outputs/thalamus", "dataset.split=blocks", *QUIET)
    run = Run.open("outputs/thalamus/1")
    assert traces_of(run, "test")["83"].counts.sum() > 200
    assert run.metrics["val/bits_per_spike"] > 0.1 and run.metrics["test/bits_per_spike"] > 0
