"""What could change the answer is read, or refused with an option that settles it."""

import zipfile

import h5py
import numpy as np
import pytest
import scipy.io

from neuro.recordings.spikes import ResponseWindow
from tests.whisker.readers.uses import fitted, in_trials, ranked
from tests.whisker.readers.writers import cells, write_arrays, write_mat, write_phy, write_table
from whisker.errors import InputError
from whisker.readers.animals import read_animals
from whisker.readers.experiments import read_recording
from whisker.readers.responses import RankingOptions

RNG = np.random.default_rng(0)
BARS = RNG.choice([-1, 1], (200, 2))
COUNTS = RNG.poisson(1, (200, 3))
TIMES = np.sort(RNG.uniform(0, 20, 600))
UNIT, OTHER = RNG.integers(1, 3, (2, 600))
LABELS = ["mug", "ring"] * 10
SESSION = {"onset": np.arange(20.0), "condition": LABELS, "trial": np.arange(20)}
FRAMES = {"stimulus": BARS, "frame_rate": 10}
SPIKES = {"spike_times": TIMES, "spike_unit": UNIT}


def by_each_use(path, **options):
    """For each use, a function that gives the spikes of each neuron."""
    return [
        lambda: fitted(path, **options).counts.sum(0),
        lambda: in_trials(path, LABELS, **options).counts.sum((0, 1)),
        lambda: ranked(path, **options).values.sum(0),
    ]


@pytest.fixture(params=[".npz", ".mat", ".csv"])
def with_spikes(request, tmp_path):
    """Saves a recording for all three uses, with these lists beside its spike times."""

    def save(**lists):
        if request.param != ".csv":
            return write_arrays(
                tmp_path / f"a{request.param}", spike_times=TIMES, time_unit="s", **FRAMES, **SESSION, **lists
            )
        write_table(tmp_path / "a_stimulus.csv", time_s=np.arange(200) / 10, bar1=BARS[:, 0], bar2=BARS[:, 1])
        write_table(tmp_path / "a_trials.csv", onset_s=SESSION["onset"], stimulus=LABELS)
        return write_table(tmp_path / "a_spikes.csv", time_s=TIMES, **lists).parent

    return save


FOUR = np.bincount(2 * OTHER + UNIT)[3:]


def test_units_that_are_numbered_on_each_probe_stay_apart(with_spikes):
    path = with_spikes(unit=UNIT, probe=np.array(["", "A", "B"])[OTHER], amplitude=RNG.integers(50, 60, 600))
    assert fitted(path).neurons == ["A/1", "A/2", "B/1", "B/2"]
    for read in by_each_use(path):
        np.testing.assert_allclose(read(), FOUR)


@pytest.mark.parametrize("column", ["channel", "Rig"])
def test_a_column_that_may_split_a_unit_is_refused_until_it_is_settled(with_spikes, column):
    path = with_spikes(unit=UNIT, **{column: OTHER})
    for read in by_each_use(path):
        with pytest.raises(InputError, match=rf"names\.spike_units=\[{column},unit\].*ignore=\[{column}\]"):
            read()
    for read in by_each_use(path, names={"spike_units": [column, "unit"]}):
        np.testing.assert_allclose(read(), FOUR)
    for read in by_each_use(path, ignore=[column]):
        np.testing.assert_allclose(read(), np.bincount(UNIT)[1:])


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ({"clu": UNIT}, r"'clu' is not used.*spike_units=\[clu\]"),
        ({"unit": UNIT, "session": 1 + (TIMES > 10)}, "give each session a file of its own"),
        ({"unit": np.array(["", "ALPHA", "alpha"])[UNIT]}, "'ALPHA' and 'alpha' differ only in case"),
        ({"unit": UNIT, "quality": np.array(["", "fair", "poor"])[UNIT]}, r"units=\{quality:\[VALUE,\.\.\.\]\}"),
        ({"unit": UNIT, "is_good": UNIT - 1}, "'is_good' seems to mark what is good or bad"),
    ],
)
def test_every_use_refuses_what_it_cannot_tell_about_units(with_spikes, lists, cause):
    for read in by_each_use(with_spikes(**lists)):
        with pytest.raises(InputError, match=cause):
            read()


