"""The README's commands, in the environment of the checkout. The tutorial's are run from a wheel, in test_wheel."""

import os
import sysconfig
from pathlib import Path

import pytest
import yaml

from tests.manual.markdown import README, TUTORIAL, blocks, follow, metrics, pictures

OWN_DATA = blocks(README, "bash")[1:]
"""The first block holds the make commands, which .ci/run takes from the page."""


def run_behind(report):
    (run,) = yaml.safe_load((report / "config.yaml").read_text("utf-8"))["runs"]
    return Path(run)


def test_the_demo_that_ci_has_just_run_recognises_new_shapes():
    if "VIBRISSA_TEST_DEMO" not in os.environ:
        pytest.skip("VIBRISSA_TEST_DEMO names no folder that make demo wrote to; .ci/run sets it")
    report = max(Path(os.environ["VIBRISSA_TEST_DEMO"]).glob("*_evaluate"))
    trained = metrics(run_behind(report))
    assert trained["test/top1"] > 0.9 and trained["test/examples"] == 960
    assert metrics(report)["performance/rnn_feedback/top1"] == pytest.approx(trained["test/top1"])
    assert pictures(report) >= 8


def test_the_commands_for_ones_own_data_lead_to_two_reports(tmp_path):
    inputs = [block for block in blocks(TUTORIAL, "python") if "import whisker" not in block[1]]
    follow([*inputs, *OWN_DATA], Path(sysconfig.get_path("scripts")), tmp_path)
    assert (metrics(tmp_path / "data/mine")["objects"], metrics(tmp_path / "data/mine")["skipped"]) == (60, 0)

    touch, cells = sorted(tmp_path.glob("outputs/*_evaluate"))
    assert [run_behind(touch), run_behind(cells)] == sorted(tmp_path.glob("outputs/*_train"))
    assert metrics(touch)["performance/temporal_spatial/top1"] > 1.5 * metrics(touch)["performance/chance"]
    assert metrics(cells)["scaffold/test/bits_per_spike"] > 0.55  # above what a linear model can reach
    # The shell turns into its last command, which must not count the CPU time of those before it.
    assert metrics(cells)["cpu_seconds"] < sum(metrics(run)["cpu_seconds"] for run in tmp_path.glob("outputs/*_train"))
    assert pictures(touch) >= 8 and pictures(cells) >= 4
