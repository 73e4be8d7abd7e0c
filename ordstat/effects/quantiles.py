"""Quantiles of distributions of ranks: a rank, or a number interpolated as in R's ``orm``.

With ``C[j]`` the chance of the value ``v[j]`` or less, the interpolation runs through
``(0, v[0])``, each ``(C[j], knots[j])`` and ``(1, v[-1])``. The knots move steadily from
the lowest value at the first threshold to the highest value at the last.
"""

from collections.abc import Sequence

import numpy as np

from ordstat.effects.probabilities import COLUMNS, Differentiated, with_intervals
from ordstat.inference.variance.variance import Variance
from ordstat.system.arrays import Floats, Ints

_SECANT_REACH = 1.96  # standard errors
_LEAST_REACH = 1e-7
_MOST_WITH_MOVING_KNOTS = 50
"""With more values the knots hardly move, and the limits are exactly those of ``orm``."""


def _progress(up_to: Floats) -> tuple[Floats, Floats]:
    """Return how far each knot lies towards the next value, and the chance that it spans."""
    span = (up_to[:, -1:] - up_to[:, :1]).clip(min=1e-300)
    return (up_to - up_to[:, :1]) / span, span


def _knots(up_to: Floats, values: Floats) -> Floats:
    return values[:-1] + _progress(up_to)[0] * np.diff(values)


def _count_below(up_to: Floats, shares: Floats) -> Ints:
    return np.asarray((up_to[:, None] < shares[..., None]).sum(axis=2))


def _segments(up_to: Floats, shares: Floats) -> tuple[Ints, Floats]:
    """Return each share's segment, the first of which starts at 0, and how far along it is."""
    ends = np.pad(up_to, ((0, 0), (1, 1)), constant_values=(0, 1))
    places = _count_below(up_to, shares)
    start, stop = (np.take_along_axis(ends, places + k, axis=1) for k in (0, 1))
    return places, (shares - start) / (stop - start).clip(min=1e-300)


def _between(
    at_cuts: Floats, places: Ints, along: Floats, mode: str = "edge"
) -> Floats:
    """Interpolate numbers by row and threshold, which may have a further axis."""
    further = at_cuts.ndim - 2
    padded = np.pad(at_cuts, [(0, 0), (1, 1), *[(0, 0)] * further], mode)  # type: ignore[call-overload]
    rows, along = np.arange(len(at_cuts))[:, None], along[(..., *[None] * further)]
    return np.asarray(
        (1 - along) * padded[rows, places] + along * padded[rows, places + 1]
    )


def quantiles(
    proba: Differentiated,
    values: Floats,
    shares: Sequence[float],
    variance: Variance | None,
) -> Differentiated:
    """Return the interpolated quantiles, from probabilities with a cumulative gradient.

    Between close values the slope of the quantile function is mostly noise. So, as in
    Woodruff (1952), it is taken across the whole interval of the share.
    """
    up_to, gradient = proba.value.cumsum(axis=1)[:, :-1], proba.gradient
    knots, wanted = _knots(up_to, values), np.tile(shares, (len(up_to), 1))
    segments = _segments(up_to, wanted)
    estimates = _between(knots, *segments)
    of_share = _between(gradient, *segments, "constant")
    errors = Differentiated(wanted, of_share).tested(variance, 0.05).std_error
    reach = np.fmax(_SECANT_REACH * errors.reshape(wanted.shape), _LEAST_REACH)
    low, high = (wanted - reach).clip(min=0), (wanted + reach).clip(max=1)
    below, above = (_between(knots, *_segments(up_to, end)) for end in (low, high))
    slopes = (above - below) / (high - low)
    progress, span = (each[..., None] for each in _progress(up_to))
    first, last = gradient[:, :1], gradient[:, -1:]
    of_progress = (gradient - first - progress * (last - first)) / span
    of_knots = _between(np.diff(values)[:, None] * of_progress, *segments)
    return Differentiated(estimates, of_knots - slopes[..., None] * of_share)


def quantile_intervals(
    proba: Differentiated,
    values: Floats | None,
    shares: Sequence[float],
    variance: Variance | None,
    alpha: float,
) -> dict[str, Floats]:
    """Return tidy columns, with the limits at which the cumulative probabilities' band meets q.

    Without `values` to interpolate, they count the ranks from 0.
    """
    band, n_rows = with_intervals(proba, variance, alpha, "at_most"), len(proba.value)
    curves = [
        band[k].reshape(n_rows, -1) for k in ("estimate", "conf_high", "conf_low")
    ]
    wanted, results = np.tile(shares, (n_rows, 1)), []
    for curve in curves:
        # A band need not rise where a threshold is poorly known.
        rising = np.sort(curve, axis=1)
        if values is None:
            quantile: Floats = _count_below(rising, wanted).astype(float)
        else:
            are_moving = len(values) <= _MOST_WITH_MOVING_KNOTS
            knots = _knots(rising if are_moving else curves[0], values)
            quantile = _between(knots, *_segments(rising, wanted))
        quantile[np.isnan(curve).any(axis=1)] = np.nan
        results.append(quantile.ravel())
    errors = np.full(wanted.size, np.nan)
    if values is not None:
        errors = (
            quantiles(proba, values, shares, variance).tested(variance, alpha).std_error
        )
    return dict(zip(COLUMNS, (results[0], errors, *results[1:]), strict=True))
