"""Giving each row of a table its last known state, and the time of that."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import clean_column, column_of
from ordstat.errors import DataError, OptionError, option, shown
from ordstat.formula.syntax import column_node
from ordstat.notes import Wording
from ordstat.rows.transitions.schedule import Schedule
from ordstat.rows.transitions.visits import Visits, times_in
from ordstat.system.arrays import Bools, Floats, Ints


def last_known(
    schedule: Schedule, visits: Visits, data: pd.DataFrame, *, is_training: bool
) -> tuple[Ints, Floats]:
    """Return each row's last known rank and its time, or -1 and NaN.

    After a missed visit, a column of previous states may hold the last one seen, or nothing.
    So it is read only in a subject's first row, and in new rows that are not whole histories.
    """
    before = visits.known_before
    ranks = np.where(before >= 0, visits.ranks[before], -1)
    times = np.where(before >= 0, visits.times[before], np.nan)
    if schedule.transitions.previous is None:
        return ranks, times
    given, due = schedule.ranks_in(data, schedule.previous), due_before(schedule, data)
    is_next = (before >= 0) & (schedule.counts(times, visits.times) == 1)
    differs = (before >= 0) & (given >= 0) & (given != ranks)
    if is_training and (differs & is_next).any():
        row = (differs & is_next).argmax()
        said, seen = schedule.names_of(np.array([given[row], ranks[row]]))
        raise DataError(
            f"For {visits.where(differs & is_next)}, {schedule.previous} is {shown(said)}, but "
            f"{schedule.response} was {shown(seen)} at {schedule.time} {times[row]:.10g}. Make "
            f"it again, from rows that are sorted by {schedule.time} within each "
            f"{schedule.transitions.subject}."
        )
    if not is_training and (differs.any() or is_next.mean() < 1 / 2):
        return given, np.where(given >= 0, due, np.nan)
    is_opening = visits.are_first(given >= 0) & (before < 0)
    lateness = schedule.counts(np.full(len(due), schedule.origin), visits.times)
    if not differs.any() and (lateness[is_opening] == 1).sum() > is_opening.sum() / 2:
        # Most start together. A late start is missed visits if others missed as many. If not,
        # its previous state may be of any time, so that only its own state can be used.
        is_missed = lateness <= schedule.counts(times, visits.times).max()
        due = np.where(is_missed, np.fmin(due, schedule.origin), due)
        if is_training and not schedule.has_gap_term:
            is_opening &= is_missed | (lateness <= 1)
    opening = np.where(
        is_opening, np.arange(len(given)), visits.last_before(is_opening)
    )
    rows = np.flatnonzero((before < 0) & (opening >= 0))
    ranks[rows], times[rows] = given[opening[rows]], due[opening[rows]]
    return ranks, times


def due_before(schedule: Schedule, data: pd.DataFrame) -> Floats:
    """Return the time that each row's own previous state belongs to."""
    times = times_in(data, schedule.time)
    if schedule.gap_columns and schedule.gap_columns[0] in data:
        return times - times_in(data, schedule.gap_columns[0])
    return schedule.time_before(times)


def with_last_known(
    schedule: Schedule, data: pd.DataFrame, ranks: Ints, times: Floats
) -> pd.DataFrame:
    columns = {
        schedule.previous: schedule.state_column(ranks),
        schedule.last_time: times,
    }
    return data.assign(**columns)


def are_baselines(schedule: Schedule, data: pd.DataFrame) -> Bools:
    """Flag the rows that only give a state to start from. They need `with_history`."""
    is_first = column_of(data, schedule.previous).isna().to_numpy()
    if schedule.transitions.previous is None or schedule.time not in data:
        return is_first & (schedule.ranks_in(data, schedule.response) >= 0)
    return is_first & (times_in(data, schedule.time) <= schedule.origin)


def check_not_after_absorbing(schedule: Schedule, visits: Visits, last: Ints) -> None:
    is_after: Bools = np.isin(last, schedule.absorbing) & (visits.ranks >= 0)
    if not is_after.any():
        return
    names, state = schedule.transitions, schedule.levels.labels[last[is_after.argmax()]]
    states = f"[{', '.join(map(shown, schedule.names_of(schedule.absorbing)))}]"
    if names.previous:
        condition = f"{column_node(names.previous).text} != {shown(state)}"
        remedy = "pass " + option("subset", condition.replace('"', "'")) + "."
    else:
        remedy = Wording(
            f"run\n    entered = data[{shown(names.time)}].where(data[{shown(schedule.response)}]"
            f'.isin({states})).groupby(data[{shown(names.subject)}]).transform("min")\n'
            f"    data = data[~(data[{shown(names.time)}] > entered)]",
            "delete them from the file.",
        )
    raise DataError(
        f"There is a row for {visits.where(is_after)}, after the absorbing state {shown(state)}. "
        "If that state was only carried forward, leave those rows out: " + remedy
    )


def with_history(schedule: Schedule, data: pd.DataFrame) -> pd.DataFrame:
    """Return new rows with their last known states. Rows that have those come back as they are."""
    names, previous = schedule.transitions, schedule.previous
    if previous in data and schedule.last_time in data:
        return data
    if not all(name in data for name in (names.subject, names.time, schedule.response)):
        if previous in data:
            return data
        raise _no_history(schedule)
    visits = Visits.of(names, data, schedule.ranks_in(data, schedule.response))
    ranks, times = last_known(schedule, visits, data, is_training=False)
    if len(ranks) and (ranks < 0).all():
        raise _no_history(schedule)
    check_not_after_absorbing(schedule, visits, ranks)
    return with_last_known(schedule, data, ranks, times)


def _no_history(schedule: Schedule) -> DataError:
    names = schedule.transitions
    return DataError(
        "These rows do not say which state came before. Give them the column "
        f"{shown(schedule.previous)}, or each {names.subject}'s earlier rows. To predict from "
        f"the state in {schedule.response}, name a later {names.time} with "
        + option("time")
        + "."
    )


def moved_to(schedule: Schedule, today: pd.DataFrame, time: float) -> pd.DataFrame:
    """Return rows at a later time, whose last known state is the one that these rows have."""
    if schedule.time not in today:
        raise DataError(
            f"These rows need the column {shown(schedule.time)}, with the time of their state."
        )
    times = times_in(today, schedule.time)
    if schedule.response in today or schedule.previous not in today:
        ranks = schedule.ranks_in(today, schedule.response)
    else:
        ranks, times = (
            schedule.ranks_in(today, schedule.previous),
            due_before(schedule, today),
        )
    if ((is_late := times >= time) & (ranks >= 0)).any():
        raise OptionError(
            option("time", time)
            + f" must be later than every row's {schedule.time}, but one "
            f"is at {times[is_late].max():.10g}. Pass the rows to predict from."
        )
    ranks = np.where(np.isnan(times), -1, ranks)
    later = with_last_known(schedule, today, ranks, times)
    changed: dict[str, Any] = {
        str(n): _at(schedule, str(n), time) for n in schedule.by_time
    }
    # The gap is only a stand-in, since each step has its own.
    changed |= dict.fromkeys(
        schedule.gap_columns, time - schedule.time_before(np.array([time]))[0]
    )
    return later.assign(**changed)


def _at(schedule: Schedule, name: str, time: float) -> object:
    if name == schedule.time:
        return float(time)
    nearest = abs(schedule.by_time[schedule.time] - time).argmin()
    return clean_column(column_of(schedule.by_time, name)).iloc[nearest]
