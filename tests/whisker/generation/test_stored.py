"""What can be said of a stored dataset: what it holds, and how its held-out examples differ from the training ones."""

import json
from dataclasses import replace

import pytest

import sim
import whisker
from sim.objects import shapes
from tests.whisker.generation.test_job import TOY, interrupt
from tests.whisker.processes import finish, python
from whisker.generation.job import make_dataset
from whisker.generation.plan import HeldOut
from whisker.generation.recipe import Recipe
from whisker.generation.shard_writer import ShardWriter
from whisker.generation.stored import held_out
from whisker.generation.summary import describe_dataset
from whisker.generation.sweeps import SweepPlan
from whisker.generation.trials import TrialPlan
from whisker.shards.manifest import Manifest

# The last pole is new, but out of reach, so its signals are those of the training trial in air.
TABLE = """stimulus,split,mesh,follicle,x_mm,approach,phase_deg,repeats
near,train,pole,C2,8,right,0,3
air,train,none,C2,0,,0,1
near,val,pole,C2,8,right,0,2
near,val,pole,C2,8,right,40,1
far,test,pole,C2,9,right,0,1
beyond,test,pole,C2,90,,0,1
"""
GROUPS = {"train": 2, "val": 1, "test": 1}
FIXED = replace(TOY, protocol=TOY.protocol.holding("rotation", "scale", "speed", "position"))


def test_copies_across_a_users_split_are_counted_by_their_signals(tmp_path):
    (tmp_path / "trials.csv").write_text(TABLE)
    array = sim.mouse_array(whiskers=["C2"])
    protocol = sim.TrialProtocol.for_array(array, table=tmp_path / "trials.csv", duration=0.2, rate=100)
    plan = TrialPlan.of(Recipe(array, sim.measured_mechanics(array), protocol, sim.RodEngine()))
    manifest = make_dataset(plan, tmp_path / "set").manifest
    expected = {"val": HeldOut(3, 1, 1, 2, True), "test": HeldOut(2, 2, 0, 1, True)}
    manifest.write(tmp_path / "run")  # as a run keeps it, with no shards
    assert held_out(Manifest.read(tmp_path / "run")) == expected
    assert "exact copies of training ones: 2 val, 1 test" in " ".join(describe_dataset(tmp_path / "set"))

    uncounted = json.loads((tmp_path / "set/manifest.json").read_text())
    del uncounted["copies"]
    for folder in ("set", "run"):
        (tmp_path / folder / "manifest.json").write_text(json.dumps(uncounted))
    assert Manifest.read(tmp_path / "set").fingerprint == manifest.fingerprint
    assert held_out(Manifest.read(tmp_path / "set")) == expected
    assert held_out(Manifest.read(tmp_path / "run"))["val"] == HeldOut(3, 1, 1, None, True)


def test_val_sweeps_are_of_known_objects_and_test_sweeps_of_new_ones(tmp_path):
    objects = shapes(per_class=5, classes=["ring"], dev_share=0)
    trained = sum(item.split == "train" for item in objects.objects)
    manifest = make_dataset(SweepPlan(objects, TOY, GROUPS), tmp_path).manifest
    assert held_out(manifest) == {
        "val": HeldOut(4 * trained, trained, trained, 0, False),
        "test": HeldOut(4 * (5 - trained), 5 - trained, 0, 0, False),
    }


def test_val_sweeps_that_would_be_copies_are_refused(tmp_path, monkeypatch):
    objects = shapes(per_class=1, classes=["ring"], hold_out=False)
    with pytest.raises(whisker.InputError, match=r"exact copies.*groups.val=0"):
        make_dataset(SweepPlan(objects, FIXED, GROUPS), tmp_path / "refused")
    assert not list((tmp_path / "refused").iterdir())
    make_dataset(SweepPlan(objects, FIXED, {"train": 1}), tmp_path / "without")

    monkeypatch.setattr(SweepPlan, "check_splits", lambda _: None)  # such datasets have been stored
    manifest = make_dataset(SweepPlan(objects, FIXED, GROUPS), tmp_path / "stored").manifest
    train, val = (set(whisker.open_sweeps(tmp_path / "stored", split).digests()) for split in ("train", "val"))
    assert held_out(manifest)["val"].copies == len(train & val) == 4


def test_a_folder_is_described_finished_or_not_without_torch_or_numba(tmp_path, monkeypatch):
    plan = SweepPlan(shapes(per_class=2, classes=["mug", "ring"], hold_out=False), TOY, GROUPS)
    make_dataset(plan, tmp_path / "whole")
    interrupt(monkeypatch, plan, tmp_path / "cut", ShardWriter, "simulate_object", 3)
    script = """
import sys
from whisker.generation.summary import describe_dataset
print(*describe_dataset("whole"), "---", *describe_dataset("cut"))
assert not {"torch", "numba"} & set(sys.modules)
"""
    whole, cut = finish(python(["-c", script], tmp_path, {})).split("---")
    assert "A complete dataset" in whole and "32 train, 16 val" in whole
    assert "An unfinished dataset" in cut and "not yet in a shard: 3" in cut
    assert all("3 sweeps of 4 samples at 4 Hz" in text and "'mug', 'ring'" in text for text in (whole, cut))

    (tmp_path / "whole/val-00000.tar").unlink()
    with pytest.raises(whisker.InputError, match=r"val-00000.tar is missing"):
        describe_dataset(tmp_path / "whole")


def test_a_table_for_training_has_a_limit_on_its_classes(tmp_path):
    def plan(last_split):
        rows = "".join(f"s{k},none,train\n" for k in range(2000))
        (tmp_path / "trials.csv").write_text(f"stimulus,mesh,split\n{rows}last,none,{last_split}\n")
        return TrialPlan.of(replace(TOY, protocol=sim.TrialProtocol(table=tmp_path / "trials.csv")))

    assert len(plan("train").objects.classes) == 2001
    with pytest.raises(whisker.InputError, match=r"2,001 classes, and the limit for training is 2,000"):
        plan("test")
