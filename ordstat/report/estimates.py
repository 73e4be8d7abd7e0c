"""The one builder of tables of estimates.

A table is some blocks of tidy rows and a list of columns. A row has ``estimate`` and any
of ``std_error``, ``statistic``, ``df``, ``p_value``, ``conf_low`` and ``conf_high``. A
number that is NaN prints as n/a, and one that is absent or None leaves its cell blank.
These keys are optional:

- ``is_ratio``: the numbers are ratios, as `as_ratio` gives them.
- ``precision``: the size that the decimals must show, if it is not the standard error.
- ``mark``: stars to put after the estimate.
- ``is_indented``: the label stands under the one before.

`spread_columns`, `inline_column` and `stacked_columns` give the three usual forms.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ordstat.tables.cells import Cell, Compound, Number, Span
from ordstat.tables.table import PlottedTable, Table, with_plot

JOURNAL_DIGITS = 2
_MOST_SHARED_DECIMALS = 4

TidyRow: TypeAlias = Mapping[Any, Any]


class Column(NamedTuple):
    """A column of a table, which is blank in the rows that lack its `key`."""

    heading: str
    key: str
    make_cell: Callable[[TidyRow], Cell]


class RowBlock(NamedTuple):
    """Tidy rows with their labels, under any heading."""

    labels: Sequence[str]
    rows: pd.DataFrame | Sequence[TidyRow]
    heading: str = ""


def estimate_table(
    labels_heading: str,
    blocks: Iterable[RowBlock],
    columns: Sequence[Column],
    **options: Any,
) -> Table:
    """Lay out the blocks, one under another. The options are those of `Table`."""
    body: list[tuple[Cell, ...]] = []
    indented = set()
    for labels, rows, heading in blocks:
        if heading:
            body.append((heading,))
        records = rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows
        for label, row in zip(labels, records, strict=True):
            if row.get("is_indented"):
                indented.add(len(body))
            body.append((label, *cells_of(row, columns)))
    header = labels_heading, *(column.heading for column in columns)
    return Table(header, tuple(body), indented=frozenset(indented) or None, **options)


def with_forest(
    table: Table,
    blocks: Sequence[RowBlock],
    measure: str,
    interval: str,
    *,
    as_ratios: bool = False,
) -> PlottedTable:
    """Give a table the forest plot of its blocks. With `as_ratios`, those hold logarithms."""
    return with_plot(table, partial(_plot_forest, blocks, measure, interval, as_ratios))


def _plot_forest(
    blocks: Sequence[RowBlock], measure: str, interval: str, as_ratios: bool, ax: Any
) -> Any:
    from ordstat.report.plots.forests import plot_forest

    lines = forest_lines(blocks)
    if lines["conf_low"].notna().any():
        measure += f", {interval}"
    return plot_forest(lines, measure, as_ratios, ax)


def forest_lines(blocks: Sequence[RowBlock]) -> pd.DataFrame:
    """Stack the blocks' rows, with their ``heading`` and ``label``."""
    frames = (
        pd.DataFrame(rows).assign(heading=heading, label=list(labels))
        for labels, rows, heading in blocks
    )
    lines = pd.concat(frames, ignore_index=True).assign(is_reference=False)
    absent = {end: np.nan for end in ("conf_low", "conf_high") if end not in lines}
    return lines.assign(**absent)


def cells_of(row: TidyRow, columns: Sequence[Column]) -> list[Cell]:
    return [
        "" if row.get(column.key) is None else column.make_cell(row)
        for column in columns
    ]


def spread_columns(
    keys: Collection[Any], alpha: float, ratio: str = ""
) -> list[Column]:
    """Return a column for each of the tidy numbers among `keys`.

    With the heading of a `ratio`, the estimates are its logarithms. It then has a column
    too, and the interval is the ratio's.
    """
    columns = [
        Column("Estimate", "estimate", _estimate),
        Column("Std. error", "std_error", _error),
    ]
    if "p_value" in keys:
        columns += [
            number_column("t" if "df" in keys else "z", "statistic", fewer=1),
            Column("df", "df", lambda row: df_cell(row["df"])),
            number_column("p", "p_value", style="p"),
        ]
    interval = interval_heading(alpha)
    if ratio:
        columns += [
            Column(ratio, "conf_low", lambda row: _estimate(as_ratio(row))),
            Column(interval, "conf_low", lambda row: _interval(as_ratio(row))),
        ]
    else:
        columns.append(Column(interval, "conf_low", _interval))
    return [column for column in columns if column.key in keys]


