"""Whether cumulative probabilities come true as often as they say."""

import numpy as np
import pandas as pd

from ordstat.arrays import Floats, Ints
from ordstat.data.weights import weighted_quantiles


def cumulative_calibration(
    proba: Floats, ranks: Ints, weights: Floats, bins: int
) -> pd.DataFrame:
    """Average the forecast and outcome of ``rank <= cut`` in equal bins, for each cut."""
    rows = []
    for cut, forecast in enumerate(proba.cumsum(axis=1).T[:-1]):
        edges = weighted_quantiles(forecast, weights, np.arange(1, bins) / bins)
        groups = np.searchsorted(edges, forecast)
        total = np.bincount(groups, weights)
        predicted = np.bincount(groups, weights * forecast)
        observed = np.bincount(groups, weights * (ranks <= cut))
        for g in np.flatnonzero(total):
            rows.append((cut, predicted[g] / total[g], observed[g] / total[g]))
    return pd.DataFrame(rows, columns=["cut", "predicted", "observed"])
