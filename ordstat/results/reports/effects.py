"""Tables of average probabilities and marginal effects."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from ordstat.inference.margins import value_text
from ordstat.pipeline.scenarios import column_for
from ordstat.results.reports.model import TESTED_HEADER, interval_heading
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
        yield "An estimate is n/a if it needs a combination of values that no row has."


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
    header = (*TESTED_HEADER[: 4 if is_tested else 2], interval_heading(alpha))
    # Without errors, an effect's own size sets its decimals.
    sizes = (
        frame["estimate"].abs().groupby(frame["term"]).max().to_dict()
        if is_tested
        else {}
    )

    def rows() -> Iterator[tuple[Cell, ...]]:
        first = frame["group"].iloc[0]
        for row in frame.to_dict("records"):
            effect = f"{row['term']}: {row['contrast']}" if is_tested else ""
            heading = "; ".join(filter(None, (effect, scenario_text(row, keys))))
            if heading and row["group"] == first:
                yield (heading,)
            error = (
                row["std_error"] if has_errors else sizes.get(row.get("term"), 1) / 10
            )
            test = (
                (Number(row["statistic"], fewer=1), Number(row["p_value"], "p"))
                if is_tested
                else ()
            )
            cells = (
                Number(error, error=error),
                *test,
                Span.of(row["conf_low"], row["conf_high"], error),
            )
            yield (
                str(row["group"]),
                Number(row["estimate"], error=error),
                *(cells if has_errors else ()),
            )

    return Table(
        (rank, *(header if has_errors else header[:1])),
        tuple(rows()),
        title=title,
        notes=tuple(filter(None, [*notes, *_gaps(frame)])),
        data=frame,
    )
