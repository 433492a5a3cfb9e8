"""Names, flags and times mean what the lab meant by them, and the option that a refusal advises works."""

import json
import re

import h5py
import numpy as np
import pytest
import yaml

from neuro.recordings.spikes import ResponseWindow
from tests.whisker.readers.test_passed_over import (
    BARS,
    COUNTS,
    FOUR,
    FRAMES,
    LABELS,
    OTHER,
    SESSION,
    TIMES,
    UNIT,
    by_each_use,
    with_spikes,  # noqa: F401
)
from tests.whisker.readers.uses import fitted, in_trials, ranked
from tests.whisker.readers.writers import write_arrays, write_nwb, write_phy, write_table
from whisker.errors import InputError
from whisker.readers.animals import read_animals
from whisker.readers.responses import RankingOptions

RNG = np.random.default_rng(1)
CLUSTER = 2 * OTHER + UNIT - 3
SORTED = {"spike_times": TIMES, "spike_clusters": CLUSTER, "time_unit": "s", **FRAMES, **SESSION}
BY_FRAME = np.histogram(TIMES, 200, (0, 20))[0]
RATES = RNG.random((20, 4)).round(3)
WIDE = {"stimulus": LABELS, **{f"u{unit}": RATES[:, unit] for unit in range(4)}}


def advised(read, path, **options):
    """What a use gives with the first option that its refusal names."""
    with pytest.raises(InputError) as refusal:
        read(path, **options)
    key, value = re.search(r"(?:dataset|analysis\.ranking)\.([\w.]+)=([^\s']*[^\s'.])", str(refusal.value)).groups()
    value = yaml.safe_load(value.replace(":", ": "))
    setting = {key: value} if key in ("where", "units", "ignore") else {"names": {key.removeprefix("names."): value}}
    return read(path, **options | setting)


def animals_in(path, **options):
    return read_animals(path, RankingOptions(window=ResponseWindow(0, 1), **options))


@pytest.mark.parametrize(
    "lists",
    [
        {"unit_index": CLUSTER, "index": np.arange(600) % 7, "sample_index": (TIMES * 30_000).astype(int)},
        {"unit": UNIT, "probe_index": OTHER},
        {"unit_id": CLUSTER + 10, "unit_index": CLUSTER},
    ],
)
def test_an_index_of_units_or_probes_tells_neurons_apart(with_spikes, lists):  # noqa: F811
    for read in by_each_use(with_spikes(**lists)):
        np.testing.assert_allclose(read(), FOUR)


@pytest.mark.parametrize("column", ["session_index", "block_index", "amp_channel", "rec_date"])
def test_any_other_index_that_divides_a_unit_is_refused(with_spikes, column):  # noqa: F811
    for read in by_each_use(with_spikes(unit=UNIT, **{column: OTHER})):
        with pytest.raises(InputError, match=column):
            read()


@pytest.mark.parametrize("arrange", [np.sort, RNG.permutation])
def test_thousands_of_ids_are_no_measurement(tmp_path, arrange):
    times, ids = np.sort(RNG.uniform(0, 20, 12_000)), arrange(np.arange(12_000) % 3000)
    path = write_arrays(tmp_path / "a.npz", spike_times=times, clu=ids, time_unit="s", **FRAMES)
    assert advised(fitted, path).counts.sum(0).tolist() == [4] * 3000


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"cluster_id": [3, 2, 1, 0], "quality": ["noise", "good", "good", "good"]}, FOUR[[2, 1, 0]]),
        ({"cluster_id": range(5), "quality": ["noise", "good", "noise", "good", "good"]}, [*FOUR[[1, 3]], 0]),
        ({"cids": [1, 0, 2, 3], "cgs": [0, 2, 1, 3]}, FOUR[[0, 2, 3]]),
        ({"noise": [True, False, True, False]}, FOUR[[1, 3]]),
        ({"group": ["good", "bad", "good", "bad"]}, FOUR[[0, 2]]),
    ],
)
def test_the_right_units_are_left_out_as_noise(tmp_path, lists, expected):
    for read in by_each_use(write_arrays(tmp_path / "a.npz", **SORTED, **lists)):
        np.testing.assert_allclose(read(), expected)


