"""Functions of the parameters that are each to get a test of their own."""

from typing import NamedTuple, TypeAlias

import numpy as np

from ordstat.arrays import Floats
from ordstat.models.numerics.covariance import Covariance

ErrorsAndDf: TypeAlias = tuple[Floats, Floats | None]
"""The errors that tests use, and their df if they are t tests."""


class Contrasts(NamedTuple):
    covariance: Covariance
    errors: Floats
    gradient: Floats | None
    is_curved: bool
    """Both as in `Variance.wald`."""

    def rows(self) -> Floats:
        """Return each contrast's gradient, which is NaN if it has no error."""
        rows = np.eye(len(self.errors)) if self.gradient is None else self.gradient
        return np.where(np.isnan(self.errors)[:, None], np.nan, rows)
