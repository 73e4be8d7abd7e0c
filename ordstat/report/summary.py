"""A fit's summary, which has two halves: the model's description, and the rule's scores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ordstat.analysis.fitted_analysis import (
    SAVED_ALPHA,
    FittedAnalysis,
    once_for_each_fit,
)
from ordstat.analysis.random_effects import Random, check_random
from ordstat.analysis.reimputing import for_check_of
from ordstat.effects.outcomes import is_continuous
from ordstat.effects.splines import spline_effects
from ordstat.errors import (
    OptionError,
    UnsupportedError,
    counted,
    listed,
    shown,
    warn,
    warning_lines,
)
from ordstat.formula.interval import is_interval
from ordstat.inference.proportional_odds import parallel_test
from ordstat.inference.variance.reference import JointTest
from ordstat.interval_rules.calibration import Calibrated
from ordstat.models.fitted_model import FittedModel
from ordstat.notes import Note, Wording
from ordstat.prediction.cross_validation import (
    has_slow_scores_to_come,
    has_too_many_ranks,
    run_of,
)
from ordstat.prediction.new_rows import caveats_of
from ordstat.prediction.run import RANGES_SCORED
from ordstat.prediction.scores import partitions_to_score, scored
from ordstat.report.coefficient_names import labels_for
from ordstat.report.coefficient_tables import coefficient_tables
from ordstat.report.coefficients import tuning_note
from ordstat.report.cross_validation import settings_text
from ordstat.report.facts import (
    RANGES_FITTED,
    Fact,
    formula_facts,
    likelihood_facts,
    ranks_fact,
    rows_fact,
)
from ordstat.report.freeing import freeing_table
from ordstat.report.imputation import check_notes, imputation_facts, missing_value_notes
from ordstat.report.labels import Labels
from ordstat.report.proportional_odds import parallel_advice, parallel_fact
from ordstat.report.random_effects import (
    few_groups_notes,
    group_facts,
    variance_components,
)
from ordstat.report.scores import (
    TOO_MANY_RANKS,
    interval_report,
    interval_tables,
    ways_compared,
)
from ordstat.report.smooths import smooth_table
from ordstat.report.surveys import design_facts
from ordstat.report.term_tests import caveat_note
from ordstat.report.transitions import one_step_note, transition_facts
from ordstat.rows.partitions.selection import Source
from ordstat.system.limits import MANY_RANKS
from ordstat.system.options import check_number
from ordstat.tables.cells import Footnote
from ordstat.tables.table import Summary, Table

_NOT_AFTER_IMPUTING = Note(
    "not_validated_after_imputing",
    "Cross-validation is left out, as every row helped to impute the others.",
    "To score the model, fit the data as they were before with impute=20.",
    for_readers="",
)
_NOT_WITH_DELTA = (
    "Cross-validation is left out, as the missing outcomes are taken to differ from those "
    "that could be scored."
)
_NOT_SAVED = Note(
    "scores_not_saved",
    "There are no scores for this rule, as cross-validating it takes the training rows.",
    "To get scores, pass further held-out rows to summary(), or load the model with data=.",
    for_readers="",
)
UNCHECKED_CALIBRATION = Note(
    "calibration_unchecked",
    "The training rows were not at hand, so the calibration rows were not compared with them.",
    "The guarantee holds only if the two share no row or cluster.",
    for_readers="",
)


class _ScoreOptions(NamedTuple):
    """What the scores' tables take from ``labels=`` and ``alpha=``."""

    ranks: list[str]
    alpha: float


def summary(
    fit: FittedAnalysis,
    data: Any,
    weights: Any,
    random: Random,
    has_scores: bool,
    alpha: float,
    given_labels: Any,
) -> Summary:
    check_number("alpha", alpha, above=0, below=1)
    labels = None
    if given_labels is not None:
        labels = labels_for(fit, given_labels, from_file=True)
    options = _ScoreOptions(_rank_names(fit.fitted, labels), alpha)
    is_own = data is None and weights is None and random is None
    if not (has_scores or is_own):
        raise OptionError(
            Wording(
                "data=, weights= and random= are for the scores, which scores=False",
                "--random is for the scores, which --no-scores",
            )
            + " leaves out. Drop one."
        )
    if not has_scores:
        description, scores = _own_description(fit), _with_rule_notes(fit)
    elif is_own:
        description, scores = _own_description(fit), _own_scores(fit, options)
    else:
        scores = _scores(fit, data, weights, random, options)
        description = model_description(fit)
    if labels or alpha != SAVED_ALPHA:
        description = _reworded(description, fit, labels, alpha)
    if fit.stored.caution:
        warn(fit.stored.caution)
    return Summary(
        description.title,
        (*description.facts, *scores.facts),
        (*description.tables, *scores.tables),
        (*description.notes, *scores.notes),
    )


