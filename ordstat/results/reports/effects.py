"""Tables of average probabilities and marginal effects."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from ordstat.effects.margins import value_text
from ordstat.effects.scenarios import column_for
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
        yield (
            "An estimate is n/a if it needs a combination of values that no row has, or a "
            "value that some rows lack."
        )


def _cells(row: Any, unit: float) -> tuple[Cell, ...]:
    test = (
        (Number(row["statistic"], fewer=1), Number(row["p_value"], "p"))
        if "p_value" in row
        else ()
    )
    estimate, error = (
        Number(row[name], error=unit) for name in ("estimate", "std_error")
    )
    return estimate, error, *test, Span.of(row["conf_low"], row["conf_high"], unit)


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
                yield (str(row["group"]), *_cells(row, unit)[:width])

    return Table(
        (rank, *header[:width]),
        tuple(rows()),
        title=title,
        notes=tuple(filter(None, [*notes, *_gaps(frame)])),
        data=frame,
    )
