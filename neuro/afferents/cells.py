"""The parameters of afferents, and the default cells of a follicle."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neuro.afferents import equations
from neuro.afferents.checks import checked_rate, finite_array
from neuro.errors import InputError
from sim.checks import number, whole_number

CELLS = 24
MOST_CELLS = 1000
"""In one follicle. A real one has some 100 to 200."""

SLOW_SHARE = {"mouse": 0.53, "rat": 0.75}
"""The measured share of slowly adapting cells (Kwegyir-Afful et al. 2008; Lichtenstein et al. 1990)."""

# Tuned, not measured: see docs/results/recordings.md. Each pair is the range that the cells of a class cover. A width
# is given as a multiple of the cell's threshold.
SLOW = {"threshold": (0.021, 9.4), "directionality": (0.33, 0.8), "elastic_hz": (34.0, 680.0)}
RAPID = {"threshold": (0.009, 11.0), "directionality": (0.29, 1.0), "viscous_spikes": (0.9, 5.9)}
SLOW_FIXED = {"viscous_spikes": 0.47, "relaxation_ms": 24.0, "baseline_hz": 0.0, "width": 2.0}
RAPID_FIXED = {"elastic_hz": 0.0, "relaxation_ms": 3.0, "baseline_hz": -5.0, "width": 1.5}

_BOUNDS = {"directionality": (0, 1), "limit": (0, 1), "elastic_hz": (0, math.inf), "viscous_spikes": (0, math.inf)}
_AT_ONCE = 2**16
"""How many rates are worked on together, so that they stay in the processor's cache."""


@dataclass(frozen=True, eq=False, repr=False)
class AfferentCells:
    """The parameters of some afferents. Each is one number for all of them, or a list with a number for each.

    A cell's strain is a sigmoid of the whisker's bending in its direction. Its rate is the sum of a baseline, an
    elastic part that follows the strain, and a viscous part that follows the strain's changes, held between 0 and 1000
    spikes/s. This extends the model of Severson et al. (2017); docs/methods/encoding.md has the equations.

    Parameters
    ----------
    direction_deg
        The bending that the cell prefers: 0 is towards the whisker's convex side, and 90 across its plane.
    directionality
        From 0, for the same answer in all directions, to 1. Below 0.5 the opposite direction excites the cell too.
    threshold, width
        The strain is ``tanh((bending - threshold) / width)``. Both are in the unit of the bending.
    limit
        The strain beyond which the elastic part grows no more, up to 1.
    elastic_hz
        Spikes/s for a strain of 1 that is held. It is 0 in a rapidly adapting cell.
    viscous_spikes
        Spikes in all, for a rise in strain of 1.
    relaxation_ms
        The time constant with which those spikes die away.
    baseline_hz
        Added to the rate. Below 0, it is a threshold.

    Examples
    --------
    A slowly and a rapidly adapting cell, under a bending that begins after 0.1 s and is held:

    >>> from neuro.afferents import AfferentCells
    >>> cells = AfferentCells(elastic_hz=[100, 0], viscous_spikes=1, relaxation_ms=[30, 3])
    >>> rates = cells.rates([0.0] * 100 + [3.0] * 400, rate=1000)
    >>> rates[[99, 100, 499]].round().tolist()
    [[0.0, 0.0], [153.0, 489.0], [96.0, 0.0]]
    """

    direction_deg: Any = 0.0
    directionality: Any = 1.0
    threshold: Any = 1.0
    width: Any = 1.0
    limit: Any = 1.0
    elastic_hz: Any = 100.0
    viscous_spikes: Any = 1.0
    relaxation_ms: Any = 10.0
    baseline_hz: Any = 0.0

    def __post_init__(self) -> None:
        given = {each.name: np.atleast_1d(finite_array(getattr(self, each.name), each.name)) for each in fields(self)}
        count = max(map(len, given.values()))
        for name, values in given.items():
            if values.shape not in ((1,), (count,)):
                raise InputError(
                    f"{name} has the shape {values.shape}. Give one number, or one for each of {count} cells."
                )
            if name in ("width", "relaxation_ms") and values.min() <= 0:
                raise InputError(f"{name}={values.min():g} must be above 0.")
            if name in _BOUNDS:
                for extreme in (values.min(), values.max()):
                    number(name, float(extreme), *_BOUNDS[name])
            object.__setattr__(self, name, np.broadcast_to(values.astype(np.float64), (count,)))

    def __len__(self) -> int:
        return len(self.width)

    def __repr__(self) -> str:
        slow = int(self.is_slow.sum())
        return f"<AfferentCells: {slow} slowly and {len(self) - slow} rapidly adapting>"

    @property
    def is_slow(self) -> np.ndarray:
        """``(cell,)``: whether each is slowly adapting, so that it goes on answering a bending that is held."""
        return self.elastic_hz * self.limit > 0

    def to_dict(self) -> dict[str, np.ndarray]:
        """Each parameter by name, ``(cell,)``, as `pandas.DataFrame` takes them."""
        return {each.name: getattr(self, each.name).copy() for each in fields(self)}

    def at_rate(self, rate: float) -> equations.Coefficients:
        """The equations' coefficients for so many samples per second, in single precision."""
        exact = equations.coefficients(self, checked_rate(rate), np)
        return equations.Coefficients(*(np.array(each, np.float32) for each in exact))

    def rates(self, bending: ArrayLike, rate: float) -> np.ndarray:
        """The cells' rates for the bending of one whisker. They start adapted to its first sample.

        Parameters
        ----------
        bending
            ``(time,)`` along the direction 0, or ``(time, 2)`` along 0 and 90 degrees, in the unit of the thresholds.
            It is zero at rest. A tracked moment or change of curvature will do.
        rate
            Samples per second.

        Returns
        -------
        ``(time, cell)`` in spikes/s: the mean over each sample.
        """
        bending = finite_array(bending, "bending")
        if bending.shape[1:] not in ((), (1,), (2,)) or not bending.ndim:
            raise InputError(f"bending has the shape {bending.shape}, but must be (time,) or (time, 2).")
        both = np.zeros((len(bending), 2), np.float32)
        both[:, : math.prod(bending.shape[1:])] = bending[:, None] if bending.ndim == 1 else bending
        return respond_in_blocks(both, self.at_rate(rate))[0]


