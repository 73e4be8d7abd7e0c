"""The uncertainty of a model's estimates, and the Wald tests that follow from it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ordstat.arrays import Floats
from ordstat.models.base import WITHHELD
from ordstat.models.numerics.covariance import Covariance, spread_of
from ordstat.options import check_number

_SINGULAR_BELOW = 1e-11


@dataclass(frozen=True)
class Wald:
    """Several estimates, each with its own test and interval."""

    estimate: Floats
    std_error: Floats
    statistic: Floats
    p_value: Floats
    conf_low: Floats
    conf_high: Floats

    def columns(self) -> dict[str, Floats]:
        """For a tidy frame."""
        return dict(vars(self))


@dataclass(frozen=True)
class JointTest:
    statistic: float
    df: float
    test: str
    """Such as "LR" or "Wald"."""
    caveat: str = ""
    """Why the statistic is missing or rough."""

    @property
    def p_value(self) -> float:
        return float(special.chdtrc(self.df, self.statistic)) if self.df else np.nan


@dataclass(frozen=True)
class Variance:
    covariance: Covariance
    note: str = ""
    """How it was obtained, unless by plain maximum likelihood."""
    why_wald: str = ""
    """Why likelihood ratios and profiles are not valid, if they are not."""
    is_withheld: bool = False
    """Whether the estimates are too biased for any test or interval."""

    @property
    def full_note(self) -> str:
        return f"{WITHHELD} {self.note}".strip() if self.is_withheld else self.note

    def wald(
        self, estimate: Floats, gradient: Floats | None = None, alpha: float = 0.05
    ) -> Wald:
        """The delta method, for estimates with these gradients in the parameters.

        Without gradients they are the parameters. A gradient of NaN gives no error.
        """
        check_number("alpha", alpha, above=0, below=1)
        if gradient is None:
            errors = np.sqrt(self.covariance.variances())
        else:
            errors = np.linalg.norm(self.covariance.along(gradient), axis=1)
        tested = np.nan * errors if self.is_withheld else errors
        with np.errstate(all="ignore"):
            statistic = estimate / tested
        reach = -special.ndtri(alpha / 2) * tested
        p = 2 * special.ndtr(-abs(statistic))
        return Wald(estimate, errors, statistic, p, estimate - reach, estimate + reach)

    def joint(self, estimates: Floats, rows: Floats) -> JointTest:
        """Wald's test that ``rows @ parameters``, which are these estimates, are all zero."""
        df = len(estimates)
        if not df or self.is_withheld:
            return JointTest(np.nan, df, "Wald")
        spread = spread_of(rows, self.covariance)
        if np.isnan(spread).any():
            return JointTest(np.nan, df, "Wald", "a coefficient has no finite estimate")
        errors = np.linalg.norm(spread, axis=1).clip(min=1e-300)
        left, sizes, _ = np.linalg.svd(spread / errors[:, None], full_matrices=False)
        if (sizes > _SINGULAR_BELOW).sum() < df:
            reason = "its covariance is singular, as with too few clusters or rows"
            return JointTest(np.nan, df, "Wald", reason)
        whitened = (estimates / errors) @ left / sizes
        return JointTest(float(whitened @ whitened), df, "Wald")
