"""How a node of a recurrent network combines its new drive with its past.

The LSTM and the GRU are those of TensorFlow 1, as in Zhuang et al. (2017): they take the rectified drive, each gate
has one bias, and the GRU's reset is applied before its recurrent product. The UGRNN and the Intersection cell take the
drive as it is, as in Chung et al. (2025). In a convolutional node, the gates are convolutions over the grid.

Unlike those of Chung et al., the gates have no layer normalisation, and in every node but the last a cell starts by
passing its input on. Their gated networks learned at rates of 0.001 and 0.0001, which are worth trying in a long run.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from whisker.checks import one_of
from whisker.errors import InputError
from whisker.networks.maps import DenseMap, FeatureMap, Window
from whisker.networks.products import linear

INITIAL_DECAY = 0.1
RELAY_KEEP_BIAS = -2.0
"""A GRU that relays starts by keeping σ(−2) = 0.12 of its state, which is about what a decaying node keeps."""


class Cell(nn.Module):
    """The memory of a node. A subclass is built from the node's ``width``, and implements `step`."""

    takes_sparse_maps = False

    def step(self, drive: Tensor, state: Any) -> tuple[Tensor, Any]:
        """The node's response and its new state.

        The ``drive``, which is the node's weighted input, and the response are both ``(sweep, width)``. In a
        convolutional node, each position of each sweep is a row. The ``state`` is whatever the previous step returned,
        and None at the first step.
        """
        raise NotImplementedError

    def forward(self, drive: FeatureMap, state: Any) -> tuple[FeatureMap, Any]:
        response, state = self.step(drive.dense().flatten(0, -2), state)
        return DenseMap(response.unflatten(0, drive.shape[:-1])), state


class Decay(Cell):
    """``h = drive + τ h``, with the response ``ReLU(h)``."""

    takes_sparse_maps = True
    tau: Tensor

    def __init__(self, learned: bool) -> None:
        super().__init__()
        if learned:
            self.tau = nn.Parameter(torch.tensor(INITIAL_DECAY))
        else:
            self.register_buffer("tau", torch.tensor(INITIAL_DECAY))

    def forward(self, drive: FeatureMap, state: FeatureMap | None) -> tuple[FeatureMap, FeatureMap]:
        if state is not None:
            (drive,) = drive.combine([state], lambda new, old: [new + self.tau * old])
        return drive.apply(torch.relu), drive


class DenseGates(nn.Linear):
    """The weights of a dense node's gates. The weight has the axes ``(out, in)``."""

    def __init__(self, inputs: int, outputs: int, bias: float) -> None:
        super().__init__(inputs, outputs)
        nn.init.xavier_uniform_(self.weight)
        nn.init.constant_(self.bias, bias)

    def own_position(self) -> Tensor:
        """A view ``(in, out)`` of the weights."""
        return self.weight.T

    def forward(self, x: FeatureMap) -> FeatureMap:  # type: ignore[override]
        return DenseMap(linear(x.dense(), self.weight, self.bias))


class MapGates(nn.Module):
    """The weights of a convolutional node's gates. The weight has the axes ``(in, *kernel, out)``."""

    def __init__(self, inputs: int, outputs: int, bias: float, window: Window) -> None:
        super().__init__()
        self.window = window
        limit = math.sqrt(6 / (math.prod(window.size) * (inputs + outputs)))  # Glorot & Bengio (2010)
        self.weight = nn.Parameter(torch.empty(inputs, *window.size, outputs).uniform_(-limit, limit))
        self.bias = nn.Parameter(torch.full((outputs,), float(bias)))

    def own_position(self) -> Tensor:
        """A view ``(in, out)`` of the weights through which each position reads itself."""
        return self.weight.movedim(0, -2)[self.window.before]

    def forward(self, x: FeatureMap) -> FeatureMap:
        return x.convolve(self.weight, self.bias, self.window, rectify=False)


class GatedCell(Cell):
    """A cell whose gates are weighted sums of its input ``x`` and its state ``s``, which starts at zero.

    Parameters
    ----------
    width
        The node's channels.
    window
        That of the gates' convolutions. It is None in a dense node.
    relays
        Whether the cell starts by passing its input on. With Glorot's weights alone each cell weakens a signal, so
        that little would cross a chain of them.
    """

    takes_sparse_maps = True

    def __init__(self, width: int, window: Window | None = None, relays: bool = False) -> None:
        super().__init__()
        self.width, self.window, self.relays = width, window, relays
        self.add_gates()

    def add_gates(self) -> None:
        """Make the cell's weights, with `new_gates`."""
        raise NotImplementedError

    def new_gates(self, count: int, bias: float = 0, candidate: int | None = None) -> DenseGates | MapGates:
        """The weights of ``count`` gates, of which the one numbered ``candidate`` proposes the new state."""
        sizes = 2 * self.width, count * self.width
        gates = DenseGates(*sizes, bias) if self.window is None else MapGates(*sizes, bias, self.window)
        if self.relays and candidate is not None:
            with torch.no_grad():
                from_input = gates.own_position()[: self.width]
                from_input.diagonal(candidate * self.width).add_(1)
        return gates

    def at_rest(self, drive: FeatureMap) -> FeatureMap:
        """The state before the first step."""
        return drive.zeros(drive.grid, self.width)


