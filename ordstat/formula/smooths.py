"""``s()``: a natural cubic spline whose roughness is the sum of its squared coefficients.

Its first column is the straight line, which costs nothing. The others are its bends, from
the gentlest to the sharpest, each with an integrated squared curvature of 1.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from ordstat.data.ranks.levels import plain_labels
from ordstat.data.ranks.non_answers import recognised_no_answers
from ordstat.formula.factors import codes_of
from ordstat.formula.transforms import (
    Training,
    Transform,
    numbers_in,
    training_numbers,
    whole_number,
)
from ordstat.system.arrays import Floats

USUAL_KNOTS = 10
FEWEST_KNOTS, _MOST_KNOTS = 3, 100
_CLOSEST_KNOTS = 1e-9  # of the range


class Smooth(Transform):
    """The spline of mgcv's ``bs="cr"``. It sums to zero over the training rows.

    An ordered factor's levels count as 0, 1, 2 and so on. Rows with too few distinct values
    get fewer knots, since a training part may lack some that the whole table has.
    """

    knots: Floats
    heights: Floats
    """Each column's value at each knot."""
    levels: tuple[Hashable, ...]
    n_asked: int
    """The number of knots that it should have."""

    def __init__(
        self, weights: Training, x: Any, k: Any = None, bs: Any = "cr"
    ) -> None:
        self.levels = _ordered_levels(x)
        if bs != "cr":
            raise ValueError('its basis is the cubic spline, bs="cr". Leave out bs=')
        most = USUAL_KNOTS
        if k is not None:
            most = whole_number("k", k, FEWEST_KNOTS, _MOST_KNOTS)
        values, counts = training_numbers(pd.Series(self._positions(x)), weights)
        distinct = np.unique(values)
        self.knots = np.quantile(distinct, np.linspace(0, 1, min(most, len(distinct))))
        self.n_asked = FEWEST_KNOTS if self.levels and k is None else most
        self.heights = (self.knots - np.average(values, weights=counts))[:, None]
        if len(self.knots) >= FEWEST_KNOTS:
            bends = _bends(self.knots, values, counts)
            self.heights = np.hstack([self.heights, bends])

    def _positions(self, x: Any) -> Floats:
        if self.levels:
            return codes_of(x, self.levels, x.name).astype(float)
        return numbers_in(x)

    def __call__(self, x: Any) -> Floats:
        values = self._positions(x)
        if len(self.knots) < FEWEST_KNOTS:
            return np.asarray(values[:, None] - self.knots[0] + self.heights[0])
        return _through(self.knots, self.heights, values)


def _ordered_levels(x: Any) -> tuple[Hashable, ...]:
    """Return an ordered factor's levels, less any unused non-answer. Numbers have none."""
    if not isinstance(x, pd.Series) or x.dtype.kind in "fb":
        return ()
    if isinstance(x.dtype, pd.CategoricalDtype) and x.cat.ordered:
        levels = plain_labels(x.cat.categories)
        left_out = set(recognised_no_answers(levels, {})).difference(x.unique())
        return tuple(level for level in levels if level not in left_out)
    raise ValueError(
        f"{x.name} is neither numbers nor an ordered factor. Give its levels from the "
        f'lowest to the highest, as in s(ordered({x.name}, levels=c("low", "mid", "high")))'
    )


def _through(knots: Floats, heights: Floats, values: Floats) -> Floats:
    """Evaluate the natural splines with these heights, which are straight past the ends."""
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(knots, heights, bc_type="natural")
    inside = values.clip(knots[0], knots[-1])
    columns: Floats = spline(inside)
    if len(beyond := np.flatnonzero(values != inside)):
        slopes = spline(inside[beyond], nu=1)
        columns[beyond] += (values - inside)[beyond, None] * slopes
    return columns


def _bends(knots: Floats, values: Floats, counts: Floats) -> Floats:
    """Return the bends' heights at the knots.

    Over the rows they are uncorrelated with each other and with the line (Demmler and
    Reinsch, 1975). The curvature is measured with the knots' range as the unit.
    """
    places = (knots - knots[0]) / np.ptp(knots)
    gaps = np.diff(places)
    if gaps.min() < _CLOSEST_KNOTS:
        raise ValueError(
            f"nearly all its values are bunched together, far from {knots[-1]:g} or "
            f"{knots[0]:g}. Look for a wild value, or smooth its logarithm"
        )
    # The squared curvature's integral, in terms of the curvatures at the inner knots.
    integral = np.diag((gaps[1:] + gaps[:-1]) / 3)
    integral += np.diag(gaps[1:-1] / 6, 1) + np.diag(gaps[1:-1] / 6, -1)
    # The slopes of the chords change at those knots by `integral` times the curvatures.
    changes = linalg.cholesky(integral, lower=True)
    heights = (places[:, None] - places[1:-1]).clip(min=0) @ changes

    cardinal = _through(knots, np.eye(len(knots)), values)
    root = linalg.cholesky(
        (cardinal.T * counts) @ cardinal / counts.sum() + 1e-14 * np.eye(len(knots))
    )
    line = np.column_stack([np.ones(len(knots)), places])
    heights -= line @ np.linalg.lstsq(root @ line, root @ heights, rcond=None)[0]
    heights = heights @ np.linalg.svd(root @ heights, full_matrices=False)[2].T
    # Each platform's SVD has signs of its own.
    return np.asarray(heights * np.where(heights[0] < 0, -1, 1))
