"""The lines that stand for a spline in a table: its quartiles' contrast, and its tests."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ordstat.analysis.estimate import SplineEffects
from ordstat.errors import listed
from ordstat.formula.by_cut import without_shape
from ordstat.inference.variance.variance import Wald
from ordstat.models.fitted_model import FittedModel
from ordstat.report.coefficient_names import CoefficientLine, lines_of
from ordstat.report.labels import Labels

SPLINE_MEANING = (
    "A curve is shown as the contrast of its predictor's quartiles, or of its extremes if those "
    "are equal. Its tests are Wald's, and take in any interactions."
)
_TESTS = {"overall": "Overall test", "nonlinear": "Test of nonlinearity"}

Line = tuple[CoefficientLine, dict[str, Any]]
"""A line, with its tidy numbers if it is not a parameter's own."""


def lines_with_splines(
    labels: Labels, fitted: FittedModel, splines: SplineEffects | None, alpha: float
) -> Iterator[Line]:
    """Yield the model's lines, with the rows of `spline_effects` in place of those bases."""
    if splines is None:
        yield from ((line, {}) for line in lines_of(labels, fitted))
        return
    records = splines.lines.to_dict("records")
    columns = {node.label: node.columns[0] for node in fitted.formula.variables}
    compared = {
        name: _against(labels, columns.get(name, name), *ends)
        for name, ends in splines.compared.items()
    }
    lines = list(lines_of(labels, fitted, compared))
    contrasts = {row["place"]: row for row in records if row["kind"] == "contrast"}
    replaced = {(line.part, line.key) for line in lines if line.place in contrasts}
    lines = [
        line
        for line in lines
        if line.place in contrasts or (line.part, line.key) not in replaced
    ]
    lasts = {_block(line): line for line in lines}
    firsts = {line.place: _block(line) for line in lines}
    for line in lines:
        row = contrasts.get(line.place)
        yield line, {} if row is None else _contrast(row, alpha)
        if row is not None and line is lasts[_block(line)]:
            tests = [
                each
                for each in records
                if each["kind"] in _TESTS and firsts.get(each["place"]) == _block(line)
            ]
            yield from _test_lines(line, tests)


def medians_note(
    labels: Labels, fitted: FittedModel, splines: SplineEffects | None
) -> str:
    """Say where the effects hold that interact with a spline."""
    values = listed(
        f"{name} at {text}" for name, text in held_at(labels, fitted, splines).values()
    )
    return (
        values
        and f"In a curve's interactions, the other effects hold at the medians: {values}."
    )


def held_at(
    labels: Labels, fitted: FittedModel, splines: SplineEffects | None
) -> dict[str, tuple[str, str]]:
    """Return by variable the name and the value of each column that is held at its median."""
    medians = splines.medians if splines else {}
    nodes = map(without_shape, fitted.formula.variables)
    return {
        node.label: (labels.variable(node.columns[0]), f"{medians[node.label]:.6g}")
        for node in nodes
        if node.label in medians
    }


def _block(line: CoefficientLine) -> tuple[str, str, str]:
    return line.part, line.key[0], line.section


def _against(labels: Labels, column: str, low: Any, high: Any) -> str:
    """Write two levels, or two values with at least three digits of their difference."""
    if isinstance(low, str):
        return " against ".join(labels.level(column, end) for end in (high, low))
    decimals = max(2 - int(np.floor(np.log10(high - low))), 0)
    ends = (np.format_float_positional(end, decimals, trim="-") for end in (high, low))
    return " against ".join(ends)


def _contrast(row: Any, alpha: float) -> dict[str, Any]:
    estimate, error, tested, df = (
        np.array([row[name]])
        for name in ("estimate", "std_error", "tested_error", "df")
    )
    test = Wald.of(estimate, error, tested, None if np.isnan(df[0]) else df, alpha)
    return {name: each.item() for name, each in test.columns().items()}


def _test_lines(last: CoefficientLine, tests: Sequence[Any]) -> Iterator[Line]:
    where = f" ({last.section})" if last.section else ""
    for row in tests:
        name = _TESTS[row["kind"]]
        line = last._replace(
            key=(last.key[0], row["kind"], last.key[-1]),
            label=f"{last.variable}, {name.lower()}{where}",
            level=name,
        )
        numbers = dict.fromkeys(
            ("estimate", "std_error", "conf_low", "conf_high"), np.nan
        )
        yield (
            line,
            numbers | {"p_value": row["p_value"], "is_test": True},
        )
