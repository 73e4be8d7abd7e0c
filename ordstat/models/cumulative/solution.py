"""Solving a cumulative link model on well-scaled columns, and undoing the scaling."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ordstat.arrays import Bools, Floats
from ordstat.data.weights import weighted_variance
from ordstat.errors import ConvergenceWarning, DataError, OrdstatWarning, listed
from ordstat.models.aliasing import Columns, usable_columns
from ordstat.models.base import Training
from ordstat.models.coefficients import Coefficients
from ordstat.models.covariance import Covariance, RootCovariance
from ordstat.models.cumulative.information import Information, Inverse
from ordstat.models.cumulative.links import LINKS
from ordstat.models.cumulative.newton import (
    Convergence,
    Position,
    damped_inverse,
    maximise,
)
from ordstat.models.cumulative.objective import Objective
from ordstat.models.cumulative.starts import highest, reweightings, rival_maxima
from ordstat.models.separation import find_separation

_ITERATIONS_BEFORE_DOUBT = 60
_THINNING = 16
_ROWS_WORTH_A_BOUND = 10_000
_LAST_STEP_TO_PREDICT = 3e-4  # leaves the probabilities within about 1e-8


@dataclass(frozen=True)
class Solution:
    coefficients: Coefficients
    covariance: Covariance
    slope_root: Floats
    """``slope_root @ slope_root.T`` is the covariance of the kept slopes."""
    log_likelihood: float
    n_parameters: float
    """Under a penalty, the effective number."""
    is_regular: bool
    """Whether Newton's method reached a finite maximum."""
    iterations: int
    problems: tuple[OrdstatWarning, ...]
    working: Floats
    """The maximum in the parameters of the objective that was climbed."""
    undefined: Bools | None
    """The parameters without a finite estimate, if there are any."""
    barrier: float = 0.0
    """The weight of that objective's barrier, if it needed one."""
    farthest: float = math.inf
    """A bound on the variance of any row's linear predictor, measured from the others'."""


def set_up(training: Training, link: str, penalty: float) -> tuple[Objective, Columns]:
    design = training.design
    objective = Objective.sorting(LINKS[link], design, training.ranks, training.weights)
    columns = usable_columns(
        objective.predictors, design.names, keep_dependent=penalty > 0
    )
    return _on_columns(objective, columns, penalty), columns


def first_point(start: Position | None) -> Position:
    if start is None:
        raise DataError(
            "The likelihood is zero before any predictor is fitted. Check that the "
            "offset is on the link's scale, and that no weight dwarfs the others."
        )
    return start


def solve(
    training: Training, link: str, penalty: float = 0, max_iter: int = 300
) -> Solution:
    objective, columns = set_up(training, link, penalty)
    problems: list[OrdstatWarning] = [*columns.problems]
    result = _near_start(objective, columns, training.near)
    if result is None:
        start = first_point(_head_start(objective) or objective.at(objective.start()))
        first_leg = min(max_iter, _ITERATIONS_BEFORE_DOUBT)
        result = maximise(objective, start, first_leg, stop_if_flat=not penalty)
        if link == "cauchit":
            found = [result, *_other_maxima(objective, first_leg)]
            result = found[highest(found, floor=result.point.value)]
            problems += rival_maxima(found, result)
    undefined = flat = None
    if not result.converged:
        separation = (
            None if penalty else find_separation(columns, objective.ranks, training)
        )
        if separation:
            undefined, flat = separation.unbounded, separation.flat
            problems.append(separation.warning)
        elif max_iter > result.iterations:
            more = maximise(
                objective,
                result.point,
                max_iter - result.iterations,
                stop_if_flat=False,
            )
            result = replace(more, iterations=result.iterations + more.iterations)
    parameters = result.point.parameters
    if not result.converged and undefined is None:
        undefined = np.ones(len(parameters), dtype=bool)
        problems.append(_not_converged(result, training, columns))

    values = in_user_units(parameters, columns)
    slopes = np.zeros(len(columns.kept))
    slopes[columns.kept], cuts = np.split(values, [len(columns.values)])
    covariance: Covariance
    n_parameters = float(len(values))
    inverse, farthest = damped_inverse(result.point.information)[0], math.inf
    if isinstance(inverse, Inverse):
        loadings = in_user_units(inverse.loadings, columns)
        covariance = replace(inverse, loadings=loadings, undefined=undefined, flat=flat)
        if columns.whitening is None and result.converged:
            farthest = _farthest(objective, result.point, inverse)
        if objective.ridge is not None:
            n_parameters -= float(
                objective.ridge @ inverse.variances()[: inverse.n_slopes]
            )
    else:
        loadings = np.full((len(values), len(values)), np.nan)
        covariance = RootCovariance.of(loadings)
    return Solution(
        Coefficients(slopes, cuts, columns.kept, link),
        covariance,
        loadings[: len(columns.values)],
        result.point.value + objective.penalty(parameters),
        n_parameters,
        result.converged,
        result.iterations,
        tuple(problems),
        parameters,
        undefined,
        farthest=farthest,
    )


