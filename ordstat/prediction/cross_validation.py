"""A fit's own test: its cross-validation, or its predictions for held-out rows."""

from dataclasses import replace
from typing import Any

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.job import Job, RuleRows
from ordstat.analysis.leaks import question_answered
from ordstat.analysis.random_effects import Random, are_of_known_groups, check_random
from ordstat.analysis.updating import refitted, with_rule
from ordstat.data.frames import is_partitioned
from ordstat.errors import (
    OrdstatWarning,
    warn,
)
from ordstat.interval_rules.calibration import (
    Calibratable,
    Calibrated,
    for_groups,
    has_guarantee,
)
from ordstat.interval_rules.coverage import Coverage
from ordstat.interval_rules.rules import Central, Point, Rule, as_rule
from ordstat.prediction.new_rows import check_no_weights, held_out
from ordstat.prediction.run import Run
from ordstat.resampling.loop import Study, run_studies
from ordstat.rows.rows import Rows

MOST_RANKS_REPORTED = 200
_MOST_QUICK_CELLS, _FEWEST_COLUMNS = 5_000_000, 10  # of a logit fit's design
_USUAL_RANKS = 5
_INNER_FITS, _COST_OF_RANDOM_TERMS, _COST_OF_IMPUTING = 5, 30, 5


def run_of(
    fit: FittedAnalysis,
    data: Any = None,
    weights: Any = None,
    rule: Rule | None = None,
    random: Random = None,
) -> tuple[Run, Rule]:
    """Predict held-out rows, or else cross-validate. Also return the rule that was tested."""
    if data is not None:
        rule = usable_rule(fit, rule, random, data)
        return held_out(fit, rule, fit.table(data), weights, random), rule
    check_no_weights(weights)
    check_random(random, [fit.fitted.formula])
    asked = (fit.asked_rule if rule is None else rule).uncalibrated
    caveats: tuple[str, ...] = ()
    if isinstance(asked, Coverage) and asked.by and not _can_go_by(fit, asked, random):
        caveats = (
            f"These folds cannot calibrate each {asked.by}, so they test the rule without it.",
        )
        rule = asked = replace(asked, by=None)
    if (rule, random) not in fit.folds:
        fit.folds[rule, random] = _cross_validated(fit.observed, rule, random)
    run = fit.folds[rule, random]
    return replace(run, caveats=caveats) if caveats else run, asked


def _can_go_by(fit: FittedAnalysis, rule: Coverage, random: Random) -> bool:
    rows = RuleRows.of(replace(fit.observed, random=random), rule)
    return not rows.obstacle(rule, rows.clusters)


def usable_rule(
    fit: FittedAnalysis, rule: Rule | None, random: Random, new: Any
) -> Rule:
    """Return the user's rule or else the fit's, tuned on the cross-validation if it needs it.

    A mixed model's is calibrated for known groups if the `new` rows are all of those.
    """
    own, labels = fit.fitted.rule, list(fit.fitted.levels.labels)
    rule = as_rule(rule, own).on_scale(labels)
    is_approximate = rule is own and isinstance(own, Calibrated) and not own.is_held_out
    can_be_set = is_approximate or isinstance(rule, Calibratable)
    if can_be_set and fit.has_rows_in_memory and _are_all_known(fit, new, random):
        rule, random = rule.uncalibrated.on_scale(labels), "conditional"
    if not rule.needs_tuning:
        return rule
    if rule == fit.asked_rule and (
        random != "conditional" or getattr(own, "for_known_groups", None)
    ):
        return own
    fit.require("rows")
    if has_guarantee(rule):
        fit.require("guarantee")
    run = posteriors_of(fit, random)
    run.announce_failures()
    rows = RuleRows.of(replace(fit.observed, random=random), rule)
    folds = [replace(each, **rows.take(each.rows)._asdict()) for each in run.outcomes]
    ready = rule.tuned(folds, labels)
    if fit.fitted.formula.random:
        ready = for_groups(ready, random == "conditional")
    if has_guarantee(rule) and ready.note:
        warn(OrdstatWarning(ready.note))
    return ready


def _are_all_known(fit: FittedAnalysis, new: Any, random: Random) -> bool:
    if not fit.fitted.formula.random or is_partitioned(new):
        return False
    table = fit.observed.frame.data_in_use if new is None else fit.table(new)
    return bool(are_of_known_groups(fit.fitted.recipe, table, random).all())


