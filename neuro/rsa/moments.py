"""Sums from which correlations and cosines follow, so that they can be weighted, masked and gathered part by part."""

from typing import NamedTuple

import numpy as np

ROUNDING = 1e-12  # relative differences below this are the rounding of double precision, not data


class Moments(NamedTuple):
    """Sums over the entries that x and y share. The fields broadcast to (..., x rows, y rows)."""

    count: np.ndarray  # type: ignore[assignment]
    x: np.ndarray
    y: np.ndarray
    xx: np.ndarray
    yy: np.ndarray
    xy: np.ndarray

    def plus(self, other: "Moments") -> "Moments":
        return Moments(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def pearson(self, x_size: np.ndarray | float = 0.0, y_size: np.ndarray | float = 0.0) -> np.ndarray:
        """Pearson's r, NaN where either side is constant to within the rounding of values of the given sizes."""
        with np.errstate(invalid="ignore", divide="ignore"):
            x_spread = self._spread(self.x, self.xx, x_size)
            y_spread = self._spread(self.y, self.yy, y_size)
            return np.clip((self.xy - self.x * self.y / self.count) / (x_spread * y_spread), -1, 1)

    def cosine(self) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.clip(self.xy / (np.sqrt(self.xx) * np.sqrt(self.yy)), -1, 1)

    def _spread(self, total: np.ndarray, squares: np.ndarray, size: np.ndarray | float) -> np.ndarray:
        spread = squares - total**2 / self.count
        real = spread > ROUNDING * squares + self.count * (ROUNDING * size) ** 2
        return np.sqrt(np.where(real, spread, np.nan))


def shared_moments(rows: np.ndarray) -> Moments:
    """The sums for every pair of rows, over the columns where neither is NaN."""
    missing = np.isnan(rows)
    if missing.any():
        rows = np.where(missing, 0, rows)
        present = (~missing).astype(np.float64)
        count, total, squares = present @ present.T, rows @ present.T, rows**2 @ present.T
        return Moments(count, total, total.T, squares, squares.T, rows @ rows.T)
    products = rows @ rows.T
    total, squares = rows.sum(axis=1, keepdims=True), products.diagonal()[:, None]
    return Moments(np.array(rows.shape[1]), total, total.T, squares, squares.T, products)


def weighted_moments(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Moments:
    """The sums for each row of x with each of y, (draws, x rows, y rows), under weights (draws, columns).

    x and y are (rows, columns), or (draws, rows, columns) where they change from draw to draw.
    """
    if weights is None:
        x_sum, y_sum = x.sum(axis=-1)[None, :, None], y.sum(axis=-1)[None, None]
        xx, yy = np.vecdot(x, x)[None, :, None], np.vecdot(y, y)[None, None]
        return Moments(np.array(x.shape[-1]), x_sum, y_sum, xx, yy, (x @ y.T)[None])

    def total(values: np.ndarray) -> np.ndarray:
        return weights @ values.T if values.ndim == 2 else np.vecdot(values, weights[:, None])

    products = x @ (y * weights[:, None]).mT if y.shape[-2] <= x.shape[-2] else (x * weights[:, None]) @ y.mT
    count = weights.sum(axis=1)[:, None, None]
    return Moments(
        count, total(x)[..., None], total(y)[:, None], total(x * x)[..., None], total(y * y)[:, None], products
    )


def defined_mean(values: np.ndarray, axis: int = -1, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """The weighted mean of the values that are not NaN; NaN, without a warning, where there are none."""
    missing = np.isnan(values)
    count = (~missing * weights).sum(axis)
    return (np.where(missing, 0, values) * weights).sum(axis) / np.where(count > 0, count, np.nan)
