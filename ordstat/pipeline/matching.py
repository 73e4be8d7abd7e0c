"""Refusing to pool analyses that differ in more than their imputed values."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import column_of
from ordstat.errors import DataError, OptionError, listed, shown
from ordstat.pipeline.analysis import Analysis
from ordstat.resampling.fingerprint import fingerprint
from ordstat.scales import non_answers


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
    for what, own in ours.items():
        if own != theirs[what]:
            yield f"their {what} ({own}, against {theirs[what]})", same_call
    if fingerprint(a.captured) != fingerprint(b.captured):
        yield f"a value that the formula names ({listed(a.captured)})", same_call
    frame, other = a.frame, b.frame
    if not np.array_equal(frame.table_rows, other.table_rows) or len(
        a.arguments["data"]
    ) != len(b.arguments["data"]):
        sizes = f"{len(frame.rows):,} and {len(other.rows):,}"
        yield f"the rows that they use ({sizes})", _why_rows_differ(a, b)
    # Tables that were cut from one long file have other labels, and are taken in order.
    if not frame.index.equals(other.index) and frame.index.isin(other.index).all():
        yield "the order of their rows", "Sort each table by its index."
    unimputed = "Take those from columns that were not imputed."
    if not np.array_equal(frame.weighting.total, other.weighting.total):
        yield "their weights", unimputed
    if not np.array_equal(a.cluster_codes(), b.cluster_codes()):  # type: ignore[arg-type]
        yield "their clusters", unimputed
    design = a.survey.columns if a.survey else []
    for name in (*design, *a.formula.group_columns):
        if name in frame.data and not frame.data[name].equals(other.data[name]):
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
    if len(a.arguments["data"]) != len(b.arguments["data"]):
        return "Keep the same rows in each. A subset cannot depend on imputed values."
    ours, theirs = (each.subset for each in frames)
    if ours and theirs and not np.array_equal(ours.is_inside, theirs.is_inside):
        used = listed(ours.condition.response.columns if ours.condition else ())
        return (
            f"The subset depends on imputed values{used and f' of {used}'}. Choose it by columns "
            "that were not imputed."
        )
    if response.kind == "column":
        answers = (column_of(each.data, response.value).dropna() for each in frames)
        found = dict.fromkeys(value for own in answers for value in own.unique())
        if strays := non_answers([v for v in found if isinstance(v, str)]):
            return (
                f"{response.label} was imputed with {listed(map(shown, strays))} as an answer, "
                "which the fit leaves out. Make it missing before you impute, as with "
                f"read(..., missing={shown(strays[0])})."
            )
    return "Keep the same rows in each, and fill the same gaps."


def _order(column: "pd.Series[Any]") -> list[object]:
    return list(getattr(column.dtype, "categories", ()))


def _options(analysis: Analysis) -> dict[str, str]:
    """As a message shows them."""
    first, robust = analysis.plan.first, analysis.robust
    return {
        "formula": first.formula.written_out,
        **{
            f"{part} effects": str(analysis.arguments[part])
            for part in ("nominal", "scale")
        },
        "model": first.model.title,
        "model's options": repr(first.model),
        "ranks": " < ".join(analysis.frame.levels.names),
        "rule": repr(first.rule),
        "survey design": repr(analysis.arguments["survey"]),
        "errors": f"{robust.method} with {robust.tests} tests" if robust else "plain",
    }
