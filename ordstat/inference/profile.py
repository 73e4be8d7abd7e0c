"""Profile-likelihood intervals, by climbing the likelihood with one parameter held."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ordstat.errors import LimitError
from ordstat.inference.variance.variance import Variance
from ordstat.models.numerics.newton import (
    Convergence,
    Position,
    Surface,
    damped_inverse,
    first_point,
    maximise,
)
from ordstat.models.parametric import HasLikelihood
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats
from ordstat.system.progress import with_progress

_MAX_PARAMETERS = 500
_DOUBLINGS = 9
_HIGHER_BY = 1e-3  # of log-likelihood
_MOST_MOVES, _MOST_STEPS, _STEPS_BEFORE_DOUBT = 60, 100, 10


def profile_intervals(
    predictor: HasLikelihood, rows: Rows, variance: Variance, alpha: float
) -> Floats:
    """Return the two ends of each parameter's interval, with one row a parameter.

    An interval is unbounded on one side when the data are separated. An end is NaN if
    the profile could not be followed.
    """
    size = len(predictor.values)
    if size > _MAX_PARAMETERS:
        raise LimitError(
            f"This model has {size:,} parameters; profiling is limited to {_MAX_PARAMETERS}. "
            'Use method="wald" for intervals, and drop1() for likelihood-ratio tests.'
        )
    surfaces, to_values = predictor.surfaces(rows)
    top = first_point(surfaces[0].at(predictor.on_surface(to_values)))
    starts = [top]
    if len(surfaces) > 1 and (inside := surfaces[1].at(top.parameters)):
        starts.append(maximise(surfaces[1], inside, _MOST_STEPS).point)
    errors = np.sqrt(predictor.bread(rows).variances())
    reaches = variance.reference.profile_reach(variance.covariance, alpha)
    ends = np.empty((size, 2))
    for place in with_progress(range(size), size, "Profile"):
        row, z = to_values[place], reaches[place]
        # Without a standard error, the columns' own scale sets the first step.
        step = z * errors[place] if errors[place] > 0 else float(np.linalg.norm(row))
        height = partial(_height, surfaces, [[start] for start in starts], row)
        centre = float(row @ top.parameters)
        ends[place] = [_end(height, top.value, centre, s, z) for s in (-step, step)]
    return ends


def _end(
    height: Callable[[float], float], top: float, centre: float, step: float, z: float
) -> float:
    """Return where the profile has fallen by ``z**2 / 2``, in the direction of `step`."""
    from scipy.optimize import brentq

    def excess(value: float) -> float:
        drop = top - height(value)
        if not drop >= -_HIGHER_BY:
            raise ValueError("The profile was lost, or it passed a higher maximum.")
        return float(np.sqrt(2 * max(drop, 0)) - z)

    near = centre
    try:
        for doubling in range(_DOUBLINGS):
            far = centre + step * 2**doubling
            if excess(far) > 0:
                return float(brentq(excess, near, far, xtol=1e-8 * abs(step)))
            near = far
    except ValueError:
        return np.nan
    return float(np.copysign(np.inf, step))


def _height(
    surfaces: Sequence[Surface], paths: list[list[Position]], row: Floats, value: float
) -> float:
    """Return the maximum where ``row @ parameters`` is `value`, or NaN if none was found.

    `paths` holds the maxima found so far on the first surface and on any second one.
    """
    if len(paths) > 1:
        result = _moved(surfaces[0], paths[0], row, value, 1, _STEPS_BEFORE_DOUBT)
        if result and result.converged:
            return result.point.value
    result = _moved(surfaces[len(paths) - 1], paths[-1], row, value)
    for surface in surfaces[2:]:
        if not result or not (start := surface.at(result.point.parameters)):
            return np.nan
        result = maximise(surface, start, _MOST_STEPS, held=row)
    return result.point.value if result else np.nan


def _moved(
    surface: Surface,
    path: list[Position],
    row: Floats,
    value: float,
    moves: int = _MOST_MOVES,
    steps: int = _MOST_STEPS,
) -> Convergence | None:
    """Go from the nearest point of the path to the maximum at `value`, and add that."""
    point = min(path, key=lambda p: abs(row @ p.parameters - value))
    share = 1.0
    for _ in range(moves):
        inverse = damped_inverse(point.information)[0]
        if inverse is None:
            break
        # The others follow as they would if the surface were quadratic.
        follow = inverse(row)
        move = share * (value - row @ point.parameters) / (row @ follow)
        if (start := surface.at(point.parameters + move * follow)) is None:
            share /= 2
            continue
        result = maximise(surface, start, steps, held=row)
        if share == 1:
            if result.converged or steps == _MOST_STEPS:
                path.append(result.point)
            return result
        point, share = result.point, 1.0
    return None
