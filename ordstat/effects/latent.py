"""The latent scale, on which a model is linear in its columns.

Its zero is the mean of the thresholds, as in R's emmeans, so that no value depends on a
reference level. Where effects differ by threshold or rank, each has a scale of its own.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.effects.differentiated import Differentiated
from ordstat.formula.design import Design
from ordstat.formula.nominal_terms import meet_in
from ordstat.inference.variance.variance import Variance
from ordstat.models.fitted_model import FittedModel
from ordstat.models.numerics.covariance import estimable
from ordstat.models.parametric import HasRandomEffects, Parametric
from ordstat.system.arrays import Floats


class LatentMeans(NamedTuple):
    """Means over groups of rows, each of which can be added up or differenced."""

    columns: Floats
    """The location columns, the nominal ones, and then the offset."""
    shift: Floats
    """What the groups' own random effects add."""
    further: Floats
    """By group and scale, the gradient of the shift and then the errors that the rows add."""


def moves_with(fitted: FittedModel, names: Collection[str]) -> bool:
    return meet_in(names, (*fitted.formula.terms, *fitted.formula.nominal))


def separate_ranks(fitted: FittedModel, names: Collection[str] = ()) -> Any:
    """Return the ranks or thresholds that have their own effect of these columns, if any do."""
    if any(each.rank is not None for each in fitted.parameters):
        return fitted.levels.decode(fitted.positions[1:])
    is_nominal = meet_in(names, fitted.formula.nominal)
    return pd.array(fitted.cut_names) if is_nominal else None


def _width(fitted: FittedModel) -> int:
    return sum(len(fitted.recipe.names_of(part)) for part in ("location", "nominal"))


def loadings(fitted: FittedModel) -> tuple[list[int], Floats]:
    """Return each parameter's column, and by scale how many times it counts.

    The columns are those of `LatentMeans`. A threshold or an intercept has -1.
    """
    ranks, parameters = separate_ranks(fitted), fitted.parameters
    n_location, places = len(fitted.recipe.names_of("location")), []
    counts = np.zeros((1 if ranks is None else len(ranks), len(parameters)))
    for place, each in enumerate(parameters):
        start = n_location if each.part == "nominal" else 0
        is_constant = each.column is None or each.part == "scale"
        places.append(-1 if is_constant else start + (each.column or 0))
        if each.shape is not None:
            counts[:, place] = each.shape
        elif each.cut is not None and ranks is None:
            counts[:, place] = -1 / (len(fitted.positions) - 1)
        elif each.cut is not None:
            # It is added to a threshold, so it has the other sign.
            counts[each.cut, place] = -1
        elif each.rank is not None:
            counts[each.rank - 1, place] = 1
        elif each.part != "scale":
            counts[:, place] = 1
    return places, counts


def means_of(
    fitted: FittedModel, design: Design, means: Any, of_groups: bool
) -> LatentMeans:
    """Average the design's rows by each row of `means`, with any known groups' effects."""
    n_groups, n_scales = means.shape[0], len(loadings(fitted)[1])
    columns = np.zeros((n_groups, _width(fitted) + 1))
    shift, further = np.zeros(n_groups), np.zeros((n_groups, fitted.n_uncertain))
    if len(design):
        parts = [design.columns.sums(means.T).T]
        if design.nominal:
            parts.append(means @ design.nominal.matrix)
        columns[:, :-1] = np.hstack(parts)
        columns[:, -1] = 0 if design.offset is None else means @ design.offset
    if of_groups:
        assert isinstance(fitted.predictor, HasRandomEffects)
        shift, further = fitted.predictor.shift_of_groups(design, means)
    return LatentMeans(columns, shift, np.repeat(further[:, None], n_scales, axis=1))


def of_rows(fitted: FittedModel, design: Design) -> Floats:
    """Return by row and scale what the fixed terms add."""
    assert isinstance(fitted.predictor, Parametric)
    places, counts = loadings(fitted)
    slopes = np.zeros((_width(fitted) + 1, len(counts)))
    np.add.at(slopes, places, (counts * fitted.predictor.values).T)
    n_location = len(design.names)
    values: Floats = design.columns @ slopes[:n_location]
    if design.nominal:
        values = values + design.nominal.matrix @ slopes[n_location:-1]
    return values if design.offset is None else values + design.offset[:, None]


def on_latent_scale(
    fitted: FittedModel,
    variance: Variance | None,
    means: LatentMeans,
    changed: Collection[str] = (),
) -> Differentiated:
    """Return the latent values or, if the means are differences in `changed` columns, those.

    A value is NaN if it has no finite estimate, or depends on which column was dropped.
    """
    assert isinstance(fitted.predictor, Parametric)
    assert variance is not None
    places, counts = loadings(fitted)
    columns, constant = means.columns[:, :-1], float(not changed)
    if separate_ranks(fitted, changed) is None:
        counts = counts[:1]
    with_constant = np.pad(columns, ((0, 0), (0, 1)), constant_values=constant)
    fixed = with_constant[:, None, places] * counts
    value = fixed @ fitted.predictor.values
    value += (means.columns[:, -1] + means.shift)[:, None]
    flat = estimable(fixed.reshape(value.size, -1), variance.covariance)
    gradient = means.further[:, : len(counts)].copy()
    gradient[..., : len(places)] += flat.reshape(fixed.shape)
    if aliases := fitted.aliases:
        gaps = columns @ aliases.relations - constant * aliases.constants
        gradient[(abs(gaps) > aliases.tolerances).any(axis=1)] = np.nan
    is_lost = np.isnan(gradient).any(axis=2) | np.isnan(value)
    value[is_lost] = gradient[is_lost] = np.nan
    return Differentiated(value, gradient)
