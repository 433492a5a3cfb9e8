import json
import pickle
import shutil
from collections import Counter

import openpyxl
import pytest

from sim import InputError
from sim.objects import Item, describe, meshes


def write(root, *names):
    """A different triangle in each file."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"OFF # {name}\n3 1 0\n0 0 0\n1 0 0\n0 2 0\n3 0 1 2\n")


def counts(objects):
    return Counter((objects.classes[item.label], item.split) for item in objects.objects)


def splits(objects):
    return {item.id: item.split for item in objects.objects}


@pytest.fixture
def flat(tmp_path):
    write(tmp_path / "set", *(f"cup/{i}.off" for i in range(25)), "ant/a.OFF", "ant/deep/b.off", "one/a.off")
    write(tmp_path / "set", "cup/._0.off", "cup/notes.txt", ".git/a.off", "__MACOSX/cup/0.off")
    return tmp_path / "set"


def test_a_share_of_each_class_is_held_out(flat):
    assert counts(meshes(flat)) == {
        **{("cup", "train"): 18, ("cup", "dev"): 2, ("cup", "test"): 5},
        **{("ant", "train"): 1, ("ant", "test"): 1, ("one", "train"): 1},
    }


def test_the_split_depends_only_on_names_and_its_own_seed(flat, tmp_path):
    first = splits(meshes(flat))
    assert splits(meshes(shutil.copytree(flat, tmp_path / "elsewhere"))) == first
    assert splits(meshes(flat, classes=["cup"], per_class=8)).items() <= first.items()
    assert splits(meshes(flat, split_seed=1)) != first
    assert set(splits(meshes(flat, hold_out=False)).values()) == {"train"}


def test_a_limit_per_class_keeps_objects_to_train_and_test_on(flat):
    assert counts(meshes(flat, classes=["cup"], per_class=2)) == {("cup", "train"): 1, ("cup", "test"): 1}


@pytest.mark.parametrize("pattern", ["cup/{split}/{i}.off", "{split}/cup/{i}.off"])
def test_given_splits_are_kept_and_dev_comes_out_of_train(tmp_path, pattern):
    write(tmp_path, *(pattern.format(split="Train" if i < 20 else "test", i=i) for i in range(23)))
    objects = meshes(tmp_path)
    assert counts(objects) == {("cup", "train"): 18, ("cup", "dev"): 2, ("cup", "test"): 3}
    assert all(("test" in item.id) == (item.split == "test") for item in objects.objects)


@pytest.mark.parametrize("seed", range(5))
def test_copies_share_a_split(flat, seed):
    for i in range(25):
        shutil.copy(flat / f"cup/{i}.off", flat / f"cup/copy of {i}.off")
        shutil.copy(flat / f"cup/{i}.off", flat / f"ant/{i}.off")
        write(flat, f"cup/{i}.stl")
    split = splits(meshes(flat, split_seed=seed))
    for i in range(25):
        assert split[f"cup/{i}.off"] == split[f"cup/copy of {i}.off"] == split[f"ant/{i}.off"] == split[f"cup/{i}.stl"]
    assert set(split.values()) == {"train", "dev", "test"}


def test_a_training_copy_of_a_test_object_is_left_out(tmp_path):
    write(tmp_path, "cup/train/a.off", "cup/test/b.off")
    shutil.copy(tmp_path / "cup/test/b.off", tmp_path / "cup/train/c.off")
    objects = meshes(tmp_path)
    assert splits(objects) == {"cup/train/a.off": "train", "cup/test/b.off": "test"}
    assert [entry.id for entry in objects.skipped] == ["cup/train/c.off"]
    (tmp_path / "cup/train/a.off").unlink()
    with pytest.raises(InputError, match="class cup has no object to train on"):
        meshes(tmp_path)


def test_an_index_as_people_write_it(flat):
    rows = ["cup/0.off;cup;Train", "cup\\1.off;Cup;TEST", "./cup/1.off;cup;train", "cup/2.off;cup;val", "one/a.off;07;"]
    (flat / "index.csv").write_text("My meshes\n\nPath;Category;Split\n" + "\n".join(rows))
    objects = meshes(index=flat / "index.csv")
    assert objects.classes == ("07", "cup")
    assert splits(objects) == {"cup/0.off": "train", "cup/1.off": "test", "cup/2.off": "dev", "one/a.off": "train"}
    assert meshes(flat, (flat / "index.csv").rename(flat.parent / "moved.csv")) == objects


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("cup/gone.off,cup,train", "line 3: path .*there is no file"),
        ("cup/1.off,cup,tset", "line 3: split is 'tset'"),
        ("cup/1.off,,train", "line 3: category is empty"),
        ("cup/0.off,ant,train", "both cup and ant"),
    ],
)
def test_a_faulty_index_is_refused(flat, row, message):
    (flat / "index.csv").write_text(f"path,category,split\ncup/0.off,cup,train\n{row}\n")
    with pytest.raises(InputError, match=message):
        meshes(index=flat / "index.csv")


def test_wrong_folders_and_options_are_refused(flat):
    (flat / "hollow").mkdir()
    for arguments, message in [
        ({}, "objects.root=FOLDER"),
        ({"root": flat / "gone"}, "gone, which does not exist"),
        ({"index": flat / "gone.csv"}, "Cannot read .*gone.csv"),
        ({"root": flat / "cup"}, "has no folders"),
        ({"root": flat}, "hollow is empty"),
        ({"root": flat, "classes": ["mug"]}, "no class mug. The classes are ant, cup"),
        ({"root": flat, "test_share": 20}, "test_share is 20"),
        ({"root": flat, "per_class": 0}, "per_class=0"),
    ]:
        with pytest.raises(InputError, match=message):
            meshes(**arguments)


def test_an_item_travels_and_notices_a_changed_file(flat):
    item = meshes(flat).objects[0]
    assert Item.from_dict(json.loads(json.dumps(item.to_dict()))) == pickle.loads(pickle.dumps(item)) == item
    assert item.load().area == 1
    before = item.fingerprint()
    (flat / item.id).write_text("OFF")
    assert item.fingerprint() != before
    with pytest.raises(InputError, match=item.id):
        item.load()


def test_a_root_one_folder_too_high_is_pointed_out(tmp_path, caplog):
    write(tmp_path, "set/cup/train/a.off", "set/cup/test/b.off", "set/ant/train/a.off")
    meshes(tmp_path / "set", classes=["cup"])
    assert not caplog.text
    meshes(tmp_path)
    assert f"set objects.root={tmp_path / 'set'}" in caplog.text


def test_a_class_is_found_however_its_accents_are_stored(tmp_path):
    write(tmp_path, "the\u0301/a.off")
    assert meshes(tmp_path, classes=["th\xe9"]).classes == ("th\xe9",)


def index_with(folder, **columns):
    rows = zip([f"cup/{i}.off" for i in range(4)], ["cup"] * 4, *columns.values(), strict=True)
    (folder / "index.csv").write_text("\n".join(map(",".join, [("path", "category", *columns), *rows])) + "\n")
    return folder / "index.csv"


GIVEN = ("train", "Training", "test", "test_set")


@pytest.mark.parametrize("title", ["Split", "set", "subset", "Aufteilung"])
def test_a_split_is_read_under_any_title(flat, title):
    index = index_with(flat, **{title: GIVEN, "triangles": "1111"})
    assert list(splits(meshes(index=index)).values()) == ["train", "train", "test", "test"]


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("fold", "0123"),
        ("is_test", "0011"),
        ("set", GIVEN[::-1]),
        ("unit", ["mm", "m"] * 2),
        ("Scale factor", "1212"),
        ("size_mm", "1212"),
        ("up_axis", "yzyz"),
        ("exclude", "0001"),
    ],
)
def test_a_column_that_could_change_the_result_needs_ignoring(flat, title, cells):
    plain = meshes(index=index_with(flat, split=GIVEN))
    index = index_with(flat, split=GIVEN, **{title: cells})
    with pytest.raises(InputError, match=f"column {title} is not used.*objects.ignore"):
        meshes(index=index)
    assert meshes(index=index, ignore=[title]) == plain


def test_an_index_may_be_a_workbook(flat):
    book = openpyxl.Workbook()
    for line in index_with(flat, set=GIVEN).read_text().splitlines():
        book.active.append(line.split(","))
    book.save(flat / "index.xlsx")
    assert meshes(index=flat / "index.xlsx") == meshes(index=flat / "index.csv")


@pytest.mark.parametrize("name", ["cup/new.fbx", "ant/deep/part.STEP", "cup/more.zip", "bowl.zip", "loose.obj"])
def test_a_file_that_would_be_passed_over_needs_ignoring(flat, name):
    plain = meshes(flat)
    write(flat, "cup/0.blend", "cup.zip")  # the same objects in other forms
    assert meshes(flat) == plain
    write(flat, name)
    with pytest.raises(InputError, match=f"{name} is not used.*objects.ignore"):
        meshes(flat)
    for pattern in name, name.rpartition("/")[2], "*" + name[-4:], "*":
        assert meshes(flat, ignore=[pattern]) == plain


def test_ignore_leaves_out_meshes_and_folders(flat):
    objects = meshes(flat, ignore=["one", "cup/1*", "deep"])
    assert (objects.classes, len(objects.objects)) == (("ant", "cup"), 1 + 14)


def test_an_index_may_not_list_an_unread_format(flat):
    write(flat, "cup/new.fbx")
    (flat / "index.csv").write_text("path,category\ncup/0.off,cup\ncup/new.fbx,cup\n")
    with pytest.raises(InputError, match=r"new\.fbx is not used"):
        meshes(index=flat / "index.csv")
    assert len(meshes(index=flat / "index.csv", ignore="*.fbx").objects) == 1


def test_splits_in_a_table_beside_the_class_folders_are_not_passed_over(flat):
    index_with(flat, split=GIVEN)
    with pytest.raises(InputError, match=r"index\.csv is not used.*objects\.index="):
        meshes(flat)


def test_too_many_classes_are_refused_before_any_work(tmp_path):
    for number in range(2001):
        (tmp_path / str(number)).mkdir()
    with pytest.raises(InputError, match="2,001 classes, and the limit is 2,000"):
        meshes(tmp_path)


def test_a_folder_and_an_index_are_described(flat):
    lines = describe(flat)
    assert lines[0] == "Meshes: 28 (28 OFF)" and "  cup: 18 train, 2 dev, 5 test" in lines
    lines = describe(index_with(flat, set=GIVEN, author="abcd"))
    assert lines[-2:] == ["  cup: 2 train, 0 dev, 2 test", "Not used: the columns author"]
