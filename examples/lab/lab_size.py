"""A target of your own, with its loss: ``experiment=sizes``. A target's name is its key in a batch."""

from typing import Any

from torch import Tensor

from whisker.networks.targets import Target
from whisker.training.data import Batch
from whisker.training.losses import Loss
from whisker.training.sweep_data import SweepData


class Sizes(SweepData):
    kind = "values"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.declare_targets(Target("scale", "values", shape=()))


class LogError(Loss):
    """The squared error of the logarithm of the size, in units of 100 mm."""

    kind = "values"

    def forward(self, output: Tensor, batch: Batch) -> Tensor:
        return (output[:, 0] - (batch["scale"] / 100).log()).square().mean()
