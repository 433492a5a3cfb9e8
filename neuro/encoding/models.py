"""LN, NIM, shared subunits, a deep CNN and the scaffold network of Butts, Bartsch, Whiteway and Cumming."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuro.encoding.layers import RESTING, Level, filtered, unit_signs
from neuro.encoding.penalties import Penalty
from neuro.errors import InputError

Strengths = Mapping[str, Mapping[str, float] | None]
ALL = slice(None)
MEMBER_UNITS = 16
MAX_WEIGHTS = 2**29
"""With its gradients and Adam's moments, a model of this many weights takes 8 GiB."""


@dataclass(frozen=True)
class Population:
    """What a model must know of its training data.

    Attributes
    ----------
    frame
        The shape of one frame: ``spatial_axes`` axes of space (0, 1 or 2), then any others, which count as channels.
    neurons, spikes, bins
        Each neuron's name, and its usable spikes and bins.
    grey, contrast
        The stimulus value that is no stimulus, and the root mean square about it.
    """

    frame: Sequence[int]
    spatial_axes: int
    neurons: Sequence[str]
    spikes: Sequence[float]
    bins: Sequence[float]
    grey: float = 0.0
    contrast: float = 1.0

    @property
    def shape(self) -> tuple[int, int, int]:
        """Height, width and channels."""
        height, width = (1, 1, *self.frame[: self.spatial_axes])[-2:]
        return height, width, math.prod(self.frame[self.spatial_axes :])


