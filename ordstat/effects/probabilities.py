"""Predicted probabilities with their gradients."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from ordstat.effects.differentiated import (
    Differentiated,
    in_pairs,
)
from ordstat.formula.design import Design
from ordstat.inference.variance.variance import Variance
from ordstat.models.chain import walk
from ordstat.models.fitted_model import FittedModel
from ordstat.models.numerics.covariance import is_estimable
from ordstat.models.parametric import HasRandomEffects, Parametric
from ordstat.system.arrays import Bools, Floats


def many_thresholds(fitted: FittedModel, variance: Variance | None) -> slice | None:
    """Return what `Differentiated.thresholds` is for this model's probabilities."""
    if (
        variance is None
        or fitted.schedule
        or not isinstance(fitted.predictor, Parametric)
    ):
        return None
    return fitted.predictor.many_thresholds


def gradient_width(fitted: FittedModel, variance: Variance | None) -> int:
    if cuts := many_thresholds(fitted, variance):
        return int(fitted.n_uncertain + 2 - (cuts.stop - cuts.start))
    return fitted.n_uncertain if variance else 0


def probabilities(
    fitted: FittedModel,
    design: Design,
    variance: Variance | None,
    cumulative: bool,
    is_limit: bool = False,
    *,
    of_groups: bool = False,
) -> Iterator[tuple[slice, Differentiated]]:
    """Yield each row's probabilities of the ranks that were present, in runs of rows.

    With `of_groups`, the gradient goes on to what is unknown of known groups' effects.
    """
    n_ranks = len(fitted.positions)
    for run, chunk in design.chunks(n_ranks * max(gradient_width(fitted, variance), 1)):
        proba = one_step(
            fitted, chunk, variance, cumulative=cumulative, is_limit=is_limit
        )
        value, gradient = proba.value, proba.gradient
        if steps := chunk.steps:
            moves = one_step(
                fitted, steps.design, variance, cumulative=True, is_limit=True
            )
            positions, size = fitted.positions, len(fitted.levels)
            for rows, chances, slopes in walk(
                steps, positions, size, moves.value, moves.gradient
            ):
                value[rows], slopes = chances[:, positions], slopes[:, positions]
                gradient[rows] = slopes.cumsum(axis=1)[:, :-1] if cumulative else slopes
        if of_groups:
            each_row = sparse.identity(len(chunk), format="csr")
            unknown = group_errors(fitted, chunk, each_row, cumulative)
            gradient = np.dstack([gradient, unknown])
        yield run, Differentiated(value, gradient, proba.thresholds)


def one_step(
    fitted: FittedModel,
    design: Design,
    variance: Variance | None,
    *,
    cumulative: bool,
    is_limit: bool,
) -> Differentiated:
    """Return the probabilities that the design's own columns give."""
    predictor = fitted.predictor
    gradient: Floats = np.empty((len(design), len(fitted.positions) - cumulative, 0))
    cuts = many_thresholds(fitted, variance)
    if isinstance(predictor, Parametric) and variance is not None:
        # This is judged row by row: in a mean, a separated row's gradient would vanish.
        is_lost = np.isnan(variance.covariance.variances())
        may_be_lost = is_lost.all() if is_limit else is_lost.any()
        if cuts:
            gradient = _banded(
                predictor, design, cuts, variance if may_be_lost else None
            )
            gradient = in_pairs(gradient, cuts.start, cumulative)
        else:
            gradient = predictor.jacobian(design, cumulative=cumulative)
            if may_be_lost:
                covariance = variance.covariance
                lost = predictor.unbounded(design, covariance, cumulative=cumulative)
                gradient[lost] = np.nan
    return Differentiated(predictor.predict_proba(design), gradient, cuts)


def _banded(
    predictor: Parametric, design: Design, cuts: slice, variance: Variance | None
) -> Floats:
    """Return the cumulative gradient. With a `variance`, it is NaN where that is unbounded."""
    densities, of_eta = predictor.banded_jacobian(design)
    if variance:
        paired = Differentiated(densities, in_pairs(of_eta, cuts.start, True), cuts)
        is_known = is_estimable(paired.rows(), variance.covariance)
        of_eta[~is_known.reshape(densities.shape)] = np.nan
    return densities[..., None] * of_eta


def group_errors(
    fitted: FittedModel, design: Design, means: Any, cumulative: bool
) -> Floats:
    assert isinstance(fitted.predictor, HasRandomEffects)
    errors = fitted.predictor.error_of_groups(design, means)
    return errors if cumulative else np.diff(errors, axis=1, prepend=0, append=0)


def unbounded_means(
    fitted: FittedModel,
    design: Design,
    variance: Variance,
    means: Any,
    cumulative: bool,
) -> Bools:
    """Flag which groups' mean probabilities lack a finite estimate.

    Of a sparse design, only the rows that meet a parameter without one are written out.
    """
    is_lost = np.zeros((means.shape[0], len(fitted.positions) - cumulative), dtype=bool)
    undefined = np.isnan(variance.covariance.variances())
    if not undefined.any():
        return is_lost
    lost, rows = list(compress(fitted.parameters, undefined)), np.arange(len(design))
    if design.is_wide and all(each.part == "location" for each in lost):
        flags = np.zeros(len(design.names), dtype=bool)
        flags[[each.column or 0 for each in lost]] = True
        rows = np.unique(design.columns.with_columns(flags).all_sparse().nonzero()[0])
    for run, proba in probabilities(fitted, design.take(rows), variance, cumulative):
        np.logical_or.at(
            is_lost, means.indices[rows[run]], np.isnan(proba.gradient[..., 0])
        )
        if is_lost.all():
            break
    return is_lost
