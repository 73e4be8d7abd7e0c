"""A model's equation, as a table from which a reader can compute its predictions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from ordstat.effects.margins import value_text
from ordstat.effects.outcomes import LATENT
from ordstat.errors import listed
from ordstat.models.fitted_model import FittedModel
from ordstat.models.likelihood import families
from ordstat.prediction.equation import Equation, equation_of
from ordstat.report.estimates import Column, RowBlock, estimate_table
from ordstat.report.labels import Labels
from ordstat.report.outcomes import group_text
from ordstat.report.shapes import threshold_labels
from ordstat.rows.ranges import Ranges
from ordstat.tables.cells import Number
from ordstat.tables.table import Table

_HEADINGS = {
    "location": "Linear predictor (L)",
    "scale": "Logarithm of the spread (S)",
    "variance": "Variance of the random effects (V)",
    "threshold": "Thresholds (T)",
}
_LINKS = {
    "logit": "1 / (1 + exp(-z))",
    "probit": "the standard normal distribution function",
    "cloglog": "1 - exp(-exp(z))",
    "loglog": "exp(-exp(-z))",
    "cauchit": "0.5 + atan(z) / pi",
}
_MEANINGS: dict[type, str] = {
    families.CumulativeFamily: "The probability of a rank below a threshold is F({z}).",
    families.SequentialFamily: (
        "Of those who reach the rank just below a threshold, the share that stop there is F({z})."
    ),
    families.AdjacentFamily: (
        "At each threshold, the probability of the rank below over that of the rank above is "
        "exp({z}). The probabilities sum to 1."
    ),
    families.MultinomialFamily: (
        "Each rank's probability over that of the lowest is exp(L). The probabilities sum to 1."
    ),
}


def equation_table(fitted: FittedModel, ranges: Ranges, labels: Labels) -> Table:
    equation = equation_of(fitted, ranges)
    terms, blocks = equation.terms, []
    for part, rows in terms.groupby("part", sort=False):
        if part == "threshold":
            blocks.append(
                RowBlock(threshold_labels(fitted, labels), rows, _HEADINGS["threshold"])
            )
            continue
        for group, block in rows.groupby("group", sort=False, dropna=False):
            names = ["Constant" if term == "1" else term for term in block["term"]]
            blocks.append(
                RowBlock(names, block, _heading(str(part), group, fitted, labels))
            )
    column = Column(
        "Coefficient",
        "estimate",
        lambda row: Number(row["estimate"], "significant", decimals=equation.digits),
    )
    return estimate_table(
        "Term",
        blocks,
        [column],
        title=f"Equation of the model for {labels.response(fitted)}",
        notes=(*_instructions(equation, fitted), *_legend(equation, fitted, labels)),
        data=terms,
    )


def _heading(part: str, group: Any, fitted: FittedModel, labels: Labels) -> str:
    if pd.isna(group):
        return _HEADINGS[part]
    if fitted.formula.nominal:
        return f"Added to L at {threshold_labels(fitted, labels)[fitted.cut_names.index(group)]}"
    return f"{_HEADINGS[part]}: {group_text(group, LATENT, fitted, labels)}"


def _instructions(equation: Equation, fitted: FittedModel) -> Iterator[str]:
    parts, family = set(equation.terms["part"]), equation.family
    yield "In each block, multiply each term by its coefficient, and add them up."
    z = "T - L - U" if "variance" in parts else "T - L"
    meaning = _MEANINGS[type(family)].format(
        z=f"({z}) / exp(S)" if "scale" in parts else z
    )
    yield f"{meaning} F(z) is {_LINKS[family.link]}." if "F(" in meaning else meaning
    if "variance" in parts:
        yield (
            "For a new group, average these probabilities over U, which is normal with mean 0 "
            "and variance V."
        )
    if fitted.formula.nominal and family.is_ordered:
        yield "If the values of T - L do not rise from one threshold to the next, sort them."
    if dropped := listed(fitted.aliased()):
        yield (
            f"The data could not estimate {dropped}, so the equation does not hold for a "
            "combination of values that would need that."
        )
    if len(fitted.positions) < len(fitted.levels):
        yield "A rank that no threshold or block names has a probability of 0."
    if (
        lost := getattr(fitted.predictor, "undefined", None)
    ) is not None and lost.any():
        yield (
            "Some coefficients have no finite estimate. They are given as the search left them, "
            "which is how the model predicts."
        )


def _legend(equation: Equation, fitted: FittedModel, labels: Labels) -> Iterator[str]:
    text = " ".join(equation.terms["term"])
    if any(sign in text for sign in ("==", "<", ">")):
        yield "A condition counts as 1 if it holds, and as 0 if not."
    if "pmax(" in text:
        yield "pmax(a, 0) is a if that is positive, and 0 otherwise."
    if equation.functions:
        yield f"The definition of {listed(equation.functions)} must be given with this table."
    named = (
        _meaning(name, fitted, labels) for name in fitted.formula.predictor_columns
    )
    if meanings := "; ".join(filter(None, named)):
        yield f"In the terms, {meanings}."


def _meaning(name: str, fitted: FittedModel, labels: Labels) -> str:
    """Say what a column is and what its codes are, as far as the terms do not show it."""
    values = list(map(value_text, fitted.recipe.levels_of_columns.get(name, ())))
    words = [labels.level(name, value) for value in values]
    if name in labels.indicators:
        values, words = (
            replace(labels, given={}).two_values(name),
            labels.two_values(name),
        )
    codes = listed(
        (f"{v} for {word}" for v, word in zip(values, words, strict=True) if v != word),
        most=30,
    )
    if not codes and name in labels.indicators:
        codes = " or ".join(values)
    label = labels.variable(name)
    if label == name:
        return codes and f"{name} is {codes}"
    return f"{name} is {label}, coded {codes}" if codes else f"{name} is {label}"
