"""Refusing a variable that has a value for each frame and is not used, if using it could change the result.

Others, such as the speed of running, are only listed in the summary.
"""

from typing import NamedTuple

import numpy as np

from sim.tables import name_words
from whisker.readers.selection import kept_flag
from whisker.readers.units import is_measurement
from whisker.readers.variables import Variables
from whisker.readers.vocabulary import SECONDS

_FEWEST_FRAMES = 8
"""With fewer, any variable looks like something."""
_EYE_WORDS = {"x", "y", "h", "v", "pos", "position", "trace"}
_LOOKS = {
    "eye": "an eye trace",
    "filters": "a mask",
    "frame_times": "the frames' times",
    "trial": "the numbers of trials or blocks",
}


class KnownOfFrames(NamedTuple):
    """What has been read. ``spike_frame_rate`` is the frame rate if spike times were counted by it, and else None."""

    frames: int
    neurons: int
    has_trials: bool
    has_times: bool
    spike_frame_rate: float | None


def refuse_unused_of_frames(variables: Variables, known: KnownOfFrames) -> None:
    if known.frames < _FEWEST_FRAMES:
        return
    for name in variables.unused():
        is_of_frames = variables[name].members is None and known.frames in variables[name].shape
        role = _likely_role(variables, name, known) if name and is_of_frames else None
        if role is not None:
            advice = _mask_advice(name) if role == "filters" else f"If it is, give dataset.names.{role}={name}."
            variables.options.refuse(
                name,
                f"{name!r} has a value for each frame and is not used, though it looks like {_LOOKS[role]}. {advice}",
                "To leave it unread",
            )


def _mask_advice(name: str) -> str:
    """The option for a mask that marks the good bins, for one that marks the bad ones, or both if that is unclear."""
    advice = {
        1: f"To leave out the bins in which it is 0, give dataset.names.filters={name}.",
        0: f"To leave out the bins in which it is 1, give dataset.names.bad_bins={name}.",
    }
    kept = kept_flag(name)
    return " ".join(advice.values()) if kept is None else advice[kept]


def _likely_role(variables: Variables, name: str, known: KnownOfFrames) -> str | None:
    variable, words = variables[name], name_words(name)
    if words[:1] in (["eye"], ["gaze"]):
        is_position = len(words) == 1 or not _EYE_WORDS.isdisjoint(words)
        return "eye" if is_position and variables.options.eye else None
    if not variable.is_vector:
        if sorted(variable.shape) != sorted((known.frames, known.neurons)):
            return None
        values = variables.load(name)
        return "filters" if ((values == 0) | (values == 1)).all() and not values.all() else None

    values = variables.load(name).ravel()
    if values.dtype.kind in "iuf" and (values[1:] > values[:-1]).all():
        return None if known.has_times or _agrees(values.astype(np.float64), known) else "frame_times"
    if is_measurement(variables, name) or (values.dtype.kind == "f" and (values % 1 > 0).any()):
        return None
    labels = variables.labels(name)
    if set(labels.without_case().names) in ({"0", "1"}, {"true", "false"}):
        return "filters"
    changes = np.count_nonzero(np.diff(labels.codes))
    return "trial" if not known.has_trials and 0 < changes < known.frames / 8 else None


def _agrees(rising: np.ndarray, known: KnownOfFrames) -> bool:
    """Whether rising values, taken as times or as frame numbers, say only what was assumed without them."""
    steps = np.diff(rising)
    if known.spike_frame_rate is None:
        return bool(np.allclose(steps, np.median(steps), rtol=0.4, atol=0))
    if (steps == 1).all() and rising[0] in (0, 1):
        return True
    assumed, tolerance = np.arange(known.frames) / known.spike_frame_rate, 0.1 / known.spike_frame_rate
    return any(np.allclose(rising * seconds, assumed, rtol=0, atol=tolerance) for seconds in SECONDS.values())
