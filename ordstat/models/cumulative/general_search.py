"""Searching for the highest maximum under nominal effects, scale effects or tied thresholds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.data.weights import weighted_mean, weighted_sd
from ordstat.formula.design import Design
from ordstat.models.cumulative.general_objective import GeneralObjective
from ordstat.models.cumulative.newton import Convergence, maximise
from ordstat.models.cumulative.solution import first_point
from ordstat.models.cumulative.starts import is_higher, reweightings

BARRIERS = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10)
TOUCHING_BELOW = 1e-4
_STEPS_A_LEG = 6
_STEPS_TO_EXPLORE = 40
_MOST_COLUMNS_EXPLORED = 4
_VANISHED_BELOW = 1e-20
_VAGUE_ABOVE = 0.07  # the standard error of a log scale, for each SD of its column

Maximum = tuple[GeneralObjective, Convergence]
"""The objective has a barrier if the thresholds needed one."""


def highest_maximum(objective: GeneralObjective, max_iter: int) -> Maximum:
    design = objective.design
    if not objective.shape.scale or design.offset is not None:
        return _searched(objective, max_iter)
    # The search is made at the rows' mean, so that the scale's zero cannot affect it.
    assert design.scale is not None
    centre = weighted_mean(design.scale.matrix, objective.weights)
    scale = Design(design.scale.matrix - centre, ())
    centred = replace(objective, design=replace(design, scale=scale))
    top = _searched(centred, max_iter)[1].point
    linear, logs = np.split(top.parameters, [-len(centre)])
    with np.errstate(all="ignore"):
        start = np.append(linear * np.exp(centre @ logs), logs)
    point = objective.at(start)
    if point is None or not np.isclose(
        point.value, top.value
    ):  # beyond a float's range
        return _searched(objective, max_iter)
    return _climbed(objective, start, max_iter)


def _searched(objective: GeneralObjective, max_iter: int) -> Maximum:
    best = _climbed(objective, objective.start(), max_iter)
    steps, size = min(max_iter, _STEPS_TO_EXPLORE), objective.expansion.shape[1]
    scales = np.arange(size - len(objective.shape.places[3]), size)

    def climb(start: Floats, *, is_nested: bool = False) -> None:
        """A guess counts only if it leads to a finite maximum."""
        nonlocal best
        if objective.at(start) is not None:
            other = _climbed(objective, start, steps)
            if (is_nested or other[1].converged) and is_higher(other[1], best[1]):
                best = other

    unscaled = _maximum_without(objective, scales, max_iter) if len(scales) else None
    if unscaled is not None:
        climb(unscaled, is_nested=True)
    is_vague = unscaled is not None and not _is_sharp(*best)
    if is_vague or objective.shape.link == "cauchit":
        for start in _reweighted_maxima(objective, steps):
            climb(start)
    if is_vague:
        for shift in _shifts(objective, scales):
            climb(unscaled + shift)
            climb(unscaled - shift)
        for held in _blocks(objective, scales):
            climb(_maximum_without(objective, held, steps), is_nested=True)
    return best


def _spreads(objective: GeneralObjective) -> Floats:
    assert objective.design.scale is not None
    return np.asarray(weighted_sd(objective.design.scale.matrix, objective.weights))


def _shifts(objective: GeneralObjective, scales: Ints) -> Iterator[Floats]:
    """Large scale effects to start from: of each column, and of two together."""
    units = np.eye(objective.expansion.shape[1])[scales] / _spreads(objective)[:, None]
    yield from units[:_MOST_COLUMNS_EXPLORED]
    if len(units) > 1:
        yield from (units[0] + units[1], units[0] - units[1])


def _is_sharp(objective: GeneralObjective, top: Convergence) -> bool:
    """Whether the data fix the scale effects so closely that no other peak is likely."""
    inverse = top.point.information.inverse()
    if not top.converged or inverse is None or len(objective.shape.cuts) == 1:
        return False
    spreads = _spreads(objective)
    units = np.eye(len(top.point.parameters))[-len(spreads) :]
    variances = np.array([unit @ inverse.times(unit) for unit in units])
    return bool((variances * spreads**2 < _VAGUE_ABOVE**2).all())


def _blocks(objective: GeneralObjective, scales: Ints) -> Iterator[Ints]:
    """The parameters that some further nested models lack."""
    slopes = objective.shape.places[0]
    if len(slopes):
        yield slopes
    for block in (slopes, scales):
        if 1 < len(block) <= _MOST_COLUMNS_EXPLORED:
            yield from block[:, None]


def _maximum_without(objective: GeneralObjective, held: Ints, max_iter: int) -> Floats:
    """Of the nested model in which these parameters are zero."""
    free = np.delete(np.arange(objective.expansion.shape[1]), held)
    nested = replace(objective, expansion=objective.expansion[:, free])
    found = np.zeros(objective.expansion.shape[1])
    found[free] = _climbed(nested, nested.start(), max_iter)[1].point.parameters
    return found


def _reweighted_maxima(objective: GeneralObjective, steps: int) -> Iterator[Floats]:
    columns = np.hstack([part.matrix for part in objective.design.parts.values()]).T
    for weights in reweightings(columns, objective.weights):
        tamed = replace(objective, weights=weights)
        found = _climbed(tamed, tamed.start(), steps)
        yield found[1].point.parameters


def _climbed(objective: GeneralObjective, start: Floats, max_iter: int) -> Maximum:
    """Plain Newton steps; if they run into crossing thresholds, a fading barrier."""
    result = Convergence(first_point(objective.at(start)), False, 0)
    while True:
        leg = min(_STEPS_A_LEG, max_iter - result.iterations)
        further = maximise(objective, result.point, leg, stop_if_flat=True)
        result = replace(further, iterations=result.iterations + further.iterations)
        is_touching = (objective.gaps(result.point.parameters) < TOUCHING_BELOW).any()
        if objective.shape.nominal and is_touching and not result.converged:
            break
        if (
            result.converged
            or further.iterations < _STEPS_A_LEG
            or result.iterations >= max_iter
            or _has_run_off(objective, result.point.parameters)
        ):
            return objective, result
    for barrier in BARRIERS:
        objective = replace(objective, barrier=barrier)
        point = objective.at(start) or first_point(objective.at(objective.start()))
        result = maximise(objective, point, max_iter, stop_if_flat=True)
        start = result.point.parameters
    return objective, result


def _has_run_off(objective: GeneralObjective, parameters: Floats) -> bool:
    """Whether some rows' spread has vanished beside the others'."""
    spreads = objective.coefficients(parameters).spread(objective.design)
    return bool(spreads.min() < _VANISHED_BELOW * spreads.max())
