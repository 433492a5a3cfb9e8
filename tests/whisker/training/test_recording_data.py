from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import whisker
from neuro.recordings.experiment import Experiment
from neuro.recordings.segments import ExperimentPool
from whisker.errors import InputError
from whisker.generation import recordings, shard_cache
from whisker.shards.experiments import experiments_of
from whisker.shards.segments import write_recording
from whisker.training.recording_data import RecordingData


def arrays(seed=0, frames=2000):
    rng = np.random.default_rng(seed)
    return {"stimulus": rng.normal(size=(frames, 4, 1)), "counts": rng.poisson(1, (frames, 2))}


def test_experiments_in_memory_give_the_shards_of_a_file_with_their_arrays(tmp_path, monkeypatch):
    monkeypatch.setenv("VIBRISSA_CACHE", str(tmp_path / "cache"))
    saved = arrays() | {"trial": np.repeat(np.arange(20.0), 100), "frame_rate": 100}
    saved["stimulus"][150, 1] = saved["trial"][1000:1010] = np.nan
    made = RecordingData(experiments=Experiment(**saved, name="day"), lags=3, shards=tmp_path / "shards")
    assert [each.name for each in tmp_path.iterdir()] == ["shards"]
    np.savez(tmp_path / "day.npz", **saved)
    assert made.manifest.fingerprint == RecordingData(str(tmp_path / "day.npz"), lags=3).manifest.fingerprint
    assert made.identity == RecordingData(str(tmp_path / "shards"), lags=3).identity


def test_experiments_are_numbered_take_options_and_are_told_apart(tmp_path):
    first, second = (Experiment(**arrays(seed)) for seed in (0, 1))
    options = {"lags": 3, "shards": tmp_path, "frame_rate": 50}
    summary = RecordingData(experiments=[first, second], **options).summary
    assert summary.neurons == ["experiment1/1", "experiment1/2", "experiment2/1", "experiment2/2"]
    assert summary.frame_rate == 50
    assert RecordingData(experiments=[first, second], **options).summary == summary
    with pytest.raises(InputError, match="other files or options"):
        RecordingData(experiments=[first, replace(second, counts=second.counts + 1)], **options)
    with pytest.raises(InputError, match="how to read a file"):
        RecordingData(experiments=[first], time_unit="ms")
    with pytest.raises(InputError, match="2 experiments have the name 'a'"):
        RecordingData(experiments=[replace(first, name="a")] * 2)


def images(seed=0):
    rng = np.random.default_rng(seed)
    shown = rng.permutation(np.tile(np.arange(100), 4)).repeat(5)
    return {"stimulus": rng.normal(size=(100, 20))[shown], "counts": rng.poisson(1, (2000, 2))}


class Moving(torch.nn.Module):
    def forward(self, stimulus, neurons, warm_up, covariates, stimulus_id):
        raise NotImplementedError


