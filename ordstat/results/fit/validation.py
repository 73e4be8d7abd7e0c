"""Validating a fit as a prediction model, on its own rows or on new ones."""

from collections.abc import Iterator

import pandas as pd

from ordstat.errors import DataError, OptionError, counted
from ordstat.models.fitted import FittedModel
from ordstat.options import check_count, check_number
from ordstat.pipeline import validation
from ordstat.pipeline.analysis import Analysis
from ordstat.pipeline.groups import Random, as_asked, check_random, crossed_in, question
from ordstat.pipeline.performance import Forecast
from ordstat.results.fit.new_rows import NewRows, crossed_note
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.validation import PlottedTable, validation_table
from ordstat.results.run import Run


def check_options(resamples: int, alpha: float) -> None:
    check_count("resamples", resamples, least=20)
    check_number("alpha", alpha, above=0, below=1)


def by_bootstrap(
    fitted: FittedModel,
    analysis: Analysis,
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
    Run(found.records, analysis.scheme()).announce_failures()
    notes = list(_notes(found, fitted, analysis, labels))
    return validation_table(
        found, fitted, "corrected for optimism", notes, alpha, labels
    )


def _notes(
    found: validation.Validation,
    fitted: FittedModel,
    analysis: Analysis,
    labels: Labels,
) -> Iterator[str]:
    counts = analysis.frame.counts
    dropped = f", leaving out {counts.n_dropped:,.12g} with missing values"
    yield f"Measured on {counted(counts.total, 'row')}{dropped if counts.n_dropped else ''}."
    source, formula = f"{len(found.records):,} bootstrap resamples", fitted.formula
    if (groups := analysis.groups) is not None:
        source += f" of whole {'groups' if formula.random else 'clusters'}"
        source += f" ({labels.variable(groups)})" if isinstance(groups, str) else ""
    if len(analysis.plan.candidates) > 1 or analysis.plan.first.model.open_options():
        source += ", with its tuning"
    yield f"Corrected for optimism by refitting the model to {source}."
    spread = "The intervals are from the spread of the resamples"
    if found.is_out_of_bag:
        yield (
            "Each refit was scored on the rows that it left out, which is a little "
            f"pessimistic. {spread}."
        )
    else:
        yield f"{spread}, widened for the error in the correction."
    if formula.random:
        table = pd.DataFrame(dict(analysis.frame.columns))
        crossed = crossed_in(formula, table)
        new = (g.name for g in fitted.recipe.groupings if g.name not in crossed)
        yield f"The measures are for {question(dict.fromkeys(map(labels.variable, new), 0))}."
        yield from crossed_note(formula, table)
    if failed := sum(bool(record.failure) for record in found.records):
        yield f"This leaves out {counted(failed, 'resample')} in which the fit failed."


def on_new_rows(
    fitted: FittedModel,
    rows: NewRows,
    resamples: int,
    alpha: float,
    random: Random,
    labels: Labels,
) -> PlottedTable:
    if rows.run.has_training_rows:
        raise DataError(
            "These rows include training rows, so the measures would flatter the model. To "
            "correct for that, leave out data=; or pass only rows that it has not seen."
        )
    design = as_asked(fitted.recipe.apply(rows.table)[1], random)
    forecast = Forecast.of(fitted, design, rows.ranks)
    found = validation.on_new_rows(forecast, rows.weighting, resamples, alpha)
    notes = list(rows.notes(f"{resamples:,} bootstrap resamples of", fitted.formula))
    return validation_table(found, fitted, rows.run.heading, notes, alpha, labels)
