"""Finding one model inside another of its family, however each is coded.

Mostly their columns show it. Otherwise a model is known by its rows' linear predictors, and
is nested in another if that can give the same. Scale effects make the predictors curved in
the parameters, so this is settled numerically.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from ordstat.formula.aliasing import stand_ins
from ordstat.formula.nesting import (
    DEPENDENT_BELOW,
    Restriction,
    have_same_offsets,
    not_nested,
    outside,
)
from ordstat.models.likelihood.blocks import threshold_basis
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.objective import Objective
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.likelihood.parameterisation import Parameterisation
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints

_PARTS = "location", "nominal", "scale"
_MOST_STEPS = 40
_ROUNDING = 1e-8
_CELLS_A_RUN = 2**20


class FitWithRows(NamedTuple):
    model: LikelihoodModel
    coefficients: Coefficients
    rows: Rows


def restriction_in(larger: FitWithRows, smaller: FitWithRows) -> Restriction:
    """Return the hypothesis under which the larger model is the smaller."""
    blocks = larger.coefficients.blocks, smaller.coefficients.blocks
    reason = "their offsets differ"
    if have_same_offsets(larger.rows.design, smaller.rows.design):
        reason = "each has a term that the other lacks"
        has_shapes = any(each.is_constrained for each in blocks)
        if not has_shapes and (rows := _by_columns(larger, smaller)) is not None:
            return Restriction(rows, np.zeros(len(rows)))
        if not (has_shapes or any(each.has("scale") for each in blocks)):
            raise not_nested(reason)
    if (inside := _by_predictors(larger, smaller)) is None:
        raise not_nested(reason)
    return inside


def _by_columns(larger: FitWithRows, smaller: FitWithRows) -> Floats | None:
    """Return independent combinations of the values that are zero just in `smaller`."""
    designs = larger.rows.design, smaller.rows.design
    both = stand_ins(*(design.part(part) for design in designs for part in _PARTS))
    slopes, shifts, scales = _kept_columns(larger, both[:3])
    inner_slopes, inner_shifts, inner_scales = _kept_columns(smaller, both[3:])
    blocks = larger.coefficients.blocks
    at_slopes, at_shifts, at_scales = map(blocks.places, _PARTS)
    at_cuts = blocks.places("threshold")
    restrictions = []

    def restrict(places: Ints, combinations: Floats) -> None:
        restrictions.append(np.zeros((len(combinations), blocks.size)))
        restrictions[-1][:, places] = combinations

    # A row moves all of its thresholds together, moves them apart, and scales them.
    together = outside(
        np.hstack([-slopes, shifts]), np.hstack([inner_slopes, inner_shifts])
    )
    if together is None:
        return None
    of_slopes, of_shifts = np.split(together, [len(at_slopes)], axis=1)
    mean = np.full(len(at_cuts), 1 / len(at_cuts))
    joined = np.hstack([of_slopes, np.kron(of_shifts, mean)])
    restrict(np.concatenate([at_slopes, at_shifts]), joined)
    if (
        shifts.size
        or inner_shifts.size
        or larger.model.thresholds != smaller.model.thresholds
    ):
        apart, inner_apart = _spacings(larger), _spacings(smaller)
        further, untied = outside(shifts, inner_shifts), outside(apart, inner_apart)
        if further is None or untied is None:
            return None
        restrict(at_shifts, np.kron(further, inner_apart.T))
        each = np.kron(np.eye(1 + shifts.shape[1]), untied @ apart.T)
        restrict(np.concatenate([at_cuts, at_shifts]), each)
    if (spreads := outside(scales, inner_scales)) is None:
        return None
    restrict(at_scales, spreads)
    return np.vstack(restrictions)


def _kept_columns(fit: FitWithRows, matrices: list[Floats]) -> list[Floats]:
    kept = map(fit.coefficients.blocks.kept, _PARTS)
    return [
        m[:, np.flatnonzero(flags)] for m, flags in zip(matrices, kept, strict=True)
    ]


def _spacings(fit: FitWithRows) -> Floats:
    """Return an orthonormal basis of the ways in which the thresholds may move apart."""
    basis = threshold_basis(fit.model.thresholds, fit.coefficients.blocks.n_cuts)
    return np.asarray(linalg.orth(basis - basis.mean(axis=0), rcond=DEPENDENT_BELOW))


def _by_predictors(larger: FitWithRows, smaller: FitWithRows) -> Restriction | None:
    """Find the smaller model near its estimates, unless the larger cannot express it."""
    parameterisation, outer = _in_row_order(larger)
    inner_parameterisation, inner = _in_row_order(smaller)
    is_nested = _matched(outer, inner, _arbitrary(inner))[2]
    # Without a scale the search is exact. With one, it may have missed the match.
    no_effects = _arbitrary(inner, has_effects=False)
    if not (is_nested or (outer.n_scales and _matched(outer, inner, no_effects)[2])):
        return None
    target = inner_parameterisation.parameters(smaller.coefficients.values)
    match, rows, is_matched = _matched(outer, inner, target)
    is_certain = is_nested and (is_matched or not outer.n_scales)
    from_values = parameterisation.parameters(np.eye(parameterisation.blocks.size))
    return Restriction(rows @ from_values, rows @ match, is_certain)


def _in_row_order(fit: FitWithRows) -> tuple[Parameterisation, Objective]:
    parameterisation = Parameterisation.of(fit.rows, fit.model)
    return parameterisation, parameterisation.objective_in(
        fit.rows, np.arange(fit.rows.n_rows)
    )


def n_distinct(objective: Objective) -> int:
    """Count how many parameters data could tell apart. A scale effect may repeat the others."""
    point = _arbitrary(objective)
    gradients = _triangle(objective, point, objective, point)[:, : len(point)]
    return int(_span(gradients).shape[1])


def _arbitrary(objective: Objective, *, has_effects: bool = True) -> Floats:
    """Return parameters with no pattern, so that what holds for them holds for all."""
    start = objective.start()
    noise = np.random.default_rng(0).uniform(0.1, 0.3, len(start))
    moves_cuts = objective.chunk.predictors.split(objective.expansion)[1][0].any(axis=0)
    return np.asarray(start + noise * (moves_cuts | has_effects))


def _matched(
    outer: Objective, inner: Objective, target: Floats
) -> tuple[Floats, Floats, bool]:
    """Return the outer parameters whose predictors are nearest the target's, by Gauss-Newton steps.

    Also returns the outer model's directions that the inner lacks there, and whether
    it matches both the inner model's predictors and every way in which they can move.
    """
    match = _arbitrary(outer, has_effects=False)
    size = len(match)
    n_scales = outer.n_scales
    for _ in range(_MOST_STEPS):
        of_outer, of_inner, gap = np.split(
            _triangle(outer, match, inner, target), [size, -1], 1
        )
        step = np.linalg.lstsq(of_outer, gap[:, 0], rcond=1e-10)[0]
        if np.linalg.norm(of_outer @ step) < _ROUNDING / 100 * np.linalg.norm(of_outer):
            break
        match = match + step / abs(step[size - n_scales :]).max(initial=1)
    basis, inside = _span(of_outer), _span(of_inner)
    shared = basis.T @ inside
    is_held = (
        np.linalg.norm(gap) < _ROUNDING * np.linalg.norm(of_outer)
        and np.linalg.norm(inside - basis @ shared) < 100 * _ROUNDING
    )
    beyond = np.linalg.svd(shared)[0][:, inside.shape[1] :]
    return match, beyond.T @ basis.T @ of_outer, bool(is_held)


def _triangle(
    outer: Objective, match: Floats, inner: Objective, target: Floats
) -> Floats:
    """Return R from the QR of both models' gradients of the predictors, and their gap."""
    width = len(match) + len(target) + 1
    triangle: Any = np.empty((0, width))
    step = max(_CELLS_A_RUN // (width * outer.chunk.predictors.n_cuts), width)
    for first in range(0, len(outer.weights), step):
        rows = slice(first, first + step)
        eta, gradients = _linearised(outer, match, rows)
        wanted, inner_gradients = _linearised(inner, target, rows)
        block = np.column_stack([gradients, inner_gradients, wanted - eta])
        triangle = np.linalg.qr(np.vstack([triangle, block]), mode="r")
    return np.asarray(triangle)


def _linearised(
    objective: Objective, parameters: Floats, rows: slice
) -> tuple[Floats, Floats]:
    """Return all the predictors of these rows in one vector, and their gradients."""
    predictors = objective.chunk.predictors.take(rows)
    coefficients = objective.coefficients(parameters)
    eta = predictors.at(coefficients)
    gradients = predictors.gradients(coefficients, eta).reshape(eta.size, -1)
    return eta.T.ravel(), gradients @ objective.expansion


def _span(columns: Floats) -> Floats:
    lengths = np.linalg.norm(columns, axis=0).clip(min=1e-300)
    return np.asarray(linalg.orth(columns / lengths, rcond=_ROUNDING))
