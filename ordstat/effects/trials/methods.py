"""Choosing the method for a trial's effects, and comparing each arm with the control."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.effects import contrasts
from ordstat.effects.comparisons import Pair
from ordstat.effects.margins import Population
from ordstat.effects.paths import Paths
from ordstat.effects.scenarios import Scenarios, scenarios_of
from ordstat.effects.trials import treatment
from ordstat.effects.trials.arms import (
    Patients,
    check_not_transitions,
    count_patients,
    count_subjects,
)
from ordstat.effects.trials.augmented import (
    at_values,
    augmented_pairs,
    has_residuals_at,
)
from ordstat.effects.trials.freed import (
    BY_MODEL,
    has_no_shape,
    has_stalled,
    refusal_to_free,
    with_arm_freed,
)
from ordstat.effects.trials.range_checks import check_arms_tell_ranks
from ordstat.effects.trials.refits import (
    imputed_for_risks,
    with_dropouts,
)
from ordstat.effects.trials.treatment import NEVER_BELOW, ArmPair, Measures, Trial
from ordstat.errors import UnsupportedError, listed, option, warn
from ordstat.models.fitted_model import FittedModel
from ordstat.rows.model_frame import ModelFrame
from ordstat.system.arrays import Floats
from ordstat.system.options import check_choice

TrialMethod: TypeAlias = Literal["augmented", "model"]
_Pairs: TypeAlias = Callable[[Population], Iterable[ArmPair | None]]


class ArmComparison(NamedTuple):
    """One arm against the control, in one scenario."""

    values: dict[str, Any]
    """The values that ``at`` and ``by`` give."""
    pair: Pair
    measures: list[dict[str, Any]]


class TrialEffects(NamedTuple):
    """Every comparison of a trial, with what its table needs to say of them."""

    comparisons: Sequence[ArmComparison]
    scenarios: Scenarios
    trial: Trial
    route: str
    """It is "augmented", "model", "freed", or "free" if no refit was needed."""
    patients: Patients
    asked: Measures
    dropouts: Floats
    """By arm, the observations without an outcome that were standardised over all the same."""


def trial_effects(
    fit: FittedAnalysis,
    scenarios: Scenarios,
    trial: Trial,
    asked: Measures,
    method: TrialMethod,
) -> TrialEffects:
    check_choice("method", method, ("augmented", "model"))
    fitted, alpha = scenarios.population.fitted, scenarios.alpha
    scenarios = contrasts.without(scenarios, [trial.variable])
    has_ratio = (
        treatment.has_common_ratio(fitted, trial.variable) and not fitted.schedule
    )
    if asked.outcome == "latent" and not has_ratio:
        raise UnsupportedError(
            f"This model has no common odds ratio of {trial.variable}. Leave out "
            + option("outcome")
            + ", or use contrasts()."
        )
    if isinstance(scenarios.population, Paths):
        return _of_paths(fit, scenarios, trial, asked, method)
    check_not_transitions(fit.analysis)
    for_risks = scenarios
    within = [*map(str, scenarios.groups), *scenarios.at]
    if (
        method == "augmented"
        and (freed := imputed_for_risks(fit, trial.variable, within)) is not fit
    ):
        fit = freed
        for_risks = scenarios_of(fit, scenarios.at, list(scenarios.groups), alpha)
    analysis = fit.analysis
    route, standardised, pairs_in = _route(for_risks, fit, trial, method)
    # Before pandas 3, a row without columns has no record.
    comparisons, groups = [], scenarios.groups.to_dict("records") or [{}]
    for values, population in scenarios.each():
        where = itertools.product(groups, trial.pairs)
        ratios = treatment.odds_ratios(population, trial, alpha)
        pairs = pairs_in(standardised.at(values))
        counts = _observed(
            for_risks.population.at(values), analysis.frame, trial, asked.thresholds
        )
        for (by, arms), ratio, pair, observed in zip(
            where, ratios, pairs, counts, strict=True
        ):
            pair = pair or ArmPair(np.full((2, len(fitted.positions)), np.nan), None)
            rows = treatment.measures_of(pair, fitted, asked, trial.sign, alpha)
            counted_rows = [row | observed.get(row.get("at_least"), {}) for row in rows]
            keys = values | {str(name): value for name, value in by.items()}
            latent = ratio if asked.includes("latent") else []
            comparisons.append(ArmComparison(keys, arms, [*latent, *counted_rows]))
    for doubt in standardised.doubts[:1] if route == "model" else ():
        warn(doubt)
    patients = count_patients(analysis, scenarios.population, trial)
    dropouts = trial.counts(standardised).sum(axis=0) - patients.observations
    return TrialEffects(
        comparisons, scenarios, trial, route, patients, asked, dropouts.round(9)
    )


def _of_paths(
    fit: FittedAnalysis,
    scenarios: Scenarios,
    trial: Trial,
    asked: Measures,
    method: TrialMethod,
) -> TrialEffects:
    """Compare the states at a time, which only a model of transitions gives."""
    route, paths = "model", scenarios.population
    paths.check_changes([trial.variable], "")
    if method == "augmented":
        route, paths = _unshaped(paths, fit, trial, [])
    assert isinstance(paths, Paths)
    comparisons, groups = [], scenarios.groups.to_dict("records") or [{}]
    for values, _ in scenarios.each():
        where = itertools.product(groups, trial.pairs)
        if route == "model":
            pairs = treatment.modelled_pairs(paths.at(values), trial)
            pairs = (pair._replace(has_normal_logits=True) for pair in pairs)
        else:
            pairs = _with_sizes(
                paths.at(values), trial, trial.counts(paths).clip(min=2)
            )
        for (by, arms), pair in zip(where, pairs, strict=True):
            rows = treatment.measures_of(
                pair, paths.fitted, asked, trial.sign, scenarios.alpha
            )
            keys = values | {str(name): value for name, value in by.items()}
            comparisons.append(ArmComparison(keys, arms, list(rows)))
    for doubt in paths.doubts[:1] if route == "model" else ():
        warn(doubt)
    patients, dropouts = count_subjects(paths, trial), np.zeros(len(trial.arms))
    return TrialEffects(comparisons, scenarios, trial, route, patients, asked, dropouts)


def _route(
    scenarios: Scenarios, fit: FittedAnalysis, trial: Trial, method: TrialMethod
) -> tuple[str, Population, _Pairs]:
    """Return the method's name, the rows to standardise over, and the function that does it."""
    population, analysis, fitted = scenarios.population, fit.analysis, fit.fitted
    if method == "model":
        return "model", population, partial(treatment.modelled_pairs, trial=trial)
    by, unseen = list(map(str, scenarios.groups)), []
    for values, _ in scenarios.each():
        unseen += [] if has_residuals_at(population, values) else list(values)
    frame = with_dropouts(analysis, fitted, by, list(scenarios.at))
    everyone = Scenarios.of(
        fitted, frame, population.variance, None, by, 0.05
    ).population
    if frame.bounds.are_exact and not (fitted.formula.random or unseen):
        pairs = partial(
            augmented_pairs,
            ranks=frame.ranks,
            n_tables=analysis.frame.n_tables,
            trial=trial,
        )
        return "augmented", everyone, pairs
    if not analysis.frame.bounds.are_exact:
        check_arms_tell_ranks(analysis.frame, fitted, trial.variable)
    analysed = population

    def modelled(population: Population) -> Iterator[ArmPair]:
        cases = trial.counts(analysed, at_values(analysed.observed, population.fixed))
        cases = np.where(cases > 1, cases, trial.counts(analysed).clip(min=2))
        return _with_sizes(population, trial, cases)

    # The errors of a survey's or an imputation's rows are known only for the fit's own.
    if population.row_errors is None:
        rows = frame.data.iloc[frame.rows]
        own_groups = {
            each.name: each.codes_in(rows)
            for each in fitted.recipe.groupings
            if each.name in population.own_groups
        }
        population = replace(everyone, own_groups=own_groups)
    route, population = _unshaped(population, fit, trial, unseen)
    return route, population, modelled


