"""Which examples make each batch. The answer is arithmetic, so no process needs to ask another."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whisker.checks import whole_number
from whisker.errors import InputError


@dataclass(frozen=True)
class BatchPlan:
    """One rank's share of one epoch. The global batches are the same whatever the number of ranks.

    Attributes
    ----------
    examples
        How many the split has.
    batch_size
        Of a global batch, over all ranks.
    shuffle
        For training: a new order each epoch, and only whole batches, so that every rank takes the same steps. The few
        examples left over differ from epoch to epoch. Otherwise every example comes exactly once, in order; ranks may
        then differ by a batch, and a rank may get none.
    skip
        Batches of this epoch that were taken before an interruption.
    run_length
        Shuffle runs of this many neighbouring examples, which storage can fetch together. 1 is a full shuffle.
    """

    examples: int
    batch_size: int
    shuffle: bool = False
    seed: int = 0
    epoch: int = 0
    rank: int = 0
    world_size: int = 1
    skip: int = 0
    run_length: int = 1

    def __post_init__(self) -> None:
        for name, least in {"batch_size": 1, "world_size": 1, "run_length": 1, "rank": 0, "skip": 0}.items():
            whole_number(name, getattr(self, name), least)
        if self.rank >= self.world_size:
            raise InputError(f"There is no rank {self.rank} among {self.world_size} devices.")
        if self.shuffle and self.batch_size % self.world_size:
            raise InputError(
                f"A batch of {self.batch_size} cannot be shared equally among {self.world_size} devices. Batch size "
                f"is global: make it a multiple, such as {self.batch_size + -self.batch_size % self.world_size}."
            )
        if self.shuffle and self.examples < self.batch_size:
            raise InputError(
                f"There are {self.examples} training examples, too few for a batch of {self.batch_size}. "
                "Lower the batch size, or simulate more groups."
            )

    @property
    def per_epoch(self) -> int:
        """This rank's batches in a whole epoch."""
        if self.shuffle:
            return self.examples // self.batch_size
        return len(range(self.rank * self._share, self.examples, self._share * self.world_size))

    @property
    def _share(self) -> int:
        return math.ceil(self.batch_size / self.world_size)

    def __len__(self) -> int:
        return max(self.per_epoch - self.skip, 0)

    def __iter__(self) -> Iterator[NDArray[np.int64]]:
        order = self._order()
        for batch in range(self.skip, self.per_epoch):
            start = (batch * self.world_size + self.rank) * self._share
            yield order[start : start + self._share].astype(np.int64)

    def _order(self) -> NDArray[np.int32]:
        if not self.shuffle:
            return np.arange(self.examples, dtype=np.int32)
        rng = np.random.default_rng([self.seed, self.epoch])
        starts = np.arange(-rng.integers(self.run_length), self.examples, self.run_length, dtype=np.int32)
        rng.shuffle(starts)
        order = np.add.outer(starts, np.arange(self.run_length, dtype=np.int32)).ravel()
        return order[(order >= 0) & (order < self.examples)]
