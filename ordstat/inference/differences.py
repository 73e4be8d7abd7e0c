"""Intervals and tests for the mean of paired differences in score."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ordstat.arrays import Floats, Ints

_ROUNDING = 1e-13


@dataclass(frozen=True)
class Difference:
    estimate: float
    conf_low: float
    conf_high: float
    p_value: float
    std_error: float


def corrected_difference(
    differences: Floats, test_to_train: float, alpha: float = 0.05
) -> Difference:
    """Nadeau and Bengio's (2003) t test, over splits whose training rows overlap."""
    n = len(differences)
    variance = (1 / n + test_to_train) * differences.var(ddof=1) if n > 1 else np.nan
    return _t_test(float(differences.mean()), variance, n - 1, alpha)


def row_difference(
    differences: Floats,
    counts: Floats,
    groups: Ints | None = None,
    sampling: Floats | None = None,
    alpha: float = 0.05,
) -> Difference:
    """The paired t test over one test set's rows, or groups, for the models as fitted."""
    weights = counts if sampling is None else counts * sampling
    total, mean = weights.sum(), float(np.average(differences, weights=weights))
    if groups is None:
        n, squares = counts.sum(), (weights**2 / counts) @ (differences - mean) ** 2
    else:
        n = len(np.unique(groups))
        squares = (np.bincount(groups, weights * (differences - mean)) ** 2).sum()
    variance = squares / total**2 * n / (n - 1) if n > 1 else np.nan
    return _t_test(mean, variance, n - 1, alpha)


def _t_test(mean: float, variance: float, df: float, alpha: float) -> Difference:
    error = float(np.sqrt(variance))
    if error < _ROUNDING and abs(mean) < _ROUNDING:
        return Difference(0.0, 0.0, 0.0, 1.0, 0.0)
    if not error >= _ROUNDING:  # one value, or the same one throughout, shows no spread
        return Difference(mean, np.nan, np.nan, np.nan, error)
    reach = -special.stdtrit(df, alpha / 2) * error
    p = 2 * special.stdtr(df, -abs(mean) / error)
    return Difference(mean, float(mean - reach), float(mean + reach), float(p), error)
