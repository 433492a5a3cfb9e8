"""One recording, saved in each format that can hold it, gives the same neurons, trials and counts to all three uses."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.whisker.readers.uses import fitted, in_trials, ranked
from tests.whisker.readers.writers import cells, write_arrays, write_nwb, write_phy, write_table

RATE, FRAME, BINS = 30_000, 600, 5
"""Samples in a second and in a frame, and frames in a trial."""
DURATION = BINS * FRAME / RATE


class Planted(NamedTuple):
    ids: np.ndarray
    quality: np.ndarray
    counts: np.ndarray  # (trial, bin, unit)
    labels: np.ndarray
    onsets: np.ndarray  # in samples, as are the frames and the spikes
    frames: np.ndarray
    stimulus: np.ndarray
    spikes: np.ndarray
    unit: np.ndarray  # each spike's place in ids
    trial: np.ndarray

    def train(self, place):
        return self.spikes[self.unit == place] / RATE


def plant(seed):
    rng = np.random.default_rng(seed)
    trials, units = rng.integers(7, 12), rng.integers(3, 7)
    counts = rng.poisson(1.0, (trials, BINS, units))
    counts[:, 0] += 1
    onsets = rng.integers(0, 3600 * RATE) + np.cumsum(rng.integers(2 * BINS * FRAME, 2 * RATE, trials))
    frames = onsets[:, None] + FRAME * np.arange(BINS)
    trial, step, unit = (np.repeat(each.ravel(), counts.ravel()) for each in np.indices(counts.shape))
    spikes = frames[trial, step] + rng.choice([0, 1, 299, FRAME - 1], len(trial))  # many on a bin's very edge
    order = np.argsort(spikes, kind="stable")
    return Planted(
        np.sort(rng.choice(300, units, replace=False)),
        rng.permutation(["good", "mua", "noise", *rng.choice(["good", "mua", "noise"], units - 3)]),
        counts,
        rng.choice(["mug", "ring", "cone"], trials),
        onsets,
        frames.ravel(),
        rng.integers(-1, 2, (frames.size, 3)),
        spikes[order],
        unit[order],
        trial[order],
    )


def arrays(name, version="5", in_cells=False):
    def save(folder, planted):
        spikes = {"spike_times_ms": planted.spikes / 30, "spike_clusters": planted.ids[planted.unit]}
        if in_cells:
            spikes = {"spike_times": cells(*(planted.spikes[planted.unit == n] / 1.0 for n in range(len(planted.ids))))}
        about = {"unit_ids": planted.ids, "quality": planted.quality, "time_unit": "samples", "Fs": float(RATE)}
        trials = {"onset": planted.onsets, "condition": planted.labels, "trial": np.arange(len(planted.onsets))}
        frames = {"stimulus": planted.stimulus, "frame_times": planted.frames}
        path = write_arrays(folder / name, version, **spikes, **about, **trials, **frames)
        return path, path

    return save


def frame_table(path, planted):
    bars = {f"bar{n}": bar for n, bar in enumerate(planted.stimulus.T, 1)}
    return write_table(path, time_s=planted.frames / RATE, **bars)


def trial_table(path, planted):
    ids = np.arange(len(planted.onsets))
    return write_table(path, trial=ids, stimulus=planted.labels, onset_s=planted.onsets / RATE)


def tables(suffix):
    def save(folder, planted):
        about = {"cluster_id": planted.ids[planted.unit], "quality": planted.quality[planted.unit]}
        write_table(folder / f"a_spikes{suffix}", time_ms=planted.spikes / 30, **about)
        frame_table(folder / f"a_stimulus{suffix}", planted)
        trial_table(folder / f"a_trials{suffix}", planted)
        return folder, folder

    return save


def table_by_trial(folder, planted):
    about = {"unit": planted.ids[planted.unit], "KSLabel": planted.quality[planted.unit]}
    times = (planted.spikes - planted.onsets[planted.trial]) / RATE
    trials = {"trial": planted.trial, "stimulus": planted.labels[planted.trial]}
    return None, write_table(folder / "a.csv", time_s=times, **about, **trials)


def phy(folder, planted):
    sorted_as = dict.fromkeys(planted.ids, "good")
    curated = {id_: quality for id_, quality in zip(planted.ids, planted.quality, strict=True) if quality != "good"}
    write_phy(folder / "kilosort", planted.spikes, planted.ids[planted.unit], KSLabel=sorted_as, group=curated)
    frame_table(folder / "stimulus.csv", planted)
    trial_table(folder / "trials.csv", planted)
    return folder, folder


def nwb(folder, planted):
    units = [
        {"id": int(id_), "spike_times": planted.train(n), "quality": str(planted.quality[n])}
        for n, id_ in enumerate(planted.ids)
    ]
    trials = [
        {"start_time": onset / RATE, "stop_time": onset / RATE + DURATION, "stimulus": str(label)}
        for onset, label in zip(planted.onsets, planted.labels, strict=True)
    ]

    def more(pynwb, file):
        file.add_stimulus(
            pynwb.TimeSeries(name="bars", data=planted.stimulus, unit="a", timestamps=planted.frames / RATE)
        )

    path = write_nwb(folder / "a.nwb", units, trials, more=more)
    return path, path


def pynapple(folder, planted):
    nap = pytest.importorskip("pynapple")
    trains = {int(id_): nap.Ts(planted.train(n)) for n, id_ in enumerate(planted.ids)}
    return {
        "stimulus": nap.TsdFrame(planted.frames / RATE, planted.stimulus),
        "spikes": nap.TsGroup(trains, metadata={"quality": planted.quality}),
        "trials": nap.IntervalSet(planted.onsets / RATE, planted.onsets / RATE + DURATION),
    }, None


FORMATS = {
    "npz": arrays("a.npz"),
    "hdf5": arrays("a.h5"),
    "mat": arrays("a.mat"),
    "mat 7.3": arrays("a.mat", "7.3"),
    "cells": arrays("a.mat", in_cells=True),
    "cells 7.3": arrays("a.mat", "7.3", in_cells=True),
    "csv": tables(".csv"),
    "excel": tables(".xlsx"),
    "csv by trial": table_by_trial,
    "phy": phy,
    "nwb": nwb,
    "pynapple": pynapple,
}


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=5, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6))
def test_every_format_gives_every_use_the_same(tmp_path_factory, name, seed):
    planted = plant(seed)
    with_stimulus, with_trials = FORMATS[name](tmp_path_factory.mktemp("recording"), planted)
    kept = planted.quality != "noise"
    neurons, multi = [str(id_) for id_ in planted.ids[kept]], (planted.quality[kept] == "mua").tolist()
    counts = planted.counts[..., kept]
    if with_stimulus is not None:
        # pynapple rounds its times to the nanosecond, which is still on the right side of each edge.
        experiment = fitted(with_stimulus)
        assert (experiment.neurons, experiment.multi.tolist()) == (neurons, multi)
        np.testing.assert_array_equal(experiment.stimulus, planted.stimulus)
        np.testing.assert_array_equal(experiment.counts.reshape(counts.shape), counts)
        np.testing.assert_array_equal(experiment.trial, np.repeat(np.arange(len(counts)), BINS))
    if with_trials is not None:
        session = in_trials(with_trials, planted.labels, BINS, DURATION)
        assert (session.neurons, session.multi.tolist()) == (neurons, multi)
        assert session.trial.tolist() == list(range(len(counts)))
        np.testing.assert_array_equal(session.counts, counts)
        assert f"{len(planted.ids) - len(neurons)} left out as noise" in session.summary
        responses = ranked(with_trials, DURATION)
        assert list(responses.labels) == planted.labels.tolist()
        np.testing.assert_allclose(responses.values * DURATION, counts.sum(1))
