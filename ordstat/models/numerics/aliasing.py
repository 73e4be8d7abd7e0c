"""Finding columns that add nothing to the ones before them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from scipy import linalg

from ordstat.arrays import Bools, Floats
from ordstat.errors import AliasingWarning, listed
from ordstat.formula.design import Design
from ordstat.formula.partly_sparse import PartlySparse

# A column is aliased if less than this share of its spread is its own. A raw cubic
# in calendar year keeps about 1e-7, and must stay.
_ALIASED_BELOW = 1e-9
_ROUNDING = 100 * np.finfo(float).eps
_WELL_CONDITIONED = 1e-3
_SPARSE_DOWN_TO = 1e-4  # below this, dummies have to be written out and made orthogonal
_CELLS_IN_CACHE = 2**19


@dataclass(frozen=True)
class Columns:
    """The columns worth keeping, as ``(x - centre) / spread``, one row a column.

    The centre is a median, so that one wild value does not swamp the others' digits. That
    of a sparse column is zero.
    """

    values: Floats | PartlySparse
    centre: Floats
    spread: Floats
    kept: Bools
    whitening: Floats | None
    """For nearly dependent columns, a matrix that makes them orthogonal."""
    problems: tuple[AliasingWarning, ...]

    @property
    def working(self) -> Floats | PartlySparse:
        """The columns to fit on, one row a column."""
        values, whitening = self.values, self.whitening
        if whitening is None:
            return values
        if isinstance(values, PartlySparse):
            own = whitening[np.ix_(~values.is_sparse, ~values.is_sparse)]
            return replace(values, dense=own.T @ values.dense)
        return whitening.T @ values

    def of(self, values: Floats | PartlySparse) -> "Columns":
        """The same treatment of other rows' `values`, which are overwritten."""
        values, centre, spread = _only(values, self.kept), self.centre, self.spread
        if isinstance(values, PartlySparse):
            if self._keeps_zeros(values.is_sparse):
                return replace(self, values=values.scaled(centre, spread))
            values = values.joined()
        values -= centre[:, None]
        values /= spread[:, None]
        return replace(self, values=values)

    def _keeps_zeros(self, is_sparse: Bools) -> bool:
        """Whether these columns are neither centred nor mixed with others."""
        if self.centre[is_sparse].any():
            return False
        if self.whitening is None:
            return True
        is_moved = self.whitening != np.eye(len(is_sparse))
        return not (is_moved[is_sparse].any() or is_moved[:, is_sparse].any())

    def without_rows(self) -> "Columns":
        return replace(self, values=np.empty((len(self.spread), 0)))

    def working_design(self, offset: Floats | None) -> Design:
        own = self.working
        return Design(own if isinstance(own, PartlySparse) else own.T, (), offset)

    @property
    def change(self) -> Floats:
        """The upper triangular map ``[1, working] = [1, the user's columns] @ change``."""
        mixing = np.eye(len(self.spread)) if self.whitening is None else self.whitening
        change = linalg.block_diag(1.0, mixing / self.spread[:, None])
        change[0, 1:] = -self.centre @ change[1:, 1:]
        return np.asarray(change)


def usable_columns(
    values: Floats | PartlySparse, names: Sequence[str], *, keep_dependent: bool = False
) -> Columns:
    """Drop constant and dependent rows of `values`, which is overwritten."""
    if isinstance(values, PartlySparse):
        values, (low, high, centre, spread) = _standardised_wide(values)
    else:
        low, high, centre, spread = _standardise(values)
    magnitude = np.maximum(-low, high)
    kept = high - low > _ROUNDING * magnitude
    problems = [_constant(names, ~kept)] if not kept.all() else []
    values, centre, spread = _only(values, kept), centre[kept], spread[kept]
    whitening = None
    if not keep_dependent and not _is_well_conditioned(values):
        n_rows, factor = _n_rows(values), centred_factor(values)
        noise = _ROUNDING * magnitude[kept] / spread * np.sqrt(n_rows)
        independent, whitening, reasons = _independent(
            factor, noise, list(compress(names, kept))
        )
        values = _only(values, independent)
        centre, spread = centre[independent], spread[independent]
        if isinstance(values, PartlySparse):
            own = _dense_whitening(factor[:, independent], values.is_sparse, n_rows)
            values = values.joined() if own is None else values
            whitening = whitening * np.sqrt(n_rows) if own is None else own
        else:
            whitening *= np.sqrt(n_rows)
        kept[kept] = independent
        problems += [_dependent(reasons, n_rows <= len(names))] if reasons else []
    return Columns(values, centre, spread, kept, whitening, tuple(problems))


def centred_factor(values: Floats | PartlySparse) -> Floats:
    """A few rows with the cross-products of the centred columns. One row is a column."""
    if not isinstance(values, PartlySparse):
        centred = values - values.mean(axis=1, keepdims=True)
        return np.asarray(np.linalg.qr(centred.T, mode="r"))
    return values.factor_beyond(np.ones(len(values)))


def _n_rows(values: Floats | PartlySparse) -> int:
    return len(values) if isinstance(values, PartlySparse) else values.shape[1]


def _only(values: Floats | PartlySparse, kept: Bools) -> Floats | PartlySparse:
    if isinstance(values, PartlySparse):
        return values.with_columns(kept)
    return values if kept.all() else values[kept]


