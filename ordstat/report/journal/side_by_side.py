"""Putting a table of models together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from ordstat.report.journal.forest import plot_models
from ordstat.report.journal.layouts import by_rows, inline, stacked, under_headings
from ordstat.report.journal.margins import check_kept_variables, margin_lines
from ordstat.report.journal.notes import notes
from ordstat.report.journal.options import TableOptions
from ordstat.report.journal.selection import (
    Record,
    check_keep,
    coefficient_lines,
    component_lines,
    on_printed_scale,
)
from ordstat.report.journal.statistics import (
    Cells,
    fit_rows,
    score_rows,
    warn_if_absent,
)
from ordstat.tables.cells import DEFAULT_DIGITS, Number
from ordstat.tables.table import PlottedTable, with_plot

_COLUMNS = "part term label estimate std_error p_value conf_low conf_high"


def side_by_side(options: TableOptions, title: str) -> PlottedTable:
    """Build the table, with a block for each heading if those have several outcomes."""
    tables, lines, methods, records = {}, [], [], []
    for heading, block in options.blocks().items():
        block_lines, used = _lines_and_methods(block)
        fit, scores = list(fit_rows(block)), list(score_rows(block))
        if block.layout == "stacked":
            tables[heading] = stacked(block, block_lines, fit, scores)
        else:
            lay_out = inline if block.layout == "inline" else by_rows
            tables[heading] = lay_out(block, block_lines, fit + scores)
        lines += _under(heading, block_lines)
        methods += [(heading or name, method) for name, method in used]
        records += _under(
            heading,
            [*map(on_printed_scale, block_lines), *_records(block, fit + scores)],
        )
    if options.outcome:
        check_kept_variables(options)
    else:
        check_keep(options, lines)
    warn_if_absent(options)
    keys = ["model", "outcome"] if options.is_by_outcome else ["model"]
    keys += _COLUMNS.split()
    if options.outcome:
        keys += [
            key for key in ("contrast", "group") if any(key in each for each in lines)
        ]
    table = replace(
        under_headings(tables) if options.is_by_outcome else tables[""],
        title=title,
        notes=tuple(notes(options, lines, methods)),
        data=pd.DataFrame(records, columns=keys),
    )
    if options.outcome:  # changes in probability are small
        table = replace(table, digits=DEFAULT_DIGITS)
    return with_plot(table, partial(plot_models, options, lines))


def _lines_and_methods(
    options: TableOptions,
) -> tuple[list[Record], list[tuple[str, str]]]:
    if options.outcome:
        tested = (n for n, fit in options.parametric() if not fit.variance.is_withheld)
        return margin_lines(options), [(name, "Wald") for name in tested]
    lines, methods = coefficient_lines(options)
    return lines + component_lines(options), methods


def _under(heading: str, lines: list[Record]) -> list[Record]:
    if not heading:
        return lines
    return [line | {"model": heading, "outcome": line["model"]} for line in lines]


def _records(options: TableOptions, foot: Sequence[Cells]) -> list[Record]:
    return [
        {"model": name, "part": "fit", "label": label, "estimate": cell.value}
        for label, *cells in foot
        for name, cell in zip(options.models, cells, strict=True)
        if isinstance(cell, Number)
    ]
