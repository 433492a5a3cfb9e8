"""The neurons of a recording and their spikes. Every use gets them here, from every format."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neuro.errors import some
from neuro.recordings.spikes import Unit
from neuro.rsa.labelled import as_label, in_order
from sim.tables import name_words
from sim.tables.columns import NUMBER
from whisker.errors import InputError
from whisker.readers import clocks
from whisker.readers.columns import SPIKE_COLUMNS, Columns
from whisker.readers.labels import Labels
from whisker.readers.selection import MAX_UNITS, ChosenUnits, columns_of_units, select_units
from whisker.readers.source import Source
from whisker.readers.variables import SAMPLE_ROWS, ColumnView, Variables, check_size, real_numbers
from whisker.readers.vocabulary import CHANNELS, NAMES, PROBES, group_in_name, is_among, unit_in_name

_HARMLESS = {"amplitude", "amplitudes", "amp", "amps", "frame", "note", "notes", "comment", "comments"}
"""Words in the names of columns that never tell one neuron or trial from another."""
_GROUPING = {"unit", "cluster", "cell", "neuron", "channel", "ch", "probe", "block"}
_ID_LISTS = (*NAMES["spike_units"], "cluster_ids", "neuron_ids", "cell_ids", "cids")
"""Names under which a file of arrays may list its units, in the order of the other lists that describe them."""


class SpikeTrials(NamedTuple):
    """The trials that a file's spikes say that they belong to.

    Attributes
    ----------
    columns
        What the list of spikes says of each trial. None if the trials are the columns of a cell array.
    restart
        The column within which the trials are numbered afresh, if there is one.
    """

    ids: list[str]
    columns: ColumnView | None
    restart: str | None = None


class _Trains(NamedTuple):
    """Every unit of a file. ``read`` gives one's spike times in the file's unit, and perhaps the trial of each."""

    ids: list[str]
    read: Callable[[int], tuple[np.ndarray, np.ndarray | None]]
    are_labelled: bool
    labels: Labels | None = None
    columns: Sequence[str] = ()
    trials: SpikeTrials | None = None
    are_places: bool = False


@dataclass(frozen=True, eq=False)
class Spikes:
    """The units that are kept, with their spike times in seconds.

    Attributes
    ----------
    total
        How many units the file has. The ``selection`` gives the places of these among them.
    trial_of_each
        For each unit, each spike's place in ``trials.ids``, if the spikes name their trials.
    """

    ids: list[str]
    trains: list[np.ndarray]
    selection: ChosenUnits
    total: int
    trials: SpikeTrials | None
    trial_of_each: list[np.ndarray]

    def units(self, source: Source) -> list[Unit]:
        """The units, if their times are on one clock."""
        if self.trials is not None:
            counted = np.array([is_trial(id_) for id_ in self.trials.ids])
            if clocks.trials_overlap(self.trains, self.trial_of_each, counted):
                source.options.refuse(
                    "clock",
                    "The times of different trials overlap, as if each counted from its own start. Add each trial's "
                    "start to them, so that they are on the clock of the stimulus. For trials and rankings, you may "
                    "instead ignore the variable with the onsets.",
                    "If they are on that clock already",
                )
        pairs = zip(self.ids, self.trains, strict=True)
        return [Unit(id_, train, source.observed.get(id_), source.invalid.get(id_)) for id_, train in pairs]


def is_trial(label: str) -> bool:
    """A blank or a negative number marks what lies between trials."""
    return not re.fullmatch(r"(-\d+)?", label)


def spike_times_name(variables: Variables) -> str | None:
    return variables.find("spike_times", usual=SPIKE_COLUMNS if variables.is_table else None)


def read_spikes(source: Source, assume_seconds: bool = False, trials: int | None = None, lone: str = "1") -> Spikes:
    """The spikes of a source.

    ``trials`` is how many it has, if that is known. ``lone`` is the name for the only neuron of a table with no ids.
    """
    variables = source.spikes
    with variables.reading():
        name = spike_times_name(variables)
        if name is None:
            raise InputError(
                f"It has no spike times, such as {'a column time_s' if variables.is_table else 'spike_times'}, among "
                f"{variables.listed()}. Name them with {source.options.naming('spike_times')}=NAME."
            )
        if variables[name].members is not None:
            trains = _of_group(variables, name)
        elif not variables.is_table and variables.load(name).dtype == object:
            trains = _of_cells(source, name, trials)
        else:
            trains = _of_list(source, name, lone if variables.is_table else "1")
        ids, places = _listed_order(variables, trains)
        columns = ColumnView(len(ids))
        if trains.labels is not None:
            columns.add(variables, trains.columns, np.append(trains.labels.a_row_of_each, -1)[places])
        selection = select_units(source, ids, columns_of_units(source, ids, columns))

        silent = np.empty(0), np.empty(0, int)
        read = [trains.read(place) if place >= 0 else silent for place in places[selection.kept].tolist()]
        if variables[name].members is not None and source.unit_columns is None:
            clocks.check_recorded_together(source, [times for times, _ in read], trains.ids)
        values = np.concatenate([times[:100] for times, _ in read])
        scale = clocks.seconds_per_unit(source, variables, name, values, True, assume_seconds)
        kept, seconds = [ids[place] for place in selection.kept], []
        for id_, (times, _) in zip(kept, read, strict=True):
            times = times.astype(np.float64, copy=False)
            seconds.append(times if scale == 1 else times * scale)
            if not np.isfinite(seconds[-1]).all():
                raise InputError(f"Unit {id_} has a spike time that is NaN or infinite.")
        of_each = [trial for _, trial in read if trial is not None] if trains.trials else []
        return Spikes(kept, seconds, selection, len(ids), trains.trials, of_each)


def neuron_names(variables: Variables) -> list[str]:
    """The file's own list of its neurons, if it has one."""
    name = None if variables.is_table else variables.find("neurons")
    return [] if name is None else variables.labels(name).tolist()


