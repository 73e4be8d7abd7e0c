"""A share of some rows, with an interval that allows for their weights and clusters."""

import math

import numpy as np
from scipy import special

from ordstat.rows.rows import Weights
from ordstat.system.arrays import Bools, Floats


def variance_of_mean(deviations: Floats, weighting: Weights) -> float:
    """Return the variance of a weighted mean, from each row's deviation from it."""
    if weighting.n_units < 2:
        return np.nan
    scaled = deviations[:, None] / weighting.total.sum()
    return float(weighting.variance_of_sum([(slice(None), scaled)]).clip(min=0).item())


def error_and_rows(
    deviations: Floats, weighting: Weights, alpha: float
) -> tuple[float, float]:
    """Return a mean's standard error, and how many independent rows would be as precise.

    That count is Korn and Graubard's (1998).
    """
    n_rows, n_units = float(weighting.frequency.sum()), weighting.n_units
    variance = variance_of_mean(deviations, weighting)
    if not variance > 1e-24:  # no spread shows how alike a cluster's rows are
        return math.sqrt(variance), n_units
    count = np.average(deviations**2, weights=weighting.total) / variance
    if weighting.cluster is not None:
        quantiles = special.stdtrit([n_rows - 1, n_units - 1], alpha / 2)
        count *= (quantiles[0] / quantiles[1]) ** 2
    return math.sqrt(variance), float(np.clip(count, 1, n_rows))


def share_of(flags: Floats, weighting: Weights, alpha: float) -> dict[str, float]:
    """Estimate the share, with Clopper and Pearson's interval on the effective rows."""
    share = float(np.average(flags, weights=weighting.total))
    error, n = error_and_rows(flags - share, weighting, alpha)
    hits, misses = share * n, (1 - share) * n
    return {
        "estimate": share,
        "std_error": error,
        "conf_low": special.betaincinv(hits, misses + 1, alpha / 2)
        if share > 0
        else 0.0,
        "conf_high": special.betaincinv(hits + 1, misses, 1 - alpha / 2)
        if share < 1
        else 1.0,
    }


def difference_of_shares(
    first: Bools, second: Bools, multiple: float, weighting: Weights, alpha: float
) -> dict[str, float]:
    """Estimate one share less a multiple of another, which no row has together with it.

    The interval joins the shares' own, as in Zou and Donner (2008), so it holds even where
    they are tiny.
    """
    values = first - multiple * second
    estimate = float(np.average(values, weights=weighting.total))
    variance = variance_of_mean(values - estimate, weighting)
    (gain, *of_gain), (loss, *of_loss) = (
        scale * _with_score_reach(flags, weighting, alpha)
        for flags, scale in ((first, 1), (second, multiple))
    )
    correlation = 0.0
    if gain * loss > 0:
        correlation = np.clip((gain**2 + loss**2 - variance) / (2 * gain * loss), -1, 1)
    below, above = (
        np.sqrt(a**2 + b**2 - 2 * correlation * a * b)
        for a, b in zip(of_gain, of_loss[::-1], strict=True)
    )
    return {
        "estimate": estimate,
        "std_error": np.sqrt(variance),
        "conf_low": estimate - below,
        "conf_high": estimate + above,
    }


def _with_score_reach(flags: Bools, weighting: Weights, alpha: float) -> Floats:
    """Return a share's error, and how far Wilson's interval reaches below and above it."""
    share = float(np.average(flags, weights=weighting.total))
    error, n = error_and_rows(flags - share, weighting, alpha)
    z = -special.ndtri(alpha / 2)
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    half = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return np.array([error, share - centre + half, centre + half - share])
