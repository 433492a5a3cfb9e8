"""The spikes of a session, bin by bin, beside the simulated trials that they were recorded in.

A recorded trial's ``trial``, or else its NWB ``id``, names a simulated one: the table's ``trial``, or else its number
from 0. Where the file has stimulus labels, they must agree. Without labels, ids that lack a trial 0 need a ``trial``
column in the table, and ids that seem off by one are refused. Trials that only one side has are counted in a note.

In a table of spikes that is timed by trial, a trial with no row counts as not recorded. So give a silent trial a row
with a negative time, or list all the trials in ``dataset.intervals=FILE``.

To predict each time step, give each trial its own tracked angles. Without those, ``dataset.match=stimulus`` lets the
simulated trials of a label stand in turn for its showings, which suits passive stimuli and counts per trial.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from neuro.errors import some
from neuro.recordings.sessions import OVERRUN, Session, usable_trials
from neuro.recordings.spikes import count_spikes, overlaps
from neuro.rsa.labelled import as_label, in_order
from sim.protocols.trial_table import Trial
from whisker.errors import InputError
from whisker.readers.folders import RecordingFiles
from whisker.readers.opening import open_source
from whisker.readers.options import ReadOptions
from whisker.readers.selection import refuse_flags
from whisker.readers.source import mean_of_each
from whisker.readers.trial_covariates import in_frames_of_trials
from whisker.readers.trials import read_session
from whisker.readers.variables import check_size
from whisker.wording import counted


class TrialBins(NamedTuple):
    """Where spikes are counted: between ``edges``, in seconds from each trial's onset, but ``latency`` later."""

    edges: np.ndarray
    duration: float
    latency: float = 0.0
    bins_per_frame: int = 1


class Recorded(NamedTuple):
    """One session.

    Attributes
    ----------
    multi
        ``(neuron,)``: which are multi-units.
    trial
        For each recorded trial that is used, in order of time, the number of its simulated one.
    counts
        ``(trial, bin, neuron)``; NaN where a neuron was not observed.
    summary
        What was read, in a few sentences.
    covariates
        By name, ``(trial, frame)`` or ``(trial, frame, column)``.
    """

    name: str
    neurons: list[str]
    multi: np.ndarray
    trial: np.ndarray
    counts: np.ndarray
    notes: list[str]
    summary: str
    covariates: Mapping[str, np.ndarray] = MappingProxyType({})


def read_recorded(
    files: RecordingFiles, trials: Sequence[Trial], bins: TrialBins, options: ReadOptions, match: str = "trial"
) -> Recorded:
    """Count a session's spikes. Its trials ``match`` the simulated ones by ``"trial"`` id or by ``"stimulus"``."""
    with open_source(files, options) as source:
        session, notes = read_session(source, bins.duration + bins.latency, by_id=match == "trial"), source.notes
        refuse_flags(source)
        if match == "stimulus":
            simulated = _in_turn(session, trials)
            notes.append(
                "Trials are matched by stimulus, so the simulated whisking need not be the animal's in that trial."
            )
        else:
            simulated = _by_id(session, trials)
        unfit = {"have no onset": np.isnan(session.onsets), "were not simulated": simulated < 0, **session.unwanted}
        ids, stimuli = some(trial.id for trial in trials), some(in_order(trial.stimulus for trial in trials))
        kept, left_out = usable_trials(unfit, f"The simulated trials are {ids}, of the stimuli {stimuli}.")
        notes += left_out
        unused = len(trials) - len(set(simulated.tolist()) - {-1})
        if unused:
            notes.append(f"{unused} of the {len(trials)} simulated trials have no recording here.")
        kept = kept[np.argsort(session.onsets[kept], kind="stable")]
        own = [trials[number] for number in simulated[kept]]
        starts = session.onsets[kept] + [trial.late_s for trial in own]
        counts = _counted(session, kept, starts, _within(own, bins), bins, notes)
        frame_edges = starts[:, None] + bins.edges[:: bins.bins_per_frame] + bins.latency
        covariates = in_frames_of_trials(source, files, session, kept, (frame_edges[:, :-1] + frame_edges[:, 1:]) / 2)
        _leave_out_unknown(counts, covariates, notes)

        width = (bins.edges[-1] - bins.edges[0]) / counts.shape[1]
        size = f"{len(kept):,} of {counted(len(simulated), 'trial')}, each in {counted(counts.shape[1], 'bin')}"
        rates = mean_of_each(counts.reshape(-1, counts.shape[2])) / width
        summary = source.summary(f"{size} of {1000 * width:.4g} ms", rates, "spikes/s")
    return Recorded(
        files.name,
        [unit.id for unit in session.units],
        session.multi,
        simulated[kept],
        counts,
        notes,
        summary,
        covariates,
    )


