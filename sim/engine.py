"""What every engine takes and gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from sim.checks import number, whole_number
from sim.errors import InputError
from sim.motion import Motion
from sim.objects.mesh import Mesh
from sim.whiskers.array import Floats
from sim.whiskers.mechanics import Mechanics

SENSED_LINKS = 3
"""Signals are read at the joints of this many links, from the base."""

MAX_REFINE = 4096
MAX_STEPS = 10**8

Body = TypeVar("Body")


@dataclass(frozen=True, eq=False)
class Trace:
    """What happened in one simulation. Everything is in the head frame.

    Attributes
    ----------
    signals
        ``(time, whisker, link, force|moment, axis)`` in mN and mN·mm: the load that the whisker beyond puts on the
        joint at each link's proximal end, averaged over each sample's interval.
    touching
        ``(time, whisker)``: did the object push on the whisker during the sample?
    nodes
        ``(time, whisker, node, 3)`` joints and tips at the end of each sample, in mm; NaN past a whisker's tip. Only
        with ``shapes=True``.
    contacts
        ``(time, whisker, 3)`` where the object pushed hardest at the end of each sample, in mm; NaN if it did not. Only
        with ``shapes=True``.
    """

    signals: NDArray[np.float32]
    touching: NDArray[np.bool_]
    nodes: Floats | None = None
    contacts: Floats | None = None

    @classmethod
    def blank(cls, mechanics: Mechanics, samples: int, shapes: bool) -> Trace:
        """A trace for an engine to fill in."""
        size = (samples, len(mechanics))
        nodes = max(map(len, mechanics.chains)) + 1
        return cls(
            np.zeros((*size, SENSED_LINKS, 2, 3), np.float32),
            np.zeros(size, np.bool_),
            np.full((*size, nodes, 3), np.nan) if shapes else None,
            np.full((*size, 3), np.nan) if shapes else None,
        )


@dataclass(frozen=True)
class Engine(ABC, Generic[Body]):
    """A way to compute whisker loads. It keeps nothing from one run to the next that could change a result.

    Attributes
    ----------
    refine
        Take steps this many times finer than the engine's default.
    friction
        Coulomb coefficient between whisker and object.
    """

    refine: int = 1
    friction: float = 0.25

    def __post_init__(self) -> None:
        whole_number("refine", self.refine, 1, MAX_REFINE)
        number("friction", self.friction, 0, 2)

    @abstractmethod
    def prepare(self, mesh: Mesh) -> Body:
        """The mesh in the form that `run` takes. One body serves every pose and scale."""

    @abstractmethod
    def run(self, body: Body, mechanics: Mechanics, motion: Motion, samples: int, shapes: bool = False) -> Trace:
        """Simulate a motion, cut into equal samples.

        Raises
        ------
        OverlapError
            If the object starts through a whisker or runs into a follicle.
        SimulationError
            If a step cannot be solved.
        """


def check_run(mechanics: Mechanics, motion: Motion, samples: int, steps_per_sample: int) -> None:
    """Refuse a run whose parts do not fit together, or that would never end."""
    if samples < 1:
        raise InputError(f"A simulation needs at least one sample, not {samples}: raise the duration or the rate.")
    if samples * steps_per_sample > MAX_STEPS:
        raise InputError(f"This simulation takes over {MAX_STEPS:,} steps. Durations are in s and speeds in mm/s.")
    if motion.follicle_poses is not None and motion.follicle_poses.shape[1] != len(mechanics):
        raise InputError(f"The motion moves {motion.follicle_poses.shape[1]} follicles, not {len(mechanics)}.")
