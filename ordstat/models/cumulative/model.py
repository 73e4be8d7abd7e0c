"""The cumulative link model, as ``fit`` uses it."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats
from ordstat.errors import (
    OptionError,
    OrdstatWarning,
    UnsupportedError,
    listed,
)
from ordstat.formula.design import Design, Recipe
from ordstat.formula.terms import Formula
from ordstat.models.base import Errors, Likelihood, Model, Training
from ordstat.models.cumulative.general_search import BARRIERS
from ordstat.models.cumulative.general_solution import GeneralSetting, solve_general
from ordstat.models.cumulative.influence import dominating_rows
from ordstat.models.cumulative.links import LINKS
from ordstat.models.cumulative.newton import Surface
from ordstat.models.cumulative.solution import Solution, in_user_units, set_up, solve
from ordstat.models.cumulative.thresholds import STRUCTURES, threshold_basis
from ordstat.models.linear import LinearPredictor
from ordstat.models.shared_start import SharedStart
from ordstat.options import check_choice, check_count, check_number, checked_init


@checked_init
@dataclass(frozen=True)
class Cumulative(Model):
    """``P(Y <= j) = F(theta_j - x'beta)``, by maximum likelihood.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}
        The logit gives proportional odds.
    thresholds : {"flexible", "equidistant", "symmetric"}
        Whether the thresholds are free, evenly spaced, or mirrored about their centre.
    penalty : float
        A ridge penalty for wide or separated data. The log-likelihood loses
        ``penalty / 2`` times the sum of the squared standardised slopes. That biases
        them, so a penalised fit has no p-values or confidence intervals.
    max_iter : int
        The most Newton steps to take.
    """

    link: str = "logit"
    _: KW_ONLY
    thresholds: str = "flexible"
    penalty: float = 0.0
    max_iter: int = 300

    is_cumulative_link: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_choice("link", self.link, LINKS)
        check_choice("thresholds", self.thresholds, STRUCTURES)
        check_number("penalty", self.penalty, least=0)
        check_count("max_iter", self.max_iter, least=1)

    @property
    def title(self) -> str:
        family = "Proportional-odds" if self.link == "logit" else "Cumulative link"
        tied = f", {self.thresholds} thresholds" * (self.thresholds != "flexible")
        ridge = f", ridge penalty {self.penalty:g}" if self.penalty else ""
        return f"{family} model ({self.link} link{tied}{ridge})"

    @property
    def has_biased_slopes(self) -> bool:
        return self.penalty > 0

    def title_for(self, formula: Formula) -> str:
        if self.link == "logit" and formula.nominal and not formula.scale:
            return f"Partial p{self.title[1:]}"
        parts = listed(part for part in ("nominal", "scale") if formula.parts[part])
        options = self.title.partition(" (")[2]
        return (
            f"Cumulative link model with {parts} effects ({options}"
            if parts
            else self.title
        )

    def is_plain(self, design: Design) -> bool:
        """Whether it has only slopes and free thresholds, and so the fast solver."""
        return self.thresholds == "flexible" and len(design.parts) == 1

    def solve(self, training: Training) -> Solution:
        if self.is_plain(training.design):
            return solve(training, self.link, self.penalty, self.max_iter)
        if self.penalty:
            raise OptionError(
                "A penalty cannot be combined with nominal effects, scale effects or tied "
                "thresholds. Leave one of them out."
            )
        return solve_general(training, self.link, self.thresholds, self.max_iter)

    def fit(self, training: Training) -> "CumulativeFit":
        return CumulativeFit(self, self.solve(training))

    def shared_start(self, training: Training) -> SharedStart | None:
        if self.link == "cauchit" or not self.is_plain(training.design):
            return None
        solution = self.solve(training)
        rows = training.design, training.ranks, training.weights
        return (
            SharedStart(solution.coefficients, solution.covariance, *rows)
            if solution.is_regular
            else None
        )

    def null_log_likelihood(self, training: Training) -> float:
        """The maximum with thresholds and any offset, but no predictors."""
        if training.design.offset is None and self.thresholds == "flexible":
            return float(
                training.weights.sum() * training.shares @ np.log(training.shares)
            )
        bare = training.with_predictors(np.empty((len(training.ranks), 0)), ())
        return self.solve(bare).log_likelihood


class CumulativeFit(LinearPredictor):
    def __init__(self, model: Cumulative, solution: Solution) -> None:
        self.model = model
        self.solution = solution
        super().__init__(solution.coefficients)
        self.problems = solution.problems

    @property
    def undefined(self) -> Bools | None:
        return self.solution.undefined

    @property
    def flat(self) -> Floats | None:
        return self.solution.covariance.flat

    def diagnose(self, training: Training) -> list[OrdstatWarning]:
        if not self.coefficients.is_parallel:
            return list(self.problems)
        link = LINKS[self.model.link]
        warning = dominating_rows(training, link, self.solution, self.model.solve)
        return [*self.problems, warning] if warning else list(self.problems)

    def errors(self, training: Training) -> Errors:
        method = (
            "Standard errors come from the penalised information, and AIC counts "
            f"{self.solution.n_parameters:.1f} effective parameters."
        )
        return Errors(self.solution.covariance, method if self.model.penalty else "")

    def likelihood(self, training: Training) -> Likelihood:
        model, n_cuts = self.model, training.n_ranks - 1
        null = None if model.penalty else model.null_log_likelihood(training)
        if model.thresholds != "flexible":
            n_cuts = threshold_basis(model.thresholds, n_cuts).shape[1]
        return Likelihood(
            self.solution.log_likelihood, self.solution.n_parameters, null, n_cuts
        )

    def surfaces(self, training: Training) -> tuple[list[Surface], Floats]:
        """What was climbed, and the matrix from its parameters to the coefficients.

        Any further surfaces lead back to it through a fading barrier.
        """
        model = self.model
        if model.is_plain(training.design):
            objective, columns = set_up(training, model.link, model.penalty)
            return [objective], in_user_units(
                np.eye(len(self.solution.working)), columns
            )
        setting = GeneralSetting.of(training, model.link, model.thresholds)
        barriers = self.solution.barrier, *BARRIERS * bool(self.coefficients.nominal)
        return [
            replace(setting.objective, barrier=b) for b in barriers
        ], setting.to_user

    def statsmodels(
        self,
        training: Training,
        recipe: Recipe,
        data: pd.DataFrame,
        robust: Errors | None,
    ) -> Any:
        from ordstat.models.cumulative.ordered_model import CumulativeLinkModel

        if not self.model.is_plain(training.design) or training.sampling is not None:
            raise UnsupportedError(
                "statsmodels' OrderedModel has no nominal effects, scale effects, tied "
                "thresholds or sampling weights. For contrasts, use wald_test()."
            )
        return CumulativeLinkModel.wrapping(self, training, recipe, data, robust)
