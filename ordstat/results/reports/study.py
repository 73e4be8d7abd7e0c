"""What a summary says of a survey's design, and of missing and imputed values."""

from collections.abc import Iterator

import numpy as np

from ordstat.errors import counted, listed
from ordstat.pipeline.analysis import Analysis
from ordstat.results.reports.model import Fact
from ordstat.surveys.design import SurveyDesign
from ordstat.tables.cells import Advice, Note
from ordstat.variance.survey import REPLICATE_METHODS

_MANY_DROPPED = 0.05
_LONELY = {
    "certainty": "counts as certain to be drawn",
    "remove": "adds no variance",
    "adjust": "is measured from the mean of all units",
    "average": "has the average variance of the others",
}


def design_text(design: SurveyDesign) -> str:
    survey, stages = design.survey, design.stages
    if design.replicates:
        method = REPLICATE_METHODS[str(survey.method)]
        rho = "" if survey.rho is None else f" (rho = {survey.rho:g})"
        return f"{len(design.replicates.names):,} replicate weights, by {method}{rho}"
    names = [*survey.stages, *[""] * len(stages)]
    text = ", then ".join(
        f"{counted(len(stage.strata), 'unit')} of {name}"
        if name
        else counted(len(stage.strata), "row")
        for stage, name in zip(stages, names, strict=False)
    )
    if survey.strata:
        count = len(stages[0].sizes)
        text = f"{count:,} {'stratum' if count == 1 else 'strata'} of {survey.strata}; {text}"
    if survey.fpc:
        return f"{text}; with finite population corrections"
    return f"{text}; taken as drawn with replacement"


def design_facts(design: SurveyDesign) -> Iterator[tuple[Fact, ...]]:
    yield (("Design", design_text(design)),)
    facts: list[Fact] = [("Design df", f"{design.df:,}")]
    if design.survey.weights is not None:
        total = design.population
        size = f"{total:,.0f}" if total >= 100 else f"{total:.3g}"
        facts.insert(
            0, ("Population", f"{size} (the rows' sum of {design.survey.weights})")
        )
    yield tuple(facts)
    if len(design.rows) < (sampled := np.count_nonzero(design.weights)):
        text = f"{len(design.rows):,} of {sampled:,} rows"
        if design.survey.stages:
            first = design.stages[0]
            touched = len(first.touched(design.rows)[0])
            text += f", in {touched:,} of {counted(len(first.strata), 'unit')}"
        yield (("Domain", f"{text}; the design keeps the others"),)


def design_notes(design: SurveyDesign) -> Iterator[Note]:
    stages = () if design.replicates else design.stages
    if count := sum(len(each.lonely(each.touched(design.rows)[1])) for each in stages):
        yield f"A stratum with one unit {_LONELY[design.survey.lonely]}; this applies to {count:,}."


def study_facts(analysis: Analysis) -> Iterator[tuple[Fact, ...]]:
    frame = analysis.frame
    if analysis.survey:
        yield from design_facts(analysis.survey.take(slice(len(frame.one_table.rows))))
    if analysis.tables:
        names = listed(_differing(analysis), most=12)
        of = f", of {names}" if names else "; the model's columns are the same in all"
        yield (("Imputations", f"{frame.n_tables}{of}"),)


def _differing(analysis: Analysis) -> Iterator[str]:
    """The model's columns in which the completed tables disagree."""
    frame = analysis.frame
    codes = {name: column.factorize()[0] for name, column in frame.columns.items()}
    for name, own in {analysis.formula.response.label: frame.ranks, **codes}.items():
        if np.ptp(own.reshape(frame.n_tables, -1), axis=0).any():
            yield name


def study_notes(analysis: Analysis) -> Iterator[Note]:
    frame, formula, filled = analysis.frame, analysis.formula, analysis.imputed_columns
    if analysis.survey:
        yield from design_notes(analysis.survey)
    if filled and not analysis.tables:
        fact = f"The imputed values of {listed(filled)} count as observed, so errors are too low."
        yield Advice(f"{fact} Fit every completed table, and use ordstat.pool().", fact)
    elif filled:
        terms = (
            term for part in formula.parts.values() for term in part if len(term) > 1
        )
        if crossed := {
            name for term in terms for node in term for name in node.columns
        }:
            yield Advice(
                f"The imputation knew nothing of the interactions of {listed(sorted(crossed))}, "
                "which weakens them. Impute within the levels of a factor to keep its interactions."
            )
        if formula.random or analysis.units is not None:
            yield "The imputation took the rows as independent."
    share = frame.n_dropped / (frame.n_dropped + frame.frequency.sum())
    if share >= _MANY_DROPPED and not (filled or analysis.tables):
        yield Advice(
            f"Missing values cost {share:.0%} of the rows. To keep those rows, fill the values "
            "in with ordstat.impute() and pool the fits."
        )
