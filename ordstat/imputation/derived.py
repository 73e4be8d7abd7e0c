"""Telling whether a column was computed from others, as a square or a product is."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ordstat.system.arrays import Floats

_FEWEST_ROWS = 30
_SMOOTH_BELOW = 0.02  # von Neumann's ratio, which is 1 for unrelated columns
_EXACT_BELOW = 1e-4  # the share of the squares that products leave


def follows_from(table: pd.DataFrame, name: str, sources: Sequence[str]) -> bool:
    """Whether a column is a function of one source, or a source times another column."""
    return _is_product(table, name, sources) or any(
        _is_function(table[[source, name]].dropna()) for source in sources
    )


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
