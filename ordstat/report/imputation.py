"""The table of what is missing, and what other results say of imputed values."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.misrepresented import call_with_impute
from ordstat.analysis.reimputing import can_be_freed, has_imputed
from ordstat.errors import counted, listed, option
from ordstat.formula.interval import is_interval
from ordstat.formula.terms import Formula
from ordstat.imputation.columns import ChainColumn, left_out_note
from ordstat.imputation.draws import DONORS
from ordstat.imputation.round import group_levels
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.notes import Note
from ordstat.report.facts import Fact
from ordstat.report.labels import Labels
from ordstat.rows.incomplete import IncompleteFrame
from ordstat.tables.cells import Footnote, Number
from ordstat.tables.table import Table

_MANY_DROPPED = 0.05
_METHODS = {
    "number": "Predictive mean matching",
    "ordered": "Proportional odds",
    "unordered": "Multinomial logit",
}


def plain_method(column: ChainColumn) -> str:
    if not column.is_missing.any():
        return ""
    if not column.is_filled:
        return "Not filled"
    return "Logistic regression" if len(column.levels) == 2 else _METHODS[column.kind]


def compatible_method(column: ChainColumn, formula: Formula) -> str:
    if column.is_missing.any() and column.name in formula.response.columns:
        return "The model"
    if column.is_missing.any() and column.name in formula.predictor_columns:
        return "Its own regression and the model"
    return plain_method(column)


def missing_table(
    table: pd.DataFrame,
    columns: Sequence[ChainColumn],
    left_out: Mapping[str, str],
    sizes: tuple[int, int],
    formula: Formula | None,
    labels: Labels,
) -> Table:
    """Tabulate the gaps. `sizes` are the numbers of tables and of iterations.

    With a `formula`, the imputation was compatible with its model.
    """
    n_rows = len(columns[0].values) if columns else len(table)
    method_of = partial(compatible_method, formula=formula) if formula else plain_method
    counts = np.array([each.is_missing.sum() for each in columns], dtype=int)
    frame = pd.DataFrame(
        {
            "variable": [each.name for each in columns],
            "observed": n_rows - counts,
            "missing": counts,
            "percent": 100 * counts / n_rows,
            "method": [method_of(each) for each in columns],
        }
    )
    rows = tuple(
        (
            labels.variable(name),
            Number(known, "count"),
            Number(lost, "count"),
            Number(percent),
            method,
        )
        for name, known, lost, percent, method in frame.itertuples(index=False)
    )
    complete = n_rows - int(
        np.sum(np.any([each.is_missing for each in columns], axis=0))
    )
    notes: list[Footnote] = [
        f"Of {counted(n_rows, 'row')}, {complete:,} ({complete / n_rows:.0%}) are complete.",
        f"Imputed {counted(sizes[0], 'time')} by chained equations, with "
        f"{counted(sizes[1], 'iteration')}.",
    ]
    if formula:
        notes.append(
            f"The model is {formula.label}. A predictor is drawn from its own regression on the "
            "others, times that model's likelihood (Bartlett et al., 2015)."
        )
    if _METHODS["number"] in set(frame["method"]):
        notes.append(f"Matching draws from the {DONORS} nearest observed values.")
    if idle := [
        labels.variable(each.name) for each in columns if not each.is_predictor
    ]:
        notes.append(f"All but {listed(idle, most=30)} served as predictors.")
    if left_out:
        notes.append(left_out_note(left_out, table))
    return Table(
        ("Variable", "Observed", "Missing", "Missing, %", "Method"),
        rows,
        title="Missing values",
        notes=tuple(notes),
        digits=1,
        data=frame,
    )


def imputation_facts(analysis: Analysis) -> Iterator[tuple[Fact, ...]]:
    frame, impute = analysis.frame, analysis.specification.impute
    if analysis.is_pooled:
        names = listed(_differing(analysis), most=12)
        of = f", of {names}" if names else "; the model's columns are the same in all"
        yield (("Imputations", f"{frame.n_tables}{of}"),)
    elif impute:
        yield (("Imputations", "none, as no value of the model is missing"),)


def _differing(analysis: Analysis) -> Iterator[str]:
    """Yield the model's columns in which the completed tables disagree."""
    frame = analysis.frame
    codes = {name: column.factorize()[0] for name, column in frame.columns.items()}
    for name, values in {analysis.formula.response.label: frame.ranks, **codes}.items():
        if np.ptp(values.reshape(frame.n_tables, -1), axis=0).any():
            yield name


