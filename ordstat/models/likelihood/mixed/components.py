"""The standard deviations, correlations and intraclass correlations, with their intervals.

To profile a quantity, a spring pulls it towards a target. Wherever the likelihood and the
spring balance is a point of the profile, and the spring's force is the profile's slope there.
So no quantity needs parameters of its own, whether it is a deviation or a correlation.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import optimize, special

from ordstat.formula.groups import lies_within
from ordstat.models.likelihood.mixed.few_groups import Adjusted
from ordstat.models.likelihood.mixed.likelihood import MarginalLikelihood, MarginalPoint
from ordstat.models.likelihood.mixed.search import Climb, climbed
from ordstat.models.likelihood.mixed.solution import MixedSolution
from ordstat.models.numerics.links import LINKS
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats

Quantity: TypeAlias = Callable[[Floats], float]
"""A function of all the likelihood's parameters."""

_STEP = 1e-6
_STIFFNESS = 20  # times the profile's own curvature
_BALANCED_WITHIN, _FOUND_WITHIN, _LOST_BEYOND = 0.01, 0.02, 0.3  # standard errors
_MOST_TARGETS, _MOST_STEPS, _MOST_FAILURES = 25, 60, 3
_AT_BOUND_WITHIN = 0.005  # of the way there
_UNBOUNDED_ABOVE = 100  # latent spreads

_COLUMNS = ["group", "term", "kind", "estimate", "std_error", "conf_low", "conf_high"]
_ONE_WITHIN = 1e-9


def _gradient_of(
    quantity: Quantity, parameters: Floats, likelihood: MarginalLikelihood
) -> Floats:
    """Differentiate numerically a quantity that only the scale and variance parameters affect."""
    gradient = np.zeros(len(parameters))
    least = min(likelihood.spread(parameters), 1) / 100
    for place in range(likelihood.n_linear, len(parameters)):
        step = np.zeros(len(parameters))
        step[place] = _STEP * max(abs(parameters[place]), least)
        rise = quantity(parameters + step) - quantity(parameters - step)
        gradient[place] = rise / (2 * step[place])
    return gradient


