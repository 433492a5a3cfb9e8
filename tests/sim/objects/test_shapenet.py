import json
from collections import Counter

import pytest

from sim import InputError
from sim.objects import shapenet

CHAIR, MUG = "03001627", "03797390"


def download(root, models, layout="model.obj"):
    for name in models:
        (root / name / layout).parent.mkdir(parents=True)
        faces = "f 1 2 3\nf 3 2 1\nl 1 4\n"
        (root / name / layout).write_text(f"# {name}\nmtllib gone.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nv 9 9 9\n{faces}")


@pytest.fixture
def lists(tmp_path):
    folder = tmp_path / "lists"
    folder.mkdir()
    (folder / "obj_choice_2.txt").write_text(f"n{CHAIR} a\nn{CHAIR} b\r\n\nn{CHAIR} c\nn{MUG} d\n")
    (folder / "obj_category.txt").write_text("a 1\nb 1\nc 10\nd 2\n")
    (folder / "category_info.txt").write_text(f"10 ['n00000001', 'n00000002']\n1 n{CHAIR}\n2 n{MUG}\n")
    return folder


@pytest.mark.parametrize("layout", ["model.obj", "models/model_normalized.obj"])
def test_either_release_as_downloaded(tmp_path, caplog, layout):
    download(tmp_path, [f"{CHAIR}/a", f"{CHAIR}/b", f"{MUG}/c", "02858304/d"], layout)
    (tmp_path / MUG / "lost").mkdir()
    objects = shapenet(tmp_path)
    assert objects.classes == ("chair", "mug")
    assert [item.id for item in objects.objects] == [f"{CHAIR}/a", f"{CHAIR}/b", f"{MUG}/c"]
    assert [entry.id for entry in objects.skipped] == [f"{MUG}/lost"]
    assert "1 of 4 models are missing" in caplog.text
    assert "53 of ShapeNetCore's 55 classes are missing" in caplog.text
    mesh = objects.objects[0].load()
    assert (mesh.extents.tolist(), len(mesh.triangles())) == ([1, 1, 0], 1)


def test_the_authors_lists_give_their_classes_in_their_order(tmp_path, lists):
    download(tmp_path, [f"{CHAIR}/a", f"{MUG}/c", f"{MUG}/d", f"{MUG}/unlisted"])
    (tmp_path / "taxonomy.json").write_text(json.dumps([{"synsetId": "00000001", "name": "easy chair,lounger"}]))
    objects = shapenet(tmp_path, lists, hold_out=False)
    assert objects.classes == ("chair", "mug", "easy_chair")
    assert {item.id[-1]: item.label for item in objects.objects} == {"a": 0, "d": 1, "c": 2}
    assert [entry.id for entry in objects.skipped] == [f"{CHAIR}/b"]


def test_losing_a_whole_class_needs_consent(tmp_path, lists):
    download(tmp_path, [f"{CHAIR}/a"])
    with pytest.raises(InputError, match=r"3 of 4 models are missing.*2 of 3 classes empty"):
        shapenet(tmp_path, lists)
    assert shapenet(tmp_path, lists, allow_empty_classes=True).classes == ("chair",)


def test_wrong_folders_and_lists_are_refused(tmp_path, lists):
    with pytest.raises(InputError, match="no synset folders"):
        shapenet(tmp_path)
    (tmp_path / f"{CHAIR}.zip").touch()
    with pytest.raises(InputError, match="not unpacked"):
        shapenet(tmp_path)
    download(tmp_path, [f"{CHAIR}/a"])
    with pytest.raises(InputError, match=r"need objects\.lists"):
        shapenet(tmp_path, require_lists=True)
    (lists / "obj_category.txt").write_text("a 1\n")
    with pytest.raises(InputError, match="disagree: 3 models"):
        shapenet(tmp_path, lists)
    (lists / "obj_category.txt").write_text("a 1\n<html>\n")
    with pytest.raises(InputError, match=r"obj_category\.txt, line 2"):
        shapenet(tmp_path, lists)


def test_the_real_lists_give_the_papers_9981_objects(tmp_path, real_data):
    lists = real_data / "shapenet_lists"
    models = [line[1:].replace(" ", "/") for line in (lists / "obj_choice_2.txt").read_text().splitlines()]
    download(tmp_path, models)
    objects = shapenet(tmp_path, lists, hold_out=False)
    sizes = Counter(item.label for item in objects.objects).values()
    assert (len(set(objects.classes)), sum(sizes), min(sizes), max(sizes)) == (117, 9981, 41, 91)


def test_an_empty_synset_folder_is_reported(tmp_path, caplog):
    download(tmp_path, [f"{CHAIR}/a"])
    (tmp_path / MUG).mkdir()
    with pytest.raises(InputError, match=r"hold no models.*such as mug"):
        shapenet(tmp_path)
    shapenet(tmp_path, allow_empty_classes=True)
    assert "Going on with 1 of 2 classes" in caplog.text


@pytest.mark.parametrize("folder", [CHAIR, "chair"])
def test_a_download_of_glb_files_is_pointed_to_the_other_reader(tmp_path, folder):
    download(tmp_path, [folder], "1a6f.glb")
    with pytest.raises(InputError, match=r"1a6f\.glb.*use objects=meshes"):
        shapenet(tmp_path)


def test_an_archive_that_is_not_unpacked_needs_ignoring(tmp_path):
    download(tmp_path, [f"{CHAIR}/a", f"{CHAIR}/b"])
    (tmp_path / f"{MUG}.zip").touch()
    with pytest.raises(InputError, match=rf"{MUG}\.zip is not used.*objects\.ignore"):
        shapenet(tmp_path)
    assert [item.id for item in shapenet(tmp_path, ignore=["*.zip", "b"]).objects] == [f"{CHAIR}/a"]
