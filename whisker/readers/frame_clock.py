"""The times of a stimulus's frames, and the spikes that fall in each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuro.recordings.spikes import Unit, count_spikes
from neuro.recordings.stretches import numbered
from whisker.errors import InputError
from whisker.readers.variables import check_size

PAUSE = 1.5
"""A frame that lasts this many usual frames ends a trial: what was on the screen meanwhile is not known."""


@dataclass(frozen=True, eq=False)
class FrameClock:
    """When each frame began, in seconds."""

    onsets: np.ndarray

    def __post_init__(self) -> None:
        if len(self.onsets) < 2:
            raise InputError("It has fewer than two frames.")
        rising = (np.diff(self.onsets) > 0) & np.isfinite(self.onsets[1:]) & np.isfinite(self.onsets[:-1])
        if not rising.all():
            raise InputError(
                f"Frame times must rise throughout, but that of frame {rising.argmin() + 1} (from 0) does not."
            )

    @cached_property
    def paused(self) -> np.ndarray:
        """Whether a pause follows each frame."""
        steps = np.diff(self.onsets)
        return np.append(steps > PAUSE * np.median(steps), True)

    @cached_property
    def rate(self) -> float:
        return float(1 / np.diff(self.onsets)[~self.paused[:-1]].mean())

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.where(self.paused, self.onsets + 1 / self.rate, np.roll(self.onsets, -1))

    def trials(self, trial: np.ndarray) -> np.ndarray:
        """The trials, cut again at each pause."""
        return np.where(trial < 0, -1, numbered(trial, np.cumsum(np.roll(self.paused, 1))))

    def count(self, units: Sequence[Unit], notes: list[str], bins_per_frame: int = 1) -> np.ndarray:
        """``(bin, unit)``, in equal parts of each frame. Spikes that fall in no frame are counted in a note."""
        check_size("The spike counts", (len(self.onsets) * bins_per_frame, len(units)), 4)
        edges = np.linspace(self.onsets, self.offsets, bins_per_frame + 1, axis=1)
        counts, inside = count_spikes(units, edges[:, :-1].ravel(), edges[:, 1:].ravel())
        total = sum(len(unit.spikes) for unit in units)
        if inside < total:
            notes.append(f"{total - inside:,} of {total:,} spikes lie outside the stimulus, and are left out.")
        return counts
