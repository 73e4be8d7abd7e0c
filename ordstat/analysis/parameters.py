"""A fit's parameters and likelihood, in the forms that its methods return."""

import copy
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.errors import OrdstatWarning, UnsupportedError, listed, warn
from ordstat.inference.inference import Inference
from ordstat.inference.profile import profile_intervals
from ordstat.inference.variance.after_choice import AfterChoice
from ordstat.inference.variance.choice import is_robust
from ordstat.inference.variance.variance import Variance
from ordstat.models.base import Model, Predictor
from ordstat.models.fitted_model import FittedModel
from ordstat.models.likelihood.linear_fit import LikelihoodFit
from ordstat.models.parametric import HasLikelihood
from ordstat.models.registry import lacks
from ordstat.notes import Note
from ordstat.system.arrays import Floats
from ordstat.system.options import check_choice

IntervalMethod: TypeAlias = Literal["wald", "profile"]
_TIDY = "term estimate std_error statistic p_value conf_low conf_high"


def warn_if_withheld(variance: Variance | None) -> None:
    """Warn that tests are withheld, for a result that has no notes in which to say so."""
    if variance and (notes := variance.reference.notes).why_withheld:
        warn(
            OrdstatWarning(
                Note(
                    "tests_withheld",
                    notes.why_withheld,
                    "To get them, " + notes.remedy + ".",
                )
            )
        )


def warn_if_untested(variance: Variance) -> None:
    """Warn as `warn_if_withheld` does, for a result that has only the parameters' own tests."""
    if not isinstance(variance.reference, AfterChoice):
        warn_if_withheld(variance)


def thresholds(fitted: FittedModel) -> "pd.Series[float]":
    if (cuts := fitted.predictor.cuts) is None:
        raise lacks(fitted.model, "thresholds", lambda each: each.has_thresholds)
    return pd.Series(cuts, pd.Index(fitted.cut_names), copy=True)


def tidy(fit: FittedAnalysis, alpha: float) -> pd.DataFrame:
    if (variance := fit.any_variance) is None:
        return pd.DataFrame(columns=_TIDY.split())
    test = variance.wald(fit.parametric.values, alpha=alpha)
    if fit.stored.caution:
        warn_if_withheld(variance)
    names = fit.fitted.parameter_names()
    return pd.DataFrame({"term": names, **test.columns(), **variance.diagnostics()})


def by_parameter(fit: FittedAnalysis, values: Floats) -> "pd.Series[float]":
    return pd.Series(values, fit.parameter_names.copy(), copy=True)


def intervals(
    fit: FittedAnalysis, alpha: float, method: IntervalMethod
) -> tuple[Floats, str]:
    """Return the ends of each parameter's interval, and the method that was used, if any."""
    check_choice("method", method, ("wald", "profile"))
    test = fit.variance.wald(fit.parametric.values, alpha=alpha)
    wald = np.column_stack([test.conf_low, test.conf_high])
    if fit.variance.is_withheld:
        return wald, ""
    if method == "profile":
        fit.require("rows in memory")
        ends = _profiles(
            fit.inference, fit.variance.why_wald, fit.parameter_names, alpha
        )
        if ends is not None:
            return ends, "profile-likelihood"
    return wald, "Wald"


def _profiles(
    inference: Inference, why_wald: str, names: "pd.Index[str]", alpha: float
) -> Floats | None:
    """Return profile-likelihood intervals, or warn and return None if they are not valid."""
    predictor = inference.predictor
    if why_wald or not isinstance(predictor, HasLikelihood):
        warn(
            OrdstatWarning(
                Note(
                    "no_profiles",
                    f"These are Wald intervals, not profiles, because {why_wald}.",
                )
            )
        )
        return None
    ends = profile_intervals(predictor, inference.rows, inference.variance, alpha)
    if lost := listed(names[np.isnan(ends[:, 0]) | np.isnan(ends[:, 1])]):
        warn(
            OrdstatWarning(
                Note(
                    "profile_lost",
                    f"The profile of {lost} could not be followed, so an end is "
                    "missing.",
                    "Heed any warning of the fit's, or use Wald's.",
                )
            )
        )
    return ends


def from_likelihood(fit: FittedAnalysis, name: str) -> float:
    fit.require(
        "log-likelihood" if name == "log_likelihood" else "information criteria"
    )
    statistics = fit.statistics
    if np.isnan(statistics[name]):
        raise UnsupportedError(
            f"Sampling weights give no true likelihood, and so no {name.upper()}. Use "
            "anova() or ordstat.compare()."
        )
    return statistics[name]


def statsmodels(fit: FittedAnalysis) -> Any:
    from ordstat.models.likelihood.statsmodels import CumulativeLinkModel

    fit.require("statsmodels")
    data, inference, robust = fit.frame.data, fit.inference, None
    if is_robust(inference.robust, inference.rows):
        variance = inference.large_sample
        caution = (
            "The tests here are large-sample ones, unlike ordstat's own by default."
        )
        robust = variance.covariance, f"{variance.note} {caution}"
    predictor = inference.predictor
    assert isinstance(predictor, LikelihoodFit)
    return CumulativeLinkModel.wrapping(
        predictor, inference.rows, fit.fitted.recipe, data, robust
    )


def estimator(model: Model, predictor: Predictor) -> Any:
    if predictor.estimator is None:
        raise UnsupportedError(
            f"{model.title} has no estimator. Only mord and scikit-learn models with "
            "predictors do."
        )
    return copy.deepcopy(predictor.estimator)
