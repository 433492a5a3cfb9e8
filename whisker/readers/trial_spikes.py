"""The spikes of a session, bin by bin, beside the simulated trials that they were recorded in."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neuro.errors import InputError, some
from neuro.recordings.sessions import OVERRUN, Session, check_clock, usable_trials
from neuro.recordings.spikes import ResponseWindow, Unit, trains_of
from neuro.rsa.labelled import as_label, as_labels, in_order
from sim.protocols.trial_table import Trial
from whisker.readers.files import STIMULUS, TRIAL, find, reading
from whisker.readers.options import ReadOptions
from whisker.readers.spike_tables import read_spike_list
from whisker.readers.variables import ONSET, read_session

SESSIONS, TABLES = (".nwb", ".npz", ".mat"), (".csv", ".tsv")


@dataclass(frozen=True)
class Matching:
    """Which recorded trial is which simulated one. See conf/dataset/trials.yaml."""

    match: str = "trial"
    label: str | None = None
    onset: str | None = None
    where: Mapping[str, Any] = field(default_factory=dict)


class Recorded(NamedTuple):
    """One session.

    Attributes
    ----------
    trial
        For each recorded trial that is used, in order of time, the number of its simulated one.
    counts
        ``(trial, bin, neuron)``; NaN where a neuron was not observed.
    """

    name: str
    neurons: list[str]
    trial: np.ndarray
    counts: np.ndarray
    notes: list[str]


def session_files(path: Path) -> list[Path]:
    """A file, or those of a folder."""
    if not path.exists():
        raise InputError(f"dataset.spikes={path} does not exist.")
    found = [path] if path.is_file() else [file for file in sorted(path.iterdir()) if file.name[0] not in ".~"]
    files = [file for file in found if file.suffix.lower() in SESSIONS + TABLES]
    if not files:
        raise InputError(f"dataset.spikes={path} is no {', '.join(SESSIONS + TABLES)} file, and holds none.")
    if twice := [stem for stem, count in Counter(file.stem for file in files).items() if count > 1]:
        raise InputError(f"{path} has two files named {twice[0]}, which seem to be one session. Keep one of them.")
    return files


def read_recorded(
    path: Path, trials: Sequence[Trial], duration: float, edges: np.ndarray, latency: float, how: Matching
) -> Recorded:
    """Count a file's spikes between ``edges``, in seconds from each trial's onset, but ``latency`` later."""
    window, notes = ResponseWindow(edges[0], edges[-1], latency), list[str]()
    is_table = path.suffix.lower() in TABLES
    session = _from_table(path, duration, latency, notes) if is_table else read_session(path, how.onset)
    with reading(path, "spikes and trials"):
        onsets = np.asarray(session.trials[_column(session, how.onset, ONSET, "onset")], float)
        simulated = _simulated(session, trials, how, notes)
        unfit = {"have no onset": np.isnan(onsets), "were not simulated": simulated < 0}
        for name, value in how.where.items():
            unfit[f"do not have {name}={value}"] = session.lacking(_column(session, name, (), "where"), value)
        ids, stimuli = some(trial.id for trial in trials), some(in_order(trial.stimulus for trial in trials))
        kept, left_out = usable_trials(unfit, f"The simulated trials are {ids}, of the stimuli {stimuli}.")
        notes += left_out
        if unused := len(trials) - len(set(simulated) - {-1}):
            notes.append(f"{unused} of the {len(trials)} simulated trials have no recording here.")
        kept = kept[np.argsort(onsets[kept], kind="stable")]
        check_clock(session.units, onsets[kept], window)

        times = onsets[kept, None] + edges
        starts, stops = (times[:, :-1] + latency).ravel(), (times[:, 1:] + latency).ravel()
        counts = np.column_stack([unit.counts(starts, stops).astype(np.float32) for unit in session.units])
        ends = np.asarray(session.trials.get("stop_time", np.full(len(onsets), np.inf)), float)[kept]
        gaps = {
            "lie past their trial's end": (times[:, 1:] > ends[:, None] + OVERRUN).ravel(),
            "overlap invalid times": session.overlaps_invalid(starts, stops),
        }
        for reason, gap in gaps.items():
            counts[gap] = np.nan
            notes += [f"{gap.sum():,} of {len(gap):,} bins {reason}, and are left out."] * bool(gap.any())
        if np.isnan(counts).all():
            raise InputError(f"No bin is left. {' '.join(notes)} If the trials are shorter, give dataset.window=.")
    names = [unit.id for unit in session.units]
    return Recorded(path.stem, names, simulated[kept], counts.reshape(len(kept), len(edges) - 1, -1), notes)


def _column(session: Session, given: str | None, usual: Sequence[str], option: str) -> str:
    for name in [given] if given else usual:
        if found := find(session.trials, [name]):
            return found
    raise InputError(
        f"Its trials have no {given or usual[0]!r}. They have {some(session.trials, 12) or 'nothing'}: see "
        f"dataset.{option}=."
    )


def _simulated(session: Session, trials: Sequence[Trial], how: Matching, notes: list[str]) -> np.ndarray:
    """Each recorded trial's simulated one, or −1."""
    has_labels = how.label or how.match == "stimulus" or find(session.trials, STIMULUS)
    column: Any = session.trials[_column(session, how.label, STIMULUS, "label")] if has_labels else []
    labels = [as_label(label).casefold() for label in column]
    if how.match == "stimulus":
        return _in_turn(labels, trials, notes)
    if name := find(session.trials, TRIAL) or find(session.trials, ["id"]):
        ids = [as_label(each) for each in session.trials[name]]
    elif len(labels) == len(trials):  # the labels then vouch for the order
        ids = [as_label(trial.id) for trial in trials]
    else:
        raise InputError("It has no 'trial' with each trial's id. Add one, or give dataset.match=stimulus.")
    if twice := [each for each, count in Counter(ids).items() if count > 1]:
        raise InputError(f"Several trials have the id {some(twice)}. Give each session a file of its own.")
    if not labels and "0" not in ids and all(trial.id == str(trial.number) for trial in trials):
        raise InputError(
            f"Its trials begin at {in_order(ids)[0]!r}, and the simulated ones are numbered from 0, so each might get "
            "its neighbour's spikes. Give the table of trials a column 'trial' with these ids, or this file a column "
            "'stimulus' to check them by."
        )
    numbers = {as_label(trial.id): trial.number for trial in trials}
    found = np.array([numbers.get(each, -1) for each in ids])
    for shift in () if labels else (-1, 1):  # as with NWB's ids from 0 beside a spreadsheet's from 1
        if sum(each.isdecimal() and str(int(each) + shift) in numbers for each in ids) > np.sum(found >= 0):
            raise InputError(
                f"Its trials, {some(in_order(ids))}, seem to be numbered one {'higher' if shift < 0 else 'lower'} than "
                f"the simulated ones, {some(in_order(numbers))}, so each would get its neighbour's spikes. Number them "
                "alike, or give this file a column 'stimulus' to check them by."
            )
    for at in np.flatnonzero(found >= 0) if labels else ():
        if labels[at] != as_label((trial := trials[found[at]]).stimulus).casefold():
            raise InputError(
                f"Its trial {ids[at]} shows {as_label(column[at])!r}, but the simulated trial {trial.id} (line "
                f"{trial.line} of the table) shows {trial.stimulus!r}. Give the table a column 'trial' with the "
                "recording's ids. If its trials stand for any showing of their stimulus, give dataset.match=stimulus."
            )
    return found


