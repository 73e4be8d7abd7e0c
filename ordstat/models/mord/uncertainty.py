"""The covariance of a mord model's calibrated coefficients."""

import numpy as np
import pandas as pd
from scipy import linalg

from ordstat.arrays import Floats
from ordstat.models.base import Coefficients, Model, Training
from ordstat.models.cumulative.links import LINKS
from ordstat.models.cumulative.objective import Objective, RowTerms
from ordstat.resampling.progress import with_progress

BOOTSTRAP_RESAMPLES = 200


def sandwich_covariance(
    z: Floats,
    training: Training,
    direction: Floats,
    factor: float,
    cuts: Floats,
    influence: Floats,
) -> Floats:
    """Of ``factor * direction`` and the cuts, given each row's `influence` on `direction`.

    The calibration sets the proportional-odds score to zero along `direction` and
    in the cuts. Linearising those equations carries mord's error into the result.
    """
    link, ranks, weights = LINKS["logit"], training.ranks, training.weights
    n_slopes, slopes = len(direction), factor * direction
    point = Objective.sorting(link, z, ranks, weights, None).at(
        np.concatenate([slopes, cuts])
    )
    assert point is not None
    information = point.information.dense()
    scores = RowTerms.at(link, cuts, z @ slopes, ranks).scores(z, ranks, len(cuts))
    along = np.eye(len(cuts))
    if n_slopes:
        along = linalg.block_diag(direction[:, None] / np.linalg.norm(direction), along)
    equations = (scores - factor * influence @ information[:n_slopes]) @ along
    if n_slopes:
        equations[:, 0] += (
            influence @ point.gradient[:n_slopes] / np.linalg.norm(direction)
        )
    effects = equations @ np.linalg.solve(along.T @ information @ along, along.T)
    effects[:, :n_slopes] += factor * influence
    effects -= np.average(effects, axis=0, weights=weights)
    covariance: Floats = (effects.T * weights) @ effects
    return covariance


def bootstrap_covariance(
    model: Model, fitted: Coefficients, training: Training
) -> tuple[Floats, str]:
    """Refit on resampled cases. Each parameter uses the resamples that estimate it."""
    rng = np.random.default_rng(training.seed)
    total, n_slopes = training.weights.sum(), int(fitted.kept.sum())
    draws = np.full((BOOTSTRAP_RESAMPLES, len(fitted.values)), np.nan)
    for draw in with_progress(draws, BOOTSTRAP_RESAMPLES, "Bootstrap"):
        counts = rng.multinomial(round(total), training.weights / total)
        resample = training.reweighted(counts.astype(float))
        refitted = model.fit(resample).coefficients if resample.n_ranks > 1 else None
        if refitted is not None and (refitted.kept == fitted.kept).all():
            draw[:n_slopes] = refitted.slopes[fitted.kept]
            # A cut is the same cut only if the ranks on both sides are still there.
            ranks = np.searchsorted(training.positions, resample.positions)
            is_same = np.diff(ranks) == 1
            draw[n_slopes + ranks[:-1][is_same]] = refitted.cuts[is_same]
    covariance = pd.DataFrame(draws).cov().to_numpy(copy=True)
    fewest = int(np.isfinite(draws).sum(axis=0).min())
    method = f"Bootstrap standard errors, from {BOOTSTRAP_RESAMPLES} resamples"
    if fewest < BOOTSTRAP_RESAMPLES:
        method += f" (as few as {fewest} where a resample lost a rare rank or level)"
    caveat = "With few ranks the slopes jump between a few values, so tests are rough."
    return covariance, f"{method}. {caveat}"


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
