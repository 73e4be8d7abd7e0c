"""Turning variables into a design's columns: which contrasts, names and products."""

import functools
import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy
from scipy import sparse

from ordstat.errors import FormulaError, listed, shown
from ordstat.formula import contrasts
from ordstat.formula.matrix import Sparse, row_products
from ordstat.formula.syntax import Node
from ordstat.formula.terms import Term
from ordstat.system.arrays import Floats

# A term is kept sparse from this many columns and cells, if few of them are not zero.
_WIDE_FROM, _CELLS_FROM, _FILLED_UP_TO = 40, 500_000, 0.1


@dataclass(frozen=True)
class Coding:
    """How one variable enters one term."""

    variable: Node
    suffixes: Sequence[str]
    contrast: Floats | None = None
    """For a factor, one row a level and one column a suffix."""

    def __post_init__(self) -> None:
        # A user's own matrix may hold whole numbers, in a saved file too.
        if self.contrast is not None:
            object.__setattr__(self, "contrast", np.asarray(self.contrast, dtype=float))


def numeric_coding(variable: Node, width: int) -> Coding:
    return Coding(variable, [""] if width == 1 else [f"[{i}]" for i in range(width)])


def factor_coding(
    variable: Node, levels: Sequence[Hashable], contrast: Any, *, every_level: bool
) -> Coding:
    try:
        if every_level or len(levels) == 1:
            coded = patsy.Treatment().code_with_intercept(list(levels))
        else:
            coded = contrasts.coded(contrast, list(levels))
        if len(coded.matrix) != len(levels):
            raise ValueError(f"it has {len(coded.matrix)} rows")
    except Exception as error:
        raise FormulaError(
            f"The contrast in {variable.text} does not fit the levels "
            f"{listed(map(shown, levels), most=12)}: {error}."
        ) from error
    return Coding(variable, coded.column_suffixes, coded.matrix)


def needs_every_level(variable: Node, term: Term, earlier: Sequence[Term]) -> bool:
    """Apply R's rule: a factor loses a level only if the rest of the term is already in."""
    rest = set(term) - {variable}
    return bool(rest) and not any(rest.issubset(other) for other in earlier)


def column_names(codings: Sequence[Coding], *, for_print: bool = False) -> list[str]:
    """Name the columns as patsy does. As in R, the first variable changes fastest."""
    pieces = [
        [(c.variable.label if for_print else c.variable.text) + s for s in c.suffixes]
        for c in reversed(codings)
    ]
    return [":".join(reversed(names)) for names in itertools.product(*pieces)]


def term_columns(codings: Sequence[Coding], values: Mapping[Node, Any]) -> Floats:
    """Build a term's columns from each factor's codes and each other variable's matrix."""
    blocks = [
        values[c.variable] if c.contrast is None else c.contrast[values[c.variable]]
        for c in codings
    ]
    product: Floats = blocks[0]
    for block in blocks[1:]:
        product = (block[:, :, None] * product[:, None, :]).reshape(len(block), -1)
    return product


def is_wide(codings: Sequence[Coding], n_rows: int) -> bool:
    """Whether `sparse_columns` would save time and memory."""
    width = math.prod(len(c.suffixes) for c in codings)
    if width < _WIDE_FROM or n_rows * width < _CELLS_FROM:
        return False
    matrices = (c.contrast for c in codings if c.contrast is not None)
    filled = math.prod(float(np.count_nonzero(c) / c.size) for c in matrices)
    return filled <= _FILLED_UP_TO


def sparse_columns(codings: Sequence[Coding], values: Mapping[Node, Any]) -> Sparse:
    """Build the same columns as `term_columns`, without their zeros."""
    blocks = [
        sparse.csr_array(values[c.variable])
        if c.contrast is None
        else sparse.csr_array(c.contrast)[values[c.variable]]
        for c in codings
    ]
    return functools.reduce(lambda product, block: row_products(block, product), blocks)
