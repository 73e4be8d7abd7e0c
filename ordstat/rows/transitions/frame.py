"""The model frame of a table of transitions, whose rows may lie several steps from the last."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import clean_column, column_of
from ordstat.data.ranks.levels import Levels, positions_in
from ordstat.data.spelling import check_group_labels
from ordstat.errors import DataError, FormulaError, OptionError, listed, option, shown
from ordstat.formula.complete_cases import clean_columns
from ordstat.formula.design import Design, Recipe
from ordstat.formula.scope import previous_name
from ordstat.formula.syntax import column_node, parse
from ordstat.formula.terms import Formula
from ordstat.rows.model_frame import ModelFrame
from ordstat.rows.transitions.dropouts import unfollowed_states, with_unfollowed
from ordstat.rows.transitions.history import (
    are_baselines,
    check_not_after_absorbing,
    last_known,
    with_last_known,
)
from ordstat.rows.transitions.options import Transitions
from ordstat.rows.transitions.schedule import Route, Schedule, are_same_time
from ordstat.rows.transitions.timing import follows_from, timing_of
from ordstat.rows.transitions.visits import Visits
from ordstat.system.arrays import Bools, Floats, Ints

_NEVER_LEFT_FROM = 10  # rows

FrameOf = Callable[[Sequence[Formula], pd.DataFrame, Bools, Any], ModelFrame]
"""From formulas, a table, the rows that count and any settled levels, to their model frame."""


@dataclass(frozen=True, kw_only=True)
class TransitionFrame(ModelFrame):
    """Its table has each row's last known state, and the time of that."""

    schedule: Schedule
    subjects: Ints
    last_ranks: Ints
    last_times: Floats
    times: Floats
    n_steps: Ints
    """Over 1 if the row follows missed visits. These five are of the rows in use."""
    hidden: pd.DataFrame | None
    """The predictors of those rows' steps, from every state."""
    everyone: ModelFrame | None
    """If some subjects have only a baseline, the rows in use and then a row for each of those."""

    @property
    def n_unfollowed(self) -> int:
        return self.everyone.n_rows - self.n_rows if self.everyone else 0

    @property
    def n_subjects(self) -> int:
        return len(np.unique(self.subjects)) + self.n_unfollowed

    @property
    def n_missed(self) -> int:
        return int((self.n_steps - 1).sum())

    def with_steps(self, recipe: Recipe, design: Design) -> Design:
        if self.hidden is None:
            return design
        is_far = self.n_steps > 1
        counts, starts = self.n_steps[is_far], self.last_ranks[is_far]
        steps = self.schedule.steps(recipe, self.hidden, counts, starts)
        return replace(design, steps=steps.among(is_far))

    def to_predict(self, recipe: Recipe) -> tuple[pd.DataFrame, Bools, Design]:
        if self.hidden is not None and self.schedule.varying:
            design = self.design(recipe.formula)[1]
            return self.data, np.isin(np.arange(len(self.data)), self.rows), design
        return self.data, *self.predictable_rows(
            recipe, lambda table: self.schedule.design_of(recipe, table)
        )

    @property
    def starts_at_baseline(self) -> Bools:
        return are_same_time(self.last_times, self.schedule.origin)

    def check_fixed_at_baseline(self, name: str) -> None:
        """Refuse to group the subjects by something that may have followed from their arm."""
        subject = self.schedule.transitions.subject
        if not follows_from(self.subjects, column_of(self.data, name).iloc[self.rows]):
            raise OptionError(
                f"{name} changes within a {subject}, so it does not divide them into groups. Add "
                "a column with each one's value at the baseline, or pass "
                + option("by", self.schedule.previous)
                + " for the baseline state."
            )

    def patients(self) -> ModelFrame:
        """Return a row for each subject at the baseline, with the unfollowed ones last."""
        schedule, rows = self.schedule, np.flatnonzero(self.starts_at_baseline)
        if len(rows) < len(np.unique(self.subjects)) / 2:
            raise DataError(
                f"Most subjects have no state at {schedule.time} {schedule.origin:.10g}, the "
                "commonest baseline, so their paths have no common start. Count "
                f"{schedule.time} from each one's own baseline, and fit again."
            )
        whole = self.everyone or ModelFrame(
            **{f.name: getattr(self, f.name) for f in fields(ModelFrame)}
        )
        frame = whole.repeated(np.append(rows, np.arange(self.n_rows, whole.n_rows)))
        starts = np.full(len(self.data), -1)
        starts[self.rows[rows]] = self.last_ranks[rows]
        if self.everyone:
            starts[frame.rows] = schedule.ranks_in(
                frame.observed_columns, schedule.previous
            )
        data = self.data.assign(**{schedule.previous: schedule.state_column(starts)})
        columns = {
            schedule.previous: pd.Series(schedule.state_column(starts[frame.rows])),
            schedule.time: pd.Series(np.full(frame.n_rows, schedule.latest_time)),
        }
        return replace(frame, data=data, columns={**columns, **frame.columns})


