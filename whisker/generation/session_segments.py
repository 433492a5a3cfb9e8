"""Tracked whiskers and the spikes that were recorded with them, in bins, and cut into the segments of shards."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuro.recordings.blocks import SPLITS, TRAIN, hold_out
from neuro.recordings.folds import Fold
from neuro.recordings.segments import Segment, past_spikes
from neuro.recordings.spikes import count_spikes, overlaps
from neuro.recordings.stretches import runs
from neuro.recordings.summary import Summary, Tally, tallied
from sim.tracking.options import TrackingOptions
from sim.variables import named_variables
from whisker.checks import number
from whisker.errors import InputError
from whisker.generation.named_inputs import BinnedVariables, chosen_names, chosen_whiskers, first_samples
from whisker.readers.file_kinds import is_table
from whisker.readers.folders import RecordingFiles, find_recordings
from whisker.readers.tracked import TrackedSession, read_tracked_session, spike_options

_BINS_AT_ONCE = 50_000


@dataclass(frozen=True, eq=False)
class VariablesAndSpikes:
    """One session in bins, whether its variables were tracked or simulated.

    Attributes
    ----------
    trial
        ``(bin,)``: a number that changes wherever a bin does not follow the one before it.
    counts_of
        From a neuron's place to its ``(bin,)`` counts, which are NaN where it was not recorded.
    """

    name: str
    inputs: BinnedVariables
    trial: np.ndarray
    neurons: Sequence[str]
    counts_of: Callable[[int], np.ndarray]
    notes: Sequence[str]


class SessionBins:
    """The bins of a tracked session: whole frames of the video, within its trials."""

    def __init__(self, session: TrackedSession, bin_ms: float) -> None:
        self.units = session.units
        times, rate = session.tracking.times, session.tracking.frame_rate
        self.samples = max(round(number("dataset.bin_ms", bin_ms, 0.1, 1000) * rate / 1000), 1)
        self.first, self.trial = first_samples(session.spans, self.samples)
        if not len(self.first):
            raise InputError(f"No trial of {session.name} has dataset.bin_ms={bin_ms:g} ms of tracking.")
        self.starts = times[self.first] - 0.5 / rate  # a frame shows the middle of its time
        self.stops = times[self.first + self.samples - 1] + 0.5 / rate
        follows = np.diff(self.first) == self.samples
        follows &= np.diff(self.trial) == 0
        self.stops[:-1][follows] = self.starts[1:][follows]  # so that a camera's jitter loses or doubles no spike
        self.is_invalid = overlaps(session.invalid, self.starts, self.stops)

    def counts(self, bins: slice = slice(None), units: slice = slice(None)) -> np.ndarray:
        """``(bin, unit)``, with NaN where a unit was not recorded."""
        counts = count_spikes(self.units[units], self.starts[bins], self.stops[bins])[0]
        counts[self.is_invalid[bins]] = np.nan
        return counts


def binned_inputs(
    session: TrackedSession, bins: SessionBins, inputs: Any, whiskers: Any, stiffness: Any
) -> BinnedVariables:
    variables = named_variables(session.tracking, stiffness)
    names, places = chosen_names(variables, inputs), chosen_whiskers(variables.whiskers, whiskers)
    return BinnedVariables(variables, names, places, bins.first, bins.samples)


class SessionPool:
    """As `neuro.recordings.segments.ExperimentPool`, for a tracked session. A frame is a bin's ``(channel,)`` inputs.

    Every bin of a trial in which the inputs are known is scored, whatever the model's lags. Before the trial, and
    where tracking was lost, a model looks back on the inputs' means. Spikes are counted as the segments are made.
    """

    def __init__(
        self,
        session: TrackedSession,
        bins: SessionBins,
        inputs: BinnedVariables,
        lags: int,
        length: int,
        split: str | Fold,
        past_bins: int,
    ) -> None:
        self._bins, self._lags, self._length = bins, lags, length
        (self._split,) = hold_out([bins.trial], [np.arange(len(bins.trial))], split)
        self._inputs, channels = inputs.channels(self._split == TRAIN)
        self._is_lost = np.zeros(len(bins.trial), bool)
        for channel in self._inputs.T:
            self._is_lost |= np.isnan(channel)
        notes = list(session.notes)
        if self._is_lost.any():
            notes.append(f"{self._is_lost.sum():,} of {len(self._is_lost):,} bins lack tracking, and are left out.")

        totals = np.zeros((2, len(SPLITS), len(session.units)))
        for start in range(0, len(bins.trial), _BINS_AT_ONCE):
            rows = slice(start, start + _BINS_AT_ONCE)
            counts = bins.counts(rows)
            for place in range(len(SPLITS)):
                totals[:, place] += tallied(counts[(self._split[rows] == place) & ~self._is_lost[rows]])
        tally = Tally(session.name, [unit.id for unit in session.units], session.multi, totals)
        self._fitted = tally.fitted
        is_cut = len(runs(bins.trial, self._split)) > len(runs(bins.trial))
        self.summary = Summary.of(
            [tally],
            [[tally]],
            notes,
            lags=lags,
            bins=length,
            frame=[len(channels)],
            spatial_axes=0,
            frame_rate=inputs.rate,
            grey=0.0,
            contrast=1.0,
            stimulus_type="<f4",
            count_type="<u2",
            held_out="parts_of_trials" if is_cut and bins.trial[-1] else "stretches",
            past_bins=past_bins,
            channels=channels,
        )
        for name in "train", "val":
            if not any(self.summary.spikes[name]):
                raise InputError(f"No spike of {session.name} is left in the {name} split. It needs a longer session.")

    def segments(self, split: str) -> Iterator[Segment]:
        trial, back = self._bins.trial, self.summary.past_bins
        chunk_bins = max(_BINS_AT_ONCE // self._length, 1) * self._length  # a whole number of segments
        for start, end in runs(trial, self._split).tolist():
            if SPLITS[self._split[start]] != split:
                continue
            begun = int(np.searchsorted(trial, trial[start]))
            for chunk in range(start, end, chunk_bins):
                rows = slice(max(chunk - back, begun), min(chunk + chunk_bins, end))
                counts = self._bins.counts(rows)[:, self._fitted]
                for first in range(chunk, rows.stop, self._length):
                    earliest, stop = max(first - back, begun), min(first + self._length, end)
                    segment = self._segment(begun, first, stop, counts[earliest - rows.start : stop - rows.start])
                    if not np.isnan(segment.counts).all():
                        yield segment

    def _segment(self, begun: int, first: int, stop: int, so_far: np.ndarray) -> Segment:
        """From bin ``first`` to ``stop`` of a trial that has ``begun`` earlier. The counts ``so_far`` end with it."""
        back, earliest = self.summary.past_bins, first - self._lags + 1
        stimulus = np.zeros((self._lags - 1 + self._length, *self.summary.frame), np.float32)
        stimulus[max(begun - earliest, 0) : stop - earliest] = self._inputs[max(earliest, begun) : stop]
        stimulus[np.isnan(stimulus)] = 0
        counts = np.full((self._length, so_far.shape[1]), np.nan, np.float32)
        counts[: stop - first] = np.where(self._is_lost[first:stop, None], np.nan, so_far[first - stop :])
        past = None
        if back:
            is_known = self._split[stop - len(so_far) : stop] <= self._split[first]
            past = past_spikes(so_far, is_known, back + self._length, back + stop - first - len(so_far))
        frames = np.arange(first, first + self._length).clip(max=stop - 1)
        return Segment(0, stimulus, counts, np.full(counts.shape[1], first), frames, past=past)


def session_files(path: Any, spikes: Any) -> tuple[Path, Path]:
    """The tracking and the spikes that ``dataset.path`` and ``dataset.spikes`` name."""
    if path is None:
        raise InputError(
            "To predict neurons from tracked whiskers, give dataset.path=FILE with the tracking and, if they are in "
            "another file, dataset.spikes=FILE. See docs/tutorials/session.md."
        )
    tracking = Path(str(path)).expanduser()
    if not tracking.is_file():
        raise InputError(
            f"dataset.path={path} is not a file of tracking. For a folder of simulated trials, give dataset=trials."
        )
    if spikes is None and is_table(tracking):
        raise InputError("A table of tracking holds no spikes. Give their file with dataset.spikes=FILE.")
    return tracking, tracking if spikes is None else Path(str(spikes)).expanduser()


def only_session(recordings: Sequence[RecordingFiles]) -> RecordingFiles:
    if len(recordings) > 1:
        raise InputError(f"dataset.spikes holds {len(recordings)} sessions, and one file of tracking goes with one.")
    return recordings[0]


def tracked_variables_and_spikes(settings: Mapping[str, Any], inputs: Any, bin_ms: float) -> VariablesAndSpikes:
    """The session that the options of ``dataset=session`` describe, with other inputs and bins."""
    tracking, spikes = session_files(settings["path"], settings["spikes"])
    options = spike_options(settings)
    files = only_session(find_recordings([spikes], options))
    session = read_tracked_session(tracking, files, TrackingOptions.among(settings), options)
    bins = SessionBins(session, bin_ms)
    return VariablesAndSpikes(
        session.name,
        binned_inputs(session, bins, inputs, settings["whiskers"], settings["stiffness"]),
        bins.trial,
        [unit.id for unit in session.units],
        lambda place: bins.counts(units=slice(place, place + 1))[:, 0],
        [session.summary, *session.notes],
    )
