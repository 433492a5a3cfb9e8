"""Recordings from tables: responses, with a row for each response, trial or unit, and RDMs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile

import numpy as np

from neuro.errors import some
from neuro.rsa.labelled import LabelledRDM, as_label, in_order
from neuro.rsa.trials import repeat_numbers
from sim.tables import SUMMARIES, is_ignored, name_key, name_words
from whisker.errors import InputError
from whisker.readers.columns import Columns
from whisker.readers.labels import Labels
from whisker.readers.responses import AnimalData, RankingOptions, by_animal, label_names, symmetric
from whisker.readers.selection import (
    are_flags,
    is_flag_name,
    is_quality_name,
    matching,
    refuse_flags,
    refuse_unused_animals,
    select_units,
)
from whisker.readers.source import Source
from whisker.readers.units import is_measurement, splitting_advice, unit_labels
from whisker.readers.variables import ColumnView, check_size
from whisker.readers.vocabulary import CHANNELS, NAMES, PROBES, find_name, group_in_name, is_among, unit_in_name

REPEAT = (*NAMES["trial"], "repeat", "repetition", "rep")
DISTANCE = ("distance", "dissimilarity")
PAIR = (("stimulus_a", "stimulus_1", "first"), ("stimulus_b", "stimulus_2", "second"))
_OF_TRIALS = (
    *(*REPEAT, "", "index", "block", "run", "onset", "start_time", "stop_time", "outcome", "correct", "choice"),
    *("class", "category", "note", "notes"),
)
"""Columns that describe a trial, and so can be neither a neuron nor a part of one's id."""
_NOT_UNITS = (*_OF_TRIALS, *NAMES["session"], *NAMES["animal"], *SUMMARIES, "id", "time")
_TRIAL_WORDS = {
    *("trial", "block", "onset", "offset", "start", "stop", "end", "time", "timestamp", "duration", "latency", "delay"),
    *("angle", "curvature", "position", "distance", "speed", "velocity", "amplitude", "frequency", "phase", "contrast"),
    *("lick", "licks", "reward", "pupil", "rt", "iti", "stim", "stimulus", "mm", "cm", "deg", "ms"),
}
"""Words in the names of what is measured or set in a trial."""
_NEURON_NAME = re.compile(
    r"^\d+[a-z]?$|(^|[\W_])(u|n|su|mu|sua|mua|unit|cell|neuron|cluster|clu|roi|ch|channel)[\W_]*\d", re.IGNORECASE
)
_ROW_NUMBERS = re.compile(r"unnamed: ?\d+(\.\d+)?|\.\.\.\d+|level_\d+", re.IGNORECASE)  # as pandas and readr head them

Animals = Sequence[str | None]


def parts_of_table(source: Source, columns: Columns, options: RankingOptions) -> list[AnimalData]:
    _choose_rows(source, columns)
    parts = list(_parts(source, columns, options))
    refuse_flags(source)
    return parts


def _choose_rows(source: Source, columns: Columns) -> None:
    """Keep the rows that the option ``where`` asks for."""
    source.choosable["where"] = list(columns)
    for name, wanted in (source.options.where or {}).items():
        column = columns.lookup(str(name))
        if column is None:
            raise InputError(f"It has no column {name!r} to choose rows by. It has {columns.listed()}.")
        labels = columns.labels(column)
        kept = matching(labels, wanted)
        if not kept.any():
            raise InputError(f"No row has {name}={wanted}. That column holds {some(in_order(labels.names))}.")
        source.notes.append(f"The {kept.sum()} of {len(kept)} rows with {name}={wanted} are kept.")
        columns.keep_rows(columns.table.select(kept))
        if not is_among(column, (*NAMES["label"], *NAMES["animal"], *NAMES["session"], *NAMES["spike_units"], *REPEAT)):
            columns.use(column)


