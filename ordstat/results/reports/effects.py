"""Tables of average probabilities, marginal effects and contrasts."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import pandas as pd

from ordstat.effects.margins import Population, value_text
from ordstat.effects.outcomes import has_own_scores, scale_scores
from ordstat.effects.scenarios import Scenarios, column_for, df_column
from ordstat.errors import listed
from ordstat.models.fitted import FittedModel
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.model import df_cell, interval_heading
from ordstat.tables.cells import Advice, Cell, Note, Number, Span
from ordstat.tables.table import Table

RANK_HEADINGS = {
    "rank": "Rank",
    "at_most": "Up to rank",
    "at_least": "At least rank",
    "mean": "Outcome",
}


def scenario_text(row: Any, keys: Sequence[str], labels: Labels) -> str:
    return ", ".join(
        f"{labels.variable(key)} = {labels.level(key, row[column_for(key)])}"
        for key in keys
    )


def own_groups_note(population: Population) -> str:
    if not (own := listed(population.own_groups)):
        return ""
    has_others = len(population.own_groups) < len(population.fitted.recipe.groupings)
    return (
        f"Each {own} has its own random effects, whose uncertainty the intervals allow for."
        f"{' The other random effects are averaged over.' if has_others else ''}"
    )


def nesting_note(population: Population, labels: Labels) -> str:
    """For results in which one of some nested factors is set."""
    return " ".join(
        f"{listed(labels.variable(str(name)) for name in cells.index.names)} are nested, so a "
        "level of one is averaged over the levels of the others that occur with it."
        for cells in population.nested
    )


def error_notes(population: Population) -> list[Note]:
    fitted, variance = population.fitted, population.variance
    if variance is None:
        fact = "This model has no standard errors"
        return [Advice(f"{fact}; the models with coefficients have.", f"{fact}.")]
    note = "Standard errors are by the delta method."
    if population.own_groups:
        note = f"{own_groups_note(population)} {note}"
    elif fitted.formula.random:
        note = f"The probabilities are averaged over the random effects. {note}"
    if (
        population.row_errors
        and variance.sampling.is_survey
        and population.outcome != "latent"
    ):
        note += " They include the sampling of the rows that are averaged over."
    is_undefined = pd.isna(variance.covariance.variances())
    if undefined := listed(compress(fitted.parameter_names(), is_undefined)):
        text = (
            f"{note} There is no finite estimate of {undefined}, and so no error for a result "
            "that depends on where the search for it stopped."
        )
        gap = (
            "A result has none if it rests on a coefficient without a finite estimate."
        )
        return [Advice(text, f"{note} {gap}"), variance.full_note]
    return [note, variance.full_note]


def scores_note(fitted: FittedModel, labels: Labels) -> str:
    """What a mean is of, unless it is of the ranks' own numbers."""
    if has_own_scores(fitted.levels):
        return ""
    ends = zip(scale_scores(fitted.levels), fitted.levels.labels, strict=True)
    first, *_, last = (
        f"{score:g} ({labels.rank(fitted, rank)})" for score, rank in ends
    )
    return f"A mean counts the ranks from {first} to {last}."


def grid_note(scenarios: Scenarios, labels: Labels) -> str:
    if scenarios.held is None:
        return ""
    note = "Averaged with equal weights over the levels of the other factors"
    held = listed(
        (f"{labels.variable(k)} at {v:.4g}" for k, v in scenarios.held.items()), most=30
    )
    return f"{note}, with numbers at their means: {held}." if held else f"{note}."


def gap_notes(frame: pd.DataFrame) -> Iterator[str]:
    if frame["estimate"].hasnans:
        yield (
            "An estimate is n/a if it needs a combination of values that no row has, or a "
            "value that some rows lack."
        )


def tests_header(frame: pd.DataFrame, keys: Sequence[str]) -> tuple[str, ...]:
    if "p_value" not in frame:
        return ()
    return ("t", "df", "p") if df_column(keys) in frame else ("z", "p")


def estimate_cells(row: Any, unit: float, keys: Sequence[str]) -> tuple[Cell, ...]:
    """The estimate and its error, those under `tests_header`, and the interval."""
    cells: list[Cell] = [
        Number(row[name], error=unit) for name in ("estimate", "std_error")
    ]
    if "p_value" in row:
        cells.append(Number(row["statistic"], fewer=1))
        cells += [df_cell(row[df_column(keys)])] if df_column(keys) in row else []
        cells.append(Number(row["p_value"], "p"))
    return *cells, Span.of(row["conf_low"], row["conf_high"], unit)


def shared_unit(block: pd.DataFrame) -> float:
    """The rows of a block share their decimals."""
    errors = block["std_error"][block["std_error"] > 0]
    if len(errors):
        return float(max(errors.min(), errors.max() / 1000))
    return float(block["estimate"].abs().max() / 10)


def n_printed(frame: pd.DataFrame, header: Sequence[str]) -> int:
    """How many of the numeric columns hold anything. Without intervals there are no tests."""
    return (
        len(header)
        if frame["conf_low"].notna().any()
        else 1 + int(frame["std_error"].notna().any())
    )


def _effect_text(row: Any, population: Population, labels: Labels) -> str:
    """Such as "dose: High - Low", in the user's words."""
    term, contrast = row["term"], row["contrast"]
    if labels.own and " - " in contrast:
        # A bare number among the labels may be meant for a rank, so it is passed over.
        names = {
            value_text(value): labels.level(term, value)
            if isinstance(value, str)
            else labels.own.get(f"{term}: {value_text(value)}", value_text(value))
            for value in population.observed[term].unique()
        }
        for dash in re.finditer(" - ", contrast):  # a level may have one too
            later, earlier = contrast[: dash.start()], contrast[dash.end() :]
            if later in names and earlier in names:
                contrast = f"{names[later]} - {names[earlier]}"
                break
    return f"{labels.variable(term)}: {contrast}"


def effect_table(
    frame: pd.DataFrame,
    scenarios: Scenarios,
    title: str,
    notes: Sequence[Note],
    labels: Labels,
) -> Table:
    """A block of ranks for each effect and scenario, or one row for a mean."""
    keys, population = scenarios.keys, scenarios.population
    header = (
        "Estimate",
        "Std. error",
        *tests_header(frame, keys),
        interval_heading(scenarios.alpha),
    )
    width = n_printed(frame, header)
    n_ranks = frame["group"].nunique() if "group" in frame else 1

    def rows() -> Iterator[tuple[Cell, ...]]:
        for first in range(0, len(frame), n_ranks):
            block = frame[first : first + n_ranks]
            records, unit = block.to_dict("records"), shared_unit(block)
            top = records[0]
            effect = _effect_text(top, population, labels) if "term" in top else ""
            heading = "; ".join(
                filter(None, (effect, scenario_text(top, keys, labels)))
            )
            if "group" not in top:
                yield heading or "Mean", *estimate_cells(top, unit, keys)[:width]
                continue
            if heading:
                yield (heading,)
            for row in records:
                rank = labels.rank(population.fitted, row["group"])
                yield rank, *estimate_cells(row, unit, keys)[:width]

    of_mean = (
        scores_note(population.fitted, labels) if population.outcome == "mean" else ""
    )
    further = (
        of_mean,
        grid_note(scenarios, labels),
        nesting_note(population, labels),
        *error_notes(population),
        *gap_notes(frame),
    )
    return Table(
        (RANK_HEADINGS[population.outcome], *header[:width]),
        tuple(rows()),
        title=title,
        notes=tuple(filter(None, [*notes, *further])),
        data=frame,
    )
