"""The cases of ``python -m benchmarks features`` still run. What they cost is not looked at."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import features, timing
from benchmarks.features import case as cases
from benchmarks.features.table import standing_out
from benchmarks.features.tracking import FORMATS
from benchmarks.timing import Cost
from whisker.cli import evaluate, simulate, train
from whisker.jobs.overrides import key_of

COMMANDS = {module.COMMAND.job.name: module.COMMAND for module in (simulate, train, evaluate)}
QUICK = ["meshes/o", "readers", "simulate/sweep", "simulate/sim.", "encoding/ln", "analyses/neurons"]
QUICK += [f"tracking/{name}" for name in FORMATS]


def test_the_command_saves_a_row_for_each_interface_and_carries_on(tmp_path):
    def measured(*names):
        command = [sys.executable, "-m", "benchmarks", "features", *names, "--quick", "--out", tmp_path / "a.csv"]
        return subprocess.run(command, cwd=timing.ROOT, capture_output=True, text=True, check=True).stdout

    measured("start/import", "--only", "command")
    assert "start/import, command" not in measured("start/import", "readers/ranking npz")
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [(row["feature"], row["interface"], row["size"], bool(row["time_growth"])) for row in rows] == [
        ("readers/ranking npz", "floor: np.load", "100 neurons, 400 trials", True),
        ("readers/ranking npz", "python", "100 neurons, 400 trials", True),
        ("start/import", "command", "", False),
        ("start/import", "floor: import sys", "", False),
    ]


def test_the_quick_calls_and_their_floors_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cases, "forked", lambda work: work())
    for _, case in features.chosen(QUICK):
        if case.call:
            case.call(1)()
        if case.floor:
            case.floor.work(1)()


def test_every_command_has_options_that_exist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cases, "forked", lambda work: None)  # the inputs stay empty
    seen = set()
    for _, case in features.chosen(["meshes", "simulate", "tracking/loads", "classifiers", "encoding", "analyses"]):
        if case.command:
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
        (False, [], [(1, 50), (100, 50)], None, ["python: time grows too fast"]),
        (True, [(5, 300), (14, 900)], [], None, ["command: memory grows too fast"]),
        (False, [(5, 300), (50, 300)], [(1, 50), (10, 50)], None, ["command: slower than from Python"]),
        (False, [(5, 900)], [], (1, 100), [f"command: {what} is far above the floor" for what in ("time", "memory")]),
    ],
)
def test_what_stands_out(flat, command, call, floor, told):
    given = {"command": command, "python": call, "floor": [floor] if floor else []}
    measured = {way: [Cost(*each) for each in costs] for way, costs in given.items() if costs}
    assert [f"{way}: {flag}" for way in measured for flag in standing_out(measured, way, flat)] == told
