"""What the whisker networks share. Each is a sensor, a trunk and a head, and has named layers."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from whisker.checks import number, one_of
from whisker.errors import InputError
from whisker.networks.attender import Attender, attender_options
from whisker.networks.inputs import Signals, bouts_in, checked_signals, stack_bouts
from whisker.networks.layers import Dense, DenseStack, Projection, Style
from whisker.networks.maps import DenseMap, FeatureMap, Shape
from whisker.networks.products import is_traced
from whisker.networks.scaling import SignalScaling
from whisker.networks.sensors import MakeSensor, TrainingSignals, make_sensor
from whisker.networks.targets import CLASSES, Target
from whisker.shards.layout import SignalLayout

if TYPE_CHECKING:
    from sim import Bout

INPUT_RMS = {"he": 1.0, "published": 300.0}
"""For each initialisation, the strength of input that it learns from.

The published weights were drawn for large raw forces. They shrink a signal some thousandfold on its way to the logits,
where an input of unit strength is lost in the dropout noise of the biases.
"""

_BATCH_NDIM = 7
"""The axes of a batch of signals: batch, sweep, time, whisker, link, force|moment and axis."""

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


class WhiskerNetwork(nn.Module):
    """Predicts a dataset's targets from signals of one layout, and shows its layers.

    A subclass implements `observe_batch`, in which it passes the signals through ``self.sensor``.

    Parameters
    ----------
    layout
        That of the signals that it is trained on.
    classes
        The names of the classes, if the target is the object's class. Otherwise it is empty.
    targets
        Any other targets, in place of ``classes``. With neither, the network has no head.
    sensor
        Makes the `Sensor` from the layout. By default the sensor is the ideal one.
    """

    layer_shapes: dict[str, Shape]

    def __init__(
        self,
        layout: SignalLayout,
        classes: Sequence[str] = (),
        targets: Sequence[Target] = (),
        sensor: MakeSensor | None = None,
    ) -> None:
        super().__init__()
        self.layout, self.classes = layout, tuple(classes)
        if self.classes and targets:
            raise InputError("A network takes either classes or targets. For both, add Target.label(classes) to them.")
        self.targets = (Target.label(self.classes),) if self.classes else tuple(targets)
        self.sensor = make_sensor(sensor, layout)

    @property
    def output_units(self) -> int:
        """The width of the last layer. It holds each target's outputs in turn: see `split_output`."""
        return sum(target.outputs for target in self.targets)

    @property
    def output_name(self) -> str:
        """The name of the last layer: ``logits`` in a classifier, and otherwise ``output``."""
        return "logits" if all(target.kind == CLASSES for target in self.targets) else "output"

    @property
    def layer_names(self) -> tuple[str, ...]:
        """Every layer, from the first to the output."""
        return tuple(self.layer_shapes)

    def layer_units(self) -> dict[str, int]:
        """Units as Figure 4 counts them: the outputs of each layer, for one sweep and one step of a recurrence."""
        return {name: math.prod(shape) for name, shape in self.layer_shapes.items()}

    def units(self) -> int:
        return sum(self.layer_units().values())

    def forward(self, signals: Signals, angles_deg: Tensor | None = None) -> Tensor:
        """The network's output, such as a classifier's logits.

        Parameters
        ----------
        signals
            A batch of raw signals, ``(batch, sweep, time, whisker, link, force|moment, axis)`` in mN and mN·mm. Or one
            example, as a list with a `sim.Bout` for each of its sweeps, or as a Bout if it has a single sweep. A Bout
            is brought into the network's frame, and is refused if its whiskers, rate or length are not the network's.
        angles_deg
            ``(batch, sweep, time, whisker, theta|phi|zeta)``, if the sensor takes angles. A Bout brings its own.

        Returns
        -------
        ``(batch, unit)``, or ``(unit,)`` for Bouts.
        """
        return self.observe(signals, (), angles_deg=angles_deg)[0]

    def observe(
        self, signals: Signals, layers: Collection[str] | None = None, step: When = -1, angles_deg: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The output and the `activations`, from one pass."""
        record = self._recorder(layers, step)
        if not self.targets:
            raise InputError("This network was built without targets, so it has no head. Use its features(signals).")
        bouts = bouts_in(signals)
        if not bouts:
            return self.observe_batch(checked_signals(signals, self.layout, ("batch", "sweep")), angles_deg, record)
        sweeps, angles_deg = self._stack(bouts, angles_deg)
        if len(bouts) != self.layout.sweeps:
            heights = ", ".join(f"{height:g}" for height in self.layout.heights)
            raise InputError(
                f"The network takes {self.layout.sweeps} sweeps per example, but was given {len(bouts)}. Give it a "
                f"list with one Bout for each sweep, in which the object's path is raised by {heights} mm."
            )
        output, activations = self.observe_batch(sweeps[None], angles_deg[None], record)
        return output[0], {name: responses[0] for name, responses in activations.items()}

    def observe_batch(
        self, signals: Tensor, angles_deg: Tensor | None, record: Recorder
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The output ``(batch, unit)`` and the responses that ``record`` wants, for a batch whose shape is checked."""
        raise NotImplementedError

    def activations(
        self, signals: Signals, layers: Collection[str] | None = None, step: When = -1, angles_deg: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The responses of ``layers`` (by default all) to what `forward` takes."""
        return self.observe(signals, layers, step, angles_deg)[1]

    def check_layout(self, other: SignalLayout) -> None:
        """Refuse signals of another kind than the network was built for. Any number of sweeps will do."""
        self.layout.check(other)

    def _stack(self, bouts: Sequence[Bout], angles_deg: Tensor | None) -> tuple[Tensor, Tensor]:
        """The signals and angles of Bouts that suit the network, with the Bouts as their sweeps."""
        if angles_deg is not None:
            raise InputError("A Bout brings its own angles, so leave angles_deg= off.")
        return stack_bouts(bouts, self.layout, next(self.parameters()).device)

    def _recorder(self, layers: Collection[str] | None, step: When) -> Recorder:
        if not hasattr(self, "layer_shapes"):
            raise InputError(f"The constructor of {type(self).__name__} must end by calling self.add_head().")
        if isinstance(layers, str):
            raise InputError(f"layers takes a list of names, such as [{layers!r}].")
        for name in layers or ():
            if name not in self.layer_shapes:
                raise InputError(f"The network has no layer {name!r}. It has {', '.join(self.layer_names)}.")
        return Recorder(layers, step)


class TactileNetwork(WhiskerNetwork):
    """A whisker network in the form of Zhuang et al. (2017).

    The sensor's channels are scaled, and one trunk is applied to each sweep of an example. The trunk's outputs are
    concatenated, and go through a head that has as many outputs as the targets need.
    A subclass builds its trunk's layers, implements `trunk`, and ends its constructor with `add_head`.
    Each layer that it records gets RDMs and can be compared with recordings. For ``model.attender`` to work, it calls
    `add_attender` and `over_time`, and its config has ``attender: null``. On several devices every trainable parameter
    must get a gradient in every step, or else the run needs ``trainer.strategy=ddp_find_unused_parameters_true``.

    Parameters
    ----------
    layout, classes, targets, sensor
        See `WhiskerNetwork`.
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
    attender
        The name or the options of an `Attender` over the trunk's steps. The subclass places it, with `add_attender`.
    projection
        The widths of a `Projection` for a contrastive loss. The head is then a single layer, a linear probe, which
        that loss fits and which gradients never change.
    """

    attender: Attender | None
    projection: Projection | None

    def __init__(
        self,
        layout: SignalLayout,
        classes: Sequence[str] = (),
        *,
        targets: Sequence[Target] = (),
        sensor: MakeSensor | None = None,
        size: str = "small",
        small: Mapping[str, float] = SMALL,
        init: str = "he",
        dropout: float = 0.5,
        input_knee: float = 1.0,
        input_rms: float | None = None,
        sweeps: int | None = None,
        sparse: bool = True,
        attender: str | Mapping[str, Any] | None = None,
        projection: Sequence[int] | None = None,
    ) -> None:
        super().__init__(layout, classes, targets, sensor)
        if sweeps not in (None, layout.sweeps):
            raise InputError(
                f"This dataset does not suit the network, which takes {sweeps} sweeps at once: an example has "
                f"{layout.sweeps}. Choose another model, or set model.sweeps={layout.sweeps}."
            )
        self.sparse = one_of("model.sparse", sparse, (True, False))
        self.style = _style(size, small, init, dropout)
        rms = INPUT_RMS[init] if input_rms is None else input_rms
        self.scaling = SignalScaling(self.sensor.channels, input_knee, rms, vectors=self.sensor.gives_loads)
        self.attender, self._attender_options = None, attender_options(attender)
        self.projection, self._projection_widths = None, projection

    def trunk(self, touch: FeatureMap, record: Recorder) -> Tensor:
        """Scaled channels ``(sweep, time, whisker, channel)`` to ``(sweep, feature)``, recording each layer."""
        raise NotImplementedError

    def add_attender(self, steps: int, features: int) -> int:
        """Build the attender, if one was asked for, for a sequence of this size. Return the width of `over_time`."""
        if self._attender_options is None:
            return steps * features
        if steps < 2:
            raise InputError(
                "model.attender has nothing to attend over, since the network's layers leave a single step of time. "
                "Pool less, or use longer sweeps."
            )
        self.attender = Attender(features, self.style, **self._attender_options)
        return self.attender.width

    def over_time(self, sequence: Tensor, record: Recorder) -> Tensor:
        """From ``(sweep, step, ...)`` to ``(sweep, feature)``: the attender's last step or, without one, every step."""
        if self.attender is None:
            return sequence.flatten(1)
        wanted = [name for name in self.attender.layer_names if record.wants(name)]
        output, responses = self.attender(sequence.flatten(2), [sequence.shape[1] - 1], wanted)
        for name, response in responses.items():
            record(name, response)
        return output[:, 0]

    def add_head(self, widths: Sequence[int] = ()) -> None:
        """Find the names and shapes of the trunk's layers. If there are targets, add hidden layers and the output."""
        if self._attender_options is not None and self.attender is None:
            raise InputError(
                f"model.attender needs a trunk with an axis of time, and {type(self).__name__} does not show one. Its "
                "constructor would call self.add_attender(), and its trunk self.over_time(): see docs/howto/extend.md."
            )
        record = Recorder(layers=None)
        silence = self.scaling.scale.new_zeros(1, self.layout.samples, len(self.layout.whiskers), self.sensor.channels)
        with torch.no_grad():
            features = self.eval().trunk(DenseMap(silence), record).shape[1]
        self.trunk_layers = tuple(record.values)
        self.layer_shapes = {name: tuple(value.shape[1:]) for name, value in record.values.items()}
        if self.targets:
            if self._projection_widths is not None:
                self.projection, widths = Projection(features, self._projection_widths, self.style), ()
            self.head = DenseStack(self.layout.sweeps * features, widths, self.style, "head")
            self.logits = Dense(self.head.features, self.output_units, self.style, logits=True)
            self.logits.requires_grad_(self.projection is None)
            for name, layer in self.head.items():
                self.layer_shapes[name] = (len(layer.get_parameter("bias")),)
            self.layer_shapes[self.output_name] = (self.output_units,)
        self.train()

    def fit_scaling(self, batches: TrainingSignals) -> None:
        """Fit the sensor and the input scaling to batches of raw training signals. Both are saved with the weights."""
        self.scaling.fit(self.sensor.fit_and_sense(batches))

    def observe_batch(
        self, signals: Tensor, angles_deg: Tensor | None, record: Recorder
    ) -> tuple[Tensor, dict[str, Tensor]]:
        features, activations = self._run_trunk(signals, angles_deg, record)
        if features.shape[1] != self.layout.sweeps:
            raise InputError(
                f"The network's head takes {self.layout.sweeps} sweeps per example, but these signals have "
                f"{features.shape[1]}. Its trunk takes any number: use activations(x, layers=model.trunk_layers)."
            )
        output = self.logits(self.head(features.flatten(1), record))
        record(self.output_name, output)
        return output, record.values | activations  # the trunk's, with their sweeps apart

    def activations(
        self, signals: Signals, layers: Collection[str] | None = None, step: When = -1, angles_deg: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The responses of ``layers`` (by default all) to raw signals, after the ReLU and before any dropout.

        A trunk layer has the axes ``(batch, sweep, *layer_shapes[name])``, with channels last, and a layer of the head
        ``(batch, unit)``. Trunk layers alone can be had for any number of sweeps. Recurrent layers are read at
        ``step``, which counts from 0, or from the end if it is negative. A pair ``(start, stop)`` in seconds gives
        their mean over those frames instead, each layer being read as many steps later as signals take to reach it.

        Signals may lack the batch axis, as a list of Bouts does, or the sweep axis too, as one `sim.Bout` does. The
        responses then lack those axes, and ``layers`` are by default the trunk's.
        """
        is_batch = not bouts_in(signals) and np.ndim(signals) >= _BATCH_NDIM  # type: ignore[arg-type]
        if layers is None and not (is_batch and self.targets):
            layers = self.trunk_layers
        record = self._recorder(layers, step)
        if layers is not None and set(layers) <= set(self.trunk_layers):
            return self._run_trunk(*self._any_sweeps(signals, angles_deg), record)[1]
        return self.observe(signals, layers, step, angles_deg)[1]

    def features(self, signals: Signals, angles_deg: Tensor | None = None) -> Tensor:
        """What the trunk makes of each sweep, ``(batch, sweep, feature)``, for any number of sweeps or one trial."""
        return self._run_trunk(*self._any_sweeps(signals, angles_deg), Recorder())[0]

    def embed(self, features: Tensor) -> Tensor:
        """From `features` ``(..., feature)`` to the unit vectors that ``loss=simclr`` compares, in float32."""
        if self.projection is None:
            raise InputError("This network has no projection, as it was not trained with loss=simclr.")
        return self.projection(features)

    def _any_sweeps(self, signals: Signals, angles_deg: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Checked signals and their angles. They may lack the batch axis, or both the batch and the sweep axis."""
        bouts = bouts_in(signals)
        if bouts:
            sweeps, angles_deg = self._stack(bouts, angles_deg)
            return (sweeps, angles_deg) if isinstance(signals, Sequence) else (sweeps[0], angles_deg[0])
        sweeps = torch.as_tensor(signals)
        missing_axes = max(_BATCH_NDIM - sweeps.ndim, 0)
        return checked_signals(sweeps, self.layout, ("batch", "sweep")[missing_axes:]), angles_deg

    def _run_trunk(
        self, signals: Tensor, angles_deg: Tensor | None, record: Recorder
    ) -> tuple[Tensor, dict[str, Tensor]]:
        features = self.trunk(self._sensed(signals, angles_deg), record)

        def apart(x: Tensor) -> Tensor:
            return x.reshape(*signals.shape[:-5], *x.shape[1:])

        return apart(features), {name: apart(x) for name, x in record.values.items()}

    def _sensed(self, signals: Tensor, angles_deg: Tensor | None = None) -> FeatureMap:
        """What the trunk is given: the sensor's channels, scaled, as ``(sweep, time, whisker, channel)``."""
        dtype = self.scaling.scale.dtype
        sweeps = self.sensor.sense(signals.to(dtype), angles_deg).to(dtype)
        precision = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else sweeps.dtype
        suits = sweeps.is_cpu and sweeps.dtype == torch.float32 and precision in (torch.float32, torch.bfloat16)
        if not (self.sparse and suits and self.sensor.keeps_silence) or sweeps.requires_grad or is_traced():
            return DenseMap(sweeps).apply(self.scaling)
        from whisker.networks.sparse import SparseMap  # an accelerator's processes need not load Numba

        return SparseMap.of(sweeps).apply(lambda rows: self.scaling(rows).to(precision))


def _style(size: str, small: Mapping[str, float], init: str, dropout: float) -> Style:
    published = one_of("model.init", init, tuple(INPUT_RMS)) == "published"
    if one_of("size", size, ("small", "paper")) == "paper":
        return Style(published, number("model.dropout", dropout, 0, MOST_DROPOUT))
    unknown = set(small) - set(SMALL)
    if unknown:
        raise InputError(f"model.small has no option {min(unknown)}. It has {', '.join(SMALL)}.")
    small = {**SMALL, **small}
    divisors = (number(f"model.small.{key}", small[key], 1) for key in ("conv_divisor", "dense_divisor"))
    return Style(published, number("model.small.dropout", small["dropout"], 0, MOST_DROPOUT), *divisors)
