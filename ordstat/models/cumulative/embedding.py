"""Finding one cumulative link model inside another, where their columns do not show it.

A model is known by each row's bounds: the arguments of ``F`` at the cut points. One
model is nested in another if the other can give the same bounds. Scale effects make
the bounds curved in the parameters, so this is settled numerically.
"""

from typing import Any

import numpy as np
from scipy import linalg

from ordstat.arrays import Floats
from ordstat.models.cumulative.general_objective import GeneralObjective
from ordstat.models.cumulative.general_solution import GeneralSetting
from ordstat.models.numerics.maximum import parameters_for
from ordstat.models.numerics.spans import Restriction

_MOST_STEPS = 40
_ROUNDING = 1e-8


def embedding(
    inner: GeneralSetting, outer: GeneralSetting, estimates: Floats
) -> Restriction | None:
    """The inner model as a hypothesis in the outer, near the inner one's `estimates`.

    It is None if the outer model cannot express the inner.
    """

    def is_held(parameters: Floats) -> bool:
        return _matched(outer.objective, inner.objective, parameters)[2]

    is_nested = is_held(_arbitrary(inner.objective))
    # Without a scale the search is exact. With one, it may have missed the match.
    no_effects = _arbitrary(inner.objective, has_effects=False)
    if not (is_nested or (outer.shape.scale and is_held(no_effects))):
        return None
    target = parameters_for(estimates, inner.to_user)
    match, rows, is_matched = _matched(outer.objective, inner.objective, target)
    is_certain = is_nested and (is_matched or not outer.shape.scale)
    from_user = parameters_for(np.eye(len(outer.to_user)), outer.to_user)
    return Restriction(rows @ from_user, rows @ match, is_certain)


def n_distinct(objective: GeneralObjective) -> int:
    """How many parameters data could tell apart. A scale effect may repeat the others."""
    point = _arbitrary(objective)
    gradients = _triangle(objective, point, objective, point)[:, : len(point)]
    return int(_span(gradients).shape[1])


def _arbitrary(objective: GeneralObjective, *, has_effects: bool = True) -> Floats:
    """Parameters with no pattern, so that what holds for them holds for all."""
    start = objective.start()
    noise = np.random.default_rng(0).uniform(0.1, 0.3, len(start))
    moves_cuts = objective.expansion[objective.shape.places[1]].any(axis=0)
    return start + noise * (moves_cuts | has_effects)


def _matched(
    outer: GeneralObjective, inner: GeneralObjective, target: Floats
) -> tuple[Floats, Floats, bool]:
    """The outer parameters whose bounds are nearest the target's, by Gauss-Newton steps.

    Also returns the outer model's directions that the inner lacks there, and whether
    it matches both the inner model's bounds and every way in which they can move.
    """
    match = _arbitrary(outer, has_effects=False)
    size, n_scales = len(match), len(outer.shape.places[3])
    for _ in range(_MOST_STEPS):
        own, other, gap = np.split(
            _triangle(outer, match, inner, target), [size, -1], 1
        )
        step = np.linalg.lstsq(own, gap[:, 0], rcond=1e-10)[0]
        if np.linalg.norm(own @ step) < _ROUNDING / 100 * np.linalg.norm(own):
            break
        match = match + step / abs(step[size - n_scales :]).max(initial=1)
    basis, inside = _span(own), _span(other)
    shared = basis.T @ inside
    is_held = (
        np.linalg.norm(gap) < _ROUNDING * np.linalg.norm(own)
        and np.linalg.norm(inside - basis @ shared) < 100 * _ROUNDING
    )
    beyond = np.linalg.svd(shared)[0][:, inside.shape[1] :]
    return match, beyond.T @ basis.T @ own, bool(is_held)


def _triangle(
    outer: GeneralObjective, match: Floats, inner: GeneralObjective, target: Floats
) -> Floats:
    """R from the QR of both models' gradients of the bounds, and the gap between those."""
    width = len(match) + len(target) + 1
    triangle: Any = np.empty((0, width))
    own, other = outer.coefficients(match), inner.coefficients(target)
    chunks = zip(outer.design.chunks(width), inner.design.chunks(width), strict=True)
    for (_, outer_rows), (_, inner_rows) in chunks:
        for cut in range(len(own.cuts)):
            cuts = np.full(len(outer_rows), cut)
            bounds, gradient = own.bound(outer_rows, cuts)
            wanted, inner_gradient = other.bound(inner_rows, cuts)
            block = np.column_stack(
                [
                    gradient @ outer.expansion,
                    inner_gradient @ inner.expansion,
                    wanted - bounds,
                ]
            )
            triangle = np.linalg.qr(np.vstack([triangle, block]), mode="r")
    return np.asarray(triangle)


def _span(columns: Floats) -> Floats:
    lengths = np.linalg.norm(columns, axis=0).clip(min=1e-300)
    return np.asarray(linalg.orth(columns / lengths, rcond=_ROUNDING))
