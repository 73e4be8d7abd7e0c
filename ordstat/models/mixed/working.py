"""The linear mixed model that matches the likelihood near the estimates.

It shows cheaply how the information on the fixed part depends on the variances.
Its scale columns are centred, so that nothing depends on where their zero lies.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ordstat.arrays import Floats, Ints
from ordstat.models.likelihood.predictors import finite
from ordstat.models.mixed.curvature import Curvature, curvature_of
from ordstat.models.mixed.likelihood import MarginalLikelihood, Point

_CELLS_A_RUN = 2**18


@dataclass(frozen=True)
class WorkingModel:
    likelihood: MarginalLikelihood
    columns: Floats
    """Of the random effects, over each row's latent spread."""
    pulls: Floats
    """The information on a shift of each row."""
    cross: Floats
    """The information between that shift and each fixed parameter, with one row a row."""
    known: Floats
    """The information on the fixed parameters if the effects were known."""
    spread: float
    """That of a typical row, in whose units it counts the variance parameters."""

    @classmethod
    def at(
        cls, likelihood: MarginalLikelihood, point: Point, basis: Floats
    ) -> "WorkingModel":
        """The fixed parameters are counted along the columns of `basis`."""
        rows, fixed = likelihood.latent_rows(point.parameters), likelihood.fixed
        coefficients, n_scales = (
            likelihood.coefficients(point.parameters),
            fixed.n_scales,
        )
        to_coefficients, size = fixed.coefficients(basis), basis.shape[1]
        pulls, cross = np.empty(len(rows.weights)), np.empty((len(rows.weights), size))
        known = np.zeros((size, size))
        step = max(_CELLS_A_RUN // (len(rows.eta) * len(coefficients)), 1)
        for first in range(0, len(rows.weights), step):
            run = slice(first, first + step)
            chunk, eta = fixed.chunk.take(run), rows.shifted(point.modes.effects, run)
            terms = rows.family.derivatives(eta, chunk.ranks)
            # Only the cauchit has rows of negative information.
            terms = terms._replace(pulls=terms.pulls.clip(min=0))
            gradients = chunk.predictors.gradients(coefficients, eta, chunk.cuts)
            if n_scales:
                gradients[..., -n_scales:] += (
                    finite(eta).T[..., None] * likelihood.scale_centre
                )
            stacked = gradients.reshape(eta.size, -1) @ to_coefficients
            gradients = stacked.reshape(*eta.T.shape, size)
            pulled = (terms.information() * chunk.weights[:, None, None]) @ gradients
            known += stacked.T @ pulled.reshape(stacked.shape)
            pulls[run], cross[run] = (
                terms.pulls.sum(axis=0) * chunk.weights,
                pulled.sum(axis=1),
            )
        if penalty := fixed.penalty:
            moves = to_coefficients[penalty.places]
            known += moves.T @ penalty.matrix_at(coefficients) @ moves
        columns = likelihood.columns * likelihood.precision(point.parameters)
        return cls(
            likelihood,
            columns,
            pulls,
            cross,
            known,
            likelihood.spread(point.parameters),
        )

    def variances(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The variance parameters in its own units, and their derivatives in all."""
        likelihood = self.likelihood
        ratio, n_fixed = self.spread / likelihood.spread(parameters), likelihood.n_fixed
        own = ratio * parameters[n_fixed:]
        jacobian = ratio * np.eye(len(parameters))[n_fixed:]
        jacobian[:, likelihood.n_linear : n_fixed] = -np.outer(
            own, likelihood.scale_centre
        )
        return own, jacobian

    def information(self, variances: Floats) -> tuple[Floats, Floats]:
        """On the fixed parameters, and its derivative in each variance parameter."""
        index, changes = self.likelihood.layout.index, []
        matrix, curvature = self._at(variances)
        totals = matrix.T @ self.cross
        absorbed = curvature.solve(totals)
        left = self.cross - self.pulls[:, None] * (matrix @ absorbed)
        for column, effect in self.likelihood.loadings.cells.T:
            moved = self._by_effect(self.columns[[column]], index[[effect]])
            change = (moved.T @ left).T @ absorbed
            changes.append(-change - change.T)
        return self.known - totals.T @ absorbed, np.array(changes)

    def rough_information(self, point: Point) -> Floats:
        """On the fixed and the variance parameters, for a search to start from."""
        likelihood, (column, effect) = self.likelihood, self.likelihood.loadings.cells
        effects = point.modes.effects.take(likelihood.layout.index[effect])
        moves = (self.columns[column] * effects).T
        cross = np.hstack([self.cross, -moves * self.pulls[:, None]])
        between = -cross.T @ moves
        size = len(self.known)
        found = np.block([[self.known, between[:size]], [between.T]])
        matrix, curvature = self._at(point.parameters)
        totals = matrix.T @ cross
        found -= totals.T @ curvature.solve(totals)
        # A deviation has twice the information of a slope on the predicted effects.
        floor = np.mean(self.columns**2) * np.eye(len(column))
        found[size:, size:] = 2 * found[size:, size:] + floor
        return np.asarray(found)

    def _at(self, parameters: Floats) -> tuple[Any, Curvature]:
        layout = self.likelihood.layout
        loadings = np.dot(self.likelihood.loadings.triangle(parameters).T, self.columns)
        curvature = curvature_of(layout, loadings, self.pulls)
        if curvature is None:
            raise np.linalg.LinAlgError("not positive definite")
        return self._by_effect(loadings, layout.index), curvature

    def _by_effect(self, values: Floats, index: Ints) -> Any:
        """A sparse matrix of the rows by all the effects."""
        pattern = self.likelihood.layout.pattern
        starts = np.arange(0, index.size + 1, len(index))
        shape = index.shape[1], pattern.n_first + pattern.n_rest
        return sparse.csr_array((values.T.ravel(), index.T.ravel(), starts), shape)