def halves_to_save(fit: FittedAnalysis) -> tuple[Summary, Summary | None]:
    """Return the halves of the fit's own summary, without any scores that would take long."""
    scores = fit.stored.scores
    if not scores and fit.training and not has_slow_scores_to_come(fit):
        scores = _default_scores(fit)
    return _own_description(fit), scores


def _own_description(fit: FittedAnalysis) -> Summary:
    """Return the half that describes the model, as a file had it if it had both halves."""
    return (fit.stored.scores and fit.stored.description) or model_description(fit)


def _own_scores(fit: FittedAnalysis, options: _ScoreOptions) -> Summary:
    """Return the cross-validated half, as a file had it if it did."""
    if not (fit.training or fit.stored.scores):
        return _with_rule_notes(fit, notes=[_NOT_SAVED])
    if options == _usual_options(fit):
        return fit.stored.scores or _default_scores(fit)
    if not fit.training:
        raise UnsupportedError(
            "This model was saved with its scores as they print, so they cannot take another "
            "alpha or other names of ranks. Pass scores=False, or load it with data=."
        )
    return _cross_validated(fit, options)


def _rank_names(fitted: FittedModel, labels: Labels | None) -> list[str]:
    return fitted.levels.names if labels is None else labels.ranks(fitted)


def _usual_options(fit: FittedAnalysis) -> _ScoreOptions:
    return _ScoreOptions(fit.fitted.levels.names, SAVED_ALPHA)


def _reworded(
    description: Summary, fit: FittedAnalysis, labels: Labels | None, alpha: float
) -> Summary:
    """Make the tables again. Those of coefficients take no rows, so a loaded model has them."""
    usual, own = (ranks_fact(_rank_names(fit.fitted, each)) for each in (None, labels))
    facts = tuple((own,) if line == (usual,) else line for line in description.facts)
    return replace(
        description, facts=facts, tables=tuple(_model_tables(fit, labels, alpha))
    )


@once_for_each_fit
def model_description(fit: FittedAnalysis) -> Summary:
    """Return the half that describes the model, which takes no cross-validation."""
    if fit.stored.description and not fit.training:
        return fit.stored.description
    fitted, (analysis, rows) = fit.fitted, fit.training_or_sample
    tables, counts = _model_tables(fit, None, SAVED_ALPHA), analysis.counts
    facts: list[tuple[Fact, ...]] = [
        *formula_facts(fitted.formula),
        (ranks_fact(fitted.levels.names),),
        (
            rows_fact(counts, is_survey=analysis.survey is not None),
            *likelihood_facts(fit.statistics, counts.is_sampled),
        ),
    ]
    notes: list[Footnote] = [
        *warning_lines(fit.warnings),
        *_absent_ranks(fitted),
        *([RANGES_FITTED] if counts.n_ranges else []),
        *few_groups_notes(fitted),
        *filter(None, [one_step_note(fitted)]),
    ]
    if parallel := _parallel_test(fit):
        facts.append((parallel_fact(fitted, parallel),))
        notes += parallel_advice(fitted, parallel)
        notes += check_notes(fit)
    if fit.has_rows_in_memory:
        facts += [
            *design_facts(analysis),
            *transition_facts(analysis.frame),
            *imputation_facts(analysis),
            *group_facts(fitted, rows),
        ]
        notes += missing_value_notes(analysis)
    if (overall := fit.statistics_and_test[1]) and overall.caveat:
        notes.append(caveat_note("all the predictors together", overall))
    return Summary(fitted.title, tuple(facts), tuple(tables), tuple(notes))


def _parallel_test(fit: FittedAnalysis) -> JointTest | None:
    if not fit.fitted.parameters or fit.features.keys() & {"one table", "auto"}:
        return None
    test = parallel_test(fit.fitted, fit.inference)
    if (
        test
        and not np.isnan(test.df)
        and (freed := for_check_of(fit, "nominal")) is not fit
    ):
        return parallel_test(freed.fitted, freed.inference)
    return test


