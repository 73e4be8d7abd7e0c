"""The upper tail of Tukey's studentised range. SciPy's takes a millisecond or more a value."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import special

from ordstat.system.arrays import Floats

_WIDEST = 50.0  # a range of normal means whose tail is about 1e-273
_NORMAL_FROM = 1e8  # degrees of freedom
_MOST_POINTS, _VALUES_A_BATCH = 1_000, 500


@functools.lru_cache(maxsize=16)
def _log_normal_tail(n_means: int) -> Callable[[Floats], Floats]:
    """Return the log of the chance that so many standard normals span more than a width."""
    from scipy.interpolate import make_interp_spline  # it is slow to import

    widths = np.append(np.arange(0, 10, 0.05), np.arange(10, _WIDEST + 0.1, 0.5))
    step = 0.1
    highest = np.arange(-9, _WIDEST / 2 + 9, step)
    below = special.ndtr(highest)
    far_below = (special.ndtr(highest - widths[:, None]) / below).clip(max=1 - 1e-16)
    # Given the highest, some other mean must lie more than the width below it.
    is_wider = -np.expm1((n_means - 1) * np.log1p(-far_below))
    density = n_means * np.exp(-(highest**2) / 2) * below ** (n_means - 1)
    tails = is_wider @ density * step / np.sqrt(2 * np.pi)
    spline = make_interp_spline(widths, np.log(tails), k=5)
    return lambda width: np.where(
        width < _WIDEST, spline(width.clip(max=_WIDEST)), -np.inf
    )


def upper_tail(ranges: Floats, n_means: int, df: Floats) -> Floats:
    log_tail = _log_normal_tail(n_means)
    tails = np.exp(log_tail(ranges))
    estimated = np.flatnonzero((df < _NORMAL_FROM) & np.isfinite(ranges))
    for start in range(0, len(estimated), _VALUES_A_BATCH):
        batch = estimated[start : start + _VALUES_A_BATCH]
        tails[batch] = _over_errors(log_tail, ranges[batch], df[batch])
    return np.asarray(tails.clip(max=1))


def _over_errors(
    log_tail: Callable[[Floats], Floats], ranges: Floats, df: Floats
) -> Floats:
    """Integrate over the logarithm of the estimated error, by the trapezoid rule."""
    spread = 1 / np.sqrt(df)
    low = -np.log1p(ranges**2 / (2 * df)) / 2 - 6 * spread - 23 / df
    high = np.minimum(5 * spread, 2.2)
    needed = (high - low) / np.minimum(0.04, spread / 2)
    logs, step = np.linspace(
        low, high, int(min(needed.max(), _MOST_POINTS)) + 2, retstep=True
    )
    constant = np.log(2) + df / 2 * (np.log(df / 2) - 1) - special.gammaln(df / 2)
    log_density = constant + df * (logs - np.expm1(2 * logs) / 2)
    return np.asarray(
        np.exp(log_density + log_tail(ranges * np.exp(logs))).sum(axis=0) * step
    )