def unit_labels(source: Source, variables: Variables, names: Sequence[str]) -> Labels:
    """Each row's unit. Where the same id occurs on several probes, the probe becomes a part of it."""
    units = variables.ids(names)
    for probe in variables.vectors(len(units)) if source.options.reads("probes") else ():
        if is_among(probe, PROBES) and units.varies(variables.labels(probe)).any():
            units = variables.ids([probe]).joined(units)
            source.notes.append(
                f"Its units are numbered within each {probe!r}, so they are named {some(units.names, 2)}."
            )
    if len(units.names) > MAX_UNITS:
        raise InputError(f"{some(names)} names {len(units.names):,} units, and the limit is {MAX_UNITS:,}.")
    spellings: dict[str, str] = {}
    for name in units.names:
        other = spellings.setdefault(name.casefold(), name)
        if other != name:
            source.options.refuse(
                "case",
                f"The units {other!r} and {name!r} differ only in case. If they are one unit, spell it in one way.",
                "If they are two",
            )
    return units


def is_measurement(variables: Variables, name: str) -> bool:
    """Whether a column measures or counts its rows, so that it cannot put them into groups."""
    words = name_words(name)
    if words in ([], ["index"]) or (not _HARMLESS.isdisjoint(words) and _GROUPING.isdisjoint(words)):
        return True
    sample = variables.sample(name)
    if not all(re.fullmatch(NUMBER, label) or not label for label in sample.names):
        return False
    are_whole = all(label.removeprefix("-").isdecimal() or not label for label in sample.names)
    if not are_whole:
        return len(sample.names) > len(sample) / 2
    hardly_repeat = len(sample) >= 20 and len(sample.names) > 0.9 * len(sample)
    if len(sample.names) <= SAMPLE_ROWS // 2 and not hardly_repeat:
        return False
    if unit_in_name(name) is not None:
        return True
    # The ids of thousands of units hardly repeat in a sample, but they must in several times as many rows.
    first = variables.load(name).ravel()[: 4 * MAX_UNITS]
    distinct = Labels.of(first).names if first.dtype == object else np.unique(first)
    return len(distinct) > len(first) / 2


def _listed_order(variables: Variables, trains: _Trains) -> tuple[list[str], np.ndarray]:
    """The neurons, and the place of each among the trains, or -1 if it never fires.

    They come in the order of the file's own list of neurons, which its flags and data filters follow.
    """
    names = neuron_names(variables) or _listed_ids(variables, trains)
    if not names:
        return trains.ids, np.arange(len(trains.ids))
    if len(set(names)) < len(names):
        raise InputError(
            f"Two neurons have the same name among {some(names)}. If that list gives the unit of each spike, name it "
            f"with {variables.options.naming('spike_units')}=NAME."
        )
    keys = _keys_in_spikes(trains, names)
    if keys is not None:
        places = {id_: place for place, id_ in enumerate(trains.ids)}
        return names, np.array([places.get(key, -1) for key in keys], int)
    if len(names) == len(trains.ids) and not (trains.are_labelled and set(trains.ids) & set(names)):
        return names, np.arange(len(names))
    raise InputError(f"It lists the neurons {some(names)}, but its spikes are those of {some(trains.ids)}.")


