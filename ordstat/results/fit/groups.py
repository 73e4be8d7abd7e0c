"""A mixed fit's variance components and group effects."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordstat.errors import UnsupportedError
from ordstat.inference.estimates import Estimates
from ordstat.models.fitted import FittedModel
from ordstat.models.mixed.predictor import MixedFit
from ordstat.models.random_effects import not_with_random_terms
from ordstat.options import check_choice, check_number
from ordstat.results.fit import pooled
from ordstat.results.reports.labels import Labels


def mixed(fitted: FittedModel, what: str) -> MixedFit:
    if not isinstance(fitted.predictor, MixedFit):
        raise UnsupportedError(
            f'This model has no {what}. Fit a cumulative link, "adjacent" or "stopping" to a '
            "formula with a random term, such as (1 | id)."
        )
    return fitted.predictor


def refuse_random_terms(fitted: FittedModel, what: str, instead: str) -> None:
    if fitted.formula.random:
        raise not_with_random_terms(what, instead)


def components(estimates: Estimates, alpha: float) -> pd.DataFrame:
    fits: list[Any] = estimates.members or [estimates]
    found = [each.predictor.components(each.rows, alpha) for each in fits]
    frame = pooled.components(found, alpha) if len(found) > 1 else found[0]
    if estimates.model.has_biased_slopes:  # even an end on the boundary is withheld
        return frame.assign(conf_low=np.nan, conf_high=np.nan)
    return frame


def random_effects(fitted: FittedModel) -> pd.DataFrame:
    return mixed(fitted, "random effects").effects.frame(fitted.recipe.groupings)


def plot_random_effects(
    fitted: FittedModel, group: str | None, alpha: float, own: Labels, ax: Any
) -> Any:
    from ordstat.plots.groups import plot_caterpillars

    frame = random_effects(fitted)
    check_number("alpha", alpha, above=0, below=1)
    if group is not None:
        check_choice("group", group, [each.name for each in fitted.recipe.groupings])
        frame = frame[frame["group"] == group]
    named = frame.assign(
        group=frame["group"].map(own),
        term=frame["term"].map(own),
        reach=-special.ndtri(alpha / 2) * frame["std_error"],
    )
    if fitted.model.has_biased_slopes:
        return plot_caterpillars(named.assign(reach=0.0), "Effect", ax)
    return plot_caterpillars(named, f"Effect, {100 * (1 - alpha):.10g}% interval", ax)
