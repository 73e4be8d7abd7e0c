"""What the operators inside a call compute: R's meaning, on pandas columns."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ordstat.formula.functions import LONGEST_SEQUENCE, as_numbers

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "%": operator.mod,
    "%%": operator.mod,
    "//": operator.floordiv,
    "%/%": operator.floordiv,
}
_COMPARISONS = {
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def prefix(symbol: str, operand: Any) -> Any:
    if symbol in "!~":
        return np.logical_not(as_numbers(operand))
    return -as_numbers(operand) if symbol == "-" else as_numbers(operand)


def infix(symbol: str, left: Any, right: Any) -> Any:
    if symbol in _ARITHMETIC:
        return _arithmetic(symbol, left, right)
    if symbol in _COMPARISONS:
        if any(np.ndim(side) == 0 and pd.isna(side) for side in (left, right)):
            raise ValueError("a comparison with NA is always NA. Write is.na(x)")
        _check_comparable(symbol, left, right)
        _check_comparable(symbol, right, left)
        return _COMPARISONS[symbol](left, right)
    if symbol == "%in%":
        members = list(right) if np.ndim(right) else [right]
        known = [member for member in members if not pd.isna(member)]
        for member in known[:1] if left.notna().any() else ():
            _check_comparable(symbol, left, member)
        return np.where(left.isna(), len(known) < len(members), left.isin(known))
    if symbol == ":":
        if abs(right - left) > LONGEST_SEQUENCE:
            raise ValueError(f"a range may hold at most {LONGEST_SEQUENCE:,} numbers")
        step = 1 if right >= left else -1
        return list(np.arange(left, right + step * 1e-10, step))
    return _logic(symbol, as_numbers(left), as_numbers(right))


def _logic(symbol: str, left: Any, right: Any) -> Any:
    """NA only if the unknown side could change the answer."""
    combine = np.logical_and if symbol == "&" else np.logical_or
    low, high = (
        combine(np.nan_to_num(left, nan=unknown), np.nan_to_num(right, nan=unknown))
        for unknown in (0, 1)
    )
    return low if np.array_equal(low, high) else np.where(low == high, low, None)


def _arithmetic(symbol: str, left: Any, right: Any) -> Any:
    if isinstance(left, pd.DataFrame) or isinstance(right, pd.DataFrame):
        raise ValueError("arithmetic takes one column at a time")
    result = _ARITHMETIC[symbol](as_numbers(left), as_numbers(right))
    # So that range(k + 1) and df=k - 1 receive integers.
    stays_whole = type(left) is int and type(right) is int and abs(result) < 2**53
    return int(result) if stays_whole and result == int(result) else result


def _check_comparable(symbol: str, column: Any, other: Any) -> None:
    """Pandas answers False where R would convert, and orders text by the alphabet."""
    if not isinstance(column, pd.Series):
        return
    name, dtype = column.name or "the column", column.dtype
    is_text = isinstance(dtype, pd.StringDtype)
    if is_text and symbol in ("<", ">", "<=", ">="):
        raise ValueError(f"{name} is text, which has no order. Use == or %in%")
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
        is_text = pd.api.types.is_string_dtype(column.cat.categories)
    if is_text and isinstance(other, int | float):
        raise ValueError(f"{name} is text. Put {other} in quotes")
    if dtype.kind in "iufb" and isinstance(other, str):
        raise ValueError(f"{name} is not text. Take the quotes off {other}")
