"""Experiments pooled for fitting, and cut into segments whose lags never cross the edge of a trial or a split."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from neuro.errors import InputError, some
from neuro.recordings.blocks import SPLITS, TRAIN
from neuro.recordings.experiment import Experiment
from neuro.recordings.folds import Fold
from neuro.recordings.likelihoods import GAUSSIAN, POISSON, working_units
from neuro.recordings.pooling import (
    covariate_shapes,
    grey_and_contrast,
    neuron_names,
    notes_on_differences,
    shared_bins_per_frame,
    shared_likelihood,
    smallest_type,
)
from neuro.recordings.splits import SPLIT_RULE, split_frames
from neuro.recordings.stretches import numbered, runs
from neuro.recordings.summary import Summary, Tally, tallied

BINS_OF_AN_IMAGE = 10
"""A flashed image comes with all its trials, so it takes the place of this many bins in a segment."""


class Segment(NamedTuple):
    """A stretch of stimulus and the counts ``(bin, neuron of the group)`` that it evoked; NaN where there are none.

    ``start`` is the first bin's frame in each neuron's own experiment, or −1. ``frames`` is the same for bins that are
    repeats of each other. ``covariates``, ``(frame, column)`` with all of them side by side, and ``stimulus_id``,
    ``(frame,)``, have a row for each frame of the stimulus. Where that is padding, they are 0 and −1.

    The counts of flashed images are ``(image, repeat, neuron)``.

    ``past`` holds the spikes that a bin may depend on, ``(Summary.past_bins + bin, neuron)``. It ends where ``counts``
    does. It is NaN where a neuron was not recorded, before the trial or a gap, and in the bins of a later split.
    """

    group: int
    stimulus: np.ndarray
    counts: np.ndarray
    start: np.ndarray
    frames: np.ndarray
    covariates: np.ndarray | None = None
    stimulus_id: np.ndarray | None = None
    past: np.ndarray | None = None


def past_spikes(counts: np.ndarray, is_known: np.ndarray, rows: int, lead: int) -> np.ndarray:
    """A segment's ``past``, of ``rows`` bins. ``counts`` begin ``lead`` bins after its first.

    ``is_known`` says of each of their frames whether its spikes may be used.
    """
    past = np.full((rows, counts.shape[1]), np.nan, np.float32)
    known = np.where(is_known.repeat(len(counts) // len(is_known))[:, None], counts, np.nan)
    known, lead = known[max(-lead, 0) :], max(lead, 0)
    past[lead : lead + len(known)] = known
    return past


class ExperimentPool:
    """Experiments as one set of training data.

    Parameters
    ----------
    split, frames_per_bin, rule, fold
        See `neuro.recordings.splits.split_frames`.
    unlike
        Pool experiments whose frame rates or bars differ. Narrower stimuli are centred, with grey beside them.
    past_bins
        How far back, in bins, a model may look at the spikes.
    """

    def __init__(
        self,
        experiments: Sequence[Experiment],
        lags: int,
        bins: int = 50,
        split: str = "blocks",
        unlike: bool = False,
        frames_per_bin: int = 1,
        rule: int = SPLIT_RULE,
        past_bins: int = 0,
        fold: Fold | None = None,
    ) -> None:
        likelihood = shared_likelihood(experiments)
        repeats = max(0 if each.by_repeat is None else each.by_repeat.shape[2] for each in experiments)
        if past_bins and (repeats or likelihood != POISSON):
            raise InputError("model.history and model.coupling need counts of spikes in time. Leave them off.")
        if repeats:
            lags, bins = 1, max(bins // BINS_OF_AN_IMAGE, 1)
        self._lags, self._bins = lags, bins
        bins_per_frame = shared_bins_per_frame(experiments)
        covariates = covariate_shapes(experiments)
        splitting = split_frames([each.without_gaps() for each in experiments], split, lags, frames_per_bin, rule, fold)
        frames, experiments = splitting.frames, splitting.frames.experiments
        notes = [f"{each.name}: {note}" for each in experiments for note in each.notes]
        notes += [*notes_on_differences(experiments, unlike), *splitting.notes]
        self._grey, contrast = grey_and_contrast(experiments, frames.by_experiment(splitting.split))
        self._shape = np.max([each.stimulus.shape[1:] for each in experiments], axis=0).astype(int).tolist()
        self._interleaved = splitting.interleaved

        shown = frames.same_view(splitting.ties.unit, lags) if self._interleaved else frames.identity
        stimulus_ids, codes = frames.stimulus_ids
        by_frame = map(frames.by_experiment, (frames.identity, shown, splitting.scored(lags), codes, splitting.split))
        members = [_Member(*each) for each in zip(experiments, neuron_names(experiments), *by_frame, strict=True)]
        self._groups = _grouped([member for member in members if member.fitted.any()], frames.source)
        most = max((np.nanmax(member.responses, initial=0) for group in self._groups for member in group), default=0)
        count_type = "|u1" if most < 255 else "<u2"
        self.summary = Summary.of(
            [member.tally for member in members],
            [[member.tally for member in group] for group in self._groups],
            notes,
            lags=lags,
            bins=bins,
            frame=self._shape,
            spatial_axes=experiments[0].spatial_axes,
            frame_rate=next((each.frame_rate for each in experiments if each.frame_rate), None),
            bar_width_deg=next((each.bar_width_deg for each in experiments if each.bar_width_deg), None),
            grey=self._grey,
            contrast=contrast,
            stimulus_type=smallest_type(experiments, self._grey),
            count_type=count_type if likelihood == POISSON else "<f4",
            held_out=splitting.kind,
            split_rule=rule,
            covariates=covariates,
            stimulus_ids=stimulus_ids,
            bins_per_frame=bins_per_frame,
            past_bins=past_bins,
            likelihood=likelihood,
            repeats=repeats,
        )
        for name in ("train", "val"):
            if not any(self.summary.spikes[name]):
                what = "spike" if likelihood == POISSON else "response"
                raise InputError(
                    f"No {what} of {some(each.name for each in experiments)} is left in the {name} split. The first "
                    f"{lags} bins of each trial and block are only looked back into, and repeated frames all go to one "
                    f"split. It needs {what}s, and longer or more varied trials, or a lower model.lags. To test on new "
                    "trials of a few known stimuli, give your own split."
                )

    def segments(self, split: str) -> Iterator[Segment]:
        """Group by group. What several experiments of a group saw is one segment, so it is computed once."""
        number, fine = SPLITS.index(split), self.summary.bins_per_frame
        for group_number, group in enumerate(self._groups):
            edges = np.cumsum([0, *(member.fitted.sum() for member in group)])
            for showings in self._showings(group, number):
                counts = np.full((self._bins * fine, self.summary.repeats or 1, edges[-1]), np.nan, np.float32)
                start = np.full(edges[-1], -1)
                past = np.full((self.summary.past_bins + len(counts), edges[-1]), np.nan, np.float32)
                for place, first, stop in showings:
                    member, columns = group[place], slice(*edges[place : place + 2])
                    own = member.responses[first * fine : stop * fine][..., member.fitted]
                    counts[: len(own), : own.shape[1], columns] = own
                    start[columns] = first
                    if self.summary.past_bins:
                        past[:, columns] = self._past(member, first, stop, number)
                rows: np.ndarray | slice = slice(self._lags - 1 + stop - first)
                if self._interleaved:
                    is_scored = member.scored[first:stop] == number
                    counts[: (stop - first) * fine][~is_scored.repeat(fine)] = np.nan
                    rows = np.flatnonzero(np.convolve(is_scored, np.ones(self._lags)))
                if not np.isnan(counts).all():
                    seen = np.arange(first - self._lags + 1, stop)[rows]
                    frames = member.shown[np.arange(first, first + self._bins).clip(max=stop - 1)]
                    stimulus = self._stimulus(member, seen, rows)
                    extras = self._extras(member, seen, rows)
                    counts = counts if self.summary.repeats else counts[:, 0]
                    yield Segment(
                        group_number, stimulus, counts, start, frames, *extras, past if self.summary.past_bins else None
                    )

    def _past(self, member: "_Member", first: int, stop: int, split: int) -> np.ndarray:
        """The spikes of one member before and in a segment. Training sees no held-out spike, nor val a test one."""
        fine, back = self.summary.bins_per_frame, self.summary.past_bins
        earliest = max(first - math.ceil(back / fine), 0)
        stretch, splits = member.stretch[earliest:stop], member.split[earliest:stop]
        is_known = (stretch == member.stretch[first]) & (splits >= TRAIN) & (splits <= split)
        counts = member.counts[earliest * fine : stop * fine, member.fitted]
        return past_spikes(counts, is_known, back + self.summary.segment_bins, back - (first - earliest) * fine)

    def _showings(self, group: Sequence["_Member"], split: int) -> Iterator[list[tuple[int, int, int]]]:
        """For each segment, the members that saw it, and its first and past-the-last bin in each."""
        found: dict[Any, list[tuple[int, int, int]]] = {}
        for place, member in enumerate(group):
            times: Counter[Any] = Counter()
            for first, stop in self._spans(member, split):
                seen = slice(first - self._lags + 1, stop)
                content = member.identity[seen].tobytes()
                if self._interleaved:
                    content += (member.scored[first:stop] == split).tobytes()
                if self.summary.stimulus_ids:
                    content += member.stimulus_id[seen].tobytes()
                key = hashlib.sha256(content).digest()
                times[key] += 1
                found.setdefault((key, times[key]), []).append((place, first, stop))
        return iter(found.values())

    def _spans(self, member: "_Member", split: int) -> Iterator[tuple[int, int]]:
        """The first and past-the-last bin of each segment. Where splits are interleaved, not all between are scored."""
        is_scored = member.scored == split
        if self._interleaved:
            places, done = np.flatnonzero(is_scored), 0
            while done < len(places):
                first = int(places[done])
                limit = first + self._bins
                if self.summary.past_bins:  # one row of spikes cannot be the past of two trials
                    limit = min(limit, int(np.searchsorted(member.stretch, member.stretch[first], "right")))
                done = int(np.searchsorted(places, limit))
                yield first, int(places[done - 1]) + 1
            return
        stretches = runs(is_scored)
        for start, end in stretches[is_scored[stretches[:, 0]]].tolist():
            for first in range(start, end, self._bins):
                yield first, min(first + self._bins, end)

    def _stimulus(self, member: "_Member", frames: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """The ``frames`` that scored bins look back on, in these ``rows``. All else is grey."""
        seen = member.experiment.seen(frames, self._grey)
        stimulus = np.full((self._lags - 1 + self._bins, *self._shape), self._grey, np.float32)
        margins = [(whole - size) // 2 for whole, size in zip(self._shape, seen.shape[1:], strict=True)]
        stimulus[rows, *(slice(at, at + size) for at, size in zip(margins, seen.shape[1:], strict=True))] = seen
        return stimulus

    def _extras(
        self, member: "_Member", frames: np.ndarray, rows: np.ndarray | slice
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        covariates = stimulus_id = None
        length = self._lags - 1 + self._bins
        if self.summary.covariates:
            values = np.column_stack([member.experiment.covariates[name][frames] for name in self.summary.covariates])
            covariates = np.zeros((length, values.shape[1]), np.float32)
            covariates[rows] = values
        if self.summary.stimulus_ids:
            stimulus_id = np.full(length, -1)
            stimulus_id[rows] = member.stimulus_id[frames]
        return covariates, stimulus_id


class _Member:
    """An experiment in a pool, with each frame's identity, number as a repeat, scored split, stimulus id and split."""

    def __init__(
        self,
        experiment: Experiment,
        names: list[str],
        identity: np.ndarray,
        shown: np.ndarray,
        scored: np.ndarray,
        stimulus_id: np.ndarray,
        split: np.ndarray,
    ) -> None:
        self.split = split
        self.experiment, self.counts = experiment, experiment.counts
        # (bin, repeat, neuron)
        self.responses = self.counts[:, None] if experiment.by_repeat is None else experiment.by_repeat.swapaxes(1, 2)
        self.identity, self.scored, self.stimulus_id = identity, scored, stimulus_id
        # What an eye movement shifted is no repeat: the differences that it makes would be taken for noise.
        self.shown = shown if experiment.eye is None else np.arange(len(identity))
        self.can_share = experiment.eye is None and not experiment.covariates
        self.tally = Tally(experiment.name, names, experiment.multi, *self._totals())
        self.fitted = self.tally.fitted

    def _totals(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The ``totals`` and ``units`` of its `Tally`."""
        neurons, likelihood = self.counts.shape[1], self.experiment.likelihood
        totals, step = np.zeros((2, len(SPLITS), neurons)), max(2**18 // self.responses[0].size, 1)
        of_bins = self.scored.repeat(self.experiment.bins_per_frame)
        for start in range(0, len(of_bins), step):
            rows = slice(start, start + step)
            for number in range(len(SPLITS)):
                totals[:, number] += tallied(self.responses[rows][of_bins[rows] == number].reshape(-1, neurons))
        if likelihood == POISSON:
            return totals, None
        offsets, scales = working_units(self.responses[of_bins == TRAIN].reshape(-1, neurons), likelihood)
        weights = totals[1] if likelihood == GAUSSIAN else np.ceil(totals[0] / np.where(scales > 0, scales, 1))
        totals[0] = np.where(scales > 0, weights, 0)
        return totals, np.array([offsets, scales])

    @cached_property
    def stretch(self) -> np.ndarray:
        """A number for each frame, which changes at the edge of a trial and at a gap."""
        return numbered(self.experiment.trial)


def _grouped(members: Sequence[_Member], source: np.ndarray) -> list[list[_Member]]:
    """Experiments join the first whose frames they mostly share. Eye movements and covariates make frames differ.

    ``source`` is the experiment that each identity first came in.
    """
    origins = {member: np.bincount(source[member.identity], minlength=source[-1] + 1) for member in members}

    def mostly_share(*pair: _Member) -> bool:
        shorter, longer = sorted(pair, key=lambda member: len(member.identity))
        # Counting by origin rules most pairs out without a look at their frames.
        if 2 * origins[shorter][origins[longer] > 0].sum() <= len(shorter.identity):
            return False
        return bool(np.isin(shorter.identity, longer.identity, kind="table").mean() > 0.5)

    groups: list[list[_Member]] = []
    for member in members:
        for group in groups:
            if member.can_share and group[0].can_share and mostly_share(member, group[0]):
                group.append(member)
                break
        else:
            groups.append([member])
    return groups