def test_extras_reach_a_network_that_asks_beside_their_own_frames(tmp_path, caplog):
    time = np.arange(4000)
    covariates = {"speed": time, "place": np.column_stack([-time, 2 * time])}
    made = Experiment(time - 2000, np.ones(4000), grey=0, covariates=covariates, stimulus_id=time // 100)
    data = RecordingData(experiments=made, lags=3, bins=47, frames_per_bin=2, shards=tmp_path)
    batch = data.batch("test", np.arange(1))
    data.connect(torch.nn.Identity())
    assert "'speed', 'place' are not used" in caplog.text
    assert set(data.options(batch)) == {"neurons", "warm_up"}
    data.connect(Moving())
    options, time = data.options(batch), batch["stimulus"] + 2000
    assert torch.equal(options["covariates"]["speed"], time)
    assert torch.equal(options["covariates"]["place"], torch.stack([-time, 2 * time], 2))
    assert [int(data.summary.stimulus_ids[code]) for code in options["stimulus_id"][0]] == (time[0] // 100).tolist()


def scored_examples(data, split):
    """Each scored bin's neuron, count and lagged stimulus."""
    return sorted(
        (
            data.summary.groups[group][0] + neuron,
            chunk["counts"][row, at, neuron],
            chunk["stimulus"][row, at : at + 3].tobytes(),
        )
        for group, chunk in data.splits[split].chunks()
        for row, at, neuron in np.argwhere(~np.isnan(chunk["counts"]))
    )


@pytest.mark.parametrize("kind", [arrays, images])
def test_shards_give_back_experiments_that_score_the_same_bins(tmp_path, kind):
    given = [Experiment(**kind()), Experiment(**kind(1)), Experiment(kind()["stimulus"], kind(2)["counts"])]
    first = RecordingData(experiments=given, lags=3, bins=20, shards=tmp_path / "first")
    second = RecordingData(experiments=experiments_of(first.manifest), lags=3, bins=20, shards=tmp_path / "second")
    for name in "neurons", "spikes", "scored":
        assert getattr(first.summary, name) == getattr(second.summary, name)
    for split in "train", "val", "test":
        assert scored_examples(first, split) == scored_examples(second, split)


@pytest.fixture
def day(tmp_path, monkeypatch):
    monkeypatch.setenv("VIBRISSA_CACHE", str(tmp_path / "cache"))
    np.savez(tmp_path / "day.npz", **images())
    return str(tmp_path / "day.npz")


@pytest.mark.parametrize("own_folder", [False, True])
def test_a_purged_shard_is_made_again(day, tmp_path, own_folder):
    options = {"lags": 3, "shards": tmp_path / "shards" if own_folder else None}
    first = RecordingData(day, **options)
    shard = Path(first.identity["location"], "val-00000.tar")
    content = shard.read_bytes()
    shard.unlink()
    assert RecordingData(day, **options).identity == first.identity
    assert shard.read_bytes() == content


def test_the_cache_is_keyed_by_the_code_that_filled_it(day, tmp_path, monkeypatch):
    assert all(any(shard_cache.ROOT.glob(pattern)) for pattern in shard_cache.SOURCES)
    locations = []
    for copy, source in enumerate(["old = 1", "old = 1", "mended = 1"]):
        (tmp_path / f"{copy}/whisker/readers").mkdir(parents=True)
        (tmp_path / f"{copy}/whisker/readers/nwb.py").write_text(source)
        monkeypatch.setattr(recordings, "ROOT", tmp_path / str(copy))
        locations.append(RecordingData(day, 3).identity["location"])
    assert locations[0] == locations[1] != locations[2]


def test_an_unusable_cache_names_its_variable(day, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(InputError, match="VIBRISSA_CACHE"):
        RecordingData(day, 3)


def test_a_stored_run_keeps_its_split_with_an_empty_cache_or_is_refused(day, tmp_path):
    fresh = RecordingData(day, 3)
    pool = ExperimentPool([Experiment(**images(), name="day", notes=["Worded as it was then."])], 3, rule=1)
    recipe = fresh.manifest.recipe | {"stated": {"eye": True}}
    old = write_recording(tmp_path / "old", pool.summary, pool.segments, recipe)
    old.write(tmp_path / "run" / "dataset")
    assert old.splits != fresh.manifest.splits
    assert RecordingData(day, 3, earlier_run=tmp_path / "run").manifest.fingerprint == old.fingerprint
    assert RecordingData(day, 3, shards=tmp_path / "old").manifest.fingerprint == old.fingerprint
    assert RecordingData(day, 3).identity == fresh.identity
    replace(old, splits=fresh.manifest.splits).write(tmp_path / "run" / "dataset")
    with pytest.raises(InputError, match="cannot make the same neurons and split"):
        RecordingData(day, 3, earlier_run=tmp_path / "run")


def test_sizes_past_the_limits_are_refused_at_once():
    with pytest.raises(InputError, match="300,000,000 frames"):
        Experiment(*[np.broadcast_to(np.int8(1), 300_000_000)] * 2)
    with pytest.raises(InputError, match=r"model\.lags=20001"):
        RecordingData(lags=20_001)


def test_a_model_is_shown_every_training_bin_once_before_a_fresh_fit_only(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    counts = rng.poisson(1.0, (2000, 2)).astype(float)
    counts[::7, 0] = np.nan
    experiment = Experiment(rng.normal(size=(2000, 3)), counts)
    seen = []

    def initialise(model, batches):
        spikes = sum(batch.responses.sum((0, 1)) for batch in batches)
        bins = sum(batch.valid.sum((0, 1)) for batch in batches)
        seen.append([spikes.tolist(), bins.tolist()])

    monkeypatch.setattr("neuro.encoding.models.LN.initialise", initialise)
    options = {"trainer.max_epochs": 1, "dataset.least_epoch": 40}
    population = whisker.fit("ln", experiment, out=tmp_path / "run", options=options).model.population
    whisker.fit("ln", experiment, options={"resume": str(tmp_path / "run"), "trainer.max_epochs": 2})
    whisker.load_model(tmp_path / "run")
    assert seen == [[population.spikes, population.bins]]
