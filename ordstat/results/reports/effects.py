"""Tables of average probabilities and marginal effects."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from ordstat.effects.margins import value_text
from ordstat.effects.scenarios import column_for, df_column
from ordstat.results.reports.model import df_cell, interval_heading
from ordstat.tables.cells import Cell, Number, Span
from ordstat.tables.table import Table


def scenario_text(
    row: Any, keys: Sequence[str], label: Callable[[object], str] = str
) -> str:
    return ", ".join(
        f"{label(key)} = {label(value_text(row[column_for(key)]))}" for key in keys
    )


def _gaps(frame: pd.DataFrame) -> Iterator[str]:
    if frame["estimate"].hasnans:
        yield (
            "An estimate is n/a if it needs a combination of values that no row has, or a "
            "value that some rows lack."
        )


def _cells(row: Any, unit: float, df: str | None) -> tuple[Cell, ...]:
    cells: list[Cell] = [
        Number(row[name], error=unit) for name in ("estimate", "std_error")
    ]
    if "p_value" in row:
        cells.append(Number(row["statistic"], fewer=1))
        cells += [df_cell(row[df])] if df else []
        cells.append(Number(row["p_value"], "p"))
    return *cells, Span.of(row["conf_low"], row["conf_high"], unit)


def effect_table(
    frame: pd.DataFrame,
    keys: Sequence[str],
    title: str,
    alpha: float,
    notes: Sequence[str],
    rank: str = "Rank",
) -> Table:
    """A block of ranks for each effect and scenario."""
    has_errors, is_tested = frame["std_error"].notna().any(), "p_value" in frame
    df = df_column(keys) if df_column(keys) in frame else None
    tests = (("t", "df", "p") if df else ("z", "p")) if is_tested else ()
    header = ("Estimate", "Std. error", *tests, interval_heading(alpha))
    # Where intervals are withheld, so are tests.
    width = len(header) if frame["conf_low"].notna().any() else 1 + has_errors
    n_ranks = frame["group"].nunique()

    def rows() -> Iterator[tuple[Cell, ...]]:
        for first in range(0, len(frame), n_ranks):
            block = frame[first : first + n_ranks]
            top = block.to_dict("records")[0]
            effect = f"{top['term']}: {top['contrast']}" if is_tested else ""
            if heading := "; ".join(filter(None, (effect, scenario_text(top, keys)))):
                yield (heading,)
            # The ranks of a block share their decimals.
            errors = block["std_error"][block["std_error"] > 0]
            unit = (
                max(errors.min(), errors.max() / 1000)
                if len(errors)
                else block["estimate"].abs().max() / 10
            )
            for row in block.to_dict("records"):
                yield (str(row["group"]), *_cells(row, unit, df)[:width])

    return Table(
        (rank, *header[:width]),
        tuple(rows()),
        title=title,
        notes=tuple(filter(None, [*notes, *_gaps(frame)])),
        data=frame,
    )