def posteriors_of(fit: FittedAnalysis, random: Random) -> Run:
    """Cross-validate for the posteriors alone. No rule changes those, so none is calibrated."""
    is_calibrated = isinstance(fit.asked_rule, Calibratable) and not fit.is_tuned
    return run_of(fit, rule=Point() if is_calibrated else None, random=random)[0]


def cross_validated_scores(fit: FittedAnalysis) -> dict[str, Any] | None:
    """Return the mean scores and a sentence on their method, if the fit can have any."""
    if fit.stored.scores or not fit.has_rows_in_memory:
        return fit.stored.validation
    return validation(*run_of(fit)) if _can_be_validated(fit) else None


def has_slow_scores_to_come(fit: FittedAnalysis) -> bool:
    if fit.stored.scores or not fit.has_rows_in_memory or (None, None) in fit.folds:
        return False
    return _can_be_validated(fit) and _is_slow(*fit.training_in_memory)


def has_too_many_ranks(fit: FittedAnalysis) -> bool:
    """Tell whether scoring it would take a table of the rows and hundreds of ranks."""
    fitted = fit.fitted
    if len(fitted.levels) <= MOST_RANKS_REPORTED:
        return False
    if fit.partitions or not (
        isinstance(fitted.rule, Central) or fitted.rule == Point("median")
    ):
        return True
    if not fit.training:
        return False
    rows = fit.training.rows
    return fitted.predictor.shifted(rows.design) is None or not rows.bounds.are_exact


def _can_be_validated(fit: FittedAnalysis) -> bool:
    is_refused = fit.analysis.was_given_imputed or "delta" in fit.features
    return not (has_too_many_ranks(fit) or is_refused)


def _cross_validated(analysis: Analysis, rule: Rule | None, random: Random) -> Run:
    """Cross-validate with the analysis's own rule, unless another is given."""
    if rule is not None:
        analysis = refitted(analysis, with_rule(analysis.specification, rule))
    analysis = replace(analysis, random=random)
    scheme = analysis.scheme()
    cases = analysis.cases(scheme.groups)
    folds = scheme.n_rounds(cases)
    asked = question_answered(cases, scheme, [analysis])
    (records,) = run_studies([Study(Job.of(analysis, folds), scheme, cases)], folds)
    return Run(
        records,
        scheme,
        cases.groups,
        heading=heading_of(analysis, folds),
        question=asked,
    )


def _is_slow(analysis: Analysis, rows: Rows) -> bool:
    """Whether cross-validating would take more than some seconds. No clock decides it."""
    plan = analysis.plan
    cost = sum(each.model.relative_cost for each in plan.candidates)
    cost *= _INNER_FITS if plan.is_tuned else 1
    cost *= _COST_OF_RANDOM_TERMS if any(f.random for f in plan.formulas) else 1
    cost *= 1 + 2 * len(plan.first.formula.nominal) * plan.first.formula.chooses_nominal
    n_rows, steps = rows.n_rows, rows.design.steps
    if analysis.specification.impute:
        cost *= _COST_OF_IMPUTING * max(rows.n_ranks / _USUAL_RANKS, 1)
    elif steps:  # each step of a missed visit goes from every state to every rank
        n_rows += len(steps.design) * rows.n_ranks
    cells = n_rows * max(len(rows.design.names), _FEWEST_COLUMNS)
    return cost * cells > _MOST_QUICK_CELLS


def heading_of(analysis: Analysis, folds: int) -> str:
    """Describe the usual cross-validation of an analysis."""
    heading = f"{folds}-fold cross-validated"
    if analysis.survey and analysis.units is not None:
        heading = "cross-validated by unit"
    elif analysis.cluster is not None:
        heading = "cross-validated by cluster"
    elif analysis.groups is not None:
        heading = "cross-validated by group"
    return f"nested {heading}" if analysis.plan.is_tuned else heading


def validation(run: Run, rule: Rule) -> dict[str, Any]:
    label = rule.label[0].lower() + rule.label[1:]
    return {
        "scores": {metric: run.mean(metric) for metric in run.metrics},
        "description": " ".join(
            [
                f"{run.heading}: {label}.",
                *run.question_note(),
                *run.range_note(),
                *run.shortfall(),
            ]
        ),
    }
