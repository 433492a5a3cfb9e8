"""The rat's array, and the regressions for a whisker's thickness."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sim.whiskers.array import Floats, WhiskerArray, rotation_about


def regression_base_radius(row: NDArray[np.int64], col: NDArray[np.int64], length: Floats) -> Floats:
    """Base radii in mm, from the diameters of rat whiskers in Belli et al. (2017)."""
    return (0.041 + 0.002 * length + 0.011 * (row + 1) - 0.0039 * col) / 2


def regression_tip_radius(
    row: NDArray[np.int64], col: NDArray[np.int64], length: Floats, base_radius: Floats
) -> Floats:
    """Tip radii in mm, from the taper of Belli et al. (2017) as Zweifel et al. (2021) apply it, floor included."""
    slope = 0.0012 + 0.00017 * (row + 1) - 0.000066 * col + 0.00011 * col**2
    return np.maximum((base_radius - slope * length) / 2, 0.0015)


def rat_array(side: str = "right", whiskers: Sequence[str] | None = None) -> WhiskerArray:
    """The 31 whiskers of a rat's side, row by row from A0 to E6.

    Shape and placement follow the regressions of Towal et al. (2011); thickness follows Belli et al. (2017).

    Parameters
    ----------
    side
        ``"right"``, ``"left"`` or ``"both"``. On both sides, names begin with R or L.
    whiskers
        The names of the whiskers to keep. By default, all.

    Returns
    -------
    A `WhiskerArray`, in mm and radians.

    Examples
    --------
    >>> import sim
    >>> len(sim.rat_array()), sim.rat_array("left", ["C1", "C2"]).names
    (31, ('C1', 'C2'))
    """
    return _rat().arranged(side, whiskers)


@cache
def _rat() -> WhiskerArray:
    columns = (range(5), range(6), range(7), range(7), range(1, 7))
    row, col = np.array([(r, c) for r, present in enumerate(columns) for c in present]).T
    r, c = row + 1, col + 1  # the regressions count from 1

    azimuth, polar = np.radians(15.2953 * c - 144.2220), np.radians(18.2237 * r + 34.7558)
    ray = np.stack([np.cos(azimuth) * np.sin(polar), np.sin(azimuth) * np.sin(polar), np.cos(polar)], axis=1)
    on_pad = ray / np.linalg.norm(ray / (9.5304, 5.5393, 6.9745), axis=1, keepdims=True)
    about_z, about_y, about_x = np.radians([106.5100, -2.5211, -19.5401])
    pad = rotation_about(2, about_z) @ rotation_about(1, about_y) @ rotation_about(0, about_x)

    length = 52.1110 - 7.9312 * c + 2.2224 * r
    theta = np.radians(10.6475 * c + 37.3178)
    frontal_elevation = np.radians(1.0988 * c - 18.0334 * r + 50.6005)
    base_radius = regression_base_radius(row, col, length)
    return WhiskerArray(
        name="rat",
        names=tuple(f"{'ABCDE'[i]}{j}" for i, j in zip(row, col, strict=True)),
        row=row,
        col=col,
        base=np.array([1.9128, -7.6549, -5.4439]) + on_pad @ pad.T,
        length=length,
        curvature=np.exp(-1 / (0.02052 * c + 0.2045)),
        theta=theta,
        phi=np.arctan(np.tan(frontal_elevation) * np.sin(theta)),
        zeta=np.radians(18.7700 * c - 11.3485 * r - 4.9844),
        base_radius=base_radius,
        tip_radius=regression_tip_radius(row, col, length, base_radius),
    )
