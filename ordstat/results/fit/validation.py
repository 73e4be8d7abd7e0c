"""Validating a fit as a prediction model, on its own rows or on new ones."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from ordstat.effects.scenarios import variable_names
from ordstat.errors import (
    DataError,
    OptionError,
    OrdstatWarning,
    UnsupportedError,
    counted,
    warn,
)
from ordstat.formula.columns import clean_columns
from ordstat.frame.weights import Weights
from ordstat.models.fitted import FittedModel
from ordstat.options import check_choice, check_count, check_number
from ordstat.pipeline import importance, validation
from ordstat.pipeline.analysis import Analysis
from ordstat.pipeline.clusters import question_answered
from ordstat.pipeline.groups import Random, as_asked, check_random, question
from ordstat.pipeline.performance import Forecast
from ordstat.results.fit.checks import heading_of, warn_of_gaps
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.validation import (
    PlottedTable,
    importance_table,
    validation_table,
)
from ordstat.results.run import Run
from ordstat.tables.cells import Note


def check_validation(resamples: int, alpha: float) -> None:
    check_count("resamples", resamples, least=20)
    check_number("alpha", alpha, above=0, below=1)


def check_importance(fitted: FittedModel, metric: str, alpha: float) -> None:
    check_choice("metric", metric, importance.LOSSES)
    check_number("alpha", alpha, above=0, below=1)
    if not variable_names(fitted):
        raise UnsupportedError(
            "The model has no predictors to shuffle. Add some to the formula."
        )


def check_no_workers(n_jobs: int | None) -> None:
    if n_jobs is not None:
        raise OptionError(
            "n_jobs= shares out refits, and with data= there are none. Leave it out."
        )


def by_bootstrap(
    analysis: Analysis,
    fitted: FittedModel,
    resamples: int,
    alpha: float,
    random: Random,
    n_jobs: int | None,
    labels: Labels,
) -> PlottedTable:
    check_random(random, [fitted.formula])
    if random == "conditional":
        raise OptionError(
            "The bootstrap keeps groups whole, so it validates predictions for new groups. For "
            'random="conditional", pass later rows of the known groups as data=.'
        )
    found = validation.by_bootstrap(analysis, fitted, resamples, alpha, n_jobs)
    run = Run(
        found.records,
        analysis.scheme(),
        question=question({g.name: 0 for g in fitted.recipe.groupings}),
    )
    run.announce_failures()
    source = f"{resamples:,} bootstrap resamples"
    if (groups := analysis.groups) is not None:
        source += f" of whole {'groups' if fitted.formula.random else 'clusters'}"
        source += f" ({labels.variable(groups)})" if isinstance(groups, str) else ""
    method = f"Corrected for optimism by refitting the model to {source}"
    if len(analysis.plan.candidates) > 1 or analysis.plan.first.model.open_options():
        method += ", with its tuning"
    if found.is_out_of_bag:
        method += (
            ". Each refit was scored on the rows that it left out, which is a little "
            "pessimistic"
        )
    allowance = (
        "" if found.is_out_of_bag else ", widened for the error in the correction"
    )
    notes = [
        f"{method}. The intervals are from the spread of the resamples{allowance}.",
        *run.question_note(),
    ]
    if failed := resamples - len(run.done):
        notes.append(
            f"This leaves out {counted(failed, 'resample')} in which the fit failed."
        )
    return validation_table(
        found, fitted, "corrected for optimism", notes, alpha, labels
    )


def _held_out(run: Run, data: pd.DataFrame) -> tuple[pd.DataFrame, Weights]:
    """The rows that were scored, and their weights with any clusters."""
    (found,) = run.outcomes
    warn_of_gaps(found, 0)
    codes = None if run.groups is None else pd.factorize(run.groups[found.rows])[0]
    return data.iloc[found.rows], replace(found.weighting, cluster=codes)


def _notes(run: Run, weighting: Weights, method: str) -> Iterator[Note]:
    units = (
        "rows" if weighting.cluster is None else f"rows' {weighting.n_units:,} clusters"
    )
    yield (
        f"Measured on {run.heading}. The intervals are from {method} those {units}, with the "
        "model held fixed."
    )
    yield from (*run.question_note(), *run.caveats)


def on_new_rows(
    fitted: FittedModel,
    run: Run,
    data: pd.DataFrame,
    resamples: int,
    alpha: float,
    random: Random,
    labels: Labels,
) -> PlottedTable:
    if "apparent" in run.heading:
        warn(
            OrdstatWarning(
                "These rows include training rows, so the measures flatter the model. To correct "
                "for that, leave out data=."
            )
        )
    table, weighting = _held_out(run, data)
    design = as_asked(fitted.recipe.apply(table)[1], random)
    forecast = Forecast.of(fitted, design, run.outcomes[0].ranks)
    found = validation.on_new_rows(forecast, weighting, resamples, alpha)
    notes = list(_notes(run, weighting, f"{resamples:,} bootstrap resamples of"))
    return validation_table(found, fitted, run.heading, notes, alpha, labels)


def importance_on_new_rows(
    fitted: FittedModel,
    run: Run,
    data: pd.DataFrame,
    metric: str,
    alpha: float,
    random: Random,
    labels: Labels,
) -> PlottedTable:
    if "apparent" in run.heading:
        raise DataError(
            "These rows include training rows, where noise that the model has learned would "
            "look important. Pass rows that it has not seen, or leave out data= to cross-validate."
        )
    given, weighting = _held_out(run, data)
    table = given.assign(**clean_columns(given, fitted.formula.predictor_columns))
    table = table[
        [
            name
            for name in dict.fromkeys(
                [*fitted.recipe.dtypes, *fitted.formula.group_columns]
            )
            if name in table
        ]
    ]
    frame = importance.on_new_rows(
        fitted, table, run.outcomes[0].ranks, weighting, metric, random, alpha
    )
    return importance_table(
        frame, metric, list(_notes(run, weighting, "a t test over")), alpha, labels
    )


def importance_cross_validated(
    analysis: Analysis,
    fitted: FittedModel,
    metric: str,
    alpha: float,
    random: Random,
    n_jobs: int | None,
    labels: Labels,
) -> PlottedTable:
    check_random(random, [fitted.formula])
    analysis = replace(analysis, random=random)
    scheme = analysis.scheme()
    asked = question_answered(analysis.cases(scheme.groups), scheme, [analysis])
    frame, records = importance.cross_validated(analysis, fitted, metric, alpha, n_jobs)
    run = Run(records, scheme, question=asked)
    run.announce_failures()
    method = (
        f"The scores are {heading_of(analysis, len(records))}. The intervals are from Nadeau "
        "and Bengio's corrected t test over the folds."
    )
    return importance_table(
        frame, metric, [method, *run.question_note(), *run.shortfall()], alpha, labels
    )
