"""The cases of ``python -m benchmarks features`` still run. What they cost is not looked at."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import features, timing
from benchmarks.features import case as cases
from benchmarks.features.case import Case, Floor, Measured
from benchmarks.features.table import standing_out
from benchmarks.timing import Cost
from whisker.cli import evaluate, simulate, train
from whisker.jobs.overrides import key_of

COMMANDS = {module.COMMAND.job.name: module.COMMAND for module in (simulate, train, evaluate)}
QUICK = ["meshes/o", "readers", "simulate/sweep", "simulate/sim.", "train/ln", "analyses/neurons"]


def test_the_command_prints_a_row_for_each_case():
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", "features", "start/import", "readers/ranking npz"],
        cwd=timing.ROOT,
        capture_output=True,
        text=True,
        check=True,
    )
    _, _, command, call = ([cell.strip() for cell in line.split("|")[1:]] for line in done.stdout.splitlines())
    assert command[0] == "`start/import`" and command[2] and not command[4]
    assert call[0] == "`readers/ranking npz`" and "→" in call[4] and "np.load" in call[6]


def test_the_quick_calls_and_their_floors_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cases, "forked", lambda work: work())
    for module in "train", "analyses":  # these would outlast the test
        monkeypatch.setattr(f"benchmarks.features.{module}.keep_freed_memory", lambda: None)
    monkeypatch.setattr("benchmarks.features.analyses.collect_rarely", lambda: None)
    for _, case in features.chosen(QUICK):
        case.call(1)()
        if case.floor:
            case.floor.work(1)()


def test_every_command_has_options_that_exist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cases, "forked", lambda work: None)  # the inputs stay empty
    seen = set()
    for name, case in features.chosen(["meshes", "simulate", "train", "analyses"]):
        if case.command and "multirun" not in name:
            script, *options = case.command(1)
            COMMANDS[Path(script).stem].compose(options)
            seen |= set(map(key_of, options))
    assert {"protocol", "model", "analysis"} <= seen


def test_a_process_is_charged_its_own_memory_and_a_failure_is_told():
    ballast = b"x" * 200_000_000
    small, large = (timing.run_python(["-c", f"x = b'x' * {size}"]).mb for size in (0, 50_000_000))
    assert small < 50 < large < len(ballast) / 1e6
    with pytest.raises(ChildProcessError, match="ZeroDivisionError"):
        timing.run_python(["-c", "1 / 0"])


@pytest.mark.parametrize(
    ("flat", "command", "call", "floor", "told"),
    [
        (False, [(5, 300), (14, 900)], [(1, 50), (10, 500)], (5, 400), []),
        (False, [], [(0.001, 1), (0.1, 50)], (0.001, 1), []),
        (False, [], [(1, 50), (100, 50)], None, ["the call's time grows too fast"]),
        (True, [(5, 300), (14, 900)], [], None, ["the command's memory grows too fast"]),
        (False, [(5, 300), (50, 300)], [(1, 50), (10, 50)], None, ["the command is slower than the call"]),
        (False, [(5, 900)], [], (1, 100), ["its time is far above the floor", "its memory is far above the floor"]),
    ],
)
def test_what_stands_out(flat, command, call, floor, told):
    case = Case("a case", "a size", floor=Floor("a floor", list), flat=flat)
    row = Measured(case, [Cost(*each) for each in command], [Cost(*each) for each in call], floor and Cost(*floor))
    assert list(standing_out(row)) == told
