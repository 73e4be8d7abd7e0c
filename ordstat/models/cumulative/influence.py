"""Noticing when one row, or a handful, decides the estimates."""

from collections.abc import Callable, Iterator

import numpy as np

from ordstat.arrays import Bools, Floats, Ints
from ordstat.errors import InfluenceWarning, listed, shown
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.models.cumulative.coefficients import Coefficients
from ordstat.models.cumulative.solution import Solution
from ordstat.models.numerics.links import LINKS, RowTerms
from ordstat.models.numerics.row_likelihood import deletion_steps

# Rows dominate if the others reject the estimates by this likelihood-ratio
# statistic, which is four standard errors.
_DOMINATES_ABOVE = 16.0
_MOST_SUSPECTS = 20
_ROWS_A_BLOCK = 4096


def dominating_rows(
    rows: Rows, solution: Solution, refit: Callable[[Rows], Solution]
) -> Iterator[InfluenceWarning]:
    """Screen every row cheaply, then refit without the suspects."""
    fitted, is_sampled = solution.coefficients, rows.weighting.sampling is not None
    # Under sampling weights the likelihood ratio below means nothing.
    if not solution.is_regular or not fitted.kept.any() or is_sampled:
        return
    # The logit's scores are at most 1 and its curvature 1/2, so no row could be a suspect.
    if fitted.link == "logit" and _MOST_SUSPECTS * solution.farthest < 1:
        return
    own = solution.slope_root
    root = np.zeros((len(fitted.kept), own.shape[1]))
    root[fitted.kept] = own
    latent = fitted.latent(rows.design)
    terms = LINKS[fitted.link].row_terms(fitted.cuts, latent, rows.ranks)
    suspects, is_remote = _suspects(rows, root, terms)
    if not len(suspects):
        return
    weights = rows.weights.copy()
    weights[suspects] = np.where(is_remote, 0, weights[suspects] - 1).clip(min=0)
    if np.count_nonzero(np.bincount(rows.ranks, weights)) < 2:
        return
    without = refit(rows.reweighted(weights))
    statistic = 2 * (without.log_likelihood - weights @ terms.log_p)
    # What is left may be separated; only a large sample can then speak against it.
    needed = _DOMINATES_ABOVE * (1 if without.is_regular else 3)
    if statistic >= needed + 2 * (len(suspects) - 1):
        errors = np.linalg.norm(root, axis=1)
        yield _warning(rows, suspects, errors, fitted, without.coefficients)


def _suspects(rows: Rows, root: Floats, terms: RowTerms) -> tuple[Ints, Bools]:
    """The rows that may dominate, and which of those are remote from the others."""
    slope = terms.d_lower + terms.d_upper
    curvature = (terms.pull_lower + terms.pull_upper).clip(min=0)
    distance = _distances(rows.design, curvature * rows.weights, root)
    leverage = curvature * distance
    # Several wild rows hide each other from a deletion, but not from their distance.
    some = np.sort(distance[:: len(distance) // 1000 + 1])
    is_remote = distance > 100 * (some[(len(some) - 1) // 2] + some[len(some) // 2])
    remote = rows.weights[is_remote]
    is_remote &= remote @ leverage[is_remote] > 0.5 and remote.sum() <= _MOST_SUSPECTS
    # No other row could gain much by its deletion.
    near = np.flatnonzero((slope**2 * distance > 2) | (leverage > 0.5) | is_remote)
    if not len(near):
        return near, is_remote[near]
    reach, slope = np.sqrt(distance[near])[:, None], slope[near, None]
    steps = deletion_steps(reach[..., None], slope, curvature[near, None, None])[0]
    gain = np.nan_to_num(steps * slope * reach, nan=np.inf)[:, 0]
    order = np.argsort(-gain)
    suspects = near[order][((gain > 4) | is_remote[near])[order]][:_MOST_SUSPECTS]
    return suspects, is_remote[suspects]


def _distances(design: Design, mass: Floats, root: Floats) -> Floats:
    """The variance of each row's linear predictor, measured from their centre of `mass`."""
    if design.wide is not None:
        return design.wide.distances(design.wide.sums(mass) / mass.sum(), root)
    matrix, distance = design.matrix, np.empty(len(design))
    centre = mass @ matrix / mass.sum()
    for first in range(0, len(matrix), _ROWS_A_BLOCK):
        run = slice(first, first + _ROWS_A_BLOCK)
        spread = root.T @ (matrix[run] - centre).T
        distance[run] = np.einsum("ij,ij->j", spread, spread)
    return distance


def _warning(
    rows: Rows,
    suspects: Ints,
    errors: Floats,
    fitted: Coefficients,
    without: Coefficients,
) -> InfluenceWarning:
    change = abs(without.slopes - fitted.slopes) * without.kept
    column = int((change / np.where(fitted.kept, errors, np.inf)).argmax())
    name, values = rows.design.names[column], rows.design.column(column)
    cases = [
        f"{shown(rows.index[row])} ({name} = {values[row]:.6g}, "
        f"rank {shown(rows.present_labels[rows.ranks[row]])})"
        for row in suspects
    ]
    one = len(cases) == 1
    return InfluenceWarning(
        f"The {'row' if one else 'rows'} at index {listed(cases, most=4)} "
        f"{'dominates' if one else 'dominate'} the fit: without {'it' if one else 'them'} "
        f"the coefficient of {name} goes from {fitted.slopes[column]:.3g} to "
        f"{without.slopes[column]:.3g}. Check for a typing error or a missing-value "
        "code, and report the fit both ways if the values are real."
    )
