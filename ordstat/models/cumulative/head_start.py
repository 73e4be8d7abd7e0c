"""Starts that spare Newton's method some passes over the rows."""

import math

import numpy as np
from scipy.linalg import lapack

from ordstat.arrays import Floats
from ordstat.models.cumulative.objective import Objective
from ordstat.models.numerics.links import LINKS
from ordstat.models.numerics.newton import LAST_STEP, Position, maximise

_SMALL_SIZE, _SMALL_CELLS = 40, 50_000  # parameters, and rows times parameters
_PLAIN_STEPS = 10  # without a check that the likelihood rises
_SETTLED_BELOW = 2e-5  # the next step is about its square
_THINNING = 16
# In standard errors of all the rows. The thinned sample's own error is larger.
_THINNED_WITHIN = 3.0
_QUICK_RATE = 0.2  # steps that shrink more slowly are no cheaper than Newton's


def head_start(objective: Objective, max_iter: int) -> Position | None:
    """A point at or near the maximum, if there is a quick way to one."""
    if max_iter <= _PLAIN_STEPS:  # the steps here would escape so low a limit
        return None
    return _as_logistic(objective) or _from_thinned(objective)


@np.errstate(all="ignore")
def _as_logistic(objective: Objective) -> Position | None:
    """The maximum of a small logit model, in which NumPy's calls cost more than its work.

    A row's probability is ``F(upper) * F(-lower) * (1 - exp(-gap))``. So the likelihood is
    that of one logistic regression on the bounds, with a like term for each gap.
    """
    x, ranks, n_cuts = objective.predictors, objective.ranks, int(objective.ranks[-1])
    size = objective.n_slopes + n_cuts
    is_small = size <= _SMALL_SIZE and size * len(ranks) <= _SMALL_CELLS
    is_plain = objective.ridge is None and objective.offset is None
    is_logit = objective.link is LINKS["logit"]
    if not (is_small and is_plain and is_logit and isinstance(x, np.ndarray)):
        return None
    weights, units = objective.weights, np.eye(n_cuts)
    second, top = ranks.searchsorted([1, n_cuts])
    end = top + len(ranks) - second  # the upper bounds, the lower ones, then the gaps
    bounds = np.zeros((size, end + n_cuts - 1))
    of_slopes, of_cuts = bounds[: len(x)], bounds[len(x) :]
    of_slopes[:, :top], of_slopes[:, top:end] = -x[:, :top], x[:, second:]
    of_cuts[:, :top] = units.take(ranks[:top], axis=1)
    of_cuts[:, top:end] = (-units).take(ranks[second:] - 1, axis=1)
    of_cuts[:, end:] = units[:, 1:] - units[:, :-1]
    counts = np.concatenate(
        [weights[:top], weights[second:], np.bincount(ranks, weights)[1:-1]]
    )
    signs = np.ones(len(counts))
    signs[end:] = -1
    parameters = objective.start()
    for _ in range(_PLAIN_STEPS):
        slopes = 1 / (np.exp(parameters @ bounds) + signs)
        pulls = counts * slopes
        information = (bounds * (pulls - pulls * signs * slopes)) @ bounds.T
        _, step, failed = lapack.dposv(information, bounds @ pulls)
        if failed:
            return None
        parameters += step
        if step @ step < _SETTLED_BELOW**2:
            return objective.at(parameters)
    return None


def _from_thinned(objective: Objective) -> Position | None:
    """The maximum for a thinned sample, where the optimum is unique and rows abound."""
    n_parameters = objective.n_slopes + objective.ranks[-1]
    is_unique = objective.link is not LINKS["cauchit"]
    if not is_unique or len(objective.ranks) < _THINNING * max(1000, 50 * n_parameters):
        return None
    thinned = objective.thinned(_THINNING)
    if thinned is None or (null := thinned.at(thinned.start())) is None:
        return None
    result = maximise(thinned, null, 15, enough=_THINNED_WITHIN)
    if not result.converged:
        return None
    point = objective.at(_refined(objective, result.point))
    # A wild row outside the thinned sample can make this worse than no start at all.
    return point if point and point.value > null.value else None


def _refined(objective: Objective, top: Position) -> Floats:
    """Steps from a thinned sample's maximum, by its information and all the rows' gradient.

    Under the logit they cost a third of Newton's, of which only one is then needed.
    """
    inverse, parameters = top.information.inverse(), top.parameters
    is_dense = isinstance(objective.predictors, np.ndarray)
    if inverse is None or objective.link is not LINKS["logit"] or not is_dense:
        return parameters
    before = math.inf
    while True:
        step = inverse(objective.gradient(parameters))
        size = abs(step).max()
        if not size < before * _QUICK_RATE:
            return parameters
        parameters, rate = parameters + step, size / before or _QUICK_RATE
        if size * rate < LAST_STEP / 2:
            return parameters
        before = size
