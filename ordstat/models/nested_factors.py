"""Factors that lie within others, as lines do within families.

A family cannot be set without one of its own lines, so it is averaged over them.
"""

from collections.abc import Collection, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ordstat.errors import listed
from ordstat.formula.groups import lies_within
from ordstat.models.fitted_model import FittedModel
from ordstat.notes import Note
from ordstat.system.arrays import Floats


def nested_factors(fitted: FittedModel, observed: pd.DataFrame) -> list[list[str]]:
    """Return the columns of each set of nested factors, outermost first."""
    if fitted.aliases is None:  # nesting always leaves some columns without rows
        return []
    names = [n.columns[0] for n in fitted.recipe.levels if len(n.columns) == 1]
    codes = {
        name: pd.factorize(observed[name], use_na_sentinel=False)[0] for name in names
    }
    terms = [
        {n for node in term for n in node.columns} for term in fitted.formula.terms
    ]

    def is_within(inner: str, outer: str) -> bool:
        if lies_within(codes[outer], codes[inner]):
            return False  # as when one is a copy of the other
        n_cells = len(observed[[inner, outer]].drop_duplicates())
        is_crossed = n_cells == (codes[inner].max() + 1) * (codes[outer].max() + 1)
        is_written = {outer} in terms and all(
            outer in columns for columns in terms if inner in columns
        )
        return lies_within(codes[inner], codes[outer]) or (
            is_written and not is_crossed
        )

    outside: dict[str, set[str]] = {name: set() for name in codes}
    sets = {name: {name} for name in codes}
    for pair in combinations(codes, 2):
        for inner, outer in (pair, pair[::-1]):
            if is_within(inner, outer):
                outside[inner].add(outer)
                joined = sets[inner] | sets[outer]
                sets |= dict.fromkeys(joined, joined)
    distinct = {frozenset(columns) for columns in sets.values() if len(columns) > 1}
    return sorted(
        sorted(columns, key=lambda n: (len(outside[n]), n)) for columns in distinct
    )


def nested_cells(
    fitted: FittedModel, observed: pd.DataFrame, weights: Floats, by: Collection[Any]
) -> list["pd.Series[float]"]:
    """Return the weight of each combination, in each set that ``by=`` does not divide."""
    rows = pd.Series(weights)
    return [
        rows.groupby([observed[name] for name in names], observed=True).sum()
        for names in nested_factors(fitted, observed)
        if not set(names) & set(by)
    ]


def balanced(cells: "pd.Series[float]") -> "pd.Series[float]":
    """Return the combinations, with equal weights for the levels within each outer one."""
    keys, weights = cells.index.to_frame(index=False), np.ones(len(cells))
    for depth, name in enumerate(keys.columns[1:], start=1):
        within = keys.groupby(list(keys.columns[:depth]), observed=True)[name]
        weights /= within.transform("nunique").to_numpy()
    return pd.Series(weights, cells.index)


def grid_weights(
    fitted: FittedModel,
    observed: pd.DataFrame,
    grid: pd.DataFrame,
    fixed: Collection[str],
) -> Floats:
    """Weight a balanced grid's rows, with 0 for combinations that cannot occur."""
    weights = np.ones(len(grid))
    for cells in nested_cells(fitted, observed, np.ones(len(observed)), ()):
        names = list(cells.index.names)
        if not set(names) & set(fixed):
            cell_weights = balanced(cells).reindex(
                pd.MultiIndex.from_frame(grid[names])
            )
            weights *= cell_weights.fillna(0).to_numpy()
    return weights


def completions(
    cells: "pd.Series[float]", fixed: Mapping[str, Any]
) -> list[tuple[dict[str, Any], float]]:
    """Return the combinations that have the `fixed` values, with their shares.

    There are none if no column of the set is fixed.
    """
    keys = cells.index.to_frame(index=False)
    chosen = {name: [fixed[name]] for name in map(str, keys.columns) if name in fixed}
    if not chosen:
        return []
    is_kept = keys[list(chosen)].isin(chosen).all(axis=1).to_numpy()
    shares = cells[is_kept] / cells[is_kept].sum()
    records: Any = keys[is_kept].to_dict("records")
    return list(zip(records, shares, strict=True))


def aliasing_by_nesting(fitted: FittedModel, observed: pd.DataFrame) -> Note | None:
    """Explain the dropped columns, if only a nesting that the formula states has caused them."""
    recipe = fitted.recipe
    dropped = set(fitted.aliased())
    names = recipe.names_of("location")
    by_term = zip(
        fitted.formula.terms, recipe.columns_by_term("location").values(), strict=True
    )
    terms = [
        ({n for node in term for n in node.columns}, columns)
        for term, columns in by_term
    ]
    said = []
    for outer, *inner in nested_factors(fitted, observed):
        if all(outer in used for used, _ in terms if used & set(inner)):
            within = (columns for used, columns in terms if used <= {outer, *inner})
            dropped -= {names[column] for columns in within for column in columns}
            said.append(f"{listed(inner)} within {outer}")
    if dropped or not said:
        return None
    return Note(
        "nested_factors",
        f"The formula nests {listed(said)}, so each coefficient there is a difference from the "
        "level of its own group that has none.",
        "contrasts() compares any two levels.",
    )