def history_columns(
    transitions: Transitions, formula: str, before: Formula | None
) -> list[str]:
    """Name the columns that ``previous()`` may stand for in a formula: a state's, and a time's."""
    left = parse(formula)[0]
    if before is not None and (left is None or left.text == "."):
        left = before.response
    if left is not None and left.kind not in ("name", "column"):
        raise FormulaError(
            f"With transitions, the response must be a column of states, and not {left.text}. "
            "Add that column to the data, and give any order with "
            + option("levels")
            + "."
        )
    names = [transitions.time]
    if left is not None and transitions.previous is None:
        names.insert(0, left.value)
    return list(map(previous_name, names))


def transition_frame(
    transitions: Transitions,
    formulas: Sequence[Formula],
    data: pd.DataFrame,
    frame_of: FrameOf,
    *,
    check: bool,
) -> TransitionFrame:
    formula = formulas[0]
    bare = replace(formula, terms=(), offsets=(), nominal=(), scale=())
    scale = frame_of([bare], data, np.ones(len(data), dtype=bool), None)
    visits = Visits.of(transitions, data, scale.response.bounds(data).low)
    schedule = _outline(visits, formulas, data, scale.levels)
    if check:
        _check_previous_is_used(schedule, formula)
        if visits.labels.dtype.kind == "O":
            check_group_labels(transitions.subject, visits.labels.dropna().unique())
    ranks, times = last_known(schedule, visits, data, is_training=True)
    check_not_after_absorbing(schedule, visits, ranks)
    n_steps = schedule.counts(times, visits.times)
    n_steps = n_steps.clip(max=1) if schedule.has_gap_term else n_steps
    is_absorbed = np.isin(ranks, schedule.absorbing)
    table = with_last_known(schedule, data, np.where(n_steps > 0, ranks, -1), times)
    is_counted = ~(are_baselines(schedule, table) | is_absorbed)
    needed = [*formulas, _needing(bare, schedule)]
    frame = frame_of(needed, table, is_counted, scale.levels)
    rows = frame.rows
    used = {name for each in formulas for name in each.predictor_columns}
    frame = replace(
        frame, columns={k: v for k, v in frame.columns.items() if k in used}
    )
    schedule = _completed(schedule, frame, visits, ranks[rows])
    hidden = None
    if (is_far := n_steps[rows] > 1).any():
        route = schedule.route(times[rows[is_far]], visits.times[rows[is_far]])
        hidden = _hidden_steps(schedule, frame, visits, is_far, route)
    everyone = None
    if ((states := unfollowed_states(schedule, visits, frame, ranks)) >= 0).any():
        everyone = with_unfollowed(
            schedule,
            frame,
            states,
            lambda table, counted: frame_of(needed, table, counted, scale.levels),
        )
    return TransitionFrame(
        **{f.name: getattr(frame, f.name) for f in fields(ModelFrame)},
        schedule=schedule,
        subjects=visits.subjects[rows],
        last_ranks=ranks[rows],
        last_times=times[rows],
        times=visits.times[rows],
        n_steps=n_steps[rows],
        hidden=hidden,
        everyone=everyone,
    )


def _needing(bare: Formula, schedule: Schedule) -> Formula:
    """Return a formula that leaves out the rows without a previous state."""
    return replace(bare, terms=((column_node(schedule.previous),),))


def _outline(
    visits: Visits, formulas: Sequence[Formula], data: pd.DataFrame, levels: Levels
) -> Schedule:
    """Return the schedule, as far as it is known before the rows in use are."""
    transitions, response = visits.transitions, formulas[0].response.value
    has_previous, is_numeric = np.zeros(len(data), dtype=bool), False
    if transitions.previous:
        column = clean_column(column_of(data, transitions.previous))
        has_previous, is_numeric = levels.encode(column) >= 0, column.dtype.kind == "f"
    derived = previous_name(response), previous_name(transitions.time)
    names = (n for each in formulas for n in each.predictor_columns if n not in derived)
    none = np.zeros(0, dtype=np.intp)
    absorbing = _absorbing_ranks(transitions, levels, response)
    timing = timing_of(
        visits, formulas, clean_columns(data, names), has_previous, absorbing
    )
    return Schedule(
        transitions,
        response,
        levels,
        absorbing,
        is_numeric,
        *timing,
        none,
        none,
        pd.DataFrame(),
        (),
    )


