"""Reading the two samples of a Wilcoxon test."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats
from ordstat.data.columns import check_finite, clean_column
from ordstat.data.frames import as_series
from ordstat.errors import DataError, DataWarning, counted, warn


def read_samples(a: Any, b: Any, paired: bool) -> tuple[Floats, Floats]:
    """Return numbers without missing values. Ordered categoricals become positions."""
    if b is None and not paired:
        raise DataError("The rank-sum test needs two samples. Pass b, or paired=True.")
    are_series = isinstance(a, pd.Series) and isinstance(b, pd.Series)
    if paired and are_series and not a.index.equals(b.index):
        are_unique = a.index.is_unique and b.index.is_unique
        if not are_unique or set(a.index) != set(b.index):
            raise DataError(
                "The two Series have different indexes, so their pairs are unclear. "
                "Align them, or pass .to_numpy() to pair them by position."
            )
        b = b.loc[a.index]
    first = _column(a, "a")
    second = pd.Series(0.0, first.index) if b is None else _column(b, "b")
    x, y = _as_numbers(first, second)
    if paired and len(x) != len(y):
        raise DataError(
            f"Paired samples must be equally long, but a has {len(x):,} values and b "
            f"has {len(y):,}. For independent samples pass paired=False."
        )
    lost_x, lost_y = np.isnan(x), np.isnan(y)
    if paired:
        lost_x = lost_y = lost_x | lost_y
    if lost_x.all() or lost_y.all():
        raise DataError("A sample has no values to test. Check it for missing values.")
    if lost := lost_x.sum() + (0 if paired else lost_y.sum()):
        what = counted(lost, "incomplete pair" if paired else "missing value")
        message = f"The test leaves out {what}. Drop them first to silence this."
        warn(DataWarning(message))
    return x[~lost_x], y[~lost_y]


def _column(values: Any, name: str) -> "pd.Series[Any]":
    if np.asarray(values, dtype=object).ndim != 1:
        raise DataError(f"{name} must be one list, array or Series of numbers.")
    column = clean_column(as_series(values).rename(name))
    check_finite(column)
    return column


def _as_numbers(a: "pd.Series[Any]", b: "pd.Series[Any]") -> tuple[Floats, Floats]:
    if all(column.dtype.kind in "fb" for column in (a, b)):
        return a.to_numpy(float, na_value=np.nan), b.to_numpy(float, na_value=np.nan)
    is_ordered = isinstance(a.dtype, pd.CategoricalDtype) and a.cat.ordered
    if is_ordered and a.dtype == b.dtype:
        x, y = (np.where(c.notna(), c.cat.codes, np.nan) for c in (a, b))
        return x, y
    raise DataError(
        "a and b must both be numbers, or ordered categoricals with the same levels. "
        "Convert them."
    )
