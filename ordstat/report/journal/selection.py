"""The estimates that a table shows: one record for each line of each model."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.parameters import intervals
from ordstat.effects.splines import spline_effects
from ordstat.errors import OptionError, listed, shown, suggestion
from ordstat.models.parameters import CONSTANTS
from ordstat.report.coefficients import labelled_estimates
from ordstat.report.estimates import as_ratio
from ordstat.report.journal.options import TableOptions
from ordstat.report.labels import term_key, term_spellings
from ordstat.report.random_effects import component_label

Record: TypeAlias = dict[Any, Any]
"""A row of `labelled_estimates` or of the variance components, with its ``model``."""
_STARS = {0.001: "***", 0.01: "**", 0.05: "*"}


def coefficient_lines(
    options: TableOptions,
) -> tuple[list[Record], list[tuple[str, str]]]:
    """Return the lines, and each fit's heading with the method of its intervals."""
    lines: list[Record] = []
    methods = []
    for name, fit in options.parametric():
        ends, method = intervals(fit, options.alpha, options.method)
        methods.append((name, method))
        estimates = labelled_estimates(
            fit.fitted,
            fit.variance,
            ends,
            options.labels,
            bool(options.ratio),
            options.better,
            options.alpha,
            None if options.shows_bases else spline_effects(fit),
        )
        shows_constants = options.thresholds and len(options.models[name]) == 1
        for line in _kept(estimates.to_dict("records"), fit, options.keep):
            if shows_constants or line["part"] not in CONSTANTS:
                lines.append(line | {"model": name, "is_withheld": not method})
    check_distinct(lines)
    if options.keep:
        lines.sort(key=lambda line: line["order"])
    return lines, methods


def _spellings(line: Record, fit: FittedAnalysis) -> set[str]:
    terms = (term for part in fit.fitted.formula.parts.values() for term in part)
    spellings = (
        term_spellings(term) for term in terms if term_key(term) == line["key"][0]
    )
    variable = line["variable"].removesuffix(line["compared"])
    return {str(line.get("term")), line["label"], line["variable"], variable}.union(
        *spellings
    )


def _kept(
    lines: list[Record], fit: FittedAnalysis, keep: list[str] | None
) -> list[Record]:
    """Return the lines that ``keep`` names, with their factors' reference levels.

    Thresholds stay, since they have their own option.
    """
    if keep is None:
        return lines
    places: dict[tuple[str, str], int] = {}
    for line in lines:
        spellings = _spellings(line, fit)
        line["asked_as"] = [name for name in keep if name in spellings]
        if line["asked_as"]:
            places.setdefault(
                (line["part"], line["key"][0]), keep.index(line["asked_as"][0])
            )
    kept = []
    for line in lines:
        place = places.get((line["part"], line["key"][0]))
        if line["part"] in CONSTANTS:
            kept.append(line | {"order": len(keep), "asked_as": []})
        elif line["asked_as"] or (line["is_reference"] and place is not None):
            kept.append(line | {"order": place})
    return kept


def check_keep(options: TableOptions, lines: Iterable[Record]) -> None:
    formulas = [fit.fitted.formula for _, fit in options.fits()]
    groups = [g.name for _, fit in options.fits() for g in fit.fitted.recipe.groupings]
    used = {name for line in lines for name in line.get("asked_as", ())}
    for name in options.keep or ():
        if name not in used and name not in groups:
            terms = (
                term_key(t) for f in formulas for part in f.parts.values() for t in part
            )
            known = list(dict.fromkeys([*terms, *groups]))
            raise OptionError(
                f"keep names {shown(name)}, which is no term or coefficient here."
                f"{suggestion(name, known)} The terms are {listed(known, most=20) or 'none'}."
            )


def check_distinct(lines: Iterable[Record]) -> None:
    seen = set()
    for line in lines:
        if (cell := (line["model"], line["part"], line["key"])) in seen:
            raise OptionError(
                f"Several fits under {shown(line['model'])} have {line['key'][0]}, but there "
                "is room for one estimate. Leave it out with keep=, or give each fit a heading."
            )
        seen.add(cell)


def component_lines(options: TableOptions) -> list[Record]:
    """Return the variance components of the groupings in ``keep``.

    Without ``keep`` they are all shown, unless each fit is a row.
    """
    lines = []
    for name, (fit, *others) in options.models.items():
        groups = [grouping.name for grouping in fit.fitted.recipe.groupings]
        if options.keep is not None or options.layout == "rows":
            groups = [group for group in groups if group in (options.keep or ())]
        if others or not groups:
            continue
        for row in fit.components(options.alpha).to_dict("records"):
            if row["group"] in groups:
                label = component_label(row, options.labels.variable)
                row.update(model=name, part="random", p_value=math.nan)
                row.update(key=(label,), label=label, variable=label, level="")
                row.update(is_ratio=False, is_reference=False)
                lines.append(row | {"is_withheld": fit.fitted.model.has_biased_slopes})
    return lines


def by_term(
    lines: Sequence[Record], *, is_sorted: bool
) -> list[list[dict[str, Record]]]:
    """Group the lines by term, by key and by model. Unless sorted, main effects lead."""
    terms: dict[str, dict[Any, dict[str, Record]]] = {}
    for line in lines:
        term = terms.setdefault(line["key"][0], {})
        term.setdefault(line["key"], {})[line["model"]] = line
    order = sorted(
        terms.values(), key=lambda term: 0 if is_sorted else len(next(iter(term)))
    )
    return [list(term.values()) for term in order]


def printed_label(line: Record) -> str:
    return str(line["label"] + line.get("compared", ""))


def stars_of(line: Record, options: TableOptions) -> str:
    if not options.stars or line["part"] in CONSTANTS:
        return ""
    return next((mark for level, mark in _STARS.items() if line["p_value"] < level), "")


def on_printed_scale(line: Record) -> Record:
    return as_ratio(line) if line["is_ratio"] else line
