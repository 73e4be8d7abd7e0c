"""The linear mixed model that matches the likelihood near the estimates.

It shows cheaply how the information on the fixed part depends on the variances.
Its scale columns are centred, so that nothing depends on where their zero lies.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ordstat.arrays import Floats, Ints
from ordstat.models.mixed.curvature import Curvature, curvature_of
from ordstat.models.mixed.likelihood import MarginalLikelihood, Point

_ROWS_A_CHUNK = 2**14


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
        rows = likelihood.latent_rows(point.parameters)
        terms, weights = rows.terms(point.modes.effects), rows.weights
        bounds = np.array(rows.bounds(point.modes.effects))
        finite = np.where(likelihood.infinities == 0, bounds, 0)
        precision = likelihood.precision(point.parameters) * np.ones(len(weights))
        # Only the cauchit has rows of negative information.
        pulls = np.array([terms.pull_lower, terms.pull_upper]).clip(min=0) * weights
        apart = -terms.d_lower * terms.d_upper * weights
        cross = np.empty((len(weights), basis.shape[1]))
        known = np.zeros((basis.shape[1], basis.shape[1]))
        for first in range(0, len(weights), _ROWS_A_CHUNK):
            run = slice(first, first + _ROWS_A_CHUNK)
            linear = likelihood.bounds[:, :, run] * precision[run]
            centred = likelihood.scale[:, run] - likelihood.scale_centre[:, None]
            scales = -finite[:, None, run] * centred
            lower, upper = basis.T @ np.concatenate([linear, scales], axis=1)
            pulled_lower, pulled_upper = lower * pulls[0, run], upper * pulls[1, run]
            cross[run] = (pulled_lower + pulled_upper).T
            known += pulled_lower @ lower.T + pulled_upper @ upper.T
            known += ((upper - lower) * apart[run]) @ (upper - lower).T
        columns = likelihood.columns * precision
        spread = likelihood.spread(point.parameters)
        return cls(likelihood, columns, pulls.sum(axis=0), cross, known, spread)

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
