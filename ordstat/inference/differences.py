"""Intervals and tests for the mean of paired differences in score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ordstat.arrays import Floats
from ordstat.frame.weights import Weights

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
    """Run Nadeau and Bengio's (2003) t test over splits whose training rows overlap."""
    n = len(differences)
    variance = (1 / n + test_to_train) * differences.var(ddof=1) if n > 1 else np.nan
    return _t_test(float(differences.mean()), variance, n - 1, alpha)


def pseudo_values(values: Floats, repeats: Sequence[int]) -> tuple[Floats, int]:
    """Return jackknife pseudo-values, and how many folds each split tested on.

    A split that tests on all folds but one has a score that varies too little. These
    values have the spread of a single fold.
    """
    codes = np.unique(repeats, return_inverse=True)[1]
    sizes = np.bincount(codes)
    means, others = (np.bincount(codes, values) / sizes)[codes], max(sizes.max() - 1, 1)
    return means + others * (means - values), int(others)


def row_difference(
    differences: Floats, weights: Weights, alpha: float = 0.05
) -> Difference:
    """Run the paired t test over one test set's rows or groups, with the fits fixed."""
    mean, n = float(np.average(differences, weights=weights.total)), weights.n_units
    variance = np.nan
    if n > 1:
        deviations = (differences - mean)[:, None] / weights.total.sum()
        of_sum = weights.variance_of_sum([(slice(None), deviations)])
        variance = of_sum.clip(min=0).item()
        variance *= n / (n - 1) if weights.cluster is None else 1
    return _t_test(mean, variance, n - 1, alpha)


def skewed_difference(
    differences: Floats, weights: Weights, alpha: float
) -> Difference:
    """As `row_difference`, but the long side has Hall's (1992) correction for skewness."""
    plain = row_difference(differences, weights, alpha)
    if not plain.std_error >= _ROUNDING:
        return plain
    deviations, counts = (
        (differences - plain.estimate) * weights.of_one_case,
        weights.frequency,
    )
    if weights.cluster is not None:
        deviations = np.bincount(weights.cluster, deviations * counts)
        counts = np.ones(len(deviations))
    skew = float(counts @ deviations**3 / (counts @ deviations**2) ** 1.5)
    if abs(skew) < 1e-6:
        return plain
    size, side, df = abs(skew), np.sign(skew), weights.n_units - 1
    quantile = special.stdtrit(df, alpha / 2)
    reach = 3 / size * (1 - np.cbrt(1 + size * (quantile - size / 6)))
    end = float(plain.estimate + side * max(reach, -quantile) * plain.std_error)
    if (t := side * plain.estimate / plain.std_error) < 0:  # zero lies on the long side
        corrected = ((1 + size * t / 3) ** 3 - 1) / size + size / 6
        p_value = 2 * special.stdtr(df, max(t, min(corrected, 0)))
        plain = replace(plain, p_value=float(p_value))
    return replace(plain, conf_high=end) if side > 0 else replace(plain, conf_low=end)


def _t_test(mean: float, variance: float, df: float, alpha: float) -> Difference:
    error = float(np.sqrt(variance))
    if error < _ROUNDING and abs(mean) < _ROUNDING:
        return Difference(0.0, 0.0, 0.0, 1.0, 0.0)
    if not error >= _ROUNDING:  # one value, or the same one throughout, shows no spread
        return Difference(mean, np.nan, np.nan, np.nan, error)
    reach = -special.stdtrit(df, alpha / 2) * error
    p = 2 * special.stdtr(df, -abs(mean) / error)
    return Difference(mean, float(mean - reach), float(mean + reach), float(p), error)
