"""The local, low-rank forms of a neuron's own weights: its stimulus filters, or its readout of a scaffold.

Both are sums of a few products. One factor is a map inside the neuron's window. The other is a time course for a
filter, and the weights of the levels' units for a readout. Parameters have the first axes ``(candidate, neuron)``.
Each is stored divided by its pace, so that one learning rate suits them all.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from neuro.encoding.fields import FoundFields, in_pixels
from neuro.encoding.layers import RESTING
from neuro.encoding.penalties import Penalty
from neuro.encoding.windows import Patch, Windows, in_order, unit_maps

Own = Callable[[Tensor], Tensor]
"""Picks the candidates that are in use from a parameter, as `neuro.encoding.base.EncodingModel.own` does."""
OwnShape = Callable[..., tuple[int, ...]]
"""Puts the axes ``(candidate, neuron)`` before a shape, if so many weights will fit."""


def _every_candidate(values: Tensor) -> Tensor:
    return values


class LocalFilters(nn.Module):
    """Stimulus filters that are each the sum of up to ``rank`` products of a time course and a map.

    A map is the neuron's envelope times free weights. A ridge penalty on those weights is then a prior that the field
    is small where the envelope is. It is stronger for a stimulus whose pixels vary together, since the same weights
    then give a larger output.

    Parameters
    ----------
    shape
        The stimulus's height, width and channels.
    units
        Each neuron's filters.
    block
        As for `Windows`.
    """

    COSINES = 24
    MAP_PACE, COURSE_PACE = 2.0, 0.3
    RIDGE = 0.1
    BLUR, FAINTEST = 1.5, 0.03
    MOST_KEPT = 2**23
    """With more weights than this, each patch is computed again for its gradient, to save memory."""
    ridge: Tensor

    def __init__(
        self, own_shape: OwnShape, shape: tuple[int, int, int], lags: int, units: int, rank: int, block: int | str
    ) -> None:
        super().__init__()
        *space, channels = shape
        rank = min(rank, lags)
        candidates, neurons = own_shape()
        self.windows = Windows(neurons, space, self.COSINES, (30, candidates * units * rank * channels), block)
        self.maps = nn.Parameter(0.1 * torch.randn(own_shape(units, rank, channels, *self.windows.cosines)))
        courses = functional.normalize(torch.randn(own_shape(units, rank, lags)), dim=-1)
        self.courses = nn.Parameter(courses / self.COURSE_PACE)
        self.register_buffer("ridge", torch.tensor(self.RIDGE))

    def _factors(self, patch: Patch, courses: Tensor, amplitudes: Tensor) -> tuple[Tensor, Tensor]:
        """Time courses ``(candidate, neuron, unit, rank, lag)`` and maps ``(..., rank, row, column, channel)``."""
        maps = patch.maps(amplitudes.flatten(2, 4)) * (self.MAP_PACE * patch.envelopes[:, None])
        return self.COURSE_PACE * courses, maps.unflatten(2, amplitudes.shape[2:5]).movedim(4, -1)

    def _in_patches(
        self, compute: Callable[[Patch, Tensor, Tensor], Tensor], own: Own, neurons: slice, axis: int
    ) -> Tensor:
        """What ``compute`` gives for each patch and its `_factors`, joined along the axis of the neurons."""

        def of_patch(patch: Patch, courses: Tensor, amplitudes: Tensor) -> Tensor:
            return compute(patch, *self._factors(patch, courses, amplitudes))

        patches = self.windows.patches(neurons)
        parts = zip(patches, by_patch(own(self.courses), patches), by_patch(own(self.maps), patches), strict=True)
        if self.maps.numel() > self.MOST_KEPT:
            return in_order([checkpoint(of_patch, *part, use_reentrant=False) for part in parts], patches, axis)
        return in_order([of_patch(*part) for part in parts], patches, axis)

    def forward(self, scaled: Tensor, own: Own, neurons: slice) -> Tensor:
        """The filters' outputs, ``(frame, candidate, neuron, unit)``."""

        def outputs(patch: Patch, courses: Tensor, maps: Tensor) -> Tensor:
            seen = self.windows.seen(scaled, patch)[0]
            by_frame = functional.linear(seen.flatten(2), maps.flatten(0, 3).flatten(1))
            kernels = courses.flatten(0, 3).flip(1)[:, None, None]
            products = functional.conv2d(by_frame[:, None].permute(0, 3, 1, 2), kernels, groups=len(kernels))
            by_rank = products.permute(0, 2, 3, 1).reshape(-1, *courses.shape[:4]).unbind(4)
            return sum(by_rank[1:], by_rank[0])

        return self._in_patches(outputs, own, neurons, 2)

    def penalties(self, penalty: Penalty, neurons: slice) -> Tensor:
        """``(candidate, neuron)``: the given penalty of the filters, and the ridge of the free weights."""

        def given(_: Patch, courses: Tensor, maps: Tensor) -> Tensor:
            by_unit = penalty.of_factors(courses.flatten(0, 2)[..., None, None, None], maps.flatten(0, 2)[:, :, None])
            return by_unit.view(courses.shape[:3]).sum(2)

        squares = self.maps[:, neurons].square().sum((4, 5, 6)) * self.courses[:, neurons].square().sum(4)
        ridge = self.ridge * (self.MAP_PACE * self.COURSE_PACE) ** 2 * squares.sum((2, 3))
        return self._in_patches(given, _every_candidate, neurons, 1) + ridge

    def filters(self, own: Own, neurons: slice) -> Tensor:
        """``(candidate, neuron, unit, lag, height, width, channel)``, in the pixels of the whole screen."""
        (patch,), block = self.windows.patches(neurons, whole=True), self.windows.block
        courses, maps = self._factors(patch, own(self.courses)[:, neurons], own(self.maps)[:, neurons])
        height, width = self.windows.grid
        margins = 0, 0, patch.columns.start, width - patch.columns.stop, patch.rows.start, height - patch.rows.stop
        maps = in_pixels(functional.pad(maps, margins), block, self.windows.space)
        return torch.einsum("cnurl,cnurhwk->cnulhwk", courses, maps * self.windows.pixel_shares()[..., None])

    def start(self, found: FoundFields, signs: Tensor | None) -> None:
        """Begin from the spike-triggered averages. ``signs`` are those of rectified subunits, or None for one filter.

        A single filter keeps only the products that its average shows. An excitatory subunit begins as a random part of
        the average, plus noise. So a neuron whose average shows nothing begins with random filters in its window.
        """
        self.windows.place(found.smoothed(self.BLUR, self.FAINTEST))
        self.ridge.fill_(self.RIDGE * found.redundancy(self.windows.block))
        units, rank = self.maps.shape[2:4]
        for neuron, is_linear in enumerate(found.is_linear.tolist()):
            (patch,) = self.windows.patches(slice(neuron, neuron + 1), whole=True)
            average = self.windows.seen(found.average(neuron)[None], patch)[0][0].movedim(-1, 1)
            courses, maps, is_shown = _products(average, patch.envelopes[0], rank)
            maps = maps.expand(units, *maps.shape)
            if signs is None:
                courses = courses * is_shown[:, None]  # with both of its factors at 0, a product never grows
                maps = maps * is_shown[:, None, None, None]
            else:
                parts = _smooth_noise((units, 1, 1, *maps.shape[3:]), 1.5).exp() * (signs > 0).view(-1, 1, 1, 1, 1)
                noise = _smooth_noise(maps.shape, 0.7) * 0.3 ** torch.arange(rank).view(-1, 1, 1, 1)
                maps = maps * parts * float(is_linear) + 0.5 * noise
                if found.is_clear[neuron] and not is_linear:
                    course = found.time_courses[neuron]
                    courses[:2] = torch.stack([course, functional.normalize(course - course.roll(1), dim=0)])[:rank]
            self.maps[:, neuron] = patch.amplitudes(maps.flatten(0, 2)[None, None]).view(self.maps.shape[2:])
            self.courses[:, neuron] = courses / self.COURSE_PACE

        spreads = self(found.sample[:20], lambda values: values[:1], slice(None)).std(0, correction=0)[0]
        wanted = torch.where(found.is_linear, 0.7, 0.07)[:, None] if signs is None else 0.3
        self.maps.mul_((wanted / spreads.clamp(min=0.1))[..., None, None, None, None])


