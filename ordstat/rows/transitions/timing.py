"""Learning the steps of a table: a regular grid, a list of visits, or gaps that are modelled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordstat.errors import DataError, LimitError
from ordstat.formula.evaluation import Columns
from ordstat.formula.groups import lies_within
from ordstat.formula.scope import previous_name
from ordstat.formula.syntax import column_node
from ordstat.formula.terms import Formula
from ordstat.formula.vocabulary import FACTORS, builtin_name
from ordstat.rows.transitions.schedule import MOST_STEPS, SAME_WITHIN
from ordstat.rows.transitions.visits import Visits, most_common
from ordstat.system.arrays import Bools, Floats, Ints

_DUE_ABOVE = 0.2  # of the subjects who are still followed


class Timing(NamedTuple):
    """The fields of a `Schedule` that say when its steps are."""

    origin: float
    step: float | None
    times: Floats
    has_gap_term: bool
    gap_columns: tuple[str, ...]


def timing_of(
    visits: Visits, formulas: Sequence[Formula], columns: Columns, has_previous: Bools
) -> Timing:
    """`has_previous` flags the rows for which a column gives the previous state."""
    gaps, time = visits.gaps, visits.transitions.time
    is_opening = visits.are_first((visits.ranks >= 0) | has_previous)
    is_outcome = (visits.ranks >= 0) & (has_previous | ~is_opening)
    if not is_outcome.any():
        raise DataError(
            f"No {visits.transitions.subject} has a state at two times, so there is no "
            "transition to fit. The table needs one row for each subject and time."
        )
    seen = np.unique(visits.times[is_outcome])
    spacings = gaps[~np.isnan(gaps)] if (gaps > 0).any() else np.diff(seen)
    step = most_common(spacings) if len(spacings) else 1.0
    gap_columns = tuple(n for n, each in columns.items() if _holds_gaps(each, gaps))
    has_gap_term = bool(gap_columns) or any(
        previous_name(time) in each.predictor_columns for each in formulas
    )
    is_even = np.allclose(np.diff(seen), step)
    is_listed = not is_even and _has_level_for_each(
        visits, formulas, columns, is_outcome
    )

    # A first row with a previous state comes one step after the baseline.
    first = most_common(visits.times[is_opening])
    is_after = is_opening & has_previous & np.isclose(visits.times, first)
    origin = first
    if is_after.sum() > (is_opening & np.isclose(visits.times, first)).sum() / 2:
        origin = first - step
        if gap_columns:
            origin = first - float(np.nanmedian(columns[gap_columns[0]][is_after]))
        elif (has_gap_term or is_listed) and first > 0:
            origin = 0.0
    if has_gap_term:
        due = _shared_times(visits, is_outcome)
        return Timing(origin, None, due[due > origin], True, gap_columns)
    if is_listed:
        return Timing(origin, None, seen[seen > origin], False, ())
    _check_regular(visits, step, is_even)
    if (count := (seen[-1] - origin) / step + SAME_WITHIN) > MOST_STEPS + 1:
        raise LimitError(
            f"{time} runs from {origin:.10g} to {seen[-1]:.10g} in steps of {step:.10g}; the "
            f"limit is {MOST_STEPS:,} steps. Check for a wild time, or count from each "
            "subject's own baseline."
        )
    grid = origin + step * np.arange(1, int(count) + 1)
    nearest = seen[seen.searchsorted(grid - SAME_WITHIN).clip(max=len(seen) - 1)]
    return Timing(
        origin, step, np.where(np.isclose(nearest, grid), nearest, grid), False, ()
    )


def follows_from(codes: Ints, column: "pd.Series[float]") -> bool:
    """Tell whether rows that share a code share their value, where they have one."""
    values = pd.factorize(column)[0]
    return not (values >= 0).any() or lies_within(
        codes[values >= 0], values[values >= 0]
    )


def _holds_gaps(column: "pd.Series[float]", gaps: Floats) -> bool:
    if column.dtype != float:
        return False
    is_known = ~np.isnan(gaps + column.to_numpy())
    values = column.to_numpy()[is_known]
    return bool(len(values) and np.ptp(values) and np.allclose(values, gaps[is_known]))


def _has_level_for_each(
    visits: Visits, formulas: Sequence[Formula], columns: Columns, rows: Bools
) -> bool:
    """Tell whether a factor gives each visit its own effect, and with it its own gap."""
    seen, codes = np.unique(visits.times[rows], return_inverse=True)
    before = visits.known_before[rows]
    passed = codes - seen.searchsorted(visits.times[before], "right")
    if ((passed > 0) & (before >= 0)).mean() > 1 / 2:  # each has times of their own
        return False
    for node in (node for formula in formulas for node in formula.variables):
        if len(node.columns) == 1 and node.columns[0] in columns:
            column = columns[node.columns[0]][rows]
            is_factor = builtin_name(node) in FACTORS or column.dtype.kind == "O"
            if (
                is_factor
                and column.nunique() == len(seen)
                and follows_from(codes, column)
            ):
                return True
    return False


def _shared_times(visits: Visits, rows: Bools) -> Floats:
    """Return the times at which many subjects were seen, unless most rows are at others."""
    times, counts = np.unique(visits.times[rows], return_counts=True)
    lasts = np.sort(pd.Series(visits.times[rows]).groupby(visits.subjects[rows]).max())
    followed = len(lasts) - lasts.searchsorted(times)
    is_due = (counts > _DUE_ABOVE * followed) & (counts > 1)
    return times[is_due] if counts[is_due].sum() > counts.sum() / 2 else times[:0]


def _check_regular(visits: Visits, step: float, is_even: bool) -> None:
    steps, time = visits.gaps / step, column_node(visits.transitions.time).text
    is_off = abs(steps - steps.round()) > SAME_WITHIN
    is_longer = steps > 1 + SAME_WITHIN
    if not is_off.any() and not is_even and is_longer.sum() > (steps > 0).sum() / 2:
        is_off = is_longer
    if is_off.any():
        raise DataError(
            f"The commonest gap between visits is {step:.10g}, but it is "
            f"{visits.gaps[is_off.argmax()]:.10g} for {visits.where(is_off)}, so the times are "
            "not on a regular grid. Round them to the visits that were due, or add a term for "
            f"the gap to the formula:\n    + log({time} - previous({time}))\nIf all were due "
            f"at the same times, factor({time}) will do too."
        )
