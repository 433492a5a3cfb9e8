"""Weighing response patterns by the inverse of their noise covariance, which is called the precision.

Each unit's variance is drawn, with the weight of two trials, towards the share of the total variance that is noise in
the average unit, so that an almost silent unit cannot outweigh the rest. Correlations between units are shrunk as by
Ledoit and Wolf (2004).
"""

import numpy as np

from neuro.rsa.moments import ROUNDING

PRIOR_TRIALS = 2
"""How many trials' worth of a typical variance are added to each unit's own.

The inverse of a variance from f degrees of freedom is too large by about 2 / f on average, which this cancels.
"""


def times_precision(patterns: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Patterns (patterns, units) times a matrix whose symmetric part is that of the precision (units, units).

    Distances depend on that part alone, so one triangle does the work at half the cost.
    """
    from scipy.linalg.blas import dtrmm  # slow to import, and only needed here

    triangle = precision + precision.T
    np.fill_diagonal(triangle, precision.diagonal())
    return dtrmm(1.0, triangle.T, patterns.T).T


def times_estimated_precision(
    patterns: np.ndarray, residuals: np.ndarray, freedom: int, total_variance: np.ndarray, correlated: bool
) -> np.ndarray:
    """As `times_precision`, for the precision that some other trials suggest.

    Parameters
    ----------
    patterns
        (patterns, units).
    residuals
        (trials, units): how the other trials scatter about their stimuli's means.
    freedom
        Their number less the number of those means.
    total_variance
        (units,): the variance over all trials, whatever their stimuli. It must be positive.
    correlated
        Whether to estimate the correlations between units too, or only their variances.
    """
    squares = np.einsum("tu,tu->u", residuals, residuals)
    shares = squares / total_variance
    varying = int(np.count_nonzero(shares > ROUNDING))
    # A selective unit can be all but silent in those trials, and would then outweigh the others. So each variance is
    # drawn towards the share of the total variance that is noise in the average unit.
    noise_share = shares.sum() / len(shares) / freedom if varying else 1.0
    variance = (squares + PRIOR_TRIALS * noise_share * total_variance) / freedom
    if not correlated or varying < 2:
        return patterns / variance
    scale = variance**-0.5
    weighed = _times_inverse_correlation(patterns * scale, residuals * scale, freedom, varying)
    weighed *= scale
    return weighed


def _times_inverse_correlation(patterns: np.ndarray, residuals: np.ndarray, freedom: int, varying: int) -> np.ndarray:
    """Both are in units of standard deviations. The correlations are shrunk towards none before they are inverted."""
    from scipy.linalg.blas import dtrmm
    from scipy.linalg.lapack import dposv, dpotrf, dpotri

    few_trials = len(residuals) < residuals.shape[1]
    products = residuals @ residuals.T if few_trials else residuals.T @ residuals
    shrinkage = max(_shrinkage(residuals, products, freedom, varying), 1 / freedom)
    if shrinkage == 1:
        return patterns
    products *= (1 - shrinkage) / freedom
    products.flat[:: len(products) + 1] += shrinkage
    if few_trials:
        # Woodbury's identity needs a system only as large as the number of trials.
        _, along, _ = dposv(products, residuals @ patterns.T)
        return (patterns - (1 - shrinkage) / freedom * along.T @ residuals) / shrinkage
    factor, _ = dpotrf(products.T, overwrite_a=True)
    upper, _ = dpotri(factor, overwrite_c=True)
    upper *= 2  # as in `times_precision`, one triangle stands for both
    upper.flat[:: len(upper) + 1] /= 2
    return dtrmm(1.0, upper, patterns.T).T


def _shrinkage(residuals: np.ndarray, products: np.ndarray, freedom: int, varying: int) -> float:
    """How far to shrink the covariance of standardised residuals (Ledoit and Wolf 2004, J. Multivar. Anal. 88, 365).

    It is the covariance's sampling error over its distance from a multiple of the identity. ``products`` are those of
    the rows or of the columns, since both have the same sum of squares.
    """
    trials = len(residuals)
    lengths = np.vecdot(residuals, residuals)
    squares = np.vdot(products, products)
    # Their formula is for independent rows. Residuals about means are worth only their degrees of freedom.
    error = (lengths @ lengths - squares / trials) * trials / freedom
    distance = squares - lengths.sum() ** 2 / varying
    return min(float(error / distance), 1.0) if distance > 0 else 1.0