def _unshaped(
    population: Population, fit: FittedAnalysis, trial: Trial, unseen: list[str]
) -> tuple[str, Population]:
    """Return the route and the rows for a model whose shape does not bind the arm."""
    if has_no_shape(fit.fitted):
        return "free", population
    need = _why_not_augmented(fit.fitted, unseen)
    if refusal := refusal_to_free(fit, need):
        raise refusal
    freed = with_arm_freed(population, fit, trial.variable)
    if has_stalled(freed.fitted):
        raise UnsupportedError(
            need
            + ", and with the arm's effect free at each threshold it does not converge. "
            "Merge rare ranks, or pass " + BY_MODEL + " to lean on this model's shape."
        )
    return "freed", freed


def _why_not_augmented(fitted: FittedModel, unseen: list[str]) -> str:
    if unseen:
        return (
            "Too few patients have the values that "
            + option("at")
            + f" gives {listed(dict.fromkeys(unseen))} to check this model's risks against"
        )
    has = "random terms" if fitted.formula.random else "ranges of ranks"
    has = "transitions" if fitted.schedule else has
    return f"With {has} the risks come from the model alone"


def _with_sizes(
    population: Population, trial: Trial, cases: Floats
) -> Iterator[ArmPair]:
    """Yield the model's pairs, with sizes that give an arm without events an interval."""
    design = population.fitted.recipe.groupings
    most = min((len(grouping.levels) for grouping in design), default=np.inf)
    sizes = (by_arm[[0, arm]] for by_arm in cases for arm in range(1, len(trial.arms)))
    for pair, size in zip(
        treatment.modelled_pairs(population, trial), sizes, strict=True
    ):
        # Separation leaves a rank that an arm never has a trace above 0.
        proba = np.where(pair.proba < NEVER_BELOW, 0, pair.proba)
        yield pair._replace(proba=proba, sizes=(size, size.clip(max=most / 2)))


def _observed(
    population: Population,
    frame: ModelFrame,
    trial: Trial,
    thresholds: Mapping[Any, int],
) -> Iterable[dict[Any, dict[str, float]]]:
    """Yield, by group and pair, how many rows reached each risk's rank, and of how many."""
    is_at = at_values(population.observed, population.fixed)
    totals, events = trial.counts(population, is_at), {}
    for rank, threshold in thresholds.items():
        below = population.fitted.positions[threshold]
        is_above = frame.bounds.low > below
        events[rank] = trial.counts(population, is_at & (is_above == (trial.sign > 0)))
        if (is_above != (frame.bounds.high > below)).any():  # some range lies across it
            events[rank] = np.full(totals.shape, np.nan)
    for group, arm in itertools.product(range(len(totals)), range(1, len(trial.arms))):
        yield {
            rank: {
                "events_control": counts[group, 0],
                "n_control": totals[group, 0],
                "events_treated": counts[group, arm],
                "n_treated": totals[group, arm],
            }
            for rank, counts in events.items()
        }
