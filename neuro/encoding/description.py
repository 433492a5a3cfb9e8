"""What a fitted model says of its neurons, in the same terms for every model and form.

Both functions probe the model with some training segments, ``(segment, time, *frame)`` in the file's own units, whose
first ``lags − 1`` frames are only looked back into. A run keeps such a sample. Lag 0 is the frame of the response.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neuro.encoding.base import EncodingModel
from neuro.encoding.field_measures import FieldShape
from neuro.encoding.fields import in_pixels
from neuro.encoding.models import NIM, Scaffold
from neuro.encoding.population import ALL

IDLE = 0.05
"""A subunit is idle if what it adds to every neuron varies by less than this share of what the busiest one adds."""
_WINDOWS = 256
_PROBED_VALUES = 2**19


@dataclass(frozen=True)
class ReceptiveFields:
    """Each neuron's field, from the gradient of its drive with respect to the stimulus, in units of its contrast.

    The mean gradient is the neuron's linear filter. For ``ln`` it is exactly the fitted one. A complex or ON-OFF cell
    has next to none, and is described by the root mean square of the gradient, which has no sign.

    Attributes
    ----------
    space, time
        ``(neuron, height, width, channel)`` and ``(neuron, lag)``: the map and the time course whose product comes
        closest to the linear filter. The map's largest value is +1, so an OFF cell has a negative time course.
    separable
        ``(neuron,)``: the share of the linear filter's squared weights that this product holds.
    extent, duration
        ``(neuron, height, width)`` and ``(neuron, lag)``: the root of the mean squared gradient, summed over the
        other axes.
    linear
        ``(neuron,)``: the linear filter's share of the mean squared gradient. It is 1 for ``ln``, and near 0 for a
        complex cell.
    """

    space: np.ndarray
    time: np.ndarray
    separable: np.ndarray
    extent: np.ndarray
    duration: np.ndarray
    linear: np.ndarray


@dataclass(frozen=True)
class Subunits:
    """The filters with which a model reads the stimulus.

    Attributes
    ----------
    filters
        ``(set, subunit, lag, height, width, channel)``, in the stimulus's own pixels.
    is_shared
        If so there is one set, the first level of a scaffold, whose filters are repeated across the screen. If not,
        each neuron has a set, whose filters cover the screen.
    signs
        ``(subunit,)``: +1 for an excitatory subunit, and −1 for an inhibitory one.
    influence
        ``(set, subunit)``: the standard deviation of what a subunit adds to the drive, as a share of the busiest
        subunit's. A shared subunit counts where its share is greatest, and what it adds by way of higher levels counts
        to first order.
    """

    filters: np.ndarray
    is_shared: bool
    signs: np.ndarray
    influence: np.ndarray

    @property
    def alive(self) -> np.ndarray:
        """``(set, subunit)``: which subunits are not `IDLE`."""
        return self.influence > IDLE


def receptive_fields(model: EncodingModel, stimulus: Tensor, neurons: slice = ALL) -> ReceptiveFields:
    """The fields of some ``neurons`` of a model in evaluation mode."""
    windows = _windows(model, stimulus)
    found = []
    for neuron in range(len(model.spikes))[neurons]:
        if isinstance(model, NIM) and model.thresholds is None:
            gradients = model.filters(slice(neuron, neuron + 1))[0].detach()
        else:
            gradients = drive_gradients(model, windows, neuron)
        mean, squares = gradients.mean(0).double(), gradients.square().mean(0).double()
        closest = FieldShape.of_filter(mean.numpy())
        space, time = torch.from_numpy(closest.space), torch.from_numpy(closest.time)
        separable = space.square().sum() * time.square().sum() / mean.square().sum().clamp(min=1e-300)
        linear = mean.square().sum() / squares.sum().clamp(min=1e-300)
        found.append((space, time, separable, squares.sum((0, 3)).sqrt(), squares.sum((1, 2, 3)).sqrt(), linear))
    return ReceptiveFields(*(torch.stack(each).numpy() for each in zip(*found, strict=True)))


@torch.enable_grad()
def drive_gradients(model: EncodingModel, windows: Tensor, neuron: int) -> Tensor:
    """``(window, lag, height, width, channel)``, for scaled stimuli ``(window, time, ...)`` of ``lags`` frames each."""
    windows = windows.detach().requires_grad_()
    drive, _ = model.respond(windows, slice(neuron, neuron + 1))
    return torch.autograd.grad(drive.sum(), windows)[0].flip(1)


def _windows(model: EncodingModel, stimulus: Tensor) -> Tensor:
    """Scaled stretches of ``lags`` frames, spread evenly over the segments."""
    every = model.scaled(stimulus, model.lags - 1).unfold(1, model.lags, 1).movedim(-1, 2)
    segments, bins = every.shape[:2]
    count = min(segments * bins, _WINDOWS, max(16 * _PROBED_VALUES // every[0, 0].numel(), 16))
    numbers = torch.linspace(0, segments * bins - 1, count).long()
    return every[numbers // bins, numbers % bins].contiguous()


def subunits(model: NIM | Scaffold, stimulus: Tensor, neurons: slice = ALL) -> Subunits:
    """The subunits that serve some ``neurons`` of a model in evaluation mode. ``ln`` has one for each neuron."""
    windows = _windows(model, stimulus)
    if isinstance(model, Scaffold):
        filters = model.levels[0].weights().detach()[None]
        if model.local is not None:
            block = model.local.windows.block
            space = [
                size if whole == 1 else size * block
                for size, whole in zip(filters.shape[3:5], model.population.shape[:2], strict=True)
            ]
            filters = in_pixels(filters, block, space)
        influence = _shares(_shared_spreads(model, windows, neurons)).amax(0, keepdim=True)
    else:
        with torch.no_grad():
            filters = model.filters(neurons)
            (outputs,) = model.respond(windows, neurons)[1]
            influence = _shares(outputs.std(0, correction=0))
    return Subunits(filters.numpy(), isinstance(model, Scaffold), model.signs.numpy(), influence.numpy())


def _shares(spreads: Tensor) -> Tensor:
    return spreads / spreads.amax(1, keepdim=True).clamp(min=1e-6)


@torch.enable_grad()
def _shared_spreads(model: Scaffold, windows: Tensor, neurons: slice) -> Tensor:
    """``(neuron, unit)``: the standard deviation of each first-level unit's response times the drive's slope in it."""
    windows = windows[:: max(windows[:, 0].numel() // (_PROBED_VALUES // 8), 1)]
    levels = model.responses(windows.detach().requires_grad_())
    with torch.no_grad():
        (weights,), _ = model.readout(neurons)
    read, spreads = levels[-weights.shape[1] :], []
    for own in weights:
        upstream = [by_unit.expand_as(level) for by_unit, level in zip(own, read, strict=True)]
        (slopes,) = torch.autograd.grad(read, levels[0], upstream, retain_graph=True)
        spreads.append((slopes * levels[0].detach()).sum((1, 2)).std(0, correction=0))
    return torch.stack(spreads)
