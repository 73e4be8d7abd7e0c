"""The table of a trial's treatment effects."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ordstat.effects.contrasts import contrast_name
from ordstat.effects.latent import meets_others
from ordstat.effects.margins import Population
from ordstat.effects.scenarios import Scenarios, column_for, df_column
from ordstat.effects.treatment import RATIOS, Comparison, Trial
from ordstat.errors import counted, listed
from ordstat.results.reports.contrasts import (
    NOT_ESTIMABLE,
    covariates,
    ratio_meaning,
    ratio_of,
)
from ordstat.results.reports.effects import error_notes, scenario_text, scores_note
from ordstat.results.reports.inline import (
    JOURNAL_DIGITS,
    decimals_for,
    interval_note,
    p_cell,
    with_interval,
)
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.model import interval_heading
from ordstat.tables.cells import Advice, Cell, Note, Number
from ordstat.tables.table import Table

_FEW_PATIENTS = 60
_OWN_COLUMNS = ("measure", "control", "treated")


def arm_names(trial: Trial, labels: Labels) -> tuple[str, str]:
    """The headings of the control's column and of the other."""
    control, treated, *others = (
        labels.group(trial.variable, arm) for arm in trial.arms
    )
    return control, "Treated" if others else treated


def favoured(trial: Trial, labels: Labels) -> str:
    return "the treated arm" if trial.pairs[1:] else arm_names(trial, labels)[1]


def pair_heading(trial: Trial, pair: Sequence[Any], labels: Labels) -> str:
    """With two arms, the columns' headings say it."""
    names = (labels.group(trial.variable, arm) for arm in pair[::-1])
    return " against ".join(names) if trial.pairs[1:] else ""


def dropped_note(population: Population) -> str:
    if not population.n_dropped:
        return ""
    return (
        f"The model leaves out {counted(population.n_dropped, 'observation')} with missing "
        "values."
    )


def averaged_note(trial: Trial, scenarios: Scenarios, labels: Labels) -> str:
    others = meets_others(scenarios.population.fitted.formula, trial.variable)
    names = listed(
        labels.variable(name) for name in others if name not in scenarios.keys
    )
    return (
        names
        and f"The effect varies with {names}, and is averaged over the observed values."
    )


def treatment_table(
    found: Sequence[Comparison],
    scenarios: Scenarios,
    trial: Trial,
    at_least: Any,
    labels: Labels,
) -> Table:
    fitted, keys = scenarios.population.fitted, scenarios.keys
    names = _measure_names(scenarios.population, trial, at_least, labels)
    rows: list[tuple[Cell, ...]] = []
    records = []
    for values, pair, measures in found:
        where = {column_for(key): value for key, value in values.items()}
        parts = scenario_text(where, keys, labels), pair_heading(trial, pair, labels)
        rows += [(heading,)] if (heading := "; ".join(filter(None, parts))) else []
        rows += [(names[row["measure"]], *_cells(row)) for row in measures]
        own = {"term": trial.variable, "contrast": contrast_name(pair)}
        own |= {f"{k}_" if k in _OWN_COLUMNS else k: v for k, v in where.items()}
        records += [
            own | {df_column(keys) if k == "df" else k: v for k, v in row.items()}
            for row in measures
        ]
    frame, header = (
        pd.DataFrame(records),
        ["Measure", *arm_names(trial, labels), "Estimate"],
    )
    if frame["conf_low"].notna().any():
        header[-1:] = f"Estimate ({interval_heading(scenarios.alpha)})", "p"
    notes = [
        *_meanings(scenarios.population, trial, labels),
        *_methods(frame, scenarios, trial, labels),
    ]
    if at_least is None:
        notes.append(
            Advice(
                "For a risk difference and a risk ratio, name a rank with at_least=."
            )
        )
    return Table(
        tuple(header),
        tuple(row[: len(header)] for row in rows),
        title=f"Effect of {labels.variable(trial.variable)} on {labels.response(fitted)}",
        notes=tuple(filter(None, notes)),
        digits=JOURNAL_DIGITS,
        data=frame,
    )


