"""Dropping the columns that add nothing to others, and finding rows that needed them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from scipy import linalg

from ordstat.errors import AliasingWarning, listed
from ordstat.formula.design import Design
from ordstat.formula.matrix import Matrix
from ordstat.notes import Note
from ordstat.system.arrays import Bools, Floats

# A column is aliased if the others leave less than this share of its spread unexplained.
# A raw cubic in calendar year keeps about 1e-7, and must stay.
_ALIASED_BELOW = 1e-9
_ROUNDING = 100 * np.finfo(float).eps
_WELL_CONDITIONED = 1e-3
_SPARSE_DOWN_TO = 1e-4  # below this, dummies have to be written out and made orthogonal
_CELLS_IN_CACHE = 2**19

_RELATION_TOLERANCE = 1e-6  # of a dropped column's spread


@dataclass(frozen=True)
class StandardisedColumns:
    """The columns worth keeping, as ``(x - centre) / spread``, one row a column.

    The centre is a median, so that one wild value does not swamp the others' digits. That
    of a sparse column is zero.
    """

    values: Matrix
    centre: Floats
    spread: Floats
    kept: Bools
    whitening: Floats | None
    """For nearly dependent columns, a matrix that makes them orthogonal."""
    problems: tuple[AliasingWarning, ...]

    @property
    def working(self) -> Matrix:
        """The columns to fit on."""
        if self.whitening is None:
            return self.values
        is_dense = ~self.values.is_sparse
        mixing = self.whitening[np.ix_(is_dense, is_dense)]
        return self.values.with_dense(mixing.T @ self.values.dense)

    def of(self, values: Matrix) -> "StandardisedColumns":
        """Treat other rows' `values` in the same way, overwriting them."""
        values = values.with_columns(self.kept)
        if not self._keeps_zeros(values.is_sparse):
            values = Matrix(values.joined())
        dense, is_dense = values.dense, ~values.is_sparse
        dense -= self.centre[is_dense, None]
        dense /= self.spread[is_dense, None]
        return replace(self, values=values.over_sparse(self.spread))

    def _keeps_zeros(self, is_sparse: Bools) -> bool:
        """Whether these columns are neither centred nor mixed with others."""
        if self.centre[is_sparse].any():
            return False
        if self.whitening is None:
            return True
        is_moved = self.whitening != np.eye(len(is_sparse))
        return not (is_moved[is_sparse].any() or is_moved[:, is_sparse].any())

    def without(self, dropped: Bools) -> "StandardisedColumns":
        """Drop further columns, flagged among them all."""
        stays, whitening = ~dropped[self.kept], self.whitening
        return StandardisedColumns(
            self.values.with_columns(stays),
            self.centre[stays],
            self.spread[stays],
            self.kept & ~dropped,
            None if whitening is None else whitening[np.ix_(stays, stays)],
            self.problems,
        )

    def without_rows(self) -> "StandardisedColumns":
        return replace(self, values=Matrix(np.empty((len(self.spread), 0))))

    @property
    def change(self) -> Floats:
        """The upper triangular map ``[1, working] = [1, the user's columns] @ change``."""
        mixing = np.eye(len(self.spread)) if self.whitening is None else self.whitening
        change = linalg.block_diag(1.0, mixing / self.spread[:, None])
        change[0, 1:] = -self.centre @ change[1:, 1:]
        return np.asarray(change)


def usable_columns(
    values: Matrix, names: Sequence[str], *, keep_dependent: Bools | bool = False
) -> StandardisedColumns:
    """Drop the constant and the dependent columns of `values`, which is overwritten.

    A column that is flagged in `keep_dependent` makes no other dependent, and is never mixed
    with one, so that a penalty on it stays its own.
    """
    values, (low, high, centre, spread) = _standardised(values)
    magnitude = np.maximum(-low, high)
    kept = high - low > _ROUNDING * magnitude
    problems = [_constant_warning(names, ~kept)] if not kept.all() else []
    values, centre, spread = values.with_columns(kept), centre[kept], spread[kept]
    columns = StandardisedColumns(values, centre, spread, kept, None, tuple(problems))
    is_checked = ~(kept & keep_dependent)[kept]
    checked = values.with_columns(is_checked)
    if not is_checked.any() or _is_well_conditioned(checked):
        return columns
    places, n_rows = np.flatnonzero(kept)[is_checked], len(values)
    factor = checked.centred_factor()
    noise = _ROUNDING * magnitude[places] / spread[is_checked] * np.sqrt(n_rows)
    independent, mixing, reasons = _independent(
        factor, noise, [names[place] for place in places]
    )
    columns = columns.without(np.isin(np.arange(len(kept)), places[~independent]))
    values, mixing = columns.values, mixing * np.sqrt(n_rows)
    is_mixed = np.isin(np.flatnonzero(columns.kept), places)
    if (is_sparse := values.is_sparse[is_mixed]).any():
        of_dense = _dense_whitening(factor[:, independent], is_sparse, n_rows)
        if of_dense is None:
            values = Matrix(values.joined())
        else:
            mixing = of_dense
    whitening = np.eye(values.width)
    whitening[np.ix_(is_mixed, is_mixed)] = mixing
    if reasons:
        problems.append(_dependent_warning(reasons, n_rows <= len(names)))
    return replace(
        columns, values=values, whitening=whitening, problems=tuple(problems)
    )


