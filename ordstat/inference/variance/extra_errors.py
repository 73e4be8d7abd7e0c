"""Errors beyond the parameters': from sampled or imputed rows, and from a group's effects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ordstat.formula.groups import Grouping
from ordstat.inference.variance.many_thresholds import BandedFit
from ordstat.inference.variance.rubin import between, with_members_changed
from ordstat.inference.variance.sandwich import whitened_scores
from ordstat.inference.variance.variance import Variance
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.parametric import HasScores, Parametric
from ordstat.models.sparse_derivatives import one_column_model
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats

RowErrors: TypeAlias = Callable[[Floats], Floats]
"""A function from the rows' weighted residuals about an average to those errors."""


def for_averages(
    variance: Variance, members: Sequence[tuple[Parametric, Variance, Rows]]
) -> tuple[Variance, RowErrors | None]:
    """Return the variance for averages over the rows, and the error that the rows add.

    `members` has the fit itself, or else that of each completed table.

    An average's gradient gets further entries for that error, which
    `RootCovariance.along` adds to the last entries of its spread. The two errors then
    keep their correlation.
    """
    m = len(members)
    covariance = variance.covariance
    designs = [rows.weighting.survey for _, _, rows in members if rows.weighting.survey]
    if m == 1 and not designs:
        return variance, None
    assert isinstance(covariance, RootCovariance)
    if designs:
        roots = [_by_unit(*member) / np.sqrt(m) for member in members]
        if variance.smoothing_root is not None:
            roots.insert(0, variance.smoothing_root)
        root = np.hstack([*roots, covariance.root[:, -m:]] if m > 1 else roots)
        variance = replace(
            variance, covariance=replace(covariance, root=root, further=())
        )

    def errors(residuals: Floats) -> Floats:
        tables = m * residuals.reshape(m, -1, residuals.shape[1])
        parts = [
            d.deviations(t) / np.sqrt(m) for d, t in zip(designs, tables, strict=False)
        ]
        return np.vstack([*parts, between(tables.sum(axis=1))] if m > 1 else parts)

    return variance, errors


def _by_unit(predictor: Parametric, variance: Variance, rows: Rows) -> Floats:
    """Return a root of the covariance, with a column for each of the design's deviations."""
    design = rows.weighting.survey
    size = len(predictor.values)
    assert design is not None
    assert isinstance(predictor, HasScores)
    if design.replicates:
        of_smoothing = variance.smoothing_root
        first = 0 if of_smoothing is None else of_smoothing.shape[1]
        assert isinstance(variance.covariance, RootCovariance)
        return variance.covariance.root[:, first:]
    if banded := BandedFit.of(predictor, rows):
        return banded.by_deviation()
    bread = predictor.bread(rows)
    if wide := one_column_model(predictor, rows.design):
        deviations = bread.along(
            design.deviations(wide.scores(rows).weighted(rows.weights))
        )
    else:
        runs = whitened_scores(predictor, rows, bread)
        deviations = design.deviations(
            np.vstack([s * rows.weights[run, None] for run, s in runs])
        )
    return bread.along(np.eye(size)) @ deviations.T


def with_further_errors(variance: Variance, groupings: Sequence[Grouping]) -> Variance:
    """Add an unlisted parameter for each random effect, independent and of variance 1.

    Their columns of the root come first, since any that lie between imputations come last.
    """
    count = sum(len(each.names) for each in groupings)
    covariance = variance.covariance
    assert isinstance(covariance, RootCovariance)
    assert covariance.nuisance is not None
    root, nuisance = (
        np.pad(each, ((0, 0), (count, 0)))
        for each in (covariance.root, covariance.nuisance)
    )
    nuisance = np.vstack([nuisance, np.eye(count, root.shape[1])])
    reference = with_members_changed(
        variance.reference.with_further_errors(count),
        lambda member: with_further_errors(member, groupings),
    )
    covariance = replace(covariance, root=root, nuisance=nuisance)
    return replace(variance, covariance=covariance, reference=reference)
