"""One experiment, saved in every layout, and the faults that a file may have."""

import datetime

import h5py
import numpy as np
import pytest

from neuro.errors import InputError
from tests.whisker.readers.writers import cells, write_mat
from whisker.readers.experiments import read_recording

RNG = np.random.default_rng(0)
STIMULUS = RNG.integers(-1, 2, (40, 4)).astype(float)
COUNTS = RNG.poisson(0.8, (40, 3)).astype(float)
ONSETS = 3600 + np.cumsum(RNG.uniform(0.009, 0.011, 40))
SPIKES = [np.repeat(ONSETS, counts.astype(int)) for counts in COUNTS.T]  # each on its frame's very edge
ONES = np.ones_like(COUNTS)


def read_experiment(path, **options):
    (experiment,) = read_recording(path, **options)
    return experiment


def saved(path, version="5", **variables):
    if path.suffix == ".npz":
        np.savez(path, **variables)
    elif path.suffix == ".mat":
        write_mat(path, variables, version)
    else:
        with h5py.File(path, "w") as file:
            file.update(variables)
    return path


def assert_is_the_experiment(experiment, counts=COUNTS):
    np.testing.assert_array_equal(experiment.stimulus, STIMULUS)
    np.testing.assert_array_equal(experiment.counts, counts)


@pytest.mark.parametrize(("name", "version"), [("a.npz", None), ("a.h5", None), ("a.mat", "5"), ("a.mat", "7.3")])
def test_plain_arrays(tmp_path, name, version):
    path = saved(
        tmp_path / name, version, Stim=STIMULUS, spike_counts=COUNTS.T, frame_rate=100.0, multi_unit=np.eye(3)[2]
    )
    experiment = read_experiment(path)
    assert_is_the_experiment(experiment)
    assert (experiment.frame_rate, experiment.spatial_axes, experiment.multi.tolist()) == (100, 1, [False, False, True])


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_spike_times_are_binned_on_the_real_frame_times(tmp_path, version):
    trains = cells(1000 * SPIKES[0], np.zeros((0, 0)), 1000 * np.append(SPIKES[2], [1.0, 9000.0]))
    path = saved(tmp_path / "a.mat", version, bars=STIMULUS, spk=trains, vsync=1000 * ONSETS)
    names = {"stimulus": "bars", "spike_times": "spk", "frame_times": "vsync"}
    experiment = read_experiment(path, names=names, time_unit="ms")
    assert_is_the_experiment(experiment, COUNTS * [1, 0, 1])
    assert experiment.notes[0].startswith("2 of") and "outside the stimulus" in experiment.notes[0]
    with pytest.raises(InputError, match=r"a\.mat: It does not state the unit of its times"):
        read_experiment(path, names=names)


def test_a_pause_ends_a_trial_and_its_spikes_belong_to_no_frame(tmp_path):
    times = np.arange(40) / 100 + 5 * (np.arange(40) >= 25)
    path = saved(tmp_path / "a.npz", stimulus=STIMULUS, frame_times=times, spike_times=[0.245, 2, 5.25], time_unit="s")
    experiment = read_experiment(path)
    assert np.flatnonzero(experiment.counts).tolist() == [24, 25] and experiment.trial.tolist() == [0] * 25 + [1] * 15


def test_the_cumming_labs_layouts(tmp_path):
    filters = ONES.copy()
    filters[[0, 20]], filters[7, 1] = 0, 0
    expected = np.where(filters > 0, COUNTS, np.nan)
    units = {"robs": COUNTS[:, :2], "dfs": filters[:, :2], "robsMU": COUNTS[:, 2:], "dfsMU": filters[:, 2:]}
    current = read_experiment(saved(tmp_path / "a.hdf5", stim=STIMULUS, **units))
    assert_is_the_experiment(current, expected)
    assert current.neurons == ["SU1", "SU2", "MU1"] and current.multi.tolist() == [False, False, True]

    blocks = np.array([[2, 20], [22, 40]])
    units = {"binned_SU": COUNTS, "data_filters": filters, "goodSUs": np.array([1, 3]), "block_inds": blocks}
    older = read_experiment(saved(tmp_path / "expt01.mat", stimulus=STIMULUS, **units))
    assert_is_the_experiment(older, expected[:, [0, 2]])
    for trial in current.trial, older.trial:
        assert np.flatnonzero(trial < 0).tolist() == [0, 20] and len({*trial[1:20], *trial[21:]}) == 2

    units = {"RobsSU": COUNTS, "SUdata_filter": filters, "used_inds": np.arange(3, 41)}
    binocular = read_experiment(saved(tmp_path / "b.mat", stim=STIMULUS, **units))
    np.testing.assert_array_equal(binocular.stimulus[:, :, 1], STIMULUS[:, 2:])
    assert binocular.spatial_axes == 1 and np.flatnonzero(binocular.trial < 0).tolist() == [0, 1]

    units = {"Robs": COUNTS, "datafilts": filters, "valid_data": np.arange(1, 40), "block_inds": blocks, "dt": 0.01}
    conway = read_experiment(saved(tmp_path / "c.mat", stimET=STIMULUS, **units))
    assert_is_the_experiment(conway, np.where(np.arange(40)[:, None] < 39, expected, np.nan))


