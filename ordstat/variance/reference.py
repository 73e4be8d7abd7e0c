"""The distribution that a fit's tests and intervals follow, and its plainest kind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy import special

from ordstat.arrays import Floats
from ordstat.models.numerics.covariance import Covariance
from ordstat.variance.contrasts import Contrasts, ErrorsAndDf
from ordstat.variance.joint import Hypothesis, JointTest

if TYPE_CHECKING:
    from ordstat.variance.variance import Variance


@dataclass(frozen=True)
class Sampling:
    """What a reference distribution knows of how the rows came about."""

    n_tables: int = 1
    """The number of imputations."""
    n_clusters: float = 0
    """Only a jackknife counts them."""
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
    is_outdated: ClassVar[bool] = False
    is_finished: ClassVar[bool] = False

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
        """For each parameter, the root of the likelihood ratio whose p-value is `alpha`."""
        return np.full(len(covariance.variances()), -special.ndtri(alpha / 2))

    def missing_information(self, covariance: Covariance) -> Floats | None:
        """Return each parameter's fraction of it, if values were imputed."""
        return None

    def with_further_errors(self, count: int) -> "Reference":
        """Allow for independent parameters whose columns come first in the root."""
        return self

    def with_members(self, change: "Callable[[Variance], Variance]") -> "Reference":
        """Change the variance of each completed table, if it holds any."""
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
