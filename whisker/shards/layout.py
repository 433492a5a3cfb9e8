"""What the axes of a dataset's signals mean."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sim.stored import as_tuples, data_digest
from sim.trace import SENSED_LINKS
from whisker.errors import InputError

if TYPE_CHECKING:
    from sim import Mechanics, WhiskerArray

ANGLES = 3
"""Of a follicle: protraction, elevation and roll."""

Values = TypeVar("Values")


@dataclass(frozen=True)
class SignalLayout:
    """The shape and meaning of one example, ``(sweep, time, whisker, link, force|moment, axis)``.

    Attributes
    ----------
    whiskers, rows, cols
        Each whisker's name and its cell in the grid, counted from 0.
    bases
        Each whisker's base point in the head frame, in mm.
    samples, rate
        Samples in a sweep, and how many of them make a second. If trials differ in length, ``samples`` is that of the
        shortest. Batches hold that much of each trial, so nothing is ever padded.
    longest
        If trials differ in length, the samples in the longest. Otherwise it is 0.
    heights
        For each sweep of an example, how far the object's path is raised, in mm.
    turns
        Examples in a group: the same object, size and path, turned about the vertical.
    frame
        The axes along which forces and moments are given: the ``head``'s, or each ``follicle``'s own.
    array, mechanics
        Names, for people.
    array_digest, mechanics_digest
        Hashes of their numbers, which tell apart two arrays or mechanics of one name.
    whole_grid
        For a trimmed array, the rows and columns that it had before.
    whisking
        Whether examples also hold the whiskers' contact flags and angles.
    """

    whiskers: tuple[str, ...]
    rows: tuple[int, ...]
    cols: tuple[int, ...]
    bases: tuple[tuple[float, ...], ...]
    samples: int = 110
    rate: float = 110.0
    heights: tuple[float, ...] = (0.0, -20.0, 20.0)
    turns: int = 4
    links: int = SENSED_LINKS
    frame: str = "head"
    array: str = ""
    mechanics: str = ""
    array_digest: str = ""
    mechanics_digest: str = ""
    whole_grid: tuple[int, ...] = ()
    whisking: bool = False
    longest: int = 0

    @classmethod
    def of(cls, array: WhiskerArray, mechanics: Mechanics | None = None, **fields: Any) -> SignalLayout:
        """The layout of signals from these whiskers. What ``fields`` leaves out is as in Zhuang et al. (2017)."""
        if mechanics is not None:
            fields |= {"mechanics": mechanics.name, "mechanics_digest": _digest(mechanics.to_dict())}
        geometry = {"whiskers": array.names, "rows": array.row.tolist(), "cols": array.col.tolist()}
        if array.untrimmed is not None:
            geometry["whole_grid"] = int(array.whole.row.max()) + 1, int(array.whole.col.max()) + 1
        identity = {"array": array.name, "array_digest": _digest(array.to_dict())}
        return cls.from_dict(geometry | identity | {"bases": array.base.round(6).tolist()} | fields)

    @property
    def sweeps(self) -> int:
        """Sweeps in an example."""
        return len(self.heights)

    @property
    def shape(self) -> tuple[int, int, int, int, int, int]:
        """``(sweep, time, whisker, link, force|moment, axis)``."""
        return (self.sweeps, self.samples, len(self.whiskers), self.links, 2, 3)

    @property
    def channels(self) -> int:
        """Values that one whisker gives in one sample."""
        return self.links * 6

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of the smallest grid that holds every whisker, trimmed or not."""
        rows, cols = self.whole_grid or (max(self.rows) + 1, max(self.cols) + 1)
        return rows, cols

    def grouped(self) -> SignalLayout:
        """The layout when a whole group is one example: every height of the first turn, then of the next."""
        return replace(self, heights=self.heights * self.turns, turns=1)

    def lasting(self, samples: int) -> SignalLayout:
        """The layout of examples that all have this many samples."""
        return self if (samples, 0) == (self.samples, self.longest) else replace(self, samples=samples, longest=0)

    def check(self, other: SignalLayout) -> None:
        """Refuse the ``other`` signals if a network for these cannot take them."""
        problem = self.mismatch(other)
        if problem:
            raise InputError(problem)

    def mismatch(self, other: SignalLayout) -> str | None:
        """Why a network for these signals cannot take the ``other`` ones, and the remedy. Any sweeps will do."""
        ours, theirs = self._meaning(), other._meaning()
        differing = [name for name in ours if ours[name][0] != theirs[name][0]]
        if not differing:
            return None
        if self.array != other.array and "the array" in differing:  # its whiskers and their mechanics follow from it
            differing = [name for name in differing if name not in ("the whiskers", "the mechanics")]
        differences = "; ".join(f"{name} {theirs[name][1]} instead of {ours[name][1]}" for name in differing)
        options = ", ".join(dict.fromkeys(ours[name][2] for name in differing))
        if {"the whiskers", "the array", "the mechanics"}.intersection(differing):
            options += "; array=stored array.path=RUN gives its very whiskers, whatever release made them"
        return (
            f"These signals do not suit the network: they have {differences}. Simulate them as its training set was "
            f"({options}), or train a network on signals like these."
        )

    def _meaning(self) -> dict[str, tuple[object, str, str]]:
        """All that a network depends on in its input: what to compare, how to say it, and the options that set it."""
        cells = tuple(zip(self.whiskers, self.rows, self.cols, strict=True))
        array = f"array={self.array}" if self.array in ("rat", "mouse") else "its array="
        array += " with the same side and whiskers"
        mechanics = f"{self.mechanics} [{self.mechanics_digest}]"
        return {
            "the whiskers": (cells, " ".join(self.whiskers), array),
            "the array": (self.array_digest, f"{self.array} [{self.array_digest}]", array),
            "the mechanics": (self.mechanics_digest, mechanics, "its mechanics="),
            "the frame": (self.frame, self.frame, f"protocol.frame={self.frame}"),
            "a rate of": (self.rate, f"{self.rate:g} Hz", f"protocol.rate={self.rate:g}"),
            "sweeps of": (self.samples, f"{self.samples} samples", f"protocol.duration={self.samples / self.rate:g}"),
            "sensors on": (self.links, f"{self.links} links", "the same release"),
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain lists, strings and numbers, which `from_dict` reads back exactly."""
        optional = "whole_grid", "whisking", "longest"
        data = {name: value for name, value in asdict(self).items() if value or name not in optional}
        return json.loads(json.dumps(data))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> SignalLayout:
        return cls(**{name: as_tuples(value) for name, value in data.items()})


def with_angles(signals: NDArray[np.float32], angles_deg: NDArray[np.float32]) -> NDArray[np.float32]:
    """Signals and their angles as one array, ``(..., whisker, value)``: each whisker's loads, then theta, phi and zeta.

    Parameters
    ----------
    signals, angles_deg
        ``(..., whisker, link, force|moment, axis)`` and ``(..., whisker, theta|phi|zeta)``.
    """
    return np.concatenate([signals.reshape(*signals.shape[:-3], -1), angles_deg], axis=-1)


def loads_and_angles(joined: Values) -> tuple[Values, Values]:
    """The signals and the angles that `with_angles` joined, from an array or a tensor."""
    loads: Any = joined[..., :-ANGLES]  # type: ignore[index]
    return loads.reshape(*loads.shape[:-1], -1, 2, 3), joined[..., -ANGLES:]  # type: ignore[index]


def _digest(data: dict[str, Any]) -> str:
    # Six digits, because the last bits of computed geometry differ from one processor to another.
    rounded = json.loads(json.dumps(data | {"name": ""}), parse_float=lambda text: f"{float(text) + 0.0:.5e}")
    return data_digest(rounded, 16)
