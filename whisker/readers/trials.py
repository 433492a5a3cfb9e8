"""The trials of a recording with its spikes, as one session. Fits to trials and rankings both get it here."""

from dataclasses import replace
from functools import reduce

import numpy as np

from neuro.errors import some
from neuro.recordings.sessions import Session
from neuro.recordings.spikes import Unit
from whisker.errors import InputError
from whisker.readers import clocks
from whisker.readers.labels import Labels
from whisker.readers.selection import unwanted_rows
from whisker.readers.source import Source
from whisker.readers.trial_covariates import of_each_trial
from whisker.readers.units import Spikes, SpikeTrials, read_spikes
from whisker.readers.variables import ColumnView, Variables
from whisker.readers.vocabulary import NAMES, find_name, is_among, is_stimulus_onset


def read_session(source: Source, duration: float, by_id: bool = False) -> Session:
    """The session of a source whose trials last ``duration`` seconds, including any latency.

    Either its trials have onsets on the clock of the spikes, or each spike names its trial and is timed from the start
    of that. ``by_id`` says that the trials' ids will be matched with others, so that they must not repeat.
    """
    table = source.trials
    if table is not None and (table.has("onset") or source.options.named("onset")):
        return _on_one_clock(source, table, duration)
    return _from_trial_starts(source, duration, by_id)


def invalid_times(source: Source) -> np.ndarray:
    """``(interval, start|stop)``: the times that are unusable for every unit."""
    name = source.trials.find("invalid_times") if source.trials else None
    if source.trials is None or name is None:
        return np.empty((0, 2))
    if source.trials[name].size and source.trials[name].shape[-1:] != (2,):
        raise InputError(f"{name!r} needs a row with a start and a stop for each, not {source.trials[name].shape}.")
    return clocks.read_times(source, source.trials, name, assume_seconds=True).reshape(-1, 2)


def _on_one_clock(source: Source, table: Variables, duration: float) -> Session:
    with table.reading():
        onset = table.require("onset")
        if not table[onset].is_vector:
            raise InputError(
                f"{onset!r} must be a list with the time of each trial, not of shape {table[onset].shape}."
            )
        onsets = clocks.read_times(source, table, onset, assume_seconds=True).ravel()
        _refuse_other_onsets(source, table, onset)
        stop = table.find("stop_time", len(onsets))
        stops = np.full(len(onsets), np.inf) if stop is None else clocks.read_times(source, table, stop, True).ravel()
        if (stops < onsets).all() and len(onsets):
            raise InputError(f"Every trial's {stop!r} comes before its {onset!r}. They must be on one clock.")
        columns = ColumnView(len(onsets)).add(table, [onset, *table.vectors(len(onsets))])
        ids, labels = _ids_and_labels(table, len(onsets))
        covariates = of_each_trial(columns, source)
        unwanted, invalid = unwanted_rows(columns, source), invalid_times(source)
    spikes = read_spikes(source, assume_seconds=True, trials=len(onsets))
    units = spikes.units(source)
    known = onsets[np.isfinite(onsets)]
    if len(known):
        clocks.check_same_clock(source, units, known.min(), known.max() + duration, "trials run")
        clocks.check_in_seconds(source, units, known, duration)
    onsets = np.where(np.isfinite(onsets), onsets, np.nan)
    multi = spikes.selection.multi
    return Session(_animal(source), units, multi, onsets, stops, ids, labels, unwanted, invalid, covariates)


def _refuse_other_onsets(source: Source, table: Variables, onset: str) -> None:
    """A trial may start long before its stimulus, so ``start_time`` is no default if the file also times that."""
    options = source.options
    if options.named("onset") or not is_among(onset, NAMES["start_time"], timed=True):
        return
    for name in filter(is_stimulus_onset, table.vectors(table[onset].size)):
        if table.holds_numbers(name) and not np.array_equal(table.load(name), table.load(onset)):
            options.refuse(
                name,
                f"Both {onset!r} and {name!r} could be each trial's time 0 on the clock of the spikes. Say which, with "
                f"{options.naming('onset')}={name} or {options.naming('onset')}={onset}.",
            )


