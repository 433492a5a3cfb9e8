"""``sensor=afferents``: the rates of primary afferents, in place of the loads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from neuro.afferents import equations
from neuro.afferents.cells import CELLS, MOST_CELLS, SLOW_SHARE, AfferentCells, default_cells
from neuro.afferents.population import moment_per_deg
from whisker.checks import number, whole_number
from whisker.errors import InputError
from whisker.networks.precision import full_precision
from whisker.networks.products import is_traced
from whisker.networks.sensors import CACHED_VALUES, IdealSensor
from whisker.shards.layout import SignalLayout

if TYPE_CHECKING:
    from sim import Mechanics, WhiskerArray

_PARAMETERS = tuple(each.name for each in fields(AfferentCells))


class AfferentSensor(IdealSensor):
    """Each channel is the rate of one afferent in spikes/s, as `neuro.Afferents` gives it for the dataset's animal.

    The cells' parameters and the whiskers' stiffness are saved with the network. Nothing in them is trained.

    Parameters
    ----------
    cells
        How many afferents each whisker has.
    slow_share
        The share of them that is slowly adapting. By default it is the animal's own.
    angles
        Also give the whiskers' angles, as `IdealSensor` does.
    """

    gives_loads = False
    cell_parameters: Tensor
    bending_axes: Tensor

    def __init__(
        self, layout: SignalLayout, cells: int = CELLS, slow_share: float | None = None, angles: bool = False
    ) -> None:
        super().__init__(layout, angles)
        if layout.whisking and layout.frame != "follicle":
            raise InputError(
                "An afferent feels the loads along its follicle's axes. These whiskers move, and their loads are along "
                "the head's. Simulate them with protocol.frame=follicle, which is the default."
            )
        self.count = whole_number("model.sensor.cells", cells, 1, MOST_CELLS)
        self.slow_share = None if slow_share is None else number("model.sensor.slow_share", slow_share, 0, 1)
        self.channels += self.count - layout.channels
        self.register_buffer("cell_parameters", _as_tensor(default_cells(self.count)))
        self.register_buffer("bending_axes", torch.zeros(len(layout.whiskers), 3, 2))

    @property
    def cells(self) -> AfferentCells:
        """The cell behind each channel."""
        return AfferentCells(**dict(zip(_PARAMETERS, self.cell_parameters, strict=True)))

    def see_whiskers(self, array: WhiskerArray, mechanics: Mechanics | None = None) -> None:
        if array.names != self.layout.whiskers:
            raise InputError(f"The array {array.name!r} has other whiskers than the signals of this network.")
        share = SLOW_SHARE[array.whisks_like] if self.slow_share is None else self.slow_share
        self.cell_parameters.copy_(_as_tensor(default_cells(self.count, share)))
        axes = array.frames if self.layout.frame == "head" else np.tile(np.eye(3), (len(array), 1, 1))
        to_bending = equations.bending_axes(axes, array.sides, moment_per_deg(array, mechanics))
        self.bending_axes.copy_(torch.from_numpy(to_bending))

    def fit(self, batches: Sequence[tuple[Tensor, Tensor | None]]) -> None:
        if not self.bending_axes.any():
            raise InputError(
                "The afferents do not know the whiskers' stiffness yet. Call sensor.see_whiskers(array, mechanics) "
                "first, as training on a dataset of Vibrissa's does."
            )
        super().fit(batches)

    def forward(self, loads: Tensor, angles_deg: Tensor | None) -> Tensor:
        # In bfloat16 the small changes of strain, which are all that a rapidly adapting cell feels, would be lost.
        with full_precision(loads.device), equations.keeping_gradients(torch):
            parameters = SimpleNamespace(**dict(zip(_PARAMETERS, self.cell_parameters, strict=True)))
            cells = equations.coefficients(parameters, self.layout.rate, torch)
            moments = loads[:, :, :, 0, 1].transpose(0, 1).to(self.bending_axes.dtype)
            bending = equations.bending(moments, self.bending_axes)
            if loads.is_cpu and not is_traced():
                rates = _where_bent(bending, cells)
            else:
                rates = equations.respond(bending, cells, torch)[0].transpose(0, 1)
        return super().forward(rates[..., None, None], angles_deg)


def _where_bent(bending: Tensor, cells: equations.Coefficients) -> Tensor:
    """Rates ``(sweep, time, whisker, cell)`` for ``(time, sweep, whisker, 2)``. Unbent whiskers are skipped."""
    samples, sweeps, whiskers, _ = bending.shape
    rates = bending.new_zeros(sweeps, samples, whiskers, len(cells.left))
    bent = bending.abs().sum(0).sum(-1).nonzero()
    if not len(bent):
        return rates
    at_once = max(CACHED_VALUES // (samples * len(cells.left)), 1)
    for block in bent.split(at_once):
        sweep, whisker = block.T
        rates[sweep, :, whisker] = equations.respond(bending[:, sweep, whisker], cells, torch)[0].transpose(0, 1)
    return rates


def _as_tensor(cells: AfferentCells) -> Tensor:
    """``(parameter, cell)``."""
    return torch.tensor(np.stack(list(cells.to_dict().values())), dtype=torch.float32)
