"""An experiment from text: a table with a row for each frame, and a list of spike times."""

import io
import math
import re
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from neuro.errors import InputError, some
from neuro.recordings.experiment import Experiment
from sim.tables import SEPARATORS, SUMMARIES, InputTable, read_table, read_text
from whisker.readers.arrays import experiment_from_arrays
from whisker.readers.files import TRIAL, find, plain_name, reading
from whisker.readers.options import SECONDS, UNITS, ReadOptions

_TIME_UNITS = "|".join(spelled for spelled, unit in UNITS.items() if unit in SECONDS)
_TIME = re.compile(rf"(?:spike|frame)?(?:times?|t|timestamps?|onset)({_TIME_UNITS})?|spikes")
_EYE = {"eye": None, "eyeposition": None, "eyebars": "bars", "eyepixels": "pixels", "eyedeg": "degrees"}
_NEURON = ("unit", "unit_id", "neuron", "neuron_id", "cell", "cell_id", "cluster", "cluster_id")
_BOOKKEEPING = ("", "frame", "index", "framenumber", "frameindex")
_TOP = 2**14
_NUMBERS_ONLY = re.compile(r"(\s*#[^\n]*\n)*\s*[-+.\d][-+.,\deE \t\r]*(\n|$)")


def read_tables(stimulus: Path, spikes: Path, stated: ReadOptions) -> Experiment:
    """With no header, the stimulus's first column is time, and the spikes are one neuron's."""
    frames, times = _read(stimulus), _read(spikes)
    with reading(spikes, "a list of spike times"):
        found = _spikes(times, stated)
        if isinstance(times, InputTable) and (trial := find(times.cells, TRIAL)):
            _check_one_clock(found["spike_times"], times.text(trial, ""))
    with reading(stimulus, "a stimulus table"):
        found |= _frames(frames, stated)
        return experiment_from_arrays(stimulus.stem, found, replace(stated, time_unit="s"))


def read_spike_list(path: Path, stated: ReadOptions) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """``spike_times`` in seconds and perhaps ``spike_units``; and ``trial`` with the columns that go with it."""
    table, about = _read(path), {}
    with reading(path, "a list of spike times"):
        if isinstance(table, InputTable) and (trial := find(table.cells, TRIAL)):
            ids, neuron = table.text(trial), find(table.cells, _NEURON)
            others = (name for name in table.cells if name != neuron and not _TIME.fullmatch(plain_name(name)))
            about = {name: table.text(name, "") for name in others}
            about = {name: own for name, own in about.items() if len(set(zip(ids, own, strict=True))) == len(set(ids))}
            table = replace(table, cells={name: own for name, own in table.cells.items() if name not in about})
            about["trial"] = about.pop(trial)
        return _spikes(table, stated), about


def _read(path: Path) -> InputTable | np.ndarray:
    text = read_text(path)
    if not _NUMBERS_ONLY.match(text):
        # The header is the row that names the times, which sets it apart from a title even above a single column.
        cells = (cell.strip(' "') for cell in re.split(f"[\n{SEPARATORS}]", text[:_TOP]))
        times = sorted(
            (cell for cell in cells if _TIME.fullmatch(plain_name(cell))), key=lambda cell: plain_name(cell) == "spikes"
        )
        table = read_table(path, times[:1], others=True)
        if all(_NUMBERS_ONLY.match(name) for name in table.cells):
            raise InputError(f"{path} needs a header, such as time_s and bar1: its first row holds numbers.")
        for name, column in table.cells.items():
            for row in range(len(table))[-len(SUMMARIES) :]:
                if plain_name(column[row]) in SUMMARIES:
                    raise table.error(row, name, "a summary of the other rows must be deleted")
        return table
    with reading(path, "columns of numbers"):
        lines = (line for line in io.StringIO(text) if line.partition("#")[0].strip())
        first = next(lines).partition("#")[0]
        return np.loadtxt([first, *lines], ndmin=2, delimiter="," if "," in first else None)


def _seconds(table: InputTable, stated: ReadOptions, role: str) -> tuple[str | None, np.ndarray | None]:
    """The column of times, whose name may give their unit, as ``time_ms`` and ``Time (s)`` do."""
    given = stated.names.get(role)
    names = [name for name in table.cells if (name == given if given else _TIME.fullmatch(plain_name(name)))]
    if len(names) > 1 or (given and not names):
        raise InputError(f"Say which column holds the times with dataset.names.{role}=NAME: {some(table.cells, 12)}.")
    if not names:
        return None, None
    # Without a break before it, the s of "times" is no unit.
    suffix = re.search(rf"[\W_]({_TIME_UNITS})\W*$", names[0].casefold())
    unit = UNITS[suffix[1]] if suffix else None
    return names[0], np.array(table.numbers(names[0])) * (SECONDS[unit] if unit else stated.seconds())


