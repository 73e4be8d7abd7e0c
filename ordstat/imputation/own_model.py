"""A predictor's own model: its distribution given the other predictors, without the outcome.

A number is cut into narrow bands, whose shares are free. So its shape is learned, whatever its
skew, bounds or ties, and every draw is a value that was observed.
"""

import numpy as np
from numpy.random import Generator
from scipy import special

from ordstat.imputation.columns import ChainColumn
from ordstat.imputation.equation import Layout
from ordstat.imputation.group_effects import Groups
from ordstat.imputation.regressors import SKEWED_ABOVE
from ordstat.imputation.tilting import TiltedEquation, drawn_by_score
from ordstat.models.likelihood.families import AdjacentFamily
from ordstat.system.arrays import Floats, Ints

_FEWEST_IN_BAND = 4
_EDGES = special.ndtr(np.linspace(-3, 3, 25))  # as shares of the observed values
_NEW_ABOVE = 0.1  # the share of a function's spread that the earlier ones leave
_MASS_FROM = 0.2  # the share of the values that one of them has
_SHAPES_BELOW = 0.05  # a p-value
_UNITS_A_SHAPER = 30
_TWO_BANDS = np.array([[-0.5], [0.5]])


class OwnModel:
    """One predictor's model. Its units are rows, or the groups to which the value belongs."""

    def __init__(
        self,
        column: ChainColumn,
        examples: Ints,
        regressors: Floats,
        groupings: tuple[Groups, ...],
    ) -> None:
        """`examples` has a row of each unit."""
        is_observed = ~column.is_missing[examples]
        donors, is_known = examples[is_observed], ~column.is_missing
        bands = _bands(column, donors)
        values, firsts = np.unique(column.values[donors], return_index=True)
        self.band_of = np.zeros(len(column.values), dtype=np.intp)
        self.band_of[is_known] = bands[firsts][
            values.searchsorted(column.values[is_known])
        ]
        self.donors = donors[np.argsort(bands, kind="stable")]
        self.counts = np.bincount(bands)
        self.firsts = self.counts.cumsum() - self.counts
        self.has_bands_of_one_value = len(values) == len(self.counts)
        self.groupings = groupings
        if column.kind == "unordered" or len(self.counts) <= 2:
            # Levels without an order are told apart one at a time, from the commonest on.
            bases: list[Floats] = [_TWO_BANDS] * (len(self.counts) - 1)
            self.shapers: Ints = np.arange(0)
        else:
            bases = [_basis(column.values[donors], bands)]
            self.shapers = _shapers(regressors[:, is_observed], bases[0][bands])
        self.columns, units = self._columns(regressors), np.arange(len(examples))
        sizes = len(regressors), len(self.shapers)
        self.equations = [
            TiltedEquation(
                Layout(AdjacentFamily(), len(basis) - 1, *sizes, groupings=groupings),
                basis if len(self.shapers) else basis[:, :1],
                self.columns,
                units,
            )
            for basis in bases
        ]

    def _columns(self, regressors: Floats) -> Floats:
        intercepts = np.ones((len(self.groupings), regressors.shape[1]))
        return np.concatenate([regressors, regressors[self.shapers], intercepts])

    def draw(self, regressors: Floats, sources: Ints, rng: Generator) -> None:
        """Draw the parameters, given the row from which each unit has its present value."""
        self.columns, bands = self._columns(regressors), self.band_of[sources]
        for step, equation in enumerate(self.equations):
            if step:
                equation.fit_to(np.flatnonzero(bands >= step))
            equation.draw(
                self.columns, (bands - step).clip(0, equation.layout.n_cuts), rng
            )

    def candidates(
        self, units: Ints, count: int, rng: Generator, shifts: Floats | None = None
    ) -> Ints:
        """Draw `count` donors for each unit, with any `shifts` by equation, draw and unit."""
        shape = count, len(units)
        bands = np.zeros(shape, dtype=np.intp)
        for step, equation in enumerate(self.equations):
            scores = equation.scores(self.columns, units)[:, None]
            if shifts is not None:
                scores = scores + equation.basis[:, :1, None] * shifts[step]
            bands += (bands == step) * drawn_by_score(scores, rng.random(shape))
        within = (rng.random(shape) * self.counts[bands]).astype(np.intp)
        return np.asarray(self.donors[self.firsts[bands] + within])

    def every_band(self, units: Ints) -> tuple[Ints, Floats]:
        """Return a donor of each band, and the log probabilities by band and unit.

        Those of a unit may all be off by a constant.
        """
        log_p = np.zeros((len(self.counts), len(units)))
        for step, equation in enumerate(self.equations):
            scores = equation.scores(self.columns, units)
            if self.equations[1:]:
                scores -= np.logaddexp(*scores)
            log_p[step : step + len(scores)] += scores
            log_p[step + len(scores) :] += scores[-1]
        return self.donors[self.firsts], log_p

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
        for change, equation in zip(changes, self.equations, strict=True):
            equation.effects[grouping].values[groups, 0] += change


def _basis(values: Floats, bands: Ints) -> Floats:
    """Return uncorrelated functions of the bands: a line, and then what changes the shape.

    The line is in the values, or in their normal scores if they are skewed.
    """
    shares = np.bincount(bands) / len(bands)
    values = values / abs(values).max()
    standard = (values - values.mean()) / values.std()
    means = np.bincount(bands, standard) / np.bincount(bands)
    scores = special.ndtri(shares.cumsum() - shares / 2)
    line, other = (
        (scores, means) if abs((standard**3).mean()) > SKEWED_ABOVE else (means, scores)
    )
    functions = [line, line**2, other]
    if shares.max() >= _MASS_FROM:
        functions.append(1.0 * (shares == shares.max()))
    basis = np.ones((len(shares), 1))
    for function in functions:
        left = function - basis @ (basis.T @ (shares * function))
        spread = np.sqrt(shares @ left**2)
        if (
            spread
            > _NEW_ABOVE * np.sqrt(shares @ (function - shares @ function) ** 2)
            > 0
        ):
            basis = np.column_stack([basis, left / spread])
    return basis[:, 1:]


def _shapers(regressors: Floats, functions: Floats) -> Ints:
    """Return the regressors that seem to change a column's shape, and not only to move it."""
    n_units, df = len(functions), functions.shape[1] - 1
    if not df:
        return np.arange(0)
    centred = regressors - regressors.mean(axis=1, keepdims=True)
    slopes = centred @ functions / n_units
    left = (centred.var(axis=1) - (slopes**2).sum(axis=1)).clip(min=1e-12)
    p_values = special.chdtrc(df, n_units * (slopes[:, 1:] ** 2).sum(axis=1) / left)
    best = np.argsort(p_values, kind="stable")[: n_units // _UNITS_A_SHAPER]
    return np.sort(best[p_values[best] < _SHAPES_BELOW])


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
