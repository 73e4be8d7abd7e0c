"""Reducing pandas' many column types to five: number, truth, text, factor, time."""

import datetime
import decimal
import math
import numbers
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import rows_where
from ordstat.errors import DataError, shown

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_DTYPES: Any = {"boolean": "boolean", "string": "string", "interval": "category"}
_NUMBER_TYPES = (numbers.Real, decimal.Decimal)
_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, pd.Period)


def is_time(column: "pd.Series[Any]") -> bool:
    """Whether a clean column holds dates, times or durations."""
    if column.dtype == object:
        return isinstance(next(iter(column.dropna()), None), _TIME_TYPES)
    return column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)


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


def as_typed(column: "pd.Series[Any]") -> "pd.Series[Any]":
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


def _as_numbers(column: "pd.Series[Any]") -> "pd.Series[Any]":
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        values = column.to_numpy(dtype=np.float64)  # looking for NA would take longer
    else:
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    if (
        column.dtype.kind in "iuO"
        and np.fmax.reduce(abs(values), initial=0) >= 2**53
        and column.nunique() > pd.Series(values).nunique()
    ):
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
