"""Comparing a predictor's levels: contrasts, and a trial's effects overall and in subgroups."""

import re
from typing import Any

import pandas as pd

from ordstat.effects import contrasts as of_levels
from ordstat.effects import treatment
from ordstat.effects.outcomes import OUTCOMES
from ordstat.effects.scenarios import Scenarios
from ordstat.effects.treatment import Better, Trial
from ordstat.errors import (
    OptionError,
    OrdstatWarning,
    UnsupportedError,
    listed,
    shown,
    warn,
)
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
    population = scenarios.population
    population.check_in_memory("treatment_effects()")
    fitted, labels = population.fitted, labels.with_factors(population)
    trial = _trial(scenarios, variable, better, control, labels)
    if at_least is None and len(fitted.positions) == 2:
        at_least = fitted.present_labels[:: trial.sign][1]
    at_least = fitted.levels.label_of(at_least)
    worse = (
        None if at_least is None else treatment.n_worse(fitted, at_least, trial.sign)
    )
    scenarios = of_levels.without(scenarios, variable)
    found = list(treatment.treatment_effects(scenarios, trial, worse))
    for doubt in population.doubts[:1]:
        warn(doubt)
    return treatment_table(found, scenarios, trial, at_least, labels)


def subgroups(
    scenarios: Scenarios,
    analysis: Analysis,
    variable: str,
    within: Any,
    better: Better,
    control: Any,
    labels: Labels,
) -> SubgroupReport:
    population = scenarios.population
    fitted, labels = population.fitted, labels.with_factors(population)
    require(fitted, Parametric, "tests of interaction")
    trial = _trial(scenarios, variable, better, control, labels)
    of_levels.check_latent(population, variable, "use margins() with by=")
    if better == "lower" and any(each.rank for each in fitted.parameters):
        raise UnsupportedError(
            'A multinomial model sets each rank against the lowest, so better="lower" has no '
            "meaning for it. Fit it with levels= in the reverse order instead."
        )
    by_column = {
        name: subgroups_of(name, analysis, fitted, trial, scenarios.alpha)
        for name in subgroup_columns(within, variable, fitted, analysis.frame)
    }
    return SubgroupReport(
        subgroup_effects(scenarios, trial), by_column, scenarios, trial, labels
    )


def _trial(
    scenarios: Scenarios, variable: str, better: Better, control: Any, labels: Labels
) -> Trial:
    check_choice("better", better, ("higher", "lower"))
    pairs = of_levels.level_pairs(
        scenarios, variable, "reference", "code the arms as 0 and 1"
    )
    arms = [pairs[0][0], *(later for _, later in pairs)]
    if control is None:
        named = [
            arm
            for arm in arms
            if _CONTROL.search(f"{arm} {labels.level(variable, arm)}")
        ]
        if named and named[0] != arms[0]:
            warn(
                OrdstatWarning(
                    f"The reference level of {variable} is {shown(arms[0])}, so {shown(named[0])} "
                    "counts as a treatment. If it is the control arm, pass "
                    f"control={shown(named[0])}."
                )
            )
    elif pd.api.types.is_scalar(control) and control in arms:
        arms.sort(key=lambda arm: bool(arm != control))
    else:
        raise OptionError(
            f"control must be a level of {variable}: "
            f"{listed(map(shown, arms), most=12, last='or')}, not {shown(control)}."
        )
    return Trial(variable, arms, better)
