"""What every table of effects says of its scenarios, its averaging and its errors."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import pandas as pd

from ordstat.effects.margins import Population
from ordstat.effects.paths import Paths
from ordstat.effects.probability_intervals import COLUMNS
from ordstat.effects.scenarios import Scenarios, column_for, df_column
from ordstat.errors import counted, listed, option
from ordstat.formula.nominal_terms import is_in
from ordstat.formula.syntax import column_node
from ordstat.models.fitted_model import FittedModel
from ordstat.notes import Note
from ordstat.report.coefficients import conditional_note
from ordstat.report.labels import Labels
from ordstat.tables.cells import Footnote


def scenario_text(row: Any, keys: Sequence[str], labels: Labels) -> str:
    return ", ".join(
        f"{labels.variable(key)} = {labels.level(key, row[column_for(key)])}"
        for key in keys
    )


def tidy_numbers(frame: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Return the numbers that are worth printing, without the scenarios' columns.

    Without intervals there are no tests, and there may be no errors either.
    """
    if frame["conf_low"].notna().any():
        numbers = frame.filter([*COLUMNS, "statistic", "p_value", df_column(keys)])
        return numbers.rename(columns={df_column(keys): "df"})
    has_errors = frame["std_error"].notna().any()
    return frame[["estimate", "std_error"] if has_errors else ["estimate"]]


def own_groups_note(population: Population) -> str:
    if not (groups := listed(population.own_groups)):
        return ""
    has_others = len(population.own_groups) < len(population.fitted.recipe.groupings)
    return (
        f"Each {groups} has its own random effects, whose uncertainty the intervals allow for."
        f"{' The other random effects are averaged over.' if has_others else ''}"
    )


def nesting_note(population: Population, labels: Labels) -> str:
    """Say how a level of a nested factor is averaged."""
    return " ".join(
        f"{listed(labels.variable(str(name)) for name in cells.index.names)} are nested, so a "
        "level of one is averaged over the levels of the others that occur with it."
        for cells in population.nested
    )


def transition_notes(scenarios: Scenarios, labels: Labels) -> Iterator[str]:
    """Say whether a model of transitions gave a later state or one step, and what it assumes."""
    population = scenarios.population
    if (schedule := population.fitted.schedule) is None:
        return
    if not isinstance(population, Paths):
        yield "These describe one step of a model of transitions, from a given previous state."
        return
    time, count = labels.variable(schedule.time), len(population.observed)
    subjects = counted(count, "subject")
    if count < population.n_subjects:
        subjects = f"the {count:,} of {population.n_subjects:,} subjects with a complete first step"
    yield (
        f"The figures rest on the model of transitions, in which a state depends on earlier ones "
        f"only through the last, and so does any dropout. They are averaged over {subjects}, each "
        f"followed from {time} {schedule.origin:.10g} to {max(scenarios.at[schedule.time]):.10g}."
    )
    if schedule.previous in scenarios.keys:
        yield f"Here {labels.variable(schedule.previous)} is the state at the baseline."


def shared_effect_note(
    fitted: FittedModel, variable: str | None, labels: Labels
) -> Footnote:
    """Warn that an absorbing state's effect is mostly learned from the other states."""
    schedule = fitted.schedule
    assert schedule
    is_free = any(
        each.rank is not None and each.part == "location" for each in fitted.parameters
    )
    if variable is None or is_free or is_in(variable, fitted.formula.nominal):
        return ""
    if not (
        len(schedule.absorbing) and fitted.parameters and len(fitted.positions) > 2
    ):
        return ""
    states = listed(
        labels.rank(fitted, rank) for rank in schedule.names_of(schedule.absorbing)
    )
    return Note(
        "shared_effect",
        f"The model gives {labels.variable(variable)} one effect at every threshold, so its effect "
        f"on {states} is mostly inferred from the moves between other states.",
        "To let it differ, fit with "
        + option("nominal", f"~ {column_node(variable).text}")
        + ".",
    )


def error_notes(population: Population) -> list[Footnote]:
    fitted, variance = population.fitted, population.variance
    if variance is None:
        fact = "This model has no standard errors"
        return [
            Note(
                "no_errors",
                f"{fact}; the models with coefficients have.",
                for_readers=f"{fact}.",
            )
        ]
    note = "Standard errors are by the delta method." * variance.reference.gives_errors
    if population.own_groups:
        note = f"{own_groups_note(population)} {note}"
    elif fitted.formula.random and not population.outcome.is_latent:
        note = f"The probabilities are averaged over the random effects. {note}"
    if population.row_errors and variance.sampling.is_survey:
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
        return [
            Note("undefined_errors", text, for_readers=f"{note} {gap}"),
            variance.full_note,
        ]
    return list(filter(None, [note.strip(), variance.full_note]))


def grid_note(scenarios: Scenarios, labels: Labels) -> str:
    if scenarios.held is None:
        return ""
    note = "Averaged with equal weights over the levels of the other factors"
    held = listed(
        (f"{labels.variable(k)} at {v:.4g}" for k, v in scenarios.held.items()), most=30
    )
    return f"{note}, with numbers at their means: {held}." if held else f"{note}."


def latent_notes(
    population: Population, variables: Sequence[str], labels: Labels
) -> Iterator[str]:
    """Say what a change in these variables leaves out, if it is on the latent scale."""
    fitted = population.fitted
    if population.outcome.is_latent:
        for name in variables:
            if is_in(name, fitted.formula.scale):
                label = labels.variable(name)
                yield f"{label} also changes the latent spread, which these leave out."
        yield conditional_note(fitted, labels.variable)
