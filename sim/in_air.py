"""The loads that a tracked whisker feels from its own movement, for a session of any length."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.protocol import Rig
from sim.simulation import whisk
from sim.whiskers.array import Floats
from sim.whisking.frames import stretches_of
from sim.whisking.tracking import Tracked

SETTLING_S = 0.1
"""A simulation starts the whisker at rest on a follicle that is already moving. It rings from that for this long."""
_PIECE_S, _OVERLAP_S = 20.0, 0.5


class LoadsInAir(NamedTuple):
    """``(time,)`` in s on the tracking's clock, θ in degrees, and ``(time, force|moment, axis)`` at the base."""

    times: Floats
    angle_deg: NDArray[np.float32]
    loads: NDArray[np.float32]


def loads_in_air(tracked: Tracked, frame_rate: float, rig: Rig, rate: float, coupling: str) -> Iterator[LoadsInAir]:
    """The loads on a rig's one whisker, in its follicle's frame, a piece at a time so that memory stays small.

    Each stretch without a gap is simulated by itself, and its first `SETTLING_S` is left out.
    """
    settling, overlap, piece = (math.ceil(seconds * rate) for seconds in (SETTLING_S, _OVERLAP_S, _PIECE_S))
    for stretch in stretches_of(tracked.times, frame_rate):
        begins, ends = tracked.times[stretch][[0, -1]]
        samples = math.floor((ends - begins) * rate + 1e-6)
        for first in range(settling, samples, piece):
            early, stop = max(first - overlap, 0), min(first + piece, samples)
            angles = tracked.since(begins + early / rate)
            duration = (stop - early) / rate
            bout = whisk(duration=duration, rate=rate, angles=angles, coupling=coupling, **rig._asdict())
            kept = slice(first - early, None)
            yield LoadsInAir(angles.start + bout.times[kept], bout.angles_deg[kept, 0, 0], bout.signals[kept, 0, 0])
