"""Tests of whether a model fits."""

from dataclasses import replace

import numpy as np
from scipy import special

from ordstat.data.weights import weighted_quantiles
from ordstat.inference.concordance import dense_ranks, ordering_score
from ordstat.inference.estimates import Estimates
from ordstat.inference.nested import nested_test
from ordstat.variance.joint import JointTest

_SPARSE_BELOW = 5.0
_MOST_SPARSE_CELLS = 0.2


def lipsitz_test(fitted: Estimates, groups: int) -> tuple[JointTest, int]:
    """Whether groups of rows, by predicted rank, need shifts of their own; and how many."""
    rows, design = fitted.rows, fitted.rows.design
    scores = dense_ranks(ordering_score(fitted.predictor, design, rows.n_ranks))
    breaks = weighted_quantiles(
        scores.astype(float), rows.weighting.frequency, np.arange(1, groups) / groups
    )
    group = np.searchsorted(breaks, scores)
    shifts = group[:, None] == np.unique(group)[1:]
    names = (*design.names, *["group"] * shifts.shape[1])
    larger = fitted.with_design(
        replace(design, source=np.hstack([design.matrix, shifts]), names=names)
    )
    return nested_test(fitted, larger), shifts.shape[1] + 1


def cell_tests(fitted: Estimates) -> dict[str, JointTest]:
    """Counts against expectations in each pattern of predictors; none if those are sparse."""
    rows, design = fitted.rows, fitted.rows.design
    if design.random:  # the counts are not those of independent rows
        return {}
    columns = [part.matrix for part in design.parts.values()]
    columns.append(np.zeros(len(design)) if design.offset is None else design.offset)
    _, firsts, pattern = np.unique(
        np.column_stack(columns), axis=0, return_index=True, return_inverse=True
    )
    n_cells = len(firsts) * rows.n_ranks
    if rows.weights.sum() < _SPARSE_BELOW * (1 - _MOST_SPARSE_CELLS) * n_cells:
        return {}
    observed = np.zeros((len(firsts), rows.n_ranks))
    np.add.at(observed, (pattern.ravel(), rows.ranks), rows.weights)
    expected = fitted.predictor.predict_proba(design.take(firsts)) * observed.sum(
        axis=1, keepdims=True
    )
    if (expected < _SPARSE_BELOW).mean() > _MOST_SPARSE_CELLS or not expected.all():
        return {}
    df = n_cells - len(firsts) - fitted.predictor.n_free
    return {
        "Deviance": JointTest(
            max(2 * float(special.rel_entr(observed, expected).sum()), 0), df, "LR"
        ),
        "Pearson": JointTest(
            float(((observed - expected) ** 2 / expected).sum()), df, "Pearson"
        ),
    }
