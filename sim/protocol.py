"""What every protocol has: a clock, a frame for its signals, and checks of its settings."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from sim.bout import FRAMES
from sim.engine import Engine
from sim.errors import InputError
from sim.stored import data_digest
from sim.whiskers.array import WhiskerArray
from sim.whiskers.mechanics import Mechanics

MAX_SAMPLES = 100_000


class Rig(NamedTuple):
    """The whiskers that a protocol runs on, and what simulates them."""

    array: WhiskerArray
    mechanics: Mechanics
    engine: Engine[Any]


@dataclass(frozen=True)
class Protocol:
    """A way to bring whiskers and objects together.

    Attributes
    ----------
    duration, rate
        Of a sweep or trial, in s and samples per second.
    frame
        The axes of the signals: the ``head``'s, or each ``follicle``'s own.
    """

    duration: float = 1.0
    rate: float = 110.0
    frame: str = field(default="head", kw_only=True)

    def __post_init__(self) -> None:
        for name in ("duration", "rate"):
            self._normalise(name, (), "a number")
        self._require("duration", self.duration > 0, "above 0, in s")
        self._require("rate", self.rate > 0, "above 0, in samples per second")
        samples = self.duration * self.rate
        if not 0.5 < samples <= MAX_SAMPLES + 0.5:
            raise InputError(
                f"The protocol's duration of {self.duration:g} s and rate of {self.rate:g} Hz make {samples:,.8g} "
                f"samples. A sweep or trial must have 1 to {MAX_SAMPLES:,} samples, so at this rate it can last "
                f"{1 / self.rate:.6g} to {MAX_SAMPLES / self.rate:.6g} s."
            )
        whole = self.samples / self.rate
        expected = f"a whole number of samples at a rate of {self.rate:g}, such as {whole:.6g}"
        self._require("duration", math.isclose(self.duration, whole, rel_tol=1e-5), expected)
        object.__setattr__(self, "duration", whole)
        self._require("frame", self.frame in FRAMES, " or ".join(FRAMES))

    def _normalise(self, name: str, shape: tuple[int, ...], expected: str) -> None:
        values = np.asarray(getattr(self, name))
        self._require(
            name, values.shape == shape and values.dtype.kind in "iuf" and np.isfinite(values).all(), expected
        )
        object.__setattr__(self, name, tuple(map(float, values)) if shape else float(values))

    def _require(self, name: str, good: Any, expected: str) -> None:
        if not good:
            raise InputError(f"The protocol's {name} is {getattr(self, name)!r}; it must be {expected}.")

    @classmethod
    def for_array(cls, array: WhiskerArray, **options: Any) -> Self:
        """The protocol with these options, checked against an array. An option of None takes its default."""
        return cls(**{name: value for name, value in options.items() if value is not None})

    @property
    def samples(self) -> int:
        return round(self.duration * self.rate)

    def to_dict(self) -> dict[str, Any]:
        """Its options and, under names that end in ``_sha256``, what was in the files that they name."""
        return asdict(self)


def seeded(*identity: str | int) -> np.random.Generator:
    """A generator that depends on these names and numbers alone, in any process."""
    return np.random.default_rng(int(data_digest(identity, 32), 16))
