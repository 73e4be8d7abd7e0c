"""Residuals of an ordinal model, and the influence of single rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ordstat.arrays import Floats, Ints
from ordstat.frame.rows import Rows
from ordstat.memory import check_memory
from ordstat.models.base import Predictor
from ordstat.models.numerics.limits import check_size
from ordstat.models.numerics.links import LINKS, Link
from ordstat.models.numerics.row_likelihood import deletion_steps
from ordstat.models.parametric import HasScores


def _below_and_above(predictor: Predictor, rows: Rows, cases: Ints) -> Floats:
    """Each case's chance of a lower rank than its own, and of a higher one."""
    sides = np.empty((2, len(cases)))
    for run, design in rows.design.take(cases).for_new_groups().chunks(rows.n_ranks):
        proba = predictor.predict_proba(design)
        distance = np.arange(rows.n_ranks) - rows.ranks[cases[run], None]
        sides[:, run] = (proba * np.array([distance < 0, distance > 0])).sum(axis=2)
    return sides


def probability_residuals(predictor: Predictor, rows: Rows) -> Floats:
    """Li and Shepherd's (2012), between -1 and 1."""
    below, above = _below_and_above(predictor, rows, np.arange(len(rows.ranks)))
    return np.asarray(below - above)


def reference_link(predictor: Predictor) -> Link:
    """The distribution that surrogate residuals follow if the model is right."""
    return LINKS[predictor.latent_link or "probit"]


def surrogate_residuals(
    predictor: Predictor, rows: Rows, cases: Ints, rng: np.random.Generator
) -> Floats:
    """Liu and Zhang's (2018): a draw of the latent error, given the observed rank."""
    below, above = _below_and_above(predictor, rows, cases)
    drawn = below + rng.random(len(cases)) * (1 - above - below)
    return reference_link(predictor).quantile(drawn.clip(1e-16, 1 - 1e-16))


def row_influence(
    predictor: HasScores, rows: Rows, names: Sequence[str]
) -> pd.DataFrame:
    """What one case of each row does to the estimates, by one Newton step.

    It is NaN where a row alone determines a parameter.
    """
    n_rows, size = len(rows.ranks), len(names)
    check_size(size, "Influence")
    check_memory(n_rows, size, "The table of influences", "Use fewer terms or rows.")
    one_case = rows.weights / np.maximum(rows.weighting.frequency, 1)
    bread, table = predictor.bread(rows), np.empty((n_rows, 2 + size))
    root = bread.along(np.eye(size))
    root[np.isnan(bread.variances())] = np.nan
    for run, chunk in rows.chunks(predictor.work_a_row(rows)):
        own = predictor.row_likelihood(chunk).whitened(bread)
        weight = one_case[run, None]
        steps, leverage = deletion_steps(
            own.gradients, weight * own.slopes, weight[..., None] * own.information
        )
        table[run] = np.column_stack(
            [(steps**2).mean(axis=1), leverage, steps @ root.T]
        )
    columns = ["cooks_distance", "leverage", *(f"dfbeta_{name}" for name in names)]
    return pd.DataFrame(table, rows.index, pd.Index(columns))
