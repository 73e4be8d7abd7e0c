"""Several learners at once: their ranks across data sets."""

from itertools import combinations

import numpy as np

from ordstat.arrays import Floats
from ordstat.inference.rank_tests import signed_rank
from ordstat.variance.joint import JointTest
from ordstat.variance.simultaneous import holm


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
