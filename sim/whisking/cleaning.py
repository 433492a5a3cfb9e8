"""Removing a tracker's glitches and jitter from a trace. docs/methods/tracking.md states the filter and its cost.

The load on a whisker in air follows its acceleration, so jitter of half a degree outweighs the whisking itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.checks import number
from sim.errors import InputError
from sim.masks import runs_of
from sim.whiskers.array import Floats

GLITCH_S = 0.004
AUTO_CUTOFF_HZ = (30.0, 60.0)
"""The lowest and highest cut-off that is chosen from a trace's spectrum."""
FEWEST_FRAMES = 32
"""Fewer frames in a row do not show what is noise, and are left as they are."""
SLOWEST_HZ = 99.0
"""In slower films a whisk lasts only a few frames, so that none can be called a glitch or jitter."""

_ORDER = 4  # of the Butterworth filter, which runs forward and then backward
_STANDS_OUT = 5.0  # standard deviations of the noise
_WHILE_WHISKING = 25.0  # the same for a movement during whisking, when trackers err most and no muscle is that fast
_WHISKING_SPEED = 100.0  # degrees a second
_MOST_COLOURED = 8.0  # the noise in a band is taken to be at most this many times that of white noise
_CURVED_BRIDGE_S = 0.02
_BLOCK = 2**17  # frames that are filtered at once, which bounds the memory
_SAMPLE = 2**17  # frames from which the noise is measured


class CleanedTrace(NamedTuple):
    """The values, how many frames were glitches or were bridged, and the filter's cut-off, which is 0 for none."""

    values: Floats
    glitches: int
    bridged: int
    cutoff_hz: float


@dataclass(frozen=True)
class Cleaning:
    """How a trace is cleaned. The attributes are as in `sim.TrackingOptions`."""

    smooth_hz: float | str = "auto"
    glitch_s: float = GLITCH_S
    max_gap_s: float = 0.0

    def __post_init__(self) -> None:
        if isinstance(self.smooth_hz, str | None) and self.smooth_hz != "auto":
            raise InputError(f"smooth_hz={self.smooth_hz} must be auto, a cut-off in Hz, or 0 for no smoothing.")
        if self.smooth_hz not in ("auto", 0):
            number("smooth_hz", self.smooth_hz, 1, 1e6)
        number("glitch_s", self.glitch_s, 0, 0.1)
        number("max_gap_s", self.max_gap_s, 0)

    def __call__(
        self, trace: NDArray[np.floating[Any]], rate: float, stretches: list[slice], is_bending: bool = False
    ) -> CleanedTrace:
        """Clean a ``(frame,)`` trace, in each of whose ``stretches`` the frames are evenly spaced. NaN is lost.

        It is of a movement, in degrees or mm, unless it ``is_bending``.
        """
        if self.smooth_hz != "auto" and float(self.smooth_hz) >= rate / 2:
            raise InputError(f"smooth_hz={self.smooth_hz} must be below half of the {rate:.4g} frames a second.")
        values = trace.astype(np.float64)
        longest = int(min(self.max_gap_s * rate + 0.25, len(values)))
        lost = np.isnan(values)
        bridged = sum(_bridge(values[stretch], longest, rate) for stretch in stretches)
        runs = [
            slice(stretch.start + first, stretch.start + stop)
            for stretch in stretches
            for first, stop in runs_of(~np.isnan(values[stretch])).tolist()
            if stop - first >= FEWEST_FRAMES
        ]
        pieces = [values[run] for run in runs]  # views, which are cleaned in place
        glitches, cutoff = 0, 0.0
        if pieces and self.glitch_s and rate >= SLOWEST_HZ:
            frames = max(round(self.glitch_s * rate), 1)
            least = _least_jump(pieces, frames)
            for run, piece in zip(runs, pieces, strict=True):
                glitches += _remove_glitches(piece, lost[run], frames, least, rate)
        if pieces and self.smooth_hz == "auto":
            cutoff = _smooth_adaptively(pieces, rate, is_bending) if rate >= SLOWEST_HZ else 0.0
        elif pieces and self.smooth_hz:
            cutoff = float(self.smooth_hz)
            for piece in pieces:
                piece[:] = _low_pass(piece, cutoff / rate)
        return CleanedTrace(values, glitches, bridged, cutoff)

    def describe(self, glitches: int, bridged: int, cutoffs_hz: set[float], is_bending: bool) -> str:
        """What was done to some traces, for a paper's methods."""
        done = f"glitches were replaced in {glitches:,} frames, and {bridged:,} lost frames were bridged."
        used = sorted(cutoffs_hz - {0.0})
        if not used:
            return f"{done} Nothing was smoothed."
        cutoff = f"{used[0]:g}" if len(used) == 1 else f"{used[0]:g} to {used[-1]:g}"
        smoothed = f"{done} A Butterworth low-pass filter of order {_ORDER} at {cutoff} Hz ran forward and backward."
        if self.smooth_hz != "auto":
            return smoothed
        whisking = "" if is_bending else f", or {_WHILE_WHISKING:g} during whisking"
        return f"{smoothed} Faster changes were kept where they exceeded {_STANDS_OUT:g} s.d. of the noise{whisking}."


