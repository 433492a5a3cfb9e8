"""Representations that take no learning, which a network must beat to have shown anything."""

import numpy as np

from neuro.recordings.spikes import ResponseWindow
from whisker.analysis.stimuli import signals_of
from whisker.shards.reader import Sweeps

CONTACT = 0.05
"""A still whisker counts as touched while its base force is above this share of its peak in the sweep."""


def is_in_window(samples: int, window: ResponseWindow | None, rate: float) -> np.ndarray:
    """For each sample, whether its middle lies in the window. With no window, all do."""
    if window is None:
        return np.ones(samples, bool)
    times = (np.arange(samples) + 0.5) / rate
    return (window.start <= times) & (times < window.stop)


def zero_outside(signals: np.ndarray, window: ResponseWindow | None, rate: float) -> np.ndarray:
    """Signals (example, sweep, time, ...) with every sample outside the window set to zero."""
    felt = is_in_window(signals.shape[2], window, rate)
    return signals if felt.all() else signals * felt.reshape(-1, *[1] * (signals.ndim - 3))


def raw_signals(signals: np.ndarray) -> dict[str, np.ndarray]:
    """The sensors as they are, and with time averaged out as it is in a spike count."""
    return {"time course": signals, "mean magnitude": np.abs(signals).mean(axis=2)}


def contacts_of(sweeps: Sweeps, numbers: np.ndarray) -> np.ndarray:
    """Flags (example, sweep, time, whisker). A whisker that whisks is loaded in air too, so its flags are stored."""
    if sweeps.layout.whisking:
        return np.array([sweeps[number].touching for number in numbers.tolist()])
    return pushed(signals_of(sweeps, numbers))


def pushed(signals: np.ndarray) -> np.ndarray:
    force = np.linalg.norm(signals[:, :, :, :, 0, 0], axis=-1)
    return force > CONTACT * force.max(axis=2, keepdims=True)


def contact_counts(touched: np.ndarray) -> dict[str, np.ndarray]:
    """For each whisker and sweep, how often it was touched and for how many samples."""
    onsets = np.diff(touched.astype(np.int8), axis=2, prepend=0) > 0
    return {"touches": onsets.sum(axis=2), "time in contact": touched.sum(axis=2)}


BASELINES = {"raw signals": (signals_of, raw_signals), "contact counts": (contacts_of, contact_counts)}
"""What each reads from the examples, and its responses to that."""