def _absorbing_ranks(transitions: Transitions, levels: Levels, response: str) -> Ints:
    given = pd.Series(list(map(levels.label_of, transitions.absorbing)), dtype=object)
    ranks = positions_in(levels.labels, given, any_case=True)
    if (ranks < 0).any():
        raise OptionError(
            option("absorbing")
            + f" names {listed(map(shown, given[ranks < 0]))}, but the ranks "
            f"of {response} are {listed(map(shown, levels.labels), most=12)}. If nobody reached "
            "it, leave it out."
        )
    return np.unique(ranks)


def _check_previous_is_used(schedule: Schedule, formula: Formula) -> None:
    if schedule.previous not in formula.predictor_columns:
        term = schedule.previous
        if schedule.transitions.previous:
            term = column_node(term).text
        raise FormulaError(
            "With transitions, the formula needs the previous state. Add\n    + "
            + (f"factor({term})" if schedule.is_numeric else term)
        )


def _completed(
    schedule: Schedule, frame: ModelFrame, visits: Visits, last: Ints
) -> Schedule:
    """Add the states that the rows in use leave, and how their predictors change."""
    ranks, times = frame.ranks, visits.times[frame.rows]
    states = np.unique(last)
    stranded = np.setdiff1d(ranks, np.append(states, schedule.absorbing))
    _, firsts, codes = np.unique(times, return_index=True, return_inverse=True)
    by_time: dict[str, Any] = {schedule.time: times[firsts]}
    varying = []
    for name, column in frame.columns.items():
        if name in (*schedule.moving_columns, schedule.time):
            continue
        if follows_from(visits.subjects[frame.rows], column):
            continue
        if len(firsts) <= len(times) / 2 and follows_from(codes, column):
            by_time[name] = column.array.take(firsts)
        else:
            varying.append(name)
    if len(by_time) == 1:  # a saved file must not list each subject's own times
        by_time[schedule.time] = times[firsts[-1:]]
    schedule = replace(
        schedule,
        states=states,
        stranded=stranded,
        by_time=pd.DataFrame(by_time),
        varying=tuple(varying),
    )
    early = np.bincount(ranks[times < times.max()], minlength=len(schedule.levels))
    schedule.check_all_are_left(stranded[early[stranded] >= _NEVER_LEFT_FROM])
    for state in states:
        if (last == state).sum() >= 5 * _NEVER_LEFT_FROM and (
            ranks[last == state] == state
        ).all():
            raise DataError(
                f"Nobody ever leaves {schedule.response} = {shown(schedule.levels.labels[state])}, "
                "so no finite coefficient describes it. Say so with "
                + option(
                    "absorbing", schedule.names_of(np.append(schedule.absorbing, state))
                )
                + "."
            )
    return schedule


def _hidden_steps(
    schedule: Schedule, frame: ModelFrame, visits: Visits, is_far: Bools, route: Route
) -> pd.DataFrame:
    """Fill in the missed visits. A predictor that varies comes from the visit's own row."""
    rows = pd.DataFrame(dict(frame.columns), range(frame.n_rows))[is_far]
    by_step = schedule.at_each_step(rows, route)
    if schedule.varying:
        owners = np.repeat(frame.rows[is_far], route.counts)
        placed = visits.order
        keys = pd.MultiIndex.from_arrays(
            [visits.subjects[placed], visits.times[placed].round(6)]
        )
        wanted = pd.MultiIndex.from_arrays(
            [visits.subjects[owners], route.times.round(6)]
        )
        places = np.append(placed, -1)[keys.get_indexer(wanted)]
        for name, column in clean_columns(frame.data, schedule.varying).items():
            by_step[name] = column.array.take(places, allow_fill=True)
            if by_step[name].hasnans:
                is_after = np.isin(
                    np.arange(len(frame.data)), owners[by_step[name].isna()]
                )
                raise DataError(
                    f"{name} changes within a {visits.transitions.subject}, and is not known at "
                    f"the visit that was missed before {visits.where(is_after)}. Give each "
                    f"missed visit a row with {name} and no {schedule.response}, or use the "
                    f"value at the baseline. If it follows from {schedule.time} or "
                    f"{schedule.previous}, compute it in the formula."
                )
    return schedule.from_each_state(by_step)
