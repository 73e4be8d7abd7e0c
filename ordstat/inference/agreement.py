"""How far two sets of ranks agree: exactly, within one rank, and by Cohen's weighted kappa."""

import numpy as np
import pandas as pd
from scipy import special

from ordstat.inference.shares import error_and_rows, share_of
from ordstat.interval_rules.scores import rank_distances
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Floats, Ints

MEASURES = {
    "exact": "Exact agreement",
    "within_one": "Within one rank",
    "linear_kappa": "Linear kappa",
    "quadratic_kappa": "Quadratic kappa",
}
_POWERS = {"linear_kappa": 1, "quadratic_kappa": 2}
_REACHES = {"exact": 0, "within_one": 1}
_COLUMNS = ["measure", "estimate", "std_error", "p_value", "conf_low", "conf_high"]


def confusion(a: Ints, b: Ints, weights: Floats, n_ranks: int) -> Floats:
    return np.bincount(a * n_ranks + b, weights, n_ranks**2).reshape(n_ranks, -1) * 1.0


def _measured(measure: str, counts: Floats) -> tuple[float, Floats]:
    """Return a measure, and the influence on it of a row in each cell."""
    shares, distances = counts / counts.sum(), rank_distances(len(counts))
    if measure in _REACHES:
        agrees = distances <= _REACHES[measure]
        return float(shares[agrees].sum()), agrees - shares[agrees].sum()
    losses, first, second = distances ** _POWERS[measure], shares.sum(1), shares.sum(0)
    if not (by_chance := first @ losses @ second) > 0:
        return np.nan, np.full(shares.shape, np.nan)
    ratio = (shares * losses).sum() / by_chance
    influence = (
        ratio * np.add.outer(losses @ second, first @ losses) - losses
    ) / by_chance
    return float(1 - ratio), influence - (shares * influence).sum()


def measure_by_row(
    measure: str, a: Ints, b: Ints, weights: Floats, n_ranks: int
) -> Floats:
    """Return a value for each row, whose mean is the measure and varies as it does."""
    estimate, influence = _measured(measure, confusion(a, b, weights, n_ranks))
    return np.asarray(estimate + influence[a, b])


def agreement_frame(
    a: Ints, b: Ints, weighting: Weights, n_ranks: int, alpha: float
) -> pd.DataFrame:
    rows = [
        {"measure": name, **share_of(1.0 * (abs(a - b) <= reach), weighting, alpha)}
        for name, reach in _REACHES.items()
    ]
    counts = confusion(a, b, weighting.total, n_ranks)
    for name in _POWERS:
        estimate, influence = _measured(name, counts)
        row = {"measure": name, "estimate": estimate}
        if not np.isnan(estimate) and weighting.n_units > 1:
            row["std_error"], n = error_and_rows(influence[a, b], weighting, alpha)
            row |= _kappa_test(name, counts * max(n, 2) / counts.sum(), alpha)
        rows.append(row)
    return pd.DataFrame(rows, columns=_COLUMNS)


def _kappa_test(measure: str, counts: Floats, alpha: float) -> dict[str, float]:
    """Test that kappa is 0, and give its interval on Fisher's z scale.

    A table with few disagreements, or few agreements in a rare rank, shows too little spread.
    So the interval also takes in those of the table with one more row of either kind.
    """
    df, distances = counts.sum() - 1, rank_distances(len(counts))
    centres, errors = np.zeros((2, 3))
    for place, cells in enumerate((distances < 0, distances == 0, distances == 1)):
        table = counts + cells / max(cells.sum(), 1)
        kappa, influence = _measured(measure, table)
        kappa = np.clip(kappa, -1 + 1e-12, 1 - 1e-12)
        variance = (table * influence**2).sum() / table.sum() / (table.sum() - 1)
        centres[place] = np.arctanh(kappa)
        errors[place] = max(np.sqrt(variance), 1e-24) / (1 - kappa**2)
    reaches = -special.stdtrit(df, alpha / 2) * errors
    statistics = np.sign(centres[0]) * centres / errors
    return {
        "p_value": min(2 * special.stdtr(df, -statistics.min()), 1.0),
        "conf_low": np.tanh((centres - reaches).min()),
        "conf_high": np.tanh((centres + reaches).max()).round(10),
    }
