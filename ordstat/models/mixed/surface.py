"""The marginal likelihood as a surface for Newton's method, which profiles of slopes need."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ordstat.arrays import Floats
from ordstat.models.mixed.likelihood import Point
from ordstat.models.mixed.search import information_along
from ordstat.models.mixed.solution import MixedSolution
from ordstat.models.numerics.newton import DenseInformation, Position, Solver

_NEAR = 0.1  # standard errors


@dataclass(frozen=True)
class MarginalSurface:
    """Its parameters are coordinates along the orthonormal columns of `basis`."""

    solution: MixedSolution
    basis: Floats
    _latest: list["_Differenced"] = field(default_factory=list)

    @property
    def weights(self) -> Floats:
        return self.solution.likelihood.weights

    def at(self, parameters: Floats) -> Position | None:
        solution = self.solution
        evaluate = solution.feasible.evaluate(solution.likelihood)
        if (point := evaluate(self.basis @ parameters, solution.point)) is None:
            return None
        return Position(
            parameters, point.value, point.gradient @ self.basis, self._near(point)
        )

    def _near(self, point: Point) -> "_Differenced":
        """A Hessian costs dozens of gradients, so one serves until the search has moved on."""
        for known in self._latest:
            move = self.basis.T @ (point.parameters - known.point.parameters)
            if abs(move @ known.dense() @ move) < _NEAR**2:
                return known
        self._latest[:] = [_Differenced(self, point)]
        return self._latest[0]


@dataclass(frozen=True)
class _Differenced:
    surface: MarginalSurface
    point: Point

    @cached_property
    def _information(self) -> DenseInformation:
        solution, basis = self.surface.solution, self.surface.basis
        errors = np.linalg.norm(basis.T @ solution.root, axis=1).clip(1e-6, 1)
        found = information_along(solution.likelihood.at, self.point, basis * errors)
        return DenseInformation(found / np.outer(errors, errors))

    def dense(self) -> Floats:
        return self._information.dense()

    def inverse(self, damping: float = 0.0) -> Solver | None:
        return self._information.inverse(damping)
