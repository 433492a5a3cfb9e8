"""Cutting trials into blocks, and dealing the blocks out to training, validation and test."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from neuro.recordings.folds import Fold
from neuro.recordings.repeats import Ties, first_with_label
from neuro.recordings.stretches import in_equal_parts, numbered, runs, trial_spans

SPLITS = ("train", "val", "test", "repeats")
TRAIN, VAL, TEST, REPEATS = range(4)
BLOCK = 1000
"""Longer trials are cut into blocks of about this many frames."""

_FEWEST_REPEATS = 4


def hold_out(trials: Sequence[np.ndarray], identities: Sequence[np.ndarray], how: str | Fold) -> list[np.ndarray]:
    """Each frame's place in `SPLITS`, or −1 between trials, given each experiment's `Experiment.trial`.

    ``blocks`` tests on every fifth trial or block from the third, as the Butts lab does, and validates on every tenth.
    ``last`` tests on the last fifth, and validates on every eighth block of the rest. A frozen sequence that was
    repeated among fresh ones is set apart. Frames with the same identity, a number below that of all the frames, are
    in one split. Of experiments that share frames, the longest decides.
    """
    edges = np.cumsum([0, *map(len, trials)])
    split = deal(np.concatenate(trials), Ties.of_copies(np.concatenate(identities)), edges, how)
    return np.split(split, edges[1:-1])


def deal(
    trials: np.ndarray,
    ties: Ties,
    edges: np.ndarray,
    how: str | Fold,
    can_be_scored: np.ndarray | None = None,
    least_block: int = 0,
) -> np.ndarray:
    """`hold_out` for experiments that lie end to end. Tied frames go with the block in which they first come.

    ``how="validation"`` sets apart only validation blocks, for data whose test frames are already chosen.
    """
    split_of = np.full(len(trials), -1, np.int8)
    experiments = [slice(start, stop) for start, stop in pairwise(edges)]
    if how != "validation":
        for own in experiments:
            split_of[ties.unit[own][_frozen(trials[own], ties.identity[own])]] = REPEATS
    for own in sorted(experiments, key=lambda own: own.stop - own.start, reverse=True):  # the longest first
        trial, identity, unit = trials[own], ties.identity[own], ties.unit[own]
        usable = np.flatnonzero((trial >= 0) & (split_of[unit] != REPEATS))
        if not len(usable):
            continue
        fresh = usable[np.sort(np.unique(identity[usable], return_index=True)[1])]
        lead = np.arange(len(fresh))  # the first of the fresh frames of each one's unit
        if ties.unit is not ties.identity:
            showing = numbered(unit, trial)
            fresh = fresh[showing[fresh] == showing[fresh][first_with_label(unit[fresh])]]
            lead = first_with_label(unit[fresh])
        block = numbered(_blocks(numbered(trial)[fresh], least_block)[lead])
        counted = np.ones(len(fresh), bool) if can_be_scored is None else can_be_scored[own][fresh]
        if isinstance(how, Fold):
            if not np.isin(split_of, (TRAIN, VAL, TEST)).any():
                how.check(int(np.count_nonzero(np.bincount(block, counted))))
            split = by_fold(how, block, counted)
        else:
            split = by_pattern(block, lead >= int(0.8 * len(fresh)), how)
            if can_be_scored is not None:
                split = _balanced(split, block, counted, how)
        undecided = split_of[unit[fresh]] < 0
        split_of[unit[fresh][undecided]] = split[undecided]
    return np.where(trials >= 0, split_of[ties.unit], np.int8(-1))


def by_pattern(block: np.ndarray, is_late: np.ndarray, how: str) -> np.ndarray:
    """The place in `SPLITS` that goes with each number of a block, as `hold_out` describes."""
    if how == "blocks":
        return np.select([block % 5 == 2, block % 10 == 5], [TEST, VAL], TRAIN)
    return np.select([is_late & (how == "last"), block % 8 == 3], [TEST, VAL], TRAIN)


def by_fold(fold: Fold, block: np.ndarray, can_be_scored: np.ndarray) -> np.ndarray:
    """The place in `SPLITS` that goes with each number of a block, in one fold."""
    if not len(block):
        return block
    is_test, is_validation = fold.held_out(np.bincount(block, can_be_scored))
    return np.select([is_test, is_validation], [TEST, VAL], TRAIN)[block]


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
    split = by_pattern(rank, is_late, how)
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


def _blocks(trial: np.ndarray, least: int = 0) -> np.ndarray:
    """Each frame's block: its trial or, where trials are long or few, an equal part of it.

    The parts have at least ``least`` frames, so long as that leaves ten of them.
    """
    lengths = np.diff(runs(trial))[:, 0]
    size = BLOCK if np.sum(lengths >= lengths.max() / 4) >= 10 else min(BLOCK, len(trial) / 20)
    size = max(size, min(least, len(trial) / 10))
    return in_equal_parts(trial, size)
