"""Giving all partitions the same categories, where a term may read their codes or order."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ordstat.errors import DataError
from ordstat.formula.missing import builtin_name
from ordstat.formula.syntax import Node
from ordstat.formula.vocabulary import FACTORS
from ordstat.partitions.table import Partitions, stacked


def shared_categories(partitions: Partitions, *nodes: Node) -> dict[Any, Any]:
    """By column, the type that ``.compute()`` would give it. Each file may have its own."""
    own = partitions.only(
        set(_computed_with(*nodes))
        & set(map(str, partitions.empty.select_dtypes("category").columns))
    )
    if not len(own.empty.columns):
        return {}

    def join(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
        both = stacked([one, other])
        for name in both.columns:
            is_ordered = one[name].cat.ordered or other[name].cat.ordered
            if is_ordered and not both[name].cat.ordered:
                raise DataError(
                    f"{name} has other ordered categories in some partitions than in others, "
                    "so their order is unknown. Give all the same, with "
                    ".astype(pd.CategoricalDtype([...], ordered=True))."
                )
        return both

    found = own.reduce(lambda partition, _: partition.iloc[:0].astype("category"), join)
    assert found is not None
    return found.dtypes.to_dict()


def _computed_with(*nodes: Node) -> Iterator[str]:
    """The columns inside calls, other than those that go by the labels alone."""
    for node in nodes:
        for part in node.walk():
            if builtin_name(part) not in FACTORS:
                yield from (c.value for c in part.children if c.kind == "column")
