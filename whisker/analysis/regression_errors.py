"""A regression's errors on one target, with intervals that respect how the examples came about."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whisker.analysis.accuracy import Estimate, ratio_of_means
from whisker.analysis.predictions import Predictions
from whisker.networks.targets import Target
from whisker.runs.quantities import difference, is_constant, mean_of, squared
from whisker.runs.run import Arrays


@dataclass(frozen=True)
class Errors:
    """One model's predictions of one target, for the examples that count and have a value of it.

    Attributes
    ----------
    predicted, true
        (seeds, examples) and (examples,), in the target's unit.
    facts, choices
        As in `Predictions`.
    """

    target: Target
    predicted: np.ndarray
    true: np.ndarray
    facts: Arrays
    choices: int = 1

    @classmethod
    def of(cls, predictions: Predictions, target: Target, place: int) -> "Errors":
        """``place`` is the target's among those that the model predicts."""
        true = predictions.facts["target"][:, place]
        whole = cls(target, predictions.outputs[..., place].astype(float), true, predictions.facts, predictions.choices)
        return whole.among(np.isfinite(true))

    def among(self, kept: np.ndarray) -> "Errors":
        facts = {name: values[kept] for name, values in self.facts.items()}
        return Errors(self.target, self.predicted[:, kept], self.true[kept], facts, self.choices)

    @property
    def seeds(self) -> int:
        return len(self.predicted)

    @property
    def varies(self) -> bool:
        """Whether the examples have two different values, without which there is no R²."""
        return not is_constant(self.true, self.target.period)

    @cached_property
    def signed(self) -> np.ndarray:
        return difference(self.predicted, self.true, self.target.period)

    @cached_property
    def _squared_deviations(self) -> np.ndarray:
        period = self.target.period
        return squared(difference(self.true, mean_of(self.true, period), period), period)

    @cached_property
    def example_scores(self) -> np.ndarray:
        """(seeds, examples): a score for each example, whose mean is R²."""
        return 1 - squared(self.signed, self.target.period) / self._squared_deviations.mean()

    @property
    def mistake_cost(self) -> float:
        """What the typical error takes off an example's score."""
        return float(1 - self.example_scores.mean())

    def r2(self, level: float) -> Estimate:
        """The share of these examples' variance that is explained. No constant guess scores above 0."""
        errors = squared(self.signed, self.target.period)
        value, low, high = ratio_of_means(errors, self._squared_deviations, self.facts["unit"], level, self.choices)
        return Estimate(1 - value, 1 - high, 1 - low)

    def mae(self, level: float) -> Estimate:
        """The mean absolute error."""
        return ratio_of_means(np.abs(self.signed), np.ones(len(self.true)), self.facts["unit"], level, self.choices)

    def guess_mae(self, level: float) -> Estimate:
        """The mean absolute error of always guessing the training mean."""
        return Errors(self.target, np.full((1, len(self.true)), self.target.mean), self.true, self.facts).mae(level)

    def is_above_guessing(self, level: float, tests: int = 1) -> bool:
        """Whether it beats every constant guess, if it is one of so many ``tests`` of models and targets.

        The training mean is not enough to beat. If the held-out examples have another mean, a network that ignores its
        input can lie nearer to that by luck.
        """
        return self.r2(level / tests).low > 0
