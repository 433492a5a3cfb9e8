import hashlib
import io
import json
import os
import pickle
import re
import tarfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import whisker
from tests.whisker.planted import grid_layout, rat_layout, write_planted
from whisker.generation.scene import read_scene
from whisker.shards.manifest import Manifest, Split
from whisker.shards.samples import sample, write_split
from whisker.shards.tars import Sample, write_index, write_shard

MANUAL = Path(__file__).parents[3] / "docs" / "howto" / "streaming.md"


@pytest.fixture
def folder(tmp_path):
    write_planted(tmp_path / "set", grid_layout())
    return tmp_path / "set"


@pytest.mark.parametrize("key", ["0", "000000123", "größe", "k" * 96])
def test_a_shard_has_the_bytes_that_tarfile_writes(tmp_path, key):
    members = {"npy": b"x" * 513, "a": b""}
    write_shard(tmp_path / "ours.tar", [Sample(key, members, ())])
    with tarfile.open(tmp_path / "theirs.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        for extension, content in members.items():
            header = tarfile.TarInfo(f"{key}.{extension}")
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
    ours, theirs = ((tmp_path / name).read_bytes() for name in ("ours.tar", "theirs.tar"))
    assert ours == theirs[: len(ours)] and not any(theirs[len(ours) :])


def edit_manifest(folder, change):
    content = json.loads((folder / "manifest.json").read_text())
    change(content)
    (folder / "manifest.json").write_text(json.dumps(content))


def test_the_manuals_lines_read_the_shards_with_stock_webdataset(tmp_path, monkeypatch):
    write_planted(tmp_path / "data" / "trials", rat_layout(), classes=2, groups={"train": 1}, per_shard=3)
    monkeypatch.chdir(tmp_path)
    [lines] = [
        block for block in re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S) if "import webdataset" in block
    ]
    lines = lines.replace("(1, 200, 30)", "(3, 110, 31)")
    found = []
    exec(f"{lines}    found.append((signals, record))", {"found": found})
    ours = list(whisker.open_sweeps("data/trials", "train"))
    assert len(found) == len(ours) == 16
    for (signals, record), example in zip(found, ours, strict=True):
        assert signals.any() and signals.dtype == example.signals.dtype == np.float32
        np.testing.assert_array_equal(signals, example.signals)
        assert (record["label"], record["object_id"]) == (example.label, example.object_id)


def test_format_1_stays_readable(tmp_path):
    """Written out by hand, so that a change to the writer and the reader together cannot pass."""
    stored = np.array(
        (0.25, [range(6)], [0b0100_0000]), [("unit", "<f4"), ("values", "<f2", (1, 6)), ("touched", "u1", 1)]
    )
    np.save(signals := io.BytesIO(), stored)
    record = {"object_id": "mug/7", "object": 0, "label": 1, "group": 5, "turn": 0, "scale": 50.0, "speed": 90.0}
    with tarfile.open(tmp_path / "val-00000.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        for name, content in (("0.signals.npy", signals.getvalue()), ("0.json", json.dumps(record).encode())):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    crc = zlib.crc32((tmp_path / "val-00000.tar").read_bytes()[:2048])
    names = ["offset", "size", "crc32", "object", "label", "group", "turn", "scale", "speed"]
    columns = list(zip(names, ["<u8", "<u4", "<u4", "<u4", "<u4", "<u4", "<u2", "<f4", "<f4"], strict=True))
    np.save(tmp_path / "val.index.npy", np.array([(0, 2048, crc, 0, 1, 5, 0, 50, 90)], columns))

    def described(name):
        content = (tmp_path / name).read_bytes()
        return {"name": name, "examples": 1, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}

    layout = {"whiskers": ["C2"], "rows": [2], "cols": [2], "bases": [[5, -9, -6]], "samples": 3, "rate": 3.0}
    layout |= {"heights": [0.0], "turns": 1, "links": 1, "frame": "head", "array": "a", "mechanics": "m"}
    layout |= {"array_digest": "", "mechanics_digest": ""}
    manifest = {"format": "vibrissa-sweeps", "version": 1, "classes": ["cup", "mug"], "layout": layout}
    manifest |= {"splits": {"val": {"index": described("val.index.npy"), "shards": [described("val-00000.tar")]}}}
    manifest |= {"objects": [{"id": "mug/7", "label": 1, "split": "train", "source": {}, "fingerprint": ""}]}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"recipe": {}, "skipped": {}, "remedies": {}}))

    [example] = whisker.open_sweeps(tmp_path, "val")
    assert (example.label, example.object_id, example.group, example.latents["scale"]) == (1, "mug/7", 5, 50)
    assert example.signals.shape == (1, 3, 1, 1, 2, 3)
    assert example.signals.reshape(3, 6).tolist() == [[0] * 6, [0, 0.25, 0.5, 0.75, 1, 1.25], [0] * 6]


