"""The unit of a file's times, and the checks that its spikes are on the clock of its stimuli.

A wrong clock gives a result and no error, so what cannot be right is refused. ``ignore=[clock]`` lifts the checks.
"""

import re
from collections.abc import Sequence

import numpy as np

from neuro.errors import some
from neuro.recordings.spikes import Unit
from sim.tables import name_words
from whisker.errors import InputError
from whisker.readers.source import Source
from whisker.readers.variables import Variables
from whisker.readers.vocabulary import SECONDS, TIME_UNITS, known_unit, unit_in_name
from whisker.wording import counted

_TRIAL_NAME = re.compile(r"(trial|repeat|repetition|rep|sweep|block|epoch|segment)[\W_]*\d", re.IGNORECASE)
_SUMMARISED = {
    "spike_times": "spike times",
    "frame_times": "frame times",
    "response_times": "response times",
    "onset": "onsets",
}


def read_times(source: Source, variables: Variables, name: str, assume_seconds: bool = False) -> np.ndarray:
    """A variable's times, in seconds."""
    values = variables.numbers(name).astype(np.float64, copy=False)
    return values * seconds_per_unit(source, variables, name, values, assume_seconds=assume_seconds)


def seconds_per_unit(
    source: Source,
    variables: Variables,
    name: str,
    values: np.ndarray,
    are_spikes: bool = False,
    assume_seconds: bool = False,
) -> float:
    """The length of the unit of a variable, given some of its ``values``.

    A unit in the variable's name or attributes comes first, and then the one that the file or the user gives for all
    times. If the user gives a sample rate, the spike times are sample numbers.
    """
    options = source.options

    def record(unit: str) -> None:
        what = _SUMMARISED.get(variables.role_of(name) or "")
        if what:
            source.clock.append(f"{what} {unit}")

    spelled = _own_unit(variables, name)
    unit = known_unit(spelled)
    some_values = values.ravel()[:1000]
    are_whole = bool((some_values[np.isfinite(some_values)] % 1 == 0).all())
    if unit not in TIME_UNITS and are_spikes and options.sample_rate is not None and are_whole:
        unit = "samples"
    if unit not in TIME_UNITS:
        spelled = spelled or _unit_of_file(variables)
        unit = options.reconcile("time_unit", known_unit(spelled) if known_unit(spelled) in TIME_UNITS else None)
        if are_spikes and options.sample_rate is not None and unit != "samples":
            raise InputError(f"{options.PREFIX}sample_rate is given, but its spike times are not whole sample numbers.")
    if unit == "samples":
        rate = _sample_rate(source, variables, name)
        record(f"in samples at {rate:,.10g} Hz")
        return 1 / rate
    if unit is not None:
        record(f"in {unit}")
        return SECONDS[unit]
    may_be_samples = are_spikes and are_whole and variables.has("sample_rate")
    if spelled is None and assume_seconds and not variables.is_table and not may_be_samples:
        record("taken to be in s")
        return 1.0
    problem = f"{spelled!r} is no unit of time" if spelled else "It does not state the unit of its times"
    raise InputError(f"{problem}. Give {options.PREFIX}time_unit=s, ms, us or samples.")


def _own_unit(variables: Variables, name: str) -> str | None:
    if unit_in_name(name) in TIME_UNITS:
        return unit_in_name(name)
    for beside in (f"{name}_unit", f"{name}_units", f"{name.removesuffix('s')}_unit"):
        found = variables.lookup(beside) if "/" not in name else None
        if found is not None and variables[found].size == 1 and variables.role_of(found) is None:
            variables.use(found)
            return variables.labels(found).names[0]
    return variables[name].unit


def _unit_of_file(variables: Variables) -> str | None:
    """Under ``time_unit``, or under any name such as ``units`` if it is one word that is a unit of time."""
    for name in variables.vectors(1) if not variables.has("time_unit") else ():
        if name_words(name)[-1:] in (["unit"], ["units"]) and known_unit(variables.labels(name).names[0]) in TIME_UNITS:
            variables.use(name)
            variables.supply("time_unit", variables.labels(name).names[0])
            break
    return variables.fact("time_unit")


def _sample_rate(source: Source, variables: Variables, name: str) -> float:
    in_file = variables[name].sample_rate or variables.fact("sample_rate")
    if in_file is None and variables is not source.spikes:  # frames or trials that were timed on the spikes' clock
        spikes = source.spikes.find("spike_times") if source.spikes.has("spike_times") else None
        in_file = source.spikes[spikes].sample_rate if spikes else None
    rate = source.options.reconcile("sample_rate", in_file)
    if rate is None:
        raise InputError(f"Its times are sample numbers. Give {source.options.PREFIX}sample_rate= in Hz.")
    if not (isinstance(rate, int | float) and 0 < rate < np.inf):
        raise InputError(f"The sample rate must be a positive number of hertz, not {rate!r}.")
    return rate


