"""Fitting again with the arm's effect free at each threshold, where residuals cannot serve."""

from dataclasses import replace
from typing import Any

import numpy as np

from ordstat.analysis.fitted_analysis import FittedAnalysis, once_for_each_fit
from ordstat.analysis.fitting import fit_for_tests
from ordstat.effects.margins import Population
from ordstat.errors import UnsupportedError, option, shown, silenced
from ordstat.formula.by_cut import is_shaped, without_shapes
from ordstat.formula.nominal_terms import is_in, with_free_effects
from ordstat.formula.terms import Formula, Term, is_automatic, term_text
from ordstat.inference.variance.after_choice import AFTER_CHOICE, FREE_ALL
from ordstat.models.fitted_model import Candidate, FittedModel
from ordstat.models.parametric import Parametric
from ordstat.notes import Wording
from ordstat.system.limits import MANY_RANKS

BY_MODEL = Wording('method="model"', "--method model")


def has_no_shape(fitted: FittedModel) -> bool:
    """Tell whether every effect is free already, as with two ranks or a multinomial model."""
    return len(fitted.positions) == 2 or any(each.rank for each in fitted.parameters)


def refusal_to_free(fit: FittedAnalysis, need: str) -> UnsupportedError | None:
    """Return the refusal if the arm cannot be freed. `need` starts its sentence."""
    fitted = fit.fitted
    if len(fitted.positions) > MANY_RANKS:
        return UnsupportedError(
            need
            + f", and {len(fitted.positions):,} ranks are too many to give the arm an effect "
            "at each threshold. Pass " + BY_MODEL + " to lean on this model's shape."
        )
    if is_automatic(fit.specification.nominal):
        return UnsupportedError(
            "Here the risks come from the model alone. "
            + AFTER_CHOICE
            + " For this, "
            + FREE_ALL
            + "."
        )
    if "nominal" not in fitted.model.accepts:
        limit = "it cannot give the arm an effect at each threshold"
    elif fitted.model.has_biased_slopes:
        limit = "its penalty would shrink the arm's effect at each threshold"
    else:
        return None
    return UnsupportedError(
        need
        + f", and {limit}. Fit "
        + option("model", "logit")
        + " without a penalty, or pass "
        + BY_MODEL
        + " to lean on this one's shape."
    )


def with_arm_freed(
    population: Population, fit: FittedAnalysis, variable: str
) -> Population:
    """Return the same rows under a model with nominal effects for the arm and what it meets."""
    candidate = _freed(fit.fitted.candidate, variable)
    freed, formula = _under(candidate, population, fit), candidate.formula
    if is_in(variable, formula.scale) and n_without_errors(freed):
        # Beside its own thresholds, an arm's scale shows only in the other terms' effects,
        # and those may be too weak to determine it.
        scale = (term for term in formula.scale if not is_in(variable, [term]))
        simpler = replace(candidate, formula=formula.with_terms("scale", scale))
        return min(freed, _under(simpler, population, fit), key=n_without_errors)
    return freed


def has_stalled(fitted: FittedModel) -> bool:
    """Tell whether the search ended short of both a maximum and a limit."""
    predictor = fitted.predictor
    assert isinstance(predictor, Parametric)
    undefined = predictor.undefined
    return undefined is not None and bool(undefined.all()) and predictor.flat is None


def n_without_errors(population: Population) -> int:
    assert population.variance
    return int(np.isnan(population.variance.covariance.variances()).sum())


def _under(
    candidate: Candidate, population: Population, fit: FittedAnalysis
) -> Population:
    own, refits = fit.fitted.candidate, _refits(fit)
    if (candidate.formula, candidate.model) == (own.formula, own.model):
        return replace(population, is_limit=True)
    if candidate.formula not in refits:
        # An arm may lack a rank, which is no fault here: its probability is then zero.
        with silenced():
            fitted, inference = fit_for_tests(fit.analysis, candidate)
        refits[candidate.formula] = fitted, *inference.for_averages()
    fitted, variance, errors = refits[candidate.formula]
    return replace(
        population, fitted=fitted, variance=variance, row_errors=errors, is_limit=True
    ).with_own_groups(population.own_groups)


@once_for_each_fit
def _refits(fit: FittedAnalysis) -> dict[Formula, tuple[Any, ...]]:
    return {}


def _freed(candidate: Candidate, variable: str) -> Candidate:
    formula, model = candidate.formula, candidate.model
    shaped = (without_shapes(term) for term in formula.nominal if is_shaped(term))
    freed: list[Term] = []
    for term in (term for term in (*formula.terms, *shaped) if is_in(variable, [term])):
        rest = tuple(node for node in term if variable not in node.columns)
        freed += filter(None, (rest, term))
    formula = with_free_effects(formula, freed)
    if "thresholds" in model.option_names():
        model = model.with_options({"thresholds": "flexible"})
    return replace(candidate, formula=formula, model=model)


def changes_to(freed: FittedModel, own: FittedModel) -> str:
    """Write the arguments of ``update`` that turn a fit's own model into the freed one."""
    changes = []
    for part in ("nominal", "scale"):
        if (terms := freed.formula.parts[part]) != own.formula.parts[part]:
            text = shown("~ " + " + ".join(map(term_text, terms))) if terms else None
            changes.append(f"{part}={text}")
    if freed.model != own.model:
        changes.append(f"model=ordstat.models.{freed.model!r}")
    return ", ".join(changes)
