"""Warning of a file's codes when a formula takes them for quantities."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from ordstat.answers import no_answers, with_neutral_inside
from ordstat.arrays import Bools
from ordstat.data.frames import warn_about_data
from ordstat.data.labels import codes_in
from ordstat.errors import listed, shown
from ordstat.formula.checks import numbers_a_factor
from ordstat.formula.evaluation import Columns
from ordstat.formula.terms import Formula
from ordstat.levels import plain_labels


def warn_about_codes(
    formulas: Sequence[Formula], columns: Columns, used: Bools, data: pd.DataFrame
) -> None:
    if "codes" not in data.attrs:
        return
    numbered = {
        node.children[-1].value
        for formula in formulas
        for variable in (formula.response, *formula.variables)
        for node in variable.walk()
        if numbers_a_factor(node) and node.children[-1].kind == "column"
    }
    for name, column in columns.items():
        if not (codes := codes_in(data, name)):
            continue
        if column.dtype.kind == "f":
            _warn_if_labelled(name, plain_labels(sorted(column[used].unique())), codes)
        elif name in numbered and isinstance(column.dtype, pd.CategoricalDtype):
            _warn_if_misplaced(name, list(column.cat.categories), codes)


def _warn_if_labelled(
    name: str, values: Sequence[Any], codes: Mapping[str, Any]
) -> None:
    found = {code: text for text, code in codes.items() if code in values}
    strays = no_answers(values, codes)
    # A scale such as 0 to 10 often has words at its ends alone.
    has_anchors = {values[0], values[-1]} <= set(found) and values[-1] - 1 not in found
    if strays or (found and not has_anchors):
        pairs = (f"{shown(code)} = {shown(text)}" for code, text in found.items())
        missing = _joined(found.get(code, code) for code in strays) or "..."
        warn_about_data(
            f"{name} enters the model as its codes, some of which have labels: "
            f"{listed(pairs, 5)}. If one stands for no answer, read the file with "
            f"missing=[{missing}]; if none does, value_labels=False says so."
        )


def _warn_if_misplaced(name: str, labels: list[Any], codes: Mapping[str, Any]) -> None:
    strays = no_answers(labels, codes)
    ranks = [label for label in labels if label not in strays]
    neutral, order = with_neutral_inside(ranks) or ("", ranks)
    if misplaced := [*filter(None, [neutral]), *strays]:
        column = name if name.isidentifier() else f"`{name}`"
        excluded = f", exclude=c({_joined(strays)}, NA)" if strays else ""
        warn_about_data(
            f"{name} is numbered in the order of its codes, in which "
            f"there is no true place for {listed(map(shown, misplaced))}. If this order is right, "
            f"write instead\n    factor({column}, c({_joined(order)}){excluded})"
        )


def _joined(labels: Iterable[Any]) -> str:
    return ", ".join(map(shown, labels))
