"""Quantiles of distributions of ranks: a rank, or a number interpolated as in R's ``orm``.

With ``C[j]`` the chance of the value ``v[j]`` or less, the interpolation runs through
``(0, v[0])``, each ``(C[j], knots[j])`` and ``(1, v[-1])``. The knots move steadily from
the lowest value at the first threshold to the highest value at the last.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from ordstat.effects.differentiated import Distributions
from ordstat.effects.probability_intervals import COLUMNS, at_thresholds
from ordstat.inference.variance.variance import Variance
from ordstat.models.numerics.banded_rows import Gradients
from ordstat.models.numerics.links import Link
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import MANY_RANKS

_SECANT_REACH = 1.96  # standard errors
_LEAST_REACH = 1e-7
_LOPSIDED_FROM = 0.9

Curve: TypeAlias = Callable[[Ints], Floats]
"""From some thresholds of each row to the cumulative probabilities there."""


class Scale(NamedTuple):
    """The values that a quantile is interpolated between."""

    values: Floats
    is_continuous: bool
    has_open_ends: bool
    """Whether the first and the last stand for whatever lies beyond a limit."""


class Crossing(NamedTuple):
    """Where curves reach their shares."""

    cuts: Ints
    """The first threshold that reaches the share, which may lie one past the last."""
    along: Floats
    """How far the share lies from the threshold before to that one; NaN if it is unknown."""

    @classmethod
    def of(cls, curve: Curve, n_cuts: int, shares: Floats) -> "Crossing":
        """Find it by bisection, so that few of a continuous outcome's thresholds are needed."""
        low, high = np.zeros(shares.shape, dtype=np.intp), np.full(shares.shape, n_cuts)
        start, stop = np.zeros(shares.shape), np.ones(shares.shape)
        is_unknown = np.zeros(shares.shape, dtype=bool)
        while (is_open := low < high).any():
            middle = (low + high) // 2
            height = curve(middle.clip(max=n_cuts - 1))
            rises, falls = is_open & (height < shares), is_open & ~(height < shares)
            low[rises], start[rises] = middle[rises] + 1, height[rises]
            high[falls], stop[falls] = middle[falls], height[falls]
            is_unknown |= is_open & np.isnan(height)
        along = (shares - start) / (stop - start).clip(min=1e-300)
        return cls(low, np.where(is_unknown, np.nan, along))

    def neighbours(self, n_cuts: int) -> list[tuple[Ints, Floats]]:
        """Return the thresholds on either side, each with its weight."""
        before, own = (self.cuts - 1).clip(min=0), self.cuts.clip(max=n_cuts - 1)
        return [(before, 1 - self.along), (own, self.along)]

    def value(self, curve: Curve, values: Floats) -> Floats:
        """Interpolate the knots that this curve gives the values."""
        n_cuts, steps = len(values) - 1, np.diff(values)
        knots = (
            weight * (values[cuts] + _progress(curve, cuts, n_cuts)[0] * steps[cuts])
            for cuts, weight in self.neighbours(n_cuts)
        )
        return np.asarray(sum(knots))


def _progress(curve: Curve, cuts: Ints, n_cuts: int) -> tuple[Floats, Floats]:
    """Return how far each knot lies towards the next value, and the chance that it spans."""
    first, last = (curve(np.full((len(cuts), 1), end)) for end in (0, n_cuts - 1))
    span = (last - first).clip(min=1e-300)
    return np.where(cuts < max(n_cuts - 1, 1), (curve(cuts) - first) / span, 1), span


class Quantiles(NamedTuple):
    """Interpolated quantiles, by row and share."""

    estimates: Floats
    cuts: Ints
    weights: Floats
    """With `cuts`, what `Distributions.gradient_near` takes to give their gradient."""


def interpolated(
    source: Distributions,
    scale: Scale,
    shares: Sequence[float],
    errors_of: Callable[[Ints, Floats], Floats],
) -> Quantiles:
    """Find the quantiles. `errors_of` gives the errors of sums, as `gradient_near` takes them.

    Between close values the slope of the quantile function is mostly noise. So, as in
    Woodruff (1952), it is taken across the whole interval of the share.
    """
    values, n_cuts = scale.values, len(scale.values) - 1
    wanted = np.tile(shares, (source.shape[0], 1))

    def curve(cuts: Ints) -> Floats:
        return np.asarray(source.sides(cuts)[0])

    crossing = Crossing.of(curve, n_cuts, wanted)
    cuts, along = crossing
    of_share = np.zeros((4, *wanted.shape))
    of_share[:2] = (1 - along) * (cuts > 0), along * (cuts < n_cuts)
    errors = errors_of(cuts, of_share).reshape(wanted.shape)
    reach = np.fmax(_SECANT_REACH * errors, _LEAST_REACH)
    estimates = crossing.value(curve, values)

    def at(ends: Floats) -> Floats:
        return np.array(
            [Crossing.of(curve, n_cuts, end).value(curve, values) for end in ends]
        )

    if scale.is_continuous:
        slopes = _slopes_of_many(at, estimates, wanted, reach)
    else:
        ends = np.clip([wanted - reach, wanted + reach], 0, 1)
        slopes = np.ptp(at(ends), axis=0) / np.ptp(ends, axis=0)
    weights = -slopes * of_share
    is_inside = (cuts > 0) & (cuts < n_cuts)  # the outer knots do not move
    for place, (near, weight) in enumerate(crossing.neighbours(n_cuts)):
        progress, span = _progress(curve, near, n_cuts)
        pull = is_inside * weight * np.diff(values)[near] / span
        weights[place] += pull
        weights[2:] -= pull * np.array([1 - progress, progress])
    if scale.has_open_ends:
        estimates[~is_inside] = weights[:, ~is_inside] = np.nan
    return Quantiles(estimates, cuts, weights)


