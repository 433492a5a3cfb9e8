"""Whether a classifier's guesses on a split are any better than those of a network that ignores its input."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betainc

from whisker.runs.run import Arrays
from whisker.runs.scores import logits_and_labels

LUCK = 0.05
"""A classifier that only guesses may pass as having learned this often."""
FEWEST_OBJECTS = 20
"""With fewer objects than this, the samples of the val split are the groups of sweeps, or the trials."""


@dataclass(frozen=True)
class Guesses:
    """A classifier's guesses for the examples of one split.

    Attributes
    ----------
    labels, guessed
        ``(example,)``: the true class and the one that was named, as numbers from 0.
    units
        ``(example,)``: examples that share a number, such as the sweeps of an object, are one sample.
    copies
        The same, but exact copies of a trial share a number too.
    """

    labels: np.ndarray
    guessed: np.ndarray
    units: np.ndarray
    copies: np.ndarray

    @classmethod
    def of(cls, stored: Arrays, split: str) -> "Guesses | None":
        """From a run's stored predictions; None unless they hold a row of logits and a class for each example."""
        found = logits_and_labels(stored)
        if found is None:
            return None
        logits, labels = found
        guessed = logits.argmax(axis=1)
        numbers = np.unique(np.concatenate([labels, guessed]), return_inverse=True)[1]
        labels, guessed = np.split(numbers, 2)
        examples = np.arange(len(labels))
        objects = stored.get("object", examples)
        if split != "val" or len(np.unique(objects)) >= FEWEST_OBJECTS:
            units = _numbered(objects, labels)
            return cls(labels, guessed, units, units)
        units = _numbered(objects, stored.get("group", examples), labels)
        are_trials = units.max() == len(labels) - 1
        # Exact copies of a trial get the same outputs, apart from rounding.
        copies = _numbered(*logits.round(4).T, labels) if are_trials else units
        return cls(labels, guessed, units, copies)

    @cached_property
    def accuracy(self) -> float:
        return float(np.mean(self.guessed == self.labels))

    @property
    def commonest_share(self) -> float:
        """The accuracy of always naming the commonest class."""
        return float(np.bincount(self.labels).max() / len(self.labels))

    @property
    def error(self) -> float:
        """The accuracy's standard error over units. It is at least that of independent examples at 50%."""
        examples, count = len(self.units), self.units.max() + 1
        sums = np.bincount(self.units, (self.guessed == self.labels) - self.accuracy)
        variance = count / max(count - 1, 1) * np.square(sums).sum() / examples**2
        return math.sqrt(max(variance, 0.25 / examples))

    def beats_chance(self, level: float) -> bool:
        """Whether the accuracy is significantly above chance."""
        _, p = _against_chance(self.labels, self.guessed, self.copies)
        return p <= level

    @property
    def is_halfway(self) -> bool:
        """Whether the accuracy is at least halfway from chance to perfect, significant or not."""
        chance, _ = _against_chance(self.labels, self.guessed, self.copies)
        return chance < 1 and self.accuracy >= (1 + chance) / 2

    def could_beat_chance(self, level: float) -> bool:
        """Whether there are examples enough for a perfect score to be significant."""
        _, p = _against_chance(self.labels, self.labels, self.units)
        return p <= level


def _numbered(*columns: np.ndarray) -> np.ndarray:
    """A number from 0 for each distinct row of the columns."""
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()


def _against_chance(labels: np.ndarray, guessed: np.ndarray, units: np.ndarray) -> tuple[float, float]:
    """The accuracy that these guesses would have if the units' labels were shuffled, and the p-value of the real one.

    The shuffles' mean and variance are those of Hoeffding (1951), Ann. Math. Stat. 22:558. The tail is that of a
    binomial with the same two, since a normal tail is too thin where few guesses are right.
    """
    examples, count, classes = len(labels), units.max() + 1, max(labels.max(), guessed.max()) + 1
    named = np.zeros((count, classes))
    np.add.at(named, (units, guessed), 1 / examples)
    label_of_unit = np.zeros(count, int)
    label_of_unit[units] = labels
    shares = np.bincount(label_of_unit, minlength=classes) / count

    chance = float(np.round((named @ shares).sum(), 12))
    right = float(np.mean(guessed == labels))
    if right <= chance:
        return chance, 1.0
    centred = named - named.mean(axis=0)
    centred -= (centred @ shares)[:, None]
    variance = count / (count - 1) * (np.square(centred) @ shares).sum()
    trials = min(chance * (1 - chance) / max(variance, 1e-30), examples)
    return chance, float(betainc(right * trials, (1 - right) * trials + 1, chance))
