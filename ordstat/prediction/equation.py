"""All that it takes to compute a model's predictions, as sums of terms in the data's columns."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.effects.latent import loadings, separate_ranks
from ordstat.errors import UnsupportedError
from ordstat.formula.closed_form import Expansion, Writer, product_of, weighted_sum
from ordstat.models.fitted_model import FittedModel
from ordstat.models.likelihood.families import Family
from ordstat.models.likelihood.linear_fit import LinearFit
from ordstat.models.likelihood.mixed.mixed_fit import MixedFit
from ordstat.rows.ranges import Ranges

_LEAST_DIGITS, _MOST_DIGITS = 7, 17
_DECIMALS = 5  # of the linear predictor, which rounding must leave


class Equation(NamedTuple):
    terms: pd.DataFrame
    """The columns part, group, term and estimate."""
    family: Family
    digits: int
    """How many significant digits a reader needs, given how much the terms cancel."""
    functions: list[str]
    """The user's own functions that the terms call."""


def equation_of(fitted: FittedModel, ranges: Ranges) -> Equation:
    predictor = fitted.predictor
    if not isinstance(predictor, LinearFit):
        raise UnsupportedError(
            f"{fitted.model.title} has no equation that could be printed. Publish the model "
            'itself with save(), or use one with coefficients, such as "logit".'
        )
    writer = Writer(fitted.recipe, ranges)
    sums = [*_linear_predictors(fitted, predictor, writer)]
    scales = predictor.places_of("scale")
    if scales:
        columns = writer.columns(fitted.recipe.codings["scale"])
        used = (columns[fitted.parameters[place].column or 0] for place in scales)
        sums.append(("scale", None, weighted_sum(predictor.values[scales], used)))
    if isinstance(predictor, MixedFit):
        sums.append(("variance", None, _variance(fitted, predictor, writer)))
    rows = [
        (part, group, term, multiplier)
        for part, group, expansion in sums
        for term, multiplier in writer.in_order(expansion)
    ]
    if (cuts := predictor.cuts) is not None:
        named = zip(fitted.cut_names, cuts, strict=True)
        rows += (("threshold", name, "1", value) for name, value in named)
    terms = pd.DataFrame(rows, columns=["part", "group", "term", "estimate"])
    sizes = [writer.largest(expansion) for *_, expansion in sums]
    largest = max(*sizes, terms["estimate"].abs().max(), 1)
    digits = max(_LEAST_DIGITS, math.ceil(math.log10(largest)) + _DECIMALS)
    family = predictor.coefficients.family
    return Equation(terms, family, min(digits, _MOST_DIGITS), list(writer.functions))


def _linear_predictors(
    fitted: FittedModel, predictor: LinearFit, writer: Writer
) -> list[tuple[str, Any, Expansion]]:
    """Return what all the ranks share, and then what each threshold or rank adds."""
    codings = fitted.recipe.codings
    columns: list[Expansion] = [
        *writer.columns((*codings["location"], *codings["nominal"])),
        {(): 1.0},
    ]
    places, counts = loadings(fitted)
    used, slopes = [columns[place] for place in places], counts * predictor.values
    slopes[:, predictor.places_of("threshold")] = 0
    is_shared = np.array(
        [each.part == "location" and each.rank is None for each in fitted.parameters]
    )
    offsets: list[Expansion] = [
        {(writer.text(o.children[1]),): 1.0} for o in fitted.formula.offsets
    ]
    shared = weighted_sum([*slopes[0] * is_shared, *[1] * len(offsets)], used + offsets)
    sums: list[tuple[str, Any, Expansion]] = [("location", None, shared)]
    if (groups := separate_ranks(fitted)) is not None:
        for group, row in zip(groups, slopes, strict=True):
            sums.append(("location", group, weighted_sum(row * ~is_shared, used)))
    return sums


def _variance(fitted: FittedModel, predictor: MixedFit, writer: Writer) -> Expansion:
    """Return the variance that new groups add to the linear predictor."""
    effects, columns = predictor.effects, list[Expansion]()
    for grouping in (fitted.recipe.groupings[place] for place in effects.order):
        for term, slopes in zip(grouping.terms, grouping.codings, strict=True):
            if term.has_intercept:
                columns.append({(): 1.0})
            columns += writer.columns(slopes)
    products = map(product_of, itertools.product(columns, repeat=2))
    return weighted_sum((effects.root @ effects.root.T).ravel(), products)