def _slopes_of_many(
    at: Callable[[Floats], Floats], estimates: Floats, shares: Floats, reach: Floats
) -> Floats:
    """Take the share's interval on the logit scale, so that it stops short of the extremes.

    Beside a spike or a gap, the quantile's own interval lies nearly all on one side. A symmetric
    one must then reach as far on both.
    """
    step = reach / (shares * (1 - shares))
    below, above = at(special.expit(special.logit(shares) + np.array([-step, step])))
    longer = np.maximum(above - estimates, estimates - below)
    is_lopsided = longer > _LOPSIDED_FROM * (above - below)
    return np.asarray(np.where(is_lopsided, longer, (above - below) / 2) / reach)


def quantiles(
    source: Distributions,
    scale: Scale,
    shares: Sequence[float],
    variance: Variance | None,
) -> tuple[Floats, Gradients]:
    """Return the interpolated quantiles by row and share, and a row of gradient for each."""

    def errors_of(cuts: Ints, weights: Floats) -> Floats:
        if variance is None:
            return np.full(cuts.shape, np.nan)
        return variance.errors(source.gradient_near(cuts, weights))

    estimates, cuts, weights = interpolated(source, scale, shares, errors_of)
    return estimates, source.gradient_near(cuts, weights)


def quantile_intervals(
    source: Distributions,
    scale: Scale | None,
    shares: Sequence[float],
    variance: Variance | None,
    alpha: float,
    link: Link,
) -> dict[str, Floats]:
    """Return tidy columns, with the limits at which the cumulative probabilities' band meets q.

    Without a `scale` to interpolate, they count the ranks from 0.
    """
    n_rows, n_cuts = source.shape[0], source.shape[1] - 1
    wanted = np.tile(shares, (n_rows, 1))

    def height(name: str, cuts: Ints) -> Floats:
        if name == "estimate":
            return np.asarray(source.sides(cuts)[0])
        band = at_thresholds(source, cuts, variance, alpha, link)
        return band[name].reshape(cuts.shape)

    names = "estimate", "conf_high", "conf_low"
    curves: list[Curve] = [partial(height, name) for name in names]
    # With more values the knots hardly move, and the limits are exactly those of ``orm``.
    of_knots = [curves[0]] * 3
    if n_cuts < MANY_RANKS:
        every = np.tile(np.arange(n_cuts), (n_rows, 1))
        curves = of_knots = [_rising(curve(every)) for curve in curves]
    results = []
    # What the estimate and each limit become, below and above the measured range.
    first, last = (np.nan, np.nan) if scale is None else scale.values[[0, -1]]
    outside = (np.nan, np.nan), (-np.inf, last), (first, np.inf)
    for curve, knots, beyond in zip(curves, of_knots, outside, strict=True):
        crossing = Crossing.of(curve, n_cuts, wanted)
        if scale is None:
            results.append(
                np.where(np.isnan(crossing.along), np.nan, crossing.cuts).ravel()
            )
        else:
            quantile = crossing.value(knots, scale.values)
            if scale.has_open_ends:
                is_known = ~np.isnan(quantile)
                for cut, value in zip((0, n_cuts), beyond, strict=True):
                    quantile[is_known & (crossing.cuts == cut)] = value
            results.append(quantile.ravel())
    errors = np.full(wanted.size, np.nan)
    if scale is not None and variance:
        errors = variance.errors(quantiles(source, scale, shares, variance)[1])
    return dict(zip(COLUMNS, (results[0], errors, *results[1:]), strict=True))


def _rising(heights: Floats) -> Curve:
    """Sort a band's edge, which need not rise where a threshold is poorly known."""
    rising = np.sort(heights, axis=1)
    rising[np.isnan(heights).any(axis=1)] = np.nan
    return lambda cuts: np.take_along_axis(rising, cuts, axis=1)
