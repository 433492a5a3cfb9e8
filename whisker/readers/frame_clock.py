"""The times of a stimulus's frames, and the spikes that fall in each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuro.recordings.experiment import numbered
from neuro.recordings.spikes import Unit
from whisker.errors import InputError

PAUSE = 1.5
"""A frame that lasts this many usual frames ends a trial: what was on the screen meanwhile is not known."""


@dataclass(frozen=True, eq=False)
class FrameClock:
    """When each frame began, in seconds."""

    onsets: np.ndarray

    def __post_init__(self) -> None:
        if len(self.onsets) < 2:
            raise InputError("It has fewer than two frames.")
        if not (rising := np.diff(self.onsets) > 0).all():
            raise InputError(
                f"Frame times must rise throughout, but that of frame {rising.argmin() + 1} (from 0) does not."
            )

    @property
    def paused(self) -> np.ndarray:
        """Whether a pause follows each frame."""
        steps = np.diff(self.onsets)
        return np.append(steps > PAUSE * np.median(steps), True)

    @property
    def rate(self) -> float:
        return float(1 / np.diff(self.onsets)[~self.paused[:-1]].mean())

    @property
    def offsets(self) -> np.ndarray:
        return np.where(self.paused, self.onsets + 1 / self.rate, np.roll(self.onsets, -1))

    def trials(self, trial: np.ndarray) -> np.ndarray:
        """The trials, cut again at each pause."""
        return np.where(trial < 0, -1, numbered(trial, np.cumsum(np.roll(self.paused, 1))))

    def count(self, units: Sequence[Unit], notes: list[str]) -> np.ndarray:
        """``(frame, unit)``. Spikes that fall in no frame are counted in a note."""
        counts, offsets = np.empty((len(self.onsets), len(units)), np.float32), self.offsets
        for column, unit in enumerate(units):
            counts[:, column] = unit.counts(self.onsets, offsets)
        total, inside = sum(len(unit.spikes) for unit in units), int(np.nansum(counts, dtype=np.float64))
        if inside < total:
            notes.append(f"{total - inside:,} of {total:,} spikes lie outside the stimulus, and are left out.")
        spiking = np.flatnonzero((counts > 0).any(1))
        # A unit that is wrong by a factor of 1,000 throws nearly all spikes past the end, or into the first frames.
        if total and (inside <= total / 200 or (inside > 50 and spiking[-1] < len(counts) / 200)):
            times = np.concatenate([unit.spikes for unit in units])
            raise InputError(
                f"The spikes run from {times.min():g} to {times.max():g} s, but the stimulus from "
                f"{self.onsets[0]:g} to {offsets[-1]:g} s. They must be on one clock, and in the stated unit."
            )
        return counts
