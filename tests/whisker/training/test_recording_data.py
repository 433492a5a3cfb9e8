from dataclasses import replace

import numpy as np
import pytest

from neuro.recordings.experiment import Experiment
from whisker.errors import InputError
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
