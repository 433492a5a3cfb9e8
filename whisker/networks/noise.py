"""``sensor=noisy``: loads as a real follicle or strain gauge would report them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from whisker.checks import number, whole_number
from whisker.errors import InputError
from whisker.networks.scaling import NOTHING_TOUCHED
from whisker.networks.sensors import CACHED_VALUES, IdealSensor
from whisker.shards.layout import SignalLayout

_STARTS = 2**20
"""How many different stretches of noise a sweep can be given."""
_LOW_BITS = 2**31 - 1


class NoisySensor(IdealSensor):
    """Adds independent Gaussian noise to every value, and silences some whiskers.

    A value x is reported with the standard deviation √((noise × x)² + (floor × median load)²).

    In training the noise is drawn afresh for every batch. Otherwise it follows from ``seed`` and from the example's own
    signals, so an example always gets the same noise, whatever batch or device it is in.

    Parameters
    ----------
    noise
        The standard deviation of the relative noise, as a share of each value.
    floor
        The standard deviation of the noise that is there even without a load, as a share of the median load.
    lost
        The chance that a whisker gives only zeros, in all the sweeps of an example.
    seed
        Chooses the noise outside training.
    angles
        Also give the whiskers' angles, without noise, as `IdealSensor` does.

    Attributes
    ----------
    median_load
        ``(link, force|moment)`` in mN and mN·mm: the median magnitude in the training set, where it is not zero.
    """

    median_load: Tensor

    def __init__(
        self,
        layout: SignalLayout,
        noise: float = 0.05,
        floor: float = 0.01,
        lost: float = 0.0,
        seed: int = 0,
        angles: bool = False,
    ) -> None:
        super().__init__(layout, angles)
        self.noise = number("model.sensor.noise", noise, 0, 1)
        self.floor = number("model.sensor.floor", floor, 0, 100)
        self.lost = number("model.sensor.lost", lost, 0, 1)
        self.seed = whole_number("model.sensor.seed", seed, least=0)
        self.keeps_silence = self.keeps_silence and not self.floor
        self.register_buffer("median_load", torch.zeros(layout.links, 2))

    def fit(self, batches: Sequence[tuple[Tensor, Tensor | None]]) -> None:
        super().fit(batches)
        magnitudes = torch.cat([loads.norm(dim=-1).flatten(0, 2) for loads, _ in batches]).flatten(1)
        if not magnitudes.any():
            raise InputError(NOTHING_TOUCHED)
        medians = torch.stack([column[column > 0].median() for column in magnitudes.T])
        self.median_load.copy_(medians.nan_to_num().view_as(self.median_load))

    def sense(self, signals: Tensor, angles_deg: Tensor | None = None) -> Tensor:
        return super().sense(self.perturb(signals), angles_deg)

    def perturb(self, signals: Tensor) -> Tensor:
        """Noisy signals of the same shape, ``(..., time, whisker, link, force|moment, axis)``.

        If they have a batch axis and a sweep axis, the sweeps of an example lose the same whiskers.
        """
        sweeps = signals.reshape(-1, *signals.shape[-5:])
        keys = self._keys(sweeps)
        if self.noise or self.floor:
            sweeps = self._add_noise(sweeps, keys)
        if self.lost:
            together = signals.shape[-6] if signals.ndim > 6 else 1
            kept = self._kept_whiskers(keys.view(-1, together).sum(dim=1), sweeps.shape[2])
            kept = kept.repeat_interleave(together, dim=0)
            sweeps = sweeps * kept[:, None, :, None, None, None]
        return sweeps.reshape(signals.shape)

    def _needs_fitting(self) -> bool:
        return True

    def _sense_for_fitting(self, loads: Tensor, angles_deg: Tensor | None) -> Tensor:
        """Without noise, or a noise floor would pass for the typical load and be scaled up to its strength."""
        return super().sense(loads, angles_deg)

    def _keys(self, sweeps: Tensor) -> Tensor:
        """A random integer for each sweep, from which all its noise follows."""
        if self.training:
            return torch.randint(_LOW_BITS, (len(sweeps),), device=sweeps.device)
        # Integers add up exactly, in any order and on any device. Adding zero first turns −0.0 into 0.0.
        bits = (sweeps.detach()[..., 0, 0, :].float() + 0.0).view(torch.int32)
        return _scrambled(_scrambled(bits.flatten(1).sum(dim=1)) + self.seed % _LOW_BITS)

    def _add_noise(self, sweeps: Tensor, keys: Tensor) -> Tensor:
        """Drawing every value anew would take longer than a step of training, so sweeps read a table of draws."""
        count, samples, whiskers = sweeps.shape[:3]
        values = sweeps.reshape(count, samples, -1)
        length = values[0].numel()
        stretches = _gaussian_table(length, sweeps.device).unfold(0, length, 1)
        floor = self.floor * self.median_load.to(values)
        floor_variance = floor.square()[:, :, None].expand(whiskers, -1, -1, 3).flatten()
        starts = keys % _STARTS
        at_once = max(CACHED_VALUES // length, 1) if sweeps.is_cpu else count
        noisy = torch.empty_like(values)
        for first in range(0, count, at_once):
            part = slice(first, first + at_once)
            clean = values[part].detach()
            deviation = torch.addcmul(floor_variance, clean, clean, value=self.noise**2).sqrt_()
            draws = stretches.index_select(0, starts[part]).view(clean.shape)
            noisy[part] = deviation.mul_(draws).add_(values[part])
        return noisy.view(sweeps.shape)

    def _kept_whiskers(self, keys: Tensor, whiskers: int) -> Tensor:
        """Flags ``(example, whisker)``."""
        numbers = _scrambled(_scrambled(keys)[:, None] + torch.arange(whiskers, device=keys.device))
        return numbers >= round(self.lost * (_LOW_BITS + 1))


@lru_cache(maxsize=2)
def _gaussian_table(length: int, device: torch.device) -> Tensor:
    """Standard normal draws, enough for a stretch of this length from each start. They are the same on any device."""
    draws = np.random.default_rng(0).standard_normal(_STARTS + length, dtype=np.float32)
    return torch.from_numpy(draws).to(device)


def _scrambled(numbers: Tensor) -> Tensor:
    """A hash of each int64 to 31 bits, by shifts and multiplications that cannot overflow."""
    numbers = (numbers ^ (numbers >> 31)) & _LOW_BITS
    for _ in range(3):
        numbers = ((numbers ^ (numbers >> 15)) * 1_540_483_477 + 12_345) & _LOW_BITS
    return numbers ^ (numbers >> 15)
