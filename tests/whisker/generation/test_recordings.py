"""From a user's files to shards, and back as batches."""

import io
import tracemalloc

import h5py
import numpy as np
import pytest
import torch
import webdataset

import neuro
from whisker.errors import InputError
from whisker.readers.experiments import read_recording
from whisker.training.data import Rank
from whisker.training.recording_data import RecordingData

pytestmark = pytest.mark.usefixtures("own_cache")

REFUSALS = (InputError, neuro.InputError)
FRAMES = "time_ms,bar1,bar2,bar10\n0,1,-1,0.5\n10,0,1,-1\n20,-1,0,1\n"
SPIKES = "unit,time_s\n10,0.01\n2,0.005\n10,0.0199\n2,0.5\n"


def recording(path, neurons=2, frames=4000, seed=0):
    rng = np.random.default_rng(seed)
    path.parent.mkdir(exist_ok=True)
    np.savez(path, stimulus=rng.integers(-1, 2, (frames, 8)), counts=rng.poisson(0.5, (frames, neurons)))
    return path


def tables(folder, frames, spikes, **stated):
    paths = folder / "stimulus.csv", folder / "spikes.csv"
    for path, text in zip(paths, (frames, spikes), strict=True):
        path.write_text(text, encoding="utf-8")
    return read_recording(paths[0], spikes=paths[1], **stated)[0]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "\ufeffMonkey A, day 3\n\n" + text.upper().replace(",", "\t").replace("\n", "\r\n\r\n"),
    ],
)
def test_tables_as_people_save_them(tmp_path, saved):
    experiment = tables(tmp_path, saved(FRAMES), saved(SPIKES))
    assert experiment.stimulus.tolist() == [[1, -1, 0.5], [0, 1, -1], [-1, 0, 1]]
    assert (experiment.neurons, experiment.counts.tolist()) == (["2", "10"], [[1, 0], [0, 2], [0, 0]])
    assert experiment.frame_rate == pytest.approx(100) and experiment.notes[0].startswith("1 of 4 spikes lie outside")


@pytest.mark.parametrize("spikes", ["# cell 1\n5\n25\n", "Cell 1\nTime\n5\n25\n"])
def test_bare_columns_need_their_unit(tmp_path, spikes):
    assert tables(tmp_path, "0 1\n10 -1\n20 1\n", spikes, time_unit="ms").counts.ravel().tolist() == [1, 0, 1]
    with pytest.raises(REFUSALS, match=r"spikes\.csv: .*dataset\.time_unit"):
        tables(tmp_path, FRAMES, spikes)


def test_a_row_of_numbers_is_never_taken_for_a_header(tmp_path):
    with pytest.raises(REFUSALS, match="needs a header"):
        tables(tmp_path, "0;1;-1\n10;0;1\n20;1;1\n", SPIKES)


def test_a_summary_row_is_no_neuron_and_a_remark_no_bar(tmp_path):
    with pytest.raises(REFUSALS, match=r"line 6: unit is 'Total'"):
        tables(tmp_path, FRAMES, SPIKES + "Total,0.02\n")
    experiment = tables(tmp_path, FRAMES.replace("\n", ",remark\n"), SPIKES)
    assert experiment.stimulus.shape == (3, 3) and "'remark' are not used" in experiment.notes[0]


@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("bar10,bar1,bar2", [1, 2, 0]),
        ("bar-2,bar-10,bar-1", [2, 0, 1]),
        ("x-1,x0,x1", [0, 1, 2]),
        ("pos_-2,pos_0,pos_2", [0, 1, 2]),
        ("x0.25,x0.5,x0.75", [0, 1, 2]),
    ],
)
def test_bars_keep_their_order_in_space(tmp_path, header, order):
    assert tables(tmp_path, f"Time (msec),{header}\n0,0,1,2\n10,0,1,2\n", SPIKES).stimulus[0].tolist() == order


def test_trials_in_tables(tmp_path):
    frames = "time_s,trial,bar\n" + "".join(f"{at},{trial},1\n" for at, trial in enumerate([1, 1, -1, 2, 2, ""]))
    experiment = tables(tmp_path, frames, "trial,time_s\n1,0.1\n1,0.3\n1,1.5\n2,3.2\n2,3.4\n2,4.6\n")
    assert (experiment.trial < 0).tolist() == [0, 0, 1, 0, 0, 1] and experiment.counts[:, 0].tolist() == [2, 1, 0] * 2
    for name in "trial", "Trial ID", "trial_number":
        with pytest.raises(REFUSALS, match=r"spikes\.csv: The times of different trials overlap"):
            tables(tmp_path, frames, f"{name},time_s\n1,0.1\n1,0.3\n1,1.5\n2,0.2\n2,0.4\n2,1.6\n")
    with pytest.raises(REFUSALS, match=r"no 'block', which dataset\.names\.trial asks for"):
        tables(tmp_path, frames, SPIKES, names={"trial": "block"})


