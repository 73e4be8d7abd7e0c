"""The marginal log-likelihood, with the exact gradient of its approximation."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg

from ordstat.models.likelihood.families import Family
from ordstat.models.likelihood.mixed.crossed import integrated_in_turn
from ordstat.models.likelihood.mixed.integrals import integrated
from ordstat.models.likelihood.mixed.layout import Layout, layout_of
from ordstat.models.likelihood.mixed.modes import LatentRows, Modes
from ordstat.models.likelihood.objective import Objective
from ordstat.models.likelihood.parameterisation import Parameterisation
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import check_memory

_MOST_ROWS_GUIDED = 200


@dataclass(frozen=True)
class Loadings:
    """How the variance parameters make the effects from standard normal ones."""

    cells: Ints
    """The row and the column of each parameter in the triangle."""
    change: Floats
    """The user's columns times this are the well-scaled ones that are fitted."""

    @property
    def is_diagonal(self) -> Ints:
        return np.asarray(self.cells[0] == self.cells[1])

    def triangle(self, parameters: Floats) -> Floats:
        """Build the triangle from any vector that ends in the variance parameters."""
        triangle = np.zeros_like(self.change)
        triangle[tuple(self.cells)] = parameters[-self.cells.shape[1] :]
        return triangle

    def root(self, parameters: Floats) -> Floats:
        """Return a root of the covariance of a row's effects, in the user's units."""
        return self.change @ self.triangle(parameters)


@dataclass(frozen=True)
class MarginalPoint:
    """The log-likelihood at some parameters, and what it says of the effects."""

    parameters: Floats
    value: float
    gradient: Floats
    modes: Modes
    means: Floats
    covariances: Floats | None


