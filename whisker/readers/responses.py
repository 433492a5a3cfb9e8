"""From the variables of a file to each animal's responses or RDM."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from neuro.recordings.sessions import OVERRUN, usable_trials
from neuro.recordings.spikes import ResponseWindow, overlaps
from neuro.rsa.compare import square
from neuro.rsa.labelled import LabelledRDM, in_order
from neuro.rsa.moments import defined_mean
from neuro.rsa.responses import Responses
from whisker.errors import InputError
from whisker.readers.labels import Labels
from whisker.readers.options import ReadOptions
from whisker.readers.selection import columns_of_units, refuse_flags, refuse_unused_animals, select_units, unwanted_rows
from whisker.readers.source import Source
from whisker.readers.trials import read_session
from whisker.readers.units import neuron_names
from whisker.readers.variables import ColumnView, Variables, check_size

_ROLES: tuple[str, ...] = ("responses", "rdm", "spike_times")


@dataclass(frozen=True)
class RankingOptions(ReadOptions):
    """How to read recordings for a ranking.

    Attributes
    ----------
    window
        Where to count spikes. Files of responses or RDMs need none.
    duration
        Of a stimulus, in seconds. By default it ends with the window.
    rows
        ``"trials"`` or ``"units"``: what the rows are, in a table whose first column has no name to tell.
    """

    PREFIX: ClassVar[str] = "analysis.ranking."

    window: ResponseWindow | None = None
    duration: float | None = None
    rows: str | None = None


class AnimalData(NamedTuple):
    """What one file holds of one animal. A file need not name the animal."""

    animal: str | None
    data: Responses | LabelledRDM


def parts_of_variables(source: Source, options: RankingOptions) -> Iterator[AnimalData]:
    """From ``stimulus``, perhaps ``animal``, and one of ``responses``, ``rdm`` and ``spike_times``."""
    variables = source.spikes
    role = _what_it_holds(variables)
    if role is None:
        yield from _of_structs(source, options)
        return
    if role == "spike_times":
        yield part_of_session(source, options)
        return
    values = variables.numbers(variables.require(role)).astype(np.float64, copy=False)
    labels = variables.ids(label_names(variables)).tolist()
    animal = variables.find("animal")
    animals: Sequence[str | None] = variables.ids([animal]).tolist() if animal else [None]
    refuse_unused_animals(source)
    if role == "responses":
        yield from _of_responses(source, values, labels, animals)
    elif options.where or options.units:
        raise InputError(f"It holds RDMs, so {options.PREFIX}where and {options.PREFIX}units have nothing to choose.")
    else:
        yield from _rdms(values, labels, animals)
    refuse_flags(source)


def label_names(variables: Variables) -> list[str]:
    """The variables or columns that label the stimuli."""
    names = variables.find_all("label")
    if not names:
        raise _no_labels(variables)
    return names


def part_of_session(source: Source, options: RankingOptions) -> AnimalData:
    """Each unit's rate in the window of each trial."""
    window = options.window
    if window is None:
        raise InputError("It holds spike times, so a response window is needed.")
    session = read_session(source, (options.duration or window.stop) + window.latency)
    if session.labels is None:
        raise _no_labels(source.trials or source.spikes)
    refuse_flags(source)
    labels, onsets = np.array(session.labels, str), session.onsets
    starts, stops = onsets + window.latency + window.start, onsets + window.latency + window.stop
    unfit = {
        "have no label or onset": (labels == "") | np.isnan(onsets),
        f"end before the window does, at {window.stop:g} s": onsets + window.stop > session.stops + OVERRUN,
        "overlap invalid times": overlaps(session.invalid, starts, stops),
        **session.unwanted,
    }
    kept, notes = usable_trials(unfit, f"See window= and {options.PREFIX}where=.")
    source.notes += notes
    check_size("The responses", (len(kept), len(session.units)), 8)
    rates = window.rates(session.units, onsets[kept])
    if not np.nansum(rates):
        raise InputError("No spike of an observed unit falls in the window of a trial. They must be on one clock.")
    return AnimalData(session.animal, Responses(rates, tuple(labels[kept].tolist())))


def _no_labels(variables: Variables) -> InputError:
    return InputError(
        "There is no 'stimulus' to label the stimuli, which are never matched by position. It has "
        f"{variables.listed()}. Say which holds the labels with {variables.options.naming('label')}=NAME."
    )


