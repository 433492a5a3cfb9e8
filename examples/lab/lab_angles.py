"""A sensor that takes the whiskers' angles and is fitted before training: ``sensor=moment_and_angle``."""

from collections.abc import Sequence

import torch
from torch import Tensor

from whisker.networks.sensors import Sensor
from whisker.shards.layout import SignalLayout


class MomentAndAngle(Sensor):
    """The size of the moment at the base, and how far the whisker is protracted beyond its mean."""

    def __init__(self, layout: SignalLayout, angles: bool) -> None:
        super().__init__(layout, angles)
        self.channels = 2
        self.register_buffer("mean_deg", torch.zeros(len(layout.whiskers)))

    def fit(self, batches: Sequence[tuple[Tensor, Tensor]]) -> None:
        protraction_deg = torch.cat([angles_deg[..., 0] for _, angles_deg in batches])
        self.mean_deg.copy_(protraction_deg.mean(dim=(0, 1)))

    def forward(self, loads: Tensor, angles_deg: Tensor) -> Tensor:
        moment = loads[..., 0, 1, :].norm(dim=-1)
        return torch.stack([moment, angles_deg[..., 0] - self.mean_deg], dim=-1)