def _best(population: Population, trial: Trial) -> Any:
    return population.fitted.levels.labels[:: trial.sign][-1]


def _measure_names(
    population: Population, trial: Trial, at_least: Any, labels: Labels
) -> dict[str, str]:
    event, ratio = labels.rank(population.fitted, at_least), ratio_of(population.fitted)
    if at_least != _best(population, trial):
        event += " or better"
    name = "Common odds ratio"
    if ratio and ratio.meaning:
        name = ratio.name if trial.sign > 0 else f"{ratio.name}, inverted"
    return {
        "odds_ratio": name,
        "risk_difference": f"Risk difference, {event}",
        "risk_ratio": f"Risk ratio, {event}",
        "mean_difference": "Mean difference",
        "mann_whitney": "Mann-Whitney probability",
        "win_odds": "Win odds",
    }


def _cells(row: Any) -> tuple[Cell, ...]:
    is_mean = row["measure"] == "mean_difference"
    arms = (
        ""
        if math.isnan(value)
        else Number(value, least=decimals_for(row["std_error"] if is_mean else value))
        for value in (row["control"], row["treated"])
    )
    estimate = with_interval(row, is_ratio=row["measure"] in RATIOS)
    return *arms, estimate, p_cell(row["p_value"])


def _meanings(population: Population, trial: Trial, labels: Labels) -> Iterator[Note]:
    fitted, arm = population.fitted, favoured(trial, labels)
    best, sign = (
        labels.rank(fitted, _best(population, trial)),
        "positive" if trial.sign > 0 else "negative",
    )
    yield (
        f"A win is a {trial.better} rank of {labels.response(fitted)} (the best is {best}). A "
        "ratio "
        f"above 1, a probability above 0.5 and a {sign} mean difference favour {arm}."
    )
    yield (
        f"The Mann-Whitney probability is the chance that a patient under {arm} wins against a "
        "control, with a tie counted as half. The win odds are its odds."
    )
    yield scores_note(fitted, labels)
    counts = zip(trial.counts(population).sum(axis=0), trial.arms, strict=True)
    sizes = listed(
        (f"{n:,.12g} ({labels.group(trial.variable, arm)})" for n, arm in counts),
        most=30,
    )
    yield f"N = {sizes}. {dropped_note(population)}".strip()


def _methods(
    frame: pd.DataFrame, scenarios: Scenarios, trial: Trial, labels: Labels
) -> Iterator[Note]:
    population = scenarios.population
    fitted, variance = population.fitted, population.variance
    if others := covariates(fitted, trial.variable, labels):
        treatment = "take these covariates as fixed"
        if variance and variance.of_one_table.df is not None:
            treatment = "include the sampling of these covariates"
        yield (
            f"Adjusted for {others}, and standardised by setting every patient to each arm in "
            f"turn. The intervals {treatment}."
        )
    yield averaged_note(trial, scenarios, labels)
    if frame["measure"].eq("odds_ratio").any():
        same = ["those covariates"] if others else []
        same += [
            f"the random effects of {labels.variable(g.name)}"
            for g in fitted.recipe.groupings
        ]
        yield f"The odds ratio alone is conditional on {listed(same)}." if same else ""
        yield ratio_meaning(ratio_of(fitted), trial.better)
    else:
        yield "This model has no common odds ratio."
    if frame["measure"].duplicated().any():
        yield "P-values and intervals are not adjusted for the number of comparisons."
    if variance is None:
        yield from error_notes(population)
    else:
        yield f"Intervals (CI) are by the delta method. {interval_note(variance)}".strip()
        if population.weighting.frequency.sum() < _FEW_PATIENTS:
            yield (
                "With so few patients, the intervals of the differences tend to be a little "
                "too narrow."
            )
        if frame["estimate"].notna().gt(frame["std_error"].notna()).any():
            yield (
                "A measure has no interval if it rests on a coefficient without a finite "
                "estimate."
            )
    if frame["estimate"].hasnans:
        yield f"A measure shown as n/a {NOT_ESTIMABLE}."
