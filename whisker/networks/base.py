"""What the whisker networks share: named layers and, in the paper's, scaled input, one trunk and a head."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from whisker.checks import number, one_of
from whisker.errors import InputError
from whisker.networks.layers import Dense, DenseStack, Style
from whisker.networks.maps import DenseMap, FeatureMap, Shape
from whisker.networks.products import is_traced
from whisker.networks.scaling import SignalScaling
from whisker.shards.layout import SignalLayout

INPUT_RMS = {"he": 1.0, "published": 300.0}
"""For each initialisation, the strength of input that it learns from.

The published weights were drawn for large raw forces. They shrink a signal some thousandfold on its way to the logits,
where an input of unit strength is lost in the dropout noise of the biases.
"""

_AXES = 7
MOST_DROPOUT = 0.99
SMALL = {"conv_divisor": 8, "dense_divisor": 8, "dropout": 0.1}

When = int | tuple[float, float]
"""When recurrent layers are read: at one step, or averaged from a start to a stop in seconds."""


@dataclass
class Recorder:
    """Called as ``record(name, value)`` by each layer. It keeps those in ``layers``, or all if that is None."""

    layers: Collection[str] | None = ()
    step: When = -1
    values: dict[str, Tensor] = field(default_factory=dict)

    def wants(self, name: str) -> bool:
        return self.layers is None or name in self.layers

    def __call__(self, name: str, value: Tensor | FeatureMap) -> None:
        if self.wants(name):
            self.values[name] = value if isinstance(value, Tensor) else value.dense()


class Classifier(nn.Module):
    """Names an object's class from signals of one layout, and shows its layers. A subclass implements `observe`."""

    layer_shapes: dict[str, Shape]

    def __init__(self, layout: SignalLayout, classes: Sequence[str]) -> None:
        super().__init__()
        if len(classes) < 2:
            raise InputError(f"A classifier needs at least two classes, but the dataset has {list(classes)}.")
        self.layout, self.classes = layout, tuple(classes)

    @property
    def layer_names(self) -> tuple[str, ...]:
        """Every layer, from the first to ``logits``."""
        return tuple(self.layer_shapes)

    def layer_units(self) -> dict[str, int]:
        """Units as Figure 4 counts them: the outputs of each layer, for one sweep and one step of a recurrence."""
        return {name: math.prod(shape) for name, shape in self.layer_shapes.items()}

    def units(self) -> int:
        return sum(self.layer_units().values())

    def forward(self, signals: Tensor) -> Tensor:
        """Raw signals ``(batch, sweep, time, whisker, link, force|moment, axis)`` to logits ``(batch, class)``."""
        return self.observe(signals, layers=())[0]

    def observe(
        self, signals: Tensor, layers: Collection[str] | None = None, step: When = -1
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The logits and the `activations`, from one pass."""
        raise NotImplementedError

    def activations(self, signals: Tensor, layers: Collection[str] | None = None, step: When = -1) -> dict[str, Tensor]:
        """The responses of ``layers`` (by default all) to raw signals."""
        return self.observe(signals, layers, step)[1]

    def check_layout(self, other: SignalLayout) -> None:
        """Refuse signals of another kind than the network was built for. Any number of sweeps will do."""
        if problem := self.layout.mismatch(other):
            raise InputError(problem)

    def _recorder(self, layers: Collection[str] | None, step: When) -> Recorder:
        if not hasattr(self, "layer_shapes"):
            raise InputError(f"The constructor of {type(self).__name__} must end by calling self.add_head().")
        if isinstance(layers, str):
            raise InputError(f"layers takes a list of names, such as [{layers!r}].")
        if unknown := [name for name in layers or () if name not in self.layer_shapes]:
            raise InputError(f"The network has no layer {unknown[0]!r}. It has {', '.join(self.layer_names)}.")
        return Recorder(layers, step)


class TactileNetwork(Classifier):
    """A classifier of whisker signals, in the form of Zhuang et al. (2017).

    One trunk is applied to each sweep of an example. Its outputs are concatenated and go through a head to the logits.
    A subclass builds its trunk's layers, implements `trunk`, and ends its constructor with `add_head`.

    Parameters
    ----------
    size
        ``paper`` takes the widths and ``dropout`` as given. ``small`` divides the widths by ``small["conv_divisor"]``
        and ``small["dense_divisor"]``, and drops out at the rate ``small["dropout"]``.
    init
        ``he`` (He et al. 2015), or ``published``.
    input_knee, input_rms
        See `SignalScaling`. By default ``input_rms`` is what suits ``init``.
    sweeps
        The sweeps per example that define this network, if it is not meant for just any number.
    sparse
        On the CPU, compute only where something was touched (see `whisker.networks.sparse`). The result is the same.
    """

    def __init__(
        self,
        layout: SignalLayout,
        classes: Sequence[str],
        *,
        size: str = "small",
        small: Mapping[str, float] = SMALL,
        init: str = "he",
        dropout: float = 0.5,
        input_knee: float = 1.0,
        input_rms: float | None = None,
        sweeps: int | None = None,
        sparse: bool = True,
    ) -> None:
        super().__init__(layout, classes)
        if sweeps not in (None, layout.sweeps):
            raise InputError(
                f"This dataset does not suit the network, which takes {sweeps} sweeps at once: an example has "
                f"{layout.sweeps}. Choose another model, or set model.sweeps={layout.sweeps}."
            )
        self.sparse = one_of("model.sparse", sparse, (True, False))
        self.style = _style(size, small, init, dropout)
        self.scaling = SignalScaling(layout.channels, input_knee, INPUT_RMS[init] if input_rms is None else input_rms)

    def trunk(self, touch: FeatureMap, record: Recorder) -> Tensor:
        """Scaled signals ``(sweep, time, whisker, channel)`` to ``(sweep, feature)``, recording each layer."""
        raise NotImplementedError

    def add_head(self, widths: Sequence[int] = ()) -> None:
        """Add hidden layers of these widths and the logits, and learn the names and shapes of all the layers."""
        record = Recorder(layers=None)
        silence = self.scaling.scale.new_zeros(1, self.layout.samples, len(self.layout.whiskers), self.layout.channels)
        with torch.no_grad():
            features = self.eval().trunk(DenseMap(silence), record).shape[1]
        self.trunk_layers = tuple(record.values)
        self.head = DenseStack(self.layout.sweeps * features, widths, self.style, "head")
        self.logits = Dense(self.head.features, len(self.classes), self.style, logits=True)
        self.layer_shapes = {name: tuple(value.shape[1:]) for name, value in record.values.items()}
        for name, layer in [*self.head.items(), ("logits", self.logits)]:
            self.layer_shapes[name] = (len(layer.get_parameter("bias")),)
        self.train()

    def fit_scaling(self, batches: Iterable[Tensor]) -> None:
        """Fit the input scaling to batches of raw training signals. It is saved with the weights."""
        self.scaling.fit(batches)

    def observe(
        self, signals: Tensor, layers: Collection[str] | None = None, step: When = -1
    ) -> tuple[Tensor, dict[str, Tensor]]:
        record = self._recorder(layers, step)
        features, activations = self._run_trunk(checked_signals(signals, self.layout, ("batch", "sweep")), record)
        if features.shape[1] != self.layout.sweeps:
            raise InputError(
                f"The network's head takes {self.layout.sweeps} sweeps per example, but these signals have "
                f"{features.shape[1]}. Its trunk takes any number: use activations(x, layers=model.trunk_layers)."
            )
        logits = self.logits(self.head(features.flatten(1), record))
        record("logits", logits)
        return logits, record.values | activations  # the trunk's, with their sweeps apart

    def activations(self, signals: Tensor, layers: Collection[str] | None = None, step: When = -1) -> dict[str, Tensor]:
        """The responses of ``layers`` (by default all) to raw signals, after the ReLU and before any dropout.

        A trunk layer has the axes ``(batch, sweep, *layer_shapes[name])``, with channels last, and a layer of the head
        ``(batch, unit)``. Trunk layers alone can be had for any number of sweeps. Recurrent layers are read at
        ``step``, which counts from 0, or from the end if it is negative. A pair ``(start, stop)`` in seconds gives
        their mean over those frames instead, each layer being read as many steps later as signals take to reach it.

        Signals may lack the batch axis or, like those of a single trial from `sim.whisk`, the sweep axis too. They
        then give the trunk's layers, without those axes.
        """
        layers = self.trunk_layers if layers is None and np.ndim(signals) < _AXES else layers
        record = self._recorder(layers, step)
        if layers is not None and set(layers) <= set(self.trunk_layers):
            return self._run_trunk(signals, record)[1]
        return self.observe(signals, layers, step)[1]

    def features(self, signals: Tensor) -> Tensor:
        """What the trunk makes of each sweep, ``(batch, sweep, feature)``, for any number of sweeps or one trial."""
        return self._run_trunk(signals, Recorder())[0]

    def _run_trunk(self, signals: Tensor, record: Recorder) -> tuple[Tensor, dict[str, Tensor]]:
        signals = checked_signals(signals, self.layout, ("batch", "sweep")[max(_AXES - np.ndim(signals), 0) :])
        sweeps = signals.reshape(-1, *signals.shape[-5:]).flatten(-3).to(self.scaling.scale.dtype)
        features = self.trunk(self._scaled(sweeps), record)

        def apart(x: Tensor) -> Tensor:
            return x.reshape(*signals.shape[:-5], *x.shape[1:])

        return apart(features), {name: apart(x) for name, x in record.values.items()}

    def _scaled(self, sweeps: Tensor) -> FeatureMap:
        precision = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else sweeps.dtype
        suits = sweeps.is_cpu and sweeps.dtype == torch.float32 and precision in (torch.float32, torch.bfloat16)
        if not (self.sparse and suits) or sweeps.requires_grad or is_traced():
            return DenseMap(sweeps).apply(self.scaling)
        from whisker.networks.sparse import SparseMap  # an accelerator's processes need not load Numba

        return SparseMap.of(sweeps).apply(lambda rows: self.scaling(rows).to(precision))


def _style(size: str, small: Mapping[str, float], init: str, dropout: float) -> Style:
    published = one_of("model.init", init, tuple(INPUT_RMS)) == "published"
    if one_of("size", size, ("small", "paper")) == "paper":
        return Style(published, number("model.dropout", dropout, 0, MOST_DROPOUT))
    if unknown := set(small) - set(SMALL):
        raise InputError(f"model.small has no option {min(unknown)}. It has {', '.join(SMALL)}.")
    small = {**SMALL, **small}
    divisors = (number(f"model.small.{key}", small[key], 1) for key in ("conv_divisor", "dense_divisor"))
    return Style(published, number("model.small.dropout", small["dropout"], 0, MOST_DROPOUT), *divisors)


def checked_signals(signals: Tensor, layout: SignalLayout, axes: Sequence[str], any_length: bool = False) -> Tensor:
    """Signals as a tensor, if they have these ``axes`` and then the layout's own from time on."""
    signals = torch.as_tensor(signals)
    shape, expected = tuple(signals.shape), ("time" if any_length else layout.samples, *layout.shape[2:])
    if shape[len(axes) + any_length :] != expected[any_length:] or not signals.numel():
        raise InputError(
            f"The network takes signals of shape ({', '.join(map(str, [*axes, *expected]))}), whose last axes are "
            f"time, whisker, link, force|moment and axis. These have shape {shape}. Simulate them as its training set "
            f"was: the array {layout.array!r}, at {layout.rate:g} Hz, in the {layout.frame}'s frame."
        )
    return signals
