"""The uncertainty of a model's estimates, and the Wald tests that follow from it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ordstat.arrays import Floats
from ordstat.errors import counted
from ordstat.models.base import WITHHELD
from ordstat.models.numerics.covariance import Covariance, spread_of
from ordstat.options import check_number
from ordstat.variance.satterthwaite import Satterthwaite
from ordstat.variance.small_sample import SmallSample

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
    df: Floats | None = None
    """Only t tests have them."""

    def columns(self) -> dict[str, Floats]:
        """For a tidy frame."""
        return {name: each for name, each in vars(self).items() if each is not None}


@dataclass(frozen=True)
class JointTest:
    statistic: float
    df: float
    test: str
    """Such as "LR" or "Wald"."""
    caveat: str = ""
    """Why the statistic is missing or rough."""
    small_sample_p: float | None = None
    """If the statistic is not referred to the chi-square distribution."""

    @property
    def p_value(self) -> float:
        if self.small_sample_p is not None:
            return self.small_sample_p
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
    small_sample: SmallSample | None = None
    """What the tests and intervals follow, unless they are the covariance's z tests."""
    few_groups: Satterthwaite | None = None
    """What they follow in a mixed model."""

    @property
    def why_withheld(self) -> str:
        """The reason, if some tests and intervals are missing although errors are not."""
        if self.small_sample and len(self.small_sample.alone):
            return (
                "A test and an interval are withheld where the estimate rests on a single "
                f"{self.small_sample.unit}, which no other can check."
            )
        return WITHHELD if self.is_withheld else ""

    @property
    def full_note(self) -> str:
        """For a table of estimates with their tests."""
        if self.few_groups:
            return (
                "Tests and intervals allow for the number of groups: they use errors from "
                "bias-adjusted variances, and t with Satterthwaite's df."
            )
        if self.small_sample is None:
            return f"{self.why_withheld} {self.note}".strip()
        errors = (
            "those errors"
            if self.small_sample.is_bootstrap
            else "jackknife errors instead"
        )
        method = f"Tests and intervals use {errors}, and t with Satterthwaite's df."
        return f"{self.note} {method} {self.why_withheld}".strip()

    @property
    def joint_note(self) -> str:
        """What a table of joint tests adds to `note`."""
        if self.few_groups:
            return (
                "The p-values of fixed terms allow for the number of groups, by an F "
                "distribution with Satterthwaite's df."
            )
        if (small := self.small_sample) is None:
            return ""
        if not small.has_scores:
            return "The tests use those errors, with Hotelling's small-sample p-values."
        errors = "those errors" if small.is_bootstrap else "jackknife errors"
        return (
            f"A test on 1 df is the t test with {errors}. Others use the jackknife over "
            f"{counted(round(small.n_units), small.unit)}, with p-values from a wild bootstrap or, "
            "in a large sample, from Hotelling's approximation."
        )

    def wald(
        self,
        estimate: Floats,
        gradient: Floats | None = None,
        alpha: float = 0.05,
        *,
        is_curved: bool = False,
    ) -> Wald:
        """The delta method, for estimates with these gradients in the parameters.

        Without gradients they are the parameters. A gradient of NaN gives no error.
        `is_curved` is for estimates on a scale where the delta method is rough.
        """
        check_number("alpha", alpha, above=0, below=1)
        if gradient is None:
            errors = np.sqrt(self.covariance.variances())
        else:
            errors = np.linalg.norm(self.covariance.along(gradient), axis=1)
        tested, df = np.nan * errors if self.is_withheld else errors, None
        if small := self.small_sample:
            rows = np.eye(len(errors)) if gradient is None else gradient
            own, df = small.single(
                np.where(np.isnan(errors)[:, None], np.nan, rows), is_curved
            )
            tested = np.where(
                np.isnan(df), np.nan, errors if small.is_bootstrap else own
            )
        elif self.few_groups:
            rows = np.eye(len(errors)) if gradient is None else gradient
            spreads = self.covariance.along(
                np.where(np.isnan(errors)[:, None], np.nan, rows)
            )
            tested, df = self.few_groups.single(spreads)
        with np.errstate(all="ignore"):
            statistic = estimate / tested
        if df is None:
            tail, quantile = special.ndtr(-abs(statistic)), special.ndtri(alpha / 2)
        else:
            finite = df.clip(max=1e12)  # old SciPy takes no infinite df
            tail = special.stdtr(finite, -abs(statistic))
            quantile = special.stdtrit(finite, alpha / 2)
        ends = estimate + quantile * tested, estimate - quantile * tested
        return Wald(estimate, errors, statistic, 2 * tail, *ends, df)

    def joint(self, estimates: Floats, rows: Floats) -> JointTest:
        """Wald's test that ``rows @ parameters``, which are these estimates, are all zero."""
        df = len(estimates)
        if not df or self.is_withheld:
            return JointTest(np.nan, df, "Wald")
        spread = spread_of(rows, self.covariance)
        if np.isnan(spread).any():
            return JointTest(np.nan, df, "Wald", "a coefficient has no finite estimate")
        if small := self.small_sample:
            is_own = small.has_scores and not (small.is_bootstrap and df == 1)
            statistic, p, reason = small.joint(
                estimates, rows, None if is_own else spread
            )
            return JointTest(
                statistic,
                df,
                "Wald",
                reason and f"the test is withheld because {reason}",
                p,
            )
        errors = np.linalg.norm(spread, axis=1).clip(min=1e-300)
        left, sizes, _ = np.linalg.svd(spread / errors[:, None], full_matrices=False)
        if (sizes > _SINGULAR_BELOW).sum() < df:
            reason = "its covariance is singular, as with too few clusters or rows"
            return JointTest(np.nan, df, "Wald", reason)
        if self.few_groups:
            statistic, p = self.few_groups.joint(estimates, spread)
            return JointTest(statistic, df, "Wald", small_sample_p=p)
        whitened = (estimates / errors) @ left / sizes
        return JointTest(float(whitened @ whitened), df, "Wald")
