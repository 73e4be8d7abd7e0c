"""Completed tables: knowing several when they are given, and which columns were filled."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

_ROLES = (
    "filled",
    "sources",  # the columns that they were predicted from
    "known",  # all that the table had
    "numbers",  # the sources that entered as a straight line
    "ordered",
    "within",  # constant columns, such as the arm of a trial that is imputed apart
    "unique",  # the rows' identifiers, which become groups if the table is reshaped
    "honoured",  # no columns, but the parts of a model that the imputation was told of
)


def are_tables(data: Any) -> bool:
    """Whether the data are a sequence of tables, and not one table or a list of records."""
    is_sequence = isinstance(data, Sequence) and not isinstance(data, str | bytes)
    return is_sequence and len(data) > 0 and hasattr(data[0], "columns")


def mark_imputed(table: pd.DataFrame, mark: Mapping[str, Iterable[str]]) -> None:
    """Record what was imputed in ``attrs``, which pandas hands on to copies and slices."""
    if mark.get("filled"):
        table.attrs["imputed"] = {
            r: list(dict.fromkeys(mark.get(r, ()))) for r in _ROLES
        }


def imputed_in(table: pd.DataFrame) -> dict[str, list[str]]:
    """Return the columns that were filled, and what else `impute` recorded, by role."""
    mark = table.attrs.get("imputed")
    mark = mark if isinstance(mark, Mapping) else {}
    return {role: list(mark.get(role, ())) for role in _ROLES}


def possibly_filled(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """Return the names that were filled, or that are new since and so may derive from them."""
    mark = imputed_in(table)
    if not mark["filled"]:
        return []
    return [
        name
        for name in dict.fromkeys(names)
        if name in mark["filled"] or name not in mark["known"]
    ]
