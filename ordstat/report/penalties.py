"""What a penalty left out, and the plot of its path."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.errors import listed
from ordstat.formula.terms import Term
from ordstat.models.fitted_model import FittedModel
from ordstat.models.likelihood.lasso_fit import LassoFit
from ordstat.models.likelihood.penalty_path import path_of
from ordstat.models.likelihood.regressions import Cumulative
from ordstat.report.labels import Labels


def left_out(fitted: FittedModel) -> dict[Term, range]:
    """Return the terms that the lasso holds at zero, with their columns."""
    if not isinstance(fitted.predictor, LassoFit):
        return {}
    slopes = fitted.predictor.coefficients.slopes
    terms = fitted.recipe.columns_by_term("location").items()
    return {term: columns for term, columns in terms if not slopes[columns].any()}


def left_out_notes(fitted: FittedModel, labels: Labels) -> Iterator[str]:
    if terms := left_out(fitted):
        names = listed((_name(term, labels) for term in terms), most=12)
        count = len(fitted.formula.terms)
        yield f"The lasso left out {len(terms):,} of the {count:,} terms: {names}."


def _name(term: Term, labels: Labels) -> str:
    return " × ".join(map(labels.name, term))


def plot_path(fit: FittedAnalysis, labels: Labels, ax: Any) -> Any:
    from ordstat.report.plots import paths

    fit.require("path")
    model, path = fit.fitted.model, fit.parametric.path
    assert isinstance(model, Cumulative)
    penalty = path.best if path else float(model.penalty)
    path = path or path_of(fit.training_in_memory.rows, replace(model, penalty=1))
    terms = fit.fitted.recipe.columns_by_term("location").items()
    named = {_name(term, labels): columns for term, columns in terms}
    return paths.plot_path(path, named, penalty, ax)
