"""Where each neuron's receptive field lies, and its spike-triggered average, from the training data alone.

Two kinds of evidence place a field. The spike-triggered average shows a cell that prefers one sign of contrast. The
spike-triggered average of products of neighbouring pixels, which is the local part of the spike-triggered covariance,
shows one that responds to both signs, such as a complex or an ON-OFF cell. Each is examined at several scales.

A field is clear if either stands 5.5 standard deviations above the rest of the screen. Its window is the rectangle
around it, at least 11 pixels wide, and does not move during training. A neuron with no clear field gets a window that
covers the others' fields, or the whole screen if most of those are not clear either.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import fft, ndimage
from torch import Tensor
from torch.nn import functional

from neuro.encoding.population import TrainingBatch

CLEAR = 5.5
"""A field is clear if its evidence stands this many standard deviations above that of the rest of the screen."""
LEAST_WIDTH = 11
"""The narrowest window, in pixels or bars. Weak evidence shows only the middle of a field."""
MOST_FRAMES = 200_000
"""Of each neuron's training data, no more than this is looked at."""
_MOST_VALUES = 2**26  # of all neurons' averages together: a larger screen is searched in blocks of pixels
_SAMPLE_VALUES = 2**22
_BLURS = (1.0, 2.0, 4.0)
_PRODUCT_BLOCKS = (1, 2, 4)
_NEIGHBOURS = ((0, 0, 0), (1, 0, 0), (0, 0, 1), (0, 1, 0), (0, 1, 1), (0, 1, -1), (0, 0, 2), (0, 2, 0))  # lag, y, x
_FAINTEST = 0.15  # the envelope in the corners of a window


