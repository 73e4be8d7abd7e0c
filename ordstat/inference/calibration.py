"""Whether cumulative probabilities come true as often as they say."""

import numpy as np
import pandas as pd

from ordstat.arrays import Floats, Ints
from ordstat.data.weights import weighted_quantiles

_MOST_CUTS = 6


def spread_cuts(n_ranks: int, most: int = _MOST_CUTS) -> Ints:
    """Every cut between ranks, or else so many of them, evenly spaced."""
    return np.unique(np.linspace(0, n_ranks - 2, most).round().astype(np.intp))


def bin_edges(proba: Floats, weights: Floats, bins: int) -> Floats:
    """For each of `spread_cuts`, what divides the forecasts of ``rank <= cut`` equally."""
    forecasts = proba.cumsum(axis=1).T[spread_cuts(proba.shape[1])]
    shares = np.arange(1, bins) / bins
    return np.array([weighted_quantiles(each, weights, shares) for each in forecasts])


def binned(proba: Floats, ranks: Ints, weights: Floats, edges: Floats) -> Floats:
    """The mean forecast, then the observed share, by cut and bin. An empty bin has NaN."""
    cuts, size = spread_cuts(proba.shape[1]), edges.shape[1] + 1
    found = np.empty((2, len(cuts), size))
    for place, forecast in enumerate(proba.cumsum(axis=1).T[cuts]):
        bins = np.searchsorted(edges[place], forecast)
        sums = [
            np.bincount(bins, weights * v, size)
            for v in (forecast, ranks <= cuts[place])
        ]
        with np.errstate(invalid="ignore"):
            found[:, place] = sums / np.bincount(bins, weights, size)
    return found


def calibration_points(means: Floats, n_ranks: int) -> pd.DataFrame:
    """The result of `binned`, as the columns cut, predicted and observed."""
    cuts = np.repeat(spread_cuts(n_ranks), means.shape[2])
    points = {"cut": cuts, "predicted": means[0].ravel(), "observed": means[1].ravel()}
    return pd.DataFrame(points).dropna(ignore_index=True)


def cumulative_calibration(
    proba: Floats, ranks: Ints, weights: Floats, bins: int
) -> pd.DataFrame:
    means = binned(proba, ranks, weights, bin_edges(proba, weights, bins))
    return calibration_points(means, proba.shape[1])
