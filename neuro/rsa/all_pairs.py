"""Every pair among many RDMs, which together may be far larger than memory."""

import itertools
import math
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neuro.errors import InputError
from neuro.rsa.compare import FEWEST_PAIRS, check_same_size, condensed, known_method, scores, stimuli_of
from neuro.rsa.labelled import aligned
from neuro.rsa.moments import shared_moments
from neuro.rsa.ranks import centred_ranks, ordering

Stored = np.ndarray | Path


def compare_all(
    rdms: Iterable[Any], method: str = "spearman", *, memory_gb: float = 1.0, scratch: str | Path | None = None
) -> np.ndarray:
    """The similarity of every two among many RDMs, which together may be larger than memory.

    Parameters
    ----------
    rdms
        RDMs in any form that `compare_rdms` takes, or paths of ``.npy`` files. A generator is read one RDM at a time.
    method
        ``"pearson"``, ``"spearman"``, ``"kendall"`` or ``"cosine"``, as in `compare_rdms`.
    memory_gb
        How many gigabytes may be held beyond the RDM in hand. The rest waits on disk, at 4 bytes an entry. Files that
        hold an upper triangle as a vector are read where they lie.
    scratch
        The folder in which the temporary files are made. By default it is the system's.

    Returns
    -------
    numpy.ndarray
        (RDMs, RDMs), from −1 to 1, and NaN where a similarity is undefined.

    Examples
    --------
    >>> import neuro
    >>> neuro.compare_all([[1, 2, 3], [1, 3, 2], [3, 2, 1]])[0].round(2).tolist()
    [1.0, 0.5, -1.0]
    """
    method = known_method(method)
    quick = _few_small(rdms, method) if type(rdms) is np.ndarray else None
    if quick is not None:
        return quick
    with _Store(memory_gb * 1e9, scratch) as store:
        values: list[Stored] = []
        linear: list[Stored] = []
        means, gaps, pairs = [], [], 0
        for item in aligned(rdms):
            is_file = isinstance(item, str | os.PathLike)
            given = _open(Path(item)) if is_file else item
            vector = condensed(given)
            if not values:
                pairs = len(vector)
            check_same_size(pairs, len(vector))
            values.append(Path(item) if is_file and given.ndim == 1 else store.keep(vector))
            missing = np.isnan(vector)
            gaps.append(hash(np.packbits(missing).tobytes()))
            defined = vector[~missing] if missing.any() else vector
            means.append(defined.mean(dtype=np.float64) if method == "pearson" and len(defined) else 0.0)
            linear.append(store.keep(_ranks(defined, missing)) if method == "spearman" else values[-1])
        if not values:
            raise InputError("There are no RDMs to compare.")
        if pairs < FEWEST_PAIRS:
            return np.full((len(values),) * 2, np.nan)
        if method == "kendall":
            return _kendall(values, pairs, store.budget)
        out = _in_slices(linear, np.array(means)[:, None], pairs, method)
        if method == "spearman":
            # Ranks depend on which entries take part, so RDMs with different gaps are ranked again as a pair.
            for i, j in itertools.combinations(range(len(values)), 2):
                if gaps[i] != gaps[j]:
                    out[i, j] = out[j, i] = scores(_read(values[i])[None], _read(values[j])[None], method).item()
        return out


def _few_small(vectors: np.ndarray, method: str) -> np.ndarray | None:
    """The textbook formula for a small array (RDMs, pairs). None if anything needs more care."""
    if method not in ("pearson", "cosine") or vectors.ndim != 2 or vectors.dtype != np.float64:
        return None
    if vectors.size >= 2**18:
        return None
    size, pairs = float(np.vdot(vectors, vectors)), vectors.shape[1]
    if not math.isfinite(size) or stimuli_of(pairs) < 3 or not len(vectors):
        return None
    rows = vectors - vectors.sum(axis=1, keepdims=True) / pairs if method == "pearson" else vectors
    products = rows @ rows.T
    lengths = np.sqrt(products.diagonal())
    return products / (lengths * lengths[:, None]) if lengths.min() > 1e-9 * size**0.5 else None


class _Store:
    """Vectors held in memory up to a budget of bytes, and in a temporary folder beyond it."""

    def __init__(self, budget: float, scratch: str | Path | None) -> None:
        self.budget = budget
        self._scratch = scratch
        self._held = 0
        self._files = 0
        self._folder: tempfile.TemporaryDirectory | None = None

    def __enter__(self) -> "_Store":
        return self

    def __exit__(self, *error: object) -> None:
        if self._folder is not None:
            self._folder.cleanup()

    def keep(self, vector: np.ndarray) -> Stored:
        if self._held + vector.nbytes <= self.budget:
            self._held += vector.nbytes
            return vector.copy()  # a generator may fill the same array again
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="rdms-", dir=self._scratch)
        self._files += 1
        path = Path(self._folder.name, f"{self._files}.npy")
        np.save(path, vector.astype(np.float32, copy=False))
        return path


def _open(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a .npy array: {error}") from error


def _read(vector: Stored) -> np.ndarray:
    return condensed(_open(vector)) if isinstance(vector, Path) else vector


def _ranks(defined: np.ndarray, missing: np.ndarray) -> np.ndarray:
    if len(defined) == len(missing) > 0:
        return centred_ranks(defined)
    ranks = np.full(len(missing), np.nan)
    if len(defined):
        ranks[~missing] = centred_ranks(defined)
    return ranks


def _in_slices(vectors: Sequence[Stored], means: np.ndarray, pairs: int, method: str) -> np.ndarray:
    """Read the same slice of every vector at once, so that each is read one time in all."""
    on_disk = any(isinstance(vector, Path) for vector in vectors)
    width = max(2 ** (25 if on_disk else 18) // len(vectors), 1024)
    slab = np.empty((len(vectors), min(width, pairs)))
    total = None
    for start in range(0, pairs, width):
        part = slab[:, : min(width, pairs - start)]
        for row, vector, mean in zip(part, vectors, means, strict=True):
            whole = _open(vector) if isinstance(vector, Path) else vector
            np.subtract(whole[start : start + width], mean, out=row)
        moments = shared_moments(part)
        total = moments if total is None else total.plus(moments)
    assert total is not None
    out = total.cosine() if method == "cosine" else total.pearson(np.abs(means), np.abs(means).T)
    return np.where(total.count >= FEWEST_PAIRS, out, np.nan)


def _kendall(vectors: Sequence[Stored], pairs: int, budget: float) -> np.ndarray:
    """Tau has no sums to gather in slices, so take as many whole RDMs at a time as the budget holds."""
    size = max(int(budget // (64 * pairs)), 1)
    groups = [slice(start, start + size) for start in range(0, len(vectors), size)]
    out = np.empty((len(vectors),) * 2)
    for first, second in itertools.combinations_with_replacement(groups, 2):
        x, y = (np.array([_read(vector) for vector in vectors[group]]) for group in (first, second))
        if first == second and not np.isnan(x).any():
            from neuro.rsa.kendall import tau_a_within

            out[first, first] = tau_a_within(ordering(x))
        else:
            out[first, second] = scores(x, y, "kendall")[0]
            out[second, first] = out[first, second].T
    return out
