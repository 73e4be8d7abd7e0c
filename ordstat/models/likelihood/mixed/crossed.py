"""Integrating crossed groups, or three levels, in two turns.

Given the other effects, the many small groups of the first grouping are independent, and
quadrature takes each. The others have more rows each, so Laplace's method serves for them. Its
curvature has each row's information averaged over the first effects, since that at their
modes would bias the other variances. The other effects are held where the whole approximation is
highest, and so drop out of its gradient.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ordstat.models.likelihood.families import Family
from ordstat.models.likelihood.mixed.integrals import (
    Marginal,
    differentiated,
    quadrature,
)
from ordstat.models.likelihood.mixed.modes import (
    LatentRows,
    Modes,
    curvature_of,
    find_modes,
)
from ordstat.system.arrays import Floats

_FOUND_WITHIN, _ROUNDING_BELOW, _SAFE_STEP = 1e-10, 1e-6, 1e-2
_ROUGHLY, _DIFFERENCE_BELOW = 5e-4, 1e-4
_LEFT_OF_A_MOVE, _LEFT_OF_A_DIFFERENCE = 0.05, 0.005
_MOST_STEPS, _HALVINGS = 100, 10


@dataclass(frozen=True)
class HeldModes(Modes):
    """The first grouping's modes, followed by the other effects where they are held.

    Its `step` would take those nearer to the highest place.
    """

    lean: Floats
    """The slope of the effects' log density, which is zero only for the first grouping."""
    leverages: Floats
    """The derivative of Laplace's term in each row's expected pull."""
    distance: float
    """How far the step and the leverages are from having settled."""


class _Held(NamedTuple):
    marginal: Marginal
    """With what the step would change added, as the gradient is very sensitive to that."""
    modes: HeldModes
    value: float
    """The approximation without it."""


def left_to_find(modes: Modes) -> float:
    """Return how far any held effects are from their place, or 0 if that is known in full."""
    distance = modes.distance if isinstance(modes, HeldModes) else 0.0
    return distance if distance > _FOUND_WITHIN else 0.0


def integrated_in_turn(
    rows: LatentRows, family: Family, nodes: int, near: Modes | None, is_rough: bool
) -> Marginal | None:
    """Take the place of `integrated`, where quadrature cannot take all the effects."""
    if (start := _start(rows, near)) is None:
        return None
    leverages = near.leverages if isinstance(near, HeldModes) else 0 * rows.weights
    if (held := _held(rows, family, nodes, start, leverages)) is None:
        return None
    last, within = np.inf, _ROUGHLY if is_rough else _FOUND_WITHIN
    if near:  # a search that still takes long steps needs few digits
        move = min(held.modes.distance, 0.1)
        share = _LEFT_OF_A_MOVE if move > _DIFFERENCE_BELOW else _LEFT_OF_A_DIFFERENCE
        within = max(within, move * share)
    for _ in range(_MOST_STEPS):
        marginal, modes, value = held
        if modes.distance < within or last < modes.distance < _ROUNDING_BELOW:
            return marginal
        for halving in range(_HALVINGS):
            step = modes.step / 2**halving
            moved = replace(modes, effects=modes.effects + step)
            held = _held(rows, family, nodes, moved, modes.leverages)
            is_safe = abs(step).max() < _SAFE_STEP
            if held and (is_safe or held.value > value):
                break
        if held is None:
            break
        last = modes.distance
    return None


def _start(rows: LatentRows, near: Modes | None) -> Modes | None:
    """Return effects to start from: those nearby, moved as their mode would move."""
    if isinstance(near, HeldModes):
        terms = rows.terms(near.effects)
        slope = rows.slope(near.effects, terms.slopes.sum(axis=0))
        step = near.curvature.solve(slope - near.lean) + near.step
        if abs(step).max() < 1:
            return replace(near, effects=near.effects + step)
    at_modes = find_modes(rows, None)
    return at_modes[0] if at_modes else None


def _held(
    rows: LatentRows, family: Family, nodes: int, start: Modes, leverages: Floats
) -> _Held | None:
    """Integrate with the other effects as `start` has them.

    The derivatives are exact if the `leverages` are those that come out.
    """
    layout, weights = rows.layout, rows.weights
    n_inner, n_first = layout.pattern.per_group, layout.pattern.n_first
    first, others = np.split(start.effects, [n_first])
    given = replace(
        rows,
        layout=layout.integrated,
        eta=rows.shifted(np.append(0 * first, others)),
        loadings=rows.loadings[:n_inner],
    )
    if (at_modes := find_modes(given, replace(start, effects=first))) is None:
        return None
    modes, terms = at_modes
    integral = quadrature(replace(given, family=family), modes, nodes, leverages)
    inner, pulls = differentiated(given, modes, terms, integral), integral.pulls
    assert pulls is not None
    if (curvature := curvature_of(layout, rows.loadings, weights * pulls)) is None:
        return None

    # Laplace's term is the log determinant of the curvature, less the first grouping's part.
    of_first = -np.linalg.slogdet(curvature.first.T)[1].sum()
    value = inner.value - (others @ others + curvature.log_determinant - of_first) / 2
    among = curvature.among(layout.index)
    among[:n_inner, :n_inner] -= layout.by_row(curvature.first)
    d_curvature = np.einsum("abn,bn->an", among, rows.loadings) / -2
    settled = np.einsum("an,an->n", rows.loadings, d_curvature)

    effects, d_shift = np.append(modes.effects, others), inner.d_eta.sum(axis=0)
    d_loadings = 2 * weights * pulls * d_curvature
    d_loadings[:n_inner] += inner.d_loadings
    d_loadings[n_inner:] -= d_shift * effects.take(layout.index[n_inner:])
    slope = -layout.by_effect(rows.loadings * d_shift) - effects
    slope[:n_first] = 0
    step = curvature.solve(slope)
    distance = float(max(abs(step).max(), abs(settled - leverages).max()))
    if not np.isfinite(distance):
        return None
    lean = rows.slope(effects, terms.slopes.sum(axis=0))
    held = HeldModes(effects, curvature, step, lean, settled, distance)
    means = np.append(inner.means, others)

    by_row, sizes = step.take(layout.index), abs(terms.pulls).clip(min=1e-300)
    follow = weights * pulls * np.einsum("an,an->n", rows.loadings, by_row)
    d_eta = inner.d_eta + follow * sizes / sizes.sum(axis=0)
    d_loadings -= follow * means.take(layout.index) + d_shift * by_row
    top = value + slope @ step / 2
    return _Held(
        Marginal(top, d_eta, d_loadings, held, means + step, None), held, value
    )
