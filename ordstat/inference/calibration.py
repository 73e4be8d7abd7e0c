"""Whether cumulative probabilities come true as often as they say."""

import numpy as np
import pandas as pd

from ordstat.arrays import Floats, Ints
from ordstat.data.weights import weighted_quantiles


def cumulative_calibration(
    proba: Floats, ranks: Ints, weights: Floats, bins: int
) -> pd.DataFrame:
    """For each cut, the mean forecast and outcome of ``rank <= cut`` in equal bins."""
    rows = []
    for cut, forecast in enumerate(proba.cumsum(axis=1).T[:-1]):
        edges = weighted_quantiles(forecast, weights, np.arange(1, bins) / bins)
        groups = np.searchsorted(edges, forecast)
        total, predicted, observed = (
            np.bincount(groups, weights * values)
            for values in (1, forecast, ranks <= cut)
        )
        rows += [
            (cut, predicted[g] / total[g], observed[g] / total[g])
            for g in np.flatnonzero(total)
        ]
    return pd.DataFrame(rows, columns=["cut", "predicted", "observed"])
