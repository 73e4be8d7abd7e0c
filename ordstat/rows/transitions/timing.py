"""Learning the steps of a table: a regular grid, a list of visits, or gaps that are modelled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.ranks.levels import plain_labels
from ordstat.errors import DataError, LimitError, shown
from ordstat.formula.evaluation import Columns
from ordstat.formula.groups import lies_within
from ordstat.formula.scope import previous_name
from ordstat.formula.syntax import column_node
from ordstat.formula.terms import Formula
from ordstat.formula.vocabulary import FACTORS, builtin_name
from ordstat.notes import Wording
from ordstat.rows.transitions.schedule import MOST_STEPS, SAME_WITHIN, are_same_time
from ordstat.rows.transitions.visits import Visits, most_common
from ordstat.system.arrays import Bools, Floats, Ints

_DUE_ABOVE = 0.2  # of the subjects who are still followed
_MORE_OFTEN = 0.4  # of the rows
_SHORTER_BY = 4  # standard errors


class Timing(NamedTuple):
    """The fields of a `Schedule` that say when its steps are."""

    origin: float
    step: float | None
    times: Floats
    usual_gap: float | None
    gap_columns: tuple[str, ...]


def timing_of(
    visits: Visits,
    formulas: Sequence[Formula],
    columns: Columns,
    has_previous: Bools,
    absorbing: Ints,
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
    has_levels = _has_level_for_each(visits, formulas, columns, is_outcome)

    origin = most_common(visits.times[is_opening])
    is_first = is_opening & are_same_time(visits.times, origin)
    if has_previous[is_first].mean() > 1 / 2:  # the baseline has no row of its own
        is_uneven = not is_even and (has_levels or has_gap_term)
        longest = 2 * float(np.diff(seen).max(initial=0)) if is_uneven else step
        lead = origin if 0 < origin <= longest else step
        if gap_columns:
            lead = float(np.nanmedian(columns[gap_columns[0]][is_first]))
        origin -= lead
        gaps = np.where(is_first & is_outcome, lead, gaps)
    is_even = is_even and np.isclose(seen[0] - origin, step)

    is_listed = has_levels and not is_even
    is_off = _off_the_grid(gaps / step, is_even)
    if has_gap_term or is_listed or is_off.any():
        is_absorbed = np.isin(visits.ranks, absorbing)
        _check_absorbed_at_visits(
            visits,
            is_outcome & ~is_absorbed,
            is_outcome & is_absorbed,
            formulas[0].response.value,
        )
    if has_gap_term:
        due = _shared_times(visits, is_outcome)
        usual = float(f"{np.median(spacings) if len(spacings) else step:.2g}")
        return Timing(origin, None, due[due > origin], usual, gap_columns)
    if is_listed:
        return Timing(origin, None, seen[seen > origin], None, ())
    if is_off.any():
        name = column_node(time).text
        raise DataError(
            f"The commonest gap between visits is {step:.10g}, but it is "
            f"{gaps[is_off.argmax()]:.10g} for {visits.where(is_off)}, so the times are "
            "not on a regular grid. Round them to the visits that were due, or add a term for "
            f"the gap to the formula:\n    + log({name} - previous({name}))\nIf all were due "
            f"at the same times, factor({name}) will do too."
        )
    if (count := (seen[-1] - origin) / step + SAME_WITHIN) > MOST_STEPS + 1:
        raise LimitError(
            f"{time} runs from {origin:.10g} to {seen[-1]:.10g} in steps of {step:.10g}; the "
            f"limit is {MOST_STEPS:,} steps. Check for a wild time, or count from each "
            "subject's own baseline."
        )
    grid = origin + step * np.arange(1, int(count) + 1)
    nearest = seen[seen.searchsorted(grid - SAME_WITHIN).clip(max=len(seen) - 1)]
    times = np.where(are_same_time(nearest, grid), nearest, grid)
    return Timing(origin, step, times, None, ())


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


def _off_the_grid(steps: Floats, is_even: bool) -> Bools:
    """Flag the gaps that are no whole steps, or the long ones if those are the rule."""
    is_off, is_longer = (
        abs(steps - steps.round()) > SAME_WITHIN,
        steps > 1 + SAME_WITHIN,
    )
    is_sparse = not is_even and is_longer.sum() > (steps > 0).sum() / 2
    return is_longer if is_sparse and not is_off.any() else is_off


def _check_absorbed_at_visits(
    visits: Visits, is_alive: Bools, is_absorbed: Bools, response: str
) -> None:
    """Refuse deaths on days of their own, since a short gap would then give the state away."""
    if not (is_absorbed.any() and is_alive.any()):
        return
    time, due, times = (
        visits.transitions.time,
        _shared_times(visits, is_alive),
        visits.times,
    )
    if len(due):
        is_between = ~np.isin(times, due) & (times < due[-1])
        of_living, is_early = is_between[is_alive].mean(), is_between & is_absorbed
        is_own_day = is_early.any() and (
            not of_living or is_between[is_absorbed].mean() > of_living + _MORE_OFTEN
        )
        column = f"data[{shown(time)}]"
        remedy: str = Wording(
            f":\n    due = {list(plain_labels(due))}\n    later = {column}.map(lambda t: "
            f"min([v for v in due if v >= t], default=t))\n    {column} = {column}.mask("
            f"data[{shown(response)}].isin({list(visits.transitions.absorbing)!r}), later)",
            ".",
        )
    else:
        is_step, is_early = ~np.isnan(visits.gaps), is_absorbed
        logs = pd.Series(np.log(visits.gaps[is_step]))
        number = pd.Series(times[is_step]).groupby(visits.subjects[is_step]).rank()
        alike = [number, visits.ranks[visits.known_before[is_step]]]
        excess = (logs - logs.groupby(alike).transform("mean")).to_numpy()
        of_absorbed = excess[is_absorbed[is_step]]
        is_own_day = (
            of_absorbed.sum() < -_SHORTER_BY * excess.std() * len(of_absorbed) ** 0.5
        )
        remedy = "."
    if is_own_day:
        raise DataError(
            f"An absorbing state is dated between the visits for {visits.where(is_early)}. Only "
            "such states then have short gaps, so the model would miss most of them. Move each "
            "to the next visit that was due" + remedy
        )
