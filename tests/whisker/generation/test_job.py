import os
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import sim
import whisker
from sim.objects import meshes, shapes
from sim.sweeps import SweepProtocol
from tests.sim.rigs import tetrahedron
from tests.whisker.toy_engine import ToyEngine, dataset_files
from whisker.generation import sweeps
from whisker.generation.job import make_dataset
from whisker.generation.recipe import Recipe
from whisker.generation.scene import read_scene
from whisker.generation.shard_writer import ShardWriter
from whisker.generation.stored import replay
from whisker.generation.sweeps import SweepPlan
from whisker.shards.batch_plan import BatchPlan
from whisker.shards.manifest import Manifest
from whisker.shards.samples import interleaved

ARRAY = sim.rat_array()
TOY = Recipe(ARRAY, sim.measured_mechanics(ARRAY), SweepProtocol(rate=4), ToyEngine())
GROUPS = {"train": 3, "val": 1, "dev": 1, "test": 1}


@pytest.fixture
def root(tmp_path):
    for number in range(10):
        tetrahedron(tmp_path / "meshes" / ("flat", "tall")[number % 2] / f"{number}.off", 0.1 + number / 10)
    return tmp_path / "meshes"


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(sweeps, "CHUNK_OBJECTS", 3)
    monkeypatch.setattr(sweeps, "CHUNK_GROUPS", 2)


def plan_of(root, **engine):
    return SweepPlan(meshes(root, exact_shares=True), replace(TOY, engine=ToyEngine(**engine)), GROUPS)


def examples_of(folder):
    splits = whisker.open_sweeps(folder).manifest.splits
    return {(s, e.object_id, e.group, e.turn): e for s in splits for e in whisker.open_sweeps(folder, s)}


def test_each_split_has_its_own_objects_and_draws(tmp_path, small_chunks):
    objects = shapes(per_class=15, classes=["mug", "ring"])
    make_dataset(SweepPlan(objects, TOY, GROUPS), tmp_path)
    examples = examples_of(tmp_path)
    roles = {"train": "train", "val": "train", "dev": "dev", "test": "test"}
    assert {key[0] for key in examples} == set(roles)
    assert set(examples) == {
        (split, item.id, group, turn)
        for split, role in roles.items()
        for item in objects.objects
        for group in range(GROUPS[split] if item.split == role else 0)
        for turn in range(4)
    }
    assert all(objects.classes[e.label] == e.object_id.split("/")[0] for e in examples.values())
    assert len({e.latents["scale"] for e in examples.values()}) == len(examples) / 4


def test_an_example_does_not_depend_on_what_else_is_simulated(root, tmp_path):
    plan = plan_of(root)
    make_dataset(plan, tmp_path / "all")
    fewer = replace(plan.objects, objects=plan.objects.objects[3:])
    make_dataset(replace(plan, objects=fewer, groups={"train": 1}), tmp_path / "some")
    everything = examples_of(tmp_path / "all")
    for key, example in examples_of(tmp_path / "some").items():
        np.testing.assert_array_equal(example.signals, everything[key].signals)


def test_parts_in_any_order_make_the_one_jobs_bytes(root, tmp_path, small_chunks):
    make_dataset(plan_of(root), tmp_path / "whole")
    results = []
    for part in (2, 0, 0, 1):
        assert not (tmp_path / "parts" / "manifest.json").exists()
        results.append(make_dataset(plan_of(root), tmp_path / "parts", part=part, parts=3))
    assert [result.finished_here for result in results] == [False, False, False, True]
    assert dataset_files(tmp_path / "parts") == dataset_files(tmp_path / "whole")
    assert len(dataset_files(tmp_path / "whole")) > 12


def interrupt(monkeypatch, plan, folder, owner, step, after):
    """Run a job until a step has been taken some number of times."""
    real, taken = getattr(owner, step), []

    def failing(*arguments):
        if len(taken) == after:
            raise KeyboardInterrupt
        taken.append(step)
        return real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, step, failing)
        make_dataset(plan, folder)


