"""What a fit knows of its visits: their times, the states, and how to fill in a step."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.frames import clean_column, column_of
from ordstat.data.ranks.levels import Levels
from ordstat.errors import DataError, LimitError, listed, option, shown
from ordstat.formula.complete_cases import clean_columns
from ordstat.formula.design import Design, Recipe, Steps
from ordstat.formula.scope import previous_name
from ordstat.rows.transitions.options import Transitions
from ordstat.rows.transitions.visits import times_in
from ordstat.system.arrays import Bools, Floats, Ints, runs
from ordstat.system.limits import check_memory

MOST_STEPS = 5_000
SAME_WITHIN = 1e-6


class Route(NamedTuple):
    """The steps that lead some rows from their last known time to their own."""

    counts: Ints
    times: Floats
    """The time of every step, row by row."""
    last_times: Floats
    """The time before each of those."""


@dataclass(frozen=True)
class Schedule:
    transitions: Transitions
    response: str
    levels: Levels
    absorbing: Ints
    is_numeric: bool
    """Whether the column of previous states holds numbers, and not a factor."""
    origin: float
    """The time of the baseline."""
    step: float | None
    """The spacing of a regular grid. Without one, the steps are those of `times`."""
    times: Floats
    """The times after the baseline at which subjects were due to be seen."""
    usual_gap: float | None
    """About the median gap, if the model knows the time since the last visit."""
    gap_columns: tuple[str, ...]
    states: Ints
    """The ranks from which the model has seen a step."""
    stranded: Ints
    """The ranks that were reached and never left, although they are not absorbing."""
    by_time: pd.DataFrame
    """The time, and the predictors that follow from it. Without any, only the last time."""
    varying: tuple[str, ...]
    """The predictors that change within subjects in some other way."""

    @property
    def has_gap_term(self) -> bool:
        """Whether any gap between two visits is one step."""
        return self.usual_gap is not None

    @property
    def time(self) -> str:
        return self.transitions.time

    @property
    def previous(self) -> str:
        """The column of each row's last known state."""
        return self.transitions.previous or previous_name(self.response)

    @property
    def last_time(self) -> str:
        """The column of that state's time."""
        return previous_name(self.time)

    @property
    def latest_time(self) -> float:
        """The latest time in the rows that were fitted."""
        return float(self.by_time[self.time].iloc[-1])

    @property
    def moving_columns(self) -> list[str]:
        """The columns that each step sets for itself."""
        names = self.previous, self.last_time, *self.gap_columns, *self.by_time
        return list(map(str, names))

    def names_of(self, ranks: Ints) -> list[Hashable]:
        return [self.levels.labels[rank] for rank in ranks]

    def state_column(self, ranks: Ints) -> Any:
        """Write ranks as the column of previous states has them. -1 is missing."""
        labels = pd.Index(self.levels.labels, tupleize_cols=False)
        if self.is_numeric:
            return np.append(labels.to_numpy(float), np.nan)[ranks]
        return pd.Categorical.from_codes(ranks, labels, ordered=True)

    def ranks_in(self, data: pd.DataFrame, name: str) -> Ints:
        return self.levels.encode(clean_column(column_of(data, name)))

    def time_before(self, times: Floats) -> Floats:
        """Return the time of the step before each."""
        if self.step is not None:
            return times - self.step
        due = np.append(self.origin, self.times)
        places = due.searchsorted(times - SAME_WITHIN) - 1
        return np.where(places >= 0, due[places], np.nan)

    def counts(self, last_times: Floats, times: Floats) -> Ints:
        """Count the steps between two times. There are none to a time that is off the grid."""
        if self.step is None:
            between = self.times.searchsorted(times - SAME_WITHIN)
            between -= self.times.searchsorted(last_times + SAME_WITHIN)
            return np.where(times > last_times, between.clip(min=0) + 1, 0)
        steps = np.nan_to_num((times - last_times) / self.step).clip(0, 2 * MOST_STEPS)
        is_whole = abs(steps - steps.round()) < SAME_WITHIN
        return np.where(is_whole, steps.round(), 0).astype(np.intp)

    def route(self, last_times: Floats, times: Floats) -> Route:
        counts = self.counts(last_times, times)
        if not counts.all():
            row, name = counts.argmin(), self.time
            spacing = "" if self.step is None else f", in steps of {self.step:.10g}"
            raise DataError(
                f"The model moves forwards in {name}{spacing}, so it cannot go from "
                f"{last_times[row]:.10g} to {times[row]:.10g}. Choose another {name}."
            )
        if counts.max(initial=0) > MOST_STEPS:
            raise LimitError(
                f"From {self.time} {last_times[counts.argmax()]:.10g} to "
                f"{times[counts.argmax()]:.10g} there are over {MOST_STEPS:,} steps, which is "
                "the limit. Check those times."
            )
        rows, ends = np.repeat(np.arange(len(counts)), counts), counts.cumsum()
        places = runs(0 * counts, counts)
        if self.step is None:
            first = self.times.searchsorted(last_times + SAME_WITHIN)
            reached = np.append(self.times, np.nan)[first[rows] + places]
        else:
            reached = last_times[rows] + self.step * (places + 1)
        reached[ends - 1] = times
        return Route(
            counts, reached, np.where(places, np.roll(reached, 1), last_times[rows])
        )

    def in_usual_gaps(self, route: Route) -> Route:
        """Divide the steps past the last visit that was due into gaps of the usual length."""
        if self.usual_gap is None:
            return route
        lengths = route.times - route.last_times
        is_past = route.times > self.times.max(initial=-np.inf) + SAME_WITHIN
        parts = (is_past * lengths / self.usual_gap).round().clip(1, MOST_STEPS)
        parts = parts.astype(np.intp)
        owners = np.repeat(np.arange(len(parts)), parts)
        ends, size = route.times[owners], (lengths / parts)[owners]
        later = parts[owners] - 1 - runs(0 * parts, parts)
        counts = np.add.reduceat(parts, route.counts.cumsum() - route.counts)
        return Route(counts, ends - later * size, ends - (later + 1) * size)

    def at_each_step(self, rows: pd.DataFrame, route: Route) -> pd.DataFrame:
        """Repeat each row for its steps, with the columns that follow from the time."""
        check_memory(
            len(route.times) * len(self.states),
            len(rows.columns) + len(self.levels),
            "The table of every step from every state",
            "Use fewer rows or ranks, or longer steps.",
        )
        table = rows.take(np.repeat(np.arange(len(rows)), route.counts))
        changed: dict[str, Any] = {
            self.time: route.times,
            self.last_time: route.last_times,
        }
        changed |= dict.fromkeys(self.gap_columns, route.times - route.last_times)
        if others := [name for name in self.by_time if name != self.time]:
            places = places_among(route.times, self.by_time[self.time].to_numpy())
            if (places < 0).any():
                raise DataError(
                    f"No row shows what {listed(map(str, others))} is at {self.time} "
                    f"{route.times[places.argmin()]:.10g}, which the model must step through. "
                    f"Compute it from {self.time} in the formula."
                )
            changed |= {str(n): self.by_time[n].array.take(places) for n in others}
        return table.assign(**changed).reset_index(drop=True)

    def from_each_state(self, by_step: pd.DataFrame) -> pd.DataFrame:
        """Repeat each step for every state that it may start from."""
        self.check_all_are_left(self.stranded)
        table = by_step.take(np.repeat(np.arange(len(by_step)), len(self.states)))
        previous = self.state_column(np.tile(self.states, len(by_step)))
        return table.assign(**{self.previous: previous}).reset_index(drop=True)

    def check_all_are_left(self, ranks: Ints) -> None:
        if len(unseen := np.setdiff1d(ranks, np.append(self.states, self.absorbing))):
            names = self.names_of(unseen)
            raise DataError(
                f"No row follows {self.response} = {listed(map(shown, names), last='or')}, so "
                "the model cannot say what comes next. If nobody leaves that state, pass "
                + option("absorbing", self.names_of(np.append(self.absorbing, unseen)))
                + ". If it is only rare, merge it with a neighbour."
            )

    def check_foreseeable(self, fixed: Collection[str] = ()) -> None:
        """Refuse to step ahead if some predictor's future is unknown."""
        if unknown := [name for name in self.varying if name not in fixed]:
            raise DataError(
                f"{listed(unknown)} changes within a {self.transitions.subject}, so its later "
                "values are not known, and the model cannot step ahead. Use the value at the "
                f"baseline. If it follows from {self.time}, {self.previous} or other columns, "
                "compute it in the formula."
            )

    def steps(
        self, recipe: Recipe, table: pd.DataFrame, counts: Ints, starts: Ints
    ) -> Steps:
        """Build the design of a table that `from_each_state` gave."""
        is_complete, design = recipe.apply(table)
        if not is_complete.all():
            row = table.iloc[int(is_complete.argmin())]
            raise DataError(
                f"The formula has no value at {self.time} {row[self.time]:.10g} after "
                f"{shown(row[self.previous])}, which the model must step through. Change the "
                "term that is missing there."
            )
        return Steps(design, counts, starts, self.states)

    def steps_ahead(
        self, recipe: Recipe, rows: pd.DataFrame, starts: Ints, route: Route
    ) -> Steps:
        """Build the steps of rows whose other predictors stay as they are."""
        self.check_all_are_left(starts)
        names = [
            n for n in recipe.formula.predictor_columns if n not in self.moving_columns
        ]
        by_step = self.at_each_step(
            pd.DataFrame(clean_columns(rows, names), rows.index), route
        )
        return self.steps(recipe, self.from_each_state(by_step), route.counts, starts)

    def design_of(
        self, recipe: Recipe, data: pd.DataFrame, *, is_ahead: bool = False
    ) -> tuple[Bools, Design]:
        """Apply the recipe to rows that have their last known state, and perhaps its time.

        Rows that are `is_ahead` pass every visit that is due, even if a gap could be one step.
        """
        starts = self.ranks_in(data, self.previous)
        is_absorbed = np.isin(starts, self.absorbing)
        stand_ins = self.state_column(np.where(is_absorbed, self.states[0], starts))
        table = data.assign(**{self.previous: stand_ins})
        present, design = recipe.apply(table)
        times = last_times = np.full(len(data), np.nan)
        if self.last_time in data:
            times, last_times = (times_in(data, n) for n in (self.time, self.last_time))
        is_far = self.counts(last_times, times) != 1
        if self.usual_gap is not None:
            is_long = np.round((times - last_times) / self.usual_gap) > 1
            is_far = is_ahead & (is_far | is_long)
        is_far &= ~np.isnan(times + last_times) & ~is_absorbed
        # An absorbed row needs only some step to stay where it is.
        times = np.where(is_far, times, self.latest_time)
        last_times = np.where(is_far, last_times, self.time_before(times))
        if not (is_chained := present & (is_far | is_absorbed)).any():
            return present, design
        if (present & is_far).any():
            self.check_foreseeable()
        route = self.route(last_times[is_chained], times[is_chained])
        route = self.in_usual_gaps(route) if is_ahead else route
        steps = self.steps_ahead(recipe, table[is_chained], starts[is_chained], route)
        return present, replace(design, steps=steps.among(is_chained[present]))


def are_same_time(times: Floats, others: Floats | float) -> Bools:
    """Compare times with no relative tolerance, since they may count from a distant zero."""
    return abs(times - others) <= SAME_WITHIN


def places_among(times: Floats, known: Floats) -> Ints:
    """Find each time among some sorted ones, or give -1."""
    places = known.searchsorted(times - SAME_WITHIN)
    is_found = are_same_time(np.append(known, np.inf)[places], times)
    return np.where(is_found, places, -1)
