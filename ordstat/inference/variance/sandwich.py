"""Sandwich covariances, which do not rest on the model being right."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ordstat.inference.variance.many_thresholds import BandedFit
from ordstat.inference.variance.variance import Variance
from ordstat.models.numerics.covariance import Covariance, RootCovariance, root_of
from ordstat.models.parametric import HasScores
from ordstat.models.sparse_derivatives import one_column_model
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats
from ordstat.system.limits import check_size


def sandwich(predictor: HasScores, rows: Rows) -> Variance:
    note = "Cluster-robust (sandwich) standard errors: HC0, with the factor G/(G-1)."
    if rows.weighting.cluster is None:
        note = "Robust (sandwich) standard errors: HC0, with no small-sample factor."
    if banded := BandedFit.of(predictor, rows):
        return Variance(banded.sandwich(), note)
    size, bread = len(predictor.values), predictor.bread(rows)
    check_size(size, "Robust errors")
    root = bread.along(np.eye(size)) @ root_of(_whitened_meat(predictor, rows, bread))
    return Variance(RootCovariance(root, bread.undefined, bread.flat), note)


def _whitened_meat(predictor: HasScores, rows: Rows, bread: Covariance) -> Floats:
    if rows.sample is rows and (wide := one_column_model(predictor, rows.design)):
        return rows.weighting.variance_of_sparse_sum(wide.scores(rows), bread.along)
    by_row = partial(whitened_scores, predictor, bread=bread)
    return rows.variance_of_sum(by_row, bread.along(predictor.values[None]).shape[1])


def whitened_scores(
    predictor: HasScores, rows: Rows, bread: Covariance
) -> Iterator[tuple[slice, Floats]]:
    for run, chunk in rows.chunks(predictor.work_a_row(rows)):
        yield run, bread.along(predictor.row_likelihood(chunk).scores)
