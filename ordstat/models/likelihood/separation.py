"""Deciding exactly whether predictors separate the ranks, and saying which.

Each row lies between two cut points. The data are separated if the parameters can
move for ever in a direction that takes no cut point towards its row, and some away.
That is a linear programme, and does not depend on the link.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ordstat.errors import SeparationWarning, listed, shown
from ordstat.formula.aliasing import StandardisedColumns
from ordstat.models.likelihood.parameterisation import dense_size
from ordstat.models.numerics.newton import cumulative_with, firth_advice
from ordstat.notes import Note
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.limits import MAX_PARAMETERS, MAX_RANKS

_FEASIBLE = 1e-8
_MOVES = 1e-6
_ROWS_A_ROUND = 500


def find_separation(
    columns: StandardisedColumns, ranks: Ints
) -> tuple[Bools, Floats] | None:
    """Find which slopes and cut points have no finite estimate, and how they can move.

    Each direction of movement is a column. `ranks` is in the order of `columns`.
    """
    if not len(columns.spread):
        return None
    values = _by_column(columns)
    sizes = np.split(abs(values.data), values.indptr[1:-1])
    typical = np.array([np.median(each) for each in sizes])
    values.data /= np.repeat(typical, np.diff(values.indptr))
    margins, cuts = _margins(values.tocsr(), ranks)
    n_slopes = len(typical)
    growing = np.zeros(margins.shape[0], dtype=bool)
    directions = []
    # One row of each rank at each cut keeps the cut points bounded.
    in_play = np.zeros_like(growing)
    in_play[np.unique(cuts, return_index=True)[1]] = True
    while not growing.all():
        direction = _best_direction(margins, ~growing, in_play, n_slopes)
        moved = margins @ direction > _MOVES
        if not (moved & ~growing).any():
            break
        growing |= moved
        directions.append(direction)
    if not directions:
        return None

    fixed = margins[~growing]
    eigenvalues, vectors = np.linalg.eigh((fixed.T @ fixed).toarray())
    flat = vectors[:, eigenvalues <= 1e-12 * max(eigenvalues[-1], 1)]
    free = np.column_stack([flat, *directions])
    free[n_slopes:] += (columns.centre / columns.spread / typical) @ free[:n_slopes]
    unbounded = abs(free).max(axis=1) > _MOVES
    free[:n_slopes] /= (columns.spread * typical)[:, None]
    return unbounded, free * unbounded[:, None]


def _by_column(columns: StandardisedColumns) -> Any:
    """Copy the columns into a sparse matrix that stores no zeros."""
    values = sparse.csc_matrix(columns.values.all_sparse())
    values.eliminate_zeros()
    return values


def _margins(values: Any, ranks: Ints) -> tuple[Any, Ints]:
    """Return one row for each row's distance to a cut point, and which side of which cut."""
    below, above = np.flatnonzero(ranks < ranks.max()), np.flatnonzero(ranks > 0)
    rows = np.concatenate([below, above])
    cuts = np.concatenate([ranks[below], ranks[above] - 1])
    signs = np.repeat([1.0, -1.0], [len(below), len(above)])
    at_cut = sparse.csr_matrix((np.ones(len(rows)), (np.arange(len(rows)), cuts)))
    margins = sparse.hstack([-values[rows], at_cut], format="csr")
    scale = signs / np.maximum(abs(values).max(axis=1).toarray().ravel(), 1)[rows]
    return sparse.diags(scale) @ margins, 2 * cuts + (signs < 0)


def _best_direction(
    margins: Any, wanted: Bools, in_play: Bools, n_slopes: int
) -> Floats:
    """Grow the `wanted` margins, adding rows to `in_play` only as they object."""
    from scipy.optimize import linprog

    gain = margins.T @ wanted.astype(float)
    bounds = [(-1, 1)] * n_slopes + [(None, None)] * (margins.shape[1] - n_slopes)
    while True:
        solution = linprog(
            -gain / max(abs(gain).max(), 1),
            -margins[in_play],
            np.zeros(in_play.sum()),
            bounds=bounds,
            options={"primal_feasibility_tolerance": 1e-9},
        )
        direction: Floats = solution.x if solution.success else np.zeros(len(bounds))
        shortfall = np.where(in_play, 0, margins @ direction)
        worst = np.argsort(shortfall)[:_ROWS_A_ROUND]
        if shortfall[worst[0]] > -_FEASIBLE:
            return direction
        in_play[worst[shortfall[worst] < -_FEASIBLE]] = True


def takes_firth(rows: Rows) -> bool:
    """Tell whether Firth's bias reduction could be fitted to these rows."""
    design = rows.design
    is_plain = design.scale is None and not (design.curves or design.steps)
    is_small = rows.n_ranks <= MAX_RANKS and dense_size(rows) <= MAX_PARAMETERS
    return is_plain and is_small and rows.bounds.are_exact


def separation_warning(
    columns: StandardisedColumns, ranks: Ints, rows: Rows, unbounded: Bools, link: str
) -> SeparationWarning:
    names = np.array(rows.design.names, dtype=object)[columns.kept]
    unbounded = unbounded[: len(names)]
    ridge = cumulative_with("penalty", 1, link)
    repair = "get finite estimates, but no tests, with " + ridge
    if takes_firth(rows):
        repair = (
            firth_advice(link)
            + ". With "
            + ridge
            + " they are finite too, but have no tests"
        )
    values = _by_column(columns)
    each = (values[:, [place]].toarray().ravel() for place in np.flatnonzero(unbounded))
    alone = [
        name
        for name, row in zip(names[unbounded], each, strict=True)
        if _orders_ranks(row, ranks) or _orders_ranks(-row, ranks)
    ]
    remedy = "Drop a term, or " + repair + "."
    if levels := _extreme_levels(rows):
        cause = listed(levels, most=4)
        remedy = "Merge that level with another, or " + repair + "."
    elif alone:
        cause = f"{listed(alone)} orders the ranks without overlap"
    else:
        cause = f"together, {listed(names[unbounded])} order the ranks without overlap"
    if unbounded.all():
        effect = "no coefficient has a finite estimate or a standard error"
    else:
        effect = f"there is no finite estimate or standard error for {listed(names[unbounded])}"
        remedy = "The other coefficients are usable. " + remedy
    return SeparationWarning(
        Note("separation", f"There is separation: {cause}, so {effect}.", remedy)
    )


def _orders_ranks(values: Floats, ranks: Ints) -> bool:
    lowest = np.full(ranks.max() + 1, np.inf)
    highest = np.full(ranks.max() + 1, -np.inf)
    np.minimum.at(lowest, ranks, values)
    np.maximum.at(highest, ranks, values)
    return bool((highest[:-1] <= lowest[1:]).all())


def _extreme_levels(rows: Rows) -> list[str]:
    causes = []
    for name, factor in rows.design.factors.items():
        counts = np.bincount(factor.codes)
        for end, rank in (("bottom", 0), ("top", rows.n_ranks - 1)):
            at_end = np.bincount(factor.codes, rows.ranks == rank)
            causes += [
                f"every row with {name} = {shown(factor.levels[code])} has the {end} rank"
                for code in np.flatnonzero((at_end == counts) & (counts > 0))
            ]
    return causes
