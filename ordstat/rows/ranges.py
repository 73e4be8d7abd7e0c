"""The range of each numeric predictor, and the new values that lie far outside it."""

import math
from collections.abc import Mapping
from typing import TypeAlias

from ordstat.formula.design import Recipe
from ordstat.formula.evaluation import Columns
from ordstat.system.arrays import Bools, Floats

Ranges: TypeAlias = Mapping[str, tuple[float, float]]
_FEWEST_STEPS = 10


def predictor_ranges(
    recipe: Recipe, columns: Columns
) -> dict[str, tuple[float, float]]:
    """Dates and factors have none, and nor has a constant."""
    ranges, factors = {}, recipe.levels_of_columns
    for name, dtype in recipe.dtypes.items():
        if dtype.kind == "f" and name not in factors:
            low, high = float(columns[name].min()), float(columns[name].max())
            if 1e-300 < high - low < 1e300:
                ranges[name] = _rounded_out(low, high)
    return ranges


def indicators_among(recipe: Recipe, columns: Columns) -> dict[str, float]:
    """Return the lower value of each numeric predictor that has two, which are 1 apart."""
    lows = {
        name: float(columns[name].min()) for name in predictor_ranges(recipe, columns)
    }
    return {
        name: low
        for name, low in lows.items()
        if low.is_integer() and columns[name].dropna().isin([low, low + 1]).all()
    }


def _rounded_out(low: float, high: float) -> tuple[float, float]:
    """Widen it to round numbers, by up to a tenth at each end, so that it tells no row's value."""
    longest = (high - low) / _FEWEST_STEPS
    decimals = -math.floor(math.log10(longest))
    step = (
        max((m for m in (2, 5) if m / 10.0**decimals <= longest), default=1)
        / 10.0**decimals
    )
    ends = math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step
    return round(ends[0], decimals), round(ends[1], decimals)


def are_far_outside(values: Floats, low: float, high: float) -> Bools:
    """Flag the values that are further from the range than it is wide."""
    return (values < 2 * low - high) | (values > 2 * high - low)
