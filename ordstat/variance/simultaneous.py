"""P-values and intervals that hold their level over a family of comparisons."""

from dataclasses import replace

import numpy as np
from scipy import special

from ordstat.arrays import Floats
from ordstat.variance.variance import Wald

ADJUSTMENTS = ("tukey", "holm", "bonferroni", "none")
_MOST_QUANTILES = 6


def holm(p_values: Floats) -> Floats:
    """Adjust by Holm's method. Missing p-values stay missing, and count as tests."""
    from statsmodels.stats.multitest import multipletests

    if len(p_values) < 2:  # each call runs the garbage collector, which is slow
        return p_values
    return np.asarray(multipletests(p_values, method="holm")[1])


def adjusted(test: Wald, method: str, n_means: int, alpha: float) -> Wald:
    """The tests of differences among `n_means` means, adjusted as one family.

    Only those that have a test count. Holm's method has no intervals of its own, so it
    gets Bonferroni's.
    """
    known = ~np.isnan(test.p_value)
    if method == "none" or (count := known.sum()) < 2:
        return test
    df = np.full(count, np.inf) if test.df is None else test.df[known]
    own = test.p_value[known]
    p, reach = (own * count).clip(max=1), _quantile(alpha / count, df)
    if method == "holm":
        p = holm(own)
    elif method == "tukey":
        from scipy.stats import studentized_range

        p = studentized_range.sf(abs(test.statistic[known]) * np.sqrt(2), n_means, df)
        # Far in the tail SciPy's integral is only noise, so bounds take over.
        p = p.clip(own, own * n_means * (n_means - 1) / 2)
        reach = _tukey_quantile(alpha, n_means, df)
    p_value, widening = test.p_value.copy(), np.ones(len(known))
    p_value[known], widening[known] = p, reach / _quantile(alpha, df)
    half = widening * (test.conf_high - test.conf_low) / 2
    return replace(
        test,
        p_value=p_value,
        conf_low=test.estimate - half,
        conf_high=test.estimate + half,
    )


def _quantile(alpha: float, df: Floats) -> Floats:
    return np.asarray(-special.stdtrit(df.clip(max=1e12), alpha / 2))


def _tukey_quantile(alpha: float, n_means: int, df: Floats) -> Floats:
    """Each takes SciPy a while, so many are interpolated: against t's, they are smooth."""
    from scipy import interpolate, stats

    inverses, places = np.unique(1 / df, return_inverse=True)
    knots = inverses
    if len(inverses) > _MOST_QUANTILES:
        knots = np.linspace(inverses[0], inverses[-1], _MOST_QUANTILES)
    with np.errstate(divide="ignore"):
        own = 1 / knots
    found = stats.studentized_range.ppf(1 - alpha, n_means, own) / np.sqrt(2)
    if knots is inverses:
        return np.asarray(found[places])
    ratio = interpolate.CubicSpline(knots, found / _quantile(alpha, own))
    return np.asarray(ratio(1 / df) * _quantile(alpha, df))