def check_same_clock(source: Source, units: Sequence[Unit], start: float, stop: float, what: str) -> None:
    """Refuse spikes that miss the stimuli, which run from ``start`` to ``stop``, or that are on another scale.

    Sample numbers taken for milliseconds are off by only a few tens. A format that promises one clock gets the
    benefit of the doubt, since its stimulus is often a small part of a long session.
    """
    trains = [unit.spikes for unit in units if len(unit.spikes)]
    total = sum(map(len, trains))
    if not total:
        return
    first, last = min(train[0] for train in trains), max(train[-1] for train in trains)
    factor = 100 if source.is_one_clock else 6
    inside = sum(np.searchsorted(train, stop, "right") - np.searchsorted(train, start) for train in trains)
    late = total - sum(np.searchsorted(train, factor * stop) for train in trains)
    misses = inside <= (0 if source.is_one_clock else total / 200)
    too_late = stop > 0 and total >= 20 and late > total / 4
    too_early = (total >= 50 and last < stop / factor) or (total >= 3 and last < stop / 500)
    if misses or too_late or too_early:
        _refuse_clock(
            source,
            f"The spikes run from {first:g} to {last:g} s, but the {what} from {start:g} to {stop:g} s. They must be "
            f"on one clock. Give their unit with {source.options.PREFIX}time_unit= or, if the spike times are sample "
            f"numbers, give {source.options.PREFIX}sample_rate= in Hz.",
        )


def check_in_seconds(source: Source, units: Sequence[Unit], onsets: np.ndarray, duration: float) -> None:
    """Refuse a session that is wholly in another unit, which shows only in how slow or fast everything is."""
    steps = np.diff(np.unique(onsets))
    if not len(steps) or (source.options.time_unit is not None and not source.is_one_clock):
        return
    step = float(np.median(steps))
    busiest = max((len(unit.spikes) / max(np.ptp(unit.spikes), step) for unit in units if len(unit.spikes)), default=0)
    is_slow = step > 100 * duration and step > 200
    is_quiet = step > 10 * duration and busiest < 0.1
    is_fast = step < duration / 10 and busiest > 400
    if is_slow or is_quiet or is_fast:
        advice = f"Give their true unit, as with {source.options.PREFIX}time_unit=ms."
        advice = "In this format, times must be in seconds." if source.is_one_clock else advice
        _refuse_clock(
            source,
            f"As its times are read, its trials are {step:g} s apart and its busiest unit fires {busiest:.2g} "
            f"spikes/s. {advice}",
        )


def check_one_train(source: Source, times: np.ndarray) -> None:
    """Refuse a list that rises and then begins again, as when neurons or repeats were joined end to end."""
    if len(times) < 20:
        return
    steps = np.diff(times.astype(np.float64))
    restarts = np.flatnonzero(steps < -float(np.ptp(times)) / 2)
    if len(restarts) and np.sum(steps < 0) < len(times) / 5 and 5 <= restarts[0] <= len(times) - 10:
        _refuse_clock(
            source,
            f"Its one list of spike times begins again {counted(len(restarts), 'time')}, as if several repeats or "
            "neurons had been joined end to end. Put repeats on one clock, and give each spike's neuron in "
            "'spike_units'.",
        )


def check_recorded_together(source: Source, trains: Sequence[np.ndarray], names: Sequence[str] = ()) -> None:
    """Refuse lists that follow each other in time, as those of one neuron's trials do, or that have trials' names."""
    spans = np.array([(train.min(), train.max()) for train in trains if len(train)])
    if len(names) > 1 and all(_TRIAL_NAME.search(name) for name in names):
        sign = f"are called {some(names, 3)}"
    elif len(spans) >= 5 and sum(map(len, trains)) >= 3 * len(spans) and (spans[1:, 0] > spans[:-1, 1]).all():
        sign = "follow each other in time"
    else:
        return
    source.options.refuse(
        "clock",
        f"Its {len(trains)} lists of spike times {sign}, as if each were a trial and not a neuron. Join each neuron's "
        "trials into one list.",
        "If each is a neuron",
    )


def trials_overlap(trains: Sequence[np.ndarray], trials: Sequence[np.ndarray], is_trial: np.ndarray) -> bool:
    """Whether most trials begin before the last is half over, as times from their starts do."""
    firsts, lasts = np.full(len(is_trial), np.inf), np.full(len(is_trial), -np.inf)
    for train, trial in zip(trains, trials, strict=True):
        np.minimum.at(firsts, trial, train)
        np.maximum.at(lasts, trial, train)
    present = np.flatnonzero(is_trial & np.isfinite(firsts))
    in_turn = present[np.argsort(firsts[present])]
    overlaps = firsts[in_turn[1:]] <= (firsts[in_turn[:-1]] + lasts[in_turn[:-1]]) / 2
    return bool(overlaps.sum() > len(overlaps) / 4)


def _refuse_clock(source: Source, problem: str) -> None:
    source.options.refuse("clock", problem, "If the times are right as they are")
