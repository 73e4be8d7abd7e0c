"""A fitted model with random effects, whose predictions average over those effects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg

from ordstat.errors import OrdstatWarning
from ordstat.formula.design import Design
from ordstat.formula.nesting import Restriction, not_nested
from ordstat.models.likelihood.families import chained
from ordstat.models.likelihood.influence import dominating_rows
from ordstat.models.likelihood.linear_fit import LinearFit, penalty_note
from ordstat.models.likelihood.mixed import checks
from ordstat.models.likelihood.mixed.bias import Bias, bias_of
from ordstat.models.likelihood.mixed.components import Components
from ordstat.models.likelihood.mixed.effects import (
    GroupEffects,
    averaged_effects,
    variances_like,
)
from ordstat.models.likelihood.mixed.few_groups import Adjusted
from ordstat.models.likelihood.mixed.fitting import mixed_solution_for, solve_mixed
from ordstat.models.likelihood.mixed.solution import MarginalSurface, MixedSolution
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.likelihood.parameterisation import (
    Parameterisation,
    check_dense_size,
)
from ordstat.models.likelihood.solve import Solution, solve_in
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.numerics.newton import Surface, parameters_for
from ordstat.models.parametric import HasRandomEffects
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import check_limits

_WIDEST_STEP, _REACH = 0.7, 7.0  # standard deviations of the shift
_MOST_HALVINGS = 8


def _mean_over_shifts(
    smooth_over: float, deviations: Floats, at: Callable[[Ints, Floats], Floats]
) -> Floats:
    """Average ``at(rows, shifts)``, whose first axis is the rows, over each row's normal shift.

    For smooth curves the trapezoid rule is as exact as Gauss-Hermite's, and needs far
    fewer points when the shift is wide.

    The shifts have mean zero, and these deviations in units of the latent spread.
    `smooth_over` is as `Family` gives it.
    """
    coarseness = (deviations * _WIDEST_STEP / smooth_over).clip(min=1)
    halvings = np.ceil(np.log2(coarseness)).clip(max=_MOST_HALVINGS)
    means = np.zeros((len(deviations), *at(np.arange(0), np.zeros(0)).shape[1:]))
    for count in np.unique(halvings):
        rows, step = np.flatnonzero(halvings == count), _WIDEST_STEP / 2**count
        points = step * np.arange(-round(_REACH / step), round(_REACH / step) + 1)
        weights = np.exp(-(points**2) / 2)
        pairs = zip(points, weights / weights.sum(), strict=True)
        means[rows] = sum(w * at(rows, point * deviations[rows]) for point, w in pairs)
    return means


class MixedFit(LinearFit, HasRandomEffects):
    """A mixed model's fit, whose probabilities average over what is unknown of each row's groups.

    A saved file leaves out the `solution`, so `restored` computes it again.
    """

    model: LikelihoodModel
    solution: MixedSolution
    _fixed_only: Solution
    """The fit without the random terms."""

    def __init__(self, model: LikelihoodModel, rows: Rows) -> None:
        check_limits("A model with random terms", rows.n_ranks, len(rows.design.names))
        check_dense_size(rows)
        parameterisation = Parameterisation.of(rows, model)
        self._fixed_only = fixed_only = solve_in(parameterisation, rows)
        checks.check_start(fixed_only, rows)
        self.undefined = fixed_only.covariance.undefined
        self.flat = fixed_only.covariance.flat
        solution = solve_mixed(parameterisation, rows, fixed_only)
        fixed = solution.point.parameters[: solution.likelihood.n_fixed]
        self.model, self.solution = model, solution
        self.coefficients = parameterisation.coefficients(fixed)
        self.effects = GroupEffects.of(solution)
        self.nodes = solution.likelihood.nodes
        self.is_settled = solution.is_settled
        is_in_turn = solution.likelihood.is_in_turn
        self.only_integrated = self.effects.order[0] if is_in_turn else None
        self.smoothing = solution.smoothing
        self.problems = (
            *checks.problems_of_fixed_part(fixed_only, rows),
            *checks.problems_of_search(solution, self.coefficients, rows, model),
        )
        if not solution.has_converged:
            self.undefined = np.ones(len(self.values), dtype=bool)
            self.flat = None

    def restored(self, rows: Rows) -> Self:
        if hasattr(self, "solution"):
            return self
        restored = self.with_values(self.values)
        restored.solution = mixed_solution_for(
            Parameterisation.of(rows, self.model, self.smoothing),
            rows,
            self.values,
            self.flat,
            self.effects.variances,
            self.nodes,
        )
        return restored

    def without_groups(self) -> Self:
        """Return a copy for a file that is to hold nothing of any one group."""
        stripped = self.with_values(self.values)
        stripped.effects = self.effects.without_groups()
        vars(stripped)["sensitivities"] = np.empty(0)
        return stripped

    def with_groups(self, rows: Rows) -> Self:
        """Undo `without_groups`, at the same estimates."""
        whole = self.restored(rows)
        whole.effects = GroupEffects.of(whole.solution)
        vars(whole).pop("sensitivities", None)
        return whole

    def diagnose(self, rows: Rows) -> list[OrdstatWarning]:
        problems = [*self.problems, *checks.doubts_about_groups(rows)]
        if self.solution.has_converged and not self.solution.is_maximum:
            problems.append(checks.no_maximum(self.solution, rows, self.model))
        wild = dominating_rows(
            rows,
            self.model,
            self._fixed_only,
            lambda some: MixedFit(self.model, some).coefficients,
        )
        return [*problems, *wild]

    # Parameters

    @property
    def likelihood_model(self) -> LikelihoodModel:
        return self.model

    @property
    def n_nuisance(self) -> int:
        return len(self.effects.variances)

    @property
    def n_free(self) -> int:
        return super().n_free + self.n_nuisance

    def n_identified(self, rows: Rows) -> int:
        if self.coefficients.blocks.has("scale") and self.undefined is not None:
            return super().n_identified(rows) + self.n_nuisance
        return self.n_free

    def log_likelihood(self, rows: Rows) -> float:
        return self.solution.log_likelihood

    def n_effective(self, rows: Rows) -> float:
        return self.n_free - self.solution.n_used_up

    @property
    def smoothing_root(self) -> Floats | None:
        return self.solution.smoothing_root

    @property
    def covariance_note(self) -> str:
        return penalty_note(self.model, self.n_free - self.solution.n_used_up)

    @property
    def _is_regular(self) -> bool:
        return self.solution.has_converged and self.solution.is_maximum

    def bread(self, rows: Rows) -> RootCovariance:
        fixed, variances = np.split(
            self.solution.root, [self.solution.likelihood.n_fixed]
        )
        root = self.solution.to_user @ fixed
        if not self._is_regular:
            return RootCovariance(root, np.ones(len(root), dtype=bool), None, variances)
        return RootCovariance(root, self.undefined, self.flat, variances)

    @cached_property
    def _adjusted(self) -> Adjusted | None:
        is_tested = self._is_regular and not self.model.has_biased_slopes
        return Adjusted.of(self.solution) if is_tested else None

    def few_groups(self) -> tuple[Floats, Floats] | None:
        return self._adjusted.inflation_and_changes() if self._adjusted else None

    def components(self, rows: Rows, alpha: float) -> pd.DataFrame:
        bias = self._bias
        components = Components(self.solution, self._adjusted, rows, alpha)
        frame = replace(components, has_intervals=not bias.in_variances).frame()
        return (
            frame.assign(estimate=np.nan, std_error=np.nan) if bias.is_large else frame
        )

    @cached_property
    def _bias(self) -> Bias:
        """Whoever asks for Laplace's method gets its values as they are."""
        if self._adjusted is None or self.model.quadrature == 1:
            return Bias()
        is_slope = np.array([each.column is not None for each in self.parameters])
        if self.undefined is not None:
            is_slope &= ~self.undefined
        return bias_of(self._adjusted, is_slope)

    @property
    def are_slopes_biased(self) -> bool:
        return self._bias.in_slopes

    def variances_like(self, other: Self) -> tuple[Floats, Floats]:
        return variances_like(self.effects, other.effects)

    def averaged(self, members: Sequence[Self]) -> Self:
        pooled, size = super().averaged(members), len(self.values)
        pooled.effects = averaged_effects([each.effects for each in members])
        pooled.nodes = min(each.nodes for each in members)
        gradients = [
            each.sensitivities
            @ linalg.block_diag(
                np.eye(size), np.linalg.pinv(each.variances_like(self)[1])
            )
            for each in members
        ]
        vars(pooled)["sensitivities"] = np.mean(gradients, axis=0)
        return pooled

    @cached_property
    def _basis(self) -> Floats:
        """A basis of all the likelihood's parameters, with thresholds that meet held together."""
        fixed = self.solution.feasible.basis(
            self.solution.point.parameters, holds_flat=False
        )
        return np.asarray(linalg.block_diag(fixed, np.eye(self.n_nuisance)))

    def surfaces(self, rows: Rows) -> tuple[list[Surface], Floats]:
        to_values = self.solution.to_user @ self._basis[: -self.n_nuisance]
        return [MarginalSurface(self.solution, self._basis)], to_values

    def on_surface(self, to_values: Floats) -> Floats:
        return self.solution.point.parameters @ self._basis

    def restriction(self, rows: Rows, smaller: Self, its_rows: Rows) -> Restriction:
        if not checks.has_random_terms_of(rows.design, its_rows.design):
            raise not_nested("the smaller has a random term that the larger lacks")
        adds_variance = checks.n_effects(rows.design) > checks.n_effects(
            its_rows.design
        )
        restriction = super().restriction(rows, smaller, its_rows)
        return restriction._replace(is_on_boundary=adds_variance)

    # Predictions

    def with_one_column(self) -> None:
        """Return None, since the derivatives take a further part from the groups' effects."""

    def predict_proba(self, design: Design) -> Floats:
        probabilities = self.coefficients.family.probabilities
        return self._over_shifts(design, lambda eta, _: probabilities(eta))

    def given_new_effects(self, design: Design, rng: np.random.Generator) -> Floats:
        shifts = self.effects.new_shifts(design, rng) * self._precision(design)
        return self.coefficients.family.probabilities(
            self.coefficients.eta(design) - shifts
        )

    def _precision(self, design: Design) -> Floats:
        coefficients = self.coefficients
        precision = coefficients.blocks.predictors(design).precision(
            coefficients.expanded
        )
        return precision * np.ones(len(design))

    def _over_shifts(
        self, design: Design, at: Callable[[Floats, Floats], Floats]
    ) -> Floats:
        """Average over each row's shift a function of its predictors and that shift.

        The function is given the shift's distance from its mean, in latent spreads.
        """
        coefficients = self.coefficients
        mean, variance = self.effects.shifts(design)
        precision = self._precision(design)
        eta = coefficients.eta(design) - mean * precision
        return _mean_over_shifts(
            coefficients.family.smooth_over(len(eta)),
            np.sqrt(variance) * precision,
            lambda rows, shifts: at(eta[:, rows] - shifts, shifts),
        )

    @cached_property
    def sensitivities(self) -> Floats:
        """The gradient of each expected effect, in the values and the variance parameters."""
        solution = self.solution
        sizes = np.linalg.norm(solution.root, axis=1).clip(min=1e-150)
        to_steps = np.linalg.pinv(solution.root / sizes[:, None]) / sizes
        gradients = solution.sensitivities @ to_steps
        fixed, variances = np.split(gradients, [solution.likelihood.n_fixed], axis=1)
        from_values = parameters_for(np.eye(len(self.values)), solution.to_user)
        return np.hstack([fixed @ from_values, variances])

    def error_of_groups(self, design: Design, means: Any) -> Floats:
        slopes = self.coefficients.family.cumulative_slopes
        pdf = _in_shift(self._over_shifts(design, lambda eta, _: slopes(eta)))
        errors = self.effects.known_errors(design) * self._precision(design)
        by_row = -pdf[:, :, None] * errors.T[:, None]
        return np.reshape(means @ by_row.reshape(len(pdf), -1), (-1, *by_row.shape[1:]))

    def shift_of_groups(self, design: Design, means: Any) -> tuple[Floats, Floats]:
        effects = self.effects
        gradients = effects.mean_gradients(design, self.sensitivities)
        by_row = np.hstack([gradients, effects.known_errors(design).T])
        return means @ effects.shifts(design)[0], means @ by_row

    def jacobian(self, design: Design, *, cumulative: bool = False) -> Floats:
        """Differentiate the probabilities in the values, and then in the variance parameters.

        A known group's mean effect moves with all of them.
        """
        coefficients = self.coefficients
        effects = self.effects
        size = len(self.values)

        def slopes_and_moments(eta: Floats, shifts: Floats) -> Floats:
            slopes = coefficients.family.cumulative_slopes(eta)
            return np.stack([slopes, (slopes.T * shifts).T], axis=1)

        slopes, moments = self._over_shifts(design, slopes_and_moments).swapaxes(0, 1)
        # By Stein's identity, this is the curvature in the shift times the shift's variance.
        pdf, bend = _in_shift(slopes)[..., None], -_in_shift(moments)[..., None]
        mean, variance = (each[:, None, None] for each in effects.shifts(design))
        precision = self._precision(design)[:, None, None]
        below = np.zeros((*pdf.shape[:2], size + self.n_nuisance))
        below[..., :size] = chained(slopes, coefficients.eta_with_gradients(design)[1])
        of_variance = effects.variance_gradients(design)[:, None]
        below[..., size:] = bend / 2 * of_variance / variance.clip(min=1e-300)
        if (effects.located(design)[1] >= 0).any():
            below -= (
                pdf
                * precision
                * effects.mean_gradients(design, self.sensitivities)[:, None]
            )
        if coefficients.blocks.has("scale"):
            # A wider spread also narrows the random effects.
            columns = coefficients.blocks.predictors(design).scale.joined().T[:, None]
            scales = coefficients.blocks.places("scale")
            below[..., scales] += (pdf * mean * precision - bend) * columns
        return below if cumulative else np.diff(below, axis=1, prepend=0, append=0)


def _in_shift(slopes: Floats) -> Floats:
    """Add up `Family.cumulative_slopes` into the slopes in a common shift of the predictors."""
    return slopes if slopes.ndim == 2 else slopes.sum(axis=2)
