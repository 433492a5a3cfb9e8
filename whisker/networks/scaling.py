"""The fixed transformation that brings physical signals into a network's range."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from whisker.checks import number
from whisker.errors import InputError

NOTHING_TOUCHED = "No whisker touches anything in these training examples, so there is nothing to learn."

ENOUGH_ROWS = 500_000
"""Touching (time, whisker) rows after which fitting stops reading: the medians are settled well before."""


class SignalScaling(nn.Module):
    """``gain * asinh(signal / scale)``, which is linear near zero and logarithmic over the decades above.

    Zero stays zero.

    Parameters
    ----------
    knee
        The scale, as a multiple of the median magnitude of that force or moment where it is not zero.
    rms
        Root mean square of the result, over the rows in which a whisker feels anything.
    vectors
        Whether the channels are forces and moments, whose three axes share a scale. Otherwise each has its own.
    """

    scale: Tensor
    gain: Tensor

    def __init__(self, channels: int, knee: float, rms: float, vectors: bool = True) -> None:
        super().__init__()
        self._sharing = 3 if vectors else 1
        self.knee, self.rms = number("model.input_knee", knee, 1e-6, 1e3), number("model.input_rms", rms, 1e-6, 1e6)
        self.register_buffer("scale", torch.ones(channels))
        self.register_buffer("gain", torch.ones(()))

    def forward(self, signals: Tensor) -> Tensor:
        """``(..., channel)`` in mN and mN·mm to the same shape, without units."""
        x = signals / self.scale
        if x.requires_grad or x.device.type != "cpu":
            return x.asinh() * self.gain
        # torch's asinh is not vectorised on the CPU, where this is several times faster.
        return x.hypot(x.new_ones(())).add_(x.abs()).log_().copysign_(x).mul_(self.gain)

    @torch.no_grad()
    def fit(self, batches: Iterable[Tensor]) -> None:
        """Set the scales and the gain from batches of unscaled signals, whose last axes hold the channels."""
        found = []
        for batch in batches:
            rows = batch.reshape(-1, len(self.scale))
            found.append(rows[rows.abs().sum(dim=1) != 0].float().cpu())  # several times faster than any()
            if sum(map(len, found)) >= ENOUGH_ROWS:
                break
        count = sum(map(len, found))
        if not count:
            raise InputError(NOTHING_TOUCHED)
        if not all(rows.isfinite().all() for rows in found):
            raise InputError("The training signals hold NaN or infinite values.")
        vectors = (rows.double().unflatten(1, (-1, self._sharing)) for rows in found)
        magnitudes = torch.cat([each.norm(dim=-1).float() for each in vectors]).numpy()
        medians = torch.tensor([_lower_median(column[column > 0]) for column in magnitudes.T])
        self.scale.copy_((self.knee * medians).repeat_interleave(self._sharing))
        self.gain.fill_(1)
        squares = sum(float(self(rows.to(self.scale)).cpu().double().square().sum()) for rows in found)
        self.gain.fill_(self.rms / math.sqrt(squares / (count * len(self.scale))))


def _lower_median(values: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, method="lower")) if len(values) else 1.0
