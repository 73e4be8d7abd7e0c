"""The predictors' joint distribution, over which a row with gaps is predicted.

It is a covariance and a few summaries of each column, so it holds no row. A number enters by its
normal scores and a level by its dummy. A row's gaps are drawn in turn, each from its regression
on what is known by then, at fixed points. So a row's prediction depends on nothing but the row.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from scipy.stats import qmc

from ordstat.data.frames import is_time
from ordstat.data.ranks.levels import positions_in
from ordstat.formula.design import Recipe
from ordstat.formula.factors import levels_of
from ordstat.formula.gaps import terms_of_missingness
from ordstat.system.arrays import Floats

N_DRAWS = 64
_FEWEST_IN_BAND, _MOST_BANDS = 10, 40
_MOST_VALUES, _MOST_LEVELS = 10, 200
_RIDGE = 1e-6


@dataclass(frozen=True)
class Margin:
    """One column's own distribution: its levels, or else the means of its bands."""

    name: str
    levels: tuple[Hashable, ...]
    knots: Floats
    scores: Floats
    """The normal score at each of the knots."""
    is_whole: bool = False
    """Whether its numbers are all whole, as counts are."""

    @classmethod
    def of(cls, column: "pd.Series[Any]", is_factor: bool, n_tables: int) -> "Margin":
        name, nothing = str(column.name), np.empty(0)
        # An observed value recurs in every table, and in the gaps to which it was given.
        codes = pd.factorize(column)[0].reshape(n_tables, -1)
        n_observed = max((codes == codes[0]).all(axis=0).sum(), 1)
        fewest = int(_FEWEST_IN_BAND * len(column) / n_observed)
        if is_factor or column.dtype.kind != "f":
            # Unless the model lists its values, rare ones must stay unknown.
            if not is_factor:
                sizes = column.groupby(column, observed=True).transform("size")
                column = column[sizes >= fewest]
            return cls(name, levels_of(column), nothing, nothing)
        ordered = np.sort(column.to_numpy())
        values, counts = np.unique(ordered, return_counts=True)
        if len(values) <= _MOST_VALUES and counts.min() >= fewest:
            return cls(name, tuple(values.tolist()), values, nothing)
        size = len(ordered)
        reach = -special.ndtri(min(fewest / size, 0.5))
        count = int(np.clip(size // (3 * fewest), 2, _MOST_BANDS))
        edges = [0]
        for edge in (
            (size * special.ndtr(np.linspace(-reach, reach, count))).round().astype(int)
        ):
            if min(edge - edges[-1], size - edge) >= fewest:
                edges.append(edge)
        widths = np.diff([*edges, size])
        scores = special.ndtri((np.arange(size) + 0.5) / size)
        knots, scores = (
            np.add.reduceat(each, edges) / widths for each in (ordered, scores)
        )
        return cls(
            name, (), np.maximum.accumulate(knots), scores, not (values % 1).any()
        )

    @property
    def width(self) -> int:
        return len(self.levels) or min(len(self.knots), 1)

    def coded(self, column: "pd.Series[Any]") -> Floats:
        """Return a row for each value, which means nothing where that is missing."""
        if not len(self.knots):
            places = positions_in(self.levels, column)
            return np.asarray(places[:, None] == np.arange(self.width), dtype=float)
        values = np.nan_to_num(column.to_numpy(float))
        if self.levels:
            units = np.eye(self.width)
            return np.column_stack(
                [np.interp(values, self.knots, unit) for unit in units]
            )
        # Bands that share a value share the mean of their scores.
        knots, places = np.unique(self.knots, return_inverse=True)
        scores = np.bincount(places, self.scores) / np.bincount(places)
        return np.asarray(np.interp(values, knots, scores))[:, None]


@dataclass(frozen=True)
class PredictorDistribution:
    margins: tuple[Margin, ...]
    mean: Floats
    covariance: Floats

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        columns: Mapping[str, "pd.Series[Any]"],
        weights: Floats,
        n_tables: int,
    ) -> "PredictorDistribution":
        """Learn it from a stack of completed tables."""
        shown, factors = terms_of_missingness(recipe.formula), recipe.levels_of_columns
        margins = tuple(
            Margin.of(columns[name].rename(name), name in factors, n_tables)
            for name in recipe.formula.predictor_columns
            if not (name in shown or columns[name].hasnans or is_time(columns[name]))
        )
        margins = tuple(each for each in margins if 0 < each.width <= _MOST_LEVELS)
        blocks = [each.coded(columns[each.name]) for each in margins]
        coded = np.hstack([np.empty((len(weights), 0)), *blocks])
        shares = weights / weights.sum()
        mean = shares @ coded
        fewest = _FEWEST_IN_BAND * n_tables / 2
        centred = np.hstack(
            [coded[:, :0], *(_centred(each, shares, fewest) for each in blocks)]
        )
        covariance = centred.T * shares @ centred
        is_rare = ~centred.any(axis=0)
        covariance[is_rare, is_rare] = (shares @ (coded - mean) ** 2)[is_rare]
        return cls(margins, mean, covariance)

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.margins]

    @cached_property
    def _owners(self) -> Any:
        return np.repeat(
            np.arange(len(self.margins)), [each.width for each in self.margins]
        )

    @cached_property
    def _precision(self) -> Floats:
        return np.linalg.inv(self.covariance + _RIDGE * np.eye(len(self.mean)))

    @cached_property
    def _chances(self) -> Floats:
        """Points that fill the unit cube evenly, with one column for each of a row's gaps."""
        points = qmc.Sobol(max(len(self.margins), 1), scramble=False).random(N_DRAWS)
        return np.asarray(np.roll(points, -1, axis=0) + 0.5 / N_DRAWS)

    def filled(self, table: pd.DataFrame, count: int = N_DRAWS) -> pd.DataFrame:
        """Return `count` copies of the table, one under the other, with the gaps drawn.

        The first has the middle of each gap's distribution.
        """
        is_gap = table[self.names].isna().to_numpy()
        coded = (
            np.hstack([each.coded(table[each.name]) for each in self.margins])
            - self.mean
        )
        drawn = np.zeros((len(self.margins), count, len(table)))
        patterns, codes = np.unique(is_gap, axis=0, return_inverse=True)
        for code, pattern in enumerate(patterns):
            rows = np.flatnonzero(codes.ravel() == code)
            if len(gaps := np.flatnonzero(pattern)):
                drawn[gaps[:, None], :, rows] = self._drawn(gaps, coded[rows], count)
        copies = table.iloc[np.tile(np.arange(len(table)), count)].reset_index(
            drop=True
        )
        for margin, values, flags in zip(self.margins, drawn, is_gap.T, strict=True):
            if flags.any():
                rows = np.tile(flags, count)
                column, new = copies[margin.name].array.copy(), values.ravel()[rows]
                if margin.levels:
                    new = np.array(margin.levels, dtype=object)[new.astype(np.intp)]
                column[rows] = pd.array(new, dtype=column.dtype)
                copies[margin.name] = column
        return copies

    def _drawn(self, gaps: Any, coded: Floats, count: int) -> Floats:
        """Return numbers or the places of levels, by gap, row and draw."""
        is_unknown = np.isin(self._owners, gaps)
        owners, precision = self._owners[is_unknown], self._precision[is_unknown]
        covariance = np.linalg.inv(precision[:, is_unknown])
        means = -coded[:, ~is_unknown] @ (covariance @ precision[:, ~is_unknown]).T
        means = np.repeat((means + self.mean[is_unknown])[:, None], count, axis=1)
        drawn = np.empty((len(gaps), len(coded), count))
        for values, gap, chances in zip(
            drawn, gaps, self._chances[:count].T, strict=False
        ):
            margin, own = self.margins[gap], owners == gap
            within, expected = covariance[np.ix_(own, own)], means[..., own]
            if margin.levels:
                below = expected.clip(min=0).cumsum(axis=2)
                places = (below[..., :-1] < (chances * below[..., -1])[..., None]).sum(
                    axis=2
                )
                values[:], new = places, np.eye(margin.width)[places]
            else:
                new = expected + np.sqrt(within[0, 0]) * special.ndtri(chances)[:, None]
                # Ties leave the scores a variance below 1.
                place = np.flatnonzero(self._owners == gap)[0]
                spread = np.sqrt(self.covariance[place, place] + _RIDGE)
                scores = (new[..., 0] - self.mean[place]) / spread
                values[:] = np.interp(scores, margin.scores, margin.knots)
                if margin.is_whole:
                    values.round(out=values)
            slopes = np.linalg.solve(within, covariance[own])
            means = means + (new - expected) @ slopes
            covariance = covariance - covariance[:, own] @ slopes
        return drawn


def _centred(block: Floats, shares: Floats, fewest: float) -> Floats:
    """Centre a column's codes. A rare level's rows get none, as they would show in covariances."""
    is_rare = (block != 0).sum(axis=0) < fewest
    is_common = np.asarray(~block[:, is_rare].any(axis=1))
    mean = shares[is_common] @ block[is_common] / max(shares[is_common].sum(), 1e-300)
    return np.asarray((block - mean) * is_common[:, None])
