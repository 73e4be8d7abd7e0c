"""Finding columns that add nothing to the ones before them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from scipy import linalg

from ordstat.arrays import Bools, Floats
from ordstat.errors import AliasingWarning, listed

# A column is aliased if less than this share of its spread is its own. A raw cubic
# in calendar year keeps about 1e-7, and must stay.
_ALIASED_BELOW = 1e-9
_ROUNDING = 100 * np.finfo(float).eps
_WELL_CONDITIONED = 1e-3
_CELLS_IN_CACHE = 2**17


@dataclass(frozen=True)
class Columns:
    """The columns worth keeping, as ``(x - centre) / spread``, one row a column.

    The centre is a median, so that one wild value does not swamp the others' digits.
    """

    values: Floats
    centre: Floats
    spread: Floats
    kept: Bools
    whitening: Floats | None
    """For nearly dependent columns, a matrix that makes them orthogonal."""
    problems: tuple[AliasingWarning, ...]

    @property
    def working(self) -> Floats:
        """The columns to fit on, one row a column."""
        return self.values if self.whitening is None else self.whitening.T @ self.values

    @property
    def change(self) -> Floats:
        """The upper triangular map ``[1, working] = [1, the user's columns] @ change``."""
        mixing = np.eye(len(self.spread)) if self.whitening is None else self.whitening
        change = linalg.block_diag(1.0, mixing / self.spread[:, None])
        change[0, 1:] = -self.centre @ change[1:, 1:]
        return np.asarray(change)


def usable_columns(
    values: Floats, names: Sequence[str], *, keep_dependent: bool = False
) -> Columns:
    """Drop constant and dependent rows of `values`, which is overwritten."""
    low, high = values.min(axis=1), values.max(axis=1)
    magnitude = np.maximum(-low, high)
    kept = high - low > _ROUNDING * magnitude
    problems = [_constant(names, ~kept)] if not kept.all() else []
    values = values if kept.all() else values[kept]
    glimpse = np.sort(values[:, :: max(values.shape[1] // 500, 1)], axis=1)
    centre = glimpse[:, glimpse.shape[1] // 2]
    spread = np.maximum(high[kept] - centre, centre - low[kept])
    step = max(_CELLS_IN_CACHE // max(len(values), 1), 1)
    for first in range(0, values.shape[1], step):
        block = values[:, first : first + step]
        block -= centre[:, None]
        block /= spread[:, None]
    whitening = None
    if not keep_dependent and not _is_well_conditioned(values):
        kept_names = [name for name, keep in zip(names, kept, strict=True) if keep]
        noise = _ROUNDING * magnitude[kept] / spread
        independent, whitening, reasons = _independent(values, noise, kept_names)
        values, centre, spread = (a[independent] for a in (values, centre, spread))
        kept[kept] = independent
        problems += (
            [_dependent(reasons, values.shape[1] <= len(names))] if reasons else []
        )
    return Columns(values, centre, spread, kept, whitening, tuple(problems))


def _is_well_conditioned(values: Floats) -> bool:
    n_rows = values.shape[1]
    # A column's own part is no shorter in all the rows than in some, and no value exceeds 1.
    if n_rows > 1000 * len(values):
        some = np.ascontiguousarray(values[:, : n_rows // 32])
        if (_own_lengths(some)[0] > _WELL_CONDITIONED * np.sqrt(n_rows)).all():
            return True
    own, whole = _own_lengths(values)
    return bool((own > _WELL_CONDITIONED * whole).all())


def _own_lengths(values: Floats) -> tuple[Floats, Floats]:
    """Of each centred row: the part that earlier ones leave unexplained, and the whole."""
    totals = values.sum(axis=1)
    gram = values @ values.T - np.outer(totals, totals) / values.shape[1]
    whole = np.sqrt(abs(gram.diagonal()))
    try:
        return np.linalg.cholesky(gram).diagonal(), whole
    except np.linalg.LinAlgError:
        return 0 * whole, whole


def _independent(
    values: Floats, noise: Floats, names: Sequence[str]
) -> tuple[Bools, Floats, list[str]]:
    """Gram-Schmidt in the formula's order, on the small factor of a QR."""
    factor: Any = np.linalg.qr(
        (values - values.mean(axis=1, keepdims=True)).T, mode="r"
    )
    lengths = np.linalg.norm(factor, axis=0)
    floors = np.maximum(_ALIASED_BELOW * lengths, noise * np.sqrt(values.shape[1]))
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
    return (
        np.isin(np.arange(len(names)), kept),
        whitening * np.sqrt(values.shape[1]),
        reasons,
    )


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
