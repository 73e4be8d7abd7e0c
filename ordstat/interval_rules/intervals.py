"""Predicted intervals: the search for the best one, and sorting them against a bar."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from ordstat.data.ranks.bounds import Ranks
from ordstat.data.ranks.levels import Levels
from ordstat.errors import OptionError, listed, shown
from ordstat.interval_rules.long_posteriors import Posteriors, as_table, sides_of
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.limits import MANY_RANKS

TIE_TOLERANCE = 1e-12
"""Values this close count as equal, so that rounding never decides a tie."""

_DEARER = 1e-9
_CELLS_A_CHUNK = 2**16  # keeps a chunk's working arrays in the processor's cache


@dataclass(frozen=True)
class Intervals:
    """For each row, its first and last rank (from 0) and the posterior mass inside."""

    lower: Ints
    upper: Ints
    probability: Floats
    refer: Bools | None = None
    """Under a `Referral`, whether each row goes to an expert."""

    @classmethod
    def of(
        cls, lower: Ints, upper: Ints, proba: Floats, refer: Bools | None = None
    ) -> "Intervals":
        ranks = np.arange(proba.shape[1])
        inside = (lower[:, None] <= ranks) & (ranks <= upper[:, None])
        return cls(lower, upper, (proba * inside).sum(axis=1).clip(0, 1), refer)

    @classmethod
    def joined(cls, parts: Sequence["Intervals"]) -> "Intervals":
        columns = zip(*(vars(each).values() for each in parts), strict=True)
        return cls(*(np.concatenate(each) for each in columns if each[0] is not None))

    @property
    def sizes(self) -> Ints:
        return self.upper - self.lower + 1

    def to_frame(
        self, levels: Levels, index: "pd.Index[Any]", present: Bools | None = None
    ) -> pd.DataFrame:
        """Return the intervals in the user's labels, missing in the rows not `present`."""
        rows = slice(None) if present is None else present
        lower, upper = np.full((2, len(index)), -1)
        probability = np.full(len(index), np.nan)
        lower[rows], upper[rows] = self.lower, self.upper
        probability[rows] = self.probability
        columns = {
            "lower": levels.decode(lower),
            "upper": levels.decode(upper),
            "n_ranks": pd.arrays.IntegerArray(upper - lower + 1, lower < 0),
            "probability": probability,
        }
        if self.refer is not None:
            # A row without a prediction is one for the expert too.
            refer = np.ones(len(index), dtype=bool)
            refer[rows] = self.refer
            columns["refer"] = refer
        return pd.DataFrame(columns, index=index)