def stacked_columns(shows_errors: bool) -> list[Column]:
    """Return the estimate, and the error or interval that goes under it."""
    below = Column("", "conf_low", _interval)
    if shows_errors:
        below = Column(
            "", "std_error", lambda row: replace(_error(row), style="bracketed")
        )
    return [Column("", "estimate", _estimate), below]


def inline_column(
    name: str, alpha: float, *, shows_errors: bool = False, dash: bool = True
) -> Column:
    """Return a column of cells such as ``5.43 (2.61–11.34)``.

    Only a ratio gets the `dash`, which elsewhere could read as a minus.
    """
    if shows_errors:
        return Column(f"{name} (std. error)", "estimate", _with_error)
    heading = f"{name} ({interval_heading(alpha)})"
    return Column(heading, "estimate", partial(_with_interval, dash=dash))


def p_column(heading: str = "p") -> Column:
    """Return the column of p-values that goes beside an `inline_column`."""
    return Column(heading, "p_value", lambda row: p_cell(row["p_value"]))


def interval_column(alpha: float) -> Column:
    """Return the column of intervals that goes beside a `number_column`."""
    return Column(
        interval_heading(alpha),
        "conf_low",
        lambda row: Span.of(row["conf_low"], row["conf_high"]),
    )


def number_column(heading: str, key: str, **rounding: Any) -> Column:
    """Return a column of plain numbers. The rounding options are those of `Number`."""
    return Column(heading, key, lambda row: Number(row[key], **rounding))


def with_shared_decimals(frame: pd.DataFrame) -> pd.DataFrame:
    """Give all the rows one precision, so that their digits line up."""
    if errors := [error for error in frame.get("std_error", ()) if error > 0]:
        return frame.assign(precision=max(min(errors), max(errors) / 1000))
    return frame.assign(precision=frame["estimate"].abs().max() / 10)


@np.errstate(over="ignore")
def as_ratio(row: TidyRow) -> dict[Any, Any]:
    """Turn a row of logarithms into their ratios, with an error by the delta method."""
    ratios = {key: np.exp(row[key]) for key in ("estimate", "conf_low", "conf_high")}
    error = row["std_error"] * ratios["estimate"]
    return {**row, **ratios, "std_error": error, "is_ratio": True}


def decimals_for(size: float, digits: int = 1) -> int:
    """Return how many decimals show `digits` significant digits of a number this size."""
    return digits - 1 - math.floor(math.log10(size)) if 0 < size < math.inf else 0


def p_cell(value: float) -> Number:
    """Return a p-value that keeps three decimals in a table that has two."""
    return Number(value, "p", least=3)


def interval_heading(alpha: float, noun: str = "CI") -> str:
    return f"{100 * (1 - alpha):.10g}% {noun}"


def df_cell(df: float) -> Number:
    return Number(df, decimals=1 if df < 99.95 and df % 1 else 0)


def _precision(row: TidyRow) -> float:
    if row.get("is_ratio"):
        return float(min(row["std_error"], row["estimate"]))
    return float(row["precision"] if "precision" in row else row["std_error"])


def _estimate(row: TidyRow) -> Number:
    return Number(row["estimate"], error=_precision(row), mark=row.get("mark", ""))


def _error(row: TidyRow) -> Number:
    return Number(row["std_error"], error=row.get("precision", row["std_error"]))


def _interval(row: TidyRow) -> Span:
    low, high, precision = row["conf_low"], row["conf_high"], _precision(row)
    of_low = min(precision, low) if row.get("is_ratio") else precision
    return Span(Number(low, error=of_low), Number(high, error=precision))


def _inline_number(row: TidyRow, key: str) -> Number:
    """Show one digit of the error, two of a small ratio, and one of its lower end."""
    least = decimals_for(row["std_error"])
    if row.get("is_ratio") and key != "std_error":
        shared = max(decimals_for(row["estimate"], 2), decimals_for(row["conf_low"]))
        least = max(least, min(shared, _MOST_SHARED_DECIMALS), decimals_for(row[key]))
    mark = row.get("mark", "") if key == "estimate" else ""
    return Number(row[key], least=least, mark=mark)


def _with_interval(row: TidyRow, dash: bool) -> Compound:
    estimate = _inline_number(row, "estimate")
    if math.isnan(estimate.value + row["conf_low"]):
        return Compound((estimate,))
    low, high = _inline_number(row, "conf_low"), _inline_number(row, "conf_high")
    between = "–" if dash and row.get("is_ratio") else " to "
    return Compound((estimate, " (", low, between, high, ")"))


def _with_error(row: TidyRow) -> Compound:
    estimate, error = _inline_number(row, "estimate"), _inline_number(row, "std_error")
    if math.isnan(error.value):
        return Compound((estimate,))
    return Compound((estimate, " (", error, ")"))
