"""Solving a cumulative link model on well-scaled columns, and undoing the scaling."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from ordstat.arrays import Bools, Floats
from ordstat.data.weights import weighted_variance
from ordstat.errors import ConvergenceWarning, OrdstatWarning, listed
from ordstat.formula.partly_sparse import PartlySparse
from ordstat.frame.rows import Rows
from ordstat.models.cumulative.coefficients import Coefficients
from ordstat.models.cumulative.head_start import head_start
from ordstat.models.cumulative.information import Information, Inverse
from ordstat.models.cumulative.objective import Objective
from ordstat.models.numerics.aliasing import Columns, usable_columns
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.numerics.links import LINKS
from ordstat.models.numerics.newton import (
    Convergence,
    Position,
    damped_inverse,
    first_point,
    maximise,
)
from ordstat.models.numerics.separation import find_separation, separation_warning
from ordstat.models.numerics.starts import highest, reweightings, rival_maxima

_ITERATIONS_BEFORE_DOUBT = 60
_ROWS_WORTH_A_BOUND = 10_000
_LAST_STEP_TO_PREDICT = 3e-4  # leaves the probabilities within about 1e-8


@dataclass(frozen=True)
class Solution:
    coefficients: Coefficients
    covariance: Inverse | RootCovariance
    log_likelihood: float
    n_parameters: float
    """Under a penalty, the effective number."""
    iterations: int
    problems: tuple[OrdstatWarning, ...]
    barrier: float = 0.0
    """The weight of the objective's barrier, if it needed one."""
    farthest: float = math.inf
    """A bound on the variance of any row's linear predictor, measured from the others'."""

    @property
    def is_regular(self) -> bool:
        """Whether Newton's method reached a finite maximum."""
        return self.covariance.undefined is None

    @property
    def slope_root(self) -> Floats:
        """``slope_root @ slope_root.T`` is the covariance of the kept slopes."""
        whole = self.covariance
        root = whole.loadings if isinstance(whole, Inverse) else whole.root
        return root[: self.coefficients.kept.sum()]


def set_up(rows: Rows, link: str, penalty: float) -> tuple[Objective, Columns]:
    design = rows.design
    objective = Objective.sorting(LINKS[link], design, rows.ranks, rows.weights)
    columns = usable_columns(
        objective.predictors, design.names, keep_dependent=penalty > 0
    )
    return _on_columns(objective, columns, penalty), columns


def objective_like(columns: Columns, link: str) -> Callable[[Rows], Objective]:
    """For other rows, on columns scaled alike. It leaves out any penalty."""
    alike = columns.without_rows()

    def objective_of(rows: Rows) -> Objective:
        own = Objective.sorting(LINKS[link], rows.design, rows.ranks, rows.weights)
        return replace(own, predictors=alike.of(own.predictors).working)

    return objective_of


def solve(
    rows: Rows,
    link: str,
    penalty: float = 0,
    max_iter: int = 300,
    start: Floats | None = None,
) -> Solution:
    """From a `start`, only the predictions are exact, and not the standard errors."""
    objective, columns = set_up(rows, link, penalty)
    problems: list[OrdstatWarning] = [*columns.problems]
    result = None if start is None else _from_start(objective, columns, start)
    if result is None:
        near = head_start(objective, max_iter)
        point = first_point(near or objective.at(objective.start()))
        first_leg = min(max_iter, _ITERATIONS_BEFORE_DOUBT)
        result = maximise(objective, point, first_leg, stop_if_flat=not penalty)
        if link == "cauchit":
            found = [result, *_other_maxima(objective, first_leg)]
            result = found[highest(found, floor=result.point.value)]
            problems += rival_maxima(found, result)

    undefined = flat = None
    if not result.converged:
        if not penalty and (moves := find_separation(columns, objective.ranks)):
            undefined, flat = moves
            problems.append(
                separation_warning(columns, objective.ranks, rows, undefined, link)
            )
        elif (steps := max_iter - result.iterations) > 0:
            more = maximise(objective, result.point, steps, stop_if_flat=False)
            result = replace(more, iterations=result.iterations + more.iterations)
    if not result.converged and undefined is None:
        undefined = np.ones(len(result.point.parameters), dtype=bool)
        problems.append(_not_converged(result, rows, columns))
    solution = _solution_at(result, objective, columns, link, undefined, flat)
    return replace(solution, problems=tuple(problems))


def solution_for(
    rows: Rows, penalty: float, fitted: Coefficients, undefined: Bools | None
) -> Solution:
    """What the likelihood says at known estimates. Nothing is searched for."""
    objective, columns = set_up(rows, fitted.link, penalty)
    point = first_point(objective.at(_in_working_units(fitted.values, columns)))
    result = Convergence(point, undefined is None, 0)
    return _solution_at(result, objective, columns, fitted.link, undefined, None)


