"""The README's commands: .ci/run takes those of make from the page, and the tutorials run the others."""

import os
from pathlib import Path

import pytest
import yaml

from tests.manual.markdown import DOCS, README, blocks, commands, metrics, pictures

TUTORIALS = sorted(DOCS.glob("tutorials/*.md"))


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


def test_a_tutorial_runs_each_of_the_other_commands_with_the_same_options():
    def names(words):
        return {word.partition("=")[0] for word in words if "=" in word} | {words[0]}

    run = [names(words) for page in TUTORIALS for words in commands(page)]
    for words in commands(README):
        assert words[0] == "make" or any(names(words) <= each for each in run), words


def test_a_tutorial_runs_each_line_of_python():
    def lines(page):
        return {line.partition("#")[0].strip() for _, text in blocks(page, "python") for line in text.splitlines()}

    assert lines(README) <= {line for page in TUTORIALS for line in lines(page)}
