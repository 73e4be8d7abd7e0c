"""Maximising the marginal likelihood, from the fit without random effects."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ordstat.errors import DataError, option
from ordstat.models.likelihood.mixed.few_groups import WorkingModel
from ordstat.models.likelihood.mixed.likelihood import MarginalLikelihood, MarginalPoint
from ordstat.models.likelihood.mixed.search import (
    Climb,
    Feasible,
    check_points,
    climbed,
    disagreement,
    nodes_to_try,
)
from ordstat.models.likelihood.mixed.solution import MixedSolution, error_size
from ordstat.models.likelihood.parameterisation import Parameterisation
from ordstat.models.likelihood.smoothness import (
    MOST_ROUNDS,
    Bends,
    Quadratic,
    quadratic_at,
)
from ordstat.models.likelihood.solve import Solution
from ordstat.models.numerics.newton import DenseInformation, damped_inverse, first_point
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats

_ROUGHLY, _CLOSELY, _EXACTLY = 0.1, 1e-4, 1e-7  # standard errors
_IN_TURN_WITHIN = 2e-6  # standard errors
_ENOUGH_IN_TURN = 0.03  # standard errors; Laplace's part errs by as much
_FIRST_SHARE = 0.32  # of the latent error's variance
_ZERO_BELOW = 1e-3  # latent spreads
_MOST_PUSHES = 10


def _set_up(
    parameterisation: Parameterisation, rows: Rows, flat: Floats | None
) -> tuple[MarginalLikelihood, Feasible]:
    """Build the marginal likelihood, and the region in which to search it.

    `flat` has a column for each direction in which the reported values have no bound.
    """
    directions: Floats = np.zeros((0, parameterisation.free.size))
    if flat is not None:
        directions = parameterisation.parameters(flat).T
        directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(min=1e-300)
    likelihood = MarginalLikelihood.of(parameterisation, rows)
    return likelihood, Feasible.of(likelihood.fixed, directions)


def solve_mixed(
    parameterisation: Parameterisation,
    rows: Rows,
    fixed_only: Solution,
) -> MixedSolution:
    """Maximise the marginal likelihood, from the fit without random effects."""
    quadrature = parameterisation.model.quadrature
    max_iter = parameterisation.model.max_iter
    bends = parameterisation.bends
    if bends and fixed_only.smoothing:
        bends = bends._replace(strengths=fixed_only.smoothing.strengths)
        parameterisation = replace(parameterisation, bends=bends)
    likelihood, feasible = _set_up(parameterisation, rows, fixed_only.covariance.flat)
    first, *further = nodes_to_try(quadrature, likelihood.layout, rows.design)
    check_points(first, likelihood.layout, likelihood.n_predictors)
    likelihood = replace(likelihood, nodes=first)
    start = _start(
        likelihood, parameterisation.parameters(fixed_only.coefficients.values)
    )
    point = first_point(likelihood.at(start, is_rough=True))
    state = _state_at(likelihood, point, feasible.basis())

    def climb(state: Climb, within: float) -> Climb:
        evaluate = feasible.evaluate(likelihood)
        if not feasible.touches(state.point.parameters):
            state = climbed(evaluate, state, within, max_iter)
        if feasible.touches(state.point.parameters):
            free = _state_at(likelihood, state.point, feasible.basis())
            edge = feasible.along_the_edge(likelihood, free)
            held = _state_at(likelihood, edge, feasible.basis(edge.parameters))
            state = climbed(evaluate, held, within, max_iter)
        return state

    def ascend(state: Climb, within: float) -> Climb:
        for _ in range(_MOST_PUSHES):
            state = climb(state, within)
            if (further := feasible.further_out(likelihood, state.point)) is None:
                break
            state = replace(state, point=further)
        return state

    move, is_settled, is_in_turn = 0.0, False, likelihood.is_in_turn
    for nodes in further:
        state = ascend(state, _ROUGHLY)
        check_points(nodes, likelihood.layout, likelihood.n_predictors)
        finer = replace(likelihood, nodes=nodes)
        if (finer_point := finer.at(state.point.parameters, state.point)) is None:
            raise DataError(
                f"The likelihood cannot be computed with {nodes} nodes, as the "
                "estimates run off to infinity. Use fewer terms, or "
                + option("quadrature", 1)
                + "."
            )
        if quadrature is None:
            move, is_settled = disagreement(state, finer_point)
            if is_settled or (is_in_turn and move < _ENOUGH_IN_TURN):
                break
        likelihood = finer
        state = replace(state, point=finer_point)
    for round_ in range(MOST_ROUNDS if bends else 0):
        assert bends
        state = ascend(state, _CLOSELY)
        quadratic = _in_bends(likelihood, state.point, feasible, bends)
        strengths, has_moved = quadratic.next_strengths(round_)
        bends = bends._replace(strengths=strengths)
        likelihood = replace(likelihood, fixed=bends.applied(likelihood.fixed))
        point = first_point(likelihood.at(state.point.parameters, state.point))
        state = _state_at(likelihood, point, feasible.basis(point.parameters))
        if not has_moved:
            break
    within = _IN_TURN_WITHIN if likelihood.is_in_turn else _EXACTLY
    state = _on_boundary(likelihood, ascend(state, within))
    to_values = parameterisation.to_values
    return MixedSolution(
        likelihood, feasible, to_values, state, bends, is_settled, move
    )


def _in_bends(
    likelihood: MarginalLikelihood,
    top: MarginalPoint,
    feasible: Feasible,
    bends: Bends,
) -> Quadratic:
    """Expand about a maximum, with the variances held as they are."""
    basis, penalty = feasible.basis(top.parameters), likelihood.fixed.penalty
    assert penalty
    working = WorkingModel.at(likelihood, top, basis)
    information = DenseInformation(working.information(top.parameters)[0])
    inverse, moves = first_point(damped_inverse(information)[0]), basis[bends.places]
    coefficients = likelihood.coefficients(top.parameters)
    return quadratic_at(bends, penalty, coefficients, moves @ inverse(moves.T))


def mixed_solution_for(
    parameterisation: Parameterisation,
    rows: Rows,
    values: Floats,
    flat: Floats | None,
    variances: Floats,
    nodes: int,
) -> MixedSolution:
    """Return what the likelihood says at known values and flat directions.

    Nothing is searched for.
    """
    likelihood, feasible = _set_up(parameterisation, rows, flat)
    likelihood = replace(likelihood, nodes=nodes)
    parameters = np.append(parameterisation.parameters(values), variances)
    point = first_point(likelihood.at(parameters))
    state = _state_at(likelihood, point, feasible.basis(parameters))
    bends, to_values = parameterisation.bends, parameterisation.to_values
    return MixedSolution(likelihood, feasible, to_values, state, bends)


def _start(likelihood: MarginalLikelihood, fixed_only: Floats) -> Floats:
    """Return a start whose deviations are not zero, since zero is always stationary."""
    loadings = likelihood.loadings
    # A training part may have no rows that show an effect, whose deviation then stays zero.
    is_shown = (abs(likelihood.columns).max(axis=1) > 1e-6)[loadings.cells[0]]
    share = _FIRST_SHARE / loadings.is_diagonal.sum()
    deviation = np.sqrt(share) * error_size(likelihood, fixed_only)
    start = np.append(
        fixed_only, np.where(loadings.is_diagonal & is_shown, deviation, 0)
    )
    # Effects within a group are larger than those that average over groups.
    start[: likelihood.n_linear] *= np.sqrt(1 + _FIRST_SHARE)
    return start


def _state_at(
    likelihood: MarginalLikelihood, point: MarginalPoint, basis: Floats
) -> Climb:
    information = WorkingModel.at(likelihood, point, basis).rough_information(point)
    sizes = np.sqrt(abs(information.diagonal())).clip(min=1e-150)
    curvatures, axes = np.linalg.eigh(information / np.outer(sizes, sizes))
    root = axes / np.sqrt(abs(curvatures).clip(min=1e-12)) / sizes[:, None]
    variances = np.eye(len(information) - basis.shape[1])
    centred = linalg.block_diag(basis, variances) @ root
    return Climb(point, likelihood.from_centred(point.parameters) @ centred)


def _on_boundary(likelihood: MarginalLikelihood, state: Climb) -> Climb:
    """Set to zero the variance parameters that differ from it only by the search's error."""
    parameters = state.point.parameters
    is_small = abs(parameters) < _ZERO_BELOW * likelihood.spread(parameters)
    is_small[: likelihood.n_fixed] = False
    if not is_small.any():
        return state
    point = likelihood.at(np.where(is_small, 0, parameters), state.point)
    least = state.point.value - 1e-9 - 1e-13 * abs(state.point.value)
    return replace(state, point=point) if point and point.value > least else state
