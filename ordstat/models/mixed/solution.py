"""Maximising the marginal likelihood, from the fit without random effects."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from ordstat.arrays import Floats
from ordstat.errors import DataError
from ordstat.frame.rows import Rows
from ordstat.models.cumulative.general_solution import GeneralSetting
from ordstat.models.mixed.feasible import Feasible
from ordstat.models.mixed.likelihood import MarginalLikelihood, Point
from ordstat.models.mixed.nodes import check_points, disagreement, nodes_to_try
from ordstat.models.mixed.search import Climb, climbed, neighbours
from ordstat.models.mixed.working import WorkingModel
from ordstat.models.numerics.maximum import parameters_for
from ordstat.models.numerics.newton import first_point

_ROUGHLY, _EXACTLY, _CONVERGED = 0.1, 1e-7, 1e-3  # in standard errors
_FIRST_DEVIATION = 0.8
_ZERO_BELOW, _VAST_ABOVE = 1e-3, 20  # latent spreads
_FLAT_BELOW = 1e-6


@dataclass(frozen=True)
class MixedSolution:
    likelihood: MarginalLikelihood
    feasible: Feasible
    to_user: Floats
    """From the likelihood's fixed parameters to the reported values."""
    top: Climb
    unsettled: float | None = None
    """If the nodes were chosen but ran out, the last move in standard errors; else zero."""

    @property
    def point(self) -> Point:
        return self.top.point

    @property
    def has_converged(self) -> bool:
        return self.top.distance < _CONVERGED and not self.has_run_off

    @property
    def has_run_off(self) -> bool:
        variances = self.point.parameters[self.likelihood.n_fixed :]
        return bool(abs(variances).max() > _VAST_ABOVE * self.spread)

    @property
    def spread(self) -> float:
        """The latent spread of a typical row."""
        return _spread(self.likelihood, self.point.parameters)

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

    def effects(self, point: Point) -> Floats:
        """The expected effects in the user's units, each in its place."""
        root, found = (
            self.likelihood.loadings.root(point.parameters),
            point.means.copy(),
        )
        start = 0
        for places in self.likelihood.layout.places:
            own, span = places[:, places[0] >= 0], slice(start, start + len(places))
            found[own], start = root[span, span] @ point.means[own], span.stop
        return found

    @property
    def is_maximum(self) -> bool:
        information = self._differences[0]
        return bool(np.linalg.eigvalsh(information + information.T)[0] > -_CONVERGED)

    @cached_property
    def root(self) -> Floats:
        """Of the covariance of all the likelihood's parameters."""
        return self.top.root @ inverse_root_of(self._differences[0])

    @property
    def sensitivities(self) -> Floats:
        """How the expected effects change along each column of `root`."""
        information, changes = self._differences
        return changes.T @ inverse_root_of(information)


def inverse_root_of(information: Floats) -> Floats:
    """For a matrix near the identity. A flat direction only turns a singular triangle."""
    sizes, axes = np.linalg.eigh((information + information.T) / 2)
    return np.asarray(
        axes[:, sizes > _FLAT_BELOW] / np.sqrt(sizes[sizes > _FLAT_BELOW])
    )


def set_up(
    setting: GeneralSetting, rows: Rows, flat: Floats | None
) -> tuple[MarginalLikelihood, Feasible]:
    """`flat` has a column for each direction in which the reported values have no bound."""
    directions: Floats = np.zeros((0, setting.to_user.shape[1]))
    if flat is not None:
        directions = parameters_for(flat, setting.to_user).T
        directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(min=1e-300)
    likelihood = MarginalLikelihood.of(setting.objective, rows)
    return likelihood, Feasible.of(setting.objective, directions)