def test_a_unit_index_is_a_place_in_the_list_of_ids(tmp_path):
    lists = {"unit_index": CLUSTER, "unit_ids": [1, 2, 3, 0]}
    experiment = fitted(write_arrays(tmp_path / "a.npz", spike_times=TIMES, time_unit="s", **FRAMES, **lists))
    assert dict(zip(experiment.neurons, experiment.counts.sum(0), strict=True)) == dict(zip("1230", FOUR, strict=True))


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ({"cluster_id": [1, 2, 3, 4], "quality": ["noise", "good", "good", "good"]}, "'cluster_id' lists the units"),
        ({"quality": ["noise", "good", "good", "good", "good"]}, "'quality' has 5 values for 4 units"),
        ({"cluster_group": [0, 2, 1, 0]}, "Say which to keep"),
    ],
)
def test_qualities_that_cannot_be_matched_or_understood_are_refused(tmp_path, lists, cause):
    for read in by_each_use(write_arrays(tmp_path / "a.npz", **SORTED, **lists)):
        with pytest.raises(InputError, match=cause):
            read()


def test_bombcells_labels(tmp_path):
    def folder(name, *kinds):
        path = write_phy(tmp_path / name, TIMES * 30_000, CLUSTER, bc_unitType=dict(enumerate(kinds)))
        return write_table(path / "trials.csv", onset_s=SESSION["onset"], stimulus=LABELS).parent

    np.testing.assert_allclose(ranked(folder("a", "GOOD", "NOISE", "GOOD", "MUA")).values.sum(0), FOUR[[0, 2, 3]])
    responses = advised(ranked, folder("b", "GOOD", "NOISE", "NON-SOMA", "MUA"))
    np.testing.assert_allclose(responses.values.sum(0), FOUR[[0, 3]])


