"""Turning what a user passes into plain arrays. NumPy's own conversions drop a mask, and use the values under it."""

from typing import Any

import numpy as np

from neuro.errors import InputError


def has_masked(values: Any) -> bool:
    """Whether any value is masked, in an array or in nested lists of arrays."""
    if isinstance(values, np.ma.MaskedArray):
        return bool(np.ma.is_masked(values))
    if not isinstance(values, list | tuple):
        return False
    may_hold_a_mask = any(issubclass(kind, list | tuple | np.ma.MaskedArray) for kind in set(map(type, values)))
    return may_hold_a_mask and any(map(has_masked, values))


def masked_to_nan(values: Any) -> Any:
    """Numbers with NaN in place of each masked one. What has no mask is returned as it is."""
    if isinstance(values, list | tuple) and has_masked(values):
        return [masked_to_nan(item) for item in values]
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if not has_masked(values):
        return values.data
    if values.dtype.kind not in "fiub":
        raise InputError(f"A masked array must hold real numbers, not {values.dtype}.")
    return np.where(values.mask, np.nan, values.data)


def refuse_masked(values: Any, what: str) -> None:
    """Refuse a mask on values of which none can be missing, such as labels. ``what`` names them in the message."""
    if has_masked(values):
        raise InputError(f"Some of the {what} are masked, but all are needed. Leave out what they belong to.")


def from_tensor(values: Any) -> Any:
    """A PyTorch tensor as an array, from any device. Anything else is returned as it is."""
    if not hasattr(values, "detach"):
        return values
    tensor = values.detach().cpu()
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16.
    return (tensor.float() if is_narrow else tensor).numpy()


def real_array(values: Any, what: str, ragged: str = "have rows of one length") -> np.ndarray:
    """An array, tensor, table or nested list as an array of real numbers, with NaN for what is masked.

    ``what`` names the values in a message, and ``ragged`` says what they must do if their rows differ in length.
    """
    if type(values) is not np.ndarray:
        values = masked_to_nan(from_tensor(values))
        try:
            values = np.asanyarray(values)
        except ValueError as error:
            raise InputError(f"{what} must {ragged}.") from error
        values = np.asarray(masked_to_nan(values))  # a netCDF variable shows its mask only once it is read
    if values.dtype.kind not in "fiub":
        raise InputError(f"{what} must be real numbers, not {values.dtype}.")
    return values


def float_array(values: Any) -> np.ndarray:
    """Whatever can be read as numbers, in double precision, with NaN for what is masked."""
    return np.asarray(masked_to_nan(np.asanyarray(masked_to_nan(values))), dtype=np.float64)
