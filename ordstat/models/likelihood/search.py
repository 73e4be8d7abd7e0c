"""Searching for the highest maximum, from several starts and with ordered thresholds.

Only a likelihood with scale effects or the cauchit link can have several maxima.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ordstat.data.weights import weighted_mean, weighted_quantiles, weighted_sd
from ordstat.errors import OrdstatWarning
from ordstat.models.likelihood.objective import Objective
from ordstat.models.likelihood.quick_start import quick_start
from ordstat.models.numerics.newton import Convergence, Position, first_point, maximise
from ordstat.notes import Note
from ordstat.system.arrays import Floats, Ints

_ROUNDING = 1e-9  # of the log-likelihood
_DISTINCT_FROM = 1e-4  # of log-likelihood
_REMOTE_FROM = 4  # interquartile ranges from the median
_RIVAL_WITHIN = 1.92  # of log-likelihood, so that a 95% interval would include it

BARRIERS = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10)
TOUCHING_BELOW = 1e-4
_STEPS_A_LEG = 6
_STEPS_TO_EXPLORE, _STEPS_TO_EXPLORE_SCALES = 60, 30
_MOST_COLUMNS_EXPLORED = 4
_VANISHED_BELOW = 1e-20
_VAGUE_ABOVE = 0.07  # the standard error of a log scale, for each SD of its column


def _highest(results: Sequence[Convergence], floor: float) -> int:
    """Find the highest finite maximum that reaches `floor`. The earlier wins a tie.

    A search that diverged counts only if there is none. Shrinking the spread of a few
    rows to nothing can often raise the likelihood, but that is no estimate.
    """
    values = np.array([result.point.value for result in results])
    margin = _ROUNDING * abs(values.max())
    is_finite = np.array([r.converged for r in results]) & (values >= floor - margin)
    if is_finite.any():
        values[~is_finite] = -np.inf
    return int(np.argmax(values >= values.max() - margin))


def _rival_maxima(
    results: Sequence[Convergence], best: Convergence
) -> list[OrdstatWarning]:
    """Return a warning if other estimates fit better than `best`, or almost as well."""
    gaps = np.array([best.point.value - other.point.value for other in results])
    lower = gaps[(gaps > _DISTINCT_FROM) & [other.converged for other in results]]
    if best.converged and gaps.min() < -_DISTINCT_FROM:
        cause = (
            f"From another start the likelihood rose {-gaps.min():.2g} higher without "
            "reaching a maximum. These estimates are only at the highest finite one"
        )
    elif best.converged and (lower < _RIVAL_WITHIN).any():
        cause = (
            f"The likelihood has a second maximum, only {lower.min():.2g} lower, so "
            "quite other estimates fit almost as well"
        )
    else:
        return []
    return [
        OrdstatWarning(
            Note(
                "rival_maximum",
                f"{cause}, and the standard errors understate the doubt.",
                "Use fewer scale terms or another link, and look for wild values.",
            )
        )
    ]


def _distances(columns: Floats, weights: Floats) -> Iterator[Floats]:
    for column in columns:
        low, middle, high = weighted_quantiles(column, weights, [0.25, 0.5, 0.75])
        if low < high:
            yield abs(column - middle) / (high - low)


def _has_remote_rows(columns: Floats, weights: Floats) -> bool:
    return any(each.max() > _REMOTE_FROM for each in _distances(columns, weights))


def _reweightings(columns: Floats, weights: Floats) -> Iterator[Floats]:
    """Yield weights that play down remote rows: in all columns, then in each wild one.

    A heavy tail can follow such rows or give them up, and each choice is a maximum.
    """
    if distances := list(_distances(columns, weights)):
        wild = sorted((d for d in distances if d.max() > _REMOTE_FROM), key=np.max)[-3:]
        for distance in (np.max(distances, axis=0), *wild):
            yield weights / (1 + distance**2) ** 2


class Maximum(NamedTuple):
    objective: Objective
    """The objective that was climbed. It has a barrier if the thresholds needed one."""
    result: Convergence
    rivals: tuple[OrdstatWarning, ...] = ()
    """A warning if other estimates fit better, or nearly as well."""


def highest_maximum(objective: Objective, max_iter: int) -> Maximum:
    return _by_way_of_centre(
        objective, lambda each, _: _searched(each, max_iter), max_iter
    )


def nearest_maximum(objective: Objective, start: Floats, max_iter: int) -> Maximum:
    """Climb from a start that a sample has found, since each step is a pass over a table."""

    def climb(each: Objective, centre: Floats) -> Maximum:
        point = each.at(_with_zero_at(start, centre))
        if point is None:
            point = first_point(each.at(each.start()))
        return Maximum(
            each, maximise(each, point, max_iter, stop_if_flat=each.may_run_off)
        )

    return _by_way_of_centre(objective, climb, max_iter)


def _by_way_of_centre(
    objective: Objective, search: Callable[[Objective, Floats], Maximum], max_iter: int
) -> Maximum:
    """Search with the scale columns centred, so that their zero cannot affect the result.

    From a remote zero the maximum lies along a narrow bend. An offset ties the model to it.
    """
    chunk = objective.chunk
    no_centre = np.zeros(objective.n_scales)
    if not objective.n_scales or chunk.predictors.offset is not None:
        return search(objective, no_centre)
    centre = weighted_mean(chunk.predictors.scale.joined().T, chunk.weights)
    if objective.penalty:
        centre = objective.penalty.scale_centre
    top = search(objective.with_scale_from(centre), centre)
    point = objective.at(_with_zero_at(top.result.point.parameters, -centre))
    if point is None or not np.isclose(point.value, top.result.point.value):
        return search(objective, no_centre)  # that zero is beyond a float's range
    return climbed(objective, point, max_iter)._replace(rivals=top.rivals)


@np.errstate(all="ignore")
def _with_zero_at(parameters: Floats, zero: Floats) -> Floats:
    """Return the same model's parameters, for scale columns that are measured from `zero`."""
    linear, logs = np.split(parameters, [len(parameters) - len(zero)])
    return np.append(linear * np.exp(-zero @ logs), logs)


