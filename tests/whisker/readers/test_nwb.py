"""NWB files as DANDI and the Allen Institute have them, and pynapple's objects."""

import numpy as np
import pytest

from tests.whisker.readers.uses import fitted, in_trials, ranked
from tests.whisker.readers.writers import write_nwb
from whisker.errors import InputError

BARS = np.random.default_rng(0).choice([-1.0, 1.0], (40, 2))
TRAIN = np.arange(40) / 10 + 0.05
LABELS = ["mug", "ring", "mug", "ring"]
TRIALS = [{"start_time": float(n), "stop_time": n + 1.0, "stimulus": label} for n, label in enumerate(LABELS)]


def bars(pynwb, name="bars"):
    return pynwb.TimeSeries(name=name, data=BARS, unit="contrast", rate=10.0)


def add_bars(pynwb, file):
    file.add_stimulus(bars(pynwb))


@pytest.mark.parametrize(
    ("columns", "neurons", "multi"),
    [
        ({"ks2_label": ["good", "mua", "good"]}, "012", [0, 1, 0]),
        ({"ClusterClass": ["Noise", "MUA", "SU"]}, "12", [1, 0]),
        ({"verdict": ["good", "noise", "mua"]}, "02", [0, 1]),
        ({"KSLabel": ["mua", "mua", "good"], "unit_quality": ["good", "unsorted", "noise"]}, "01", [0, 1]),
        ({"preferred": ["noise", "grating", "noise"], "group": [0, 1, 2]}, "012", [0, 0, 0]),
    ],
)
def test_quality_under_any_name_and_the_curator_overrules_the_sorter(tmp_path, columns, neurons, multi):
    units = [{"spike_times": TRAIN} | {name: values[n] for name, values in columns.items()} for n in range(3)]
    path = write_nwb(tmp_path / "a.nwb", units, TRIALS, more=add_bars)
    for read in fitted(path), in_trials(path, LABELS):
        assert (read.neurons, read.multi.tolist()) == (list(neurons), multi)
    assert ranked(path).values.shape == (4, len(neurons))


def test_the_allen_institutes_tables_probes_and_invalid_times(tmp_path):
    def more(pynwb, file):
        device = file.create_device(name="neuropixels")
        for id_, (probe, area) in enumerate([("probeA", "VISp"), ("probeB", "LGd")], 850):
            group = file.create_electrode_group(probe, probe, area, device)
            file.add_electrode(id=id_, group=group, location=area)
        for name, trials in ("gabors_presentations", TRIALS[:2]), ("scenes_presentations", TRIALS[2:]):
            table = file.create_time_intervals(name, name)
            table.add_column("stimulus_name", "what was shown")
            for trial in trials:
                table.add_row(
                    start_time=trial["start_time"], stop_time=trial["stop_time"], stimulus_name=trial["stimulus"]
                )
        file.add_invalid_time_interval(0.2, 0.3, tags=["EcephysProbe", "7", "ProbeB"])
        file.add_invalid_time_interval(3.2, 3.3, tags=["EcephysSession", "1", "stimulus"])
        add_bars(pynwb, file)

    path = write_nwb(
        tmp_path / "a.nwb", [{"spike_times": TRAIN, "peak_channel_id": 850 + n} for n in (0, 1)], more=more
    )
    with pytest.raises(InputError, match=r"'gabors_presentations', 'scenes_presentations'.*ranking\.intervals=NAME"):
        ranked(path)
    np.testing.assert_array_equal(ranked(path, intervals="*_presentations").values, [[10, np.nan], [10, 10], [10, 10]])
    assert ranked(path, intervals="scenes_presentations", units={"location": "LGd"}).values.tolist() == [[10]]
    experiment = fitted(path)
    assert np.argwhere(np.isnan(experiment.counts)).tolist() == [[2, 1]]
    assert np.flatnonzero(experiment.trial < 0).tolist() == [32]
    chosen = fitted(path, intervals="gabors_presentations", where={"stimulus_name": "ring"})
    assert np.flatnonzero(chosen.trial >= 0).tolist() == list(range(10, 20))


