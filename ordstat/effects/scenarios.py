"""Reading ``at=`` and ``by=``, and averaging a fit's predictions under each scenario."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis, once_for_each_fit
from ordstat.data.frames import is_time
from ordstat.data.ranks.levels import plain_labels
from ordstat.data.weights import weighted_mean
from ordstat.effects.differentiated import Differentiated
from ordstat.effects.latent import moves_with
from ordstat.effects.margins import SLOPE, Population, contrast_text
from ordstat.effects.outcomes import RANK, Outcome
from ordstat.effects.partitioned import PartitionedPopulation, distinct_combinations
from ordstat.effects.paths import Paths, steps_for
from ordstat.effects.probability_intervals import COLUMNS
from ordstat.errors import (
    LimitError,
    OptionError,
    UnsupportedError,
    listed,
    option,
    shown,
    suggestion,
    warn,
)
from ordstat.formula.factors import MAX_LEVELS, codes_of, levels_of
from ordstat.formula.groups import example_rows, lies_within
from ordstat.inference.variance.extra_errors import RowErrors
from ordstat.inference.variance.variance import Variance
from ordstat.models.fitted_model import FittedModel
from ordstat.models.nested_factors import balanced, grid_weights, nested_cells
from ordstat.resampling.cases import row_values
from ordstat.rows.description import by_names
from ordstat.rows.model_frame import ModelFrame
from ordstat.rows.rows import Weights
from ordstat.rows.transitions.frame import TransitionFrame
from ordstat.system.arrays import Floats, Ints
from ordstat.system.options import as_list, as_typed, check_choice, check_number

MAX_CELLS = 100_000

_MAX_SCENARIOS = MAX_LEVELS
RATIO_COLUMNS = ["odds_ratio", "odds_ratio_low", "odds_ratio_high"]
_RESERVED = (
    "term",
    "contrast",
    "group",
    "statistic",
    "p_value",
    "p_interaction",
    *COLUMNS,
    *RATIO_COLUMNS,
)


def _balanced_grid(
    population: Population, by: pd.DataFrame, fixed: Collection[str]
) -> tuple[pd.DataFrame, Ints, dict[str, float]]:
    """Return the grid, the row of `by` that each cell is for, and the means that it holds.

    The `fixed` columns get any value, since they will be set.
    """
    observed, held = population.observed, {}
    in_model = [*observed.columns, *population.fitted.formula.group_columns]
    if len(strays := by.columns.difference(in_model)):
        raise OptionError(
            f"{strays[0]} is not in the model, so a balanced grid has no groups of it. "
            "Use " + option("average", "rows") + ", or add it to the formula."
        )
    values: dict[str, Any] = {}
    for name in map(str, observed.columns.difference(by.columns, sort=False)):
        column = observed[name]
        distinct = column.drop_duplicates().array
        if name in fixed:
            values[name] = distinct[:1]
        elif column.hasnans or is_time(column):
            fault = "has missing values" if column.hasnans else "holds dates"
            raise OptionError(
                f"{name} {fault}, so a balanced grid has no value for it. Give it one with "
                + option("at")
                + ", or use "
                + option("average", "rows")
                + "."
            )
        elif len(distinct) <= 2 or population.categories(name) is not None:
            # As in emmeans, a number with two values is a factor.
            values[name] = distinct
        else:
            held[name] = float(
                weighted_mean(column.to_numpy(), population.weighting.total)
            )
            values[name] = np.array([held[name]])
    shape = len(by), *map(len, values.values())
    if (size := math.prod(shape)) > MAX_CELLS:
        raise LimitError(
            f"The balanced grid has {size:,} cells; the limit is {MAX_CELLS:,}. "
            "Set some factors with "
            + option("at")
            + ", or use "
            + option("average", "rows")
            + "."
        )
    cells = {}
    stride = size // len(by)
    codes = np.arange(size) // stride
    for name, choices in values.items():
        stride //= len(choices)
        cells[name] = choices.take(np.arange(size) // stride % len(choices))
    return by.iloc[codes].reset_index(drop=True).assign(**cells), codes, held


def column_for(name: str) -> str:
    """Return where a variable's values go in a tidy frame, whose own names come first."""
    return f"{name}_" if name in _RESERVED else name


def df_column(keys: Collection[str]) -> str:
    """Return where the degrees of freedom go. A variable called df keeps its name."""
    return "df_" if "df" in keys else "df"


