"""The recurrent family of Zhuang et al. (2017): a graph of nodes, unrolled over the frames of a sweep."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from whisker.checks import a_list, number, one_of, whole_number
from whisker.errors import InputError
from whisker.networks.base import Recorder, TactileNetwork, When
from whisker.networks.cells import GatedCell, MakeCell, make_cell
from whisker.networks.layers import Convolution, Dense, Description, convolution_window, layer_kind
from whisker.networks.maps import DenseMap, FeatureMap
from whisker.networks.pad import SPACE, frame_count, frames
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
    cell
        A memory in place of the decay above: ``lstm``, ``gru``, ``ugrnn``, ``intersection`` or a subclass of `Cell`.
        A list gives one for each node, where ``decay`` is a choice too.
    cell_nodes
        The nodes that get a single ``cell``: ``all``, ``conv``, ``dense`` or a list of numbers. None is the last.
    cell_kernel
        ``[rows, columns]`` of the gates in a convolutional node. None is the node's own kernel.
    learn_decay
        Whether each τ is trained.
    readout
        When the last node, or the attender after it, is read, as fractions of the sweep. The readings are concatenated.
    """

    def __init__(
        self,
        layout: SignalLayout,
        classes: Sequence[str],
        nodes: Sequence[Description],
        skips: Sequence[Sequence[int]] = (),
        feedback: Sequence[Sequence[int]] = (),
        cell: str | MakeCell | Sequence[str | MakeCell] = "decay",
        learn_decay: bool = True,
        readout: Sequence[float] = (1.0,),
        head: Sequence[int] = (),
        frame_samples: int = 5,
        cell_nodes: str | Sequence[int] | None = None,
        cell_kernel: Sequence[int] | None = None,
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
        self._add_cells(nodes, _cell_of_each(cell, cell_nodes, self.is_map), cell_kernel, learn_decay)
        self.add_attender(self.steps, self._size(len(nodes) - 1))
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
        window = convolution_window(nodes[0], self.layout.grid, SPACE, "node1", padded=False)
        self.grid = window.output
        self.drives = nn.ModuleDict()
        for i, (name, sources) in enumerate(zip(self.names, self.wiring.sources, strict=True)):
            if i == 0:
                inputs = self.frame_samples * self.sensor.channels
                self.drives[name] = Convolution(inputs, self.widths[i], window, self.style, recurrent=True)
            elif self.is_map[i]:
                inputs = sum(self.widths[j] for j in sources)
                window = convolution_window(nodes[i], self.grid, SPACE, name, padded=True)
                self.drives[name] = Convolution(inputs, self.widths[i], window, self.style, recurrent=True)
            else:
                self.drives[name] = Dense(sum(map(self._size, sources)), self.widths[i], self.style)

    def _size(self, node: int) -> int:
        return self.widths[node] * (math.prod(self.grid) if self.is_map[node] else 1)

    def _add_cells(
        self, nodes: Sequence[Description], cells: Sequence[Any], kernel: Sequence[int] | None, learn_decay: bool
    ) -> None:
        one_of("model.learn_decay", learn_decay, (True, False))
        self.cells = nn.ModuleDict()
        for i, name in enumerate(self.names):
            window = None
            if self.is_map[i]:
                gates = nodes[i] if kernel is None else {"conv": kernel}
                window = convolution_window(gates, self.grid, SPACE, f"{name} (model.cell_kernel)", padded=True)
            is_last = name == self.names[-1]
            self.cells[name] = make_cell(cells[i], self.widths[i], learn_decay, window, relays=not is_last)
        on_maps = [cell for cell, is_map in zip(self.cells.values(), self.is_map, strict=True) if is_map]
        if kernel is not None and not any(isinstance(cell, GatedCell) for cell in on_maps):
            raise InputError(
                "model.cell_kernel is for gated cells in convolutional nodes, and this network has none. Give "
                "model.cell and model.cell_nodes too."
            )
        # A dense node's feedback reaches every position, so that none stays at rest.
        edges = [(source, target) for target, sources in enumerate(self.wiring.sources) for source in sources]
        dense_feeds_a_map = any(self.is_map[target] and not self.is_map[source] for source, target in edges)
        self._stays_sparse = not dense_feeds_a_map and all(cell.takes_sparse_maps for cell in on_maps)

    def trunk(self, touch: FeatureMap, record: Recorder) -> Tensor:
        layers = [*self.names, *(self.attender.layer_names if self.attender else ())]
        shown = {name: self._read_steps(self._node_of(name), record.step) for name in layers if record.wants(name)}
        readings, responses = self._respond(touch, self.readout, shown)
        for name, (first, *others) in responses.items():
            mean_over_steps = sum(others, first) / (1 + len(others)) if others else first
            record(name, mean_over_steps)
        return readings

    def responses_by_step(
        self, signals: Tensor, layers: Sequence[str], first: int = 0, angles_deg: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Some layers at every step from ``first`` on, ``(trial, step, ...)``, for trials of any length.

        A step's responses depend on no later frame of the raw signals, ``(trial, time, whisker, ...)``.
        """
        steps = range(first, math.ceil(signals.shape[1] / self.frame_samples))
        responses = self._respond(self._sensed(signals, angles_deg), [], dict.fromkeys(layers, steps))[1]
        return {name: torch.stack(list(by_step), 1) for name, by_step in responses.items()}

    def _node_of(self, layer: str) -> int:
        """A node's number from 0. The attender's layers keep time with the last node, which they read."""
        return self.names.index(layer) if layer in self.names else len(self.names) - 1

    def _respond(
        self, touch: FeatureMap, readout: Sequence[int], shown: Mapping[str, range]
    ) -> tuple[Any, dict[str, Iterable[Tensor]]]:
        """The output at the ``readout`` steps, side by side, if there are any; and each shown layer at its steps."""
        output = len(self.names) - 1
        wanted = [(output, step) for step in readout]
        wanted += [(self._node_of(name), steps[-1]) for name, steps in shown.items()]
        last = self.wiring.last_steps(wanted)
        nodes = self._unroll(frames(touch, self.layout, self.frame_samples), last)

        def at(node: int, steps: Iterable[int]) -> Iterator[Tensor]:
            return (nodes[node, step].dense() for step in steps)

        responses: dict[str, Iterable[Tensor]] = {
            name: at(self._node_of(name), steps) for name, steps in shown.items() if name in self.names
        }
        attended = [name for name in shown if name not in self.names]
        if self.attender is None or not (readout or attended):
            readings = [response.flatten(1) for response in at(output, readout)]
            return torch.cat(readings, dim=1) if readings else None, responses
        sequence = torch.stack(list(at(output, range(last[output] + 1))), dim=1).flatten(2)
        outputs, layers = self.attender(sequence, readout or [last[output]], attended)
        for name in attended:
            responses[name] = layers[name][:, shown[name].start : shown[name].stop].unbind(1)
        return outputs.flatten(1), responses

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
        if not self._stays_sparse:
            movie = DenseMap(movie.dense())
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
                for i in block:
                    if step > last[i]:
                        continue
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


def _cell_of_each(cell: Any, cell_nodes: str | Sequence[int] | None, is_map: Sequence[bool]) -> list[Any]:
    """What ``model.cell`` and ``model.cell_nodes`` give each node."""
    numbers = range(1, len(is_map) + 1)
    if isinstance(cell, Sequence) and not isinstance(cell, str):
        if len(cell) != len(numbers) or cell_nodes is not None:
            raise InputError(
                f"A list in model.cell names a cell for each of the {len(numbers)} nodes, and leaves model.cell_nodes "
                f"null. It has {len(cell)} cells, and model.cell_nodes is {cell_nodes}."
            )
        return list(cell)
    if cell_nodes is None:
        return [cell if node == numbers[-1] else "decay" for node in numbers]
    if cell == "decay":
        raise InputError("model.cell_nodes says which nodes get model.cell, so name one too, as in model.cell=ugrnn.")
    groups = {
        "all": list(numbers),
        "conv": [node for node in numbers if is_map[node - 1]],
        "dense": [node for node in numbers if not is_map[node - 1]],
    }
    chosen = groups.get(cell_nodes) if isinstance(cell_nodes, str) else cell_nodes
    if not (isinstance(chosen, Sequence) and chosen and all(type(node) is int and node in numbers for node in chosen)):
        raise InputError(
            f"model.cell_nodes={cell_nodes} must choose some of the network's nodes. Give {', '.join(groups)}, or a "
            f"list of numbers from 1 to {len(numbers)}, such as [1,{len(numbers)}]."
        )
    return [cell if node in chosen else "decay" for node in numbers]