@pytest.mark.parametrize(
    ("owner", "step", "after"),
    [
        (ShardWriter, "simulate_object", 0),
        (ShardWriter, "simulate_object", 5),
        (ShardWriter, "write_shards", 2),
        (Manifest, "write", 0),
    ],
)
def test_an_interrupted_job_redoes_nothing(root, tmp_path, small_chunks, monkeypatch, owner, step, after):
    make_dataset(plan_of(root), tmp_path / "whole")
    swept, real = [], Recipe.group
    monkeypatch.setattr(Recipe, "group", lambda *arguments: swept.append(arguments[3:]) or real(*arguments))
    interrupt(monkeypatch, plan_of(root), tmp_path / "cut", owner, step, after)
    with pytest.raises(whisker.InputError, match="is unfinished"):
        whisker.open_sweeps(tmp_path / "cut")
    make_dataset(plan_of(root), tmp_path / "cut")
    assert dataset_files(tmp_path / "cut") == dataset_files(tmp_path / "whole")
    assert len(swept) == len(set(swept))


@pytest.mark.parametrize("finished", [False, True])
def test_other_settings_are_refused_by_name(root, tmp_path, monkeypatch, finished):
    plan, folder = plan_of(root), tmp_path / "set"
    make_dataset(plan, folder) if finished else interrupt(monkeypatch, plan, folder, ShardWriter, "simulate_object", 2)
    before = dataset_files(folder)
    stiffer = sim.measured_mechanics(ARRAY, youngs_modulus_gpa=5)
    for other, message in [
        (replace(plan, seed=1), "seed was 0 and is now 1"),
        (replace(plan, groups=GROUPS | {"val": 2}), "groups.val was 1 and is now 2"),
        (plan_of(root, friction=0), "simulator.friction was 0.25 and is now 0"),
        (replace(plan, recipe=replace(TOY, protocol=TOY.protocol.holding("scale"))), "protocol.scale_mm was"),
        (replace(plan, recipe=replace(TOY, mechanics=stiffer)), "mechanics was measured"),
        (replace(plan, objects=meshes(root, hold_out=False)), "objects was"),
    ]:
        with pytest.raises(whisker.InputError, match=message):
            make_dataset(other, folder)
    assert dataset_files(folder) == before


def test_a_mesh_that_changes_is_swept_again_or_refused(root, tmp_path, small_chunks, monkeypatch):
    folder, mesh = tmp_path / "set", root / "flat" / "0.off"
    mesh.write_text("OFF")
    interrupt(monkeypatch, plan_of(root), folder, Manifest, "write", 0)
    tetrahedron(mesh, 5)
    assert not make_dataset(plan_of(root), folder).manifest.skipped
    make_dataset(plan_of(root), tmp_path / "fresh")
    assert dataset_files(folder) == dataset_files(tmp_path / "fresh")

    shutil.copytree(root, tmp_path / "moved")
    assert not make_dataset(plan_of(tmp_path / "moved"), folder).finished_here
    tetrahedron(mesh, 6)
    with pytest.raises(whisker.InputError, match=r"flat/0.off has changed"):
        make_dataset(plan_of(root), folder)
    example = next(e for e in examples_of(folder).values() if e.object_id == "flat/0.off")
    with pytest.raises(whisker.InputError, match=r"0.off has changed"):
        replay(whisker.open_sweeps(folder).manifest, example, recipe=TOY)


def test_a_failed_draw_is_drawn_again_and_counted(root, tmp_path, caplog):
    plan = plan_of(root, overlap_above=110, unsolved_below=40)
    manifest = make_dataset(plan, tmp_path / "set").manifest
    expected = {"overlap": 0, "unsolved": 0}
    examples = examples_of(tmp_path / "set")
    for (split, name, group, turn), example in examples.items():
        scales = [TOY.protocol.draw(0, name, split, group, draw).scale for draw in range(20)]
        kept = next(draw for draw, scale in enumerate(scales) if 40 <= scale <= 110)
        assert example.latents["scale"] == scales[kept]
        for scale in scales[:kept] if turn == 0 else []:
            expected["overlap" if scale > 110 else "unsolved"] += 1
    assert len(examples) == (8 * 4 + 2) * 4 and not manifest.skipped
    assert manifest.remedies == {"redrawn": expected, "abandoned": []} and min(expected.values()) > 0
    assert "not quite the protocol's" in caplog.text


def test_a_group_that_never_works_is_given_up_and_listed(root, tmp_path):
    manifest = make_dataset(plan_of(root, overlap_above=30), tmp_path / "set").manifest
    stored = {key[:3] for key in examples_of(tmp_path / "set")}
    given_up = {(group["split"], group["id"], group["group"]) for group in manifest.remedies["abandoned"]}
    assert stored and given_up and not stored & given_up and len(stored | given_up) == 8 * 4 + 2

    with pytest.raises(whisker.InputError, match=r"No object could be swept.*starts through"):
        make_dataset(plan_of(root, overlap_above=1), tmp_path / "none")
    assert not list((tmp_path / "none").iterdir())


