"""Residuals, the influence of single rows, and tests of whether a model fits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from ordstat.data.weights import weighted_quantiles
from ordstat.inference.concordance import dense_ranks, ordering_score
from ordstat.inference.inference import Inference
from ordstat.inference.term_tests import nested_test
from ordstat.inference.variance.many_thresholds import BandedFit
from ordstat.inference.variance.reference import JointTest
from ordstat.models.base import Predictor
from ordstat.models.numerics.links import LINKS, Link
from ordstat.models.numerics.row_likelihood import deletion_steps
from ordstat.models.parametric import HasScores
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import MAX_PARAMETERS, check_memory, check_size

_SPARSE_BELOW = 5.0
_MOST_SPARSE_CELLS = 0.2


def _below_and_above(predictor: Predictor, rows: Rows, cases: Ints) -> Floats:
    """Return each case's chance of a rank below its own rank or range, and of one above."""
    if shifted := predictor.shifted(rows.design.take(cases)):
        low, high = rows.bounds.take(cases)
        lower, upper = shifted.eta(np.column_stack([low - 1, high])).T
        return np.array([shifted.link.cdf(lower), shifted.link.sf(upper)])
    sides = np.empty((2, len(cases)))
    for run, design in rows.design.take(cases).for_new_groups().chunks(rows.n_ranks):
        proba = predictor.predict_proba(design)
        ranks, (low, high) = np.arange(rows.n_ranks), rows.bounds.take(cases[run])
        is_beyond = np.array([ranks < low[:, None], ranks > high[:, None]])
        sides[:, run] = (proba * is_beyond).sum(axis=2)
    return sides


def probability_residuals(predictor: Predictor, rows: Rows) -> Floats:
    """Return Li and Shepherd's (2012) residuals, which lie between -1 and 1."""
    below, above = _below_and_above(predictor, rows, np.arange(rows.n_rows))
    return np.asarray(below - above)


def reference_link(predictor: Predictor) -> Link:
    """Return the distribution that surrogate residuals follow if the model is right."""
    return LINKS[predictor.latent_link or "probit"]


def surrogate_residuals(
    predictor: Predictor, rows: Rows, cases: Ints, rng: np.random.Generator
) -> Floats:
    """Draw Liu and Zhang's (2018) residuals: the latent error, given the observed rank."""
    below, above = _below_and_above(predictor, rows, cases)
    drawn = below + rng.random(len(cases)) * (1 - above - below)
    return reference_link(predictor).quantile(drawn.clip(1e-16, 1 - 1e-16))


def row_influence(
    predictor: HasScores, rows: Rows, names: Sequence[str]
) -> pd.DataFrame:
    """Return what one case of each row does to the estimates, by one Newton step.

    It is NaN where a row alone determines a parameter.
    """
    n_rows, size = rows.n_rows, len(names)
    one_case = rows.weights / np.maximum(rows.weighting.frequency, 1)
    if size > MAX_PARAMETERS and (banded := BandedFit.of(predictor, rows)):
        return _influence_table(_on_slopes(banded, one_case), rows, names)
    check_size(size, "Influence")
    check_memory(n_rows, size, "The table of influences", "Use fewer terms or rows.")
    bread, table = predictor.bread(rows), np.empty((n_rows, 2 + size))
    root = bread.along(np.eye(size))
    root[np.isnan(bread.variances())] = np.nan
    for run, chunk in rows.chunks(predictor.work_a_row(rows)):
        likelihood = predictor.row_likelihood(chunk).whitened(bread)
        weight = one_case[run, None]
        steps, leverage = deletion_steps(
            likelihood.gradients,
            weight * likelihood.slopes,
            weight[..., None] * likelihood.information,
        )
        table[run] = np.column_stack(
            [(steps**2).mean(axis=1), leverage, steps @ root.T]
        )
    return _influence_table(table, rows, names)


def _influence_table(table: Floats, rows: Rows, names: Sequence[str]) -> pd.DataFrame:
    columns = ["cooks_distance", "leverage", *(f"dfbeta_{name}" for name in names)]
    return pd.DataFrame(table, rows.index, pd.Index(columns[: table.shape[1]]))


def _on_slopes(banded: BandedFit, one_case: Floats) -> Floats:
    """Return the table of influences without the thresholds, which would each have a column.

    Given the slopes, only a row's own two thresholds matter, so two directions stand for all.
    """
    shifted, bread, bounds = banded.shifted, banded.bread, banded.rows.bounds
    likelihood = shifted.row_likelihood(bounds, bread.loadings)
    decay = bread.decay()
    errors = np.pad(np.sqrt(decay.diagonal), 1)
    lower, upper = errors[bounds.low], errors[bounds.high + 1]
    shared = upper**2 * np.pad(decay.upwards, 1)[bounds.high] / lower.clip(min=1e-300)
    shared = np.where(lower > 0, shared, 0)
    own = np.array(
        [[lower, 0 * lower], [shared, np.sqrt((upper**2 - shared**2).clip(min=0))]]
    )
    steps, leverage = deletion_steps(
        np.dstack([likelihood.gradients, own.transpose(2, 0, 1)]),
        one_case[:, None] * likelihood.slopes,
        one_case[:, None, None] * likelihood.information,
    )
    root = bread.loadings[: bread.n_slopes].copy()
    root[np.isnan(bread.variances()[: bread.n_slopes])] = np.nan
    distances = (steps**2).sum(axis=1) / len(bread.loadings)
    return np.column_stack([distances, leverage, steps[:, :-2] @ root.T])


def lipsitz_test(inference: Inference, groups: int) -> tuple[JointTest, int]:
    """Test whether groups of rows, by predicted rank, need shifts of their own.

    Also count the groups.
    """
    rows, design = inference.rows, inference.rows.design
    scores = dense_ranks(ordering_score(inference.predictor, design, rows.n_ranks))
    breaks = weighted_quantiles(
        scores.astype(float), rows.weighting.frequency, np.arange(1, groups) / groups
    )
    group = np.searchsorted(breaks, scores)
    shifts = group[:, None] == np.unique(group)[1:]
    names = (*design.names, *["group"] * shifts.shape[1])
    wider = replace(design, source=np.hstack([design.matrix, shifts]), names=names)
    larger = inference.refit(replace(rows, design=wider).with_scale_centred())
    return nested_test(inference, larger), shifts.shape[1] + 1


def cell_tests(inference: Inference) -> dict[str, JointTest]:
    """Test each pattern of predictors' counts against their expectations, unless sparse."""
    rows, design = inference.rows, inference.rows.design
    # The counts must be those of independent rows, each in one cell.
    if design.random or not rows.bounds.are_exact:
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
    proba = inference.predictor.predict_proba(design.take(firsts))
    expected = proba * observed.sum(axis=1, keepdims=True)
    if (expected < _SPARSE_BELOW).mean() > _MOST_SPARSE_CELLS or not expected.all():
        return {}
    df = n_cells - len(firsts) - inference.predictor.n_free
    deviance = max(2 * float(special.rel_entr(observed, expected).sum()), 0)
    pearson = float(((observed - expected) ** 2 / expected).sum())
    return {
        "Deviance": JointTest(deviance, df, "LR"),
        "Pearson": JointTest(pearson, df, "Pearson"),
    }
