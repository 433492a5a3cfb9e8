"""Counting spikes in bins and in response windows. Times are in seconds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from neuro.arrays import float_array, has_masked, refuse_masked
from neuro.errors import InputError

# 0.1 × 3 is not 0.3 in binary, and an hour into a session the gap is 1e-12 s. No clock ticks as finely as this.
EDGE = 1e-9
_UNITS_AT_ONCE = 48


@dataclass(frozen=True, eq=False)
class Unit:
    """One neuron's spike times.

    Attributes
    ----------
    spikes
        In any order. Masked ones, such as the padding of a row, are left out.
    observed
        ``(interval, start|stop)``: when it was recorded. None means always.
    invalid
        ``(interval, start|stop)``: when its recording failed.
    """

    id: str
    spikes: np.ndarray
    observed: np.ndarray | None = None
    invalid: np.ndarray | None = None

    def __post_init__(self) -> None:
        refuse_masked([self.observed, self.invalid], f"intervals of unit {self.id}")
        given = np.ma.asarray(self.spikes).compressed() if has_masked(self.spikes) else self.spikes
        spikes = float_array(given).ravel()
        if not np.isfinite(spikes).all():
            raise InputError(f"Unit {self.id} has a spike time that is NaN or infinite.")
        is_sorted = (spikes[1:] >= spikes[:-1]).all()
        object.__setattr__(self, "spikes", spikes if is_sorted else np.sort(spikes))

    @property
    def has_gaps(self) -> bool:
        return self.observed is not None or self.invalid is not None

    def is_observed(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Whether it was recorded throughout, from each start to each stop."""
        starts, stops = float_array(starts), float_array(stops)
        seen = np.isfinite(starts) & np.isfinite(stops)
        if self.observed is not None:
            spans = _merged(self.observed)
            begun = np.searchsorted(spans[:, 0], starts + EDGE, "right")
            seen &= stops - EDGE <= np.append(-np.inf, spans[:, 1])[begun]
        if self.invalid is not None:
            seen &= ~overlaps(self.invalid, starts + EDGE, stops - EDGE)
        return seen

    def counts(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Spikes from each start up to but not including each stop. NaN where the unit was not observed throughout."""
        starts, stops = float_array(starts), float_array(stops)
        counts = np.searchsorted(self.spikes, stops - EDGE) - np.searchsorted(self.spikes, starts - EDGE)
        return np.where(self.is_observed(starts, stops), counts, np.nan)


def count_spikes(units: Sequence[Unit], starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, int]:
    """`Unit.counts` of each unit, as ``(bin, unit)`` in single precision, and the sum of those that are not NaN."""
    starts, stops = float_array(starts), float_array(stops)
    counts, total = np.empty((len(starts), len(units)), np.float32), 0
    bins_of = _bin_finder(starts, stops) if np.isfinite(stops - starts).all() else None
    # A few units are counted side by side and written together, since writing one column at a time is slow.
    block = np.empty((min(_UNITS_AT_ONCE, len(units)), len(starts)), np.float32)
    for first in range(0, len(units), _UNITS_AT_ONCE):
        some_units = units[first : first + _UNITS_AT_ONCE]
        for row, unit in enumerate(some_units):
            if bins_of is None or unit.has_gaps:
                block[row] = unit.counts(starts, stops)
                total += int(np.nansum(block[row], dtype=np.float64))
            else:
                bins = bins_of(unit.spikes)
                block[row] = 0
                np.add.at(block[row], bins, np.float32(1))
                total += len(bins)
        counts[:, first : first + len(some_units)] = block[: len(some_units)].T
    return counts, total


def _bin_finder(starts: np.ndarray, stops: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
    """A function that gives the bins of those spikes that are in one, several times quicker than a binary search.

    Time is cut into equal cells that are so short that at most one bin begins in each. A spike's cell is found by
    arithmetic, and a table gives the last bin that begins in or before that cell. None if the bins overlap, or are so
    uneven that the table would be large.
    """
    lefts, rights = starts - EDGE, np.append(stops - EDGE, -np.inf)
    if len(starts) < 2 or not (stops[:-1] <= starts[1:] + EDGE / 10).all():
        return None
    width = 0.9 * np.diff(lefts).min()
    if not (width > 0 and np.ptp(lefts) / width < 32 * len(lefts)):
        return None
    last_cell = int(np.ptp(lefts) / width) + 2

    def cells(times: np.ndarray) -> np.ndarray:
        places = times - lefts[0]
        places *= 1 / width
        return places.clip(0, last_cell, out=places).astype(np.intp)

    table = np.cumsum(np.bincount(cells(lefts), minlength=last_cell + 1)) - 1

    def bins_of(spikes: np.ndarray) -> np.ndarray:
        bins = table.take(cells(spikes))
        bins -= spikes < lefts.take(bins)
        is_inside = spikes < rights.take(bins)
        return bins if is_inside.all() else bins[is_inside]

    return bins_of


def overlaps(intervals: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Whether the time from each start to each stop overlaps any of some ``(interval, start|stop)``."""
    refuse_masked(intervals, "intervals")
    spans, starts, stops = _merged(intervals), float_array(starts), float_array(stops)
    begun = np.searchsorted(spans[:, 0], stops)
    return (starts < np.append(-np.inf, spans[:, 1])[begun]) & ~np.isnan(stops)


@dataclass(frozen=True)
class ResponseWindow:
    """The part of a stimulus that is analysed, from its onset. Spikes are counted ``latency`` later."""

    start: float
    stop: float
    latency: float = 0.0

    def __post_init__(self) -> None:
        if not (0 <= self.start < self.stop < math.inf and 0 <= self.latency < math.inf):
            raise InputError(
                f"A window runs from 0 s or later to a later time, with a latency that is not negative. "
                f"This one is {self.start} to {self.stop} s, with latency {self.latency} s."
            )

    def rates(self, units: Sequence[Unit], onsets: np.ndarray) -> np.ndarray:
        """(trials, units) in spikes/s; NaN where a unit was not observed or the onset is NaN or masked."""
        onsets = float_array(onsets)
        starts, stops = onsets + self.start + self.latency, onsets + self.stop + self.latency
        return np.stack([unit.counts(starts, stops) for unit in units], axis=1) / (self.stop - self.start)


def _merged(intervals: np.ndarray) -> np.ndarray:
    """Join intervals that touch, as those of back-to-back trials do."""
    spans: list[list[float]] = []
    pairs = np.reshape(intervals, (-1, 2))
    for start, stop in sorted(pairs[~np.isnan(pairs).any(axis=1)].tolist()):
        if spans and start <= spans[-1][1] + EDGE:
            spans[-1][1] = max(spans[-1][1], stop)
        else:
            spans.append([start, stop])
    return np.reshape(spans, (-1, 2))
