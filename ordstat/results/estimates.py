"""A fit's named parameters with their errors. It holds no rows."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ordstat.inference.wald import Wald, wald
from ordstat.models.base import WITHHELD, Errors
from ordstat.models.coefficients import Coefficients
from ordstat.models.parameters import Parameter
from ordstat.options import check_number
from ordstat.pipeline.training import Trained

TIDY_COLUMNS = [
    "term",
    "estimate",
    "std_error",
    "statistic",
    "p_value",
    "conf_low",
    "conf_high",
]


@dataclass(frozen=True)
class Estimates:
    coefficients: Coefficients
    trained: Trained
    errors: Errors

    @cached_property
    def parameters(self) -> list[Parameter]:
        return self.trained.parameters

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def are_tested(self) -> bool:
        return not self.trained.specification.model.has_biased_slopes

    @property
    def note(self) -> str:
        """How the errors were made, and why there are no tests if there are none."""
        method = self.errors.method
        return method if self.are_tested else f"{WITHHELD} {method}".strip()

    def wald(self, alpha: float = 0.05) -> Wald:
        check_number("alpha", alpha, above=0, below=1)
        errors = np.sqrt(self.errors.covariance.variances())
        test = wald(self.coefficients.values, errors, alpha)
        return test if self.are_tested else test.withheld()

    def printable(self, alpha: float = 0.05) -> Wald:
        """Without the numbers at which the search merely stopped, which mean nothing."""
        test = self.wald(alpha)
        test.estimate[np.isnan(test.std_error) & (test.estimate != 0)] = np.nan
        return test

    def tidy(self, alpha: float) -> pd.DataFrame:
        return pd.DataFrame({"term": self.names, **asdict(self.wald(alpha))})
