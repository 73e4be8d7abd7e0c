"""What a file says about its columns, kept in the table's ``attrs``."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ordstat.data.frames import column_of
from ordstat.data.ranks.scales import non_answers


class _Shallow(dict[str, Any]):
    """A dict that is copied shallowly.

    pandas deep-copies ``attrs`` for every column taken, which is slow for a long
    survey.
    """

    def __deepcopy__(self, memo: Any) -> "_Shallow":
        return _Shallow(self)

    def __reduce__(self) -> Any:
        return dict, (dict(self),)


def attach_labels(
    table: pd.DataFrame, labels: Mapping[str, str], codes: Mapping[str, Any]
) -> None:
    """Record each column's question or label, and the code of each of its value labels."""
    for key, given in (("labels", labels), ("codes", codes)):
        if kept := _Shallow({name: value for name, value in given.items() if value}):
            table.attrs[key] = kept


def codes_in(table: "pd.DataFrame | pd.Series[Any]", name: str) -> Mapping[str, Any]:
    """Return the code of each of a column's value labels."""
    by_column = table.attrs.get("codes")
    codes = by_column.get(name) if isinstance(by_column, Mapping) else None
    return codes if isinstance(codes, Mapping) else {}


def value_labels(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    by_column = {name: codes_in(table, name) for name in map(str, table.columns)}
    return {
        name: {str(label): code for label, code in codes.items()}
        for name, codes in by_column.items()
        if codes
    }


def non_answer_codes(table: pd.DataFrame, name: str) -> dict[Any, str]:
    """Return the codes in a column of numbers whose labels say that they are no answer."""
    codes = codes_in(table, name)
    if not codes or column_of(table, name).dtype.kind not in "iuf":
        return {}
    return {codes[label]: label for label in non_answers(list(map(str, codes)))}


def without_non_answers(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its `non_answer_codes` as missing values."""
    changed = table.copy(deep=False)
    for name in table.columns.drop_duplicates(keep=False):
        if codes := non_answer_codes(table, name):
            changed[name] = table[name].mask(table[name].isin(codes))
    return changed


def variable_labels(table: pd.DataFrame) -> dict[str, str]:
    labels = table.attrs.get("labels")
    pairs = labels.items() if isinstance(labels, Mapping) else ()
    return {str(name): str(label) for name, label in pairs if label}
