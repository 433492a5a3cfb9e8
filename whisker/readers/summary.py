"""Saying what Vibrissa reads in a recording, without fitting or ranking anything. It needs no PyTorch."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from neuro.recordings.spikes import ResponseWindow
from whisker.errors import InputError
from whisker.readers.animals import read_animals
from whisker.readers.experiments import find_experiments, read_experiments
from whisker.readers.folders import SUFFIXES, find_recordings
from whisker.readers.nwb import groups_under
from whisker.readers.opening import open_source, open_variables
from whisker.readers.options import ReadOptions, checked
from whisker.readers.responses import RankingOptions
from whisker.readers.source import how_many
from whisker.readers.trials import read_session
from whisker.readers.units import read_spikes
from whisker.readers.variables import reading

MOST_LISTED = 60
_TRIAL_SECONDS, _WINDOW_SECONDS = 1.0, 0.2
"""How long a trial and its response window are taken to be, since no simulated stimuli are at hand to tell."""


def describe_recording(path: str | Path, *, spikes: str | Path | None = None, **options: Any) -> str:
    """What each use reads in a file or folder of recordings, or why it cannot.

    Parameters
    ----------
    path, spikes, **options
        As for `read_recording`, with ``rows`` as for a ranking. ``names`` also takes ``label`` and ``onset``.

    Returns
    -------
    str
        Lines of text. If no use can read the recording, they list what is inside it and the options to give.
    """
    path, rows = Path(path).expanduser(), options.pop("rows", None)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    how = checked(ReadOptions(**options))
    spike_list = None if spikes is None else Path(spikes).expanduser()
    uses: dict[str, Callable[[], list[str]]] = {
        "To fit a stimulus (whisker-train dataset.path=)": partial(_as_experiments, path, spike_list, how),
        "To fit simulated trials (whisker-train dataset.spikes=)": partial(_as_sessions, spike_list or path, how),
        f"To rank models (whisker-evaluate recordings=, here with window=[0,{_WINDOW_SECONDS}])": partial(
            _as_animals, spike_list or path, how, rows
        ),
    }
    read, refused = {}, {}
    for use, describe in uses.items():
        try:
            read[use] = describe()
        except InputError as error:
            refused[use] = [str(error)]
    lines = [line for use, own in read.items() for line in _section(f"{use}, it reads:", own)]
    if not read:
        with suppress(InputError):
            lines += _section("Its spikes:", _as_spikes(spike_list or path, how))
        with suppress(InputError):
            lines += _section(f"{path} holds:", list(_contents(path)))
    lines += [line for use, own in refused.items() for line in _section(f"{use}, it cannot be read yet:", own)]
    return "\n".join(lines)


def _section(title: str, lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - MOST_LISTED:,} more"] if len(lines) > MOST_LISTED else []
    return [title, *(f"  {line}" for line in [*lines[:MOST_LISTED], *more])]


def _as_experiments(path: Path, spikes: Path | None, options: ReadOptions) -> list[str]:
    lines: list[str] = []
    for files in find_experiments(path, spikes, (), options):
        (experiment,) = read_experiments([files], options, lines)
        lines += (f"{experiment.name}: {note}" for note in experiment.notes)
    return lines


def _as_sessions(path: Path, options: ReadOptions) -> list[str]:
    lines = []
    for files in find_recordings([path], options):
        with open_source(files, options) as source:
            session = read_session(source, _TRIAL_SECONDS)
            if session.ids is None and session.labels is None:
                raise InputError("Its trials have neither a 'trial' with their ids nor a 'stimulus' with their labels.")
            size = how_many(len(session.onsets), "trial")
            if session.labels is not None:
                size += f" of {len(set(session.labels)):,} stimuli"
            rates = _mean_rates([unit.spikes for unit in session.units])
            if "counted from each trial's onset" in source.clock:
                rates = np.array([len(unit.spikes) for unit in session.units]) / len(session.onsets) / _TRIAL_SECONDS
            lines.append(source.summary(size, rates, "spikes/s"))
    return lines


def _as_animals(path: Path, options: ReadOptions, rows: str | None) -> list[str]:
    window = ResponseWindow(0, _WINDOW_SECONDS)
    found = read_animals(path, RankingOptions(**asdict(options), window=window, duration=_TRIAL_SECONDS, rows=rows))
    return [*found.summaries, *found.notes]


def _as_spikes(path: Path, options: ReadOptions) -> list[str]:
    """The units alone, for a file that lacks a stimulus and trials."""
    lines = []
    for files in find_recordings([path], options):
        with open_source(files, options, with_trials=False) as source:
            trains = read_spikes(source, assume_seconds=True).trains
            lines.append(source.summary(how_many(sum(map(len, trains)), "spike"), _mean_rates(trains), "spikes/s"))
    return lines


def _mean_rates(trains: list[np.ndarray]) -> np.ndarray:
    """Over the time from the first spike of any unit to the last."""
    ends = [end for train in trains if len(train) for end in (train.min(), train.max())]
    span = float(np.ptp(ends)) if ends else 0.0
    return np.array([len(train) / span if span else np.nan for train in trains])


def _contents(path: Path) -> Iterator[str]:
    """The names and shapes of what a file holds, or the files of a folder."""
    if path.is_dir():
        yield from (each.name for each in sorted(path.iterdir()) if each.name[0] != ".")
    elif path.suffix.lower() == ".nwb":
        with reading(path, "an NWB file"), h5py.File(path, "r") as file:
            groups = {"units": file["units"]} if "units" in file else {}
            groups |= groups_under(file, "intervals", "stimulus/presentation", "acquisition", "processing")
            for name, node in groups.items():
                if "id" in node:
                    yield f"{name}: {how_many(len(node['id']), 'row')} of {', '.join(node)}"
                elif "data" in node:
                    yield f"{name}: a series of shape {node['data'].shape}"
    elif path.suffix.lower() in (*SUFFIXES, ".npy"):
        with ExitStack() as stack, reading(path):
            for name, shape in open_variables(path, ReadOptions(), stack).contents().items():
                yield f"{name or '(unnamed)'}: {shape or 'one value or struct'}"
    else:
        raise InputError(f"{path} is of an unknown kind.")
