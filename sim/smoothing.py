"""The smooth path of the follicles through their key poses, which both engines follow."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.masks import runs_of
from sim.whiskers.array import Floats

DENSE_KEYS = 0.0101
"""Three or more keys in a row that are at most this many s apart are samples of a smooth movement."""

UNEVEN = 2.01
"""But an interval that is this many times as long as one beside it is straight, or a cubic would overshoot in it."""

REACH = 4
"""The path between two keys depends on no more than this many further keys on each side."""

_BLOCK = 100_000  # poses whose slopes are found at once, which bounds the memory that this takes


class FolliclePath(NamedTuple):
    """Cubics through dense keys, which join with one velocity, and straight lines between sparse ones.

    Straight lines between dense keys would kick the whisker at each of them. Each of a pose's seven numbers has a
    cubic of its own, and the quaternion is then scaled to length 1.

    Attributes
    ----------
    times, poses
        ``(key,)`` and ``(key, whisker, 7)``, as in a `sim.Motion`.
    slopes
        How fast each of those numbers changes at each key, per s.
    curved
        ``(key - 1,)``: is the path to the next key a cubic?
    """

    times: Floats
    poses: Floats
    slopes: Floats
    curved: NDArray[np.bool_]

    @classmethod
    def through(cls, times: Floats, poses: Floats) -> FolliclePath:
        """The path through these keys."""
        if len(times) < 3 or not len(poses):
            return cls(times, poses, poses, np.zeros(len(times) - 1, bool))
        lengths = np.diff(times)
        beside = np.minimum(np.append(lengths[1:], np.inf), np.append(np.inf, lengths[:-1]))
        dense = lengths <= np.minimum(DENSE_KEYS, UNEVEN * beside)
        inner = np.concatenate([[False], dense[:-1] & dense[1:], [False]])  # keys that have a cubic on each side
        curved = inner[:-1] | inner[1:]
        poses = _without_sign_changes(poses)
        slopes = np.zeros_like(poses)
        for first, stop in runs_of(curved):
            width = max(1, _BLOCK // (stop - first))
            for whisker in range(0, poses.shape[1], width):
                block = slice(first, stop + 1), slice(whisker, whisker + width)
                _fill_slopes(lengths[first:stop], poses[block], slopes[block])
        return cls(times, poses, slopes, curved)

    def at(self, times: Floats) -> Floats:
        """``(time, whisker, 7)`` poses at times within the keys'."""
        key = np.clip(self.times.searchsorted(times, "right") - 1, 0, len(self.curved) - 1)
        length = (self.times[key + 1] - self.times[key])[:, None, None]
        share = (times - self.times[key])[:, None, None] / length
        before, after = self.poses[key], self.poses[key + 1]
        bulge = length * share * (1 - share) * ((1 - share) * self.slopes[key] - share * self.slopes[key + 1])
        poses = before + share**2 * (3 - 2 * share) * (after - before) + bulge
        straight = ~self.curved[key]
        poses[straight] = blend(before[straight], after[straight], share[straight])
        poses[..., 3:] /= np.linalg.norm(poses[..., 3:], axis=-1, keepdims=True)
        return poses


def blend(before: Floats, after: Floats, share: float | Floats) -> Floats:
    """The ``(..., 7)`` poses that lie this share of the straight way from some poses to others."""
    poses = before + share * (after - before)
    first, second = before[..., 3:], after[..., 3:]
    if first.tobytes() == second.tobytes():
        return poses
    second = second * np.copysign(1, (first * second).sum(axis=-1, keepdims=True))  # the short way round
    angle = 2 * np.arcsin(np.linalg.norm(second - first, axis=-1, keepdims=True) / 2)
    sinc = np.sinc(angle / np.pi)  # sin(x) / x, which has no trouble at 0
    turned = (1 - share) * np.sinc((1 - share) * angle / np.pi) * first
    turned += share * np.sinc(share * angle / np.pi) * second
    poses[..., 3:] = np.where(angle > 0, turned / sinc, first)
    return poses


def slopes_at_keys(times: Floats, values: Floats) -> Floats:
    """How fast ``(key, whisker, number)`` values change at dense keys, as the path through such keys has it."""
    slopes = np.empty_like(values)
    if len(times) == 2:
        slopes[:] = (values[1] - values[0]) / (times[1] - times[0])
    else:
        _fill_slopes(np.diff(times), values, slopes)
    return slopes


def _without_sign_changes(poses: Floats) -> Floats:
    """A quaternion and its negative are one rotation. Choose those that lie next to each other."""
    flips = np.einsum("kwi,kwi->kw", poses[:-1, :, 3:], poses[1:, :, 3:]) < 0
    if not flips.any():
        return poses
    poses = poses.copy()
    poses[1:, :, 3:] *= np.cumprod(np.where(flips, -1.0, 1.0), axis=0)[..., None]
    return poses


def _fill_slopes(lengths: Floats, poses: Floats, slopes: Floats) -> None:
    """Slopes from the parabola through three keys, or from five keys where they are evenly spaced."""
    chords = np.diff(poses, axis=0)
    chords /= lengths[:, None, None]
    kinks = np.diff(chords, axis=0)
    share = (lengths[:-1] / (lengths[:-1] + lengths[1:]))[:, None, None]
    np.multiply(share, kinks, out=slopes[1:-1])
    slopes[1:-1] += chords[:-1]
    slopes[0], slopes[-1] = chords[0] - share[0] * kinks[0], chords[-1] + (1 - share[-1]) * kinks[-1]

    even = np.isclose(share, 0.5, rtol=0, atol=1e-6)
    slopes[2:-2] -= (kinks[2:] - kinks[:-2]) * ((even[:-2] & even[1:-1] & even[2:]) / 12)

    rests = _rests(np.einsum("kwi,kwi->kw", chords, chords))
    slopes[:-1][rests] = slopes[1:][rests] = 0.0


def _rests(squared_speeds: Floats) -> NDArray[np.bool_]:
    """``(interval, whisker)``: does the follicle hold its pose?

    Two equal poses may also lie on either side of a smooth turning point. Then the follicle slows down into them, and
    speeds up out of them.
    """
    padded = np.pad(squared_speeds, ((2, 2), (0, 0)))
    early, before, after, late = padded[:-4], padded[1:-3], padded[3:-1], padded[4:]
    turning = (before > 0) & (after > 0) & (early > 2 * before) & (late > 2 * after)
    return (squared_speeds == 0) & ~turning