@dataclass(frozen=True)
class _Spring:
    adjusted: Adjusted
    quantity: Quantity
    stiffness: float
    target: float

    def force(self, parameters: Floats) -> float:
        return self.stiffness * (self.target - self.quantity(parameters))

    def direction(self, parameters: Floats) -> Floats:
        return _gradient_of(
            self.quantity, parameters, self.adjusted.solution.likelihood
        )

    def added_to(self, point: MarginalPoint, sign: int = 1) -> MarginalPoint:
        force = self.force(point.parameters)
        return replace(
            point,
            value=point.value - sign * force**2 / (2 * self.stiffness),
            gradient=point.gradient + sign * force * self.direction(point.parameters),
        )

    def at(self, parameters: Floats, near: MarginalPoint) -> MarginalPoint | None:
        point = self.adjusted.at(parameters, near)
        return self.added_to(point) if point else None

    def balanced(self, start: MarginalPoint) -> MarginalPoint | None:
        """Return the point of the profile at which it comes to rest."""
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
    """Return the end of the interval that lies towards `bound`, or NaN if the profile is lost.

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
    error = np.linalg.norm(_gradient_of(quantity, nudged, likelihood) @ adjusted.root)
    if room < z * error / 10:
        return bound
    # Distances are from the centre. The end lies between `near` and `far`.
    farthest = room * (1 - _AT_BOUND_WITHIN / 3)
    near = 0.0
    far = np.inf
    distance = min(z * float(error), 0.8 * room)
    slope = distance / error**2
    start = inside
    failures = 0
    for _ in range(_MOST_TARGETS):
        # The target stays short of the bound, where a deviation has a corner.
        stiffness = max(_STIFFNESS * (z / distance) ** 2, slope / (room - distance))
        target = centre + sign * (distance + slope / stiffness)
        spring = _Spring(adjusted, quantity, stiffness, target)
        if (point := spring.balanced(start)) is None:
            failures += 1
            if failures == _MOST_FAILURES:
                break
            distance = (near + distance) / 2
            start = inside
            continue
        reached = sign * (quantity(point.parameters) - centre)
        height = np.sqrt(2 * max(top.value - point.value, 1e-12))
        steepness = max(sign * spring.force(point.parameters) / height, 1e-300)
        is_at_bound = reached > room * (1 - _AT_BOUND_WITHIN)
        variances = abs(point.parameters[likelihood.n_fixed :])
        spread = likelihood.spread(point.parameters)
        is_vast = variances.max() > _UNBOUNDED_ABOVE * spread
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


@dataclass(frozen=True)
class Components:
    solution: MixedSolution
    adjusted: Adjusted | None
    """The maximum of the adjusted likelihood. Without it there are only estimates."""
    rows: Rows
    alpha: float
    has_intervals: bool = True

    def frame(self) -> pd.DataFrame:
        """Return one row for each "sd", "correlation" and "icc", grouping by grouping."""
        records = (
            (group.grouping.name, *record)
            for place, group in enumerate(self.rows.design.random)
            for record in (*self._of_effects(place), *self._intraclass(place))
        )
        frame = pd.DataFrame(records, columns=_COLUMNS)
        if self.has_intervals:
            return frame
        return frame.assign(conf_low=np.nan, conf_high=np.nan)

    def _span(self, place: int) -> range:
        """Return where the effects of one of the design's groupings stand among a row's."""
        layout = self.solution.likelihood.layout
        widths = [len(each) for each in layout.places][: layout.order.index(place) + 1]
        return range(sum(widths[:-1]), sum(widths))

    def _of_effects(self, place: int) -> Iterator[tuple[Any, ...]]:
        grouping = self.rows.design.random[place].grouping
        span = self._span(place)
        names, may_vanish = grouping.names, []
        sizes = [len(block) for block in grouping.blocks for _ in block]
        for name, effect, size in zip(names, span, sizes, strict=True):
            numbers = self._from_zero(partial(self._deviation, effect), np.inf, size)
            may_vanish.append(numbers[2] == 0)
            yield name, "sd", *numbers
        pairs = (pair for block in grouping.blocks for pair in combinations(block, 2))
        for a, b in pairs:
            correlation = partial(self._correlation, span[a], span[b])
            numbers = self._up_to_one(correlation, may_vanish[a] or may_vanish[b])
            yield f"{names[a]}, {names[b]}", "correlation", *numbers

    def _intraclass(self, place: int) -> Iterator[tuple[Any, ...]]:
        """Return the share of the latent variance that is common to the rows of one group."""
        likelihood, random = self.solution.likelihood, self.rows.design.random
        error_variance = LINKS[likelihood.family.link].variance
        # Only a cumulative link has one latent variable behind all the ranks.
        if np.isinf(error_variance) or not likelihood.family.is_ordered:
            return
        around = [
            other
            for other, group in enumerate(random)
            if lies_within(random[place].codes, group.codes)
        ]
        shared = [effect for other in around for effect in self._span(other)]
        sizes = [len(b) for other in around for b in random[other].grouping.blocks]
        df = sum(size * (size + 1) // 2 for size in sizes)
        shares = likelihood.weights / likelihood.weights.sum()
        squares = (likelihood.columns * shares) @ likelihood.columns.T

        def root_of_share(parameters: Floats) -> float:
            triangle = likelihood.loadings.triangle(parameters)
            parts = (triangle * (squares @ triangle)).sum(axis=0)
            spreads = likelihood.precision(parameters) ** -2
            noise = shares @ spreads if np.ndim(spreads) else spreads
            total = parts.sum() + error_variance * noise
            return float(np.sqrt(parts[shared].sum() / total))

        # Its root is profiled, since that behaves as a deviation does.
        root, error, low, high = self._from_zero(root_of_share, 1.0, df)
        yield "", "icc", root**2, 2 * root * error, low**2, high**2

    def _deviation(self, effect: int, parameters: Floats) -> float:
        root = self.solution.likelihood.loadings.root(parameters)
        return float(np.linalg.norm(root[effect]))

    def _correlation(self, a: int, b: int, parameters: Floats) -> float:
        one, other = self.solution.likelihood.loadings.root(parameters)[[a, b]]
        lengths = np.linalg.norm(one) * np.linalg.norm(other)
        return float(one @ other / lengths) if lengths else np.nan

    def _from_zero(
        self, quantity: Quantity, most: float, df: int
    ) -> tuple[float, float, float, float]:
        """Return the estimate, error and interval of something that cannot be negative.

        At zero, `df` variances and covariances vanish, so the profile falls further there
        by chance alone. Zero is left out only if the boundary test rejects it.
        """
        estimate = quantity(self.solution.point.parameters)
        low = self._end(quantity, 0.0) if estimate else 0.0
        if df > 1 and low > 0:
            alpha = _alpha_at_zero(self.alpha, df)
            low = 0.0 if self._end(quantity, 0.0, alpha) == 0 else low
        high = self._end(quantity, most)
        error = self._error(quantity) if estimate else np.nan
        return estimate, error, min(low, estimate), max(high, estimate)

    def _up_to_one(
        self, quantity: Quantity, is_free: bool
    ) -> tuple[float, float, float, float]:
        """Return the estimate, error and interval of a correlation.

        It `is_free` if either deviation could be zero.
        """
        estimate = quantity(self.solution.point.parameters)
        if abs(estimate) > 1 - _ONE_WITHIN:
            estimate = float(np.sign(estimate))
        low, high = (
            bound if is_free or estimate == bound else self._end(quantity, bound)
            for bound in (-1.0, 1.0)
        )
        error = self._error(quantity) if abs(estimate) < 1 else np.nan
        return estimate, error, min(low, estimate), max(high, estimate)

    def _end(
        self, quantity: Quantity, bound: float, alpha: float | None = None
    ) -> float:
        if self.adjusted is None or not self.has_intervals:
            return np.nan
        return profile_end(self.adjusted, quantity, bound, alpha or self.alpha)

    def _error(self, quantity: Quantity) -> float:
        if self.adjusted is None:
            return np.nan
        solution = self.solution
        gradient = _gradient_of(
            quantity, solution.point.parameters, solution.likelihood
        )
        return float(np.linalg.norm(gradient @ solution.root))


def _alpha_at_zero(alpha: float, df: int) -> float:
    """Return the level at which one degree of freedom has the boundary test's critical value."""
    critical = optimize.brentq(
        lambda ratio: special.chdtrc([df - 1, df], ratio).mean() - alpha,
        *special.chdtri([df - 1, df], alpha),
    )
    return float(special.chdtrc(1, critical))
