"""A fit's named parameters with their errors, as frames."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ordstat.arrays import Floats
from ordstat.inference.wald import Wald, wald
from ordstat.models.base import Coefficients, Errors, Training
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
    """Errors are computed on first use, since some models bootstrap them."""

    coefficients: Coefficients
    trained: Trained
    training: Training

    def names(self, *, for_print: bool = False) -> list[str]:
        slopes = self.trained.recipe.names(for_print=for_print)
        kept = np.flatnonzero(self.coefficients.kept)
        return [slopes[column] for column in kept] + self.training.cut_names

    @property
    def n_slopes(self) -> int:
        return int(self.coefficients.kept.sum())

    @cached_property
    def errors(self) -> Errors:
        errors = self.trained.predictor.errors(self.training)
        assert errors is not None
        return errors

    def series(self, values: Floats) -> "pd.Series[float]":
        return pd.Series(values, pd.Index(self.names()), copy=True)

    def wald(self, alpha: float = 0.05) -> Wald:
        check_number("alpha", alpha, above=0, below=1)
        std_errors = np.sqrt(self.errors.covariance.variances())
        return wald(self.coefficients.values, std_errors, alpha)

    def tidy(self, alpha: float) -> pd.DataFrame:
        return pd.DataFrame({"term": self.names(), **asdict(self.wald(alpha))})