def _solution_at(
    result: Convergence,
    objective: Objective,
    columns: Columns,
    link: str,
    undefined: Bools | None,
    flat: Floats | None,
) -> Solution:
    top = result.point
    values = in_user_units(top.parameters, columns)
    slopes = np.zeros(len(columns.kept))
    slopes[columns.kept], cuts = (
        values[: objective.n_slopes],
        values[objective.n_slopes :],
    )
    covariance: Inverse | RootCovariance
    n_parameters, farthest = float(len(values)), math.inf
    inverse = damped_inverse(top.information)[0]
    if isinstance(inverse, Inverse):
        loadings = in_user_units(inverse.loadings, columns)
        covariance = replace(inverse, loadings=loadings, undefined=undefined, flat=flat)
        if columns.whitening is None and result.converged:
            farthest = _farthest(objective, top, inverse)
        if objective.ridge is not None:
            n_parameters -= float(
                objective.ridge @ inverse.variances()[: inverse.n_slopes]
            )
    else:
        covariance = RootCovariance.of(np.full((len(values), len(values)), np.nan))
    return Solution(
        Coefficients(slopes, cuts, columns.kept, link),
        covariance,
        top.value + objective.penalty(top.parameters),
        n_parameters,
        result.iterations,
        (),
        farthest=farthest,
    )


def _other_maxima(objective: Objective, steps: int) -> Iterator[Convergence]:
    """The cauchit's likelihood has several where some rows are remote."""
    for weights in reweightings(objective.dense, objective.weights):
        tamed = replace(objective, weights=weights)
        if start := tamed.at(tamed.start()):
            top = maximise(tamed, start, steps).point
            start = objective.at(top.parameters)
        if start:
            yield maximise(objective, start, steps)


def _farthest(objective: Objective, top: Position, inverse: Inverse) -> float:
    """Every working value lies in [-1, 1]."""
    information, root = top.information, inverse.loadings[: inverse.n_slopes]
    assert isinstance(information, Information)
    if not root.size or len(objective.ranks) < _ROWS_WORTH_A_BOUND:
        return math.inf
    centre = information.cross.sum(axis=0) / information.of_shift
    return float(np.linalg.norm(root, 2) ** 2 * ((1 + abs(centre)) ** 2).sum())


def _from_start(
    objective: Objective, columns: Columns, start: Floats
) -> Convergence | None:
    """The maximum from the values of a fit to similar rows, if they lead to it."""
    if len(start) != len(columns.spread) + objective.ranks[-1]:
        return None
    point = objective.at(_in_working_units(start, columns))
    result = point and maximise(objective, point, 10, last_step=_LAST_STEP_TO_PREDICT)
    return result if result and result.converged else None


def _on_columns(objective: Objective, columns: Columns, penalty: float) -> Objective:
    if not penalty:
        return replace(objective, predictors=columns.working)
    # The penalty falls on standardised slopes, so that units do not matter.
    values, weights = columns.values, objective.weights
    if isinstance(values, PartlySparse):
        shares = weights / weights.sum()
        variances = values.gram(shares).diagonal() - values.sums(shares) ** 2
    else:
        variances = weighted_variance(values.T, weights, ddof=0)
    return replace(objective, predictors=values, ridge=penalty * variances)


def in_user_units(parameters: Floats, columns: Columns) -> Floats:
    """A linear map, applied to a vector or to each column of a matrix."""
    slopes, cuts = parameters[: len(columns.spread)], parameters[len(columns.spread) :]
    if columns.whitening is not None:
        slopes = columns.whitening @ slopes
    slopes = (slopes.T / columns.spread).T
    return np.concatenate([slopes, cuts + columns.centre @ slopes])


def _in_working_units(values: Floats, columns: Columns) -> Floats:
    slopes, cuts = np.split(values, [len(columns.spread)])
    working = slopes * columns.spread
    if columns.whitening is not None:
        working = linalg.solve_triangular(columns.whitening, working)
    return np.concatenate([working, cuts - columns.centre @ slopes])


def _not_converged(
    result: Convergence, rows: Rows, columns: Columns
) -> ConvergenceWarning:
    names = np.array(rows.design.names, dtype=object)[columns.kept]
    steepest = np.argsort(-abs(result.point.gradient[: len(names)]))[:3]
    where = f" in {listed(names[steepest])}" if len(names) else ""
    return ConvergenceWarning(
        f"The fit did not converge in {result.iterations} iterations: the likelihood "
        f"is still rising{where}. The estimates are not a maximum and have no standard "
        "errors. Look for wild values, simplify the formula, or pass "
        "model=ordstat.models.Cumulative(...) with a penalty or a larger max_iter."
    )
