"""Averaging a design's probabilities and their gradients by group, in the quickest way."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from ordstat.effects.differentiated import in_pairs
from ordstat.effects.probabilities import (
    gradient_width,
    many_thresholds,
    probabilities,
    unbounded_means,
)
from ordstat.errors import option
from ordstat.formula.design import Design
from ordstat.formula.matrix import Sparse, row_products
from ordstat.inference.variance.variance import Variance
from ordstat.models.fitted_model import FittedModel
from ordstat.models.numerics.shifted import Shifted
from ordstat.models.sparse_derivatives import one_column_model
from ordstat.system.arrays import Floats
from ordstat.system.limits import check_memory

Factored: TypeAlias = tuple[Floats, Floats | None]
"""Rows' probabilities, or a part of them, as the product of these two. None is the identity."""


class Averaged(NamedTuple):
    value: Floats
    gradient: Floats
    by_row: Callable[[], Iterable[Factored]]
    """A function for parts that add up to the rows' own probabilities."""


def averaged(
    fitted: FittedModel,
    design: Design,
    variance: Variance | None,
    means: Sparse,
    *,
    cumulative: bool,
    is_limit: bool,
) -> Averaged:
    """Average by each row of `means`, a CSC array. The options are those of `probabilities`."""
    predictor, is_long = fitted.predictor, many_thresholds(fitted, variance)
    check_memory(
        means.shape[0] * len(fitted.positions),
        gradient_width(fitted, variance),
        "The gradients of the groups' probabilities",
        "Use fewer groups in " + option("by") + ".",
    )
    shifted = predictor.shifted(design, even_if_few=True)
    if shifted and variance and not fitted.schedule:
        result = (_over_many if is_long else _over_few)(shifted, means, cumulative)
    elif not is_long and (
        wide := one_column_model(predictor, design, even_if_dense=True)
    ):
        narrow = replace(fitted, predictor=wide.predictor)
        result = _row_by_row(narrow, wide.design, None, means, cumulative, is_limit)
        if variance:
            gradient = wide.mean_jacobian(means, len(fitted.positions), cumulative)
            result = result._replace(gradient=gradient)
    else:
        return _row_by_row(fitted, design, variance, means, cumulative, is_limit)
    if variance and (not is_limit or np.isnan(variance.covariance.variances()).all()):
        result.gradient[
            unbounded_means(fitted, design, variance, means, cumulative)
        ] = np.nan
    return result


def _row_by_row(
    fitted: FittedModel,
    design: Design,
    variance: Variance | None,
    means: Sparse,
    cumulative: bool,
    is_limit: bool,
) -> Averaged:
    n_groups, n_ranks = means.shape[0], len(fitted.positions)
    value = np.zeros((n_groups, n_ranks))
    gradient = np.zeros(
        (n_groups, n_ranks - cumulative, gradient_width(fitted, variance))
    )
    for run, of_run in probabilities(fitted, design, variance, cumulative, is_limit):
        value += means[:, run] @ of_run.value
        if variance:
            flat = of_run.gradient.reshape(len(of_run.value), -1)
            gradient += (means[:, run] @ flat).reshape(gradient.shape)

    def by_row() -> Iterator[Factored]:
        runs = (
            each.value for _, each in probabilities(fitted, design, None, cumulative)
        )
        yield np.vstack([value[:0], *runs]), None

    return Averaged(value, gradient, by_row)


def _over_few(shifted: Shifted, means: Sparse, cumulative: bool) -> Averaged:
    """Where rows only shift one curve, their gradients need not be written out."""
    n_groups, n_cuts = means.shape[0], len(shifted.cuts)
    table = shifted.table()
    densities = shifted.link.body(shifted.cuts[:, None] - shifted.latent)[1].T
    if n_groups == 1:
        weights = densities * means.data[:, None]
    else:
        weights = row_products(csr_array(means.T), csr_array(densities))
    of_slopes = -shifted.columns.sums(weights).T.reshape(
        n_groups, n_cuts, shifted.columns.width
    )
    gradient = np.dstack([of_slopes, (means @ densities)[..., None] * np.eye(n_cuts)])
    if not cumulative:
        gradient = np.diff(gradient, axis=1, prepend=0, append=0)
    return Averaged(means @ table, gradient, lambda: [(table, None)])


def _over_many(shifted: Shifted, means: Sparse, cumulative: bool) -> Averaged:
    """Do the same for many ranks, on a grid and with a banded gradient."""
    n_groups, n_slopes = means.shape[0], shifted.columns.width
    value = np.zeros((n_groups, shifted.shape[1]))
    gradient = np.zeros((n_groups, n_slopes + 1, len(shifted.cuts)))
    for rows, nodes, interpolation in shifted.grids():
        by_node = row_products(csr_array(means[:, rows].T), csr_array(interpolation))
        weights = np.reshape(np.asarray(by_node.sum(axis=0)), (n_groups, 1, len(nodes)))
        sums = shifted.columns.take(rows).sums(by_node)
        pulls = -sums.reshape(n_slopes, n_groups, len(nodes)).swapaxes(0, 1)
        value += weights[:, 0] @ nodes.table()
        gradient += np.concatenate([pulls, weights], axis=1) @ nodes.densities()

    def by_row() -> Iterator[Factored]:
        for rows, nodes, interpolation in shifted.grids():
            weights = np.zeros((len(shifted), len(nodes)))
            weights[rows] = interpolation.toarray()
            yield weights, nodes.table()

    paired = in_pairs(gradient.swapaxes(1, 2), n_slopes, cumulative)
    return Averaged(value.clip(min=0), paired, by_row)
