"""The table and plot of a prediction model's validation."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.random_effects import (
    Random,
    as_asked,
    check_random,
    crossed_in,
    question,
)
from ordstat.errors import DataError, OptionError, counted
from ordstat.models.fitted_model import FittedModel
from ordstat.prediction import validation
from ordstat.prediction.new_rows import NewRows, crossed_note
from ordstat.prediction.performance import Forecast
from ordstat.prediction.pooled_scores import SETTLED
from ordstat.prediction.run import Run
from ordstat.prediction.validation import Validation
from ordstat.report.estimates import (
    RowBlock,
    estimate_table,
    inline_column,
    number_column,
)
from ordstat.report.labels import Labels
from ordstat.system.options import check_count, check_number
from ordstat.tables.cells import Footnote
from ordstat.tables.table import PlottedTable, with_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MEASURES = {
    "concordance": "Concordance",
    "somers_d": "Somers' D",
    "rps": "Ranked probability score",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
}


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
    result = validation.by_bootstrap(analysis, fitted, resamples, alpha, n_jobs)
    Run(result.records, analysis.scheme()).announce_failures()
    notes = list(_notes(result, fitted, analysis, labels))
    return _validation_table(
        result, fitted, "corrected for optimism", notes, alpha, labels
    )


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
    design = as_asked(fitted.design_of(rows.table)[1], random)
    forecast = Forecast.of(fitted, design, rows.bounds.exact("Validation", SETTLED))
    result = validation.on_new_rows(forecast, rows.weighting, resamples, alpha)
    notes = list(rows.notes(f"{resamples:,} bootstrap resamples of", fitted.formula))
    return _validation_table(result, fitted, rows.run.heading, notes, alpha, labels)


def _notes(
    result: Validation,
    fitted: FittedModel,
    analysis: Analysis,
    labels: Labels,
) -> Iterator[str]:
    counts = analysis.frame.counts
    dropped = f", leaving out {counts.n_dropped:,.12g} with missing values"
    yield f"Measured on {counted(counts.total, 'row')}{dropped if counts.n_dropped else ''}."
    source, formula = f"{len(result.records):,} bootstrap resamples", fitted.formula
    if (groups := analysis.groups) is not None:
        source += f" of whole {'groups' if formula.random else 'clusters'}"
        source += f" ({labels.variable(groups)})" if isinstance(groups, str) else ""
    first = analysis.plan.first
    if first.model.selects_terms or first.formula.chooses_nominal:
        source += ", with its choice of terms"
    elif (
        analysis.plan.candidates[1:]
        or first.model.open_options()
        or fitted.predictor.chosen
    ):
        source += ", with its tuning"
    yield f"Corrected for optimism by refitting the model to {source}."
    spread = "The intervals are from the spread of the resamples"
    if result.is_out_of_bag:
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
    if failed := sum(bool(record.failure) for record in result.records):
        yield f"This leaves out {counted(failed, 'resample')} in which the fit failed."


def _validation_table(
    result: Validation,
    fitted: FittedModel,
    heading: str,
    notes: Sequence[Footnote],
    alpha: float,
    labels: Labels,
) -> PlottedTable:
    frame = result.measures
    is_corrected = "optimism" in frame
    columns = [
        number_column(key.capitalize(), key)
        for key in ("apparent", "optimism")
        if key in frame
    ]
    columns.append(inline_column("Corrected" if is_corrected else "Estimate", alpha))
    kind = "Bootstrap" if is_corrected else "Held-out"
    table = estimate_table(
        "Measure",
        [RowBlock([_MEASURES[name] for name in frame["measure"]], frame)],
        columns,
        title=f"{kind} validation of the model for {labels.response(fitted)}",
        notes=(*notes, *_definitions(result)),
        data=frame,
    )
    draw = partial(_plot_calibration, result.points, labels.ranks(fitted), heading)
    return with_plot(table, draw)


def _definitions(result: Validation) -> Iterator[str]:
    yield (
        "The concordance is the share of pairs of unequal rank that the model puts in order, "
        "and Somers' D is twice that less 1. The ranked probability score is summed over the "
        "cuts between ranks; lower is better."
    )
    yield (
        f"Calibration is on the {result.link} scale. A slope under 1 means that predictions are "
        "too extreme. The intercept is for a slope of 1, and is above 0 if the true ranks are "
        "higher than predicted."
    )
    if result.measures[["estimate", "conf_low"]].isna().any(axis=None):
        yield (
            "An estimate or interval is missing where the predictions do not vary, order the "
            "ranks perfectly, or are for too few independent rows."
        )


def _plot_calibration(
    points: pd.DataFrame, ranks: list[str], heading: str, ax: Any
) -> "Axes":
    from ordstat.report.plots.scores import plot_calibration

    return plot_calibration(points, ranks, heading, ax)
