import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import whisker
from tests.whisker.processes import ROOT
from tests.whisker.tiny_runs import tiny_run
from whisker.cli.train import COMMAND
from whisker.runs.run import Run


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """The working folder holds the files that the manual shows."""
    pages = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("extending", "networks"))
    for name, text in re.findall(r"```\w+\n# (lab/\S+)\n(.*?)```", pages, re.DOTALL):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", "")


@pytest.mark.usefixtures("lab")
def test_the_manuals_wiring_trains_and_loads_without_its_folder(data):
    run = tiny_run("run", data, "--config-dir=lab", "model=rnn_local", "model.frame_samples=3", "trainer.max_steps=1")
    assert (run.record.model, run.record.family, run.record.published) == ("rnn_local", "recurrent", {})
    assert whisker.load_model("run").wiring.sources[4] == (3, 6)


@pytest.mark.usefixtures("lab")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("_target_: lab_network.WhiskerMLP", "must start with the line"),
        ("# @package _global_\nnetwork: {name: mine}\nmodel: {_target_: torch.nn.Identity}", "no method `observe`"),
    ],
)
def test_a_first_attempt_at_a_network_is_told_what_it_lacks(data, text, message):
    Path("lab/model/mine.yaml").write_text(text)
    with pytest.raises(SystemExit, match=message):
        COMMAND.main(["--config-dir=lab", "model=mine", f"dataset.path={data}", "batch_size=8"])


@pytest.mark.usefixtures("lab")
def test_the_manuals_network_loss_and_dataset_train_load_and_resume(data):
    page = (ROOT / "docs/extending.md").read_text()
    first, again = (line.replace("RUN", "run").split() for line in re.findall(r"^whisker-train (.*)", page, re.M))
    COMMAND.main([*first, f"dataset.path={data}", "out=run", "batch_size=8", "trainer.max_epochs=1", "logger=none"])
    with pytest.raises(SystemExit, match=r"trust=\[lab_"):
        COMMAND.main(again[:-1])
    COMMAND.main([*again, "trainer.max_epochs=5"])

    run = Run.open("run")
    assert run.record.layers == ["each", "mixed", "logits"] and run.metrics["test/top1"] > 3 / 7
    with pytest.raises(whisker.InputError, match="trust='lab_network'"):
        whisker.load_model("run")
    signals = torch.tensor(np.array([example.signals for example in whisker.open_sweeps(data, "test")]))
    signals[:, :, :, :2] = 0
    logits = whisker.load_model("run", trust="lab_network")(signals).detach()
    np.testing.assert_allclose(run.predictions("test")["logits"], logits, atol=1e-4)
    right = logits.softmax(1).numpy()[np.arange(len(logits)), run.predictions("test")["label"]]
    assert run.metrics["test/loss"] == pytest.approx(np.mean(-((1 - right) ** 2) * np.log(right)), rel=1e-3)
