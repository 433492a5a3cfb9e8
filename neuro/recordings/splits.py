"""Which frames are held out. What was shown twice is in one split, unless the user's own split says otherwise.

The split does not depend on a run's seed. Stretches of stimulus are recognised by their content, so one that several
cells saw is in the same split for all. The longest experiment decides, so with ``split=last`` a shorter one that shares
its frames may have no test bins. A frozen trial that was shown four times or more among fresh ones becomes a further
split, ``repeats``, from which the scores that are corrected for noise are taken.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from neuro.errors import InputError, some
from neuro.recordings.blocks import SPLITS, TEST, TRAIN, VAL, by_fold, by_pattern, deal
from neuro.recordings.experiment import Experiment
from neuro.recordings.folds import Fold
from neuro.recordings.likelihoods import POISSON, correlation_time
from neuro.recordings.repeats import Frames, Ties, mixed
from neuro.recordings.stretches import coarse_bins, position_in_run, runs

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
    gap
        The least distance, in bins, between scored bins of different splits. Slow noise would cross a shorter one.
    tests_all
        Whether even the first bins of a test block are scored, as in cross-validation. The bins that they look back
        into are then not trained on.
    """

    frames: Frames
    ties: Ties
    split: np.ndarray
    interleaved: bool
    kind: str
    notes: list[str] = field(default_factory=list)
    gap: int = 0
    tests_all: bool = False

    def scored(self, lags: int) -> np.ndarray:
        """The split that each bin is scored in, or −1 if its lags reach into another trial or split."""
        if not self.interleaved:
            return self._scored_in_blocks(lags)
        in_trial = position_in_run(self.frames.trial)
        scored = np.full(len(self.split), -1, np.int8)
        for number in range(len(SPLITS)):
            visible = (self.split == number) | (self.ties.blank & (self.split >= 0))
            history = np.minimum(position_in_run(visible), in_trial)
            scored[(self.split == number) & (history >= lags - 1)] = number
        return scored

    def _scored_in_blocks(self, lags: int) -> np.ndarray:
        trial = self.frames.trial
        scored = np.where(position_in_run(trial, self.split) >= lags, self.split, np.int8(-1))
        if self.tests_all:
            is_test = (self.split == TEST) & (position_in_run(trial) >= lags)
            for start, _ in runs(is_test).tolist():
                if is_test[start]:
                    scored[start - lags : start] = -1
            scored[is_test] = TEST
        if self.gap > 1:
            for later in (TEST, VAL):
                is_near = maximum_filter1d(scored >= later, 2 * self.gap - 1)
                scored[is_near & (scored < later)] = -1
        return scored


def split_frames(
    experiments: Sequence[Experiment],
    how: str,
    lags: int,
    frames_per_bin: int = 1,
    rule: int = SPLIT_RULE,
    fold: Fold | None = None,
) -> Splitting:
    """Hold out frames by the experiments' own ``split``, or else as `neuro.recordings.blocks.hold_out` does.

    ``how="sequences"`` is ``blocks`` without regard to single images and ids. With a ``fold``, the test data are
    that fold's.
    """
    frames = Frames([each.coarser(frames_per_bin) for each in experiments])
    has_own_split = any(each.split is not None for each in experiments)
    if fold is not None:
        check_folds_are_free(how, has_own_split)
    if all(each.by_repeat is not None for each in experiments):
        return _of_flashed_images(frames, fold or how)
    correlated = _correlated_bins(frames)
    if has_own_split:
        return _with_gap(_own_split(frames, how, lags), correlated, lags)
    if rule == 1:
        ties = Ties.of_copies(frames.identity)
        return Splitting(frames, ties, deal(frames.trial, ties, frames.edges, how), False, "unrecorded")

    least_block = 8 * max(correlated, lags) if correlated else 0
    notes = []
    if how != "sequences":
        fine = Frames(experiments) if frames_per_bin > 1 else frames
        ties = fine.ties()
        if fine is not frames and not ties.has_images:
            fine, ties = frames, frames.ties()

        def dealt(way: str | Fold) -> Splitting:
            if fine is frames:
                return _by_ties(frames, ties, way, lags, least_block)
            # Averaging mixes an image with its neighbours, so images must be recognised before it.
            return _coarser(_by_ties(fine, ties, way, lags * frames_per_bin), frames, frames_per_bin)

        usual = _usable(dealt(how), how, lags)
        if fold is None:
            return _with_gap(usual, correlated, lags)
        # The usual split decides whether images can be held out one by one, so that all folds decide alike.
        if usual.kind != "sequences":
            splitting = dealt(fold)
            return _with_gap(replace(splitting, notes=_unscored_notes(splitting, lags)), correlated, lags)
        notes = usual.notes
    splitting = _by_ties(frames, Ties.of_copies(frames.identity), fold or "blocks", lags, least_block)
    return _with_gap(replace(splitting, kind="sequences", notes=notes), correlated, lags)


def check_folds_are_free(how: str, has_own_split: bool) -> None:
    """Cross-validation tests on all the data, so nothing else may say which are tested on."""
    if has_own_split:
        raise InputError(
            "The data have their own split, but dataset.folds would test on all of them in turn. Leave dataset.folds "
            "off, or leave the split out. For a recording's file, 'dataset.ignore=[split]' does that."
        )
    if how == "last":
        raise InputError("dataset.folds tests on all the data in turn, and dataset.split=last on their end. Give one.")


