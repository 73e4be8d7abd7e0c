"""Drawing one column's missing values, given the others: first parameters, then values.

The regressors `x` have one row a regressor. Every draw is the place of a `known` row, whose
value is then copied. An equation with many regressors keeps the information of an earlier
round for as long as its mode stays near, since that is nearly all of its cost.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import linalg
from scipy.linalg import lapack

from ordstat.formula.matrix import Matrix
from ordstat.imputation.posterior import Mode, Posterior, objective_of, prior_precisions
from ordstat.models.likelihood.families import (
    CumulativeFamily,
    Family,
    MultinomialFamily,
)
from ordstat.models.likelihood.predictors import LinearPredictors
from ordstat.models.numerics.links import LINKS
from ordstat.system.arrays import Floats, Ints

DONORS = 5
_RIDGE = 1e-5
_MANY_PARAMETERS = 50
_NEAR = 0.25  # the mean square of a step, in standard errors
_LOGIT = LINKS["logit"]


class Given(NamedTuple):
    x: Floats
    known: Ints
    """The columns of `x` that the equation is fitted to."""
    gaps: Ints

    def sums(self, values: Floats) -> Floats:
        """Add up the regressors of the known rows, each times its value."""
        return self.x @ np.bincount(self.known, values, self.x.shape[1])


def _stepped(mode: Mode, gradient: Floats, variance: float = 1.0) -> Mode | None:
    """Take Newton's step with the earlier information, unless it is too long for that."""
    step = lapack.dpotrs(mode.factor, gradient)[0]
    is_near = step @ gradient < _NEAR * len(step) * variance
    return Mode(mode.parameters + step, mode.factor) if is_near else None


def matched(
    given: Given, y: Floats, last: Mode | None, rng: Generator
) -> tuple[Ints, Mode]:
    """Match predictive means: each gap copies one of the rows predicted most like it."""
    x, known, gaps = given
    n, width, y = len(known), len(x), (y - y.mean()) / (np.ptp(y) or 1)
    # With nearly as many predictors as rows, a larger ridge must leave a residual.
    ridge, mode = _RIDGE * n if n > 2 * width else width / 16, None
    if last and width > _MANY_PARAMETERS:
        left = y - (last.parameters @ x)[known]
        gradient = given.sums(left - left.mean()) - ridge * last.parameters
        mode = _stepped(last, gradient, left.var())
    if mode is None:
        centred = x.take(known, axis=1)
        centred -= centred.mean(axis=1, keepdims=True)
        factor = linalg.cholesky(centred @ centred.T + ridge * np.eye(width))
        mode = Mode(linalg.cho_solve((factor, False), centred @ y), factor)
    centre = given.sums(np.ones(n)) / n
    fitted = (mode.parameters @ x)[known] - mode.parameters @ centre
    df = max(n - 1 - min(width, n // 2), 1)
    sd = np.sqrt(((y - fitted) ** 2).sum() / rng.chisquare(df))
    # A predictor that is constant in the observed rows tells nothing of the others.
    varies = (mode.factor**2).sum(axis=0) > ridge * (1 + 1e-7)
    slopes = mode.parameters + sd * (mode.drawn(rng) - mode.parameters) * varies
    wanted = slopes @ x[:, gaps] - slopes @ centre + sd * rng.normal() / np.sqrt(n)
    order = np.argsort(fitted.round(12), kind="stable")
    return np.asarray(order[_near(fitted[order].round(12), wanted, rng)]), mode


def _near(ordered: Floats, wanted: Floats, rng: Generator) -> Ints:
    """Draw one of each value's nearest neighbours, or a row that is tied with it."""
    count = min(DONORS, len(ordered))
    # The nearest form a window, which moves on when its far end is nearer than its start.
    starts = np.searchsorted((ordered[:-count] + ordered[count:]) / 2, wanted)
    chosen = ordered[starts + rng.integers(count, size=len(wanted))]
    # Where factors alone predict, whole cells tie, and the drawn slopes change nothing.
    # A Bayesian bootstrap of the tied rows then carries the uncertainty.
    ends = np.append(0, rng.exponential(size=len(ordered)).cumsum())
    low, high = (
        ends[np.searchsorted(ordered, chosen, side)] for side in ("left", "right")
    )
    return np.asarray(np.searchsorted(ends[1:-1], rng.uniform(low, high), side="right"))


def _mode(
    family: Family, given: Given, ranks: Ints, last: Mode | None
) -> tuple[Mode, LinearPredictors]:
    """Also return the predictors of the gaps."""
    n_cuts, width = int(ranks.max()), len(given.x)

    def predictors(rows: Ints) -> LinearPredictors:
        x = given.x.take(rows, axis=1)
        some, none = Matrix(x), Matrix(x[:0])
        if family.is_ordered:
            return LinearPredictors(n_cuts, some, none, none)
        return LinearPredictors(n_cuts, none, some, none)

    likelihood = objective_of(family, predictors(given.known), ranks)
    is_slope = np.ones(likelihood.size)
    first_cut = width if family.is_ordered else 0
    is_slope[first_cut : first_cut + n_cuts] = 0
    mode = Posterior(likelihood, is_slope).mode(last.parameters if last else None)
    return mode, predictors(given.gaps)


def by_cumulative(
    given: Given, ranks: Ints, last: Mode | None, rng: Generator
) -> tuple[Floats, Mode]:
    """Return the gaps' probabilities under a drawn cumulative model, and its mode."""
    x, known, gaps = given
    width, mode = len(x), None
    if last and width > _MANY_PARAMETERS:
        slopes, cuts = np.split(last.parameters, [width])
        terms = _LOGIT.row_terms(cuts, (slopes @ x)[known], ranks)
        of_slopes = (
            -given.sums(terms.d_lower + terms.d_upper)
            - prior_precisions(slopes) * slopes
        )
        of_cuts = (
            np.bincount(ranks, terms.d_lower)[1:]
            + np.bincount(ranks, terms.d_upper)[:-1]
        )
        mode = _stepped(last, np.concatenate([of_slopes, of_cuts]))
    if mode is None:
        mode = _mode(CumulativeFamily(), given, ranks, last)[0]
    slopes, cuts = np.split(mode.drawn(rng), [width])
    # The draws of two thresholds around a rare level may cross.
    return _LOGIT.rank_probabilities(np.sort(cuts), slopes @ x[:, gaps]), mode


def by_multinomial(
    given: Given, codes: Ints, last: Mode | None, rng: Generator
) -> tuple[Floats, Mode]:
    """Return the gaps' probabilities under a drawn multinomial model, and its mode.

    The commonest level is the reference, so that no rare one unsettles all the others.
    """
    places = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    family = MultinomialFamily()
    mode, of_gaps = _mode(family, given, places[codes], last)
    return family.probabilities(of_gaps.at(mode.drawn(rng)))[:, places], mode
