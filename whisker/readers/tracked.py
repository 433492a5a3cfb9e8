"""Tracked whiskers and the spikes that were recorded with them, on one clock."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neuro.errors import some
from neuro.recordings.sessions import usable_trials
from neuro.recordings.spikes import Unit
from sim.tracking.options import TrackingOptions
from sim.tracking.reading import read_tracking
from sim.tracking.saved import BETWEEN_BOUTS_S, SavedSeries, SavedTracking, SavedWhisker, as_tracking
from sim.tracking.traces import Tracking
from whisker.checks import pairs
from whisker.errors import InputError
from whisker.readers import clocks
from whisker.readers.folders import RecordingFiles
from whisker.readers.opening import open_source
from whisker.readers.options import ReadOptions, checked
from whisker.readers.selection import refuse_flags
from whisker.readers.source import Source
from whisker.readers.struct_trials import each_trial, struct_arrays, struct_of_trials
from whisker.readers.trials import invalid_times, read_session
from whisker.readers.units import read_spikes
from whisker.wording import counted

PREFIX = ReadOptions.PREFIX


@dataclass(frozen=True, eq=False)
class TrackedSession:
    """One session.

    Attributes
    ----------
    tracking
        It is cleaned.
    spans
        ``(trial, start|stop)`` in frames. Without trials, these are the stretches that were filmed.
    multi, invalid
        ``(unit,)``: which are multi-units, and ``(interval, start|stop)`` that the file marks as unusable.
    summary
        What was read, in a few sentences.
    """

    name: str
    tracking: Tracking
    spans: np.ndarray
    units: list[Unit]
    multi: np.ndarray
    invalid: np.ndarray
    notes: list[str]
    summary: str


def spike_options(settings: Mapping[str, Any]) -> ReadOptions:
    """Those of the options of ``dataset=session`` or ``dataset=trials`` that say how to read the spikes."""
    own = {each.name for each in fields(ReadOptions)} - {"frame_rate"}  # that is the camera's
    names = pairs(f"{PREFIX}names", settings.get("names"), "{spike_times:st}")
    names |= {role: settings.get(role) for role in ("label", "onset")}
    given: dict[str, Any] = {name: settings[name] for name in own if settings.get(name) is not None}
    given["names"] = names
    return checked(ReadOptions(**given))


def read_tracked_session(
    path: Path, files: RecordingFiles, tracking_options: TrackingOptions, options: ReadOptions
) -> TrackedSession:
    """The tracking in ``path``, with the spikes in ``files``, which may be the same file."""
    if tracking_options.bout is not None:
        raise InputError(
            f"Bouts have no clock in common with the spikes, so leave {PREFIX}bout off. If each is an element of an "
            f"array of structs that also holds its spikes, give {PREFIX}intervals=NAME."
        )
    with open_source(files, options, needs_trials=False) as source:
        struct = _chosen_struct(source) if path == files.spikes else None
        if struct is not None:
            tracking, units = _of_records(source, struct, tracking_options)
        else:
            tracking = read_tracking(path, tracking_options, prefix=PREFIX)
        tracking = tracking.cleaned()
        spans = np.array([(each.start, each.stop) for each in tracking.stretches()])
        invalid = np.empty((0, 2))
        if struct is None:
            units, spans, invalid = _on_one_clock(source, tracking, spans)
        refuse_flags(source)

        starts, stops = tracking.times[spans[:, 0]], tracking.times[spans[:, 1] - 1] + 1 / tracking.frame_rate
        seconds = float((stops - starts).sum())
        rates = np.array([np.nansum(unit.counts(starts, stops)) for unit in units]) / seconds
        size = f"{seconds:,.4g} s of {some(tracking.whiskers, 12)} in {counted(len(spans), 'trial')}"
        source.read += tracking.notes
        is_read = partial(_is_mentioned, tracking.notes)
        source.unused = [name for name in source.unused if not is_read(name)]
        source.spikes.use(*filter(is_read, source.spikes.unused()))
        summary = source.summary(size, rates, "spikes/s")
    return TrackedSession(files.name, tracking, spans, units, np.array(source.multi), invalid, source.notes, summary)


def _is_mentioned(notes: tuple[str, ...], name: str) -> bool:
    """Whether the reader of tracking says that it took this variable or series."""
    as_a_word = re.compile(rf"(?<!\w){re.escape(name.rpartition('/')[2])}(?!\w)")
    return any(as_a_word.search(note) for note in notes if note.startswith(("Angles", "Curvatures", "Touches")))


def _on_one_clock(source: Source, tracking: Tracking, filmed: np.ndarray) -> tuple[list[Unit], np.ndarray, np.ndarray]:
    """The units, the frames of the trials that were filmed, and the invalid times."""
    table, times = source.trials, tracking.times
    if table is None or not (table.has("onset") or source.options.named("onset")):
        if source.options.where:
            raise InputError(f"{PREFIX}where chooses among trials, and it has no trials with onsets.")
        units = read_spikes(source, assume_seconds=True).units(source)
        clocks.check_same_clock(source, units, times[0], times[-1], "tracking runs")
        return units, filmed, invalid_times(source)

    with table.reading():
        count = table[table.require("onset")].size
    session = read_session(source, (times[-1] - times[0]) / max(count, 1))
    clocks.check_same_clock(source, session.units, times[0], times[-1], "tracking runs")
    order = np.argsort(session.onsets)
    stops = session.stops.copy()  # a trial ends, at the latest, when the next begins
    stops[order[:-1]] = np.fmin(stops[order[:-1]], session.onsets[order[1:]])
    frames = np.searchsorted(times, np.column_stack([session.onsets, stops]) - 1e-9)
    unfit = {"have no onset": np.isnan(session.onsets), "were not filmed": frames[:, 1] <= frames[:, 0]}
    advice = f"The tracking runs from {times[0]:g} to {times[-1]:g} s, and must be on the clock of the trials."
    kept, left_out = usable_trials(unfit | dict(session.unwanted), advice)
    source.notes += left_out
    spans = []
    for trial in order[np.isin(order, kept)]:
        parts = filmed.clip(*frames[trial])
        spans.append(parts[parts[:, 1] > parts[:, 0]])
    return session.units, np.concatenate(spans), session.invalid


def _chosen_struct(source: Source) -> str | None:
    """The array of structs whose elements are the trials, if the user names one."""
    variables = source.spikes
    if Path(variables.path).suffix.lower() != ".mat":
        return None
    structs, chosen = struct_arrays(variables), struct_of_trials(variables)
    if structs and chosen is None and not variables.has("spike_times") and not source.options.named("spike_times"):
        raise InputError(
            f"{structs[0]!r} is an array of {variables[structs[0]].size} structs. If each is a trial with its own "
            f"angles and spikes, give {PREFIX}intervals={structs[0]}. It has {variables.listed()}."
        )
    return chosen


def _of_records(source: Source, struct: str, options: TrackingOptions) -> tuple[Tracking, list[Unit]]:
    """Each element of the struct has one whisker, and a clock of its own. They are laid end to end."""
    if options.angle_variable is None or (options.time_variable is None and options.frame_rate is None):
        raise InputError(
            f"Name the fields of {struct!r} with {PREFIX}angle_variable=NAME and {PREFIX}time_variable=NAME. In place "
            f"of times, {PREFIX}frame_rate= puts each trial's first frame at 0. It has {source.spikes.listed()}."
        )
    named = {kind: getattr(options, f"{kind}_variable") for kind in ("angle", "curvature", "touch", "time")}
    named = {kind: str(name).removeprefix(f"{struct}/") for kind, name in named.items() if name is not None}
    columns: dict[str, list[np.ndarray]] = {kind: [] for kind in ("time", *named)}
    trains: dict[str, list[np.ndarray]] = {}
    start = 0.0
    for title, record in each_trial(source, source.spikes, struct):
        traces = _traces(record, named, options.frame_rate, title)
        times, units = traces["time"], read_spikes(record, assume_seconds=True).units(record)
        clocks.check_same_clock(record, units, times[0], times[-1], f"frames of {title} run")
        if trains and list(trains) != [unit.id for unit in units]:
            raise InputError(f"{title} has other neurons than {struct}(1): {some(u.id for u in units)}.")
        shift, margin = start - times[0], BETWEEN_BOUTS_S / 2
        for unit in units:
            is_near = (times[0] - margin < unit.spikes) & (unit.spikes < times[-1] + margin)
            trains.setdefault(unit.id, []).append(unit.spikes[is_near] + shift)
        for kind, values in (traces | {"time": times + shift}).items():
            columns[kind].append(values)
        start = times[-1] + shift + BETWEEN_BOUTS_S
        source.notes += [f"In {title}: {note}" for note in record.notes]

    series = {kind: SavedSeries(name, partial(np.concatenate, columns[kind])) for kind, name in named.items()}
    whisker = SavedWhisker(named["angle"], series["angle"], series.get("curvature"), series.get("touch"))
    saved = SavedTracking("an array of structs", [whisker], np.concatenate(columns["time"]))
    units = [Unit(name, np.concatenate(parts)) for name, parts in trains.items()]
    return as_tracking(saved, Path(source.spikes.path), options, PREFIX), units


def _traces(record: Source, named: Mapping[str, str], frame_rate: float | None, title: str) -> dict[str, np.ndarray]:
    """One element's ``(frame,)`` values of each kind, with its times in s."""
    variables, traces = record.spikes, {}
    for kind, given in named.items():
        name = variables.resolve(given, f"{PREFIX}{kind}_variable")
        variables.use(name)
        if not variables[name].is_vector or variables[name].size < 2:
            raise InputError(f"{name!r} of {title} must have one value for each frame, not {variables[name].shape}.")
        traces[kind] = (
            clocks.read_times(record, variables, name) if kind == "time" else variables.numbers(name)
        ).ravel()
    if frame_rate is not None:
        traces.setdefault("time", np.arange(len(traces["angle"])) / frame_rate)
    if len({len(values) for values in traces.values()}) > 1:
        raise InputError(f"{some(named.values())} of {title} differ in length.")
    return traces
