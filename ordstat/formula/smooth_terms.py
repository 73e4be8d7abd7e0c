"""Where ``s()`` may stand in a formula. ``s(x, by=g)`` is read as the term ``s(x):g``."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from ordstat.errors import FormulaError, option
from ordstat.formula.syntax import Node
from ordstat.formula.vocabulary import FACTORS, builtin_name


def is_smooth(node: Node) -> bool:
    return builtin_name(node) == "s"


def smooth_in(term: Iterable[Node]) -> Node | None:
    return next(filter(is_smooth, term), None)


def straightened(term: Iterable[Node], dtypes: Mapping[str, Any]) -> tuple[Node, ...]:
    """Return the term with a straight line in place of a smooth. `dtypes` are the columns'."""
    return tuple(_line(n.children[1], dtypes) if is_smooth(n) else n for n in term)


def _line(x: Node, dtypes: Mapping[str, Any]) -> Node:
    is_factor = builtin_name(x) in (*FACTORS, "cut") or (
        x.kind == "column" and isinstance(dtypes[x.value], pd.CategoricalDtype)
    )
    if not is_factor:
        return x
    head = Node("builtin", "as.numeric", text="as.numeric")
    return Node("call", None, (head, x), f"as.numeric({x.text})")


def split_by(call: Node) -> list[Node]:
    """Return a variable alone, or else a smooth without its ``by``, and then the ``by``."""
    if not is_smooth(call):
        return [call]
    head, *arguments = call.children
    named = {
        node.value: node.children[0] for node in arguments if node.kind == "keyword"
    }
    _check_arguments(call, [n for n in arguments if n.kind != "keyword"], named)
    if "by" not in named:
        return [call]
    rest = [n for n in arguments if (n.kind, n.value) != ("keyword", "by")]
    text = f"s({', '.join(node.text for node in rest)})"
    return [replace(call, children=(head, *rest), text=text), named["by"]]


def _check_arguments(
    call: Node, unnamed: Sequence[Node], named: Mapping[str, Node]
) -> None:
    if not (unnamed and unnamed[0].columns):
        raise FormulaError(f"{call.text} must start with a column, as in s(age).")
    x = unnamed[0]
    if "bs" in named and named["bs"].value == "re":
        raise FormulaError(
            f"{call.text} is a random effect. Write in its place\n    (1 | {x.text})"
        )
    if others := [node for node in unnamed[1:] if node.columns]:
        raise FormulaError(
            f"{call.text} has two variables, but a smooth takes one. For a curve in each "
            f"level of a factor, write s({x.text}, by={others[0].text}). For two curves, "
            f"write s({x.text}) + s({others[0].text})."
        )
    if x.kind in ("sum", "operator") and x.columns[1:]:
        raise FormulaError(
            f"{call.text} takes one variable. Give each its own s(), or put arithmetic "
            f"inside I(), as in s(I({x.text}))."
        )
    if (by := named.get("by")) and (not by.columns or by.columns == x.columns):
        raise FormulaError(
            f"In {call.text}, by= must be another column. Write its name without quotes."
        )


def check_smooth_terms(
    parts: Mapping[str, Sequence[Sequence[Node]]],
    others: Iterable[Node],
    groups: Sequence[str],
) -> None:
    """Refuse a misplaced smooth. `others` are the variables that are in no part's terms."""
    for part in ("nominal", "scale"):
        variables = itertools.chain(*parts[part])
        for call in (n for each in variables for n in each.walk() if is_smooth(n)):
            x = call.children[1].text
            raise FormulaError(
                f"{call.text} belongs in the main formula. In "
                + option(part)
                + f", write {x} for a trend, or ns({x}, 3) for a curve."
            )
    inner = (child for term in parts["location"] for n in term for child in n.children)
    for variable in (*others, *inner):
        for call in filter(is_smooth, variable.walk()):
            raise FormulaError(
                f"{call.text} can only be a term of the main formula, with any other "
                "function inside it."
            )
    for term in parts["location"]:
        if smooth := smooth_in(term):
            _check_partners(smooth, [n for n in term if n != smooth], parts, groups)


def _check_partners(
    smooth: Node,
    partners: Sequence[Node],
    parts: Mapping[str, Sequence[Sequence[Node]]],
    groups: Sequence[str],
) -> None:
    if second := smooth_in(partners):
        x, z = smooth.children[1].text, second.children[1].text
        raise FormulaError(
            f"{smooth.text}:{second.text} has two smooths, but a term takes one. Write "
            f"{smooth.text} + {second.text} + {x}:{z}, or a surface such as "
            f"ns({x}, 3) * ns({z}, 3)."
        )
    needed = {name for node in partners for name in node.columns}
    plain = (t for t in (*parts["location"], *parts["nominal"]) if smooth not in t)
    present = [{name for node in term for name in node.columns} for term in plain]
    if needed and not any(needed <= set(names) for names in (*present, groups)):
        by = ":".join(node.text for node in partners)
        raise FormulaError(
            f"The curves of {smooth.text} by {by} are centred at zero, so {by} needs a "
            f"term of its own. Add to the formula\n    + {by.replace(':', ' * ')}"
        )