def solve_mixed(
    setting: GeneralSetting,
    rows: Rows,
    pooled: tuple[Floats, Floats | None],
    quadrature: int | None,
    max_iter: int,
) -> MixedSolution:
    """`pooled` has the values of the fit without random effects, and their flat directions."""
    likelihood, feasible = set_up(setting, rows, pooled[1])
    first, *further = nodes_to_try(quadrature, likelihood.layout, rows.design)
    check_points(first, likelihood.layout)
    likelihood = replace(likelihood, nodes=first)
    start = _start(likelihood, parameters_for(pooled[0], setting.to_user))
    state = _state_at(likelihood, first_point(likelihood.at(start)), feasible.basis())

    def ascend(state: Climb, within: float) -> Climb:
        evaluate = feasible.evaluate(likelihood)
        if not feasible.touches(state.point.parameters):
            state = climbed(evaluate, state, within, max_iter)
        if feasible.touches(state.point.parameters):
            free = _state_at(likelihood, state.point, feasible.basis())
            edge = feasible.along_the_edge(likelihood, free)
            held = _state_at(likelihood, edge, feasible.basis(edge.parameters))
            state = climbed(evaluate, held, within, max_iter)
        return state

    unsettled = 0.0 if quadrature is None and further else None
    for nodes in further:
        state = ascend(state, _ROUGHLY)
        check_points(nodes, likelihood.layout)
        finer = replace(likelihood, nodes=nodes)
        if (point := finer.at(state.point.parameters, state.point)) is None:
            raise DataError(
                f"The likelihood cannot be computed with {nodes} nodes, as the estimates run "
                "off to infinity. Use fewer terms, or quadrature=1."
            )
        if quadrature is None:
            unsettled, is_settled = disagreement(state, point)
            if is_settled:
                unsettled = 0.0
                break
        likelihood, state = finer, replace(state, point=point)
    state = _on_boundary(likelihood, ascend(state, _EXACTLY))
    return MixedSolution(likelihood, feasible, setting.to_user, state, unsettled)


def mixed_solution_for(
    setting: GeneralSetting,
    rows: Rows,
    fitted: tuple[Floats, Floats | None],
    variances: Floats,
    nodes: int,
) -> MixedSolution:
    """What the likelihood says at known values and flat directions. Nothing is searched for."""
    likelihood, feasible = set_up(setting, rows, fitted[1])
    likelihood = replace(likelihood, nodes=nodes)
    parameters = np.append(parameters_for(fitted[0], setting.to_user), variances)
    point = first_point(likelihood.at(parameters))
    state = _state_at(likelihood, point, feasible.basis(parameters))
    return MixedSolution(likelihood, feasible, setting.to_user, state)


def _spread(likelihood: MarginalLikelihood, parameters: Floats) -> float:
    logs = np.log(likelihood.precision(parameters)) * np.ones(len(likelihood.weights))
    return float(np.exp(-np.average(logs, weights=likelihood.weights)))


def _start(likelihood: MarginalLikelihood, pooled: Floats) -> Floats:
    """Zero deviations are always stationary, so the search starts away from them."""
    is_diagonal, noise = (
        likelihood.loadings.is_diagonal,
        min(likelihood.link.variance, 4),
    )
    deviation = _FIRST_DEVIATION * np.sqrt(noise / 2 / is_diagonal.sum())
    start = np.append(pooled, is_diagonal * deviation * _spread(likelihood, pooled))
    # Effects within a group are larger than those that average over groups.
    start[: likelihood.n_linear] *= np.sqrt(1 + _FIRST_DEVIATION**2 / 2)
    return start


def _state_at(likelihood: MarginalLikelihood, point: Point, basis: Floats) -> Climb:
    information = WorkingModel.at(likelihood, point, basis).rough_information(point)
    sizes = np.sqrt(abs(information.diagonal())).clip(min=1e-150)
    curvatures, axes = np.linalg.eigh(information / np.outer(sizes, sizes))
    root = axes / np.sqrt(abs(curvatures).clip(min=1e-12)) / sizes[:, None]
    variances = np.eye(len(information) - basis.shape[1])
    return Climb(point, linalg.block_diag(basis, variances) @ root)


def _on_boundary(likelihood: MarginalLikelihood, state: Climb) -> Climb:
    """Set to zero the variance parameters that differ from it only by the search's error."""
    parameters = state.point.parameters
    is_small = abs(parameters) < _ZERO_BELOW * _spread(likelihood, parameters)
    is_small[: likelihood.n_fixed] = False
    if not is_small.any():
        return state
    point = likelihood.at(np.where(is_small, 0, parameters), state.point)
    is_as_high = point and point.value > state.point.value - 1e-9 - 1e-13 * abs(
        point.value
    )
    return replace(state, point=point) if point and is_as_high else state
