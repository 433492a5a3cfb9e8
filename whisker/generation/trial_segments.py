"""Simulated trials and the spikes that were recorded in them, cut into the segments that a recording's shards hold.

A ``split`` column in the table of trials says what is held out. Without one, about a fifth of each stimulus's trials
test and a tenth validate, or ``dataset.split=last`` tests on the end of the session. Trials with identical signals stay
in one split, and a few long trials are cut into blocks. Before a trial the whiskers read zero. A recurrent network gets
a long trial in segments, each after ``dataset.warm_up`` steps of its past, which bounds the memory that it can learn.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from neuro.recordings.bins import earlier_frames
from neuro.recordings.blocks import SPLITS, TEST, TRAIN, VAL, hold_out
from neuro.recordings.folds import Fold
from neuro.recordings.pooling import same_covariates
from neuro.recordings.segments import Segment, past_spikes
from neuro.recordings.splits import check_folds_are_free
from neuro.recordings.stretches import runs
from neuro.recordings.summary import Summary, Tally, tallied
from whisker.checks import time_span
from whisker.errors import InputError
from whisker.generation.session import SimulatedSession
from whisker.readers.trial_spikes import Recorded
from whisker.shards.layout import ANGLES, SignalLayout, with_angles
from whisker.shards.manifest import Manifest

_OF_TABLE = {"train": TRAIN, "val": VAL, "dev": VAL, "test": TEST}


@dataclass(frozen=True)
class Segmenting:
    """How trials become segments.

    Attributes
    ----------
    bin_samples
        Samples in a bin. None makes a whole trial one bin.
    lags
        Frames that a V1 model looks at. None is for a whisker network, which gets a short trial whole, and ``warm_up``
        frames before each segment of a longer one.
    bins
        The most in a segment.
    bins_per_frame
        The spikes are counted in this many parts of each of those bins, which are then called frames.
    past_bins
        How far back a model may look at the spikes, in the finer bins.
    fold
        The one whose trials are tested on, in a cross-validation.
    """

    bin_samples: int | None
    lags: int | None
    warm_up: int
    bins: int
    split: str
    bins_per_frame: int = 1
    past_bins: int = 0
    fold: Fold | None = None


def bin_edges(
    layout: SignalLayout, samples: int | None, window: Sequence[float] | None, parts: int
) -> tuple[np.ndarray, np.ndarray]:
    """Their edges in seconds from a trial's onset, and which of them lie in the window. A frame has ``parts``."""
    duration = layout.samples / layout.rate
    start, stop = time_span("dataset.window", window, math.ceil(duration * 1e6) / 1e6) or (0.0, duration)
    edges = np.array([start, stop]) if samples is None else np.arange(0, layout.samples + 1, samples) / layout.rate
    edges = np.append(np.linspace(edges[:-1], edges[1:], parts, endpoint=False, axis=1), edges[-1])
    counted = (start - 1e-9 <= edges[:-1]) & (edges[1:] <= stop + 1e-9)
    if start >= stop or not counted.any():
        raise InputError(f"No whole bin lies between {start:g} and {stop:g} s. See dataset.window and .bin_samples.")
    return edges, counted


def in_stored_order(session: Recorded, stored: Summary) -> Recorded:
    """The session with its neurons in the order of stored shards, if it has all of theirs. Any others come last."""
    names = [name for name, own in zip(stored.neurons, stored.experiment, strict=True) if own == session.name]
    places = {name.removeprefix(f"{session.name}/"): place for place, name in enumerate(names)}
    if not places.keys() <= set(session.neurons):
        return session
    order = np.argsort([places.get(name, len(places)) for name in session.neurons], kind="stable")
    neurons = [session.neurons[place] for place in order]
    return session._replace(neurons=neurons, multi=session.multi[order], counts=session.counts[..., order])


def _covariate_shapes(sessions: Sequence[Recorded]) -> dict[str, list[int]]:
    shapes = [{name: list(each.shape[2:]) for name, each in session.covariates.items()} for session in sessions]
    return same_covariates([session.name for session in sessions], shapes)