def test_rusts_layout_brings_the_cells_repeats(tmp_path):
    clock = 10.0 * np.arange(20)[:, None]
    path = saved(tmp_path / "c1.p06_stc.mat", "7.3", stim=STIMULUS, spikes_per_frm=COUNTS[:, :1].T, stim_tms=clock)
    saved(tmp_path / "c1.p07_repeats.mat", "7.3", stim=STIMULUS[:5], spikes_per_frm=COUNTS[:5], stim_tms=clock[:5])
    experiment = read_experiment(path)
    assert np.bincount(experiment.trial).tolist() == [20, 20, 5, 5, 5] and experiment.neurons == ["c1"]
    np.testing.assert_array_equal(experiment.counts[:, 0], [*COUNTS[:, 0], *COUNTS[:5].T.ravel()])


def test_the_real_rust_file(real_data):
    experiment = read_experiment(real_data / "recordings/macaque_v1_bars/544l020.p06_stc.mat")
    assert experiment.counts[experiment.trial < 6].sum() == 25_684 and experiment.stimulus.shape[1:] == (16,)
    assert experiment.frame_rate == pytest.approx(1000 / 10.000275)


@pytest.mark.parametrize("templates", [False, True])
def test_nwb(tmp_path, templates):
    pynwb = pytest.importorskip("pynwb")
    file = pynwb.NWBFile("a test", "a", datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))
    if templates:
        images = [pynwb.image.GrayscaleImage(name=f"frame{n}", data=row[None]) for n, row in enumerate(STIMULUS[::-1])]
        order = pynwb.base.ImageReferences(name="order_of_images", data=images)
        file.add_stimulus_template(stack := pynwb.base.Images(name="bars", images=images, order_of_images=order))
        shown = np.arange(40, dtype=np.uint32)[::-1]
        series = pynwb.image.IndexSeries(name="bars", data=shown, unit="N/A", indexed_images=stack, timestamps=ONSETS)
    else:
        series = pynwb.TimeSeries(name="bars", data=2 * STIMULUS, conversion=0.5, unit="contrast", timestamps=ONSETS)
    file.add_stimulus(series)
    gaze = pynwb.behavior.SpatialSeries(
        name="gaze", data=np.full(400, 0.2), reference_frame="x", unit="degrees", starting_time=3599.0, rate=100.0
    )
    file.add_acquisition(pynwb.behavior.EyeTracking(gaze))
    file.add_unit_column("quality", "from the sorter")
    for id_, spikes, until, quality in zip(
        (7, 3, 12), SPIKES, (4e3, 4e3, ONSETS[30]), ("good", "mua", "good"), strict=True
    ):
        file.add_unit(id=id_, spike_times=spikes, obs_intervals=[[0.0, until]], quality=quality)
    file.add_trial(ONSETS[0], ONSETS[10])
    file.add_trial(ONSETS[12], 4000.0)
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb", "w") as io:
        io.write(file)
    experiment, expected = read_experiment(tmp_path / "a.nwb", bar_width_deg=0.1), COUNTS.copy()
    expected[30:, 2] = np.nan
    assert_is_the_experiment(experiment, expected)
    assert experiment.neurons == ["7", "3", "12"] and experiment.multi.tolist() == [False, True, False]
    assert np.flatnonzero(experiment.trial < 0).tolist() == [10, 11]
    np.testing.assert_allclose(experiment.eye, 2)


def test_an_eye_trace_shifts_the_stimulus_and_a_blink_is_left_out(tmp_path):
    eye = np.r_[1.2, -2, np.nan, np.zeros(37)]
    experiment = read_experiment(saved(tmp_path / "a.npz", stimulus=STIMULUS, counts=COUNTS, eye=eye, eye_unit="bars"))
    seen = experiment.seen(np.array([0, 1, 3]), grey=9)
    np.testing.assert_array_equal(seen, [[*STIMULUS[0, 1:], 9], [9, 9, *STIMULUS[1, :2]], STIMULUS[3]])
    assert np.flatnonzero(experiment.trial < 0).tolist() == [2]