def _standardise_in_place(values: Floats) -> Floats:
    """Overwrite each row. Return its least and greatest value, its centre and its spread."""
    figures = np.empty((4, len(values)))
    step = max(_CELLS_IN_CACHE // max(values.shape[1], 1), 1)
    for first in range(0, len(values), step):
        block = values[first : first + step]
        low, high = block.min(axis=1), block.max(axis=1)
        glimpse = np.sort(block[:, :: max(block.shape[1] // 500, 1)], axis=1)
        centre = glimpse[:, glimpse.shape[1] // 2]
        spread = np.maximum(high - centre, centre - low) + (low == high)
        block -= centre[:, None]
        block /= spread[:, None]
        figures[:, first : first + step] = low, high, centre, spread
    return figures


def _standardised(values: Matrix) -> tuple[Matrix, Floats]:
    """Standardise the columns, and return their figures too. A sparse one keeps its zeros."""
    of_dense = _standardise_in_place(values.dense)
    if values.is_dense:
        return values, of_dense
    figures, (low, high) = np.empty((4, values.width)), values.sparse_ranges()
    spread = np.maximum(-low, high) + (low == high)
    figures[:, ~values.is_sparse] = of_dense
    figures[:, values.is_sparse] = low, high, 0 * low, spread
    return values.over_sparse(figures[3]), figures


def _is_well_conditioned(values: Matrix) -> bool:
    n_rows = len(values)
    # A column's residual is no shorter in all the rows than in some, and no value exceeds 1.
    if n_rows > 1000 * values.width:
        residual = _residual_lengths(values.take(slice(n_rows // 32)))[0]
        if (residual > _WELL_CONDITIONED * np.sqrt(n_rows)).all():
            return True
    residual, whole = _residual_lengths(values)
    return bool((residual > _WELL_CONDITIONED * whole).all())


def _residual_lengths(values: Matrix) -> tuple[Floats, Floats]:
    """Return each centred column's length: what earlier ones leave unexplained, and in all."""
    totals = values.sums(np.ones(len(values)))
    gram = values.gram() - np.outer(totals, totals) / len(values)
    whole = np.sqrt(abs(gram.diagonal()))
    try:
        return np.linalg.cholesky(gram).diagonal(), whole
    except np.linalg.LinAlgError:
        return 0 * whole, whole


def _dense_whitening(factor: Floats, is_sparse: Bools, n_rows: int) -> Floats | None:
    """Return a matrix that makes only the dense columns orthogonal, if that is enough."""
    whitening = np.eye(len(is_sparse))
    if not is_sparse.all():
        triangle = np.linalg.qr(factor[:, ~is_sparse], mode="r") / np.sqrt(n_rows)
        inverse = linalg.solve_triangular(triangle, np.eye(len(triangle)))
        whitening[np.ix_(~is_sparse, ~is_sparse)] = inverse
    whole: Any = np.linalg.qr(factor @ whitening, mode="r")
    shares = abs(whole.diagonal()) / np.linalg.norm(whole, axis=0)
    return whitening if (shares > _SPARSE_DOWN_TO).all() else None


def _independent(
    factor: Floats, noise: Floats, names: Sequence[str]
) -> tuple[Bools, Floats, list[str]]:
    """Run Gram-Schmidt on a `centred_factor`, in the formula's order.

    Return which columns stay, the matrix that whitens them, and why each other one
    goes.
    """
    lengths = np.linalg.norm(factor, axis=0)
    floors = np.maximum(_ALIASED_BELOW * lengths, noise)
    size = len(factor)
    basis, triangle = np.zeros((2, size, size))
    kept: list[int] = []
    reasons = []
    for place, column in enumerate(factor.T):
        k = len(kept)
        along = basis[:k] @ column
        residual = column - along @ basis[:k]
        residual -= (basis[:k] @ residual) @ basis[:k]
        length = np.linalg.norm(residual)
        if k == 0 or (length > floors[place] and k < size):
            basis[k], triangle[:k, k], triangle[k, k] = residual / length, along, length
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


def _constant_warning(names: Sequence[str], is_constant: Bools) -> AliasingWarning:
    fact = (
        f"Dropped {listed(compress(names, is_constant))}: constant in the rows used, so "
        "there is no effect to estimate."
    )
    remedy = (
        "Check any filter, or look for a combination of levels without rows. For a tick "
        "box x that is empty where it was not ticked, write I(!is.na(x))."
    )
    return AliasingWarning(Note("constant_columns", fact, remedy))


def _dependent_warning(reasons: list[str], is_wide: bool) -> AliasingWarning:
    remedy = (
        "There are too few rows for so many columns: use fewer, or "
        "model=ordstat.models.Cumulative(penalty=1)."
        if is_wide
        else "The coefficients that remain include its effect. To choose what goes, "
        "leave a term out, or add the main effects of an interaction."
    )
    fact = f"Dropped as aliased: {listed(reasons, most=5)}."
    return AliasingWarning(Note("aliased_columns", fact, remedy))


def stand_ins(*designs: Design) -> list[Floats]:
    """Return the matrices or, if one is sparse, a few rows with their means and covariances."""
    if not any(design.is_wide for design in designs):
        return [design.matrix for design in designs]
    blocks, n_rows = [design.columns for design in designs], len(designs[0])
    whole = Matrix.beside(blocks)
    rows = _rows_like(
        whole.sums(np.ones(n_rows)) / n_rows, whole.centred_factor(), n_rows
    )
    return np.split(rows, np.cumsum([block.width for block in blocks])[:-1], axis=1)


def _rows_like(means: Floats, factor: Floats, n_rows: float) -> Floats:
    """Return rows with the means and covariances of `n_rows` rows with this `centred_factor`."""
    deviations = factor * np.sqrt(len(factor) / n_rows)
    return np.vstack([means + deviations, means - deviations])


@dataclass(frozen=True)
class Aliases:
    """How the dropped columns depended on the others.

    In training, ``columns @ relations`` equalled `constants`, to within `tolerances`.
    """

    relations: Floats
    constants: Floats
    tolerances: Floats

    @classmethod
    def of(
        cls, design: Design, columns_kept: Callable[[str], list[int]]
    ) -> "Aliases | None":
        """Find the relations, given each part's `columns_kept`. There are none if all were kept."""
        kept = np.zeros(0, dtype=bool)
        for part, part_design in design.parts.items():
            if part != "scale":
                mask = np.zeros(len(part_design.names), dtype=bool)
                mask[columns_kept(part)] = True
                kept = np.append(kept, mask)
        if kept.all():
            return None
        nominal = design.part("nominal")
        columns = np.hstack(stand_ins(design, nominal))
        if nominal.has_no_shape.all():
            return cls.among(columns, kept)
        return cls._with_shapes(columns, kept, nominal.has_no_shape)

    @classmethod
    def among(cls, columns: Floats, kept: Bools) -> "Aliases":
        return cls._by_least_squares(columns, kept, ~kept)

    @classmethod
    def _with_shapes(cls, columns: Floats, kept: Bools, is_free: Bools) -> "Aliases":
        """Find the relations when the last columns are nominal, and only `is_free` lack a shape."""
        n_slopes = len(kept) - len(is_free)
        is_nominal = np.arange(len(kept)) >= n_slopes
        is_shaped = np.append(np.zeros(n_slopes, dtype=bool), ~is_free)
        # A shaped effect cannot stand in for a slope, nor a slope for it.
        plain = cls._by_least_squares(columns, kept & ~is_shaped, ~kept & ~is_shaped)
        shaped = cls._by_least_squares(columns, kept & is_nominal, ~kept & is_shaped)
        # One that was dropped for its shape alone has no relation to the others.
        gaps = abs(columns @ shaped.relations - shaped.constants)
        holds = (gaps <= shaped.tolerances).all(axis=0)
        return cls(
            np.hstack([plain.relations, shaped.relations[:, holds]]),
            np.append(plain.constants, shaped.constants[holds]),
            np.append(plain.tolerances, shaped.tolerances[holds]),
        )

    @classmethod
    def _by_least_squares(
        cls, columns: Floats, kept: Bools, dropped: Bools
    ) -> "Aliases":
        centre, spread = columns.mean(axis=0), np.ptp(columns, axis=0)
        units = (columns[:, kept] - centre[kept]) / spread[kept]
        relations = np.eye(len(kept))[:, dropped]
        targets = columns[:, dropped] - centre[dropped]
        slopes = np.linalg.lstsq(units, targets, rcond=None)[0]
        relations[kept] = -slopes / spread[kept, None]
        rounding = 1e-12 * abs(columns).max(axis=0) @ abs(relations)
        return cls(
            relations,
            centre @ relations,
            _RELATION_TOLERANCE * spread[dropped] + rounding + 1e-12,
        )

    def broken_by(self, design: Design) -> Bools:
        """Flag the rows whose prediction depends on which column happened to be dropped."""
        nominal = design.part("nominal")
        n_slopes = len(self.relations) - len(nominal.names)
        first, others = np.split(self.relations, [n_slopes])
        gaps = abs(design.columns @ first + nominal.columns @ others - self.constants)
        return np.asarray((gaps > self.tolerances).any(axis=1))
