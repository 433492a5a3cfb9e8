"""A kind of claim, and how often it is made when it is false and when it is true."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

LEVEL = 0.05
SEEDS = 200
SEEDS_WITH_FITS = 30


class Rate(NamedTuple):
    """In how many of the seeds a claim was made."""

    made: int
    seeds: int

    @property
    def interval(self) -> tuple[float, float]:
        """The exact 95% binomial interval of Clopper and Pearson."""
        low, high = binomtest(self.made, self.seeds).proportion_ci()
        return low, high

    @property
    def above_level(self) -> bool:
        """Whether the whole interval lies above the level."""
        return self.interval[0] > LEVEL

    @property
    def percentages(self) -> list[str]:
        """The rate and the ends of its interval, as the table writes them."""
        return [f"{100 * share:.1f}" for share in (self.made / self.seeds, *self.interval)]


@dataclass(frozen=True)
class Claim:
    """One row of the table.

    Attributes
    ----------
    name
        ``topic/row``, by which the command selects it. The name also fixes the row's random numbers.
    says
        The claim, in the words of a user.
    data
        What is awkward about the data in which it is false.
    is_made
        ``is_made(rng, planted)`` simulates one study, analyses it as the product does, and says whether the claim was
        made at `LEVEL`. The claim is true of the simulation only if ``planted``.
    needs_fit
        Whether each study trains a network, so that fewer seeds are affordable.
    """

    name: str
    says: str
    data: str
    is_made: Callable[[np.random.Generator, bool], bool]
    needs_fit: bool = False

    @property
    def seeds(self) -> int:
        """How many studies the table simulates."""
        return SEEDS_WITH_FITS if self.needs_fit else SEEDS

    def generators(self, planted: bool, seeds: int | None = None, fresh: bool = False) -> list[np.random.Generator]:
        """The random numbers of each study. ``fresh`` takes a second fixed set of seeds."""
        row = zlib.crc32(self.name.encode())
        return [np.random.default_rng([row, planted, fresh, seed]) for seed in range(seeds or self.seeds)]

    def rate(self, planted: bool, seeds: int | None = None, fresh: bool = False) -> Rate:
        """The false-positive rate or, if ``planted``, the power."""
        made = [bool(self.is_made(rng, planted)) for rng in self.generators(planted, seeds, fresh)]
        return Rate(sum(made), len(made))
