"""Which frames are held out. A stretch of stimulus is in one split, wherever and however often it was shown."""

from collections.abc import Sequence

import numpy as np

from neuro.recordings.experiment import Experiment, numbered, runs

SPLITS = ("train", "val", "test", "repeats")
TRAIN, VAL, TEST, REPEATS = range(4)
BLOCK = 1000
"""Longer trials are cut into blocks of about this many frames."""
_WINDOW = 32  # changes of frame in a row that must agree. Even binary flicker does so by chance once in 10¹⁵ times.
_FEWEST_REPEATS = 4


def frame_identities(experiments: Sequence[Experiment]) -> list[np.ndarray]:
    """A number for each frame, which is the same where the same stretch or the same whole trial is shown again."""
    hashes = np.concatenate([_hashes(each.stimulus) for each in experiments])
    ends = np.cumsum([len(each.stimulus) for each in experiments])
    starts, stops = runs(hashes, np.repeat(ends, np.diff(ends, prepend=0))).T
    windows = _mixed(hashes[starts] + (stops - starts).astype(np.uint64))
    for step in 2 ** np.arange(_WINDOW.bit_length() - 1):
        windows = _mixed(windows[:-step]) + windows[step:]
    _, first, same = np.unique(windows, return_index=True, return_inverse=True)
    again = np.flatnonzero(first[same] < np.arange(len(windows)))
    earliest, earlier = np.arange(len(starts)), first[same][again]
    for offset in range(_WINDOW):
        earliest[again + offset] = np.minimum(earliest[again + offset], earlier + offset)
    identity = np.arange(len(hashes)) + np.repeat(starts[earliest] - starts, stops - starts)

    shown: dict[bytes, int] = {}
    for each, end in zip(experiments, ends, strict=True):
        for start, stop in _spans(each.trial) + end - len(each.stimulus):
            before = shown.setdefault(hashes[start:stop].tobytes(), start)
            identity[start:stop] = identity[before : before + stop - start]
    while not np.array_equal(identity, identity[identity]):
        identity = identity[identity]
    return np.split(identity, ends[:-1])


def hold_out(trials: Sequence[np.ndarray], identities: Sequence[np.ndarray], how: str) -> list[np.ndarray]:
    """Each frame's place in `SPLITS`, or −1 between trials, given each experiment's `Experiment.trial`.

    ``blocks`` tests on every fifth trial or block from the third, as the Butts lab does, and validates on every tenth.
    ``last`` tests on the last fifth, and validates on every eighth block of the rest. A frozen sequence that was
    repeated among fresh ones is set apart. Of experiments that share frames, the longest decides.
    """
    split_of = np.full(sum(map(len, identities)), -1, np.int8)
    for trial, identity in zip(trials, identities, strict=True):
        split_of[_repeated(trial, identity)] = REPEATS
    for trial, identity in sorted(zip(trials, identities, strict=True), key=lambda pair: -len(pair[1])):
        usable = np.flatnonzero((trial >= 0) & (split_of[identity] != REPEATS))
        fresh = usable[np.sort(np.unique(identity[usable], return_index=True)[1])]
        if not len(fresh):
            continue
        block = _blocks(numbered(trial)[fresh])
        if how == "blocks":
            split = np.select([block % 5 == 2, block % 10 == 5], [TEST, VAL], TRAIN)
        else:
            split = np.select([np.arange(len(fresh)) >= int(0.8 * len(fresh)), block % 8 == 3], [TEST, VAL], TRAIN)
        undecided = split_of[identity[fresh]] < 0
        split_of[identity[fresh][undecided]] = split[undecided]
    return [np.where(trial >= 0, split_of[identity], -1) for trial, identity in zip(trials, identities, strict=True)]


def _spans(trial: np.ndarray) -> np.ndarray:
    spans = runs(trial)
    return spans[trial[spans[:, 0]] >= 0]


def _repeated(trial: np.ndarray, identity: np.ndarray) -> np.ndarray:
    """The frames of trials that were shown again and again, unless they are too much of the stimulus to spare."""
    alike: dict[bytes, list[np.ndarray]] = {}
    for start, stop in _spans(trial):
        alike.setdefault(identity[start:stop].tobytes(), []).append(identity[start:stop])
    frozen = np.concatenate([identity[:0], *(each[0] for each in alike.values() if len(each) >= _FEWEST_REPEATS)])
    return frozen if 4 * len(frozen) <= len(np.unique(identity[trial >= 0])) else frozen[:0]


def _blocks(trial: np.ndarray) -> np.ndarray:
    """Each frame's block: its trial or, where trials are long or few, an equal part of it."""
    lengths = np.diff(runs(trial))[:, 0]
    size = BLOCK if np.sum(lengths >= lengths.max() / 4) >= 10 else min(BLOCK, len(trial) / 20)
    parts = [np.arange(length) * max(round(length / size), 1) // length for length in lengths]
    return numbered(trial, np.concatenate(parts))


def _mixed(values: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)


def _hashes(stimulus: np.ndarray) -> np.ndarray:
    """One for each frame, whatever type its numbers have."""
    size = stimulus[0].size
    keys, step = _mixed(np.arange(1, size + 1, dtype=np.uint64)), max(2**16 // size, 1)
    pieces = (stimulus[at : at + step].astype(np.float32).reshape(-1, size) + 0 for at in range(0, len(stimulus), step))
    return np.concatenate([_mixed(piece.view(np.uint32) + keys).sum(1) for piece in pieces])
