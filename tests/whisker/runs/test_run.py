import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import whisker
from tests.whisker.tiny_runs import tiny_dataset, tiny_run
from whisker.cli.train import COMMAND
from whisker.runs.run import Run, find_runs, latest_run

NAMES = ["${oc.env:HOME}", "a, b", "???", "tête"]


class Touches:
    """Unpickling this makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    return tiny_run(folder / "run", tiny_dataset(folder / "data", classes=NAMES)).path


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def test_a_run_is_read_without_its_shards_and_class_names_stay_text(copy):
    run = Run.open(copy)
    assert list(run.classes) == list(run.rdms().conditions) == list(whisker.load_model(copy).classes) == NAMES
    assert not list(copy.rglob("*.tar"))
    assert run.sample()["signals"].shape == run.manifest.layout.shape
    predictions = run.predictions("test")
    assert {run.manifest.objects[number].split for number in predictions["object"]} == {"test"}
    assert set(predictions) == {"index", "logits", "label", "object", "group", "turn", "scale", "speed"}


def test_runs_are_found_in_job_order_and_the_latest_is_the_last_to_finish(original, tmp_path):
    for job, finished_at in (("10", 1), ("2", 3), ("3", 2), ("4", None)):
        metrics = shutil.copytree(original, tmp_path / "sweep" / job) / "metrics.json"
        metrics.unlink() if finished_at is None else os.utime(metrics, (finished_at, finished_at))
    assert [run.path.name for run in find_runs(tmp_path / "sweep")] == ["2", "3", "4", "10"]
    assert latest_run(tmp_path).path.name == "2"
    with pytest.raises(whisker.InputError, match="holds 4 runs: name one"):
        whisker.load_model(tmp_path / "sweep")
    with pytest.raises(whisker.InputError, match="has not finished"):
        Run.open(tmp_path / "sweep" / "4").predictions("val")


def test_a_newer_format_is_refused(copy):
    torch.save(torch.load(copy / "model.pt", weights_only=True) | {"version": 2}, copy / "model.pt")
    with pytest.raises(whisker.InputError, match="format version 2"):
        whisker.load_model(copy)
    (copy / "run.json").write_text(json.dumps(json.loads((copy / "run.json").read_text()) | {"version": 2}))
    with pytest.raises(whisker.InputError, match="format version 2"):
        Run.open(copy)


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("name", ["run.json", "metrics.json", "predictions/val.npz", "rdms/val.npz", "model.pt"])
def test_a_truncated_file_is_named(copy, name, share):
    content = (copy / name).read_bytes()
    (copy / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(whisker.InputError, match=f"{name} is damaged"):
        run = Run.open(copy)
        run.predictions("val"), run.rdms("val"), whisker.load_model(copy)


def test_the_checkpoint_for_resuming_is_not_a_model(original):
    with pytest.raises(whisker.InputError, match=r"only for resuming.*model\.pt"):
        whisker.load_model(original / "last.ckpt")


def test_no_file_of_a_run_is_unpickled(copy, tmp_path):
    marker = tmp_path / "ran"
    for name in ("model.pt", "last.ckpt"):
        torch.save({"weights": Touches(marker)}, copy / name)
    np.savez(copy / "predictions/val.npz", logits=np.array([Touches(marker)]))
    with pytest.raises(whisker.InputError, match="not loaded"):
        whisker.load_model(copy)
    with pytest.raises(whisker.InputError, match="damaged"):
        Run.open(copy).predictions("val")
    with pytest.raises(SystemExit, match="not loaded"):
        COMMAND.main([f"resume={copy}", "trainer.max_epochs=3"])
    (copy / "config.yaml").write_text(f"model: !!python/object/apply:os.mkdir [{marker}]")
    with pytest.raises(SystemExit, match="damaged"):
        COMMAND.main([f"resume={copy}"])
    assert not marker.exists()


@pytest.mark.parametrize(
    "change",
    [
        {"_target_": "numpy.save"},
        {"_target_": "whisker.networks.base.torch.save"},  # reached through one of our modules
        {"_target_": "whisker.training.run_writer.Path"},  # imported by one
        {"_target_": "whisker.training.run_writer.RunWriter"},  # ours, but no part of a network
        {"size": {"_target_": "numpy.save", "file": "ran", "arr": 0}},
        {"size": [[{"_target_": "numpy.save", "file": "ran", "arr": 0}]]},
        {"size": {"_target_": "whisker.training.sweep_data.SweepData", "path": "memory://x", "stream": True}},
        {"_target_": "whisker.training.sweep_data.SweepData", "path": "memory://x", "stream": True},
        {"_args_": ["memory://x", False, 0, True]},
        {"size": "${oc.env:HOME}"},
        {"size": "${oc.create:{_target_:numpy.save,file:ran,arr:0}}"},
    ],
)
def test_a_stored_config_calls_only_our_own_parts(copy, tmp_path, monkeypatch, change):
    monkeypatch.chdir(tmp_path)
    stored, config = torch.load(copy / "model.pt", weights_only=True), Run.open(copy).config
    torch.save(stored | {"model": stored["model"] | change}, copy / "model.pt")
    with pytest.raises(whisker.InputError, match="so it was not loaded"):
        whisker.load_model(copy)
    for part in ("model", "loss", "dataset", "optimizer", "schedule", "trainer"):
        (copy / "config.yaml").write_text(yaml.safe_dump(config | {part: config[part] | change, "trust": ["numpy"]}))
        if part == "model" or change == {"_target_": "numpy.save"}:
            with pytest.raises(SystemExit, match="so it was not loaded"):
                COMMAND.main([f"resume={copy}"])
    assert not list(tmp_path.glob("ran*"))
