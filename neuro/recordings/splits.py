"""Which frames are held out. What was shown twice is in one split, unless the user's own split says otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from neuro.errors import InputError, some
from neuro.recordings.experiment import Experiment, coarse_bins, numbered, runs, trial_spans
from neuro.recordings.repeats import Frames, Ties, position_in_run

SPLITS = ("train", "val", "test", "repeats")
TRAIN, VAL, TEST, REPEATS = range(4)
BLOCK = 1000
"""Longer trials are cut into blocks of about this many frames."""

SPLIT_RULE = 2
"""The version of the rule. Stored runs are resumed by their own, so a change that moves any split needs a new one.

Rule 1 knew repeated stretches and whole trials only, and dealt blocks out in order of time whatever their lengths.
"""

HELD_OUT = {
    "stretches": "stretches of stimulus that were never trained on",
    "images": "images or clips that were never trained on",
    "sequences": "new sequences, whose single frames may have been trained on",
    "known_stimuli": "new trials of stimuli that were trained on, and not new stimuli",
    "new_stimuli": "trials of stimuli that were never trained on",
    "mixed_stimuli": "new trials, whose stimuli may have been trained on",
    "parts_of_trials": "parts of trials, whose other parts may have been trained on",
    "own": "the frames that your own split holds out",
    "unrecorded": "held-out frames",
}
"""The kinds of split, each with words that are true of its test data."""

_FEWEST_REPEATS = 4
_SHORT_RUN = 50  # frames. Runs of a user's split that are shorter than this share segments.


@dataclass(frozen=True, eq=False)
class Splitting:
    """How the frames of some experiments, laid end to end, are held out.

    Attributes
    ----------
    frames
        The experiments at the width of their bins.
    split
        Each frame's place in `SPLITS`, or −1.
    interleaved
        Whether splits or trials alternate so fast that a segment must span several of them.
    kind
        A key of `HELD_OUT`.
    """

    frames: Frames
    ties: Ties
    split: np.ndarray
    interleaved: bool
    kind: str
    notes: list[str] = field(default_factory=list)

    def scored(self, lags: int) -> np.ndarray:
        """The split that each bin is scored in, or −1 if its lags reach into another trial or split."""
        if not self.interleaved:
            return np.where(position_in_run(self.frames.trial, self.split) >= lags, self.split, np.int8(-1))
        in_trial = position_in_run(self.frames.trial)
        scored = np.full(len(self.split), -1, np.int8)
        for number in range(len(SPLITS)):
            visible = (self.split == number) | (self.ties.blank & (self.split >= 0))
            history = np.minimum(position_in_run(visible), in_trial)
            scored[(self.split == number) & (history >= lags - 1)] = number
        return scored


def split_frames(
    experiments: Sequence[Experiment], how: str, lags: int, frames_per_bin: int = 1, rule: int = SPLIT_RULE
) -> Splitting:
    """Hold out frames by the experiments' own ``split``, or else as `hold_out` does.

    ``how="sequences"`` is ``blocks`` without regard to single images and ids.
    """
    frames = Frames([each.coarser(frames_per_bin) for each in experiments])
    if any(each.split is not None for each in experiments):
        return _own_split(frames, how, lags)
    if rule == 1:
        ties = Ties.of_copies(frames.identity)
        return Splitting(frames, ties, _deal(frames.trial, ties, frames.edges, how), False, "unrecorded")
    if how == "sequences":
        return replace(_by_ties(frames, Ties.of_copies(frames.identity), "blocks", lags), kind="sequences")
    if frames_per_bin > 1:
        # Averaging mixes an image with its neighbours, so images must be recognised before it.
        fine = Frames(experiments)
        ties = fine.ties()
        if ties.has_images:
            splitting = _by_ties(fine, ties, how, lags * frames_per_bin)
            return _usable(_coarser(splitting, frames, frames_per_bin), how, lags)
    return _usable(_by_ties(frames, frames.ties(), how, lags), how, lags)


def _by_ties(frames: Frames, ties: Ties, how: str, lags: int) -> Splitting:
    in_trial = np.where(frames.trial >= 0, position_in_run(frames.trial), -1)
    interleaved = ties.has_images or bool(in_trial.max() == lags - 1)
    can_be_scored = in_trial >= (lags - 1 if interleaved else lags)
    split = _deal(frames.trial, ties, frames.edges, how, can_be_scored)
    return Splitting(frames, ties, split, interleaved, "images" if ties.has_images else "stretches")


def _coarser(fine: Splitting, frames: Frames, width: int) -> Splitting:
    """A bin is in the split of its images, or in none if they disagree."""
    starts = zip(fine.frames.experiments, fine.frames.edges, strict=False)
    bins = np.concatenate([coarse_bins(each.trial, width)[0] + edge for each, edge in starts])
    blank = fine.ties.blank[bins]
    main = bins[np.arange(len(bins)), blank.argmin(1)]
    agree = (blank | (fine.split[bins] == fine.split[main, None])).all(1)
    ties = replace(fine.ties, identity=frames.identity, unit=fine.ties.unit[main], blank=blank.all(1))
    return replace(fine, frames=frames, ties=ties, split=np.where(agree, fine.split[main], np.int8(-1)))


def _usable(splitting: Splitting, how: str, lags: int) -> Splitting:
    """Images that follow each other faster than a model looks back cannot be held out one by one."""
    if not splitting.ties.has_images:
        return splitting
    frames, scored = splitting.frames, splitting.scored(lags)
    in_trial = (frames.trial >= 0) & (position_in_run(frames.trial) >= lags - 1)
    kept = np.bincount(scored[scored >= 0], minlength=len(SPLITS))
    dealt = np.bincount(splitting.split[in_trial & (splitting.split >= 0)], minlength=len(SPLITS))
    if splitting.ties.like_noise and (kept < dealt / 2).any():
        note = (
            "The same few frames recur in ever new orders, as in a noise movie. So the held-out sequences are new, but "
            "their single frames are not."
        )
        return replace(_by_ties(frames, Ties.of_copies(frames.identity), how, lags), kind="sequences", notes=[note])
    if ((kept < dealt / 20) & (kept < 200)).any():
        raise InputError(
            f"Images are shown more than once, so each must be in one split. But with model.lags={lags}, nearly every "
            "held-out bin looks back on an image of another split. Lower model.lags (to 1 if each row is a trial). To "
            "test on new sequences of known images instead, give dataset.split=sequences, or give your own split."
        )
    lost = int(in_trial.sum() - kept.sum())
    if lost > in_trial.sum() / 10:
        note = f"{lost:,} of {in_trial.sum():,} bins look back on an image of another split, and are not scored."
        return replace(splitting, notes=[note])
    return splitting


def _own_split(frames: Frames, how: str, lags: int) -> Splitting:
    lacking = [each.name for each in frames.experiments if each.split is None]
    if lacking:
        raise InputError(
            f"Some experiments have their own split, but {some(lacking)} has none, so it might be trained on what they "
            "hold out. Give a split to all or to none."
        )
    split = np.full(len(frames.trial), -1, np.int8)
    for each, own in zip(frames.experiments, frames.by_experiment(split), strict=True):
        for number, name in enumerate(SPLITS):
            own[(each.split == name) & (each.trial >= 0)] = number
    if not (split == TRAIN).any():
        raise InputError("Your own split has no frame in 'train'.")

    notes = [] if how == "blocks" else [f"The recording has its own split, which is used instead of split={how}."]
    ties = frames.ties()
    held_out = ties.unit[(split > TRAIN) & ~ties.blank]
    known = int(np.isin(held_out, ties.unit[(split == TRAIN) & ~ties.blank]).sum())
    if known:
        notes.append(f"In your own split, {known:,} of {len(held_out):,} held-out frames show what is also trained on.")

    blank, interleaved = np.zeros(len(split), bool), False
    if not (split == VAL).any():
        validation = _validation(frames, split == TRAIN, lags, known_stimuli=2 * known > len(held_out))
        split = np.where(split == TRAIN, validation.split, split)
        blank, interleaved = validation.ties.blank, validation.interleaved
        notes.append("Your own split has no 'val', so about an eighth of its training frames are used for validation.")
    spans = runs(frames.trial, split)
    lengths = np.diff(spans[split[spans[:, 0]] >= 0])
    interleaved = interleaved or bool(np.median(lengths) < max(_SHORT_RUN, lags + 1))
    return Splitting(frames, replace(ties, blank=blank), split, interleaved, "own", notes)


def _validation(frames: Frames, is_training: np.ndarray, lags: int, known_stimuli: bool) -> Splitting:
    """Validation frames from among the training frames. Like the test, they show either known stimuli or new ones."""
    masks = zip(frames.experiments, frames.by_experiment(is_training), strict=True)
    training = Frames([replace(each, trial=np.where(mask, each.trial, -1)) for each, mask in masks])
    ties = Ties.of_copies(np.arange(len(is_training))) if known_stimuli else training.ties()
    return _usable(_by_ties(training, ties, "validation", lags), "validation", lags)


def hold_out(trials: Sequence[np.ndarray], identities: Sequence[np.ndarray], how: str) -> list[np.ndarray]:
    """Each frame's place in `SPLITS`, or −1 between trials, given each experiment's `Experiment.trial`.

    ``blocks`` tests on every fifth trial or block from the third, as the Butts lab does, and validates on every tenth.
    ``last`` tests on the last fifth, and validates on every eighth block of the rest. A frozen sequence that was
    repeated among fresh ones is set apart. Frames with the same identity, a number below that of all the frames, are
    in one split. Of experiments that share frames, the longest decides.
    """
    edges = np.cumsum([0, *map(len, trials)])
    split = _deal(np.concatenate(trials), Ties.of_copies(np.concatenate(identities)), edges, how)
    return np.split(split, edges[1:-1])


def _deal(
    trials: np.ndarray, ties: Ties, edges: np.ndarray, how: str, can_be_scored: np.ndarray | None = None
) -> np.ndarray:
    """`hold_out` for experiments that lie end to end. Each unit goes with the block in which it first comes."""
    split_of = np.full(len(trials), -1, np.int8)
    experiments = [slice(start, stop) for start, stop in pairwise(edges)]
    for own in experiments if how != "validation" else ():
        split_of[ties.unit[own][_frozen(trials[own], ties.identity[own])]] = REPEATS
    for own in sorted(experiments, key=lambda own: own.start - own.stop):
        trial, identity, unit = trials[own], ties.identity[own], ties.unit[own]
        usable = np.flatnonzero((trial >= 0) & (split_of[unit] != REPEATS))
        if not len(usable):
            continue
        fresh = usable[np.sort(np.unique(identity[usable], return_index=True)[1])]
        lead = np.arange(len(fresh))  # the first of the fresh frames of each one's unit
        if ties.unit is not ties.identity:
            showing = numbered(unit, trial)
            fresh = fresh[showing[fresh] == showing[fresh][_first_alike(unit[fresh])]]
            lead = _first_alike(unit[fresh])
        block = numbered(_blocks(numbered(trial)[fresh])[lead])
        is_late = lead >= int(0.8 * len(fresh))
        split = _pattern(block, is_late, how)
        if can_be_scored is not None:
            split = _balanced(split, block, can_be_scored[own][fresh], how)
        undecided = split_of[unit[fresh]] < 0
        split_of[unit[fresh][undecided]] = split[undecided]
    return np.where(trials >= 0, split_of[ties.unit], np.int8(-1))


def _first_alike(values: np.ndarray) -> np.ndarray:
    _, first, which = np.unique(values, return_index=True, return_inverse=True)
    return first[which]


def _pattern(block: np.ndarray, is_late: np.ndarray, how: str) -> np.ndarray:
    if how == "blocks":
        return np.select([block % 5 == 2, block % 10 == 5], [TEST, VAL], TRAIN)
    return np.select([is_late & (how == "last"), block % 8 == 3], [TEST, VAL], TRAIN)


def _balanced(split: np.ndarray, block: np.ndarray, can_be_scored: np.ndarray, how: str) -> np.ndarray:
    """Deal again, longest blocks first, if a split has under a quarter of its share of the bins.

    That happens when long and short trials alternate, or when there are only a few stimuli.
    """
    if not can_be_scored.any():
        can_be_scored = np.ones(len(block), bool)
    shares = np.bincount(split[can_be_scored], minlength=3) / can_be_scored.sum()
    if shares[VAL] >= 0.1 / 4 and (how == "validation" or shares[TEST] >= 0.2 / 4):
        return split
    is_late = np.zeros(len(block), bool)
    if how == "last":
        bins_before = np.cumsum(can_be_scored) - can_be_scored
        first_late = np.flatnonzero(can_be_scored & (bins_before >= int(0.8 * can_be_scored.sum())))[0]
        is_late = block >= block[first_late]
    sizes = np.bincount(block, can_be_scored & ~is_late)
    rank = np.argsort(np.argsort(-sizes, kind="stable"))[block]
    split = _pattern(rank, is_late, how)
    if not (split[can_be_scored] == VAL).any():
        split[(rank == 1) & ~is_late] = VAL
    return split


def _frozen(trial: np.ndarray, identity: np.ndarray) -> np.ndarray:
    """The frames of trials that were shown again and again, unless they are too much of the stimulus to spare."""
    alike: dict[bytes, list[tuple[int, int]]] = {}
    for start, stop in trial_spans(trial).tolist():
        alike.setdefault(identity[start:stop].tobytes(), []).append((start, stop))
    frozen = [np.arange(*spans[0]) for spans in alike.values() if len(spans) >= _FEWEST_REPEATS]
    if frozen and 4 * sum(map(len, frozen)) <= np.count_nonzero(np.bincount(identity[trial >= 0])):
        return np.concatenate(frozen)
    return np.arange(0)


def _blocks(trial: np.ndarray) -> np.ndarray:
    """Each frame's block: its trial or, where trials are long or few, an equal part of it."""
    lengths = np.diff(runs(trial))[:, 0]
    size = BLOCK if np.sum(lengths >= lengths.max() / 4) >= 10 else min(BLOCK, len(trial) / 20)
    parts = np.maximum(np.round(lengths / size), 1).astype(int)
    return numbered(trial, position_in_run(trial) * np.repeat(parts, lengths) // np.repeat(lengths, lengths))
