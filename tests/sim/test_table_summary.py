"""What is said of a table before anything is simulated."""

import json
import subprocess
import sys

import pytest

import sim
from sim.table_summary import describe_table
from sim.whiskers.mechanics_file import mechanics_document
from tests.sim.rigs import write_table


@pytest.mark.parametrize(
    ("text", "options", "kind", "said"),
    [
        (
            "Rat 7\ntime_ms,LC2,RC1,notes\n0,5,6,ok\n2,7,9,\n4,7,9,\n10,7,9,",
            {},
            "tracking",
            ["Rows: 4", "Rat 7", "Not used: notes", "time_ms, with 4 frames", "500 a second", "LC2, RC1", "span: 1"],
        ),
        ("frame,C2\n0,5\n1,7", {}, "tracking", ["Columns: frame, C2", "Not read", "protocol.frame_rate=500"]),
        ("frame,C2,p\n0,5,1\n1,7,1", {"frame_rate": 50, "ignore": "p"}, "tracking", ["Ignored: p", "50 a second"]),
        ("t,head_x_mm\n0,5\n0.1,7", {}, "tracking", ["Head: head_x_mm"]),
        ("scorer,a,a\nbodyparts,tip,tip\ncoords,x,y\n0,1,2", {}, "points", ["parts: tip", "Not read", "not angles"]),
        ("stimulus,mesh,follicle,repeats\na,pole,C2,3\nb,none,,1", {}, "trials", ["Trials: 4", "Objects: pole"]),
        ("name,frequency_hz\nC2,120", {}, "measurements", ["C2, from 120"]),
        ("unit,time_s\n1,0.5", {}, "other", ["Rows: 1. Columns: unit, time_s"]),
        ("stimulus,n1,n2\nC2,1,2\nD2,3,4", {}, "other", ["Rows: 2"]),
        ("\0\1", {}, "unknown", ["Not read", "binary"]),
    ],
)
def test_a_table_is_described(tmp_path, text, options, kind, said):
    (tmp_path / "t.csv").write_text(text)
    summary = describe_table(tmp_path / "t.csv", **options)
    assert (summary.kind, summary.problem is not None) == (kind, "Not read" in said)
    assert [words for words in said if words not in "\n".join(summary.lines)] == []


def test_whiskers_and_mechanics_are_described_without_numba_or_torch(tmp_path):
    array = sim.rat_array(whiskers=["C2"])
    (tmp_path / "m.json").write_text(json.dumps(mechanics_document(sim.measured_mechanics(array), array)))
    script = (
        "import sys; from sim.table_summary import describe_table;"
        "print([(each.kind, each.problem) for each in map(describe_table, sys.argv[1:])],"
        "{'numba', 'torch'} & {*sys.modules})"
    )
    command = [sys.executable, "-c", script, write_table(tmp_path / "w.csv"), tmp_path / "m.json"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert said.strip() == "[('array', None), ('mechanics', None)] set()"