def _ids_and_labels(table: Variables, count: int) -> tuple[list[str] | None, list[str] | None]:
    """Each trial's id and stimulus, if the table has them."""
    found = []
    for role in "trial", "label":
        names = table.of_size(role, count)
        if not names and role == "label" and table.options.named(role):
            names = table.find_all(role)
        nearly = [name for name in table.candidates(role) if count / 2 < table[name].size < 2 * count]
        for name in names or [name for name in nearly if table[name].is_vector]:
            if table[name].size != count:
                raise InputError(f"It has {count:,} trials, but {name!r} has {table[name].size:,} values.")
        if not names and role == "trial":
            names = table.candidates(role, count, ["id"])
            table.use(*names)
        found.append(reduce(Labels.joined, map(table.labels, names)).tolist() if names else None)
    return found[0], found[1]


def _animal(source: Source) -> str | None:
    for variables in source.parts:
        name = variables.find("animal") if source.animal is None and variables.has("animal") else None
        if name is not None:
            animals = variables.labels(name).names
            if len(animals) > 1:
                raise InputError(f"Spike times need a file for each animal, but {name!r} has {some(animals)}.")
            return next(filter(None, animals), None)
    return source.animal


def _from_trial_starts(source: Source, duration: float, by_id: bool) -> Session:
    """The trials are laid end to end on one clock, and spikes outside their trials are left out."""
    table, options = source.trials, source.options
    sizes = [table[name].size for role in ("label", "trial") for name in table.candidates(role)] if table else []
    spikes = read_spikes(source, assume_seconds=True, trials=next(iter(sizes), None), lone=source.name)
    if spikes.trials is None:
        raise InputError(
            "It has spikes but no trials. It needs a column 'trial', and times that count from each trial's onset; or "
            f"each trial's 'onset' on the clock of the spikes. Name those with {options.naming('onset')}=NAME, or give "
            f"a table of them with {options.PREFIX}intervals=FILE. It has {(table or source.spikes).listed()}."
        )
    if by_id and spikes.trials.restart:
        raise InputError(
            f"Its trial numbers repeat for each {spikes.trials.restart!r}, so one number stands for trials of several "
            f"stimuli. Number the trials as in the table of simulated trials, or give {options.PREFIX}match=stimulus."
        )
    listed = _listed_labels(source, spikes.trials, by_id)
    if listed:
        ids, places = _listed_trials(source.spikes, spikes.trials, listed[0])
        columns = ColumnView(len(ids)).add(source.spikes, source.spikes.vectors(len(ids)))
        labels: list[str] | None = reduce(Labels.joined, map(source.spikes.labels, listed)).tolist()
        source.spikes.use(*listed)
    elif spikes.trials.columns is not None and (table is None or table is source.spikes):
        if "" in spikes.trials.ids:
            raise source.spikes.error(
                _first_blank(source.spikes), source.spikes.require("trial"), "every row needs one"
            )
        columns, places = spikes.trials.columns, np.arange(len(spikes.trials.ids))
        ids, labels = spikes.trials.ids, _labels_in(columns, source)
    else:
        assert table is not None
        with table.reading():
            count = len(spikes.trials.ids) if table is source.spikes else table[next(iter(table))].size
            columns = ColumnView(count).add(table, table.vectors(count))
            ids, labels = _ids_and_labels(table, count)  # type: ignore[assignment]
            places = _places_in_table(spikes.trials, ids, count)
    onsets = np.arange(columns.count) * np.ceil(duration + 1)
    units = _end_to_end(source, spikes, onsets[places], duration)
    stops, unwanted = np.full(len(onsets), np.inf), unwanted_rows(columns, source)
    multi, covariates = spikes.selection.multi, of_each_trial(columns, source)
    return Session(_animal(source), units, multi, onsets, stops, ids, labels, unwanted, covariates=covariates)


