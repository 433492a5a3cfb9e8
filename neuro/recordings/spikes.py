"""Counting spikes in bins and in response windows. Times are in seconds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuro.errors import InputError
from neuro.rsa.labelled import as_label

# 0.1 × 3 is not 0.3 in binary, and an hour into a session the gap is 1e-12 s. No clock ticks as finely as this.
EDGE = 1e-9


@dataclass(frozen=True, eq=False)
class Unit:
    """One neuron's spike times and the (intervals, start|stop) in which it was observed; None means always."""

    id: str
    spikes: np.ndarray
    observed: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "spikes", np.sort(np.asarray(self.spikes, dtype=np.float64).ravel()))
        if not np.isfinite(self.spikes).all():
            raise InputError(f"Unit {self.id} has a spike time that is NaN or infinite.")

    def counts(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Spikes from each start up to but not including each stop. NaN where the unit was not observed throughout."""
        counts = np.searchsorted(self.spikes, stops - EDGE) - np.searchsorted(self.spikes, starts - EDGE)
        seen = np.isfinite(starts) & np.isfinite(stops)
        if self.observed is not None:
            spans = _merged(self.observed)
            seen &= stops - EDGE <= np.r_[-np.inf, spans[:, 1]][np.searchsorted(spans[:, 0], starts + EDGE, "right")]
        return np.where(seen, counts, np.nan)


def trains_of(times: np.ndarray, owners: Any) -> dict[str, np.ndarray]:
    """Each unit's spikes under its label, from all the spikes and the unit of each."""
    labels, which = np.unique(np.ravel(owners), return_inverse=True)
    trains = np.split(times.ravel()[np.argsort(which)], np.cumsum(np.bincount(which)))
    return dict(zip(map(as_label, labels), trains, strict=False))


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
        """(trials, units) in spikes/s; NaN where a unit was not observed or the onset is NaN."""
        starts, stops = onsets + self.start + self.latency, onsets + self.stop + self.latency
        return np.stack([unit.counts(starts, stops) for unit in units], axis=1) / (self.stop - self.start)


def _merged(intervals: np.ndarray) -> np.ndarray:
    """Join intervals that touch, as those of back-to-back trials do."""
    spans: list[list[float]] = []
    for start, stop in sorted(np.reshape(intervals, (-1, 2)).tolist()):
        if spans and start <= spans[-1][1] + EDGE:
            spans[-1][1] = max(spans[-1][1], stop)
        else:
            spans.append([start, stop])
    return np.reshape(spans, (-1, 2))
