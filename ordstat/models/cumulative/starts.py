"""Further starts for the likelihoods that can have several maxima.

Those are the ones with scale effects or the cauchit link. The others are concave.
"""

from collections.abc import Iterator

import numpy as np

from ordstat.arrays import Floats
from ordstat.data.weights import weighted_quantiles
from ordstat.models.cumulative.newton import Convergence

_ROUNDING = 1e-9  # of the log-likelihood


def is_higher(other: Convergence, best: Convergence) -> bool:
    """The earlier result wins a tie, unless only the later one converged."""
    margin = _ROUNDING * abs(best.point.value)
    gain = other.point.value - best.point.value
    return gain > (-margin if other.converged and not best.converged else margin)


def reweightings(columns: Floats, weights: Floats) -> Iterator[Floats]:
    """Weights that play down the remote rows: in all columns, then in each wild one.

    A heavy tail can follow such rows or give them up, and each choice is a maximum.
    """
    distances = []
    for column in columns:
        low, middle, high = weighted_quantiles(column, weights, [0.25, 0.5, 0.75])
        if low < high:
            distances.append(abs(column - middle) / (high - low))
    if distances:
        wild = sorted((d for d in distances if d.max() > 4), key=np.max)[-3:]
        for distance in (np.max(distances, axis=0), *wild):
            yield weights / (1 + distance**2) ** 2