def test_the_grasshopper_tables(real_data):
    path = real_data / "recordings/grasshopper_receptor/grasshopper_stimulus1.txt"
    summary = RecordingData(str(path), 1, frames_per_bin=20, time_unit="us", grey="mean").summary
    assert summary.frame_rate == pytest.approx(1000) and summary.spatial_axes == 0
    assert 920 <= sum(spikes[0] for spikes in summary.spikes.values()) <= 929  # a block's first bin is not scored


def test_the_shards_are_webdatasets_and_streaming_changes_nothing(tmp_path):
    for number, neurons in enumerate((2, 3)):
        recording(tmp_path / "lab" / f"day{number}.npz", neurons, seed=number)
    kept = RecordingData(str(tmp_path / "lab"), 5, shards=str(tmp_path / "shards"), least_epoch=1)
    streamed = RecordingData(str(tmp_path / "shards"), 5, memory_mb=0, least_epoch=1)
    assert kept.summary.groups == [[0, 2], [2, 5]] and kept.identity == streamed.identity
    for one, other in zip(*(data.shuffled(4, Rank(), 1, 0, 0) for data in (kept, streamed)), strict=True):
        assert one.pop("neurons") == other.pop("neurons")
        torch.testing.assert_close(one, other, equal_nan=True)
    samples = list(webdataset.WebDataset(str(tmp_path / "shards" / "val-00000.tar"), shardshuffle=False))
    first = next(iter(kept.batches("val", 1, Rank())))
    assert len(samples) == kept.counts["val"]
    np.testing.assert_array_equal(np.load(io.BytesIO(samples[0]["stimulus.npy"])), first["stimulus"][0])
    with pytest.raises(InputError, match=r"made with model\.lags=5"):
        RecordingData(str(tmp_path / "shards"), 6)
    with pytest.raises(InputError, match="made from other files or options"):
        RecordingData(str(tmp_path / "lab"), 6, shards=str(tmp_path / "shards"))


def test_memory_follows_the_stimulus_and_not_the_lags(tmp_path):
    path, peaks = recording(tmp_path / "a.npz", frames=30_000), []
    for lags in 4, 40:
        tracemalloc.start()
        list(map(len, RecordingData(str(path), lags).shuffled(20, Rank(), 0, 0, 0)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0] and peaks[1] < 30_000 * 8 * 40


def test_overlong_segments_are_refused_before_any_is_written(tmp_path):
    with pytest.raises(InputError, match=r"dataset\.bins=2001"):
        RecordingData(str(recording(tmp_path / "a.npz")), bins=2001)
    assert not (tmp_path / "cache").exists()


def test_a_changed_file_is_read_again(tmp_path):
    first = RecordingData(str(recording(tmp_path / "a.npz")))
    assert RecordingData(str(recording(tmp_path / "a.npz", seed=1))).identity != first.identity


def test_a_changed_stimulus_is_read_again_if_its_spikes_have_the_same_name(tmp_path):
    (tmp_path / "spikes").mkdir()
    np.savetxt(spikes := tmp_path / "spikes" / "a.txt", np.arange(0, 10, 0.03))
    identities = []
    for seed in 0, 1:
        np.savetxt(tmp_path / "a.txt", np.random.default_rng(seed).normal(size=1000))
        data = RecordingData(str(tmp_path / "a.txt"), 3, spikes=str(spikes), time_unit="s", frame_rate=100)
        identities.append(data.identity)
    assert identities[0] != identities[1]


def test_nwb_frames_in_a_linked_file_are_no_experiment_and_are_read_again(tmp_path):
    (lab := tmp_path / "lab").mkdir()
    with h5py.File(lab / "day1.nwb", "w") as file:
        file.update({"units/id": [4], "units/spike_times": np.arange(500) / 50, "units/spike_times_index": [500]})
        series = file.create_group("stimulus/presentation/bars")
        series.update(data=np.arange(1000), timestamps=np.arange(1000) / 100)
        series["indexed_timeseries"] = h5py.ExternalLink("frames.nwb", "/stimulus/templates/bars")
    with pytest.raises(REFUSALS, match=r"kept in frames\.nwb"):
        RecordingData(str(lab), 3)
    identities = []
    for seed in 0, 1:
        with h5py.File(lab / "frames.nwb", "w") as file:
            file["stimulus/templates/bars/data"] = np.random.default_rng(seed).normal(size=(1000, 4))
        identities.append(RecordingData(str(lab), 3).identity)
    assert identities[0] != identities[1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pkl", "", "unknown kind"),
        ("a.mat", "not MATLAB", "cannot be read as a MATLAB file"),
        ("stimulus.csv", FRAMES, "dataset.spikes=FILE"),
        ("manifest.json", '{"format": "vibrissa-sweeps"}', "holds no recordings"),
        ("manifest.json", "{", "is damaged"),
    ],
)
def test_what_is_no_recording_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(REFUSALS, match=message):
        RecordingData(str(tmp_path if name == "manifest.json" else tmp_path / name))
