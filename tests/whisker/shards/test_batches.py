import tracemalloc
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import whisker
from tests.whisker.planted import grid_layout, write_planted
from whisker.shards.batches import Expander, SweepBatches


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    write_planted(folder, grid_layout(), groups={"train": 3}, per_shard=5)
    return folder


def expanded(batches):
    return map(Expander(), batches)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("packed", [False, True])
def test_batches_hold_the_examples_that_they_name(folder, grouped, packed):
    sweeps = whisker.open_sweeps(folder, "train", grouped=grouped)
    batches = SweepBatches(sweeps, 4, shuffle=True, packed=packed)
    for count, batch in enumerate(expanded(batches), 1):  # noqa: B007
        assert set(batch) == {"signals", "label", "object", "index", "group", "turn", "scale", "speed"}
        assert (batch["signals"].dtype, batch["label"].dtype) == (torch.float32, torch.int64)
        for place, number in enumerate(batch["index"].tolist()):
            example = sweeps[number]
            np.testing.assert_array_equal(batch["signals"][place], example.signals)
            assert (batch["label"][place], batch["object"][place]) == (example.label, example.object)
    assert count == len(batches) == len(sweeps) // 4


def test_still_whiskers_have_no_angles_to_give(folder):
    with pytest.raises(whisker.InputError, match="stores none, as its whiskers are still"):
        SweepBatches(whisker.open_sweeps(folder, "train"), 4, angles=True)


def test_the_expansion_for_gpus_agrees_with_that_for_cpus(folder):
    for batch in SweepBatches(whisker.open_sweeps(folder, "val", grouped=True), 4, packed=True):
        at_once = Expander(at_once=True)(batch)["signals"]
        assert at_once.dtype == torch.float32 and torch.equal(at_once, Expander()(batch)["signals"])


@pytest.mark.parametrize("at_once", [False, True])
def test_a_batch_that_touched_nothing_is_all_zeros(tmp_path, monkeypatch, at_once):
    monkeypatch.setattr("tests.whisker.planted.planted_signals", lambda layout, *_: np.zeros(layout.shape))
    write_planted(tmp_path, grid_layout(), classes=1)
    [batch] = map(Expander(at_once), SweepBatches(whisker.open_sweeps(tmp_path, "dev"), 4, packed=True))
    assert torch.equal(batch["signals"], torch.zeros(4, *grid_layout().shape))


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_workers_change_nothing_even_after_a_resume(folder):
    sweeps = whisker.open_sweeps(folder, "train")
    options = {"shuffle": True, "epoch": 2, "rank": 1, "world_size": 2}
    alone = list(SweepBatches(sweeps, 8, **options))
    loader = DataLoader(SweepBatches(sweeps, 8, packed=True, skip=2, **options), batch_size=None, num_workers=3)
    for ours, theirs in zip(alone[2:], expanded(loader), strict=True):
        assert ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_a_workers_complaint_arrives_as_one_line(tmp_path):
    write_planted(tmp_path, grid_layout())
    batches = SweepBatches(whisker.open_sweeps(tmp_path, "dev"), 4, packed=True)
    (tmp_path / "dev-00000.tar").write_bytes(b"")
    with pytest.raises(whisker.InputError, match=r"\A[^\n]*dev-00000.tar is damaged[^\n]*\Z"):
        list(expanded(DataLoader(batches, batch_size=None, num_workers=1)))


WAYS_TO_HOLD = {
    "tensor": (lambda signals: signals, lambda held: held),
    "view": (lambda signals: signals[1:].detach(), lambda held: held),
    "numpy": (lambda signals: signals.numpy()[:, 0], torch.from_numpy),
    "graph": (lambda signals: (torch.ones(1, requires_grad=True) * signals).grad_fn, lambda held: held._saved_other),
}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("way", WAYS_TO_HOLD)
def test_memory_is_never_reused_while_anything_holds_it(folder, packed, way):
    hold, look = WAYS_TO_HOLD[way]
    kept = []
    for batch in expanded(SweepBatches(whisker.open_sweeps(folder, "train"), 4, packed=packed)):
        held = hold(batch.pop("signals"))
        kept.append((held, look(held).clone()))
    assert all(torch.equal(look(held), copy) for held, copy in kept)


@pytest.mark.parametrize("packed", [False, True])
def test_memory_that_is_let_go_is_reused_and_comes_back_clean(folder, packed):
    sweeps, addresses = whisker.open_sweeps(folder, "train"), set()
    for batch in expanded(SweepBatches(sweeps, 5, packed=packed)):
        np.testing.assert_array_equal(batch["signals"], [sweeps[n].signals for n in batch["index"].tolist()])
        batch["signals"].numpy()[:] = np.nan  # a caller's own use of what it was given
        addresses.add(batch["signals"].data_ptr())
    assert len(addresses) <= 3


def test_ten_times_the_dataset_adds_only_its_index(tmp_path):
    def peak(objects):
        splits = {"objects": {"train": objects, "dev": 0, "test": 0}, "groups": {"train": 8, "val": 0}}
        write_planted(tmp_path / str(objects), grid_layout(), classes=2, per_shard=32, **splits)
        tracemalloc.start()
        sweeps = whisker.open_sweeps(tmp_path / str(objects), "train")
        for _ in islice(SweepBatches(sweeps, 32, shuffle=True), 50):
            pass
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used, len(sweeps)

    (small, few), (large, many) = peak(4), peak(40)
    assert (large - small) / (many - few) < 100  # bytes; a stored example here has over 2,000
