"""A fitted model whose probabilities come from a family and blocks of coefficients."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from ordstat.errors import CrossingWarning, OrdstatWarning, counted, option
from ordstat.formula.design import Design
from ordstat.formula.nesting import Restriction
from ordstat.models.base import Model, Predictor
from ordstat.models.likelihood.blocks import Blocks, threshold_basis
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.influence import dominating_rows
from ordstat.models.likelihood.missed_visits import with_missed_visits
from ordstat.models.likelihood.nesting import FitWithRows, n_distinct, restriction_in
from ordstat.models.likelihood.objective import Objective
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.likelihood.parameterisation import Parameterisation
from ordstat.models.likelihood.search import BARRIERS
from ordstat.models.likelihood.solve import Solution, solution_for, solve, solve_in
from ordstat.models.numerics.covariance import Covariance, is_estimable
from ordstat.models.numerics.links import LINKS
from ordstat.models.numerics.newton import Surface
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.models.numerics.shifted import Shifted
from ordstat.models.parameters import Parameter, Ratio
from ordstat.models.parametric import (
    HasLikelihood,
    HasRandomEffects,
    Parametric,
    unbounded_among,
)
from ordstat.notes import Note
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Bools, Floats
from ordstat.system.limits import MANY_RANKS


class LinearFit(Parametric):
    """What follows from the coefficients, however they were estimated."""

    coefficients: Coefficients

    @property
    @abstractmethod
    def likelihood_model(self) -> LikelihoodModel:
        """The model whose probabilities it has."""

    @property
    def values(self) -> Floats:  # type: ignore[override]
        return self.coefficients.values

    @property
    def parameters(self) -> list[Parameter]:
        return self.coefficients.blocks.parameters

    @property
    def latent_link(self) -> str | None:
        family = self.coefficients.family
        return family.link if family.is_ordered else None

    @property
    def ratio(self) -> Ratio | None:
        if self.coefficients.blocks.has("scale"):
            return None
        return self.likelihood_model.ratio

    @property
    def structure(self) -> str:
        return self.likelihood_model.thresholds

    @property
    def n_free(self) -> int:
        blocks = self.coefficients.blocks
        if self.structure == "flexible":
            return blocks.size
        n_ties = blocks.n_cuts - len(threshold_basis(self.structure, blocks.n_cuts).T)
        n_tied = sum(block.n_columns for block in blocks.members if block.is_free)
        return blocks.size - n_ties * n_tied

    def n_identified(self, rows: Rows) -> int:
        if self.coefficients.blocks.has("scale") and self.undefined is not None:
            return n_distinct(
                Parameterisation.of(rows, self.likelihood_model).objective(rows)
            )
        return self.n_free

    def places_of(self, part: str) -> list[int]:
        return list(self.coefficients.blocks.places(part).tolist())

    def columns_of(self, part: str) -> list[int]:
        # This spares listing the thresholds, which can be many.
        return list(np.flatnonzero(self.coefficients.blocks.kept(part)).tolist())

    def with_values(self, values: Floats) -> Self:
        changed = copy.copy(self)
        changed.coefficients = self.coefficients.with_values(values)
        return changed

    def with_one_column(self) -> Self | None:
        blocks = self.coefficients.blocks
        (slopes, span), others = blocks.spans[0], blocks.members[1:]
        if slopes.is_by_threshold:
            return None
        narrow = Blocks(
            blocks.n_cuts, (replace(slopes, kept=np.ones(1, bool)), *others)
        )
        changed, values = copy.copy(self), np.append(0.0, self.values[span.stop :])
        changed.coefficients = Coefficients(self.coefficients.family, narrow, values)
        return changed

    def predict_proba(self, design: Design) -> Floats:
        return self.coefficients.probabilities(design)

    def linear_predictor(self, design: Design) -> Floats | None:
        blocks = self.coefficients.blocks
        if not blocks.is_parallel:
            return None
        return blocks.predictors(design).latent(self.values)

    @property
    def many_thresholds(self) -> slice | None:
        blocks = self.coefficients.blocks
        if blocks.n_cuts < MANY_RANKS or not self.latent_link or blocks.has("nominal"):
            return None
        if isinstance(self, HasRandomEffects):
            return None
        return slice(blocks.n_slopes, blocks.n_slopes + blocks.n_cuts)

    def banded_jacobian(self, design: Design) -> tuple[Floats, Floats]:
        return self.coefficients.banded_jacobian(design)

    def shifted(self, design: Design, *, even_if_few: bool = False) -> Shifted | None:
        coefficients = self.coefficients
        is_shifted = self.latent_link and coefficients.blocks.is_parallel
        if not is_shifted or design.steps or isinstance(self, HasRandomEffects):
            return None
        if not (even_if_few or self.many_thresholds):
            return None
        predictors = coefficients.blocks.predictors(design)
        link, latent = LINKS[coefficients.family.link], predictors.latent(self.values)
        return Shifted(link, coefficients.cuts, latent, predictors.parallel)

    def row_likelihood(self, rows: Rows) -> RowLikelihood:
        by_row = self.coefficients.row_likelihood(rows.design, rows.bounds)
        if rows.design.steps is None:
            return by_row
        return with_missed_visits(by_row, self.coefficients, rows)

    def totals(self, rows: Rows) -> tuple[float, Floats, Floats]:
        if rows.design.steps:
            return super().totals(rows)
        coefficients = self.coefficients
        objective = Objective.of(
            coefficients.family,
            coefficients.blocks,
            rows.design,
            rows.bounds,
            rows.weights,
        )
        point = objective.at(coefficients.values)
        if point is None:  # as where thresholds meet
            return super().totals(rows)
        return point.value, point.gradient, point.information.dense()

    def work_a_row(self, rows: Rows) -> int:
        if self.coefficients.family.is_ordered:  # a row then has only two predictors
            return 4 * self.coefficients.blocks.n_coefficients
        return super().work_a_row(rows)

    def doubts(self, design: Design) -> list[OrdstatWarning]:
        if not (self.coefficients.may_cross and len(design)):
            return []
        crossed = (self.coefficients.gaps(design) < -1e-6).any(axis=0).sum()
        warning = CrossingWarning(
            Note(
                "crossing_in_new_rows",
                f"The thresholds cross for {counted(crossed, 'row')}, whose "
                "nominal terms lie beyond the training rows'.",
                "They were put back in order, so the probabilities are valid, but "
                "extrapolated. A term in " + option("scale") + " cannot cross.",
            )
        )
        return [warning] if crossed else []

    def jacobian(self, design: Design, *, cumulative: bool = False) -> Floats:
        return self.coefficients.jacobian(design, cumulative=cumulative)

    def unbounded(
        self, design: Design, covariance: Covariance, *, cumulative: bool = False
    ) -> Bools:
        if not self.coefficients.family.is_ordered:
            # Any random effects stay finite whatever runs off, so they are left out.
            jacobian = self.coefficients.jacobian(design, cumulative=cumulative)
            proba = self.coefficients.probabilities(design)
            return unbounded_among(proba, jacobian, covariance, cumulative=cumulative)
        gradients = self.coefficients.eta_with_gradients(design)[1]
        is_known = is_estimable(gradients.reshape(-1, gradients.shape[2]), covariance)
        lost = ~is_known.reshape(gradients.shape[:2])
        padded = np.pad(lost, ((0, 0), (1, 1)))
        return lost if cumulative else padded[:, 1:] | padded[:, :-1]

    def restriction(self, rows: Rows, smaller: Self, its_rows: Rows) -> Restriction:
        if not self.likelihood_model.has_thresholds:
            return super().restriction(rows, smaller, its_rows)
        return restriction_in(
            FitWithRows(self.likelihood_model, self.coefficients, rows),
            FitWithRows(smaller.likelihood_model, smaller.coefficients, its_rows),
        )


class LikelihoodFit(LinearFit, HasLikelihood):
    """A fit by maximum likelihood, with any penalty.

    A saved file leaves out the `solution`, so `restored` computes it again.
    """

    model: LikelihoodModel

    def __init__(self, model: LikelihoodModel, solution: Solution) -> None:
        self.model, self.solution = model, solution
        self.coefficients, self.problems = solution.coefficients, solution.problems
        self.undefined = solution.covariance.undefined
        self.flat = solution.covariance.flat
        self.smoothing = solution.smoothing

    @property
    def likelihood_model(self) -> LikelihoodModel:
        return self.model

    def restored(self, rows: Rows) -> Self:
        if hasattr(self, "solution"):
            return self
        solution = solution_for(
            rows,
            self.model,
            self.values,
            is_regular=self.undefined is None,
            touches=any(isinstance(each, CrossingWarning) for each in self.problems),
            smoothing=self.smoothing,
        )
        covariance = replace(
            solution.covariance, undefined=self.undefined, flat=self.flat
        )
        solution = replace(
            solution, coefficients=self.coefficients, problems=self.problems
        )
        return type(self)(self.model, replace(solution, covariance=covariance))

    def fit_alike(self, model: Model, rows: Rows) -> Predictor:
        if self.smoothing is None:
            return model.fit(rows)
        parameterisation = Parameterisation.of(rows, self.model, self.smoothing)
        return LikelihoodFit(self.model, solve_in(parameterisation, rows))

    def diagnose(self, rows: Rows) -> list[OrdstatWarning]:
        solution = self.solution
        if rows.design.steps:  # the screen takes single steps only
            rows = rows.single_steps()
            if rows.n_ranks < 2:
                return list(self.problems)
            solution = solve(rows, self.model)
        return [*self.problems, *dominating_rows(rows, self.model, solution)]

    def bread(self, rows: Rows) -> Covariance:
        return self.solution.covariance

    @property
    def smoothing_root(self) -> Floats | None:
        return self.solution.smoothing_root

    @property
    def covariance_note(self) -> str:
        return penalty_note(self.model, self.solution.n_parameters)

    def log_likelihood(self, rows: Rows) -> float:
        return self.solution.log_likelihood

    def n_effective(self, rows: Rows) -> float:
        return self.solution.n_parameters

    def surfaces(self, rows: Rows) -> tuple[list[Surface], Floats]:
        parameterisation = Parameterisation.of(rows, self.model, self.smoothing)
        objective = parameterisation.objective(rows)
        barriers = [self.solution.barrier, *(BARRIERS if objective.may_cross else ())]
        surfaces: list[Surface] = [
            replace(objective, barrier=each) for each in barriers
        ]
        return surfaces, parameterisation.to_values

    def rescaled_surface(
        self, rows: Rows
    ) -> Callable[[Floats], tuple[Surface, Floats]]:
        parameterisation = Parameterisation.of(rows, self.model, self.smoothing)
        objective = replace(
            parameterisation.objective(rows), barrier=self.solution.barrier
        )
        order = (
            slice(None) if parameterisation.order is None else parameterisation.order
        )
        return lambda multipliers: (
            objective.reweighted(objective.weights * multipliers[order]),
            parameterisation.to_values,
        )


def penalty_note(model: LikelihoodModel, n_parameters: float) -> str:
    if not model.has_biased_slopes:
        return ""
    return (
        "Standard errors come from the penalised information, and AIC counts "
        f"{n_parameters:.1f} effective parameters."
    )
