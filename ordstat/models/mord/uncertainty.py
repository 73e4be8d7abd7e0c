"""The covariance of a mord model's calibrated coefficients."""

import numpy as np
from scipy import linalg

from ordstat.arrays import Floats
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.models.cumulative.coefficients import Coefficients


def sandwich_covariance(
    z: Floats,
    rows: Rows,
    direction: Floats,
    factor: float,
    cuts: Floats,
    influence: Floats,
) -> Floats:
    """Of ``factor * direction`` and the cuts, given each row's `influence` on `direction`.

    The calibration sets the proportional-odds score to zero along `direction` and
    in the cuts. Linearising those equations carries mord's error into the result.
    """
    n_slopes, weights = len(direction), rows.weights
    fitted = Coefficients(factor * direction, cuts, np.ones(n_slopes, bool), "logit")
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
    """Raised so that no combination of parameters varies less than under `least`.

    Both methods learn a rare level's variance from its few rows, and can put it near
    zero. Under the model no estimator beats maximum likelihood, so that is the floor.
    What is undefined in either matrix stays so.
    """
    known = np.isfinite(least.diagonal() + covariance.diagonal())
    block, raised = np.ix_(known, known), np.full_like(least, np.nan)
    if known.any():
        scale = np.sqrt(np.outer(least.diagonal()[known], least.diagonal()[known]))
        floor = least[block] / scale + 1e-13 * np.eye(known.sum())
        ratios, directions = linalg.eigh(
            np.nan_to_num(covariance[block]) / scale, floor
        )
        loadings = floor @ directions
        raised[block] = (loadings * np.maximum(ratios, 1)) @ loadings.T * scale
    return raised
