"""R's everyday functions and operators, with R's meaning, on pandas columns."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.spelling import spelt_as_compared
from ordstat.errors import listed, shown
from ordstat.system.arrays import Floats

_LONGEST_SEQUENCE = 10_000
_TRUTHS = dict.fromkeys(("T", "TRUE", "True", "true"), True)
_TRUTHS |= dict.fromkeys(("F", "FALSE", "False", "false"), False)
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


def as_numbers(x: Any) -> Any:
    """Prepare an operand for arithmetic, in which True counts as 1."""
    if isinstance(x, pd.DataFrame):
        return x
    if isinstance(x, pd.Series):
        if x.dtype.kind == "b":
            return pd.Series(x.to_numpy(float, na_value=np.nan), x.index, name=x.name)
        if x.dtype.kind in "fmM":
            return x
        name = x.name or "an operand"
        raise ValueError(f"{name} is not numeric. Convert it to numbers")
    if isinstance(x, str):
        raise ValueError(f'"{x}" is text. Put a column\'s name in `backticks`')
    return np.asarray(x, dtype=float)[()] if isinstance(x, int | float | list) else x


def elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    # A ufunc would take a surplus argument as the place for its output.
    return lambda x: function(as_numbers(x))


def log(x: Any, base: Any = math.e) -> Any:
    return np.log(as_numbers(x)) / np.log(base)


def signif(x: Any, digits: float = 6) -> Any:
    values = as_numbers(x)
    size = np.nan_to_num(np.floor(np.log10(abs(values))), posinf=0, neginf=0)
    places = max(round(digits), 1) - 1 - size
    up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
    return np.rint(values * up / down) / up * down


def extreme(pick: Any, pick_present: Any) -> Callable[..., Any]:
    """Make ``pmin`` or ``pmax``, whose first two arguments may also be named."""

    def of(x: Any, y: Any, *others: Any, na_rm: bool = False) -> Any:
        values = map(as_numbers, (x, y, *others))
        return functools.reduce(pick_present if na_rm else pick, values)

    return of


def if_else(test: Any, yes: Any, no: Any) -> Any:
    is_unknown = pd.isna(test)
    test, yes, no = (np.asarray(each, dtype=object) for each in (test, yes, no))
    chosen = np.where(np.where(is_unknown, False, test).astype(bool), yes, no)
    return np.where(is_unknown, None, chosen)[()]  # type: ignore[call-overload]


def na_if(x: Any, y: Any, *others: Any) -> Any:
    """Make some values missing, as dplyr's ``na_if`` does. Here `y` may list several."""
    if not isinstance(x, pd.Series):
        raise ValueError("its first argument must be one column")
    codes = combine(y, *others)
    if x.dtype.kind == "f" and any(isinstance(code, str) for code in codes):
        raise ValueError(f"{x.name} holds numbers. Write the code without quotes")
    if isinstance(x.dtype, pd.CategoricalDtype):
        categories = x.cat.categories.to_series()
        return x.cat.remove_categories(categories[has_code(categories, codes)].tolist())
    return x.mask(has_code(x, codes))


def has_code(x: "pd.Series[Any]", codes: Iterable[Any]) -> "pd.Series[bool]":
    """Flag the codes. In a column of text, such as grades with ranges, 99 also finds "99"."""
    codes = list(codes)
    if x.dtype.kind == "O":
        codes += [f"{code:.15g}" for code in codes if isinstance(code, Real)]
    return x.isin(codes)


def is_na(x: Any) -> Any:
    return x.isna().any(axis=1) if isinstance(x, pd.DataFrame) else pd.isna(x)


def interval(lower: Any, upper: Any = None) -> Any:
    """Give a value wherever a range has an end. `rows.response` reads the ends themselves."""
    is_missing = pd.isna(lower) & pd.isna(upper)
    return np.where(is_missing, np.nan, 1.0)


def as_numeric(x: Any) -> Any:
    if isinstance(x, pd.Series) and isinstance(x.dtype, pd.CategoricalDtype):
        return x.cat.codes + 1.0
    if isinstance(x, pd.Series) and x.dtype.kind in "mM":
        raise ValueError("a date has no unit. Make a column of days or years first")
    return x.astype(float) if isinstance(x, pd.Series) else as_numbers(x)


def _each(function: Callable[[Any], Any], x: Any) -> Any:
    if isinstance(x, pd.Series):
        codes, distinct = pd.factorize(x, use_na_sentinel=False)
        return pd.Series(np.array(list(map(function, distinct)), dtype=object)[codes])
    return list(map(function, x)) if np.ndim(x) else function(x)


def _text(value: Any) -> str:
    if pd.isna(value):
        return "NA"
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    return f"{value + 0:.15g}" if isinstance(value, float) else str(value)


def as_character(x: Any) -> Any:
    return _each(_text, x)


def as_logical(x: Any) -> Any:
    return _each(lambda v: _TRUTHS.get(v) if isinstance(v, str) else bool(v), x)


