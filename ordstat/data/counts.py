"""Telling a table of counts from respondents who carry sampling weights."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats, Ints

_LARGE_FROM = 30  # the median weight
_FEWEST_ROWS = 20


def look_like_sampling_weights(
    weights: Floats,
    ranks: Ints,
    rows: Bools,
    table: pd.DataFrame,
    predictors: Collection[str],
) -> bool:
    """Whether large weights belong to rows that are not the cells of a table.

    The cells may be those of the predictors, or of every column that could classify.
    """
    counted = weights[rows & (weights > 0)]
    if len(counted) < _FEWEST_ROWS or np.median(counted) < _LARGE_FROM:
        return False
    ranks, by_weight = ranks[rows], pd.factorize(weights[rows])[0]
    own: list[Ints] = []
    others: list[Ints] = []
    for name, column in table[rows].items():
        codes = pd.factorize(column.astype(str), use_na_sentinel=False)[0]
        if str(name) in predictors:
            own.append(codes)
        # An identifier classifies nothing, nor does a copy of the response or the weights.
        elif not (
            codes.max() >= len(codes) / 2
            or _decides(codes, ranks)
            or _decides(codes, by_weight)
        ):
            others.append(codes)
    return not (_are_cells(own, ranks) or _are_cells(own + others, ranks))


def _decides(codes: Ints, values: Ints) -> bool:
    return bool(pd.Series(values).groupby(codes).nunique().max() == 1)


def _are_cells(columns: list[Ints], ranks: Ints) -> bool:
    """In a table, a pattern of columns comes with several ranks, and as often with each."""
    stacked = np.column_stack([0 * ranks, *columns])
    patterns = np.unique(stacked, axis=0, return_inverse=True)[1].ravel()
    by_pattern = pd.Series(ranks).groupby([patterns, ranks]).size().groupby(level=0)
    rows_with_several = by_pattern.sum()[by_pattern.size() > 1].sum()
    is_even = (by_pattern.nunique() == 1).all()
    return bool(is_even and rows_with_several > len(ranks) / 2)