def _other_maxima(objective: Objective, steps: int) -> Iterator[Convergence]:
    """The cauchit's likelihood has several where some rows are remote."""
    for weights in reweightings(objective.predictors, objective.weights):
        tamed = replace(objective, weights=weights)
        if start := tamed.at(tamed.start()):
            top = maximise(tamed, start, steps, stop_if_flat=True).point
            start = objective.at(top.parameters)
        if start:
            yield maximise(objective, start, steps, stop_if_flat=True)


def _farthest(objective: Objective, top: Position, inverse: Inverse) -> float:
    """Every working value lies in [-1, 1]."""
    information, root = top.information, inverse.loadings[: inverse.n_slopes]
    assert isinstance(information, Information)
    if not root.size or len(objective.ranks) < _ROWS_WORTH_A_BOUND:
        return math.inf
    centre = information.cross.sum(axis=0) / (
        information.diagonal.sum() + 2 * information.neighbours.sum()
    )
    return float(np.linalg.norm(root, 2) ** 2 * ((1 + abs(centre)) ** 2).sum())


def _near_start(
    objective: Objective, columns: Columns, near: Coefficients | None
) -> Convergence | None:
    """The maximum from that of similar rows. Only predictions are then exact, not errors."""
    is_alike = (
        near
        and np.array_equal(near.kept, columns.kept)
        and len(near.cuts) == objective.ranks[-1]
    )
    if near is None or not is_alike or columns.whitening is not None:
        return None
    slopes = near.slopes[near.kept]
    start = objective.at(
        np.concatenate([slopes * columns.spread, near.cuts - columns.centre @ slopes])
    )
    result = start and maximise(
        objective, start, 10, stop_if_flat=True, last_step=_LAST_STEP_TO_PREDICT
    )
    return result if result and result.converged else None


def _head_start(objective: Objective) -> Position | None:
    """The maximum for a thinned sample, where the optimum is unique and rows abound."""
    n_rows, n_parameters = (
        len(objective.ranks),
        len(objective.predictors) + objective.ranks[-1],
    )
    is_unique = objective.link is not LINKS["cauchit"]
    if not is_unique or n_rows < _THINNING * max(1000, 50 * n_parameters):
        return None
    thinned = objective.thinned(_THINNING)
    if thinned is None or (start := thinned.at(thinned.start())) is None:
        return None
    result = maximise(thinned, start, 15, stop_if_flat=True)
    point = objective.at(result.point.parameters) if result.converged else None
    # A wild row outside the thinned sample can make this worse than no start at all.
    return point if point and point.value > start.value else None


def _on_columns(objective: Objective, columns: Columns, penalty: float) -> Objective:
    if columns.whitening is not None:
        return replace(objective, predictors=columns.whitening.T @ columns.values)
    if not penalty:
        return replace(objective, predictors=columns.values)
    # The penalty falls on standardised slopes, so that units do not matter.
    ridge = penalty * weighted_variance(columns.values.T, objective.weights, ddof=0)
    return replace(objective, predictors=columns.values, ridge=ridge)


def in_user_units(parameters: Floats, columns: Columns) -> Floats:
    """A linear map, applied to a vector or to each column of a matrix."""
    slopes, cuts = np.split(parameters, [len(columns.values)])
    if columns.whitening is not None:
        slopes = columns.whitening @ slopes
    slopes = (slopes.T / columns.spread).T
    return np.concatenate([slopes, cuts + columns.centre @ slopes])


def _not_converged(
    result: Convergence, training: Training, columns: Columns
) -> ConvergenceWarning:
    names = np.array(training.design.names, dtype=object)[columns.kept]
    steepest = np.argsort(-abs(result.point.gradient[: len(names)]))[:3]
    where = f" in {listed(names[steepest])}" if len(names) else ""
    return ConvergenceWarning(
        f"The fit did not converge in {result.iterations} iterations: the likelihood "
        f"is still rising{where}. The estimates are not a maximum and have no standard "
        "errors. Look for wild values, simplify the formula, or pass "
        "model=ordstat.models.Cumulative(...) with a penalty or a larger max_iter."
    )
