"""Reading ``subset=``: which rows of the table an analysis is about."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.spelling import columns_spelt_as
from ordstat.data.weights import valid_weights, weights_column
from ordstat.errors import DataError, OrdstatError, option, shown
from ordstat.formula.evaluation import Memory
from ordstat.formula.scope import UNTRUSTED, Captured, columns_meant
from ordstat.formula.syntax import Node, column_node
from ordstat.formula.terms import Formula, read_formula
from ordstat.notes import message_of
from ordstat.rows.response import response_columns, response_values
from ordstat.system.arrays import Bools

_EXAMPLE = (
    "Write a condition such as " + option("subset", "age >= 18 & arm == 'a'") + "."
)


@dataclass(frozen=True)
class Subset:
    is_inside: Bools
    """For each row of the whole table. As in R, a missing value leaves the row out."""
    n_missing: int
    condition: Formula | None
    """If it was given as text, a formula that has it as its response."""
    text: str

    def cut(self, weights: Any) -> Any:
        """Return an array's weights of the rows inside. A column's name stays as it is."""
        is_by_label = isinstance(weights, pd.Series) and weights.index.is_unique
        is_array = isinstance(weights, np.ndarray | pd.Series) and not is_by_label
        return weights[self.is_inside] if is_array else weights


def read_condition(
    text: str, table: pd.DataFrame, caller: Mapping[str, Any]
) -> Formula:
    """Read a subset as a formula's response. A column's name needs no backticks here."""
    if text in map(str, table.columns):
        return read_formula(f"{column_node(text).text} ~ 1", table, caller)
    read = read_formula(f"I({text}) ~ 1", table, caller)
    if read.response.children[0] != Node("external", "I"):
        return read
    # The outer I is ours, even if the caller has a function of that name.
    ours = Node("builtin", "I", text="I")
    response = replace(read.response, children=(ours, *read.response.children[1:]))
    used = {node.value for node in response.walk() if node.kind == "external"}
    used |= read.captured.keys() & {UNTRUSTED}
    captured = Captured({name: read.captured[name] for name in sorted(used)})
    return replace(read, response=response, captured=captured)


def spelt_as_in_subset(table: Any, text: str, caller: Mapping[str, Any]) -> Any:
    return columns_spelt_as(table, columns_meant(f"I({text})", table, caller))


def read_subset(
    given: Any, table: pd.DataFrame, caller: Mapping[str, Any], weights: Any
) -> Subset:
    """Read ``subset=``. A summary in it, such as a median, counts rows by their `weights`."""
    if isinstance(given, str):
        table = spelt_as_in_subset(table, given, caller)
        with blamed_on_subset(given):
            condition = read_condition(given, table, caller)
        subset = subset_where(condition, given, table, weights)
    else:
        subset = _of_values(
            weights_column(given, table, "subset", "truth value"), None, ""
        )
    if not subset.is_inside.any():
        raise no_row_inside(subset.text)
    return subset


def subset_where(
    condition: Formula, text: str, table: pd.DataFrame, weights: Any = None
) -> Subset:
    """Evaluate the condition. No row need meet it, since the table may be one partition."""
    # A weight need be valid only inside the subset, where it is checked later.
    counts = valid_weights(weights, table, "weights", np.zeros(len(table), dtype=bool))
    counts = np.where(np.isfinite(counts) & (counts > 0), counts, 0)
    with blamed_on_subset(text):
        present, values = response_values(
            condition, response_columns(condition, table), Memory(), counts
        )
    values = values.set_axis(np.flatnonzero(present)).reindex(range(len(table)))
    return _of_values(values, condition, text)


@contextmanager
def blamed_on_subset(text: str) -> Iterator[None]:
    try:
        yield
    except OrdstatError as error:
        raise type(error)(
            f"The subset {shown(text)} cannot be used. "
            + message_of(error)
            + " "
            + _EXAMPLE
        ) from None


def no_row_inside(text: str) -> DataError:
    return DataError(
        f"No row is in the subset{text and f' {shown(text)}'}. Check the condition, "
        "and the spelling of any level in it."
    )


def _of_values(
    values: "pd.Series[Any]", condition: Formula | None, text: str
) -> Subset:
    if not values.dropna().isin([True, False]).all():
        stray = values[values.notna() & ~values.isin([True, False])].iloc[0]
        raise DataError(
            f"The subset{text and f' {shown(text)}'} must be True or False in each row, not "
            f"{shown(stray)}. " + _EXAMPLE
        )
    is_inside = values.isin([True]).to_numpy(bool)
    return Subset(is_inside, int(values.isna().sum()), condition, text)
