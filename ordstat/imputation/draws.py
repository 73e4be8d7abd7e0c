"""Drawing one column's missing values, given the others: first parameters, then values.

The regressors `x` have one row a regressor. Every draw is the place of a `known` row, whose
value is then copied. An equation with many regressors keeps the information of an earlier
round for as long as its mode stays near, since that is nearly all of its cost.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack

from ordstat.formula.design import Design
from ordstat.imputation.posterior import Mode, Posterior, prior_precisions
from ordstat.models.likelihood.blocks import Blocks
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.families import (
    CumulativeFamily,
    Family,
    MultinomialFamily,
)
from ordstat.models.likelihood.objective import Objective
from ordstat.models.numerics.links import LINKS
from ordstat.system.arrays import Floats, Ints

DONORS = 5
_RIDGE = 1e-5
_CLOSE_ENOUGH = 0.01  # of a standard error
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
        factor = np.linalg.cholesky(centred @ centred.T + ridge * np.eye(width)).T
        mode = Mode(lapack.dpotrs(factor, centred @ y)[0], factor)
    centre = given.sums(np.ones(n)) / n
    fitted = (mode.parameters @ x)[known] - mode.parameters @ centre
    df = max(n - 1 - min(width, n // 2), 1)
    sd = np.sqrt(((y - fitted) ** 2).sum() / rng.chisquare(df))
    # A predictor that is constant in the observed rows tells nothing of the others.
    varies = (mode.factor**2).sum(axis=0) > ridge * (1 + 1e-7)
    slopes = mode.parameters + sd * (mode.drawn(rng) - mode.parameters) * varies
    wanted = slopes @ x[:, gaps] - slopes @ centre + sd * rng.normal() / np.sqrt(n)
    fitted = fitted.round(12)
    order = np.argsort(fitted, kind="stable")
    return np.asarray(order[_near(fitted[order], wanted, rng)]), mode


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


@lru_cache
def _layout(is_ordered: bool, width: int, n_cuts: int) -> tuple[Blocks, Floats]:
    """Return the parameters' blocks, and a 1 for each that is a slope."""
    lay_out = Blocks.parallel if is_ordered else Blocks.by_rank
    blocks = lay_out(np.ones(width, dtype=bool), n_cuts)
    return blocks, 1.0 * np.isin(np.arange(blocks.size), blocks.places("location"))


def _mode(
    family: Family, given: Given, ranks: Ints, last: Mode | None
) -> tuple[Mode, Blocks]:
    blocks, is_slope = _layout(family.is_ordered, len(given.x), int(ranks.max()))
    design = Design(given.x.take(given.known, axis=1).T, ("",) * len(given.x))
    likelihood = Objective.of(family, blocks, design, ranks, np.ones(len(ranks)))
    start = last.parameters if last else None
    enough = _CLOSE_ENOUGH if blocks.size <= _MANY_PARAMETERS else None
    return Posterior(likelihood, is_slope).mode(start, enough), blocks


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
    mode, blocks = _mode(family, given, places[codes], last)
    unknown = Design(given.x[:, given.gaps].T, ("",) * len(given.x))
    proba = Coefficients(family, blocks, mode.drawn(rng)).probabilities(unknown)
    return proba[:, places], mode
