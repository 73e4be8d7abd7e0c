"""Newton's method with step halving, and what the curvature says where it stopped."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias, TypeVar

import numpy as np
from scipy.linalg import lapack

from ordstat.errors import (
    ConvergenceWarning,
    DataError,
    OrdstatWarning,
    SeparationWarning,
    listed,
    option,
)
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.notes import Note, Wording, in_shell
from ordstat.system.arrays import Floats, Ints

_STEP_TOLERANCE = 1e-9
# With many rows a step this small is taken without another pass: it changes the
# information by less than a part in a million.
LAST_STEP = 5e-7
_HALVINGS, _LONGEST_STEP = 60, 1e6
_DAMPINGS = (0.0, 1e-12, 1e-9, 1e-6, *np.logspace(-3, 8, 12))
_Point = TypeVar("_Point")


Solver: TypeAlias = Callable[[Floats], Floats]
"""A function that multiplies a vector by the inverse of the information."""

_FLAT_BELOW = 1e-9  # of curvature, for each row
_UPWARDS_ABOVE = 1e-6  # for each row
_LOADS_ABOVE = 1e-4


class Curvature(Protocol):
    def dense(self) -> Floats: ...

    def inverse(self, damping: float = 0.0) -> Solver | None:
        """Invert it with `damping` added to the diagonal.

        Return None unless that is positive definite.
        """


@dataclass(frozen=True)
class DenseInformation:
    """A `Curvature` without any structure."""

    values: Floats

    def dense(self) -> Floats:
        return self.values

    def plus(self, places: Ints, matrix: Floats) -> "DenseInformation":
        """Add a matrix to the information among some of the parameters."""
        values = self.values.copy()
        values[np.ix_(places, places)] += matrix
        return DenseInformation(values)

    def inverse(self, damping: float = 0.0) -> Solver | None:
        values = self.values
        if damping:
            values = values + np.diag(damping * (abs(values.diagonal()) + 1e-100))
        factor, failed = lapack.dpotrf(values)
        return None if failed else lambda vector: lapack.dpotrs(factor, vector)[0]


@dataclass(frozen=True)
class Position:
    """The penalised log-likelihood and its derivatives at some parameters."""

    parameters: Floats
    value: float
    gradient: Floats
    information: Curvature


class Surface(Protocol):
    """A log-likelihood to climb."""

    @property
    def weights(self) -> Floats: ...

    def at(self, parameters: Floats) -> Position | None: ...


@dataclass(frozen=True)
class Convergence:
    point: Position
    converged: bool
    iterations: int


def damped_inverse(information: Curvature) -> tuple[Solver | None, bool]:
    """Return the inverse, made positive definite if need be, and whether it already was."""
    for damping in _DAMPINGS:
        if inverse := information.inverse(damping):
            return inverse, damping == 0
    return None, False


@np.errstate(all="ignore")
def maximise(
    objective: Surface,
    start: Position,
    max_iterations: int,
    *,
    stop_if_flat: bool = True,
    held: Floats | None = None,
    last_step: float = LAST_STEP,
    enough: float = 0.0,
) -> Convergence:
    """Climb from `start` until the step vanishes.

    Under separation the gain vanishes but the step does not; `stop_if_flat` gives
    up at that sign, for the caller to look into. The steps leave ``held @ parameters``
    as it is. A step of less than `enough` standard errors is the last.
    """
    point = start
    flat_below = 1e-12 * objective.weights.sum()
    before = 0.0
    is_costly = len(objective.weights) > 1000 * len(start.parameters)
    for iteration in range(max_iterations):
        inverse, is_concave = damped_inverse(point.information)
        if inverse is None:
            break
        step = inverse(point.gradient)
        if held is not None:
            follow = inverse(held)
            pull = (follow @ point.gradient) / (follow @ held)
            step = inverse(point.gradient - pull * held)
            step -= held * (held @ step) / (held @ held)  # undoes rounding
        size = _relative_size(step, point)
        is_last = is_costly and abs(step).max() < last_step
        if size < _STEP_TOLERANCE or is_last or abs(step @ point.gradient) < enough**2:
            value = point.value + float(step @ point.gradient) / 2
            last = replace(point, parameters=point.parameters + step, value=value)
            return Convergence(last, is_concave, iteration)
        # Among many rows a rare level gains little too, but its steps shrink quickly.
        is_running_off = size > max(1e-4, before / 4)
        before = size
        if stop_if_flat and step @ point.gradient < flat_below and is_running_off:
            break
        better = _along(objective, point, step)
        if better is None:
            break
        point = better
    return Convergence(point, False, iteration + 1)


def _relative_size(step: Floats, point: Position) -> float:
    return float((abs(step) / (1 + abs(point.parameters))).max())


def _along(objective: Surface, point: Position, step: Floats) -> Position | None:
    rounding = 1e-13 * (abs(point.value) + 1e-3 * objective.weights.sum())
    # A rare rank's threshold can overshoot into a flat tail. The step back is then so long
    # that no number of halvings would bring it within reach.
    step = step / max(1.0, _relative_size(step, point) / _LONGEST_STEP)
    for halving in range(_HALVINGS):
        trial = objective.at(point.parameters + step / 2**halving)
        if trial is not None and trial.value >= point.value - rounding:
            return trial
    return None


def first_point(start: _Point | None) -> _Point:
    if start is None:
        raise DataError(
            "The likelihood is zero before any predictor is fitted. Check that the "
            "offset is on the link's scale, and that no weight dwarfs the others."
        )
    return start


def parameters_for(values: Floats, to_values: Floats) -> Floats:
    """Undo the linear map from an objective's parameters to the reported values."""
    if len(to_values) == len(to_values.T):
        return np.linalg.solve(to_values, values)
    units = abs(to_values).max(axis=1)
    return np.asarray(np.linalg.pinv(to_values / units[:, None]) / units @ values)


