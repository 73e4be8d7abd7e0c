"""The influence of rows on a mord model, and the covariance of its coefficients."""

from typing import Any

import numpy as np
from scipy import linalg, special

from ordstat.arrays import Floats
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.models.likelihood.coefficients import Coefficients

_TIED_WITHIN = 1e-9


def threshold_steps(
    estimator: Any, z: Floats, rows: Rows, costs: Floats
) -> tuple[Floats, Floats]:
    """Return the slopes' remaining Newton step, and each row's influence on them.

    mord does not hand out the derivatives of its loss, which is a penalised sum of
    logistic losses. `costs` weights each row's loss at each threshold.
    """
    slopes, thresholds, alpha = estimator.coef_, estimator.theta_, estimator.alpha
    below = special.expit(thresholds - (z @ slopes)[:, None])
    is_below = rows.ranks[:, None] <= np.arange(len(thresholds))
    # Thresholds that mord has pressed together move as one.
    groups = np.cumsum(np.diff(thresholds, prepend=-np.inf) > _TIED_WITHIN) - 1
    merge, n_slopes = np.eye(groups[-1] + 1)[groups], len(slopes)
    residuals = (costs * (below - is_below)) @ merge
    curvature = (costs * below * (1 - below) * rows.weights[:, None]) @ merge
    scores = np.hstack([-residuals.sum(axis=1, keepdims=True) * z, residuals])
    gradient = rows.weights @ scores
    gradient[:n_slopes] += alpha * slopes
    in_slopes = (z.T * curvature.sum(axis=1)) @ z + alpha * np.eye(n_slopes)
    cross, in_cuts = -z.T @ curvature, np.diag(curvature.sum(axis=0))
    hessian = np.block([[in_slopes, cross], [cross.T, in_cuts]])
    inverse = np.linalg.pinv(hessian, hermitian=True)
    return -(inverse @ gradient)[:n_slopes], -scores @ inverse[:, :n_slopes]


def sandwich_covariance(
    z: Floats,
    rows: Rows,
    direction: Floats,
    factor: float,
    cuts: Floats,
    influence: Floats,
) -> Floats:
    """Return the covariance of ``factor * direction`` and the cuts.

    `influence` is each row's effect on `direction`. The calibration sets the
    proportional-odds score to zero along `direction` and in the cuts. Linearising those
    equations carries mord's error into the result.
    """
    n_slopes, weights = len(direction), rows.weights
    fitted = Coefficients.cumulative("logit", factor * direction, cuts)
    own = fitted.row_likelihood(Design(z, ()), rows.ranks)
    scores, (_, gradient, information) = own.scores, own.totals(weights)
    along = np.eye(len(cuts))
    if n_slopes:
        along = linalg.block_diag(direction[:, None] / np.linalg.norm(direction), along)
    equations = (scores - factor * influence @ information[:n_slopes]) @ along
    if n_slopes:
        equations[:, 0] += influence @ gradient[:n_slopes] / np.linalg.norm(direction)
    effects = equations @ np.linalg.solve(along.T @ information @ along, along.T)
    effects[:, :n_slopes] += factor * influence
    effects -= np.average(effects, axis=0, weights=weights)
    covariance: Floats = (effects.T * weights) @ effects
    return covariance


def floored(covariance: Floats, least: Floats) -> Floats:
    """Raise a covariance until no contrast varies less than it does under `least`.

    A sandwich or bootstrap can put the variance of a level with few rows near
    zero. Under the model no estimator beats maximum likelihood, so that is the floor.
    What is undefined in either matrix stays so.
    """
    known = np.isfinite(least.diagonal() + covariance.diagonal())
    block, raised = np.ix_(known, known), np.full_like(least, np.nan)
    if known.any():
        scale = np.sqrt(np.outer(least.diagonal()[known], least.diagonal()[known]))
        floor = least[block] / scale + 1e-13 * np.eye(known.sum())
        scaled = np.nan_to_num(covariance[block]) / scale
        ratios, directions = linalg.eigh(scaled, floor)
        loadings = floor @ directions
        raised[block] = (loadings * np.maximum(ratios, 1)) @ loadings.T * scale
    return raised
