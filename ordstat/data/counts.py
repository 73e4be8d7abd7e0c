"""Telling a table of counts from respondents who carry sampling weights."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats, Ints
from ordstat.data.frames import rows_where
from ordstat.errors import DataError, counted, shown

_LARGE_FROM = 5  # the median weight
_FEWEST_ROWS = 20
_MOST_FACTORS = 10


@dataclass(frozen=True, repr=False, eq=False)
class Counts:
    """Weights that are frequencies, however they look. Pass it as ``weights=``.

    Plain weights are refused if they look like a survey's, since each row would then count
    as many independent cases.

    Parameters
    ----------
    weights : str or array
        A column's name, or one number for each row.

    Examples
    --------
    >>> import ordstat
    >>> rows = {"x": [1, 1, 2, 2], "y": [0, 1, 0, 1], "n": [2.5, 1, 1, 3.5]}
    >>> ordstat.fit("y ~ x", rows, weights=ordstat.Counts("n")).nobs
    8
    """

    weights: Any

    def __repr__(self) -> str:
        return (
            f"Counts({shown(self.weights) if isinstance(self.weights, str) else '...'})"
        )


def plain_weights(weights: Any) -> Any:
    return weights.weights if isinstance(weights, Counts) else weights


def check_frequencies(
    given: object,
    weights: Floats,
    ranks: Ints,
    rows: Bools,
    table: pd.DataFrame,
    columns: Collection[str],
    *,
    has_groups: bool = False,
) -> None:
    """Refuse weights that seem to be sampling weights, in the `rows` that are complete.

    They were `given` by name or as values, and the model uses these `columns`.
    """
    check_whole(given, weights, rows, table, has_groups=has_groups)
    if look_like_sampling_weights(weights, ranks, rows, table, columns):
        sign = f"are large, but these {rows.sum():,} rows do not look like a table of counts"
        raise not_frequencies(sign, weights[rows].sum(), given, has_groups=has_groups)


def check_whole(
    given: object,
    weights: Floats,
    rows: Bools,
    table: pd.DataFrame,
    *,
    has_groups: bool = False,
) -> None:
    if (fractional := are_fractional(weights) & rows).any():
        sign = f"are not whole numbers, in {rows_where(table.index, fractional)}"
        raise not_frequencies(sign, weights[rows].sum(), given, has_groups=has_groups)


def are_fractional(weights: Floats) -> Bools:
    """A count that was worked out from a percentage may be off in its last digits."""
    return np.asarray(abs(weights - np.rint(weights)) > 1e-9 * weights)


def not_frequencies(
    sign: str, total: float, given: object, *, has_groups: bool = False
) -> DataError:
    name = shown(given) if isinstance(given, str) else "..."
    also = "use cluster= in place of the random terms, and " if has_groups else ""
    return DataError(
        f"The weights {sign}. As frequencies they would count as "
        f"{counted(round(total, 2), 'independent row')}. If they are survey weights, "
        f"{also}pass instead\n"
        f"    sampling_weights={name}\nIf they really are frequencies, pass\n"
        f"    weights=ordstat.Counts({name})"
    )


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
    positive = weights[rows & (weights > 0)]
    if len(positive) < _FEWEST_ROWS or np.median(positive) < _LARGE_FROM:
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
    # Replicates, as dishes at each dose, are as many in most cells once empty ones are left out.
    is_even = n_sizes == 1 or (sizes == sizes.max()).mean() > 0.5
    return bool(is_even and varies.mean() > 0.25)
