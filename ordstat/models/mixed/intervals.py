"""Profile-likelihood intervals for functions of the variance parameters.

A spring pulls the function towards a target. Wherever the likelihood and the spring
balance is a point of the profile, and the spring's force is the profile's slope there.
So no function needs parameters of its own, whether it is a deviation or a correlation.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy import special

from ordstat.arrays import Floats
from ordstat.models.mixed.few_groups import Adjusted
from ordstat.models.mixed.likelihood import MarginalLikelihood, Point
from ordstat.models.mixed.search import Climb, climbed

Quantity: TypeAlias = Callable[[Floats], float]
"""A function of all the likelihood's parameters."""

_STEP = 1e-6
_STIFFNESS = 20  # times the profile's own curvature
_BALANCED_WITHIN, _FOUND_WITHIN, _LOST_BEYOND = 0.01, 0.02, 0.3  # standard errors
_MOST_TARGETS, _MOST_STEPS, _MOST_FAILURES = 25, 60, 3
_AT_BOUND_WITHIN = 0.005  # of the way there
_UNBOUNDED_ABOVE = 100  # latent spreads


def gradient_of(
    quantity: Quantity, parameters: Floats, likelihood: MarginalLikelihood
) -> Floats:
    """By differences, for a quantity that only the scale and variance parameters affect."""
    found, least = (
        np.zeros(len(parameters)),
        min(likelihood.spread(parameters), 1) / 100,
    )
    for place in range(likelihood.n_linear, len(parameters)):
        step = np.zeros(len(parameters))
        step[place] = _STEP * max(abs(parameters[place]), least)
        rise = quantity(parameters + step) - quantity(parameters - step)
        found[place] = rise / (2 * step[place])
    return found


@dataclass(frozen=True)
class _Spring:
    adjusted: Adjusted
    quantity: Quantity
    stiffness: float
    target: float

    def force(self, parameters: Floats) -> float:
        return self.stiffness * (self.target - self.quantity(parameters))

    def direction(self, parameters: Floats) -> Floats:
        return gradient_of(self.quantity, parameters, self.adjusted.solution.likelihood)

    def added_to(self, point: Point, sign: int = 1) -> Point:
        force = self.force(point.parameters)
        return replace(
            point,
            value=point.value - sign * force**2 / (2 * self.stiffness),
            gradient=point.gradient + sign * force * self.direction(point.parameters),
        )

    def at(self, parameters: Floats, near: Point) -> Point | None:
        point = self.adjusted.at(parameters, near)
        return self.added_to(point) if point else None

    def balanced(self, start: Point) -> Point | None:
        """The point of the profile at which it comes to rest."""
        root = self.adjusted.root
        along = self.direction(start.parameters) @ root * np.sqrt(self.stiffness)
        size = np.sqrt(1 + along @ along)
        root = root - np.outer(root @ along, along) / (size * (size + 1))
        state = Climb(self.added_to(start), root)
        state = climbed(self.at, state, _BALANCED_WITHIN, _MOST_STEPS)
        return self.added_to(state.point, -1) if state.distance < _LOST_BEYOND else None


@np.errstate(all="ignore")
def profile_end(
    adjusted: Adjusted, quantity: Quantity, bound: float, alpha: float
) -> float:
    """The end of the interval that lies towards `bound`, or NaN if the profile is lost.

    The profile's `height` is the root of twice its fall from the top, and the end is where
    that equals z. It is nearly straight in the quantity, so Newton's method finds the end.
    """
    top, likelihood = adjusted.point, adjusted.solution.likelihood
    z, centre = -special.ndtri(alpha / 2), quantity(top.parameters)
    nudged = adjusted.off_zero(top.parameters)
    inside = top if nudged is top.parameters else adjusted.at(nudged, top)
    if inside is None or np.isnan(centre):
        return np.nan
    sign, room = np.sign(bound - centre), abs(bound - centre)
    error = np.linalg.norm(gradient_of(quantity, nudged, likelihood) @ adjusted.root)
    if room < z * error / 10:
        return bound
    # Distances are from the centre. The end lies between `near` and `far`.
    farthest = room * (1 - _AT_BOUND_WITHIN / 3)
    near, far, distance = 0.0, np.inf, min(z * float(error), 0.8 * room)
    slope, start, failures = distance / error**2, inside, 0
    for _ in range(_MOST_TARGETS):
        # The target stays short of the bound, where a deviation has a corner.
        stiffness = max(_STIFFNESS * (z / distance) ** 2, slope / (room - distance))
        target = centre + sign * (distance + slope / stiffness)
        spring = _Spring(adjusted, quantity, stiffness, target)
        if (point := spring.balanced(start)) is None:
            if (failures := failures + 1) == _MOST_FAILURES:
                break
            distance, start = (near + distance) / 2, inside
            continue
        reached = sign * (quantity(point.parameters) - centre)
        height = np.sqrt(2 * max(top.value - point.value, 1e-12))
        steepness = max(sign * spring.force(point.parameters) / height, 1e-300)
        is_at_bound = reached > room * (1 - _AT_BOUND_WITHIN)
        variances = abs(point.parameters[likelihood.n_fixed :])
        is_vast = variances.max() > _UNBOUNDED_ABOVE * likelihood.spread(
            point.parameters
        )
        if height < z and (is_at_bound or is_vast):
            return bound
        distance = reached + (z - height) / steepness
        if abs(height - z) < _FOUND_WITHIN and not is_at_bound:
            return float(centre + sign * min(distance, room))
        if height < z:
            near, inside = reached, point
        else:
            far = reached
        if not near < distance < far:
            distance = (near + far) / 2
        distance = min(distance, farthest, 5 * max(reached, z * error))
        slope, start = steepness * z, inside if is_at_bound else point
    return np.nan
