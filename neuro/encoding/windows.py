"""Each neuron's window on the screen, and the patches in which neighbouring neurons are computed together."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from neuro.encoding.fields import FoundFields, in_blocks
from neuro.encoding.saved_numbers import WithSavedNumbers

WIDEST = {1: 200, 2: 40}
"""By the number of spatial axes. If the median window is wider than this, pixels are averaged in squares."""
MOST_POSITIONS = 2500
"""If the windows together cover more squares than this, a scaffold's units sit at every second one."""
_PATCH_WEIGHTS = 2**21
"""A patch is cut up if its neurons have more weights than this, since a penalty makes a dozen copies of them."""
_PATCH_COST = 100_000.0  # that of computing one patch more, in multiplications for each frame


class Patch(NamedTuple):
    """A rectangle of positions that holds the windows of some neurons.

    Attributes
    ----------
    neurons
        Their places among all of the model's neurons.
    rows, columns
        The rectangle.
    envelopes
        ``(neuron, row, column)``, each of length 1.
    row_cosines, column_cosines
        ``(neuron, row or column, cosine)``: orthonormal cosines across each neuron's window, and 0 outside it.
    """

    neurons: Tensor
    rows: slice
    columns: slice
    envelopes: Tensor
    row_cosines: Tensor
    column_cosines: Tensor

    def of(self, neurons: range) -> "Patch":
        """The same rectangle, with only some of its neurons."""
        is_kept = torch.isin(self.neurons, torch.tensor(neurons, device=self.neurons.device))
        own = (each[is_kept] for each in (self.envelopes, self.row_cosines, self.column_cosines))
        return Patch(self.neurons[is_kept], self.rows, self.columns, *own)

    def maps(self, amplitudes: Tensor) -> Tensor:
        """``(candidate, neuron, map, row, column)`` from the amplitudes of the cosines, in the same order."""
        with torch.autocast(amplitudes.device.type, enabled=False):
            return self.row_cosines[:, None] @ amplitudes @ self.column_cosines[:, None].mT

    def amplitudes(self, maps: Tensor) -> Tensor:
        """The inverse of `maps`."""
        return self.row_cosines[:, None].mT @ maps @ self.column_cosines[:, None]


