"""``rcs()``: Harrell's restricted cubic spline, with the knots and the basis of R's rms."""

from functools import partial
from typing import Any

import numpy as np

from ordstat.formula.transforms import (
    Digest,
    Training,
    Transform,
    numbers_in,
    quantiles_of,
    training_numbers,
    whole_number,
)
from ordstat.system.arrays import Floats

_MOST_KNOTS = 30
_TIED_FROM = 0.05
_FEW_ROWS = 100


class RestrictedSpline(Transform):
    """A cubic spline that is straight past its outer knots. Its first column is `x` itself."""

    def __init__(self, weights: Training, x: Any, parms: Any = 5) -> None:
        if np.ndim(parms):
            knots = np.asarray(parms, dtype=float)
        else:
            count = whole_number("the number of knots", parms, 3, _MOST_KNOTS)
            knots = _default_knots(x, weights, count)
        self.knots = np.unique(knots)
        if len(self.knots) < 3 or not np.isfinite(self.knots).all():
            raise ValueError(
                "it needs three different knots. List them, as in rcs(x, c(1, 5, 20)), or "
                "use factor() for a column with few values"
            )

    def __call__(self, x: Any) -> Floats:
        values, knots = numbers_in(x), self.knots
        unit = (knots[-1] - knots[0]) ** (2 / 3)
        # Past the last knot the cubes cancel, so the straight line is continued instead.
        inside = np.minimum(values, knots[-1])[:, None]
        reach = (inside - knots[:-1]).clip(min=0) / unit
        powers = reach**3 + 3 * reach**2 * (values[:, None] - inside) / unit
        ratios = (knots[-1] - knots[:-2]) / (knots[-1] - knots[-2])
        return np.column_stack([values, powers[:, :-1] - ratios * powers[:, -1:]])


def _default_knots(x: Any, weights: Training, count: int) -> Floats:
    """Space the knots' quantiles evenly. A heap of rows at one end gets a knot beside it."""
    values, frequencies = training_numbers(x, weights)
    outer = 0.1 if count == 3 else 0.05 if count <= 6 else 0.025
    if isinstance(weights, Digest):
        return _of_partitions(x, weights, count, outer)
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) - 2 <= count:
        return distinct[1:-1]
    counts = np.bincount(places, frequencies)
    is_heap = counts / counts.sum() >= _TIED_FROM - 1e-12
    has_low, has_high = is_heap[[0, -1]] & ~is_heap[1:-1].any()
    # Neither a heap nor the knot beside it counts towards the other knots.
    rest = slice(2 * int(has_low), len(distinct) - 2 * int(has_high))
    quantiles = partial(
        quantiles_of, x, weights, low=distinct[rest][0], high=distinct[rest][-1]
    )
    beside = distinct[[1, -2]][[has_low, has_high]]
    if (count := count - len(beside)) == 1:
        return np.append(beside, quantiles([0.5]))
    knots = quantiles(np.linspace(0.5 if count == 2 else outer, 1 - outer, count))
    if len(np.unique(knots)) < min(count, 3):
        knots = quantiles(np.linspace(outer, 1 - outer, 2 * count))
    if 5 < (n_rows := counts[rest].sum()) < _FEW_ROWS:  # the fifth value from each end
        low, high = quantiles(np.array([4, n_rows - 5]) / (n_rows - 1))
        knots[0] = knots[0] if has_low else low
        knots[count - 1] = knots[count - 1] if has_high else high
    return np.append(beside, knots)


def _of_partitions(x: Any, digest: Digest, count: int, outer: float) -> Floats:
    """Only quantiles are known of such rows, and those settle the knots if nothing is tied."""
    shares = np.linspace(outer, 1 - outer, count)
    knots, ends = np.split(
        quantiles_of(x, digest, np.append(shares, [0, 0.049, 0.951, 1])), [count]
    )
    has_ties = ends[0] == ends[1] or ends[2] == ends[3] or not np.diff(knots).all()
    if has_ties or digest.weights.sum() < _FEW_ROWS:
        listed = ", ".join(f"{knot:.6g}" for knot in np.unique(knots))
        raise ValueError(
            "over partitions, its knots cannot be placed among few or tied values. List "
            f"them, as in rcs({x.name}, c({listed}))"
        )
    return knots
