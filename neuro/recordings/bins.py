"""Bins and frames: how a frame is cut into bins, and how far back a bin may look. Data and models agree on both."""

from typing import Any, TypeVar

import numpy as np

from neuro.errors import InputError

USUAL_PAST = 20
"""The frames of past spikes that ``history=true`` or ``coupling=true`` stands for."""
MOST_PAST = 20_000
MOST_BINS_PER_FRAME = 1000
SPLINE_FRAMES = 3
"""With finer bins, a frame's effect is spread over this many frames."""

Values = TypeVar("Values")


def checked_reach(option: str, value: Any) -> bool | int:
    """How far back a term of the model looks: false for no such term, true for the usual, or a whole number."""
    if value is None:
        return False
    if not isinstance(value, int) or not 0 <= value <= MOST_PAST:
        raise InputError(
            f"model.{option}={value} must be true, false, or how far to look back, as a whole number up to "
            f"{MOST_PAST:,}."
        )
    return value or False


def bins_back(reach: bool | int, bins_per_frame: int) -> int:
    """The past bins that a value of ``model.history`` or ``model.coupling`` stands for."""
    return USUAL_PAST * bins_per_frame if reach is True else int(reach)


def past_bins(history: bool | int, coupling: bool | int, bins_per_frame: int) -> int:
    """How many bins before a segment its spikes are needed from."""
    return max(bins_back(history, bins_per_frame), bins_back(coupling, bins_per_frame))


def earlier_frames(lags: int, bins_per_frame: int) -> int:
    """The frames before a model's lags that finer bins also depend on.

    A model of one lag sees each frame alone, as it must if the frames are separate images.
    """
    return SPLINE_FRAMES - 1 if bins_per_frame > 1 and lags > 1 else 0


def in_frames(values: Values, bins_per_frame: int) -> Values:
    """The sums ``(segment, frame, ...)`` of an array or tensor ``(segment, bin, ...)``."""
    if bins_per_frame == 1:
        return values
    array: Any = values
    return array.reshape(len(array), -1, bins_per_frame, *array.shape[2:]).sum(2)


def bins_of_frames(frames: np.ndarray, bins_per_frame: int) -> np.ndarray:
    """A number for each bin, ``(segment, bin)``, from one for each frame. Equal frames get equal bins."""
    return (frames[..., None] * bins_per_frame + np.arange(bins_per_frame)).reshape(len(frames), -1)
