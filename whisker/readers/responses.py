"""From the variables of a file to each animal's responses or RDM."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neuro.errors import InputError, some
from neuro.recordings.sessions import OVERRUN, Session, check_clock, usable_trials
from neuro.recordings.spikes import ResponseWindow, Unit
from neuro.rsa.compare import square
from neuro.rsa.labelled import LabelledRDM, as_label, in_order
from neuro.rsa.moments import defined_mean
from neuro.rsa.responses import Responses
from whisker.readers.files import ANIMAL, RESPONSE, find, reading, stimulus_name
from whisker.readers.variables import SPIKES, is_struct, labels_in, numbers_in, onset_name, read_arrays, units_in

RDM = ("rdm", "rdms", "distances", "dissimilarities")


@dataclass(frozen=True)
class Reading:
    """How to read recordings.

    Attributes
    ----------
    window
        Where to count spikes. Files of responses or RDMs need none.
    label, onset
        The variable or column with the stimulus labels, and with their onsets in seconds, if their names are unusual.
    where
        Keep the rows of a table, or the trials of an NWB file, that have these values: ``{"outcome": "correct"}``.
    rows
        ``"trials"`` or ``"units"``: what the rows are, in a table whose first column has no name to tell.
    notes
        Filled with what was left out, and why.
    """

    window: ResponseWindow | None = None
    label: str | None = None
    onset: str | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    rows: str | None = None
    notes: list[str] = field(default_factory=list)


class Part(NamedTuple):
    """What one file holds of one animal. A file need not name the animal."""

    animal: str | None
    data: Responses | LabelledRDM


def read_binary(path: Path, how: Reading) -> list[Part]:
    """The recordings in an NPZ, MATLAB or NWB file."""
    if path.suffix.lower() == ".nwb":
        from whisker.readers.nwb import read_nwb

        session = read_nwb(path)
        with reading(path, "an NWB file"):
            return [Part(session.animal, _from_session(session, how, path.name))]
    if how.where:
        raise InputError(
            f"{path}: only tables and NWB files have columns by which analysis.ranking.where= can choose trials."
        )
    variables = read_arrays(path)
    with reading(path, "recordings"):
        return list(from_variables(variables, how))


def from_variables(variables: Mapping[str, Any], how: Reading) -> Iterator[Part]:
    """Recordings from named arrays: ``stimulus``, perhaps ``animal``, and ``responses``, ``rdm`` or ``spike_times``."""
    structs = [name for name, value in variables.items() if is_struct(value)]
    arrays = [name for name in variables if name not in structs]
    responses, rdm, spikes = (find(arrays, usual) for usual in (RESPONSE, RDM, SPIKES))
    if not (responses or rdm or spikes):
        if len(structs) != 1:
            raise InputError(
                f"It has no 'responses', 'rdm' or 'spike_times'. It has {some(variables, 12) or 'nothing'}."
            )
        yield from _from_structs(variables[structs[0]], {name: variables[name] for name in arrays}, how)
        return
    labels = labels_in(variables, stimulus_name(arrays, how.label))
    animals: Sequence[str | None] = labels_in(variables, name) if (name := find(arrays, ANIMAL)) else [None]
    if responses:
        yield from by_animal(numbers_in(variables, responses), labels, animals)
    elif rdm:
        yield from _rdms(numbers_in(variables, rdm), labels, animals)
    elif spikes:
        onsets = numbers_in(variables, onset_name(arrays, how.onset)).ravel()
        if len(onsets) != len(labels) or len(set(animals)) > 1:
            raise InputError(
                f"Spike times need one animal, and an onset for each label. There are {len(set(animals))} animals, "
                f"{len(onsets)} onsets and {len(labels)} labels."
            )
        yield Part(animals[0], _counted(units_in(variables, spikes), onsets, labels, how))


def by_animal(values: np.ndarray, labels: Sequence[str], animals: Sequence[str | None]) -> Iterator[Part]:
    """Split (trials, units), with an animal for each trial, or (repeats, stimuli, units), with one for each unit."""
    axis = 0
    if values.ndim == 3 and values.shape[1] == len(labels):
        values, labels, axis = values.reshape(-1, values.shape[2]), list(labels) * len(values), 1
    elif values.ndim == 2 and len(values) != len(labels) == values.shape[1]:
        values = values.T
    if values.ndim != 2 or len(values) != len(labels):
        raise InputError(
            f"Responses of shape {values.shape} do not fit {len(labels)} labels. They must be (trials, units) with a "
            "label for each trial, or (repeats, stimuli, units) with one for each stimulus."
        )
    if len(animals) not in (1, values.shape[axis]):
        raise InputError(f"There are {len(animals)} animal names for {values.shape[axis]} {('trials', 'units')[axis]}.")
    for animal in dict.fromkeys(animals):
        own = np.resize([each == animal for each in animals], values.shape[axis])
        block = values.compress(own, axis)
        shown = labels if axis else list(itertools.compress(labels, own))
        present = ~np.isnan(block)
        if not present.any():
            raise InputError(f"Every response{f' of {animal}' if animal else ''} is missing.")
        trials = present.any(axis=1)
        yield Part(animal, Responses(block[trials][:, present.any(axis=0)], tuple(itertools.compress(shown, trials))))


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
    if len(clashes := np.argwhere(np.abs(given - given.T) > 1e-4 * size)):
        i, j = clashes[0]
        raise InputError(
            f"The distance of {labels[i]!r} and {labels[j]!r} is both {given[i, j]:g} and {given[j, i]:g}."
        )
    return LabelledRDM(defined_mean(np.array([given, given.T]), axis=0), tuple(labels))


def joined(animal: str, parts: Sequence[Responses | LabelledRDM]) -> Responses | LabelledRDM:
    """One animal's sessions together: their units side by side, missing in each other's trials, or their mean RDM."""
    if len(parts) == 1:
        return parts[0]
    if len(rdms := [part for part in parts if isinstance(part, LabelledRDM)]) == len(parts):
        labels = in_order(label for rdm in rdms for label in rdm.labels)
        return LabelledRDM(defined_mean(np.array([rdm.on(labels) for rdm in rdms]), axis=0), labels)
    if rdms:
        raise InputError(f"Animal {animal} has both responses and an RDM. Give one or the other.")
    blocks = [part.values for part in parts if isinstance(part, Responses)]
    values = np.full(np.sum([block.shape for block in blocks], axis=0), np.nan)
    row = column = 0
    for block in blocks:
        values[row : row + len(block), column : column + block.shape[1]] = block
        row, column = row + len(block), column + block.shape[1]
    return Responses(values, tuple(label for part in parts for label in part.labels))


def _from_structs(structs: np.ndarray, shared: Mapping[str, Any], how: Reading) -> Iterator[Part]:
    """A vector of structs has one for each animal; a matrix has a row of sessions for each, as in the RSA toolbox."""
    rows = structs.reshape(-1, 1) if 1 in structs.shape else structs
    for number, sessions in enumerate(rows, 1):
        name = sessions[0].get("name") or (str(number) if len(rows) > 1 else None)
        for record in sessions:
            yield from (Part(animal or name, data) for animal, data in from_variables({**shared, **record}, how))


def _rdms(values: np.ndarray, labels: Sequence[str], animals: Sequence[str | None]) -> Iterator[Part]:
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
    return (Part(animal, symmetric(matrix, labels)) for animal, matrix in zip(itertools.cycle(animals), stack))


def _stacked_last(values: np.ndarray) -> bool:
    """With as many animals as stimuli, only the zero diagonals tell which axis counts the animals."""
    return values.ndim == 3 and len(set(values.shape)) == 1 and not (np.abs(values.diagonal()) > 1e-9).any()


def _counted(units: Sequence[Unit], onsets: np.ndarray, labels: Sequence[str], how: Reading) -> Responses:
    if how.window is None:
        raise InputError("It holds spike times, so a response window is needed.")
    return Responses(check_clock(units, onsets, how.window), tuple(labels))


def _from_session(session: Session, how: Reading, source: str) -> Responses:
    trials = session.trials
    if not trials:
        raise InputError("It has no trials table.")
    labels = np.array([as_label(label) for label in trials[stimulus_name(list(trials), how.label)]])
    onsets = numbers_in(trials, onset_name(list(trials), how.onset))
    start, stop, latency = astuple(how.window) if how.window else (0.0, 0.0, 0.0)
    unfit = {
        "have no label or onset": np.isin(labels, ("", "nan")) | np.isnan(onsets),
        f"end before the window does, at {stop:g} s": onsets + stop > trials["stop_time"] + OVERRUN,
        "overlap invalid times": session.overlaps_invalid(onsets + latency + start, onsets + latency + stop),
    }
    for column, value in how.where.items():
        if column not in trials:
            raise InputError(f"Its trials have no column {column!r}. They have {some(trials, 12)}.")
        unfit[f"do not have {column}={value}"] = session.lacking(column, value)
    kept, notes = usable_trials(unfit, "See window= and analysis.ranking.where=.")
    how.notes.extend(f"{source}: {note}" for note in notes)
    return _counted(session.units, onsets[kept], labels[kept].tolist(), how)
