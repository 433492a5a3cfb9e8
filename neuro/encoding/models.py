"""LN, NIM, shared subunits, a deep CNN and the scaffold network of Butts, Bartsch, Whiteway and Cumming."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuro.encoding.base import EncodingModel, is_list
from neuro.encoding.fields import FoundFields, find_fields
from neuro.encoding.layers import RESTING, Level, filtered, unit_signs
from neuro.encoding.local import LocalFilters, LocalReadout
from neuro.encoding.penalties import Penalty
from neuro.encoding.population import ALL, Population, TrainingBatch
from neuro.encoding.separable import SeparableLevel
from neuro.encoding.windows import Windows
from neuro.errors import InputError
from sim.checks import one_of, whole_number

Strengths = Mapping[str, Mapping[str, Any] | None]
MEMBER_UNITS = 16
PLAIN_POSITIONS = 80
"""With ``form="auto"``, a stimulus with more pixels or bars than this gets the local form."""
AUTO_UNITS = {"plain": 64, "local": 16}
AUTO_WIDTHS = {"plain": [5, 3, 3, 3, 3], "local": [5, 3, 3]}
_MANY_NEURONS = 64
_ACTIVATIONS_WIDTH = 16


class NIM(EncodingModel):
    """The nonlinear input model (McFarland, Cui and Butts 2013): each neuron sums its own rectified subunits.

    A subunit's positive weight is its filter's length. With ``subunits=None`` there is one filter, not rectified.

    Parameters
    ----------
    form
        A ``plain`` filter has a weight for every lag and pixel. A ``local`` one lies in a window on the neuron's field,
        and is the sum of ``rank`` products of a time course and a map. ``auto`` goes by `PLAIN_POSITIONS`.
    block
        The local form averages the stimulus in squares of this many pixels. ``auto`` follows the size of the fields.
    """

    def __init__(
        self,
        population: Population | Mapping[str, Any],
        lags: int,
        subunits: int | None,
        inhibitory: float = 0.25,
        output: str = "softplus",
        penalties: Strengths | None = None,
        strengths: Sequence[float] = (1,),
        form: str = "plain",
        rank: int = 2,
        block: int | str = "auto",
        **options: Any,
    ) -> None:
        super().__init__(population, lags, output, strengths, **options)
        units = 1 if subunits is None else whole_number("model.subunits", subunits)
        self.register_buffer("signs", unit_signs(units, _share(inhibitory)), persistent=False)
        self.form, rank, block = _form(form, self.population), whole_number("model.rank", rank), _size("block", block)
        self._penalties, self.layer_names = _penalties(penalties, ["filters"], self.form), ["level1", "predicted"]
        self.local = None
        if self.form == "local":
            self.local = LocalFilters(self._own_weights, self.population.shape, lags, units, rank, block)
        else:
            start = torch.randn(self._own_weights(units, lags, *self.population.shape))
            self.free = nn.Parameter(start * (0.01 if subunits is None else 0.2) / math.sqrt(start[0, 0, 0].numel()))
        self.thresholds = None if subunits is None else nn.Parameter(torch.zeros(self._own_weights(units)))

    def initialise(self, batches: Iterable[TrainingBatch]) -> None:
        super().initialise(batches)
        if self.local is not None:
            self.local.start(_found_fields(self, batches), None if self.thresholds is None else self.signs)

    def filters(self, neurons: slice = ALL) -> Tensor:
        """``(neuron, subunit, lag, height, width, channel)``, of the chosen candidates."""

        def chosen(values: Tensor) -> Tensor:
            return values[self.chosen, torch.arange(len(self.chosen))][None]

        return chosen(self.free)[0, neurons] if self.local is None else self.local.filters(chosen, neurons)[0]

    def respond(self, scaled: Tensor, neurons: slice) -> tuple[Tensor, list[Tensor]]:
        bias = self.own(self.bias, neurons)
        offsets = bias[..., None] if self.thresholds is None else self.own(self.thresholds, neurons)
        if self.local is None:
            filters = self.own(self.free, neurons)
            outputs = filtered(scaled, filters.flatten(0, 2), offsets.flatten()).reshape(-1, *filters.shape[:3])
        else:
            outputs = self.local(scaled, self.own, neurons) + offsets
        if self.thresholds is None:
            return outputs[..., 0], [outputs[:, 0]]
        outputs = outputs.relu()
        return outputs @ self.signs + bias, [outputs[:, 0]]

    def penalties(self, neurons: slice) -> tuple[float, Tensor]:
        if self.local is not None:
            return 0.0, self.local.penalties(self._penalties["filters"], neurons)
        filters = self.free[:, neurons]
        return 0.0, self._penalties["filters"](filters.flatten(0, 2)).view(filters.shape[:3]).sum(2)

    def units(self) -> int:
        """Those that respond to one frame, the neurons included."""
        return len(self.spikes) * (1 if self.thresholds is None else 1 + len(self.signs))


class LN(NIM):
    """One linear filter for each neuron. With ``output="exp"`` it is the Poisson GLM."""

    def __init__(self, population: Population | Mapping[str, Any], lags: int, **options: Any) -> None:
        super().__init__(population, lags, subunits=None, inhibitory=0, **options)


class Scaffold(EncodingModel):
    """A stack of convolutional levels that all neurons share. Each neuron reads every level, with positive weights.

    Parameters
    ----------
    units
        In each level, at each position. ``auto`` is that of `AUTO_UNITS` for the form.
    widths
        Of each level's kernels, in bars or pixels. A single level makes it the model of shared subunits. ``auto`` is
        that of `AUTO_WIDTHS`.
    members
        The units are cut into this many stacks with no connections between them. In training each predicts alone,
        as further candidates do. The fitted model is the one scaffold whose readout is the mean of theirs, which
        averages away part of what each has overfitted. ``auto`` makes stacks of `MEMBER_UNITS`, if they come out even.
    form
        A ``plain`` readout has a weight for every level, position and unit. A ``local`` one is the sum of ``rank``
        products of a map, in a window on the neuron's field, and weights for the levels' units. The stack is then
        computed around the windows alone. ``auto`` goes by `PLAIN_POSITIONS`.
    block, stride
        The local form averages the stimulus in squares of ``block`` pixels, and has units at every ``stride``-th
        square. ``auto`` follows the fields.
    start_awake
        Before training, set the thresholds of the higher levels so that every unit responds to the training stimulus.
    """

    reads_all = True
    levels: Any

    def __init__(
        self,
        population: Population | Mapping[str, Any],
        lags: int,
        units: int | str,
        widths: Sequence[int] | str,
        members: int | str = 1,
        inhibitory: float = 0.25,
        output: str = "softplus",
        penalties: Strengths | None = None,
        strengths: Sequence[float] = (1,),
        form: str = "plain",
        rank: int = 3,
        stride: int | str = "auto",
        block: int | str = "auto",
        start_awake: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(population, lags, output, strengths, **options)
        self.form, rank = _form(form, self.population), whole_number("model.rank", rank)
        block, stride = _size("block", block), _size("stride", stride)
        kernels: Any = AUTO_WIDTHS[self.form] if widths == "auto" else widths
        if not is_list(kernels) or not all(type(width) is int and width > 0 and width % 2 for width in kernels):
            raise InputError(f"model.widths={widths} must list an odd kernel width for each level, such as [9,5,5].")
        if not isinstance(start_awake, bool):
            raise InputError(f"model.start_awake={start_awake} must be true or false.")
        self.widths, self._starts_awake = list(kernels), start_awake
        units = AUTO_UNITS[self.form] if units == "auto" else whole_number("model.units", units)
        if members == "auto":
            members = 1 if units % MEMBER_UNITS else units // MEMBER_UNITS
        members = whole_number("model.members", members)
        if units % members:
            raise InputError(f"model.units={units} cannot be cut into model.members={members} equal stacks.")
        self.members, signs = members, unit_signs(units // members, _share(inhibitory))
        self.register_buffer("signs", signs.repeat(members), persistent=False)
        self._penalties = _penalties(penalties, ["filters", "hidden", "readout"], self.form)
        self.layer_names = [*(f"level{depth + 1}" for depth in range(len(self.widths))), "predicted"]
        self.levels = nn.ModuleList(self._level(depth, signs) for depth in range(len(self.widths)))

        self.levels_read = len(self.levels) if self.reads_all else 1
        space = self.population.shape[:2]
        self.local = None
        if self.form == "local":
            shared = sum(level.weights().numel() for level in self.levels)
            costs = shared, len(strengths) * members * self.levels_read * units
            margin = sum(width // 2 for width in self.widths)
            windows = Windows(len(self.spikes), space, LocalReadout.COSINES, costs, block, stride, margin)
            self.local = LocalReadout(self._own_weights, windows, self.levels_read, units, members, rank)
        else:
            size = self._own_weights(self.levels_read, *space, units)
            self.free = nn.Parameter((0.5 + torch.rand(size)) / math.sqrt(math.prod(size[2:]) / members))

    def _level(self, depth: int, member_signs: Tensor) -> nn.Module:
        *space, channels = self.population.shape
        window = [min(self.widths[depth], 2 * size - 1) for size in space]
        if depth == 0:
            kernel = (self.lags, *window, channels)
            units = len(self.signs)
            return SeparableLevel(units, kernel) if self.form == "local" else Level(units, kernel, None)
        level = Level(len(self.signs), (1, *window, len(member_signs)), member_signs)
        if self.form == "local":
            level.start_as_pool(2 if depth == 1 else 1)  # the first level begins with pairs of opposite filters
        elif not self.reads_all:
            level.start_as_relay()
        return level

    @property
    def span(self) -> int:
        """How many bars or pixels a unit of the top level sees across; in the local form, how many squares of them."""
        stride = 1 if self.local is None else self.local.windows.stride
        return self.widths[0] + stride * sum(width - 1 for width in self.widths[1:])

    def initialise(self, batches: Iterable[TrainingBatch]) -> None:
        super().initialise(batches)
        if self.local is not None:
            found = _found_fields(self, batches)
            self.local.windows.place(found)
            self.levels[0].start(found, self.local.windows, self.signs, self.members)
        begins_with_relays = self.local is None and not self.reads_all  # and those are awake already
        if self._starts_awake and not begins_with_relays:
            first = next(iter(batches))
            below = self.responses(self.scaled(first.stimulus[:20], first.warm_up))[0]
            for level in self.levels[1:]:
                below = level.wake(below)

    def readout(self, neurons: slice = ALL, around: slice = ALL) -> tuple[Tensor, Tensor]:
        """Signed weights ``(candidate, neuron, level, height, width, unit)`` and the bias, of the `own` candidates.

        The positions are those of the `responses` ``around`` some neurons, which must include these. Squaring keeps the
        weights positive, and lets idle ones fade.
        """
        if self.local is None:
            sizes = self.own(self.free, neurons).square()
        else:
            sizes = self.local.weights(self.own, neurons, around)
        weights = sizes * (self.signs / self.members)
        return weights, self.own(self.bias, neurons) - RESTING * weights.flatten(2).sum(2)

    def responses(self, scaled: Tensor, around: slice = ALL) -> list[Tensor]:
        """Each level's, ``(frame, height, width, unit)``, unsigned.

        In the local form they cover only a rectangle ``around`` the windows of some neurons, with a margin.
        """
        if self.local is not None:
            scaled = self.local.windows.seen(scaled, *self.local.windows.patches(around, whole=True))[0]
        return self._stack(scaled)

    def _stack(self, seen: Tensor) -> list[Tensor]:
        first, *higher = self.levels
        responses = [first(seen) if self.local is None else first(seen, self.local.windows.stride)]
        for level in higher:
            responses.append(level(responses[-1]))
        return responses

    def respond(self, scaled: Tensor, neurons: slice) -> tuple[Tensor, Iterable[Tensor]]:
        if self.local is not None:
            signs = self._member_signs() if self.training else self.signs[None] / self.members
            drive = self.local(scaled, self._stack, signs, self.own, neurons)
            return drive + self.own(self.bias, neurons).repeat(len(signs), 1), self._some_responses(scaled)
        responses = self.responses(scaled)
        read = responses[-self.levels_read :]
        if not self.training:
            return _weighted_sums(read, *self.readout(neurons)), responses
        if len(self.spikes[neurons]) <= _MANY_NEURONS:
            return _weighted_sums(read, *self._by_member(neurons)), responses
        return self._member_by_member(read, neurons), responses

    def _member_signs(self) -> Tensor:
        """``(member, unit)``: the signs of each member's units, and 0 for the others."""
        own = torch.eye(self.members, device=self.signs.device).repeat_interleave(len(self.signs) // self.members, 1)
        return own * self.signs

    def _by_member(self, neurons: slice) -> tuple[Tensor, Tensor]:
        """`readout` with a candidate for each member of each candidate, which is zero outside that member."""
        weights = self.free[:, neurons].square() * self._member_signs()[:, None, None, None, None, None]
        return weights.flatten(0, 1), (self.bias[:, neurons] - RESTING * weights.flatten(3).sum(3)).flatten(0, 1)

    def _member_by_member(self, read: list[Tensor], neurons: slice) -> Tensor:
        """The drive that `_by_member` gives. With many neurons it is cheaper to cut the responses than to add zeros."""
        drives = []
        by_member = [each.chunk(self.members, -1) for each in (self.free[:, neurons], self.signs, *read)]
        for free, signs, *levels in zip(*by_member, strict=True):
            weights = free.square() * signs
            drives.append(_weighted_sums(levels, weights, self.bias[:, neurons] - RESTING * weights.flatten(2).sum(2)))
        return torch.cat(drives, 1)

    def _some_responses(self, scaled: Tensor) -> Iterator[Tensor]:
        """`responses` at evenly spread positions. They are computed only if they are asked for."""
        parts = []
        for segments in scaled.split(4):
            levels = self.responses(segments)
            step = math.ceil(math.sqrt(levels[0].shape[1:3].numel()) / _ACTIVATIONS_WIDTH)
            parts.append([level[:, ::step, ::step].contiguous() for level in levels])
        yield from map(torch.cat, zip(*parts, strict=True))

    def penalties(self, neurons: slice) -> tuple[Tensor | float, Tensor]:
        parts = [self._penalties["hidden" if depth else "filters"] for depth in range(len(self.levels))]
        shared = sum(part(level.weights()).sum() for part, level in zip(parts, self.levels, strict=True) if part)
        if self.local is not None:
            own, ridge = self.local.penalties(self._penalties["readout"], neurons)
            return shared / self.members, own / self.members + ridge
        readout = self.free[:, neurons].square()
        own = self._penalties["readout"](readout.flatten(0, 1)).view(readout.shape[:2])
        return shared / self.members, own / self.members

    def units(self) -> int:
        """Those that respond to one frame, the neurons included. The local form computes only some of them."""
        grid = self.population.shape[:2] if self.local is None else self.local.windows.grid
        return len(self.spikes) + len(self.levels) * math.prod(grid) * len(self.signs)


class DeepCNN(Scaffold):
    """The same stack, read from its top level alone.

    All that it learns must pass through every level, so the deeper ones begin as relays of the first.
    """

    reads_all = False


def _weighted_sums(levels: Sequence[Tensor], weights: Tensor, bias: Tensor) -> Tensor:
    """``(frame, candidate, neuron)``, from a readout in the form of `Scaffold.readout`."""
    read = zip(levels, weights.flatten(3).flatten(0, 1).unbind(1), strict=True)
    drive = sum((functional.linear(level.flatten(1), weight) for level, weight in read), bias.flatten())
    # By way of a flat view the gradient comes back contiguous, which makes its products three times faster.
    return drive.flatten().view(-1, *bias.shape)


def _found_fields(model: EncodingModel, batches: Iterable[TrainingBatch]) -> FoundFields:
    return find_fields(batches, model.scaled, len(model.spikes), model.lags, model.population.shape)


def _form(value: Any, population: Population) -> str:
    if one_of("model.form", value, ("auto", "local", "plain")) == "auto":
        return "local" if math.prod(population.shape[:2]) > PLAIN_POSITIONS else "plain"
    return value


def _size(name: str, value: Any) -> int | str:
    if value != "auto" and (type(value) is not int or value < 1):
        raise InputError(f"model.{name}={value} must be auto or a whole number, 1 or more.")
    return value


def _share(value: Any) -> float:
    if not isinstance(value, int | float) or not 0 <= value < 1:
        raise InputError(f"model.inhibitory={value} must be the share of units that inhibit, from 0 to below 1.")
    return value


def _penalties(given: Strengths | None, parts: Sequence[str], form: str) -> dict[str, Penalty]:
    unknown = set(given or {}) - set(parts)
    if unknown:
        raise InputError(f"There is no model.penalties.{min(unknown)}. Choose from: {', '.join(parts)}.")
    return {part: Penalty((given or {}).get(part), f"model.penalties.{part}", form) for part in parts}
