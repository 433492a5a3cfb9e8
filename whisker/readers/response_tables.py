"""Recordings from CSV and TSV files: responses, with a row for each response, trial or unit, and RDMs."""

import math
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, takewhile
from pathlib import Path

import numpy as np

from neuro.errors import InputError, some
from neuro.rsa.crossnobis import repeat_numbers
from neuro.rsa.labelled import LabelledRDM, as_label, as_labels, in_order
from sim.tables import SUMMARIES, InputTable, read_table
from whisker.readers.files import ANIMAL, RESPONSE, STIMULUS, TRIAL, UNIT, find, plain_name, reading, stimulus_name
from whisker.readers.responses import Part, Reading, by_animal, symmetric

REPEAT = (*TRIAL, "repeat", "repetition")
SESSION = ("session", "session_id", "day")
DISTANCE = ("distance", "dissimilarity")
PAIR = (("stimulus_a", "stimulus_1", "first"), ("stimulus_b", "stimulus_2", "second"))
_NOT_UNITS = (
    *(*REPEAT, *SESSION, *ANIMAL, *SUMMARIES, "", "index", "id", "block", "run", "date", "time", "onset", "start_time"),
    *("stop_time", "outcome", "correct", "choice", "class", "category", "note", "notes"),
)
_ROW_NUMBERS = re.compile(r"unnamed: ?\d+(\.\d+)?|\.\.\.\d+|level_\d+", re.IGNORECASE)  # as pandas and readr head them


def read_recording_table(path: Path, how: Reading) -> list[Part]:
    table = read_table(path, (), others=True)
    with reading(path, "a table of responses"):
        return list(_parts(_selected(table, how), how))


def _selected(table: InputTable, how: Reading) -> InputTable:
    """The rows that ``how.where`` keeps, without the columns that chose them."""
    for name, value in how.where.items():
        if (column := find(table.cells, [name])) is None:
            raise InputError(f"It has no column {name!r} to choose rows by. It has {some(table.cells, 12)}.")
        found = as_labels(table.cells[column])
        kept = [cell.casefold() == as_label(value).casefold() for cell in found]
        if not any(kept):
            raise InputError(f"No row has {name}={value}. That column holds {some(in_order(found))}.")
        how.notes.append(f"{table.path.name}: the {sum(kept)} of {len(kept)} rows with {name}={value} are kept.")
        cells = {key: tuple(compress(own, kept)) for key, own in table.cells.items() if key != column}
        table = replace(table, lines=tuple(compress(table.lines, kept)), cells=cells)
    return table


def _parts(table: InputTable, how: Reading) -> Iterator[Part]:
    names = list(table.cells)
    if (rdm := _matrix(table, how)) is not None:
        return iter([Part(None, rdm)])
    animal = find(names, ANIMAL)
    animals: Sequence[str | None] = _labels(table, animal) if animal else [None] * len(table)
    (first, second), distance = (find(names, usual) for usual in PAIR), find(names, DISTANCE)
    if first and second and distance:
        return _pairs(table, animals, first, second, distance)
    unit, labelled = find(names, UNIT), how.label or find(names, STIMULUS)
    if how.rows == "units" or (unit and not (how.rows or labelled or find(names, RESPONSE))):
        return _by_unit(table, animals, unit or names[0], animal)
    if not labelled and not names[0] and not how.rows:
        raise InputError(
            "It has no column 'stimulus', and its first column has no name. If that column holds the stimulus labels, "
            "add analysis.ranking.rows=trials; if it names units and the header the stimuli, rows=units. Or name the "
            "labels' column with analysis.ranking.label=NAME."
        )
    stimulus = names[0] if how.rows and not labelled else stimulus_name(names, how.label)
    if unit:
        return _long(table, animals, stimulus, unit)
    units = _unit_columns(table, [name for name in names if name not in (stimulus, animal)], how)
    values = _numbers(table, units).T
    return by_animal(values, _labels(table, stimulus), animals)


def _matrix(table: InputTable, how: Reading) -> LabelledRDM | None:
    """The RDM, if the header repeats the rows' labels. One that nearly does must not pass for a table of responses."""
    corner = find(table.cells, [how.label] if how.label else STIMULUS) or next(iter(table.cells))
    headers = [name for name in table.cells if name != corner]
    if len(table) >= 2 * len(headers):
        return None
    labels = as_labels(table.cells[corner])
    exact = sorted(labels) == sorted(map(as_label, headers))
    rows = labels if exact else [label.casefold() for label in labels]
    columns = {as_label(name) if exact else as_label(name).casefold(): name for name in headers}
    shared = {row: columns[label] for row, label in enumerate(rows) if label in columns}
    if len(set(rows)) < max(len(rows), 3) or 2 * len(shared) <= max(len(rows), len(headers)):
        return None
    values = _numbers(table, shared.values()).T[list(shared)]
    # Stimuli 1 to n with units 1 to n look like an RDM, but for the diagonal. Labels that are words settle it.
    known = np.nan_to_num(values)
    if all(rows[row].isdigit() for row in shared) and np.ptp(known.diagonal()) > 1e-4 * np.abs(known).max():
        return None
    if not len(shared) == len(rows) == len(headers):
        raise InputError(
            "It looks like an RDM, but its rows and columns differ. Only among the rows: "
            f"{some(label for row, label in enumerate(labels) if row not in shared) or 'none'}. Only among the "
            f"columns: {some(name for name in headers if name not in shared.values()) or 'none'}."
        )
    return symmetric(values, labels)


def _labels(table: InputTable, column: str) -> list[str]:
    return as_labels(table.text(column))


