"""Fitting with ``nominal="auto"``, and the variance that allows for its choice."""

from dataclasses import replace

import numpy as np

from ordstat.analysis.analysis import Analysis
from ordstat.errors import AliasingWarning
from ordstat.formula.design import Recipe
from ordstat.formula.terms import Term
from ordstat.inference.freeing import terms_to_free
from ordstat.inference.inference import Inference
from ordstat.inference.variance.after_choice import AfterChoice
from ordstat.inference.variance.choice import Robust
from ordstat.inference.variance.variance import Variance
from ordstat.models.base import Model
from ordstat.models.fitted_model import FittedModel
from ordstat.models.parameters import names_in
from ordstat.notes import joined
from ordstat.rows.rows import Rows


def chosen_in_part(model: Model, recipe: Recipe, rows: Rows) -> list[Term]:
    """Choose as a whole fit does, from training rows that carry any clusters."""
    robust = None if rows.weighting.cluster is None else Robust()
    return terms_to_free(model, recipe, rows, robust)[0]


def variance_after_choice(
    analysis: Analysis, fitted: FittedModel, chosen: Inference
) -> Variance:
    formulas = analysis.plan.formulas
    formula = next(each for each in formulas if each.terms == fitted.formula.terms)
    freed = chosen.refit(chosen.rows.with_terms(*analysis.frame.design(formula)))
    names = names_in(freed.predictor.parameters, freed.rows)
    by_name = {name: place for place, name in enumerate(names)}
    cuts, parameters = chosen.rows.cut_names, fitted.parameters
    places = np.full((len(parameters), len(cuts)), -1)
    is_common = np.zeros(len(parameters), dtype=bool)
    for row, name in enumerate(names_in(parameters, chosen.rows)):
        if name not in by_name:
            is_common[row] = True
            places[row] = [by_name.get(f"{cut}:{name}", -1) for cut in cuts]
        # A smooth's line is centred and its freed trend is not, which moves the thresholds.
        elif not (fitted.recipe.curves and parameters[row].part == "threshold"):
            places[row] = by_name[name]
    reference = AfterChoice.of(
        chosen.variance, freed.variance, freed.predictor.values, places, is_common
    )
    problems = freed.predictor.problems
    if faults := [p.note.fact for p in problems if not isinstance(p, AliasingWarning)]:
        note = joined((reference.saved_note, "In that model:", *faults))
        reference = replace(reference, saved_note=note)
    why_wald = "tests chose the terms to free"
    return replace(chosen.variance, reference=reference, why_wald=why_wald)
