"""From what a caller has (lists, masked arrays, pandas objects, tensors) to the plain arrays of an `Experiment`.

No function here changes what it is given.
"""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from neuro.arrays import from_tensor, masked_to_nan
from neuro.errors import InputError, some


def _as_masked(value: Any, what: str) -> np.ma.MaskedArray:
    """Any array, in which what the caller marked as missing is masked."""
    value = from_tensor(value)
    if hasattr(value, "isna"):  # A pandas object, whose missing values may be NaN, None or NA.
        return np.ma.array(np.asarray(value), mask=np.asarray(value.isna()))
    if issparse(value):
        value = value.toarray()
    try:
        values = np.ma.array(value if isinstance(value, list | tuple) else np.asanyarray(value))
    except ValueError:
        raise InputError(
            f"The rows of the {what} differ in length. Join trials end to end, and number their frames in trial=."
        ) from None
    if values.dtype == object:
        missing = [each is None or (isinstance(each, float) and np.isnan(each)) for each in values.data.flat]
        values = np.ma.array(values.data, mask=np.ma.getmaskarray(values) | np.reshape(missing, values.shape))
    return values


def as_numbers(value: Any, what: str) -> np.ndarray:
    """An array of real numbers, with NaN for missing values. An array that is one already is not copied."""
    values = _as_masked(masked_to_nan(value) if isinstance(value, list | tuple) else value, what)
    if values.dtype == object:
        filled = values.filled(np.nan)
        if all(isinstance(each, int | float | np.integer | np.floating | np.bool_) for each in filled.flat):
            values = np.ma.asarray(filled.astype(float))
    if values.dtype.kind not in "biuf" or values.ndim == 0:
        raise InputError(f"The {what} must be an array of real numbers, with one value or row for each frame.")
    if np.ma.is_masked(values):
        return masked_to_nan(values.astype(np.promote_types(values.dtype, np.float32), copy=False))
    numbers = np.asarray(values.data)
    return numbers.astype(np.int8) if numbers.dtype == bool else numbers


def as_labels(value: Any, what: str) -> np.ndarray:
    """A list of labels as text, in which a missing one is empty. Whole numbers are written without a decimal point."""
    values = _as_masked(value, what)
    if values.ndim == 0 or values.size != max(values.shape):
        raise InputError(f"The {what} must be a flat list, not an array of shape {values.shape}.")
    values = values.ravel()
    data = np.asarray(values.data)
    if data.dtype == object:
        labels = np.array([_as_text(each) for each in data], str)
    else:
        distinct, place = np.unique(data, return_inverse=True)
        labels = np.array([_as_text(each) for each in distinct], str)[place]
    return np.where(np.ma.getmaskarray(values), "", labels)


def _as_text(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode()
    if isinstance(label, float | np.floating) and np.isnan(label):
        return ""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label)


def as_codes(value: Any, what: str) -> np.ndarray:
    """Labels as whole numbers, which are −1 for a missing label and for a negative number."""
    values = _as_masked(value, what)
    if values.dtype.kind == "i" and values.ndim == 1:
        return np.maximum(values.filled(-1), -1, dtype=np.int64)
    labels = as_labels(values, what)
    missing = labels == ""
    if values.dtype.kind in "if":
        missing |= values.filled(-1).ravel() < 0
    return np.where(missing, -1, np.unique(labels, return_inverse=True)[1])


def as_flags(value: Any, what: str) -> np.ndarray:
    flags = as_numbers(np.atleast_1d(value) if np.isscalar(value) else value, what).ravel()
    if not np.isin(flags, (0, 1)).all():
        raise InputError(f"The {what} must be true or false, one for each neuron, not {some(flags.tolist())}.")
    return flags.astype(bool)
