"""The tables and plots of a model of transitions: its states over time, and the time in each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.effects import contrasts
from ordstat.effects.comparisons import arms_of, contrast_name
from ordstat.effects.occupancy import (
    freed_scenarios,
    occupancy_frame,
    paths_in,
    read_states,
    spanning,
    time_in_states,
    unclaimed,
)
from ordstat.effects.scenarios import (
    Scenarios,
    column_for,
    paths_of,
    transition_frame_of,
)
from ordstat.effects.trials.arms import count_subjects, read_trial
from ordstat.effects.trials.treatment import Trial
from ordstat.errors import LimitError, UnsupportedError, listed, silenced
from ordstat.report.coefficient_names import labels_for
from ordstat.report.estimates import (
    JOURNAL_DIGITS,
    Column,
    RowBlock,
    TidyRow,
    decimals_for,
    estimate_table,
    inline_column,
    interval_heading,
    p_column,
    with_forest,
)
from ordstat.report.labels import Labels
from ordstat.report.scenarios import (
    error_notes,
    scenario_text,
    shared_effect_note,
    transition_notes,
)
from ordstat.report.trials.arms import against, arm_names, pair_heading, patients_note
from ordstat.tables.cells import Cell, Compound, Footnote, Number
from ordstat.tables.table import PlottedTable, with_plot

_MOST_STATES, _MOST_DECIMALS = 20, 3


def _read(
    fit: FittedAnalysis, at: Any, by: Any, alpha: float, given: Any, *, every_time: bool
) -> tuple[Scenarios, Labels]:
    scenarios = paths_of(fit, at, by, alpha, every_time=every_time)
    if (count := len(fit.fitted.positions)) > _MOST_STATES:
        raise LimitError(
            f"This takes at most {_MOST_STATES} states, not {count:,}. Merge some, or use "
            'average_probabilities(outcome="mean").'
        )
    labels = labels_for(fit, given, from_file=True)
    return scenarios, labels.with_factors(scenarios.population)


def occupancy_table(
    fit: FittedAnalysis,
    variable: str | None,
    at: Any,
    by: Any,
    alpha: float,
    given: Any,
) -> PlottedTable:
    """Lay out a block for each arm or other scenario, with a row a time and a column a state."""
    scenarios, labels = _read(fit, at, by, alpha, given, every_time=True)
    fitted, time, freed = fit.fitted, paths_in(scenarios).schedule.time, None
    if variable is not None:
        scenarios.population.check_changes([variable], "")
        arms = scenarios.at.get(variable) or arms_of(scenarios, variable)
        others = contrasts.without(scenarios, [variable]).at
        scenarios = replace(scenarios, at={variable: arms, **others})
        trial = Trial(variable, list(dict.fromkeys(arms)), "higher")
        freed = freed_scenarios(fit, scenarios, trial)
    frame = occupancy_frame(scenarios, transition_frame_of(fit))
    if freed:
        with silenced():
            frame = spanning(frame, occupancy_frame(freed, transition_frame_of(fit)))
    points = _points(frame, scenarios, labels)
    blocks = []
    for heading, rows in points.groupby("panel", sort=False):
        cells, width = (
            rows.sort_values("x", kind="stable").to_dict("records"),
            len(fitted.positions),
        )
        records = [
            dict(enumerate(cells[i : i + width])) for i in range(0, len(cells), width)
        ]
        times = [labels.level(time, each[0]["x"]) for each in records]
        blocks.append(RowBlock(times, records, str(heading)))
    columns = [
        Column(labels.rank(fitted, rank), place, partial(_share_cell, place=place))  # type: ignore[arg-type]
        for place, rank in enumerate(fitted.present_labels)
    ]
    notes = _notes(scenarios, variable, labels, is_spanned=bool(freed))
    if frame["conf_low"].notna().any():
        notes.insert(0, f"Each cell is a probability ({interval_heading(alpha)}).")
    table = estimate_table(
        labels.variable(time),
        blocks,
        columns,
        title=f"Probability of each state of {labels.response(fitted)}",
        notes=tuple(notes),
        digits=JOURNAL_DIGITS,
        data=frame,
    )
    return with_plot(table, partial(_plot_stacked, points, scenarios, labels))


def _points(frame: pd.DataFrame, scenarios: Scenarios, labels: Labels) -> pd.DataFrame:
    """Add the columns by which a plot places each row."""
    paths = paths_in(scenarios)
    others = [key for key in scenarios.keys if key != paths.schedule.time]
    return frame.assign(
        panel=[scenario_text(row, others, labels) for row in frame.to_dict("records")],
        series=[labels.rank(paths.fitted, rank) for rank in frame["group"]],
        x=frame[column_for(paths.schedule.time)].astype(float),
    )


def _share_cell(row: TidyRow, place: int) -> Cell:
    least = min(decimals_for(row[place]["estimate"]), _MOST_DECIMALS)
    estimate, low, high = (
        Number(row[place][k], least=least)
        for k in ("estimate", "conf_low", "conf_high")
    )
    return (
        estimate
        if pd.isna(low.value)
        else Compound((estimate, " (", low, "–", high, ")"))
    )


def _notes(
    scenarios: Scenarios, variable: str | None, labels: Labels, *, is_spanned: bool
) -> list[Footnote]:
    population = scenarios.population
    notes = [
        *transition_notes(scenarios, labels),
        *filter(None, [shared_effect_note(population.fitted, variable, labels)]),
        *error_notes(population),
    ]
    if variable and is_spanned:
        notes.append(
            f"Each interval also takes in that of a model in which {labels.variable(variable)} "
            "has an effect at each threshold, so it does not rest on one common effect."
        )
    if population.variance and not population.variance.is_withheld:
        notes.append("The intervals take the baseline states and covariates as fixed.")
    return notes


def _plot_stacked(
    points: pd.DataFrame, scenarios: Scenarios, labels: Labels, ax: Any
) -> Any:
    from ordstat.report.plots.averages import Captions, plot_averages

    paths = paths_in(scenarios)
    time = paths.schedule.time
    # A few visits are bars, since nothing is known between them.
    if points["x"].nunique() < 8:
        points = points.assign(x=[labels.level(time, x) for x in points["x"]])
    captions = Captions(
        labels.variable(time), "Probability", labels.response(paths.fitted), ()
    )
    return plot_averages(
        points, captions, ax, is_stacked=True, are_probabilities=True, are_ordered=True
    )


def plot_check(fit: FittedAnalysis, by: Any, alpha: float, given: Any, ax: Any) -> Any:
    from ordstat.report.plots.occupancy import plot_observed

    if not len(transition_frame_of(fit).schedule.times):
        raise UnsupportedError(
            "The subjects have no visits in common, so no share was observed at any one time. "
            "Use plot_calibration(), which checks single steps."
        )
    scenarios, labels = _read(fit, None, by, alpha, given, every_time=True)
    points = _points(
        occupancy_frame(scenarios, transition_frame_of(fit)), scenarios, labels
    )
    # The band is where a share of so many subjects should fall, if the model is right.
    reach = -special.ndtri(alpha / 2) / (
        2 * np.sqrt(points[unclaimed("n_observed", scenarios)].clip(lower=1))
    )
    angle = np.arcsin(np.sqrt(points["estimate"].clip(0, 1)))
    low, high = np.sin(np.clip([angle - reach, angle + reach], 0, np.pi / 2)) ** 2
    observed = points[unclaimed("observed", scenarios)]
    points = points.assign(conf_low=low, conf_high=high, observed=observed)
    time = labels.variable(paths_in(scenarios).schedule.time)
    return plot_observed(
        points, time, labels.response(fit.fitted), interval_heading(alpha, "band"), ax
    )


def time_in_state_table(
    fit: FittedAnalysis,
    variable: str,
    states: Any,
    at: Any,
    by: Any,
    control: Any,
    alpha: float,
    given: Any,
) -> PlottedTable:
    """Lay out a block for each treated arm in each scenario."""
    scenarios, labels = _read(fit, at, by, alpha, given, every_time=False)
    scenarios.population.check_changes([variable], "")
    trial, sets = (
        read_trial(scenarios, variable, "higher", control),
        read_states(fit.fitted, states),
    )
    scenarios, paths = contrasts.without(scenarios, [variable]), paths_in(scenarios)
    compared = time_in_states(scenarios, trial, sets)
    if freed := freed_scenarios(fit, scenarios, trial):
        compared = [
            own._replace(frame=spanning(own.frame, other.frame))
            for own, other in zip(
                compared, time_in_states(freed, trial, sets), strict=True
            )
        ]
    time, is_named = paths.schedule.time, isinstance(states, dict)
    names = [str(name) if is_named else _state_name(name, fit, labels) for name in sets]
    keys = [key for key in scenarios.keys if key != time or scenarios.at[time][1:]]
    blocks, frames = [], []
    for pair, frame in compared:
        for first in range(0, len(frame), len(sets)):
            rows = frame.iloc[first : first + len(sets)]
            parts = (
                scenario_text(rows.iloc[0], keys, labels),
                pair_heading(trial, pair, labels),
            )
            blocks.append(RowBlock(names, rows, "; ".join(filter(None, parts))))
        contrast = {"term": variable, "contrast": contrast_name(pair)}
        frames.append(pd.DataFrame(contrast, frame.index).join(frame))
    frame = scenarios.joined(frames)
    columns = [
        Column(name, "estimate", partial(_mean_cell, arm=unclaimed(arm, scenarios)))
        for name, arm in zip(
            arm_names(trial, labels), ("control", "treated"), strict=True
        )
    ]
    difference = inline_column("Difference", alpha)
    if frame["conf_low"].notna().any():
        columns += [difference, p_column()]
    else:
        columns.append(difference._replace(heading="Difference"))
    notes = (
        *_time_notes(scenarios, labels),
        patients_note(count_subjects(paths, trial), trial, labels),
        *_notes(scenarios, variable, labels, is_spanned=bool(freed)),
    )
    table = estimate_table(
        labels.response(fit.fitted),
        blocks,
        columns,
        title=f"Mean time in each state: {against(trial, labels)}",
        notes=notes,
        digits=JOURNAL_DIGITS,
        data=frame,
    )
    measure = f"Difference in mean time ({labels.variable(time)})"
    return with_forest(table, blocks, measure, interval_heading(alpha))


def _state_name(states: Any, fit: FittedAnalysis, labels: Labels) -> str:
    ranks = states if isinstance(states, tuple) else (states,)
    return listed(
        (labels.rank(fit.fitted, rank) for rank in ranks), most=_MOST_STATES, last="or"
    )


def _mean_cell(row: TidyRow, arm: str) -> Cell:
    return Number(row[arm], least=decimals_for(row["std_error"]))


def _time_notes(scenarios: Scenarios, labels: Labels) -> Iterator[str]:
    schedule = paths_in(scenarios).schedule
    time, ends = labels.variable(schedule.time), scenarios.at[schedule.time]
    end = f"the {time} that is named" if ends[1:] else f"{ends[0]:.10g}"
    yield (
        f"Time is in the units of {time}, from the baseline at {schedule.origin:.10g} to {end}. "
        "The state at each visit counts for the time since the one before."
    )
    if paths_in(scenarios).variance:
        yield (
            "P-values and intervals are from the logits of each arm's share of the time. They "
            "are not adjusted for the number of comparisons."
        )
