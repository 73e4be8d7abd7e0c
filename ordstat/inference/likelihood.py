"""Information criteria and the likelihood-ratio test."""

import math
from dataclasses import dataclass, replace

from scipy import special

from ordstat.models.base import Likelihood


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


def fit_statistics(
    likelihood: Likelihood | None, nobs: float, n_slopes: int
) -> FitStatistics:
    if likelihood is None:
        return FitStatistics()
    size, value = likelihood.n_parameters, likelihood.value
    criteria = FitStatistics(
        size, value, 2 * size - 2 * value, size * math.log(nobs) - 2 * value
    )
    if likelihood.null_value is None or not n_slopes:
        return criteria
    statistic = max(2 * (value - likelihood.null_value), 0.0)
    p = float(special.chdtrc(n_slopes, statistic))
    return replace(criteria, lr_statistic=statistic, lr_df=n_slopes, lr_p_value=p)
