"""A sample of the rows that has every level, gathered as the partitions are read.

Beside rows drawn at random it keeps one example of each value of a factor, and the
extremes of each number. The code for tables in memory then finds the whole table's levels.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ordstat.arrays import Ints
from ordstat.errors import LimitError
from ordstat.formula.factors import MAX_LEVELS
from ordstat.models.numerics.limits import MAX_PARAMETERS
from ordstat.partitions.table import stacked

SAMPLE_ROWS = 20_000
_ROWS_A_PARTITION = 2**40  # so that a row's partition and place make one number


class Reason(NamedTuple):
    """Why rows are kept."""

    kind: Literal["drawn", "level", "rank", "extreme"]
    name: str = ""


@dataclass(frozen=True)
class Sample:
    rows: pd.DataFrame
    """In the table's order, under an index that says where each came from."""
    marks: Mapping[Reason, "pd.Series[Any]"]
    """For each reason, the rows that are kept for it and the numbers that decide."""

    @classmethod
    def of(
        cls, table: pd.DataFrame, number: int, marks: Mapping[Reason, "pd.Series[Any]"]
    ) -> "Sample":
        """Of a partition. The marks are indexed by the rows' places in it."""
        kept = {reason: _thinned(reason, own) for reason, own in marks.items()}
        places = _marked(kept)
        own = cls(table.iloc[places].set_axis(places), kept)
        return own._moved(number * _ROWS_A_PARTITION)

    def followed_by(self, later: "Sample") -> "Sample":
        """Joined with that of another pass, in which a place may hold another row."""
        first = int(self.rows.index.max()) + 1
        return self.joined(later._moved(first))

    def _moved(self, by: int) -> "Sample":
        marks = {why: own.set_axis(own.index + by) for why, own in self.marks.items()}
        return Sample(self.rows.set_axis(self.rows.index + by), marks)

    def joined(self, other: "Sample") -> "Sample":
        marks = dict(self.marks)
        for reason, own in other.marks.items():
            marks[reason] = (
                _thinned(reason, pd.concat([marks[reason], own]))
                if reason in marks
                else own
            )
        rows = stacked([self.rows, other.rows])
        return Sample(rows.loc[_marked(marks)], marks)


def distinct(values: pd.DataFrame, places: Ints) -> "pd.Series[Any]":
    """Marks for the first row with each combination of the values."""
    firsts = np.flatnonzero(~values.duplicated())
    keys = pd.util.hash_pandas_object(values.iloc[firsts], index=False)
    return pd.Series(keys.to_numpy(), places[firsts])


def _marked(marks: Mapping[Reason, "pd.Series[Any]"]) -> Ints:
    places = [own.index.to_numpy(np.int64) for own in marks.values()]
    return np.unique(np.concatenate([np.zeros(0, np.int64), *places]))


def _thinned(reason: Reason, marks: "pd.Series[Any]") -> "pd.Series[Any]":
    if reason.kind == "drawn":
        return marks.nsmallest(SAMPLE_ROWS)
    if (
        reason.kind == "extreme"
    ):  # with one between, it shows whether there are only two
        values = marks.to_numpy()
        if np.isnan(values).all():
            return marks.iloc[:0]
        low, high = np.nanargmin(values), np.nanargmax(values)
        between = ((values[low] < values) & (values < values[high])).argmax()
        return marks.iloc[np.unique([low, high, between])]
    marks = marks.drop_duplicates()
    if reason.kind == "rank" and len(marks) > 2 * MAX_PARAMETERS:
        raise LimitError(
            f"{reason.name} has over {MAX_PARAMETERS:,} ranks, which is the limit over "
            "partitions. Bin it, as with cut()."
        )
    if reason.kind == "level" and len(marks) > MAX_LEVELS + 1:  # one may be missing
        raise LimitError(
            f"{reason.name} has over {MAX_LEVELS:,} levels, which is the limit for a factor. "
            "Leave it out, or merge levels. If a term is computed from it, make that term a "
            "column first, with .assign()."
        )
    return marks
