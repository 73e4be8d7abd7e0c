"""What a file says about its columns, kept in the table's ``attrs``."""

from collections.abc import Mapping
from typing import Any

import pandas as pd


class _Shallow(dict[str, Any]):
    """pandas deep-copies ``attrs`` for every column taken, which is slow for a long survey."""

    def __deepcopy__(self, memo: Any) -> "_Shallow":
        return _Shallow(self)

    def __reduce__(self) -> Any:
        return dict, (dict(self),)


def attach_labels(
    table: pd.DataFrame, labels: Mapping[str, str], codes: Mapping[str, Any]
) -> None:
    """`labels` describe columns, and `codes` give the code of each of a column's labels."""
    for key, given in (("labels", labels), ("codes", codes)):
        if kept := _Shallow({name: value for name, value in given.items() if value}):
            table.attrs[key] = kept


def codes_in(table: pd.DataFrame, name: str) -> Mapping[str, Any]:
    codes = table.attrs.get("codes")
    found = codes.get(name) if isinstance(codes, Mapping) else None
    return found if isinstance(found, Mapping) else {}


def variable_labels(table: pd.DataFrame) -> dict[str, str]:
    labels = table.attrs.get("labels")
    found = labels.items() if isinstance(labels, Mapping) else ()
    return {str(name): str(label) for name, label in found if label}
