"""Residuals of an ordinal model, and the influence of single rows."""

from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.inference.fitted import Fitted
from ordstat.inference.robust import check_size
from ordstat.memory import check_memory
from ordstat.models.base import Predictor
from ordstat.models.coefficients import RowLikelihood
from ordstat.models.cumulative.links import LINKS, Link


def _below_and_above(fitted: Fitted, rows: Ints) -> tuple[Floats, Floats]:
    """Each row's chance of a lower rank than its own, and of a higher one."""
    training, sides = fitted.training, np.empty((2, len(rows)))
    for run, design in training.design.take(rows).chunks(training.n_ranks):
        proba = fitted.predictor.predict_proba(design)
        distance = np.arange(training.n_ranks) - training.ranks[rows[run], None]
        sides[:, run] = [
            (proba * side).sum(axis=1) for side in (distance < 0, distance > 0)
        ]
    return sides[0], sides[1]


def probability_residuals(fitted: Fitted, rows: Ints) -> Floats:
    """Li and Shepherd's (2012), between -1 and 1."""
    below, above = _below_and_above(fitted, rows)
    return below - above


def reference_link(predictor: Predictor) -> Link:
    """The distribution that surrogate residuals follow if the model is right."""
    return LINKS[predictor.coefficients.link if predictor.coefficients else "probit"]


def surrogate_residuals(fitted: Fitted, rows: Ints, rng: np.random.Generator) -> Floats:
    """Liu and Zhang's (2018): a draw of the latent error, given the observed rank."""
    below, above = _below_and_above(fitted, rows)
    drawn = below + rng.random(len(rows)) * (1 - above - below)
    return reference_link(fitted.predictor).quantile(drawn.clip(1e-16, 1 - 1e-16))


@dataclass(frozen=True)
class Influence:
    cooks_distance: Floats
    leverage: Floats
    dfbeta: Floats
    """The estimates, minus those without one case of the row."""


def row_influence(fitted: Fitted) -> Influence:
    """By one Newton step from the estimates. NaN where a row alone sets a parameter."""
    found, training, covariance = (
        fitted.coefficients,
        fitted.training,
        fitted.own_errors.covariance,
    )
    n_rows, size = len(training.ranks), len(found.values)
    check_size(size, "Influence")
    check_memory(n_rows, size, "The table of influences", "Use fewer terms or rows.")
    one_case = training.weights / np.maximum(training.frequencies, 1)
    result = Influence(np.empty(n_rows), np.empty(n_rows), np.empty((n_rows, size)))
    root = covariance.along(np.eye(size))
    for rows, design in training.design.chunks(4 * size):
        own, weight = (
            RowLikelihood.at(found, design, training.ranks[rows]),
            one_case[rows, None, None],
        )
        bounds = covariance.along(own.gradients.reshape(-1, size)).reshape(
            len(design), 2, -1
        )
        # A row acts through its two bounds, so removing it is an update of rank two.
        hat = weight * own.information @ (bounds @ bounds.swapaxes(1, 2))
        rest = np.eye(2) - hat
        is_alone = np.linalg.det(rest) < 1e-8
        rest[is_alone] = np.eye(2)
        step = (np.linalg.solve(rest, weight * own.slopes[..., None]) * bounds).sum(
            axis=1
        )
        step[is_alone] = np.nan
        result.cooks_distance[rows] = (step**2).sum(axis=1) / step.shape[1]
        result.leverage[rows] = np.trace(hat, axis1=1, axis2=2)
        result.dfbeta[rows] = step @ root.T
    result.dfbeta[:, np.isnan(covariance.variances())] = np.nan
    return result