def _spikes(table: InputTable | np.ndarray, stated: ReadOptions) -> dict[str, Any]:
    if isinstance(table, np.ndarray):
        if table.shape[1] > 1:
            raise InputError("It has several columns and no header. Name them time and unit.")
        return {"spike_times": table[:, 0] * stated.seconds()}
    time, times = _seconds(table, stated, "spike_times")
    if time is None:
        raise InputError(f"It has no column of times, such as time_s, among {some(table.cells, 12)}.")
    neuron = stated.names.get("spike_units") or find(table.cells, _NEURON)
    others = [name for name in table.cells if name != time and plain_name(name) not in _BOOKKEEPING]
    if neuron not in table.cells and (neuron or set(others) - {find(others, TRIAL)}):
        raise InputError(f"Say which column names the neuron with dataset.names.spike_units=NAME: {some(others, 12)}.")
    return {"spike_times": times} | ({"spike_units": np.array(table.text(neuron))} if neuron else {})


def _check_one_clock(times: np.ndarray, trials: list[str]) -> None:
    """On one clock the trials follow each other. Times from each trial's start would all be put into the first."""
    in_turn = [trials[at] for at in np.argsort(times, kind="stable") if _is_trial(trials[at])]
    if sum(1 for _ in groupby(in_turn)) > 2 * len(set(in_turn)):
        raise InputError(
            "The times of different trials overlap, as if each counted from its own start. Add each trial's start to "
            "them, so that they are on the clock of the stimulus, or delete the trial column if they already are."
        )


def _is_trial(label: str) -> bool:
    """A blank or a negative number marks what lies between trials."""
    return not re.fullmatch(r"(-\d+(\.0*)?|nan)?", label, re.IGNORECASE)


def _frames(table: InputTable | np.ndarray, stated: ReadOptions) -> dict[str, Any]:
    if isinstance(table, np.ndarray):
        if table.shape[1] == 1:
            return {"stimulus": table}
        return {"stimulus": table[:, 1:], "frame_times": table[:, 0] * stated.seconds()}
    time, times = _seconds(table, stated, "frame_times")
    found: dict[str, Any] = {} if time is None else {"frame_times": times}
    for role in "trial", "eye":
        if (given := stated.names.get(role)) and given not in table:
            raise InputError(f"It has no {given!r}, which dataset.names.{role} asks for: {some(table.cells, 12)}.")
    if trial := stated.names.get("trial") or find(table.cells, TRIAL):
        labels = table.text(trial, "")
        found["trial"] = np.where(list(map(_is_trial, labels)), np.unique(labels, return_inverse=True)[1], -1)
    if eye := stated.names.get("eye") or find(table.cells, list(_EYE)):
        found |= {"eye": np.array(table.numbers(eye, math.nan)), "eye_unit": _EYE.get(plain_name(eye))}
    bars = [name for name in table.cells if name not in (time, trial, eye) and plain_name(name) not in _BOOKKEEPING]
    if pattern := stated.names.get("stimulus"):
        bars = [name for name in bars if name.startswith(pattern)]
    numbered = [name for name in bars if re.search(r"\d", name)]
    if 1 < len(numbered) < len(bars):
        found["notes"] = [f"Its columns {some(name for name in bars if name not in numbered)} are not used."]
        bars = numbered
    stems = {plain_name(re.sub(r"\d", "", name)) for name in bars}
    if len(stems) != 1:
        raise InputError(
            f"The stimulus is one column, or numbered ones such as bar1 and bar2, but it has {some(table.cells, 12)}. "
            "Say how their names begin with dataset.names.stimulus=NAME."
        )
    # Whole numbers give the order. Positions such as x-1 or x0.25 stay as they are in the file.
    parts = [re.split(r"(\d+)", name.casefold()) for name in bars]
    if len({tuple(each[::2]) for each in parts}) == 1 and len(parts[0]) == 3:
        bars.sort(key=lambda name: int(re.sub(r"\D", "", name)))
    return found | {"stimulus": np.column_stack([np.array(table.numbers(name, math.nan)) for name in bars])}
