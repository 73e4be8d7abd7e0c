"""Profile-likelihood intervals, by climbing the likelihood with one parameter held."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ordstat.arrays import Floats
from ordstat.errors import LimitError
from ordstat.inference.fitted import Fitted
from ordstat.models.cumulative.model import CumulativeFit
from ordstat.models.cumulative.newton import (
    Convergence,
    Curvature,
    Position,
    Solver,
    Surface,
    damped_inverse,
    maximise,
)
from ordstat.resampling.progress import with_progress

MAX_PARAMETERS = 500
_DOUBLINGS = 9
_HIGHER_BY = 1e-3  # of log-likelihood
_MOST_MOVES, _MOST_STEPS, _STEPS_BEFORE_DOUBT = 60, 100, 10


def profile_intervals(fitted: Fitted, alpha: float) -> Floats:
    """One row a parameter. An end is infinite if the data set none, NaN if it was lost."""
    predictor, size = fitted.predictor, len(fitted.coefficients.values)
    assert isinstance(predictor, CumulativeFit)
    if size > MAX_PARAMETERS:
        raise LimitError(
            f"This model has {size:,} parameters; profiling is limited to {MAX_PARAMETERS}. "
            'Use method="wald", or bin the response with equal_frequency().'
        )
    surfaces, to_user = predictor.surfaces(fitted.training)
    top = surfaces[0].at(predictor.solution.working)
    assert top is not None
    starts = [top]
    if len(surfaces) > 1 and (inside := surfaces[1].at(top.parameters)):
        starts.append(
            maximise(surfaces[1], inside, _MOST_STEPS, stop_if_flat=True).point
        )
    errors, z = np.sqrt(fitted.errors.covariance.variances()), -special.ndtri(alpha / 2)
    ends = np.empty((size, 2))
    for place in with_progress(range(size), size, "Profile"):
        row = to_user[place]
        # Without a standard error, the columns' own scale sets the first step.
        step = z * errors[place] if errors[place] > 0 else float(np.linalg.norm(row))
        paths = [
            _Path(s, row, [start]) for s, start in zip(surfaces, starts, strict=False)
        ]
        ends[place] = [
            _Profile(top, paths, surfaces[2:]).end(side * step, z) for side in (-1, 1)
        ]
    return ends


class _LostError(Exception):
    """No valid parameters were found at the value to be held."""


@dataclass(frozen=True)
class _Path:
    """The maxima of one surface, as ``row @ parameters`` is held at other values."""

    surface: Surface
    row: Floats
    visited: list[Position]

    def to(
        self, value: float, moves: int = _MOST_MOVES, steps: int = _MOST_STEPS
    ) -> Convergence | None:
        point = min(self.visited, key=lambda p: abs(self.row @ p.parameters - value))
        share = 1.0
        for _ in range(moves):
            inverse = damped_inverse(point.information)[0]
            if inverse is None:
                break
            # The others follow as they would if the surface were quadratic.
            follow = inverse.times(self.row)
            move = share * (value - self.row @ point.parameters) / (self.row @ follow)
            found = _climbed(
                self.surface, self.row, point.parameters + move * follow, steps
            )
            if found is None:
                share /= 2
            elif share < 1:
                point, share = found.point, 1.0
            else:
                self.visited.extend(
                    [found.point] * (found.converged or steps == _MOST_STEPS)
                )
                return found
        return None


@dataclass(frozen=True)
class _Profile:
    top: Position
    paths: Sequence[_Path]
    """On the likelihood itself and, if thresholds can cross, on one that holds them apart."""
    fading: Sequence[Surface]
    """From that second surface back to the first."""

    def end(self, step: float, z: float) -> float:
        from scipy.optimize import brentq

        def excess(value: float) -> float:
            drop = self.top.value - self._height(value)
            if drop < -_HIGHER_BY:  # the estimate is not the highest maximum
                raise _LostError
            return float(np.sqrt(2 * max(drop, 0)) - z)

        near = centre = float(self.paths[0].row @ self.top.parameters)
        try:
            for doubling in range(_DOUBLINGS):
                far = centre + step * 2**doubling
                if excess(far) > 0:
                    return float(brentq(excess, near, far, xtol=1e-8 * abs(step)))
                near = far
        except (_LostError, ValueError):
            return np.nan
        return float(np.copysign(np.inf, step))

    def _height(self, value: float) -> float:
        if len(self.paths) > 1:
            found = self.paths[0].to(value, 1, _STEPS_BEFORE_DOUBT)
            if found and found.converged:
                return found.point.value
        found = self.paths[-1].to(value)
        for surface in self.fading:
            found = found and _climbed(
                surface, self.paths[0].row, found.point.parameters, _MOST_STEPS
            )
        if found is None:
            raise _LostError
        return found.point.value


def _climbed(
    surface: Surface, row: Floats, start: Floats, steps: int
) -> Convergence | None:
    held = _HeldSurface(surface, row)
    if (point := held.at(start)) is None:
        return None
    found = maximise(held, point, steps, stop_if_flat=True)
    assert isinstance(found.point.information, _HeldCurvature)
    return replace(
        found, point=replace(found.point, information=found.point.information.free)
    )


@dataclass(frozen=True)
class _HeldSurface:
    """A surface on which Newton's steps leave ``row @ parameters`` as it is."""

    free: Surface
    row: Floats

    @property
    def weights(self) -> Floats:
        return self.free.weights

    def at(self, parameters: Floats) -> Position | None:
        point = self.free.at(parameters)
        return point and replace(
            point, information=_HeldCurvature(point.information, self.row)
        )


@dataclass(frozen=True)
class _HeldCurvature:
    free: Curvature
    row: Floats

    def dense(self) -> Floats:
        return self.free.dense()

    def inverse(self, damping: float = 0.0) -> Solver | None:
        inverse = self.free.inverse(damping)
        return inverse and _HeldSolver(inverse, self.row)


@dataclass(frozen=True)
class _HeldSolver:
    free: Solver
    row: Floats

    def times(self, vector: Floats) -> Floats:
        follow = self.free.times(self.row)
        step = self.free.times(
            vector - self.row * (follow @ vector) / (follow @ self.row)
        )
        return np.asarray(step - self.row * (self.row @ step) / (self.row @ self.row))
