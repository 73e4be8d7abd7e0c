"""One analysis of several completed tables, which may differ only in their imputed values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.later_columns import origins
from ordstat.data.frames import column_of
from ordstat.data.imputed import imputed_in
from ordstat.data.ranks.scales import non_answers
from ordstat.errors import DataError, DataWarning, OptionError, listed, shown, warn
from ordstat.notes import Note
from ordstat.rows.completed import completed_frame
from ordstat.system.fingerprint import fingerprint


def check_alike(analyses: Sequence[Analysis], noun: str) -> None:
    """Refuse by the first thing that differs. `noun` is what the user gave."""
    first, *others = analyses
    if not others:
        raise OptionError(
            f"Pooling needs two or more {noun}s, since it measures how much they differ. "
            "Impute with m=20, say."
        )
    for number, other in enumerate(others, start=2):
        if difference := next(_differences(first, other), None):
            what, remedy = difference
            raise DataError(
                f"{noun.capitalize()}s 1 and {number} cannot be pooled, because they differ in "
                f"{what}. {remedy}"
            )


def _differences(a: Analysis, b: Analysis) -> Iterator[tuple[str, str]]:
    same_call = "Make every fit with the same call."
    ours, theirs = (_options(each) for each in (a, b))
    for what, value in ours.items():
        if value != theirs[what]:
            yield f"their {what} ({value}, against {theirs[what]})", same_call
    if fingerprint(a.variables) != fingerprint(b.variables):
        names = listed(dict.fromkeys(name for each in a.variables for name in each))
        yield f"a value that the formula names ({names})", same_call
    frame, other = a.frame, b.frame
    if not np.array_equal(frame.table_rows, other.table_rows) or len(
        a.specification.table
    ) != len(b.specification.table):
        sizes = f"{len(frame.rows):,} and {len(other.rows):,}"
        yield f"the rows that they use ({sizes})", _why_rows_differ(a, b)
    # Tables that were cut from one long file have other labels, and are taken in order.
    if not frame.index.equals(other.index) and frame.index.isin(other.index).all():
        yield "the order of their rows", "Sort each table by its index."
    has_ids = _MICE_ID in frame.data and _MICE_ID in other.data
    if has_ids and not _are_same_values(frame.data[_MICE_ID], other.data[_MICE_ID]):
        yield "the order of their rows", f"Sort each table by {_MICE_ID}."
    unimputed = "Take those from columns that were not imputed. The rows must be in the same order."
    if not np.array_equal(frame.weighting.total, other.weighting.total):
        yield "their weights", unimputed
    if not np.array_equal(a.cluster_codes(), b.cluster_codes()):  # type: ignore[arg-type]
        yield "their clusters", unimputed
    design = a.survey.columns if a.survey else []
    for name in (*design, *a.formula.group_columns):
        if name in frame.data and not _are_same_values(
            frame.data[name], other.data[name]
        ):
            yield f"{name}, which is part of the design", unimputed
    if (lone := np.setxor1d(frame.ranks, other.ranks)).size:
        yield (
            f"whether any row has the rank {shown(frame.levels.labels[lone[0]])}",
            "Merge it with a neighbour.",
        )
    for name, column in frame.columns.items():
        if column.dtype != other.columns[name].dtype or _order(column) != _order(
            other.columns[name]
        ):
            yield (
                f"the type or the levels of {name}",
                "Give it the same in every table.",
            )


def _why_rows_differ(a: Analysis, b: Analysis) -> str:
    frames, response = (a.frame, b.frame), a.formula.response
    if len(a.specification.table) != len(b.specification.table):
        return "Keep the same rows in each. A subset cannot depend on imputed values."
    if any(_MICE_TABLE in f.data and f.data[_MICE_TABLE].eq(0).all() for f in frames):
        return f"Leave out the table whose {_MICE_TABLE} is 0, which is not completed."
    ours, theirs = (each.subset for each in frames)
    if ours and theirs and not np.array_equal(ours.is_inside, theirs.is_inside):
        used = listed(ours.condition.response.columns if ours.condition else ())
        return (
            f"The subset depends on imputed values{used and f' of {used}'}. Choose it by columns "
            "that were not imputed."
        )
    if response.kind == "column":
        answers = (column_of(each.data, response.value).dropna() for each in frames)
        values = dict.fromkeys(value for column in answers for value in column.unique())
        if strays := non_answers([v for v in values if isinstance(v, str)]):
            return (
                f"{response.label} was imputed with {listed(map(shown, strays))} as an answer, "
                "which the fit leaves out. Make it missing before you impute, as with "
                f"read(..., missing={shown(strays[0])})."
            )
    return "Keep the same rows in each, and fill the same gaps."


def _are_same_values(one: "pd.Series[Any]", other: "pd.Series[Any]") -> bool:
    """Compare by order, since tables that were cut from one long file have other labels."""
    return one.reset_index(drop=True).equals(other.reset_index(drop=True))


def _order(column: "pd.Series[Any]") -> list[object]:
    return list(getattr(column.dtype, "categories", ()))


def _options(analysis: Analysis) -> dict[str, str]:
    """Return the options that pooled fits must share, as a message shows them."""
    first, specification = analysis.plan.first, analysis.specification
    robust = specification.robust
    return {
        "formula": first.formula.written_out,
        **{
            f"{part} effects": str(getattr(specification, part))
            for part in ("nominal", "scale")
        },
        "model": first.model.title,
        "model's options": repr(first.model),
        "ranks": " < ".join(analysis.frame.levels.names),
        "rule": repr(first.rule),
        "survey design": repr(specification.survey),
        "errors": f"{robust.method} with {robust.tests} tests" if robust else "plain",
    }


_LEAST_AGREEMENT = 0.5
_MICE_TABLE, _MICE_ID = ".imp", ".id"  # the columns of mice's long format
_CUT_LONG = '[table for number, table in data.groupby(".imp") if number > 0]'


def stacked(analyses: Sequence[Analysis]) -> Analysis:
    """Join the analyses of single completed tables into one."""
    check_alike(analyses, "table")
    first, doubts = analyses[0], tuple(_doubts(analyses))
    for doubt in doubts:
        warn(doubt)
    tables = [each.specification.data for each in analyses]
    places = np.tile(np.arange(len(first.frame.rows)), len(tables))
    pooled = replace(
        first,
        specification=replace(first.specification, data=tables),
        frame=completed_frame([each.frame for each in analyses], doubts),
        survey=first.survey and first.survey.take(places),
    )
    pooled.require("pooled")
    return pooled


def _doubts(analyses: Sequence[Analysis]) -> Iterator[DataWarning]:
    formula, frames = analyses[0].formula, [each.frame for each in analyses]
    mark = imputed_in(frames[0].data)
    agreement = {
        name: _agreement([column_of(each.data, name) for each in frames])
        for name in dict.fromkeys(
            [*formula.response.columns, *formula.predictor_columns]
        )
    }
    if mark["filled"] and all(
        each.data.set_axis(frames[0].data.index).equals(frames[0].data)
        for each in frames[1:]
    ):
        yield DataWarning(
            Note(
                "tables_alike",
                "The completed tables are all alike, so the errors do not allow for the "
                "imputation.",
                "Check that each fit was given a table of its own.",
            )
        )
    elif np.mean(list(agreement.values())) < _LEAST_AGREEMENT:
        yield DataWarning(
            Note(
                "tables_disagree",
                "The tables disagree in most of the model's values, so they do not seem to "
                "complete the same rows.",
                "Check that they hold the same cases, in the same order.",
            )
        )
    filled = [name for name in agreement if name in mark["filled"]]
    # A later column that varies between the tables was made from imputed values.
    steady = [name for name, share in agreement.items() if share == 1 and filled]
    later = [
        name
        for name, origin in origins(frames[0].data, steady).items()
        if origin in ("likely", "untold")
    ]
    if later:
        yield DataWarning(
            Note(
                "imputed_without_predictor",
                f"The tables got {listed(later)} after {listed(filled)} had been imputed, and "
                "do not show where from. A column that the imputation did not know biases the "
                "estimates, mostly towards zero.",
                "Fit the data as they were before with impute=20. Ignore this if you "
                f"computed or reshaped {listed(later)} from columns that it did use, or imputed "
                "each of its levels apart.",
            )
        )


def _agreement(columns: Sequence["pd.Series[Any]"]) -> float:
    """Return the share of the later tables' values that are those of the first."""
    codes = pd.factorize(pd.concat(columns))[0].reshape(len(columns), -1)
    return float((codes[1:] == codes[0]).mean())


def check_not_long(analysis: Analysis) -> None:
    """Refuse to take the copies of a row in mice's long format for independent rows."""
    frame, asked = analysis.frame, analysis.specification
    if not (_MICE_TABLE in frame.data and _MICE_ID in frame.data):
        return
    # Weights or clusters of rows may be the user's own way to allow for the copies.
    has_weights = asked.weights is not None or asked.sampling_weights is not None
    if has_weights or _MICE_ID in (
        *asked.unit_columns,
        *analysis.formula.group_columns,
    ):
        return
    if (count := frame.data[_MICE_TABLE].iloc[frame.rows].nunique()) > 1:
        raise DataError(
            f"The data stack {count} imputed copies of each row, numbered by {_MICE_TABLE}. As "
            "one table they would give errors that are far too small. To pool them, pass "
            f"in Python as the data\n    {_CUT_LONG}"
        )
