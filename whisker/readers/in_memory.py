"""The opener of a recording that is in memory: a dict of arrays, pandas tables and pynapple objects.

Neither library is imported. Whoever has one of their objects has imported it already.
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from neuro.arrays import masked_to_nan
from whisker.errors import InputError
from whisker.readers.options import ReadOptions
from whisker.readers.source import Source
from whisker.readers.variables import Variable, Variables, held
from whisker.readers.vocabulary import NAMES, is_among

NAME = "recording"
_WHERE = "The recording in memory"


def open_mapping(given: Mapping[str, Any], options: ReadOptions) -> Source:
    """The keys are the names that a file's variables would have. A table of trials goes under ``trials``."""
    if _is_pynapple(given, "TsGroup"):
        raise InputError('A TsGroup holds only spikes. Give a dict such as {"stimulus": frames, "spikes": group}.')
    given = {str(name): value for name, value in given.items()}
    trials = given.pop("trials") if _is_table(given.get("trials")) else None
    for name, value in given.items():
        is_nested = isinstance(value, list | tuple) and len(value) > 0 and np.ndim(value[0]) > 0
        if is_nested and is_among(name, options.named("spike_times") or NAMES["spike_times"], timed=True):
            given[name] = dict(enumerate(value, 1))  # a list of spike times for each neuron
    variables = Variables(_WHERE, {name: _variable(value) for name, value in given.items()}, options)
    source = Source(NAME, options, variables, variables, variables)

    spikes = given.get(variables.find("spike_times") or "") if variables.has("spike_times") else None
    if _is_pynapple(spikes, "TsGroup"):
        _read_group(spikes, source)
    stimulus = given.get(variables.find("stimulus") or "")
    if _is_pynapple(stimulus, "Tsd", "TsdFrame", "TsdTensor"):
        variables.supply("frame_times", _onsets(stimulus), "s")
        source.is_one_clock = _is_pynapple(spikes, "TsGroup", "Ts")
        for name, value in given.items():
            if _is_pynapple(value, "Tsd", "TsdFrame", "TsdTensor") and not options.hides(name):
                _check_same_frames(name, value, stimulus, options)
    if trials is not None and not options.hides("trials"):
        source.trials = Variables(_WHERE, _trial_columns(trials), options)
    return source


def _is_pynapple(value: Any, *classes: str) -> bool:
    pynapple = sys.modules.get("pynapple")
    return pynapple is not None and isinstance(value, tuple(getattr(pynapple, name) for name in classes))


def _is_table(value: Any) -> bool:
    return _is_pynapple(value, "IntervalSet") or isinstance(value, Mapping) or hasattr(value, "columns")


def _variable(value: Any) -> Variable:
    if _is_pynapple(value, "TsGroup"):
        return held({id_: np.asarray(train.t) for id_, train in value.items()}, "s")
    if _is_pynapple(value, "Ts"):
        return held(np.asarray(value.t), "s")
    if _is_pynapple(value, "IntervalSet"):
        return held(np.asarray(value.values), "s")
    if _is_pynapple(value, "Tsd", "TsdFrame", "TsdTensor"):
        return held(np.asarray(value.values))
    if isinstance(value, Mapping):
        return held({name: _variable(each) for name, each in value.items()})
    if np.ma.is_masked(value) and value.dtype.kind not in "biuf":
        return held(value.filled(""))
    return held(np.asarray(masked_to_nan(value)))


def _onsets(series: Any) -> np.ndarray:
    """A frame begins at its timestamp. But pynapple stamps the bins that it makes at their centres."""
    times = np.asarray(series.t)
    if len(times) < 2:
        return times
    half = np.median(np.diff(times)) / 2
    is_centred = np.isclose(times[0] - series.time_support.start[0], half, rtol=1e-4)
    return times - half if is_centred else times


def _check_same_frames(name: str, series: Any, stimulus: Any, options: ReadOptions) -> None:
    if len(series) != len(stimulus) or not np.allclose(_onsets(series), _onsets(stimulus), rtol=0, atol=1e-6):
        options.refuse(name, f"{name!r} is not sampled at the times of the stimulus. Use its method interpolate.")


def _read_group(spikes: Any, source: Source) -> None:
    """A TsGroup's metadata describe its units, and its time support says when they were recorded."""
    ids = [str(id_) for id_ in spikes]
    columns = {name: held(np.asarray(spikes.get_info(name))) for name in spikes.metadata_columns}
    source.unit_columns = Variables(_WHERE, columns, source.options)
    source.unit_columns.supply("id", np.array(ids, str))
    support = np.asarray(spikes.time_support.values)
    # Unless it is given one, pynapple takes the span from the first spike to the last, which says nothing.
    ends = [train.t[[0, -1]] for train in spikes.values() if len(train)]
    if not np.isin(support, ends).all():
        source.observed = dict.fromkeys(ids, support)


def _trial_columns(trials: Any) -> dict[str, Variable]:
    if not _is_pynapple(trials, "IntervalSet"):
        return {str(name): _variable(trials[name]) for name in trials}
    columns = {name: held(np.asarray(trials.get_info(name))) for name in trials.metadata_columns}
    # Where two intervals touch, pynapple ends the first a microsecond early.
    starts, stops = np.asarray(trials.start), np.array(trials.end)
    touches = np.flatnonzero(np.isclose(starts[1:] - stops[:-1], 1e-6, rtol=0, atol=1e-8))
    stops[touches] = starts[touches + 1]
    return columns | {"start_time": held(starts, "s"), "stop_time": held(stops, "s")}
