"""Telling whether a column was computed from others, as a square or a product is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordstat.formula.groups import lies_within
from ordstat.system.arrays import Floats

NEARLY_LINEAR = 0.7
"""The share of a variable's variance that its columns explain."""
_FEWEST_ROWS, _MOST_LEVELS = 30, 50
_SMOOTH_BELOW = 0.02  # von Neumann's ratio, which is 1 for unrelated columns
_EXACT_BELOW = 1e-4  # the share of the squares that products leave


def follows_from(table: pd.DataFrame, name: str, sources: Sequence[str]) -> bool:
    """Whether a column is a function of one source, or a source times another column."""
    return _is_product(table, name, sources) or any(
        _is_function(table[[source, name]].dropna()) for source in sources
    )


def is_recoding(column: "pd.Series[Any]", source: "pd.Series[Any]") -> bool:
    """Whether a column merges the source's levels, or is a monotone or smooth function of it."""
    pair = pd.DataFrame({"source": source.array, "column": column.array}).dropna()
    if not len(pair):
        return False
    inner, outer = (pd.factorize(each, sort=True)[0] for _, each in pair.items())
    steps = np.diff(outer[np.argsort(inner)])
    is_telling = inner.max() < len(pair) / 2 or (steps >= 0).all() or (steps <= 0).all()
    return bool(is_telling and lies_within(inner, outer)) or _is_function(pair)


def share_explained(
    column: "pd.Series[Any]", sources: Sequence["pd.Series[Any]"]
) -> float:
    """Return the adjusted R-squared of a column on the main effects of some others."""
    y, *others = (_as_regressors(each) for each in (column, *sources))
    x = np.column_stack([np.empty((len(y), 0)), *others])
    is_whole = ~np.isnan(np.column_stack([x, y])).any(axis=1)
    x, y = x[is_whole], y[is_whole]
    if (df := len(x) - x.shape[1] - 1) < 1 or not (
        total := y.var(axis=0, ddof=1).sum()
    ):
        return 0.0
    return float(1 - sum(squares_left(x, each) for each in y.T) / df / total)


def _as_regressors(column: "pd.Series[Any]") -> Floats:
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan)[:, None]
    codes = pd.factorize(column, sort=True)[0][:, None]
    if codes.max() >= _MOST_LEVELS:
        return np.asarray(codes * 1.0)
    return np.asarray(1.0 * (codes == np.arange(1, codes.max() + 1)))


def _is_function(pair: pd.DataFrame) -> bool:
    """Whether the second column hardly moves between rows that are neighbours in the first."""
    source, codes = (pd.factorize(column, sort=True)[0] for _, column in pair.items())
    # A rare value would move little by chance alone.
    if len(pair) < _FEWEST_ROWS or len(pair) - np.bincount(codes).max() < _FEWEST_ROWS:
        return False
    # Ties are broken at random, since the table may be sorted by the second column.
    order = np.lexsort([np.random.default_rng(0).random(len(pair)), source])
    return bool(np.mean(np.diff(codes[order]) ** 2.0) < 2 * _SMOOTH_BELOW * codes.var())


def _is_product(table: pd.DataFrame, name: str, sources: Sequence[str]) -> bool:
    numbers = table.loc[:, [dtype.kind in "fb" for dtype in table.dtypes]].dropna()
    sources = [each for each in sources if each in numbers]
    if name not in numbers or not sources:
        return False
    y, others = numbers.pop(name).to_numpy(float), numbers.to_numpy(float)
    if len(y) < max(2 * others.shape[1] * (len(sources) + 1), _FEWEST_ROWS):
        return False
    products = (others * numbers[[each]].to_numpy(float) for each in sources)
    both = np.hstack([others, *products])
    residuals, to_explain = _residuals(both, y), squares_left(others, y)
    if (residuals**2).sum() < _EXACT_BELOW * to_explain:
        return True
    # A few imputed rows may break the relation. The others must still hold much to explain.
    kept = np.argsort(abs(residuals))[: len(y) * 9 // 10]
    to_explain_kept = squares_left(others[kept], y[kept])
    is_exact = squares_left(both[kept], y[kept]) < _EXACT_BELOW * to_explain_kept
    return is_exact and to_explain_kept > to_explain / 4


def _residuals(x: Floats, y: Floats) -> Floats:
    x, y = x - x.mean(axis=0), y - y.mean()
    return np.asarray(y - x @ np.linalg.lstsq(x, y, rcond=None)[0])


def squares_left(x: Floats, y: Floats) -> float:
    return float((_residuals(x, y) ** 2).sum())
