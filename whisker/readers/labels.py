"""A label for each of many rows, such as the unit of each spike, without a Python object for each row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from neuro.rsa.labelled import as_label, in_order

_BLOCK = 2**16
_MOST_COUNTED = 2**22
"""Whole numbers up to this are told apart by counting, which is quicker than sorting."""


@dataclass(frozen=True, eq=False)
class Labels:
    """Row ``r`` has the label ``names[codes[r]]``. The names are distinct, and a missing label is empty."""

    codes: np.ndarray
    names: list[str]

    @classmethod
    def of(cls, values: Any) -> "Labels":
        """From an array or list of numbers or text."""
        values = np.ravel(values)
        if values.dtype == object:
            texts = [_single(each) for each in values]
            return cls.of_codes(np.arange(len(texts)), texts)
        if values.size and values.dtype.kind in "iuf" and values.min() >= 0 and values.max() < _MOST_COUNTED:
            whole = values.astype(np.intp, copy=False)
            if values.dtype.kind != "f" or (whole == values).all():
                present = np.bincount(whole) > 0
                places = np.cumsum(present, dtype=np.int32) - 1
                return cls(places[whole], [str(number) for number in np.flatnonzero(present)])
        distinct, codes = np.unique(values, return_inverse=True)
        return cls.of_codes(codes, distinct)

    @classmethod
    def of_codes(cls, codes: np.ndarray, values: Iterable[Any]) -> "Labels":
        """From codes into values that may spell one label in several ways, such as 10 and 10.0."""
        texts = ["" if text.casefold() == "nan" else text for text in map(as_label, values)]
        return cls(codes, texts).in_order(list(dict.fromkeys(texts)))

    def __len__(self) -> int:
        return len(self.codes)

    def tolist(self) -> list[str]:
        return [self.names[code] for code in self.codes.tolist()]

    def in_order(self, names: Sequence[str] | None = None) -> "Labels":
        """The same labels with codes that follow ``names``, or else their natural order."""
        names = list(in_order(self.names) if names is None else names)
        if names == self.names:
            return self
        places = {name: place for place, name in enumerate(names)}
        new_codes = np.array([places[name] for name in self.names], _narrowest(len(names)))
        codes = np.empty(len(self), new_codes.dtype)
        for block in self._blocks():
            new_codes.take(self.codes[block], out=codes[block], mode="wrap")
        return Labels(codes, names)

    def where(self, is_chosen: Iterable[bool]) -> np.ndarray:
        """A flag for each row, from a flag for each name."""
        return np.fromiter(is_chosen, bool, len(self.names))[self.codes]

    def joined(self, other: "Labels") -> "Labels":
        """The pairs of two labels, as ``first/second``. A pair with a missing part is missing."""
        width = len(other.names)
        pairs = Labels.of(self.codes.astype(np.int64) * width + other.codes)
        parts = [(self.names[int(pair) // width], other.names[int(pair) % width]) for pair in pairs.names]
        return Labels.of_codes(pairs.codes, ("/".join(part) if all(part) else "" for part in parts))

    @cached_property
    def a_row_of_each(self) -> np.ndarray:
        """For each of `names`, one row that has it, or -1."""
        rows = np.full(len(self.names), -1)
        for block in self._blocks():
            rows[self.codes[block]] = np.arange(block.start, block.stop)
            if (rows >= 0).all():
                break
        return rows

    def varies(self, other: "Labels") -> np.ndarray:
        """For each of `names`, whether its rows differ in another label."""
        usual, varies = other.codes[self.a_row_of_each], np.zeros(len(self.names), bool)
        for block in self._blocks():
            codes = self.codes[block]
            varies[codes[usual.take(codes) != other.codes[block]]] = True
        return varies

    def divided(self, values: np.ndarray, other: "Labels | None" = None) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """For each of `names`, the values of its rows in order, and the codes that those rows have in ``other``."""
        from scipy.sparse import csr_array  # slow to import

        # The values form a sparse matrix, with a column for each label and a row for each run of the other label.
        # SciPy lists that by columns with a counting sort, which is twice as quick as any of NumPy's.
        changes = np.arange(0) if other is None else np.flatnonzero(other.codes[1:] != other.codes[:-1]) + 1
        index_type = np.int32 if len(self) < 2**31 else np.int64
        edges: np.ndarray = np.concatenate([[0], changes, [len(self)]]).astype(index_type)
        values = values.astype(np.float64 if values.dtype.kind == "f" else values.dtype.newbyteorder("="), copy=False)
        parts = values, self.codes.astype(index_type, copy=False), edges
        matrix = csr_array(parts, shape=(len(edges) - 1, len(self.names))).tocsc()
        code_of_run = None if other is None else other.codes[edges[edges < len(self)]]
        return [
            (matrix.data[start:stop], None if code_of_run is None else code_of_run.take(matrix.indices[start:stop]))
            for start, stop in pairwise(matrix.indptr.tolist())
        ]

    def _blocks(self) -> list[slice]:
        """Work on millions of rows is several times quicker in blocks that fit in the processor's cache."""
        return [slice(start, min(start + _BLOCK, len(self))) for start in range(0, len(self), _BLOCK)]

    def without_case(self) -> "Labels":
        return Labels.of_codes(self.codes, [name.casefold() for name in self.names])


def _narrowest(labels: int) -> np.dtype:
    """The smallest type for so many labels' codes."""
    return np.min_scalar_type(labels)


def _single(item: Any) -> Any:
    """The value in a MATLAB cell."""
    if isinstance(item, np.ndarray) and item.size <= 1:
        return item.ravel()[0] if item.size else ""
    return "" if item is None else item
