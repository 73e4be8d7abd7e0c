"""Searching for the highest maximum under nominal effects, scale effects or tied thresholds."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.data.weights import weighted_mean, weighted_sd
from ordstat.errors import OrdstatWarning
from ordstat.formula.design import Design
from ordstat.models.cumulative.general_objective import GeneralObjective
from ordstat.models.numerics.newton import Convergence, first_point, maximise
from ordstat.models.numerics.starts import (
    has_remote_rows,
    highest,
    reweightings,
    rival_maxima,
)

BARRIERS = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10)
TOUCHING_BELOW = 1e-4
_STEPS_A_LEG = 6
_STEPS_TO_EXPLORE = 30
_MOST_COLUMNS_EXPLORED = 4
_VANISHED_BELOW = 1e-20
_VAGUE_ABOVE = 0.07  # the standard error of a log scale, for each SD of its column

Maximum = tuple[GeneralObjective, Convergence]
"""The objective has a barrier if the thresholds needed one."""


def highest_maximum(
    objective: GeneralObjective, max_iter: int
) -> tuple[Maximum, list[OrdstatWarning]]:
    """Find the highest maximum, and warn if other estimates fit better or nearly as well."""
    design = objective.design
    if not objective.shape.scale or design.offset is not None:
        return _searched(objective, max_iter)
    # The search is made at the rows' mean, so that the scale's zero cannot affect it.
    assert design.scale is not None
    centre = weighted_mean(design.scale.matrix, objective.weights)
    scale = Design(design.scale.matrix - centre, ())
    centred = replace(objective, design=replace(design, scale=scale))
    (_, top), rivals = _searched(centred, max_iter)
    linear, logs = np.split(top.point.parameters, [-len(centre)])
    with np.errstate(all="ignore"):
        start = np.append(linear * np.exp(centre @ logs), logs)
    point = objective.at(start)
    if point is None or not np.isclose(point.value, top.point.value):
        return _searched(objective, max_iter)  # that zero is beyond a float's range
    return _climbed(objective, start, max_iter), rivals


def _searched(
    objective: GeneralObjective, max_iter: int
) -> tuple[Maximum, list[OrdstatWarning]]:
    found = [_climbed(objective, objective.start(), max_iter)]
    steps, size = min(max_iter, _STEPS_TO_EXPLORE), objective.expansion.shape[1]
    scales = np.arange(size - len(objective.shape.places[3]), size)

    def climb(starts: Iterable[Floats]) -> None:
        found.extend(_climbed(objective, s, steps) for s in starts if objective.at(s))

    floor, is_rough = found[0][1].point.value, False
    if len(scales):
        unscaled = _maximum_without(objective, scales, max_iter).point
        climb([unscaled.parameters])
        floor, is_rough = unscaled.value, _may_have_other_peaks(found)
    if is_rough or objective.shape.link == "cauchit":
        climb(_reweighted_maxima(objective, steps))
    if is_rough:
        shifts = (sign * s for s in _shifts(objective, scales) for sign in (1, -1))
        climb(unscaled.parameters + shift for shift in shifts)
        nested = _nested_maxima(objective, scales, unscaled.parameters, steps)
        finite = [each.point for each in nested if each.converged]
        climb(point.parameters for point in finite)
        floor = max([floor, *(point.value for point in finite)])
    results = [result for _, result in found]
    best = found[highest(results, floor)]
    return best, rival_maxima(results, best[1])


def _spreads(objective: GeneralObjective) -> Floats:
    assert objective.design.scale is not None
    return np.asarray(weighted_sd(objective.design.scale.matrix, objective.weights))


def _shifts(objective: GeneralObjective, scales: Ints) -> Iterator[Floats]:
    """Yield large scale effects to start from: of each column, and of two together."""
    units = np.eye(objective.expansion.shape[1])[scales] / _spreads(objective)[:, None]
    yield from units[:_MOST_COLUMNS_EXPLORED]
    if len(units) > 1:
        yield from (units[0] + units[1], units[0] - units[1])


def _may_have_other_peaks(first_two: list[Maximum]) -> bool:
    """Tell whether the first two searches leave room for a higher maximum elsewhere.

    With three ranks or more, the spread shows in the ranks' shares. With two, it shows only
    in the shape of a curve, and is much less well determined.
    """
    (objective, top), (_, other) = first_two[0], first_two[-1]
    inverse = top.point.information.inverse()
    agree = np.isclose(top.point.value, other.point.value, rtol=1e-8)
    if not (top.converged and agree) or inverse is None:
        return True
    spreads = _spreads(objective)
    units = np.eye(len(top.point.parameters))[-len(spreads) :]
    variances = np.array([unit @ inverse(unit) for unit in units])
    if (variances * spreads**2 < _VAGUE_ABOVE**2).all():
        return False
    is_binary = len(objective.shape.cuts) == 1
    return is_binary or has_remote_rows(_columns(objective), objective.weights)


def _columns(objective: GeneralObjective) -> Floats:
    return np.hstack([part.matrix for part in objective.design.parts.values()]).T


def _nested_maxima(
    objective: GeneralObjective, scales: Ints, unscaled: Floats, steps: int
) -> Iterator[Convergence]:
    """Maximise the models without slopes, without one column, or with one scale effect."""
    slopes = objective.shape.places[0]
    if len(slopes):
        yield _maximum_without(objective, slopes, steps)
    for block in (slopes, scales):
        if 1 < len(block) <= _MOST_COLUMNS_EXPLORED:
            yield from (_maximum_without(objective, b, steps) for b in block[:, None])
    if 1 < len(scales) <= _MOST_COLUMNS_EXPLORED:
        for kept, shift in zip(scales, _shifts(objective, scales), strict=False):
            others = scales[scales != kept]
            for start in (unscaled + shift, unscaled - shift):
                if objective.at(start):
                    yield _maximum_without(objective, others, steps, start)


def _maximum_without(
    objective: GeneralObjective, held: Ints, max_iter: int, start: Floats | None = None
) -> Convergence:
    """Maximise with the `held` parameters at zero. The result lists every parameter."""
    free = np.delete(np.eye(objective.expansion.shape[1]), held, axis=1)
    nested = replace(objective, expansion=objective.expansion @ free)
    start = nested.start() if start is None else start @ free
    top = _climbed(nested, start, max_iter)[1]
    point = replace(top.point, parameters=free @ top.point.parameters)
    return replace(top, point=point)


def _reweighted_maxima(objective: GeneralObjective, steps: int) -> Iterator[Floats]:
    for weights in reweightings(_columns(objective), objective.weights):
        tamed = replace(objective, weights=weights)
        yield _climbed(tamed, tamed.start(), steps)[1].point.parameters


def _climbed(objective: GeneralObjective, start: Floats, max_iter: int) -> Maximum:
    """Take Newton steps. If the thresholds cross, start again with a fading barrier."""
    result = Convergence(first_point(objective.at(start)), False, 0)
    while True:
        leg = min(_STEPS_A_LEG, max_iter - result.iterations)
        further = maximise(objective, result.point, leg)
        result = replace(further, iterations=result.iterations + further.iterations)
        parameters = result.point.parameters
        is_touching = (objective.gaps(parameters) < TOUCHING_BELOW).any()
        if objective.shape.nominal and is_touching and not result.converged:
            break
        is_over = further.iterations < _STEPS_A_LEG or result.iterations >= max_iter
        if result.converged or is_over or _has_run_off(objective, parameters):
            return objective, result
    for barrier in BARRIERS:
        objective = replace(objective, barrier=barrier)
        point = objective.at(start) or first_point(objective.at(objective.start()))
        result = maximise(objective, point, max_iter)
        start = result.point.parameters
    return objective, result


def _has_run_off(objective: GeneralObjective, parameters: Floats) -> bool:
    """Tell whether some rows' latent spread has shrunk to nothing beside the others'."""
    spreads = objective.coefficients(parameters).spread(objective.design)
    return bool(spreads.min() < _VANISHED_BELOW * spreads.max())