def _listed_labels(source: Source, trials: SpikeTrials, by_id: bool) -> list[str]:
    """The variables with a label for each trial, in a file of arrays whose spikes give only their trials."""
    variables, given = source.spikes, source.options.named("label")
    if trials.columns is None or source.trials is not variables:
        return []
    if any(is_among(name, given or NAMES["label"]) for name in trials.columns):
        return []
    if given:
        names = [variables.resolve(name, source.options.naming("label")) for name in given]
    else:
        has_frames = variables.has("frame_rate") or variables.has("frame_times")
        vectors = [name for name in variables.unused() if variables[name].is_vector]
        vectors = [name for name in vectors if not (has_frames and is_among(name, NAMES["stimulus"]))]
        names = list(filter(None, [find_name(vectors, NAMES["label"])]))
    sizes = {variables[name].size for name in names}
    if len(sizes) > 1:
        raise InputError(f"{some(names)} must each have one label for each trial, but differ in length.")
    # Trials that are matched by their ids need no labels, and a shorter list may only name the stimuli.
    return [] if by_id and not given and min(sizes, default=0) < len(trials.ids) else names


def _listed_trials(variables: Variables, trials: SpikeTrials, label: str) -> tuple[list[str], np.ndarray]:
    """The id of each trial that has a label, and the place among them of each trial that the spikes name."""
    count = variables[label].size
    own = variables.candidates("trial", count)[:1]
    variables.use(*own)
    if own:
        choices = [variables.labels(own[0]).tolist()]
    elif len(trials.ids) == count and all(map(str.isdecimal, trials.ids)):
        choices = [trials.ids]
    else:
        choices = [[str(first + number) for number in range(count)] for first in (0, 1)]
    fitting = [ids for ids in choices if set(trials.ids) <= set(ids)]
    if len(fitting) != 1:
        raise InputError(
            f"{label!r} has {count:,} labels, and it is not clear which goes with each of the spikes' "
            f"{len(trials.ids):,} trials ({some(trials.ids)}). Save the trial of each label as 'trial_id'."
        )
    return fitting[0], _places_in_table(trials, fitting[0], count)


def _first_blank(variables: Variables) -> int:
    trials = variables.labels(variables.require("trial"))
    return int(np.argmax(trials.where(not name for name in trials.names)))


def _labels_in(columns: ColumnView, source: Source) -> list[str] | None:
    given = source.options.named("label")
    names = [find_name(columns, [name]) for name in given] or [find_name(columns, NAMES["label"])]
    if given and not all(names):
        raise InputError(
            f"Its trials have no {some(given)}, which {source.options.naming('label')} asks for. They have "
            f"{some(columns, 12)}."
        )
    return reduce(Labels.joined, (columns.labels(str(name)) for name in names)).tolist() if all(names) else None


def _places_in_table(trials: SpikeTrials, ids: list[str] | None, count: int) -> np.ndarray:
    """The row of a table of trials for each trial that the spikes name."""
    if trials.columns is None and len(trials.ids) == count:
        return np.arange(count)
    rows = {id_: row for row, id_ in enumerate(ids or ())}
    unknown = [id_ for id_ in trials.ids if id_ not in rows]
    if unknown or len(rows) < count:
        raise InputError(
            "It has no onsets, so it needs a column 'trial' that lists each of the spikes' trials once. "
            f"It lacks {some(unknown) or 'none, but repeats some'}."
        )
    return np.array([rows[id_] for id_ in trials.ids])


def _end_to_end(source: Source, spikes: Spikes, onsets: np.ndarray, duration: float) -> list[Unit]:
    trains, total, last = [], 0, -np.inf
    for times, trial in zip(spikes.trains, spikes.trial_of_each, strict=True):
        is_inside = (times >= 0) & (times < duration)
        shifted = times + onsets.take(trial)
        trains.append(shifted if is_inside.all() else shifted[is_inside])
        total, last = total + len(times), max(last, times.max(initial=-np.inf))
    inside = sum(map(len, trains))
    late = sum(np.count_nonzero(times > 6 * duration) for times in spikes.trains) if inside < total / 6 else 0
    if inside < total / 20 or late > total / 4 or (total >= 50 and last < duration / 100):
        first = min(times.min(initial=np.inf) for times in spikes.trains)
        source.options.refuse(
            "clock",
            f"Its times run from {first:g} to {last:g} s, but a trial lasts {duration:g} s. They must count from each "
            "trial's onset, in the unit that their column's name gives.",
            "If they do",
        )
    if inside < total:
        source.notes.append(f"{total - inside:,} of {total:,} spikes lie outside their trial, and are left out.")
    source.clock.append("counted from each trial's onset")
    return replace(spikes, trains=trains, trials=None).units(source)
