"""A lab's own whiskers, from a table."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sim.errors import InputError
from sim.tables import SUMMARIES, Ignore, InputTable, read_table
from sim.whiskers.array import MAX_GRID, WhiskerArray
from sim.whiskers.rat import regression_tip_radius

log = logging.getLogger(__name__)

MAX_WHISKERS = 1000

_SHORTEST_MM = 0.5  # lengths in metres are all below this
_BASE = ("base_x_mm", "base_y_mm", "base_z_mm")
_ANGLES = ("theta_deg", "phi_deg", "zeta_deg")
COLUMNS = ("name", "row", "col", *_BASE, "length_mm", "curvature_a_per_mm", *_ANGLES, "base_radius_mm")


def array_from_table(
    path: str | Path,
    side: str | None = None,
    whiskers: Sequence[str] | None = None,
    *,
    ignore: Ignore = (),
    sheet: str | None = None,
) -> WhiskerArray:
    """Read your own whiskers from a CSV file or an Excel workbook, with one to a row.

    The table needs the columns in the example, which mean what the fields of `WhiskerArray` do, in the head's frame.
    Where ``tip_radius_mm`` is absent or empty, the rat's taper is assumed.

    Parameters
    ----------
    path
        The table.
    side
        ``right``, ``left`` or ``both``, mirroring the whiskers as needed. By default they stay as the table has them.
    whiskers
        The names of the whiskers to keep. By default all are kept.
    ignore
        Names or patterns of columns and sheets to leave out. Any other column that is not used is refused.
    sheet
        The sheet to read, where a workbook has several.

    Returns
    -------
    WhiskerArray
        The whiskers in the table's order.

    Examples
    --------
    >>> import pathlib, sim
    >>> _ = pathlib.Path("whiskers.csv").write_text(
    ...     "name,row,col,base_x_mm,base_y_mm,base_z_mm,length_mm,curvature_a_per_mm,"
    ...     "theta_deg,phi_deg,zeta_deg,base_radius_mm\\n"
    ...     "C2,2,2,4,0,0,20,0.02,80,10,20,0.035\\n"
    ... )
    >>> sim.array_from_table("whiskers.csv", side="both").names
    ('RC2', 'LC2')
    """
    table = read_table(path, COLUMNS, ("tip_radius_mm",), ignore=ignore, option="array.ignore", sheet=sheet)
    table.refuse_unused(advice="The only optional column is tip_radius_mm.")
    if len(table) > MAX_WHISKERS:
        raise InputError(f"{path} lists {len(table):,} whiskers; the limit is {MAX_WHISKERS:,}.")
    names = tuple(table.text("name"))
    for at, name in enumerate(names):
        if name.casefold() in SUMMARIES:
            raise table.error(at, "name", "a summary row is not a whisker, so remove it")
    row, col = _grid_cells(table, "row"), _grid_cells(table, "col")
    length, curvature, radius = map(table.floats, ("length_mm", "curvature_a_per_mm", "base_radius_mm"))
    tip = table.floats("tip_radius_mm", math.nan)
    tip = np.where(np.isnan(tip), regression_tip_radius(row, col, length, radius), tip)
    base = np.column_stack([table.floats(column) for column in _BASE])
    theta, phi, zeta = np.radians([table.floats(column) for column in _ANGLES])
    try:
        array = WhiskerArray(table.path.stem, names, row, col, base, length, curvature, theta, phi, zeta, radius, tip)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if 0 < np.abs(theta).max() <= np.radians(np.pi):
        raise InputError(f"{path}: by theta_deg, every whisker points straight back. Convert radians to degrees.")
    if length.max() < _SHORTEST_MM:
        raise InputError(f"{path}: by length_mm, the longest whisker is {length.max():g} mm. Convert lengths to mm.")
    inward = array.sides * base[:, 0] < 0
    if inward.any():
        log.warning(
            "%s: whisker %s points towards the midline, x = 0, about which the sides are mirrored. On the left, "
            "base_x_mm and theta_deg are both negative, and zeta_deg changes sign.", path, names[inward.argmax()],
        )  # fmt: skip
    return array.arranged(side, whiskers)


def _grid_cells(table: InputTable, column: str) -> np.ndarray:
    places = table.integers(column)
    for at, place in enumerate(places):
        if not 0 <= place < MAX_GRID:
            raise table.error(at, column, f"it must be from 0 to {MAX_GRID - 1}")
    return np.array(places)
