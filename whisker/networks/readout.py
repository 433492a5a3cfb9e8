"""Predicting recorded neurons from the layers of a whisker network."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from neuro.encoding.base import EncodingModel
from neuro.encoding.population import ALL, TrainingBatch
from neuro.recordings.bins import SPLINE_FRAMES
from whisker.checks import one_of
from whisker.errors import InputError
from whisker.networks.base import TactileNetwork
from whisker.networks.inputs import Signals, checked_signals
from whisker.networks.recurrent import Recurrent
from whisker.networks.sensors import IdealSensor
from whisker.networks.trial_signals import as_trials, in_whole_bins, split_off_angles
from whisker.shards.layout import ANGLES, SignalLayout

# A readout's weights are stored in units that let it learn as fast as the trunk does, at the trunk's learning rate.
_DRIVE_GAIN, _PLACE_GAIN = 8.0, 20.0
_MAY_DIFFER = (
    *("dropout", "sparse", "init", "input_knee", "input_rms"),
    *("head", "projection", "readout", "sweeps", "frozen"),
)
"""The options under ``model.`` in which a readout's network may differ from the run that its trunk starts from."""


class Readout(EncodingModel):
    """Neurons that read the trunk of a whisker network, at each step or once in a trial.

    From each layer a neuron takes a weighted mean over positions, and then a weighted sum over channels, as in the
    factorised readout of Klindt et al. (2017). The channels' weights have a ridge penalty. A step's rate depends on
    that step's state alone, and so on no sample after the end of its bin.

    It takes raw signals ``(trial, time, whisker, ...)``. A `sim.Bout` is one trial, and a list of them is several.
    If the sensor takes angles, an array must hold them too, as `whisker.shards.layout.with_angles` joins them.

    Parameters
    ----------
    layers
        Those of the trunk to read; None is all.
    frozen
        Train the readout alone.
    strengths
        Of the penalty, in nats for a weight of 1 on a response of unit variance. See `EncodingModel`.
    """

    pace = 15.0
    mean: Tensor
    spread: Tensor
    reach: Tensor

    def __init__(
        self,
        trunk: TactileNetwork,
        config: Mapping[str, Any],
        population: Mapping[str, Any],
        layout: SignalLayout,
        bin_samples: int | None,
        layers: Sequence[str] | None = None,
        frozen: bool = False,
        strengths: Sequence[float] = (1,),
        **options: Any,
    ) -> None:
        super().__init__(population, 1, "softplus", strengths, **options)
        if bin_samples and not isinstance(trunk, Recurrent):
            raise InputError(
                "Only a recurrent network has a state at each step: the others see a whole trial at once, its future "
                "included. Give dataset.per=trial, or a model such as rnn_feedback."
            )
        if bin_samples and bin_samples != trunk.frame_samples:
            raise InputError(f"A recurrent network's bins are its frames. Give model.frame_samples={bin_samples}.")
        layers = list(trunk.trunk_layers if layers is None else layers)
        self.read = list(dict.fromkeys(one_of("readout.layers", name, trunk.trunk_layers) for name in layers))
        self.layer_names = [*self.read, "predicted"]
        self.trunk, self.config, self.frozen = trunk, config, frozen
        self.layout, self.bin_samples = layout, bin_samples

        layer_shapes = [trunk.layer_shapes[name] for name in self.read]
        shapes = [(math.prod(shape[:-1]), shape[-1]) for shape in layer_shapes]
        self.places = nn.ParameterList(torch.zeros(self._own_weights(places)) for places, _ in shapes)
        self.channels = nn.ParameterList(torch.zeros(self._own_weights(channels)) for _, channels in shapes)
        self._sizes = [places * channels for places, channels in shapes]
        self._unit = 2 / math.sqrt(sum(channels for _, channels in shapes))
        self._own_weights(sum(self._sizes))  # the products are formed in every step
        self.register_buffer("mean", torch.zeros(sum(self._sizes)))
        self.register_buffer("spread", torch.ones(sum(self._sizes)))
        # With `reach`, a unit of drive changes a rate by a like factor whether its bins hold 0.1 spikes or 100.
        self.register_buffer("reach", 1 + self.spikes / torch.tensor(self.population.bins), persistent=False)
        nn.init.zeros_(self.bias)
        self.finer = self._finer_bins(SPLINE_FRAMES - 1 if bin_samples else 0)
        if self.finer is not None:
            self.finer.is_delayed.fill_(False)  # a neuron may answer a touch within the same step
        self._freeze_idle()

    def train(self, mode: bool = True) -> Readout:
        super().train(mode)
        self.trunk.train(mode and not self.frozen)
        return self

    def see_training_data(self, batches: Iterable[TrainingBatch]) -> None:
        self.gain.measure(batches)
        self.gain.start_history(batches)

    def drive(self, stimulus: Signals, neurons: slice = ALL, warm_up: int = 0) -> tuple[Tensor, Iterable[Tensor]]:
        return super().drive(self._trials(stimulus), neurons, warm_up)

    def _trials(self, signals: Signals) -> Tensor:
        return as_trials(signals, self.trunk.sensor, self.layout, self.mean.device, any_length=bool(self.bin_samples))

    def responses(self, signals: Tensor, warm_up: int = 0) -> dict[str, Tensor]:
        """Each layer that is read, ``(trial, bin, ...)``. For a whole trial, a recurrent one is its mean over time."""
        if isinstance(self.trunk, Recurrent) and self.bin_samples:
            loads, angles_deg = in_whole_bins(signals, self.trunk.sensor, self.layout, self.bin_samples)
            return self.trunk.responses_by_step(loads, self.read, warm_up, angles_deg)
        loads, angles_deg = split_off_angles(signals, self.trunk.sensor)
        one_sweep = checked_signals(loads, self.layout, ["trial"])[:, None]
        whole_trial = (0.0, self.layout.samples / self.layout.rate)
        return self.trunk.activations(
            one_sweep, self.read, whole_trial, None if angles_deg is None else angles_deg[:, None]
        )

    def scaled(self, stimulus: Tensor, warm_up: int = 0) -> Tensor:
        return self._standard(self.responses(stimulus, warm_up))

    def respond(self, scaled: Tensor, neurons: slice) -> tuple[Tensor, list[Tensor]]:
        pairs = zip(self.places, self.channels, strict=True)
        products = [
            (_PLACE_GAIN * self.own(places, neurons)).softmax(2)[..., None] * self.own(channels, neurons)[:, :, None]
            for places, channels in pairs
        ]
        weights, bias = torch.cat([each.flatten(2) for each in products], 2), self.own(self.bias, neurons)
        drive = self._unit * (scaled @ weights.flatten(0, 1).T).unflatten(1, bias.shape) + bias
        return self.usual_drive[neurons] + _DRIVE_GAIN * self.reach[neurons] * drive, []

    def observe(
        self, stimulus: Signals, neurons: slice = ALL, warm_up: int = 0, spikes: Any = None, covariates: Any = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        stimulus, earlier = self._trials(stimulus), self.frames_before(warm_up)
        responses = self.responses(stimulus, warm_up - earlier)
        by_frame = self.respond(self._standard(responses), neurons)[0]
        rates = self._output(self.in_bins(by_frame, len(stimulus), earlier, neurons), neurons, spikes, covariates)
        return rates, {name: each[:, earlier:] for name, each in responses.items()} | {"predicted": rates}

    def penalties(self, neurons: slice) -> tuple[float, Tensor]:
        weights = _DRIVE_GAIN * self._unit * torch.cat([each[:, neurons] for each in self.channels], 2)
        return 0.0, weights.square().sum(2)

    def units(self) -> int:
        return len(self.spikes) + sum(self.trunk.layer_units()[name] for name in self.trunk.trunk_layers)

    def start_from(self, checkpoint: Mapping[str, Any], run: str) -> None:
        """Take the sensor, the input scaling and the trunk from the checkpoint of a network trained on sweeps."""
        if "population" in checkpoint["inputs"]:
            raise InputError(f"readout.run={run} was fitted to spikes. Name a run that was trained to classify.")
        trained = SignalLayout.from_dict(checkpoint["inputs"]["layout"])
        trained = replace(trained, samples=self.layout.samples) if self.bin_samples else trained
        problem = trained.mismatch(self.layout)
        if problem:
            raise InputError(f"The network of readout.run={run} cannot be run on these trials. {problem}")
        default = {"_target_": f"{IdealSensor.__module__}.{IdealSensor.__name__}", "angles": False}
        theirs, ours = (
            {**config, "sensor": {**default, **(config.get("sensor") or {})}}
            for config in (checkpoint["model"], self.config)
        )
        differing = [key for key in theirs | ours if key not in _MAY_DIFFER and theirs.get(key) != ours.get(key)]
        if differing:
            raise InputError(
                f"readout.run={run} is another network than this one: they differ in model.{differing[0]}. Give the "
                "model=, the size= and the options under model. that it was trained with, as in its config.yaml."
            )
        self.trunk.load_state_dict({name: checkpoint["weights"][name] for name in self.trunk.state_dict()})

    @torch.no_grad()
    def standardise(self, batches: Iterable[tuple[Tensor, Tensor]], warm_up: int) -> None:
        """Centre each unit, and scale each layer to unit variance, over signals and the bins of them that count."""
        was_training, count = self.training, 0
        self.eval()
        total, squares = torch.zeros(2, len(self.mean), dtype=torch.float64)
        for signals, scored in batches:
            units = self._joined(self.responses(signals, warm_up))[scored.flatten()].double()
            count += len(units)
            total += units.sum(0)
            squares += units.square().sum(0)
        self.mean.copy_(total / count)
        variances = (squares / count - (total / count).square()).split(self._sizes)
        for spread, mean, variance in zip(
            self.spread.split(self._sizes), self.mean.split(self._sizes), variances, strict=True
        ):
            # A layer that hardly varies would otherwise have its rounding errors blown up.
            spread.fill_(max(variance.mean(), 1e-4 * mean.square().mean(), 1e-12) ** 0.5)
        self.train(was_training)

    def _joined(self, responses: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([responses[name].flatten(2).flatten(0, 1) for name in self.read], 1)

    def _standard(self, responses: Mapping[str, Tensor]) -> Tensor:
        return (self._joined(responses) - self.mean) / self.spread

    def _freeze_idle(self) -> None:
        """Layers beyond those that are read get no gradient, for which several devices would wait."""
        weights = [weight for weight in self.trunk.parameters() if weight.requires_grad]
        gradients: Sequence[Tensor | None] = [None] * len(weights)
        if weights and not self.frozen:
            with torch.enable_grad():
                layout = self.trunk.layout
                values = (layout.channels + ANGLES,) if self.trunk.sensor.takes_angles else layout.shape[3:]
                silence = torch.zeros(1, *layout.shape[1:3], *values, requires_grad=True)
                gradients = torch.autograd.grad(self.scaled(silence).sum(), weights, allow_unused=True)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.requires_grad_(gradient is not None)
