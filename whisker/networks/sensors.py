"""The first stage of a whisker network: from the loads in the follicles to the channels that the trunk reads."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor, nn

from whisker.checks import one_of
from whisker.errors import InputError
from whisker.shards.layout import SignalLayout

if TYPE_CHECKING:
    from sim import Mechanics, WhiskerArray

CACHED_VALUES = 2**17
"""How many values a sensor works on at once on a CPU, so that they stay in its cache."""

TrainingSignals = Iterable[Tensor | tuple[Tensor, Tensor | None]]
"""Batches of raw training signals or, for a sensor that takes angles, pairs of signals and angles."""


class Sensor(nn.Module):
    """Turns loads, and the whiskers' angles if it asks for them, into channels. A subclass implements `forward`.

    A sensor is part of its network, so its parameters are trained and its buffers are saved with the weights.
    To predict spikes step by step, it must not look ahead in time.

    Parameters
    ----------
    layout
        That of the signals. It gives their ``rate``, ``frame`` and ``whiskers``.
    angles
        Whether `forward` needs the whiskers' angles.

    Attributes
    ----------
    channels
        Values that the sensor gives for one whisker in one sample. By default as many as there are loads.
    gives_loads
        Whether the channels begin with the forces and moments, in their order and units, as after adding noise. Each
        three channels then share one input scale, and ``model=best`` can read them.
    keeps_silence
        Whether a whisker that bears no load gives zeros. If not, a network does not try to skip such whiskers.
    """

    gives_loads = False
    keeps_silence = True

    def __init__(self, layout: SignalLayout, angles: bool = False) -> None:
        super().__init__()
        self.layout, self.channels = layout, layout.channels
        self.takes_angles = one_of("model.sensor.angles", angles, (True, False))

    def forward(self, loads: Tensor, angles_deg: Tensor | None) -> Tensor:
        """Sense some sweeps. The arguments must not be changed in place.

        Parameters
        ----------
        loads
            ``(sweep, time, whisker, link, force|moment, axis)`` in mN and mN·mm.
        angles_deg
            ``(sweep, time, whisker, theta|phi|zeta)``, or None if the sensor did not ask for angles.

        Returns
        -------
        ``(sweep, time, whisker, channel)``.
        """
        raise NotImplementedError

    def see_whiskers(self, array: WhiskerArray, mechanics: Mechanics | None = None) -> None:
        """Before `fit`, set buffers from the whiskers of the dataset's average animal."""

    def fit(self, batches: Sequence[tuple[Tensor, Tensor | None]]) -> None:
        """Before training, set buffers from some training sweeps. Each batch is a pair of arguments of `forward`."""

    def sense(self, signals: Tensor, angles_deg: Tensor | None = None) -> Tensor:
        """Call `forward` on signals with any leading axes, which become one, and check what it gives."""
        loads, angles_deg = self._as_sweeps(signals, angles_deg)
        channels = self(loads, angles_deg)
        expected = (*loads.shape[:3], self.channels)
        if channels.shape != expected:
            raise InputError(
                f"The sensor {type(self).__name__} gave the shape {tuple(channels.shape)}, but must give (sweep, time, "
                f"whisker, channel), here {expected}. To give another number of channels, set self.channels in its "
                "constructor."
            )
        return channels

    @torch.no_grad()
    def fit_and_sense(self, batches: TrainingSignals) -> Iterator[Tensor]:
        """Fit the sensor to training signals, and yield its channels for each batch, to fit the next stage to."""
        pairs: Iterable[tuple[Tensor, Tensor | None]] = (
            self._as_sweeps(*batch) if isinstance(batch, tuple) else self._as_sweeps(batch) for batch in batches
        )
        if self._needs_fitting():  # otherwise the batches are read once, and need not be held in memory
            pairs = list(pairs)
            self.fit(pairs)
        for loads, angles_deg in pairs:
            yield self._sense_for_fitting(loads, angles_deg)

    def _needs_fitting(self) -> bool:
        return type(self).fit is not Sensor.fit

    def _sense_for_fitting(self, loads: Tensor, angles_deg: Tensor | None) -> Tensor:
        return self.sense(loads, angles_deg)

    def _as_sweeps(self, signals: Tensor, angles_deg: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        loads = signals.reshape(-1, *signals.shape[-5:])
        if not self.takes_angles:
            return loads, None
        if angles_deg is None:
            raise InputError(
                f"The sensor {type(self).__name__} needs the whiskers' angles. Give the network a sim.Bout, or give "
                "angles_deg= beside the signals. In training, set dataset.angles=true."
            )
        angles_deg = torch.as_tensor(angles_deg).to(loads)
        expected = (*signals.shape[:-3], 3)
        if angles_deg.shape != expected:
            raise InputError(
                f"angles_deg has the shape {tuple(angles_deg.shape)}, but these signals need {expected}, whose last "
                "axes are time, whisker and theta|phi|zeta."
            )
        return loads, angles_deg.reshape(*loads.shape[:3], 3)


class IdealSensor(Sensor):
    """``sensor=ideal``: every force and moment, exactly as it was simulated.

    With ``angles``, three more channels hold the whisker's angles in degrees, less their means in the training set.
    """

    gives_loads = True
    mean_angles_deg: Tensor

    def __init__(self, layout: SignalLayout, angles: bool = False) -> None:
        super().__init__(layout, angles)
        if self.takes_angles:
            self.channels += 3
            self.keeps_silence = False
            self.register_buffer("mean_angles_deg", torch.zeros(len(layout.whiskers), 3))

    def forward(self, loads: Tensor, angles_deg: Tensor | None) -> Tensor:
        if angles_deg is None:
            return loads.flatten(-3)
        return torch.cat([loads.flatten(-3), angles_deg - self.mean_angles_deg], dim=-1)

    def fit(self, batches: Sequence[tuple[Tensor, Tensor | None]]) -> None:
        angles_deg = [angles for _, angles in batches if angles is not None]
        if angles_deg:
            self.mean_angles_deg.copy_(torch.cat(angles_deg).mean(dim=(0, 1)))

    def _needs_fitting(self) -> bool:
        return self.takes_angles or type(self).fit is not IdealSensor.fit


MakeSensor = Callable[[SignalLayout], Sensor]
"""A subclass of `Sensor`, or a `functools.partial` of one with its options."""


def make_sensor(make: MakeSensor | None, layout: SignalLayout) -> Sensor:
    """The sensor for signals of this layout. None is the ideal one."""
    if make is None:
        return IdealSensor(layout)
    is_maker = callable(make) and not isinstance(make, nn.Module)
    sensor = make(layout) if is_maker else None
    if not isinstance(sensor, Sensor):
        raise InputError(
            f"model.sensor must name a subclass of whisker.networks.sensors.Sensor, but it is {make!r:.80}. Choose a "
            "sensor with sensor=NAME: see docs/howto/extend.md."
        )
    return sensor


def show_whiskers(network: nn.Module, recipe: Mapping[str, Any]) -> None:
    """Show the whiskers that a dataset's recipe records to those of the network's sensors that want to see them."""
    for sensor in network.modules():
        if isinstance(sensor, Sensor) and type(sensor).see_whiskers is not Sensor.see_whiskers:
            if not {"array", "mechanics"} <= set(recipe):
                raise InputError(f"{type(sensor).__name__} needs the whiskers, which this dataset does not record.")
            from sim import Mechanics, WhiskerArray

            sensor.see_whiskers(WhiskerArray.from_dict(recipe["array"]), Mechanics.from_dict(recipe["mechanics"]))


Network = TypeVar("Network", bound=nn.Module)


def with_sensor(network: Network, make: MakeSensor | None, batches: TrainingSignals) -> Network:
    """A copy of a trained network that senses through another sensor. Nothing else in it changes.

    Parameters
    ----------
    network
        Any network that has a sensor, such as a classifier or a readout of spikes.
    make
        Makes the new sensor, as ``partial(NoisySensor, noise=0.1)`` does. None is the ideal one. It must give the same
        kind of channels as the one that it replaces.
    batches
        Raw signals like the training set's, to which the new sensor is fitted. What the old sensor had already fitted
        under the same name, such as the median load, is kept.
    """
    network = copy.deepcopy(network)
    owners = [module for module in network.modules() if isinstance(getattr(module, "sensor", None), Sensor)]
    if not owners:
        raise InputError(f"{type(network).__name__} has no sensor to replace.")
    old = owners[0].get_submodule("sensor")
    assert isinstance(old, Sensor)
    new = make_sensor(make, old.layout)
    if (new.channels, new.gives_loads, new.takes_angles) != (old.channels, old.gives_loads, old.takes_angles):
        raise InputError(
            f"The network was trained on the {old.channels} channels of {type(old).__name__} with "
            f"angles={old.takes_angles}, so it cannot read the {new.channels} of {type(new).__name__} with "
            f"angles={new.takes_angles}."
        )
    next(new.fit_and_sense(batches), None)
    new.load_state_dict(dict(old.named_buffers()), strict=False)
    owners[0].sensor = new.to(next(network.parameters()).device).train(old.training)
    return network