def covariance_at(
    result: Convergence, to_values: Floats, nobs: float
) -> RootCovariance:
    """Return the inverse information, with the values that have no finite estimate marked.

    If the search has not ended, all are marked and no flat direction is given.
    """
    information = result.point.information.dense()
    # A direction that runs off to infinity is flat outright; a ridge, only in proportion.
    sizes = np.ones(len(information))
    if result.converged:
        sizes = np.sqrt(abs(information.diagonal()) + 1e-300)
    curvatures, directions = np.linalg.eigh(information / np.outer(sizes, sizes))
    floor = max(_FLAT_BELOW * nobs, 1e-14 * curvatures[-1])
    is_flat = curvatures < (1e-14 if result.converged else floor)
    directions = directions / sizes[:, None]
    root = directions[:, ~is_flat] / np.sqrt(curvatures[~is_flat])
    flat = directions[:, is_flat] / np.linalg.norm(directions[:, is_flat], axis=0)

    has_ended = result.converged or (
        is_flat.any()
        and ((result.point.gradient @ root) ** 2).sum() < 1e-6
        and curvatures[0] >= -_UPWARDS_ABOVE * nobs  # or else it is a saddle
    )
    if not has_ended:
        return RootCovariance(to_values @ root, np.ones(len(to_values), dtype=bool))
    moves = to_values @ flat
    reach = abs(to_values).max(axis=1)
    undefined = abs(moves).max(axis=1, initial=0) > _LOADS_ABOVE * reach
    if not undefined.any():
        return RootCovariance(to_values @ root)
    return RootCovariance(to_values @ root, undefined, moves * undefined[:, None])


def without_maximum(
    result: Convergence, covariance: RootCovariance, names: Iterable[str], remedy: str
) -> OrdstatWarning:
    """Return the warning for a fit in which the parameters of these `names` are undefined."""
    if covariance.flat is None:
        return ConvergenceWarning(
            Note(
                "not_converged",
                f"The fit did not converge in {result.iterations} iterations, so "
                "the estimates are not a maximum and have no standard errors.",
                "Look for wild values, or " + remedy + ".",
            )
        )
    return SeparationWarning(
        Note(
            "separation",
            f"The data set no bounds on {listed(names, most=6)}, so there is no "
            "estimate or standard error there.",
            "The log-likelihood and the other parameters are usable. This is "
            "separation, as when a group has no rows in some rank: " + remedy + ".",
        )
    )


def cumulative_with(
    name: str, value: object, link: str, thresholds: str = "flexible"
) -> Wording:
    """Write a cumulative link with one more option, as Python and the shell take it."""
    added = option(name, value)
    options, flags = [f"{added}"], in_shell(added)
    if thresholds != "flexible":
        options.insert(0, f'thresholds="{thresholds}"')
    if link != "logit":
        options.insert(0, f'"{link}"')
        flags = f"--model {link} {flags}"
    model = f"model=ordstat.models.Cumulative({', '.join(options)})"
    return Wording(model, flags if thresholds == "flexible" else None)


def firth_advice(link: str = "logit", thresholds: str = "flexible") -> str:
    return "get finite estimates with " + cumulative_with(
        "firth", True, link, thresholds
    )