def missing_value_notes(analysis: Analysis) -> Iterator[Footnote]:
    frame, filled = analysis.frame, analysis.imputed_columns
    share = frame.n_dropped / (frame.n_dropped + frame.frequency.sum())
    if analysis.specification.impute:
        yield from _method_note(analysis) if analysis.is_pooled else ()
    elif filled and not analysis.is_pooled:
        yield Note(
            "one_completed_table",
            f"This is one completed table, with imputed values in {listed(filled)}.",
            "For tests, use ordstat.pool() on the fits to every table, or fit the data as they "
            f"were before:\n    {call_with_impute(analysis)}",
            for_readers="",
        )
    elif share >= _MANY_DROPPED and not (filled or analysis.is_pooled):
        fact = f"Missing values cost {share:.0%} of the rows."
        yield Note("rows_lost", fact, _remedy_for_lost_rows(analysis), for_readers="")


def _remedy_for_lost_rows(analysis: Analysis) -> str:
    specification = analysis.specification
    if is_interval(analysis.formula.response) or specification.transitions:
        return "Check whether those rows differ from the others."
    remedy = 'A model such as "logit" keeps them with '
    if isinstance(analysis.plan.first.model, LikelihoodModel):
        remedy = "To keep those rows, pass "
    remedy += option("impute", 20)
    if specification.weights is not None:
        remedy += " in place of " + option("weights")
        remedy += ", after repeating each row by its weight"
    return remedy + "."


def _method_note(analysis: Analysis) -> Iterator[str]:
    """Say what a paper's section on methods must."""
    frame, impute = analysis.as_observed.frame, analysis.specification.impute
    assert isinstance(frame, IncompleteFrame)
    assert impute
    rows = frame.everyone
    gaps = [
        rows.ranks < 0,
        *(rows.gaps[name] for name in rows.incomplete if name in rows.gaps),
    ]
    count = int(np.any(gaps, axis=0).sum())
    how = f", for each level of {impute.by} apart" if impute.by else ""
    how += " but for the groups that they share" if rows.shares_groups else ""
    if rows.auxiliaries:
        how += f", with the help of {listed(rows.auxiliaries, most=12)}"
    yield (
        f"The gaps in {counted(count, 'row')} ({count / len(rows):.0%}) were imputed by chained "
        f"equations that are compatible with this model{how}."
    )
    levels = group_levels(rows, list(rows.groupings(analysis.formula).values()))
    if of_groups := listed(name for name, *_ in levels):
        yield f"The values of {of_groups} belong to whole groups, and were imputed once for each."
    if any(impute.shifts):
        by_arm = impute.delta if isinstance(impute.delta, Mapping) else {}
        shifts = listed(f"{shift:g} for {arm}" for arm, shift in by_arm.items())
        yield (
            "The missing outcomes were shifted on the latent scale, by "
            f"{shifts or format(impute.delta, 'g')}."
        )


def check_notes(fit: FittedAnalysis, *, is_freed: bool = True) -> Iterator[Footnote]:
    """Say if imputed values make a check of the model's shape miss a departure.

    `is_freed` says that a fit with ``impute=`` is imputed again for this check, if it can be.
    """
    if not fit.has_rows_in_memory:
        return
    fact = "The imputed values follow the model's shape, so a check of that shape has less power."
    analysis = fit.analysis
    if has_imputed(fit) and not (is_freed and can_be_freed(fit)):
        yield Note(
            "imputed_shape",
            fact,
            "Check the complete rows too, with a fit that does not impute.",
        )
    elif set(analysis.formula.response.columns) & set(analysis.imputed_columns):
        yield Note(
            "imputed_shape", fact, "Fit the data as they were before with impute=20."
        )


def subgroups_note(analysis: Analysis) -> Iterator[Footnote]:
    if analysis.is_pooled:
        yield "Counts are averaged over the imputations."
        if analysis.specification.impute:
            yield "The missing values were imputed again with each interaction."
