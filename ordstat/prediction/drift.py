"""New rows that are unlike the training rows: unseen levels, and values in other units."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.random_effects import Random, are_of_known_groups
from ordstat.data.frames import column_of, rows_where
from ordstat.data.spelling import columns_spelt_as
from ordstat.errors import (
    DataError,
    DataWarning,
    OptionError,
    counted,
    listed,
    option,
    shown,
    warn,
)
from ordstat.formula.complete_cases import (
    clean_columns,
    conform,
    mask_non_answers,
    rows_with_columns,
    select_rows,
)
from ordstat.formula.design import Design, Recipe
from ordstat.formula.evaluation import Columns, Evaluator
from ordstat.formula.factors import UnseenLevelError
from ordstat.formula.syntax import Node
from ordstat.interval_rules.calibration import Calibrated
from ordstat.interval_rules.coverage import CalibratedCoverage
from ordstat.interval_rules.rules import Rule
from ordstat.models.fitted_model import FittedModel
from ordstat.notes import Note, message_of
from ordstat.rows.non_answer_checks import recipe_for
from ordstat.rows.ranges import Ranges, are_far_outside
from ordstat.rows.transitions.history import moved_to
from ordstat.rows.transitions.schedule import SAME_WITHIN, Schedule
from ordstat.system.arrays import Bools, Floats
from ordstat.system.options import check_choice, check_number

Unseen: TypeAlias = Literal["error", "missing"]
_FEWEST_TO_REFUSE, _NEARLY_ALL = 20, 0.95
_OR_MISSING = " To predict the other rows, pass " + option("unseen", "missing") + "."


@dataclass(frozen=True)
class Drift:
    """What to do with rows that are unlike the training rows."""

    ranges: Ranges
    unseen: Unseen | None = None
    extrapolate: bool | None = None
    """Both are None where the user has no such option. Far values then draw only a warning."""
    time: float | None = None
    """The later time for which a model of transitions is to predict the rows."""

    @classmethod
    def of(
        cls,
        fit: FittedAnalysis,
        unseen: Unseen | None = None,
        extrapolate: bool | None = None,
        time: float | None = None,
    ) -> "Drift":
        if unseen is not None:
            check_choice("unseen", unseen, ("error", "missing"))
        ranges = fit.ranges
        if time is not None:
            _check_time(fit.fitted, time, bool(extrapolate))
        if schedule := fit.fitted.schedule:  # the states are checked as ranks
            skipped = (
                schedule.moving_columns if time is not None else [schedule.previous]
            )
            ranges = {k: v for k, v in ranges.items() if k not in skipped}
        return cls(ranges, unseen, extrapolate, time)

    def readable(
        self, recipe: Recipe, data: pd.DataFrame, schedule: Schedule | None = None
    ) -> tuple[Bools, pd.DataFrame]:
        """Make any unseen levels missing, if that was asked for. Return the rows that are left.

        A row goes if its missing value is itself an unseen level, as under ``paste``.
        """
        if self.unseen != "missing":
            return np.ones(len(data), dtype=bool), data
        masked, known = data.copy(), [schedule.previous] if schedule else []
        for node, flags in _unseen_in(recipe, data, known):
            if _are_most(flags.sum(), len(data)):
                fact = (
                    f"In {flags.sum():,} of {counted(len(data), 'row')}, {node.label} has a level "
                    "that the model never saw, and so counts as missing."
                )
                warn(DataWarning(Note("mostly_unseen", fact, "Check how it is coded.")))
            for name in node.columns:
                column = column_of(masked, name)
                kept = column.astype("Int64") if column.dtype.kind in "iu" else column
                masked[column.name] = kept.mask(flags)
        is_kept = np.ones(len(data), dtype=bool)
        for _, flags in _unseen_in(recipe, masked, known):
            is_kept &= ~flags
        return is_kept, masked[is_kept]

    def design_of(
        self, fitted: FittedModel, data: pd.DataFrame
    ) -> tuple[Bools, Design]:
        """Flag the rows that can be predicted and build their design, or refuse them."""
        if self.time is not None:
            assert fitted.schedule
            data = moved_to(fitted.schedule, data, self.time)
        data = fitted.with_history(data)
        present, table = self.readable(fitted.recipe, data, fitted.schedule)
        try:
            is_complete, design = fitted.design_of(
                table, is_ahead=self.time is not None
            )
        except UnseenLevelError as error:
            raise DataError(
                message_of(error) + (_OR_MISSING if self.unseen else "")
            ) from None
        present[present.copy()] = is_complete
        self.check(fitted.recipe, data, present, design)
        return present, design

    def flags(
        self, recipe: Recipe, data: pd.DataFrame, present: Bools, design: Design
    ) -> dict[str, Bools]:
        """By column, flag the `present` rows that lie far outside its range."""
        columns = self._values(recipe, data, present, design)
        return {
            name: are_far_outside(values, *self.ranges[name])
            for name, values in columns
        }

    def _values(
        self, recipe: Recipe, data: pd.DataFrame, present: Bools, design: Design
    ) -> Iterator[tuple[str, Floats]]:
        if design.observed is not None:  # it has no codes for gaps
            columns: Columns = {name: design.observed[name] for name in self.ranges}
        else:
            codes = recipe_for(recipe, data).formula.non_answers
            columns = mask_non_answers(clean_columns(data, self.ranges), codes)
            columns = conform(select_rows(columns, present), recipe.dtypes)
        for name, column in columns.items():
            yield name, column.to_numpy(float, na_value=np.nan)

    def check(
        self, recipe: Recipe, data: pd.DataFrame, present: Bools, design: Design
    ) -> None:
        if self.extrapolate or not present.any():
            return
        for name, values in self._values(recipe, data, present, design):
            low, high = self.ranges[name]
            if ((values < low) | (values > high)).any():
                self._check_column(name, values, data.index[present])

    def _check_column(self, name: str, values: Floats, index: "pd.Index[Any]") -> None:
        low, high = self.ranges[name]
        flags, n_rows = (
            are_far_outside(values, low, high),
            int((~np.isnan(values)).sum()),
        )
        n_outside = int(((values < low) | (values > high)).sum())
        span = f"outside the training range, which was about {low:.10g} to {high:.10g}"
        if self.extrapolate is not None and _are_most(flags.sum(), n_rows):
            raise DataError(
                f"In {flags.sum():,} of {counted(n_rows, 'row')}, {name} is far {span}: the "
                f"middle one is {np.median(values[flags]):.4g}. Check its units. If the values are "
                "right, pass " + option("extrapolate", True) + "."
            )
        if flags.any():
            fact = f"{name} is far {span}, in " + rows_where(index, flags) + "."
            remedy = "Check the value and its units, since the model may be sure and wrong there."
            warn(DataWarning(Note("far_outside", fact, remedy)))
        elif n_rows >= _FEWEST_TO_REFUSE and n_outside >= _NEARLY_ALL * n_rows:
            fact = f"In {n_outside:,} of {counted(n_rows, 'row')}, {name} is {span}."
            warn(DataWarning(Note("mostly_outside", fact, "Check its units.")))

    def rows_for(
        self, rule: Rule, recipe: Recipe, data: pd.DataFrame, random: Random
    ) -> "tuple[pd.Series[Any] | None, Bools]":
        """Return the rows' labels in any column that the rule goes by, and which it can take."""
        groups, is_taken = self._groups_for(rule, data)
        if isinstance(rule, Calibrated) and rule.for_known_groups is not None:
            are_known = are_of_known_groups(recipe, data, random)
            is_other = are_known != rule.for_known_groups
            may_be_missing = rule.for_known_groups and self.unseen == "missing"
            if is_other.any() and not may_be_missing:
                raise self._other_groups(rule.for_known_groups, data, is_other)
            is_taken = is_taken & ~is_other
        return groups, is_taken

    def _other_groups(
        self, was_for_known: bool, data: pd.DataFrame, flags: Bools
    ) -> DataError:
        where = rows_where(data.index, flags)
        if was_for_known:
            return DataError(
                "The rule was calibrated on groups that the model knows, so it does not hold for "
                "the new or averaged ones in "
                + where
                + ". Calibrate it on rows like these."
                + (_OR_MISSING if self.unseen else "")
            )
        return DataError(
            "The rule was calibrated for new groups, so it does not hold for the known ones in "
            + where
            + ". Calibrate it on rows like these, or pass "
            + option("random", "marginal")
            + " to take them as new."
        )

    def _groups_for(
        self, rule: Rule, data: pd.DataFrame
    ) -> "tuple[pd.Series[Any] | None, Bools]":
        if (name := rule.group_column) is None:
            return None, np.ones(len(data), dtype=bool)
        groups = column_of(columns_spelt_as(data, [name]), name)
        if not isinstance(rule, CalibratedCoverage):
            return groups, groups.notna().to_numpy()
        places = rule.places_of(groups)
        if self.unseen != "missing" and (is_new := places == -2).any():
            remedy = f"Calibrate on rows of every {name}."
            if set(map(str, groups[is_new].unique())) <= set(map(str, rule.groups)):
                remedy = "One table has them as text and the other as numbers, so convert them."
            raise DataError(
                f"{name} has {listed(map(shown, groups[is_new].unique()), most=12)} in "
                f"{counted(is_new.sum(), 'row')}, but the coverage is guaranteed only for "
                f"{listed(map(shown, rule.groups), most=12)}. {remedy}"
                + (_OR_MISSING if self.unseen else "")
            )
        return groups, places >= 0


