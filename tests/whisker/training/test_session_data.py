"""Fits to named variables, from tracking and from simulated trials, and the report on which each neuron needs."""

import csv
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

import sim
import whisker
from benchmarks.variables import write_hour
from whisker.generation.session_segments import tracked_variables_and_spikes
from whisker.training.session_data import SessionData

RATE, TRIALS, FRAMES = 500, 20, 1000
READING = {"angle_zero": "caudal", "curvature_sign": "forward"}


def write_table(path, columns):
    np.savetxt(path, np.column_stack(list(columns.values())), "%.6f", ",", header=",".join(columns), comments="")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Filmed only in its trials, on a clock that starts at 100 s. Neurons 1 and 2 lag the moment and phase by 8 ms."""
    folder, rng = tmp_path_factory.mktemp("lab"), np.random.default_rng(0)
    frames = np.arange(TRIALS * FRAMES)
    times = 100 + frames / RATE + frames // FRAMES
    slow = [np.interp(frames / 100, np.arange(202), rng.normal(size=202)) for _ in range(3)]
    phase = 2 * np.pi * np.cumsum(12 + 2 * slow[0]) / RATE
    angle = 80 + 3 * slow[1] + 10 * np.exp(0.4 * slow[2]) * np.cos(phase)
    push = (angle - rng.uniform(80, 92, TRIALS).repeat(FRAMES)).clip(0)
    seen = angle + 0.3 * rng.normal(size=len(frames))
    seen[5000:5050] = np.nan
    columns = {"time_s": times, "C2_deg": seen, "C2_curvature_per_mm": 0.02 - 0.002 * push, "C2_touch": push > 0}
    write_table(folder / "tracking.csv", columns)
    rates = np.column_stack([0.01 + 0.05 * push, 0.05 * np.exp(1.5 * np.cos(phase - 1)), np.full(len(push), 0.05)])
    frame, unit = np.nonzero(rng.random(rates.shape) < np.roll(rates, 4, axis=0))
    write_table(
        folder / "spikes.csv", {"time_s": times[frame] + rng.uniform(-9e-4, 9e-4, len(frame)), "unit": unit + 1}
    )
    return {"path": str(folder / "tracking.csv"), "spikes": str(folder / "spikes.csv"), **READING}


def options_of(settings, **more):
    return {
        "dataset": "session",
        "logger": "none",
        **{f"dataset.{key}": value for key, value in (settings | more).items()},
    }


def test_two_commands_go_from_tracking_to_verdicts_and_named_figures(lab, tmp_path, own_cache, monkeypatch):
    monkeypatch.chdir(tmp_path)
    of_latest_run = {"analysis": "variables", "logger": "none", "analysis.variables.neurons": 0}
    with pytest.raises(whisker.InputError, match="stimuli=DATASET"):
        whisker.evaluate(options=of_latest_run, progress=False)
    options = options_of(lab, stiffness=2.0, inputs=["moment", "phase", "amplitude"])
    run = whisker.fit("glm", options.pop("dataset.path"), options=options, out="outputs/run", progress=False)
    assert run.metrics["test/bits_per_spike"] > 0.3
    options = {"analysis": ["variables", "filters"], "logger": "none", "analysis.variables.neurons": 1}
    report = whisker.evaluate(run, out=tmp_path / "report", options=options, progress=False)

    def table(name):
        with (report.path / "tables" / f"{name}.csv").open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    rows = table("variables")
    assert [row["verdict"] for row in rows] == ["moment", "phase", "none of the variables"]
    assert any("Tracking alone gives no forces" in finding for finding in report.findings)
    compared = (report.path / "report.html").read_text(encoding="utf-8").partition("were compared over")[0][-200:]
    assert "velocity" in compared  # although the run was not fitted to it
    assert float(rows[0]["latency_ms"]) == pytest.approx(8)
    rates = {float(row["time_ms"]): float(row["rate_hz"]) for row in table("variables_touches") if row["neuron"] == "1"}
    assert 6 < min(time for time, rate in rates.items() if time >= 0 and rate > 25) < 14
    assert {row["unit"] for row in table("variables_tuning") if row["variable"] == "moment"} == {"mN·mm"}
    assert "s.d." in table("fields_glm")[0]["channel"] and (report.path / "figures/variables_neurons-1.png").exists()
    latest = whisker.evaluate(options=of_latest_run, progress=False)
    assert latest.findings and set(latest.findings) <= set(report.findings)


def test_inputs_are_scaled_on_training_bins_and_every_tracked_bin_is_scored_once(lab, own_cache):
    data = SessionData(**lab, inputs=["angle", "phase"], lags=3, history=5, split="last")
    assert [each["variable"] for each in data.summary.channels] == ["angle", "phase", "phase"]
    assert sum(bins[0] for bins in data.summary.scored.values()) == TRIALS * FRAMES - 50
    session = tracked_variables_and_spikes({"whiskers": None, "stiffness": None, **lab}, ["angle"], 2)
    angle, spikes, channel = session.inputs.column("angle", 0), session.counts_of(0), data.summary.channels[0]
    for split in "train", "test":
        arrays = data.splits[split].arrays(np.arange(len(data.splits[split])))
        is_scored = ~np.isnan(arrays["counts"][..., 0])
        bins, inputs = (arrays["start"][:, :1] + np.arange(50))[is_scored], arrays["stimulus"][:, 2:][is_scored]
        assert channel["mean"] + channel["spread"] * inputs[:, 0] == pytest.approx(angle[bins], abs=0.05)
        assert np.array_equal(arrays["counts"][..., 0][is_scored], spikes[bins])
        assert np.array_equal(
            arrays["past"][:, 4:-1, 0][is_scored][bins % FRAMES > 0], spikes[bins[bins % FRAMES > 0] - 1]
        )
        assert np.isnan(arrays["past"][arrays["start"][:, 0] % FRAMES == 0, :5]).all()
        if split == "train":
            assert inputs.mean(0) == pytest.approx(0, abs=0.01) and inputs.std(0) == pytest.approx(1, abs=0.01)


def test_a_table_of_trials_chooses_the_frames(lab, tmp_path, own_cache):
    starts = 100.5 + 3 * np.arange(TRIALS)
    write_table(tmp_path / "t.csv", {"onset_s": starts, "stop_time_s": starts + 1, "outcome": np.arange(TRIALS) % 2})
    data = SessionData(
        **lab, inputs=["angle"], lags=1, intervals=str(tmp_path / "t.csv"), where={"outcome": 1}, bin_ms=4
    )
    assert sum(bins[0] for bins in data.summary.scored.values()) == TRIALS // 2 * 250


def test_an_nwb_file_needs_no_trials(tmp_path):
    write_hour(tmp_path / "short.nwb", seconds=3)
    settings = {"path": tmp_path / "short.nwb", "spikes": None, "whiskers": ["C2"], "stiffness": None}
    session = tracked_variables_and_spikes(settings, "all", 2)
    with h5py.File(tmp_path / "short.nwb") as file:
        assert session.counts_of(0).sum() == len(file["units/spike_times"]) > 0
    assert session.trial.tolist() == [0] * 1500 and "touch_onset" in session.inputs.names


def test_each_element_of_a_struct_array_has_its_own_clock(tmp_path):
    ticks = 4000 + 20 * np.arange(2000)
    records = [
        {"clock": ticks, "position": 60 + 20 * np.sin(ticks / 200 + each), "spikes": ticks[100 + each :: 100]}
        for each in range(3)
    ]
    fields = list(records[0])
    scipy.io.savemat(
        tmp_path / "cell.mat",
        {"bouts": np.array([tuple(each.values()) for each in records], [(f, object) for f in fields])},
    )
    settings = {"path": tmp_path / "cell.mat", "spikes": None, "whiskers": None, "stiffness": None, **READING}
    with pytest.raises(sim.InputError, match=r"dataset\.intervals=bouts"):
        tracked_variables_and_spikes(settings, "all", 1)
    settings |= {"intervals": "bouts", "angle_variable": "position", "time_variable": "clock"}
    session = tracked_variables_and_spikes(settings | {"time_unit": "samples", "sample_rate": 20_000}, "all", 1)
    expected = [2000 * each + frame for each in range(3) for frame in range(100 + each, 2000, 100)]
    assert np.flatnonzero(session.counts_of(0)).tolist() == expected and session.inputs.rate == pytest.approx(1000)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": ["axial_force"]}, "no axial_force here.*dataset=trials"),
        ({"inputs": ["Mz"]}, "no variable 'Mz'"),
        ({"whiskers": ["D1"]}, "'C2'"),
        ({"spikes": None}, r"dataset\.spikes"),
        ({"lags": None}, "model=glm"),
        ({"stiffness": -1}, "stiffness"),
    ],
)
def test_what_cannot_be_had_is_refused_by_name(lab, changes, message, own_cache):
    with pytest.raises(sim.InputError, match=message):
        SessionData(**{"lags": 2} | lab | changes)


def test_the_moment_needs_the_sign_of_a_curvature_whose_title_does_not_define_it(lab, tmp_path, own_cache):
    (tmp_path / "t.csv").write_text(Path(lab["path"]).read_text().replace("curvature_per_mm", "curvature"))
    changes = {"path": str(tmp_path / "t.csv"), "curvature_unit": "per_mm", "curvature_sign": None}
    with pytest.raises(sim.InputError, match=r"dataset\.curvature_sign"):
        SessionData(**lab | changes, inputs=["moment"], lags=2)


def test_spikes_on_another_clock_are_refused(lab, tmp_path, own_cache):
    write_table(tmp_path / "early.csv", {"time_s": np.linspace(0, 60, 500), "unit": np.ones(500)})
    with pytest.raises(sim.InputError, match="one clock"):
        SessionData(**lab | {"spikes": str(tmp_path / "early.csv")}, lags=2)