class EncodingModel(nn.Module, ABC):
    """From a stimulus ``(batch, time, *frame)`` to expected spikes per bin, ``(batch, time, neuron)``.

    The stimulus is in its file's own units. Bin t depends on frames t − lags + 1 to t, with grey before the first.

    Parameters
    ----------
    strengths
        Each neuron's own weights are trained once for each of these multiples of their penalties, side by side. In
        training mode the output has these candidates as a further first axis. Otherwise it is that of each neuron's
        `chosen` candidate.
    """

    chosen: Tensor
    spikes: Tensor
    strengths: Tensor
    signs: Tensor
    layer_names: list[str]

    def __init__(
        self, population: Population | Mapping[str, Any], lags: int, output: str, strengths: Sequence[float]
    ) -> None:
        super().__init__()
        self.population = population if isinstance(population, Population) else Population(**population)
        self.lags, self.output = _count("lags", lags), output
        if output not in ("softplus", "exp"):
            raise InputError(f"There is no model.output={output}. Choose from: softplus, exp.")
        if not _is_list(strengths) or not all(isinstance(each, Real) and 0 <= each < math.inf for each in strengths):
            raise InputError(f"model.strengths={strengths} must list numbers, 0 or more, such as [0.3,1,3].")
        self.register_buffer("strengths", torch.tensor(strengths).float(), persistent=False)
        self.register_buffer("spikes", torch.tensor(self.population.spikes).float(), persistent=False)
        if not (self.spikes > 0).all():
            raise InputError("A neuron with no spikes cannot be fitted. Leave it out.")
        self.register_buffer("chosen", torch.zeros(len(self.spikes), dtype=torch.long))
        mean = self.spikes / torch.tensor(self.population.bins)
        start = mean.log() if output == "exp" else mean + torch.log(-torch.expm1(-mean))
        self.bias = nn.Parameter(start.repeat(len(strengths), 1))
        self.front: nn.Module = nn.Identity()  # a stimulus of another form, such as touch, is made into frames here

    @abstractmethod
    def respond(self, scaled: Tensor, neurons: slice) -> tuple[Tensor, list[Tensor]]:
        """The drive ``(frame, candidate, neuron)``, and each level's responses ``(frame, ..., unit)``, unsigned."""

    @abstractmethod
    def penalties(self, neurons: slice) -> tuple[Tensor | float, Tensor]:
        """That of the shared weights, and those of each ``(candidate, neuron)``'s own."""

    def own(self, values: Tensor, neurons: slice = ALL) -> Tensor:
        """Of ``(candidate, neuron, ...)``, the neurons' candidates: all in training, and else the one chosen."""
        if self.training:
            return values[:, neurons]
        return values[self.chosen[neurons], torch.arange(len(self.chosen), device=values.device)[neurons]][None]

    def forward(self, stimulus: Tensor, neurons: slice = ALL, warm_up: int = 0) -> Tensor:
        """The rates of some ``neurons``, from frame ``warm_up`` on. Leaving either out saves computing it."""
        stimulus = self.front(stimulus)
        return self._output(self.respond(self.scaled(stimulus, warm_up), neurons)[0], len(stimulus))

    def observe(self, stimulus: Tensor, neurons: slice = ALL, warm_up: int = 0) -> tuple[Tensor, dict[str, Tensor]]:
        stimulus = self.front(stimulus)
        drive, levels = self.respond(self.scaled(stimulus, warm_up), neurons)
        rates = self._output(drive, len(stimulus))
        signed = [(level * self.signs).unflatten(0, (len(stimulus), -1)) for level in levels]
        return rates, dict(zip(self.layer_names, [*signed, rates], strict=True))

    def activations(self, stimulus: Tensor, neurons: slice = ALL, warm_up: int = 0) -> dict[str, Tensor]:
        """Each level's signed responses, ``(batch, time, ..., unit)``, and the ``predicted`` rates."""
        return self.observe(stimulus, neurons, warm_up)[1]

    def scaled(self, stimulus: Tensor, warm_up: int = 0) -> Tensor:
        """The stimulus as the layers take it."""
        population, stimulus = self.population, self.front(torch.as_tensor(stimulus))
        if stimulus.ndim < 2 or tuple(stimulus.shape[2:]) != tuple(population.frame):
            expected = ", ".join(["batch", "time", *map(str, population.frame)])
            raise InputError(f"The model takes a stimulus of shape ({expected}), not {tuple(stimulus.shape)}.")
        contrast = (stimulus.to(self.spikes.dtype) - population.grey) / population.contrast
        contrast = contrast.reshape(*stimulus.shape[:2], *population.shape)
        missing = self.lags - 1 - warm_up
        return functional.pad(contrast, (0, 0) * 3 + (missing, 0)) if missing else contrast

    def rates(self, drive: Tensor) -> Tensor:
        drive = drive.to(self.spikes.dtype)
        return drive.exp() if self.output == "exp" else functional.softplus(drive)

    def penalty(self, neurons: slice = ALL, weight: float = 1.0) -> Tensor:
        """What to add to the mean loss per spike in training. The penalties of ``neurons`` count ``weight`` times.

        A penalty is in nats, like the likelihood, and is divided by the same spikes. So it matters less the more data
        there are, and one strength suits recordings of different lengths.
        """
        shared, own = self.penalties(neurons)
        own = (own * (self.strengths[:, None] / self.spikes[neurons])).sum()
        return shared / sum(self.population.spikes) + own * (weight / self.bias.numel())

    def choose(self, scores: Tensor) -> None:
        """Keep the candidates with the best scores, ``(candidate, neuron)``. A neuron with none follows the rest."""
        overall = scores.nanmean(1, keepdim=True).nan_to_num(-math.inf)
        self.chosen.copy_(torch.where(scores.isnan(), overall, scores).argmax(0))

    def _own_weights(self, *shape: int) -> tuple[int, ...]:
        """The shape of weights that each neuron has for each candidate, if they will fit."""
        count = self.bias.numel() * math.prod(shape)
        if count > MAX_WEIGHTS:
            raise InputError(
                f"With {len(self.spikes)} neurons and frames of shape {tuple(self.population.frame)}, this model would "
                f"have {count:,} weights, and the limit is {MAX_WEIGHTS:,}. Crop the stimulus to the receptive fields, "
                "or give model.strengths=[1] and fewer units."
            )
        return (*self.bias.shape, *shape)

    def _output(self, drive: Tensor, batch: int) -> Tensor:
        rates = self.rates(drive.transpose(0, 1).contiguous()).unflatten(1, (batch, -1))
        return rates if self.training else rates[0]