@dataclass(frozen=True)
class MarginalLikelihood:
    """The parameters are those of the fixed part's objective, and then the variance's.

    Arrays have one column a row, in the layout's order.
    """

    fixed: Objective
    layout: Layout
    columns: Floats
    """The well-scaled columns of the random effects."""
    loadings: Loadings
    nodes: int = 1

    @classmethod
    def of(cls, parameterisation: Parameterisation, rows: Rows) -> "MarginalLikelihood":
        layout = layout_of(rows.design.random)
        remedy = "Use fewer terms, or bin the response with equal_frequency()."
        check_memory(
            rows.n_rows, 2 * parameterisation.blocks.size, "The mixed model", remedy
        )
        return cls(
            parameterisation.objective_in(rows, layout.rows),
            layout,
            *_standardised(rows, layout),
        )

    @property
    def family(self) -> Family:
        return self.fixed.chunk.family

    @property
    def weights(self) -> Floats:
        return self.fixed.chunk.weights

    @property
    def scale(self) -> Floats:
        return self.fixed.chunk.predictors.scale.joined()

    @property
    def n_predictors(self) -> int:
        """How many linear predictors each row's probability depends on."""
        chunk = self.fixed.chunk
        return chunk.predictors.n_cuts if chunk.cuts is None else len(chunk.cuts)

    @property
    def is_in_turn(self) -> bool:
        """Whether quadrature takes the first grouping, and Laplace's method the others."""
        return self.nodes > 1 and not self.layout.has_small_integrals

    @cached_property
    def n_fixed(self) -> int:
        return self.fixed.size

    @property
    def n_linear(self) -> int:
        return self.n_fixed - self.fixed.n_scales

    @cached_property
    def guide(self) -> Family:
        """The family whose modes and curvature place the nodes.

        Under the cauchit a small group's density can have two modes or a flat top, which
        would throw the nodes about. The logit's is always smooth, and near enough.
        """
        if self.nodes == 1 or self.family.link != "cauchit":
            return self.family
        largest = np.bincount(self.layout.integrated.index[-1], self.weights).max()
        return (
            self.family.with_link("logit")
            if largest <= _MOST_ROWS_GUIDED
            else self.family
        )

    def coefficients(self, parameters: Floats) -> Floats:
        return self.fixed.coefficients(parameters[: self.n_fixed])

    def precision(self, parameters: Floats) -> Floats | float:
        """Return one over each row's latent spread."""
        return self.fixed.chunk.predictors.precision(self.coefficients(parameters))

    @cached_property
    def scale_centre(self) -> Floats:
        return self.scale @ self.weights / float(self.weights.sum())

    def spread(self, parameters: Floats) -> float:
        """Return the latent spread of a row at the mean of the scale columns."""
        logs = parameters[self.n_linear : self.n_fixed]
        return float(np.exp(logs @ self.scale_centre))

    def from_centred(self, parameters: Floats) -> Floats:
        """Return how the parameters move with those of the same model on centred scale columns.

        There a scale effect leaves a typical row alone, so here all else must grow with it.
        """
        scales, sizes = slice(self.n_linear, self.n_fixed), parameters.copy()
        sizes[scales] = 0
        jacobian = np.eye(len(parameters))
        jacobian[:, scales] += np.outer(sizes, self.scale_centre)
        return jacobian

    def latent_rows(self, parameters: Floats) -> LatentRows:
        chunk = self.fixed.chunk
        eta = chunk.predictors.at(self.coefficients(parameters), chunk.cuts)
        loadings = np.dot(self.loadings.triangle(parameters).T, self.columns)
        loadings *= self.precision(parameters)
        return LatentRows(
            self.guide, self.layout, self.weights, chunk.ranks, eta, loadings
        )

    @np.errstate(all="ignore")
    def at(
        self,
        parameters: Floats,
        near: MarginalPoint | None = None,
        *,
        is_rough: bool = False,
    ) -> MarginalPoint | None:
        """Evaluate the likelihood, or return None where it is zero.

        The search for the modes starts from those of the point `near`. A gradient that `is_rough`
        is right to about a hundredth of a standard error.
        """
        rows = self.latent_rows(parameters)
        if self.family.is_ordered and not (rows.eta[0] < rows.eta[1]).all():
            return None
        arguments = rows, self.family, self.nodes, near.modes if near else None
        if self.is_in_turn:
            marginal = integrated_in_turn(*arguments, is_rough)
        else:
            marginal = integrated(*arguments)
        if marginal is None:
            return None
        value, d_eta, d_loadings, modes, means, covariances = marginal
        chunk = self.fixed.chunk
        coefficients = self.coefficients(parameters)
        fixed = chunk.predictors.gradient(coefficients, rows.eta, chunk.cuts, d_eta)
        # A wider spread also narrows the random effects.
        if n_scales := self.fixed.n_scales:
            fixed[-n_scales:] -= self.scale @ (d_loadings * rows.loadings).sum(axis=0)
        if penalty := self.fixed.penalty:
            lost, pull, _ = penalty.at(coefficients)
            value -= lost
            fixed[penalty.places] -= pull
        if self.fixed.constraints is not None:
            fixed = fixed @ self.fixed.constraints
        triangle = self.columns @ (d_loadings * self.precision(parameters)).T
        gradient = np.concatenate([fixed, triangle[tuple(self.loadings.cells)]])
        if not np.isfinite(value + gradient.sum()):
            return None
        return MarginalPoint(parameters, value, gradient, modes, means, covariances)


def _standardised(rows: Rows, layout: Layout) -> tuple[Floats, Loadings]:
    """Make correlated columns orthonormal, so that neither units nor origins matter."""
    shares = np.sqrt(rows.weights / rows.weights.sum())[:, None]
    columns: list[Floats] = []
    changes: list[Floats] = []
    cells: list[tuple[int, ...]] = []
    for group in (rows.design.random[i] for i in layout.order):
        for block in group.grouping.blocks:
            block_columns, start = group.matrix[:, block], sum(map(len, changes))
            triangle = np.zeros((len(block), len(block)))
            factor = np.linalg.qr(block_columns * shares, mode="r")
            triangle[: len(factor)] = factor
            # A training part may leave a column without any spread of its own.
            lengths = np.linalg.norm(triangle, axis=0)
            idle = np.flatnonzero(abs(triangle.diagonal()) <= 1e-12 * lengths)
            triangle[idle, idle] = np.where(lengths[idle] > 0, lengths[idle], 1)
            changes.append(np.linalg.inv(triangle) * np.sign(triangle.diagonal()))
            columns.append((block_columns @ changes[-1]).T.take(layout.rows, axis=1))
            cells += combinations_with_replacement(range(start, start + len(block)), 2)
    loadings = Loadings(np.array(cells).T[::-1], linalg.block_diag(*changes))
    return np.vstack(columns), loadings