def _keys_in_spikes(trains: _Trains, names: list[str]) -> list[str] | None:
    """What the spikes call each of the listed neurons: its name or, under a title such as ``unit_index``, its place."""
    if not trains.are_labelled:
        return None
    places = [str(place) for place in range(len(names))]
    if trains.are_places and "0" in trains.ids and set(trains.ids) <= set(places):
        return places
    return names if set(trains.ids) <= set(names) else None


def _listed_ids(variables: Variables, trains: _Trains) -> list[str]:
    """A list of the units' ids, such as ``cluster_id`` beside ``spike_clusters``, if there is one."""
    if variables.is_table or not trains.are_labelled or not variables.options.reads("lists of ids"):
        return []
    options, sizes_of_others = variables.options, (0, 1, len(trains.labels or ()))
    for name in variables.unused():
        if not is_among(name, _ID_LISTS) or not variables[name].is_vector or variables[name].size in sizes_of_others:
            continue
        ids = variables.labels(name).tolist()
        if len(set(ids)) == len(ids) and _keys_in_spikes(trains, ids) is not None:
            variables.use(name)
            return ids
        options.refuse(
            name,
            f"{name!r} lists the units {some(ids)}, but its spikes are those of {some(trains.ids)}. List each of these "
            "once, so that what the file says of a unit goes to the right one.",
            "If its lists follow the spikes' ids in rising order",
        )
    return []


def _one_list(values: object, name: str) -> np.ndarray:
    times = np.asarray(values)
    if times.dtype == object or sum(size > 1 for size in times.shape) > 1:
        raise InputError(
            f"{name!r} holds spike times of shape {times.shape}, which could be read in several ways. Give a plain "
            "list of times for each unit."
        )
    return real_numbers(times, name).ravel() if times.size else np.empty(0)


def _of_group(variables: Variables, name: str) -> _Trains:
    """A group or struct with a list for each unit, under the unit's id."""
    if variables[name].size != 1:
        raise InputError(f"{name!r} is an array of structs. Save a cell array with the spike times of each unit.")
    members = variables.members(name).item()
    keys = in_order(members)
    check_size(repr(name), [sum(member.size for member in members.values())], 8)
    units = {member.unit for member in members.values()} - {None}
    if len(units) > 1:
        raise InputError(f"The lists in {name!r} are in different units: {some(sorted(map(str, units)))}.")
    if units and variables[name].unit is None:
        variables.restate(name, unit=units.pop())

    def read(place: int) -> tuple[np.ndarray, None]:
        return _one_list(members[keys[place]].load(f"{name}/{keys[place]}"), name), None

    return _Trains([as_label(key) for key in keys], read, True)


def _of_cells(source: Source, name: str, trials: int | None) -> _Trains:
    """A MATLAB cell array with a cell for each unit, or for each unit and trial."""
    cells = source.spikes.load(name)
    if source.spikes[name].is_vector or not cells.size:
        trains = [_one_list(cell, name) for cell in cells.flat]
        clocks.check_recorded_together(source, trains)
        return _Trains(_from_one(len(trains)), lambda place: (trains[place], None), False)
    if cells.ndim != 2 or cells.shape.count(trials) != 1:
        raise InputError(
            f"{name!r} is a cell array of shape {cells.shape}, and it is not clear which axis counts the units. Give "
            "one cell for each unit, with all its spikes on the clock of the stimulus."
        )
    by_unit = cells if cells.shape[1] == trials else cells.T

    def read(place: int) -> tuple[np.ndarray, np.ndarray]:
        parts = [_one_list(cell, name) for cell in by_unit[place]]
        return np.concatenate(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])

    return _Trains(_from_one(len(by_unit)), read, False, trials=SpikeTrials(_from_one(by_unit.shape[1]), None))


