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
_DETAIL_BELOW = 0.01  # a p-value
_SKEWED_ABOVE = 1.0


@dataclass(frozen=True)
class Regressors:
    values: Floats
    """One row a regressor, with NaN in the gaps."""
    owners: Ints
    """The column that each comes from."""
    is_detail: Bools
    """Whether it holds only what an ordered column has beyond a straight line."""

    @classmethod
    def of(
        cls, columns: Sequence[ChainColumn], *, straightens: bool = False
    ) -> "Regressors":
        """With `straightens`, a skewed number also enters by its normal scores."""
        is_wide = sum(column.width for column in columns) > _WIDE_ABOVE
        blocks, details = [], []
        for column in columns:
            is_split = is_wide and column.kind == "ordered"
            block = _line_and_rest(column) if is_split else _coded(column)
            if (
                straightens
                and len(block)
                and column.kind == "number"
                and _is_skewed(column)
            ):
                block = np.vstack([block, _normal_scores(column)])
            blocks.append(np.where(column.is_missing, np.nan, block))
            details.append(is_split & (np.arange(len(block)) > 0))
        owners = np.repeat(np.arange(len(blocks)), list(map(len, blocks)))
        return cls(np.vstack(blocks), owners, np.concatenate(details))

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
    def _gram(self) -> Floats:
        centred = np.nan_to_num(self.values)
        return np.asarray(centred @ centred.T)

    def chosen_for(self, column: int, among: Collection[int]) -> Bools:
        """Flag the regressors of a column's equation, from the columns `among`.

        In a wide table, an ordered column keeps its details only if they say something of
        this one. All of them would be slow, and would fit mostly noise.
        """
        chosen = np.isin(self.owners, list(among)) & (self.owners != column)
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
    """The commonest level has no dummy."""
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


def _line_and_rest(column: ChainColumn) -> Floats:
    """Code an ordered column by uncorrelated contrasts, of which the first is a line."""
    if not column.width:
        return _coded(column)
    places = np.nan_to_num(column.values).astype(np.intp)
    root = np.sqrt(np.bincount(places[~column.is_missing]) / (~column.is_missing).sum())
    steps = np.arange(len(root))
    basis = np.column_stack([steps**0, steps, np.eye(len(root))[:, 2:]])
    contrasts = np.linalg.qr(basis * root[:, None])[0][:, 1:] / root[:, None]
    return np.asarray(contrasts.T[:, places] / 2)


def _is_skewed(column: ChainColumn) -> bool:
    known = _coded(column)[0, ~column.is_missing]
    is_varied = len(np.unique(known)) > 2
    return bool(is_varied and abs(((2 * known) ** 3).mean()) > _SKEWED_ABOVE)


def _normal_scores(column: ChainColumn) -> Floats:
    ranks = stats.rankdata(column.values, nan_policy="omit")
    scores = special.ndtri(ranks / ((~column.is_missing).sum() + 1))
    return np.asarray((scores - np.nanmean(scores)) / 2)
