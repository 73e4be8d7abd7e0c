"""Finding columns and labels that a table spells in another letter case."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from ordstat.data.frames import is_partitioned
from ordstat.data.imputed import imputed_in, mark_imputed
from ordstat.levels import by_folded_case


def columns_spelt_as(
    table: pd.DataFrame, wanted: Iterable[str], twins: Collection[str] = ()
) -> pd.DataFrame:
    """Rename the columns that match a `wanted` name but for case, if only one can.

    The table may be pandas' or Dask's. `twins` are known to be other columns, as R's row
    numbers ``X`` are beside a predictor ``x``.
    """
    names = dict.fromkeys(wanted)
    if not (absent := [name for name in names if name not in table.columns]):
        return table
    columns, asked = by_folded_case(table.columns), by_folded_case(names)
    matches = {columns.get(name.casefold()): name for name in absent}
    renamed = {
        old: new
        for old, new in matches.items()
        if old is not None and old not in twins and new.casefold() in asked
    }
    if not renamed:
        return table
    changed = table.rename(columns=renamed)
    if not is_partitioned(changed):
        _rename_notes(changed, renamed)
    return changed


def twins_among(names: Collection[str]) -> tuple[str, ...]:
    """Return the names that only letter case tells apart."""
    if len(set(map(str.casefold, names))) == len(names):
        return ()
    single = by_folded_case(names)
    return tuple(name for name in names if name.casefold() not in single)


def _rename_notes(table: pd.DataFrame, renamed: Mapping[Any, str]) -> None:
    """What is known of the columns is kept by their names."""
    for key in ("labels", "codes"):
        if isinstance(notes := table.attrs.get(key), Mapping):
            table.attrs[key] = {renamed.get(k, k): note for k, note in notes.items()}
    roles = imputed_in(table).items()
    mark_imputed(table, {r: [renamed.get(n, n) for n in names] for r, names in roles})


def labels_spelt_as(
    column: "pd.Series[Any]", labels: Sequence[Hashable]
) -> "pd.Series[Any]":
    """Respell the values that match one of the `labels` but for case, if only one can."""
    if column.dtype.kind != "O":
        return column
    known, folded = set(labels), by_folded_case(labels)
    respelt = {
        value: folded[value.casefold()]
        for value in column.dropna().unique()
        if isinstance(value, str) and value not in known and value.casefold() in folded
    }
    if not respelt:
        return column
    changed = column.astype(object).map(lambda value: respelt.get(value, value))
    return (
        changed.astype("string")
        if isinstance(column.dtype, pd.StringDtype)
        else changed
    )
