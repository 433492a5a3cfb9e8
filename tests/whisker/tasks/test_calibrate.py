import csv

import pytest

import sim
from tests.sim.rigs import RAT, write_table
from tests.whisker.simulating import metrics, simulate
from whisker.shards.manifest import Manifest


def test_a_recovery_fit_writes_mechanics_that_simulate_accepts(tmp_path):
    lines = write_table(tmp_path / "all.csv").read_text().splitlines()
    (tmp_path / "two.csv").write_text("\n".join(line for line in lines if line[:2] in ("na", "B4", "C4")))
    array = ["array=table", "array.path=two.csv"]
    printed = simulate("task=calibrate", "task.trials=20", "workers=2", *array, "out=fit", cwd=tmp_path)
    found = metrics(tmp_path / "fit")
    assert found["loss/after"] < 0.8 * found["loss/before"]
    assert "mechanics=file" in printed and "rigid whisker" in printed
    assert (tmp_path / "fit/figures/recoveries.png").stat().st_size > 10_000

    few = ["objects.per_class=1", "groups={train:1,val:0,dev:0,test:0}", "workers=1"]
    simulate(*array, "mechanics=file", "mechanics.path=fit", *few, "out=data", cwd=tmp_path)
    assert Manifest.read(tmp_path / "data").layout.shape == (3, 110, 2, 3, 2, 3)


def test_measurements_set_the_frequencies(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # a shell leaves the ~ in task.measurements=~/... as it is
    (tmp_path / "plucks.csv").write_text("name,frequency_hz,damping_ratio\nC1,60,0.6\n")
    simulate("task=calibrate", "task.measurements=~/plucks.csv", "out=fit", cwd=tmp_path)
    assert sim.load_mechanics(RAT, "~/fit").chains[RAT.names.index("C1")].first_mode() == pytest.approx(75)
    with (tmp_path / "fit/tables/fit.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file) if row["measured"] == "True"] == ["C1"]


def test_bad_bounds_are_refused_before_the_search(tmp_path):
    printed = simulate("task=calibrate", "task.bounds.linear_damping=[0,1]", "out=fit", cwd=tmp_path, status=1)
    assert "bounds of linear_damping" in printed
    assert not (tmp_path / "fit").exists()
