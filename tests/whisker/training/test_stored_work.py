"""A run's files are its own and intact, its scores are those of its data, and a failing machine loses nothing."""

import resource
import shutil
import signal
import sys

import numpy as np
import psutil
import pytest
import torch

import whisker
from tests.whisker.processes import ROOT, finish, python, wait_for
from tests.whisker.tiny_runs import tiny_options, tiny_run
from tests.whisker.training.runs import assert_same_run, start
from whisker.cli import evaluate
from whisker.cli.train import COMMAND
from whisker.runs.run import Run

linux = pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's limits and signals")
FIT = ["model=ln", "model.lags=2", "trainer.max_epochs=3", "dataset.least_epoch=1", "batch_size=8", "logger=none"]


def save_recording(path, shift=0):
    rng = np.random.default_rng(0)
    bars = rng.choice([-1, 1], (3000, 40))
    np.savez(path, stimulus=bars, counts=np.roll(rng.poisson(np.exp(bars[:, :3] - 1)), shift, 0), frame_rate=100)


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    save_recording(folder / "day.npz")
    data = [f"dataset.path={folder / 'day.npz'}", f"dataset.shards={folder / 'shards'}"]
    COMMAND.main(["-m", *FIT, *data, "optimizer.lr=5e-2,1e-6", f"out={folder / 'runs'}"])
    return folder / "runs"


@pytest.fixture
def run(two_runs, tmp_path):
    return shutil.copytree(two_runs / "0", tmp_path / "run")


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["model.pt", "last.ckpt"])
def test_another_runs_file_is_refused_by_name_and_nothing_changes(two_runs, run, name):
    shutil.copyfile(two_runs / "1" / name, run / name)
    before = files(run)
    with pytest.raises(SystemExit, match=f"{name} was written by another run"):
        COMMAND.main([f"resume={run}", "trainer.max_epochs=4"])
    assert files(run) == before


def test_a_model_loads_alone_or_in_its_moved_run_but_not_beside_other_scores(two_runs, run, tmp_path):
    alone = shutil.copyfile(run / "model.pt", tmp_path / "model.pt")
    assert torch.equal(whisker.load_model(alone).bias, whisker.load_model(run).bias)
    COMMAND.main([f"resume={run}", "trainer.max_epochs=6", f"out={tmp_path / 'longer'}"])
    whisker.load_model(tmp_path / "longer")
    shutil.copyfile(tmp_path / "longer/model.pt", run / "model.pt")
    with pytest.raises(whisker.InputError, match=r"model\.pt was written by another run"):
        whisker.load_model(run)


def test_no_flipped_bit_gives_other_weights(run):
    whole, true = (run / "model.pt").read_bytes(), whisker.load_model(run).state_dict()
    rng, refused = np.random.default_rng(0), 0
    for at in rng.integers(len(whole), size=150):
        (run / "model.pt").write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :])
        try:
            torch.testing.assert_close(whisker.load_model(run).state_dict(), true, rtol=0, atol=0)
        except whisker.InputError as error:
            refused += "model.pt" in str(error)
    assert refused > 100


@pytest.mark.parametrize("limit", ["trainer.max_epochs=1", "trainer.max_steps=2", "trainer.cpu_minutes=0.001"])
def test_a_run_cannot_be_resumed_to_less_than_it_has_done(run, limit):
    before = files(run)
    with pytest.raises(SystemExit, match="already trained for 3 epochs"):
        COMMAND.main([f"resume={run}", limit])
    assert files(run) == before


def test_a_finished_job_is_skipped_only_for_the_same_data(tmp_path, own_cache):
    command = ["-m", *FIT, "seed=0,1", f"dataset.path={tmp_path / 'day.npz'}", f"out={tmp_path / 'runs'}"]
    save_recording(tmp_path / "day.npz", shift=50)
    COMMAND.main(command)
    before = files(tmp_path / "runs/0")
    COMMAND.main(command)
    save_recording(tmp_path / "day.npz")
    with pytest.raises(SystemExit, match=r"changed|other data"):
        COMMAND.main(command)
    assert files(tmp_path / "runs/0") == before


