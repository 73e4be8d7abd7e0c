"""The subjects of a model of transitions, each taken from its baseline to a later time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ordstat.effects.differentiated import Differentiated
from ordstat.effects.margins import Population
from ordstat.effects.probabilities import one_step
from ordstat.errors import OptionError, OrdstatWarning, UnsupportedError, option
from ordstat.formula.design import Steps
from ordstat.models.chain import walk
from ordstat.models.fitted_model import FittedModel
from ordstat.rows.transitions.schedule import Route, Schedule, places_among
from ordstat.system.arrays import Floats

_CELLS_A_RUN = 2**22


@dataclass(frozen=True, kw_only=True)
class Paths(Population):
    """Each row is a subject at its baseline. The outcome is the state at the time in `fixed`."""

    schedule: Schedule
    times: Floats
    """The time of every step."""
    n_subjects: int
    """All those in the fit, of whom some may have no baseline."""
    known: dict[Any, tuple[Floats, Floats, list[OrdstatWarning]]] = field(
        default_factory=dict
    )
    """The courses that have been worked out, which a fit keeps."""

    @property
    def unchangeable(self) -> list[str]:
        return self.schedule.moving_columns

    def check_in_memory(self, what: str) -> None:
        raise UnsupportedError(
            f"{what} has no baseline states for the transitions to start from. Use "
            + option("average", "rows")
            + "."
        )

    def check_changes(self, names: Sequence[str], remedy: str) -> None:
        for name in set(names) & set(self.unchangeable):
            raise OptionError(
                f"In a model of transitions, {name} changes at every step, so it has no effect "
                "of its own on a later state. Use occupancy() for the states over time, or "
                + option("by", self.schedule.previous)
                + " for those of one step."
            )
        super().check_changes(names, remedy)

    def distribution(self, *, cumulative: bool) -> Differentiated:
        time = np.array([self.fixed[self.schedule.time]], dtype=float)
        course, (step,) = self.course(), places_among(time, self.times)
        gradient = course.gradient[step]
        if cumulative:
            gradient = gradient.cumsum(axis=1)[:, :-1]
        return Differentiated(course.value[step], gradient)

    def course(self) -> Differentiated:
        """Return the average probabilities, by time, group and rank."""
        return Differentiated(*self.by_group(Paths._course))  # type: ignore[arg-type]

    def _course(self) -> tuple[Floats, Floats]:
        fixed = {k: v for k, v in self.fixed.items() if k != self.schedule.time}
        model = id(self.fitted)  # the fit's own, or the one with the arm freed
        key = model, frozenset(fixed.items()), self.nudge, self.times.tobytes()
        if key not in self.known:
            self.schedule.check_foreseeable(fixed)
            self.known[key] = self._walked()
        value, gradient, doubts = self.known[key]
        self.doubts.extend(doubts)
        return value, gradient

    def _walked(self) -> tuple[Floats, Floats, list[OrdstatWarning]]:
        fitted, schedule, rows = self.fitted, self.schedule, self.rows()
        size, n_ranks = fitted.n_uncertain if self.variance else 0, len(fitted.levels)
        shape = len(self.times), self.groups.max() + 1, n_ranks
        value, gradient, doubts = np.zeros(shape), np.zeros((*shape, size)), []
        cells = self.groups, np.arange(len(rows))
        means = sparse.csc_array((self._factor * self.shares, cells))
        work = len(self.times) * len(schedule.states) * n_ranks * max(size, 1)
        length = max(_CELLS_A_RUN // work, 1)
        for run in (slice(i, i + length) for i in range(0, len(rows), length)):
            steps = _steps(fitted, rows.iloc[run], self.times)
            doubts += fitted.predictor.doubts(steps.design)
            moves = one_step(
                fitted, steps.design, self.variance, cumulative=True, is_limit=True
            )
            of_run = means[:, run].toarray()
            walked = walk(steps, fitted.positions, n_ranks, moves.value, moves.gradient)
            for step, (_, chances, slopes) in enumerate(walked):
                value[step] += of_run @ chances
                gradient[step] += np.tensordot(of_run, slopes, 1)
            for step, group in self._unestimable(steps, moves.value, run):
                value[step:, group] = gradient[step:, group] = np.nan
        return (
            value[..., fitted.positions],
            gradient[:, :, fitted.positions],
            doubts[:1],
        )

    def _unestimable(
        self, steps: Steps, proba: Floats, run: slice
    ) -> list[tuple[int, int]]:
        """List the steps and groups in which someone may make a move that no row has shown."""
        fitted = self.fitted
        is_unknown = fitted.unestimable(steps.design)
        if not is_unknown.any():
            return []
        is_unknown = is_unknown.reshape(len(steps.counts), len(self.times), -1)
        may_be, places = steps.starts[:, None] == steps.states, []
        for step, (_, chances, _) in enumerate(
            walk(steps, fitted.positions, len(fitted.levels), proba)
        ):
            groups = self.groups[run][(may_be & is_unknown[:, step]).any(axis=1)]
            places += [(step, group) for group in np.unique(groups)]
            may_be = chances[:, steps.states] > 0
        return places


def _from_baseline(schedule: Schedule, times: Floats, count: int) -> Route:
    before = np.append(schedule.origin, times[:-1])
    return Route(
        np.full(count, len(times)), np.tile(times, count), np.tile(before, count)
    )


def _steps(fitted: FittedModel, rows: pd.DataFrame, times: Floats) -> Steps:
    schedule = fitted.schedule
    assert schedule
    route = _from_baseline(schedule, times, len(rows))
    starts = schedule.ranks_in(rows, schedule.previous)
    return schedule.steps_ahead(fitted.recipe, rows, starts, route)


def steps_from_baseline(fitted: FittedModel, rows: pd.DataFrame) -> Steps:
    """Build every step of subjects who are seen whenever they are due."""
    assert fitted.schedule
    fitted.schedule.check_foreseeable()
    if not len(fitted.schedule.times):
        raise UnsupportedError(
            "The subjects have no visits in common, so there are no times to simulate. Round "
            "the times to the visits that were due, and fit again."
        )
    return _steps(fitted, rows, fitted.schedule.times)


def steps_for(schedule: Schedule, asked: Sequence[Any]) -> Floats:
    """Return the time of every step, after checking that the asked times are among them."""
    name, due, last = schedule.time, schedule.times, schedule.latest_time
    if not asked and not len(due):
        raise OptionError(
            "The subjects have no visits in common, so name the times to give the states at, as "
            f'in at={{"{name}": [...]}}.'
        )
    if not all(isinstance(time, int | float | np.number) for time in asked):
        raise OptionError(option("at") + f" must give {name} as numbers.")
    times = np.array(asked, dtype=float)
    is_new = places_among(times, due) < 0
    if schedule.has_gap_term:
        due = np.union1d(due, times[is_new])
        is_new &= ~((times > schedule.origin) & (times <= last))
    if is_new.any():
        spacing = f", in steps of {schedule.step:.10g}" if schedule.step else ""
        raise OptionError(
            option("at")
            + f" sets {name} to {times[is_new][0]:.10g}, but the model has the "
            f"visits after {name} {schedule.origin:.10g} and up to {last:.10g}{spacing}. Choose "
            "one of those."
        )
    return schedule.in_usual_gaps(_from_baseline(schedule, due, 1)).times
