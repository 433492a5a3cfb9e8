"""The whiskers of Zhuang et al. (2017): uniform links whose springs soften linearly from the base.

Their parameters are in the authors' units: mm, the mass of one link, and a clock that runs 11 times slower than the
paper's seconds. Their code also joined every pair of links by a spring; those are left out.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from sim.errors import InputError
from sim.tables import read_table
from sim.whiskers.array import WhiskerArray
from sim.whiskers.mechanics import LINK_LENGTH, Chain, Mechanics, link_count, measured_mechanics

CLOCK = 11.0
WIDTH, THICKNESS = 1.06, 0.60
"""Of a link, in mm."""

RAT_FIT = Path(__file__).with_name("paper_fit.csv")


@dataclass(frozen=True)
class PaperParameters:
    """One whisker's springs and damping, in the authors' units.

    Attributes
    ----------
    tip_stiffness, stiffness_slope
        Joint j of n has the stiffness ``tip_stiffness + stiffness_slope * (n - 1 - j)``.
    base_stiffness
        Takes the place of ``tip_stiffness`` at the follicle.
    linear_damping, angular_damping
        The share of its velocity, and of its spin, that a link loses in one unit of time.
    """

    tip_stiffness: float
    stiffness_slope: float
    base_stiffness: float
    linear_damping: float
    angular_damping: float


PARAMETERS = tuple(field.name for field in fields(PaperParameters))


def paper_chain(array: WhiskerArray, whisker: int, parameters: PaperParameters) -> Chain:
    """One whisker in the authors' units. Its links are whole, so it overshoots the real tip by up to one."""
    if not (0 <= parameters.linear_damping < 1 and 0 <= parameters.angular_damping < 1):
        raise InputError(f"The damping of whisker {array.names[whisker]} must be at least 0 and below 1.")
    n = link_count(array.length[whisker])
    stiffness = parameters.stiffness_slope * np.arange(n)[::-1].astype(float)
    stiffness[0] += parameters.base_stiffness
    stiffness[1:] += parameters.tip_stiffness
    arcs = np.full(n, LINK_LENGTH)
    for _ in range(3):  # it is the chords that are equal
        nodes = array.centreline(whisker, np.cumsum([0, *arcs]))
        arcs *= LINK_LENGTH / np.linalg.norm(np.diff(nodes, axis=0), axis=1)
    section = WIDTH**2 + THICKNESS**2
    return Chain(
        nodes=nodes,
        radius=np.full(n, math.sqrt(WIDTH * THICKNESS / math.pi)),  # a round link of the box's cross-section
        mass=np.ones(n),
        centre=np.full(n, 0.5),
        inertia=np.full(n, (LINK_LENGTH**2 + section / 2) / 12),
        axial_inertia=np.full(n, section / 12),
        stiffness=stiffness,
        damping=np.zeros(n),
        linear_drag=-math.log1p(-parameters.linear_damping),
        angular_drag=-math.log1p(-parameters.angular_damping),
    )


def fitted_mechanics(array: WhiskerArray, fit: Mapping[str, PaperParameters], name: str = "paper") -> Mechanics:
    """Fitted whiskers in physical units: times are divided by 11, and a link has the array's mean measured mass."""
    measured = measured_mechanics(array.whole, link_length=LINK_LENGTH)
    mass = float(np.concatenate([chain.mass for chain in measured.chains]).mean())
    chains = (paper_chain(array, w, fit[whisker]) for w, whisker in enumerate(array.names))
    physical = tuple(
        replace(
            chain,
            mass=chain.mass * mass,
            inertia=chain.inertia * mass,
            axial_inertia=chain.axial_inertia * mass,
            stiffness=chain.stiffness * mass * CLOCK**2,
            linear_drag=chain.linear_drag * CLOCK,
            angular_drag=chain.angular_drag * CLOCK,
        )
        for chain in chains
    )
    return Mechanics(name, array.names, physical)


def paper_mechanics(array: WhiskerArray) -> Mechanics:
    """The paper's kind of whisker, with the fit to the rat's array that comes with this package.

    Parameters
    ----------
    array
        The rat's whiskers, on either side or both, and trimmed or not.

    Returns
    -------
    The `Mechanics` of Zhuang et al. (2017), which are far softer than real whiskers.

    Notes
    -----
    Each link measures 2.08 × 1.06 × 0.60 mm, has the mean measured mass, and collides as a capsule of radius 0.45 mm.
    The fit is that of ``whisker-simulate task=calibrate`` with its default options.

    Examples
    --------
    >>> import sim
    >>> len(sim.paper_mechanics(sim.rat_array()).chains)
    31
    """
    table = read_table(RAT_FIT, ("name", "links", *PARAMETERS))
    links, fit = {}, {}
    rows = zip(*map(table.numbers, PARAMETERS), strict=True)
    for name, count, row in zip(table.text("name"), table.integers("links"), rows, strict=True):
        for side in ("", "R", "L"):  # an array of both sides puts a letter before each name
            links[side + name] = count
            fit[side + name] = PaperParameters(*row)
    for name, length in zip(array.names, array.length, strict=True):
        if links.get(name) != link_count(length):
            raise InputError(
                f"mechanics=paper was fitted to the rat's whiskers, and none of them is a {name} of {length:.1f} mm. "
                "Fit this array with task=calibrate, or use mechanics=measured."
            )
    return fitted_mechanics(array, fit)
