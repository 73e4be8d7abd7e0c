"""Completed tables: knowing several when they are given, and which columns were filled."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd


def are_tables(data: Any) -> bool:
    """Whether it is a sequence of tables, and not one table or a list of records."""
    is_sequence = isinstance(data, Sequence) and not isinstance(data, str | bytes)
    return is_sequence and len(data) > 0 and hasattr(data[0], "columns")


def mark_imputed(
    table: pd.DataFrame, filled: Iterable[str], sources: Iterable[str]
) -> None:
    """pandas hands ``attrs`` on to copies and slices, so the mark follows the values."""
    if filled := list(filled):
        table.attrs["imputed"] = {"filled": filled, "from": list(sources)}


def imputed_in(table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The columns that were filled, and those that they were predicted from."""
    mark = table.attrs.get("imputed")
    if not isinstance(mark, Mapping):
        return [], []
    return list(mark.get("filled", ())), list(mark.get("from", ()))
