"""Putting a fit's summary together."""

from collections.abc import Iterator, Sequence

from ordstat.decision.coverage import HOW_TO_GUARANTEE
from ordstat.decision.rules import Rule
from ordstat.errors import OrdstatWarning, listed, shown
from ordstat.frame.rows import Rows
from ordstat.models.fitted import FittedModel
from ordstat.pipeline.analysis import Analysis
from ordstat.resampling.tuning import Settings
from ordstat.results.reports.hypotheses import caveat_note
from ordstat.results.reports.intervals import TOO_MANY_RANKS, interval_report
from ordstat.results.reports.model import (
    formula_facts,
    likelihood_facts,
    ranks_fact,
    rows_fact,
    warning_lines,
)
from ordstat.results.reports.random_effects import few_groups_notes, group_facts
from ordstat.results.reports.scheme import settings_text
from ordstat.results.reports.study import study_facts, study_notes
from ordstat.results.run import Run
from ordstat.tables.cells import Advice
from ordstat.tables.table import Summary, Table


def fit_summary(
    fitted: FittedModel,
    analysis: Analysis,
    rows: Rows,
    model_tables: Sequence[Table],
    overall: tuple[dict[str, float], str],
    settings: Settings,
    problems: Sequence[OrdstatWarning],
    report: tuple[Run, Rule] | None,
) -> Summary:
    frame = analysis.frame.one_table
    specification, (statistics, caveat) = fitted.specification, overall
    facts = (
        *formula_facts(specification.formula),
        (ranks_fact(frame.levels),),
        (
            rows_fact(frame.counts, analysis.survey is not None),
            *likelihood_facts(statistics, frame.weighting.sampling is not None),
        ),
        *study_facts(analysis),
        *group_facts(fitted, rows),
    )
    tuned = ((("Tuned", settings_text(settings)),),) if settings else ()
    tables = list(model_tables)
    notes = [*warning_lines(problems), *absent_ranks(fitted)]
    notes += [*few_groups_notes(fitted), *study_notes(analysis)]
    if caveat:
        notes.append(caveat_note("all the predictors together", caveat))
    if report:
        run, rule = report
        tables += interval_report(run, rule, frame.levels, run.heading)
        notes += [*run.question_note(), *run.notes(), *run.caveats]
    elif analysis.is_imputed:
        notes.append(
            Advice(
                "Cross-validation is left out, as every row helped to impute the others. To "
                "score the model, hold some rows out before you impute."
            )
        )
    else:
        notes.append(TOO_MANY_RANKS)
    if fitted.parameters and set(settings) - {"beta"}:
        notes.append("Standard errors and p-values do not allow for the tuning.")
    if note := specification.rule.note:
        notes.append(Advice(note, note.replace(HOW_TO_GUARANTEE, "")))
    if (
        report
        and report[1].needs_tuning
        and getattr(specification.rule, "is_held_out", False)
    ):
        notes.append(
            "The cross-validated figures calibrate it afresh within each fold."
        )
    return Summary(specification.title, (*facts, *tuned), tuple(tables), tuple(notes))


def absent_ranks(fitted: FittedModel) -> Iterator[str]:
    shares = zip(fitted.levels.labels, fitted.shares, strict=True)
    if absent := [shown(label) for label, share in shares if not share]:
        yield f"No rows have the rank {listed(absent, last='or')}, so its probability is 0."
