"""The shapes of a formula's nominal terms, and how those terms stand to the others."""

from collections.abc import Collection, Iterable
from typing import Literal, TypeAlias

import numpy as np

from ordstat.errors import FormulaError, shown
from ordstat.formula.by_cut import (
    is_by_cut,
    is_shaped,
    refuse_shape,
    shape_node,
    without_shapes,
)
from ordstat.formula.evaluation import Evaluator, Memory
from ordstat.formula.syntax import Node
from ordstat.formula.terms import Formula, Term, term_text

Shape: TypeAlias = tuple[float, ...] | Literal["linear"]
"""The height of a shaped effect at each threshold of the whole scale."""


def shape_of(term: Term, formula: Formula) -> Shape | None:
    """Return the shape that ``by_cut`` gives a term, or None if it has none."""
    calls = list(filter(is_by_cut, term))
    shapes = {_evaluated(call, formula) for call in calls}
    if len(shapes) > 1:
        one_shape = (calls[0], *without_shapes(n for n in term if n != calls[0]))
        raise FormulaError(
            f"{term_text(term)} has different shapes, but a term can have only one. Keep "
            f"one by_cut, as in\n    {term_text(one_shape)}"
        )
    return shapes.pop() if shapes else None


def _evaluated(call: Node, formula: Formula) -> Shape:
    given = Evaluator({}, formula, Memory()).setting(shape_node(call))
    if isinstance(given, str):
        if given != "linear":
            refuse_shape(call, f"has the unknown shape {shown(given)}")
        return "linear"
    heights = np.asarray(given, dtype=object)
    is_number = (
        isinstance(h, int | float | np.number | np.bool_) for h in heights.flat
    )
    if heights.ndim != 1 or not all(is_number):
        refuse_shape(call, "has a shape that is not a list of numbers")
    if not np.isfinite(heights.astype(float)).all():
        refuse_shape(call, "has a missing or infinite number in its shape")
    if len(set(heights)) < 2:
        refuse_shape(call, "has a constant shape, which only repeats the slope")
    return tuple(heights.astype(float).tolist())


def columns_in(term: Iterable[Node]) -> set[str]:
    return {name for node in term for name in node.columns}


def meet_in(names: Iterable[str], terms: Iterable[Term]) -> bool:
    """Tell whether some term has all these columns."""
    needed = set(names)
    return any(needed <= columns_in(term) for term in terms)


def is_in(name: str, terms: Iterable[Term]) -> bool:
    return meet_in([name], terms)


def adds_to(shaped: Term, term: Term, formula: Formula) -> bool:
    """Whether a shaped term needs this term of the main formula to stay."""
    variables = set(without_shapes(shaped))
    # As by_cut(day, "linear") adds to ns(day, 3), but not to I(day^2) beside day.
    recoded = columns_in(variables.difference(*formula.terms))
    if all(node in variables or not recoded.isdisjoint(node.columns) for node in term):
        return True
    elsewhere = columns_in(n for other in formula.terms if other != term for n in other)
    return bool(columns_in(variables) & columns_in(term) - elsewhere)


def nominal_contains(outer: Term, inner: Term, formula: Formula) -> bool:
    """Whether one nominal term is of a higher order than another, or frees its shape."""
    larger, smaller = set(without_shapes(outer)), set(without_shapes(inner))
    if is_shaped(outer) and not is_shaped(inner):
        return smaller < larger
    shapes = None, shape_of(inner, formula)
    return smaller <= larger and shape_of(outer, formula) in shapes


def with_free_effects(formula: Formula, terms: Collection[Term]) -> Formula:
    """Give these terms an effect at each threshold, in place of any shaped one."""
    freed = [set(term) for term in terms]
    kept = (
        term
        for term in formula.nominal
        if not (is_shaped(term) and set(without_shapes(term)) in freed)
    )
    distinct: dict[frozenset[Node], Term] = {}
    for term in (*kept, *terms):
        distinct.setdefault(frozenset(term), term)
    return formula.with_terms("nominal", distinct.values())
