"""The grid of estimated marginal means: factors in balance, and numbers at their means."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Ints
from ordstat.data.columns import is_time
from ordstat.data.weights import weighted_mean
from ordstat.effects.margins import Population
from ordstat.errors import LimitError, OptionError

MAX_CELLS = 100_000


def balanced_grid(
    population: Population, by: pd.DataFrame, fixed: Collection[str]
) -> tuple[pd.DataFrame, Ints, dict[str, float]]:
    """The grid for each row of `by`, the row of `by` in each cell, and the means that it holds.

    The `fixed` columns get any value, since they will be set.
    """
    observed, held = population.observed, {}
    for name in by.columns.difference(
        [*observed.columns, *population.fitted.formula.group_columns]
    ):
        raise OptionError(
            f"{name} is not in the model, so a balanced grid has no groups of it. Use "
            'average="rows", '
            "or add it to the formula."
        )
    values: dict[str, Any] = {}
    for name in map(str, observed.columns.difference(by.columns, sort=False)):
        column = observed[name]
        distinct = column.drop_duplicates().array
        if name in fixed:
            values[name] = distinct[:1]
        elif column.hasnans or is_time(column):
            fault = "has missing values" if column.hasnans else "holds dates"
            raise OptionError(
                f"{name} {fault}, so a balanced grid has no value for it. Give it one with "
                'at=, or use average="rows".'
            )
        elif len(distinct) <= 2 or population.categories(name) is not None:
            # As in emmeans, a number with two values is a factor.
            values[name] = distinct
        else:
            held[name] = float(
                weighted_mean(column.to_numpy(), population.weighting.total)
            )
            values[name] = np.array([held[name]])
    shape = len(by), *map(len, values.values())
    if (size := math.prod(shape)) > MAX_CELLS:
        raise LimitError(
            f"The balanced grid has {size:,} cells; the limit is {MAX_CELLS:,}. Set some "
            'factors with at=, or use average="rows".'
        )
    cells, stride = {}, size // len(by)
    codes = np.arange(size) // stride
    for name, own in values.items():
        stride //= len(own)
        cells[name] = own.take(np.arange(size) // stride % len(own))
    return by.iloc[codes].reset_index(drop=True).assign(**cells), codes, held