def _check_time(fitted: FittedModel, time: float, may_extrapolate: bool) -> None:
    if (schedule := fitted.schedule) is None:
        raise OptionError(
            option("time")
            + " is for a model of transitions. Put the time in the new rows instead."
        )
    check_number("time", time)
    last = schedule.latest_time
    if time > last + SAME_WITHIN and not may_extrapolate:
        raise OptionError(
            f"The model has seen nothing after {schedule.time} {last:.10g}. To go on all the "
            "same, pass " + option("extrapolate", True) + "."
        )


def _are_most(count: int, n_rows: int) -> bool:
    return _FEWEST_TO_REFUSE <= n_rows < 2 * count


def _unseen_in(
    recipe: Recipe, data: pd.DataFrame, known: list[str]
) -> Iterator[tuple[Node, Bools]]:
    """Yield each variable with the rows in which it, or a factor inside it, has a new level."""
    columns, formula = recipe_for(recipe, data).columns_in(data), recipe.formula
    for node in (each for each in formula.variables if each.columns != known):
        own = {name: columns[name] for name in node.columns}
        complete = rows_with_columns(formula, [node], own, len(data))
        rows = complete.copy()
        while rows.any():
            try:
                inputs = conform(select_rows(own, rows), recipe.dtypes)
                value = Evaluator(inputs, formula, recipe.memory).variable(node)
                recipe.as_array(node, value)
            except UnseenLevelError as error:
                if len(error.rows) != rows.sum():
                    raise  # there is no telling which rows they were
                rows[np.flatnonzero(rows)[error.rows]] = False
            else:
                break
        if (complete & ~rows).any():
            yield node, complete & ~rows
