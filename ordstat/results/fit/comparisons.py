"""Comparing a predictor's levels."""

from dataclasses import replace

from ordstat.effects import contrasts as of_levels
from ordstat.effects.nesting import nested_factors
from ordstat.effects.outcomes import OUTCOMES
from ordstat.effects.scenarios import Scenarios
from ordstat.errors import OptionError, UnsupportedError, listed
from ordstat.options import BETTER, Better, check_choice
from ordstat.results.reports.contrasts import contrasts_table
from ordstat.results.reports.labels import Labels
from ordstat.tables.table import Table
from ordstat.variance.simultaneous import ADJUSTMENTS


def contrasts(
    scenarios: Scenarios,
    variable: str,
    pairs: str,
    adjust: str | None,
    average: str,
    better: Better,
    labels: Labels,
) -> Table:
    population = scenarios.population
    labels = labels.with_factors(population)
    check_choice("outcome", population.outcome, ("latent", *OUTCOMES))
    check_choice("better", better, BETTER)
    if (population.outcome, better) == ("at_least", "lower"):
        scenarios = replace(
            scenarios, population=replace(population, outcome="at_most")
        )
    adjust = "none" if adjust is None else adjust
    check_choice("adjust", adjust, ("auto", *ADJUSTMENTS))
    if adjust == "auto":
        adjust = "tukey" if pairs == "all" else "holm"
    chosen = of_levels.level_pairs(
        scenarios, variable, pairs, "give its values with at="
    )
    if population.outcome == "latent":
        remedy = 'compare mean ranks with outcome="mean"'
        if population.variance is None:
            raise UnsupportedError(
                f"{population.fitted.model.title} has no latent scale. Use a model with "
                f"coefficients, or {remedy}."
            )
        of_levels.check_latent(population, variable, remedy)
        of_levels.check_reversible(population.fitted, better)
    scenarios = of_levels.without(scenarios, variable).averaged(average, variable)
    frame = of_levels.contrasts(scenarios, variable, chosen, adjust, better)
    if pairs != "all" and frame["estimate"].hasnans:
        for names in nested_factors(population.fitted, population.observed):
            outer = names[: names.index(variable)] if variable in names else []
            if blocks := listed(name for name in outer if name in scenarios.keys):
                raise OptionError(
                    f"{variable} lies within {blocks}, so the blocks do not share these pairs "
                    'of its levels. Pass pairs="all".'
                )
    return contrasts_table(frame, scenarios, variable, chosen, adjust, better, labels)