def test_numbers_iteration_and_the_index_agree(folder):
    sweeps = whisker.open_sweeps(folder, "train")
    columns = sweeps.columns()
    assert len(sweeps) == 48 and sweeps[-1].index == 47
    for number, example in enumerate(sweeps):
        np.testing.assert_array_equal(example.signals, sweeps[number].signals)
        assert sweeps.manifest.objects[example.object].id == example.object_id
        for name, value in (vars(example) | example.latents).items():
            assert name not in columns or columns[name][number] == pytest.approx(value)
    with pytest.raises(IndexError):
        sweeps[48]


def test_a_grouped_example_is_its_four_turns_in_order(folder):
    single = {(e.object, e.group, e.turn): e.signals for e in whisker.open_sweeps(folder, "train")}
    groups = list(whisker.open_sweeps(folder, "train", grouped=True))
    assert len({(group.object, group.group) for group in groups}) == len(groups) == 12
    for group in groups:
        expected = np.concatenate([single[group.object, group.group, turn] for turn in range(4)])
        np.testing.assert_array_equal(group.signals, expected)


@pytest.mark.parametrize("name", ["a{1..2}", "a#b?c", "a b", "pipe:echo", "é%20", "s0.5"])
def test_a_path_is_only_a_path(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_planted(name, grid_layout(), classes=1)
    assert len(list(whisker.open_sweeps(name, "val"))) == 8


def test_a_shard_cut_anywhere_is_refused_on_opening(folder):
    shard = folder / "train-00001.tar"
    for size in range(shard.stat().st_size - 512, -1, -512):
        os.truncate(shard, size)
        with pytest.raises(whisker.InputError, match=r"train-00001.tar is truncated"):
            whisker.open_sweeps(folder, "train")
    shard.unlink()
    with pytest.raises(whisker.InputError, match=r"train-00001.tar is missing"):
        whisker.open_sweeps(folder, "train")


def test_damage_after_opening_or_inside_a_file_is_named(folder):
    sweeps, shard = whisker.open_sweeps(folder, "val"), folder / "val-00000.tar"
    whole = shard.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(3, len(whole) - 1024, 997)]
    for content in [whole[: len(whole) // 2], *flipped]:
        shard.write_bytes(content)
        with pytest.raises(whisker.InputError, match=r"val-00000.tar is damaged"):
            list(sweeps)
    index = folder / "train.index.npy"
    index.write_bytes(index.read_bytes()[:-1] + b"\1")
    with pytest.raises(whisker.InputError, match=r"train.index.npy is damaged"):
        whisker.open_sweeps(folder, "train")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(version=3), "version 3.*Upgrade"),
        (lambda m: m.update(format="other"), "not a dataset of sweeps"),
        (lambda m: m.pop("layout"), "damaged"),
        (lambda m: m["splits"]["train"]["shards"].pop(), "do not add up"),
        (lambda m: m["splits"].pop("train"), "no 'train' examples. It has: val, dev, test"),
        (lambda m: m["classes"].pop(), "class or an object"),
        (lambda m: m["layout"].update(samples=9), "do not hold what its manifest describes"),
        (lambda m: m["splits"]["train"]["shards"][0].update(name="../train-00000.tar"), "bare file name"),
        (lambda m: m["splits"]["train"]["shards"][0].update(name="pipe:cat train-00000.tar"), "bare file name"),
    ],
)
def test_a_manifest_that_is_wrong_is_refused(folder, change, message):
    edit_manifest(folder, change)
    with pytest.raises(whisker.InputError, match=message):
        list(whisker.open_sweeps(folder, "train"))


def test_what_is_not_a_dataset_is_refused(folder, tmp_path):
    for path in (tmp_path, tmp_path / "absent", folder / "val-00000.tar"):
        with pytest.raises(whisker.InputError, match="is not a dataset"):
            whisker.open_sweeps(path)
    (folder / "manifest.json").write_text('{"format": "vibr')
    with pytest.raises(whisker.InputError, match="damaged"):
        whisker.open_sweeps(folder)


def test_nothing_in_a_dataset_is_unpickled(folder, tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    manifest, objects = Manifest.read(folder), np.array([Marker()])
    np.save(pickled := io.BytesIO(), objects)
    record = {"object_id": "a", "object": 0, "label": 0, "group": 0, "turn": 0, "scale": 1, "speed": 1}
    odd = sample(record, pickled.getvalue())
    odd.members["pkl"] = pickle.dumps(Marker())
    splits = {"val": write_split(folder, "val", [write_shard(folder / "val-00000.tar", [odd])])}
    splits["dev"] = Split(write_index(folder / "dev.index.npy", objects), splits["val"].shards)
    replace(manifest, splits=splits).write(folder)
    np.savez(folder / "scene.npz", nodes=objects)

    for read in (lambda split=split: list(whisker.open_sweeps(folder, split)) for split in splits):
        with pytest.raises(whisker.InputError):
            read()
    with pytest.raises(whisker.InputError, match="damaged"):
        read_scene(manifest)
    assert not (tmp_path / "ran").exists()
