"""Telling a table of counts from respondents who carry sampling weights."""

from collections.abc import Collection, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats, Ints

_LARGE_FROM = 30  # the median weight
_FEWEST_ROWS = 20
_MOST_FACTORS = 10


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
    if weights.max() < _LARGE_FROM:  # spares a plain fit the median
        return False
    counted = weights[rows & (weights > 0)]
    if len(counted) < _FEWEST_ROWS or np.median(counted) < _LARGE_FROM:
        return False
    ranks, by_weight = ranks[rows], pd.factorize(weights[rows])[0]
    own: list[Ints] = []
    others: list[Ints] = []
    outcomes = [ranks]
    for name, column in table[rows].items():
        codes = pd.factorize(column.astype(str), use_na_sentinel=False)[0]
        if str(name) in predictors:
            own.append(codes)
        elif codes.max() >= len(codes) / 2 or _decides(codes, by_weight):
            continue  # an identifier, or the weights in another form
        elif _decides(codes, ranks):  # the response, perhaps before ranks were merged
            outcomes.append(codes)
        else:
            others.append(codes)
    others = [c for c in others if not any(_decides(each, c) for each in outcomes)]
    choices: list[Sequence[Ints]] = [(), others]
    # One further column may hold figures for the cells, such as percentages.
    if 1 < len(others) <= _MOST_FACTORS:
        choices += combinations(others, len(others) - 1)
    return not any(
        _are_cells([*own, *further], outcome, by_weight)
        for further in choices
        for outcome in outcomes
    )


def _decides(codes: Ints, values: Ints) -> bool:
    return bool(pd.Series(values).groupby(codes).nunique().max() == 1)


def _are_cells(columns: list[Ints], ranks: Ints, weights: Ints) -> bool:
    """Whether each pattern of the columns comes with several ranks, equally often."""
    patterns = np.zeros(len(ranks), dtype=np.int64)
    for codes in columns:
        patterns = pd.factorize(patterns * len(ranks) + codes)[0]
    rows = pd.DataFrame({"pattern": patterns, "rank": ranks, "weight": weights})
    sizes = rows.groupby(["pattern", "rank"]).size()
    is_full = len(sizes) == rows["pattern"].nunique() * rows["rank"].nunique()
    n_sizes = sizes.groupby(level=0).nunique().max() if is_full else sizes.nunique()
    # One respondent's several answers share a weight, as the cells of a table seldom do.
    varies = rows.groupby("pattern").transform("nunique").min(axis=1) > 1
    return bool(n_sizes == 1 and varies.mean() > 0.5)
