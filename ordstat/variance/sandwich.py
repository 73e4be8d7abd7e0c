"""Sandwich covariances, which do not rest on the model being right."""

import numpy as np

from ordstat.arrays import Floats
from ordstat.frame.rows import Rows
from ordstat.models.numerics.covariance import Covariance, RootCovariance, root_of
from ordstat.models.numerics.limits import check_size
from ordstat.models.parametric import HasScores
from ordstat.models.wide import condensed
from ordstat.variance.variance import Variance


def sandwich(predictor: HasScores, rows: Rows) -> Variance:
    size = len(predictor.values)
    check_size(size, "Robust errors")
    bread = predictor.bread(rows)
    root = bread.along(np.eye(size)) @ root_of(_whitened_meat(predictor, rows, bread))
    note = "Cluster-robust (sandwich) standard errors: HC0, with the factor G/(G-1)."
    if rows.weighting.cluster is None:
        note = "Robust (sandwich) standard errors: HC0, with no small-sample factor."
    return Variance(RootCovariance(root, bread.undefined, bread.flat), note)


def _whitened_meat(predictor: HasScores, rows: Rows, bread: Covariance) -> Floats:
    if own := condensed(predictor, rows.design):
        spread = bread.along(rows.weighting.root_of_sum(own.scores(rows)))
        return spread.T @ spread
    return rows.weighting.variance_of_sum(
        (run, bread.along(predictor.row_likelihood(chunk).scores))
        for run, chunk in rows.chunks(predictor.work_a_row(rows))
    )
