"""The baseline table: each column's distribution, by arm."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import as_frame
from ordstat.data.labels import variable_labels
from ordstat.data.weights import are_whole
from ordstat.errors import listed, option
from ordstat.formula.scope import callers_names
from ordstat.notes import Note
from ordstat.report.estimates import decimals_for
from ordstat.report.labels import Labels
from ordstat.report.surveys import design_text
from ordstat.results.described_rows import described_rows
from ordstat.rows.description import Described, arms_of, choose_columns, described
from ordstat.rows.rows import Weights
from ordstat.surveys.survey import Survey
from ordstat.system.options import checked
from ordstat.tables.cells import UNDEFINED, Cell, Compound, Footnote, Number
from ordstat.tables.table import Table

_WHOLE_FROM = 100  # a spread this large needs no decimals
_HALF_UP = 1e-11  # so that 12.5% prints as 13%
_MEANINGS = {"count": "n (%)", "median": "median (Q1, Q3)", "mean": "mean (SD)"}
_COLUMNS = "variable level group n percent mean sd median q1 q3 missing"


@checked
def describe(
    data: Any,
    *,
    by: str | None = None,
    variables: Any = None,
    statistic: str | Mapping[str, str] = "median",
    overall: bool = True,
    weights: Any = None,
    sampling_weights: Any = None,
    survey: Survey | None = None,
    subset: Any = None,
    labels: Mapping[Any, str] | None = None,
) -> Table:
    """Describe the columns of a table, by arm: a paper's table of baseline characteristics.

    It has no p-values, since any difference between randomised arms is chance.

    Parameters
    ----------
    data : table
        As in `ordstat.fit`.
    by : str, optional
        The column of arms or groups. Rows in which it is missing form a group too.
    variables : str or list of str, optional
        The columns to describe, in this order. By default, all but weights, dates and
        text with over 30 values.
    statistic : {"median", "mean"} or dict
        How to describe numbers: by the median and quartiles, or by the mean and standard
        deviation. Factors, and numbers with fewer than 10 values, are counted. A dict
        chooses "median", "mean" or "count" for single columns.
    overall : bool
        Whether to add a column for all the groups together.
    weights, sampling_weights : str or array, optional
        Frequencies, and survey weights. The latter change everything but the counts.
    survey : Survey, optional
        A survey's design. It gives the weights, and a standard error for each percentage
        and mean. Each group is a domain.
    subset : str or array, optional
        The rows to use, as in `ordstat.fit`.
    labels : dict, optional
        Your own words for columns and levels, over those that the data's file had.

    Returns
    -------
    Table
        Its ``to_frame()`` has a row for each ``variable``, ``level`` and ``group``, with
        ``n``, ``missing``, and either ``percent`` or ``mean``, ``sd``, ``median``, ``q1``
        and ``q3``. With a survey it also has ``std_error``.

    Examples
    --------
    >>> import ordstat
    >>> housing = ordstat.datasets.load("housing")
    >>> print(ordstat.describe(housing, by="Cont", variables="Infl", weights="Freq"))
    Characteristics by Cont
    <BLANKLINE>
                           Low        High     Overall
    Characteristic     N = 713     N = 968   N = 1,681
    Infl
      Low            234 (33%)   393 (41%)   627 (37%)
      Medium         279 (39%)   380 (39%)   659 (39%)
      High           200 (28%)   195 (20%)   395 (23%)
    Categories show n (%).
    """
    table = as_frame(data)
    words = Labels.of(labels, [], [table], variable_labels(table))
    table, weighting, taken = described_rows(
        table, weights, sampling_weights, survey, subset, callers_names()
    )
    arms = arms_of(table, by)
    names = {level: words.group(str(by), level) for level in arms if level is not None}
    unknown = "Missing" if "Unknown" in (*names, *names.values()) else "Unknown"
    headings = [names.get(level, unknown) for level in arms]
    groups = [unknown if level is None else level for level in arms]
    masks = list(arms.values())
    if overall or by is None:
        masks.append(np.ones(len(table), dtype=bool))
        headings, groups = [*headings, "Overall"], [*groups, "Overall"]
    chosen, left_out = choose_columns(table, variables, statistic, [str(by), *taken])
    descriptions = [
        described(column, kind, masks, weighting) for column, kind in chosen
    ]
    lines = [line for each in descriptions for line in _lines(each, words)]
    sizes = (round(weighting.frequency[mask].sum(), 2) for mask in masks)
    return Table(
        ("Characteristic", *(f"N = {size:,.12g}" for size in sizes)),
        tuple(row for _, row in lines),
        title="Characteristics" + ("" if by is None else f" by {words.variable(by)}"),
        notes=tuple(_notes(descriptions, left_out, weighting)),
        digits=1,
        data=_tidy(descriptions, groups, survey is not None),
        indented=frozenset(
            place for place, (is_under, _) in enumerate(lines) if is_under
        ),
        spanners=() if by is None else ("", *headings),
    )


def _lines(
    column: Described, labels: Labels
) -> Iterator[tuple[bool, tuple[Cell, ...]]]:
    """Yield whether each row stands under the column's name, and its cells."""
    name = labels.variable(column.name)
    if column.kind == "count":
        yield False, (name, *[""] * len(column.missing))
        for level, by_group in column.numbers.items():
            yield True, (labels.level(column.name, level), *map(_count_cell, by_group))
    else:
        by_group = column.numbers[None]
        spreads = [
            numbers["sd"] if column.kind == "mean" else numbers["q3"] - numbers["q1"]
            for numbers in by_group
        ]
        unit = min((spread for spread in spreads if spread > 0), default=math.nan)
        quartiles = [
            numbers[name]
            for numbers in by_group
            for name in ("q1", "median", "q3")
            if numbers["n"]
        ]
        is_whole = unit >= _WHOLE_FROM or (
            column.kind == "median" and are_whole(np.array(quartiles))
        )
        meaning = _MEANINGS[column.kind]
        if column.kind == "mean" and "std_error" in by_group[0]:
            meaning = "mean (SD; SE)"
        cells = (
            _number_cell(numbers, column.kind, unit, is_whole) for numbers in by_group
        )
        yield False, (f"{name}, {meaning}", *cells)
    if any(column.missing):
        counts = (Compound((Number(count, "count"),)) for count in column.missing)
        yield True, ("Missing", *counts)


