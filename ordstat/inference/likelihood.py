"""Statistics of a whole fit: information criteria, the overall test and pseudo R²."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ordstat.formula.design import Design
from ordstat.inference.fitted import Fitted
from ordstat.inference.nested import nested_test
from ordstat.inference.wald import ChiSquare


@dataclass(frozen=True)
class FitStatistics:
    """NaN wherever the model gives no valid basis."""

    n_params: float = math.nan
    log_likelihood: float = math.nan
    aic: float = math.nan
    bic: float = math.nan
    lr_statistic: float = math.nan
    lr_df: float = math.nan
    lr_p_value: float = math.nan
    wald_statistic: float = math.nan
    wald_df: float = math.nan
    wald_p_value: float = math.nan
    r2_mcfadden: float = math.nan
    r2_cox_snell: float = math.nan
    r2_nagelkerke: float = math.nan


def fit_statistics(fitted: Fitted) -> FitStatistics:
    likelihood, training = fitted.likelihood, fitted.training
    if likelihood is None:
        return FitStatistics()
    size, value, null = likelihood.n_parameters, likelihood.value, likelihood.null_value
    nobs, found = float(training.weights.sum()), FitStatistics(size, value)
    if training.sampling is None:
        found = replace(
            found, aic=2 * size - 2 * value, bic=size * math.log(nobs) - 2 * value
        )
    if null is None:
        return found
    gain = max(value - null, 0.0)
    cox_snell = -math.expm1(-2 * gain / nobs)
    found = replace(
        found,
        r2_mcfadden=-gain / null,
        r2_cox_snell=cox_snell,
        r2_nagelkerke=cox_snell / -math.expm1(2 * null / nobs),
    )
    if size == likelihood.null_parameters:
        return found
    if not fitted.obstacle:
        test = ChiSquare(2 * gain, size - likelihood.null_parameters, "LR")
        return replace(
            found, lr_statistic=test.statistic, lr_df=test.df, lr_p_value=test.p_value
        )
    bare = Design(np.empty((len(training.ranks), 0)), (), training.design.offset)
    test = nested_test(fitted.on(bare), fitted)
    return replace(
        found, wald_statistic=test.statistic, wald_df=test.df, wald_p_value=test.p_value
    )
