"""A recurrent cell of your own: ``model=rnn_adapting``."""

import torch
from torch import Tensor, nn

from whisker.networks.cells import Cell


class Adapting(Cell):
    """Units that tire: each subtracts a share of its own recent responses from its drive."""

    def __init__(self, width: int, memory: float) -> None:
        super().__init__()
        self.memory = memory
        self.strength = nn.Parameter(torch.full((width,), 0.5))

    def step(self, drive: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        recent = torch.zeros_like(drive) if state is None else state
        response = (drive - self.strength * recent).relu()
        return response, self.memory * recent + (1 - self.memory) * response
