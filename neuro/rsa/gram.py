"""Inner products of response patterns, gathered a block of units at a time.

An RDM is computed in double precision, unless it is large (stimuli² × units from 2²⁸) and is Euclidean or of float32
responses. Those are multiplied in single precision, and stay within 1e-5 of SciPy. Pairs so close that their distance
would lose its digits are computed again in double precision. So is everything if a sample of the patterns has tight
clusters or tied distances, as counts and binary codes do.
"""

import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np

BLOCK_VALUES = 2**26  # 256 MB of single precision
# Below this many multiplications a block takes milliseconds, so double precision costs nothing worth saving.
SINGLE_PRECISION_FROM = 2**28
SAMPLE = 48  # patterns by which a block is judged
# Single precision gives a cosine to about 3e-7. Above CLOSE that is over 3e-6 of a Euclidean distance, and above TWINS
# it could hide that two patterns are the same.
CLOSE, TWINS = 0.95, 0.9999


def unit_blocks(responses: Any) -> Iterator[np.ndarray]:
    """Cut a (stimuli, units) array, memory map or HDF5 dataset into blocks of units that fit in memory."""
    stimuli, units = responses.shape
    # Wide enough that adding a block's product to the total costs little beside forming it.
    width = min(max(8 * stimuli, 4096), max(BLOCK_VALUES // stimuli, 1024))
    for start in range(0, units, width):
        columns = responses[:, start : start + width]
        yield _read_and_release(columns) if isinstance(columns, np.memmap) else columns


def _read_and_release(columns: np.memmap) -> np.ndarray:
    """Copy from a memory map without leaving its pages resident, which would add up to the whole file."""
    mapping: Any = columns
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    # A copy-on-write map keeps the caller's edits in those pages alone.
    if columns.mode == "c" or mapping is None or not hasattr(mmap, "MADV_DONTNEED"):
        return columns
    block = np.empty(columns.shape, columns.dtype)
    rows = max(2**26 // abs(columns.strides[0]), 1)  # the system may map whole rows, however little of them is read
    for row in range(0, len(block), rows):
        block[row : row + rows] = columns[row : row + rows]
        mapping.madvise(mmap.MADV_DONTNEED)
    return block


def _mostly_shared(block: np.ndarray) -> bool:
    """Whether what the patterns have in common outweighs their differences, judging by a sample of them."""
    rows = block[:: max(len(block) // 32, 1)]
    mean = rows.mean(axis=0)
    return bool(len(rows) * np.vdot(mean, mean) > 0.75 * np.vdot(rows, rows))


def _suits_single_precision(sample: np.ndarray, centre: bool) -> bool:
    """False for patterns with tied distances, which rounding would part, and for those with many close pairs."""
    rows = sample
    if centre:
        rows = (sample - sample.mean(axis=1, keepdims=True))[np.ptp(sample, axis=1) > 0]
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    products = rows @ rows.T
    squares = products.diagonal()
    distances = np.sort((squares + squares[:, None] - 2 * products)[np.triu_indices(len(rows), 1)])
    tied = (np.diff(distances) <= 1e-14 * squares.max(initial=0)).any()
    return not (tied or (not centre and len(_with_neighbours(products, CLOSE))))


def _with_neighbours(products: np.ndarray, cosine: float) -> np.ndarray:
    """The rows that have more than this cosine with some other row."""
    lengths = np.sqrt(products.diagonal())
    inverse = 1 / np.where(lengths > 0, lengths, np.inf)
    found = np.zeros(len(products), bool)
    for start in range(0, len(products), 64):
        stop = start + 64
        close = products[start:stop, :stop] * inverse[:stop] > cosine * lengths[start:stop, None]
        np.fill_diagonal(close[:, start:], False)
        if close.any():
            found[start:stop] |= close.any(axis=1)
            found[:stop] |= close.any(axis=0)
    return np.flatnonzero(found)


def _without_shared_pattern(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Write each row as a·m + r, with m the mean pattern, and leave only r in the block.

    Untrained and early layers answer every stimulus almost alike. Their distances, of 1e-6 or so, would drown in the
    rounding of the part that they share. Returns the u and v for which uvᵀ + vuᵀ completes the products of r.
    """
    shared = block.mean(axis=0).astype(np.float64)
    direction = (shared / np.linalg.norm(shared)).astype(np.float32)
    along = block @ direction
    for row in range(0, len(block), 32):
        block[row : row + 32] -= np.outer(along[row : row + 32], direction)
    length = np.square(direction, dtype=np.float64).sum()
    return along.astype(np.float64), block @ direction + along * length / 2


class Gram:
    """The (stimuli, stimuli) inner products of patterns, in double precision.

    With ``centre`` each pattern's mean over all units is removed, as for a correlation. Without it the products are
    good for differences between patterns only, since each unit's mean may have been removed.
    """

    def __init__(self, stimuli: int, centre: bool) -> None:
        self.centre = centre
        self.units = 0
        self.resolution = float(np.finfo(np.float64).eps)
        self._total: np.ndarray | None = None
        self._low = np.full(stimuli, np.inf)
        self._high = np.full(stimuli, -np.inf)
        self._means: list[np.ndarray] = []
        self._widths: list[int] = []
        self._shared: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, block: np.ndarray) -> None:
        """Take in more units, as finite values (stimuli, units)."""
        stimuli, width = block.shape
        single = block.dtype.kind == "f" and block.dtype.itemsize <= 4
        if single:
            self.resolution = float(np.finfo(np.float32).eps)
        if self.centre:
            self._low = np.minimum(self._low, block.min(axis=1))
            self._high = np.maximum(self._high, block.max(axis=1))
            self._means.append(block.mean(axis=1, dtype=np.float64))
            self._widths.append(width)
        self.units += width
        # Correlations of doubles stay double: the distances of nearly equal patterns need their last digits.
        large = stimuli**2 * width >= SINGLE_PRECISION_FROM and (single or not self.centre)
        with np.errstate(all="ignore"):  # what leaves the range of single precision is found, and done again
            if large and self._added_in_single_precision(block):
                return
        rows = block - self._means[-1][:, None] if self.centre else block.astype(np.float64, copy=False)
        if not self.centre and _mostly_shared(rows):
            rows = rows - rows.mean(axis=0)
        self._accumulate(rows @ rows.T)

    def _added_in_single_precision(self, block: np.ndarray) -> bool:
        """Multiply at twice the speed, and again in double precision the pairs whose distance loses its digits."""
        chosen = np.random.default_rng(0).permutation(len(block))[: min(SAMPLE, len(block) // 8 + 2)]
        sample = block[chosen].astype(np.float64)
        has_offset = not self.centre and _mostly_shared(sample)
        offset = sample.mean(axis=0) if has_offset else np.zeros(sample.shape[1])
        if not _suits_single_precision(sample - offset, self.centre):
            return False
        if self.centre:
            offset = self._means[-1][:, None]
        offset = offset.astype(np.promote_types(block.dtype, np.float32))
        if self.centre or offset.any():
            rows = np.subtract(block, offset, out=np.empty(block.shape, np.float32))
        else:
            rows = block.astype(np.float32, copy=False)
        shared = [_without_shared_pattern(rows)] if self.centre and _mostly_shared(rows) else []
        product = rows @ rows.T
        squares = product.diagonal()
        if not (squares < 1e30).all() or (rows if self.centre else block)[squares < 1e-25].any():
            return False
        self._shared += shared
        total = self._accumulate(product)
        near = _with_neighbours(product, TWINS if self.centre else CLOSE)
        if len(near):
            exact = rows[near].astype(np.float64) if self.centre else block[near] - offset.astype(np.float64)
            total[np.ix_(near, near)] += exact @ exact.T - product[np.ix_(near, near)]
        return True

    def _accumulate(self, product: np.ndarray) -> np.ndarray:
        if self._total is None:
            self._total = product.astype(np.float64, copy=False)
        else:
            self._total += product
        return self._total

    def constant(self) -> np.ndarray:
        """Which centred patterns have the same value in every unit, to within rounding."""
        size = np.maximum(np.abs(self._low), np.abs(self._high))
        return self._high - self._low <= 4 * self.resolution * size

    def finish(self) -> np.ndarray:
        """The products. The array is handed over, not copied, so call this once."""
        total = self._total
        assert total is not None
        left = [part for pair in self._shared for part in pair]
        right = [part for pair in self._shared for part in pair[::-1]]
        if len(self._means) > 1:
            # Each block was centred on its own mean; this is the spread between those means.
            overall = np.average(self._means, axis=0, weights=self._widths)
            between = [(mean - overall) * width**0.5 for mean, width in zip(self._means, self._widths, strict=True)]
            left, right = left + between, right + between
        if left:
            tall, wide = np.transpose(left), np.array(right)
            for row in range(0, len(total), 256):
                total[row : row + 256] += tall[row : row + 256] @ wide
        return total
