"""One animal's trials, each with the label of its stimulus."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from neuro.arrays import float_array, refuse_masked
from neuro.errors import InputError, some
from neuro.rsa.crossnobis import crossnobis
from neuro.rsa.distances import METRICS, rdm, warn_of_undefined
from neuro.rsa.equalise import equalised
from neuro.rsa.labelled import LabelledRDM, as_label, in_order
from neuro.rsa.trials import group_means, repeat_numbers

TRIAL_METRICS = (*METRICS, "crossnobis")


@dataclass(frozen=True, eq=False)
class Responses:
    """One animal's responses in single trials, each with the label of its stimulus.

    Attributes
    ----------
    values
        (trials, units), in any unit, such as spikes per second. NaN or a mask marks a unit that was not recorded in a
        trial. Keep the trials in the order in which they were recorded.
    labels
        The stimulus of each trial. They are kept as text, so 10, 10.0 and "10" are one label.

    Examples
    --------
    >>> import neuro
    >>> mouse = neuro.Responses([[1, 2, 3], [3, 4, 5], [6, 4, 2]], ["pole", "pole", "wall"])
    >>> mouse.stimuli, mouse.repeats.tolist()
    (('pole', 'wall'), [2, 1])
    >>> round(mouse.rdm()["pole", "wall"], 2)
    2.0
    """

    values: np.ndarray
    labels: tuple[str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", float_array(self.values))
        given = list(self.labels)
        refuse_masked(given, "labels")
        text = {label: as_label(label) for label in set(given)}
        object.__setattr__(self, "labels", tuple(map(text.__getitem__, given)))
        if self.values.ndim != 2 or len(self.values) != len(self.labels) or not self.values.size:
            raise InputError(
                f"Responses must be (trials, units) with a label for each trial, but have shape {self.values.shape} "
                f"and {len(self.labels)} labels."
            )
        if not np.isfinite(np.vdot(self.values, self.values)) and np.isinf(self.values).any():
            raise InputError(f"Responses are infinite in trial {some(np.flatnonzero(np.isinf(self.values).any(1)))}.")

    @cached_property
    def stimuli(self) -> tuple[str, ...]:
        """The distinct labels. Their order does not depend on that of the trials."""
        return in_order(self.labels)

    @cached_property
    def _stimulus(self) -> np.ndarray:
        place = {label: number for number, label in enumerate(self.stimuli)}
        return np.array([place[label] for label in self.labels])

    @cached_property
    def _recorded(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.values).all(axis=1))

    @property
    def repeats(self) -> np.ndarray:
        """How many trials of each of `stimuli` have any response."""
        return np.bincount(self._stimulus[self._recorded], minlength=len(self.stimuli))

    def means(self) -> np.ndarray:
        """(stimuli, units): each unit's mean over the trials in which it was recorded."""
        return group_means(self.values, self._stimulus, len(self.stimuli))

    def rdm(
        self,
        metric: str = "correlation",
        *,
        folds: Sequence | None = None,
        noise: str | np.ndarray = "shrinkage",
        equalise: bool = False,
        warn: bool = True,
    ) -> LabelledRDM:
        """The RDM of the stimuli, by any metric of `neuro.rdm` on the means, or by ``"crossnobis"`` on the trials.

        Parameters
        ----------
        folds
            For ``"crossnobis"``: each trial's session or block. By default a stimulus's nth trial is in fold n if all
            stimuli have as many trials, and otherwise each trial is a fold of its own.
        noise
            For ``"crossnobis"``: a (units, units) precision matrix, or how to estimate one from the trials' scatter:
            ``"shrinkage"`` (Ledoit and Wolf's, towards the diagonal), ``"diagonal"`` or ``"identity"``. It is never
            estimated from the trials that it weighs, so the distances are unbiased whatever their numbers of trials.
        equalise
            For the other metrics: correct the distances to what they would be if every stimulus had the median number
            of trials. Otherwise, stimuli with few trials seem unlike all others. Rankings, split halves and corrected
            scores always do this.
        warn
            Whether to warn of undefined stimuli.
        """
        matrix = self._matrix(slice(None), metric, folds, noise, equalise)
        if warn:
            warn_of_undefined(matrix, self.stimuli)
        return LabelledRDM(matrix, self.stimuli)

    def half_rdms(self, rng: np.random.Generator, metric: str = "correlation") -> tuple[np.ndarray, np.ndarray]:
        """Two equalised RDMs in the order of `stimuli`, from a random split of each stimulus's trials into halves."""
        trials = rng.permutation(self._recorded)
        stimulus = self._stimulus[trials]
        # A coin for each stimulus decides which half gets its odd trial.
        first = (repeat_numbers(stimulus) + rng.integers(2, size=len(self.stimuli))[stimulus]) % 2 == 0
        return self._matrix(trials[first], metric), self._matrix(trials[~first], metric)

    def _matrix(
        self,
        trials: Any,
        metric: str,
        folds: Sequence | None = None,
        noise: str | np.ndarray = "shrinkage",
        equalise: bool = True,
    ) -> np.ndarray:
        if metric not in TRIAL_METRICS:
            raise InputError(f"Unknown metric {metric!r}. Choose from {', '.join(TRIAL_METRICS)}.")
        values, stimulus = self.values[trials], self._stimulus[trials]
        if metric == "crossnobis":
            return crossnobis(values, stimulus, len(self.stimuli), folds, noise)
        means = group_means(values, stimulus, len(self.stimuli))
        distances = rdm(means, metric, warn=False)
        return equalised(distances, metric, values, stimulus, means) if equalise else distances
