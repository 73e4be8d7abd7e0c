"""What the curvature says where Newton's method stopped, and how to say it."""

from collections.abc import Iterable

import numpy as np

from ordstat.arrays import Floats
from ordstat.errors import ConvergenceWarning, OrdstatWarning, SeparationWarning, listed
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.numerics.newton import Convergence

_FLAT_BELOW = 1e-9  # of curvature, for each row
_UPWARDS_ABOVE = 1e-6  # for each row
_LOADS_ABOVE = 1e-4


def parameters_for(values: Floats, to_values: Floats) -> Floats:
    """Undo the linear map from an objective's parameters to the reported values."""
    if len(to_values) == len(to_values.T):
        return np.linalg.solve(to_values, values)
    units = abs(to_values).max(axis=1)
    return np.asarray(np.linalg.pinv(to_values / units[:, None]) / units @ values)


def covariance_at(
    result: Convergence, to_values: Floats, nobs: float
) -> RootCovariance:
    """The inverse information, with the values that have no finite estimate marked.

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
    """The warning for a fit in which the parameters of these `names` are undefined."""
    if covariance.flat is None:
        return ConvergenceWarning(
            f"The fit did not converge in {result.iterations} iterations, so the "
            "estimates are not a maximum and have no standard errors. Look for wild "
            f"values, or {remedy}."
        )
    return SeparationWarning(
        f"The data set no bounds on {listed(names, most=6)}, so there is no estimate or "
        "standard error there. The log-likelihood and the other parameters are usable. "
        f"This is separation, as when a group has no rows in some rank: {remedy}."
    )


def firth_advice(link: str = "logit", thresholds: str = "flexible") -> str:
    options = ["firth=True"]
    if thresholds != "flexible":
        options.insert(0, f'thresholds="{thresholds}"')
    if link != "logit":
        options.insert(0, f'"{link}"')
    return f"get finite estimates with model=ordstat.models.Cumulative({', '.join(options)})"
