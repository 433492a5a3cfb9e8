"""Slips: the whisker is held back on the surface, breaks free, and jumps ahead."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sim.checks import number
from sim.errors import InputError
from sim.masks import runs_of
from sim.trace import CARRIED, HELD, SLID, SLIDING_RATE, Trace
from sim.whiskers.array import Floats

MIN_SIZE = 0.01
"""A shorter jump, in mm, is not counted by default."""

_CAUGHT = 0.8  # a point is caught while it slides at under this share of the speed at which it is carried
_OUTRUNS = 1.2  # a jump lasts while it slides faster than it is carried, and must reach this multiple


@dataclass(frozen=True, eq=False, repr=False)
class Slips:
    """The slips of a bout, in the order of their times. `sim.Bout.slips` finds them.

    Attributes
    ----------
    whisker
        ``(slip,)`` the index of each one's whisker, as in ``bout.whiskers``.
    time, duration
        ``(slip,)`` the start of its first sample, and how long it lasts, in s.
    size
        ``(slip,)`` how far the point of contact jumps along the surface, in mm.
    speed
        ``(slip,)`` the point's mean speed over the surface in its fastest sample, in mm/s.

    Examples
    --------
    >>> import sim
    >>> sim.whisk(duration=0.1, rate=1000).slips()
    <Slips: none>
    """

    whisker: NDArray[np.int64]
    time: Floats
    duration: Floats
    size: Floats
    speed: Floats

    def __len__(self) -> int:
        return len(self.time)

    def __repr__(self) -> str:
        if not len(self):
            return "<Slips: none>"
        return f"<Slips: {len(self)}, of median {np.median(self.size):.3g} mm and {np.median(self.speed):.3g} mm/s>"


def find_slips(trace: Trace, rate: float, min_size: float = MIN_SIZE) -> Slips:
    """The slips in a trace that has so many samples a second. `sim.Bout.slips` says what counts as one."""
    number("min_size", min_size, 0)
    if trace.sliding is None:
        raise InputError(f"Slips need the rod engine and a rate of at least {SLIDING_RATE} Hz. This rate is {rate:g}.")
    # The whiskers are laid end to end, each with an empty sample before it and after it.
    sliding = np.pad(trace.sliding.swapaxes(0, 1), ((0, 0), (1, 1), (0, 0)))
    per_whisker, sliding = sliding.shape[1], sliding.reshape(-1, sliding.shape[2])
    slid = sliding[:, SLID : SLID + 3]
    moved, carried = np.linalg.norm(slid, axis=1), np.linalg.norm(sliding[:, CARRIED : CARRIED + 3], axis=1)
    is_caught = (sliding[:, HELD] > 0.5) & (moved < _CAUGHT * carried)
    is_ahead = moved > carried
    runs = np.cumsum(~is_ahead)
    is_fast = is_ahead & np.isin(runs, runs[moved > _OUTRUNS * carried])
    starts, stops = runs_of(is_fast).T

    # A jump is a slip if the point has been caught since its last jump, and since the whisker last left the object.
    samples = np.arange(len(sliding))
    is_free = is_fast | ~np.pad(trace.touching.T, ((0, 0), (1, 1))).ravel()
    last_caught, last_free = (np.maximum.accumulate(samples * flags) for flags in (is_caught, is_free))
    way = np.cumsum(slid, axis=0, dtype=np.float64)
    sizes = np.linalg.norm(way[stops - 1] - way[starts - 1], axis=1)
    speeds = np.maximum.reduceat(moved * is_fast, starts).astype(np.float64) * rate
    kept = np.flatnonzero((last_caught[starts - 1] > last_free[starts - 1]) & (sizes >= min_size))

    kept = kept[np.argsort(starts[kept] % per_whisker, kind="stable")]
    whiskers, first = np.divmod(starts[kept], per_whisker)
    return Slips(whiskers, (first - 1) / rate, (stops - starts)[kept] / rate, sizes[kept], speeds[kept])
