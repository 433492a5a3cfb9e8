"""The mouse's array."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from sim.checks import number, one_of
from sim.tables import read_table
from sim.whiskers.array import WhiskerArray
from sim.whiskers.rat import regression_base_radius

log = logging.getLogger(__name__)

GEOMETRIES = ("averages", "regression")
ASSUMED = (
    "Measured in mice: lengths, curvatures, angles and base points, C2's diameter and taper, and the frequency and "
    "amplitude of whisking. Scaled from C2: the other diameters (array.diameter_scale). Assumed from the rat: material "
    "(mechanics.*), and the setpoint, elevation and roll of whisking (protocol.*)."
)

C2_BASE_RADIUS_MM = 0.0335
C2_TIP_RADIUS_MM = 0.002
"""Hires et al. (2013), eLife 2: e01350, measured base radii of 32.5, 33.5, 33.5 and 35 µm, and an intact tip of 2."""

_AVERAGES = Path(__file__).with_name("mouse_whiskers.csv")
_COLUMNS = ("length_mm", "curvature_a_per_mm", "theta_deg", "phi_deg", "zeta_deg")
_COLUMNS_OF_BASE = ("base_distance_mm", "base_azimuth_deg", "base_elevation_deg")


def mouse_array(
    side: str = "right", whiskers: Sequence[str] | None = None, geometry: str = "averages", diameter_scale: float = 1.0
) -> WhiskerArray:
    """The 30 whiskers of a mouse's side, row by row from A0 to E6. The origin lies between the two whisker pads.

    Shape and placement were measured by Bresee et al. (2023), J Exp Biol, and C2's radii by Hires et al. (2013).
    **The other whiskers' radii are scaled from C2's**: each has C2's ratio of tip to base, and a base that is as much
    thicker or thinner than C2's as the rat's regression on length, row and column says. The array whisks with a mouse's
    rhythm by default. The material of `sim.measured_mechanics` is the rat's.

    Parameters
    ----------
    side
        ``"right"``, ``"left"`` or ``"both"``. On both sides, names begin with R or L.
    whiskers
        The names of the whiskers to keep. By default, all. Row E has E1 to E6, as in the rat.
    geometry
        ``averages`` of each whisker over the mice, or the authors' ``regression`` on row and column.
    diameter_scale
        Multiplies every diameter. At 1, C2 is 67 µm thick at its base and 4 µm at its tip.

    Returns
    -------
    A `WhiskerArray`, in mm and radians.

    Examples
    --------
    >>> import sim
    >>> len(sim.mouse_array()), len(sim.mouse_array(side="both"))
    (30, 60)
    """
    one_of("array.geometry", geometry, GEOMETRIES)
    number("array.diameter_scale", diameter_scale, 0.1, 10)
    array = _mouse(geometry, diameter_scale).arranged(side, whiskers)
    log.info(ASSUMED)
    return array


@lru_cache(maxsize=8)
def _mouse(geometry: str, diameter_scale: float) -> WhiskerArray:
    table = read_table(_AVERAGES, ("name", *_COLUMNS, *_COLUMNS_OF_BASE))
    names = tuple(table.text("name"))
    row, col = np.array([("ABCDE".index(name[0]), int(name[1])) for name in names]).T
    if geometry == "averages":
        length, curvature, theta, phi, zeta = (np.array(table.numbers(column)) for column in _COLUMNS)
        distance, azimuth, elevation = (np.array(table.numbers(column)) for column in _COLUMNS_OF_BASE)
    else:
        azimuth, elevation = 11.7 * (col + 1) - 41.2, 56.3 - 16.8 * (row + 1)
        distance = 4.44 - 0.0152 * azimuth - 0.0165 * elevation
        length, curvature = 11.7 * np.exp(-0.018 * azimuth), 0.017 + 0.00037 * azimuth
        theta, phi, zeta = 85.1 + 0.922 * azimuth, 10.2 + elevation, 43.0 + 0.620 * azimuth + elevation
    theta, phi, zeta, azimuth, elevation = np.radians([theta, phi, zeta, azimuth, elevation])
    ray = [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    as_in_a_rat = regression_base_radius(row, col, length)
    thickness = diameter_scale * as_in_a_rat / as_in_a_rat[names.index("C2")]
    shape = length, curvature, theta, phi, zeta, C2_BASE_RADIUS_MM * thickness, C2_TIP_RADIUS_MM * thickness
    return WhiskerArray("mouse", names, row, col, (distance * ray).T, *shape, whisks_like="mouse")
