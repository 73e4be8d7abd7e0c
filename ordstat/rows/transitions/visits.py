"""Putting each subject's rows in order of time, and finding the last known state of each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import (
    check_finite,
    clean_column,
    column_of,
    is_time,
    rows_where,
)
from ordstat.data.ranks.levels import Levels, positions_in
from ordstat.errors import DataError, counted, shown
from ordstat.formula.evaluation import Columns
from ordstat.formula.groups import clean_labels, lies_within
from ordstat.rows.transitions.options import Transitions
from ordstat.system.arrays import Bools, Floats, Ints

_FEWEST_LAGS, _NEARLY_ALL = 20, 0.98


@dataclass(frozen=True)
class Visits:
    """The rows of a table, in its own order."""

    transitions: Transitions
    labels: "pd.Series[Any]"
    """Each row's subject, as the table names it."""
    times: Floats
    ranks: Ints
    """These are -1 where the response is missing."""

    @classmethod
    def of(cls, transitions: Transitions, data: pd.DataFrame, ranks: Ints) -> "Visits":
        labels = clean_labels(column_of(data, transitions.subject))
        visits = cls(transitions, labels, times_in(data, transitions.time), ranks)
        for name, is_missing in (
            (transitions.subject, visits.subjects < 0),
            (transitions.time, np.isnan(visits.times)),
        ):
            if (is_lost := is_missing & (ranks >= 0)).any():
                raise DataError(
                    f"{name} is missing in "
                    + rows_where(data.index, is_lost)
                    + ", so there is no telling which state came before. Fill it in, or drop "
                    "those rows."
                )
        earlier = visits.last_before(np.ones(len(ranks), dtype=bool))
        if (
            is_repeat := (earlier >= 0) & (visits.times[earlier] == visits.times)
        ).any():
            raise DataError(
                f"There is more than one row for {visits.where(is_repeat)}. Keep one row for "
                f"each {transitions.subject} and {transitions.time}. If the labels start anew "
                "in each site or period, make them unique."
            )
        return visits

    @cached_property
    def subjects(self) -> Ints:
        return pd.factorize(self.labels)[0]

    @cached_property
    def order(self) -> Ints:
        """The rows that have a subject and a time, sorted by both."""
        order = np.lexsort((self.times, self.subjects))
        return order[((self.subjects >= 0) & ~np.isnan(self.times))[order]]

    def last_before(self, flags: Bools) -> Ints:
        """Return for each row its subject's last flagged row before it, or -1."""
        order = self.order
        places = np.where(flags[order], np.arange(len(order)), -1)
        last = np.append(-1, np.maximum.accumulate(places))[:-1]
        is_own = (last >= 0) & (self.subjects[order[last]] == self.subjects[order])
        rows = np.full(len(flags), -1)
        rows[order[is_own]] = order[last[is_own]]
        return rows

    def are_first(self, flags: Bools) -> Bools:
        """Keep each subject's first flagged row."""
        is_placed = (self.subjects >= 0) & ~np.isnan(self.times)
        return flags & is_placed & (self.last_before(flags) < 0)

    @cached_property
    def known_before(self) -> Ints:
        return self.last_before(self.ranks >= 0)

    @property
    def gaps(self) -> Floats:
        """The time since the last known state, in the rows that have a state and an earlier one."""
        before = self.known_before
        is_step = (before >= 0) & (self.ranks >= 0)
        return np.where(is_step, self.times - self.times[before], np.nan)

    def where(self, flags: Bools) -> str:
        """Name the first flagged row, as in "id 7 at day 12"."""
        row, names = int(flags.argmax()), self.transitions
        text = f"{names.subject} {shown(self.labels.iloc[row])} at {names.time} "
        text += f"{self.times[row]:.10g}"
        others = int(flags.sum()) - 1
        return f"{text} (and in {counted(others, 'other row')})" if others else text


def times_in(data: pd.DataFrame, name: str) -> Floats:
    column = clean_column(column_of(data, name))
    if column.dtype.kind != "f":
        example = f"({name} - first).dt.days" if is_time(column) else "0, 1, 2"
        raise DataError(
            f"{name} must hold numbers that count from the baseline, such as {example}. "
            "Add a column of those, and name it as the time."
        )
    check_finite(column)
    return column.to_numpy(float)


def most_common(values: Floats) -> float:
    """Return the value that occurs most, the smallest in a tie. Rounding does not part values."""
    rounded = values.round(6)
    distinct, counts = np.unique(rounded, return_counts=True)
    return float(np.median(values[rounded == distinct[counts.argmax()]]))


def lagged_response(
    columns: Columns, levels: Levels, ranks: Ints, subjects: Ints
) -> str | None:
    """Name a column that holds each row's last rank, in the order of the rows or of a number."""
    clocks = [np.arange(len(ranks), dtype=float)]
    clocks += [each.to_numpy() for each in columns.values() if each.dtype == float]
    for name, column in columns.items():
        if column.nunique() > len(levels):
            continue
        states = positions_in(levels.labels, column)
        if (states < 0).mean() > 1 / 2 or lies_within(subjects, states):
            continue
        for clock in clocks:
            order = np.lexsort((clock, subjects))
            is_later = np.diff(subjects[order]) == 0
            is_lag = (states[order[1:]] == ranks[order[:-1]])[is_later]
            if len(is_lag) >= _FEWEST_LAGS and is_lag.mean() >= _NEARLY_ALL:
                return name
    return None
