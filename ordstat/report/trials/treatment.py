"""The table of a trial's treatment effects."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from ordstat.effects.comparisons import contrast_name
from ordstat.effects.contrasts import meets_others
from ordstat.effects.outcomes import is_continuous, quantile_scale
from ordstat.effects.scenarios import column_for, df_column
from ordstat.effects.trials.methods import TrialEffects
from ordstat.effects.trials.treatment import RATIOS
from ordstat.errors import counted, listed, option
from ordstat.formula.interval import is_interval
from ordstat.formula.nominal_terms import is_in
from ordstat.notes import Note
from ordstat.report.coefficients import interval_note, ratio_meaning, ratio_of
from ordstat.report.contrasts import NOT_ADJUSTED, NOT_ESTIMABLE, covariates
from ordstat.report.estimates import (
    JOURNAL_DIGITS,
    Column,
    RowBlock,
    decimals_for,
    estimate_table,
    forest_lines,
    inline_column,
    interval_heading,
    p_column,
)
from ordstat.report.labels import Labels, reads_as_number
from ordstat.report.outcomes import quantiles_note, scores_note
from ordstat.report.scenarios import (
    error_notes,
    own_groups_note,
    scenario_text,
    shared_effect_note,
    transition_notes,
)
from ordstat.report.trials.arms import (
    against,
    arm_names,
    averaged_note,
    counts_by_arm,
    dropped_note,
    favoured,
    pair_heading,
    patients_note,
)
from ordstat.tables.cells import Cell, Compound, Footnote, Number
from ordstat.tables.table import PlottedTable, with_plot

_COUNTS = ("events_control", "n_control", "events_treated", "n_treated")
_RESERVED = ("measure", "control", "treated", "at_least", "q", *_COUNTS)


def treatment_table(effects: TrialEffects, labels: Labels) -> PlottedTable:
    """Lay out a block of measures for each treated arm in each scenario."""
    trial, scenarios = effects.trial, effects.scenarios
    blocks, records = [], []
    for values, pair, measures in effects.comparisons:
        where = {column_for(key): value for key, value in values.items()}
        scenario = scenario_text(where, scenarios.keys, labels)
        heading = "; ".join(filter(None, (scenario, pair_heading(trial, pair, labels))))
        names = [_measure_name(effects, labels, row) for row in measures]
        rows = [row | {"is_ratio": row["measure"] in RATIOS} for row in measures]
        blocks.append(RowBlock(names, rows, heading))
        keys = {"term": trial.variable, "contrast": contrast_name(pair)}
        keys |= {f"{k}_" if k in _RESERVED else k: v for k, v in where.items()}
        records += [
            keys
            | {df_column(scenarios.keys) if k == "df" else k: v for k, v in row.items()}
            for row in measures
        ]
    frame = pd.DataFrame(records)
    columns = [
        Column(name, arm, partial(_arm_cell, arm=arm))
        for name, arm in zip(
            arm_names(trial, labels), ("control", "treated"), strict=True
        )
    ]
    estimate = inline_column("Estimate", scenarios.alpha, dash=False)
    if frame["conf_low"].notna().any():
        columns += [estimate, p_column()]
    else:
        columns.append(estimate._replace(heading="Estimate"))
    notes = [
        *_meaning_notes(effects, labels, frame),
        *_method_notes(effects, labels, frame),
        *_interval_notes(effects, labels, frame),
    ]
    if "at_least" not in frame and effects.asked.outcome is None:
        advice = "For a risk difference and a risk ratio, name a rank with "
        notes.append(
            Note("no_event", advice + option("at_least") + ".", for_readers="")
        )
    variable = labels.variable(trial.variable)
    response = labels.response(scenarios.population.fitted)
    table = estimate_table(
        "Measure",
        blocks,
        columns,
        title=f"Effect of {variable} on {response}: {against(trial, labels)}",
        notes=tuple(filter(None, notes)),
        digits=JOURNAL_DIGITS,
        data=frame,
    )
    return with_plot(
        table, partial(_plot, blocks, against(trial, labels), scenarios.alpha)
    )


def _plot(blocks: list[RowBlock], arms: str, alpha: float, ax: Any) -> Any:
    from ordstat.report.plots.trials import plot_measures

    lines = forest_lines(blocks)
    no_effect = lines["is_ratio"] + 0.5 * lines["measure"].eq("mann_whitney")
    lines = lines.assign(
        heading=lines["heading"].replace("", arms), no_effect=no_effect
    )
    return plot_measures(lines, interval_heading(alpha), ax)


def _arm_cell(row: Any, arm: str) -> Cell:
    """Return an arm's mean, or its risk as in ``0.67 (78/116)``."""
    if math.isnan(value := row[arm]):
        return ""
    if row["measure"] in ("mean_difference", "quantile_difference"):
        return Number(value, least=decimals_for(row["std_error"]))
    risk = Number(value, least=decimals_for(round(value, 9)))
    if not row.get(f"n_{arm}") or math.isnan(row[f"events_{arm}"]):
        return risk
    events, total = (Number(row[f"{name}_{arm}"], "count") for name in ("events", "n"))
    return Compound((risk, " (", events, "/", total, ")"))