def _parts(source: Source, columns: Columns, options: RankingOptions) -> Iterator[AnimalData]:
    names = columns.unused()
    if not names:
        raise InputError("It has no column that is not ignored.")
    rdm = _matrix(columns, names)
    if rdm is not None:
        return iter([AnimalData(None, rdm)])
    animal = columns.find("animal")
    animals: Animals = columns.ids([animal]).tolist() if animal else [None] * len(columns.table)
    refuse_unused_animals(source)
    first, second, distance = (find_name(names, usual) for usual in (*PAIR, DISTANCE))
    if first and second and distance:
        return _pairs(columns, animals, first, second, distance)
    units = columns.find_all("spike_units")
    is_labelled = bool(options.named("label")) or columns.has("label")
    if options.rows == "units" or (units and not (options.rows or is_labelled or columns.has("responses"))):
        return _by_unit(source, columns, animals, units or names[:1])
    if not is_labelled and not names[0] and not options.rows:
        raise InputError(
            "It has no column 'stimulus', and its first column has no name. If that column holds the stimulus labels, "
            "add analysis.ranking.rows=trials; if it names units and the header the stimuli, rows=units. Or name the "
            "labels' column with analysis.ranking.label=NAME."
        )
    stimulus = names[:1] if options.rows and not is_labelled else label_names(columns)
    columns.use(*stimulus)
    labels = columns.ids(stimulus)
    return (
        _by_response(source, columns, animals, labels, units) if units else _by_trial(source, columns, animals, labels)
    )


def _matrix(columns: Columns, names: list[str]) -> LabelledRDM | None:
    """The RDM, if the header repeats the rows' labels. One that nearly does must not pass for a table of responses."""
    corner = find_name(names, columns.options.named("label") or NAMES["label"]) if len(names) > 2 else None
    corner = names[0] if corner is None else corner
    headers = [name for name in names if name != corner]
    if len(columns.table) >= 2 * len(headers):
        return None
    labels = columns.labels(corner).tolist()
    exact = sorted(labels) == sorted(map(as_label, headers))
    rows = labels if exact else [label.casefold() for label in labels]
    titles = {as_label(name) if exact else as_label(name).casefold(): name for name in headers}
    shared = {row: titles[label] for row, label in enumerate(rows) if label in titles}
    if len(set(rows)) < max(len(rows), 3) or 2 * len(shared) <= max(len(rows), len(headers)):
        return None
    values = _numbers(columns, shared.values()).T[list(shared)]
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
    columns.use(*names)
    return symmetric(values, labels)


def _numbers(columns: Columns, names: Iterable[str]) -> np.ndarray:
    """``(column, row)``, with NaN for what is missing."""
    return np.array([columns.numbers(name) for name in names])


def _by_trial(source: Source, columns: Columns, animals: Animals, labels: Labels) -> Iterator[AnimalData]:
    """One row for each trial, and one column for each unit."""
    names, given = columns.unused(), source.options.named("responses")
    units = [name for name in names if is_ignored(name, given)] if given else _neuron_columns(columns, labels)
    if len(units) < 2:
        raise InputError(
            f"It needs a column for each of several units, or the columns 'unit' and 'response'. It has "
            f"{columns.listed()}."
        )
    others = [name for name in names if name not in units and not is_among(name, ("", *REPEAT))]
    if others:
        source.notes.append(f"The columns {some(others, 12)} are not taken as units.")
    columns.use(*units)
    kept = select_units(source, units, ColumnView(len(units))).kept
    return by_animal(_numbers(columns, [units[place] for place in kept]).T, labels.tolist(), animals)


def _neuron_columns(columns: Columns, labels: Labels) -> list[str]:
    """A column about the trial must not pass for a neuron. Where neurons are numbered, one without a number is not."""
    options = columns.options
    units = [name for name in columns.unused() if not (is_among(name, _NOT_UNITS) or group_in_name(name))]
    units = [name for name in units if not (is_flag_name(name) or _ROW_NUMBERS.fullmatch(name))]
    units = [name for name in units if not _counts_rows(columns.table.cells[name])]
    # If nothing else is left, the neurons are themselves named after times or places.
    others = [name for name in units if not _describes_trial(name)]
    likely = others if len(others) > 1 else units
    numbered = [name for name in likely if re.search(r"\d", name)]
    are_numbered = 2 * len(numbered) > len(likely)
    for name in units:
        if not re.search(r"\d", name):
            _refuse_long_table(columns, name, labels, are_numbered)
    if not are_numbered:
        return likely
    neurons = [name for name in numbered if _NEURON_NAME.search(name)]
    if 2 * len(neurons) <= len(numbered):
        return numbered
    for name in numbered:
        if not _NEURON_NAME.search(name):
            options.refuse(
                name,
                f"The column {name!r} is not named like the neurons {some(neurons, 3)}. If it is one, list all their "
                f"columns, or patterns such as \"u*\", in '{options.naming('responses')}=[...]'.",
            )
    return neurons


def _describes_trial(name: str) -> bool:
    has_trial_word = unit_in_name(name) is not None or not _TRIAL_WORDS.isdisjoint(name_words(name))
    return has_trial_word and not _NEURON_NAME.search(name)


