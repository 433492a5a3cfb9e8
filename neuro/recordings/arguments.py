"""The arguments of an `Experiment`: each is checked by itself here, and given its plain form."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neuro.errors import InputError, some
from neuro.recordings.bins import MOST_BINS_PER_FRAME
from neuro.recordings.conversion import as_codes, as_labels, as_numbers

SPLIT_NAMES = ("train", "val", "test", "repeats", "none")
MOST_FRAMES, MOST_VALUES, MOST_NEURONS = 200_000_000, 2**35, 100_000
"""Limits for one experiment: two days at 1 kHz, 32 GiB of one-byte pixels or counts, and many Neuropixels probes."""


def as_columns(value: ArrayLike, what: str) -> np.ndarray:
    """``(frame, column)``."""
    values = as_numbers(value, what)
    if values.ndim > 2:
        raise InputError(
            f"The {what} must have one row for each frame, not the shape {values.shape}. Join trials end to end, and "
            "number their frames in trial=."
        )
    return values[:, None] if values.ndim == 1 else values


def check_size(stimulus: np.ndarray, counts: np.ndarray) -> None:
    sizes = {
        "frames": (len(stimulus), MOST_FRAMES, "Use wider bins."),
        "stimulus values": (stimulus.size, MOST_VALUES, "Crop the stimulus, or use larger pixels."),
        "neurons": (counts.shape[1], MOST_NEURONS, "The first axis of each array must be time."),
        "spike counts": (counts.size, MOST_VALUES, "Use wider bins, or fewer neurons."),
    }
    for what, (size, most, advice) in sizes.items():
        if size > most:
            raise InputError(f"It has {size:,} {what}, and the limit for one experiment is {most:,}. {advice}")


def _scalar(value: Any) -> Any:
    """A NumPy number, or an array or tensor of one value, as the Python value."""
    return value.item() if hasattr(value, "item") and np.prod(value.shape) == 1 else value


def positive_or_none(value: Any, name: str, unit: str) -> float | None:
    value = _scalar(value)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < np.inf:
        raise InputError(f"{name} must be a positive number of {unit}, not {value!r}.")
    return value


def checked_bins_per_frame(value: Any) -> int:
    value = _scalar(value)
    if type(value) is not int or not 1 <= value <= MOST_BINS_PER_FRAME:
        raise InputError(f"bins_per_frame must be a whole number from 1 to {MOST_BINS_PER_FRAME:,}, not {value!r}.")
    return value


def checked_grey(value: Any) -> float | str | None:
    value = _scalar(value)
    is_level = isinstance(value, Real) and np.isfinite(float(value))
    if not (is_level or value is None or (isinstance(value, str) and value == "mean")):
        raise InputError(f"Its grey level must be a number or 'mean', not {value!r}.")
    return value


def checked_spatial_axes(given: int | None, stimulus: np.ndarray) -> int:
    axes = stimulus.ndim - 1 if given is None else _scalar(given)
    if axes not in range(min(3, stimulus.ndim)):
        raise InputError(
            f"Frames of shape {stimulus.shape[1:]} cannot have {axes} spatial axes. Give spatial_axes=0, 1 or 2 "
            "(dataset.spatial_axes= for a file); the axes after those are channels."
        )
    return int(axes)


def names_of_neurons(given: ArrayLike | None, counts: Any, neurons: int) -> list[str]:
    if given is not None:
        return as_labels([given] if np.isscalar(given) else given, "names of the neurons").tolist()
    columns = list(getattr(counts, "columns", range(neurons)))
    if columns == list(range(neurons)):
        return [str(number + 1) for number in range(neurons)]
    return [str(column) for column in columns]


def as_covariates(given: Any) -> dict[str, np.ndarray]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) and not hasattr(given, "columns"):
        raise InputError("Covariates need names. Give a dict or a table, such as covariates={'speed': values}.")
    covariates = {}
    for name, value in given.items():
        values = as_numbers(value, f"covariate {name!r}")
        if values.ndim > 2 or 0 in values.shape[1:]:
            raise InputError(f"The covariate {name!r} needs one value or row for each frame, not {values.shape}.")
        if str(name) in covariates:
            raise InputError(f"Two covariates have the name {name!r}.")
        covariates[str(name)] = values.astype(np.float32, copy=False)
    return covariates


def as_stimulus_ids(given: ArrayLike) -> np.ndarray:
    """As text, which is empty where there is none."""
    return np.where(as_codes(given, "stimulus ids") < 0, "", as_labels(given, "stimulus ids"))


def as_split_names(given: ArrayLike) -> np.ndarray:
    names = as_labels(given, "split, with a name for each frame,")
    names = np.where(names == "", "none", names)
    unknown = np.unique(names[~np.isin(names, SPLIT_NAMES)]).tolist()
    if unknown:
        raise InputError(f"The split names {some(unknown)}. Give each frame one of {some(SPLIT_NAMES)}.")
    return names