def _best_rank(effects: TrialEffects) -> Any:
    return effects.scenarios.population.fitted.levels.labels[:: effects.trial.sign][-1]


def _measure_name(effects: TrialEffects, labels: Labels, row: dict[str, Any]) -> str:
    fitted = effects.scenarios.population.fitted
    if "at_least" in row:
        event = labels.rank(fitted, row["at_least"])
        side = effects.trial.better if is_continuous(fitted) else "better"
        if row["at_least"] != _best_rank(effects):
            event += f" or {side}"
        elif reads_as_number(event):
            event = f"{labels.response(fitted)} = {event}"
        return f"{row['measure'].replace('_', ' ').capitalize()}, {event}"
    if "q" in row:
        of = "medians" if row["q"] == 0.5 else f"{100 * row['q']:.6g}% quantiles"
        return f"Difference of {of}"
    common, ratio = "Common odds ratio", ratio_of(fitted)
    if ratio and ratio.meaning:
        common = ratio.name if effects.trial.sign > 0 else f"{ratio.name}, inverted"
    return {
        "odds_ratio": common,
        "mean_difference": "Mean difference",
        "mann_whitney": "Mann-Whitney probability",
        "win_odds": "Win odds",
    }[row["measure"]]


def _direction_note(effects: TrialEffects, labels: Labels, frame: pd.DataFrame) -> str:
    """Say which ranks are better, and which values of the table's measures favour whom."""
    trial, fitted = effects.trial, effects.scenarios.population.fitted
    best = f" (the best is {labels.rank(fitted, _best_rank(effects))})"
    kind, best = ("value", "") if is_continuous(fitted) else ("rank", best)
    better = f"{trial.better} {kind} of {labels.response(fitted)}"
    opening = f"A {better} is better{best}."
    signs = ["ratio above 1"] if frame["measure"].isin(RATIOS).any() else []
    if effects.asked.includes("rank"):
        opening = f"A win is a {better}{best}."
        signs.append("probability above 0.5")
    sign = "positive" if trial.sign > 0 else "negative"
    if effects.asked.includes("mean"):
        name = "difference of means or quantiles" if "q" in frame else "mean difference"
        signs.append(f"{sign} {name}")
    elif "q" in frame:
        signs.append(f"{sign} difference of quantiles")
    elif "at_least" in frame:
        signs.append("positive risk difference")
    if not signs:
        return opening
    values = listed(f"a {each}" for each in signs).capitalize()
    verb = "favour" if signs[1:] else "favours"
    return f"{opening} {values} {verb} {favoured(trial, labels)}."


def _meaning_notes(
    effects: TrialEffects, labels: Labels, frame: pd.DataFrame
) -> Iterator[Footnote]:
    trial, population = effects.trial, effects.scenarios.population
    fitted, arm = population.fitted, favoured(trial, labels)
    yield _direction_note(effects, labels, frame)
    if effects.asked.includes("rank"):
        yield (
            f"The Mann-Whitney probability is the chance that a patient under {arm} wins "
            "against a control, with a tie counted as half. The win odds are its odds."
        )
    if effects.asked.includes("mean"):
        yield scores_note(fitted, labels)
    if "q" in frame:
        yield quantiles_note(fitted)
    dropped = dropped_note(population.n_dropped - effects.dropouts.sum())
    yield f"{patients_note(effects.patients, trial, labels)} {dropped}".strip()
    if (
        "events_control" in frame
        and frame.dropna(subset="events_control")["n_control"].gt(0).any()
    ):
        kind = "observed" if population.weighting.sampling is None else "unweighted"
        of = ", in observations" if effects.patients.unit else ""
        if population.variance and population.variance.sampling.is_pooled:
            kind, of = "mean", f"{of}, over the completed tables"
        yield f"Beside each risk is the {kind} n/N{of}."
    if total := effects.dropouts.sum():
        yield (
            f"The outcome is missing in {counted(total, 'further observation')}: "
            f"{counts_by_arm(trial, labels, effects.dropouts)}. It is taken to be missing "
            "at random, given the arm and any covariates."
        )