def _what_it_holds(variables: Variables) -> str | None:
    """The first of `_ROLES` that the user names or, failing that, that the file has."""
    roles = [role for role in _ROLES if variables.options.named(role)] or _ROLES
    if roles is _ROLES and variables.has("spike_times"):
        # One number for each unit, such as its firing rate, only describes the spikes.
        rates = variables.candidates("responses")
        if rates and all(variables[name].is_vector for name in rates):
            roles = _ROLES[1:]
    for role in filter(variables.has, roles):
        is_struct = variables[variables.require(role)].members is not None
        if role == "spike_times" or not is_struct:
            return role
    return None


def _of_responses(
    source: Source, values: np.ndarray, labels: list[str], animals: Sequence[str | None]
) -> Iterator[AnimalData]:
    """From (trials, units) with an animal for each trial, or (repeats, stimuli, units) with one for each unit."""
    variables, has_repeats = source.spikes, values.ndim == 3 and values.shape[1] == len(labels)
    if values.ndim == 2 and len(values) != len(labels) == values.shape[1]:
        values = values.T
    if not has_repeats and (values.ndim != 2 or len(values) != len(labels)):
        raise InputError(
            f"Responses of shape {values.shape} do not fit {len(labels)} labels. They must be (trials, units) with a "
            "label for each trial, or (repeats, stimuli, units) with one for each stimulus."
        )
    count, what = (values.shape[2], "units") if has_repeats else (len(labels), "trials")
    if len(animals) not in (1, count):
        raise InputError(f"There are {len(animals)} animal names for {count} {what}.")

    for name in variables.candidates("spike_units", len(labels)) if values.shape[-1] != len(labels) else ():
        source.options.refuse(
            name,
            f"{name!r} gives a unit for each row of the responses, so those rows are not trials. Save the responses as "
            "(trials, units), or as a table with the columns stimulus, unit and response.",
        )
    columns = ColumnView(len(labels)).add(variables, [*label_names(variables), *variables.vectors(len(labels))])
    unwanted = unwanted_rows(columns, source) or {"": np.zeros(len(labels), bool)}
    trials, notes = usable_trials(unwanted, f"See {source.options.PREFIX}where=.")
    source.notes += notes
    names = neuron_names(variables)
    ids = names if len(names) == values.shape[-1] else [str(number + 1) for number in range(values.shape[-1])]
    units = select_units(source, ids, columns_of_units(source, ids)).kept
    if len(trials) < len(labels) or len(units) < len(ids):
        values, labels = values[..., trials, :][..., units], [labels[trial] for trial in trials]
        animals = [animals[place] for place in (units if has_repeats else trials)] if len(animals) > 1 else animals
    if has_repeats:
        return by_animal(values.reshape(-1, values.shape[2]), labels * len(values), animals, axis=1)
    return by_animal(values, labels, animals)


def by_animal(
    values: np.ndarray, labels: Sequence[str], animals: Sequence[str | None], axis: int = 0
) -> Iterator[AnimalData]:
    """Divide (trials, units) among the animals that are given for each row or, with ``axis`` 1, for each column."""
    for animal in dict.fromkeys(animals):
        own = np.resize([each == animal for each in animals], values.shape[axis])
        block = values.compress(own, axis)
        shown = labels if axis else list(itertools.compress(labels, own))
        present = ~np.isnan(block)
        if not present.any():
            raise InputError(f"Every response{f' of {animal}' if animal else ''} is missing.")
        trials = present.any(axis=1)
        yield AnimalData(
            animal, Responses(block[trials][:, present.any(axis=0)], tuple(itertools.compress(shown, trials)))
        )


def symmetric(matrix: np.ndarray, labels: Sequence[str]) -> LabelledRDM:
    """An RDM from a matrix of which one triangle, or both, is filled in."""
    given = LabelledRDM(matrix, tuple(labels)).matrix
    if np.isinf(given).any():
        raise InputError("An RDM has infinite entries. Mark undefined distances with NaN.")
    size = np.abs(np.nan_to_num(given)).max()
    if (np.abs(given.diagonal()) > 1e-4 * size).any():
        raise InputError("An RDM's diagonal must be zero. If these are correlations r, save 1 − r instead.")
    for side in given, given.T:
        if not np.nan_to_num(np.tril(side, -1)).any():
            return LabelledRDM(np.triu(side) + np.triu(side, 1).T, tuple(labels))
    clashes = np.argwhere(np.abs(given - given.T) > 1e-4 * size)
    if len(clashes):
        i, j = clashes[0]
        raise InputError(
            f"The distance of {labels[i]!r} and {labels[j]!r} is both {given[i, j]:g} and {given[j, i]:g}."
        )
    return LabelledRDM(defined_mean(np.array([given, given.T]), axis=0), tuple(labels))


