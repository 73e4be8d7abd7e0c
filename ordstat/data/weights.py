"""Weights: reading them, and statistics that equal those of expanded rows."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats, Ints
from ordstat.data.columns import clean_column
from ordstat.data.counts import Counts, plain_weights
from ordstat.data.frames import as_series, column_of, rows_where
from ordstat.errors import DataError, LimitError, OptionError

MAX_EXPANDED_ROWS = 2_000_000


def read_weights(
    weights: object,
    frame: pd.DataFrame,
    option: str = "weights",
    used: Bools | None = None,
) -> Floats:
    """One weight a row, from a column name, an array or None. Those `used` are checked."""
    values = valid_weights(weights, frame, option, used)
    if len(values) and not values[slice(None) if used is None else used].any():
        raise DataError(
            f"{_name(weights, option)} is zero in every row, so no rows are left. "
            f"Check {option}=."
        )
    return values


def _name(weights: object, option: str) -> str:
    name = f"The {option.replace('_', ' ').removesuffix('s')}"
    return f"{name} {weights}" if isinstance(weights, str) else name


def valid_weights(
    weights: object, frame: pd.DataFrame, option: str, used: Bools | None = None
) -> Floats:
    """As `read_weights`, for a part of a table, in which all may be zero."""
    if weights is None:
        return np.ones(len(frame))
    if isinstance(weights, Counts) and option != "weights":
        raise OptionError(
            f"Counts() is for weights=. Give {option}= the column itself."
        )
    weights = plain_weights(weights)
    name = _name(weights, option)
    column = clean_column(weights_column(weights, frame, option).rename(name))
    if column.dtype.kind not in "fb":
        raise DataError(f"{name} is not numeric. Convert it with pd.to_numeric().")
    values = column.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    faults = {
        "missing": np.isnan(values),
        "infinite": np.isinf(values),
        "negative": values < 0,
    }
    for fault, mask in faults.items():
        mask = mask if used is None else mask & used
        if mask.any():
            raise DataError(
                f"{name} is {fault} in {rows_where(frame.index, mask)}. "
                "Correct it, or set it to 0 to leave the row out."
            )
    return values


def weights_columns(weights: object, counts: Floats, frame: pd.DataFrame) -> list[str]:
    """The columns that are the weights, whether named or passed by value."""
    if weights is None or isinstance(weights, str):
        return [weights] if weights else []
    numeric = frame.select_dtypes("number").items()
    return [
        str(name)
        for name, column in numeric
        if np.array_equal(
            column.to_numpy(float, na_value=np.nan), counts, equal_nan=True
        )
    ]


def weights_column(
    weights: Any, frame: pd.DataFrame, option: str, value: str = "number"
) -> "pd.Series[Any]":
    """One value a row, from a column's name, a Series or an array."""
    if isinstance(weights, str):
        return column_of(frame, weights)
    if isinstance(weights, pd.Series) and not weights.index.equals(frame.index):
        if weights.index.is_unique and frame.index.isin(weights.index).all():
            return weights.loc[frame.index]
        raise DataError(
            f"The index of {option} does not match that of the data. Name a column, "
            "or pass .to_numpy() to pair them by position."
        )
    shape = np.asarray(weights, dtype=object).shape
    if shape != (len(frame),):
        raise DataError(
            f"{option} must be a column name or one {value} for each of the "
            f"{len(frame):,} rows, but its shape is {shape}."
        )
    return as_series(weights).set_axis(frame.index)


def normalised(sampling: Floats, frequencies: Floats) -> Floats:
    """Sampling weights that average 1 over the cases, since their scale means nothing."""
    return sampling / float(np.average(sampling, weights=frequencies))


def are_whole(weights: Floats) -> bool:
    return bool((weights == np.rint(weights)).all())


def can_expand(weights: Floats) -> bool:
    return are_whole(weights) and weights.sum() <= max(MAX_EXPANDED_ROWS, len(weights))


def expanded_rows(weights: Floats, needed_by: str, remedy: str) -> Ints:
    """Each row's position, repeated by its weight, for code that takes no weights."""
    if not are_whole(weights):
        raise DataError(
            f"{needed_by} takes no weights, so rows have to be repeated, but the "
            f"weights are not whole numbers. {remedy}"
        )
    if not can_expand(weights):
        raise LimitError(
            f"{needed_by} takes no weights, and repeating the rows would make "
            f"{weights.sum():,.0f} of them; the limit is {MAX_EXPANDED_ROWS:,}. {remedy}"
        )
    return np.repeat(np.arange(len(weights)), weights.astype(np.intp))


def drawn_cases(weights: Floats, most: int, rng: np.random.Generator) -> Ints:
    """Rows in proportion to their weights: each case once, unless there are over `most`."""
    ends = np.cumsum(weights)
    count = int(np.clip(round(ends[-1]), min(len(weights), most), most))
    places = (np.arange(count) + rng.random()) * ends[-1] / count
    return np.asarray(np.searchsorted(ends[:-1], places))


def weighted_mean(values: Floats, weights: Floats) -> Any:
    return weights @ values / weights.sum()


def weighted_variance(values: Floats, weights: Floats, ddof: float = 1) -> Any:
    deviations = values - weighted_mean(values, weights)
    return weights @ deviations**2 / (weights.sum() - ddof)


def weighted_sd(values: Floats, weights: Floats) -> Any:
    """Without a degree of freedom taken off, and in any units without overflow."""
    unit = np.ldexp(1.0, np.frexp(abs(values).max(axis=0))[1] - 1)
    return unit * np.sqrt(weighted_variance(values / unit, weights, ddof=0))


def weighted_quantiles(values: Floats, weights: Floats, shares: Any) -> Floats:
    """The default quantiles of R and NumPy, as if each value were repeated."""
    order = np.argsort(values)
    values, weights = values[order], weights[order]
    if not are_whole(weights):
        weights = weights / min(weights.mean(), 1.0)
    ends = np.cumsum(weights)
    position = (ends[-1] - 1) * np.asarray(shares, dtype=float)
    below = np.floor(position)
    low, high = (
        values[np.searchsorted(ends, place, side="right").clip(max=len(values) - 1)]
        for place in (below, below + 1)
    )
    quantiles: Floats = low + (position - below) * (high - low)
    return quantiles