@dataclass(frozen=True)
class FoundFields:
    """What the training data show of each neuron before any fit.

    Attributes
    ----------
    envelopes
        ``(neuron, height, width)``: how large the field's weights are likely to be, up to 1. It is 0 outside a
        rectangle, the neuron's window.
    time_courses
        ``(neuron, lag)``, of length 1.
    is_clear, is_linear
        ``(neuron,)``: whether any evidence shows the field, and whether the spike-triggered average does.
    averages
        ``(neuron, lag, height, width, channel)``: the spike-triggered averages, with the stimulus's correlations
        divided out, in squares of ``block`` pixels. Their scale is arbitrary.
    sample
        Some scaled training segments, ``(segment, time, height, width, channel)``.
    """

    envelopes: Tensor
    time_courses: Tensor
    is_clear: Tensor
    is_linear: Tensor
    averages: Tensor
    block: int
    sample: Tensor

    def average(self, neuron: int) -> Tensor:
        """One neuron's ``(lag, height, width, channel)``, in the stimulus's own pixels."""
        return in_pixels(self.averages[neuron], self.block, self.envelopes.shape[1:])

    def smoothed(self, blur: float, faintest: float) -> "FoundFields":
        """With envelopes that keep the fields' outlines but not their detail, and fall to ``faintest`` around them.

        The detail holds the noise of the spike-triggered average, which a linear filter would otherwise fit twice.
        """
        is_inside = self.envelopes > 0
        fields = (self.envelopes - _FAINTEST).clamp(min=0).numpy()
        outlines = torch.from_numpy(ndimage.gaussian_filter(fields, (0, blur * self.block, blur * self.block)))
        outlines = outlines / outlines.amax((1, 2), keepdim=True).clamp(min=1e-20)
        return replace(self, envelopes=(outlines + faintest) / (1 + faintest) * is_inside)

    def redundancy(self, block: int) -> float:
        """How many squares of ``block`` pixels vary as one: 1 in white noise, and a hundred or so in photographs."""
        frames = in_blocks(self.sample, block).flatten(0, 1).numpy()
        power = np.square(fft.dctn(frames, axes=(1, 2, 3), norm="ortho")).mean(0)
        return float(np.square(power).mean() / max(power.mean() ** 2, 1e-20))

    def middles(self, block: int, window: Sequence[int]) -> Tensor:
        """``(linear neuron, lag, *window, channel)``: the part of each clear average around its strongest square."""
        height, width = window
        parts = torch.zeros(int(self.is_linear.sum()), self.averages.shape[1], height, width, self.averages.shape[4])
        for part, neuron in zip(parts, self.is_linear.nonzero().ravel().tolist(), strict=True):
            average = in_blocks(self.average(neuron), block)
            envelope = in_blocks(self.envelopes[neuron, ..., None], block)
            row, column = divmod(int(envelope.argmax()), envelope.shape[1])
            padded = functional.pad(average, (0, 0, width // 2, width // 2, height // 2, height // 2))
            part.copy_(padded[:, row : row + height, column : column + width])
        return parts


def in_blocks(frames: Tensor, block: int) -> Tensor:
    """The means over squares of ``block`` pixels of ``(..., height, width, channel)``."""
    if block == 1:
        return frames
    images = frames.reshape(-1, *frames.shape[-3:]).permute(0, 3, 1, 2)
    means = functional.avg_pool2d(images, [min(block, size) for size in images.shape[2:]], ceil_mode=True)
    return means.permute(0, 2, 3, 1).reshape(*frames.shape[:-3], *means.shape[2:], -1)


def in_pixels(blocks: Tensor, block: int, space: Iterable[int]) -> Tensor:
    """Give each pixel of a screen of the size ``space`` its square's value from ``(..., row, column, channel)``."""
    rows, columns = (torch.arange(size, device=blocks.device) // block for size in space)
    return blocks.index_select(-3, rows).index_select(-2, columns)


def find_fields(
    batches: Iterable[TrainingBatch],
    scaled: Callable[[Tensor, int], Tensor],
    neurons: int,
    lags: int,
    shape: tuple[int, int, int],
) -> FoundFields:
    """Go through the batches twice. ``scaled`` is the model's, and ``shape`` is height, width and channels."""
    block = 1
    while block < max(shape[:2]) and neurons * lags * _values(shape, block) > _MOST_VALUES:
        block += 1
    totals, frames = torch.zeros(2, neurons, dtype=torch.float64)
    for batch in _first_batches(batches, neurons):
        totals[batch.neurons] += batch.responses.sum((0, 1))
        frames[batch.neurons] += batch.valid.sum((0, 1))
    means = (totals / frames.clamp(min=1)).float()

    pixels, products = _Covariances(neurons, lags), [_Covariances(neurons, lags) for _ in _PRODUCT_BLOCKS]
    samples: list[Tensor] = []
    for batch in _first_batches(batches, neurons):
        stimulus = scaled(batch.stimulus, batch.warm_up).float()
        if sum(map(torch.numel, samples)) < _SAMPLE_VALUES:
            samples.append(stimulus)
        stimulus = in_blocks(stimulus, block)
        centred = (batch.responses.float() - means[batch.neurons]) * batch.valid
        pixels.add(stimulus, centred, batch.neurons)
        for size, covariances in zip(_PRODUCT_BLOCKS, products, strict=True):
            covariances.add(_neighbour_products(in_blocks(stimulus, size)), centred, batch.neurons)

    sample = torch.cat(samples)
    power = _power(in_blocks(sample, block).numpy(), lags)
    averages, evidence = [], []
    for neuron in range(neurons):
        spectrum = fft.dctn(pixels.of(neuron), norm="ortho")
        averages.append(torch.from_numpy(fft.idctn(spectrum / power, norm="ortho")))
        whitened = fft.idctn(spectrum / np.sqrt(power), norm="ortho")
        linear = max(_linear_evidence(whitened), key=_Evidence.peak)
        by_scale = [each.of(neuron) for each in products]
        evidence.append((linear, max(_product_evidence(by_scale, whitened.shape[1:3]), key=_Evidence.peak)))

    envelopes = torch.from_numpy(_envelopes(evidence)).float()
    time_courses = np.array([_likeliest(*pair).time_course for pair in evidence])
    peaks = torch.tensor([[each.peak() for each in pair] for pair in evidence])
    return FoundFields(
        envelopes=in_pixels(envelopes[..., None], block, shape[:2])[..., 0],
        time_courses=functional.normalize(torch.from_numpy(time_courses).float()),
        is_clear=peaks.amax(1) > CLEAR,
        is_linear=peaks[:, 0] > CLEAR,
        averages=torch.stack(averages).float(),
        block=block,
        sample=sample,
    )


def _values(shape: tuple[int, int, int], block: int) -> int:
    height, width, channels = shape
    return math.ceil(height / block) * math.ceil(width / block) * channels


def _first_batches(batches: Iterable[TrainingBatch], neurons: int) -> Iterator[TrainingBatch]:
    """Those that hold a neuron that has not yet had `MOST_FRAMES`."""
    frames = torch.zeros(neurons)
    for batch in batches:
        if frames[batch.neurons].min() < MOST_FRAMES:
            frames[batch.neurons] += batch.valid.sum((0, 1))
            yield batch


class _Covariances:
    """Running sums of each neuron's centred response times a movie of features, at every lag."""

    def __init__(self, neurons: int, lags: int) -> None:
        self._neurons, self._lags = neurons, lags
        self._sums = self._offset = torch.zeros(0)

    def add(self, movie: Tensor, centred: Tensor, neurons: slice) -> None:
        """``movie`` is ``(segment, time, height, width, feature)``, and begins ``lags − 1`` frames earlier."""
        if not self._sums.numel():
            self._sums = torch.zeros(self._neurons, self._lags, *movie.shape[2:])
            self._offset = movie.flatten(0, 1).median(0).values
        movie = movie - self._offset  # a feature that never changes then leaves no rounding errors
        ahead = functional.pad(centred, (0, 0, self._lags - 1, self._lags - 1)).unfold(1, self._lags, 1)
        sums = self._sums[neurons].flatten(0, 1).flatten(1)
        sums.addmm_(ahead.flatten(0, 1).flatten(1).T, movie.flatten(0, 1).flatten(1))

    def of(self, neuron: int) -> np.ndarray:
        """``(lag, height, width, feature)``, on an arbitrary scale."""
        return self._sums[neuron].numpy()


def _neighbour_products(movie: Tensor) -> Tensor:
    """Each pixel times each of its `_NEIGHBOURS`, summed over channels, in squares of 2 × 2 pixels."""
    _, frames, height, width, _ = movie.shape
    padded = functional.pad(movie, (0, 0, 2, 2, 0, 2, 1, 0))
    products = []
    for lag, down, right in _NEIGHBOURS:
        neighbours = padded[:, 1 - lag : 1 - lag + frames, down : down + height, 2 + right : 2 + right + width]
        product = movie * neighbours
        products.append(_pair_sums(_pair_sums(product, 2), 3).sum(-1))
    return torch.stack(products, -1)


def _pair_sums(values: Tensor, axis: int) -> Tensor:
    """The sums of neighbouring pairs along an axis. An odd one at the end stands alone."""
    values = values.movedim(axis, 0)
    sums = values[::2].clone()
    sums[: len(values) // 2] += values[1::2]
    return sums.movedim(0, axis)


def _power(sample: np.ndarray, lags: int) -> np.ndarray:
    """The stimulus's variance in each cosine component of ``(lag, height, width, channel)``, about 1 for white noise.

    It is taken to be a spectrum in time multiplied by one in space. A floor keeps weak components from being blown up.
    """
    sample = sample - sample.mean()
    in_space = np.square(fft.dctn(sample, axes=(2, 3, 4), norm="ortho")).mean((0, 1))
    in_space = ndimage.uniform_filter(in_space, (3, 3, 1), mode="nearest")
    windows = sample[:, : sample.shape[1] // lags * lags].reshape(-1, lags, in_space.size)
    in_time = np.square(fft.dct(windows, axis=1, norm="ortho")).mean((0, 2))
    in_time, in_space = (0.1 + each / (each.mean() + 1e-20) for each in (in_time, in_space))
    return np.multiply.outer(in_time, in_space)


class _Evidence(NamedTuple):
    """Maps ``(height, width)`` of the evidence in standard deviations, and of the field's likely squared weights."""

    scores: np.ndarray
    energy: np.ndarray
    time_course: np.ndarray

    def peak(self) -> float:
        return float(self.scores.max())


def _standardised(maps: np.ndarray) -> np.ndarray:
    """Each map ``(..., height, width)`` less its median, over the typical distance from the median in all of them.

    A field must stand out from the rest of the screen. This needs no model of the noise, which repeated images,
    correlated pixels and bursts of spikes would each break.
    """
    deviations = maps - np.median(maps, (-2, -1), keepdims=True)
    return deviations / _spread(deviations)


def _spread(deviations: np.ndarray) -> float:
    """The standard deviation of the noise, ignoring a field in it. It stays above 0 if most values are equal."""
    return max(1.4826 * np.median(np.abs(deviations)), deviations.std() / 4, 1e-20)


def _blurred(maps: np.ndarray, blur: float) -> np.ndarray:
    """Smoothed along the last two axes, and scaled so that white noise stays as large at the edges as in the middle."""
    for axis in (-2, -1):
        places = np.arange(maps.shape[axis])
        weights = np.exp(-0.5 * np.square((places[:, None] - places) / blur), dtype=np.float32)
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        maps = weights @ maps if axis == -2 else maps @ weights.T
    return maps


def _linear_evidence(average: np.ndarray) -> Iterator[_Evidence]:
    """From a spike-triggered average with white noise, one for each blur.

    The squared average finds the place and the lag of a field of any shape. Its time course there then sums the lags.
    """
    average = average.transpose(0, 3, 1, 2)
    average = average / _spread(average)
    squares = np.square(average).mean(1)
    for blur in _BLURS:
        # The cube root makes a mean of squares nearly Gaussian (Wilson and Hilferty 1931).
        total = _blurred(np.ones_like(squares[0]), blur)
        roots = np.cbrt(_blurred(squares, blur) / total)
        scores = _standardised((roots - np.median(roots)) * total).max(0)
        weights = _near_peak(scores, blur)
        time_course = np.linalg.svd((average * weights).reshape(len(average), -1), full_matrices=False)[0][:, 0]
        field = np.tensordot(time_course, average, 1)
        energy = _blurred(np.square(field).mean(0), _BLURS[0]) / _blurred(np.ones_like(total), _BLURS[0])
        yield _Evidence(scores, (energy - 1).clip(0), time_course)


def _product_evidence(by_scale: list[np.ndarray], space: tuple[int, ...]) -> Iterator[_Evidence]:
    """From the spike-triggered products of neighbours, one for each scale and blur."""
    for block, covariances in zip(_PRODUCT_BLOCKS, by_scale, strict=True):
        if block > 1 and covariances[0, ..., 0].size < 16:
            continue  # too few places to tell a field from the rest of the screen
        rows, columns = (np.arange(size) // (2 * block) for size in space)
        features = np.moveaxis(covariances, -1, 0)
        features = ndimage.convolve1d(features, [0.5, 1, 0.5], axis=1, mode="constant")
        features = np.array([_standardised(each) for each in features])
        for blur in (0.7, 1.4):
            # Blurring leaves white noise as it was, and makes correlated noise larger.
            scores = np.abs([each / max(_spread(each), 1) for each in _blurred(features, blur)])
            feature, lag, row, column = np.unravel_index(scores.argmax(), scores.shape)
            best = scores[:, lag].max(0)[np.ix_(rows, columns)]
            energy = ndimage.gaussian_filter((scores[feature, lag] - 1).clip(0)[np.ix_(rows, columns)], block)
            time_course = (scores[feature, :, row, column] - 1).clip(0) + 1e-6
            yield _Evidence(best, energy, time_course)


def _near_peak(scores: np.ndarray, blur: float) -> np.ndarray:
    peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
    distances = np.square(np.indices(scores.shape) - peak[:, None, None]).sum(0)
    return np.exp(-distances / (8 * blur**2))


def _likeliest(linear: _Evidence, products: _Evidence) -> _Evidence:
    return linear if linear.peak() > min(CLEAR, products.peak()) else products


def _envelopes(evidence: list[tuple[_Evidence, _Evidence]]) -> np.ndarray:
    """``(neuron, height, width)``, from each neuron's linear evidence and its evidence from products.

    A neuron with no clear field gets an even envelope. If most fields are clear it covers them all, and the neuron's
    own likeliest place. Otherwise it covers the screen.
    """
    envelopes = np.zeros((len(evidence), *evidence[0][0].scores.shape), np.float32)
    for envelope, (linear, products) in zip(envelopes, evidence, strict=True):
        # The products give a coarser picture, so they add to that of the average only where they show more.
        for each in [linear, products] if products.peak() > linear.peak() else [linear]:
            if each.peak() > CLEAR:
                np.maximum(envelope, _envelope(each), out=envelope)
        if envelope.any():
            window = _window(envelope > 0)
            envelope[window] = envelope[window].clip(_FAINTEST)
    is_clear = envelopes.any((1, 2))
    covered = envelopes.any(0) if is_clear.mean() >= 0.5 else np.ones(envelopes.shape[1:], bool)
    for neuron in np.flatnonzero(~is_clear):
        scores = _likeliest(*evidence[neuron]).scores
        envelopes[neuron][_window(covered | _widened(scores == scores.max(), LEAST_WIDTH // 2))] = 1
    return envelopes


def _envelope(evidence: _Evidence) -> np.ndarray:
    """The root of the energy in the regions whose evidence is clear somewhere, and 0 well away from them."""
    regions, _ = ndimage.label(evidence.scores > max(3, evidence.peak() / 6))
    is_field = np.isin(regions, regions[evidence.scores > max(CLEAR, evidence.peak() / 3)])
    energy = evidence.energy * _widened(is_field, 1)
    envelope = np.sqrt(energy / (energy.max() + 1e-20)).clip(_FAINTEST)
    return envelope * (_widened(is_field, 2) | _widened(evidence.scores == evidence.peak(), LEAST_WIDTH // 2))


def _widened(mask: np.ndarray, pixels: int) -> np.ndarray:
    return ndimage.maximum_filter(mask, 2 * pixels + 1)


def _window(mask: np.ndarray) -> tuple[slice, ...]:
    """The smallest rectangle that holds the mask."""
    return ndimage.find_objects(mask.astype(np.uint8))[0]
