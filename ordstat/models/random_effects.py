"""The capability of a fitted model whose likelihood integrates over effects of groups."""

from abc import abstractmethod
from typing import Any

import pandas as pd

from ordstat.arrays import Floats
from ordstat.errors import UnsupportedError
from ordstat.frame.rows import Rows
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.models.parametric import HasLikelihood


def not_with_random_terms(what: str, instead: str) -> UnsupportedError:
    return UnsupportedError(f"A model with random terms has no {what}. {instead}")


def no_robust_errors() -> UnsupportedError:
    return not_with_random_terms(
        "robust errors, cluster=, sampling_weights= or survey's design",
        "Give the clusters a random term such as (1 | site) instead, or drop the random terms.",
    )


class HasRandomEffects(HasLikelihood):
    """Its rows are not independent, so it has no sandwich and no influence of one row."""

    nodes: int
    """Of quadrature, for each effect. One is Laplace's method."""
    is_settled: bool
    """Whether more nodes were tried, and changed nothing that matters."""

    @abstractmethod
    def few_groups(self) -> tuple[Floats, Floats] | None:
        """The first two fields of a `Satterthwaite`, unless the fit has no maximum."""

    @abstractmethod
    def components(self, rows: Rows, alpha: float) -> pd.DataFrame:
        """Its deviations, correlations and intraclass correlations, with intervals."""

    @abstractmethod
    def variances_like(self, other: Any) -> tuple[Floats, Floats]:
        """Its variance parameters in another such fit's terms, and the Jacobian of that."""

    @property
    def approximation(self) -> str:
        if self.nodes == 1:
            return "the Laplace approximation"
        return f"adaptive Gauss-Hermite quadrature with {self.nodes} nodes"

    def row_likelihood(self, rows: Rows) -> RowLikelihood:
        raise not_with_random_terms(
            "likelihood of single rows", "Fit the model without them for this."
        )
