"""Comparing a predictor's levels: contrasts, and a trial's effects overall and in subgroups."""

import re
from typing import Any

from ordstat.effects import contrasts as of_levels
from ordstat.effects import treatment
from ordstat.effects.latent import latent_ranks
from ordstat.effects.outcomes import OUTCOMES
from ordstat.effects.scenarios import Scenarios
from ordstat.effects.treatment import Better
from ordstat.errors import OrdstatWarning, UnsupportedError, shown, warn
from ordstat.models.parametric import Parametric
from ordstat.models.registry import require
from ordstat.options import check_choice
from ordstat.pipeline.analysis import Analysis
from ordstat.pipeline.subgroups import subgroup_columns, subgroup_effects, subgroups_of
from ordstat.results.reports.contrasts import contrasts_table
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.subgroups import SubgroupReport
from ordstat.results.reports.treatment import treatment_table
from ordstat.tables.table import Table
from ordstat.variance.simultaneous import ADJUSTMENTS

_CODE_THE_ARMS = "code the arms as 0 and 1"
_CONTROL = re.compile(r"(?i)\b(control|placebo|sham|usual care|standard)\b")


def contrasts(
    scenarios: Scenarios,
    variable: str,
    pairs: str,
    adjust: str | None,
    average: str,
    labels: Labels,
) -> Table:
    population = scenarios.population
    labels = labels.with_factors(population)
    check_choice("outcome", population.outcome, ("latent", *OUTCOMES))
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
    scenarios = of_levels.without(scenarios, variable).averaged(average, variable)
    frame = of_levels.contrasts(scenarios, variable, chosen, adjust)
    return contrasts_table(frame, scenarios, variable, chosen, adjust, labels)


def treatment_effects(
    scenarios: Scenarios,
    variable: str,
    at_least: Any,
    better: Better,
    control: Any,
    labels: Labels,
) -> Table:
    population, sign = scenarios.population, treatment.direction(better)
    fitted, labels = population.fitted, labels.with_factors(population)
    pairs = _arms(scenarios, variable, control, labels)
    if at_least is None and len(fitted.positions) == 2:
        at_least = fitted.present_labels[::sign][1]
    worse = None if at_least is None else treatment.n_worse(fitted, at_least, sign)
    frame = treatment.treatment_effects(
        population, variable, pairs, worse, sign, scenarios.alpha
    )
    for doubt in population.doubts[:1]:
        warn(doubt)
    options = at_least, better, scenarios.alpha
    return treatment_table(frame, population, variable, pairs, options, labels)


def subgroups(
    scenarios: Scenarios,
    analysis: Analysis,
    variable: str,
    within: Any,
    better: Better,
    control: Any,
    labels: Labels,
) -> SubgroupReport:
    population, sign, alpha = (
        scenarios.population,
        treatment.direction(better),
        scenarios.alpha,
    )
    fitted = population.fitted
    require(fitted, Parametric, "tests of interaction")
    labels = labels.with_factors(population)
    pairs = _arms(scenarios, variable, control, labels)
    of_levels.check_latent(population, variable, "use margins() with by=")
    if (
        sign < 0
        and latent_ranks(fitted, variable) is not None
        and not fitted.formula.nominal
    ):
        raise UnsupportedError(
            'A multinomial model sets each rank against the lowest, so better="lower" has no '
            "meaning for it. Fit it with levels= in the reverse order instead."
        )
    by_column = {
        name: subgroups_of(name, analysis, fitted, variable, pairs, sign, alpha)
        for name in subgroup_columns(within, variable, fitted, analysis.frame)
    }
    overall = subgroup_effects(scenarios, variable, pairs, sign)
    return SubgroupReport(
        overall, by_column, population, variable, pairs, better, alpha, labels
    )


def _arms(
    scenarios: Scenarios, variable: str, control: Any, labels: Labels
) -> list[of_levels.Pair]:
    pairs = of_levels.level_pairs(scenarios, variable, "reference", _CODE_THE_ARMS)
    if control is not None:
        return treatment.against(control, pairs, variable)
    reference, *others = pairs[0][0], *(later for _, later in pairs)
    named = [
        arm
        for arm in (reference, *others)
        if _CONTROL.search(f"{arm} {labels.level(variable, arm)}")
    ]
    if named and named[0] != reference:
        warn(
            OrdstatWarning(
                f"The reference level of {variable} is {shown(reference)}, so {shown(named[0])} "
                f"counts as a treatment. If it is the control arm, pass control={shown(named[0])}."
            )
        )
    return pairs
