"""The three layouts of a table of models: stacked, inline and by rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from ordstat.models.parameters import CONSTANTS
from ordstat.report.coefficients import PART_HEADINGS
from ordstat.report.estimates import (
    JOURNAL_DIGITS,
    Column,
    cells_of,
    inline_column,
    p_cell,
    p_column,
    stacked_columns,
)
from ordstat.report.journal.options import TableOptions
from ordstat.report.journal.selection import (
    Record,
    by_term,
    on_printed_scale,
    printed_label,
    stars_of,
)
from ordstat.report.journal.statistics import Cells
from ordstat.report.random_effects import component_numbers
from ordstat.tables.cells import Cell, Compound, Number, PValue
from ordstat.tables.table import Table

_Term = list[dict[str, Record]]


def stacked(
    options: TableOptions,
    lines: Sequence[Record],
    fit: list[Cells],
    scores: list[Cells],
) -> Table:
    """Give each model a column, with each interval under its estimate."""
    sections = {
        heading: by_term(
            [line for line in lines if line["part"] == part],
            is_sorted=bool(options.keep),
        )
        for part, heading in PART_HEADINGS.items()
    }
    sections["Random effects"] = _components(lines)
    columns = stacked_columns(options.shows_errors)
    rows: list[Cells] = []
    for heading, terms in sections.items():
        if terms and heading:
            rows.append((heading,))
        for by_model in chain(*terms):
            pairs = (
                _cells(options, by_model.get(name), columns) for name in options.models
            )
            above, below = zip(*pairs, strict=True)
            rows.append((printed_label(_any_line(by_model)), *above))
            if any(below):
                rows.append(("", *below))
    rules = set()
    for heading, block in (("Fit", fit), ("Predictions", scores)):
        if block:
            rules.add(len(rows))
            rows += [(heading,), *block]
    kind = "Marginal effect" if options.outcome else options.ratio or "Coefficient"
    header = f"{kind}s", *options.models
    return Table(header, tuple(rows), rules=frozenset(rules - {0}))


def inline(options: TableOptions, lines: Sequence[Record], foot: list[Cells]) -> Table:
    """Give each model a pair of columns, and each factor's levels a heading."""
    models, columns = list(options.models), _inline_columns(options)
    rows: list[Cells] = []
    indented: set[int] = set()
    for section, terms in _sections(options, lines):
        if section:
            rows.append((section,))
        for term in terms:
            if (first := _any_line(term[0]))["level"]:
                rows.append((first["variable"], *[""] * 2 * len(models)))
                indented.update(range(len(rows), len(rows) + len(term)))
            for by_model in term:
                line = _any_line(by_model)
                pairs = (
                    _cells(options, by_model.get(name), columns) for name in models
                )
                rows.append((line["level"] or line["variable"], *chain(*pairs)))
    rule = len(rows)
    for label, *cells in foot:
        rows.append((label, *chain(*((_unaligned(cell), "") for cell in cells))))
    spanners = "", *(name for name in models for _ in columns)
    return Table(
        ("Characteristic", *(column.heading for _ in models for column in columns)),
        tuple(rows),
        rules=frozenset({rule} - {0, len(rows)}),
        digits=JOURNAL_DIGITS,
        indented=frozenset(indented),
        spanners=() if models == ["(1)"] else spanners,
    )


def by_rows(options: TableOptions, lines: Sequence[Record], foot: list[Cells]) -> Table:
    """Give each model a row, and each effect a pair of columns."""
    effects = [
        (section, by_model)
        for section, terms in _sections(options, lines)
        for by_model in chain(*terms)
        if not all(line["is_reference"] for line in by_model.values())
    ]
    header = ["Outcome", *(str(row[0]) for row in foot)]
    spanners = [""] * len(header)
    rows = {
        model: [row[place] for row in foot]
        for place, model in enumerate(options.models, start=1)
    }
    for section, by_model in effects:
        line = _any_line(by_model)
        columns = _inline_columns(options, line["is_ratio"])
        # A test has only its p-value.
        kept = slice(1 if line.get("is_test") else 0, None)
        name = ": ".join(filter(None, (line["variable"], line["level"])))
        spanners += [f"{name} ({section})" if section else name] * len(columns[kept])
        header += [column.heading for column in columns[kept]]
        for model, cells in rows.items():
            cells += _cells(options, by_model.get(model), columns)[kept]
    return Table(
        tuple(header),
        tuple((model, *cells) for model, cells in rows.items()),
        digits=JOURNAL_DIGITS,
        spanners=tuple(spanners) if effects else (),
    )


