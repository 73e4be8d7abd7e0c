"""Accepting a table in any of the usual forms."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Bools
from ordstat.data.imputed import are_tables
from ordstat.errors import (
    DataError,
    DataWarning,
    UnsupportedError,
    counted,
    listed,
    shown,
    suggestion,
    warn,
)

_LARGE_CELLS = 1_000_000


def as_frame(data: Any, *, copy: bool = False) -> pd.DataFrame:
    """Make a pandas frame from pandas, polars, Arrow, a dict of columns or records."""
    if isinstance(data, pd.DataFrame):
        if data.columns.nlevels > 1:
            raise DataError(
                "The data have several rows of column names. Give each column one name."
            )
        # Under copy-on-write, an edit to a large table copies it then, so we need not now.
        has_copy_on_write = int(pd.__version__.partition(".")[0]) >= 3
        is_shared = has_copy_on_write and data.size > _LARGE_CELLS
        return data.copy(deep=not is_shared) if copy else data
    if is_partitioned(data):
        raise needs_all_rows("This")
    if isinstance(data, pd.Series):
        return as_frame(data.to_frame().T.infer_objects(), copy=copy)
    if isinstance(data, Mapping):
        return _from_columns(data)
    if _is_polars(data) and hasattr(data, "collect_schema"):
        columns = data.lazy().collect().get_columns()
        return pd.DataFrame({column.name: _polars_column(column) for column in columns})
    if hasattr(data, "to_pandas") and hasattr(data, "column_names"):
        return as_frame(data.to_pandas(), copy=copy)
    is_records = isinstance(data, list) and all(isinstance(r, Mapping) for r in data)
    if is_records or (isinstance(data, np.ndarray) and data.dtype.names):
        return pd.DataFrame(data).copy()
    if are_tables(data):
        raise DataError(
            f"This takes one table, but was given {len(data)}. If they were imputed, pass the "
            "table as it was before."
        )
    raise DataError(
        "The data must be a table with named columns (a pandas or polars DataFrame, "
        f"or a dict of columns), not a {type(data).__name__}."
    )


def is_partitioned(data: object) -> bool:
    """Whether it is a Dask DataFrame. Asking does not import Dask."""
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "to_parquet")


def needs_all_rows(what: str, instead: str = "") -> UnsupportedError:
    return UnsupportedError(
        f"{what} needs all the rows at once, so it does not work over partitions. {instead}"
        f"{instead and ' '}Bring the table into memory with .compute(), or a part of it with "
        ".sample(frac=0.01).compute(), and use that."
    )


def as_series(values: Any) -> "pd.Series[Any]":
    """Make one column from a pandas or polars Series, an array or a list."""
    if isinstance(values, pd.Series):
        return values
    return _polars_column(values) if _is_polars(values) else pd.Series(values)


def column_of(frame: pd.DataFrame, name: Hashable) -> "pd.Series[Any]":
    """Return the one column called `name`."""
    if name not in frame.columns:
        labels = [label for label in frame.columns if str(label) == name]
        if not labels:
            raise DataError(no_such_column(name, list(frame.columns)))
        name = labels[0]
    column: Any = frame[name]
    if isinstance(column, pd.DataFrame):
        raise DataError(
            f"The data have {column.shape[1]} columns named {shown(name)}. "
            "Rename or drop all but one."
        )
    return column  # type: ignore[no-any-return]


def stacked(
    top: pd.DataFrame, bottom: pd.DataFrame, needed: Iterable[str]
) -> pd.DataFrame:
    """Put `bottom` under `top`, in the columns of `top` and with its order of categories."""
    for required in needed:
        column_of(bottom, required)
    bottom = bottom.reindex(columns=top.columns)
    both = pd.concat([top.astype(object), bottom.astype(object)])
    for name, dtype in top.dtypes.to_dict().items():
        if isinstance(dtype, pd.CategoricalDtype):
            known = dtype.categories
            unseen = pd.Index(both[name].dropna().unique()).difference(known)
            if len(unseen) and dtype.ordered:
                raise DataError(
                    f"In the test rows {name} has {listed(map(shown, unseen))}, whose place "
                    "in its order is unknown. Give both tables the same categories."
                )
            categories = known.append(unseen) if len(unseen) else known
            both[name] = pd.Categorical(both[name], categories, dtype.ordered)
    return both.infer_objects()


def no_such_column(name: Hashable, columns: list[Any]) -> str:
    return (
        f"The data have no column {shown(name)}.{suggestion(name, columns)} "
        f"Their columns are: {listed(map(str, columns), most=20) or 'none'}."
    )


def rows_where(index: "pd.Index[Any]", mask: Bools) -> str:
    """Describe the flagged rows for a message, as in ``3 rows (first at index 7)``."""
    first = shown(index[int(mask.argmax())])
    if mask.sum() == 1:
        return f"the row at index {first}"
    return f"{counted(mask.sum(), 'row')} (first at index {first})"


def warn_about_data(message: str) -> None:
    warn(DataWarning(message))


def _is_polars(data: object) -> bool:
    return any(c.__module__.startswith("polars.") for c in type(data).__mro__)


def _polars_column(column: Any) -> "pd.Series[Any]":
    # polars' own to_pandas() needs pyarrow, and forgets that an Enum is ordered.
    if type(column.dtype).__name__ == "Enum":
        categories = column.dtype.categories.to_list()
        values: Any = pd.Categorical(column.to_list(), categories, ordered=True)
    else:
        values = column.to_numpy() if column.dtype.is_numeric() else column.to_list()
    return pd.Series(values, name=column.name)


def _from_columns(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {k: as_series(v) if _is_polars(v) else v for k, v in data.items()}
    lengths = {k: len(v) for k, v in columns.items() if pd.api.types.is_list_like(v)}
    if len(set(lengths.values())) > 1:
        sizes = listed(f"{name} has {length}" for name, length in lengths.items())
        raise DataError(f"The columns differ in length: {sizes}. Make them equal.")
    try:
        return pd.DataFrame(columns, index=None if lengths else [0], copy=True)
    except (ValueError, TypeError) as error:
        raise DataError(
            f"The dict is not a table ({error}). Give each column as a flat list."
        ) from None
