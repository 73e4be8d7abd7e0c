"""Tests of differences in score: between two models, and among learners across data sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import special

from ordstat.inference.shares import variance_of_mean
from ordstat.inference.variance.reference import JointTest
from ordstat.inference.variance.simultaneous import holm
from ordstat.inference.wilcoxon import signed_rank
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Floats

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
    variance = variance_of_mean(differences - mean, weights)
    if n > 1 and weights.cluster is None:
        variance *= n / (n - 1)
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


def mean_ranks(losses: Floats) -> Floats:
    """Average each learner's (column's) rank over the tasks. The lowest loss ranks 1."""
    from scipy import stats

    ranks: Floats = stats.rankdata(losses.round(12), axis=1).mean(axis=0)
    return ranks


def friedman(losses: Floats) -> JointTest:
    from scipy import stats

    df, losses = losses.shape[1] - 1, losses.round(12)
    if not np.ptp(losses, axis=1).any():
        return JointTest(0.0, df, "Friedman")
    result = stats.friedmanchisquare(*losses.T)
    return JointTest(float(result.statistic), df, "Friedman")


def critical_difference(n_tasks: int, n_learners: int, alpha: float) -> float:
    """Return Nemenyi's least significant difference between two mean ranks."""
    from scipy import stats

    q = stats.studentized_range.ppf(1 - alpha, n_learners, np.inf)
    return float(q * np.sqrt(n_learners * (n_learners + 1) / (12 * n_tasks)))


def undistinguished(
    losses: Floats, alpha: float, least_difference: float | None
) -> list[tuple[int, int]]:
    """Find the longest runs of columns, given in rank order, in which no two differ.

    Two differ by `least_difference` in mean rank or, if that is None, by the
    signed-rank test with Holm's adjustment over all pairs.
    """
    count = losses.shape[1]
    if count > 2 and friedman(losses).p_value >= alpha:
        return [(0, count - 1)]
    first, second = np.triu_indices(count, 1)
    differ = np.zeros((count, count), dtype=bool)
    if least_difference is None:
        p = [signed_rank(a, b).pvalue for a, b in combinations(losses.T, 2)]
        differ[first, second] = holm(np.array(p)) < alpha
    else:
        ranks = mean_ranks(losses)
        differ[first, second] = ranks[second] - ranks[first] > least_difference
    runs: list[tuple[int, int]] = []
    for start in range(count):
        stops = range(start + 1, count + 1)
        end = max(s for s in stops if not differ[start:s, start:s].any()) - 1
        if end > max([start, *(last for _, last in runs)]):
            runs.append((start, end))
    return runs
