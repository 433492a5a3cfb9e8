"""The predictions of a run on recordings, neuron by neuron."""

from typing import NamedTuple

import numpy as np

from neuro.recordings.pool import Summary
from whisker.recordings.segments import RecordingManifest
from whisker.runs.run import DATASET, Arrays, Run


class Trace(NamedTuple):
    """One neuron's scored bins of a split, in order of time.

    Attributes
    ----------
    time
        Each bin's place on its experiment's time axis, from 0.
    rates, counts
        Predicted and observed spikes.
    frames
        The same for bins that are repeats of each other.
    """

    time: np.ndarray
    rates: np.ndarray
    counts: np.ndarray
    frames: np.ndarray


def by_neuron(predictions: Arrays, summary: Summary) -> dict[str, Trace]:
    traces = {}
    for group, (first, stop) in enumerate(summary.groups):
        own = {name: values[predictions["group"] == group] for name, values in predictions.items()}
        for column, name in enumerate(summary.neurons[first:stop]):
            time, counts = own["start"][:, column, None] + np.arange(summary.bins), own["counts"][..., column]
            kept = ~np.isnan(counts)
            order = np.argsort(time[kept])
            traces[name] = Trace(
                *(each[kept][order] for each in (time, own["rates"][..., column], counts, own["frames"]))
            )
    return traces


def traces_of(run: Run, split: str) -> dict[str, Trace]:
    """By neuron, for ``val``, ``test`` or ``repeats``."""
    return by_neuron(run.predictions(split), RecordingManifest.read(run.path / DATASET).summary)