def _count_cell(numbers: Mapping[str, float]) -> Cell:
    count, percent = Number(numbers["n"], "count"), numbers["percent"]
    if math.isnan(percent):
        return Compound((count,))
    # Only none prints as 0%, and only all as 100%.
    margin = round(min(percent, 100 - percent), 9)
    share = Number(percent + _HALF_UP, fewer=1, least=decimals_for(margin))
    return Compound((count, " (", share, "%", *_error_parts(numbers), ")"))


def _error_parts(numbers: Mapping[str, float]) -> list[str | Number]:
    if "std_error" not in numbers:
        return []
    error = numbers["std_error"]
    return ["; ", Number(error, least=decimals_for(error) if error > 0 else 0)]


def _number_cell(
    numbers: Mapping[str, float], kind: str, unit: float, is_whole: bool
) -> Cell:
    if not numbers["n"]:
        return Compound((UNDEFINED,))
    # A spread under 1 gets the decimals that show two of its digits.
    centre, sd, low, high = (
        Number(
            numbers[name],
            fewer=is_whole,
            least=0 if is_whole else decimals_for(unit, 2),
        )
        for name in (kind, "sd", "q1", "q3")
    )
    spread: list[str | Number] = (
        [sd, *_error_parts(numbers)] if kind == "mean" else [low, ", ", high]
    )
    return Compound((centre, " (", *spread, ")"))


def _notes(
    descriptions: Sequence[Described], left_out: Mapping[str, str], weighting: Weights
) -> Iterator[Footnote]:
    kinds = {each.kind for each in descriptions}
    if "count" in kinds:
        has_gaps = any(
            any(each.missing) for each in descriptions if each.kind == "count"
        )
        gaps = " Percentages leave out missing values." if has_gaps else ""
        yield f"Categories show n ({'%; SE' if weighting.survey else '%'}).{gaps}"
    if "median" in kinds:
        yield "Q1 and Q3 are the lower and upper quartiles."
    if "mean" in kinds:
        yield "SD is the standard deviation."
    if weighting.sampling is not None:
        yield "Counts are unweighted. Everything else has the sampling weights."
    if design := weighting.survey:
        yield (
            "SE is the standard error of the percentage or mean, under the survey's design: "
            f"{design_text(design)}."
        )
        yield from filter(None, [design.lonely_note()])
    if left_out:
        reasons = listed(f"{name} ({reason})" for name, reason in left_out.items())
        yield Note(
            "columns_left_out",
            f"Left out: {reasons}.",
            "Choose the columns with " + option("variables") + ".",
            for_readers="",
        )


def _tidy(
    descriptions: Sequence[Described], groups: Sequence[Any], has_errors: bool
) -> pd.DataFrame:
    rows = (
        {
            "variable": each.name,
            "level": level,
            "group": group,
            "missing": missing,
            **numbers,
        }
        for each in descriptions
        for level, by_group in each.numbers.items()
        for group, missing, numbers in zip(groups, each.missing, by_group, strict=True)
    )
    columns = _COLUMNS.split()
    if has_errors:
        columns.append("std_error")
    frame = pd.DataFrame(rows, columns=columns, dtype=object)
    return frame.astype(dict.fromkeys(columns[3:], float))