class NIM(EncodingModel):
    """The nonlinear input model (McFarland, Cui and Butts 2013): each neuron sums its own rectified subunits.

    A subunit's positive weight is its filter's length. With ``subunits=None`` there is one filter, not rectified.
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
    ) -> None:
        super().__init__(population, lags, output, strengths)
        units = 1 if subunits is None else _count("subunits", subunits)
        self.register_buffer("signs", unit_signs(units, _share(inhibitory)), persistent=False)
        self._penalties, self.layer_names = _penalties(penalties, ["filters"]), ["level1", "predicted"]
        start = torch.randn(self._own_weights(units, lags, *self.population.shape))
        self.free = nn.Parameter(start * (0.01 if subunits is None else 0.2) / math.sqrt(start[0, 0, 0].numel()))
        self.thresholds = None if subunits is None else nn.Parameter(torch.zeros(start.shape[:3]))

    def filters(self) -> Tensor:
        """``(neuron, subunit, lag, height, width, channel)``, of the chosen candidates."""
        return self.free[self.chosen, torch.arange(len(self.chosen))]

    def respond(self, scaled: Tensor, neurons: slice) -> tuple[Tensor, list[Tensor]]:
        filters, bias = self.own(self.free, neurons), self.own(self.bias, neurons)
        offsets = bias if self.thresholds is None else self.own(self.thresholds, neurons)
        outputs = filtered(scaled, filters.flatten(0, 2), offsets.flatten()).reshape(-1, *filters.shape[:3])
        if self.thresholds is None:
            return outputs[..., 0], [outputs[:, 0]]
        outputs = outputs.relu()
        return outputs @ self.signs + bias, [outputs[:, 0]]

    def penalties(self, neurons: slice) -> tuple[float, Tensor]:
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
        In each level, at each position.
    widths
        Of each level's kernels, in bars or pixels. A single level makes it the model of shared subunits.
    members
        The units are cut into this many stacks with no connections between them. In training each predicts alone,
        as further candidates do. The fitted model is the one scaffold whose readout is the mean of theirs, which
        averages away part of what each has overfitted. ``auto`` makes stacks of `MEMBER_UNITS`, if they come out even.
    """

    reads_all = True

    def __init__(
        self,
        population: Population | Mapping[str, Any],
        lags: int,
        units: int,
        widths: Sequence[int],
        members: int | str = 1,
        inhibitory: float = 0.25,
        output: str = "softplus",
        penalties: Strengths | None = None,
        strengths: Sequence[float] = (1,),
    ) -> None:
        super().__init__(population, lags, output, strengths)
        if not _is_list(widths) or not all(type(width) is int and width > 0 and width % 2 for width in widths):
            raise InputError(f"model.widths={widths} must list an odd kernel width for each level, such as [9,5,5].")
        units = _count("units", units)
        if members == "auto":
            members = 1 if units % MEMBER_UNITS else units // MEMBER_UNITS
        members = _count("members", members)
        if units % members:
            raise InputError(f"model.units={units} cannot be cut into model.members={members} equal stacks.")
        self.members, signs = members, unit_signs(units // members, _share(inhibitory))
        self.register_buffer("signs", signs.repeat(members), persistent=False)
        self._penalties = _penalties(penalties, ["filters", "hidden", "readout"])
        self.layer_names = [*(f"level{depth + 1}" for depth in range(len(widths))), "predicted"]
        *space, channels = self.population.shape
        self.levels: Any = nn.ModuleList()
        for depth, width in enumerate(widths):
            window = [min(width, 2 * size - 1) for size in space]
            kernel = (1, *window, len(signs)) if depth else (lags, *window, channels)
            level = Level(units, kernel, signs if depth else None)
            if depth and not self.reads_all:
                level.start_as_relay()
            self.levels.append(level)
        size = self._own_weights(len(widths) if self.reads_all else 1, *space, units)
        self.free = nn.Parameter((0.5 + torch.rand(size)) / math.sqrt(math.prod(size[2:]) / members))

    def readout(self, neurons: slice = ALL) -> tuple[Tensor, Tensor]:
        """Signed weights ``(candidate, neuron, level, height, width, unit)`` and the bias, of the `own` candidates.

        Squaring keeps the weights positive, and lets idle ones fade.
        """
        weights = self.own(self.free, neurons).square() * (self.signs / self.members)
        return weights, self.own(self.bias, neurons) - RESTING * weights.flatten(2).sum(2)

    def responses(self, scaled: Tensor) -> list[Tensor]:
        """Each level's, ``(frame, height, width, unit)``, unsigned."""
        responses = [scaled]
        for level in self.levels:
            responses.append(level(responses[-1]))
        return responses[1:]

    def respond(self, scaled: Tensor, neurons: slice) -> tuple[Tensor, list[Tensor]]:
        responses = self.responses(scaled)
        weights, bias = self._by_member(neurons) if self.training else self.readout(neurons)
        read = zip(responses[-weights.shape[2] :], weights.flatten(3).flatten(0, 1).unbind(1), strict=True)
        drive = sum((functional.linear(level.flatten(1), weight) for level, weight in read), bias.flatten())
        # By way of a flat view the gradient comes back contiguous, which makes its products three times faster.
        return drive.flatten().view(-1, *bias.shape), responses

    def _by_member(self, neurons: slice) -> tuple[Tensor, Tensor]:
        """`readout` with a candidate for each member of each candidate, which is zero outside that member."""
        own = torch.eye(self.members, device=self.signs.device).repeat_interleave(len(self.signs) // self.members, 1)
        weights = self.free[:, neurons].square() * (own * self.signs)[:, None, None, None, None, None]
        return weights.flatten(0, 1), (self.bias[:, neurons] - RESTING * weights.flatten(3).sum(3)).flatten(0, 1)

    def penalties(self, neurons: slice) -> tuple[Tensor | float, Tensor]:
        parts = [self._penalties["hidden" if depth else "filters"] for depth in range(len(self.levels))]
        shared = sum(part(level.weights()).sum() for part, level in zip(parts, self.levels, strict=True) if part)
        readout = self.free[:, neurons].square()
        own = self._penalties["readout"](readout.flatten(0, 1)).view(readout.shape[:2])
        return shared / self.members, own / self.members

    def units(self) -> int:
        """Those that respond to one frame, the neurons included."""
        return len(self.spikes) + len(self.levels) * math.prod(self.population.shape[:2]) * len(self.signs)


class DeepCNN(Scaffold):
    """The same stack, read from its top level alone.

    All that it learns must pass through every level, so the deeper ones begin as relays of the first.
    """

    reads_all = False


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0


def _count(name: str, value: Any) -> int:
    if type(value) is not int or value < 1:
        raise InputError(f"model.{name}={value} must be a whole number, 1 or more.")
    return value


def _share(value: Any) -> float:
    if not isinstance(value, int | float) or not 0 <= value < 1:
        raise InputError(f"model.inhibitory={value} must be the share of units that inhibit, from 0 to below 1.")
    return value


def _penalties(given: Strengths | None, parts: Sequence[str]) -> dict[str, Penalty]:
    unknown = set(given or {}) - set(parts)
    if unknown:
        raise InputError(f"There is no model.penalties.{min(unknown)}. Choose from: {', '.join(parts)}.")
    return {part: Penalty((given or {}).get(part), f"model.penalties.{part}") for part in parts}