@dataclass(frozen=True)
class Scenarios:
    alpha: float
    population: Population
    at: dict[str, list[Any]]
    groups: pd.DataFrame
    """One row for each combination of the ``by`` columns."""
    held: dict[str, float] | None = None
    """Over a balanced grid, the mean at which each numeric predictor is held."""

    @classmethod
    def of(
        cls,
        fitted: FittedModel,
        frame: ModelFrame,
        variance: Variance | None,
        at: Any,
        by: Any,
        alpha: float,
        outcome: Outcome = RANK,
        row_errors: RowErrors | None = None,
    ) -> "Scenarios":
        outcome.check(fitted)
        check_number("alpha", alpha, above=0, below=1)
        names = fitted.formula.predictor_columns
        refuse_groups(at if isinstance(at, Mapping) else (), fitted)
        fixed = _read_at(at, names)
        for name, values in fixed.items():
            column = frame.columns[name]
            if column.dtype.kind == "O" and not is_time(column):
                known = levels_of(column)
                if strays := [shown(value) for value in values if value not in known]:
                    raise OptionError(
                        option("at")
                        + f" sets {name} to {listed(strays)}, but the model knows only "
                        f"{listed(map(shown, known), most=12)}."
                    )
        columns = {
            n: row_values(n, "by", frame.data, frame.rows).array
            for n in _by_names(by, fixed)
        }
        codes, groups = _groups_in(pd.DataFrame(columns, range(len(frame.rows))))
        observed = pd.DataFrame(
            {name: frame.columns[name] for name in names}, range(frame.n_rows)
        )
        population = Population(
            fitted,
            variance,
            observed,
            frame.weighting,
            codes,
            {},
            [],
            outcome,
            frame.n_dropped,
            row_errors,
            nested=nested_cells(
                fitted, observed, frame.weighting.total, groups.columns
            ),
        )
        return cls(alpha, population, fixed, groups).within_limit()

    def with_own_groups(self, frame: ModelFrame) -> "Scenarios":
        """Where ``by=`` picks out single groups of a random term, use their own effects."""
        population = self.population
        if not population.fitted.formula.random or len(self.groups) == 1:
            return self
        codes = {
            each.grouping.name: each.codes
            for each in frame.design(population.fitted.formula)[1].random
            if lies_within(population.groups, each.codes)
        }
        return replace(self, population=population.with_own_groups(codes))

    def within_limit(self) -> "Scenarios":
        count = len(self.groups) * math.prod(map(len, self.at.values()))
        if count > _MAX_SCENARIOS:
            raise LimitError(
                option("at")
                + " and "
                + option("by")
                + f" make {count:,} combinations; the limit is {_MAX_SCENARIOS:,}. "
                "Give fewer values, or bin a numeric column."
            )
        return self

    @property
    def keys(self) -> list[str]:
        return [*self.at, *map(str, self.groups.columns)]

    def averaged(self, average: str, *also_set: str) -> "Scenarios":
        """Return these scenarios over the "rows", or over a "balanced" grid of predictors."""
        check_choice("average", average, ("rows", "balanced"))
        if average == "rows":
            return self
        self.population.check_in_memory("A balanced grid")
        grid, codes, held = _balanced_grid(
            self.population, self.groups, {*self.at, *also_set}
        )
        original = self.population
        weights = grid_weights(
            original.fitted, original.observed, grid, {*self.at, *also_set}
        )
        kept, firsts = weights > 0, example_rows(original.groups)
        population = replace(
            original,
            observed=grid[kept].reset_index(drop=True),
            weighting=Weights(weights[kept]),
            groups=codes[kept],
            row_errors=None,
            nested=list(map(balanced, original.nested)),
            own_groups={
                k: v[firsts][codes[kept]] for k, v in original.own_groups.items()
            },
        )
        return replace(self, population=population, held=held)

    def averages(self) -> pd.DataFrame:
        """Return the outcome in each scenario, as `Outcome.with_intervals` gives it."""
        ranks = self.population.outcome.groups(self.population.fitted)
        return self.joined(
            [
                self.frame(values, population.with_intervals(self.alpha), ranks)
                for values, population in self.each()
            ]
        )

    def margins(self, variables: Any) -> tuple[pd.DataFrame, list[tuple[Any, ...]]]:
        """Return the effects, and the values that each row compares. A slope has none."""
        frames, pairs = [], []
        for name, pair in self._read_variables(variables).items():
            for values, population in self.each():
                effects = (
                    population.effects(name)
                    if pair is None
                    else [population.contrast(name, *pair)]
                )
                for compared, effect in effects:
                    contrast = contrast_text(*compared) if compared else SLOPE
                    frames.append(self._tested(name, contrast, values, effect))
                    pairs += [compared] * len(frames[-1])
        if not frames:
            raise OptionError(
                "There are no effects to give. Name a predictor that varies."
            )
        # On the latent scale, only the effects that differ by threshold have a group.
        columns = max((frame.columns for frame in frames), key=len)
        return self.joined(frames)[columns], pairs

    def _tested(
        self, name: str, contrast: str, values: dict[str, Any], effect: Differentiated
    ) -> pd.DataFrame:
        population = self.population
        test = effect.tested(
            population.variance, self.alpha, is_curved=population.is_curved
        )
        table = self.frame(values, test.columns(), population.groups_of_change([name]))
        keys = pd.DataFrame({"term": name, "contrast": contrast}, table.index)
        return keys.join(table)

    def changing_variables(self) -> list[str]:
        """Return the predictors that can change the outcome."""
        fitted, is_latent = self.population.fitted, self.population.outcome.is_latent
        names = [
            n for n in variable_names(fitted) if n not in self.population.unchangeable
        ]
        return [name for name in names if not is_latent or moves_with(fitted, [name])]

    def _read_variables(self, given: Any) -> dict[str, Sequence[Any] | None]:
        population = self.population
        given = self.changing_variables() if given is None else given
        for name in as_list(given):
            check_variable("variables", name, population.fitted)
            population.check_changes([name], "use " + option("outcome", "mean"))
        if not isinstance(given, Mapping):
            return dict.fromkeys(as_list(given))
        pairs = {
            name: None if pair is None else as_list(pair)
            for name, pair in given.items()
        }
        if any(pair is not None and len(pair) != 2 for pair in pairs.values()):
            raise OptionError(
                'Give each variable two values to compare, as in {"age": (30, 60)}.'
            )
        return dict(pairs)

    def each(self) -> Iterator[tuple[dict[str, Any], Population]]:
        for combination in itertools.product(*self.at.values()):
            values = dict(zip(self.at, combination, strict=True))
            yield values, self.population.at(values)

    def frame(
        self,
        values: dict[str, Any],
        numbers: dict[str, Floats],
        ranks: Any,
        n_each: int = 1,
    ) -> pd.DataFrame:
        """Tabulate numbers that run by group, and within that `n_each` for any `ranks`."""
        n_groups = len(self.groups)
        size = len(numbers["estimate"]) // n_groups
        groups = self.groups.loc[self.groups.index.repeat(size)]
        keys = values | {str(name): column.array for name, column in groups.items()}
        numbers = {df_column(keys) if k == "df" else k: v for k, v in numbers.items()}
        named = {column_for(name): value for name, value in keys.items()}
        if ranks is not None:
            named["group"] = ranks.take(np.tile(np.arange(size) // n_each, n_groups))
        return pd.DataFrame({**named, **numbers})

    def joined(self, frames: list[pd.DataFrame]) -> pd.DataFrame:
        for doubt in self.population.doubts[:1]:
            warn(doubt)
        return pd.concat(frames, ignore_index=True)


def scenarios_of(
    fit: FittedAnalysis, at: Any, by: Any, alpha: float, outcome: Outcome = RANK
) -> Scenarios:
    """Read ``at=`` and ``by=`` against the rows that the model was fitted to.

    With transitions the outcome is a later state, unless it is latent or the previous one is named.
    """
    if (schedule := fit.fitted.schedule) and not outcome.is_latent:
        named = [*(at if isinstance(at, Mapping) else ()), *by_names(by)]
        if schedule.previous not in named:
            return paths_of(fit, at, by, alpha, outcome)
    frame, source = fit.training_or_sample.analysis.frame, fit.partitions
    variance, row_errors = fit.variance_of_averages
    scenarios = Scenarios.of(
        fit.fitted,
        frame,
        variance,
        at,
        None if source else by,
        alpha,
        outcome,
        row_errors,
    )
    if source is None:
        return scenarios.with_own_groups(frame)
    keys = scenarios.groups
    if names := _by_names(by, scenarios.at):
        keys = _groups_in(distinct_combinations(source, names, _MAX_SCENARIOS))[1]
    whole = PartitionedPopulation(
        **vars(scenarios.population), source=source, keys=keys
    )
    return replace(scenarios, population=whole, groups=keys).within_limit()


def transition_frame_of(fit: FittedAnalysis) -> TransitionFrame:
    if fit.fitted.schedule is None:
        raise UnsupportedError(
            "This needs a model of transitions. Fit it with "
            'transitions=ordstat.Transitions(subject, time), as in "y ~ previous(y) + arm * day".'
        )
    assert isinstance(fit.frame, TransitionFrame)
    return fit.frame


def paths_of(
    fit: FittedAnalysis,
    at: Any,
    by: Any,
    alpha: float,
    outcome: Outcome = RANK,
    *,
    every_time: bool = False,
) -> Scenarios:
    """Read ``at=`` and ``by=`` against the subjects at their baseline.

    Unless `at` names times, the scenarios are at the last or, with `every_time`, at each.
    """
    frame = transition_frame_of(fit)
    schedule, time, names = frame.schedule, frame.schedule.time, by_names(by)
    fixed = _read_at(at, [*fit.fitted.formula.predictor_columns, time])
    asked, every_time = fixed.pop(time, []), every_time or time in names
    names = [name for name in names if name != time]
    for name in {*fixed, *names} & set(schedule.moving_columns) - {schedule.previous}:
        raise OptionError(
            f"{name} follows from {time}, so it cannot be set or grouped by. Name {time} in "
            + option("at")
            + " instead."
        )
    for name in set(names) - {schedule.previous}:
        frame.check_fixed_at_baseline(name)
    times = steps_for(schedule, asked)
    if schedule.previous in fixed:
        given = pd.DataFrame({schedule.previous: fixed[schedule.previous]})
        ranks = schedule.ranks_in(given, schedule.previous)
        fixed[schedule.previous] = schedule.names_of(ranks)
    scenarios = Scenarios.of(
        fit.fitted, frame.patients(), fit.any_variance, fixed, names, alpha, outcome
    )
    paths = Paths(
        **vars(scenarios.population),
        schedule=schedule,
        times=times,
        n_subjects=frame.n_subjects,
        known=_courses(fit).setdefault(tuple(scenarios.groups), {}),
    )
    asked = asked or list(plain_labels(times if every_time else times[-1:]))
    scenarios = replace(scenarios, population=paths, at={**scenarios.at, time: asked})
    return scenarios if every_time else scenarios.within_limit()


@once_for_each_fit
def _courses(fit: FittedAnalysis) -> dict[Any, Any]:
    return {}


def variable_names(fitted: FittedModel) -> list[str]:
    """Return the predictors' columns, apart from any that is only an offset."""
    nodes = fitted.formula.variables
    return list(dict.fromkeys(name for node in nodes for name in node.columns))


def check_variable(keyword: str, name: Any, fitted: FittedModel) -> None:
    refuse_groups([name], fitted)
    names = variable_names(fitted)
    if not isinstance(name, str) or name not in names:
        raise OptionError(
            as_typed(keyword, name)
            + f" is not a predictor in the formula.{suggestion(name, names)} "
            f"Its predictors are: {listed(map(shown, names), most=30) or 'none'}."
        )


def refuse_groups(names: Iterable[Any], fitted: FittedModel) -> None:
    formula = fitted.formula
    for name in names:
        if name in formula.group_columns and name not in formula.predictor_columns:
            raise OptionError(
                f"{name} names the groups of a random term, which effects average "
                "over. For single groups, pass "
                + option("by", name)
                + ", or use random_effects()."
            )


def _read_at(given: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    if not isinstance(given, Mapping | None):
        raise OptionError(
            'at must be a dict of values by column, such as {"age": [30, 60]}.'
        )
    fixed = {name: as_list(values) for name, values in (given or {}).items()}
    for name, values in fixed.items():
        check_choice("at", name, names)
        if not values or not all(map(pd.api.types.is_scalar, values)):
            raise OptionError(
                option("at") + f" needs a value, or a flat list of values, for {name}."
            )
    return fixed


def _by_names(given: Any, fixed: Collection[str]) -> list[str]:
    return [name for name in by_names(given) if name not in fixed]


def _groups_in(columns: pd.DataFrame) -> tuple[Ints, pd.DataFrame]:
    """Return each row's group, and one row for each combination of the columns, in order."""
    codes = [
        codes_of(column, levels_of(column), name) for name, column in columns.items()
    ]
    table = np.column_stack([np.zeros(len(columns)), *codes])
    _, firsts, groups = np.unique(table, axis=0, return_index=True, return_inverse=True)
    return groups.ravel(), columns.iloc[firsts].reset_index(drop=True)