def _model_tables(
    fit: FittedAnalysis, labels: Labels | None, alpha: float
) -> list[Table]:
    fitted = fit.fitted
    if variance := fit.any_variance:
        smooths = smooth_table(fit, labels) if fitted.recipe.curves else None
        splines = spline_effects(fit)
        tables = list(
            coefficient_tables(fitted, variance, splines, labels, alpha, smooths)
        )
    else:
        names = fitted.recipe.names_of("location", for_print=True)
        names = tuple(map(labels.variable, names)) if labels else names
        tables = fitted.predictor.tables(fit.training_in_memory.rows, names)
    if tests := fit.estimate.freeing:
        tables.insert(0, freeing_table(fitted.formula, tests, labels))
    if fitted.formula.random:
        tables.append(variance_components(fit, alpha, icc=True, labels=labels))
    return tables


def _absent_ranks(fitted: FittedModel) -> Iterator[str]:
    if is_continuous(fitted) and is_interval(fitted.formula.response):
        return  # they are only the limits
    shares = zip(fitted.levels.labels, fitted.shares, strict=True)
    if absent := [shown(label) for label, share in shares if not share]:
        have = "are known to have" if is_interval(fitted.formula.response) else "have"
        yield f"No rows {have} the rank {listed(absent, last='or')}, so its probability is 0."


@once_for_each_fit
def _default_scores(fit: FittedAnalysis) -> Summary:
    return _cross_validated(fit, _usual_options(fit))


def _cross_validated(fit: FittedAnalysis, options: _ScoreOptions) -> Summary:
    if fit.has_rows_in_memory and fit.analysis.was_given_imputed:
        return _with_rule_notes(fit, notes=[_NOT_AFTER_IMPUTING])
    if "delta" in fit.features:
        return _with_rule_notes(fit, notes=[_NOT_WITH_DELTA])
    return _scores(fit, None, None, None, options)


def _scores(
    fit: FittedAnalysis, data: Any, weights: Any, random: Random, options: _ScoreOptions
) -> Summary:
    levels = fit.fitted.levels
    if has_too_many_ranks(fit):
        return _with_rule_notes(fit, notes=[TOO_MANY_RANKS])
    if partitions := partitions_to_score(fit, data, weights):
        return _scores_of_partitions(fit, *partitions, random, options.ranks)
    run, rule = run_of(fit, data, weights, None, random)
    return _with_rule_notes(
        fit,
        interval_report(run, rule, levels, run.heading, options.alpha, options.ranks),
        [
            *run.question_note(),
            *run.notes(has_log_loss=len(levels) <= MANY_RANKS),
            *run.caveats,
        ],
        is_rule_tuned=rule.needs_tuning,
    )


def _scores_of_partitions(
    fit: FittedAnalysis, source: Source, origin: str, random: Random, ranks: list[str]
) -> Summary:
    fitted, ways = fit.fitted, ways_compared(fit.fitted.rule)
    check_random(random, [fitted.formula])
    sums = scored(fitted, source, list(ways.values()), None, random)
    heading = f"{counted(sums.n_rows, 'row')}, {origin}"
    means = dict(zip(ways, sums.means, strict=True))
    return _with_rule_notes(
        fit,
        interval_tables(
            means,
            fitted.rule,
            sums.by_size,
            sums.by_rank,
            ranks,
            heading,
            (RANGES_SCORED,) if sums.n_ranges else (),
        ),
        caveats_of(0 if origin == "apparent" else sums.n_dropped, origin),
    )


def _with_rule_notes(
    fit: FittedAnalysis,
    tables: Sequence[Table] = (),
    notes: Sequence[Footnote] = (),
    *,
    is_rule_tuned: bool = False,
) -> Summary:
    """Return the summary's second half: some scores, and what is known of tuning and the rule."""
    rule, settings, notes = fit.fitted.rule, fit.estimate.hyperparameters, list(notes)
    facts = ((("Tuned", settings_text(settings)),),) if settings else ()
    notes += filter(None, [tuning_note(fit), rule.note])
    if not fit.estimate.is_calibration_checked:
        notes.append(UNCHECKED_CALIBRATION)
    if is_rule_tuned and isinstance(rule, Calibrated) and rule.is_held_out:
        notes.append(
            "The cross-validated figures calibrate it afresh within each fold."
        )
    return Summary("", facts, tuple(tables), tuple(notes))
