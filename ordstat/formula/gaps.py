"""Which missing values leave a formula's terms without a value, and stand-ins for them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordstat.errors import DataError, listed
from ordstat.formula.checks import undefined_rows
from ordstat.formula.complete_cases import (
    conform,
    rows_with_columns,
    rows_with_values,
    select_rows,
)
from ordstat.formula.design import Recipe
from ordstat.formula.evaluation import Columns, Evaluator, Memory
from ordstat.formula.factors import without_contrast
from ordstat.formula.syntax import Node
from ordstat.formula.terms import Formula
from ordstat.formula.vocabulary import leaves_rows_out, shows_missing
from ordstat.system.arrays import Bools, Ints

_MOST_TRIES = 50


def gaps_in(
    formula: Formula,
    columns: Columns,
    memory: Memory | None = None,
    dtypes: Mapping[str, Any] | None = None,
) -> dict[str, Bools]:
    """Flag each column's gaps, unless the formula has a value for all of its missing ones.

    A code that ``na_if(age, 999)`` makes missing is a gap too. Give
    the `memory` and `dtypes` of a fit for new rows.
    """
    gaps: dict[str, Bools] = {}
    for node in formula.computed:
        names = node.columns
        n_rows = len(columns[names[0]])
        rows = rows_with_columns(formula, [node], columns, n_rows)
        weights = np.ones(n_rows) if memory is None else None
        lacks = ~rows_with_values(
            formula,
            [node],
            columns,
            rows,
            weights=weights,
            memory=memory,
            dtypes=dtypes,
        )
        for name in names:
            is_missing = columns[name].isna().to_numpy()
            if not (names[1:] or leaves_rows_out(node)):
                is_missing = is_missing | lacks
            if (is_missing & lacks).any():
                gaps[name] = gaps.get(name, False) | is_missing
    return gaps


def with_gaps_as_missing(recipe: Recipe, data: pd.DataFrame) -> pd.DataFrame:
    """Return the predictors of new rows in the training types, with NA in every gap."""
    everything = np.ones(len(data), dtype=bool)
    columns = conform(select_rows(recipe.columns_in(data), everything), recipe.dtypes)
    gaps = gaps_in(recipe.formula, columns, recipe.memory, recipe.dtypes)
    masked = {name: columns[name].mask(flags) for name, flags in gaps.items()}
    return pd.DataFrame({**columns, **masked})


def defined_rows(recipe: Recipe, table: pd.DataFrame) -> Bools:
    """Flag the rows in which every term of several columns, such as ``log(a - b)``, has a value."""
    is_defined = np.ones(len(table), dtype=bool)
    columns = select_rows(
        {str(name): column for name, column in table.items()}, is_defined
    )
    evaluator = Evaluator(columns, recipe.formula, recipe.memory)
    for node in recipe.formula.computed:
        if len(node.columns) > 1:
            is_defined &= ~undefined_rows(without_contrast(evaluator.variable(node)))
    return is_defined


def terms_of_missingness(formula: Formula) -> dict[str, Node]:
    """Return the columns whose being missing is itself a predictor, each with such a call."""
    calls = (part for node in formula.computed for part in node.walk())
    return {
        name: call for call in calls if shows_missing(call) for name in call.columns
    }


def from_sources(columns: Columns, sources: Mapping[str, Ints]) -> Columns:
    """Return the columns, in which each row of some takes the value of its source row."""
    taken = {
        name: pd.Series(columns[name].array.take(rows), name=name)
        for name, rows in sources.items()
        if name in columns
    }
    return {**columns, **taken}


def stand_ins(
    formula: Formula,
    columns: Columns,
    gaps: Mapping[str, Bools],
    rng: np.random.Generator,
) -> dict[str, Ints]:
    """Return a source for each row: itself, or for a gap an observed row that is drawn blindly.

    A term of several columns, such as ``log(a - b)``, may need several tries.
    """
    sources: dict[str, Ints] = {
        name: np.arange(len(flags)) for name, flags in gaps.items()
    }
    joint = [
        n for n in formula.computed if len(n.columns) > 1 and gaps.keys() & n.columns
    ]
    wanted = dict(gaps)
    for _ in range(_MOST_TRIES):
        for name, flags in wanted.items():
            sources[name][flags] = rng.choice(np.flatnonzero(~gaps[name]), flags.sum())
        filled, wanted = from_sources(columns, sources) if joint else {}, {}
        for node in joint:
            weights = np.ones(len(filled[node.columns[0]]))
            value = Evaluator(filled, formula, Memory(), weights).variable(node)
            lacks = undefined_rows(without_contrast(value))
            for name in filter(gaps.__contains__, node.columns):
                if (flags := gaps[name] & lacks).any():
                    wanted[name], culprit = wanted.get(name, False) | flags, node
        if not wanted:
            return sources
    raise DataError(
        f"{culprit.text} has no value in some rows, whichever observed value of "
        f"{listed(wanted)} is imputed. Compute it as a column first, and impute that."
    )