def _correlated_bins(frames: Frames) -> int:
    """For how many bins real-valued responses stay correlated, as calcium does. It is 0 for spikes."""
    traces = [trace for each in frames.experiments if each.likelihood != POISSON for trace in each.counts.T]
    return correlation_time(traces) if traces else 0


def _with_gap(splitting: Splitting, correlated: int, lags: int) -> Splitting:
    """Keep the splits as far apart as the responses stay correlated, but by no more than half a held-out block.

    The lags keep them that far apart already. Images that take turns need no gap: a model cannot tell from an
    image which others came beside it.
    """
    spans = runs(splitting.split)
    held_out = np.diff(spans[splitting.split[spans[:, 0]] > TRAIN])
    if correlated <= lags or splitting.interleaved or not len(held_out):
        return splitting
    gap = min(correlated, int(np.median(held_out)) // 2)
    note = f"The responses stay correlated for {correlated:,} bins, so bins of different splits are kept {gap:,} apart."
    if gap < correlated:
        note += " That is all that these data can spare. If the baseline drifts, remove the drift first."
    return replace(splitting, gap=gap, notes=[*splitting.notes, note])


def _of_flashed_images(frames: Frames, how: str | Fold) -> Splitting:
    """Images are often listed in a cycle of kinds, so they are dealt out in an order that is shuffled within tens."""
    ties, is_shown = frames.ties_of_flashed_images(), frames.trial >= 0
    copies = int(is_shown.sum() - len(np.unique(ties.unit[is_shown])))
    notes = []
    if any(each.split is not None for each in frames.experiments):
        return _own_split_of_images(frames, ties)
    if copies and len(frames.experiments) == 1:
        notes.append(f"{copies:,} images are copies of others or share their id, and are held out with those.")

    split_of = np.full(len(is_shown), -1, np.int8)
    for own in sorted(frames.by_experiment(np.where(is_shown, ties.unit, -1)), key=len, reverse=True):
        units = own[np.sort(np.unique(own, return_index=True)[1])]
        units = units[(units >= 0) & (split_of[units] < 0)]
        turn = _shuffled_turns(len(units), how.total if isinstance(how, Fold) else 10)
        if isinstance(how, Fold):
            if (split_of < 0).all():
                how.check(len(units))
            split_of[units] = by_fold(how, turn, np.ones(len(units), bool))
        else:
            is_late = np.arange(len(units)) >= int(0.8 * len(units))
            split_of[units] = by_pattern(turn, is_late, "last" if how == "last" else "blocks")
    split = np.where(is_shown, split_of[ties.unit], np.int8(-1))
    if not (split == VAL).any():
        raise InputError(f"Only {is_shown.sum() - copies} distinct images have responses. A fit needs ten or more.")
    return Splitting(frames, ties, split, True, "images", notes)


def _shuffled_turns(count: int, run: int) -> np.ndarray:
    """The numbers below ``count``, shuffled within each run of so many. They are the same in every release."""
    places = np.arange(count)
    order = np.lexsort([mixed(places.astype(np.uint64) + np.uint64(1)), places // run])
    return np.argsort(order)


def _own_split_of_images(frames: Frames, ties: Ties) -> Splitting:
    split, notes = _own_numbers(frames), []
    known = int(np.isin(ties.unit[split > TRAIN], ties.unit[split == TRAIN]).sum())
    if known:
        notes.append(f"In your own split, {known:,} held-out images are copies of images that are trained on.")
    if not (split == VAL).any():
        units = np.unique(ties.unit[split == TRAIN])
        split[(split == TRAIN) & np.isin(ties.unit, units[_shuffled_turns(len(units), 8) % 8 == 3])] = VAL
        notes.append("Your own split has no 'val', so an eighth of its training images are used for validation.")
    return Splitting(frames, ties, split, True, "own", notes)


def _by_ties(frames: Frames, ties: Ties, how: str | Fold, lags: int, least_block: int = 0) -> Splitting:
    in_trial = np.where(frames.trial >= 0, position_in_run(frames.trial), -1)
    interleaved = ties.has_images or bool(in_trial.max() == lags - 1)
    can_be_scored = in_trial >= (lags - 1 if interleaved else lags)
    split = deal(frames.trial, ties, frames.edges, how, can_be_scored, least_block)
    kind = "images" if ties.has_images else "stretches"
    return Splitting(frames, ties, split, interleaved, kind, tests_all=isinstance(how, Fold))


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
    return replace(splitting, notes=_unscored_notes(splitting, lags))


def _unscored_notes(splitting: Splitting, lags: int) -> list[str]:
    trial = splitting.frames.trial
    in_trial = int(np.sum((trial >= 0) & (position_in_run(trial) >= lags - 1)))
    lost = in_trial - int(np.sum(splitting.scored(lags) >= 0))
    if not splitting.ties.has_images or lost <= in_trial / 10:
        return []
    return [f"{lost:,} of {in_trial:,} bins look back on an image of another split, and are not scored."]


def _own_numbers(frames: Frames) -> np.ndarray:
    """Each frame's place in `SPLITS`, or −1, by the experiments' own ``split``."""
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
    return split


def _own_split(frames: Frames, how: str, lags: int) -> Splitting:
    split = _own_numbers(frames)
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
