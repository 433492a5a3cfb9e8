"""A sensor of your own: ``sensor=threshold``."""

from torch import Tensor

from whisker.networks.sensors import Sensor
from whisker.shards.layout import SignalLayout


class Threshold(Sensor):
    """A follicle that feels nothing until the force at its base is strong enough."""

    gives_loads = True

    def __init__(self, layout: SignalLayout, least_mN: float) -> None:
        super().__init__(layout)
        self.least_mN = least_mN

    def forward(self, loads: Tensor, angles_deg: Tensor | None) -> Tensor:
        force = loads[..., 0, 0, :].norm(dim=-1, keepdim=True)
        return loads.flatten(-3) * (force >= self.least_mN)  # (sweep, time, whisker, channel)
