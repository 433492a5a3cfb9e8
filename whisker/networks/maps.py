"""Feature maps: the operations that networks are written in, and their form on ordinary tensors.

`whisker.networks.sparse` gives the same operations a second form, which computes only where something was touched.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Window:
    """A window of ``size`` sliding over a ``grid``, which gets ``before`` and ``after`` cells of padding."""

    grid: Shape
    size: Shape
    stride: Shape
    before: Shape
    after: Shape

    @classmethod
    def valid(cls, grid: Shape, size: Shape) -> Window:
        """No padding, and a stride of 1."""
        return cls(grid, size, (1,) * len(grid), (0,) * len(grid), (0,) * len(grid))

    @classmethod
    def same(cls, grid: Shape, size: Shape, stride: Shape | None = None) -> Window:
        """TensorFlow's rule, as published: ⌈length / stride⌉ outputs, with an odd cell of padding going at the end."""
        stride = stride or (1,) * len(grid)
        total = [max((math.ceil(n / s) - 1) * s + k - n, 0) for n, k, s in zip(grid, size, stride, strict=True)]
        return cls(grid, size, stride, tuple(p // 2 for p in total), tuple(p - p // 2 for p in total))

    @classmethod
    def tiles(cls, grid: Shape, size: Shape) -> Window:
        """Windows that do not overlap, the last one padded."""
        return cls(grid, size, size, (0,) * len(grid), tuple(-n % k for n, k in zip(grid, size, strict=True)))

    @property
    def padded(self) -> Shape:
        return tuple(map(sum, zip(self.before, self.grid, self.after, strict=True)))

    @property
    def output(self) -> Shape:
        return tuple((n - k) // s + 1 for n, k, s in zip(self.padded, self.size, self.stride, strict=True))


class FeatureMap(ABC):
    """Values with the axes ``(sweep, *grid, channel)``, however they are stored."""

    @property
    @abstractmethod
    def shape(self) -> Shape: ...

    @property
    def grid(self) -> Shape:
        return self.shape[1:-1]

    @abstractmethod
    def dense(self) -> Tensor:
        """The values as an ordinary ``(sweep, *grid, channel)`` tensor."""

    @abstractmethod
    def zeros(self, grid: Shape, channels: int) -> Self:
        """A map of zeros for the same sweeps."""

    @abstractmethod
    def apply(self, function: Callable[[Tensor], Tensor]) -> Self:
        """A function of each position's channels. It must be deterministic and leave zero at zero."""

    @abstractmethod
    def convolve(self, weight: Tensor, bias: Tensor, window: Window, rectify: bool) -> Self:
        """Cross-correlate with ``weight``, ``(in, *window.size, out)``, then apply a ReLU if ``rectify``."""

    @abstractmethod
    def pool(self, window: Window) -> Self:
        """The maximum in each window. Padding never wins."""

    @abstractmethod
    def fold(self, size: Shape) -> Self:
        """Cut the grid into tiles, and stack the positions of each as channels."""

    @abstractmethod
    def pick(self, axis: int, positions: Sequence[int]) -> Self:
        """These positions along an axis of the grid, each at most once. Position -1 is zeros."""

    @abstractmethod
    def reshape(self, grid: Shape) -> Self:
        """The same positions on a grid of another shape."""

    @abstractmethod
    def join(self, others: Sequence[Self]) -> Self:
        """Concatenate along channels with maps on the same grid."""

    @abstractmethod
    def combine(self, others: Sequence[Self], function: Callable[..., Sequence[Tensor]]) -> list[Self]:
        """The maps that a deterministic function gives from each position's channels in this map and the others."""


class DenseMap(FeatureMap):
    """A feature map held whole. This is the form for accelerators, and for gradients with respect to the input."""

    def __init__(self, values: Tensor) -> None:
        self.values = values

    @property
    def shape(self) -> Shape:
        return tuple(self.values.shape)

    def dense(self) -> Tensor:
        return self.values

    def zeros(self, grid: Shape, channels: int) -> DenseMap:
        return DenseMap(self.values.new_zeros(self.shape[0], *grid, channels))

    def apply(self, function: Callable[[Tensor], Tensor]) -> DenseMap:
        return DenseMap(function(self.values))

    def convolve(self, weight: Tensor, bias: Tensor, window: Window, rectify: bool) -> DenseMap:
        axes = _sliding_axes(window)
        kernel = weight.reshape(len(weight), *window.size[-axes:], -1).movedim(-1, 0)
        operation = (F.conv1d, F.conv2d, F.conv3d)[axes - 1]
        if window.before == window.after:
            result = operation(self._images(self.values, axes), kernel, bias, padding=window.before[-axes:])
        else:
            result = operation(self._images(self._padded(window, 0), axes), kernel, bias)
        return self._restored(result.relu() if rectify else result, window)

    def pool(self, window: Window) -> DenseMap:
        axes = _sliding_axes(window)
        operation = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[axes - 1]
        images = self._images(self._padded(window, -math.inf), axes)
        return self._restored(operation(images, window.size[-axes:], window.stride[-axes:]), window)

    def fold(self, size: Shape) -> DenseMap:
        window = Window.tiles(self.grid, size)
        tiles = self._padded(window, 0)
        for axis, length in enumerate(size, start=1):
            tiles = tiles.unfold(axis, length, length)
        return DenseMap(tiles.movedim(1 + len(size), -1).flatten(1 + len(size)))

    def pick(self, axis: int, positions: Sequence[int]) -> DenseMap:
        slices = self.values.unbind(1 + axis)
        zeros = torch.zeros_like(slices[0])
        return DenseMap(torch.stack([slices[p] if p >= 0 else zeros for p in positions], dim=1 + axis))

    def reshape(self, grid: Shape) -> DenseMap:
        return DenseMap(self.values.reshape(self.shape[0], *grid, self.shape[-1]))

    def join(self, others: Sequence[DenseMap]) -> DenseMap:
        return DenseMap(torch.cat([self.values, *(other.values for other in others)], dim=-1)) if others else self

    def combine(self, others: Sequence[DenseMap], function: Callable[..., Sequence[Tensor]]) -> list[DenseMap]:
        return [DenseMap(values) for values in function(self.values, *(other.values for other in others))]

    def _padded(self, window: Window, value: float) -> Tensor:
        widths = [n for pair in zip(window.before[::-1], window.after[::-1], strict=True) for n in pair]
        return F.pad(self.values, [0, 0, *widths], value=value) if any(widths) else self.values

    @staticmethod
    def _images(values: Tensor, axes: int) -> Tensor:
        """What torch's convolutions take: channels come first in the shape, and stay last in memory."""
        return values.flatten(0, -2 - axes).movedim(-1, 1)

    def _restored(self, images: Tensor, window: Window) -> DenseMap:
        return DenseMap(images.movedim(1, -1).reshape(self.shape[0], *window.output, images.shape[1]))


def _sliding_axes(window: Window) -> int:
    """Leading axes that a window leaves alone join the batch, since kernels in two dimensions are the fastest."""
    axes = len(window.grid)
    while axes > 2 and window.size[-axes] == window.stride[-axes] == 1:
        axes -= 1
    return axes
