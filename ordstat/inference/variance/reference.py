"""The distribution that a fit's single and joint tests follow, and its two plainest kinds."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from ordstat.models.base import WITHHELD
from ordstat.models.numerics.banded_rows import Gradients, identity, without_rows
from ordstat.models.numerics.covariance import Covariance
from ordstat.system.arrays import Floats

ErrorsAndDf: TypeAlias = tuple[Floats, Floats | None]
"""The errors that tests use, and their df if they are t tests."""

_SINGULAR_BELOW = 1e-11


class Contrasts(NamedTuple):
    """Estimates to test one by one. Without a `gradient`, they are the parameters."""

    covariance: Covariance
    errors: Floats
    gradient: Gradients | None
    is_curved: bool
    """Whether the delta method is rough on the estimates' scale. See `Variance.wald`."""

    def rows(self) -> Gradients:
        """Return each contrast's gradient, which is NaN if it has no error."""
        rows = identity(len(self.errors)) if self.gradient is None else self.gradient
        return without_rows(rows, np.isnan(self.errors))


@dataclass(frozen=True)
class JointTest:
    statistic: float
    df: float
    test: str
    """The kind of test, such as "LR" or "Wald"."""
    caveat: str = ""
    """Why the statistic is missing or rough."""
    small_sample_p: float | None = None
    """The p-value, if the statistic is not referred to the chi-square distribution."""
    f_value: float = np.nan
    df_denominator: float = np.nan
    """With `f_value`, it is given only for an F test that papers report."""
    remedy: str = ""
    """What to try about the caveat."""
    is_unconfirmed: bool = False
    """Whether it assumes, without proof, that one model is nested in the other."""

    @classmethod
    def by_f(
        cls, wald: float, df: int, f_value: float, denominator: float
    ) -> "JointTest":
        p_value = float(special.fdtrc(df, min(denominator, 1e12), f_value))
        return cls(wald, df, "Wald", "", p_value, f_value, denominator)

    @classmethod
    def withheld(cls, df: int, reason: str) -> "JointTest":
        return cls(np.nan, df, "Wald", f"the test is withheld because {reason}")

    @classmethod
    def singular(cls, df: int) -> "JointTest":
        reason = "its covariance is singular, as with too few clusters or rows"
        return cls(np.nan, df, "Wald", reason)

    @property
    def p_value(self) -> float:
        if self.small_sample_p is not None:
            return self.small_sample_p
        return float(special.chdtrc(self.df, self.statistic)) if self.df else np.nan


class Hypothesis(NamedTuple):
    """The hypothesis that ``rows @ parameters``, which are the estimates, are all zero."""

    estimates: Floats
    rows: Floats
    spreads: Floats
    """A root of the estimates' covariance, with NaN for any that is not finite."""

    @property
    def df(self) -> int:
        return len(self.estimates)

    def wald_statistic(self) -> float | None:
        """Return None if the estimates' covariance is singular."""
        if (whitening := whitening_of(self.spreads)) is None:
            return None
        return float(((whitening @ self.estimates) ** 2).sum())


def whitening_of(spreads: Floats) -> Floats | None:
    """Return the map that makes contrasts independent with unit error, if there is one."""
    lengths = np.linalg.norm(spreads, axis=1).clip(min=1e-300)
    left, sizes, _ = np.linalg.svd(spreads / lengths[:, None], full_matrices=False)
    if (sizes > _SINGULAR_BELOW).sum() < len(spreads):
        return None
    return np.asarray((left / sizes).T / lengths)


@dataclass(frozen=True)
class Sampling:
    """What a reference distribution knows of how the rows came about."""

    n_tables: int = 1
    """The number of imputations."""
    n_clusters: float = 0
    """The number of clusters, which only a jackknife counts."""
    design_df: float | None = None
    """The df of every test under a survey's design. With none left, there are no tests."""
    has_failed_replicates: bool = False
    unit: str = "sampling unit"

    @property
    def is_pooled(self) -> bool:
        return self.n_tables > 1

    @property
    def is_survey(self) -> bool:
        return self.design_df is not None


@dataclass(frozen=True)
class MethodNotes:
    """What tables say of their tests. A note is empty if there is nothing to say."""

    single: str = ""
    joint: str = ""
    without_errors: str = ""
    """All that a table without standard errors needs, if its tests do not use them."""
    if_pooled: str = ""
    """The clause that ends the note of single tests if several such fits are pooled."""
    why_withheld: str = ""
    """The reason, if some tests and intervals are missing although errors are not."""
    remedy: str = "merge rare levels, or drop the term"


