"""The capability of a fitted model whose likelihood integrates over effects of groups."""

from abc import abstractmethod
from typing import Any

import pandas as pd

from ordstat.arrays import Floats
from ordstat.errors import UnsupportedError
from ordstat.formula.design import Design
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

    @abstractmethod
    def error_of_groups(self, design: Design, means: Any) -> Floats:
        """How much is unknown of some mean cumulative probabilities, given the parameters.

        Each row of `means` averages rows that share their known groups. The result has, by
        mean and threshold, the change for each independent error in those groups' effects.
        """

    @abstractmethod
    def shift_of_groups(self, design: Design, means: Any) -> tuple[Floats, Floats]:
        """What known groups add to those means of the linear predictor, and its gradient.

        The gradient ends in the independent errors of `error_of_groups`.
        """

    @property
    def approximation(self) -> str:
        if self.nodes == 1:
            return "the Laplace approximation"
        return f"adaptive Gauss-Hermite quadrature with {self.nodes} nodes"

    def row_likelihood(self, rows: Rows) -> RowLikelihood:
        raise not_with_random_terms(
            "likelihood of single rows", "Fit the model without them for this."
        )
