"""A lab's own whiskers, from a table."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sim.errors import InputError
from sim.tables import SUMMARIES, read_table
from sim.whiskers.array import WhiskerArray, regression_tip_radius

log = logging.getLogger(__name__)

MAX_WHISKERS = 1000

_BASE = ("base_x_mm", "base_y_mm", "base_z_mm")
_ANGLES = ("theta_deg", "phi_deg", "zeta_deg")
COLUMNS = ("name", "row", "col", *_BASE, "length_mm", "curvature_a_per_mm", *_ANGLES, "base_radius_mm")


def array_from_table(path: str | Path, side: str | None = None, whiskers: Sequence[str] | None = None) -> WhiskerArray:
    """An array with one whisker for each row of a CSV file, in the file's order.

    The table needs the `COLUMNS`, which mean what the fields of `WhiskerArray` do. Where ``tip_radius_mm`` is absent or
    empty, the rat's taper is assumed. ``side`` and ``whiskers`` are those of `WhiskerArray.arranged`.
    """
    table = read_table(path, COLUMNS, ("tip_radius_mm",))
    if len(table) > MAX_WHISKERS:
        raise InputError(f"{path} lists {len(table):,} whiskers; the limit is {MAX_WHISKERS:,}.")
    names, row, col = tuple(table.text("name")), np.array(table.integers("row")), np.array(table.integers("col"))
    for at, name in enumerate(names):
        if name.casefold() in SUMMARIES:
            raise table.error(at, "name", "a summary row is not a whisker, so remove it")
    length, curvature, radius = (
        np.array(table.numbers(column)) for column in ("length_mm", "curvature_a_per_mm", "base_radius_mm")
    )
    tip = np.array(table.numbers("tip_radius_mm", math.nan))
    tip = np.where(np.isnan(tip), regression_tip_radius(row, col, length, radius), tip)
    base = np.transpose([table.numbers(column) for column in _BASE])
    theta, phi, zeta = np.radians([table.numbers(column) for column in _ANGLES])
    try:
        array = WhiskerArray(table.path.stem, names, row, col, base, length, curvature, theta, phi, zeta, radius, tip)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if np.abs(theta).max() <= np.radians(np.pi):
        log.warning("%s: by theta_deg, every whisker points straight back. Are the angles in radians?", path)
    if (inward := array.sides * base[:, 0] < 0).any():
        log.warning(
            "%s: whisker %s points towards the midline, x = 0, about which the sides are mirrored. On the left, "
            "base_x_mm and theta_deg are both negative, and zeta_deg changes sign.", path, names[inward.argmax()],
        )  # fmt: skip
    return array.arranged(side, whiskers)