def paste(*parts: Any, sep: str = " ") -> Any:
    """Join values as text. As in R, a missing value becomes the text NA."""
    texts = (np.asarray(as_character(part), dtype=object) for part in parts)
    joined = functools.reduce(lambda left, right: left + sep + right, texts)
    return np.asarray(joined).tolist()


def combine(*values: Any) -> list[Any]:
    if any(isinstance(value, pd.Series) for value in values):
        raise ValueError("c() joins constants, not columns")
    return [v for value in values for v in (value if np.ndim(value) else [value])]


def seq(
    from_: float, to: Any = None, by: Any = None, length_out: Any = None
) -> list[float]:
    if to is None and by is None and length_out is None:
        from_, to = 1, from_
    if any(np.ndim(each) for each in (from_, to, by, length_out)):
        raise ValueError("it takes single numbers, as in seq(0, max(x), by=10)")
    if length_out is None:
        by = (1 if to >= from_ else -1) if by is None else by
        length_out = math.floor((to - from_) / by + 1e-10) + 1
    elif None not in (to, by):
        raise ValueError("give two of to, by and length.out")
    if not 1 <= length_out <= _LONGEST_SEQUENCE:
        raise ValueError(f"it must hold 1 to {_LONGEST_SEQUENCE:,} numbers. Check by=")
    values: Floats
    if by is None and to is not None:
        values = np.linspace(from_, to, math.ceil(length_out))
    else:
        values = from_ + (1 if by is None else by) * np.arange(length_out, dtype=float)
    if to is not None:  # rounding must not carry the last one past the end
        values = values.clip(min(from_, to), max(from_, to))
    return list(values.tolist())


def find_interval(
    x: Any, vec: Any, rightmost_closed: bool = False, *, left_open: bool = False
) -> Any:
    values, ends = np.asarray(as_numbers(x)), np.atleast_1d(as_numbers(vec))
    if (np.diff(ends) < 0).any():
        raise ValueError("its second argument must be in increasing order")
    places = np.searchsorted(ends, values, "left" if left_open else "right")
    if rightmost_closed and left_open:
        return places + (values == ends[0])
    return places - (values == ends[-1]) if rightmost_closed else places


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
        if symbol in ("==", "!="):
            left, right = spelt_as_compared(left, right), spelt_as_compared(right, left)
        return _COMPARISONS[symbol](left, right)
    if symbol == "%in%":
        members = list(right) if np.ndim(right) else [right]
        known = [member for member in members if not pd.isna(member)]
        if left.notna().any() and known:
            _check_comparable(symbol, left, known[0])
        left = spelt_as_compared(left, known)
        return np.where(left.isna(), len(known) < len(members), left.isin(known))
    if symbol == ":":
        if abs(right - left) > _LONGEST_SEQUENCE:
            raise ValueError(f"a range may hold at most {_LONGEST_SEQUENCE:,} numbers")
        step = 1 if right >= left else -1
        return list(np.arange(left, right + step * 1e-10, step))
    return _logic(symbol, as_numbers(left), as_numbers(right))


def _logic(symbol: str, left: Any, right: Any) -> Any:
    """Apply & or |, giving NA only if the unknown side could change the answer."""
    apply = np.logical_and if symbol == "&" else np.logical_or
    low = apply(np.nan_to_num(left, nan=0), np.nan_to_num(right, nan=0))
    high = apply(np.nan_to_num(left, nan=1), np.nan_to_num(right, nan=1))
    return low if np.array_equal(low, high) else np.where(low == high, low, None)


def _arithmetic(symbol: str, left: Any, right: Any) -> Any:
    if isinstance(left, pd.DataFrame) or isinstance(right, pd.DataFrame):
        raise ValueError("arithmetic takes one column at a time")
    result = _ARITHMETIC[symbol](as_numbers(left), as_numbers(right))
    # So that range(k + 1) and df=k - 1 receive integers.
    stays_whole = type(left) is int and type(right) is int and abs(result) < 2**53
    return int(result) if stays_whole and result == int(result) else result


def _check_comparable(symbol: str, column: Any, other: Any) -> None:
    """Refuse comparisons that pandas would answer with False, or by the alphabet."""
    if not isinstance(column, pd.Series):
        return
    name, dtype = column.name or "the column", column.dtype
    is_text = isinstance(dtype, pd.StringDtype)
    if is_text and symbol in ("<", ">", "<=", ">="):
        raise ValueError(f"{name} is text, which has no order. Use == or %in%")
    levels = list(getattr(dtype, "categories", ()))
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
        is_text = pd.api.types.is_string_dtype(column.cat.categories)
    if is_text and isinstance(other, int | float):
        if levels and shown(other) not in levels:
            raise ValueError(
                f"{name} is text. Write one of its levels, "
                + listed(map(shown, levels), last="or")
            )
        raise ValueError(f"{name} is text. Put {other} in quotes")
    if dtype.kind in "iufb" and isinstance(other, str):
        raise ValueError(f"{name} is not text. Take the quotes off {other}")
