"""The curves that a design's smooths make, and the refusal of those that rows cannot show."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ordstat.errors import DataError, FormulaError, counted
from ordstat.formula.coding import Coding, column_names, term_columns
from ordstat.formula.evaluation import Memory
from ordstat.formula.nominal_terms import columns_in
from ordstat.formula.smooth_terms import is_smooth, smooth_in
from ordstat.formula.smooths import FEWEST_KNOTS, Smooth
from ordstat.formula.syntax import Node
from ordstat.formula.terms import term_text
from ordstat.system.arrays import Floats, Ints

_UNEXPLAINED_BELOW = 1e-8


def curves_of(term: Sequence[Coding], columns: range) -> dict[str, Ints]:
    """Return the columns of each curve in a term. The straight line comes first."""
    axes = [place for place, each in enumerate(term) if is_smooth(each.variable)]
    if not axes:
        return {}
    (axis,) = axes
    grid = np.reshape(columns, [len(each.suffixes) for each in term], order="F")
    runs = np.moveaxis(grid, axis, 0).reshape(grid.shape[axis], -1, order="F").T
    partners = (each for each in term if each is not term[axis])
    names = column_names([Coding(term[axis].variable, [""]), *partners], for_print=True)
    return dict(zip(names, runs, strict=True))


def check_curves(
    terms: Sequence[Sequence[Coding]], memory: Memory, values: Mapping[Node, Any]
) -> None:
    """Refuse a smooth with too few values, or that repeats another term."""
    for term in terms:
        if smooth := smooth_in(each.variable for each in term):
            transform = memory.transforms[smooth]
            assert isinstance(transform, Smooth)
            _check_knots(smooth, transform)
            if len(term) > 1:
                _check_each_level(smooth, term, values)
            for other in terms:
                if other is not term and _repeats(term, other, values):
                    raise FormulaError(
                        f"{_text(term)} repeats {_text(other)}: a smooth holds the "
                        f"straight line as well as the bends. Drop {_text(other)}."
                    )


def _text(term: Sequence[Coding]) -> str:
    return term_text(tuple(each.variable for each in term))


def _check_knots(smooth: Node, transform: Smooth) -> None:
    count, x = len(transform.knots), smooth.children[1].text
    if count < transform.n_asked:
        raise DataError(
            f"{smooth.text} needs {transform.n_asked} distinct values for its knots, but {x} "
            f"has {count}. Write in its place\n    "
            + (f"s({x}, k={count})" if count >= FEWEST_KNOTS else x)
        )


def _check_each_level(
    smooth: Node, term: Sequence[Coding], values: Mapping[Node, Any]
) -> None:
    partners = [each for each in term if each.variable != smooth]
    names = column_names(partners, for_print=True)
    line = values[smooth][:, 0]
    for name, column in zip(names, term_columns(partners, values).T, strict=True):
        if (count := len(np.unique(line[column != 0]))) < FEWEST_KNOTS:
            raise DataError(
                f"{_text(term)} has no curve for {name}, whose rows have "
                f"{counted(count, 'distinct value')} of {smooth.children[1].text}. A curve "
                f"needs {FEWEST_KNOTS}: merge that level with another, or leave its rows out."
            )


def _repeats(
    term: Sequence[Coding], other: Sequence[Coding], values: Mapping[Node, Any]
) -> bool:
    """Tell whether another term of the same columns holds the smooth's straight line."""
    variables, others = ([each.variable for each in t] for t in (term, other))
    if columns_in(variables) != columns_in(others):
        return False
    if smooth_in(others):
        return True
    lines = term_columns(term, {**values, **_lines(variables, values)})
    columns = np.column_stack([np.ones(len(lines)), term_columns(other, values)])
    partners = [each for each in term if not is_smooth(each.variable)]
    if partners:
        columns = np.hstack([columns, term_columns(partners, values)])
    rest = lines - columns @ np.linalg.lstsq(columns, lines, rcond=None)[0]
    return bool((rest.std(axis=0) < _UNEXPLAINED_BELOW * lines.std(axis=0)).any())


def _lines(variables: Sequence[Node], values: Mapping[Node, Any]) -> dict[Node, Floats]:
    return {node: values[node][:, :1] for node in variables if is_smooth(node)}
