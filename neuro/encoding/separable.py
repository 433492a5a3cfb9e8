"""The first level of a local scaffold: filters that share a few time courses, and that start from the data."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuro.encoding.fields import FoundFields, in_blocks
from neuro.encoding.layers import Level, convolved, lags_as_channels, unit_length
from neuro.encoding.windows import Windows

_WEAKEST = 0.05  # whitening treats no pattern as having less than this share of the stimulus's variance
_NOISE = 0.3
_PATCH_VALUES = 2**23


class SeparableLevel(nn.Module):
    """Rectified units whose filters are made of a few time courses that all of them share.

    Each unit has its own map for each time course, so a filter can still be tuned to a direction of motion. The maps
    are learned on whitened patches of the stimulus. Otherwise the local brightness of a photograph, which varies far
    more than its edges do, would swamp them.

    Parameters
    ----------
    kernel
        ``(lag, height, width, channel)``.
    """

    COURSES = 4
    MAP_PACE, COURSE_PACE = 0.2, 0.3
    whitening: Tensor

    def __init__(self, units: int, kernel: tuple[int, ...]) -> None:
        super().__init__()
        lags, *window = kernel
        courses = torch.linalg.qr(torch.randn(lags, min(self.COURSES, lags)))[0].T
        self.courses = nn.Parameter(courses.contiguous() / self.COURSE_PACE)
        self.free = nn.Parameter(Level(units, (len(courses), *window), None).free.detach() / self.MAP_PACE)
        self.bias = nn.Parameter(torch.zeros(units))
        self.register_buffer("whitening", torch.eye(math.prod(window)))

    def weights(self) -> Tensor:
        """``(unit, lag, height, width, channel)``. Under white noise they have length 1."""
        with torch.autocast(self.free.device.type, enabled=False):
            filters = unit_length(unit_length(self.courses).T @ self.free.flatten(2))
            return (filters @ self.whitening).unflatten(2, self.free.shape[2:])

    def forward(self, below: Tensor, stride: int = 1) -> Tensor:
        """``(frame, height, width, unit)`` at every ``stride``-th pixel, before the units' own signs."""
        if torch.is_autocast_enabled(below.device.type):
            below = below.to(torch.get_autocast_dtype(below.device.type))  # before it is copied for each lag
        images, kernels = lags_as_channels(below, self.weights())
        return convolved(images, kernels, self.bias, stride).relu_().permute(0, 2, 3, 1)

    def start(self, found: FoundFields, windows: Windows, signs: Tensor, members: int) -> None:
        """Begin with the time courses that best span the neurons' own, and with filters that suit their fields.

        As large a share of the units as that of the neurons with a clear spike-triggered average begin as the middles
        of those averages. The others begin as gratings and spots, in pairs of opposite sign.
        """
        units, count, height, width, _ = self.free.shape
        self._whiten(windows.gain * in_blocks(found.sample, windows.block))
        courses = _spanning(found.time_courses * torch.where(found.is_clear, 1.0, 0.1)[:, None], count)
        self.courses.copy_(courses / self.COURSE_PACE)

        start, each = self._gratings_and_spots(members), units // members
        middles = found.middles(windows.block, (height, width)) * self._spot()[..., None]
        if len(middles):
            middles = _most_unlike(unit_length(torch.einsum("cl,nlhwk->nchwk", courses, middles)), units)
            kept = 2 * round(float((~found.is_linear).float().mean()) * each / 2)
            replaced = [unit for unit in range(units) if unit % each >= kept]
            for number, unit in enumerate(replaced):
                is_opposed = signs[unit] < 0 and unit % 2  # half of the inhibition prefers the other contrast
                start[unit] = middles[number % len(middles)] * (-1 if is_opposed else 1)
        self.free.copy_((start + _NOISE * unit_length(self.free)) / self.MAP_PACE)

    def _whiten(self, sample: Tensor) -> None:
        height, width, channels = self.free.shape[2:]
        frames = sample.flatten(0, 1).permute(0, 3, 1, 2)
        frames = frames[:: math.ceil(frames.numel() * height * width / _PATCH_VALUES)]
        lacking = max(height - frames.shape[2], 0), max(width - frames.shape[3], 0)
        patches = functional.unfold(frames, (height, width), padding=lacking).unflatten(1, (channels, -1))
        patches = patches.permute(0, 3, 2, 1).flatten(2).flatten(0, 1)
        variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        self.whitening.copy_(axes * ((1 + _WEAKEST) / (variances + _WEAKEST)).sqrt() @ axes.T)

    def _places(self) -> tuple[Tensor, Tensor]:
        """The kernel's rows and columns from its middle, in quarters of its width."""
        height, width = self.free.shape[2:4]
        rows, columns = ((torch.arange(size) - size // 2) * 4 / max(height, width) for size in (height, width))
        return rows[:, None], columns

    def _spot(self) -> Tensor:
        y, x = self._places()
        return torch.exp(-(y.square() + x.square()) / 2)

    def _gratings_and_spots(self, members: int) -> Tensor:
        """Maps of length 1. The first half of each member's units are gratings, whose angles no other member has."""
        units, count, height, *_ = self.free.shape
        y, x = self._places()
        maps, each = torch.zeros_like(self.free), units // members
        for unit in range(units):
            member, place = divmod(unit, each)
            pair, sign = place // 2, (-1) ** place
            if place < each // 2:
                angle = math.pi * (pair + member / members) / max(each // 4, 1)
                phase = 2 * (x * math.cos(angle) + y * math.sin(angle)) if height > 1 else 2 * x + angle
                maps[unit, 0] = (sign * self._spot() * phase.sin())[..., None]
            else:
                maps[unit, pair % min(count, 2)] = sign * self._spot()[..., None]
        return unit_length(maps)


def _spanning(time_courses: Tensor, count: int) -> Tensor:
    """The ``count`` orthonormal time courses that best span these, and their copies a frame earlier and later."""
    earlier, later = (functional.pad(time_courses, (shift, -shift)) for shift in (-1, 1))
    spanned = torch.cat([time_courses, earlier / 2, later / 2, 1e-3 * torch.eye(time_courses.shape[1])])
    return torch.linalg.svd(spanned, full_matrices=False)[2][:count]


def _most_unlike(patterns: Tensor, most: int) -> Tensor:
    """The most typical of patterns of length 1, and then each time the one that is least like any before it."""
    flat = patterns.flatten(1)
    order = [int((flat @ flat.sum(0)).argmax())]
    while len(order) < min(most, len(flat)):
        order.append(int((flat @ flat[order].T).amax(1).argmin()))
    return patterns[order]
