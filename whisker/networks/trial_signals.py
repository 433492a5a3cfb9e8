"""The signals of trials, as a model of neurons takes them: one array that holds the loads and any angles."""

from __future__ import annotations

import torch
from torch import Tensor

from whisker.errors import InputError
from whisker.networks.inputs import Signals, bouts_in, checked_signals, stack_bouts
from whisker.networks.sensors import Sensor
from whisker.shards.layout import ANGLES, SignalLayout, loads_and_angles


def split_off_angles(signals: Tensor, sensor: Sensor) -> tuple[Tensor, Tensor | None]:
    """The loads of some trials and, if the sensor takes them, the angles that they are joined with."""
    if not sensor.takes_angles:
        return signals, None
    values = sensor.layout.channels + ANGLES
    if signals.ndim != 4 or signals.shape[-1] != values:
        raise InputError(
            f"The sensor {type(sensor).__name__} needs the whiskers' angles. Give the model a sim.Bout, or the "
            f"(trial, time, whisker, {values}) array of whisker.shards.layout.with_angles(signals, angles_deg)."
        )
    return loads_and_angles(signals)


def as_trials(signals: Signals, sensor: Sensor, layout: SignalLayout, device: torch.device, any_length: bool) -> Tensor:
    """Bouts as the trials of one tensor, in the layout's frame and with any angles. An array is left as it is."""
    bouts = bouts_in(signals)
    if not bouts:
        return torch.as_tensor(signals)
    loads, angles_deg = stack_bouts(bouts, layout, device, any_length)
    return torch.cat([loads.flatten(-3), angles_deg], dim=-1) if sensor.takes_angles else loads


def in_whole_bins(signals: Tensor, sensor: Sensor, layout: SignalLayout, samples: int) -> tuple[Tensor, Tensor | None]:
    """The loads and any angles of trials of any length, without the samples after their last whole bin."""
    loads, angles_deg = split_off_angles(signals, sensor)
    loads = checked_signals(loads, layout, ["trial"], any_length=True)
    if loads.shape[1] < samples:
        raise InputError(f"A bin is {samples} samples, and these signals have {loads.shape[1]}.")
    stop = loads.shape[1] // samples * samples
    return loads[:, :stop], None if angles_deg is None else angles_deg[:, :stop]
