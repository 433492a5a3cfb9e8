"""Calibration to what a lab can measure by plucking its whiskers: the frequency and damping of the first mode."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sim.rod.pushing import Push, push_and_release
from sim.tables import Ignore, read_table
from sim.whiskers.array import Floats, WhiskerArray
from sim.whiskers.mechanics import Chain, Mechanics

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ringing:
    """The frequency in Hz at which a plucked whisker rings, and its damping ratio (NaN if it was not measured)."""

    frequency: float
    damping_ratio: float


def read_ringing(path: str | Path, array: WhiskerArray, ignore: Ignore = ()) -> dict[str, Ringing]:
    """Measurements of some of an array's whiskers, from a table of name, frequency_hz and optionally damping_ratio."""
    table = read_table(path, ("name", "frequency_hz"), ("damping_ratio",), ignore=ignore, option="task.ignore")
    table.refuse_unused(advice="The only optional column is damping_ratio.")
    if "damping_ratio" not in table:
        log.warning("%s has no column named damping_ratio, so only the frequencies are fitted.", path)
    found: dict[str, Ringing] = {}
    rows = zip(table.text("name"), table.numbers("frequency_hz"), table.numbers("damping_ratio", math.nan), strict=True)
    for row, (written, frequency, ratio) in enumerate(rows):
        names = [array.names[whisker] for whisker in array.find(written)]
        if not names:
            raise table.error(row, "name", array.lacks(written))
        if found.keys() & names:
            raise table.error(row, "name", "it was listed before, and each whisker needs one row")
        if not 1 <= frequency <= 1e5:
            raise table.error(row, "frequency_hz", "it must be from 1 to 100,000 Hz")
        if ratio < 0 or ratio >= 1:
            raise table.error(row, "damping_ratio", "it must be a fraction, at least 0 and below 1")
        found |= dict.fromkeys(names, Ringing(frequency, ratio))
    return found


def predicted_ringing(chain: Chain) -> Ringing:
    """How a chain rings by linear theory, if its damping is in proportion to its stiffness and its drag to its mass."""
    natural = chain.first_mode()
    ratio = math.pi * natural * chain.damping[0] / chain.stiffness[0] + chain.linear_drag / (4 * math.pi * natural)
    return Ringing(natural * math.sqrt(max(1 - ratio**2, 0)), float(ratio))


def fit_ringing(mechanics: Mechanics, measured: dict[str, Ringing]) -> tuple[Mechanics, dict[str, float]]:
    """Mechanics that ring as measured, and the factor by which each whisker's stiffness was changed.

    A frequency goes as the root of the modulus, so the fit is exact. What was not measured takes the median of what
    was; with no damping ratios at all, each whisker keeps its own.
    """
    chains = dict(zip(mechanics.names, mechanics.chains, strict=True))
    given = {name: ringing.damping_ratio for name, ringing in measured.items() if not math.isnan(ringing.damping_ratio)}
    if given:
        ratios = dict.fromkeys(chains, float(np.median(list(given.values())))) | given
    else:
        ratios = {name: predicted_ringing(chain).damping_ratio for name, chain in chains.items()}
    factors = {
        name: (ringing.frequency / chains[name].first_mode()) ** 2 / (1 - ratios[name] ** 2)
        for name, ringing in measured.items()
    }
    factors = dict.fromkeys(chains, float(np.median(list(factors.values())))) | factors
    fitted = (
        replace(chain, stiffness=chain.stiffness * factors[name]).with_damping_ratio(ratios[name])
        for name, chain in chains.items()
    )
    return Mechanics("calibrated", mechanics.names, tuple(fitted)), factors


def pluck(chain: Chain, duration: float, steps_per_cycle: float = 1000) -> tuple[Floats, Floats]:
    """Simulate a gentle pluck within the plane of curvature.

    Returns times in s from the release, and the deflection of the whisker's middle as a share of that at release.
    """
    period, middle = 1 / chain.first_mode(), len(chain) // 2
    step = period / steps_per_cycle
    hold = step * math.ceil(4 * steps_per_cycle)
    reach, tangent = chain.nodes[middle + 1] - chain.nodes[0], chain.nodes[1] - chain.nodes[0]
    plane = np.cross(tangent, chain.nodes[-1] - chain.nodes[0])
    if np.linalg.norm(plane) < 1e-9:  # a straight whisker is alike in every plane
        plane = np.eye(3)[np.argmin(np.abs(tangent))]
    side = np.cross(plane, reach)
    side /= np.linalg.norm(side)
    force = 3e-3 * chain.stiffness[0] / np.linalg.norm(reach)
    nodes, _ = push_and_release(chain, Push(middle, tuple(side), 0, force / hold, hold), step, hold + duration)
    deflection = (nodes[round(hold / step) :, middle + 1] - chain.nodes[middle + 1]) @ side
    return np.arange(len(deflection), dtype=np.float64) * step, deflection / deflection[0]