def row_chunks(proba: Floats) -> list[slice]:
    step = max(_CELLS_A_CHUNK // proba.shape[1], 16)
    return [slice(start, start + step) for start in range(0, len(proba), step)]


def modes_of(proba: Floats) -> Ints:
    """Return each row's most probable rank. Ties go to the lower one."""
    is_highest = proba >= proba.max(axis=1, keepdims=True) - TIE_TOLERANCE
    return np.asarray(is_highest.argmax(axis=1))


def best_intervals(proba: Floats, rewards: Floats) -> Intervals:
    """Find each row's interval with the highest ``rewards[size - 1] * mass``.

    This is Algorithm 1 of Alonso et al. (2008) for any reward by size. Ties go to
    the shorter interval, then to the lower one.
    """
    lower, upper = np.empty((2, len(proba)), dtype=np.intp)
    mass = np.empty(len(proba))
    for rows in row_chunks(proba):
        lower[rows], upper[rows], mass[rows] = _best_in_chunk(proba[rows], rewards)
    return Intervals(lower, upper, mass.clip(0, 1))


def _best_in_chunk(proba: Floats, rewards: Floats) -> tuple[Ints, Ints, Floats]:
    n_rows, n_ranks = proba.shape
    below = np.zeros((n_ranks + 1, n_rows))
    for rank in range(n_ranks):
        np.add(below[rank], proba[:, rank], out=below[rank + 1])
    masses = np.zeros((len(rewards), n_rows))
    for size in range(1, len(rewards) + 1):
        (below[size:] - below[:-size]).max(axis=0, out=masses[size - 1])
    utility = masses * rewards[:, None]
    sizes = 1 + (utility >= utility.max(axis=0) - TIE_TOLERANCE).argmax(axis=0)

    # An interval cut short by the top rank is never first to reach the best mass.
    rows = np.arange(n_rows)
    ends = np.minimum(np.arange(n_ranks)[:, None] + sizes, n_ranks)
    by_start = below.ravel()[ends * n_rows + rows] - below[:-1]
    starts = (by_start >= masses[sizes - 1, rows] - TIE_TOLERANCE).argmax(axis=0)
    return starts, starts + sizes - 1, by_start[starts, rows]


def best_by_ratio(proba: Floats, overhead: float) -> Intervals:
    """Find each row's interval with the highest ``mass / (overhead + size)``.

    This is `best_intervals` for F-beta, in time that is linear in the ranks. The interval with
    the most mass beyond a price for each rank gives a higher price, until none does
    (Dinkelbach 1967). The price is a trace too high, so that ties go to the shorter interval.
    """
    lower = modes_of(proba)
    upper, mass = lower.copy(), proba[np.arange(len(proba)), lower]
    ends = np.arange(proba.shape[1] + 1)
    for run in row_chunks(proba):
        below = np.pad(proba[run].cumsum(axis=1), ((0, 0), (1, 0)))
        rows = np.arange(len(proba))[run]
        while len(rows):
            price = mass[rows] / (overhead + upper[rows] - lower[rows] + 1)
            surplus = below - np.outer(price * (1 + _DEARER), ends)
            gains = surplus[:, 1:] - np.minimum.accumulate(surplus, axis=1)[:, :-1]
            last = modes_of(gains)
            first = np.where(ends <= last[:, None], surplus, np.inf).argmin(axis=1)
            places = np.arange(len(rows))
            inside = below[places, last + 1] - below[places, first]
            ratio = inside / (overhead + last - first + 1)
            is_better, is_as_good = (ratio > price * (1 + s * _DEARER) for s in (1, -1))
            taken = rows[is_as_good]
            lower[taken], upper[taken] = first[is_as_good], last[is_as_good]
            mass[taken] = inside[is_as_good]
            rows, below = rows[is_better], below[is_better]
    return Intervals(lower, upper, mass.clip(0, 1))


def bar_position(bar: Hashable, labels: Sequence[Hashable]) -> int:
    """Find the lowest rank that passes. The shell gives its name as text."""
    if pd.api.types.is_hashable(bar):
        for place, label in enumerate(labels):
            if place and bar in {label, str(label), shown(label), str(label).upper()}:
                return place
    values = Levels(tuple(labels)).numbers if len(labels) > MANY_RANKS else None
    if values is not None:
        with suppress(TypeError, ValueError):
            if values[0] < (number := float(cast(Any, bar))) <= values[-1]:
                return int(values.searchsorted(number))
    raise OptionError(
        "The bar must be a rank above the lowest: "
        f"{listed(map(shown, labels[1:]), most=12, last='or')}, not {shown(bar)}."
    )


@dataclass(frozen=True)
class Triage:
    """The rows wholly below a bar, wholly at or above it, and across it."""

    totals: Floats
    errors: Floats
    """The weight on the wrong side; across the bar, had the likelier side been taken."""


def triage(
    intervals: Intervals, proba: Posteriors, bounds: Ranks, weights: Floats, bar: int
) -> Triage:
    groups = np.select([intervals.upper < bar, intervals.lower >= bar], [0, 1], 2)
    passed = np.where(groups == 2, sides_of(proba, bar)[:, 1] >= 0.5, groups == 1)
    reached: Floats = 1.0 * (bounds.low >= bar)
    if not bounds.are_exact:
        reached = sides_of(bounds.given(as_table(proba)), bar)[:, 1]
    wrong = abs(passed - reached)
    totals = np.bincount(groups, weights, 3).astype(float)
    return Triage(totals, np.bincount(groups, weights * wrong, 3).astype(float))