def _products(average: Tensor, envelope: Tensor, rank: int) -> tuple[Tensor, Tensor, Tensor]:
    """The leading time courses and free maps of an average ``(lag, channel, row, column)``, and which are not noise.

    The maps times the envelope, which has length 1, make a filter of length 1.
    """
    height = envelope / envelope.max()
    weighted = (average * height).flatten(1).double()
    variances, courses = (each.flip(-1).float() for each in torch.linalg.eigh(weighted @ weighted.T))
    courses = courses[:, :rank].T.clone()
    # Noise alone gives variances up to this many times the middle one (Marchenko and Pastur 1967), with a margin.
    lags, places = len(average), average.shape[1] / envelope.pow(4).sum()
    most = 1.3 * (1 + (lags / places).sqrt()) ** 2
    is_shown = (variances[:rank] > most * variances.median()) | (lags <= 2 * rank)
    is_shown[0] = True
    maps = torch.tensordot(courses, average, 1) * height / (height.square() + 0.1)
    maps[~is_shown] *= 0.3
    return courses, maps / (maps * envelope).norm().clamp(min=1e-20), is_shown


def _smooth_noise(shape: Sequence[int], blur: float) -> Tensor:
    """Gaussian noise of variance 1, blurred along its last two axes."""
    noise = torch.randn(*shape)
    for _ in range(2):
        places = torch.arange(noise.shape[-1])
        weights = torch.exp(-0.5 * ((places[:, None] - places) / blur).square())
        noise = (noise @ functional.normalize(weights, dim=0)).mT
    return noise


def by_patch(values: Tensor, patches: Sequence[Patch]) -> Sequence[Tensor]:
    """Each patch's neurons from ``(candidate, neuron, ...)``. Taking them all at once keeps the gradient cheap."""
    numbers = torch.cat([patch.neurons for patch in patches])
    return values.index_select(1, numbers).split([len(patch.neurons) for patch in patches], 1)


