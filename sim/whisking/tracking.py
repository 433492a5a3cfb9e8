"""Whisker angles and head poses that a lab tracked over time."""

from __future__ import annotations

import copy
import sys
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from sim.errors import InputError
from sim.masks import runs_of
from sim.whiskers.array import Floats
from sim.whisking.cleaning import FEWEST_FRAMES, GLITCH_S, Cleaning
from sim.whisking.frames import LONGEST_LOSS_S, stretches_of, with_lost_frames

MAX_PROTRACTION_DEG = 90.0

_SLACK = 1e-6  # s
_MARGIN = 8  # rows beyond a stretch that still shape its spline


@dataclass(frozen=True, eq=False)
class Tracked:
    """Whisker angles and head poses at the frames of a video, for ``sim.whisk(angles=...)``.

    A simulation removes their glitches and jitter, and joins the frames by a cubic spline. Every frame needs a value:
    NaN and masked values are refused. `angles_from_table` makes one from a file.

    Attributes
    ----------
    times
        ``(frame,)`` in s, rising.
    protraction_deg
        From rest, positive forward: ``(frame,)`` for all whiskers alike, or ``(frame, whisker)``.
    shares
        ``(column, whisker)``: each whisker's share of each column of ``protraction_deg``, where those are fewer than
        the whiskers. A session is too long to keep a column for each.
    head
        ``(frame, 6)``: where the head frame's origin is in the room, in mm; then yaw (to the left), pitch (nose up) and
        roll (right side down), in degrees.
    start_s
        When a simulation begins, on the clock of ``times``. By default at 0 if that was filmed, or else at the first
        frame.
    name
        What messages call these frames.
    gaps
        The spans of time that lack frames, each with the message that refuses a simulation of it.
    smooth_hz, glitch_s
        As in `sim.TrackingOptions`. Set both to 0 for a movement that was commanded, such as white noise.

    Examples
    --------
    >>> import numpy as np, sim
    >>> times = np.arange(500) / 500
    >>> tracked = sim.Tracked(times, 20 * np.sin(2 * np.pi * 8 * times))
    >>> tracked.protraction_deg.shape, round(tracked.duration, 6)
    ((500, 1), 1.0)
    """

    times: Floats
    protraction_deg: Floats | None = None
    head: Floats | None = None
    start_s: float | None = None
    name: str = "The tracked angles"
    shares: Floats | None = None
    gaps: dict[tuple[float, float], str] = field(default_factory=dict, repr=False)
    smooth_hz: float | str = "auto"
    glitch_s: float = GLITCH_S
    _cleaned: dict[str, tuple[Floats, Floats]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        Cleaning(self.smooth_hz, self.glitch_s)
        times = _unmasked("times", self.times)
        if times.ndim != 1 or len(times) < 2 or not np.isfinite(times).all() or not (np.diff(times) > 0).all():
            raise InputError("The times of tracked angles must be finite and rise, with at least two of them.")
        object.__setattr__(self, "times", times)
        for part in ("protraction_deg", "head"):
            if getattr(self, part) is None:
                continue
            values = _unmasked(part, getattr(self, part))
            is_misshapen = values.ndim not in (1, 2) or len(values) != len(times) or not values.size
            if is_misshapen or (part == "head" and values.shape[1:] != (6,)):
                raise InputError(f"{part} has shape {values.shape}, which does not suit {len(times)} times.")
            values = values.reshape(len(times), -1)
            limit = sys.float_info.max if part == "head" else MAX_PROTRACTION_DEG
            if not -limit <= values.min() <= values.max() <= limit:
                bad = ~(np.abs(values) <= limit)
                expected = "finite" if part == "head" else f"within {limit:g}° of rest"
                raise InputError(
                    f"{part} is {values[bad][0]} in frame {bad.any(axis=1).argmax()}; it must be {expected}."
                )
            object.__setattr__(self, part, values)
        if self.shares is not None:
            object.__setattr__(self, "shares", _unmasked("shares", self.shares))

    @property
    def start(self) -> float:
        if self.start_s is not None:
            return self.start_s
        return 0.0 if self.times[0] < 0 < self.times[-1] else float(self.times[0])

    @property
    def duration(self) -> float:
        """Seconds from the start to the end of the last frame."""
        return float(2 * self.times[-1] - self.times[-2] - self.start)

    def unbroken(self) -> Tracked:
        """Itself, unless it has a gap anywhere."""
        if self.gaps:
            raise InputError(self.gaps[min(self.gaps)])
        return self

    def since(self, start_s: float) -> Tracked:
        """The same frames, for a simulation that begins at this time."""
        later = copy.copy(self)  # a whole session's frames need not be checked again for each trial
        object.__setattr__(later, "start_s", start_s)
        return later

    def require(self, duration: float) -> None:
        """Refuse to be stretched over a time that was not tracked. Up to one frame's worth is made up at each end."""
        start, stop = self.start, self.start + duration
        if start < 2 * self.times[0] - self.times[1] - _SLACK or self.duration < duration - _SLACK:
            raise InputError(
                f"{self.name} cover {round(self.times[0], 6):.15g} to {round(start + self.duration, 6):.15g} s, and "
                f"{round(start, 6):.15g} to {round(stop, 6):.15g} s are needed. Start within them, shorten the "
                "duration, or give a longer stretch."
            )
        for (begins, ends), message in self.gaps.items():
            if start < ends - _SLACK and begins + _SLACK < stop:
                raise InputError(message)

    def protraction_at(self, times: Floats) -> Floats:
        """``(time, 1 or whisker)`` degrees from rest, at rising times of the simulation."""
        angles = self.at("protraction_deg", times)
        return angles if self.shares is None else angles @ self.shares

    def at(self, part: str, times: Floats) -> Floats:
        """The cleaned ``protraction_deg`` or ``head`` at rising times of the simulation."""
        from scipy.interpolate import CubicSpline

        if part not in self._cleaned:  # the copies that `since` makes share this
            self._cleaned[part] = self._clean(getattr(self, part))
        frames, values = self._cleaned[part]
        times = times + self.start
        first, last = np.searchsorted(frames, times[[0, -1]])
        near = slice(max(first - _MARGIN, 0), last + _MARGIN)
        return CubicSpline(frames[near], values[near], bc_type="natural")(times)

    def _clean(self, values: Floats) -> tuple[Floats, Floats]:
        """Times with any lost frames put back, and the cleaned values then."""
        if not (self.smooth_hz or self.glitch_s) or len(self.times) < FEWEST_FRAMES:
            return self.times, values
        times, places, rate = with_lost_frames(self.times)
        if np.mean(np.abs(np.diff(times) * rate - 1) > 0.4) > 0.1:  # such times are keys of a movement, and no film
            return self.times, values
        in_gap = np.zeros(len(times), bool)
        for begins, ends in self.gaps:
            in_gap[slice(*np.searchsorted(times, [begins - _SLACK, ends + _SLACK]))] = True
        cleaning = Cleaning(self.smooth_hz, self.glitch_s, LONGEST_LOSS_S)
        stretches = [
            slice(stretch.start + first, stretch.start + stop)
            for stretch in stretches_of(times, rate)
            for first, stop in runs_of(~in_gap[stretch]).tolist()
        ]
        cleaned = np.full((len(times), values.shape[1]), np.nan, order="F")
        for column, raw in zip(cleaned.T, values.T, strict=True):
            column[places] = raw
            column[:] = cleaning(column, rate, stretches).values
            lost = np.isnan(column)
            column[lost] = np.interp(times[lost], self.times, raw)
        return times, cleaned


def _unmasked(name: str, values: ArrayLike) -> Floats:
    """An array of floats. What lies under a mask is no measurement, so it is not used."""
    try:
        masked = np.ma.asarray(values, np.float64, order="K")
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers.") from None
    if np.ma.is_masked(masked):
        frame = np.argwhere(np.atleast_1d(masked.mask))[0, 0]
        raise InputError(f"{name} is masked in frame {frame}. Fill in the masked values, or leave out those frames.")
    return np.asarray(masked)