def _from_one(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def _of_list(source: Source, name: str, lone: str) -> _Trains:
    """One list of all the spikes, with other lists or columns that describe each spike."""
    variables = source.spikes
    if isinstance(variables, Columns):
        variables.refuse_summaries()
    times = _one_list(variables.numbers(name, missing=False), name)
    id_names = variables.find_all("spike_units", len(times)) or variables.candidates(
        "spike_units", None, NAMES["spike_units"][:3]
    )
    for each in id_names:
        if variables[each].size != len(times):
            raise InputError(
                f"It has {len(times):,} spike times, but {each!r} gives units for {variables[each].size:,}."
            )
    if id_names:
        units = unit_labels(source, variables, id_names).in_order()
    else:
        units = Labels(np.zeros(len(times), np.int8), [lone])
    trials, restart, label_names = _trial_labels(source, len(times))
    variables.use(*label_names)
    of_units, of_trials = _describing_columns(source, units, trials, id_names)
    if not id_names and trials is None:
        clocks.check_one_train(source, times)

    read = units.divided(times, trials).__getitem__
    are_places = len(id_names) == 1 and name_words(id_names[0])[-1:] == ["index"]
    trains = _Trains(units.names, read, bool(id_names), units, of_units, are_places=are_places)
    if trials is None:
        return trains
    columns = ColumnView(len(trials.names)).add(variables, [*label_names, *of_trials], trials.a_row_of_each)
    return trains._replace(trials=SpikeTrials(trials.names, columns, restart))


def _trial_labels(source: Source, count: int) -> tuple[Labels | None, str | None, list[str]]:
    """Each spike's trial, the column within which trials are numbered afresh, and the columns that name the trial."""
    variables = source.spikes
    names = variables.of_size("trial", count)
    if not names:
        return None, None, []
    trials = variables.labels(names[0]) if len(names) == 1 else variables.ids(names)
    given = [variables.lookup(each) for each in source.options.named("label")]
    of_spikes = [name for name in given if name is not None and variables[name].size == count]
    for label in of_spikes if given else variables.candidates("label", count)[:1]:
        stimuli = variables.labels(label).without_case()
        several = trials.varies(stimuli) & [is_trial(id_) for id_ in trials.names]
        if several.any() and several.sum() < len(several) / 2:
            trial = int(several.argmax())
            shown = [stimuli.names[code] for code in np.unique(stimuli.codes[trials.codes == trial])]
            raise InputError(
                f"The spikes of trial {trials.names[trial]} disagree on its {label!r}: {some(shown)}. Spell each label "
                "in one way. If they are different trials, give "
                f"'{source.options.naming('trial')}=[{label},{names[0]}]'."
            )
        if several.any():
            return stimuli.joined(trials).in_order(), label, [*names, label]
        names = [*names, label]
    return trials.in_order(), None, names


def _describing_columns(
    source: Source, units: Labels, trials: Labels | None, id_names: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The other columns that describe units, and those that describe trials. Any that could split either is refused."""
    variables, options = source.spikes, source.options
    asked_for = [*map(str, options.where or ()), *map(str, options.units or ())]
    of_units, of_trials = [], []
    for name in variables.vectors(len(units)):
        is_template = bool(id_names) and is_among(name, ("spike_templates", "template"))
        if is_template or (not is_among(name, (*asked_for, *PROBES, *CHANNELS)) and is_measurement(variables, name)):
            continue
        labels = variables.labels(name)
        if group_in_name(name) and len(labels.names) > 1:
            options.refuse(
                name,
                f"Its {name!r} has several values: {some(labels.names)}. Spike sorters number units afresh in each "
                "session, so give each session a file of its own.",
                "If the same neurons were recorded throughout",
            )
        is_of_units = not units.varies(labels).any()
        is_place = is_among(name, (*PROBES, *CHANNELS))
        is_of_trials = trials is not None and not is_place and not trials.varies(labels.without_case()).any()
        if is_of_units:
            of_units.append(name)
        if is_of_trials:
            of_trials.append(name)
        if not is_of_units and not is_of_trials:
            trial_names = [] if trials is None else variables.find_all("trial")
            options.refuse(name, splitting_advice(source, name, labels, id_names, trial_names))
    return of_units, of_trials


def splitting_advice(
    source: Source, name: str, labels: Labels, id_names: Sequence[str], trial_names: Sequence[str]
) -> str:
    """Why a column that is not used might matter, and the options that would use it."""
    options = source.options
    of_neurons = f"'{options.naming('spike_units')}=[{','.join([name, *id_names])}]'"
    of_trials = f"'{options.naming('trial')}=[{','.join([name, *trial_names])}]'"
    return (
        f"{name!r} is not used, and its values ({some(in_order(labels.names), 4)}) divide what would be read as one "
        f"neuron. If it tells neurons apart, give {of_neurons}. If it tells trials apart, give {of_trials}."
    )
