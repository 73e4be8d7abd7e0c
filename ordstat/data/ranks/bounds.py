"""What is known of each row's rank: the rank itself, or a range that holds it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ordstat.errors import UnsupportedError, counted
from ordstat.system.arrays import Bools, Floats, Ints

_MOST_STEPS, _SETTLED_BELOW = 500, 1e-12


class Ranks(NamedTuple):
    """Each row's rank lies from `low` to `high`, both included. Both are -1 if it is missing."""

    low: Ints
    high: Ints

    @classmethod
    def exactly(cls, ranks: Ints) -> "Ranks":
        return cls(ranks, ranks)

    @classmethod
    def between(cls, low: Ints, high: Ints) -> "Ranks":
        """Build them so that `are_exact` need not compare the ends again."""
        return cls(low, low if np.array_equal(low, high) else high)

    @classmethod
    def of(cls, ranks: "Ints | Ranks") -> "Ranks":
        return ranks if isinstance(ranks, Ranks) else cls(ranks, ranks)

    @classmethod
    def joined(cls, parts: Sequence["Ranks"]) -> "Ranks":
        return cls.between(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def are_exact(self) -> bool:
        return self.low is self.high

    @property
    def is_range(self) -> Bools:
        return self.low < self.high

    def exact(self, what: str = "This", remedy: str = "") -> Ints:
        """Return the ranks, or refuse `what` if some are ranges."""
        if self.are_exact:
            return self.low
        raise UnsupportedError(
            f"{what} needs each row's own rank, but the response gives only a range for "
            f"{counted(self.is_range.sum(), 'row')}. {remedy}".rstrip()
        )

    def take(self, rows: Ints | Bools | slice) -> "Ranks":
        low = self.low[rows]
        if self.are_exact:
            return Ranks(low, low)
        return Ranks.between(low, self.high[rows])

    @property
    def codes(self) -> Ints:
        """A number for each rank or range, which is the same in any table. A rank is its own."""
        if self.are_exact:
            return self.low
        return self.low + ((self.high - self.low).astype(np.int64) << 32)

    @property
    def strata(self) -> Ints:
        """Small numbers, which are equal in the rows that have the same rank or range."""
        return self.low if self.are_exact else self.distinct()[1]

    def distinct(self) -> tuple["Ranks", Ints]:
        """Return the ranks and ranges that occur, and each row's place among those."""
        _, firsts, places = np.unique(
            self.codes, return_index=True, return_inverse=True
        )
        return self.take(firsts), places

    def holds(self, n_ranks: int) -> Bools:
        """Flag, by row and rank, the ranks that the row may have."""
        ranks = np.arange(n_ranks)
        return (self.low[:, None] <= ranks) & (ranks <= self.high[:, None])

    def highest(self, values_at: Callable[[Ints], Floats], n_ranks: int) -> Floats:
        """Return each row's highest value among its ranks. `values_at` must broadcast them."""
        if self.are_exact:
            return values_at(self.low)
        by_rank = values_at(np.arange(n_ranks)[:, None]).T
        return np.asarray(np.where(self.holds(n_ranks), by_rank, -np.inf).max(axis=1))

    def innermost(self) -> "Ranks":
        """Return Turnbull's (1976) ranges, which run from a lower end to the very next upper one.

        A rank outside them all is best given no probability, since every row that may have it
        may also have a rank inside one. No row tells the ranks within one of them apart.
        """
        lows, highs = np.unique(self.low), np.unique(self.high)
        ends = highs[highs.searchsorted(lows)]
        is_last = np.append(ends[:-1] < ends[1:], True)
        return Ranks.between(lows[is_last], ends[is_last])

    def positions(self, n_ranks: int) -> Ints:
        """Return the ranks to which a fit gives probability.

        Of ranks that cannot be told apart, the lowest stands for all. Only a resample gets so
        far with those, since a whole fit refuses them.
        """
        if self.are_exact:
            return np.flatnonzero(np.bincount(self.low, minlength=n_ranks))
        return self.innermost().low

    def among(self, positions: Ints) -> "Ranks":
        """Number the ranks by their place among `positions`. A range keeps those that it holds."""
        low = positions.searchsorted(self.low)
        if self.are_exact:
            return Ranks(low, low)
        return Ranks.between(low, positions.searchsorted(self.high, "right") - 1)

    def on_scale(self, positions: Ints) -> "Ranks":
        """Undo `among`."""
        return Ranks.between(positions[self.low], positions[self.high])

    def never_alone(self, n_ranks: int) -> Bools:
        """Flag the ranks that no row has by itself."""
        return np.asarray(np.bincount(self.low[~self.is_range], minlength=n_ranks) == 0)

    def totals(self, weights: Floats, n_ranks: int) -> Floats:
        """Return each rank's weight. A range gives half of its own to either end."""
        at_low = np.bincount(self.low, weights, n_ranks).astype(float)
        if self.are_exact:
            return at_low
        return np.asarray((at_low + np.bincount(self.high, weights, n_ranks)) / 2)

    def shares(self, weights: Floats, n_ranks: int) -> Floats:
        """Return the likeliest share of each rank, by Turnbull's steps if there are ranges."""
        shares = self.totals(weights, n_ranks) / float(weights.sum())
        if self.are_exact:
            return shares
        (low, high), places = self.distinct()
        counts = np.bincount(places, weights) / weights.sum()
        for _ in range(_MOST_STEPS):
            below = np.append(0, shares.cumsum())
            claims = counts / (below[high + 1] - below[low])
            starts = np.bincount(low, claims, n_ranks + 1)
            growth = (starts - np.bincount(high + 1, claims, n_ranks + 1)).cumsum()[:-1]
            before, shares = shares, shares * growth
            if abs(shares - before).max() < _SETTLED_BELOW:
                break
        return shares

    def given(self, proba: Floats) -> Floats:
        """Return the rows' posteriors given their ranges. Without any mass there, they are even."""
        is_held = self.holds(proba.shape[1])
        inside = proba * is_held
        inside = np.where(inside.any(axis=1, keepdims=True), inside, is_held)
        return np.asarray(inside / inside.sum(axis=1, keepdims=True))


def drawn_ranks(proba: Floats, uniform: Floats) -> Ints:
    """Turn a number between 0 and 1 for each row into a rank with the row's probabilities."""
    return np.asarray((proba.cumsum(axis=1)[:, :-1] <= uniform[:, None]).sum(axis=1))
