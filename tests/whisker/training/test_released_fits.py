"""Fits of the first release get their own shards back from files that are now refused, or are read otherwise."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from tests.whisker.simulating import TOY
from whisker.errors import InputError
from whisker.generation.recordings import kept_shards
from whisker.generation.shard_cache import EarlierShards
from whisker.shards.segments import RecordingManifest
from whisker.training.recording_data import RecordingData
from whisker.training.trial_data import TrialData

SIMULATION = [TOY[0], "workers=1", "protocol=trials", "protocol.table=trials.csv", "protocol.rate=50"]
SIMULATION += ["array.whiskers=[C1,C2]", "out=trials"]
STIMULUS_FILES = ["labelled.npz", "timed.npz", "curated.nwb", "gaps_stimulus.csv", "counted_stimulus.csv", "lab"]
STIMULUS_FILES += ["bare_stimulus.txt"]
TRIAL_FILES = ["text_ids.npz", "text_ids.mat", "listed.npz", "curated.nwb", "day1_spikes.csv", "sessions"]
FITS = {f"stimulus {name}": {"path": name, "lags": 3, "frame_rate": 50, "time_unit": "s"} for name in STIMULUS_FILES}
FITS |= {f"trials {name}": {"path": "trials", "spikes": name} for name in TRIAL_FILES}
FRAMES, TRIALS, SPIKES = 2000, 20, 900


def write_table(path, **columns):
    rows = zip(*columns.values(), strict=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in [columns, *rows]) + "\n")


def write_recordings(folder):
    rng, frame, trial = np.random.default_rng(0), np.arange(FRAMES), np.arange(TRIALS)
    bars, counts = rng.integers(-1, 2, (FRAMES, 8)), rng.poisson(0.5, (FRAMES, 3))
    times, units = np.sort(rng.uniform(0, 40, SPIKES)), rng.choice(["n2", "n10", "n1"], SPIKES)
    probe, quality = rng.choice(["A", "B"], SPIKES), ["good", "noise", "mua"]
    poles = {"stimulus": [f"pole{n % 2}" for n in trial], "mesh": ["pole"] * TRIALS, "follicle": ["C2"] * TRIALS}
    write_table(folder / "trials.csv", trial=trial, **poles, x_mm=10 + trial)

    labels = {"split": frame % 3, "image": frame // 7 % 9, "frame": frame + 5 * (frame // 500), "valid": frame % 2}
    np.savez(folder / "labelled.npz", stimulus=bars, counts=counts, quality=quality, trial_number=frame // 90, **labels)
    intervals = {"start_time": [1, 20], "stop_time": [15, 30], "invalid_times": [[2, 3]]}
    np.savez(folder / "timed.npz", stimulus=bars, spike_times=times, spike_units=units, probe=probe, **intervals)
    with h5py.File(folder / "curated.nwb", "w") as file:
        trains = [times[units == name] for name in np.unique(units)]
        for place in "units", "processing/ecephys/resorted":
            table = file.create_group(place)
            table.update(id=[7, 3, 5], spike_times=np.concatenate(trains))
            table.update(spike_times_index=np.cumsum([len(train) for train in trains]))
            table.update(KSLabel=["mua", "good", "good"], quality=quality, ClusterClass=["SU", "MU", "MU"])
        file.create_group("stimulus/presentation/bars").update(data=bars, timestamps=frame / 50)
        file.create_group("intervals/trials").update(id=trial, start_time=2.0 * trial, stop_time=2 * trial + 1.9)
        file.create_group("general/extracellular_ephys/probeA")
        file["units/electrode_group"] = ["probeA", "probeB", "probeB"]
        invalid = file.create_group("intervals/invalid_times")
        invalid.update(start_time=[4.1], stop_time=[4.5], tags=["probeA"], tags_index=[1])

    columns = {f"bar{number}": column for number, column in enumerate(bars.T)}
    write_table(folder / "gaps_stimulus.csv", **columns)
    lines = (folder / "gaps_stimulus.csv").read_text().splitlines()
    (folder / "gaps_stimulus.csv").write_text("\n".join([*lines[:99], "", *lines[99:500], "," * 7, *lines[500:]]))
    write_table(folder / "counted_stimulus.csv", **columns, **labels)
    (folder / "bare_stimulus.txt").write_text("1\n\n" + "\n".join(map(str, rng.normal(size=FRAMES))))
    for name in "gaps", "counted", "bare":
        write_table(folder / f"{name}_spikes.csv", unit=units, time_s=times, probe=probe, depth=rng.permutation(probe))
    write_table(folder / "counted_trials.csv", start_time=[1], stop_time=[20])

    session = {"spike_times": times, "onset": 2.0 * trial, "trial": trial}
    np.savez(folder / "text_ids.npz", **session, spike_unit=units, probe=probe, quality=quality, bad_trials=[3, 4])
    savemat(folder / "text_ids.mat", session | {"unit": units.astype(object)})
    np.savez(folder / "listed.npz", **session, unit=rng.choice([4, 9, 11], SPIKES), unit_ids=[11, 4, 30, 9])
    write_table(folder / "day1_spikes.csv", trial=(times // 2).astype(int), unit=units, time_s=times % 1, probe=probe)
    write_table(folder / "day1_trials.csv", trial=trial, onset_s=2 * trial)

    for name, files in {"lab": ["labelled.npz", "timed.npz"], "sessions": ["text_ids.npz", "listed.npz"]}.items():
        (folder / name / "old").mkdir(parents=True)
        for file in files:
            shutil.copy(folder / file, folder / name)
        shutil.copy(folder / files[0], folder / name / "old")
        (folder / name / "sorted.pkl").touch()
        (folder / name / "depths.txt").write_text("120\n340\n")


@pytest.fixture(scope="module")
def written(tmp_path_factory, release):
    folder = tmp_path_factory.mktemp("written")
    write_recordings(folder)
    script = Path(__file__).with_name("write_released_fits.py")
    command = [sys.executable, "-P", script, release, json.dumps(SIMULATION), json.dumps(FITS)]
    environment = os.environ | {"PYTHONPATH": str(release), "VIBRISSA_CACHE": str(folder / "cache")}
    subprocess.run(command, cwd=folder, env=environment, check=True)
    return folder


@pytest.fixture(autouse=True)
def with_an_empty_cache(written, tmp_path, monkeypatch):
    monkeypatch.chdir(written)
    monkeypatch.setenv("VIBRISSA_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("name", FITS)
def test_a_run_gets_its_own_neurons_and_split(name, tmp_path):
    stored = RecordingManifest.read(Path("runs", name, "dataset"))
    kind = TrialData if name.startswith("trials") else RecordingData
    data = kind(**FITS[name], earlier_run=Path("runs", name))
    assert data.manifest.fingerprint == stored.fingerprint
    then, now = Path(Path("runs", name, "location.txt").read_text()), Path(data.identity["location"])
    assert tmp_path in now.parents
    assert (now / "train-00000.tar").read_bytes() == (then / "train-00000.tar").read_bytes()


def test_shards_that_are_still_where_the_run_had_them_are_not_made_again():
    run = Path("runs", "stimulus lab")
    stored, location = RecordingManifest.read(run / "dataset"), Path((run / "location.txt").read_text())
    found = kept_shards("lab", stored.recipe, pytest.fail, None, EarlierShards(run / "dataset", location))
    assert Path(found.store.location) == location


def test_a_recording_that_was_added_since_is_not_passed_over(tmp_path):
    shutil.copytree("sessions", tmp_path / "sessions")
    shutil.copy("listed.npz", tmp_path / "sessions" / "later.npz")
    with pytest.raises(InputError, match=r"dataset\.ignore"):  # They are other data now, and are read by today's rules.
        TrialData("trials", tmp_path / "sessions", earlier_run="runs/trials sessions")
