"""The parameters of an afferent that is fitted to spikes: their bounds, their units, and the drive that they give.

The solver works in coordinates of about unit size, in which a gain is linear near zero and logarithmic above. The
resting stress stands in for the baseline, which would have to follow every change in the elastic part exactly.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from neuro.afferents import equations


class Coordinate(NamedTuple):
    """One parameter.

    Attributes
    ----------
    form, step
        The value is ``step`` times the coordinate, its ``sinh`` or its ``exp``.
    least, most
        The values that the fit may take.
    within, share
        It counts as determined if the data rule out a change by ``within``, or by this ``share`` of it if that is more.
        For the form ``exp`` the change is instead by a factor of ``1 + share``.
    natural
        Which of ``least`` and ``most`` no cell can pass. A fit that ends at another bound is cut short by it.
    """

    form: str
    step: float
    least: float
    most: float
    within: float = 0.0
    share: float = 0.0
    natural: tuple[bool, bool] = (False, False)

    def value(self, coordinate: Tensor) -> Tensor:
        return self.step * {"linear": torch.positive, "sinh": torch.sinh, "exp": torch.exp}[self.form](coordinate)

    def of(self, value: float) -> float:
        """The coordinate of a value, which is first brought within the bounds."""
        steps = min(max(value, self.least), self.most) / self.step
        if self.form == "linear":
            return steps
        return math.asinh(steps) if self.form == "sinh" else math.log(steps)

    def tolerated(self, value: float) -> tuple[float, float]:
        """The range around a value in which the truth must lie, for the value to count as determined."""
        if self.form == "exp":
            return value / (1 + self.share), value * (1 + self.share)
        change = max(self.within, self.share * abs(value))
        return value - change, value + change


@dataclass(frozen=True)
class Coordinates:
    """Those of the cells of one recording.

    Attributes
    ----------
    size
        A typical large bending, in the stimulus's unit.
    rate
        Bins per second.
    memory_ms, most_latency_ms
        How far back the model sees, and the longest latency.
    """

    size: float
    rate: float
    memory_ms: float
    most_latency_ms: float

    @property
    def each(self) -> dict[str, Coordinate]:
        size, bin_ms = self.size, 1000 / self.rate
        both, lower = (True, True), (True, False)
        return {
            "direction_deg": Coordinate("linear", 60, -720, 720, within=30),
            "directionality": Coordinate("linear", 0.5, 0, 1, within=0.2, natural=both),
            "threshold": Coordinate("sinh", 0.1 * size, -3 * size, 3 * size, within=0.1 * size, share=0.5),
            "width": Coordinate("exp", size, 0.002 * size, 10 * size, share=1),
            "limit": Coordinate("linear", 0.5, 0.02, 1, within=0.2, natural=(False, True)),
            "elastic_hz": Coordinate("sinh", 20, 0, 2e4, within=10, share=0.5, natural=lower),
            "viscous_spikes": Coordinate("sinh", 0.3, 0, 500, within=0.2, share=0.5, natural=lower),
            "relaxation_ms": Coordinate("exp", bin_ms, bin_ms / 5, self.memory_ms / 2, share=1),
            "latency_ms": Coordinate("linear", 2 * bin_ms, 0, self.most_latency_ms, max(bin_ms, 1), natural=lower),
            "softness_hz": Coordinate("sinh", 5, 0.2, 500, within=5, share=0.5, natural=lower),
            "floor_hz": Coordinate("sinh", 1, 0.001, 500, within=1, share=0.5, natural=lower),
            "resting_hz": Coordinate("sinh", 20, -5000, 1000, within=10, share=0.5),
        }

    def values(self, coordinates: Tensor) -> SimpleNamespace:
        """Each parameter ``(cell,)`` by name, and ``baseline_hz`` too, from coordinates ``(cell, parameter)``."""
        pairs = zip(self.each.items(), coordinates.unbind(-1), strict=True)
        cells = SimpleNamespace(**{name: each.value(own) for (name, each), own in pairs})
        cells.baseline_hz = torch.zeros_like(cells.resting_hz)
        at_rest = coordinates.new_zeros(1, 2)
        without_baseline = equations.stress_hz(at_rest, equations.coefficients(cells, self.rate, torch), torch)[0][0]
        cells.baseline_hz = cells.resting_hz - without_baseline
        return cells

    def of(self, values: Mapping[str, float]) -> Tensor:
        """``(parameter,)``: the coordinates of one cell."""
        return torch.tensor([each.of(values[name]) for name, each in self.each.items()], dtype=torch.float64)

    def bounds(self) -> Tensor:
        """``(least|most, parameter)``, as coordinates."""
        return torch.stack([self.of(dict.fromkeys(self.each, extreme)) for extreme in (-math.inf, math.inf)])

    def drive_hz(self, bending: Tensor, cells: SimpleNamespace, warm_up: int) -> Tensor:
        """``(bin, batch, cell)``: the stress, delayed by the latency, for a bending ``(warm_up + bin, batch, 2)``."""
        stress, _ = equations.stress_hz(bending, equations.coefficients(cells, self.rate, torch), torch)
        delay = cells.latency_ms * (self.rate / 1000)
        whole = delay.detach().floor()
        bins = torch.arange(warm_up, len(stress), device=stress.device)[:, None, None] - whole.long()
        later, earlier = (
            stress.gather(0, each.clamp(0, len(stress) - 1).expand(-1, stress.shape[1], -1))
            for each in (bins, bins - 1)
        )
        return later.lerp(earlier, delay - whole)


def output_hz(drive_hz: Tensor, cells: SimpleNamespace) -> Tensor:
    """The rate for a drive ``(..., cell)``. No spike may be impossible, so the threshold is soft, over a floor."""
    rectified = functional.softplus(drive_hz / cells.softness_hz) * cells.softness_hz
    return rectified.clamp(max=equations.MOST_HZ) + cells.floor_hz