def test_units_are_chosen_by_any_column(with_spikes):
    unit = 2 * OTHER + UNIT - 3
    about = {"area": np.array(["S1", "S1", "VPM", "S1"]), "snr": np.array([1.5, 4.5, 6.5, 9.5])}
    about["group"] = np.array(["good", "good", "good", "noise"])
    path = with_spikes(unit=unit, **{name: values[unit] for name, values in about.items()})
    for options, kept in [
        ({}, [0, 1, 2]),
        ({"keep_noise": True}, [0, 1, 2, 3]),
        ({"units": {"area": "s1", "snr": ">2"}}, [1]),
        ({"units": {"snr": [">2", "<=6.5"]}}, [1, 2]),
        ({"units": {"id": [0, 2]}}, [0, 2]),
    ]:
        for read in by_each_use(path, **options):
            np.testing.assert_allclose(read(), FOUR[kept])


def test_a_stimulus_of_noise_does_not_make_its_neuron_noise(tmp_path):
    path = write_arrays(tmp_path / "a.mat", counts=COUNTS[:, 0], stim_type="noise", protocol="noise", **FRAMES)
    assert fitted(path).neurons == ["1"]


@pytest.mark.parametrize(
    "stated", [{"time_unit": "ms"}, {"units": "msec"}, {"spike_times_unit": "ms", "onset_units": "ms"}, {}]
)
def test_a_session_in_milliseconds_is_read_if_it_says_so_and_refused_if_not(tmp_path, stated):
    times = {"spike_times": 1000 * TIMES, "onset": 1000 * SESSION["onset"]}
    path = write_arrays(tmp_path / "a.npz", **SESSION | SPIKES | times, **stated)
    for read, settled in zip(by_each_use(path)[1:], by_each_use(path, time_unit="ms")[1:], strict=True):
        if not stated:
            with pytest.raises(InputError, match=r"1000 s apart.*time_unit=ms"):
                read()
        np.testing.assert_allclose((read if stated else settled)(), np.bincount(UNIT)[1:])


def test_the_unit_in_an_hdf5_attribute_is_read(tmp_path):
    path = write_arrays(tmp_path / "a.h5", **FRAMES, **SESSION, **SPIKES | {"spike_times": TIMES * 1e6})
    with h5py.File(path, "a") as file:
        file["spike_times"].attrs["units"] = "microseconds"
    for read in by_each_use(path):
        np.testing.assert_allclose(read(), np.bincount(UNIT)[1:])


@pytest.mark.parametrize("factor", [10, 30, 1000, 1 / 10, 1 / 30, 1 / 1000])
def test_a_clock_that_is_off_by_tens_either_way_is_refused(tmp_path, factor):
    path = write_arrays(tmp_path / "a.npz", spike_times=TIMES * factor, time_unit="s", **FRAMES, **SESSION)
    for read in by_each_use(path):
        with pytest.raises(InputError, match=r"one clock.*ignore=\[clock\]"):
            read()
    assert fitted(path, ignore=["clock"]).counts.sum() == np.sum(TIMES * factor < 20)


def test_a_stimulus_in_the_middle_of_a_long_session_is_not_refused(tmp_path):
    frames = {"stimulus": BARS, "frame_times": 10 + np.arange(200) / 200}
    experiment = fitted(write_arrays(tmp_path / "a.npz", spike_times=TIMES, time_unit="s", **frames))
    assert experiment.counts.sum() == np.sum((TIMES >= 10) & (TIMES < 11))


def test_sample_numbers_beside_times_in_seconds(tmp_path):
    samples = {"spike_times": (TIMES * 25_000).astype(np.uint64), "Fs": 25_000}
    path = write_arrays(tmp_path / "a.npz", **FRAMES, **SESSION, **SPIKES | samples)
    for read, settled in zip(by_each_use(path), by_each_use(path, sample_rate=25_000), strict=True):
        with pytest.raises(InputError, match="time_unit=s, ms, us or samples"):
            read()
        np.testing.assert_allclose(settled(), np.bincount(UNIT)[1:])
    with pytest.raises(InputError, match=r"gives sample_rate as 25000, but dataset\.sample_rate=25001"):
        fitted(path, sample_rate=25_001)


