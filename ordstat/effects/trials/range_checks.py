"""Whether ranges of ranks leave each arm enough rows to place its own thresholds."""

import numpy as np
import pandas as pd

from ordstat.data.ranks.bounds import Ranks
from ordstat.effects.trials.freed import BY_MODEL
from ordstat.effects.trials.refits import MOST_CELLS
from ordstat.errors import DataError, counted, listed, shown
from ordstat.formula.nominal_terms import is_in
from ordstat.models.fitted_model import FittedModel
from ordstat.rows.model_frame import ModelFrame
from ordstat.system.arrays import Floats

_ENOUGH_CASES = 20


def check_arms_tell_ranks(
    frame: ModelFrame, fitted: FittedModel, variable: str
) -> None:
    """Refuse ranges that leave a threshold of an arm's own, or of a cell's, all but unknown."""
    terms = (t for t in fitted.formula.terms if is_in(variable, [t]))
    factors = (n for term in terms for n in term if n in fitted.recipe.levels)
    names = list(dict.fromkeys([variable, *(c for n in factors for c in n.columns)]))
    cells = pd.DataFrame({name: frame.columns[name] for name in names})
    # A factor such as cut(age, 3) has no column of its own, so its cells are pooled.
    names = [n for n in names if n == variable or cells[n].nunique() <= MOST_CELLS]
    bounds, labels = frame.bounds.among(fitted.positions), fitted.present_labels
    by_cell = cells.groupby(names, observed=True, dropna=False).indices
    for rows in map(np.asarray, by_cell.values()):
        if found := _vague_cut(bounds.take(rows), frame.frequency[rows], len(labels)):
            cut, count = found
            where = listed(f"{n} is {shown(cells[n].iloc[rows[0]])}" for n in names)
            raise DataError(
                f"Where {where}, the ranges leave {counted(count, 'row')} to tell the rank "
                f"{shown(labels[cut])} from {shown(labels[cut + 1])}, which is too few to give "
                "that arm risks of its own. Merge those ranks, or pass "
                + BY_MODEL
                + " to lean on the model's shape."
            )


def _vague_cut(bounds: Ranks, counts: Floats, n_ranks: int) -> tuple[int, float] | None:
    """Find a threshold that rests on too few cases for a Wald interval, and count those.

    Only the rows with an end at a threshold place it. They split the mass on its two sides,
    and are too few if that split is less certain than any share of all the rows would be.
    """
    if not (innermost := bounds.innermost()).are_exact:
        return int(innermost.low[innermost.is_range][0]), 0.0
    n, shares = counts.sum(), bounds.shares(counts, n_ranks)
    at_low, at_high = (np.bincount(end, counts, n_ranks) for end in bounds)
    telling, around = at_high[:-1] + at_low[1:], n * (shares[:-1] + shares[1:])
    is_vague = (telling < _ENOUGH_CASES) & (around**2 > (n + 1) * telling.clip(min=1))
    cut = int(is_vague.argmax())
    return (cut, float(telling[cut])) if is_vague.any() else None
