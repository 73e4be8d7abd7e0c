"""The subjects who left before their first visit.

They have no step to fit. But those who leave may be the sicker, so the averages must have them.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ordstat.data.frames import with_values_from
from ordstat.errors import silenced
from ordstat.rows.model_frame import ModelFrame
from ordstat.rows.transitions.schedule import Schedule, are_same_time
from ordstat.rows.transitions.visits import Visits
from ordstat.system.arrays import Bools, Ints


def unfollowed_states(
    schedule: Schedule, visits: Visits, frame: ModelFrame, last: Ints
) -> Ints:
    """Return each such subject's baseline state in one of its rows, and -1 in all others."""
    last_times = frame.data[schedule.last_time].to_numpy()
    states = np.where(are_same_time(last_times, schedule.origin), last, -1)
    is_baseline = are_same_time(visits.times, schedule.origin)
    states = np.where(is_baseline, visits.ranks, states)
    is_left = ~np.isin(visits.subjects, visits.subjects[frame.rows])
    is_first = visits.are_first(is_left & np.isin(states, schedule.states))
    return np.where(is_first, states, -1)


def with_unfollowed(
    schedule: Schedule,
    frame: ModelFrame,
    states: Ints,
    frame_of: Callable[[pd.DataFrame, Bools], ModelFrame],
) -> ModelFrame:
    """Return the frame of the rows in use, and then of those subjects who can be predicted."""
    # Any step will stand in for what a first step would have set.
    is_added, size = states >= 0, len(frame.data)
    sources = np.where(is_added, frame.rows[0], np.arange(size))
    names = schedule.response, *schedule.moving_columns, *schedule.varying
    table = with_values_from(frame.data, dict.fromkeys(names, sources))
    ranks = np.where(is_added, states, schedule.ranks_in(table, schedule.previous))
    table[schedule.previous] = schedule.state_column(ranks)
    with silenced():  # the fit has given the warnings
        whole = frame_of(table, is_added | np.isin(np.arange(size), frame.rows))
    is_known = is_added[whole.rows]
    for name, column in frame.columns.items():
        if column.dtype.kind != "f":
            is_known &= whole.columns[name].isin(column.unique()).to_numpy()
    rows = np.append(whole.rows.searchsorted(frame.rows), np.flatnonzero(is_known))
    # Workers are not sent the table's unused columns.
    return replace(whole.repeated(rows), data=table.iloc[:, :0])