def _refuse_long_table(columns: Columns, name: str, stimuli: Labels, are_numbered: bool) -> None:
    """Refuse a column which shows that a row is not a trial: one of ids, or the only one of responses."""
    is_id = not are_numbered and (name_words(name)[-1:] == ["id"] or is_among(name, (*PROBES, *CHANNELS)))
    is_response = not are_numbered and is_among(name, NAMES["responses"])
    if is_id or is_response or _is_same_for_each_stimulus(columns.labels(name), stimuli):
        options = columns.options
        options.refuse(
            name,
            f"The column {name!r} does not look like one neuron's responses. If a row is one unit's response, name "
            f"the columns with {options.naming('spike_units')}=NAME and {options.naming('responses')}=NAME. If it "
            f"describes the stimulus, list it in '{options.naming('label')}=[...]'.",
        )


def _is_same_for_each_stimulus(values: Labels, stimuli: Labels) -> bool:
    """Whether each stimulus has each value equally often, as it does by design and not by chance."""
    cells = len(stimuli.names) * len(values.names)
    if len(values.names) < 2 or len(stimuli.names) < 3 or not 12 <= cells <= len(values):
        return False
    counts = np.bincount(stimuli.codes * np.int64(len(values.names)) + values.codes, minlength=cells)
    by_stimulus = counts.reshape(len(stimuli.names), -1)
    return bool((by_stimulus == by_stimulus[:, :1]).all())


def _counts_rows(cells: Sequence[str]) -> bool:
    """Whether a column is 0, 1, 2, ... or the like, for longer than a neuron's responses would be."""
    numbers = [int(cell) for cell in takewhile(str.isdecimal, cells)]
    return len(numbers) == len(cells) >= 8 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _by_response(
    source: Source, columns: Columns, animals: Animals, labels: Labels, units: list[str]
) -> Iterator[AnimalData]:
    """One row for each response."""
    response = columns.find("responses")
    if response is None:
        raise InputError(
            f"It has the column {units[0]!r} but no 'response'. It has {columns.listed()}. Name the responses with "
            f"{source.options.naming('responses')}=NAME."
        )
    return _gathered(source, columns, animals, units, labels, _numbers(columns, [response]))


def _by_unit(source: Source, columns: Columns, animals: Animals, units: list[str]) -> Iterator[AnimalData]:
    """One row for each unit, or for each of its trials, and one column for each stimulus."""
    columns.use(*units)
    options = source.options
    about = (
        "",
        *REPEAT,
        *NAMES["session"],
        *PROBES,
        *CHANNELS,
        *options.named("trial"),
        *map(str, options.units or ()),
    )
    stimuli = [name for name in columns.unused() if not (is_among(name, about) or is_quality_name(name))]
    stimuli = [name for name in stimuli if not _describes_unit(columns, name)]
    if len(stimuli) < 2:
        raise InputError(f"With a row for each unit it needs a column for each stimulus, but has {columns.listed()}.")
    columns.use(*stimuli)
    labels = Labels.of_codes(np.repeat(np.arange(len(stimuli)), len(columns.table)), stimuli)
    return _gathered(source, columns, animals, units, labels, _numbers(columns, stimuli))


def _describes_unit(columns: Columns, name: str) -> bool:
    """Whether a column holds a date or flags, and not the responses to a stimulus that happens to have such a name."""
    if is_flag_name(name) or is_among(name, ["noise"]):
        return are_flags(columns.labels(name))
    return is_among(name, NAMES["animal"]) or (group_in_name(name) == "session" and not columns.holds_numbers(name))


