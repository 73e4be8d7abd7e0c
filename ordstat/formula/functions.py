"""R's everyday functions of a row, and those that make constants."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats

LONGEST_SEQUENCE = 10_000
_TRUTHS = dict.fromkeys(("T", "TRUE", "True", "true"), True)
_TRUTHS |= dict.fromkeys(("F", "FALSE", "False", "false"), False)


def as_numbers(x: Any) -> Any:
    """An operand for arithmetic, where True counts as 1."""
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
    """``pmin`` or ``pmax``, whose first two arguments may also be named."""

    def of(x: Any, y: Any, *others: Any, na_rm: bool = False) -> Any:
        values = map(as_numbers, (x, y, *others))
        return functools.reduce(pick_present if na_rm else pick, values)

    return of


def if_else(test: Any, yes: Any, no: Any) -> Any:
    is_unknown = pd.isna(test)
    test, yes, no = (np.asarray(each, dtype=object) for each in (test, yes, no))
    chosen = np.where(np.where(is_unknown, False, test).astype(bool), yes, no)
    return np.where(is_unknown, None, chosen)[()]  # type: ignore[call-overload]


def is_na(x: Any) -> Any:
    return x.isna().any(axis=1) if isinstance(x, pd.DataFrame) else pd.isna(x)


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
    """As in R, a missing value becomes the text NA."""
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
    if not 1 <= length_out <= LONGEST_SEQUENCE:
        raise ValueError(f"it must hold 1 to {LONGEST_SEQUENCE:,} numbers. Check by=")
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
    found = np.searchsorted(ends, values, "left" if left_open else "right")
    if rightmost_closed and left_open:
        return found + (values == ends[0])
    return found - (values == ends[-1]) if rightmost_closed else found