TIMED = {"counts": None, "time_unit": "s", "frame_times": ONSETS}


@pytest.mark.parametrize("grouped", [False, True])
def test_flags_and_filters_follow_the_files_own_list_of_units(tmp_path, grouped):
    """Unit 5 never fires, and the list is not in order."""
    spikes = {"spike_times": np.concatenate(SPIKES), "spike_clusters": np.repeat([7, 3, 12], list(map(len, SPIKES)))}
    if grouped:
        spikes = {f"spike_times/{unit}": times for unit, times in zip((7, 3, 12), SPIKES, strict=True)}
    about = {"unit_ids": [7, 3, 12, 5], "is_multi_unit": [1, 0, 0, 0], "filters": np.ones((40, 4)) * [1, 0, 1, 1]}
    path = saved(tmp_path / "a.h5", stimulus=STIMULUS, frame_times=ONSETS, time_unit="Seconds", **spikes, **about)
    experiment = read_experiment(path)
    assert_is_the_experiment(experiment, np.column_stack([COUNTS * [1, np.nan, 1], np.zeros(40)]))
    assert experiment.neurons == ["7", "3", "12", "5"] and experiment.multi.tolist() == [True, False, False, False]


def test_arrays_that_may_be_trials_by_time_get_a_note(tmp_path):
    (note,) = read_experiment(saved(tmp_path / "a.npz", stimulus=STIMULUS[:, :3], counts=COUNTS)).notes
    assert "read as 40 frames and 3 neurons" in note


def test_an_unknown_unit_of_time_can_be_stated(tmp_path):
    path = saved(tmp_path / "a.npz", stimulus=STIMULUS, spike_times=SPIKES[0], frame_times=ONSETS, time_unit="Sek")
    with pytest.raises(InputError, match="'Sek' is no unit of time"):
        read_experiment(path)
    assert_is_the_experiment(read_experiment(path, time_unit="s"), COUNTS[:, :1])


def test_bins_of_several_frames_stay_within_their_trials(tmp_path):
    experiment = read_experiment(saved(tmp_path / "a.npz", stimulus=STIMULUS, counts=COUNTS, trial=np.arange(40) // 5))
    coarse, kept = experiment.coarser(2), np.arange(40) % 5 < 4
    np.testing.assert_array_equal(coarse.stimulus, STIMULUS[kept].reshape(16, 2, 4).mean(1))
    np.testing.assert_array_equal(coarse.counts, COUNTS[kept].reshape(16, 2, 3).sum(1))
    with pytest.raises(InputError, match=r"No trial of a is as long as dataset\.frames_per_bin=6"):
        experiment.coarser(6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"counts": COUNTS[:-1]}, r"40 frames, but the spike counts have the shape \(39, 3\)"),
        ({"counts": COUNTS - 1}, "negative count -1"),
        ({"counts": COUNTS / 3}, "whole numbers"),
        ({"counts": None, "psth": COUNTS}, "layout is unknown: it has 'stimulus', 'psth'"),
        ({"filters": ONES[:, :2]}, "3 neurons, but data filters for 2"),
        ({"eye": np.zeros(40)}, "dataset.eye_unit"),
        ({"eye": np.full(40, 960), "eye_unit": "px"}, "out of sight"),
        ({"stimulus": STIMULUS * [1, 1, 1, np.nan]}, "Every frame lacks a stimulus value"),
        ({"grey": "dark"}, "grey level must be a number"),
        ({"multi_unit": ["su", "mu", "su"]}, "flags must be 0 or 1"),
        (TIMED | {"spike_times": ONSETS[:2], "spike_units": [0, 1], "neurons": [1, 2]}, "lists the neurons '1', '2'"),
        ({"neurons": np.array([{}, {}, {}])}, "could run code"),
        (TIMED | {"spike_times": 1000 * SPIKES[0]}, "one clock"),
        (TIMED | {"spike_times": [np.nan]}, "NaN or infinite"),
        (TIMED | {"spike_times": SPIKES[0], "frame_times": None}, "no frame times"),
        (TIMED | {"spike_times": SPIKES[0], "frame_times": ONSETS[::-1]}, "must rise"),
        (TIMED | {"spike_times": SPIKES[0], "frame_rate": 60}, "stated as 60 Hz"),
    ],
)
def test_a_fault_is_named_with_its_file(tmp_path, changes, message):
    variables = {"stimulus": STIMULUS, "counts": COUNTS} | changes
    path = saved(tmp_path / "day1.npz", **{name: value for name, value in variables.items() if value is not None})
    with pytest.raises(InputError, match=rf"day1\.npz: .*{message}"):
        read_experiment(path)
