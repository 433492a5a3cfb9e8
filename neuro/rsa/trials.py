"""Grouping trials by their stimulus."""

import numpy as np


def group_means(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The mean of each group's rows, (count, units), over the values that are not NaN."""
    order = groups.argsort(kind="stable")
    sizes = np.bincount(groups)
    (found,) = sizes.nonzero()
    if len(values) == len(found) == count:
        return values[order]
    sizes = sizes[found]
    starts = sizes.cumsum() - sizes
    if values.size > 2**16 and len(found) == count:
        from scipy.sparse import csr_array  # it reads each row once, where sorting the rows would copy them all

        means = csr_array((np.repeat(1 / sizes, sizes), order, np.append(starts, len(order)))) @ values
        if not np.isnan(np.vdot(means, means)):
            return means
    rows = values[order]
    missing = np.isnan(rows)
    sizes = sizes[:, None]
    if missing.any():
        rows[missing] = 0
        sizes = np.add.reduceat(~missing, starts, dtype=np.intp)
        sizes = np.where(sizes > 0, sizes, np.nan)
    means = np.full((count, values.shape[1]), np.nan)
    means[found] = np.add.reduceat(rows, starts) / sizes
    return means


def repeat_numbers(stimulus: np.ndarray) -> np.ndarray:
    """For each trial, how many earlier trials had its stimulus."""
    order = np.argsort(stimulus, kind="stable")
    numbers = np.empty(len(stimulus), np.intp)
    numbers[order] = np.arange(len(stimulus)) - np.searchsorted(stimulus[order], stimulus[order])
    return numbers
