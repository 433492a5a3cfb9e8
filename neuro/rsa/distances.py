"""From response patterns to an RDM."""

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from neuro.arrays import float_array, real_array
from neuro.errors import InputError, UndefinedWarning, some
from neuro.rsa.gram import Gram, unit_blocks
from neuro.rsa.moments import shared_moments

METRICS = ("correlation", "euclidean", "squared_euclidean")
STRIP = 128  # rows that stay in cache while an RDM is finished in place


class _Gaps(InputError):
    """Some units of a pattern are missing and others are not."""


def rdm(responses: Any, metric: str = "correlation", *, names: Sequence | None = None, warn: bool = True) -> np.ndarray:
    """The representational dissimilarity matrix (RDM): the distance between the responses to every two stimuli.

    Parameters
    ----------
    responses
        (stimuli, units), in any unit. A memory map or HDF5 dataset is read a block at a time, so it may exceed memory.
        NaN or a mask marks a missing response: two stimuli are then compared on the units that both have.
    metric
        ``"correlation"`` is 1 − Pearson r across units, from 0 to 2. ``"euclidean"`` is the plain distance, as in
        SciPy, in the unit of the responses. ``"squared_euclidean"`` is its square divided by the number of units, which
        rsatoolbox calls Euclidean.
    names
        What to call the stimuli in a warning.
    warn
        Whether to warn of undefined stimuli.

    Returns
    -------
    numpy.ndarray
        (stimuli, stimuli), float64. A silent or constant pattern has no correlation with anything, so its row and
        column are NaN, diagonal included. So are those of a stimulus with no responses.

    Examples
    --------
    >>> import neuro
    >>> neuro.rdm([[1, 2, 3, 4], [1, 3, 2, 4], [4, 3, 2, 1]]).round(2).tolist()
    [[0.0, 0.2, 2.0], [0.2, 0.0, 1.8], [2.0, 1.8, 0.0]]
    """
    if not (hasattr(responses, "shape") and hasattr(responses, "chunks")):  # chunked stores are read where they lie
        responses = _as_array(responses)
    if len(responses.shape) != 2 or 0 in responses.shape:
        raise InputError(f"Responses must be (stimuli, units), not of shape {tuple(responses.shape)}.")
    quick = _small_rdm(responses, metric) if type(responses) is np.ndarray else None
    if quick is not None:
        return quick
    try:
        return rdm_from_blocks(unit_blocks(responses), metric, names=names, warn=warn)
    except _Gaps:
        distances = _rdm_with_gaps(float_array(responses[:]), metric)
    if warn:
        warn_of_undefined(distances, names)
    return distances


def rdm_from_blocks(
    blocks: Iterable[Any], metric: str = "correlation", *, names: Sequence | None = None, warn: bool = True
) -> np.ndarray:
    """The RDM of responses that are made or read a block of units at a time, and need never exist together.

    Parameters
    ----------
    blocks
        Arrays (stimuli, some units), all with the same stimuli in the same order. A stimulus may be missing (NaN or
        masked) from all of them, but not from some units only.
    metric, names, warn
        As for `rdm`.

    Returns
    -------
    numpy.ndarray
        (stimuli, stimuli): what `rdm` gives for the blocks side by side.

    Examples
    --------
    >>> import numpy as np
    >>> import neuro
    >>> responses = np.random.default_rng(0).random((5, 300))
    >>> blocks = np.split(responses, 3, axis=1)
    >>> np.allclose(neuro.rdm_from_blocks(blocks), neuro.rdm(responses))
    True
    """
    if metric not in METRICS:
        raise InputError(f"Unknown metric {metric!r}. Choose from {', '.join(METRICS)}.")
    gram, absent = None, np.zeros(0, bool)
    for given in blocks:
        block, missing = _finite(_as_array(given))
        if gram is None:
            gram, absent = Gram(len(block), centre=metric == "correlation"), missing
        if len(block) != len(absent):
            raise InputError(f"One block has {len(absent)} stimuli and another {len(block)}.")
        if (missing != absent).any():
            raise _Gaps("A stimulus is missing from some blocks only. Use neuro.rdm for responses with gaps.")
        gram.add(block)
    if gram is None:
        raise InputError("There are no blocks of responses.")
    undefined = absent | gram.constant() if gram.centre else absent
    distances = _distances(gram, undefined)
    if metric == "euclidean":
        np.sqrt(distances, out=distances)
    elif metric == "squared_euclidean":
        distances /= gram.units
    if warn:
        warn_of_undefined(distances, names)
    return distances


def undefined_stimuli(distances: np.ndarray) -> np.ndarray:
    """Which stimuli of a square RDM have no distance to any other."""
    missing = np.isnan(distances)
    np.fill_diagonal(missing, len(distances) > 1)
    return missing.all(axis=1)


