"""The uncertainty of a model's estimates, and the Wald tests that follow from it."""

import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ordstat.arrays import Floats
from ordstat.errors import DataError, OrdstatWarning, counted
from ordstat.models.base import WITHHELD
from ordstat.models.numerics.covariance import Covariance, spread_of
from ordstat.options import check_number
from ordstat.variance.lone import LoneEffects
from ordstat.variance.rubin import Rubin
from ordstat.variance.satterthwaite import Satterthwaite
from ordstat.variance.small_sample import SmallSample

_SINGULAR_BELOW = 1e-11
_OUTDATED = (
    "Tests and intervals are withheld. The release that saved this model had only "
    "large-sample robust tests, which reject true hypotheses too often."
)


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

    @classmethod
    def of(
        cls,
        estimate: Floats,
        errors: Floats,
        tested: Floats,
        df: Floats | None,
        alpha: float,
    ) -> "Wald":
        """The tests use the errors `tested`, which may allow for a small sample."""
        with np.errstate(all="ignore"):
            statistic = estimate / tested
        if df is None:
            tail, quantile = special.ndtr(-abs(statistic)), special.ndtri(alpha / 2)
        else:
            finite = df.clip(max=1e12)  # old SciPy takes no infinite df
            tail = special.stdtr(finite, -abs(statistic))
            quantile = special.stdtrit(finite, alpha / 2)
        ends = estimate + quantile * tested, estimate - quantile * tested
        return cls(estimate, errors, statistic, 2 * tail, *ends, df)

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
    f_value: float = np.nan
    df_denominator: float = np.nan
    """Both only where the p-value is that of an F test that papers report."""

    @classmethod
    def by_f(
        cls, wald: float, df: int, f_value: float, denominator: float
    ) -> "JointTest":
        p_value = float(special.fdtrc(df, min(denominator, 1e12), f_value))
        return cls(wald, df, "Wald", "", p_value, f_value, denominator)

    @property
    def p_value(self) -> float:
        if self.small_sample_p is not None:
            return self.small_sample_p
        return float(special.chdtrc(self.df, self.statistic)) if self.df else np.nan


@dataclass(frozen=True)
class FinishedTests:
    """What each parameter's test needs, in a saved model that leaves out the leverages."""

    errors: Floats
    df: Floats | None
    fmi: Floats | None


