"""The table and the plot of an outcome's averages in each scenario."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.parameters import warn_if_withheld
from ordstat.effects.outcomes import Outcome
from ordstat.effects.probability_intervals import COLUMNS
from ordstat.effects.scenarios import Scenarios, column_for
from ordstat.errors import OptionError
from ordstat.formula.factors import levels_of
from ordstat.models.fitted_model import FittedModel
from ordstat.report.estimates import (
    Column,
    TidyRow,
    estimate_table,
    interval_heading,
    spread_columns,
)
from ordstat.report.labels import Labels
from ordstat.report.margins import averaging_notes, blocks_of
from ordstat.report.outcomes import group_name, noun_for, words_for
from ordstat.report.scenarios import scenario_text, tidy_numbers
from ordstat.system.arrays import Floats
from ordstat.system.options import check_choice
from ordstat.tables.cells import UNDEFINED
from ordstat.tables.table import PlottedTable, with_plot

_POINTS_A_CURVE = 30
_CROWDED = 0.15  # the share of the rows between two points


def averages_table(scenarios: Scenarios, labels: Labels) -> PlottedTable:
    fitted, outcome = scenarios.population.fitted, scenarios.population.outcome
    counted = scenarios.averages()
    frame = outcome.with_labels(counted, fitted)
    numbers = tidy_numbers(frame, scenarios.keys)
    columns = spread_columns(list(numbers), scenarios.alpha)
    if outcome.is_a_rank(fitted):
        columns = _columns_of_ranks(fitted, scenarios.alpha, labels)
    notes = [_scale_note(outcome, frame), *averaging_notes(frame, scenarios, labels)]
    table = estimate_table(
        words_for(outcome, fitted).stub,
        blocks_of(frame, numbers, scenarios, labels),
        [column for column in columns if column.key in numbers],
        title=words_for(outcome, fitted).averages,
        notes=tuple(filter(None, notes)),
        data=frame,
    )
    variable = next(iter(scenarios.keys), None)
    return with_plot(table, partial(_plot, counted, scenarios, variable, False, labels))


def _columns_of_ranks(
    fitted: FittedModel, alpha: float, labels: Labels
) -> list[Column]:
    def ranks(*keys: str) -> Callable[[TidyRow], str]:
        def text(row: TidyRow) -> str:
            if pd.isna(row[keys[0]]):
                return UNDEFINED
            return " to ".join(dict.fromkeys(labels.rank(fitted, row[k]) for k in keys))

        return text

    return [
        Column("Rank", "estimate", ranks("estimate")),
        Column(interval_heading(alpha), "conf_low", ranks("conf_low", "conf_high")),
    ]


def _scale_note(outcome: Outcome, frame: pd.DataFrame) -> str:
    if outcome.kind == "quantile" and frame["conf_low"].notna().any():
        return "An interval's ends are where the cumulative probabilities' band reaches that share."
    if not outcome.is_latent:
        return ""
    if "group" in frame:
        return "Each value is the whole linear predictor there, with its constant."
    return "The latent scale has its zero at the mean of the thresholds."


def plot_effect(
    scenarios_at: Callable[[Any], Scenarios],
    variable: str,
    by: list[Any],
    at: Any,
    kind: str,
    labels: Labels,
    ax: Any,
) -> Any:
    check_choice("kind", kind, ("lines", "stacked"))
    given = scenarios_at(at)
    population = given.population
    if kind == "stacked" and population.outcome.kind != "rank":
        raise OptionError(
            'Only the probabilities of the ranks can be stacked. Leave out kind="stacked".'
        )
    if population.observed.columns.empty:
        raise OptionError(
            "The model has no predictors to draw along. Add one to the formula."
        )
    check_choice("variable", variable, list(map(str, population.observed)))
    if variable in population.unchangeable:
        population.check_changes([variable], "")
    observed = population.observed[variable]
    if variable in by:
        raise OptionError(f"{variable} is already along the axis. Leave it out of by=.")
    values = (
        levels_of(observed)
        if population.categories(variable) or variable in labels.indicators
        else _curve_points(observed.dropna().to_numpy(float))
    )
    scenarios = scenarios_at({variable: values, **given.at})
    frame = scenarios.averages()
    warn_if_withheld(population.variance)
    return _plot(frame, scenarios, variable, kind == "stacked", labels, ax)


def _curve_points(observed: Floats) -> Floats:
    """Space the points evenly, but closer where a skewed column has most of its rows."""
    even = np.linspace(observed.min(), observed.max(), _POINTS_A_CURVE)
    is_crowded = np.histogram(observed, even)[0] > _CROWDED * len(observed)
    steps = np.outer(np.diff(even), [0.25, 0.5, 0.75])
    return np.union1d(even, (even[:-1, None] + steps)[is_crowded])


def _plot(
    frame: pd.DataFrame,
    scenarios: Scenarios,
    variable: str | None,
    is_stacked: bool,
    labels: Labels,
    ax: Any,
) -> Any:
    """Draw the averages along a variable, or else along the ranks.

    Each rank has a line, and each other scenario a panel. If the outcome is one number, the
    first other column has the lines instead.
    """
    from ordstat.report.plots.averages import Captions, plot_averages

    fitted, outcome = scenarios.population.fitted, scenarios.population.outcome
    groups = frame["group"] if "group" in frame else [None] * len(frame)
    ranks = [
        "" if group is None else group_name(group, outcome, fitted, labels)
        for group in groups
    ]
    others = [key for key in scenarios.keys if key != variable]
    response, legend = labels.response(fitted), ""
    beyond = {"at_least": ", at least", "at_most": ", at most"}.get(outcome.kind, "")
    points = frame[COLUMNS].assign(x=ranks, series="")
    has_rank_lines = variable is not None and len(set(ranks)) > 1
    if has_rank_lines:
        points["series"], legend = ranks, response + beyond
    elif others:
        name, *others = others
        legend = labels.variable(name)
        points["series"] = [labels.level(name, v) for v in frame[column_for(name)]]
    if variable is not None:
        points["x"] = _along(frame[column_for(variable)], variable, scenarios, labels)
    points["panel"] = [
        scenario_text(r, others, labels) for r in frame.to_dict("records")
    ]
    names = [labels.rank(fitted, rank) for rank in fitted.present_labels]
    captions = Captions(
        response + beyond if variable is None else labels.variable(variable),
        _axis_label(outcome, fitted, labels),
        legend,
        names if outcome.is_a_rank(fitted) else (),
    )
    return plot_averages(
        points,
        captions,
        ax,
        is_stacked=is_stacked,
        are_probabilities=outcome.is_probability,
        are_ordered=has_rank_lines,
    )


def _along(
    values: "pd.Series[Any]", variable: str, scenarios: Scenarios, labels: Labels
) -> Any:
    """Return the places along the axis: numbers, or else the names of levels."""
    factors = scenarios.population.fitted.recipe.levels_of_columns
    is_number = values.dtype.kind in "iuf" and variable not in factors
    low = labels.indicators.get(variable, 0)
    if is_number and not values.isin([low, low + 1]).all():
        return values.astype(float)
    return [labels.level(variable, value) for value in values]


def _axis_label(outcome: Outcome, fitted: FittedModel, labels: Labels) -> str:
    if outcome.is_probability and len(outcome.chosen) != 1:
        return "Average probability"
    if outcome.is_probability:
        return noun_for(outcome, fitted, labels).replace("the p", "P", 1)
    noun = words_for(outcome, fitted).axis
    if len(outcome.chosen) == 1:
        noun = noun_for(outcome, fitted, labels).removeprefix("the ")
    return f"{noun.capitalize()} of {labels.response(fitted)}"
