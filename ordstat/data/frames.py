"""Accepting a table in any of the usual forms, and reducing its columns to five types."""

import datetime
import decimal
import math
import numbers
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.imputed import are_tables
from ordstat.errors import (
    DataError,
    UnsupportedError,
    counted,
    listed,
    shown,
    suggestion,
)
from ordstat.notes import Wording, joined
from ordstat.system.arrays import Bools, Ints

_LARGE_CELLS = 1_000_000

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_DTYPES: Any = {"boolean": "boolean", "string": "string", "interval": "category"}
_NUMBER_TYPES = (numbers.Real, decimal.Decimal)
_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, pd.Period)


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


def as_series(values: Any) -> "pd.Series[Any]":
    """Make one column from a pandas or polars Series, an array or a list."""
    if isinstance(values, pd.Series):
        return values
    return _polars_column(values) if _is_polars(values) else pd.Series(values)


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


def is_partitioned(data: object) -> bool:
    """Whether the data are a Dask DataFrame. Asking does not import Dask."""
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "to_parquet")


def needs_all_rows(what: str, instead: str = "") -> UnsupportedError:
    fact = f"{what} needs all the rows at once, so it does not work over partitions."
    remedy = Wording(
        "Bring the table into memory with .compute(), or a part of it with "
        ".sample(frac=0.01).compute(), and use that.",
        "Name a single file in place of the folder.",
    )
    return UnsupportedError(joined((fact, instead, remedy)))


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


def no_such_column(name: Hashable, columns: list[Any]) -> str:
    return (
        f"The data have no column {shown(name)}.{suggestion(name, columns)} "
        f"Their columns are: {listed(map(str, columns), most=20) or 'none'}."
    )


def rows_where(index: "pd.Index[Any]", mask: Bools) -> str:
    """Describe the flagged rows for a message, as in ``3 rows (first at index 7)``."""
    first = shown(index[int(mask.argmax())])
    if mask.sum() == 1:
        return Wording(f"the row at index {first}", without_rows="one row")
    example = Wording(f" (first at index {first})", without_rows="")
    return counted(mask.sum(), "row") + example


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


def clean_column(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Return the column as float64, boolean, string or category; times pass through."""
    dtype = column.dtype
    if dtype == np.float64 or isinstance(dtype, pd.CategoricalDtype | pd.StringDtype):
        return column
    if isinstance(dtype, pd.SparseDtype):
        dense = pd.Series(np.asarray(column), column.index, name=column.name)
        return clean_column(dense)
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
        import pyarrow

        values = pyarrow.array(column).to_pandas().array
        return pd.Series(values, column.index, name=column.name)
    if dtype.kind == "b":
        return column.astype("boolean")
    if dtype.kind in "iuf":
        return _as_numbers(column)
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype):
        return column
    return _from_objects(column.astype(object))


def _as_numbers(column: "pd.Series[Any]") -> "pd.Series[Any]":
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        values = column.to_numpy(dtype=np.float64)  # looking for NA would take longer
    else:
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    may_be_whole = column.dtype.kind in "iuO"
    is_long = may_be_whole and np.fmax.reduce(abs(values), initial=0) >= 2**53
    if is_long and column.nunique() > pd.Series(values).nunique():
        raise DataError(
            f"{column.name} holds whole numbers too long to tell apart as floats. If they "
            "are codes, convert them to text; if not, subtract their smallest."
        )
    return pd.Series(values, column.index, name=column.name, copy=False)


def _from_objects(column: "pd.Series[Any]") -> "pd.Series[Any]":
    present = column.notna().to_numpy()
    column = column.where(present, None)
    kind = pd.api.types.infer_dtype(column[present])
    if kind in _NUMBER_KINDS:
        return _as_numbers(column)
    if kind in _DTYPES:
        return column.astype(_DTYPES[kind])
    if is_time(column):
        return column
    is_number = np.array([isinstance(v, _NUMBER_TYPES) for v in column])
    is_text = np.array([isinstance(v, str) for v in column])
    if (is_number == present).all():
        return _as_numbers(column)
    usual, usual_name = is_number, "numbers"
    if is_text.sum() > (is_number & present).sum():
        usual, usual_name = is_text, "text"
    stray = present & ~usual
    value = column.iloc[int(stray.argmax())]
    mixture = f"mixes {usual_name} with" if (usual & present).any() else "holds"
    raise DataError(
        f"{column.name} {mixture} values such as {shown(value)} "
        f"({type(value).__name__}), in {rows_where(column.index, stray)}. Make the "
        "column all real numbers or all text, with missing values as None or NaN."
    )


def is_time(column: "pd.Series[Any]") -> bool:
    """Whether a clean column holds dates, times or durations."""
    if column.dtype == object:
        return isinstance(next(iter(column.dropna()), None), _TIME_TYPES)
    return column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)


def float32_as_decimals(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Convert float32 labels to the decimals they stand for: 0.1, not 0.100000001."""
    if column.dtype.kind != "f" or column.dtype.itemsize != 4:  # type: ignore[union-attr]
        return column
    codes, distinct = pd.factorize(column.to_numpy(np.float32, na_value=np.nan))
    decimals = np.append(distinct.astype(str).astype(float), np.nan)
    return pd.Series(decimals[codes], column.index, name=column.name)


@np.errstate(all="ignore")
def is_surely_finite(column: "pd.Series[Any]") -> bool:
    """Test quickly for finite values. Very large numbers fail the test too."""
    if column.dtype != np.float64:
        return False
    values: Any = column.values
    return math.isfinite(values @ values)


def check_finite(column: "pd.Series[Any]") -> None:
    if column.dtype != np.float64 or is_surely_finite(column):
        return
    if (infinite := np.isinf(column.to_numpy())).any():
        raise DataError(
            f"{column.name} is infinite in {rows_where(column.index, infinite)}. "
            "Correct the value, or set it to missing to leave the row out."
        )


def with_values_from(table: pd.DataFrame, sources: Mapping[str, Ints]) -> pd.DataFrame:
    """Return a copy of the table, in which each row of some columns has its source's value."""
    filled, names = table.copy(), list(map(str, table.columns))
    for name, rows in sources.items():
        place = names.index(name)
        column = table.iloc[:, place]
        taken = column.array.take(rows)
        filled.isetitem(place, pd.Series(taken, table.index, column.dtype, copy=False))  # type: ignore[arg-type]
    return filled
