"""The ways in which a sensor or a body can be imperfect, and the outputs of networks under each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from whisker.analysis.responses import BATCH
from whisker.shards.manifest import Manifest
from whisker.shards.reader import Example

if TYPE_CHECKING:
    from whisker.analysis.imperfect_sensing import ImperfectSensing


@dataclass(frozen=True)
class Imperfection:
    """One thing that is varied while all else stays as it was.

    Attributes
    ----------
    name
        Its option, in ``sensor=noisy`` or in ``variation``.
    noun, title
        What a sentence and an axis call it.
    wording
        Describes one level, which takes the place of the braces.
    most
        The highest level that it can have.
    """

    name: str
    is_of_sensor: bool
    noun: str
    title: str
    wording: str
    most: float

    def at(self, level: float) -> str:
        return self.wording.format(f"{100 * level:g}%" if self.is_of_sensor else f"{level:g}")


IMPERFECTIONS = (
    Imperfection("noise", True, "relative noise", "Relative noise (%)", "{} relative noise", 1),
    Imperfection("floor", True, "noise floor", "Noise floor\n(% of the median load)", "a noise floor of {}", 100),
    Imperfection("lost", True, "lost whiskers", "Whiskers lost (%)", "{} of the whiskers lost", 1),
    Imperfection("friction", False, "friction", "Friction", "a friction of {}", 2),
    Imperfection(
        "stiffness",
        False,
        "stiffness",
        "Spread of stiffness\n(s.d. of its log)",
        "a spread of {} in stiffness",
        1,
    ),
    Imperfection(
        "shape", False, "whisker shape", "Spread of shape\n(1 is as among mice)", "a spread of {} in whisker shape", 2
    ),
    Imperfection(
        "angles",
        False,
        "whisker angles",
        "Spread of angles\n(1 is as among mice)",
        "a spread of {} in whisker angles",
        2,
    ),
)


def body_levels(manifest: Manifest, name: str) -> tuple[float, float] | None:
    """The lowest and highest level of a body's imperfection in a dataset; None if the dataset does not record it."""
    level = manifest.recipe.get("variation", {}).get(name)
    if level is None:
        level = manifest.recipe.get("simulator", {}).get("friction") if name == "friction" else 0.0
    return None if level is None else (float(np.min(level)), float(np.max(level)))


class Outputs(NamedTuple):
    """What networks gave for the chosen examples in one condition.

    Attributes
    ----------
    values
        For each network, ``(example, unit)``. A row is NaN if the network refused that example.
    shown
        ``(example,)``: False for one that could not be simulated.
    """

    values: list[np.ndarray]
    shown: np.ndarray


def outputs_for(networks: Sequence[ImperfectSensing], examples: Iterable[Example], numbers: np.ndarray) -> Outputs:
    """Show every network the examples, a batch at a time, so that each is read or simulated once and none is kept.

    ``numbers`` are those of all the chosen examples in their split, in rising order.
    """
    values = [np.full((len(numbers), network.units), np.nan) for network in networks]
    shown = np.zeros(len(numbers), bool)
    for batch in _batches(iter(examples)):
        rows = np.searchsorted(numbers, [example.index for example in batch])
        signals = np.stack([example.signals for example in batch])
        angles = [example.angles_deg for example in batch if example.angles_deg is not None]
        angles_deg = np.stack(angles) if angles else None
        shown[rows] = True
        for network, own in zip(networks, values, strict=True):
            own[rows] = network(signals, angles_deg)
    return Outputs(values, shown)


def _batches(examples: Iterator[Example]) -> Iterator[list[Example]]:
    for first in examples:
        yield [first, *islice(examples, BATCH - 1)]
