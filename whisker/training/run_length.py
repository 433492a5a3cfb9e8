"""How long a run is, and how far it has come."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from whisker.checks import number, whole_number
from whisker.errors import InputError

_ENDLESS = 2**62


def limited(batches: int, limit: float | None, name: str) -> int:
    """Lightning's ``limit_*_batches``: a whole number counts batches, and a float is a share of them."""
    if limit is None:
        return batches
    if isinstance(limit, float) and limit != 0:
        share = number(f"trainer.{name}", limit, 0, 1)
        return min(batches, max(int(batches * share), 1))
    return min(batches, whole_number(f"trainer.{name}", limit))


def next_multiple(value: int, of: int) -> int:
    """The least multiple that is not below the value."""
    return value + -value % of


@dataclass(frozen=True)
class RunLength:
    """A run's length in optimiser steps. A step takes ``accumulate`` batches of ``batch_size`` examples.

    With a ``budget`` of CPU seconds, the run ends when that is spent, and ``steps`` is only an upper limit.
    """

    batch_size: int
    accumulate: int
    steps_per_epoch: int
    steps: int
    validate_every: int = 1
    budget: float | None = None

    @classmethod
    def plan(cls, examples: int, step_size: int, world_size: int, trainer: Mapping[str, Any]) -> "RunLength":
        """The length of a run with ``step_size`` examples in each step, under Lightning's arguments ``trainer``."""
        accumulate = whole_number("trainer.accumulate_grad_batches", trainer.get("accumulate_grad_batches", 1))
        parts = accumulate * world_size
        if whole_number("batch_size", step_size) % parts:
            larger = next_multiple(step_size, parts)
            raise InputError(
                f"batch_size={step_size} counts all the examples of a step, and cannot be cut into {parts} equal parts "
                f"({world_size} devices, {accumulate} accumulated). Try batch_size={larger}."
            )
        if examples < step_size:
            raise InputError(
                f"The dataset has {examples} training examples, too few for batch_size={step_size}. "
                "Lower it, or simulate more groups."
            )
        batches = limited(examples // step_size * accumulate, trainer.get("limit_train_batches"), "limit_train_batches")
        steps_per_epoch = math.ceil(batches / accumulate)
        ends = {
            name: whole_number(f"trainer.{name}", trainer[name]) * steps
            for name, steps in (("max_epochs", steps_per_epoch), ("max_steps", 1))
            if trainer.get(name) not in (None, -1)
        }
        budget = None
        if trainer.get("cpu_minutes") is not None:
            budget = 60 * number("trainer.cpu_minutes", trainer["cpu_minutes"], 0.001, 1e7)
            ends["max_epochs"] = _ENDLESS
        if not ends:
            raise InputError(
                "Set trainer.max_epochs, trainer.max_steps or trainer.cpu_minutes: the schedule must know the run's "
                "length."
            )
        every = whole_number("trainer.check_val_every_n_epoch", trainer.get("check_val_every_n_epoch", 1))
        return cls(step_size // accumulate, accumulate, steps_per_epoch, min(ends.values()), every, budget)

    def is_over(self, step: int, cpu_seconds: float) -> bool:
        return step >= self.steps or (self.budget is not None and step > 0 and cpu_seconds >= self.budget)

    def expected_steps(self, step: int, cpu_seconds: float) -> int:
        """The run's length, if the rest of its budget goes at the pace of the first ``step`` steps."""
        if self.budget is None:
            return self.steps
        return min(self.steps, math.ceil((step + 1) * max(self.budget / cpu_seconds, 1)))

    def epoch_of(self, step: int) -> int:
        """The epoch, counted from 1, that the first ``step`` steps reach into."""
        return math.ceil(step / self.steps_per_epoch)


@dataclass
class History:
    """What has happened so far, in plain values. With the weights and the optimiser, it is a run's whole state.

    Attributes
    ----------
    step
        Optimiser steps taken. The order of the data and dropout's random numbers follow from it.
    epochs
        A row of the curves for each epoch.
    losses
        ``[step, loss]`` of single batches.
    """

    step: int = 0
    epochs: list[dict[str, float]] = field(default_factory=list)
    losses: list[list[float]] = field(default_factory=list)
    cpu_seconds: float = 0.0

    def column(self, name: str) -> list[float]:
        return [row[name] for row in self.epochs if name in row]