def _numbers(table: InputTable, columns: Iterable[str]) -> np.ndarray:
    """``(column, row)``, with NaN for what is missing."""
    return np.array([np.array(table.numbers(name, math.nan)) for name in columns])


def _unit_columns(table: InputTable, names: Sequence[str], how: Reading) -> list[str]:
    """A column about the trial must not pass for a neuron. Where neurons are numbered, one without a number is not."""
    units = [name for name in names if plain_name(name) not in map(plain_name, _NOT_UNITS)]
    units = [name for name in units if not (_ROW_NUMBERS.fullmatch(name) or _counts_rows(table.cells[name]))]
    numbered = [name for name in units if re.search(r"\d", name)]
    units = numbered if 2 * len(numbered) > len(units) else units
    if len(units) < 2:
        raise InputError(
            "It needs a column for each of several units, or the columns 'unit' and 'response'. It has "
            f"{some(table.cells, 12)}."
        )
    if others := [
        name for name in names if name not in units and plain_name(name) not in ("", *map(plain_name, REPEAT))
    ]:
        how.notes.append(f"{table.path.name}: the columns {some(others, 12)} are not taken as units.")
    return units


def _counts_rows(cells: Sequence[str]) -> bool:
    """Whether a column is 0, 1, 2, ... or the like, for longer than a neuron's responses would be."""
    numbers = [int(cell) for cell in takewhile(str.isdecimal, cells)]
    return len(numbers) == len(cells) >= 8 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _long(table: InputTable, animals: Sequence[str | None], stimulus: str, unit: str) -> Iterator[Part]:
    """One row for each response."""
    if (response := find(table.cells, RESPONSE)) is None:
        raise InputError(f"It has the column {unit!r} but no 'response'. It has {some(table.cells, 12)}.")
    return _gathered(table, animals, unit, _labels(table, stimulus), _numbers(table, [response]))


def _by_unit(table: InputTable, animals: Sequence[str | None], unit: str, animal: str | None) -> Iterator[Part]:
    """One row for each unit, or for each of its trials, and one column for each stimulus."""
    about = ("", unit, animal, find(table.cells, REPEAT), find(table.cells, SESSION))
    stimuli = [name for name in table.cells if name not in about]
    if len(stimuli) < 2:
        raise InputError(f"With a row for each unit it needs a column for each stimulus, but has {some(table.cells)}.")
    labels = list(chain.from_iterable([label] * len(table) for label in as_labels(stimuli)))
    return _gathered(table, animals, unit, labels, _numbers(table, stimuli))


def _gathered(
    table: InputTable, animals: Sequence[str | None], unit: str, labels: list[str], responses: np.ndarray
) -> Iterator[Part]:
    """Trials from responses ``(column, row)`` and the label of each, in that order.

    Without a trial column, a unit's nth response to a stimulus is its nth trial.
    """
    trial, session = (find(table.cells, usual) for usual in (REPEAT, SESSION))
    numbers, names = _labels(table, trial) if trial else [], _labels(table, unit)
    if summaries := {name for name in set(names) if plain_name(name) in SUMMARIES}:
        row = names.index(min(summaries))
        raise InputError(f"Line {table.lines[row]}, {names[row]!r}, is a summary and not a unit. Remove it.")
    rows = np.tile(np.arange(len(table)), len(responses))
    days = _coded(_labels(table, session) if session else [""] * len(table))
    units = _joint(days, _coded(names))[rows]  # spike sorters number units afresh in each session
    shown = _joint(_joint(_coded(animals), days)[rows], _coded(labels))
    trials = _joint(shown, _coded(numbers)[rows] if trial else repeat_numbers(_joint(shown, units)))
    if trial and (again := repeat_numbers(_joint(trials, units)) > 0).any():
        row, label = rows[again.argmax()], labels[again.argmax()]
        raise InputError(
            f"Line {table.lines[row]} gives unit {names[row]!r} a second response to {label!r} in trial "
            f"{numbers[row]}. If they are from different animals or sessions, add a column 'animal' or 'session'."
        )
    values = np.full((trials.max() + 1, units.max() + 1), np.nan)
    values[trials, units] = responses.ravel()
    firsts = np.unique(trials, return_index=True)[1]
    return by_animal(values, [labels[at] for at in firsts], [animals[row] for row in rows[firsts]])


def _coded(values: Sequence[Hashable]) -> np.ndarray:
    """A number for each distinct value, in the order of their first appearance."""
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(codes.__getitem__, values), np.int64, len(values))


def _joint(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`_coded` for the pairs of two codes."""
    _, places, codes = np.unique(first * (second.max() + 1) + second, return_index=True, return_inverse=True)
    return places.argsort().argsort()[codes]


def _pairs(table: InputTable, animals: Sequence[str | None], first: str, second: str, distance: str) -> Iterator[Part]:
    ends, (distances,) = [_labels(table, first), _labels(table, second)], _numbers(table, [distance])
    labels, owners = in_order(chain(*ends)), _coded(animals)
    a, b = (_coded([*labels, *own])[len(labels) :] for own in ends)
    pairs = _joint(owners, _joint(a, b))
    if len(again := np.flatnonzero((np.bincount(pairs)[pairs] > 1) & (repeat_numbers(pairs) == 0))):
        repeated = [(ends[0][row], ends[1][row]) for row in again]
        raise InputError(
            f"The pair {some(repeated, 1)} has several rows. If they are of different animals, add 'animal'."
        )
    for code, animal in enumerate(dict.fromkeys(animals)):
        own = owners == code
        shown, places = np.unique([a[own], b[own]], return_inverse=True)
        matrix = np.where(np.eye(len(shown)), 0, np.nan)
        matrix[*places] = distances[own]
        yield Part(animal, symmetric(matrix, [labels[at] for at in shown]))
