"""How a node of a recurrent network combines its new drive with its past.

The gated cells are those of TensorFlow 1, as published: one bias per gate, and the GRU's reset applied before its
recurrent product.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from whisker.checks import one_of
from whisker.errors import InputError
from whisker.networks.maps import DenseMap, FeatureMap

INITIAL_DECAY = 0.1


class Cell(nn.Module):
    """The memory of a node. A subclass is built from the node's ``width``, and implements `step`."""

    def step(self, drive: Tensor, state: Any) -> tuple[Tensor, Any]:
        """The node's response and its new state.

        The ``drive``, which is the node's weighted input, and the response are both ``(sweep, width)``. The ``state``
        is whatever the previous step returned, and None at the first step.
        """
        raise NotImplementedError

    def forward(self, drive: FeatureMap, state: Any) -> tuple[FeatureMap, Any]:
        response, state = self.step(drive.dense(), state)
        return DenseMap(response), state


class Decay(Cell):
    """``h = drive + τ h``, with the response ``ReLU(h)``. It works on feature maps, so sparse ones stay sparse."""

    tau: Tensor

    def __init__(self, learned: bool) -> None:
        super().__init__()
        if learned:
            self.tau = nn.Parameter(torch.tensor(INITIAL_DECAY))
        else:
            self.register_buffer("tau", torch.tensor(INITIAL_DECAY))

    def forward(self, drive: FeatureMap, state: FeatureMap | None) -> tuple[FeatureMap, FeatureMap]:
        state = drive if state is None else drive.add(state, self.tau)
        return state.apply(torch.relu), state


class LSTM(Cell):
    """The long short-term memory of Hochreiter and Schmidhuber (1997), with a forget gate."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = _glorot(2 * width, 4 * width, bias=0)

    def step(self, drive: Tensor, state: tuple[Tensor, Tensor] | None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        x = drive.relu()
        output, memory = state or (torch.zeros_like(x), torch.zeros_like(x))
        write, candidate, forget, read = self.gates(torch.cat([x, output], dim=-1)).chunk(4, dim=-1)
        memory = memory * (forget + 1).sigmoid() + write.sigmoid() * candidate.tanh()
        output = memory.tanh() * read.sigmoid()
        return output.relu(), (output, memory)


class GRU(Cell):
    """The gated recurrent unit of Cho et al. (2014)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = _glorot(2 * width, 2 * width, bias=1)
        self.candidate = _glorot(2 * width, width, bias=0)

    def step(self, drive: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        x = drive.relu()
        state = torch.zeros_like(x) if state is None else state
        reset, keep = self.gates(torch.cat([x, state], dim=-1)).sigmoid().chunk(2, dim=-1)
        candidate = self.candidate(torch.cat([x, reset * state], dim=-1)).tanh()
        state = keep * state + (1 - keep) * candidate
        return state.relu(), state


GATED = {"lstm": LSTM, "gru": GRU}

MakeCell = Callable[[int], Cell]
"""A subclass of `Cell`, or a `functools.partial` of one with its options."""


def make_cell(cell: str | MakeCell, width: int, learn_decay: bool) -> Cell:
    """The cell that ``model.cell`` names, for a node of this width."""
    if not callable(cell):
        name = one_of("model.cell", cell, ("decay", *GATED))
        return GATED[name](width) if name in GATED else Decay(learn_decay)
    made = None if isinstance(cell, nn.Module) else cell(width)
    if not isinstance(made, Cell):
        raise InputError(
            f"model.cell must name a subclass of whisker.networks.cells.Cell, but it is {cell!r:.80}. "
            "See docs/extending.md."
        )
    return made


def _glorot(inputs: int, outputs: int, bias: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.constant_(layer.bias, bias)
    return layer
