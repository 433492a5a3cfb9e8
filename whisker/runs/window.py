"""Whether the spikes of a recording follow the stimulus from further back than a model looks.

A linear filter is fitted to the training data for every length of window, and scored on the validation data. It takes
a fraction of a second, and needs no torch.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from neuro.recordings.bins import in_frames
from whisker.shards.segments import RecordingManifest, Segments

FURTHER_S, FURTHER_FRAMES = 0.2, (10, 300)
"""The filter looks this many seconds beyond the model's window, kept within these numbers of frames."""
MOST_NEURONS, MOST_BINS, MOST_VALUES = 12, 40_000, 2**22
"""So that the cost does not grow with the recording, only this much of it is read."""
PARTS = 10
"""The validation bins are cut into this many consecutive parts, whose scatter gives a score's standard error."""
FEWEST_BINS = 200
RIDGE = 1e-2


class WindowProbe(NamedTuple):
    """What linear filters explain on the validation data, as a mean over some neurons.

    Attributes
    ----------
    neurons
        The places of the neurons that were probed.
    explained
        ``(part, lags)``: the share of variance that a filter over 1, 2, ... frames explains, in each of `PARTS`
        consecutive parts of the validation data.
    """

    neurons: list[int]
    explained: np.ndarray


class _Stretches(NamedTuple):
    """A ``stimulus`` ``(frame, value)``, its ``counts`` ``(frame, neuron)``, and frames' ``age`` in their stretch."""

    stimulus: np.ndarray
    counts: np.ndarray
    age: np.ndarray

    def bins(self, neuron: int, lags: int) -> np.ndarray:
        """The frames in which the neuron was scored, and that have ``lags`` frames of stimulus to look back into."""
        return np.flatnonzero((self.age >= lags - 1) & ~np.isnan(self.counts[:, neuron]))


def probe_window(manifest: RecordingManifest) -> WindowProbe | None:
    """None if the recording has no stretches that are long enough to look beyond its window."""
    summary = manifest.summary
    further = int(np.clip(round(FURTHER_S * (summary.frame_rate or 250)), *FURTHER_FRAMES))
    chosen = np.unique(np.linspace(0, len(summary.neurons) - 1, MOST_NEURONS).astype(int)).tolist()
    members = {group: [at for at in chosen if first <= at < stop] for group, (first, stop) in enumerate(summary.groups)}
    splits = [Segments(manifest, name) for name in ("train", "val")]
    groups = [group for group in members if members[group] and all(group in split.spans for split in splits)]

    explained = {}
    for group in groups:
        train, val = (_stretches(split, group) for split in splits)
        # Short trials are probed over half of their scored bins, so that the other half is left to fit.
        reach = summary.lags + min(further, (int(min(train.age.max(), val.age.max())) + 1 - summary.lags) // 2)
        if reach <= summary.lags:
            continue
        for neuron in members[group]:
            shares = _explained(train, val, neuron - summary.groups[group][0], reach)
            if shares is not None:
                explained[neuron] = np.pad(shares, ((0, 0), (0, summary.lags + further - reach)), mode="edge")
    return WindowProbe(list(explained), np.mean(list(explained.values()), axis=0)) if explained else None


def _stretches(segments: Segments, group: int) -> _Stretches:
    """The group's first segments, joined again where one carries on from another."""
    summary, (first, stop) = segments.summary, segments.spans[group]
    history, values = summary.lags - 1, int(np.prod(summary.frame))
    most = min(MOST_BINS // summary.bins, MOST_VALUES // (summary.bins * values))
    stop = min(stop, first + max(most, 1))

    stimuli, counts, ages = [], [], []
    last_start, age = np.array(-1), 0
    for stimulus, own_counts, start in _each_segment(segments, first, stop):
        carries_on = np.any((last_start >= 0) & (start == last_start + summary.bins))
        if carries_on:
            stimulus = stimulus[history:]
        else:
            own_counts = np.pad(own_counts, ((history, 0), (0, 0)), constant_values=np.nan)
            age = 0
        stimuli.append(stimulus.reshape(len(stimulus), values))
        counts.append(own_counts)
        ages.append(age + np.arange(len(stimulus)))
        last_start, age = start, age + len(stimulus)
    contrast = (np.concatenate(stimuli, dtype=np.float32) - np.float32(summary.grey)) / np.float32(summary.contrast)
    return _Stretches(contrast, np.concatenate(counts), np.concatenate(ages))


def _each_segment(segments: Segments, first: int, stop: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    for at in range(first, stop, 100):
        arrays = segments.arrays(np.arange(at, min(at + 100, stop)))
        counts = in_frames(arrays["counts"], segments.summary.bins_per_frame)
        yield from zip(arrays["stimulus"], counts, arrays["start"], strict=True)


def _explained(train: _Stretches, val: _Stretches, neuron: int, reach: int) -> np.ndarray | None:
    """One neuron's `WindowProbe.explained`; None if it has too few bins, or counts that never vary."""
    fitted, scored = train.bins(neuron, reach), val.bins(neuron, reach)
    if min(len(fitted), len(scored)) < FEWEST_BINS:
        return None
    target, observed = train.counts[fitted, neuron], val.counts[scored, neuron]
    if not np.ptp(target) or not np.ptp(observed):
        return None
    target, observed = target - target.mean(), observed - observed.mean()

    profile = _spatial_profile(train.stimulus, fitted, target, reach)
    design, held_out = _lagged(train.stimulus @ profile, fitted, reach), _lagged(val.stimulus @ profile, scored, reach)
    gram = (design.T @ design).astype(float)
    if not gram.trace():
        return None
    # In the Cholesky basis, the first k coefficients are the whole least-squares solution for a window of k frames.
    whitening = np.linalg.inv(np.linalg.cholesky(gram + RIDGE * gram.trace() / reach * np.eye(reach)))
    coefficients = whitening @ (design.T @ target)
    predicted = np.cumsum(held_out @ (whitening.T * coefficients).astype(np.float32), axis=1)
    gains = predicted * (2 * observed[:, None] - predicted) / observed.var()
    return np.array([part.mean(axis=0) for part in np.array_split(gains, PARTS)], float)


def _spatial_profile(stimulus: np.ndarray, bins: np.ndarray, target: np.ndarray, reach: int) -> np.ndarray:
    """The first singular vector of the spike-triggered average, by which each frame is made one number."""
    weights = np.zeros(len(stimulus) + reach, np.float32)
    weights[bins] = target
    average = np.array([weights[lag : lag + len(stimulus)] @ stimulus for lag in range(reach)])
    return np.linalg.svd(average, full_matrices=False)[2][0]


def _lagged(values: np.ndarray, bins: np.ndarray, reach: int) -> np.ndarray:
    """``(bin, lag)``, with each column's mean taken off."""
    lagged = sliding_window_view(values, reach)[bins - reach + 1, ::-1]
    return lagged - lagged.mean(axis=0)