def _standardise(values: Floats) -> Floats:
    """Do so in place. Return each row's least and greatest value, centre and spread."""
    found = np.empty((4, len(values)))
    step = max(_CELLS_IN_CACHE // max(values.shape[1], 1), 1)
    for first in range(0, len(values), step):
        block = values[first : first + step]
        low, high = block.min(axis=1), block.max(axis=1)
        glimpse = np.sort(block[:, :: max(block.shape[1] // 500, 1)], axis=1)
        centre = glimpse[:, glimpse.shape[1] // 2]
        spread = np.maximum(high - centre, centre - low) + (low == high)
        block -= centre[:, None]
        block /= spread[:, None]
        found[:, first : first + step] = low, high, centre, spread
    return found


def _standardised_wide(values: PartlySparse) -> tuple[PartlySparse, Floats]:
    by_column = values.sparse.tocsc()
    low, high = (f(axis=0).toarray().ravel() for f in (by_column.min, by_column.max))
    found = np.empty((4, values.width))
    found[:, ~values.is_sparse] = _standardise(values.dense.copy())
    found[:, values.is_sparse] = (
        low,
        high,
        0 * low,
        np.maximum(-low, high) + (low == high),
    )
    return values.scaled(found[2], found[3]), found


def _is_well_conditioned(values: Floats | PartlySparse) -> bool:
    n_rows = _n_rows(values)
    if isinstance(values, PartlySparse):
        gram, totals = values.gram(np.ones(n_rows)), values.sums(np.ones(n_rows))
    else:
        # A column's own part is no shorter in all the rows than in some, and no value exceeds 1.
        if n_rows > 1000 * len(values):
            some = np.ascontiguousarray(values[:, : n_rows // 32])
            own = _own_lengths(some @ some.T, some.sum(axis=1), some.shape[1])[0]
            if (own > _WELL_CONDITIONED * np.sqrt(n_rows)).all():
                return True
        gram, totals = values @ values.T, values.sum(axis=1)
    own, whole = _own_lengths(gram, totals, n_rows)
    return bool((own > _WELL_CONDITIONED * whole).all())


def _own_lengths(gram: Floats, totals: Floats, n_rows: int) -> tuple[Floats, Floats]:
    """Of each centred column: the part that earlier ones leave unexplained, and the whole."""
    gram = gram - np.outer(totals, totals) / n_rows
    whole = np.sqrt(abs(gram.diagonal()))
    try:
        return np.linalg.cholesky(gram).diagonal(), whole
    except np.linalg.LinAlgError:
        return 0 * whole, whole


def _dense_whitening(factor: Floats, is_sparse: Bools, n_rows: int) -> Floats | None:
    """A matrix that makes only the dense columns orthogonal, if that is enough."""
    whitening = np.eye(len(is_sparse))
    if not is_sparse.all():
        triangle = np.linalg.qr(factor[:, ~is_sparse], mode="r") / np.sqrt(n_rows)
        own = linalg.solve_triangular(triangle, np.eye(len(triangle)))
        whitening[np.ix_(~is_sparse, ~is_sparse)] = own
    whole: Any = np.linalg.qr(factor @ whitening, mode="r")
    shares = abs(whole.diagonal()) / np.linalg.norm(whole, axis=0)
    return whitening if (shares > _SPARSE_DOWN_TO).all() else None


def _independent(
    factor: Floats, noise: Floats, names: Sequence[str]
) -> tuple[Bools, Floats, list[str]]:
    """Gram-Schmidt in the formula's order, on a `centred_factor`."""
    lengths = np.linalg.norm(factor, axis=0)
    floors = np.maximum(_ALIASED_BELOW * lengths, noise)
    size = len(factor)
    basis, triangle = np.zeros((2, size, size))
    kept: list[int] = []
    reasons = []
    for place, column in enumerate(factor.T):
        k = len(kept)
        along = basis[:k] @ column
        own = column - along @ basis[:k]
        own -= (basis[:k] @ own) @ basis[:k]
        length = np.linalg.norm(own)
        if k == 0 or (length > floors[place] and k < size):
            basis[k], triangle[:k, k], triangle[k, k] = own / length, along, length
            kept.append(place)
            continue
        shares = linalg.solve_triangular(triangle[:k, :k], along) * lengths[kept]
        parts = [
            names[kept[i]] for i in np.flatnonzero(abs(shares) > 1e-6 * lengths[place])
        ]
        reasons.append(f"{names[place]} (determined by {listed(parts, most=5)})")
    k = len(kept)
    whitening = linalg.solve_triangular(triangle[:k, :k], np.eye(k))
    return np.isin(np.arange(len(names)), kept), whitening, reasons


def _constant(names: Sequence[str], is_constant: Bools) -> AliasingWarning:
    constant = compress(names, is_constant)
    return AliasingWarning(
        f"Dropped {listed(constant)}: constant in the rows used, so there is no "
        "effect to estimate. Check any filter, or look for a combination of levels without rows. "
        "For a tick box x that is empty where it was not ticked, write I(!is.na(x))."
    )


def _dependent(reasons: list[str], is_wide: bool) -> AliasingWarning:
    remedy = (
        "There are too few rows for so many columns: use fewer, or "
        "model=ordstat.models.Cumulative(penalty=1)."
        if is_wide
        else "The coefficients that remain include its effect. To choose what goes, "
        "leave a term out, or add the main effects of an interaction."
    )
    return AliasingWarning(f"Dropped as aliased: {listed(reasons, most=5)}. {remedy}")
