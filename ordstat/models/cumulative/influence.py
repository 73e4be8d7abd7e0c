"""Noticing when one row, or a handful, decides the estimates."""

from collections.abc import Callable

import numpy as np

from ordstat.arrays import Bools, Floats, Ints
from ordstat.errors import InfluenceWarning, listed, shown
from ordstat.models.base import Training
from ordstat.models.coefficients import Coefficients
from ordstat.models.cumulative.links import Link
from ordstat.models.cumulative.objective import RowTerms
from ordstat.models.cumulative.solution import Solution

# Rows dominate if the others reject the estimates by this likelihood-ratio
# statistic, which is four standard errors.
_DOMINATES_ABOVE = 16.0
_MOST_SUSPECTS = 20
_ROWS_A_BLOCK = 4096


def dominating_rows(
    training: Training,
    link: Link,
    solution: Solution,
    refit: Callable[[Training], Solution],
) -> InfluenceWarning | None:
    """Screen every row cheaply, then refit without the suspects."""
    fitted = solution.coefficients
    # Under sampling weights the likelihood ratio below means nothing.
    if (
        not solution.is_regular
        or not fitted.kept.any()
        or training.sampling is not None
    ):
        return None
    # The logit's scores are at most 1 and its curvature 1/2, so no row could be a suspect.
    if fitted.link == "logit" and _MOST_SUSPECTS * solution.farthest < 1:
        return None
    terms = RowTerms.at(
        link, fitted.cuts, fitted.latent(training.design), training.ranks
    )
    suspects, is_remote = _suspects(training, solution, terms)
    if not len(suspects):
        return None
    weights = training.weights.copy()
    weights[suspects] = np.where(is_remote, 0, weights[suspects] - 1).clip(min=0)
    if np.count_nonzero(np.bincount(training.ranks, weights)) < 2:
        return None
    without = refit(training.reweighted(weights))
    statistic = 2 * (without.log_likelihood - weights @ terms.log_p)
    # What is left may be separated; only a large sample can then speak against it.
    needed = _DOMINATES_ABOVE * (1 if without.is_regular else 3) + 2 * (
        len(suspects) - 1
    )
    if statistic < needed:
        return None
    return _warning(training, suspects, solution, without.coefficients)


def _suspects(
    training: Training, solution: Solution, terms: RowTerms
) -> tuple[Ints, Bools]:
    kept, matrix = solution.coefficients.kept, training.design.matrix
    root = np.zeros((len(kept), solution.slope_root.shape[1]))
    root[kept] = solution.slope_root
    curvature = (terms.pull_lower + terms.pull_upper).clip(min=0)
    mass = curvature * training.weights
    centre = mass @ matrix / mass.sum()
    distance = np.empty(len(matrix))
    for first in range(0, len(matrix), _ROWS_A_BLOCK):
        rows = slice(first, first + _ROWS_A_BLOCK)
        spread = root.T @ (matrix[rows] - centre).T
        distance[rows] = np.einsum("ij,ij->j", spread, spread)
    leverage = curvature * distance
    shift: Floats = (
        (terms.d_lower + terms.d_upper) ** 2 * distance / (1 - leverage).clip(min=1e-14)
    )
    # Several wild rows hide each other from the first test, but not from the second.
    is_remote = distance > 200 * np.median(distance[:: len(matrix) // 1000 + 1])
    remote_weights = training.weights[is_remote]
    is_remote &= (
        remote_weights @ leverage[is_remote] > 0.5
        and remote_weights.sum() <= _MOST_SUSPECTS
    )
    suspects = np.flatnonzero((shift > 4) | is_remote)
    suspects = suspects[np.argsort(-shift[suspects])][:_MOST_SUSPECTS]
    return suspects, is_remote[suspects]


def _warning(
    training: Training, suspects: Ints, solution: Solution, without: Coefficients
) -> InfluenceWarning:
    fitted = solution.coefficients
    moved = np.zeros(len(fitted.kept))
    moved[fitted.kept] = 1 / np.linalg.norm(solution.slope_root, axis=1)
    column = int((moved * abs(without.slopes - fitted.slopes) * without.kept).argmax())
    name = training.design.names[column]
    rows = [
        f"{shown(training.index[row])} ({name} = {training.design.matrix[row, column]:.6g}, "
        f"rank {shown(training.present_labels[training.ranks[row]])})"
        for row in suspects
    ]
    one = len(rows) == 1
    return InfluenceWarning(
        f"The {'row' if one else 'rows'} at index {listed(rows, most=4)} "
        f"{'dominates' if one else 'dominate'} the fit: without {'it' if one else 'them'} "
        f"the coefficient of {name} goes from {fitted.slopes[column]:.3g} to "
        f"{without.slopes[column]:.3g}. Check for a typing error or a missing-value "
        "code, and report the fit both ways if the values are real."
    )
