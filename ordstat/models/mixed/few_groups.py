"""What tests and intervals need when the variances rest on few groups.

Maximum likelihood underestimates a variance, because it ignores what the fixed part
uses up. Cox and Reid's (1987) adjustment allows for that, as REML does in a linear model.
"""

from dataclasses import dataclass, replace

import numpy as np

from ordstat.arrays import Floats
from ordstat.models.mixed.likelihood import Point
from ordstat.models.mixed.search import Climb, Evaluate, climbed, information_along
from ordstat.models.mixed.solution import MixedSolution, inverse_root_of
from ordstat.models.mixed.working import WorkingModel

_WITHIN = 1e-3  # standard errors
_SAME_CURVATURE_WITHIN = 0.2
_MOST_STEPS = 100
_OFF_ZERO = 0.1  # latent spreads


@dataclass(frozen=True)
class Adjusted:
    """The maximum of the adjusted likelihood."""

    solution: MixedSolution
    working: WorkingModel
    basis: Floats
    point: Point
    root: Floats
    """Of the inverse information there."""

    @classmethod
    def of(cls, solution: MixedSolution) -> "Adjusted":
        top = solution.point
        basis = solution.feasible.basis(top.parameters)
        working = WorkingModel.at(solution.likelihood, top, basis)
        found = cls(solution, working, basis, top, solution.root)
        start = found.off_zero(top.parameters)
        point = (
            found._adjusted(top) if start is top.parameters else found.at(start, top)
        )
        if point is None:
            return found
        state = climbed(found.at, Climb(point, solution.root), _WITHIN, _MOST_STEPS)
        step = state.point.parameters - top.parameters
        move = np.linalg.lstsq(solution.root, step, rcond=None)[0]
        if start is top.parameters and np.linalg.norm(move) < _SAME_CURVATURE_WITHIN:
            return replace(found, point=state.point)
        information = information_along(found.at, state.point, state.root)
        return replace(
            found, point=state.point, root=state.root @ inverse_root_of(information)
        )

    def off_zero(self, parameters: Floats) -> Floats:
        """The parameters themselves, or a copy that is not stationary for being singular."""
        likelihood = self.solution.likelihood
        least = _OFF_ZERO * likelihood.spread(parameters)
        diagonal = likelihood.n_fixed + np.flatnonzero(likelihood.loadings.is_diagonal)
        if not len(zeros := diagonal[abs(parameters[diagonal]) < least / 10]):
            return parameters
        moved = parameters.copy()
        moved[zeros] = least
        return moved

    @property
    def at(self) -> Evaluate:
        evaluate = self.solution.likelihood.at
        return lambda parameters, near: self._adjusted(evaluate(parameters, near))

    def _adjusted(self, point: Point | None) -> Point | None:
        if point is None:
            return None
        variances, jacobian = self.working.variances(point.parameters)
        try:
            information, changes = self.working.information(variances)
            factor = np.linalg.cholesky(information)
        except np.linalg.LinAlgError:
            return None
        traces = (changes * np.linalg.inv(information)).sum(axis=(1, 2))
        gradient = point.gradient - traces @ jacobian / 2
        value = point.value - float(np.log(factor.diagonal()).sum())
        return replace(point, value=value, gradient=gradient)

    def inflation_and_changes(self) -> tuple[Floats, Floats]:
        """The covariance for tests, and its change along each independent error of the variances.

        Both are in coordinates in which the maximum-likelihood covariance is the identity.
        """
        solution, working, top = (
            self.solution,
            self.working,
            self.solution.point.parameters,
        )
        # Only the fixed part's covariance at given variances is affected.
        moves = solution.likelihood.from_centred(top)[:, : len(self.basis)] @ self.basis
        sizes = np.linalg.norm(solution.root, axis=1, keepdims=True).clip(min=1e-150)
        whitened = np.linalg.lstsq(solution.root / sizes, moves / sizes, rcond=None)[0]
        variances, jacobian = working.variances(self.point.parameters)
        before = working.information(working.variances(top)[0])[0]
        after, slopes = working.information(variances)
        pulled = np.linalg.solve(after, whitened.T)
        growth = whitened @ (pulled - np.linalg.solve(before, whitened.T))
        amounts, axes = np.linalg.eigh((growth + growth.T) / 2)
        inflation = (axes * (1 + amounts.clip(min=0))) @ axes.T
        errors = np.linalg.qr((jacobian @ self.root).T, mode="r")
        return inflation, -np.tensordot(errors, pulled.T @ slopes @ pulled, axes=1)