def _small_rdm(responses: np.ndarray, metric: str) -> np.ndarray | None:
    """The textbook formula, for the thousands of small RDMs in a resampling. None if anything needs more care."""
    stimuli, units = responses.shape
    if stimuli > STRIP or units > 4096 or metric not in METRICS:
        return None
    rows = responses.astype(np.float64, copy=False)
    if not math.isfinite(np.vdot(rows, rows)):
        return None
    if metric == "correlation":
        mean = rows.sum(axis=1, keepdims=True) / units
        rows = rows - mean
        squares = np.vecdot(rows, rows)[:, None]
        if np.count_nonzero(squares > mean * mean * (1e-11 * units)) < stimuli:
            return None
        rows /= np.sqrt(squares)
        out = np.minimum(1 - rows @ rows.T, 2)
        near = 1e-11
    else:
        out = rows @ rows.T
        halves = out.diagonal() / 2
        out -= halves + halves[:, None]
        out *= -2 if metric == "euclidean" else -2 / units
        near = halves.max() * (0.01 if metric == "euclidean" else 0.01 / units)  # closer, and digits have cancelled
    if np.count_nonzero(out <= near) > stimuli:
        return None
    out.flat[:: stimuli + 1] = 0
    return np.sqrt(out) if metric == "euclidean" else out


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, np.memmap) and values.dtype.kind in "fiub":
        return values  # it stays a memory map, so that its pages can be released after reading
    return real_array(values, "Responses", "be (stimuli, units), with the same units for every stimulus")


def _finite(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The block with wholly missing rows zeroed, and which those are."""
    if block.ndim != 2 or 0 in block.shape:
        raise InputError(f"Responses must be (stimuli, units), not of shape {block.shape}.")
    with np.errstate(all="ignore"):  # a product with ones is the quickest way to meet every value
        if block.dtype.kind != "f" or np.isfinite(block @ np.ones(block.shape[1], block.dtype)).all():
            return block, np.zeros(len(block), bool)
    missing = ~np.isfinite(block).all(axis=1)
    if np.isinf(block).any():
        raise InputError(f"Responses are infinite in row {some(np.flatnonzero(np.isinf(block).any(axis=1)))}.")
    if not np.isnan(block[missing]).all():
        raise _Gaps("Some responses are NaN. Use neuro.rdm for responses with gaps.")
    return np.where(missing[:, None], 0, block), missing


def _distances(gram: Gram, undefined: np.ndarray) -> np.ndarray:
    """Turn inner products, in place, into correlation distances or squared Euclidean ones."""
    out = gram.finish()
    squares = out.diagonal().copy()
    squares[undefined] = np.nan
    # Patterns closer than this differ only by the rounding of the input, or of the sums.
    same = 1e-11 if gram.centre and gram.resolution > 1e-10 else 1e-14
    scale = squares**-0.5 if gram.centre else squares
    first_twin = np.arange(len(out))
    for start in range(0, len(out), STRIP):
        rows = slice(start, start + STRIP)
        strip = out[rows, : rows.stop]
        if gram.centre:
            strip *= scale[rows, None] * scale[: rows.stop]
            np.subtract(1, strip, out=strip)
            np.minimum(strip, 2, out=strip)
            twins = strip <= same
        else:
            strip *= -2
            strip += squares[rows, None] + squares[: rows.stop]
            twins = strip <= same * squares[rows, None]
        strip[twins] = 0
        corner = strip[:, start:]
        corner[:] = np.minimum(corner, corner.T)
        out[:start, rows] = strip[:, :start].T
        if np.count_nonzero(twins) > len(strip) - np.count_nonzero(undefined[rows]):
            first_twin[rows] = np.where(twins.any(axis=1), twins.argmax(axis=1), first_twin[rows])
    # Twins get the very same distances to all others, or ranks would tell apart what only rounding has.
    for twin in np.flatnonzero(first_twin < np.arange(len(out))):
        out[twin] = out[:, twin] = out[first_twin[twin]]
    np.fill_diagonal(out, np.where(undefined, np.nan, 0))
    return out


def _rdm_with_gaps(responses: np.ndarray, metric: str) -> np.ndarray:
    present = np.isfinite(responses)
    axis = 1 if metric == "correlation" else 0
    mean = np.nansum(responses, axis, keepdims=True) / np.maximum(present.sum(axis, keepdims=True), 1)
    moments = shared_moments(responses - mean)
    if metric == "correlation":
        distances = 1 - moments.pearson(np.abs(mean), np.abs(mean).T)
    else:
        with np.errstate(invalid="ignore", divide="ignore"):
            distances = np.maximum(moments.xx + moments.yy - 2 * moments.xy, 0) / moments.count
        if metric == "euclidean":
            distances = np.sqrt(distances * responses.shape[1])
    np.fill_diagonal(distances, distances.diagonal() * 0)
    return distances


def warn_of_undefined(distances: np.ndarray, names: Sequence | None) -> None:
    """Warn of the stimuli whose rows of a square RDM are NaN, by name if there are names."""
    rows = np.flatnonzero(np.isnan(distances.diagonal())).tolist()
    if rows:
        which = f"row {some(rows)}" if names is None else f"stimulus {some(names[row] for row in rows)}"
        message = f"The response pattern is silent, constant or missing for {which}: its distances are undefined (NaN)."
        warnings.warn(message, UndefinedWarning, stacklevel=3)
