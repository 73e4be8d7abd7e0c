"""Other imputations of a fit with ``impute=``, for a question that goes beyond its model.

Imputed values follow the model that drew them, so they would hide any departure from it.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.fitted_analysis import FittedAnalysis, once_for_each_fit
from ordstat.analysis.fitting import fitted_analysis
from ordstat.analysis.imputing import chains_of, completed
from ordstat.analysis.updating import refitted
from ordstat.errors import DataError, listed, silenced
from ordstat.formula.nominal_terms import columns_in, with_free_effects
from ordstat.formula.terms import Formula
from ordstat.imputation.chain import Chain

_MOST_FREED = 200  # parameters
_ROWS_A_PARAMETER = 5


def has_imputed(fit: FittedAnalysis) -> bool:
    """Whether its own ``impute=`` has filled any of the model's values."""
    return bool(fit.training and fit.specification.impute and fit.analysis.is_pooled)


def on_chains(fit: FittedAnalysis, chains: Sequence[Chain]) -> FittedAnalysis:
    """Fit the same model to other completed tables."""
    candidate = fit.fitted.candidate
    with silenced():  # the fit has given its own warnings
        analysis = completed(fit.observed, candidate, chains)
        return fitted_analysis(analysis, candidate, fit.estimate.hyperparameters)


@once_for_each_fit
def _earlier(fit: FittedAnalysis) -> dict[Formula, FittedAnalysis]:
    return {fit.fitted.formula: fit}


def _imputed_under(
    fit: FittedAnalysis, formula: Formula, rows: Analysis | None = None
) -> FittedAnalysis:
    if formula not in (earlier := _earlier(fit)):
        larger = replace(fit.fitted.candidate, formula=formula)
        earlier[formula] = on_chains(fit, chains_of(rows or fit.observed, larger)[0])
    return earlier[formula]


def imputed_with(
    fit: FittedAnalysis, terms: str, freed: Collection[str]
) -> FittedAnalysis:
    """Return the fit, on tables that allow for some further `terms`, given as text.

    The terms that are made of the columns `freed` alone get an effect at each threshold.
    """
    observed, fitted = fit.observed, fit.fitted
    text = f"{fitted.formula.written_out} + {terms}"
    with silenced():
        larger = refitted(
            observed,
            replace(
                observed.specification, formula=text, model=fitted.model, grid=None
            ),
        )
    formula = larger.formula
    if len(fitted.positions) > 2 and "nominal" in fitted.model.accepts:
        free = [term for term in formula.terms if columns_in(term) <= set(freed)]
        formula = with_free_effects(formula, free)
    return _imputed_under(fit, formula, larger)


def can_be_freed(fit: FittedAnalysis) -> bool:
    """Whether the rows allow an imputation in which every term has an effect at each threshold."""
    size = len(fit.fitted.recipe.names_of("location")) * (len(fit.fitted.positions) - 1)
    return size <= min(_MOST_FREED, fit.nobs / _ROWS_A_PARAMETER)


def for_check_of(
    fit: FittedAnalysis, part: Literal["nominal", "scale"]
) -> FittedAnalysis:
    """Return the fit, on tables that allow every term to have this kind of effect."""
    fitted, formula = fit.fitted, fit.fitted.formula
    is_possible = part in fitted.model.accepts and len(fitted.positions) > 2
    if not (has_imputed(fit) and is_possible and can_be_freed(fit)):
        return fit
    if part == "nominal":
        return _imputed_under(fit, with_free_effects(formula, formula.terms))
    return _imputed_under(
        fit, formula.with_terms(part, dict.fromkeys((*formula.scale, *formula.terms)))
    )


def on_common_tables(fits: Sequence[FittedAnalysis]) -> list[FittedAnalysis]:
    """Fit nested models to the tables of the largest, which are right for them all."""
    if not (
        all(each.specification.impute for each in fits) and any(map(has_imputed, fits))
    ):
        return list(fits)
    largest = max(fits, key=lambda fit: (fit.fitted.n_uncertain, fit.parametric.n_free))
    frame = largest.frame
    on_tables = []
    for fit in fits:
        formula, observed = fit.fitted.formula, fit.observed
        if beyond := set(formula.columns) - set(largest.fitted.formula.columns):
            raise DataError(
                f"The models are not nested, since the largest lacks {listed(sorted(beyond))}. "
                "To compare their predictions, use ordstat.compare()."
            )
        same_rows = observed.frame.key == largest.observed.frame.key
        if (
            fit is not largest
            and same_rows
            and formula.response == largest.fitted.formula.response
        ):
            analysis = replace(observed, frame=frame, survey=largest.analysis.survey)
            with silenced():
                fit = fitted_analysis(
                    analysis, fit.fitted.candidate, fit.estimate.hyperparameters
                )
        on_tables.append(fit)
    return on_tables
