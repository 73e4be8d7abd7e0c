"""A fit's effects as tables and plots, on the scale of probabilities and as a forest."""

from collections.abc import Callable
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordstat.effects.probabilities import COLUMNS
from ordstat.effects.scenarios import Scenarios, column_for
from ordstat.errors import OptionError, listed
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


def _error_notes(scenarios: Scenarios) -> list[str]:
    fitted, variance = scenarios.population.fitted, scenarios.population.variance
    if variance is None:
        return ["This model has no standard errors; the models with coefficients have."]
    note = "Standard errors are by the delta method."
    is_undefined = np.isnan(variance.covariance.variances())
    if undefined := listed(compress(fitted.parameter_names(), is_undefined)):
        note += (
            f" There is no finite estimate of {undefined}, and so no error for a result "
            "that depends on where the search for it stopped."
        )
    if fitted.formula.random:
        note = f"The probabilities are averaged over the random effects. {note}"
    return [note, variance.full_note]


def average_probabilities(scenarios: Scenarios, cumulative: bool) -> Table:
    return effect_table(
        scenarios.probabilities(cumulative=cumulative),
        scenarios.keys,
        "Average cumulative probabilities" if cumulative else "Average probabilities",
        scenarios.alpha,
        _error_notes(scenarios),
        "Up to rank" if cumulative else "Rank",
    )


def margins(scenarios: Scenarios, variables: Any) -> Table:
    frame = scenarios.margins(variables)
    note = "Changes in each rank's probability, averaged over the rows."
    if (frame["contrast"] == "dY/dX").any():
        note += " dY/dX is the change for each unit."
    title, notes = "Average marginal effects", [note, *_error_notes(scenarios)]
    return effect_table(frame, scenarios.keys, title, scenarios.alpha, notes)


def plot_effect(
    scenarios_at: Callable[[Any], Scenarios],
    variable: str,
    by: list[Any],
    at: Any,
    kind: str,
    labels: Any,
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
    frame = scenarios.probabilities(cumulative=False)
    warn_if_withheld(population.variance)
    others = [key for key in scenarios.keys if key != variable]
    own = Labels.of(labels, [fitted], frame[list(map(column_for, others))])
    x = frame[column_for(variable)]
    tidy = frame[COLUMNS].assign(
        group=[own(rank) for rank in frame["group"]],
        x=[own(value) for value in x] if categories else x.astype(float),
        panel=[scenario_text(row, others, own) for row in frame.to_dict("records")],
    )
    response = own(fitted.formula.response.label)
    return effects.plot_effect(tidy, own(variable), response, kind == "stacked", ax)


def plot_forest(lines: pd.DataFrame, ratio: str, interval: str, ax: Any) -> "Axes":
    from ordstat.plots import coefficients

    lines = lines[~lines["part"].isin(CONSTANTS)]
    lines = lines.assign(heading=lines["part"].map(PART_HEADINGS))
    label = ", ".join(filter(None, (ratio or "Coefficient", interval)))
    return coefficients.plot_forest(lines, label, bool(ratio), ax)