def _leave_out_unknown(counts: np.ndarray, covariates: Mapping[str, np.ndarray], notes: list[str]) -> None:
    """A frame in which a covariate is not known is not scored, and later frames look back on its mean."""
    for name, values in covariates.items():
        is_unknown = np.isnan(values).reshape(*values.shape[:2], -1).any(2)
        if is_unknown.all():
            raise InputError(f"The covariate {name!r} has no value in any trial. Is it on the clock of the spikes?")
        if is_unknown.any():
            counts[is_unknown.repeat(counts.shape[1] // values.shape[1], axis=1)] = np.nan
            np.copyto(values, np.nanmean(values, (0, 1)), where=np.isnan(values))
            notes.append(f"{is_unknown.sum():,} of {is_unknown.size:,} frames have no {name!r}, and are left out.")


def _within(trials: Sequence[Trial], bins: TrialBins) -> np.ndarray:
    """``(trial, bin)``: which bins belong to a frame that ends within its simulated trial."""
    frame_ends = bins.edges[bins.bins_per_frame :: bins.bins_per_frame].repeat(bins.bins_per_frame)
    return frame_ends <= np.array([trial.duration_s or np.inf for trial in trials])[:, None] + 1e-6


def _counted(
    session: Session, kept: np.ndarray, onsets: np.ndarray, within: np.ndarray, bins: TrialBins, notes: list[str]
) -> np.ndarray:
    times = onsets[:, None] + bins.edges
    starts, stops = (times[:, :-1] + bins.latency).ravel(), (times[:, 1:] + bins.latency).ravel()
    check_size("The spike counts", (len(starts), len(session.units)), 4)
    counts = count_spikes(session.units, starts, stops)[0]
    gaps = {
        "lie past their trial's end": (times[:, 1:] > session.stops[kept, None] + OVERRUN).ravel(),
        "overlap invalid times": overlaps(session.invalid, starts, stops),
    }
    counts[~within.ravel()] = np.nan
    for reason, flags in gaps.items():
        gap = flags & within.ravel()
        if gap.any():
            counts[gap] = np.nan
            notes.append(f"{gap.sum():,} of {within.sum():,} bins {reason}, and are left out.")
    if all(np.isnan(each).all() for each in counts.T):
        raise InputError(f"No bin is left. {' '.join(notes)} If the trials are shorter, give dataset.window=.")
    return counts.reshape(len(kept), len(bins.edges) - 1, -1)


def _by_id(session: Session, trials: Sequence[Trial]) -> np.ndarray:
    """Each recorded trial's simulated one, or −1."""
    labels, ids = session.labels, session.ids
    if ids is None:
        if labels is None or len(labels) != len(trials):
            raise InputError("It has no 'trial' with each trial's id. Add one, or give dataset.match=stimulus.")
        ids = [as_label(trial.id) for trial in trials]  # the labels vouch for the order
    repeated = [each for each, count in Counter(ids).items() if count > 1]
    if repeated:
        raise InputError(
            f"Several trials have the id {some(repeated)}. Give each session a file of its own or, if the trials are "
            "numbered within each stimulus, give dataset.match=stimulus."
        )
    numbers = {as_label(trial.id): trial.number for trial in trials}
    found = np.array([numbers.get(each, -1) for each in ids], int)
    if labels is None:
        _check_numbered_alike(ids, trials, numbers)
        return found
    for place in np.flatnonzero(found >= 0):
        trial = trials[found[place]]
        own_labels = (trial.stimulus, *(value for _, value in trial.columns if value is not None))
        if not any(labels[place].casefold() == as_label(each).casefold() for each in own_labels):
            raise InputError(
                f"Its trial {ids[place]} shows {labels[place]!r}, but the simulated trial {trial.id} (line "
                f"{trial.line} of the table) shows {trial.stimulus!r}. Give the table a column 'trial' with the "
                "recording's ids. If its trials stand for any showing of their stimulus, give dataset.match=stimulus."
            )
    return found


def _check_numbered_alike(ids: list[str], trials: Sequence[Trial], numbers: dict[str, int]) -> None:
    """With no labels to check them by, ids that are off by one would give each trial its neighbour's spikes."""
    if ids and "0" not in ids and all(trial.id == str(trial.number) for trial in trials):
        raise InputError(
            f"Its trials begin at {in_order(ids)[0]!r}, and the simulated ones are numbered from 0, so each might get "
            "its neighbour's spikes. Give the table of trials a column 'trial' with these ids, or this file a column "
            "'stimulus' to check them by."
        )
    matched = sum(each in numbers for each in ids)
    for shift, word in (-1, "higher"), (1, "lower"):  # as with NWB's ids from 0 beside a spreadsheet's from 1
        if sum(each.isdecimal() and str(int(each) + shift) in numbers for each in ids) > matched:
            raise InputError(
                f"Its trials, {some(in_order(ids))}, seem to be numbered one {word} than the simulated ones, "
                f"{some(in_order(numbers))}, so each would get its neighbour's spikes. Number them alike, or give "
                "this file a column 'stimulus' to check them by."
            )


def _in_turn(session: Session, trials: Sequence[Trial]) -> np.ndarray:
    """The showings of a stimulus take its simulated trials one after the other, and then again."""
    if session.labels is None:
        raise InputError("Its trials have no 'stimulus' to match them by. Name the labels with dataset.label=NAME.")
    own: dict[str, list[int]] = {}
    for trial in trials:
        own.setdefault(as_label(trial.stimulus).casefold(), []).append(trial.number)
    shown: Counter[str] = Counter()
    found = np.full(len(session.labels), -1)
    for place, label in enumerate(label.casefold() for label in session.labels):
        if label in own:
            found[place] = own[label][shown[label] % len(own[label])]
            shown[label] += 1
    return found