class LocalReadout(nn.Module):
    """Each neuron's positive weights on a scaffold's units, as ``rank`` products of a map and weights for the units.

    A map has length 1. It is the neuron's envelope times the exponential of a smooth function. A ridge penalty keeps
    that function small, so a map leaves the envelope only as far as the neuron's spikes demand.

    Parameters
    ----------
    levels, units
        Those that are read.
    members
        The stacks among which the units are divided.
    """

    COSINES = 16
    PACE = 3.0
    USUAL_SUM = 10.0
    SPREAD = 0.8
    """The prior's standard deviation of the smooth function, at a strength of 1."""
    DETAIL = 2.0
    """The function has most of its variance in this many cosines across the field."""

    def __init__(self, own_shape: OwnShape, windows: Windows, levels: int, units: int, members: int, rank: int) -> None:
        super().__init__()
        self.windows = windows
        self.shapes = nn.Parameter(0.3 * torch.randn(own_shape(rank, *windows.cosines)) / self.PACE)
        size = own_shape(levels, rank, units)
        self.free = nn.Parameter((0.5 + torch.rand(size)) / math.sqrt(math.prod(size[2:]) / members))

    def _factors(self, own: Own, patches: Sequence[Patch]) -> list[tuple[Tensor, Tensor]]:
        """Maps ``(candidate, neuron, rank, row, column)`` and weights ``(candidate, neuron, level, rank, unit)``."""
        rows, columns = (torch.arange(count, device=self.shapes.device) for count in self.windows.cosines)
        frequencies = (rows[:, None].square() + columns.square()).to(self.shapes.dtype)
        factors = []
        parts = zip(patches, by_patch(own(self.shapes), patches), by_patch(own(self.free), patches), strict=True)
        for patch, shapes, free in parts:
            window = (patch.envelopes > 0).sum((1, 2)).view(-1, 1, 1, 1)
            field = 1 / patch.envelopes.pow(4).sum((1, 2)).view(-1, 1, 1, 1)
            spectrum = 1 / (1 + frequencies / self.DETAIL**2 * (field / window) ** (2 / self.windows.axes))
            spectrum = unit_maps(spectrum) * window.sqrt()
            logarithms = patch.maps(shapes * (self.SPREAD * self.PACE * spectrum))
            maps = unit_maps(patch.envelopes[:, None] * logarithms.clamp(max=20).exp())
            # A wide map sums more units, so its weights start smaller and take smaller steps.
            scales = (self.USUAL_SUM / patch.envelopes.sum((1, 2))).clamp(max=1).view(-1, 1, 1, 1)
            factors.append((maps, scales * free.square()))
        return factors

    def forward(
        self, scaled: Tensor, stack: Callable[[Tensor], list[Tensor]], signs: Tensor, own: Own, neurons: slice
    ) -> Tensor:
        """``(frame, member and candidate, neuron)``: the weighted sums of the units' responses above `RESTING`.

        ``stack`` gives each level's responses to a part of the stimulus. ``signs`` is ``(member, unit)``.
        """
        patches, drives = self.windows.patches(neurons), []
        for patch, (maps, weights) in zip(patches, self._factors(own, patches), strict=True):
            seen, (rows, columns) = self.windows.seen(scaled, patch)
            maps, weights = maps.flatten(3), weights * signs[:, None, None, None, None]
            drive = -RESTING * (weights.sum((3, 5)) * maps.sum(3)).sum(3).flatten()
            for level, by_unit in zip(stack(seen)[-weights.shape[3] :], weights.unbind(3), strict=True):
                products = (maps.mT @ by_unit).flatten(0, 2).flatten(1)
                drive = drive + functional.linear(level[:, rows, columns].flatten(1), products)
            drives.append(drive.flatten().view(len(drive), -1, len(patch.neurons)))
        return in_order(drives, patches, 2)

    def weights(self, own: Own, neurons: slice, around: slice) -> Tensor:
        """``(candidate, neuron, level, row, column, unit)``, over the patch ``around`` some neurons and its margin."""
        patch = self.windows.patches(around, whole=True)[0].of(range(len(self.windows.envelopes))[neurons])
        ((maps, weights),) = self._factors(own, [patch])
        return torch.einsum("cnrhw,cnlru->cnlhwu", self.windows.with_margin(maps, patch), weights)

    def penalties(self, penalty: Penalty, neurons: slice) -> tuple[Tensor, Tensor]:
        """Both ``(candidate, neuron)``: the given penalty of the weights, and the ridge of the smooth functions."""
        patches, found = self.windows.patches(neurons), []
        for maps, weights in self._factors(_every_candidate, patches):
            by_level = weights.flatten(0, 1).transpose(1, 2)[:, :, :, None, None]
            found.append(penalty.of_factors(by_level, maps.flatten(0, 1)[:, :, None, :, :, None]).view(maps.shape[:2]))
        return in_order(found, patches, 1), self.PACE**2 * self.shapes[:, neurons].square().sum((2, 3, 4)) / 2
