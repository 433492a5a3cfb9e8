"""Refusing settings and signals that afferents cannot use."""

from typing import Any

import numpy as np

from neuro.arrays import real_array
from neuro.errors import InputError
from sim.checks import number


def checked_rate(rate: Any) -> float:
    """A sampling rate. One below 1 is most likely the length of a sample."""
    if rate is None:
        raise InputError("An array does not know its sampling rate. Give rate=, in samples per second.")
    return number("rate", rate, 1, 1e6)


def finite_array(values: Any, what: str) -> np.ndarray:
    values = real_array(values, what)
    if not np.isfinite(values).all():
        raise InputError(
            f"{what} must be finite, but {np.count_nonzero(~np.isfinite(values))} values are not. Fill the gaps, or "
            "give each unbroken stretch by itself."
        )
    return values
