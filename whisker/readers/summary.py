"""Saying what Vibrissa reads in a recording, without fitting or ranking anything. It needs no PyTorch."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

from neuro.errors import some
from neuro.recordings.pooling import notes_on_differences, shared_likelihood
from whisker.errors import InputError
from whisker.readers.animals import read_animals
from whisker.readers.arrays import open_npy
from whisker.readers.columns import Columns
from whisker.readers.experiments import find_experiments, read_experiments
from whisker.readers.file_kinds import is_table
from whisker.readers.folders import find_recordings
from whisker.readers.nwb import groups_under
from whisker.readers.opening import open_source, open_variables
from whisker.readers.options import ReadOptions
from whisker.readers.responses import RankingOptions
from whisker.readers.trials import read_session
from whisker.readers.units import read_spikes
from whisker.readers.variables import reading
from whisker.wording import counted

TRIAL_SECONDS = 1.0
"""How long a trial is taken to be, since no simulated stimuli are at hand to tell."""


def describe_experiments(
    path: Path, spikes: Path | None, exclude: Sequence[str], options: ReadOptions, pool_unlike: bool = False
) -> list[str]:
    """What a fit to a stimulus reads. Like the other functions here, it raises the `InputError` that the use would."""
    lines: list[str] = []
    experiments = read_experiments(find_experiments(path, spikes, exclude, options), options, lines)
    notes = [f"{each.name}: {note}" for each in experiments for note in each.notes]
    shared_likelihood(experiments)
    notes += notes_on_differences(experiments, pool_unlike)
    if len(experiments) > 1:
        neurons = sum(len(each.neurons) for each in experiments)
        lines.insert(0, f"{len(experiments):,} experiments, with {counted(neurons, 'neuron')} in all.")
    return lines + notes


def describe_sessions(path: Path, options: ReadOptions) -> list[str]:
    """What a fit to simulated trials reads."""
    lines = []
    for files in find_recordings([path], options):
        with open_source(files, options) as source:
            session = read_session(source, TRIAL_SECONDS)
            if session.ids is None and session.labels is None:
                raise InputError("Its trials have neither a 'trial' with their ids nor a 'stimulus' with their labels.")
            size = counted(len(session.onsets), "trial")
            if session.labels is not None:
                size += f" of {len(set(session.labels)):,} stimuli"
            rates = _mean_rates([unit.spikes for unit in session.units])
            if "counted from each trial's onset" in source.clock:
                rates = np.array([len(unit.spikes) for unit in session.units]) / len(session.onsets) / TRIAL_SECONDS
            lines.append(source.summary(size, rates, "spikes/s"))
    return lines


def describe_animals(path: Path, options: RankingOptions) -> list[str]:
    """What a ranking reads."""
    found = read_animals(path, options)
    stimuli = dict.fromkeys(label for each in found.animals.values() for label in each.labels)
    return [*found.summaries, f"Animals: {some(found.animals, 10)}. Stimuli: {some(stimuli, 10)}.", *found.notes]


def describe_spikes(path: Path, options: ReadOptions) -> list[str]:
    """The units alone, for a file that lacks a stimulus and trials. The unit of their times must be known."""
    lines = []
    for files in find_recordings([path], options):
        with open_source(files, options, with_trials=False) as source:
            trains = read_spikes(source, assume_seconds=False).trains
            lines.append(source.summary(counted(sum(map(len, trains)), "spike"), _mean_rates(trains), "spikes/s"))
    return lines


def _mean_rates(trains: list[np.ndarray]) -> np.ndarray:
    """Over the time from the first spike of any unit to the last."""
    ends = [end for train in trains if len(train) for end in (train.min(), train.max())]
    span = float(np.ptp(ends)) if ends else 0.0
    return np.array([len(train) / span if span else np.nan for train in trains])


def list_contents(path: Path, ignore: Sequence[str] | None = None) -> Iterator[str]:
    """The names and shapes of what an NWB file, a table or a file of arrays holds."""
    if path.suffix.lower() == ".nwb":
        with reading(path, "an NWB file"), h5py.File(path, "r") as file:
            groups = {"units": file["units"]} if "units" in file else {}
            groups |= groups_under(file, "intervals", "stimulus/presentation", "acquisition", "processing")
            for name, node in groups.items():
                if "id" in node:
                    yield f"{name}: {counted(len(node['id']), 'row')} of {', '.join(node)}"
                elif "data" in node:
                    yield f"{name}: a series of shape {node['data'].shape}"
    else:
        with ExitStack() as stack, reading(path):
            yield from _variables(path, ReadOptions(ignore=ignore), stack)


def _variables(path: Path, options: ReadOptions, stack: ExitStack) -> list[str]:
    """The largest come first, since a long list is cut short."""
    if path.suffix.lower() == ".npy":
        return [f"one array, of shape {_shape(open_npy(path).shape)}"]
    try:
        variables = open_variables(path, options, stack)
    except InputError:
        if not is_table(path):
            raise
        variables = open_variables(path, options, stack, is_stimulus=True)  # which alone may have several bare columns
    shapes = variables.contents()
    if isinstance(variables, Columns):
        columns = some([name or "(unnamed)" for name in shapes], 40)
        return [f"{counted(len(variables.table), 'row')}, under the columns {columns}"]
    if variables.is_table:
        return [f"{counted(next(iter(shapes.values()))[0], 'row')} of numbers, with no header"]
    names = sorted(shapes, key=lambda name: -math.prod(shapes[name]))
    return [f"{name}: {_shape(shapes[name])}" for name in names]


def _shape(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape)) or "one value, text or struct"
