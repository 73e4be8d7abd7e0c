"""The adjacent-category logit model."""

from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats
from ordstat.models.family import LogLinear
from ordstat.models.parameters import Ratio


@dataclass(frozen=True)
class Adjacent(LogLinear):
    """``log P(Y = j + 1) / P(Y = j) = x'beta - theta_j``."""

    @property
    def title(self) -> str:
        return "Adjacent-category logit model"

    @property
    def ratio(self) -> Ratio:
        meaning = "An adjacent-category odds ratio (OR) compares a rank with the one below it."
        return Ratio("Adjacent-category odds ratio", "Adjacent OR", meaning)

    def loadings(self, n_ranks: int) -> Floats:
        return -np.tri(n_ranks, n_ranks - 1, -1)
