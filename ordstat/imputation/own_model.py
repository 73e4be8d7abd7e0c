"""A predictor's own model: its distribution given the other predictors, without the outcome.

A number is cut into narrow bands, whose thresholds a probit model estimates. So its shape is
learned, whatever its skew, bounds or ties, and every draw is a value that was observed.
"""

import numpy as np
from numpy.random import Generator
from scipy import special

from ordstat.imputation.columns import ChainColumn
from ordstat.imputation.equation import Equation, Layout
from ordstat.imputation.group_effects import Groups
from ordstat.models.likelihood.families import CumulativeFamily
from ordstat.system.arrays import Floats, Ints

_FEWEST_IN_BAND = 4
_EDGES = special.ndtr(np.linspace(-3, 3, 31))  # as shares of the observed values


class OwnModel:
    """Its units are rows, or else the groups to which the value belongs."""

    def __init__(
        self,
        column: ChainColumn,
        donors: Ints,
        regressors: Floats,
        groupings: tuple[Groups, ...],
    ) -> None:
        """`donors` has a row for each unit that was observed."""
        bands = _bands(column, donors)
        self.band_of = np.zeros(len(column.values), dtype=np.intp)
        is_known = ~column.is_missing
        values, examples = np.unique(column.values[donors], return_index=True)
        self.band_of[is_known] = bands[examples][
            values.searchsorted(column.values[is_known])
        ]
        self.donors, self.counts = (
            donors[np.argsort(bands, kind="stable")],
            np.bincount(bands),
        )
        self.groupings, self.is_probit = groupings, column.kind == "number"
        # Levels without an order are told apart one at a time, from the commonest on.
        n_cuts = len(self.counts) - 1
        steps = [1] * n_cuts if column.kind == "unordered" or not n_cuts else [n_cuts]
        family = CumulativeFamily("probit" if self.is_probit else "logit")
        columns, units = self._columns(regressors), np.arange(regressors.shape[1])
        layouts = (
            Layout(family, n, len(regressors), groupings=groupings) for n in steps
        )
        self.equations = [Equation(layout, columns, units) for layout in layouts]
        self._latent: list[Floats] = []

    def _columns(self, regressors: Floats) -> Floats:
        return np.vstack(
            [regressors, np.ones((len(self.groupings), regressors.shape[1]))]
        )

    def draw(self, regressors: Floats, sources: Ints, rng: Generator) -> None:
        """Draw the parameters, given the row from which each unit has its present value."""
        columns, bands = self._columns(regressors), self.band_of[sources]
        self._latent = []
        for step, equation in enumerate(self.equations):
            if step:
                equation.fit_to(np.flatnonzero(bands >= step))
            equation.draw(columns, (bands - step).clip(0, equation.layout.n_cuts), rng)
            self._latent.append(equation.latent(columns, np.arange(len(bands))))

    def candidates(
        self, units: Ints, count: int, rng: Generator, shifts: Floats | None = None
    ) -> Ints:
        """Draw `count` donors for each unit, with any `shifts` by equation, draw and unit."""
        shape = count, len(units)
        bands = np.zeros(shape, dtype=np.intp)
        for step, equation in enumerate(self.equations):
            latent = (
                rng.normal(size=shape) if self.is_probit else rng.logistic(size=shape)
            )
            latent += self._latent[step][units] + (
                0 if shifts is None else shifts[step]
            )
            bands += (bands == step) * equation.thresholds.searchsorted(latent)
        firsts = self.counts.cumsum() - self.counts
        places = firsts[bands] + (rng.random(shape) * self.counts[bands]).astype(
            np.intp
        )
        return np.asarray(self.donors[places])

    def other_intercepts(
        self, grouping: int, groups: Ints, count: int, rng: Generator
    ) -> Floats:
        """Draw some groups' intercepts afresh. Return the changes by equation, draw and group."""
        changes = np.zeros((len(self.equations), count, len(groups)))
        for change, equation in zip(changes, self.equations, strict=True):
            effects = equation.effects[grouping]
            change += rng.normal(0, np.sqrt(effects.covariance[0, 0]), change.shape)
            change -= effects.values[groups, 0]
        return changes

    def move_intercepts(self, grouping: int, groups: Ints, changes: Floats) -> None:
        codes = self.groupings[grouping].codes
        for step, equation in enumerate(self.equations):
            moves = np.zeros(codes.max() + 1)
            moves[groups] = changes[step]
            equation.effects[grouping].values[:, 0] += moves
            self._latent[step] += moves[codes]


def _bands(column: ChainColumn, donors: Ints) -> Ints:
    """Number the donors' bands or levels from 0. Equal values always share one."""
    _, codes, counts = np.unique(
        column.values[donors], return_inverse=True, return_counts=True
    )
    if column.kind == "unordered":
        return np.argsort(np.argsort(-counts, kind="stable"))[codes]
    if column.kind == "ordered" or len(counts) <= 2:
        return codes
    # A band may end after any value. It does at the ends nearest to the edges, on both sides.
    below = counts.cumsum()[:-1]
    after = below.searchsorted(_EDGES * len(donors)).clip(max=len(below) - 1)
    is_tied = counts[after] >= _FEWEST_IN_BAND
    ends, last = [], 0
    for place in np.unique([*after, *(after[is_tied] - 1).clip(min=0)]):
        if min(below[place] - last, len(donors) - below[place]) >= _FEWEST_IN_BAND:
            ends.append(place)
            last = below[place]
    return np.searchsorted(ends or [len(below) // 2], codes)