def under_headings(tables: Mapping[str, Table]) -> Table:
    """Set several tables of the layout by rows side by side, each under its heading."""
    header, spanners = ["Outcome"], [""]
    cells: dict[Cell, list[Cell]] = {
        row[0]: [] for table in tables.values() for row in table.rows
    }
    for heading, table in tables.items():
        header += table.header[1:]
        over = table.spanners or [""] * len(table.header)
        if len(effects := set(filter(None, over))) == 1:  # it then spans the counts too
            over = [effects.pop()] * len(over)
        spanners += [f"{heading}, {name}" if name else heading for name in over[1:]]
        by_outcome = {row[0]: row[1:] for row in table.rows}
        for outcome, row_cells in cells.items():
            row_cells += by_outcome.get(outcome, [""] * (len(table.header) - 1))
    rows = tuple((outcome, *row) for outcome, row in cells.items())
    return Table(tuple(header), rows, digits=JOURNAL_DIGITS, spanners=tuple(spanners))


def _any_line(by_model: dict[str, Record]) -> Record:
    return next(iter(by_model.values()))


def _unaligned(cell: Cell) -> Cell:
    """Stop a number from lining up on a decimal point, in a column of intervals."""
    return Compound((cell,)) if isinstance(cell, Number) else cell


def _inline_columns(options: TableOptions, is_ratio: bool = True) -> list[Column]:
    name = "Estimate"
    if options.ratio and is_ratio:
        ratios = (fit.parametric.ratio for _, fit in options.parametric())
        names = {ratio.heading for ratio in ratios if ratio}
        name = names.pop() if len(names) == 1 else options.ratio
        name = name.replace("Odds ratio", "OR")
    return [
        inline_column(name, options.alpha, shows_errors=options.shows_errors),
        p_column(),
    ]


def _sections(
    options: TableOptions, lines: Sequence[Record]
) -> Iterator[tuple[str, list[_Term]]]:
    """Yield the terms by section. Those of one rank or threshold repeat their references."""
    for part, heading in PART_HEADINGS.items():
        of_part = [line for line in lines if line["part"] == part]
        for section in dict.fromkeys(
            line["section"] for line in of_part if not line["is_reference"]
        ):
            estimated = {
                (line["model"], line["key"][0])
                for line in of_part
                if line["section"] == section and not line["is_reference"]
            }
            chosen = [
                line
                | {"key": line["key"][:-1] if part not in CONSTANTS else line["key"]}
                for line in of_part
                if (line["model"], line["key"][0]) in estimated
                and (line["is_reference"] or line["section"] == section)
            ]
            yield section or heading, by_term(chosen, is_sorted=bool(options.keep))
    if components := _components(lines):
        yield "Random effects", components


def _components(lines: Sequence[Record]) -> list[_Term]:
    """Return the variance components, with the intraclass correlations last."""
    components = [line for line in lines if line["part"] == "random"]
    components.sort(key=lambda line: line["kind"] == "icc")
    return by_term(components, is_sorted=True)


def _cells(
    options: TableOptions, line: Record | None, columns: Sequence[Column]
) -> list[Cell]:
    """Return one model's pair of cells for a line, which that model may lack."""
    if line is None:
        return ["", ""]
    is_stacked = options.layout == "stacked"
    if line["is_reference"]:
        return ["reference" if is_stacked else "—", ""]
    if line.get("is_test"):
        p = line["p_value"]
        return [Compound((PValue(p),)), ""] if is_stacked else ["", p_cell(p)]
    row = on_printed_scale(line) | {"mark": stars_of(line, options)}
    if line["part"] in CONSTANTS or math.isnan(line["p_value"]):
        row["p_value"] = None
    if is_stacked and line["part"] == "random":
        row = component_numbers(row)
    if is_stacked and line["is_withheld"]:
        row["conf_low"] = None
    return cells_of(row, columns)
