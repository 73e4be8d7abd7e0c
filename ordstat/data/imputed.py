"""Completed tables: knowing several when they are given, and which columns were filled."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

_ROLES = ("filled", "sources", "known")


def are_tables(data: Any) -> bool:
    """Whether it is a sequence of tables, and not one table or a list of records."""
    is_sequence = isinstance(data, Sequence) and not isinstance(data, str | bytes)
    return is_sequence and len(data) > 0 and hasattr(data[0], "columns")


def mark_imputed(table: pd.DataFrame, mark: Mapping[str, Iterable[str]]) -> None:
    """pandas hands ``attrs`` on to copies and slices, so the mark follows the values."""
    if mark.get("filled"):
        table.attrs["imputed"] = {r: list(dict.fromkeys(mark[r])) for r in _ROLES}


def imputed_in(table: pd.DataFrame) -> dict[str, list[str]]:
    """The columns that were filled, their sources, and all that were known at the time."""
    mark = table.attrs.get("imputed")
    mark = mark if isinstance(mark, Mapping) else {}
    return {role: list(mark.get(role, ())) for role in _ROLES}


def possibly_filled(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """A column that was added or renamed since may have been made from imputed values."""
    mark = imputed_in(table)
    if not mark["filled"]:
        return []
    return [
        name
        for name in dict.fromkeys(names)
        if name in mark["filled"] or name not in mark["known"]
    ]
