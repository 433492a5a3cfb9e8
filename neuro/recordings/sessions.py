"""A session: spike times and trials on one clock, and which of the trials can be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuro.errors import InputError
from neuro.recordings.spikes import ResponseWindow, Unit
from neuro.rsa.labelled import as_label

OVERRUN = 1e-6
"""Seconds by which a window may outlast its trial, whose times were rounded."""


@dataclass(frozen=True, eq=False)
class Session:
    """One file's spikes and trials.

    Attributes
    ----------
    animal
        The subject's id; None if the file has none.
    units
        Under the file's own ids, which are not row numbers.
    trials
        The trials table's columns that have one value for each trial.
    invalid
        (intervals, start|stop) that the file marks as unusable.
    """

    animal: str | None
    units: list[Unit]
    trials: dict[str, np.ndarray]
    invalid: np.ndarray

    def overlaps_invalid(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return np.any((self.invalid[:, :1] < stops) & (starts < self.invalid[:, 1:]), axis=0)

    def lacking(self, column: str, value: Any) -> np.ndarray:
        """Which trials have another value in this column."""
        return np.array([as_label(each) != as_label(value) for each in self.trials[column]], bool)


def usable_trials(unfit: Mapping[str, np.ndarray], advice: str) -> tuple[np.ndarray, list[str]]:
    """The numbers of the trials that are in none of the masks, each given under its reason; and notes on the others."""
    told = [f"{out.sum()} of {len(out)} trials {reason}" for reason, out in unfit.items() if out.any()]
    kept = np.flatnonzero(~np.any(list(unfit.values()), axis=0))
    if not len(kept):
        raise InputError(f"No trial is left: {'; '.join(told) or 'its table is empty'}. {advice}")
    return kept, [f"{each}, and are left out." for each in told]


def check_clock(units: Sequence[Unit], onsets: np.ndarray, window: ResponseWindow) -> np.ndarray:
    """The rates (trials, units) in the window, if the spikes and the onsets are on one clock."""
    if not units:
        raise InputError("It has no units.")
    rates = window.rates(units, onsets)
    # Milliseconds or samples taken for seconds put nearly every spike after the last trial.
    spikes = np.concatenate([unit.spikes for unit in units])
    early = np.count_nonzero(spikes <= np.nanmax(onsets) + window.stop + window.latency)
    if not np.nansum(rates) or early < 0.01 * len(spikes) or np.nanmedian(onsets) > 100 * spikes.max():
        raise InputError(
            f"Almost no spike of an observed unit falls among the trials. The onsets span {np.nanmin(onsets):g} to "
            f"{np.nanmax(onsets):g} and the spikes {spikes.min(initial=np.inf):g} to {spikes.max(initial=0):g}: "
            "both must be in seconds, on one clock."
        )
    return rates
