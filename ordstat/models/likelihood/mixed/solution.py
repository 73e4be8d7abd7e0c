"""The maximum of the marginal likelihood, and what its curvature says."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ordstat.models.likelihood.mixed.likelihood import MarginalLikelihood, MarginalPoint
from ordstat.models.likelihood.mixed.search import (
    Climb,
    Feasible,
    information_along,
    neighbours,
)
from ordstat.models.likelihood.smoothness import Bends
from ordstat.models.numerics.links import LINKS
from ordstat.models.numerics.newton import DenseInformation, Position, Solver
from ordstat.models.parametric import Smoothing
from ordstat.system.arrays import Floats

_CONVERGED = 1e-3  # standard errors
_LARGE_ABOVE, _VAST_ABOVE = 3, 10  # deviations of the latent error
_LOPSIDED_ABOVE = 0.02
_FLAT_BELOW = 1e-6

_NEAR = 0.1  # standard errors


@dataclass(frozen=True)
class MixedSolution:
    likelihood: MarginalLikelihood
    feasible: Feasible
    to_user: Floats
    """The map from the likelihood's fixed parameters to the reported values."""
    top: Climb
    bends: Bends | None
    is_settled: bool = False
    """Whether more nodes were tried, and changed nothing that matters."""
    last_move: float = 0.0
    """How many standard errors the estimates moved as the last nodes were added."""

    @property
    def point(self) -> MarginalPoint:
        return self.top.point

    @property
    def lost(self) -> float:
        """What any penalty takes from the log-likelihood."""
        penalty = self.likelihood.fixed.penalty
        coefficients = self.likelihood.coefficients(self.point.parameters)
        return penalty.at(coefficients)[0] if penalty else 0.0

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood, without any penalty."""
        return self.point.value + self.lost

    @property
    def shrinkage(self) -> Floats:
        """As `TotalPenalty.shrinkage` gives it, along the columns of `root`."""
        likelihood = self.likelihood
        if not (penalty := likelihood.fixed.penalty):
            return np.empty((0, 0))
        root = likelihood.coefficients(self.root)[penalty.places]
        return penalty.shrinkage(likelihood.coefficients(self.point.parameters), root)

    @property
    def n_used_up(self) -> float:
        """The number of parameters that any penalty takes away."""
        return float((self.shrinkage**2).sum())

    @property
    def smoothing(self) -> Smoothing | None:
        return self.bends and self.bends.smoothing(self.shrinkage, self.lost)

    @property
    def smoothing_root(self) -> Floats | None:
        if self.bends is None:
            return None
        root = self.to_user @ self.root[: self.likelihood.n_fixed]
        return self.bends.bias_root(root, self.shrinkage)

    @property
    def has_converged(self) -> bool:
        return self.top.distance < _CONVERGED and not self.has_run_off

    @cached_property
    def has_run_off(self) -> bool:
        """Whether the latent error has all but vanished. Any maximum is then the nodes' doing."""
        likelihood, parameters = self.likelihood, self.point.parameters
        largest = abs(parameters[likelihood.n_fixed :]).max()
        size = largest / error_size(likelihood, parameters)
        if not _LARGE_ABOVE < size < _VAST_ABOVE:
            return bool(size >= _VAST_ABOVE)
        rows = likelihood.latent_rows(parameters)
        chunk = likelihood.fixed.chunk
        around = np.array([chunk.ranks.low - 1, chunk.ranks.high])
        bounds = chunk.predictors.at(likelihood.coefficients(parameters), around)
        lower, upper = replace(rows, eta=bounds).shifted(self.point.modes.effects)
        starts = likelihood.layout.starts
        highest_lower = np.maximum.reduceat(lower, starts)
        lowest_upper = np.minimum.reduceat(upper, starts)
        # Some shift of each group would put every one of its rows in the right rank.
        return bool((highest_lower < lowest_upper).all())

    @cached_property
    def _differences(self) -> tuple[Floats, Floats]:
        """Along the search's axes, the information and the change in each group's effects."""
        information, changes = [], []
        for below, above, gap in neighbours(
            self.likelihood.at, self.point, self.top.root
        ):
            information.append((below.gradient - above.gradient) / gap @ self.top.root)
            changes.append((self.effects(above) - self.effects(below)) / gap)
        return np.array(information), np.array(changes)

    def effects(self, point: MarginalPoint) -> Floats:
        """Return the expected effects in the user's units, each in its place."""
        root = self.likelihood.loadings.root(point.parameters)
        effects = point.means.copy()
        start = 0
        for places in self.likelihood.layout.places:
            present, span = places[:, places[0] >= 0], slice(start, start + len(places))
            effects[present] = root[span, span] @ point.means[present]
            start = span.stop
        return effects

    @property
    def is_maximum(self) -> bool:
        """Whether the surface curves downwards here, as far as differences can show.

        A lopsided information shows that rounding has swamped them.
        """
        information = self._differences[0]
        asymmetry = np.linalg.norm(information - information.T)
        is_exact = asymmetry < _LOPSIDED_ABOVE * np.linalg.norm(information)
        return bool(
            is_exact
            and np.linalg.eigvalsh(information + information.T)[0] > -_CONVERGED
        )

    @cached_property
    def root(self) -> Floats:
        """A root of the covariance of all the likelihood's parameters."""
        return self.top.root @ inverse_root_of(self._differences[0])

    @property
    def sensitivities(self) -> Floats:
        """How the expected effects change along each column of `root`."""
        information, changes = self._differences
        return changes.T @ inverse_root_of(information)


def inverse_root_of(information: Floats) -> Floats:
    """Return a root of the inverse of a matrix near the identity.

    Flat directions are left out, since they only turn a singular triangle.
    """
    sizes, axes = np.linalg.eigh((information + information.T) / 2)
    return np.asarray(
        axes[:, sizes > _FLAT_BELOW] / np.sqrt(sizes[sizes > _FLAT_BELOW])
    )


def error_size(likelihood: MarginalLikelihood, parameters: Floats) -> float:
    """Return the deviation of a typical row's latent error. The cauchit's counts as 2."""
    return float(
        min(np.sqrt(LINKS[likelihood.family.link].variance), 2)
        * likelihood.spread(parameters)
    )


@dataclass(frozen=True)
class MarginalSurface:
    """The marginal likelihood, as a surface for Newton's method to climb.

    Its parameters are coordinates along the orthonormal columns of `basis`.
    """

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

    def _near(self, point: MarginalPoint) -> "_Differenced":
        """Return the information near a point. It costs dozens of gradients, so it is reused."""
        for known in self._latest:
            move = self.basis.T @ (point.parameters - known.point.parameters)
            if abs(move @ known.dense() @ move) < _NEAR**2:
                return known
        self._latest[:] = [_Differenced(self, point)]
        return self._latest[0]


@dataclass(frozen=True)
class _Differenced:
    surface: MarginalSurface
    point: MarginalPoint

    @cached_property
    def _information(self) -> DenseInformation:
        solution, basis = self.surface.solution, self.surface.basis
        errors = np.linalg.norm(basis.T @ solution.root, axis=1).clip(1e-6, 1)
        information = information_along(
            solution.likelihood.at, self.point, basis * errors
        )
        return DenseInformation(information / np.outer(errors, errors))

    def dense(self) -> Floats:
        return self._information.dense()

    def inverse(self, damping: float = 0.0) -> Solver | None:
        return self._information.inverse(damping)
