"""Putting a table of models together."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from ordstat.results.side_by_side import journal
from ordstat.results.side_by_side.lines import (
    Record,
    coefficient_lines,
    component_lines,
    on_printed_scale,
)
from ordstat.results.side_by_side.notes import notes
from ordstat.results.side_by_side.request import Request
from ordstat.results.side_by_side.stacked import stacked
from ordstat.results.side_by_side.statistics import Row, fit_rows, score_rows
from ordstat.tables.cells import Number
from ordstat.tables.table import Table

_COLUMNS = "model part term label estimate std_error p_value conf_low conf_high"


def side_by_side(request: Request, title: str) -> Table:
    lines, methods = coefficient_lines(request)
    lines += component_lines(request)
    fit, scores = list(fit_rows(request)), list(score_rows(request))
    if request.layout == "stacked":
        table = stacked(request, lines, fit, scores)
    else:
        lay_out = journal.inline if request.layout == "inline" else journal.by_rows
        table = lay_out(request, lines, fit + scores)
    return replace(
        table,
        title=title,
        notes=tuple(notes(request, lines, methods)),
        data=_tidy(request, lines, fit + scores),
    )


def _tidy(
    request: Request, lines: Sequence[Record], foot: Sequence[Row]
) -> pd.DataFrame:
    rows = list(map(on_printed_scale, lines))
    rows += [
        {"model": name, "part": "fit", "label": label, "estimate": cell.value}
        for label, *cells in foot
        for name, cell in zip(request.models, cells, strict=True)
        if isinstance(cell, Number)
    ]
    return pd.DataFrame(rows, columns=_COLUMNS.split())
