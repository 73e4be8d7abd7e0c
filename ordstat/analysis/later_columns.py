"""Columns that were added to completed tables: whether the imputation knew what they hold."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from ordstat.data.frames import column_of
from ordstat.data.imputed import imputed_in
from ordstat.imputation.derived import NEARLY_LINEAR, is_recoding, share_explained

Origin: TypeAlias = Literal["arm", "computed", "likely", "untold", "unused"]
"""Where a later column came from.

- arm: it recodes an arm that was imputed apart.
- computed: it recodes or adds up columns that the imputation used.
- likely: those columns explain most of it.
- untold: the tables were reshaped or stacked since, so there is no telling.
- unused: it holds something that the imputation did not know.
"""

_LINEAR = 0.999


def origins(table: pd.DataFrame, names: Iterable[str]) -> dict[str, Origin]:
    """Tell the origin of each of these columns that the imputed table did not have."""
    known = imputed_in(table)["known"]
    return {name: _origin(table, name) for name in names if known and name not in known}


def recoded_from(table: pd.DataFrame, name: str, among: Iterable[str]) -> list[str]:
    column, present = column_of(table, name), set(map(str, table.columns))
    return [
        each
        for each in among
        if each in present and is_recoding(column, column_of(table, each))
    ]


def _origin(table: pd.DataFrame, name: str) -> Origin:
    mark, column = imputed_in(table), column_of(table, name)
    if recoded_from(table, name, mark["within"]):
        return "arm"
    sources = [each for each in mark["sources"] if each in set(map(str, table.columns))]
    if recoded_from(table, name, sources):
        return "computed"
    share = share_explained(column, [column_of(table, each) for each in sources])
    if share > _LINEAR:
        return "computed"
    codes = pd.factorize(column)[0]
    is_in_blocks = np.count_nonzero(np.diff(codes)) == codes.max() < len(codes) / 10
    if is_in_blocks or len(sources) < len(mark["sources"]):
        return "untold"
    return "likely" if share > NEARLY_LINEAR else "unused"
