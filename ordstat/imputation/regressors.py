"""The columns of a chain as regressors, and which of them each equation takes.

A number is centred, in units of two standard deviations. A level is 0 or 1, less its share.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import special, stats

from ordstat.imputation.columns import ChainColumn
from ordstat.system.arrays import Bools, Floats, Ints

_WIDE_ABOVE = 80  # regressors
_MOST_CODES = 10
_APART_ABOVE = 4  # standard deviations of the observed rows
_FEWEST_ALIKE = 5  # observed rows that resemble those with gaps
_DETAIL_BELOW = 0.01  # a p-value
SKEWED_ABOVE = 1.0


@dataclass(frozen=True)
class Regressors:
    values: Floats
    """One row a regressor, with NaN in the gaps."""
    owners: Ints
    """The column that each comes from."""
    is_detail: Bools
    """Whether it holds only what a column has beyond a straight line."""
    is_square: Bools
    """Whether it is the detail of a number with many values."""

    @classmethod
    def of(
        cls, columns: Sequence[ChainColumn], *, with_curves: bool = False
    ) -> "Regressors":
        """`with_curves`, numbers have details too, and a skewed one has its normal scores."""
        is_wide = sum(column.width for column in columns) > _WIDE_ABOVE
        blocks, details = [], []
        for column in columns:
            lines = _coded(column)
            rest = lines[:0]
            if len(lines) and is_wide and column.kind == "ordered":
                lines, rest = np.split(_line_and_rest(column.values), [1])
            elif len(lines) and with_curves and column.kind == "number":
                lines, rest = _with_curves(column.values, lines)
            blocks.append(np.where(column.is_missing, np.nan, np.vstack([lines, rest])))
            details.append(np.arange(len(blocks[-1])) >= len(lines))
        owners = np.repeat(np.arange(len(blocks)), list(map(len, blocks)))
        is_detail = np.concatenate(details)
        is_varied = np.array(
            [_is_varied(c.values) and c.kind == "number" for c in columns]
        )
        return cls(np.vstack(blocks), owners, is_detail, is_detail & is_varied[owners])

    def span(self, column: int) -> slice:
        first, last = np.searchsorted(self.owners, [column, column + 1])
        return slice(first, last)

    def filled_at_random(self, rng: Generator) -> Floats:
        """Return the values, with each gap copying an observed row."""
        filled = self.values.copy()
        for column in np.unique(self.owners):
            block = filled[self.span(column)]
            is_gap = np.isnan(block[0])
            block[:, is_gap] = block[
                :, rng.choice(np.flatnonzero(~is_gap), is_gap.sum())
            ]
        return filled

    @cached_property
    def _centred(self) -> Floats:
        return np.nan_to_num(self.values)

    @cached_property
    def _is_present(self) -> Floats:
        return 1.0 * ~np.isnan(self.values)

    @cached_property
    def _gram(self) -> Floats:
        return np.asarray(self._centred @ self._centred.T)

    def _only_in_gaps(self, is_missing: Bools) -> Bools:
        """Flag the regressors that tell the gaps from the observed rows, as "withdrew" does.

        Nothing shows what they mean for the missing values, so their slopes would be arbitrary.
        """
        if not is_missing.any():
            return np.zeros(len(self.values), dtype=bool)
        sides = np.column_stack([~is_missing, is_missing]) * 1.0
        counts = (self._is_present @ sides).clip(min=1)
        observed, gaps = (self._centred @ sides / counts).T
        squares = np.einsum("rn,rn,n->r", self._centred, self._centred, sides[:, 0])
        spreads = np.sqrt((squares / counts[:, 0] - observed**2).clip(min=0))
        is_apart = abs(gaps - observed) > _APART_ABOVE * spreads + 1e-6
        # A rare level can be far from the mean, and still have observed rows to learn from.
        values = self.values[np.ix_(is_apart, ~is_missing)]
        are_alike = abs(values - gaps[is_apart, None]) < abs(
            values - observed[is_apart, None]
        )
        is_apart[is_apart] = are_alike.sum(axis=1) < _FEWEST_ALIKE
        return np.asarray(is_apart)

    def chosen_for(
        self, column: int, is_missing: Bools, among: Collection[int]
    ) -> Bools:
        """Flag the regressors of a column's equation, from the columns `among`.

        Another column keeps its details only if they say something of this one. All of them
        would be slow, and would fit mostly noise.
        """
        chosen = np.isin(self.owners, list(among)) & (self.owners != column)
        chosen &= ~self._only_in_gaps(is_missing)
        details, lines = chosen & self.is_detail, chosen & ~self.is_detail
        own = (self.owners == column) & ~self.is_detail
        if not (details.any() and own.any()):
            return np.asarray(chosen)
        gram = self._gram
        among_lines = gram[np.ix_(lines, lines)] + np.eye(lines.sum())
        slopes = np.linalg.solve(among_lines, gram[np.ix_(lines, own)])
        left = gram[:, own] - gram[:, lines] @ slopes
        n_known = (~np.isnan(self.values[own][0])).sum()
        variances = left[own].diagonal().clip(min=1e-12) / n_known
        sizes = (
            gram.diagonal()[details].clip(min=1e-12) * n_known / self.values.shape[1]
        )
        squares = (left[details] ** 2 / variances).sum(axis=1) / sizes
        owners, places = np.unique(self.owners[details], return_inverse=True)
        df = np.bincount(places) * own.sum()
        is_telling = special.chdtrc(df, np.bincount(places, squares)) < _DETAIL_BELOW
        return np.asarray(lines | (details & np.isin(self.owners, owners[is_telling])))


def _coded(column: ChainColumn) -> Floats:
    """Return a column's regressors. The commonest level has no dummy."""
    if not column.width:
        return np.empty((0, len(column.values)))
    known = column.values[~column.is_missing]
    if column.kind == "number":
        unit = abs(known).max() or 1.0  # so that no square overflows
        centred = column.values[None] / unit - (known / unit).mean()
        return np.asarray(centred / (2 * (known / unit).std() or 1.0))
    shares = np.bincount(known.astype(np.intp)) / len(known)
    others = np.delete(np.arange(len(shares)), shares.argmax())[:, None]
    return np.asarray((column.values == others) - shares[others])


def _line_and_rest(values: Floats) -> Floats:
    """Code a few values by uncorrelated contrasts, of which the first is a line."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    root, steps = np.sqrt(counts / counts.sum()), np.arange(len(counts))
    basis = np.column_stack([steps**0, steps, np.eye(len(root))[:, 2:]])
    contrasts = np.linalg.qr(basis * root[:, None])[0][:, 1:] / root[:, None]
    return np.asarray(
        contrasts.T[:, distinct.searchsorted(values).clip(max=steps[-1])] / 2
    )


def _is_varied(values: Floats) -> bool:
    return len(np.unique(values[~np.isnan(values)])) > _MOST_CODES


def _with_curves(values: Floats, line: Floats) -> tuple[Floats, Floats]:
    """Return a number's lines and details. If it has few values, it may be a code for groups."""
    is_known = ~np.isnan(values)
    if not _is_varied(values):
        return line, _line_and_rest(values)[1:]
    scores = special.ndtri(
        stats.rankdata(values, nan_policy="omit") / (is_known.sum() + 1)
    )
    scores -= scores[is_known].mean()
    if abs(((2 * line[0, is_known]) ** 3).mean()) > SKEWED_ABOVE:
        line = np.vstack([line, scores / 2])
    return line, (scores**2 - scores[is_known].var())[None] / 3
