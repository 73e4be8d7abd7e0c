"""The cumulative link model, as ``fit`` uses it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from ordstat.arrays import Floats
from ordstat.errors import OrdstatWarning
from ordstat.formula.design import Design
from ordstat.models.base import Errors, Likelihood, Model, Predictor, Training
from ordstat.models.cumulative.influence import dominating_rows
from ordstat.models.cumulative.links import LINKS
from ordstat.models.cumulative.solution import Solution, solve
from ordstat.options import check_choice, check_count, check_number, checked_init


@checked_init
@dataclass(frozen=True)
class Cumulative(Model):
    """``P(Y <= j) = F(theta_j - x'beta)``, by maximum likelihood.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}
        The logit gives proportional odds.
    penalty : float
        A ridge penalty for wide or separated data. The log-likelihood loses
        ``penalty / 2`` times the sum of the squared standardised slopes.
    max_iter : int
        The most Newton steps to take.
    """

    link: str = "logit"
    _: KW_ONLY
    penalty: float = 0.0
    max_iter: int = 300

    takes_offset: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_choice("link", self.link, LINKS)
        check_number("penalty", self.penalty, least=0)
        check_count("max_iter", self.max_iter, least=1)

    @property
    def title(self) -> str:
        family = "Proportional-odds" if self.link == "logit" else "Cumulative link"
        ridge = f", ridge penalty {self.penalty:g}" if self.penalty else ""
        return f"{family} model ({self.link} link{ridge})"

    def solve(self, training: Training) -> Solution:
        return solve(training, self.link, self.penalty, self.max_iter)

    def fit(self, training: Training) -> "CumulativeFit":
        return CumulativeFit(self, self.solve(training))


class CumulativeFit(Predictor):
    def __init__(self, model: Cumulative, solution: Solution) -> None:
        self.model = model
        self.solution = solution
        self.coefficients = solution.coefficients
        self.problems = solution.problems

    def predict_proba(self, design: Design) -> Floats:
        fitted = self.solution.coefficients
        return LINKS[self.model.link].rank_probabilities(
            fitted.cuts, fitted.latent(design)
        )

    def diagnose(self, training: Training) -> list[OrdstatWarning]:
        link = LINKS[self.model.link]
        warning = dominating_rows(training, link, self.solution, self.model.solve)
        return [*self.problems, warning] if warning else list(self.problems)

    def errors(self, training: Training) -> Errors:
        method = (
            "Slopes are shrunk by the penalty. Standard errors come from the penalised "
            "information, so tests and intervals are approximate; AIC counts "
            f"{self.solution.n_parameters:.1f} effective parameters."
        )
        return Errors(self.solution.covariance, method if self.model.penalty else "")

    def likelihood(self, training: Training) -> Likelihood:
        solution = self.solution
        null = (
            None
            if self.model.penalty
            else null_log_likelihood(training, self.model.link)
        )
        return Likelihood(solution.log_likelihood, solution.n_parameters, null)

    def statsmodels(self, training: Training, response: str) -> Any:
        from ordstat.models.cumulative.ordered_model import CumulativeLinkModel

        return CumulativeLinkModel.wrapping(self, training, response)


def null_log_likelihood(training: Training, link: str) -> float:
    """The maximum with thresholds and any offset, but no predictors."""
    if training.design.offset is None:
        return float(training.weights.sum() * training.shares @ np.log(training.shares))
    bare = training.with_predictors(np.empty((len(training.ranks), 0)), ())
    return solve(bare, link).log_likelihood
