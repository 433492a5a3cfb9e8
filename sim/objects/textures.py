"""The kinds of texture: gratings, sandpapers and measured maps. All lengths are in mm."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim.checks import number, one_of, whole_number
from sim.errors import InputError
from sim.objects.coating import Texture
from sim.objects.height_files import MAX_PIXELS, read_heights
from sim.whiskers.array import Floats

GRAINS_UM = {
    **{24: 764, 40: 425, 60: 269, 80: 201, 100: 162, 120: 125, 150: 100, 180: 82, 220: 68, 240: 58.5, 280: 52.2},
    **{320: 46.2, 400: 35, 500: 30.2, 600: 25.8, 800: 21.8, 1000: 18.3, 1200: 15.3, 1500: 12.6, 2000: 10.3},
}
"""The mean diameter of the grains of each P grade (ISO 6344). Other grades lie between, on log axes."""

UNITS = {"mm": 1.0, "um": 1e-3, "nm": 1e-6, "m": 1e3}

MAX_DEPTH = 10.0
MIN_PIXEL, MAX_PIXEL = 1e-4, 10.0

_COARSEST_SCAN = 0.2  # mm between heights in µm or nm; a larger pixel was almost surely given in µm too
_NO_DATA = (-999_999, -99_999, -32_768, -9999, -999, 9999, 32_767, 65_535, 99_999)  # as instruments mark missed points
_GRATING_PIXELS = 256  # in a period
_SHEET_PIXELS, _GRAIN_PIXELS = 512, 6  # along a side of the sheet, and across a mean grain
_GRAINS_PER_SQUARE = 1.2  # whose side is the mean diameter
_SHEET_ANGLE_DEG = 31.7  # skew, so that a level or upright path does not meet the same grains again


def grating(period: float, depth: float, angle_deg: float = 0.0) -> Texture:
    """Parallel ridges with the profile of a sine. For another profile, give one period of it to `height_map`.

    Parameters
    ----------
    period, depth
        From ridge to ridge, and from a ridge down to a groove, in mm. The grooves lie on the mesh.
    angle_deg
        At 0 the ridges are upright, and at 90 they are level.

    Returns
    -------
    A `sim.Texture`.

    Examples
    --------
    >>> import sim
    >>> wall = sim.wall().textured(sim.grating(period=1.0, depth=0.5))
    """
    number("period", period, 0.02, 100)
    number("depth", depth, 0, min(MAX_DEPTH, 4 * period))
    phases = 2 * np.pi * np.arange(_GRATING_PIXELS) / _GRATING_PIXELS
    name = f"grating period={period:g} depth={depth:g}"
    return _texture(name, depth * (1 - np.cos(phases))[None] / 2, period / _GRATING_PIXELS, angle_deg)


def sandpaper(grit: float, seed: int = 0) -> Texture:
    """A model of sandpaper: rounded grains that are strewn at random, and stand about half their width high.

    Only the grains' mean diameter is that of real paper. The pattern repeats every 85 diameters, at a skew angle. For a
    measured surface, use `height_map`.

    Parameters
    ----------
    grit
        The P grade, from 24 to 2000. The grains of P80 are 0.2 mm across, and those of P1200 0.015 mm.
    seed
        Another value gives another patch of the same paper.

    Returns
    -------
    A `sim.Texture`.

    Examples
    --------
    >>> import sim
    >>> sim.pole(diameter=4).textured(sim.sandpaper(grit=150)).coating.texture
    <Texture: P150>
    """
    number("grit", grit, min(GRAINS_UM), max(GRAINS_UM))
    generator = np.random.default_rng([whole_number("seed", seed, 0), round(100 * grit)])
    count = round(_GRAINS_PER_SQUARE * (_SHEET_PIXELS / _GRAIN_PIXELS) ** 2)
    rows, columns = generator.uniform(0, _SHEET_PIXELS, (2, count, 1, 1))
    radii = _GRAIN_PIXELS / 2 * generator.uniform(0.6, 1.4, (count, 1, 1))
    peaks = radii * generator.uniform(0.7, 1.3, (count, 1, 1))

    around = np.arange(-_GRAIN_PIXELS + 1, _GRAIN_PIXELS)
    near_rows, near_columns = np.rint(rows).astype(int) + around[:, None], np.rint(columns).astype(int) + around
    caps = peaks * (1 - ((near_rows - rows) ** 2 + (near_columns - columns) ** 2) / radii**2)
    places = near_rows % _SHEET_PIXELS * _SHEET_PIXELS + near_columns % _SHEET_PIXELS
    heights = np.zeros(_SHEET_PIXELS**2)
    np.maximum.at(heights, places.ravel(), caps.ravel())

    grits, grains = np.log(list(GRAINS_UM.items())).T
    pixel = float(np.exp(np.interp(np.log(grit), grits, grains))) * UNITS["um"] / _GRAIN_PIXELS
    return _texture(f"P{grit:g}", pixel * heights.reshape(_SHEET_PIXELS, -1), pixel, _SHEET_ANGLE_DEG)


def height_map(
    heights: ArrayLike | str | os.PathLike[str],
    pixel: float,
    unit: str | None = None,
    depth: float | None = None,
    repeat: str = "mirror",
    angle_deg: float = 0.0,
) -> Texture:
    """Your own relief, such as a profilometer's scan. Its lowest point lies on the mesh. Remove any tilt first.

    Parameters
    ----------
    heights
        ``(row, column)``, or ``(column,)`` for the profile of upright ridges. Or a file of them: text with a line for
        each row, ``.npy``, or a grey PNG or TIFF image. On `sim.wall`, columns count along y and rows along z.
    pixel
        The distance between rows, and between columns, always in mm. The surface is smoothed over about this distance.
    unit
        Of the heights: ``mm``, ``um``, ``nm`` or ``m``. An array is in mm by default. A file needs this or ``depth``.
    depth
        In place of a unit: the mm from the lowest value to the highest.
    repeat
        How the map covers a larger mesh. ``mirror`` leaves no seam, and ``wrap`` is for a map of whole periods.
    angle_deg
        Turns the map within the surface.

    Returns
    -------
    A `sim.Texture`.

    Examples
    --------
    >>> import sim
    >>> sim.height_map([0] * 20 + [0.2] * 20, pixel=0.025, repeat="wrap")
    <Texture: height map of 1 × 40 pixels>
    """
    number("pixel", pixel, MIN_PIXEL, MAX_PIXEL)
    one_of("repeat", repeat, ("mirror", "wrap"))
    if unit is not None and depth is not None:
        raise InputError("Give a height map its unit or its depth, and not both.")
    if isinstance(heights, str | os.PathLike):
        name = Path(heights).name
        if unit is None and depth is None:
            raise InputError(f"Say what the heights in {name} mean: unit={'|'.join(UNITS)}, or depth= in mm.")
        values = _checked(read_heights(heights), name)
    else:
        values = _checked(heights, "heights")
        name = f"height map of {values.shape[0]} × {values.shape[1]} pixels"

    values = values - values.min()
    if depth is None:
        unit_mm = UNITS[one_of("unit", "um" if unit in ("µm", "μm") else unit or "mm", UNITS)]
        if unit_mm < 1 and pixel > _COARSEST_SCAN:
            raise InputError(
                f"pixel is in mm, whatever the unit of the heights. For {pixel:g} µm, write pixel={pixel / 1000:g}. If "
                f"the points really are {pixel:g} mm apart, give depth= in mm in place of the unit."
            )
        values *= unit_mm
    else:
        values *= number("depth", depth, 0, MAX_DEPTH) / (values.max() or 1)
    if values.max() > MAX_DEPTH:
        raise InputError(
            f"The relief of {name} is {values.max():g} mm deep, and the limit is {MAX_DEPTH:g}. Check its unit."
        )
    if repeat == "mirror":
        values = np.pad(values, [(0, max(size - 2, 0)) for size in values.shape], mode="reflect")
    return _texture(name, values, pixel, angle_deg)


def _checked(heights: ArrayLike, name: str) -> Floats:
    try:
        values = np.atleast_2d(heights)
    except ValueError:
        raise InputError(f"The rows of {name} are not all of one length.") from None
    if values.dtype.kind not in "biuf" or values.ndim != 2 or values.size < 2:
        raise InputError(
            f"{name} must be at least two numbers, by (row, column). It is {values.dtype}, {values.shape}."
        )
    if values.size > MAX_PIXELS:
        raise InputError(f"{name} has {values.size:,} pixels; the limit is {MAX_PIXELS:,}. Crop it.")
    grid = np.array(values, np.float64)
    is_missing = np.ma.getmaskarray(values) | ~np.isfinite(grid)
    if not is_missing.any():
        is_missing = _is_marker(grid)
    if is_missing.any():
        row, column = np.argwhere(is_missing)[0]
        marker = f", but the marker {grid[row, column]:g}" if grid[row, column] in _NO_DATA else ""
        raise InputError(
            f"{name} has no height in row {row + 1}, column {column + 1}{marker}. Fill in the points that the scan "
            "missed."
        )
    return grid.T if grid.shape[1] == 1 else grid


def _is_marker(grid: Floats) -> NDArray[np.bool_]:
    """Which points hold a number that stands for no data, and that lies far from all the heights."""
    is_suspect = np.isin(grid, _NO_DATA) | (np.abs(grid) > 1e30)
    others = grid[~is_suspect]
    if not others.size or not np.ptp(others):  # a map of two levels may use any numbers
        return np.zeros_like(is_suspect)
    return is_suspect & (np.abs(grid - others.mean()) > 3 * np.ptp(others))


def _texture(name: str, heights: Floats, pixel: float, angle_deg: float) -> Texture:
    heights.flags.writeable = False
    return Texture(name, heights, float(pixel), number("angle_deg", angle_deg, -360, 360))