def _gathered(
    source: Source, columns: Columns, animals: Animals, unit_names: list[str], labels: Labels, responses: np.ndarray
) -> Iterator[AnimalData]:
    """Trials from responses ``(column, row)`` and the label of each, in that order.

    Without a trial column, a unit's nth response to a stimulus is its nth trial.
    """
    lines, trial_names, session = (
        columns.table.lines,
        columns.find_all("trial", usual=REPEAT),
        columns.find_all("session"),
    )
    names = unit_labels(source, columns, unit_names)
    is_summary = names.where(name_key(name) in SUMMARIES for name in names.names)
    if is_summary.any():
        row = int(is_summary.argmax())
        raise InputError(
            f"Line {lines[row]}, {names.names[names.codes[row]]!r}, is a summary and not a unit. Remove it."
        )
    rows = np.tile(np.arange(len(lines)), len(responses))
    owners = Labels.of(np.array(animals, object)).codes if animals[0] else np.zeros(len(lines), int)
    days = _joint(owners, columns.ids(session).codes if session else owners)
    units = _joint(days, names.codes)  # spike sorters number units afresh in each session
    shown = _joint(days[rows], labels.codes)
    numbers = columns.ids(trial_names) if trial_names else None
    trials = _joint(shown, repeat_numbers(_joint(shown, units[rows])) if numbers is None else numbers.codes[rows])
    of_units = Labels(units, [names.names[code] for code in names.codes[np.unique(units, return_index=True)[1]]])
    groups = shown if numbers is None else trials
    described = _columns_of_units(source, columns, of_units, unit_names, trial_names, groups[: len(lines)])
    if numbers is not None:
        again = repeat_numbers(_joint(trials, units[rows])) > 0
        if again.any():
            row, label = rows[again.argmax()], labels.names[labels.codes[again.argmax()]]
            raise InputError(
                f"Line {lines[row]} gives unit {of_units.names[units[row]]!r} a second response to {label!r} in trial "
                f"{numbers.names[numbers.codes[row]]}. If they are from different animals or sessions, add a column "
                "'animal' or 'session'."
            )
    shape = int(trials.max()) + 1, len(of_units.names)
    check_size("The responses", shape, 8)
    values = np.full(shape, np.nan)
    values[trials, units[rows]] = responses.ravel()
    kept = select_units(source, of_units.names, described).kept
    firsts = np.unique(trials, return_index=True)[1]
    shown_labels = [labels.names[code] for code in labels.codes[firsts]]
    return by_animal(values[:, kept], shown_labels, [animals[row] for row in rows[firsts]])


def _columns_of_units(
    source: Source, columns: Columns, units: Labels, unit_names: list[str], trial_names: list[str], trials: np.ndarray
) -> ColumnView:
    """The other columns that describe units. One that describes neither units nor ``trials`` is refused."""
    of_trials, described = Labels(trials, [""] * (int(trials.max()) + 1)), ColumnView(len(units.names))
    for name in columns.unused():
        is_asked_for = is_among(name, map(str, source.options.units or ()))
        is_place = is_among(name, (*PROBES, *CHANNELS))
        if not (is_asked_for or is_place) and (is_among(name, _OF_TRIALS) or is_measurement(columns, name)):
            continue
        labels = columns.labels(name)
        if not units.varies(labels).any():
            described.add(columns, [name], units.a_row_of_each)
        elif group_in_name(name):
            sessions = ",".join([name, *columns.find_all("session")])
            source.options.refuse(
                name,
                f"Its {name!r} has several values for one unit: {some(labels.names)}. If units are numbered afresh for "
                f"each, give '{source.options.naming('session')}=[{sessions}]'.",
                "If the same neurons were recorded throughout",
            )
        elif is_place or (of_trials.varies(labels).any() and not is_flag_name(name)):
            source.options.refuse(name, splitting_advice(source, name, labels, unit_names, trial_names))
    return described


def _joint(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number for each distinct pair of two codes, in the order of their first appearance."""
    pairs = first.astype(np.int64) * (int(second.max()) + 1) + second
    _, places, codes = np.unique(pairs, return_index=True, return_inverse=True)
    return places.argsort().argsort()[codes]


def _pairs(columns: Columns, animals: Animals, first: str, second: str, distance: str) -> Iterator[AnimalData]:
    """One row for each pair of stimuli."""
    columns.use(first, second, distance)
    ends, distances = [columns.ids([first]), columns.ids([second])], columns.numbers(distance)
    labels = in_order(chain(ends[0].names, ends[1].names))
    a, b = (each.in_order(labels).codes for each in ends)
    owners = Labels.of(np.array(animals, object))
    pairs = _joint(owners.codes, _joint(a, b))
    again = np.flatnonzero((np.bincount(pairs)[pairs] > 1) & (repeat_numbers(pairs) == 0))
    if len(again):
        repeated = [(labels[a[row]], labels[b[row]]) for row in again]
        raise InputError(
            f"The pair {some(repeated, 1)} has several rows. If they are of different animals, add 'animal'."
        )
    for animal, (own, _) in zip(owners.names, owners.divided(np.arange(len(owners))), strict=True):
        shown, places = np.unique([a[own], b[own]], return_inverse=True)
        check_size("The RDM", (len(shown), len(shown)), 64)  # checking it takes several copies
        matrix = np.where(np.eye(len(shown)), 0, np.nan)
        matrix[*places] = distances[own]
        yield AnimalData(animal or None, symmetric(matrix, [labels[place] for place in shown]))