def _searched(objective: Objective, max_iter: int) -> Maximum:
    start = quick_start(objective, max_iter)
    if start is None:
        start = first_point(objective.at(objective.start()))
    maxima = [climbed(objective, start, max_iter)]
    if not objective.may_have_several_maxima:
        return maxima[0]
    is_cauchit = objective.chunk.family.link == "cauchit"
    scales = np.arange(objective.size - objective.n_scales, objective.size)
    steps = min(
        max_iter, _STEPS_TO_EXPLORE_SCALES if len(scales) else _STEPS_TO_EXPLORE
    )

    def climb(starts: Iterable[Floats]) -> None:
        points = filter(None, map(objective.at, starts))
        maxima.extend(climbed(objective, point, steps) for point in points)

    floor, is_rough = maxima[0].result.point.value, False
    if len(scales):
        unscaled = _maximum_without(objective, scales, max_iter).point
        climb([unscaled.parameters])
        floor = unscaled.value
        is_rough = _may_have_other_peaks(maxima)
    if is_rough or is_cauchit:
        climb(_reweighted_maxima(objective, steps))
    if is_rough:
        shifts = (sign * s for s in _shifts(objective, scales) for sign in (1, -1))
        climb(unscaled.parameters + shift for shift in shifts)
        nested = _nested_maxima(objective, scales, unscaled.parameters, steps)
        finite = [each.point for each in nested if each.converged]
        climb(point.parameters for point in finite)
        floor = max([floor, *(point.value for point in finite)])
    results = [each.result for each in maxima]
    best = maxima[_highest(results, floor)]
    return best._replace(rivals=tuple(_rival_maxima(results, best.result)))


def _spreads(objective: Objective) -> Floats:
    columns = objective.chunk.predictors.scale.joined().T
    return np.asarray(weighted_sd(columns, objective.weights))


def _shifts(objective: Objective, scales: Ints) -> Iterator[Floats]:
    """Yield large scale effects to start from: of each column, and of two together."""
    units = np.eye(objective.size)[scales] / _spreads(objective)[:, None]
    yield from units[:_MOST_COLUMNS_EXPLORED]
    if len(units) > 1:
        yield from (units[0] + units[1], units[0] - units[1])


