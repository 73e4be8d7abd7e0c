"""Codes that a formula would take for quantities or ranks, although they stand for no answer."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import clean_column, column_of
from ordstat.data.labels import codes_in, non_answer_codes
from ordstat.data.ranks.levels import Levels, plain_labels
from ordstat.data.ranks.non_answers import (
    conventional_codes,
    no_answers,
    recognised_no_answers,
)
from ordstat.data.ranks.order_checks import check_order, pass_levels
from ordstat.data.spelling import twins_in
from ordstat.errors import DataError, counted, listed, option, shown, warn_about_data
from ordstat.formula.checks import numbers_a_factor
from ordstat.formula.design import Recipe
from ordstat.formula.evaluation import Columns, Evaluator, Memory
from ordstat.formula.factors import NA_LEVEL
from ordstat.formula.interval import ends_of, is_interval
from ordstat.formula.syntax import COMPARISONS, Node, column_node
from ordstat.formula.terms import Formula, NonAnswer
from ordstat.formula.vocabulary import FACTORS, builtin_name, shows_missing
from ordstat.notes import Note, Wording, in_shell
from ordstat.system.arrays import Bools, Floats

_CONTRASTS_BY_ORDER = (
    *("Poly", "Helmert", "Diff"),
    *("contr.poly", "contr.helmert", "contr.sdif", "MASS::contr.sdif"),
)
_KEEPING_ORDER = ("factor", "as.factor", "ordered", "as.ordered", "droplevels")


def _variables(formula: Formula) -> list[Node]:
    response = (end for end in ends_of(formula.response) if end.kind != "column")
    return [*response, *formula.computed]


def _uses_order(node: Node) -> bool:
    """Whether a call is a smooth, or a contrast that takes the levels in their own order."""
    if builtin_name(node) != "C":
        return builtin_name(node) == "s"
    settings = node.children[2:]
    lists_levels = any(each.value == "levels" for each in settings) or any(
        each.kind not in ("keyword", "constant") for each in settings[1:]
    )
    return not lists_levels and any(
        (part.value[-1] if part.kind == "attribute" else part.value)
        in _CONTRASTS_BY_ORDER
        for each in settings
        for part in each.walk()
    )


def _taken_in_order(formula: Formula) -> Iterator[str]:
    """Yield the columns whose order is used, even through a call such as ``ordered(x)``."""
    nodes = (node for variable in _variables(formula) for node in variable.walk())
    for call in filter(_uses_order, nodes):
        inner = call.children[1]
        while builtin_name(inner) == "na_if" or (
            builtin_name(inner) in _KEEPING_ORDER and len(inner.children) == 2
        ):
            inner = inner.children[1]
        if inner.kind == "column":
            yield inner.value


def _quantities(formula: Formula) -> dict[str, bool]:
    """Map each column whose values count as amounts to whether it is a numbered factor.

    One that is wrapped in ``I()`` is meant as it is.
    """
    amounts: dict[str, bool] = {}
    meant: set[str] = set()

    def visit(node: Node) -> None:
        name, operands = builtin_name(node), node.children[1:]
        is_on_column = bool(operands) and operands[0].kind == "column"
        if node.kind == "column":
            amounts.setdefault(node.value, False)
        elif numbers_a_factor(node) and node.children[-1].kind == "column":
            amounts[node.children[-1].value] = True
        elif is_on_column and _uses_order(node):
            amounts[operands[0].value] = True
        elif name == "I" and is_on_column:
            meant.update(node.columns)
        elif not (name in FACTORS and is_on_column):
            for child in node.children:
                visit(child)

    for node in _variables(formula):
        visit(node)
    return {
        name: is_numbered for name, is_numbered in amounts.items() if name not in meant
    }


def _unhandled(
    formulas: Sequence[Formula], column: "pd.Series[Any]", codes: Collection[Any]
) -> list[Any]:
    """Return the codes that no comparison tells from every answer, as ``age == 999`` does."""
    name, left = str(column.name), list(codes)
    tests = [
        (formula, node)
        for formula in formulas
        for variable in _variables(formula)
        for node in variable.walk()
        if node.kind == "operator" and node.value in (*COMPARISONS, "%in%")
        if node.columns == [name]
    ]
    # In an end of a range, a code that is made missing keeps its row.
    tests += [
        (formula, node)
        for formula in formulas
        if is_interval(formula.response)
        for node in formula.response.walk()
        if builtin_name(node) == "na_if" and node.columns == [name]
    ]
    if not (tests and left):
        return left
    values = clean_column(column).dropna().drop_duplicates().reset_index(drop=True)
    is_code = values.isin(left)
    for formula, node in tests:
        evaluator = Evaluator({name: values}, formula, Memory(), np.ones(len(values)))
        results = evaluator.variable(node)
        apart = values[is_code & ~results.isin(results[~is_code].dropna())]
        left = [code for code in left if code not in list(apart)]
    return left


def _labelled(formula: Formula, data: pd.DataFrame) -> Iterator[NonAnswer]:
    used = _quantities(formula) | dict.fromkeys(_taken_in_order(formula), True)
    for name, is_numbered in used.items():
        codes = non_answer_codes(data, name) if name in data else {}
        if is_numbered and name in data and column_of(data, name).dtype.kind == "O":
            labels = (
                clean_column(column_of(data, name)).astype("category").cat.categories
            )
            codes |= {v: str(v) for v in recognised_no_answers(list(labels), {})}
        if codes:
            for code in _unhandled([formula], column_of(data, name), codes):
                yield name, code, codes[code]


def with_non_answers(formula: Formula, data: pd.DataFrame) -> Formula:
    """Give the formula the codes that count as missing, since their labels say so."""
    labelled = tuple(_labelled(formula, data))
    return replace(formula, non_answers=labelled) if labelled else formula


def recipe_for(recipe: Recipe, new: pd.DataFrame) -> Recipe:
    """Add the non-answers that a new table labels, which the training rows may not have had."""
    formula = recipe.formula
    if not (labelled := tuple(_labelled(formula, new) if new.attrs else ())):
        return recipe
    both = formula.non_answers + labelled
    return replace(recipe, formula=replace(formula, non_answers=both))


def check_subset(
    condition: Formula, data: pd.DataFrame, is_inside: Bools, formula: Formula
) -> None:
    """Refuse a subset that lets rows in by a code, as ``age >= 65`` does by 999."""
    suspects = [
        (name, code, f"{shown(code)} = {shown(label)}")
        for name, code, label in _labelled(condition, data)
        if (name, code, label) not in formula.non_answers
    ]
    suspects += [
        (name, code, f"{shown(code)}, apart from its other values")
        for name, code in _compared_codes(condition, data)
        if name not in formula.columns  # those are checked with the formula
    ]
    for name, code, value in suspects:
        if count := column_of(data, name)[is_inside].isin([code]).sum():
            text = column_node(name).text
            raise DataError(
                f"The subset takes in {counted(count, 'row')} where {text} is {value}. To "
                f"leave those out, write in the subset\n    na_if({text}, {shown(code)})\n"
                f"If they belong, {_as_it_is(text)}"
            )


def _compared_codes(
    condition: Formula, data: pd.DataFrame
) -> Iterator[tuple[str, Any]]:
    """Yield the unlabelled codes of the columns that a condition compares by size."""
    tests = (n for n in condition.response.walk() if n.value in ("<", "<=", ">", ">="))
    compared = {name for node in tests for name in node.columns}
    for name in _quantities(condition):
        if name in compared and name in data:
            column = column_of(data, name)
            for code in _unhandled([condition], column, _codes_among(column)):
                yield name, code


def _codes_among(column: "pd.Series[Any]") -> list[Any]:
    if column.dtype.kind not in "iuf":
        return []
    values = column.to_numpy(float, na_value=np.nan)
    return conventional_codes(values, np.ones(len(values)), may_be_design=True)


def check_predictors(
    formulas: Sequence[Formula], columns: Columns, weights: Floats, data: pd.DataFrame
) -> None:
    """Refuse predictors with codes for no answer, in the `columns` of the rows in use."""
    used = {
        name: numbered
        for each in formulas
        for name, numbered in _quantities(each).items()
    }
    for name in (name for name in used if name in columns):
        column, codes, is_numbered = columns[name], codes_in(data, name), used[name]
        if column.dtype.kind == "f":
            _check_amounts(formulas, name, column, weights, codes)
        elif is_numbered and isinstance(column.dtype, pd.CategoricalDtype):
            labels = list(column.cat.categories)
            strays = no_answers(labels, codes)
            handled = set(strays) - set(
                _unhandled(formulas, column.rename(name), strays)
            )
            _check_numbered(
                column_node(name).text, [v for v in labels if v not in handled], codes
            )


def _check_amounts(
    formulas: Sequence[Formula],
    name: str,
    column: "pd.Series[float]",
    weights: Floats,
    codes: Mapping[str, Any],
) -> None:
    values = column.to_numpy()
    suspects = _stray_codes(values, weights, codes, may_be_design=True)
    if not (suspects or codes):
        return
    text, column = column_node(name).text, column.rename(name)
    if strays := _unhandled(formulas, column, suspects):
        remedies = _write_na_if(text, strays), _as_it_is(text)
        raise _apart(text, values, weights, strays, codes, *remedies)
    left = set(_unhandled(formulas, column, codes.values())) - set(suspects)
    _warn_if_labelled(text, values, {k: v for k, v in codes.items() if v in left})


def warn_of_codes(column: "pd.Series[Any]", use: str) -> None:
    """Without a formula there is no place to say that a code is meant, so it is not refused."""
    if strays := _codes_among(column):
        warn_about_data(
            Note(
                "possible_codes",
                f"{column.name} has {listed(map(shown, strays))}, apart from its other values, "
                f"and {use}.",
                "If that is a code for no answer, "
                + _make_missing(column.name, strays),
            )
        )


def _make_missing(name: object, strays: list[Any]) -> str:
    """Write the advice to leave some codes out, where there is no formula to do it in."""
    typed = f"data[{shown(name)}]"
    return Wording(
        f"first write\n    {typed} = {typed}.mask({typed}.isin([{_joined(strays)}]))",
        "make it missing in every column with\n    "
        + in_shell(option("missing", strays)),
    )


def _write_na_if(name: str, strays: list[Any]) -> str:
    written = _joined(strays) if len(strays) == 1 else f"c({_joined(strays)})"
    return f"write in the formula\n    na_if({name}, {written})"


def check_response(
    response: Node,
    levels: Levels,
    counts: Floats,
    codes: Mapping[str, Any],
    *,
    has_formula: bool = True,
) -> None:
    """Refuse ranks that seem to be codes, or out of order. `counts` has the cases in each."""
    labels, inner = list(levels.labels), response
    while builtin_name(inner) == "na_if":
        inner = inner.children[1]
    name = response.text
    if NA_LEVEL in levels.left_out and any(map(shows_missing, response.walk())):
        raise DataError(
            f"{name} makes a rank of the missing values, whose place ordstat will not "
            f"guess. Move {shown(NA_LEVEL)} to its place in this list, or remove it to "
            "leave those rows out, and " + pass_levels([*labels, NA_LEVEL])
        )
    # Ranks that are named in the formula, as by factor(y, levels=c(...)), were chosen.
    if inner.has_settings or (
        builtin_name(inner) == "I" and inner.children[1].kind == "column"
    ):
        return
    if all(type(label) in (int, float) for label in labels):
        values = np.array(labels, dtype=float)[counts > 0]
        if strays := _stray_codes(values, counts[counts > 0], codes):
            remedies = _make_missing(response.value, strays), pass_levels(labels)
            if has_formula:
                meant = pass_levels(labels) if len(labels) <= 30 else _as_it_is(name)
                remedies = _write_na_if(name, strays), meant
            raise _apart(name, values, counts[counts > 0], strays, codes, *remedies)
    else:
        _check_twins(name, labels)
        strays = no_answers(labels, codes)
        answers = [label for label in labels if label not in strays]
        check_order(answers, name, pass_levels)
        if counts[[label in strays for label in labels]].any():
            raise DataError(
                f"{name} has {listed(_with_codes(strays, codes))}, coded apart from its scale. "
                f"If that is no answer, "
                + pass_levels(answers)
                + "\nIf it is a rank, "
                + pass_levels(labels)
            )


def _check_twins(name: str, labels: list[Any]) -> None:
    if twins := twins_in(labels):
        raise DataError(
            f"{name} has ranks that differ only in case, spacing or a full stop: {twins}. If "
            f"they are one, spell them alike. If they differ, " + pass_levels(labels)
        )


def _stray_codes(
    values: Floats,
    weights: Floats,
    codes: Mapping[str, Any],
    *,
    may_be_design: bool = False,
) -> list[Any]:
    """Return the codes that stand apart. One with a label needs no repeats to show that."""
    if codes:
        present = plain_labels(np.unique(values[~np.isnan(values)]))
        if strays := no_answers(present, codes):
            return strays
    return conventional_codes(values, weights, may_be_design=may_be_design)


def _apart(
    name: str,
    values: Floats,
    weights: Floats,
    strays: list[Any],
    codes: Mapping[str, Any],
    if_code: str,
    if_meant: str,
) -> DataError:
    is_stray = np.isin(values, strays)
    low, high = np.nanmin(values[~is_stray]), np.nanmax(values[~is_stray])
    return DataError(
        f"{name} has {listed(_with_codes(strays, codes))} in "
        f"{counted(weights[is_stray].sum(), 'row')}, apart from its other values, which run "
        f"from {low:.6g} to {high:.6g}. If that is a code for no answer, "
        + if_code
        + "\nIf it is meant as it is, "
        + if_meant
    )


def _with_codes(strays: Sequence[Any], codes: Mapping[str, Any]) -> Iterator[str]:
    texts = {code: text for text, code in codes.items()}
    for stray in strays:
        code, text = codes.get(stray, stray), texts.get(stray, stray)
        yield shown(code) if code == text else f"{shown(code)} = {shown(text)}"


def _warn_if_labelled(name: str, values: Floats, codes: Mapping[str, Any]) -> None:
    """Only the user knows what a label in other words means. "90 or over" says it itself."""
    if not codes:
        return
    present = np.unique(values[~np.isnan(values)])
    labelled = [c for text, c in codes.items() if c in present and shown(c) not in text]
    # A scale such as 0 to 10 often has words at its ends alone.
    low, high = present[[0, -1]]
    has_anchors = {low, high} <= set(labelled) and high - 1 not in labelled
    if labelled and not has_anchors:
        warn_about_data(
            Note(
                "labelled_codes",
                f"{name} enters the model as its codes, some of which have labels: "
                f"{listed(_with_codes(labelled, codes), 5)}.",
                f"If one stands for no answer, write na_if({name}, ...) with its code; if "
                f"none does, I({name}) says so.",
            )
        )


def _check_numbered(name: str, labels: list[Any], codes: Mapping[str, Any]) -> None:
    strays = no_answers(labels, codes)
    excluded = f", exclude=c({_joined(strays)}, NA)" if strays else ""
    answers = [label for label in labels if label not in strays]

    def remedy(order: Sequence[Any]) -> str:
        return f"write in its place\n    factor({name}, c({_joined(order)}){excluded})"

    check_order(answers, name, remedy)
    if unknown := [s for s in strays if not recognised_no_answers([s], {})]:
        raise DataError(
            f"{name} is numbered in the order of its codes, but has "
            f"{listed(_with_codes(unknown, codes))}, coded apart from its scale. If that is no "
            f"answer, {remedy(answers)}\nIf it is meant, write factor({name}) in its place."
        )


def _joined(labels: Sequence[Any]) -> str:
    return ", ".join(map(shown, labels))


def _as_it_is(name: str) -> str:
    return f"write\n    I({name})"
