"""Starts that spare Newton's method some passes over the rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ordstat.models.likelihood.kernel import Information
from ordstat.models.likelihood.objective import Objective
from ordstat.models.numerics.newton import LAST_STEP, Position, maximise
from ordstat.system.arrays import Floats

_SMALL_SIZE, _SMALL_CELLS = 40, 50_000  # parameters, and rows times parameters
_PLAIN_STEPS = 10  # without a check that the likelihood rises
_SETTLED_BELOW = 2e-5  # the next step is about its square
_THINNING = 16
# In standard errors of all the rows. The thinned sample's own error is larger.
_THINNED_WITHIN = 3.0
_QUICK_RATE = 0.2  # steps that shrink more slowly are no cheaper than Newton's


def quick_start(objective: Objective, max_iter: int) -> Position | None:
    """Return a point at or near the maximum, if there is a quick way to one."""
    if max_iter <= _PLAIN_STEPS:  # the steps here would escape so low a limit
        return None
    return _as_logistic(objective) or _from_thinned(objective)


@np.errstate(all="ignore")
def _as_logistic(objective: Objective) -> Position | None:
    """Maximise a small logit model, in which NumPy's calls cost more than its work.

    A row's probability is ``F(upper) * F(-lower) * (1 - exp(-gap))``. So the likelihood is
    that of one logistic regression on the bounds, with a like term for each gap.
    """
    chunk, size = objective.chunk, objective.size
    predictors, ranks = chunk.predictors, chunk.ranks.low
    is_small = size <= _SMALL_SIZE and size * len(ranks) <= _SMALL_CELLS
    is_plain = (
        chunk.is_tridiagonal and objective.penalty is None and predictors.offset is None
    )
    if not (is_small and is_plain and chunk.family.link == "logit"):
        return None
    x = predictors.parallel.joined()
    n_cuts = predictors.n_cuts
    weights = chunk.weights
    units = np.eye(n_cuts)
    second, top = ranks.searchsorted([1, n_cuts])
    end = top + len(ranks) - second  # the upper bounds, the lower ones, then the gaps
    bounds = np.zeros((size, end + n_cuts - 1))
    of_slopes, of_cuts = bounds[: len(x)], bounds[len(x) :]
    of_slopes[:, :top], of_slopes[:, top:end] = -x[:, :top], x[:, second:]
    of_cuts[:, :top] = units.take(ranks[:top], axis=1)
    of_cuts[:, top:end] = (-units).take(ranks[second:] - 1, axis=1)
    of_cuts[:, end:] = units[:, 1:] - units[:, :-1]
    counts: Any = np.concatenate(
        [weights[:top], weights[second:], np.bincount(ranks, weights)[1:-1]]
    )
    signs = np.ones(len(counts))
    signs[end:] = -1
    return _logistic_maximum(objective.start(), bounds, counts, signs, len(x))


def _logistic_maximum(
    parameters: Floats, bounds: Floats, counts: Floats, signs: Floats, n_slopes: int
) -> Position | None:
    """Climb ``-sum(counts * signs * log(1 + signs * exp(-parameters @ bounds)))``."""
    length = math.inf
    for _ in range(_PLAIN_STEPS):
        odds = np.exp(parameters @ bounds)
        slopes = 1 / (odds + signs)
        pulls = counts * slopes
        gradient = bounds @ pulls
        information = (bounds * (pulls * slopes * odds)) @ bounds.T
        if length < _SETTLED_BELOW:
            value = -float((counts * signs) @ np.log1p(signs / odds))
            point = Position(
                parameters, value, gradient, Information.of(information, n_slopes)
            )
            return point if math.isfinite(value + information.sum()) else None
        _, step, failed = lapack.dposv(information, gradient)
        if failed:
            return None
        parameters, length = parameters + step, math.sqrt(step @ step)
    return None


def _from_thinned(objective: Objective) -> Position | None:
    """Start from a thinned sample's maximum, where the optimum is unique and rows abound."""
    fewest_rows = _THINNING * max(0 if objective.missed else 1000, 50 * objective.size)
    if objective.may_have_several_maxima or len(objective.weights) < fewest_rows:
        return None
    thinned = _thinned(objective)
    if thinned is None or (null := thinned.at(thinned.start())) is None:
        return None
    result = maximise(thinned, null, 15, enough=_THINNED_WITHIN)
    if not result.converged:
        return None
    point = objective.at(_refined(objective, result.point))
    # A wild row outside the thinned sample can make this worse than no start at all.
    return point if point and point.value > null.value else None


def _thinned(objective: Objective) -> Objective | None:
    """Keep one row in so many, with more weight. Return None if a rank is lost."""
    chunk = objective.chunk.take(np.arange(0, len(objective.weights), _THINNING))
    if not chunk.ranks.totals(chunk.weights, chunk.predictors.n_cuts + 1).all():
        return None
    chunk = replace(chunk, weights=chunk.weights * _THINNING)
    return replace(objective, chunk=chunk, missed=None)


def _refined(objective: Objective, top: Position) -> Floats:
    """Step from a thinned sample's maximum, by its information and all the rows' gradient.

    Under the logit such a step costs a third of Newton's, of which only one is then needed.
    """
    inverse = top.information.inverse()
    parameters = top.parameters
    chunk = objective.chunk
    is_quick = chunk.is_tridiagonal and chunk.family.link == "logit"
    if inverse is None or not (is_quick and chunk.predictors.parallel.is_dense):
        return parameters
    before = math.inf
    while True:
        gradient = chunk.kernel.rough_gradient(parameters)
        if penalty := objective.penalty:
            gradient[penalty.places] -= penalty.at(parameters)[1]
        step = inverse(gradient)
        size = abs(step).max()
        if not size < before * _QUICK_RATE:
            return parameters
        parameters, rate = parameters + step, size / before or _QUICK_RATE
        if size * rate < LAST_STEP / 2:
            return parameters
        before = size
