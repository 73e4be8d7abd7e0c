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
    Curvature,
    Point,
    Solver,
    Surface,
    damped_inverse,
    maximise,
)
from ordstat.resampling.progress import with_progress

MAX_PARAMETERS = 500
_DOUBLINGS = 9
_MOST_MOVES = 60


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
    errors, z = np.sqrt(fitted.errors.covariance.variances()), -special.ndtri(alpha / 2)
    ends = np.empty((size, 2))
    for place in with_progress(range(size), size, "Profile"):
        row = to_user[place]
        # Without a standard error, the columns' own scale sets the first step.
        step = z * errors[place] if errors[place] > 0 else float(np.linalg.norm(row))
        ends[place] = [
            _Profile(surfaces, row, [top]).end(side * step, z) for side in (-1, 1)
        ]
    return ends


class _LostError(Exception):
    """No valid parameters were found at the value to be held."""


@dataclass(frozen=True)
class _Profile:
    surfaces: Sequence[Surface]
    row: Floats
    """The profiled parameter is this combination of the surface's."""
    visited: list[Point]

    def end(self, step: float, z: float) -> float:
        from scipy.optimize import brentq

        top = self.visited[0]

        def excess(value: float) -> float:
            return float(np.sqrt(2 * max(top.value - self._best(value).value, 0)) - z)

        near = centre = float(self.row @ top.parameters)
        try:
            for doubling in range(_DOUBLINGS):
                far = centre + step * 2**doubling
                if excess(far) > 0:
                    return float(brentq(excess, near, far, xtol=1e-8 * abs(step)))
                near = far
        except (_LostError, ValueError):
            return np.nan
        return float(np.copysign(np.inf, step))

    def _best(self, value: float) -> Point:
        point = min(self.visited, key=lambda p: abs(self.row @ p.parameters - value))
        share = 1.0
        for _ in range(_MOST_MOVES):
            inverse = damped_inverse(point.information)[0]
            if inverse is None:
                break
            # The others follow as they would if the surface were quadratic.
            follow = inverse.times(self.row)
            move = share * (value - self.row @ point.parameters) / (self.row @ follow)
            if (found := self._climbed(point.parameters + move * follow)) is None:
                share /= 2
            elif share < 1:
                point, share = found, 1.0
            else:
                self.visited.append(found)
                return found
        raise _LostError

    def _climbed(self, start: Floats) -> Point | None:
        best = None
        for number, surface in enumerate(self.surfaces):
            held = _HeldSurface(surface, self.row)
            if (point := held.at(start)) is None:
                return best
            result = maximise(held, point, 100, stop_if_flat=True)
            assert isinstance(result.point.information, _HeldCurvature)
            found = replace(result.point, information=result.point.information.free)
            if result.converged and not number:
                return found
            start = found.parameters if number else start
            if best is None or found.value > best.value:
                best = found
        return best


@dataclass(frozen=True)
class _HeldSurface:
    """A surface on which Newton's steps leave ``row @ parameters`` as it is."""

    free: Surface
    row: Floats

    @property
    def weights(self) -> Floats:
        return self.free.weights

    def at(self, parameters: Floats) -> Point | None:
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