class TrialPool:
    """As `neuro.recordings.segments.ExperimentPool`, with a group of neurons for each session.

    A frame is a bin's raw signals, ``(sample, whisker, link, force|moment, axis)``. Every bin of a trial is scored,
    whatever the model: before the trial the whiskers read zero. Unless their table splits them, trials with the
    same signals are in the same split.

    With ``angles``, a frame is ``(sample, whisker, value)``, as `with_angles` joins them. Before the trial the whiskers
    stand at their first angles. The split is the same either way.
    """

    def __init__(
        self, manifest: Manifest, sessions: Sequence[Recorded], segmenting: Segmenting, angles: bool = False
    ) -> None:
        simulated = SimulatedSession(manifest)
        self._layout, self._trials = manifest.layout, simulated.trials
        self._samples = segmenting.bin_samples or self._layout.samples
        lengths = simulated.samples // self._samples if segmenting.bin_samples else np.ones(len(self._trials), int)
        self._length = int(lengths.max())
        self._is_simulated = np.arange(self._length) < lengths[:, None]
        self._example = lru_cache(1)(simulated.example)
        self._angles = angles

        used = list(dict.fromkeys(int(trial) for session in sessions for trial in session.trial))
        first: dict[bytes, int] = {}
        self._identity = np.zeros(len(self._trials), np.int64)
        for trial in used:
            digest = hashlib.sha256(self._example(trial).signals.data).digest()
            self._identity[trial] = first.setdefault(digest, len(first))
        notes = [f"{session.name}: {note}" for session in sessions for note in session.notes]
        self._has_own_split = any(trial.split != "train" for trial in self._trials)
        if segmenting.fold is not None:
            check_folds_are_free(segmenting.split, self._has_own_split)
        self._split = self._held_out(used, segmenting.fold or segmenting.split, notes)
        longest = max(int(np.diff(runs(self._split[trial, : lengths[trial]])).max(initial=1)) for trial in used)
        self._bins = math.ceil(longest / math.ceil(longest / segmenting.bins))
        is_whole = self._bins == self._length and (self._split == self._split[:, :1]).all()
        self._lags = 1 if is_whole else 1 + segmenting.warm_up
        if segmenting.lags:
            self._lags = segmenting.lags + earlier_frames(segmenting.lags, segmenting.bins_per_frame)

        self._sessions, tallies = list[Recorded](), []
        for session in sessions:
            of_bins = self._split[session.trial].repeat(segmenting.bins_per_frame, axis=1)
            totals = [tallied(session.counts[of_bins == split]) for split in range(len(SPLITS))]
            prefix = f"{session.name}/" if len(sessions) > 1 else ""
            names = [prefix + name for name in session.neurons]
            tallies.append(Tally(session.name, names, session.multi, np.stack(totals, 1)))
            fitted = tallies[-1].fitted
            if fitted.any():
                self._sessions.append(session._replace(counts=session.counts[..., fitted]))
        self.summary = Summary.of(
            tallies,
            [[tally] for tally in tallies if tally.fitted.any()],
            notes,
            lags=self._lags,
            bins=self._bins,
            frame=[self._samples, *self._felt(used[0], slice(1)).shape[1:]],
            spatial_axes=0,
            frame_rate=self._layout.rate / self._samples,
            grey=0.0,
            contrast=1.0,
            stimulus_type="<f4",
            count_type="<u2",
            held_out=self._kind_of_split(used),
            covariates=_covariate_shapes(sessions),
            bins_per_frame=segmenting.bins_per_frame,
            past_bins=segmenting.past_bins,
        )
        if not any(self.summary.spikes["val"]):
            raise InputError(
                f"No spike is left to {'validate' if self._sessions else 'train'} on. Trials with the same signals go "
                f"to one split, and {len(first)} of these {len(used)} differ. Simulate more that differ, or give the "
                "table a column 'split' with train, val and test."
            )

    def segments(self, split: str) -> Iterator[Segment]:
        for group, session in enumerate(self._sessions):
            for place, trial in enumerate(session.trial.tolist()):
                for start, end in runs(self._split[trial]).tolist():
                    if not self._is_simulated[trial, start] or SPLITS[self._split[trial, start]] != split:
                        continue
                    for first in range(start, end, self._bins):
                        segment = self._segment(group, place, first, min(first + self._bins, end))
                        if not np.isnan(segment.counts).all():
                            yield segment

    def _segment(self, group: int, place: int, first: int, stop: int) -> Segment:
        """From frame ``first`` to ``stop`` of the trial at this ``place`` in a session."""
        session, summary = self._sessions[group], self.summary
        trial, fine = int(session.trial[place]), summary.bins_per_frame
        counts = np.full((summary.segment_bins, session.counts.shape[2]), np.nan, np.float32)
        counts[: (stop - first) * fine] = session.counts[place, first * fine : stop * fine]
        time = np.full(counts.shape[1], place * self._length + first)
        frames = self._frames([trial])[np.arange(first, first + self._bins).clip(max=stop - 1)]
        covariates = past = None
        if summary.covariates:  # before the trial they keep their first value
            rows = np.arange(first - self._lags + 1, first + self._bins).clip(0, stop - 1)
            covariates = np.column_stack([session.covariates[name][place, rows] for name in summary.covariates])
        if summary.past_bins:
            is_known = self._split[trial, :stop] <= self._split[trial, first]
            rows_of_past, lead = summary.past_bins + len(counts), summary.past_bins - first * fine
            earliest = max(-lead, 0) // fine
            so_far = session.counts[place, earliest * fine : stop * fine]
            past = past_spikes(so_far, is_known[earliest:], rows_of_past, lead + earliest * fine)
        return Segment(group, self._stimulus(trial, first, stop), counts, time, frames, covariates, past=past)

    def _stimulus(self, trial: int, first: int, stop: int) -> np.ndarray:
        stimulus = np.zeros((self._lags - 1 + self._bins, *self.summary.frame), np.float32)
        earliest = first - self._lags + 1
        if self._angles:
            stimulus[..., -ANGLES:] = self._felt(trial, slice(1))[0, :, -ANGLES:]
        felt = self._felt(trial, slice(max(earliest, 0) * self._samples, stop * self._samples))
        stimulus[max(-earliest, 0) : stop - earliest] = felt.reshape(-1, *self.summary.frame)
        return stimulus

    def _felt(self, trial: int, samples: slice) -> np.ndarray:
        example = self._example(trial)
        signals = example.signals[0, samples]
        if not self._angles:
            return signals
        assert example.angles_deg is not None
        return with_angles(signals, example.angles_deg[0, samples])

    def _frames(self, trials: Sequence[int]) -> np.ndarray:
        """A number for each bin of these trials, which is the same where the signals are."""
        return (self._identity[trials, None] * self._length + np.arange(self._length)).ravel()

    def _kind_of_split(self, used: list[int]) -> str:
        """The key of `neuro.recordings.splits.HELD_OUT` whose words are true of all the held-out trials."""
        if self._has_own_split:
            return "own"
        trained = {trial for trial in used if (self._split[trial] == TRAIN).any()}
        held_out = {trial for trial in used if (self._split[trial] > TRAIN).any()}
        if trained & held_out:
            return "parts_of_trials"
        known = {self._trials[trial].stimulus for trial in trained}
        shown = {self._trials[trial].stimulus for trial in held_out}
        if shown <= known:
            return "known_stimuli"
        return "mixed_stimuli" if shown & known else "new_stimuli"

    def _held_out(self, used: list[int], how: str | Fold, notes: list[str]) -> np.ndarray:
        """``(trial, bin)``: places in `SPLITS`, or −1 past a trial's end."""
        split = np.full((len(self._trials), self._length), -1)
        if self._has_own_split:
            notes.append("The table of trials says which are held out.")
            split[used] = [[_OF_TABLE[self._trials[trial].split]] for trial in used]
            trained = [self._identity[trial] for trial in used if split[trial, 0] == TRAIN]
            seen = int(np.isin(self._identity[split[:, 0] > TRAIN], trained).sum())
            if seen:
                notes.append(f"{seen} held-out trials have the very signals of a training trial, so they are not new.")
            return np.where(self._is_simulated, split, -1)
        if how != "last":  # in order of time, a cycle of five or ten stimuli would keep some from training
            used = sorted(used, key=lambda trial: self._trials[trial].stimulus)
        place, frame = np.nonzero(self._is_simulated[used])
        frames = np.unique(self._frames(used).reshape(len(used), -1)[place, frame], return_inverse=True)[1]
        split[np.array(used)[place], frame] = hold_out([place], [frames], how)[0]
        return split
