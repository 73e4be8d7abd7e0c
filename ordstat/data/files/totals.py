"""Telling whether a number sums up the cells above it."""

import re
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats
from ordstat.data.files.cells import trimmed
from ordstat.data.files.numbers import MARKS, number_in, without_sign

TOTAL_LABEL = re.compile(
    r"(?:(?:grand|sub)[ -]?)?(?:totals?|totaal|totale|sum|summe|(?:ins)?gesamt|all|overall"
    r"|mean|average|mittelwert|zwischensumme|sous-total)(?: ?\(.*\))?",
    re.IGNORECASE,
)
_FEWEST_ROWS = 5  # among fewer, a half is easily chance


class Match(IntEnum):
    """How well a number agrees with a column's sum or mean."""

    NONE = 0
    MAY_BE_CHANCE = 1
    CLEAR = 2


def summary_match(cell: Any, column: "pd.Series[Any]") -> Match:
    matches = [Match.NONE]
    for mark in MARKS:
        values = _numbers(column, mark)
        value = number_in(without_sign(cell)[0], mark)
        if value is None or not abs(value) < 1e300 or len(values) < 2:
            continue
        decimals = len(np.format_float_positional(float(value)).partition(".")[2])
        rounding = max(0.5001 * 10.0**-decimals, 1e-9 * abs(value))
        if abs(values.sum() - value) <= rounding:
            is_clear = decimals or value > max(values.max(), 5)
            matches.append(Match.CLEAR if is_clear else Match.MAY_BE_CHANCE)
        if abs(values.mean() - value) <= rounding:
            is_clear = decimals and value not in values
            matches.append(Match.CLEAR if is_clear else Match.MAY_BE_CHANCE)
        # A count, or a sum without some code for a missing value.
        if value == len(values) or value > 2 * values.max() > 0:
            matches.append(Match.MAY_BE_CHANCE)
    return max(matches)


def is_half_of_sum(cell: Any, column: "pd.Series[Any]") -> bool:
    """A grand total is so when the column also holds subtotals, however they are labelled."""
    for mark in MARKS:
        values, total = _numbers(column, mark), number_in(without_sign(cell)[0], mark)
        if total and len(values) > _FEWEST_ROWS and np.isclose(values.sum(), 2 * total):
            return True
    return False


def _numbers(column: "pd.Series[Any]", mark: str) -> Floats:
    if column.dtype.kind in "if":
        values = column.to_numpy(float)
        return np.asarray(values[abs(values) < 1e300])
    read = (number_in(without_sign(trimmed(cell))[0], mark) for cell in column.tolist())
    return np.array([v for v in read if v is not None and abs(v) < 1e300], float)