def _bridge(values: Floats, longest: int, rate: float) -> int:
    """Fill in each gap of up to ``longest`` frames, and count the frames that were filled.

    A short gap follows a cubic through the frames around it, since a corner would kick the whisker.
    """
    lost = np.isnan(values)
    if not longest or not lost.any():
        return 0
    gaps = runs_of(lost)
    gaps = gaps[(gaps[:, 0] > 0) & (gaps[:, 1] < len(values)) & (gaps[:, 1] - gaps[:, 0] <= longest)]
    lengths = gaps[:, 1] - gaps[:, 0]
    by_length = {int(length): gaps[lengths == length, :1] for length in np.unique(lengths)}
    for length, firsts in by_length.items():
        share = np.arange(1, length + 1) / (length + 1)
        values[firsts + np.arange(length)] = (1 - share) * values[firsts - 1] + share * values[firsts + length]
    side = max(round(0.006 * rate), 2)
    for length, firsts in by_length.items():
        if length > _CURVED_BRIDGE_S * rate:
            continue
        around, inside = np.r_[-side:0, length : length + side], np.arange(length)
        firsts = firsts[(firsts[:, 0] >= side) & (firsts[:, 0] + length + side <= len(values))]
        weights = np.vander(inside / side, 4) @ np.linalg.pinv(np.vander(around / side, 4))
        curved = values[firsts + around] @ weights.T
        values[firsts + inside] = np.where(np.isnan(curved), values[firsts + inside], curved)
    return int(lengths.sum())


