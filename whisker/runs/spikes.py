"""The predictions of a run on recordings, neuron by neuron."""

from typing import NamedTuple

import numpy as np

from neuro.recordings.summary import Summary
from whisker.errors import InputError
from whisker.runs.run import DATASET, SHARDS, Arrays, Run
from whisker.shards.segments import RecordingManifest


class NeuronResponse(NamedTuple):
    """One neuron's scored bins of a split, in order of time.

    Attributes
    ----------
    time
        Each bin's place on its experiment's time axis, from 0. Each trial of a flashed image counts as a bin.
    rates, counts
        Predicted and observed spikes, or other responses in their own units.
    frames
        The same for bins that are repeats of each other.
    """

    time: np.ndarray
    rates: np.ndarray
    counts: np.ndarray
    frames: np.ndarray


def by_neuron(predictions: Arrays, summary: Summary) -> dict[str, NeuronResponse]:
    traces = {}
    for group, (first, stop) in enumerate(summary.groups):
        own = {name: values[predictions["group"] == group] for name, values in predictions.items()}
        for column, name in enumerate(summary.neurons[first:stop]):
            time = own["start"][:, column, None] * summary.bins_per_frame + np.arange(summary.segment_bins)
            counts, rates, frames = own["counts"][..., column], own["rates"][..., column], own["frames"]
            if summary.repeats:
                time = time[..., None] * summary.repeats + np.arange(summary.repeats)
                rates, frames = (np.broadcast_to(each[..., None], counts.shape) for each in (rates, frames))
            kept = ~np.isnan(counts)
            order = np.argsort(time[kept])
            traces[name] = NeuronResponse(*(each[kept][order] for each in (time, rates, counts, frames)))
    return traces


def traces_of(run: Run, split: str) -> dict[str, NeuronResponse]:
    """By neuron, for ``val``, ``test`` or ``repeats``."""
    return by_neuron(run.predictions(split), RecordingManifest.read(run.path / DATASET).summary)


def shards_of(run: Run, stream: bool = False) -> RecordingManifest | None:
    """The data that a run was fitted to, if they are unchanged, and still where they were or in the run's folder."""
    for location in run.record.dataset["location"], run.path / SHARDS:
        try:
            manifest = RecordingManifest.read(location, stream)
        except InputError:
            continue
        if manifest.fingerprint == run.record.dataset["fingerprint"]:
            return manifest
    return None
