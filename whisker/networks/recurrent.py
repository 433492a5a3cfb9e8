"""The recurrent family of Zhuang et al. (2017): a graph of nodes, unrolled over the frames of a sweep."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from whisker.checks import a_list, number, one_of, whole_number
from whisker.errors import InputError
from whisker.networks.base import Recorder, TactileNetwork, When
from whisker.networks.cells import Cell, Decay, MakeCell, make_cell
from whisker.networks.layers import Convolution, Dense, Description, convolution_window, layer_kind
from whisker.networks.maps import DenseMap, FeatureMap
from whisker.networks.pad import frame_count, frames
from whisker.networks.wiring import Wiring
from whisker.shards.layout import SignalLayout


class Recurrent(TactileNetwork):
    """Nodes that all update together, each from what its sources gave one step before.

    With ``u_i(t)`` the concatenation of ``r_j(t - 1)`` over the edges j→i, and ``u_1(t)`` frame ``t``::

        h_i(t) = dropout(W_i u_i(t) + b_i) + τ_i h_i(t - 1)        r_i(t) = ReLU(h_i(t))

    Only dense nodes have dropout, drawn afresh at each step. A map that enters a dense node is flattened, and a dense
    node that enters a convolution is repeated over the grid.

    Parameters
    ----------
    nodes
        ``{conv: [rows, columns], width: n}`` or ``{dense: n}``. Each feeds the next, and the first is a convolution.
    skips, feedback
        Further edges ``[from, to]``, with nodes numbered from 1. Feedback may lead from a node to itself.
    cell, learn_decay
        The memory of the last node (``decay``, ``lstm``, ``gru`` or a subclass of `Cell`), and whether each τ is
        trained.
    readout
        When the last node is read, as fractions of the sweep. The readings are concatenated.
    """

    def __init__(
        self,
        layout: SignalLayout,
        classes: Sequence[str],
        nodes: Sequence[Description],
        skips: Sequence[Sequence[int]] = (),
        feedback: Sequence[Sequence[int]] = (),
        cell: str | MakeCell = "decay",
        learn_decay: bool = True,
        readout: Sequence[float] = (1.0,),
        head: Sequence[int] = (),
        frame_samples: int = 5,
        **options: Any,
    ) -> None:
        super().__init__(layout, classes, **options)
        self.frame_samples, self.steps = frame_samples, frame_count(layout, frame_samples)
        self.names = [f"node{i}" for i in range(1, len(a_list("model.nodes", nodes)) + 1)]
        self.is_map = [layer_kind(node, {"conv": ("width",), "dense": ()}) == "conv" for node in nodes]
        if not nodes or not self.is_map[0]:
            raise InputError("model.nodes must begin with a convolution, which reads the frames.")
        self.wiring = Wiring.of(len(nodes), skips, feedback)
        self.readout = self._readout_steps(a_list("model.readout", readout))
        self._add_drives(nodes)
        one_of("model.learn_decay", learn_decay, (True, False))
        cells: list[Cell] = [Decay(learn_decay) for _ in nodes[:-1]]
        cells.append(make_cell(cell, self.widths[-1], learn_decay))
        if self.is_map[-1] and not isinstance(cells[-1], Decay):
            raise InputError(f"The cell {type(cells[-1]).__name__} of model.cell needs a last node that is dense.")
        self.cells = nn.ModuleDict(zip(self.names, cells, strict=True))  # type: ignore[arg-type]
        self.add_head(head)

    def _readout_steps(self, fractions: Sequence[float]) -> list[int]:
        if not fractions:
            raise InputError("model.readout must list at least one fraction of the sweep, such as [1.0].")
        steps = [min(int(number("model.readout", part, 0, 1) * self.steps), self.steps - 1) for part in fractions]
        first, last = self.wiring.first_steps(), self.wiring.last_steps([(len(self.names) - 1, max(steps))])
        # Two steps with a signal are the least that give a node's memory something to learn from.
        late = [name for name, start, stop in zip(self.names, first, last, strict=True) if stop <= start]
        if late:
            raise InputError(
                f"This dataset does not suit the network: {self.layout.samples} samples make {self.steps} frames of "
                f"{self.frame_samples}, too few for signals to pass through {late[-1]} and be read at step "
                f"{max(steps)}, as each edge takes a step. Lower model.frame_samples, or use longer sweeps."
            )
        if min(steps) < first[-1]:
            raise InputError(
                f"model.readout={fractions} reads the last node at step {min(steps)}, before any signal reaches it at "
                f"step {first[-1]}. Read it later, or lower model.frame_samples."
            )
        return steps

    def _add_drives(self, nodes: Sequence[Description]) -> None:
        self.widths = []
        for name, node, is_map in zip(self.names, nodes, self.is_map, strict=True):
            published = whole_number(f"Layer {name}: width", node["width" if is_map else "dense"])
            self.widths.append(self.style.conv_width(published) if is_map else self.style.dense_width(published))
        axes = ("rows", "columns")
        window = convolution_window(nodes[0], self.layout.grid, axes, "node1", padded=False)
        self.grid = window.output
        self.drives = nn.ModuleDict()
        for i, (name, sources) in enumerate(zip(self.names, self.wiring.sources, strict=True)):
            if i == 0:
                inputs = self.frame_samples * self.sensor.channels
                self.drives[name] = Convolution(inputs, self.widths[i], window, self.style, recurrent=True)
            elif self.is_map[i]:
                inputs = sum(self.widths[j] for j in sources)
                window = convolution_window(nodes[i], self.grid, axes, name, padded=True)
                self.drives[name] = Convolution(inputs, self.widths[i], window, self.style, recurrent=True)
            else:
                inputs = sum(self.widths[j] * (math.prod(self.grid) if self.is_map[j] else 1) for j in sources)
                self.drives[name] = Dense(inputs, self.widths[i], self.style)

    def trunk(self, touch: FeatureMap, record: Recorder) -> Tensor:
        shown = {i: self._read_steps(i, record.step) for i, name in enumerate(self.names) if record.wants(name)}
        output = len(self.names) - 1
        last = self.wiring.last_steps([(output, max(self.readout)), *((i, steps[-1]) for i, steps in shown.items())])
        responses = self._unroll(frames(touch, self.layout, self.frame_samples), last)
        for i, (first, *others) in shown.items():
            total = sum((responses[i, step].dense() for step in others), responses[i, first].dense())
            record(self.names[i], total / (1 + len(others)) if others else total)
        return torch.cat([responses[output, step].dense().flatten(1) for step in self.readout], dim=1)

    def responses_by_step(self, signals: Tensor, layers: Sequence[str], first: int = 0) -> dict[str, Tensor]:
        """Some nodes at every step from ``first`` on, ``(trial, step, ...)``, for trials of any length.

        A step's responses depend on no later frame of the raw signals, ``(trial, time, whisker, ...)``.
        """
        touch = self._sensed(signals)
        steps = math.ceil(signals.shape[1] / self.frame_samples)
        nodes = [self.names.index(name) for name in layers]
        last = self.wiring.last_steps((node, steps - 1) for node in nodes)
        responses = self._unroll(frames(touch, self.layout, self.frame_samples), last)
        return {self.names[i]: torch.stack([responses[i, t].dense() for t in range(first, steps)], 1) for i in nodes}

    def _read_steps(self, node: int, when: When) -> range:
        if not isinstance(when, tuple):
            if not -self.steps <= when < self.steps:
                raise InputError(f"There is no step {when}: the network takes the steps 0 to {self.steps - 1}.")
            return range(when % self.steps, when % self.steps + 1)
        start, stop = (time * self.layout.rate / self.frame_samples for time in when)
        if not 0 <= start < stop - 2e-6:
            raise InputError(f"Cannot average from {when[0]} to {when[1]} s: a span runs forwards, from 0 or later.")
        delay = self.wiring.first_steps()[node]
        first = min(math.floor(start + 1e-6) + delay, self.steps - 1)
        return range(first, min(math.ceil(stop - 1e-6) + delay, self.steps))

    def _unroll(self, movie: FeatureMap, last: Sequence[int]) -> dict[tuple[int, int], FeatureMap]:
        """The response of each node at each step up to its ``last``. Later steps could change nothing that is read."""
        if any(self.is_map[i] and not self.is_map[j] for i, js in enumerate(self.wiring.sources) for j in js):
            movie = DenseMap(movie.dense())  # a dense node's feedback reaches every position, so none stays at rest
        responses: dict[tuple[int, int], FeatureMap] = {
            (i, -1): movie.zeros(self.grid if self.is_map[i] else (), width) for i, width in enumerate(self.widths)
        }
        states: list[Any] = [None] * len(self.names)
        for block in self.wiring.blocks():
            # A dense node outside every loop takes all its steps in one product, which reads its weights once.
            ahead = {
                i: self._dense_drives(i, range(last[i] + 1), responses)
                for i in block
                if not self.is_map[i] and max(self.wiring.sources[i]) < block.start and last[i] >= 0
            }
            for step in range(max(last) + 1):
                for i in (i for i in block if step <= last[i]):
                    drive = ahead[i][step] if i in ahead else self._drive(i, step, movie, responses)
                    responses[i, step], states[i] = self.cells[self.names[i]](drive, states[i])
        return responses

    def _drive(
        self, node: int, step: int, movie: FeatureMap, responses: Mapping[tuple[int, int], FeatureMap]
    ) -> FeatureMap:
        if not self.is_map[node]:
            return self._dense_drives(node, [step], responses)[0]
        if node == 0:
            inputs = [movie.pick(0, [step]).reshape(self.layout.grid)]
        else:
            inputs = [self._as_map(responses[j, step - 1]) for j in self.wiring.sources[node]]
        return self.drives[self.names[node]](inputs[0].join(inputs[1:]))

    def _as_map(self, x: FeatureMap) -> FeatureMap:
        return x if x.grid else DenseMap(x.dense()[:, None, None].expand(-1, *self.grid, -1))

    def _dense_drives(
        self, node: int, steps: Sequence[int], responses: Mapping[tuple[int, int], FeatureMap]
    ) -> list[DenseMap]:
        sources = self.wiring.sources[node]
        inputs = torch.cat([responses[j, t - 1].dense().flatten(1) for t in steps for j in sources], dim=1)
        inputs = inputs.unflatten(1, (len(steps), -1))
        drives = nn.functional.dropout(self.drives[self.names[node]](inputs), self.style.dropout, self.training)
        return [DenseMap(drive) for drive in drives.unbind(1)]
