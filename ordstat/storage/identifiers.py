"""Telling identifiers and single rows' values from the levels and settings of a model."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import column_of
from ordstat.formula.factors import Factor
from ordstat.formula.missing import builtin_name
from ordstat.formula.syntax import Node
from ordstat.models.fitted import FittedModel
from ordstat.storage.saved import Saved

MOST_CATEGORIES = 20
"""A column with no more distinct values than this is not taken for identifiers."""
FEWEST_SHARING = 5
"""A value that this many rows share does not point to one of them."""
_MOST_VISITS = 20  # rows for each identifier, on average
_MOST_CODES = 3  # numbers such as 98 and 99 that a condition may list
_MOST_SETTINGS = 100  # knots, breaks and the like, in one list
_MOST_STEPS = 100  # of a scale such as 0 to 100


def individual_levels(fitted: FittedModel, nobs: float) -> Iterator[str]:
    """Describe each set of ranks or levels that belong to single rows, or nearly so."""
    if _is_continuous(fitted.levels.labels, nobs):
        count, name = len(fitted.levels), fitted.formula.response.label
        yield f"the {count:,} values of the continuous outcome {name}"
    recipe = fitted.recipe
    counts = {
        name: len(dtype.categories)
        for name, dtype in recipe.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype)
    }
    counts |= {node.label: len(levels) for node, levels in recipe.levels.items()}
    counts |= {
        node.label: len(transform.levels)
        for node, transform in recipe.memory.transforms.items()
        if isinstance(transform, Factor)
    }
    for name, count in counts.items():
        if count > MOST_CATEGORIES and nobs < FEWEST_SHARING * count:
            yield f"the {count:,} levels of {name}, which have a few rows each"


def _is_continuous(labels: Collection[Any], nobs: float) -> bool:
    ranks = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce")
    if ranks.hasnans:
        return len(ranks) > MOST_CATEGORIES and nobs < FEWEST_SHARING * len(ranks)
    values = np.unique(ranks.to_numpy(float))
    steps = np.ptp(values) / np.diff(values).min(initial=np.inf)
    is_scale = round(steps) <= _MOST_STEPS
    return not is_scale and (len(values) > MOST_CATEGORIES or nobs < 2 * len(values))


def identifiers_in(saved: Saved, table: pd.DataFrame | None) -> tuple[str, ...]:
    """Return which of "formula" and "subset" name individuals or groups of the table.

    Without the `table`, any value that a subset names is taken for an identifier.
    """
    groups, places = _grouping_columns(saved), []
    for place, variables in (
        ("formula", saved.formula_variables()),
        ("subset", saved.subset_condition()),
    ):
        is_wary = table is None and place == "subset"
        for node in (node for variable in variables for node in variable.walk()):
            sought = _values_sought(node, saved.captured)
            if _holds_long_list(node, saved) or any(
                is_wary or _are_identifiers(sought, name, table, name in groups)
                for name in (node.columns if sought else ())
            ):
                places.append(place)
                break
    return tuple(places)


def _grouping_columns(saved: Saved) -> set[str]:
    names = set(saved.fitted.formula.group_columns)
    if survey := saved.arguments.get("survey"):
        names |= set(survey.stages)
    if saved.robust and isinstance(saved.robust.cluster, str):
        names.add(saved.robust.cluster)
    return names


def _holds_long_list(node: Node, saved: Saved) -> bool:
    """Whether it stands for more values than any setting has, such as a table to look in."""
    if node.kind == "external":
        values = saved.captured.get(node.value)
    elif node.kind in ("list", "dict") or builtin_name(node) == "c":
        values = node.children
    else:
        values = saved.fitted.recipe.memory.statistics.get(node)
    return len(list(_flattened(values))) > _MOST_SETTINGS


def _values_sought(node: Node, captured: Mapping[str, Any]) -> set[Any]:
    """The values that a comparison or a call looks for in its columns."""
    if node.kind == "operator":
        takes_numbers = node.value in ("==", "!=", "%in%")
    elif node.kind == "call":
        words = {part.value for part in node.children if part.kind == "keyword"}
        takes_numbers = "exclude" in words or node.children[0].text.endswith(".isin")
    else:
        return set()
    settings = (n for part in node.children if not part.columns for n in part.walk())
    values = (
        captured.get(each.value) if each.kind == "external" else each.value
        for each in settings
        if each.kind in ("external", "constant")
    )
    kinds = (str, int, float, np.number) if takes_numbers else str
    return {v for v in _flattened(list(values)) if isinstance(v, kinds)}


def _flattened(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, pd.DataFrame):
        value = value.to_numpy()
    if pd.api.types.is_list_like(value):
        for each in value:
            yield from _flattened(each)
    else:
        yield value


def _are_identifiers(
    sought: set[Any], name: str, table: pd.DataFrame | None, is_group: bool
) -> bool:
    if table is None:
        return is_group or len(sought) > MOST_CATEGORIES
    column = column_of(table, name).dropna()
    distinct = set(column.drop_duplicates().tolist())
    # A list may name people who are not in the table, and they count too.
    if is_group or len(sought) > MOST_CATEGORIES:
        return True
    is_text = any(isinstance(value, str) for value in sought & distinct)
    if len(distinct) == len(column):
        return is_text or all(isinstance(v, str) or _is_whole(v) for v in distinct)
    is_sparse = MOST_CATEGORIES < len(distinct) > len(column) / _MOST_VISITS
    return is_sparse and (is_text or len(sought) > _MOST_CODES)


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | float) and float(value).is_integer()