class Windows(WithSavedNumbers):
    """Where each neuron looks. Until `place` is called, all look at the whole screen.

    The stimulus is averaged in squares of `block` pixels, and every ``stride``-th square is a position. A map over a
    window is a sum of cosines, so the number of weights does not depend on the size of the window.

    Parameters
    ----------
    space
        The screen's height and width.
    cosines
        How many a map has along each axis of an image. Bars have the square of this number.
    margin
        The positions around a patch that must be computed with it.
    costs
        The multiplications at one position of a patch: those that its neurons share, and those of each neuron.
    block, stride
        Whole numbers, or ``auto`` to follow the fields: see `WIDEST` and `MOST_POSITIONS`.
    """

    saved_numbers = ("block", "stride")
    envelopes: Tensor
    gain: Tensor

    def __init__(
        self,
        neurons: int,
        space: Sequence[int],
        cosines: int,
        costs: tuple[float, float],
        block: int | str,
        stride: int | str = 1,
        margin: int = 0,
    ) -> None:
        super().__init__()
        self.space, self.margin, self._costs = tuple(space), margin, costs
        self.axes = 2 if min(space) > 1 else 1
        most = cosines if self.axes == 2 else cosines**2
        self.cosines = tuple(min(most, size) for size in space)
        self._asked = block, stride
        self.register_buffer("envelopes", torch.ones(neurons, *space))
        self.register_buffer("gain", torch.tensor(1.0))
        self._known: dict[Any, list[Patch]] = {}
        self.block, self.stride = self._block_and_stride()

    @property
    def grid(self) -> list[int]:
        """The rows and columns of positions on the whole screen."""
        return [math.ceil(size / (self.block * self.stride)) for size in self.space]

    def place(self, found: FoundFields) -> None:
        """Move the windows onto the fields."""
        self.envelopes.copy_(found.envelopes)
        self.block, self.stride = self._block_and_stride()
        # Averaging weakens noise, and the gain gives it back the contrast that the starting weights expect.
        before, after = (in_blocks(found.sample, size).square().mean().sqrt() for size in (1, self.block))
        self.gain.fill_(before / after if after > 0 else 1.0)
        self._known.clear()

    def _block_and_stride(self) -> tuple[int, int]:
        block, stride = self._asked
        if isinstance(block, str):
            boxes = _boxes(self.envelopes)
            widths = (boxes[:, 2:] - boxes[:, :2]).prod(1) ** (1 / self.axes)
            block = math.ceil(np.median(widths) / WIDEST[self.axes])
        if isinstance(stride, str):
            stride = 1 if self.envelopes.any(0).sum() <= MOST_POSITIONS * block**self.axes else 2
        return block, stride

    def pixel_shares(self) -> Tensor:
        """``(height, width)``: how much each pixel adds to its square. One at the edge may hold fewer pixels."""
        rows, columns = (torch.arange(size, device=self.gain.device) // self.block for size in self.space)
        return self.gain / torch.outer(rows.bincount()[rows], columns.bincount()[columns])

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        super()._load_from_state_dict(*arguments, **options)
        self._known.clear()

    def patches(self, neurons: slice, whole: bool = False) -> list[Patch]:
        """Those in which these neurons cost least to compute, or with ``whole`` a single one."""
        key = neurons.indices(len(self.envelopes)), whole, self.envelopes.device, self.envelopes.dtype
        if key not in self._known:
            with torch.inference_mode(False), torch.no_grad():
                self._known[key] = self._patches(neurons, whole)
        return self._known[key]

    def _patches(self, neurons: slice, whole: bool) -> list[Patch]:
        envelopes = in_blocks(self.envelopes[neurons, ..., None], self.block)[..., 0]
        stride = self.stride
        envelopes = functional.avg_pool2d(functional.pad(envelopes, [stride - 1] * 4), 2 * stride - 1, stride)
        envelopes = unit_maps(envelopes)
        boxes = _boxes(envelopes)
        numbers = torch.arange(len(self.envelopes), device=envelopes.device)[neurons]
        everyone = np.arange(len(boxes))
        patches = []
        for members in [everyone] if whole else self._groups(boxes, everyone, np.array(envelopes.shape[1:])):
            own = boxes[members]
            rows, columns = (slice(int(own[:, axis].min()), int(own[:, axis + 2].max())) for axis in (0, 1))
            cosines = [
                _cosines(own[:, axis], own[:, axis + 2], span, self.cosines[axis]).to(envelopes)
                for axis, span in enumerate((rows, columns))
            ]
            patches.append(Patch(numbers[members], rows, columns, envelopes[members, rows, columns], *cosines))
        return patches

    def _groups(self, boxes: np.ndarray, members: np.ndarray, limits: np.ndarray) -> list[np.ndarray]:
        """Cut the neurons in two, along rows or columns, for as long as that saves work."""
        least, halves = self._running_costs(boxes[members], limits)[-1] - _PATCH_COST, None
        for axis in (0, 1) if len(members) > 1 else ():
            order = members[np.argsort(boxes[members, axis] + boxes[members, axis + 2], kind="stable")]
            first, last = (self._running_costs(boxes[each], limits) for each in (order, order[::-1]))
            costs = first[:-1] + last[-2::-1]
            if costs.min() < least:
                least, halves = costs.min(), np.split(order, [costs.argmin() + 1])
        if halves is None:
            return self._within_memory(boxes, np.sort(members))
        return [group for half in halves for group in self._groups(boxes, half, limits)]

    def _within_memory(self, boxes: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
        """Cut a crowded patch into several in the same place, as far as repeating its shared work costs little."""
        shared, own = self._costs
        positions = (boxes[members, 2:].max(0) - boxes[members, :2].min(0)).prod()
        most = max(_PATCH_WEIGHTS / (own * positions), 16 * shared / own, 1)
        return np.array_split(members, math.ceil(len(members) / most))

    def _running_costs(self, boxes: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """The work in a patch of the first neuron, of the first two, and so on."""
        starts, stops = np.minimum.accumulate(boxes[:, :2]), np.maximum.accumulate(boxes[:, 2:])
        with_margin = np.minimum(stops + self.margin, limits) - np.maximum(starts - self.margin, 0)
        shared, own = self._costs
        return shared * with_margin.prod(1) + own * (stops - starts).prod(1) * np.arange(1, len(boxes) + 1)

    def seen(self, scaled: Tensor, patch: Patch) -> tuple[Tensor, tuple[slice, slice]]:
        """The squares of ``(batch, time, height, width, channel)`` in a patch and its margin.

        Also the rows and columns of the patch itself among those positions.
        """
        block, step = self.block, self.block * self.stride
        pixels, inner = [], []
        for span in patch.rows, patch.columns:
            first = max(span.start - self.margin, 0)
            pixels.append(slice(first * step, (span.stop + self.margin) * step))
            inner.append(slice(span.start - first, span.stop - first))
        seen = scaled[:, :, pixels[0], pixels[1]]
        return seen if block == 1 else self.gain * in_blocks(seen, block), (inner[0], inner[1])

    def with_margin(self, maps: Tensor, patch: Patch) -> Tensor:
        """Maps ``(..., row, column)`` of a patch, with zeros in as much of its margin as lies on the screen."""
        widths = []
        for span, positions in zip((patch.columns, patch.rows), reversed(self.grid), strict=True):
            widths += [min(self.margin, span.start), min(self.margin, positions - span.stop)]
        return functional.pad(maps, widths)


def unit_maps(maps: Tensor) -> Tensor:
    """Each map ``(..., row, column)`` scaled to length 1."""
    return functional.normalize(maps.flatten(-2), dim=-1).view(maps.shape)


def in_order(parts: Sequence[Tensor], patches: Sequence[Patch], axis: int) -> Tensor:
    """Join the values of each patch's neurons along an axis, in the order of the neurons."""
    if len(parts) == 1:
        return parts[0]
    return torch.cat(list(parts), axis).index_select(axis, torch.cat([patch.neurons for patch in patches]).argsort())


def _boxes(envelopes: Tensor) -> np.ndarray:
    """``(neuron, 4)``: the first row and column of each window, and those after its last."""
    inside = [(envelopes > 0).any(axis).cpu().numpy() for axis in (2, 1)]
    starts = [each.argmax(1) for each in inside]
    stops = [each.shape[1] - each[:, ::-1].argmax(1) for each in inside]
    return np.column_stack([*starts, *stops])


def _cosines(starts: np.ndarray, stops: np.ndarray, span: slice, count: int) -> Tensor:
    """``(neuron, position of the span, cosine)``: the basis of the discrete cosine transform in each window."""
    places = (np.arange(span.start, span.stop) - starts[:, None])[..., None]
    sizes, numbers = (stops - starts)[:, None, None], np.arange(count)
    cosines = np.cos(np.pi * (places + 0.5) * numbers / sizes) * np.sqrt(np.where(numbers, 2, 1) / sizes)
    return torch.from_numpy(cosines * ((places >= 0) & (places < sizes) & (numbers < sizes)))
