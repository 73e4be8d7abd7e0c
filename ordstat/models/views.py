"""Other scales on which to measure the distance between rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ordstat.arrays import Floats
from ordstat.data.weights import weighted_mean, weighted_variance
from ordstat.models.cells import DistinctRows

_MOST_KNOTS = 500
# Full decorrelation would blow up directions that hold only noise.
_VARIANCE_FLOOR, _DECORRELATING_POWER = 0.1, -0.35


@dataclass(frozen=True)
class NormalScores:
    """Maps each column by its ranks to a standard normal, to tame skew and outliers."""

    knots: tuple[Floats, ...]
    scores: tuple[Floats, ...]

    @classmethod
    def of(cls, distinct: DistinctRows) -> "NormalScores":
        knots, scores = [], []
        for column in distinct.x.T:
            values, place = np.unique(column, return_inverse=True)
            mass = np.bincount(place, distinct.weights) / distinct.weights.sum()
            score = ndtri((np.cumsum(mass) - mass / 2).clip(1e-9, 1 - 1e-9))
            score -= weighted_mean(score, mass)
            score /= np.sqrt(weighted_variance(score, mass, ddof=0))
            n_knots = min(len(values), _MOST_KNOTS)
            kept = np.linspace(0, len(values) - 1, n_knots).round().astype(int)
            knots.append(values[kept])
            scores.append(score[kept])
        return cls(tuple(knots), tuple(scores))

    def __call__(self, x: Floats) -> Floats:
        return np.column_stack(list(map(np.interp, x.T, self.knots, self.scores)))


def decorrelation(x: Floats, weights: Floats) -> Floats:
    """Return a matrix that brings out the differences between correlated columns."""
    covariance = np.atleast_2d(np.cov(x.T, aweights=weights, ddof=0))
    variances, axes = np.linalg.eigh(covariance)
    factors = (variances.clip(min=0) + _VARIANCE_FLOOR) ** _DECORRELATING_POWER
    matrix = axes * factors @ axes.T
    spread = np.sqrt((matrix.T @ covariance @ matrix).diagonal())
    return np.asarray(matrix / spread, dtype=float)
