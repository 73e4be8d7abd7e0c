"""The likelihood of a continuous outcome with detection limits, in linear time.

A range that is open at one end meets a single threshold, so the information stays tridiagonal.
"""

import math

import numpy as np

from ordstat.data.ranks.bounds import Ranks
from ordstat.formula.matrix import indicators
from ordstat.models.likelihood.kernel import Information
from ordstat.models.numerics.newton import Position
from ordstat.models.numerics.shifted import Shifted
from ordstat.system.arrays import Floats
from ordstat.system.limits import MAX_RANKS


def has_only_limits(bounds: Ranks, n_ranks: int) -> bool:
    """Tell whether there are many ranks and some ranges, each of which reaches an end."""
    if bounds.are_exact or n_ranks <= MAX_RANKS:
        return False
    return not (bounds.is_range & (bounds.low > 0) & (bounds.high < n_ranks - 1)).any()


def with_open_ranges(
    shifted: Shifted, bounds: Ranks, weights: Floats, coefficients: Floats
) -> Position | None:
    if not (np.diff(shifted.cuts) > 0).all():
        return None
    cuts, terms = shifted.terms(bounds)
    columns, size = shifted.columns, len(shifted.cuts) + 2
    slopes = terms.slopes * weights[:, None]
    information = terms.information * weights[:, None, None]
    pulls, value = information.sum(axis=2), float(weights @ terms.log_p)
    if not math.isfinite(value + information.sum()):
        return None

    def by_cut(at_bounds: Floats) -> Floats:
        return np.bincount(cuts.ravel() + 1, at_bounds.ravel(), size)[1:-1].astype(
            float
        )

    lower, upper = (indicators(cuts[:, end] + 1, pulls[:, end], size) for end in (0, 1))
    is_between = bounds.low == bounds.high
    couplings = np.bincount(bounds.low, information[:, 0, 1] * is_between, size - 1)
    blocks = Information(
        columns.gram(pulls.sum(axis=1)),
        -columns.sums(lower + upper).T[1:-1],
        by_cut(information.diagonal(axis1=1, axis2=2)),
        couplings[1:-1].astype(float),
    )
    gradient = np.concatenate([-columns.sums(slopes.sum(axis=1)), by_cut(slopes)])
    return Position(coefficients, value, gradient, blocks)
