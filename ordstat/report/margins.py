"""The table of marginal effects, and the layout that it shares with a table of averages."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from ordstat.effects.margins import SLOPE, value_text
from ordstat.effects.outcomes import quantile_scale
from ordstat.effects.scenarios import Scenarios, column_for
from ordstat.report.estimates import (
    RowBlock,
    estimate_table,
    interval_heading,
    spread_columns,
    with_forest,
    with_shared_decimals,
)
from ordstat.report.labels import Labels
from ordstat.report.outcomes import group_name, noun_for, scale_notes, words_for
from ordstat.report.scenarios import (
    error_notes,
    grid_note,
    latent_notes,
    nesting_note,
    scenario_text,
    tidy_numbers,
    transition_notes,
)
from ordstat.tables.cells import Footnote
from ordstat.tables.table import PlottedTable


def margins(scenarios: Scenarios, variables: Any, labels: Labels) -> PlottedTable:
    population = scenarios.population
    frame, pairs = scenarios.margins(variables)
    effects = [
        f"{labels.variable(term)}: {change_text(term, pair, labels)}"
        for term, pair in zip(frame["term"], pairs, strict=True)
    ]
    noun = noun_for(population.outcome, population.fitted, labels)
    notes = [
        margins_meaning(noun, has_slopes=() in pairs),
        *latent_notes(population, list(dict.fromkeys(frame["term"])), labels),
        *averaging_notes(frame, scenarios, labels),
    ]
    numbers = tidy_numbers(frame, scenarios.keys)
    blocks = list(blocks_of(frame, numbers, scenarios, labels, effects))
    is_one_each = len(blocks) == len(frame) and not any(b.heading for b in blocks)
    table = estimate_table(
        "Effect"
        if is_one_each
        else words_for(population.outcome, population.fitted).stub,
        blocks,
        spread_columns(list(numbers), scenarios.alpha),
        title="Average marginal effects",
        notes=tuple(filter(None, notes)),
        data=frame,
    )
    return with_forest(
        table, blocks, f"Change in {noun}", interval_heading(scenarios.alpha)
    )


def margins_meaning(noun: str, *, has_slopes: bool) -> str:
    meaning = f"Changes in {noun}, averaged over the rows."
    return f"{meaning} {SLOPE} is the change for each unit." if has_slopes else meaning


def change_text(term: str, pair: Sequence[Any], labels: Labels) -> str:
    """Name a change in the user's words, as in "High - Low". A slope has no pair."""
    # A bare number among the labels may be meant for a rank, so it is passed over.
    levels = (
        labels.level(term, value)
        if isinstance(value, str)
        else labels.given.get(f"{term}: {value_text(value)}", _short(value))
        for value in reversed(pair)
    )
    return " - ".join(levels) or SLOPE


def _short(value: Any) -> str:
    """Write a value that is added or subtracted. A quartile may have many digits."""
    if not isinstance(value, float):
        return value_text(value)
    text = np.format_float_positional(value, 6, fractional=False, trim="-")
    text = value_text(value) if value.is_integer() else text
    return f"({text})" if value < 0 else text


def blocks_of(
    frame: pd.DataFrame,
    numbers: pd.DataFrame,
    scenarios: Scenarios,
    labels: Labels,
    effects: Sequence[str] = (),
) -> Iterator[RowBlock]:
    """Yield a block of ranks for each effect and scenario, or one row for a single number.

    `effects` names the effect in each row of the frame, if it holds effects.
    """
    fitted, outcome = scenarios.population.fitted, scenarios.population.outcome
    records = frame.to_dict("records")
    keys = ["term", "contrast", *map(column_for, scenarios.keys)]
    for _, run in groupby(range(len(frame)), lambda i: [*map(records[i].get, keys)]):
        places = list(run)
        first, rows = records[places[0]], numbers.iloc[places]
        scenario = scenario_text(first, scenarios.keys, labels)
        effect = effects[places[0]] if effects else ""
        heading = "; ".join(filter(None, (effect, scenario)))
        if not outcome.is_a_rank(fitted):
            rows = with_shared_decimals(rows)
        is_named_in_notes = bool(effects) and len(outcome.chosen) == 1
        if pd.isna(first.get("group")) or is_named_in_notes:
            yield RowBlock([heading or "Mean"] * len(rows), rows)
        else:
            groups = (records[place]["group"] for place in places)
            names = [group_name(group, outcome, fitted, labels) for group in groups]
            yield RowBlock(names, rows, heading)


def averaging_notes(
    frame: pd.DataFrame, scenarios: Scenarios, labels: Labels
) -> Iterator[Footnote]:
    population = scenarios.population
    yield from scale_notes(population.outcome, population.fitted, labels)
    yield grid_note(scenarios, labels)
    yield nesting_note(population, labels)
    yield from transition_notes(scenarios, labels)
    yield from error_notes(population)
    may_be_unreached = (
        population.outcome.kind == "quantile"
        and quantile_scale(population.fitted).has_open_ends
    )
    if frame["estimate"].hasnans and not may_be_unreached:
        yield (
            "An estimate is n/a if it needs a combination of values that no row has, or a "
            "value that some rows lack."
        )
