"""A dataset of your own: ``dataset=trimmed 'dataset.trimmed=[A0,A1]'``."""

from collections.abc import Sequence
from typing import Any

import torch

from whisker.training.data import Batch
from whisker.training.sweep_data import SweepData


class Trimmed(SweepData):
    """The sweeps of an animal with some whiskers cut off."""

    def __init__(self, trimmed: Sequence[str], **options: Any) -> None:
        super().__init__(**options)
        self.kept = torch.tensor([name not in trimmed for name in self.layout.whiskers])

    def inputs(self, batch: Batch) -> torch.Tensor:
        signals = batch["signals"]  # (batch, sweep, time, whisker, link, force|moment, axis)
        return signals * self.kept.to(signals.device)[:, None, None, None]
