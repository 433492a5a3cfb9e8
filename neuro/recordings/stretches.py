"""Unbroken stretches of frames that share a label, such as trials. Labels are arrays ``(frame,)``."""

import numpy as np


def runs(*labels: np.ndarray) -> np.ndarray:
    """``(run, start|stop)`` of the stretches in which none of the labels changes."""
    changes = np.flatnonzero(np.any([each[1:] != each[:-1] for each in labels], axis=0)) + 1
    edges = np.concatenate([[0], changes, [len(labels[0])]])
    return np.column_stack([edges[:-1], edges[1:]])


def numbered(*labels: np.ndarray) -> np.ndarray:
    """The number of each frame's stretch, from 0."""
    spans = runs(*labels)
    return np.repeat(np.arange(len(spans)), spans[:, 1] - spans[:, 0])


def position_in_run(*labels: np.ndarray) -> np.ndarray:
    """How many frames have passed since any of the labels changed."""
    starts, stops = runs(*labels).T
    return np.arange(len(labels[0])) - np.repeat(starts, stops - starts)


def in_equal_parts(trial: np.ndarray, size: float) -> np.ndarray:
    """The number of each frame's part, from 0, when every trial is cut into equal parts of about ``size`` frames."""
    lengths = np.diff(runs(trial))[:, 0]
    parts = np.maximum(np.round(lengths / size), 1).astype(int)
    return numbered(trial, position_in_run(trial) * np.repeat(parts, lengths) // np.repeat(lengths, lengths))


def trial_spans(trial: np.ndarray) -> np.ndarray:
    """``(trial, start|stop)``, without the stretches between trials."""
    spans = runs(trial)
    return spans[trial[spans[:, 0]] >= 0]


def coarse_bins(trial: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The frames of each whole bin of a trial, ``(bin, width)``, and each bin's trial, from 0."""
    firsts = [np.arange(start, stop - width + 1, width) for start, stop in trial_spans(trial)]
    bins = np.concatenate([[], *firsts]).astype(int)[:, None] + np.arange(width)
    return bins, np.repeat(np.arange(len(firsts)), [len(each) for each in firsts])
