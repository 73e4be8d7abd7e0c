"""The ensemble's additive member: proportional odds, with a smooth of each predictor.

Its lines share one penalty and its bends another, both chosen by the marginal likelihood. A
penalty for each curve predicted worse from few rows.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ordstat.formula.design import Design
from ordstat.formula.smooths import FEWEST_KNOTS, Smooth
from ordstat.models.learners.distinct_rows import DistinctRows
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.parameterisation import Parameterisation
from ordstat.models.likelihood.regressions import Cumulative
from ordstat.models.likelihood.solve import Solution, solve_in
from ordstat.models.parametric import Smoothing
from ordstat.rows.rows import Rows, Weights
from ordstat.system.arrays import Floats

_KNOTS, _MOST_BENDS = 6, 400
# Each curve's first bend gets this spread, so that the bends can share a penalty.
_GENTLEST_SPREAD = 0.5


@dataclass(frozen=True)
class Additive:
    """A fitted additive model of predictors that are already on one scale."""

    smooths: tuple[Smooth, ...]
    """One for each predictor, unless they are too many to bend."""
    coefficients: Coefficients
    smoothing: Smoothing | None

    @classmethod
    def fitted(cls, distinct: DistinctRows) -> "Additive":
        knots = min(_KNOTS, 2 + _MOST_BENDS // distinct.x.shape[1])
        columns = distinct.x.T if knots >= FEWEST_KNOTS else ()
        smooths = tuple(_smooth(pd.Series(x), distinct.weights, knots) for x in columns)
        solution = _solved(smooths, distinct, None)
        return cls(smooths, solution.coefficients, solution.smoothing)

    def refitted(self, distinct: DistinctRows) -> "Additive":
        """Return the fit to other rows, with the same knots and penalties."""
        solution = _solved(self.smooths, distinct, self.smoothing)
        return replace(self, coefficients=solution.coefficients)

    def posteriors(self, x: Floats) -> Floats:
        return self.coefficients.probabilities(_design(self.smooths, x))


def _smooth(x: "pd.Series[float]", weights: Floats, knots: int) -> Smooth:
    smooth = Smooth(weights, x, knots)
    if len(smooth.knots) >= FEWEST_KNOTS:
        spread = np.sqrt(np.average(smooth(x)[:, 1] ** 2, weights=weights))
        smooth.heights[:, 1:] *= _GENTLEST_SPREAD / spread
    return smooth


def _design(smooths: tuple[Smooth, ...], x: Floats) -> Design:
    """Put all the lines into one curve and all the bends into another.

    A curve's first column goes free of its penalty, so here that is a column of zeros.
    """
    bends = (
        s(pd.Series(column))[:, 1:] for s, column in zip(smooths, x.T, strict=False)
    )
    matrix = np.column_stack([np.zeros(len(x)), x, *bends])
    first_bend, width = 1 + x.shape[1], matrix.shape[1]
    curves = {"lines": np.arange(first_bend), "bends": np.r_[0, first_bend:width]}
    return Design(matrix, ("",) * width, curves=curves)


def _solved(
    smooths: tuple[Smooth, ...], distinct: DistinctRows, smoothing: Smoothing | None
) -> Solution:
    design, labels = _design(smooths, distinct.x), tuple(range(distinct.n_ranks))
    rows = Rows.of(design, distinct.ranks, Weights(distinct.weights), labels)
    return solve_in(Parameterisation.of(rows, Cumulative(), smoothing), rows)
