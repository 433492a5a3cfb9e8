"""``whisker-inspect``, as a user runs it: what it says, its exit status, and that its next command works."""

import json
import os
import re
import shlex
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from scipy.io import savemat

from tests.whisker.processes import finish, python
from tests.whisker.readers.writers import write_phy
from tests.whisker.tiny_runs import tiny_dataset, tiny_run
from whisker.cli import evaluate, simulate, train
from whisker.cli.inspect import main
from whisker.inspection.options import split_arguments
from whisker.jobs.job import invocation

CARD = "v 0 0 0\nv {} 0 0\nv 2 1 0\nv 0 1 0\nf 1 2 3 4\n"
COMMANDS = {"whisker-train": train, "whisker-simulate": simulate, "whisker-evaluate": evaluate}


@pytest.fixture
def inspect(tmp_path, monkeypatch, capsys, own_cache):
    """Runs the command in ``tmp_path``. Every command that it suggests must be one that its program accepts."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        found = main(list(map(str, arguments)))
        text = "".join(capsys.readouterr())
        assert found == status, text
        for program, *options in suggested(text):
            COMMANDS[program].COMMAND.compose(options)
        return text

    return run


def suggested(text):
    return [shlex.split(line) for line in re.findall(r"^(?:Next|Or): +(.*)", text, re.MULTILINE)]


def recording(path):
    spikes = {"spike_times": [50, 150, 160, 250], "spike_units": [1, 2, 2, 3], "quality": ["good", "mua", "noise"]}
    np.savez(path, stimulus=np.eye(5, 2), frame_rate=10, time_unit="ms", lfp=np.ones(9), **spikes)


def meshes(folder):
    for number in range(6):
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        (folder / "ab"[number % 2] / f"{number}.obj").write_text(CARD.format(2 + number))


def test_options_are_added_until_a_file_reads_and_the_next_command_fits_the_same_neurons(inspect, tmp_path):
    random = np.random.default_rng(0)
    np.savez("cell.npz", bars=random.normal(size=(3000, 4)), spk=np.sort(random.uniform(0, 30_000, 900)))
    text = inspect("cell.npz", status=1)
    assert "bars: 3000 × 4" in text and "dataset.names.stimulus=NAME" in text and not suggested(text)
    options = ["dataset.names.stimulus=bars", "names.spike_times=spk", "frame_rate=100"]
    text = inspect("cell.npz", *options, "analysis.ranking.time_unit=ms")
    assert "3,000 frames of size 4 at 100 Hz (30 s)" in text and "Mean spikes/s: 30." in text

    ((_, *command),) = suggested(text)
    train.COMMAND.main(
        [*command, "trainer=cpu", "trainer.max_epochs=1", "dataset.least_epoch=1", "logger=none", "out=run"]
    )
    text = inspect("run")
    assert "Mean spikes/s: 30." in text and "The fit went wrong" in text  # the spikes are noise
    shards = json.loads((tmp_path / "run/run.json").read_text())["dataset"]["location"]
    assert "Neurons: 1 single, 0 multi-unit" in inspect(shards)


def test_a_session_with_trials_gets_a_command_for_each_use(inspect, tmp_path):
    write_phy(tmp_path / "phy", np.arange(1, 400) * 3000, np.arange(1, 400) % 2)
    (tmp_path / "phy/trials.csv").write_text(
        "go_s,shape\n" + "".join(f"{2 * t + 1},{'ab'[t % 2]}\n" for t in range(12))
    )
    text = inspect("phy", "label=shape", "dataset.onset=go_s", "window=[0,0.5]")
    assert text.count("12 trials of 2 stimuli") == 2 and "more than one way" in text
    fit, rank = suggested(text)
    assert {"dataset.spikes=phy", "dataset.label=shape"} <= set(fit)
    assert {"recordings=phy", "analysis.ranking.onset=go_s", "window=[0,0.5]"} <= set(rank)


def test_experiments_that_a_fit_would_not_pool_are_refused(inspect, tmp_path):
    (tmp_path / "lab").mkdir()
    for rate in 10, 20:
        np.savez(f"lab/{rate}.npz", stimulus=np.eye(5, 2), counts=np.ones((5, 1)), frame_rate=rate)
    assert "dataset.pool_unlike=true" in inspect("lab", status=1)
    assert "2 experiments" in inspect("lab", "dataset.pool_unlike=true")
    assert "20: " not in inspect("lab", "exclude=[20*]")


def test_meshes_alone_in_folders_and_in_an_index(inspect, tmp_path):
    meshes(tmp_path / "set")
    assert "Triangles: 2, on 4 vertices" in inspect("set/a/0.obj")
    (tmp_path / "set/empty").mkdir()
    assert "objects.classes=" in inspect("set", status=1)
    assert "Meshes: 6" in inspect("set", "objects.classes=[a,b]")
    assert "Meshes: 6" in inspect("set", "ignore=empty")
    (tmp_path / "index.csv").write_text("path,category\na/0.obj,x\na/2.obj,x\nb/1.obj,y\n")
    assert "objects.root" in inspect("index.csv", status=1)
    assert "objects.index=index.csv objects.root=set" in inspect("index.csv", "objects.root=set")
    (tmp_path / "core/03001627/1a").mkdir(parents=True)
    (tmp_path / "core/03001627/1a/model.obj").write_text(CARD.format(2))
    assert "objects=shapenet" in inspect("core")


def test_tracking_takes_its_options_and_names_the_array_that_fits(inspect, tmp_path):
    (tmp_path / "t.csv").write_text("frame,LC2_deg,RC2_deg,p\n0,5,5,1\n1,7,7,1\n2,9,9,1\n")
    assert "protocol.ignore" in inspect("t.csv", "frame_rate=50", status=1)
    ((_, *options),) = suggested(inspect("t.csv", "frame_rate=50", "protocol.ignore=[p]"))
    assert {"array.side=both", "protocol.angles=t.csv", "protocol.frame_rate=50"} <= set(options)
    (tmp_path / "u.csv").write_text("time_s,B6\n0,5\n0.1,7\n")
    assert "'mouse' has no such whisker" in inspect("u.csv", "array=mouse", "angle_unit=deg", status=1)
    assert "C1, at 5° to 7°" in inspect("u.csv", "protocol.whisker_names={B6:C1}")
    (tmp_path / "e.csv").write_text("time_s,E0\n0,5\n0.1,7\n")  # as release 0.1 called the mouse's E1
    assert "add 1 to every name in row E" in inspect("e.csv", status=1)
    (tmp_path / "trials.csv").write_text("stimulus,mesh,follicle\na,pole,C2\n")
    assert "protocol=trials protocol.table=trials.csv" in inspect("trials.csv")


def test_a_table_that_is_both_tracking_and_a_stimulus_is_not_guessed_at(inspect, tmp_path):
    (tmp_path / "a_stimulus.csv").write_text("time_s,C2_deg\n" + "".join(f"{t / 10},{t % 7 - 3}\n" for t in range(50)))
    (tmp_path / "a_spikes.csv").write_text("time_s\n0.5\n1.5\n4.5\n")
    assert "spikes for a_stimulus.csv, inspect that" in inspect("a_spikes.csv", status=1)
    text = inspect("a_stimulus.csv")
    assert "more than one way" in text
    assert [program for program, *_ in suggested(text)] == ["whisker-simulate", "whisker-train"]
    assert [program for program, *_ in suggested(inspect("a_stimulus.csv", "--as", "recording"))] == ["whisker-train"]


def test_tracking_with_spikes_leads_to_a_fit_of_the_session(inspect, tmp_path):
    frames = np.arange(1000)
    angles = 80 + 20 * np.sin(frames / 10)
    np.savetxt("angles.csv", np.c_[frames, angles], "%g", ",", header="frame,C2_deg", comments="")
    (tmp_path / "spikes.csv").write_text("time_s\n0.5\n1.0\n1.5\n")
    options = ["angles.csv", "spikes=spikes.csv", "frame_rate=500"]
    assert "\n    Where does 0° point?" in inspect(*options)
    text = inspect(*options, "angle_zero=caudal")
    assert "2 s of 'C2'" in text and "Mean spikes/s: 1.5." in text
    assert {"dataset=session", "dataset.spikes=spikes.csv", "dataset.angle_zero=caudal"} <= set(suggested(text)[0])

    trials = np.array([(angles, [0.5, 1.0])] * 2, [("position", object), ("spikes", object)])
    savemat("cell.mat", {"trials": trials})
    text = inspect("cell.mat", "intervals=trials", "angle_variable=position", "frame_rate=500", "angle_zero=caudal")
    assert "in 2 trials" in text and "bout=" not in text and "dataset=session" in suggested(text)[0]


def test_the_sheets_of_a_workbook_are_listed(inspect):
    book = Workbook()
    for row in ["stimulus", "n1", "n2"], ["pole", 1.5, 2.5], ["wall", 3.5, 1.5]:
        book.active.append(row)
    book.create_sheet("notes").append(["tired mouse"])
    book.save("mouse.xlsx")
    assert "several sheets: Sheet, notes" in inspect("mouse.xlsx", status=1)
    assert "Stimuli: 'pole', 'wall'" in inspect("mouse.xlsx", "ignore=[notes]")


def test_datasets_runs_and_reports_are_described_without_torch_and_nothing_is_written(inspect, tmp_path):
    run = tiny_run(tmp_path / "sweep/0", tiny_dataset(tmp_path / "data"))
    shutil.copytree(run.path, "sweep/1")
    (tmp_path / "sweep/1/metrics.json").unlink()
    (tmp_path / "sweep/multirun.yaml").write_text("hydra: {}")
    evaluate.COMMAND.main(["runs=sweep/0", "analysis=overview", "logger=none", "out=report"])
    assert f"top1 {run.metrics['val/top1']:.4g}" in inspect("sweep/0/model.pt")
    assert "Epochs so far: 2" in inspect("sweep/1")
    assert suggested(inspect("sweep")) == [["whisker-train", "resume=sweep/1"]]
    assert "'scores'" in inspect("report")

    recording("a.npz")
    meshes(tmp_path / "set")
    (tmp_path / "t.csv").write_text("time_s,C2_deg\n0,5\n0.1,7\n")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    program = (
        "import sys; from whisker.cli.inspect import main; status = main();"
        "assert not {'torch', 'lightning', 'wandb', 'pynapple', 'pynwb'} & set(sys.modules); sys.exit(status)"
    )
    paths = ["a.npz", "set", "set/a/0.obj", "t.csv", "data", "sweep", "sweep/0", "report"]
    text = finish(python(["-c", program, *paths], tmp_path, {"PYTHONUTF8": "1"}))
    assert "1 single, 1 multi-unit; 1 left out as noise" in text and "Mean spikes/s: 2 to 4" in text
    assert "spike times in ms. Not used: 'lfp'." in text and "A complete dataset" in text
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before

    next((tmp_path / "data").glob("*.tar")).write_bytes(b"")
    assert "truncated" in inspect("data", status=1)
    (tmp_path / "sweep/0/metrics.json").write_text("{}")
    assert "damaged" in inspect("sweep/0", status=1) and "0: Not read" in inspect("sweep", status=1)


@pytest.mark.parametrize("name", ["1_2", "0.10", "lr=0.1", "-1", "--as", "a,b [c]", "~nobody", "null"])
def test_a_path_is_text(inspect, tmp_path, name):
    (tmp_path / name).mkdir()
    recording(tmp_path / name / "a.npz")
    ((_, *options),) = suggested(inspect(name))
    assert train.COMMAND.compose(options).dataset.path == name


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ([], 2, "Name a file"),
        (["a.npz", "time_units=s"], 2, "Did you mean time_unit?"),
        (["a.npz", "time_unit=hours"], 2, "hours"),
        (["a.npz", "ignore=[a"], 2, "unclosed bracket"),
        (["a.npz", "ignore=a,b"], 2, "several values"),
        (["a.npz", "--fast"], 2, "--help"),
        (["a.npz", "missing.nwb"], 1, "missing.nwb does not exist"),
        (["a.npz", "angle_unit=rad"], 0, "were not used: angle_unit"),
        (["path=a.npz"], 0, "5 frames"),
    ],
)
def test_the_command_line_is_checked(inspect, arguments, status, said):
    recording("a.npz")
    assert said in inspect(*arguments, status=status)


@pytest.mark.parametrize("suffix", ["npz", "npy", "mat", "nwb", "h5", "csv", "xlsx", "json", "zip", "glb", "pkl", "x"])
@pytest.mark.parametrize("content", [b"", b"\0\1\xff" * 50])
def test_a_damaged_file_is_refused_plainly(inspect, tmp_path, suffix, content):
    (tmp_path / f"a.{suffix}").write_bytes(content)
    assert "Not read" in inspect(f"a.{suffix}", status=1)


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no such names")
def test_control_characters_do_not_reach_the_terminal(inspect):
    name = "a\x1b[2J\x9b\u202e.npz"
    np.savez(name, **{"b\x1b]0;title\x07\nNext: rm": np.ones(3)})
    text = inspect(name, status=1)
    assert text.replace("\n", "").isprintable() and "\\x1b" in text and not suggested(text)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text(" ab01_.,=[]{}:'\"*é-", min_size=1), min_size=1, max_size=3))
def test_the_options_of_a_suggested_command_are_read_back_as_they_were(names):
    _, *options = shlex.split(invocation("dashboard", {"dataset.ignore": names, "dataset.names.stimulus": names[0]}))
    assert split_arguments(["a.npz", *options])[1] == {"ignore": names, "names.stimulus": names[0]}


def test_real_files(inspect, real_data):
    clips = real_data / "recordings/nwb_as_found/sub-4_ses-4_ecephys+image.nwb"
    text = inspect(clips, status=1)
    assert "214,278 spikes. Neurons: 35 single" in text and "encoding_table: 90 rows of Clip_name" in text
    assert "dataset.intervals=NAME" in text
    assert "90 trials" in inspect(clips, "dataset.intervals=encoding_table", "label=Clip_name")
    assert "analysis=wall" in inspect(real_data / "neural/sofroniew2015_wall_distance")