def test_an_nwb_file_with_a_noise_flag_and_a_later_stimulus(tmp_path):
    units = [{"spike_times": TIMES[unit == CLUSTER], "noise": unit % 2 == 0} for unit in range(4)]
    trials = [
        {"start_time": 2.0 * n, "stop_time": 2.0 * n + 2, "stim_on_time": 2.0 * n + 1, "stimulus": LABELS[n]}
        for n in range(10)
    ]
    path, counts = write_nwb(tmp_path / "a.nwb", units, trials), np.histogram2d(TIMES // 1, CLUSTER, (20, 4))[0]
    np.testing.assert_allclose(advised(ranked, path).values, counts[1::2, 1::2])
    np.testing.assert_allclose(ranked(path, names={"onset": "start_time"}).values, counts[::2, 1::2])


@pytest.mark.parametrize(("name", "kept"), [("artifact", False), ("is_bad", False), ("valid", True)])
def test_the_advice_on_a_flag_keeps_what_is_good(tmp_path, name, kept):
    def flags(is_good):
        return {name: is_good == kept}

    trials, units, frames = np.arange(20) % 5 > 0, np.arange(4) > 0, np.arange(200) % 9 > 0
    for path in (
        write_table(tmp_path / "a.csv", **WIDE, **flags(trials)),
        write_arrays(tmp_path / "a.npz", stimulus=LABELS, responses=RATES, **flags(trials)),
    ):
        np.testing.assert_array_equal(advised(ranked, path).values, RATES[trials])
    for path in (
        write_table(tmp_path / "b.csv", unit=range(4), mug=RATES[0], ring=RATES[1], **flags(units)),
        write_arrays(tmp_path / "b.npz", stimulus=LABELS[:2], responses=RATES[:2], **flags(units)),
    ):
        np.testing.assert_array_equal(advised(ranked, path).values, RATES[:2, units])
    write_table(tmp_path / "c_spikes.csv", time_s=TIMES)
    for path in (
        write_table(tmp_path / "c_stimulus.csv", time_s=np.arange(200) / 10, bar=BARS[:, 0], **flags(frames)),
        write_arrays(tmp_path / "c.npz", counts=BY_FRAME, **FRAMES, **flags(frames)),
    ):
        np.testing.assert_array_equal(advised(fitted, path).counts[:, 0], np.where(frames, BY_FRAME, np.nan))


def test_no_value_is_advised_where_it_is_not_sure(tmp_path):
    with pytest.raises(InputError, match=r"which of '0', '1' marks what to keep.*where=\{mask:VALUE\}"):
        ranked(write_table(tmp_path / "a.csv", **WIDE, mask=np.arange(20) % 2))
    with pytest.raises(InputError, match="could count from 0 or from 1") as refusal:
        ranked(write_arrays(tmp_path / "a.npz", stimulus=LABELS, responses=RATES, bad_trials=[3, 7]))
    assert "where" not in str(refusal.value).replace(str(tmp_path), "")


def test_animals_and_sessions_are_not_pooled_by_unit_number(tmp_path):
    long = {"stimulus": np.repeat(LABELS, 2), "unit": [1, 2] * 20, "response": RATES[:, :2].ravel()}
    halves, path = np.repeat(["a", "b"], 20), tmp_path / "a.csv"
    animals = animals_in(write_table(path, **long, trial=np.arange(40) // 2, mouse_id=halves)).animals
    np.testing.assert_array_equal([animals[name].values for name in "ab"], RATES[:, :2].reshape(2, 10, 2))
    assert list(advised(animals_in, write_table(path, **WIDE, bird_no=halves[::2])).animals) == ["a", "b"]
    for responses in (
        ranked(write_table(path, **long, session_index=halves)),
        advised(ranked, write_table(path, **long, date=halves)),
    ):
        np.testing.assert_array_equal(responses.values[:10, :2], RATES[:10, :2])
        np.testing.assert_array_equal(responses.values[10:, 2:], RATES[10:, :2])
    np.testing.assert_array_equal(ranked(path, ignore=["date"]).values, RATES[:, :2])


def test_a_labs_folder_gives_all_its_animals_and_names_what_it_skips(tmp_path):
    for name in "a/rates.csv", "b/rates.csv", "run/curves.csv":
        write_table(tmp_path / name, **WIDE)
    for name in "metrics.json", "manifest.json", "run.json", "report.html":
        (tmp_path / "b" / name).write_text('{"snr": 3}')
    (tmp_path / "run/run.json").write_text(json.dumps({"format": "vibrissa-run"}, indent=2))
    rows = [f"{label}_smooth\tcell_{unit}\t{n}" for n, label in enumerate(LABELS) for unit in "abc"]
    (tmp_path / "c.txt").write_text("\n".join(["stimulus\tunit\tresponse", *rows]))
    (tmp_path / "Thumbs.db").write_bytes(b"\xd0\xcf")
    for name in "notes.txt", "log.txt":
        (tmp_path / name).write_text("2024-01-15 m1: depth 450 um, 32 ch\n2024-01-16 m2: depth 610 um\n")
    found = animals_in(tmp_path)
    assert list(found.animals) == ["a/rates", "b/rates", "c"]
    assert "'log.txt', 'notes.txt', 'run'" in found.summaries[0]


@pytest.mark.parametrize("name", ["stimulus_onset", "start_time", "t0"])
@pytest.mark.parametrize("frames", [FRAMES, {"stimulus": BARS, "frame_times": np.arange(200) / 10}])
def test_the_time_of_the_first_frame_is_not_passed_over(tmp_path, name, frames):
    recording = {"spike_times": TIMES + 5, "time_unit": "s", **frames}
    for experiment in (
        advised(fitted, write_arrays(tmp_path / "a.npz", **recording, **{name: 5.0})),
        fitted(write_arrays(tmp_path / "b.mat", **recording, first_frame_time_ms=5000)),
        fitted(write_arrays(tmp_path / "c.npz", **recording | {"spike_times": TIMES, name: 0})),
    ):
        np.testing.assert_array_equal(experiment.counts[:, 0], BY_FRAME)


def test_a_fit_uses_the_ends_of_trials_under_any_name(tmp_path):
    path = write_table(tmp_path / "a_stimulus.csv", time_s=np.arange(200) / 10, bar=BARS[:, 0])
    write_table(tmp_path / "a_spikes.csv", time_s=TIMES)
    starts, inside = np.arange(0, 20, 2), np.arange(200) % 20 < 10
    write_table(tmp_path / "a_trials.csv", start_time_s=starts, end_time_s=starts + 1)
    np.testing.assert_array_equal(fitted(path).trial >= 0, inside)
    write_table(tmp_path / "a_trials.csv", begin_s=starts, end_s=starts + 1)
    with pytest.raises(InputError, match=r"'end_s' seems to say when trials end.*names\.stop_time="):
        fitted(path)
    np.testing.assert_array_equal(
        fitted(path, names={"start_time": "begin_s", "stop_time": "end_s"}).trial >= 0, inside
    )


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5"])
def test_the_time_of_day_is_not_a_trial(tmp_path, suffix):
    times = {"start_time": "2024-01-15 10:00", "stop_time": "2024-01-15 11:00", "end_time": 3600}
    path = write_arrays(tmp_path / f"a{suffix}", counts=COUNTS, **FRAMES, **times)
    np.testing.assert_array_equal(fitted(path).counts, COUNTS)


@pytest.mark.parametrize("index", [np.arange(200) // 2, np.arange(200) * 2, np.arange(200) / 10])
def test_rows_that_are_not_numbered_one_by_one_are_not_frames(tmp_path, index):
    write_table(tmp_path / "a_spikes.csv", time_s=TIMES)
    path = write_table(tmp_path / "a_stimulus.csv", **{"": index}, bar1=BARS[:, 0], bar2=BARS[:, 1])
    np.testing.assert_array_equal(advised(fitted, path, frame_rate=10).counts[:, 0], BY_FRAME)


@pytest.mark.parametrize(("key", "origin"), [("trial{}", 1), ("{}", 0)])
def test_a_group_with_a_list_for_each_trial_is_not_neurons(tmp_path, key, origin):
    path = write_arrays(tmp_path / "a.h5", time_unit="s", **FRAMES, **SESSION)
    with h5py.File(path, "a") as file:
        file.update({f"spike_times/{key.format(n)}": TIMES[n == TIMES // 1] - origin * n for n in range(20)})
    for read in by_each_use(path):
        with pytest.raises(InputError, match="were a trial and not a neuron"):
            read()


def test_what_is_measured_in_a_trial_is_not_a_neuron(tmp_path):
    about = dict(zip(["onset_s", "duration", "whisker_C2_angle"], RNG.random((3, 20)), strict=True))
    named = dict(zip(["alpha", "beta", "gamma", "kappa"], RATES.T, strict=True))
    for columns in WIDE, {"stimulus": LABELS, **named}:
        np.testing.assert_array_equal(ranked(write_table(tmp_path / "a.csv", **about, **columns)).values, RATES)
    path = write_table(tmp_path / "a.csv", **WIDE, pc1=RATES[:, 0])
    with pytest.raises(InputError, match=r"'pc1' is not named like the neurons.*names\.responses="):
        ranked(path)
    np.testing.assert_array_equal(ranked(path, names={"responses": ["u*"]}).values, RATES)
    assert ranked(path, names={"responses": ["u*", "pc1"]}).values.shape == (20, 5)


def test_features_and_mean_rates_beside_spikes_are_not_responses(with_spikes, tmp_path):  # noqa: F811
    path = with_spikes(unit=CLUSTER, pc1=RNG.random(600), pc2=RNG.random(600))
    np.testing.assert_allclose(ranked(path).values.sum(0), FOUR)
    np.testing.assert_allclose(ranked(write_arrays(tmp_path / "b.npz", **SORTED, rate=FOUR / 20)).values.sum(0), FOUR)


@pytest.mark.parametrize("names", [{}, {"label": "stimulus"}])
def test_a_trial_for_each_spike_and_a_label_for_each_trial(tmp_path, names):
    trial, time = np.divmod(TIMES, 1)
    counts, path, fired = np.bincount(trial.astype(int))[:, None], tmp_path / "a.npz", trial != 3
    counts[3] = 0
    for first in 0, 1:
        write_arrays(path, spike_times=time[fired], trial=trial[fired] + first, stimulus=LABELS)
        responses = ranked(path, names=names)
        assert responses.labels == tuple(LABELS) and responses.values.tolist() == counts.tolist()
    write_arrays(path, spike_times=time[fired], trial=trial[fired], stimulus=LABELS[::-1], trial_id=range(19, -1, -1))
    assert ranked(path, names=names).values.tolist() == counts[::-1].tolist()
    session = in_trials(path, LABELS, names=names)
    assert session.counts[np.argsort(session.trial), 0].tolist() == counts.tolist()
    write_arrays(path, spike_times=time[trial > 0], trial=trial[trial > 0], stimulus=LABELS)
    with pytest.raises(InputError, match="Save the trial of each label as 'trial_id'"):
        ranked(path, names=names)


def test_the_advice_on_blocks_names_the_files_own_column_of_trials(tmp_path):
    trial, time = np.divmod(TIMES, 1)
    block, number = np.divmod(trial.astype(int), 10)
    path = write_table(tmp_path / "a.csv", block=block, trial_id=number, stimulus=number % 2, time_s=time)
    with pytest.raises(InputError, match=r"names\.trial=\[block,trial_id\]"):
        ranked(path)
    responses = ranked(path, names={"trial": ["block", "trial_id"]})
    np.testing.assert_array_equal(responses.values[:, 0], np.bincount(trial.astype(int)))
