"""Contrasts of one predictor's levels, and differences of differences, on any scale."""

import functools
import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ordstat.effects.comparisons import Comparisons, Pair, contrast_name
from ordstat.effects.differentiated import Differentiated
from ordstat.effects.margins import Population, Sums
from ordstat.effects.scenarios import RATIO_COLUMNS, Scenarios
from ordstat.errors import LimitError, OptionError, UnsupportedError, listed, option
from ordstat.formula.nominal_terms import is_in
from ordstat.formula.terms import Formula
from ordstat.inference.variance.reference import JointTest
from ordstat.inference.variance.simultaneous import adjusted
from ordstat.inference.variance.variance import Variance, Wald
from ordstat.inference.wald_tests import independent_rows
from ordstat.models.fitted_model import FittedModel
from ordstat.models.numerics.banded_rows import dense
from ordstat.models.parametric import Parametric
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Floats
from ordstat.system.options import Better

_MAX_CONTRASTS = 5_000
_ROUNDING = 1e-12


def meets_others(formula: Formula, name: str) -> list[str]:
    """Return the columns with which this one interacts."""
    terms = (term for term in (*formula.terms, *formula.nominal) if is_in(name, [term]))
    columns = (column for term in terms for node in term for column in node.columns)
    return [column for column in dict.fromkeys(columns) if column != name]


def check_reversible(fitted: FittedModel, better: str) -> None:
    if better == "lower" and any(each.rank for each in fitted.parameters):
        raise UnsupportedError(
            "A multinomial model sets each rank against the lowest, so "
            + option("better", "lower")
            + " has no meaning for it. Fit it with "
            + option("levels")
            + " in the reverse order instead."
        )


def crossed_name(names: Sequence[str]) -> str:
    """Name a difference of differences, as in "(b - a) × (d - c)"."""
    if len(names) == 1:
        return names[0]
    return " × ".join(f"({name})" if " - " in name else name for name in names)


def differences(
    population: Population, variable: str, pairs: list[Pair]
) -> Differentiated:
    """Return the differences by pair and group, and then by rank."""
    return _compared(population, [Comparisons.of_pairs(variable, pairs)])


def _compared(population: Population, crossed: Sequence[Comparisons]) -> Differentiated:
    """Return each product of the comparisons, in which the last changes fastest, by group."""
    factors = {each.variable: each.levels for each in crossed if each.levels}
    slope = next((each.variable for each in crossed if not each.levels), None)
    cells = [
        dict(zip(factors, each, strict=True))
        for each in itertools.product(*factors.values())
    ]
    by_cells: Iterable[Floats]
    if slope is None and _is_same_in_every_row(population, factors):
        by_cells = _of_one_row(population, cells)
    else:
        each_cell = [_cell(population.at(values), slope) for values in cells]
        by_cells = map(np.array, zip(*each_cell, strict=True))
    # A sparse product passes over the cells that a contrast does not use, which may be NaN.
    kronecker = functools.partial(sparse.kron, format="coo")
    weights = functools.reduce(kronecker, (each.weights for each in crossed)).tocsr()
    sums = []
    for by_cell in by_cells:
        flat = by_cell.reshape(len(cells), -1)
        combined = weights @ flat
        # Otherwise rounding would be tested as an effect.
        if population.outcome.is_latent:
            combined[abs(combined) < _ROUNDING * (abs(weights) @ abs(flat))] = 0
        sums.append(
            combined.reshape(weights.shape[0] * by_cell.shape[1], *by_cell.shape[2:])
        )
    return population.change(sums, [each.variable for each in crossed])


def _is_same_in_every_row(population: Population, variables: Collection[str]) -> bool:
    """Tell whether the other predictors cancel from a contrast of these variables."""
    formula = population.fitted.formula
    met = {other for name in variables for other in meets_others(formula, name)}
    met.update(name for node in formula.offsets for name in node.columns)
    return (
        type(population) is Population
        and population.outcome.is_latent
        and met.issubset(variables)
        and population.fixed.keys().isdisjoint(variables)
        and not (population.row_errors or population.nested or population.own_groups)
        and not population.observed.isna().any(axis=None)
    )


def _of_one_row(population: Population, cells: list[dict[str, Any]]) -> list[Floats]:
    """Return the `Sums` by cell and group from one design, with a row for each."""
    rows = np.unique(population.groups, return_index=True)[1]
    size = len(cells) * len(rows)
    settings = pd.DataFrame([values for values in cells for _ in rows])
    observed = population.observed.iloc[np.tile(rows, len(cells))].reset_index(
        drop=True
    )
    stacked = replace(
        population,
        observed=observed.assign(**settings),
        weighting=Weights(np.ones(size)),
        groups=np.arange(size),
    )
    return [
        each.reshape(len(cells), len(rows), *each.shape[1:]) for each in stacked.sums()
    ]