@pytest.mark.parametrize("from_onset", [False, True])
def test_a_cell_for_each_unit_and_trial(tmp_path, from_onset):
    trial, grid = TIMES.astype(int), np.empty((2, 20), object)
    for unit, number in np.ndindex(grid.shape):
        grid[unit, number] = TIMES[(unit + 1 == UNIT) & (trial == number)] - from_onset * number
    path = write_mat(
        tmp_path / "a.mat", {"spike_times": grid.T, "onset": SESSION["onset"], "stimulus": cells(*LABELS)}, "5"
    )
    expected = np.histogram2d(trial, UNIT, (20, 2))[0]
    if from_onset:
        with pytest.raises(InputError, match="times of different trials overlap"):
            ranked(path)
    np.testing.assert_array_equal(ranked(path, ignore=["onset"] if from_onset else []).values, expected)
    with pytest.raises(InputError, match=r"cell array of shape \(2, 20\)"):
        fitted(write_arrays(tmp_path / "b.mat", spike_times=grid, time_unit="s", **FRAMES))


def test_one_neurons_trials_are_not_taken_for_neurons_nor_two_neurons_for_one(tmp_path):
    trials = cells(*np.split(TIMES, np.searchsorted(TIMES, np.arange(1, 20))))
    for name, times, cause in ("a.mat", trials, "were a trial"), ("b.npz", np.r_[TIMES, TIMES], "begins again 1 time"):
        for read in by_each_use(write_arrays(tmp_path / name, spike_times=times, time_unit="s", **FRAMES, **SESSION)):
            with pytest.raises(InputError, match=cause):
                read()