def respond_in_blocks(
    bending: np.ndarray, cells: equations.Coefficients, adapted: Any = None
) -> tuple[np.ndarray, Any]:
    """`equations.respond` for NumPy arrays of any length, with little more memory than the rates take."""
    rates = np.empty((*bending.shape[:-1], len(cells.left)), np.float32)
    samples = max(_AT_ONCE // max(math.prod(rates.shape[1:]), 1), 1)
    for start in range(0, len(rates), samples):
        block = slice(start, start + samples)
        rates[block], adapted = equations.respond(bending[block], cells, np, adapted)
    return rates, adapted


def default_cells(count: int = CELLS, slow_share: float = SLOW_SHARE["mouse"]) -> AfferentCells:
    """The cells of one follicle, for a bending in degrees. The slowly adapting ones come first.

    Their parameters are tuned to published rates and direction ratios, and are not measured. Nothing is drawn at
    random: in each class the directions are evenly spaced, and the other parameters cover their ranges evenly.

    Parameters
    ----------
    count
        How many cells.
    slow_share
        The share of them that is slowly adapting: 0.53 in the mouse and 0.75 in the rat.

    Returns
    -------
    The `AfferentCells`.

    Examples
    --------
    >>> from neuro.afferents import default_cells
    >>> default_cells(24, slow_share=0.75)
    <AfferentCells: 18 slowly and 6 rapidly adapting>
    """
    count = whole_number("cells", count, 1, MOST_CELLS)
    slow = round(count * number("slow_share", slow_share, 0, 1))
    classes = _one_class(slow, SLOW, SLOW_FIXED), _one_class(count - slow, RAPID, RAPID_FIXED)
    return AfferentCells(**{name: np.concatenate([each[name] for each in classes]) for name in classes[0]})


def _one_class(count: int, ranges: dict[str, tuple[float, float]], fixed: dict[str, float]) -> dict[str, np.ndarray]:
    values = {name: np.full(count, value) for name, value in fixed.items()}
    values["direction_deg"] = np.linspace(0, 360, count, endpoint=False)
    # Multiples of an irrational number put each range in another order, so that no two parameters go together.
    steps = (math.sqrt(5) - 1) / 2, math.sqrt(2), math.sqrt(3)
    for (name, (low, high)), step in zip(ranges.items(), steps, strict=True):
        ranks = np.argsort(np.argsort((0.5 + step * np.arange(count)) % 1))
        values[name] = low * (high / low) ** ((ranks + 0.5) / max(count, 1))
    values["width"] *= values["threshold"]
    return values