def _sample(pieces: list[Floats]) -> list[Floats]:
    """Parts from all over a trace, which are enough to measure its noise."""
    parts = [part for piece in pieces for part in np.array_split(piece, -(-len(piece) // 4096))]
    return parts[:: -(-sum(map(len, parts)) // _SAMPLE)]


def _spread(parts: list[Floats], share: float) -> float:
    """The standard deviation of the Gaussian noise that has the same ``share`` of its values below the same size."""
    from scipy.special import ndtri

    return float(np.quantile(np.abs(np.concatenate(parts)), share) / ndtri((1 + share) / 2))


def _jumps(values: Floats, frames: int, apart: NDArray[np.intp] | int = 1) -> Floats:
    """Each step to the next value, less the usual step at that time. The values are so many frames ``apart``."""
    from scipy.ndimage import median_filter

    steps = np.diff(values)
    steps -= apart * median_filter(steps / apart, 2 * frames + 3, mode="mirror")
    return steps


def _least_jump(pieces: list[Floats], frames: int) -> float:
    """A glitch jumps by more than the noise does, and by more than a fiftieth of the trace's range."""
    sample = _sample(pieces)
    low, high = np.quantile(np.concatenate(sample), [0.01, 0.99])
    return max(4 * _spread([_jumps(part, frames) for part in sample], 0.75), float(high - low) / 50)


def _by_blocks(work: Callable[[Floats], NDArray[Any]], values: Floats, margin: int, out: NDArray[Any]) -> None:
    """Put the result of some work on ``values`` in ``out``, which may be the same array.

    The work is done a block at a time. Its result at a frame must not depend on frames beyond the ``margin``.
    """
    before = values[:0]
    for first in range(0, len(values), _BLOCK):
        block = np.concatenate([before, values[first : first + _BLOCK + margin]])
        own = slice(len(before), len(before) + _BLOCK)
        out[first : first + _BLOCK] = work(block)[own]
        before = block[: own.stop][-margin:]


def _remove_glitches(values: Floats, was_lost: NDArray[np.bool_], frames: int, least: float, rate: float) -> int:
    """Bridge the glitches, and count their frames. A bridge may have leant on one, so all are made again."""
    values[was_lost] = np.nan
    is_glitch = np.empty(len(values), bool)
    _by_blocks(partial(_glitches, frames=frames, least=least), values, round(rate), is_glitch)
    values[is_glitch] = np.nan
    _bridge(values, len(values), rate)
    return int(is_glitch.sum())


def _glitches(values: Floats, frames: int, least: float) -> NDArray[np.bool_]:
    """The frames that lie between a sudden jump and a sudden jump back.

    A step does not come back, and a real flick of the whisker gathers speed over more than one frame. Lost frames
    are passed over, since trackers often err just before they lose a whisker.
    """
    seen = np.flatnonzero(~np.isnan(values))
    jumps = np.pad(_jumps(values[seen], frames, np.diff(seen)), (1, frames + 2))  # jumps[k] is that into seen[k]
    firsts = np.flatnonzero(np.abs(jumps) > least)
    is_glitch = np.zeros(len(values), bool)
    for length in range(1, frames + 1):
        away, back = jumps[firsts], jumps[firsts + length]
        beside = np.maximum(np.abs(jumps[firsts - 1]), np.abs(jumps[firsts + length + 1]))
        smaller = np.minimum(np.abs(away), np.abs(back))
        left_over = jumps[firsts[:, None] + np.arange(length + 1)].sum(axis=1)
        returns = (away * back < 0) & (smaller > least / 2) & (np.abs(left_over) < np.maximum(smaller / 2, least))
        found = firsts[returns & (beside < np.maximum(smaller / 3, least))]
        is_glitch[seen[found[:, None] + np.arange(length)]] = True
    return is_glitch


@lru_cache(maxsize=64)
def _butterworth(cycles_per_frame: float) -> Floats:
    from scipy.signal import butter

    return butter(_ORDER, cycles_per_frame, fs=1, output="sos")


def _low_pass(values: Floats, cycles_per_frame: float) -> Floats:
    from scipy.signal import sosfiltfilt

    return sosfiltfilt(_butterworth(cycles_per_frame), values, padlen=min(int(4 / cycles_per_frame), len(values) - 1))


def _cutoff(sample: list[Floats], rate: float) -> float:
    """A little above the fastest rhythm whose power is well above that of the noise just beyond whisking."""
    from scipy.signal import welch

    lowest, highest = AUTO_CUTOFF_HZ
    window = round(rate / 4)
    long_enough = [part for part in sample if len(part) >= window]
    if not long_enough:
        return min(highest, 0.4 * rate)
    power = sum(len(part) * welch(part, rate, nperseg=window)[1] for part in long_enough)
    hz = np.fft.rfftfreq(window, 1 / rate)
    noise = np.median(np.asarray(power)[(hz >= min(highest, 0.35 * rate)) & (hz <= 2 * highest)])
    fastest = hz[(power > 20 * noise) & (hz <= highest)].max(initial=0)
    return float(min(np.clip(round(1.4 * fastest), lowest, highest), 0.4 * rate))


def _bands(values: Floats, edges: list[float]) -> Iterator[Floats]:
    """What lies below the first edge, between each edge and the next, and above the last. They add up to the values."""
    below: Floats | float = 0.0
    for edge in edges:
        smooth = _low_pass(values, edge)
        yield smooth - below
        below = smooth
    yield values - below


def _smooth_adaptively(pieces: list[Floats], rate: float, is_bending: bool) -> float:
    """Keep what is below the cut-off, and each octave above it wherever it stands out from its noise.

    Touches have no rhythm to choose a cut-off by, so bending takes the highest.
    """
    sample = _sample(pieces)
    cutoff = min(AUTO_CUTOFF_HZ[1], 0.4 * rate) if is_bending else _cutoff(sample, rate)
    edges = [cutoff / rate]
    while edges[-1] < 0.17:
        edges.append(2 * edges[-1])
    # Differences of a high order leave nothing of a smooth movement, and multiply white noise by sqrt(12870).
    white = _spread([np.diff(part, 8) for part in sample], 0.5) / np.sqrt(12870)
    _, *octaves = zip(*(_bands(part, edges) for part in sample), strict=True)
    limits = [
        _STANDS_OUT * min(_spread(list(octave), 0.75), _MOST_COLOURED * white * np.sqrt(2 * (high - low)))
        for octave, (low, high) in zip(octaves, pairwise([*edges, 0.5]), strict=True)
    ]
    work = partial(_without_noise, edges=edges, limits=limits, rate=None if is_bending else rate)
    for piece in pieces:
        _by_blocks(work, piece, int(12 / edges[0]), piece)
    return cutoff


def _whisking(smooth: Floats, rate: float) -> Floats:
    """From 0 where the whisker is mostly still, to 1 where it keeps moving for a quarter of a second."""
    from scipy.ndimage import median_filter

    every = max(round(rate / 100), 1)
    speeds = median_filter(np.abs(np.gradient(smooth))[::every] * rate, 25, mode="mirror")
    return np.repeat(np.clip(speeds / _WHISKING_SPEED - 0.5, 0, 1), every)[: len(smooth)]


def _without_noise(values: Floats, edges: list[float], limits: list[float], rate: float | None) -> Floats:
    """A step shows in every octave, most of all in the lowest. So an octave is kept only where those below it are.

    The ``rate`` is given for a movement, whose limits rise during whisking.
    """
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    bands = _bands(values, edges)
    kept, is_open = next(bands), np.ones(len(values), np.uint8)
    caution = 1.0 if rate is None else 1 + (_WHILE_WHISKING / _STANDS_OUT - 1) * _whisking(kept, rate)
    for octave, edge, limit in zip(bands, edges, limits, strict=True):
        period = round(1 / edge)
        is_open &= maximum_filter1d((np.abs(octave) > limit * caution).view(np.uint8), 2 * period + 1)
        if not is_open.any():
            break
        kept += octave * uniform_filter1d(is_open, period | 1, output=np.float64)
    return kept
