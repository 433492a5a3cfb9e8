"""The frames of a film in time: which were lost, and where filming stopped."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.whiskers.array import Floats

GAP = 1.75
"""Frames this many usual steps apart have lost one between them."""
LONGEST_LOSS_S = 0.5
"""After a longer time with no frames, filming is taken to have stopped, as it does between trials."""
MAX_FRAMES = 100_000_000
"""A day of film at 1 kHz."""


class EvenClock(NamedTuple):
    """Times that include the lost frames, and the place among them of each frame that was saved."""

    times: Floats
    places: NDArray[np.int64] | slice
    frame_rate: float


def frame_rate_of(times: Floats) -> float:
    """Frames a second, from the steps in which none was lost."""
    steps = np.diff(times)
    usual = steps <= GAP * np.median(steps)
    return float(f"{usual.sum() / steps.sum(where=usual):.9g}")


def with_lost_frames(times: Floats) -> EvenClock:
    """Put back the frames that are missing from rising times."""
    rate = frame_rate_of(times)
    steps = np.diff(times)
    before = np.flatnonzero((steps > GAP / rate) & (steps <= LONGEST_LOSS_S))
    if not len(before):
        return EvenClock(times, slice(None), rate)
    counts = np.round(steps[before] * rate)
    check_frames(len(times) + counts.sum())
    places = np.ones(len(times), np.int64)
    places[0], places[before + 1] = 0, counts
    np.cumsum(places, out=places)
    return EvenClock(np.interp(np.arange(places[-1] + 1), places, times), places, rate)


def check_frames(count: float) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"The tracking spans {count:,.0f} frames, and the limit is {MAX_FRAMES:,}.")


def stretches_of(times: Floats, frame_rate: float) -> list[slice]:
    """The stretches that were filmed without a stop."""
    breaks = np.flatnonzero(np.diff(times) > GAP / frame_rate) + 1
    return [slice(first, stop) for first, stop in pairwise([0, *breaks.tolist(), len(times)])]