class LSTM(GatedCell):
    """The long short-term memory of Hochreiter and Schmidhuber (1997), with a forget gate.

    ``c′ = σ(a₃ + 1) c + σ(a₁) tanh(a₂)`` and ``s′ = σ(a₄) tanh(c′)``, with the response ``ReLU(s′)``.
    """

    def add_gates(self) -> None:
        self.gates = self.new_gates(4, candidate=1)

    def forward(
        self, drive: FeatureMap, state: tuple[FeatureMap, FeatureMap] | None
    ) -> tuple[FeatureMap, tuple[FeatureMap, FeatureMap]]:
        output, memory = state or (self.at_rest(drive), self.at_rest(drive))
        gates = self.gates(drive.apply(torch.relu).join([output]))
        output, memory = gates.combine([memory], self._update)
        return output.apply(torch.relu), (output, memory)

    @staticmethod
    def _update(gates: Tensor, memory: Tensor) -> list[Tensor]:
        write, candidate, forget, read = gates.chunk(4, dim=-1)
        memory = memory * (forget + 1).sigmoid() + write.sigmoid() * candidate.tanh()
        return [memory.tanh() * read.sigmoid(), memory]


class GRU(GatedCell):
    """The gated recurrent unit of Cho et al. (2014).

    ``s′ = σ(a₂) s + (1 − σ(a₂)) tanh(W [x, σ(a₁) s] + b)``, with the response ``ReLU(s′)``.
    """

    def add_gates(self) -> None:
        self.gates = self.new_gates(2, bias=1)
        self.candidate = self.new_gates(1, candidate=0)
        if self.relays:
            # With a bias of 1, only 27% of a new input gets through. A few such nodes leave a touch weaker than one
            # step of the optimiser on a bias, which then silences the node for good.
            nn.init.constant_(self.gates.bias[self.width :], RELAY_KEEP_BIAS)

    def forward(self, drive: FeatureMap, state: FeatureMap | None) -> tuple[FeatureMap, FeatureMap]:
        x = drive.apply(torch.relu)
        state = state or self.at_rest(drive)
        remembered, keep = self.gates(x.join([state])).combine([state], self._reset)
        (state,) = self.candidate(x.join([remembered])).combine([keep, state], self._update)
        return state.apply(torch.relu), state

    @staticmethod
    def _reset(gates: Tensor, state: Tensor) -> list[Tensor]:
        reset, keep = gates.sigmoid().chunk(2, dim=-1)
        return [reset * state, keep]

    @staticmethod
    def _update(candidate: Tensor, keep: Tensor, state: Tensor) -> list[Tensor]:
        return [keep * state + (1 - keep) * candidate.tanh()]


class UGRNN(GatedCell):
    """The update-gate cell of Collins, Sohl-Dickstein and Sussillo (2017).

    ``s′ = σ(a₁ + 1) s + (1 − σ(a₁ + 1)) tanh(a₂)``, with the response ``ReLU(s′)``.
    """

    def add_gates(self) -> None:
        self.gates = self.new_gates(2, candidate=1)

    def forward(self, drive: FeatureMap, state: FeatureMap | None) -> tuple[FeatureMap, FeatureMap]:
        state = state or self.at_rest(drive)
        (state,) = self.gates(drive.join([state])).combine([state], self._update)
        return state.apply(torch.relu), state

    @staticmethod
    def _update(gates: Tensor, state: Tensor) -> list[Tensor]:
        keep, candidate = gates.chunk(2, dim=-1)
        return [candidate.tanh().lerp(state, (keep + 1).sigmoid())]


class Intersection(GatedCell):
    """The Intersection RNN of Collins, Sohl-Dickstein and Sussillo (2017), which gates depth as well as time.

    The state is updated as in a `UGRNN`. The response is ``ReLU(σ(a₃ + 1) x + (1 − σ(a₃ + 1)) ReLU(a₄))``, so this
    cell passes its input on whatever its weights are.
    """

    def add_gates(self) -> None:
        self.gates = self.new_gates(4)

    def forward(self, drive: FeatureMap, state: FeatureMap | None) -> tuple[FeatureMap, FeatureMap]:
        state = state or self.at_rest(drive)
        response, state = self.gates(drive.join([state])).combine([drive, state], self._update)
        return response, state

    @staticmethod
    def _update(gates: Tensor, x: Tensor, state: Tensor) -> list[Tensor]:
        keep, candidate, carry, change = gates.chunk(4, dim=-1)
        response = change.relu().lerp(x, (carry + 1).sigmoid()).relu()
        return [response, candidate.tanh().lerp(state, (keep + 1).sigmoid())]


GATED: Mapping[str, type[GatedCell]] = {"lstm": LSTM, "gru": GRU, "ugrnn": UGRNN, "intersection": Intersection}

MakeCell = Callable[[int], Cell]
"""A subclass of `Cell`, or a `functools.partial` of one with its options."""


def make_cell(cell: str | MakeCell, width: int, learn_decay: bool, window: Window | None, relays: bool) -> Cell:
    """The cell that ``model.cell`` names, for a node of this width. See `GatedCell` for the last two arguments."""
    if not callable(cell):
        name = one_of("model.cell", cell, ("decay", *GATED))
        return GATED[name](width, window, relays) if name in GATED else Decay(learn_decay)
    made = None if isinstance(cell, nn.Module) else cell(width)
    if not isinstance(made, Cell):
        raise InputError(
            f"model.cell must name a subclass of whisker.networks.cells.Cell, but it is {cell!r:.80}. "
            "See docs/howto/extend.md."
        )
    return made