def joined(animal: str, parts: Sequence[Responses | LabelledRDM]) -> Responses | LabelledRDM:
    """One animal's sessions together: their units side by side, missing in each other's trials, or their mean RDM."""
    if len(parts) == 1:
        return parts[0]
    rdms = [part for part in parts if isinstance(part, LabelledRDM)]
    if len(rdms) == len(parts):
        labels = in_order(label for rdm in rdms for label in rdm.labels)
        return LabelledRDM(defined_mean(np.array([rdm.on(labels) for rdm in rdms]), axis=0), labels)
    if rdms:
        raise InputError(f"Animal {animal} has both responses and an RDM. Give one or the other.")
    blocks = [part.values for part in parts if isinstance(part, Responses)]
    shape = np.sum([block.shape for block in blocks], axis=0).tolist()
    check_size(f"The responses of {animal}", shape, 8)
    values = np.full(shape, np.nan)
    row = column = 0
    for block in blocks:
        values[row : row + len(block), column : column + block.shape[1]] = block
        row, column = row + len(block), column + block.shape[1]
    return Responses(values, tuple(label for part in parts for label in part.labels))


def _of_structs(source: Source, options: RankingOptions) -> Iterator[AnimalData]:
    """A vector of structs has one for each animal; a matrix has a row of sessions for each, as in the RSA toolbox.

    Several single structs, or HDF5 groups, are an animal each.
    """
    variables = source.spikes
    firsts = {name: variables.members(name).flat[:1] for name in variables}
    structs = [
        name
        for name, first in firsts.items()
        if len(first) and _what_it_holds(Variables("", first[0], variables.options))
    ]
    if not structs:
        raise InputError(
            f"It has no 'responses', 'rdm' or 'spike_times'. It has {variables.listed()}. Name one of them, as with "
            f"{options.naming('responses')}=NAME."
        )
    for struct in structs:
        records = variables.members(struct)
        rows = records if records.ndim == 2 and 1 not in records.shape else records.reshape(-1, 1)
        if len(structs) > 1 and len(rows) > 1:
            raise InputError(f"Several structs hold recordings: {', '.join(structs)}. Ignore all but one.")
        for number, sessions in enumerate(rows, 1):
            named = Labels.of(sessions[0]["name"].load("name")).names if "name" in sessions[0] else []
            unnamed = None
            if len(structs) > 1:
                unnamed = struct
            elif len(rows) > 1:
                unnamed = str(number)
            for members in sessions:
                record = source.of_record(variables.record(struct, members))
                record.spikes.use("name")
                for animal, data in parts_of_variables(record, options):
                    yield AnimalData(animal or "".join(named) or unnamed, data)
                source.absorb(record)


def _rdms(values: np.ndarray, labels: Sequence[str], animals: Sequence[str | None]) -> Iterator[AnimalData]:
    count, pairs = len(labels), len(labels) * (len(labels) - 1) // 2
    if values.shape[-2:] == (count, count) and values.ndim <= 3 and not _stacked_last(values):
        stack = values.reshape(-1, count, count)
    elif values.ndim == 3 and values.shape[:2] == (count, count):
        stack = np.moveaxis(values, 2, 0)
    elif 0 < values.ndim <= 2 and pairs in (values.shape[-1], values.size):
        stack = np.array([square(vector) for vector in values.reshape(-1, pairs)])
    else:
        raise InputError(f"RDMs of shape {values.shape} do not fit {count} labels.")
    if list(animals) == [None] and len(stack) > 1:
        animals = [str(number) for number in range(1, len(stack) + 1)]
    if len(animals) not in (1, len(stack)):
        raise InputError(f"There are {len(animals)} animal names for {len(stack)} RDMs.")
    return (AnimalData(animal, symmetric(matrix, labels)) for animal, matrix in zip(itertools.cycle(animals), stack))


def _stacked_last(values: np.ndarray) -> bool:
    """With as many animals as stimuli, only the zero diagonals tell which axis counts the animals."""
    return values.ndim == 3 and len(set(values.shape)) == 1 and not (np.abs(values.diagonal()) > 1e-9).any()
