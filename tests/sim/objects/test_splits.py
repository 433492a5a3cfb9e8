import hashlib
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim.objects import Selection, meshes, shapenet, shapes
from sim.objects.splits import ListedObject
from tests.sim.objects.test_folders import splits, write
from tests.sim.objects.test_shapenet import CHAIR, MUG, download


def assigned(names, **selection):
    found = [ListedObject(name, name.partition("/")[0], "ball", seed=0) for name in names]
    return splits(Selection(**selection).apply(sorted({each.category for each in found}), found))


def hashed(number):
    return hashlib.md5(str(number).encode()).hexdigest()


@pytest.mark.parametrize("shape_seed", [0, 3])
def test_generated_shapes_keep_their_splits_at_every_size_with_close_shares(shape_seed, caplog):
    largest = splits(shapes(200, shape_seed))
    for size in range(1, 120):
        found = splits(shapes(size, shape_seed, classes=["mug"]))
        assert found.items() <= largest.items()
        count = Counter(found.values())
        assert abs(count["test"] - 0.2 * size) < 1 and abs(count["dev"] - 0.08 * size) < 1.5
        assert count["train"] and bool(count["test"]) == (size > 1) and bool(count["dev"]) == (size > 5)
    assert not caplog.text


@pytest.mark.parametrize("form", ["cup/{:02}.off", "cup/cup_{:04}.obj", "cup/scans/Scan {}.ply", "cup/cup{}.stl"])
@pytest.mark.parametrize("first", [0, 1])
def test_numbered_files_never_move_from_two_of_them_on(form, first):
    names = [form.format(number) for number in range(first, 60)]
    largest = assigned([*names, "ant/1.off", "ant/2.off"])
    for size in range(2, 30):
        found = assigned(names[:size])
        assert found.items() <= largest.items() and {"train", "test"} <= set(found.values())


@settings(derandomize=True, deadline=None)
@given(st.sets(st.text("abc019_", min_size=1, max_size=6), min_size=2, max_size=30), st.integers(0, 3))
def test_any_class_is_tested_and_only_a_class_without_draws_of_its_own_has_moves(stems, seed):
    names = [f"cup/{stem}.off" for stem in stems]
    few = assigned(names, split_seed=seed)
    many = assigned(names + [f"cup/{hashed(number)}.off" for number in range(100)], split_seed=seed)
    assert {"train", "test"} <= set(few.values())
    lacking = {"train", "test"} - {many[name] for name in names}
    assert sorted(few[name] for name in names if few[name] != many[name]) == sorted(lacking)


@pytest.mark.parametrize("form", ["cup/{hash}.obj", "cup/{hash}/scan_1.obj", "cup/{n}0.obj", "cup/{n}_v1.obj"])
@pytest.mark.parametrize("share", [0.05, 0.2])
def test_names_of_any_kind_get_the_shares_asked_for(form, share):
    count = Counter(assigned([form.format(hash=hashed(n), n=n) for n in range(3000)], test_share=share).values())
    for split, expected in ("test", share), ("dev", 0.1 * (1 - share)):
        assert abs(count[split] - 3000 * expected) < 4 * np.sqrt(3000 * expected * (1 - expected))


def test_other_seeds_test_every_object_in_turn():
    names = [f"cup/{number}.off" for number in range(15)]
    tested = [{name for name, split in assigned(names, split_seed=s).items() if split == "test"} for s in range(40)]
    assert set(map(len, tested)) == {3} and set().union(*tested) == set(names)


def test_adding_rows_copies_and_classes_to_an_index(tmp_path):
    def listed(names):
        (tmp_path / "index.csv").write_text("path,category\n" + "".join(f"{name},{name[:3]}\n" for name in names))
        return splits(meshes(index=tmp_path / "index.csv"))

    names = [f"{category}/{number}.off" for number in range(20) for category in ("cup", "mug")]
    write(tmp_path, *names, "ant/0.off", "ant/1.off")
    before = listed(names[:20])
    copies = [f"cup/{number} (copy).off" for number in range(10)]
    for number, copy in enumerate(copies):
        shutil.copy(tmp_path / f"cup/{number}.off", tmp_path / copy)
    after = listed(["ant/0.off", "ant/1.off", *copies, *names[::-1]])
    assert before.items() <= after.items()
    assert [after[copy] for copy in copies] == [before[f"cup/{number}.off"] for number in range(10)]


def test_adding_models_and_a_synset_that_repeats_some_to_shapenet(tmp_path):
    download(tmp_path, [f"{MUG}/{hashed(number)}" for number in range(40)])
    before = splits(shapenet(tmp_path))
    shutil.copytree(tmp_path / MUG, tmp_path / CHAIR)
    download(tmp_path, [f"{MUG}/{hashed(number)}" for number in range(40, 80)])
    assert before.items() <= splits(shapenet(tmp_path)).items()


def test_exact_shares_are_exact():
    count = Counter(assigned([f"cup/{hashed(number)}.off" for number in range(50)], exact_shares=True).values())
    assert count == {"train": 36, "dev": 4, "test": 10}
