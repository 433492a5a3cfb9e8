"""The times that a file gives beside its frames: when the first was shown, and when trials began and ended."""

import numpy as np

from whisker.errors import InputError
from whisker.readers import clocks
from whisker.readers.source import Source
from whisker.readers.variables import Variables
from whisker.readers.vocabulary import is_among, is_end_name, is_stimulus_onset

_STARTS = ("start_time", "starting_time", "start", "onset", "t0", "t_start")
"""One value under such a name may be the start of the stimulus, of the recording or of a trial."""


def first_frame_time(source: Source) -> float:
    """When the first frame was shown, in seconds, for frames that would otherwise begin at time 0."""
    options = source.options
    if not options.reads("first frame time"):
        return 0.0
    files = [part for part in source.parts if part in (source.stimulus, source.spikes) and not part.is_table]
    for variables in files:
        if variables.has("first_frame_time"):
            return _one_time(source, variables, variables.require("first_frame_time"))
    if options.named("first_frame_time"):
        source.spikes.require("first_frame_time")  # no file has it, so this refuses it

    for variables in files:
        for name in variables.vectors(1):
            if _may_be_start(variables, name) and variables.load(name).item() != 0:
                options.refuse(
                    name,
                    f"{name!r} is {variables.load(name).item():g} and is not used, so the frames would begin at "
                    "time 0. If it is the time of the first frame on the clock of the spikes, give "
                    f"{options.naming('first_frame_time')}={name}.",
                    "If the frames do begin at 0",
                )
    return 0.0


def _may_be_start(variables: Variables, name: str) -> bool:
    is_of_a_trial = is_among(name, variables.options.named("start_time"))
    is_start = is_stimulus_onset(name) or is_among(name, _STARTS, timed=True)
    return is_start and not is_of_a_trial and variables.holds_numbers(name)


def _one_time(source: Source, variables: Variables, name: str) -> float:
    with variables.reading():
        values = variables.numbers(name).ravel()
        if len(values) != 1 or not np.isfinite(values[0]):
            raise InputError(f"{name!r} must be one number, the time of the first frame.")
        return 0.0 if values[0] == 0 else float(clocks.read_times(source, variables, name).item())


def trial_edges(source: Source, frames: int) -> tuple[str, str] | None:
    """The variables of ``source.trials`` with each trial's start and stop, if it has both."""
    table, options = source.trials, source.options
    if table is None:
        return None
    with table.reading():
        starts = _named(table, "start_time") or table.candidates("start_time") or table.candidates("onset")
        size = table[starts[0]].size if starts else None
        stops = _named(table, "stop_time") or table.candidates("stop_time", size)
        stops = stops or table.candidates("stop_time", usual=["stop_time"])
        if starts and stops:
            return (starts[0], stops[0]) if table[stops[0]].size != frames else None
        for name in filter(is_end_name, table.unused() if table.is_table else ()):
            options.refuse(
                name,
                f"{name!r} seems to say when trials end, and is not used. Name their times with "
                f"{options.naming('start_time')}=NAME and {options.naming('stop_time')}=NAME. It has {table.listed()}.",
            )
    return None


def _named(table: Variables, role: str) -> list[str]:
    return table.find_all(role) if table.options.named(role) else []