class Reference:
    """A kind of test. Where a kind has nothing better, it gets the large-sample answer."""

    is_withheld: ClassVar[bool] = False
    is_finished: ClassVar[bool] = False

    @property
    def gives_errors(self) -> bool:
        return True

    @property
    def sampling(self) -> Sampling:
        return Sampling()

    @property
    def notes(self) -> MethodNotes:
        return MethodNotes()

    @property
    def is_chi_square(self) -> bool:
        """Whether Wald's statistic is referred to the chi-square distribution."""
        return False

    @property
    def has_leverages(self) -> bool:
        """Whether it holds something of single rows, clusters or sampling units."""
        return False

    def single(self, contrasts: Contrasts) -> ErrorsAndDf:
        """Return what each estimate's own test needs."""
        return contrasts.errors, None

    def of_parameters(self, values: Floats, alpha: float) -> dict[str, Floats] | None:
        """Return the parameters' own tests and intervals, if they do not follow from `single`."""
        return None

    def joint(self, null: Hypothesis) -> JointTest:
        if np.isnan(null.spreads).any():
            return JointTest(
                np.nan, null.df, "Wald", "a coefficient has no finite estimate"
            )
        return self._joint_of_finite(null)

    def _joint_of_finite(self, null: Hypothesis) -> JointTest:
        if (wald := null.wald_statistic()) is None:
            return JointTest.singular(null.df)
        return JointTest(wald, null.df, "Wald")

    def ratio_p_value(
        self, covariance: Covariance, rows: Floats, statistic: float, df: float
    ) -> float:
        """Return the p-value of a likelihood ratio whose fixed restrictions are `rows`."""
        return float(special.chdtrc(df, statistic))

    def profile_reach(self, covariance: Covariance, alpha: float) -> Floats:
        """Return for each parameter the root of the likelihood ratio whose p-value is `alpha`."""
        return np.full(len(covariance.variances()), -special.ndtri(alpha / 2))

    def missing_information(self, covariance: Covariance) -> Floats | None:
        """Return each parameter's fraction of it, if values were imputed."""
        return None

    def with_further_errors(self, count: int) -> "Reference":
        """Allow for independent parameters whose columns come first in the root."""
        return self


@dataclass(frozen=True)
class Normal(Reference):
    """Large-sample z and chi-square tests."""

    @property
    def is_chi_square(self) -> bool:
        return True


def rests_on_one(unit: str) -> str:
    return (
        "A test and an interval are withheld where the estimate rests on a single "
        f"{unit}, which no other can check."
    )


IMPUTED_ONCE = (
    "The imputed values of one completed table count as observed, so tests and intervals "
    "would not hold their level and are withheld.",
    "pool the fits to all the tables, or fit the data as they were before with impute=20",
)
"""The reason and the remedy for withholding such tests."""
FIT_INSTEAD = (
    "keep only one random term with few effects, or two that are nested, whose likelihood is "
    "exact. For slopes that compare the whole population, use cluster= in their place"
)
BADLY_APPROXIMATED = (
    "The groups have too few rows for the approximation of the likelihood, which biases the "
    "slopes in samples like this one. So tests and intervals are withheld.",
    FIT_INSTEAD,
)


@dataclass(frozen=True)
class Withheld(Reference):
    """A stand-in for tests that would not hold their level, as under a penalty."""

    is_withheld = True

    otherwise: Reference
    """What the tests would have followed."""
    reason: str = WITHHELD
    remedy: str = "fit without the penalty"
    gives_errors: bool = True

    @property
    def sampling(self) -> Sampling:
        return self.otherwise.sampling

    @property
    def notes(self) -> MethodNotes:
        notes = self.otherwise.notes
        return replace(
            notes,
            single="",
            why_withheld=notes.why_withheld or self.reason,
            remedy=self.remedy,
        )

    @property
    def is_chi_square(self) -> bool:
        return self.otherwise.is_chi_square

    def single(self, contrasts: Contrasts) -> ErrorsAndDf:
        return np.nan * contrasts.errors, None

    def joint(self, null: Hypothesis) -> JointTest:
        return JointTest(np.nan, null.df, "Wald")

    def missing_information(self, covariance: Covariance) -> Floats | None:
        return self.otherwise.missing_information(covariance)
