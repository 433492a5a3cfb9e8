import json
import pickle
import shutil
from collections import Counter

import pytest

from sim import InputError
from sim.objects import Item, meshes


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


@pytest.mark.parametrize("column", ["Split", "set"])
def test_an_index_without_a_split_column_says_so(flat, caplog, column):
    (flat / "index.csv").write_text(f"path,category,{column}\ncup/0.off,cup,train\n")
    meshes(index=flat / "index.csv")
    assert ("no column named split" in caplog.text) == (column == "set")
