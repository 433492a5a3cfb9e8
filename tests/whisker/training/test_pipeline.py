"""The WebDataset pipeline deals every example once, to ranks that all take the same steps."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
import webdataset
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import neuro
import whisker
from benchmarks.web_server import failing, serving
from tests.manual.markdown import ROOT, blocks
from tests.whisker.planted import grid_layout, write_planted
from tests.whisker.processes import finish, python
from whisker.shards.samples import write_split
from whisker.shards.tars import Sample, write_shard
from whisker.training.pipeline import deal

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
EXAMPLES = 25


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """25 training examples in two shards, in a folder whose name WebDataset's own openers would misread."""
    folder = tmp_path_factory.mktemp("pipeline") / "pipe:a {1..2} #?"
    write_planted(folder, grid_layout(turns=1), classes=5, objects={"train": 1}, groups={"train": 5}, per_shard=3)
    return folder


def numbers(batches):
    return [batch["index"].tolist() for batch in batches]


@settings(max_examples=300)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(1, 9), st.integers(1, 8))
def test_any_groups_are_dealt_whole_and_evenly(sizes, size, ranks):
    groups = [100 * number + np.arange(count) for number, count in enumerate(sizes)]
    if sum(sizes) // ranks * ranks < len(sizes):
        with pytest.raises(whisker.InputError, match="too few"):
            deal(groups, size, ranks)
        return
    batches = deal(groups, size, ranks)
    assert len(batches) % ranks == 0 and all(len(set(batch // 100)) == 1 for batch in batches)
    assert sorted(np.concatenate(batches)) == sorted(np.concatenate(groups))
    assert max(map(len, batches)) <= size or sum(sizes) < len(batches) + ranks


def test_batches_hold_the_examples_and_take_webdatasets_stages(folder):
    pipeline, sweeps = whisker.open_pipeline(folder, batch_size=8), whisker.open_sweeps(folder)
    assert isinstance(pipeline, webdataset.DataPipeline) and pipeline.steps == 4
    assert [len(batch) for batch in numbers(pipeline)] == [8, 8, 8, 1]
    singles = list(pipeline.unbatched().shuffle(10).to_tuple("__key__", "signals", "label"))
    assert sorted(int(key) for key, *_ in singles) == list(range(EXAMPLES))
    for key, signals, label in singles:
        np.testing.assert_array_equal(signals, sweeps[int(key)].signals)
        assert label == sweeps[int(key)].label
    assert numbers(whisker.open_pipeline(folder, "val", batch_size=3)) == [[0, 1, 2], [3, 4]]


@pytest.mark.parametrize("persistent", [False, True])
def test_each_pass_has_the_next_epochs_order_whatever_the_workers(folder, persistent):
    alone, pipeline = (whisker.open_pipeline(folder, batch_size=4, seed=3) for _ in range(2))
    epochs = [numbers(alone) for _ in range(4)]
    assert len({str(epoch) for epoch in epochs}) == 4
    assert numbers(whisker.open_pipeline(folder, batch_size=4, seed=4)) != epochs[0]
    loader = webdataset.WebLoader(pipeline, batch_size=None, num_workers=3, persistent_workers=persistent)
    assert numbers(pipeline) == epochs[0] and numbers(loader) == epochs[1]
    assert next(iter(loader))["index"].tolist() == epochs[2][0]  # a pass that is broken off counts too
    assert numbers(loader) == epochs[3]
    pipeline.set_epoch(1)
    assert numbers(loader) == epochs[1]
    assert numbers(pipeline.repeat(2)) == epochs[2] + epochs[3]


def test_single_examples_are_equal_among_ranks_when_shuffled_and_complete_when_not(folder):
    def of_ranks(**options):
        return [
            numbers(whisker.open_pipeline(folder, batch_size=None, rank=rank, world_size=3, **options))
            for rank in range(3)
        ]

    shuffled = of_ranks()
    assert np.shape(shuffled) == (3, 8) and len(np.unique(shuffled)) == 24
    assert sorted(np.concatenate(of_ranks(shuffle=False))) == list(range(EXAMPLES))


_RANKS = """
import json, os, sys, torch, whisker
from torch import distributed

folder, example = sys.argv[1:]
early = whisker.open_pipeline(folder, batch_size=12)  # older than the process group, and shared by the ranks
rank = int(os.fork() == 0)
distributed.init_process_group("gloo", store=distributed.FileStore("meeting", 2), rank=rank, world_size=2)
seen = []
for epoch in range(2):
    seen.append([])
    for batch in torch.utils.data.DataLoader(early, batch_size=None, num_workers=3):
        distributed.barrier()
        seen[-1].append(batch["index"].tolist())
exec(example.replace('"data/trials"', repr(folder)))
with open(f"{rank}.json", "w") as file:
    json.dump(seen, file)
distributed.barrier()
if rank == 0:
    sys.exit(os.wait()[1])
os._exit(0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the ranks are forked")
def test_two_ranks_with_more_workers_than_shards_keep_step(folder, tmp_path):
    (example,) = [text for _, text in blocks(ROOT / "docs/howto/streaming.md", "python") if "DataLoader" in text]
    finish(python(["-c", _RANKS, folder, example], tmp_path, {"GLOO_SOCKET_IFNAME": "lo"}))
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    for ours, theirs in zip(first, second, strict=True):
        assert len(ours) == len(theirs) == 3 and sorted(np.concatenate(ours + theirs)) == list(range(EXAMPLES))
    assert first[0] != first[1]


def test_a_spawned_worker_knows_its_rank_and_epoch_and_reads_from_a_server(folder, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    expected = whisker.open_pipeline(folder, batch_size=8, rank=1, world_size=2)
    with serving(folder, fault=failing(0.1, [503, "cut"])) as server:
        pipeline = whisker.open_pipeline(server.url, batch_size=8, stream=True)
        for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
            monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
        loader = DataLoader(pipeline, batch_size=None, num_workers=1, multiprocessing_context="spawn")
        assert numbers(loader) == numbers(expected) and numbers(pipeline) == numbers(expected)


def test_a_recordings_segments_hold_its_bins_once_and_keep_their_neurons_apart(tmp_path):
    def day(name, frames, neurons):
        time = np.arange(frames)
        counts = (time[:, None] + np.arange(neurons)) % 3
        split = np.where(time < frames - 200, "train", "val")
        covariates = {"speed": 2.0 * time}
        return neuro.Experiment(np.sin(time)[:, None], counts, 100, name=name, split=split, covariates=covariates)

    days = [day("a", 900, 2), day("b", 500, 3)]
    whisker.open_pipeline(days, lags=3, bins=20, shards=tmp_path / "shards")
    ranks = [list(whisker.open_pipeline(tmp_path / "shards", batch_size=9, rank=k, world_size=3)) for k in range(3)]
    assert len({len(batches) for batches in ranks}) == 1
    scored = {0: [], 2: []}
    for batch in (batch for batches in ranks for batch in batches):
        neurons, time = batch["neurons"][0], batch["covariates/speed"][:, 2:] / 2
        is_scored = ~batch["counts"][..., 0].isnan()
        assert neurons.tolist() in ([0, 1], [2, 3, 4])
        assert torch.equal(batch["counts"][is_scored], (time[is_scored][:, None] + neurons - neurons[0]) % 3)
        scored[int(neurons[0])] += time[is_scored].tolist()
    for times, frames in zip(scored.values(), (700, 300), strict=True):
        assert len(set(times)) == len(times) >= frames - 6 and max(times) < frames


def test_a_pickle_in_a_shard_is_never_handed_on(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    manifest, sweeps = whisker.open_sweeps(copy).manifest, whisker.open_sweeps(copy, "val")
    with (copy / "val-00000.tar").open("rb") as file:
        members = list(webdataset.tariterators.tar_file_iterator(file))[:2]
    stored = {member["fname"].partition(".")[2]: member["data"] for member in members} | {"pkl": b"not a pickle"}
    row = tuple(values[0] for values in sweeps.columns([0]).values())
    manifest.splits["val"] = write_split(copy, "val", [write_shard(copy / "val-00000.tar", [Sample("0", stored, row)])])
    manifest.write(copy)
    (sample,) = whisker.open_pipeline(copy, "val", batch_size=None)
    assert not any(isinstance(value, bytes) for value in sample.values()) and "pkl" not in sample


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 0}, "both rank and world_size"),
        ({"rank": 2, "world_size": 2}, "rank"),
        ({"rank": 0, "world_size": 3}, "such as 66"),
        ({"rank": 0, "world_size": 32}, "too few"),
        ({"split": "absent"}, "no 'absent' examples"),
        ({"lags": 3}, "no option lags"),
        ({"angles": True}, "stores none"),
    ],
)
def test_what_cannot_be_done_is_refused_on_opening(folder, options, message):
    with pytest.raises(whisker.InputError, match=message):
        whisker.open_pipeline(folder, **options)


def test_a_command_is_only_a_path_that_does_not_exist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(whisker.InputError, match="pipe:touch ran"):
        whisker.open_pipeline("pipe:touch ran")
    assert not list(tmp_path.iterdir())
