"""P-values and intervals that hold their level over a family of comparisons."""

from dataclasses import replace

import numpy as np
from scipy import special

from ordstat.inference.variance.studentised_range import upper_tail
from ordstat.inference.variance.variance import Wald
from ordstat.system.arrays import Floats

ADJUSTMENTS = ("tukey", "holm", "bonferroni", "none")
_MOST_QUANTILES = 6


def holm(p_values: Floats) -> Floats:
    """Adjust by Holm's method. Missing p-values stay missing, and count as tests."""
    # statsmodels' version runs the garbage collector, which takes 0.1 s for each family.
    order = np.argsort(p_values)
    raised = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(raised.clip(max=1)[np.argsort(order)])


def adjusted(test: Wald, method: str, n_means: int, alpha: float) -> Wald:
    """Adjust the tests of differences among `n_means` means as one family.

    Only those that have a test count. Holm's method has no intervals of its own, so it
    gets Bonferroni's.
    """
    known = ~np.isnan(test.p_value)
    if method == "none" or (count := known.sum()) < 2:
        return test
    df = np.full(count, np.inf) if test.df is None else test.df[known]
    unadjusted = test.p_value[known]
    p = (unadjusted * count).clip(max=1)
    wider: Floats = _quantile(alpha / count, df) / _quantile(alpha, df)
    if method == "holm":
        p = holm(unadjusted)
    elif method == "tukey":
        p = upper_tail(abs(test.statistic[known]) * np.sqrt(2), n_means, df)
        # Beyond the range of its table, bounds take over.
        p = p.clip(unadjusted, unadjusted * n_means * (n_means - 1) / 2)
        wider = _tukey_widening(alpha, n_means, df)
    p_value, widening = test.p_value.copy(), np.ones(len(known))
    p_value[known], widening[known] = p, wider
    half = widening * (test.conf_high - test.conf_low) / 2
    return replace(
        test,
        p_value=p_value,
        conf_low=test.estimate - half,
        conf_high=test.estimate + half,
    )


def _quantile(alpha: float, df: Floats) -> Floats:
    return np.asarray(-special.stdtrit(df.clip(max=1e12), alpha / 2))


def _tukey_widening(alpha: float, n_means: int, df: Floats) -> Floats:
    """Return Tukey's quantile over t's. Each takes a search, so many are interpolated."""
    from scipy import interpolate, optimize

    def at(inverse: float) -> float:
        one_df = np.array(1 / inverse if inverse else np.inf)
        least, most = (_quantile(alpha / count, one_df) for count in (1, n_means**2))

        def excess(reach: float) -> float:
            tail = upper_tail(np.array([reach * np.sqrt(2)]), n_means, one_df[None])
            return float(tail[0] - alpha)

        return float(optimize.brentq(excess, least, most, xtol=1e-10) / least)

    inverses, places = np.unique(1 / df, return_inverse=True)
    if len(inverses) <= _MOST_QUANTILES:
        return np.array(list(map(at, inverses)))[places]
    knots = np.linspace(inverses[0], inverses[-1], _MOST_QUANTILES)
    return np.asarray(interpolate.CubicSpline(knots, list(map(at, knots)))(1 / df))
