"""The standard deviations, correlations and intraclass correlations, with their intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from ordstat.arrays import Floats
from ordstat.formula.groups import lies_within
from ordstat.frame.rows import Rows
from ordstat.models.mixed.few_groups import Adjusted
from ordstat.models.mixed.intervals import Quantity, gradient_of, profile_end
from ordstat.models.mixed.solution import MixedSolution
from ordstat.models.numerics.links import LINKS

_COLUMNS = "group term kind estimate std_error conf_low conf_high"
_ONE_WITHIN = 1e-9


@dataclass(frozen=True)
class Components:
    solution: MixedSolution
    adjusted: Adjusted | None
    """Without it there are only estimates."""
    rows: Rows
    alpha: float

    def frame(self) -> pd.DataFrame:
        """One row for each "sd", "correlation" and "icc", grouping by grouping."""
        records = (
            (group.grouping.name, *record)
            for place, group in enumerate(self.rows.design.random)
            for record in (*self._of_effects(place), *self._intraclass(place))
        )
        return pd.DataFrame(records, columns=_COLUMNS.split())

    def _span(self, place: int) -> range:
        """Where the effects of one of the design's groupings stand among a row's."""
        layout = self.solution.likelihood.layout
        widths = [len(each) for each in layout.places][: layout.order.index(place) + 1]
        return range(sum(widths[:-1]), sum(widths))

    def _of_effects(self, place: int) -> Iterator[tuple[Any, ...]]:
        grouping, span = self.rows.design.random[place].grouping, self._span(place)
        names, may_vanish = grouping.names, []
        sizes = [len(block) for block in grouping.blocks for _ in block]
        for name, effect, size in zip(names, span, sizes, strict=True):
            found = self._from_zero(partial(self._deviation, effect), np.inf, size)
            may_vanish.append(found[2] == 0)
            yield name, "sd", *found
        pairs = (pair for block in grouping.blocks for pair in combinations(block, 2))
        for a, b in pairs:
            correlation = partial(self._correlation, span[a], span[b])
            found = self._up_to_one(correlation, may_vanish[a] or may_vanish[b])
            yield f"{names[a]}, {names[b]}", "correlation", *found

    def _intraclass(self, place: int) -> Iterator[tuple[Any, ...]]:
        """The share of the latent variance that is common to the rows of one group."""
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
        """The estimate, error and interval of something that cannot be negative.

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
        """The same for a correlation, which `is_free` if either deviation could be zero."""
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
        if self.adjusted is None:
            return np.nan
        return profile_end(self.adjusted, quantity, bound, alpha or self.alpha)

    def _error(self, quantity: Quantity) -> float:
        if self.adjusted is None:
            return np.nan
        solution = self.solution
        gradient = gradient_of(quantity, solution.point.parameters, solution.likelihood)
        return float(np.linalg.norm(gradient @ solution.root))


def _alpha_at_zero(alpha: float, df: int) -> float:
    """The level at which one degree of freedom has the boundary test's critical value."""
    critical = optimize.brentq(
        lambda ratio: special.chdtrc([df - 1, df], ratio).mean() - alpha,
        *special.chdtri([df - 1, df], alpha),
    )
    return float(special.chdtrc(1, critical))