def _in_turn(labels: Sequence[str], trials: Sequence[Trial], notes: list[str]) -> np.ndarray:
    """The showings of a stimulus take its simulated trials one after the other, and then again."""
    own: dict[str, list[int]] = {}
    for trial in trials:
        own.setdefault(as_label(trial.stimulus).casefold(), []).append(trial.number)
    shown: Counter[str] = Counter()
    found = np.full(len(labels), -1)
    for at, label in enumerate(labels):
        if label in own:
            found[at] = own[label][shown[label] % len(own[label])]
            shown[label] += 1
    notes.append("Trials are matched by stimulus, so the simulated whisking need not be the animal's in that trial.")
    return found


def _from_table(path: Path, duration: float, latency: float, notes: list[str]) -> Session:
    """A row for each spike, timed from the onset of its trial. The trials are laid end to end on one clock."""
    found, about = read_spike_list(path, ReadOptions())
    with reading(path, "a list of spike times"):
        if "trial" not in about:
            raise InputError("It needs a column 'trial', and times that count from each trial's onset.")
        times, length = found["spike_times"], duration + latency
        inside = (times >= 0) & (times < length)
        if inside.mean() < 0.05:
            raise InputError(
                f"Its times run from {times.min():g} to {times.max():g} s, but a trial lasts {duration:g} s. They "
                "must count from each trial's onset, in the unit that their column's name gives."
            )
    if not inside.all():
        notes.append(f"{np.sum(~inside):,} of {len(times):,} spikes lie outside their trial, and are left out.")
    names = as_labels(about["trial"])
    ids = {name: number for number, name in enumerate(in_order(names))}
    rows = {name: at for at, name in enumerate(names)}
    onsets = np.arange(len(ids)) * np.ceil(length + 1)
    times = times + onsets[[ids[name] for name in names]]
    columns = {name: np.array(own)[[rows[each] for each in ids]] for name, own in about.items()}
    owners = np.array(as_labels(found["spike_units"].tolist() if "spike_units" in found else [path.stem] * len(times)))
    trains = trains_of(times[inside], owners[inside])
    units = [Unit(name, trains.get(name, np.empty(0))) for name in in_order(owners.tolist())]
    # The file's own onsets and ends, if it has any, are on another clock.
    columns = {name: own for name, own in columns.items() if not find([name], (*ONSET, "stop_time"))}
    return Session(None, units, columns | {"onset": onsets}, np.empty((0, 2)))
