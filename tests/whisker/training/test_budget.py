"""trainer.cpu_minutes, on a clock that the test turns by hand."""

import itertools
import math

import pytest

from tests.whisker.processes import finish
from tests.whisker.tiny_runs import tiny_options, tiny_run
from tests.whisker.training.runs import start
from whisker.cli.train import COMMAND
from whisker.runs.run import Run
from whisker.training.learner import Learner
from whisker.training.run_length import RunLength
from whisker.training.schedules import Cosine


@pytest.fixture
def a_second_a_step(monkeypatch):
    first = {}

    def seconds(learner):
        return 1e-3 + learner.history.step - first.setdefault(learner, learner.history.step)

    monkeypatch.setattr(Learner, "_own_cpu_seconds", seconds)


def test_the_cosine_follows_the_share_of_the_budget_however_the_pace_changes():
    length = RunLength.plan(1000, 10, 1, {"max_epochs": 1, "cpu_minutes": 10})
    spent = list(itertools.accumulate([0.01] * 20000 + [0.1] * 3999))
    for step in range(1000, len(spent), 1000):
        factor = Cosine(warmup=0).factor(step, length.expected_steps(step, spent[step]), [])
        assert factor == pytest.approx((1 + math.cos(math.pi * spent[step] / 600)) / 2, abs=2e-3)
        assert not length.is_over(step, spent[step])
    assert length.is_over(1, 600) and not length.is_over(0, 600)


def test_a_budget_ends_a_run_within_an_epoch_and_counts_earlier_sittings(data, tmp_path, a_second_a_step):
    out = tmp_path / "run"
    run = tiny_run(out, data, "trainer.cpu_minutes=0.25", "trainer.max_epochs=1", "test=false")
    assert run.metrics["steps"] == 15 and run.metrics["epochs"] > 1 and run.curves["learning_rate"][-1] < 2e-4
    COMMAND.main([f"resume={out}", "test=true"])
    assert Run.open(out).metrics["steps"] == 15 and "test/top1" in Run.open(out).metrics
    COMMAND.main([f"resume={out}", "trainer.cpu_minutes=0.35"])
    assert Run.open(out).metrics["steps"] == 21


def test_max_steps_still_holds(data, tmp_path):
    assert tiny_run(tmp_path / "run", data, "trainer.cpu_minutes=100", "trainer.max_steps=3").metrics["steps"] == 3


def test_two_processes_share_a_budget(data, tmp_path):
    """Each spends a second a step, so ten seconds are five steps."""
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/ticking.py").write_text(
        "from whisker.training.learner import Learner\n"
        "from whisker.training.schedules import Cosine\n"
        "Learner._own_cpu_seconds = lambda learner: 1e-3 + learner.history.step\n"
    )
    options = tiny_options(data, "trainer=ddp_cpu", "trainer.cpu_minutes=0.166", "schedule._target_=ticking.Cosine")
    finish(start(["--config-dir", "lab", *options, "out=run"], tmp_path))
    assert Run.open(tmp_path / "run").metrics["steps"] == 5


@pytest.mark.parametrize("minutes", ["0", "-1", "ten", "true"])
def test_a_budget_that_is_no_time_is_refused(data, tmp_path, minutes):
    with pytest.raises(SystemExit, match="cpu_minutes"):
        tiny_run(tmp_path / "run", data, f"trainer.cpu_minutes={minutes}")
