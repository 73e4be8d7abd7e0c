"""Posteriors over so many ranks that they are kept as a curve, and not as a table."""

from collections.abc import Iterator
from typing import Protocol, Self, TypeAlias

import numpy as np

from ordstat.data.ranks.bounds import Ranks
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.limits import check_memory

_CELLS_A_RUN = 2**20


class LongPosteriors(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, rows: Ints | Bools | slice) -> Self: ...

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of ranks."""

    def table(self) -> Floats: ...

    def up_to(self, cuts: Ints) -> Floats:
        """Return by row the cumulative probabilities at these thresholds."""

    def between(self, bounds: Ranks) -> Floats:
        """Return each row's probability of its own rank or range."""

    def quantile_ranks(self, share: float | Floats) -> Ints:
        """Return each row's lowest rank whose cumulative probability reaches the share."""

    def rps(self, ranks: Ints) -> Floats:
        """Return the ranked probability scores, summed over the cuts."""

    def with_shares(self, shares: Floats) -> Self:
        """Return those in which every row has these probabilities."""


Posteriors: TypeAlias = Floats | LongPosteriors
"""A table has one row a case and one column a rank."""


def check_table(n_rows: int, n_ranks: int) -> None:
    remedy = "Predict fewer rows at a time, or round the response so that it has fewer values."
    check_memory(n_rows, n_ranks, "The table of posteriors", remedy)


def in_runs(posteriors: Posteriors) -> Iterator[tuple[slice, Floats]]:
    """Yield runs of rows, each with its table. There is at least one."""
    if isinstance(posteriors, np.ndarray):
        yield slice(None), posteriors
        return
    step = max(_CELLS_A_RUN // posteriors.shape[1], 1)
    for start in range(0, max(len(posteriors), 1), step):
        run = slice(start, start + step)
        yield run, posteriors[run].table()


def as_table(posteriors: Posteriors) -> Floats:
    if isinstance(posteriors, np.ndarray):
        return posteriors
    check_table(*posteriors.shape)
    table = np.empty(posteriors.shape)
    for run, part in in_runs(posteriors):
        table[run] = part
    return table


def up_to(posteriors: Posteriors, cuts: Ints) -> Floats:
    """Return by row the cumulative probabilities at these thresholds."""
    if isinstance(posteriors, np.ndarray):
        return posteriors.cumsum(axis=1)[:, cuts]
    return posteriors.up_to(cuts)


def between(posteriors: Posteriors, bounds: Ranks) -> Floats:
    """Return each row's probability of its own rank or range."""
    if not isinstance(posteriors, np.ndarray):
        return posteriors.between(bounds)
    if bounds.are_exact:
        return posteriors[np.arange(len(posteriors)), bounds.low]
    return np.asarray((posteriors * bounds.holds(posteriors.shape[1])).sum(axis=1))


def sides_of(posteriors: Posteriors, rank: int) -> Floats:
    """Return by row the chance of lying below a rank, and that of reaching it."""
    if isinstance(posteriors, np.ndarray):
        return np.column_stack(
            [side.sum(axis=1) for side in np.hsplit(posteriors, [rank])]
        )
    n_rows, n_ranks = posteriors.shape
    ends = np.tile([[0], [rank - 1], [rank], [n_ranks - 1]], n_rows)
    return np.column_stack(
        [posteriors.between(Ranks(*side)) for side in (ends[:2], ends[2:])]
    )


def quantile_ranks(posteriors: Posteriors, share: float) -> Ints:
    """Return each row's lowest rank whose cumulative probability reaches the share."""
    if isinstance(posteriors, np.ndarray):
        return np.asarray((posteriors.cumsum(axis=1)[:, :-1] < share).sum(axis=1))
    return posteriors.quantile_ranks(share)