def _cell(population: Population, slope: str | None) -> Sums:
    if slope is None:
        return population.sums()
    if (sums := population.slope(slope)) is None:
        raise no_slope(slope)
    return sums


def no_slope(name: str) -> OptionError:
    return OptionError(
        f"{name} has no slope on this scale. Give two or more of its values with "
        + option("at")
        + "."
    )


def contrasts(
    scenarios: Scenarios, crossed: Sequence[Comparisons], adjust: str, better: Better
) -> pd.DataFrame:
    """Tabulate the contrasts. Those of each scenario, group and rank are one family.

    A latent difference is positive towards the `better` ranks.
    """
    whole, variables = scenarios.population, [each.variable for each in crossed]
    is_latent, ranks = whole.outcome.is_latent, whole.groups_of_change(variables)
    settings = list(scenarios.each())
    n_families = len(scenarios.groups) * (1 if ranks is None else len(ranks))
    size = math.prod(len(each.names) for each in crossed)
    _check_count(len(settings) * n_families * size, variables)
    products = itertools.product(*(map(contrast_name, each.names) for each in crossed))
    names = list(map(crossed_name, products))
    if is_latent and better == "lower":
        crossed = [crossed[0]._replace(weights=-crossed[0].weights), *crossed[1:]]
    frames = []
    for values, population in settings:
        difference = _compared(population, crossed)
        test = difference.tested(
            whole.variance, scenarios.alpha, is_curved=whole.is_curved
        )
        by_family = _by_family(test, size, crossed[0], adjust, scenarios.alpha)
        if len(crossed) > 1 and whole.variance:
            by_family["p_interaction"] = _joint_p_values(
                difference, size, whole.variance
            )
        numbers = {name: each.ravel() for name, each in by_family.items()}
        frame = scenarios.frame(values, numbers, ranks, size)
        frame.insert(0, "contrast", names * n_families)
        frames.append(frame)
    frame = scenarios.joined(frames)
    frame.insert(0, "term", ":".join(variables))
    predictor = whole.fitted.predictor
    has_ratio = isinstance(predictor, Parametric) and predictor.ratio
    if is_latent and has_ratio and not any(each.are_trends for each in crossed):
        with np.errstate(over="ignore"):
            frame[RATIO_COLUMNS] = np.exp(
                frame[["estimate", "conf_low", "conf_high"]].to_numpy()
            )
    return frame


def _check_count(count: int, variables: Sequence[str]) -> None:
    if count > _MAX_CONTRASTS:
        raise LimitError(
            f"That makes {count:,} contrasts of {listed(variables)}; the limit is "
            f"{_MAX_CONTRASTS:,}. Use "
            + option("pairs", "reference")
            + ", or choose some levels with "
            + option("at")
            + "."
        )


def _by_family(
    test: Wald, size: int, first: Comparisons, adjust: str, alpha: float
) -> dict[str, Floats]:
    """Return the tidy numbers by family and contrast, with each family adjusted alone."""
    columns = {k: v.reshape(size, -1).T.copy() for k, v in test.columns().items()}
    for family, p_values in enumerate(columns["p_value"]):
        tests = Wald(**{name: each[family] for name, each in columns.items()})
        # Only Tukey's method needs it, which is for the pairs of one predictor.
        tested = itertools.compress(first.names, ~np.isnan(p_values))
        n_means = len(set(itertools.chain(*tested)))
        for name, each in adjusted(tests, adjust, n_means, alpha).columns().items():
            columns[name][family] = each
    return columns


def _joint_p_values(
    difference: Differentiated, size: int, variance: Variance
) -> Floats:
    """Test each family's contrasts together, and repeat its p-value for each of them."""
    values = difference.value.reshape(size, -1)
    rows, places = difference.rows(), np.arange(values.size).reshape(values.shape)
    p_values = [
        all_zero(estimates, dense(rows[family]), variance).p_value
        for estimates, family in zip(values.T, places.T, strict=True)
    ]
    return np.repeat(np.array(p_values)[:, None], size, axis=1)


def all_zero(estimates: Floats, gradients: Floats, variance: Variance) -> JointTest:
    """Run Wald's test that those estimates which have an error are all zero."""
    is_known = ~np.isnan(estimates + gradients.sum(axis=1))
    estimates, gradients = estimates[is_known], gradients[is_known]
    kept = independent_rows(variance.covariance.along(gradients))
    return variance.joint(estimates[kept], gradients[kept])


def without(scenarios: Scenarios, variables: Collection[str]) -> Scenarios:
    """Return the scenarios in which to compare these variables."""
    for variable in variables:
        if variable in scenarios.groups:
            raise OptionError(
                f"{variable} is what is compared. Leave it out of " + option("by") + "."
            )
    return replace(
        scenarios, at={k: v for k, v in scenarios.at.items() if k not in variables}
    )
