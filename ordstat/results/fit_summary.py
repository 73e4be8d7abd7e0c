"""Putting a fit's summary together."""

from collections.abc import Iterator, Sequence

from ordstat.errors import OrdstatWarning, listed, shown
from ordstat.formula.sample import Sample
from ordstat.pipeline.training import Trained
from ordstat.resampling.tuning import Settings
from ordstat.results.model_report import (
    likelihood_facts,
    ranks_fact,
    rows_fact,
)
from ordstat.results.scheme_report import settings_text
from ordstat.tables.table import Summary, Table


def fit_summary(
    trained: Trained,
    sample: Sample,
    model_tables: Sequence[Table],
    statistics: dict[str, float],
    settings: Settings,
    problems: Sequence[OrdstatWarning],
    report: tuple[list[Table], list[str]],
) -> Summary:
    specification = trained.specification
    facts = (
        (("Formula", specification.formula.label),),
        (ranks_fact(sample.levels),),
        (rows_fact(sample), *likelihood_facts(statistics)),
    )
    tuned = ((("Tuned", settings_text(settings)),),) if settings else ()
    if trained.predictor.coefficients and set(settings) - {"beta"}:
        report = (
            report[0],
            [*report[1], "Standard errors and p-values do not allow for the tuning."],
        )
    report_tables, report_notes = report
    tables = (*model_tables, *report_tables)
    warnings = (f"Warning: {problem}" for problem in problems)
    notes = (*warnings, *_absent_ranks(trained, sample), *report_notes)
    return Summary(specification.model.title, (*facts, *tuned), tables, notes)


def _absent_ranks(trained: Trained, sample: Sample) -> Iterator[str]:
    shares = zip(sample.levels.labels, trained.shares, strict=True)
    if absent := [shown(label) for label, share in shares if not share]:
        yield f"No rows have the rank {listed(absent, last='or')}, so its probability is 0."