def _may_have_other_peaks(first_two: list[Maximum]) -> bool:
    """Tell whether the first two searches leave room for a higher maximum elsewhere.

    With three ranks or more, the spread shows in the ranks' shares. With two, it shows only
    in the shape of a curve, and is much less well determined.
    """
    (objective, top, _), other = first_two[0], first_two[-1].result
    inverse = top.point.information.inverse()
    agree = np.isclose(top.point.value, other.point.value, rtol=1e-8)
    if not (top.converged and agree) or inverse is None:
        return True
    spreads = _spreads(objective)
    units = np.eye(len(top.point.parameters))[-len(spreads) :]
    variances = np.array([unit @ inverse(unit) for unit in units])
    if (variances * spreads**2 < _VAGUE_ABOVE**2).all():
        return False
    is_binary = objective.chunk.predictors.n_cuts == 1
    return is_binary or _has_remote_rows(_columns(objective), objective.weights)


def _columns(objective: Objective) -> Floats:
    """Return those in which a row could be remote, which leaves out sparse dummies."""
    predictors = objective.chunk.predictors
    parts = predictors.parallel, predictors.varying, predictors.scale
    return np.vstack([part.dense for part in parts])


def _nested_maxima(
    objective: Objective, scales: Ints, unscaled: Floats, steps: int
) -> Iterator[Convergence]:
    """Maximise the models without slopes, without one column, or with one scale effect."""
    slopes = np.arange(objective.chunk.predictors.parallel.width)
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
    objective: Objective, held: Ints, max_iter: int, start: Floats | None = None
) -> Convergence:
    """Maximise with the `held` parameters at zero. The result lists every parameter."""
    free = np.delete(np.eye(objective.size), held, axis=1)
    nested = replace(objective, constraints=objective.expansion @ free)
    point = first_point(nested.at(nested.start() if start is None else start @ free))
    top = climbed(nested, point, max_iter).result
    return replace(
        top, point=replace(top.point, parameters=free @ top.point.parameters)
    )


def _reweighted_maxima(objective: Objective, steps: int) -> Iterator[Floats]:
    for weights in _reweightings(_columns(objective), objective.weights):
        tamed = objective.reweighted(weights)
        if start := tamed.at(tamed.start()):
            yield climbed(tamed, start, steps).result.point.parameters


def climbed(objective: Objective, start: Position, max_iter: int) -> Maximum:
    """Take Newton steps. If the thresholds cross, start again with a fading barrier."""
    may_run_off = objective.may_run_off
    may_cross = objective.may_cross and not objective.partitions
    if not (may_cross or objective.n_scales):
        return Maximum(
            objective, maximise(objective, start, max_iter, stop_if_flat=may_run_off)
        )
    result = Convergence(start, False, 0)
    while True:
        leg = min(_STEPS_A_LEG, max_iter - result.iterations)
        further = maximise(objective, result.point, leg, stop_if_flat=may_run_off)
        result = replace(further, iterations=result.iterations + further.iterations)
        parameters = result.point.parameters
        if (
            may_cross
            and not result.converged
            and (objective.gaps(parameters) < TOUCHING_BELOW).any()
        ):
            break
        is_over = further.iterations < _STEPS_A_LEG or result.iterations >= max_iter
        if result.converged or is_over or _has_run_off(objective, parameters):
            return Maximum(objective, result)
    parameters = start.parameters
    for barrier in BARRIERS:
        objective = replace(objective, barrier=barrier)
        point = objective.at(parameters) or first_point(objective.at(objective.start()))
        result = maximise(objective, point, max_iter, stop_if_flat=may_run_off)
        parameters = result.point.parameters
    return Maximum(objective, result)


def _has_run_off(objective: Objective, parameters: Floats) -> bool:
    """Tell whether some rows' latent spread has shrunk to nothing beside the others'."""
    precision = objective.chunk.predictors.precision(objective.coefficients(parameters))
    return bool(np.min(precision) < _VANISHED_BELOW * np.max(precision))
