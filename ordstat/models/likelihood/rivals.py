"""Further starts for a likelihood that can have several maxima, and choosing among those."""

from collections.abc import Iterator, Sequence

import numpy as np

from ordstat.arrays import Floats
from ordstat.data.weights import weighted_quantiles
from ordstat.errors import OrdstatWarning
from ordstat.models.numerics.newton import Convergence

_ROUNDING = 1e-9  # of the log-likelihood
_DISTINCT_FROM = 1e-4  # of log-likelihood
_REMOTE_FROM = 4  # interquartile ranges from the median
_RIVAL_WITHIN = 1.92  # of log-likelihood, so that a 95% interval would include it


def highest(results: Sequence[Convergence], floor: float) -> int:
    """Find the highest finite maximum that reaches `floor`. The earlier wins a tie.

    A search that diverged counts only if there is none. Shrinking the spread of a few
    rows to nothing can often raise the likelihood, but that is no estimate.
    """
    values = np.array([result.point.value for result in results])
    margin = _ROUNDING * abs(values.max())
    is_finite = np.array([r.converged for r in results]) & (values >= floor - margin)
    if is_finite.any():
        values[~is_finite] = -np.inf
    return int(np.argmax(values >= values.max() - margin))


def rival_maxima(
    results: Sequence[Convergence], best: Convergence
) -> list[OrdstatWarning]:
    """Return a warning if other estimates fit better than `best`, or almost as well."""
    gaps = np.array([best.point.value - other.point.value for other in results])
    lower = gaps[(gaps > _DISTINCT_FROM) & [other.converged for other in results]]
    if best.converged and gaps.min() < -_DISTINCT_FROM:
        cause = (
            f"From another start the likelihood rose {-gaps.min():.2g} higher without "
            "reaching a maximum. These estimates are only at the highest finite one"
        )
    elif best.converged and (lower < _RIVAL_WITHIN).any():
        cause = (
            f"The likelihood has a second maximum, only {lower.min():.2g} lower, so "
            "quite other estimates fit almost as well"
        )
    else:
        return []
    return [
        OrdstatWarning(
            f"{cause}, and the standard errors understate the doubt. Use fewer scale "
            "terms or another link, and look for wild values."
        )
    ]


def _distances(columns: Floats, weights: Floats) -> Iterator[Floats]:
    for column in columns:
        low, middle, high = weighted_quantiles(column, weights, [0.25, 0.5, 0.75])
        if low < high:
            yield abs(column - middle) / (high - low)


def has_remote_rows(columns: Floats, weights: Floats) -> bool:
    return any(each.max() > _REMOTE_FROM for each in _distances(columns, weights))


def reweightings(columns: Floats, weights: Floats) -> Iterator[Floats]:
    """Yield weights that play down remote rows: in all columns, then in each wild one.

    A heavy tail can follow such rows or give them up, and each choice is a maximum.
    """
    if distances := list(_distances(columns, weights)):
        wild = sorted((d for d in distances if d.max() > _REMOTE_FROM), key=np.max)[-3:]
        for distance in (np.max(distances, axis=0), *wild):
            yield weights / (1 + distance**2) ** 2
