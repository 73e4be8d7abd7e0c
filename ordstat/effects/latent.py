"""Differences on the latent scale: between the average linear predictors of two settings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats
from ordstat.effects.margins import Population
from ordstat.effects.probabilities import Differentiated
from ordstat.formula.terms import Formula, Term
from ordstat.models.fitted import FittedModel
from ordstat.models.numerics.covariance import estimable
from ordstat.models.parametric import Parametric
from ordstat.models.random_effects import HasRandomEffects


def is_in(name: str, terms: Sequence[Term]) -> bool:
    return any(name in node.columns for term in terms for node in term)


def meets_others(formula: Formula, name: str) -> list[str]:
    """The columns with which this one interacts."""
    terms = (term for term in (*formula.terms, *formula.nominal) if is_in(name, [term]))
    columns = (column for term in terms for node in term for column in node.columns)
    return [column for column in dict.fromkeys(columns) if column != name]


def latent_ranks(fitted: FittedModel, name: str) -> Any:
    """The ranks or thresholds at which a column has effects of their own, if it has."""
    if any(each.rank is not None for each in fitted.parameters):
        return fitted.levels.decode(fitted.positions[1:])
    return pd.array(fitted.cut_names) if is_in(name, fitted.formula.nominal) else None


def mean_columns(population: Population) -> Floats:
    """By group: the means of the location's columns, of the nominal ones and of the offset."""
    return population.by_group(_mean_columns)[0]


def _mean_columns(population: Population) -> tuple[Floats]:
    design, means, complete = population.design()
    recipe = population.fitted.recipe
    width = len(recipe.names_of("location")) + len(recipe.names_of("nominal"))
    found = np.zeros((means.shape[0], width + 1))
    if len(design):
        parts = [design.columns.sums(means.T).T]
        parts += [means @ design.nominal.matrix] if design.nominal else []
        found[:, :-1] = np.hstack(parts)
        found[:, -1] = 0 if design.offset is None else means @ design.offset
    found[population.groups[~complete]] = np.nan
    return (found,)


def own_shift(population: Population) -> Differentiated:
    """By group, what its own random effects add to the mean linear predictor."""

    def means_of(own: Population) -> tuple[Floats, Floats]:
        assert isinstance(own.fitted.predictor, HasRandomEffects)
        design, means, _ = own.design()
        return own.fitted.predictor.shift_of_groups(design, means)

    value, gradient = population.by_group(means_of)
    return Differentiated(value[:, None], gradient[:, None])


def latent_difference(
    population: Population, name: str, gaps: Floats
) -> Differentiated:
    """The effect of `gaps` in `mean_columns`, by group and by any of the `latent_ranks`."""
    fitted, variance = population.fitted, population.variance
    assert isinstance(fitted.predictor, Parametric)
    assert variance is not None
    ranks, n_location = (
        latent_ranks(fitted, name),
        len(fitted.recipe.names_of("location")),
    )
    gradient: Floats = np.zeros(
        (len(gaps), 1 if ranks is None else len(ranks), len(fitted.parameters))
    )
    for place, each in enumerate(fitted.parameters):
        if each.column is None:
            continue
        if each.part == "location":
            lines = (
                slice(None) if each.rank is None else slice(each.rank - 1, each.rank)
            )
            gradient[:, lines, place] = gaps[:, each.column, None]
        elif each.shape is not None and ranks is not None:
            gradient[:, :, place] = np.outer(
                gaps[:, n_location + each.column], each.shape
            )
        elif each.part == "nominal" and ranks is not None:
            # A free nominal effect is added to its threshold, so it has the other sign.
            gradient[:, each.cut, place] = -gaps[:, n_location + each.column]
    value = gradient @ fitted.predictor.values + gaps[:, -1:]
    flat = estimable(gradient.reshape(value.size, -1), variance.covariance)
    gradient = flat.reshape(gradient.shape)
    if aliases := fitted.aliases:
        is_broken = abs(gaps[:, :-1] @ aliases.relations) > aliases.tolerances
        gradient[is_broken.any(axis=1)] = np.nan
    is_lost = np.isnan(gradient).any(axis=2) | np.isnan(value)
    value[is_lost] = gradient[is_lost] = np.nan
    return Differentiated(value, gradient)