@dataclass(frozen=True)
class Variance:
    covariance: Covariance
    note: str = ""
    """How it was obtained, unless by plain maximum likelihood."""
    why_wald: str = ""
    """Why likelihood ratios and profiles are not valid, if they are not."""
    is_withheld: bool = False
    """Whether no test or interval would hold its level, as when the estimates are biased."""
    small_sample: SmallSample | None = None
    """What the tests and intervals follow, unless they are the covariance's z tests."""
    few_groups: Satterthwaite | None = None
    """What they follow in a mixed model."""
    df: float | None = None
    """Those of every test under a survey's design. With none left, there are no tests."""
    lone: LoneEffects | None = None
    """Effects that a survey's design cannot test."""
    design_effects: Floats | None = None
    """Each parameter's variance under the design, over that in a simple random sample."""
    rubin: Rubin | None = None
    """What tests follow if the estimates were pooled over imputations."""
    is_imputed_once: bool = False
    problems: tuple[OrdstatWarning, ...] = ()
    """Faults that getting it ran into."""
    finished: FinishedTests | None = None
    """If it has these, it can test nothing but single parameters."""
    is_outdated: bool = False
    """Whether tests are withheld because an earlier release saved too little for them."""

    @property
    def is_chi_square(self) -> bool:
        """Whether Wald's statistic is referred to the chi-square distribution."""
        return not (self.small_sample or self.rubin) and self.df is None

    @property
    def of_one_table(self) -> "Variance":
        """Itself, or the variance of one of the pooled fits if their tests are adjusted."""
        return self.rubin.members[0] if self.rubin and self.rubin.members else self

    @property
    def why_withheld(self) -> str:
        """The reason, if some tests and intervals are missing although errors are not."""
        if self.of_one_table is not self:
            return self.of_one_table.why_withheld
        if self.df == 0:
            return (
                "Tests and intervals are withheld, as no degrees of freedom are left."
            )
        if self.lone or (self.small_sample and len(self.small_sample.alone)):
            unit = self.small_sample.unit if self.small_sample else "sampling unit"
            return (
                "A test and an interval are withheld where the estimate rests on a single "
                f"{unit}, which no other can check."
            )
        if self.is_outdated:
            return _OUTDATED
        return WITHHELD if self.is_withheld else ""

    @property
    def full_note(self) -> str:
        """For a table of estimates with their tests."""
        return f"{self._method_note} {self.caveat}".strip()

    @property
    def caveat(self) -> str:
        if not self.is_imputed_once:
            return ""
        return "Imputed values count as observed, so errors and p-values are too low."

    @property
    def _method_note(self) -> str:
        if self.rubin and not self.is_withheld and self.of_one_table.df != 0:
            own = self.of_one_table
            method = "Tests and intervals use t with Barnard and Rubin's df"
            if own.few_groups:
                method += ", and errors that allow for the number of groups"
            elif own.small_sample and not own.small_sample.is_bootstrap:
                method += ", and jackknife errors within each table"
            return f"{self.note} {method}. {self.why_withheld}".strip()
        if self.df:
            method = f"Tests and intervals use t with {self.df:,g} df."
            return f"{self.note} {method} {self.why_withheld}".strip()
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
        if self.rubin:
            method = "Several coefficients are tested together by Li, Raghunathan and Rubin's D1"
            if self.of_one_table.df:
                method += ", with Korn and Graubard's adjustment"
            elif self.rubin.members:
                method += ", built on each table's small-sample test"
            return f"{method}."
        if self.df:
            return "F is Wald's statistic with Korn and Graubard's adjustment."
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

    def errors(self, gradient: Floats | None) -> Floats:
        if gradient is None:
            return np.sqrt(self.covariance.variances())
        return np.asarray(np.linalg.norm(self.covariance.along(gradient), axis=1))

    def tested(
        self, gradient: Floats | None, is_curved: bool
    ) -> tuple[Floats, Floats | None]:
        """The errors that tests use, and their df if they are t tests."""
        return self._tested(self.errors(gradient), gradient, is_curved)

    def _tested(
        self, errors: Floats, gradient: Floats | None, is_curved: bool
    ) -> tuple[Floats, Floats | None]:
        if self.is_withheld:
            return np.nan * errors, None
        if self.finished and gradient is None:
            return self.finished.errors.copy(), copy.copy(self.finished.df)
        self._check_leverages()
        if lone := self.of_one_table.lone:
            is_lone = lone.weigh_on(
                np.eye(len(errors)) if gradient is None else gradient
            )
            errors = np.where(is_lone, np.nan, errors)
        if self.df is not None:
            return errors * (1 if self.df else np.nan), np.full(
                len(errors), self.df or np.nan
            )
        if self.is_chi_square and not self.few_groups:
            return errors, None
        rows = np.eye(len(errors)) if gradient is None else gradient
        rows = np.where(np.isnan(errors)[:, None], np.nan, rows)
        if self.few_groups:
            return self.few_groups.single(self.covariance.along(rows))
        if self.rubin:
            own, df, _ = self.rubin.single(rows, self.covariance.along(rows), is_curved)
        else:
            assert self.small_sample is not None
            own, df = self.small_sample.single(rows, is_curved)
            own = errors if self.small_sample.is_bootstrap else own
        return np.where(np.isnan(df), np.nan, own), df

    def _check_leverages(self) -> None:
        if self.finished:
            raise DataError(
                "A new test or interval needs the rows' leverages, which the saved model "
                "leaves out. If its weights and clusters are columns, give the rows back "
                'with ordstat.load(path, data=...); or else save it with rows="needed". '
                "Without them, tidy() tests each parameter, and "
                "predict_proba() gives probabilities."
            )

    def diagnostics(self) -> dict[str, Floats]:
        """For each parameter, any design effect and fraction of missing information."""
        found = {}
        if self.design_effects is not None:
            found["design_effect"] = self.design_effects
        if self.finished and self.finished.fmi is not None:
            found["fmi"] = self.finished.fmi
        elif self.rubin:
            units = np.diag(1 + 0 * self.covariance.variances())
            found["fmi"] = self.rubin.single(units, self.covariance.along(units))[2]
        return found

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
        errors = self.errors(gradient)
        tested, df = self._tested(errors, gradient, is_curved)
        return Wald.of(estimate, errors, tested, df, alpha)

    def joint(self, estimates: Floats, rows: Floats) -> JointTest:
        """Wald's test that ``rows @ parameters``, which are these estimates, are all zero."""
        df = len(estimates)
        if not df or self.is_withheld:
            return JointTest(np.nan, df, "Wald")
        self._check_leverages()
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
        if reason := self.of_one_table._beyond_design(rows):
            return JointTest(
                np.nan, df, "Wald", f"the test is withheld because {reason}"
            )
        if self.rubin:
            f_value, denominator, reason = self.rubin.joint(estimates, rows, spread)
            test = JointTest.by_f(df * f_value, df, f_value, denominator)
            if self.rubin.members and self.of_one_table.df is None:
                # That F stands for a large sample, and its df would mislead.
                test = replace(test, f_value=np.nan, df_denominator=np.nan)
            return replace(test, caveat=reason or self._joint_caveat(test))
        errors = np.linalg.norm(spread, axis=1).clip(min=1e-300)
        left, sizes, _ = np.linalg.svd(spread / errors[:, None], full_matrices=False)
        if (sizes > _SINGULAR_BELOW).sum() < df:
            reason = "its covariance is singular, as with too few clusters or rows"
            return JointTest(np.nan, df, "Wald", reason)
        if self.few_groups:
            statistic, p = self.few_groups.joint(estimates, spread)
            return JointTest(statistic, df, "Wald", small_sample_p=p)
        whitened = (estimates / errors) @ left / sizes
        wald = float(whitened @ whitened)
        if self.df is None:
            return JointTest(wald, df, "Wald")
        left_over = self.df - df + 1
        test = JointTest.by_f(wald, df, wald / df * left_over / self.df, left_over)
        return replace(test, caveat=self._joint_caveat(test))

    def _beyond_design(self, rows: Floats) -> str:
        if self.df is not None and len(rows) > self.df:
            return f"it needs {len(rows)} degrees of freedom, and the design leaves {self.df:g}"
        if self.lone and self.lone.weigh_on_any(rows):
            return "an effect rests on a single sampling unit"
        return ""

    def _joint_caveat(self, test: JointTest) -> str:
        if np.isnan(test.p_value):
            return "the test is withheld because too few units inform it"
        return "the fit failed in some replicates" if "failed" in self.note else ""
