"""Wald tests and intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ordstat.arrays import Floats
from ordstat.models.covariance import Covariance, spread_of

_SINGULAR_BELOW = 1e-11


@dataclass(frozen=True)
class Wald:
    estimate: Floats
    std_error: Floats
    statistic: Floats
    p_value: Floats
    conf_low: Floats
    conf_high: Floats

    def withheld(self) -> "Wald":
        """The estimates and their errors alone."""
        unknown = np.full((4, len(self.estimate)), np.nan)
        return Wald(self.estimate, self.std_error, *unknown)


def wald(estimate: Floats, std_error: Floats, alpha: float) -> Wald:
    with np.errstate(all="ignore"):
        z = estimate / std_error
    reach = -special.ndtri(alpha / 2) * std_error
    p = 2 * special.ndtr(-abs(z))
    return Wald(estimate, std_error, z, p, estimate - reach, estimate + reach)


@dataclass(frozen=True)
class ChiSquare:
    statistic: float
    df: float
    test: str
    """Such as "LR" or "Wald"."""
    caveat: str = ""
    """Why the statistic is missing or rough."""

    @property
    def p_value(self) -> float:
        return float(special.chdtrc(self.df, self.statistic)) if self.df else np.nan


def standard_errors(rows: Floats, covariance: Covariance) -> Floats:
    return np.asarray(np.linalg.norm(spread_of(rows, covariance), axis=1))


def joint_wald(
    estimates: Floats, spread: Floats, middle: Floats | None = None
) -> ChiSquare:
    """That all estimates are zero, given their covariance ``spread @ middle @ spread.T``."""
    df = len(estimates)
    if not df:
        return ChiSquare(np.nan, 0, "Wald")
    if np.isnan(spread).any():
        return ChiSquare(np.nan, df, "Wald", "a coefficient has no finite estimate")
    errors = np.linalg.norm(spread, axis=1).clip(min=1e-300)
    left, sizes, right = np.linalg.svd(spread / errors[:, None], full_matrices=False)
    inner = np.eye(len(sizes)) if middle is None else right @ middle @ right.T
    if (sizes > _SINGULAR_BELOW).sum() < df or np.linalg.eigvalsh(inner)[
        0
    ] < _SINGULAR_BELOW:
        reason = "its covariance is singular, as with too few clusters or rows"
        return ChiSquare(np.nan, df, "Wald", reason)
    whitened = (estimates / errors) @ left / sizes
    return ChiSquare(float(whitened @ np.linalg.solve(inner, whitened)), df, "Wald")
