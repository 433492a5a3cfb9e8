import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from tests.whisker.processes import finish, wait_for
from tests.whisker.tiny_runs import tiny_dataset, tiny_options, tiny_run
from tests.whisker.training.runs import assert_same_run, start, weights
from tests.whisker.training.wandb_log import only_wandb_run
from whisker.cli.train import COMMAND
from whisker.fitting.resume import resumed
from whisker.jobs.config import plain
from whisker.runs.run import Run
from whisker.training.scoring import Scorer

# Dropout, AdamW's moments and a changing rate all have to be restored.
LONG = ["model.small.dropout=0.3", "trainer.max_epochs=6", "logger=wandb", "trainer.log_every_n_steps=2"]


@pytest.fixture(scope="module")
def one_thread():
    """As in the processes that these tests start: the number of threads changes the last bits of a sum."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def left_alone(data, tmp_path_factory, one_thread):
    return tiny_run(tmp_path_factory.mktemp("alone"), data, *LONG).path


def logged(folder):
    return [(row["step"], row.get("train/loss"), row.get("batch/loss")) for row in only_wandb_run(folder).history]


def test_a_kill_during_any_write_is_survived(data, tmp_path, monkeypatch):
    """The folder is copied just before each file takes its place, which is all that a kill can tell apart."""
    out, replace, copies = tmp_path / "run", Path.replace, []

    def copy_first(partial, final):
        if (out / "config.yaml").exists():
            copies.append(shutil.copytree(out, tmp_path / f"{len(copies)}-{final.name}"))
        return replace(partial, final)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_first)
        options = ["model.small.dropout=0.3", "batch_size=28", "checkpoint_minutes=0", "test=false"]
        tiny_run(out, data, *options, "trainer.accumulate_grad_batches=2")
    assert sum(copy.name.endswith("last.ckpt") for copy in copies) == 4
    for copy in copies:
        COMMAND.main([f"resume={copy}"])
        assert_same_run(out, copy)
        assert not list(copy.rglob(".*"))


def test_kill_9_and_resume(left_alone, data, tmp_path):
    process = start([*tiny_options(data, *LONG, "checkpoint_minutes=0"), "out=run"], tmp_path)
    wait_for((tmp_path / "run/rdms/epoch002").exists, process)
    process.kill()
    finish(process, -signal.SIGKILL)
    assert not Run.open(tmp_path / "run").finished
    COMMAND.main([f"resume={tmp_path / 'run'}"])
    assert_same_run(left_alone, tmp_path / "run")
    assert logged(tmp_path / "run") == logged(left_alone)


@pytest.mark.skipif(sys.platform == "win32", reason="SLURM's signal does not exist")
def test_slurms_warning_saves_and_requeues_and_the_same_command_carries_on(left_alone, data, tmp_path, monkeypatch):
    scontrol = tmp_path / "bin" / "scontrol"
    scontrol.parent.mkdir()
    scontrol.write_text(f'#!/bin/sh\necho "$@" > "{tmp_path}/asked"\n')
    scontrol.chmod(0o755)
    options = tiny_options(data, *LONG)
    process = start(options, tmp_path, SLURM_JOB_ID="77", PATH=str(scontrol.parent))
    for line in process.stdout:
        if "Epoch 1" in line:
            break
    process.send_signal(signal.SIGUSR1)
    assert "resume=" in finish(process, 128 + signal.SIGUSR1)
    assert (tmp_path / "asked").read_text() == "requeue 77\n"

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    COMMAND.main(options)
    (out,) = (tmp_path / "outputs").iterdir()
    assert_same_run(left_alone, out)
    with pytest.raises(SystemExit, match="already holds a run"):
        COMMAND.main([*options, "seed=1", f"out={out}"])


def test_a_run_cut_short_in_mid_epoch_is_extended_in_a_new_folder(data, tmp_path):
    options = ["schedule=constant", "model.small.dropout=0.3", "trainer.max_epochs=3"]
    whole = tiny_run(tmp_path / "whole", data, *options)
    short = tiny_run(tmp_path / "short", data, *options, "trainer.max_steps=10")
    before = {path: path.read_bytes() for path in short.path.glob("*.*")}
    COMMAND.main(
        [f"resume={short.path}", "trainer.max_steps=-1", "trainer=cpu", "trainer.precision=32", f"out={tmp_path}/more"]
    )
    torch.testing.assert_close(weights(whole.path), weights(tmp_path / "more"), rtol=0, atol=0)
    np.testing.assert_equal(Run.open(tmp_path / "more").curves, whole.curves)
    assert {path: path.read_bytes() for path in short.path.glob("*.*")} == before


def test_resuming_a_finished_run_changes_nothing(left_alone, data, tmp_path):
    out = shutil.copytree(left_alone, tmp_path / "run", symlinks=True)
    COMMAND.main([*tiny_options(data, *LONG), f"resume={out}"])
    assert Run.open(out).metrics == Run.open(left_alone).metrics


@pytest.mark.parametrize("name", ["last.ckpt", "model.pt"])
def test_a_finished_run_without_its_checkpoints_keeps_its_results(left_alone, tmp_path, name):
    out = shutil.copytree(left_alone, tmp_path / "run", symlinks=True)
    (out / name).unlink()
    with pytest.raises(SystemExit, match=f"{name} is gone"):
        COMMAND.main([f"resume={out}", "test=false"])
    assert Run.open(out).metrics == Run.open(left_alone).metrics


def test_a_signal_during_the_last_validation_is_not_lost(data, tmp_path, monkeypatch):
    validate = Scorer.validate
    monkeypatch.setattr(Scorer, "validate", lambda *args: signal.raise_signal(signal.SIGTERM) or validate(*args))
    with pytest.raises(SystemExit, match=str(128 + signal.SIGTERM)):
        tiny_run(tmp_path, data, "trainer.max_steps=1")
    COMMAND.main([f"resume={tmp_path}"])
    assert Run.open(tmp_path).metrics["steps"] == 1


def test_a_logger_preset_leaves_a_resumed_run_in_its_project(left_alone, tmp_path):
    stored = Run.open(left_alone).config
    stored["logger"] |= {"project": "whiskers", "entity": "lab", "group": "compare"}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(stored))
    options = [f"resume={tmp_path}", "logger=wandb_online"]
    assert resumed(plain(COMMAND.compose(options)), options)["logger"] == stored["logger"] | {"mode": "online"}


@pytest.mark.parametrize(
    "option", ["seed=3", "model=rnn", "optimizer.lr=1", "experiment=paper", "dataset.grouped=true"]
)
def test_what_defines_a_run_cannot_change_partway(left_alone, option):
    with pytest.raises(SystemExit, match=f"has {option.partition('=')[0]}=.*cannot become"):
        COMMAND.main([f"resume={left_alone}", option])


def test_a_dataset_may_move_but_not_change(left_alone, data, tmp_path):
    out = shutil.copytree(left_alone, tmp_path / "run", symlinks=True)
    config = (out / "config.yaml").read_text()
    with pytest.raises(SystemExit, match="trained on other data"):
        COMMAND.main([f"resume={out}", f"dataset.path={tiny_dataset(tmp_path / 'other', classes=7)}"])
    assert Run.open(out).finished and (out / "config.yaml").read_text() == config
    COMMAND.main([f"resume={out}", f"dataset.path={shutil.copytree(data, tmp_path / 'moved')}"])
    assert_same_run(left_alone, out)


def test_a_stored_config_cannot_turn_the_network_on(left_alone, tmp_path):
    stored = Run.open(left_alone).config
    stored["logger"]["mode"] = "online"
    stored["dataset"] |= {"stream": True, "storage_options": {"anon": True}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(stored | {"trust": ["os"]}))
    config = resumed(plain(COMMAND.compose([f"resume={tmp_path}"])), [])
    assert (config["logger"]["mode"], config["trust"]) == ("offline", [])
    assert (config["dataset"]["stream"], config["dataset"]["storage_options"]) == (False, {})
