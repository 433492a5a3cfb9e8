"""RDMs that know their stimuli, so that they are aligned by label and never by position.

Two pandas DataFrames are aligned by label too. Beside a plain array, or with repeated labels, a frame is taken by
position.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuro.arrays import float_array, refuse_masked
from neuro.errors import InputError, some


def as_label(value: Any) -> str:
    """A label as text. 10, 10.0, "10" and "10.0" are one label, whichever way a file stored it."""
    text = (value.decode() if isinstance(value, bytes) else str(value)).strip()
    text = unicodedata.normalize("NFC", text)  # macOS writes the accents of file names apart from their letters
    return text.partition(".")[0] if "." in text and re.fullmatch(r"-?\d+\.0+", text) else text


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """The distinct labels, with 2 before 10."""

    def key(label: str) -> tuple:
        return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", label))], label

    return tuple(sorted(set(labels), key=key))


@dataclass(frozen=True, eq=False)
class LabelledRDM:
    """An RDM that knows its stimuli, so that it is aligned with others by label. ``rdm[a, b]`` is one distance.

    Attributes
    ----------
    matrix
        The distances (stimuli, stimuli), in the unit of their metric. Those that are undefined or masked are NaN.
    labels
        A different label for each stimulus. They are kept as text, so 10, 10.0 and "10" are one label.

    Examples
    --------
    >>> import neuro
    >>> rdm = neuro.LabelledRDM([[0, 1, 4], [1, 0, 2], [4, 2, 0]], ["pole", "wall", "air"])
    >>> rdm["pole", "air"]
    4.0
    >>> rdm.on(["air", "wall"]).tolist()
    [[0.0, 2.0], [2.0, 0.0]]
    """

    matrix: np.ndarray
    labels: tuple[str, ...]

    def __post_init__(self) -> None:
        refuse_masked(self.labels, "labels")
        object.__setattr__(self, "matrix", float_array(self.matrix))
        object.__setattr__(self, "labels", tuple(as_label(label) for label in self.labels))
        if self.matrix.shape != (len(self.labels),) * 2:
            raise InputError(f"An RDM of shape {self.matrix.shape} does not fit {len(self.labels)} labels.")
        repeated = [label for label, count in Counter(self.labels).items() if count > 1]
        if repeated:
            raise InputError(f"An RDM needs one row for each stimulus, but has several for {some(repeated)}.")

    def __getitem__(self, pair: tuple[Any, Any]) -> float:
        first, second = (as_label(label) for label in pair)
        unknown = {first, second} - set(self.labels)
        if unknown:
            raise InputError(f"This RDM has no stimulus {some(sorted(unknown))}. It has {some(self.labels)}.")
        return float(self.matrix[self.labels.index(first), self.labels.index(second)])

    def on(self, labels: Sequence[Any]) -> np.ndarray:
        """The matrix in the order of the given labels, with NaN for those that this RDM lacks."""
        refuse_masked(labels, "labels")
        place = {label: row for row, label in enumerate(self.labels)}
        rows = np.array([place.get(as_label(label), -1) for label in labels], dtype=int)
        matrix = self.matrix[np.ix_(rows, rows)]
        matrix[rows < 0] = matrix[:, rows < 0] = np.nan
        return matrix


def aligned(rdms: Iterable[Any]) -> Iterable[Any]:
    """Yield the RDMs, with labelled ones as matrices in the order of the first such. Labels that differ are an error.

    A DataFrame is labelled. Unlike a `LabelledRDM`, it may also stand beside plain arrays.
    """
    labels: tuple[str, ...] = ()
    kinds = set()
    for number, given in enumerate(rdms, 1):
        item = _from_frame(given) if hasattr(given, "columns") and hasattr(given, "index") else given
        if item is given:
            kinds.add(isinstance(item, LabelledRDM))
        if len(kinds) > 1:
            raise InputError("Some RDMs have labels and some do not, so they cannot be aligned. Label all or none.")
        if isinstance(item, LabelledRDM):
            labels = labels or item.labels
            first, other = set(labels), set(item.labels)
            if first != other:
                raise InputError(
                    f"The RDMs have different stimuli. Only in the first: {some(in_order(first - other)) or 'none'}. "
                    f"Only in number {number}: {some(in_order(other - first)) or 'none'}. "
                    "Compare rdm.on(labels) to use the stimuli that they share."
                )
            item = item.on(labels)
        yield item


def _from_frame(frame: Any) -> Any:
    """A square frame under the names of its rows, its columns or both. Names that repeat can align nothing."""
    rows, columns = ([as_label(name) for name in axis] for axis in (frame.index, frame.columns))
    numbers = [str(number) for number in range(len(rows))]
    if len(rows) != len(columns) or min(len(set(rows)), len(set(columns))) < len(rows):
        return frame
    if set(rows) == set(columns):
        place = {name: number for number, name in enumerate(columns)}
        return LabelledRDM(np.asarray(frame)[:, [place[name] for name in rows]], tuple(rows))
    if numbers not in (rows, columns):
        raise InputError(f"An RDM has the rows {some(rows)}, but the columns {some(columns)}.")
    return LabelledRDM(np.asarray(frame), tuple(columns if rows == numbers else rows))