def test_trials_that_are_numbered_within_each_stimulus_stay_apart(tmp_path):
    trial, time = np.divmod(TIMES, 1)
    trial, labels = trial.astype(int), np.array(LABELS, "U4")
    path = write_table(tmp_path / "a.csv", stimulus=labels[trial], trial=trial // 2, time_s=time)
    with pytest.raises(InputError, match=r"numbers repeat for each 'stimulus'.*dataset\.match=stimulus"):
        in_trials(path, LABELS)
    session = in_trials(path, LABELS, match="stimulus")
    np.testing.assert_array_equal(session.counts[np.argsort(session.trial), 0, 0], np.bincount(trial))
    assert ranked(path).repeats.tolist() == [10, 10]

    shown = labels[trial]
    shown[0] = "mugs"
    with pytest.raises(InputError, match="trial 0 disagree on its 'stimulus'"):
        in_trials(write_table(path, stimulus=shown, trial=trial, time_s=time), LABELS)
    with pytest.raises(InputError, match=r"names\.trial=\[block,trial\]"):
        in_trials(write_table(path, block=trial % 2, trial=trial // 2, time_s=time), LABELS)


def test_a_table_of_trials_tells_of_those_with_no_spike(tmp_path):
    path = write_table(tmp_path / "a.csv", trial=[2, 0, 2], time_s=[0.1, 0.2, 0.3])
    table = write_table(tmp_path / "shown.csv", trial=[0, 1, 2], stimulus=LABELS[:3])
    assert ranked(path, intervals=str(table)).values.tolist() == [[1], [0], [2]]


def test_the_table_that_trials_were_simulated_from_is_not_taken_for_the_recorded_ones(tmp_path):
    write_table(tmp_path / "trials.csv", stimulus=LABELS, mesh=["pole"] * 20)
    session = in_trials(write_table(tmp_path / "spikes.csv", trial=[2, 0, 2], time_s=[0.1, 0.2, 0.3]), LABELS)
    assert session.trial.tolist() == [0, 2]


KEPT = np.r_[0:50, 80:200]


@pytest.mark.parametrize("counter", ["frame", "FrameIdx", "", "empty rows", "array"])
def test_lost_frames_keep_their_time(tmp_path, counter):
    spikes = write_table(tmp_path / "a_spikes.csv", time_s=TIMES)
    path = write_table(tmp_path / "a_stimulus.csv", **{counter: KEPT}, bar1=BARS[KEPT, 0], bar2=BARS[KEPT, 1])
    if counter == "empty rows":
        path.write_text("\n".join(["bar1,bar2", *(f"{a},{b}" if n in KEPT else "," for n, (a, b) in enumerate(BARS))]))
    elif counter == "array":
        path = write_arrays(tmp_path / "a.npz", stimulus=BARS[KEPT], frame_number=KEPT + 1)
    experiment = fitted(path, spikes=spikes, frame_rate=10)
    shown = experiment.trial >= 0
    np.testing.assert_array_equal(experiment.stimulus[shown], BARS[KEPT])
    np.testing.assert_array_equal(experiment.counts[shown, 0], np.histogram(TIMES, 200, (0, 20))[0][KEPT])
    assert shown.all() == (experiment.trial[49] != experiment.trial[shown][50])


def test_a_blank_line_in_one_column_of_frames_is_refused(tmp_path):
    (tmp_path / "stimulus.txt").write_text("# contrast\n\nNaN\n1\n\n-1\n\n")
    with pytest.raises(InputError, match="Line 5 is empty"):
        fitted(tmp_path / "stimulus.txt", spikes=write_table(tmp_path / "b.csv", time_s=[0.1]), frame_rate=10)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"usable": np.arange(200) % 7 > 0}, r"names\.filters=usable"),
        ({"ok": COUNTS > 0}, r"names\.filters=ok"),
        ({"bad_frames": [3, 4, 90]}, "'bad_frames' seems to mark"),
        ({"vsync": np.r_[0:100, 150:250] / 10}, r"names\.frame_times=vsync"),
        ({"sweep": np.arange(200) // 40}, r"names\.trial=sweep"),
        ({"eye_x": RNG.random(200)}, r"names\.eye=eye_x"),
        ({"frame": RNG.integers(0, 9, 200)}, "does not count the frames one by one"),
    ],
)
def test_an_unused_variable_that_could_change_a_fit_is_refused(tmp_path, extra, cause):
    harmless = {"speed": RNG.random(200), "t": np.arange(200) / 10, "note": "fine", "pickled": np.array([{}])}
    path = write_arrays(tmp_path / "a.npz", counts=COUNTS, **FRAMES, **harmless, **extra)
    with pytest.raises(InputError, match=rf"a\.npz: .*{cause}"):
        fitted(path)
    for ignore in list(extra), ["*"]:
        np.testing.assert_array_equal(fitted(path, ignore=ignore).counts, COUNTS)


def test_a_file_may_give_covariates_images_and_its_own_split(tmp_path):
    split = np.repeat(["train", "test"], 100)
    path = write_arrays(
        tmp_path / "a.mat", counts=COUNTS, speed=TIMES[:200], image=np.arange(200) % 9, split=split, **FRAMES
    )
    experiment = fitted(path, names={"covariates": ["speed"]})
    np.testing.assert_array_equal(experiment.covariates["speed"].ravel(), TIMES[:200].astype(np.float32))
    assert experiment.split.tolist() == split.tolist() and len(set(experiment.stimulus_id[::9])) == 1


def test_flags_of_trials_are_refused_until_they_choose(tmp_path):
    valid = np.arange(20) % 5 > 0
    path = write_arrays(tmp_path / "a.npz", valid=valid, **SESSION, **SPIKES)
    rates = write_arrays(tmp_path / "b.npz", valid=valid, stimulus=LABELS, responses=COUNTS[:20])
    table = write_table(tmp_path / "c.csv", valid=valid, stimulus=LABELS, n1=COUNTS[:20, 0], n2=COUNTS[:20, 1])
    for each in path, rates, table:
        with pytest.raises(InputError, match=r"analysis\.ranking\.where=\{valid:1\}"):
            ranked(each)
        assert len(ranked(each, where={"valid": 1}).labels) == 16
    assert in_trials(path, LABELS, where={"valid": True}).trial.tolist() == np.flatnonzero(valid).tolist()


STIMULUS, CHANNEL, NUMBER = (each.ravel() for each in np.indices((3, 4, 2)))
LONG = {"stimulus": np.array(["mug", "ring", "cone"])[STIMULUS], "rate": np.arange(24.0) ** 2}


def test_a_response_table_with_units_numbered_on_each_channel(tmp_path):
    path = write_table(tmp_path / "a.csv", channel=CHANNEL, unit=NUMBER, **LONG)
    with pytest.raises(InputError, match=r"analysis\.ranking\.names\.spike_units=\[channel,unit\]"):
        ranked(path)
    for responses in (
        ranked(path, names={"spike_units": ["channel", "unit"]}),
        ranked(write_table(path, shank=CHANNEL, unit=NUMBER, **LONG)),
        ranked(write_table(path, cluster_id=2 * CHANNEL + NUMBER, depth=40 * CHANNEL, **LONG)),
    ):
        np.testing.assert_array_equal(responses.values, LONG["rate"].reshape(3, 8))


@pytest.mark.parametrize("names", [("roi", "rate"), ("roi", "hz"), ("sorted_id", "hz")])
def test_a_column_of_ids_is_not_a_neuron(tmp_path, names):
    columns = {names[0]: 2 * CHANNEL + NUMBER, names[1]: LONG["rate"]}
    path = write_table(tmp_path / "a.csv", stimulus=LONG["stimulus"], **columns)
    with pytest.raises(InputError, match=f"'{names[0]}' does not look like one neuron's responses"):
        ranked(path)
    assert ranked(path, names={"spike_units": names[0], "responses": names[1]}).values.shape == (3, 8)


def test_noise_is_left_out_of_responses_too(tmp_path):
    quality, unit = np.array(["good", "noise", "mua", "good"]), CHANNEL[NUMBER == 0]
    long = {name: values[NUMBER == 0] for name, values in LONG.items()}
    values = long["rate"].reshape(3, 4)
    for path in (
        write_table(tmp_path / "a.csv", unit=unit, quality=quality[unit], **long),
        write_table(tmp_path / "b.csv", unit=range(4), quality=quality, mug=values[0], ring=values[1], cone=values[2]),
        write_arrays(tmp_path / "c.h5", responses=values, stimulus=["mug", "ring", "cone"], quality=quality),
    ):
        np.testing.assert_array_equal(ranked(path).values, values[:, [0, 2, 3]])


def test_a_stimulus_called_t_is_not_taken_for_the_header(tmp_path):
    (tmp_path / "a.csv").write_text("stimulus,n1,n2\ns,1,2\nt,3,4\nu,5,7\n")
    assert ranked(tmp_path / "a.csv").labels == ("s", "t", "u")


@pytest.mark.parametrize("name", ["day3.pkl", "day3.npy", "day3.nwb.zarr/.zgroup"])
def test_data_of_an_unread_format_in_a_folder_are_refused_by_every_use(tmp_path, name):
    write_arrays(tmp_path / "day1.npz", time_unit="s", **FRAMES, **SESSION, **SPIKES)
    (tmp_path / "README.txt").write_text("Recorded on rig 2 in the spring.")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    for read, settled in zip(by_each_use(tmp_path), by_each_use(tmp_path, ignore=["day3*"]), strict=True):
        with pytest.raises(InputError, match=r"day3.*ignore=\[\"day3"):
            read()
        np.testing.assert_allclose(settled(), np.bincount(UNIT)[1:])
    assert "'README.txt', 'day3" in in_trials(tmp_path, LABELS, ignore=["day3*"]).summary


def test_recordings_in_deeper_folders_and_halves_of_one_are_not_passed_over(tmp_path):
    for name in "old/day1.npz", "new/day1.npz":
        write_arrays(tmp_path / name, counts=COUNTS, **FRAMES)
    assert [each.name for each in read_recording(tmp_path)] == ["new/day1", "old/day1"]
    write_arrays(tmp_path / "day2.npz", counts=COUNTS, **FRAMES)
    with pytest.raises(InputError, match="so does its folder new"):
        read_recording(tmp_path)
    assert fitted(tmp_path, ignore=["old", "new"]).name == "day2"
    write_table(tmp_path / "day3_spikes.csv", time_s=TIMES)
    with pytest.raises(InputError, match=r"day3_spikes\.csv is not a whole recording"):
        read_recording(tmp_path, ignore=["old", "new"])


def test_phy_folders(tmp_path):
    samples = (TIMES * 29_999.5).astype(int)
    for mouse in "m1", "m2":
        folder = write_phy(tmp_path / mouse, samples, UNIT, 29_999.5, KSLabel={1: "mua", 2: "good"}, group={1: "good"})
        write_table(folder / "trials.csv", onset_s=SESSION["onset"], stimulus=LABELS)
    assert list(read_animals(tmp_path, RankingOptions(window=ResponseWindow(0, 1))).animals) == ["m1", "m2"]
    np.save(tmp_path / "bars.npy", BARS)
    experiment = fitted(tmp_path / "bars.npy", spikes=folder, frame_rate=10)
    np.testing.assert_array_equal(
        experiment.counts, np.histogram2d(samples / 29_999.5, UNIT, (200, 2), [(0, 20), (1, 2)])[0]
    )
    assert not experiment.multi.any()
    with pytest.raises(InputError, match="holds only spikes"):
        fitted(folder)

    (folder / "params.py").write_text("sample_rate = __import__('sys').exit(1)")
    (folder / "spike_clusters.npy").unlink()
    with pytest.raises(InputError, match=r"dataset\.sample_rate="):
        in_trials(folder, LABELS)
    assert in_trials(folder, LABELS, sample_rate=29_999.5).neurons == ["0"]


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_the_conway_labs_files_have_time_last_in_matlab_and_bars_of_two_orientations(tmp_path, version):
    angle = np.where(np.arange(200) % 3, 0.0, 90.0)
    as_h5py_sees = {"stimET": BARS, "Robs": COUNTS, "datafilts": np.ones((200, 3)), "stimETori": angle[:, None]}
    as_h5py_sees |= {"valid_data": np.arange(1.0, 201)[:, None], "block_inds": np.array([[1, 100], [101, 200]])}
    variables = {name: values.T for name, values in as_h5py_sees.items()}
    experiment = fitted(write_mat(tmp_path / "a.mat", variables | {"dt": 1 / 60}, version))
    np.testing.assert_array_equal(experiment.counts, COUNTS)
    np.testing.assert_array_equal(experiment.stimulus[..., 0], BARS * (angle == 0)[:, None])
    np.testing.assert_array_equal(experiment.stimulus[..., 1], BARS * (angle == 90)[:, None])
    assert experiment.spatial_axes == 1 and np.bincount(experiment.trial).tolist() == [100, 100]

    eyes = {"useLeye": np.ones((1, 200)), "useReye": np.repeat([[0.0, 1.0]], 100, axis=1), "dt": 1 / 60}
    path = write_mat(tmp_path / "eyes.mat", variables | eyes, version)
    with pytest.raises(InputError, match="not all shown to the same eyes"):
        fitted(path)
    assert np.flatnonzero(fitted(path, where={"useLeye": 1, "useReye": 1}).trial >= 0).tolist() == list(range(100, 200))


@pytest.mark.parametrize(("shape", "cause"), [((10**9, 12), r"89\.4 GiB\. The limit"), ((10**8, 12), "cut short")])
def test_an_array_that_is_declared_larger_than_it_is_is_refused_at_once(tmp_path, shape, cause):
    path = write_arrays(tmp_path / "a.npz", counts=COUNTS)
    with zipfile.ZipFile(path, "a") as archive, archive.open("stimulus.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with pytest.raises(InputError, match=cause):
        fitted(path)


def test_what_is_not_used_is_not_loaded(tmp_path, monkeypatch):
    path = write_arrays(tmp_path / "a.h5", counts=COUNTS, **FRAMES)
    with h5py.File(path, "a") as file:
        file.create_dataset("raw", (10**11, 384), "int16", chunks=(1000, 384))
        file.create_dataset("empty", (200, 2), "int16", chunks=(10, 2))
    np.testing.assert_array_equal(fitted(path).counts, COUNTS)
    with pytest.raises(InputError, match="never written"):
        fitted(path, names={"stimulus": "empty"})

    loaded, loadmat = [], scipy.io.loadmat
    path = write_arrays(tmp_path / "a.mat", counts=COUNTS, raw={"lfp": TIMES}, lfp=TIMES, **FRAMES)
    monkeypatch.setattr(scipy.io, "loadmat", lambda *given, **how: loaded.append(loadmat(*given, **how)) or loaded[-1])
    fitted(path)
    assert {name for each in loaded for name in each if name[0] != "_"} == {"stimulus", "counts", "frame_rate"}
