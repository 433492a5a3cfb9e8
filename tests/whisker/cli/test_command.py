import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from whisker.cli.command import Command
from whisker.cli.train import COMMAND
from whisker.errors import InputError
from whisker.jobs import folders
from whisker.jobs.job import Job, Outcome, invocation
from whisker.jobs.overrides import quoted


def task(cfg, out):
    if cfg.fail == "late":
        (out / "half.txt").write_text("work")
    if cfg.fail == "bug":
        raise ZeroDivisionError
    if cfg.fail:
        raise InputError("the input is bad")
    return Outcome({"undefined": float("nan"), "rate": cfg.protocol.rate}, ["a toy"], "the next command")


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Runs a small command in an empty working folder."""
    conf = tmp_path / "conf"
    (conf / "protocol").mkdir(parents=True)
    (conf / "protocol" / "sweep.yaml").write_text("rate: 110")
    (conf / "protocol" / "whisk.yaml").write_text("rate: 1000")
    (conf / "toy.yaml").write_text(
        "defaults: [_self_, protocol: sweep]\nout: null\nseed: 0\nfail: false\npath: null\ntwin: ${seed}"
    )
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    return lambda *options, **hooks: Command(Job("toy", task, **hooks)).main(["--config-path", str(conf), *options])


def everything(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_a_command_leaves_its_resolved_config_and_metrics_and_says_what_is_next(toy, capsys):
    toy("seed=7")
    (out,) = Path("outputs").iterdir()
    assert {path.name for path in out.iterdir()} == {"config.yaml", "metrics.json"}
    assert yaml.safe_load((out / "config.yaml").read_text())["twin"] == 7
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics.pop("cpu_seconds") > 0
    assert metrics == {"undefined": None, "rate": 110}
    assert capsys.readouterr().out == "Made a toy\nNext: the next command\n"


@pytest.mark.parametrize("name", ["a b", "a,b", "Müller (2)", "lr=0.1", "007", "1e3", "true", "it's [1]", "a#b?{c}"])
def test_any_name_serves_as_the_output_folder_and_as_a_path_that_exists(toy, name):
    toy(f"out={name}")
    assert (Path(name) / "metrics.json").exists()
    toy(f"path=./{name}", "out=second")
    assert yaml.safe_load(Path("second/config.yaml").read_text())["path"] == f"./{name}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["protocol=whsk"], "Did you mean whisk. Choose from: sweep, whisk"),
        (["protocol.rat=3"], "no option protocol.rat. Did you mean protocol.rate"),
        (["protocl=whisk", "sed=1"], "no option (protocl|sed). Did you mean"),
        (["seed=1,2"], "add -m"),
        (["seed=-1"], "seed=-1 must be a whole number"),
        (["seed=one"], "seed=one must be a whole number"),
        (["path=my", "data"], "put the path in quotes"),
        (["path=[é,b]"], r"""quote it twice: 'path=\["é",b\]'"""),
        (["path=${nowhere}"], "nowhere"),
        (["--config-dir", "nowhere"], "nowhere is not a folder"),
        (["fail=true"], "the input is bad"),
        (["fail=true", "out=deep/in/new/folders"], "the input is bad"),
        (["-m", "seed=1,2", "fail=true"], "the input is bad"),
        (["-m", "protocol=sweep,whsk"], "no protocol=whsk"),
    ],
)
def test_a_refusal_is_one_message_and_leaves_nothing(toy, options, message):
    with pytest.raises(SystemExit, match=message):
        toy(*options)
    assert not everything()


def test_a_fault_of_ours_keeps_its_traceback(toy):
    with pytest.raises(ZeroDivisionError):
        toy("fail=bug")


def test_work_done_before_a_failure_is_kept_with_its_config(toy):
    with pytest.raises(SystemExit):
        toy("fail=late", "out=out")
    assert {path.name for path in Path("out").iterdir()} == {"config.yaml", "half.txt"}


@pytest.mark.parametrize(
    "options", [["out=mine"], ["-m", "out=mine"], ["hydra.run.dir=mine"], ["out=mine/config.yaml"]]
)
def test_other_work_is_never_touched(toy, options):
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("precious")
    before = everything()
    with pytest.raises(SystemExit, match=r"other work|names a file"):
        toy(*options)
    assert everything() == before


def test_a_failed_continuation_keeps_the_earlier_config(toy):
    toy("out=out", "seed=1")
    before = everything()
    with pytest.raises(SystemExit):
        toy("out=out", "seed=2", "fail=true", continues=lambda cfg, out: True)
    assert everything() == before


def test_a_folder_in_use_is_refused_and_left_to_its_owner(toy):
    with folders.claimed(Path("busy"), "toy", lambda _: True, "config.yaml"):
        for _ in range(2):
            with pytest.raises(SystemExit, match="Another command is working in busy"):
                toy("out=busy")


def test_commands_started_together_get_a_folder_each(toy):
    def claim(_):
        with folders.claimed(None, "toy", lambda _: False, "config.yaml") as out:
            (out / "result").touch()
            return out

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(claim, range(16)))) == 16


def test_only_the_same_multirun_may_return_to_its_folder(toy):
    options = ["-m", "protocol=sweep,whisk", "out=a, b"]
    toy(*options)
    assert [json.loads(Path(f"a, b/{job}/metrics.json").read_text())["rate"] for job in (0, 1)] == [110, 1000]
    toy(*options, continues=lambda cfg, out: True)
    with pytest.raises(SystemExit, match="other work"):
        toy(*options, "seed=3", continues=lambda cfg, out: True)


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=12) | st.sampled_from(["null", "inf", "a\\"]))
def test_a_suggested_command_survives_the_shell_and_hydra(text):
    assert OverridesParser.create().parse_override(f"key={quoted(text)}").value() == text
    option = shlex.split(invocation("evaluate", {"runs": [text, "b"]}))[-1]
    assert OverridesParser.create().parse_override(option).value() == [text, "b"]


def test_a_bad_option_is_refused_before_torch_is_imported():
    script = (
        "import sys, whisker.cli.train as t\n"
        "try: t.COMMAND.main(['model=rnn_feedbak'])\n"
        "except SystemExit as e: print('torch' in sys.modules, e)"
    )
    answer = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=Path(__file__).parents[3]
    )
    assert answer.stdout.startswith("False Error: There is no model=rnn_feedbak. Did you mean rnn_feedback?")


def test_help_lists_the_commands_own_choices_and_explains_the_chosen_options(capsys):
    COMMAND.main(["schedule=plateau", "--help"])
    rows = dict([*line.split(None, 1), ""][:2] for line in capsys.readouterr().out.splitlines() if line)
    assert rows["schedule=plateau"] == "constant, cosine, plateau"
    assert rows["schedule.patience=5"].startswith("epochs in a row")
    assert rows["model.init=he"] == "or published" and "model.skips=[[2,7],[4,7]]" in rows
    assert not [row for row in rows if row.startswith(("objects=", "analysis=", "schedule.warmup"))]