def _method_notes(
    effects: TrialEffects, labels: Labels, frame: pd.DataFrame
) -> Iterator[Footnote]:
    trial = effects.trial
    fitted = effects.scenarios.population.fitted
    if fitted.schedule:
        yield "Risks, means and wins are those of the state at the time that is named."
        yield from transition_notes(effects.scenarios, labels)
        if effects.route == "model":
            yield shared_effect_note(fitted, trial.variable, labels)
        else:
            yield _assumption_note(effects, is_adjusted=True)
        if frame["measure"].duplicated().any():
            yield NOT_ADJUSTED
        return
    if others := covariates(fitted, [trial.variable], labels):
        yield (
            f"Adjusted for {others}, and standardised by setting every patient to each "
            "arm in turn."
        )
    within = [
        str(name)
        for name in effects.scenarios.groups
        if name in fitted.formula.predictor_columns
    ]
    if (
        within
        and effects.patients.unit
        and len(fitted.formula.predictor_columns) > len(within) + 1
    ):
        names = listed(map(labels.variable, within))
        fact = f"Each value of {names} is averaged over the patients with a row there."
        yield Note(
            "missed_visits",
            fact,
            "For a visit that some missed, " + option("at") + " averages over all.",
        )
    yield _assumption_note(effects, bool(others))
    yield averaged_note(trial, effects.scenarios, labels)
    yield own_groups_note(effects.scenarios.population)
    if frame["measure"].eq("odds_ratio").any():
        same = ["those covariates"] if others else []
        same += [
            f"the random effects of {labels.variable(grouping.name)}"
            for grouping in fitted.recipe.groupings
        ]
        yield (
            f"The odds ratio alone is conditional on {listed(same)}." if same else ""
        )
        yield ratio_meaning(ratio_of(fitted), trial.better)
        varying = meets_others(fitted.formula, trial.variable)
        keys = (key for key in effects.scenarios.keys if key not in varying)
        if shared := listed(map(labels.variable, keys)):
            yield (
                f"The model has one odds ratio for all values of {shared}. Only an "
                "interaction with the arm would give each its own."
            )
    elif effects.asked.includes("latent"):
        yield "This model has no common odds ratio."
    if frame["measure"].duplicated().any():
        yield NOT_ADJUSTED


def _assumption_note(effects: TrialEffects, is_adjusted: bool) -> str:
    fitted = effects.scenarios.population.fitted
    if effects.asked.outcome == "latent":
        return ""
    measures = (
        "Risks, means, quantiles and wins"
        if effects.asked.shares
        else "Risks, means and wins"
    )
    if effects.route == "model":
        return f"{measures} are the model's, and hold only if its shape does."
    if effects.route == "augmented" and not is_adjusted:
        variance = effects.scenarios.population.variance
        source = (
            "observed or imputed"
            if variance and variance.sampling.is_pooled
            else "observed"
        )
        return f"{measures} are those {source}, and do not assume proportional odds."
    if effects.route == "augmented":
        return (
            f"{measures} are augmented by each arm's residuals, weighted by the fitted "
            "chance of being in that arm and observed. They do not assume proportional odds."
        )
    assumed = ["the link is right"]
    if effects.route == "freed" and is_adjusted:
        if all(is_in(effects.trial.variable, [t]) for t in fitted.formula.nominal):
            assumed.append("other effects are the same at every threshold")
        else:
            assumed.append("only the nominal terms' effects differ between thresholds")
    if is_interval(fitted.formula.response):
        assumed.append("a range says nothing about which of its ranks is true")
    if fitted.formula.random:
        differ = any(
            is_in(effects.trial.variable, t.slopes) for t in fitted.formula.random
        )
        alike = "" if differ else " and alike in the arms"
        assumed.append(f"the random effects are normal{alike}")
    return (
        f"{measures} come from a model in which the arm has its own effect at each "
        f"threshold. It still assumes that {listed(assumed)}."
    )


def _interval_notes(
    effects: TrialEffects, labels: Labels, frame: pd.DataFrame
) -> Iterator[Footnote]:
    population = effects.scenarios.population
    variance = population.variance
    if variance is None:
        yield from error_notes(population)
    elif variance.is_withheld and frame["conf_low"].isna().all():
        yield variance.full_note
    else:
        method = "by the delta method"
        if effects.route != "model" and "at_least" in frame:
            method = f"Miettinen and Nurminen's for risks, and otherwise {method}"
        elif population.fitted.schedule and "at_least" in frame:
            method += ", which for a difference of risks is applied to their two logits"
        yield f"Intervals (CI) are {method}.{_sampling_note(effects, labels)}"
        if effects.route != "augmented":
            yield interval_note(variance)
        else:
            note = interval_note(variance)
            if note and frame["measure"].eq("odds_ratio").any():
                yield f"For the odds ratio: {note[0].lower()}{note[1:]}"
        if frame["estimate"].notna().gt(frame["conf_low"].notna()).any():
            yield (
                "A measure has no interval if it has no finite estimate, or if too few "
                "patients inform it."
            )
    is_unreached = (
        frame["measure"].eq("quantile_difference")
        & quantile_scale(population.fitted).has_open_ends
    )
    if frame["estimate"][~is_unreached].hasnans:
        yield f"A measure shown as n/a {NOT_ESTIMABLE}."


def _sampling_note(effects: TrialEffects, labels: Labels) -> str:
    """Say what the intervals of the standardised measures take to be random."""
    population, allowed = effects.scenarios.population, []
    assert population.variance is not None
    is_survey = population.variance.sampling.is_survey
    is_adjusted = len(population.fitted.formula.predictor_columns) > 1
    if effects.route != "augmented" and not is_survey:
        return " They take the covariates as fixed." if is_adjusted else ""
    if is_adjusted:
        allowed.append("the sampling of the covariates")
    if is_survey:
        allowed.append("the survey's design")
    elif effects.patients.unit:
        allowed.append(f"the clustering by {labels.variable(effects.patients.unit)}")
    if population.variance.sampling.is_pooled:
        allowed.append("the imputations")
    return f" They allow for {listed(allowed)}." if allowed else ""