def test_a_stopped_evaluation_is_repeated_and_a_finished_one_is_skipped_only_for_the_same_runs(run, tmp_path):
    command = ["-m", f"runs={run}", "analysis=filters", "logger=none", "seed=0,1", f"out={tmp_path / 'reports'}"]
    evaluate.COMMAND.main(command)
    whole = files(tmp_path / "reports")
    (tmp_path / "reports/1/metrics.json").unlink()
    for scratch in ".untrained-x", ".responses-y", "rdms-z":
        (tmp_path / "reports/1" / scratch).mkdir()
    evaluate.COMMAND.main(command)
    assert files(tmp_path / "reports").keys() == whole.keys() and not list(tmp_path.glob("reports/1/*-?"))
    assert files(tmp_path / "reports/0").items() <= whole.items()
    COMMAND.main([f"resume={run}", "trainer.max_epochs=4"])
    with pytest.raises(SystemExit, match="has changed since the report"):
        evaluate.COMMAND.main(command)
    assert files(tmp_path / "reports/0").items() <= whole.items()


def test_a_batch_size_that_the_user_did_not_choose_shrinks_to_the_dataset(data, tmp_path):
    options = [option for option in tiny_options(data) if not option.startswith("batch_size")]
    COMMAND.main([*options, f"out={tmp_path}"])
    COMMAND.main([f"resume={tmp_path}", "trainer.max_epochs=3"])
    assert list(Run.open(tmp_path).curves["examples"]) == [32, 64, 96]  # of 56 training examples


@linux
def test_a_signal_to_every_process_saves_first_whatever_wandb_and_the_loader_do(data, tmp_path):
    options = ["dataset.workers=1", "trainer.max_epochs=4", "trainer.log_every_n_steps=1", "logger=wandb", "out=run"]
    command = [ROOT / "train.py", *tiny_options(data, *options)]
    process = python(command, tmp_path, {"OMP_NUM_THREADS": "1"})
    family = psutil.Process(process.pid)
    wait_for(lambda: (tmp_path / "run/last.ckpt").exists() and len(family.children()) >= 2, process)
    before = torch.load(tmp_path / "run/last.ckpt")["history"]["step"]
    family.suspend()
    for member in family.children(recursive=True):
        member.terminate()
    family.terminate()
    family.resume()
    assert "resume=" in finish(process, 128 + signal.SIGTERM)
    assert torch.load(tmp_path / "run/last.ckpt")["history"]["step"] > before
    finish(python(command, tmp_path, {"OMP_NUM_THREADS": "1"}))
    finish(start(tiny_options(data, "trainer.max_epochs=4", "out=alone"), tmp_path))
    assert_same_run(tmp_path / "alone", tmp_path / "run")


@linux
def test_a_write_that_fails_names_its_file_and_the_same_command_then_finishes(data, tmp_path):
    whole = tiny_run(tmp_path / "whole", data)
    room = (whole.path / "last.ckpt").stat().st_size // 2
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(SystemExit, match=r"no room left to write \S*last\.ckpt .*Make room"):
            tiny_run(tmp_path / "run", data)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_same_run(whole.path, tiny_run(tmp_path / "run", data).path)


def test_too_little_memory_is_said_plainly(tmp_path, own_cache, monkeypatch):
    monkeypatch.setattr("whisker.training.learner.Learner.training_step", lambda *_: torch.empty(2**55))
    save_recording(tmp_path / "day.npz")
    with pytest.raises(SystemExit, match=r"not enough memory.*accumulate_grad_batches"):
        COMMAND.main([*FIT, f"dataset.path={tmp_path / 'day.npz'}", f"out={tmp_path / 'run'}"])
