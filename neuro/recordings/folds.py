"""Cross-validation: which blocks each fold tests on, and which of the others it validates on.

The folds do not depend on the seed or the model, except that slow responses get longer blocks with more lags. A fold's
epoch, penalties and scaling come from its own training and validation blocks alone. What was shown twice is in one
fold, and a neuron is left out if some fold has nothing to fit it to. Limits on epochs or CPU time hold for each fold.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from neuro.errors import InputError

MOST_FOLDS = 20


class Fold(NamedTuple):
    """The fold with this ``number``, from 1, among ``total`` folds."""

    number: int
    total: int

    def check(self, blocks: int) -> None:
        """Each fold needs a block to test on, and two others to train and to validate on."""
        if blocks < max(self.total, 4):
            raise InputError(
                f"The data hold only {blocks} distinct trials, images or blocks, which is too few for "
                f"dataset.folds={self.total}. Give fewer folds, or leave that option off."
            )

    def held_out(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each block is tested on, and whether it is validated on, given the bins that each holds.

        The blocks are dealt out in turn, so every fold spans the recording. Validation takes every eighth of the rest.
        """
        is_test = _deal(sizes, self.total) == self.number - 1
        others = np.flatnonzero(~is_test & (sizes >= sizes[~is_test].mean() / 4)) if not is_test.all() else np.arange(0)
        is_validation = np.zeros(len(sizes), bool)
        is_validation[others[3::8] if len(others) > 3 else others[1:2]] = True
        return is_test, is_validation


def checked_fold(number: Any, total: Any) -> Fold | None:
    """From the options ``dataset.fold`` and ``dataset.folds``. None if neither is given."""
    if number is None and total is None:
        return None
    if type(total) is not int or not 2 <= total <= MOST_FOLDS:
        raise InputError(f"dataset.folds={total} must be a whole number from 2 to {MOST_FOLDS}, such as 5.")
    if type(number) is not int or not 1 <= number <= total:
        raise InputError(f"dataset.fold={number} must be a whole number from 1 to {total}. Leave it off to fit all.")
    return Fold(number, total)


def _deal(sizes: np.ndarray, folds: int) -> np.ndarray:
    """Each block's fold, from 0. Each goes to the fold that has the fewest bins so far, the long blocks first."""
    length_class = np.round(np.log2(np.maximum(sizes, 1) / max(np.median(sizes), 1)))
    typical = 2.0**length_class
    fold_of = np.empty(len(sizes), int)
    filled = [(0.0, fold) for fold in range(folds)]
    for block in np.argsort(-length_class, kind="stable").tolist():
        bins, fold_of[block] = filled[0]
        heapq.heapreplace(filled, (bins + typical[block], filled[0][1]))
    return fold_of
