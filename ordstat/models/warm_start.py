"""A start for a fit to most of some rows, from the fit to all of them."""

from dataclasses import replace

import numpy as np

from ordstat.models.numerics.row_likelihood import deletion_steps
from ordstat.models.parametric import HasScores
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats

_MOST_PARAMETERS = 200
_MOST_LEFT_OUT = 0.25


def start_without(whole: HasScores, rows: Rows, shares: Floats) -> HasScores:
    """Take one Newton step towards the fit without these shares of the rows, from those alone."""
    size, left_out = len(whole.values), np.flatnonzero(shares > 0)
    if size > _MOST_PARAMETERS or shares.mean() > _MOST_LEFT_OUT:
        return whole
    part = replace(
        rows, design=rows.design.take(left_out), bounds=rows.bounds.take(left_out)
    )
    root = whole.bread(rows).along(np.eye(size))
    weights = (rows.weights * shares)[left_out]
    _, gradient, information = whole.row_likelihood(part).totals(weights)
    # Together they are one unit, whose linear predictors are the whitened parameters.
    unit = np.eye(size), gradient @ root, root.T @ information @ root
    step = deletion_steps(*(each[None] for each in unit))[0][0]
    return whole.with_values(whole.values - root @ np.nan_to_num(step))
