"""The table of a trial's treatment effects."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ordstat.effects.contrasts import Pair, contrast_name
from ordstat.effects.margins import Population
from ordstat.effects.treatment import RATIOS
from ordstat.errors import listed
from ordstat.results.reports.contrasts import NOT_ESTIMABLE, ratio_meaning, ratio_of
from ordstat.results.reports.effects import error_notes, scores_note
from ordstat.results.reports.inline import (
    JOURNAL_DIGITS,
    decimals_for,
    p_cell,
    with_interval,
)
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.model import interval_heading
from ordstat.tables.cells import (
    Advice,
    Cell,
    Note,
    Number,
)
from ordstat.tables.table import Table

_FEW_PATIENTS = 60


def treatment_table(
    frame: pd.DataFrame,
    population: Population,
    variable: str,
    pairs: Sequence[Pair],
    options: tuple[Any, str, float],
    labels: Labels,
) -> Table:
    """The `options` are ``at_least``, ``better`` and ``alpha``."""
    (at_least, better, alpha), fitted = options, population.fitted
    rank = labels.rank(fitted, at_least)
    is_best = at_least == fitted.levels.labels[-1 if better == "higher" else 0]
    event, ratio = rank if is_best else f"{rank} or better", ratio_of(fitted)
    names = {
        "odds_ratio": ratio.name + ", inverted" * (better == "lower")
        if ratio and ratio.meaning
        else "Common odds ratio",
        "risk_difference": f"Risk difference, {event}",
        "risk_ratio": f"Risk ratio, {event}",
        "mean_difference": "Mean difference",
        "mann_whitney": "Mann-Whitney probability",
        "win_odds": "Win odds",
    }
    control, *treated = (
        labels.group(variable, v) for v in (pairs[0][0], *(p[1] for p in pairs))
    )
    rows: list[tuple[Cell, ...]] = []
    for pair, arm in zip(pairs, treated, strict=True):
        rows += [(f"{arm} against {control}",)] if pairs[1:] else []
        own = frame[frame["contrast"] == contrast_name(pair)].to_dict("records")
        rows += [(names[row["measure"]], *_cells(row)) for row in own]
    arm = "the treated arm" if pairs[1:] else treated[0]
    header = ["Measure", control, "Treated" if pairs[1:] else arm, "Estimate"]
    if frame["conf_low"].notna().any():
        header[-1:] = f"Estimate ({interval_heading(alpha)})", "p"
    notes = list(_notes(frame, population, variable, arm, better, labels))
    if at_least is None:
        notes.append(
            Advice(
                "For a risk difference and a risk ratio, name a rank with at_least=."
            )
        )
    return Table(
        tuple(header),
        tuple(row[: len(header)] for row in rows),
        title=f"Effect of {labels.variable(variable)} on {labels.response(fitted)}",
        notes=tuple(filter(None, notes)),
        digits=JOURNAL_DIGITS,
        data=frame,
    )


def _cells(row: Any) -> tuple[Cell, ...]:
    least = decimals_for(row["std_error"]) if row["measure"] == "mean_difference" else 0
    arms = (
        "" if math.isnan(value) else Number(value, least=least or decimals_for(value))
        for value in (row["control"], row["treated"])
    )
    return (
        *arms,
        with_interval(row, is_ratio=row["measure"] in RATIOS),
        p_cell(row["p_value"]),
    )


def _notes(
    frame: pd.DataFrame,
    population: Population,
    variable: str,
    arm: str,
    better: str,
    labels: Labels,
) -> Iterator[Note]:
    fitted, ratio = population.fitted, ratio_of(population.fitted)
    best = labels.rank(
        fitted,
        fitted.levels.labels[-1 if better == "higher" else 0],
    )
    yield (
        f"A win is a {better} rank of {labels.response(fitted)} (the best is {best}). A ratio "
        "above 1, a probability "
        f"above 0.5 and a {'positive' if better == 'higher' else 'negative'} mean difference "
        f"favour {arm}."
    )
    yield (
        f"The Mann-Whitney probability is the chance that a patient under {arm} wins against a "
        "control, with a tie counted as half. The win odds are its odds."
    )
    yield scores_note(fitted, labels)
    others = [
        labels.variable(name)
        for name in fitted.formula.predictor_columns
        if name != variable
    ]
    groups = [
        f"the random effects of {labels.variable(g.name)}"
        for g in fitted.recipe.groupings
    ]
    if others:
        yield (
            f"Adjusted for {listed(others, most=30)}, and standardised by setting every "
            "patient to each arm "
            "in turn. The intervals take these covariates as fixed."
        )
    if ratio is None or not frame["measure"].eq("odds_ratio").any():
        yield "This model has no common odds ratio."
    else:
        if same := listed(["those covariates"] * bool(others) + groups):
            yield f"The odds ratio alone is conditional on {same}."
        yield ratio_meaning(ratio, better)
    if frame["contrast"].nunique() > 1:
        yield "P-values and intervals are not adjusted for the number of arms."
    yield from error_notes(population)
    if population.variance and population.weighting.frequency.sum() < _FEW_PATIENTS:
        yield (
            "With so few patients, the intervals of the differences tend to be a little too "
            "narrow."
        )
    if frame["estimate"].hasnans:
        yield f"A measure shown as n/a {NOT_ESTIMABLE}."