def test_units_under_processing_and_series_under_acquisition(tmp_path):
    def more(pynwb, file):
        units = pynwb.misc.Units(name="sorted")
        for _ in range(2):
            units.add_unit(id=4, spike_times=TRAIN)
        file.create_processing_module("ecephys", "sorted spikes").add(units)
        file.add_acquisition(bars(pynwb, "photodiode"))
        file.add_acquisition(pynwb.TimeSeries(name="speed", data=np.arange(500.0), unit="cm/s", rate=100.0))
        file.add_stimulus(pynwb.misc.AnnotationSeries(name="cues", data=["go", "stop"], timestamps=[0.0, 1.0]))

    path = write_nwb(tmp_path / "a.nwb", [], more=more)
    with pytest.raises(InputError, match="cues holds text"):
        fitted(path)
    experiment = fitted(path, names={"stimulus": "photodiode", "covariates": ["speed"]})
    np.testing.assert_array_equal(experiment.stimulus, BARS)
    np.testing.assert_allclose(experiment.covariates["speed"].ravel(), 100 * TRAIN)
    assert experiment.neurons == ["4 (row 0)", "4 (row 1)"] and (experiment.counts == 1).all()


def test_the_frames_of_an_external_movie_are_given_in_another_file(tmp_path):
    def more(pynwb, file):
        movie = {"external_file": ["clip.mp4"], "format": "external", "starting_frame": [0]}
        file.add_stimulus(pynwb.image.ImageSeries(name="clips", unit="n.a.", timestamps=TRAIN, **movie))

    path = write_nwb(tmp_path / "a.nwb", [{"spike_times": TRAIN}], TRIALS, more=more)
    with pytest.raises(InputError, match=r"external movie or image files 'clip\.mp4'"):
        fitted(path)
    np.savez(tmp_path / "clip.npz", stimulus=BARS, frame_rate=10)
    experiment = fitted(tmp_path / "clip.npz", spikes=path)
    assert (experiment.counts == 1).all() and np.bincount(experiment.trial).tolist() == [10] * 4


def test_pynapples_bins_are_centred_and_its_time_support_is_honoured():
    nap = pytest.importorskip("pynapple")
    session = nap.IntervalSet(0, 4)
    stimulus = nap.TsdFrame(np.arange(400) / 100 + 0.001, BARS.repeat(10, 0)).bin_average(0.1, session)
    times = np.sort(np.random.default_rng(0).uniform(0, 4, 300))
    spikes = nap.TsGroup({3: nap.Ts(times)}, time_support=session)
    expected = spikes.count(0.1, session)
    for given in {"spikes": spikes}, {"counts": expected}:
        np.testing.assert_array_equal(fitted({"stimulus": stimulus, **given}).counts, expected.values)
    trials = nap.IntervalSet([0, 1.5], [1, 4], metadata={"outcome": ["miss", "hit"]})
    recording = {"stimulus": stimulus, "spikes": spikes.restrict(nap.IntervalSet(0, 3)), "trials": trials}
    experiment = fitted(recording, where={"outcome": "hit"})
    assert np.flatnonzero((experiment.trial >= 0) & ~np.isnan(experiment.counts[:, 0])).tolist() == list(range(15, 30))
    with pytest.raises(InputError, match="not sampled at the times of the stimulus"):
        fitted({"stimulus": stimulus, "counts": spikes.count(0.05, nap.IntervalSet(0, 2))})


def test_plain_arrays_in_memory_may_be_masked_or_ragged():
    masked = np.ma.masked_greater(np.arange(40), 38)
    assert np.isnan(fitted({"stimulus": BARS, "counts": masked}).counts).sum() == 1
    experiment = fitted({"stimulus": BARS, "spike_times": [TRAIN, TRAIN[:3]]}, frame_rate=10, time_unit="s")
    assert experiment.counts.sum(0).tolist() == [40, 3]