def test_every_sweep_can_be_simulated_again_from_the_manifest(tmp_path):
    recipe = replace(TOY, protocol=SweepProtocol(scale_mm=(50, 80)), engine=sim.RodEngine(friction=0.1))
    make_dataset(SweepPlan(shapes(per_class=1, classes=["mug", "chair"]), recipe, {"train": 1}), tmp_path)
    groups = whisker.open_sweeps(tmp_path, "train", grouped=True)
    for group in groups:
        again = np.array([replay(groups.manifest, group, sweep)["signals"] for sweep in range(12)])
        assert again.any()
        np.testing.assert_allclose(group.signals, again, rtol=2**-11, atol=2**-39 * np.abs(again).max())

    scene = read_scene(groups.manifest)
    [sample, whisker_number], *_ = np.argwhere(np.isfinite(scene["contacts"][..., 0]))
    pose = scene["poses"][sample]
    corners = Rotation.from_quat(pose[3:]).apply(scene["vertices"])[scene["faces"]] + pose[:3]
    contact = np.tile(scene["contacts"][sample, whisker_number], (len(corners), 1))
    assert np.linalg.norm(trimesh.triangles.closest_point(corners, contact) - contact, axis=1).min() < 0.3


@pytest.mark.parametrize("run_length", [1, 16])
def test_batches_mix_classes_and_objects_as_a_full_shuffle_does(run_length):
    plan = SweepPlan(shapes(per_class=32, hold_out=False), TOY, {"train": 6})
    rng, labels = np.random.default_rng(0), [item.label for item in plan.objects.objects]
    stored = np.array(
        [
            example
            for chunk in plan.chunks
            for example in interleaved([[[(n, labels[n], t) for t in range(4)]] * 6 for n in chunk.objects], rng)
        ]
    )

    def alike(batches):
        """How many pairs in a batch share their object, their class and their turn."""
        values = stored[np.array(batches)]
        return ((values[:, :, None] == values[:, None]).sum(axis=(1, 2)) - 64).mean(axis=0) / 2

    ours = alike(
        [b for epoch in range(5) for b in BatchPlan(len(stored), 64, True, epoch=epoch, run_length=run_length)]
    )
    shuffled = alike(np.concatenate([rng.permutation(len(stored)).reshape(-1, 64) for _ in range(5)]))
    assert (ours < 1.15 * shuffled).all() and (ours > 0.7 * shuffled).all()
    assert alike(np.argsort(stored[:, 0]).reshape(-1, 64))[0] > 50 * shuffled[0]  # as object by object would be


@pytest.mark.parametrize(("pattern", "size"), [("*.tar", 600), ("*/*.piece", 9), ("*/*.piece", -9), ("*/t*.json", 9)])
def test_work_that_was_cut_short_in_a_copy_is_made_again(root, tmp_path, small_chunks, monkeypatch, pattern, size):
    make_dataset(plan_of(root), tmp_path / "whole")
    interrupt(monkeypatch, plan_of(root), tmp_path / "cut", ShardWriter, "simulate_object", 5)
    path = min((tmp_path / "cut").glob(pattern))
    path.write_bytes(path.read_bytes()[:size])
    make_dataset(plan_of(root), tmp_path / "cut")
    assert dataset_files(tmp_path / "cut") == dataset_files(tmp_path / "whole")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_names_that_are_not_utf8_are_swept_and_can_be_printed(tmp_path):
    folder = tmp_path / "meshes" / os.fsdecode(b"th\xe9")
    tetrahedron(folder / "good.off", 1)
    (folder / "bad.off").write_text("OFF")
    manifest = make_dataset(SweepPlan(meshes(folder.parent, hold_out=False), TOY, GROUPS), tmp_path / "set").manifest
    assert manifest.classes == (r"th\xe9",) and manifest.counts == {"train": 12, "val": 4}
    assert rb"th\xe9/bad.off" in manifest.skipped[r"th\xe9/bad.off"].encode()


@pytest.mark.parametrize(("speed", "warned"), [(0.1, True), (100, False)])
def test_a_dataset_that_touches_nothing_is_pointed_out(tmp_path, caplog, speed, warned):
    recipe = replace(TOY, protocol=SweepProtocol(rate=4, speed_mm_s=(speed, speed)), engine=sim.RodEngine())
    make_dataset(SweepPlan(shapes(per_class=1, classes=["ball"]), recipe, {"train": 1}), tmp_path)
    assert ("Every signal is zero" in caplog.text) == warned
