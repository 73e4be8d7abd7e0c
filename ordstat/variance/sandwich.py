"""Sandwich covariances, which do not rest on the model being right."""

import numpy as np

from ordstat.frame.rows import Rows
from ordstat.models.numerics.covariance import RootCovariance, root_of
from ordstat.models.numerics.limits import check_size
from ordstat.models.parametric import HasScores
from ordstat.variance.variance import Variance


def sandwich(predictor: HasScores, rows: Rows) -> Variance:
    size = len(predictor.values)
    check_size(size, "Robust errors")
    bread = predictor.bread(rows)
    scores = (
        (run, bread.along(predictor.row_likelihood(chunk).scores))
        for run, chunk in rows.chunks(predictor.work_a_row(rows))
    )
    root = bread.along(np.eye(size)) @ root_of(rows.weighting.variance_of_sum(scores))
    note = "Cluster-robust (sandwich) standard errors: HC0, with the factor G/(G-1)."
    if rows.weighting.cluster is None:
        note = "Robust (sandwich) standard errors: HC0, with no small-sample factor."
    return Variance(RootCovariance(root, bread.undefined, bread.flat), note)
