"""A fit's effects as tables and plots, on the scale of probabilities and as a forest."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordstat.effects.outcomes import OUTCOMES
from ordstat.effects.probabilities import COLUMNS
from ordstat.effects.scenarios import Scenarios, column_for
from ordstat.errors import OptionError
from ordstat.formula.factors import levels_of
from ordstat.models.parameters import CONSTANTS
from ordstat.options import check_choice
from ordstat.results.fit.parameters import warn_if_withheld
from ordstat.results.reports.effects import effect_table, scenario_text
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.ratios import PART_HEADINGS
from ordstat.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_POINTS_A_CURVE = 30


_OF_OUTCOME = {
    "rank": ("Average probabilities", "each rank's probability"),
    "at_most": ("Average cumulative probabilities", ""),
    "at_least": (
        "Average probabilities of reaching each rank",
        "the probability of each rank or a higher one",
    ),
    "mean": ("Average mean rank", "the mean rank"),
}


def read_outcome(outcome: str, cumulative: bool = False) -> str:
    check_choice("outcome", outcome, OUTCOMES)
    if cumulative and outcome != "rank":
        raise OptionError(
            "cumulative=True is the chance of a rank or a lower one, so it cannot go with "
            f'outcome="{outcome}". Drop one.'
        )
    return "at_most" if cumulative else outcome


def average_probabilities(scenarios: Scenarios, labels: Labels) -> Table:
    title = _OF_OUTCOME[scenarios.population.outcome][0]
    return effect_table(scenarios.probabilities(), scenarios, title, [], labels)


def margins(scenarios: Scenarios, variables: Any, labels: Labels) -> Table:
    frame = scenarios.margins(variables)
    note = f"Changes in {_OF_OUTCOME[scenarios.population.outcome][1]}, averaged over the rows."
    if (frame["contrast"] == "dY/dX").any():
        note += " dY/dX is the change for each unit."
    return effect_table(frame, scenarios, "Average marginal effects", [note], labels)


def plot_effect(
    scenarios_at: Callable[[Any], Scenarios],
    variable: str,
    by: list[Any],
    at: Any,
    kind: str,
    own: Labels,
    ax: Any,
) -> Any:
    from ordstat.plots import effects

    check_choice("kind", kind, ("lines", "stacked"))
    given = scenarios_at(at)
    population, fitted = given.population, given.population.fitted
    check_choice("variable", variable, list(map(str, population.observed)))
    observed = population.observed[variable]
    categories = population.categories(variable)
    if variable in by:
        raise OptionError(f"{variable} is already along the axis. Leave it out of by=.")
    values = (
        levels_of(observed)
        if categories
        else np.linspace(observed.min(), observed.max(), _POINTS_A_CURVE)
    )
    scenarios = scenarios_at({variable: values, **given.at})
    frame = scenarios.probabilities()
    warn_if_withheld(population.variance)
    others = [key for key in scenarios.keys if key != variable]
    x = frame[column_for(variable)]
    tidy = frame[COLUMNS].assign(
        group=[own.rank(fitted, rank) for rank in frame["group"]],
        x=[own.level(variable, value) for value in x]
        if categories
        else x.astype(float),
        panel=[scenario_text(row, others, own) for row in frame.to_dict("records")],
    )
    response = own(fitted.formula.response.label)
    return effects.plot_effect(tidy, own(variable), response, kind == "stacked", ax)


def plot_forest(
    lines: pd.DataFrame, ratio: str, interval: str, better: str, ax: Any
) -> "Axes":
    from ordstat.plots import coefficients

    lines = lines[~lines["part"].isin(CONSTANTS)]
    lines = lines.assign(heading=lines["part"].map(PART_HEADINGS))
    name = (ratio or "Coefficient") + (" for lower ranks" if better == "lower" else "")
    label = ", ".join(filter(None, (name, interval)))
    return coefficients.plot_forest(lines, label, bool(ratio), ax)
