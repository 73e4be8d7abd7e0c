"""The columns of a design, whether or not some of them are sparse.

The dummies of wide factors are kept without their zeros. The other columns stay dense, so
that their products go through BLAS.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse as sp

from ordstat.system.arrays import Bools, Floats, Ints

Sparse: TypeAlias = Any
"""A ``scipy.sparse.csr_array``."""

_ROWS_AT_ONCE = 16384
_CELLS_A_CHUNK = 2**20
_ROWS_IN_CACHE = 4096
_CELLS_A_RUN = 4000  # from here, a product for each run is quicker than one for all
_FEW_A_ROW = 8  # entries that are not zero
# Both are for sparse columns that were scaled to unit length.
_FAINT_BELOW = 1e-9  # of the largest eigenvalue of their cross-products
_NULL_BELOW = 1e-10  # the length of a combination of them


@dataclass(frozen=True)
class Unjoined:
    """Dense columns that have not yet been copied into one array."""

    columns: tuple[Floats, ...]
    rows: Ints | None = None
    """Which of their rows, if not all."""

    def __len__(self) -> int:
        return len(self.columns[0] if self.rows is None else self.rows)

    def take(self, rows: Ints) -> "Unjoined":
        return Unjoined(self.columns, rows if self.rows is None else self.rows[rows])

    def joined(self) -> Floats:
        """Return a new array, with one row a column."""
        if (rows := self.rows) is None:
            return np.array(self.columns)
        gathered = np.empty((len(self.columns), len(rows)))
        # Rows sorted by rank run through a column once for each rank. Pieces that start
        # near one another in it are taken together, while that stretch is in the cache.
        starts = _ROWS_AT_ONCE * np.argsort(rows[::_ROWS_AT_ONCE])
        pieces = [slice(start, start + _ROWS_AT_ONCE) for start in starts.tolist()]
        for column, into in zip(self.columns, gathered, strict=True):
            for piece in pieces:  # the default mode would buffer
                column.take(rows[piece], out=into[piece], mode="clip")
        return gathered


@dataclass(frozen=True)
class Matrix:
    """Columns of which some may be sparse. The dense ones are stored transposed."""

    dense: Floats
    """The dense columns, each as one row of the array."""
    sparse: Sparse | None = None
    """The sparse columns, as columns."""
    sparse_places: Bools | None = None
    """If some columns are sparse, a flag for each column in order."""

    @classmethod
    def of(cls, block: "Floats | Sparse | Matrix") -> "Matrix":
        """Wrap a block whose rows are the data's rows."""
        if isinstance(block, Matrix):
            return block
        if isinstance(block, np.ndarray):
            return cls(block.T)
        n_rows, width = block.shape
        return cls(np.empty((0, n_rows)), block, np.ones(width, dtype=bool))

    @classmethod
    def beside(cls, blocks: Sequence["Floats | Sparse | Matrix"]) -> "Matrix":
        """Copy blocks side by side into one matrix. Their rows are the data's rows."""
        parts = list(map(cls.of, blocks))
        dense = np.vstack([part.dense for part in parts])
        if not (sparse := [part.sparse for part in parts if part.sparse is not None]):
            return cls(dense)
        return cls(
            dense,
            sp.csr_array(sp.hstack(sparse, format="csr")) if sparse[1:] else sparse[0],
            np.concatenate([part.is_sparse for part in parts]),
        )

    def __len__(self) -> int:
        return int(self.dense.shape[1])

    @property
    def width(self) -> int:
        return len(self.dense if self.sparse_places is None else self.sparse_places)

    @property
    def is_sparse(self) -> Bools:
        """For each column, whether it is sparse."""
        if self.sparse_places is None:
            return np.zeros(len(self.dense), dtype=bool)
        return self.sparse_places

    @property
    def is_dense(self) -> bool:
        return self.sparse is None

    @property
    def arrays(self) -> tuple[Any, ...]:
        """All that it holds, without the flags that SciPy sets as it works."""
        if (sparse := self.sparse) is None:
            return (self.dense,)
        return self.dense, self.is_sparse, sparse.data, sparse.indices, sparse.indptr

    def with_dense(self, dense: Floats) -> "Matrix":
        return Matrix(dense, self.sparse, self.sparse_places)

    def take(self, rows: Ints | slice) -> "Matrix":
        """Select rows. A slice shares the memory of the dense columns."""
        dense = self.dense
        dense = dense[:, rows] if isinstance(rows, slice) else dense.take(rows, axis=1)
        if self.sparse is None:
            return Matrix(dense)
        return Matrix(dense, self.sparse[rows], self.sparse_places)

    def with_columns(self, kept: Bools) -> "Matrix":
        if kept.all():
            return self
        dense, sparse = self._apart(kept)
        if self.sparse is None or not sparse.any():
            return Matrix(self.dense[dense])
        columns = self.sparse[:, np.flatnonzero(sparse)]
        return Matrix(self.dense[dense], columns, self.is_sparse[kept])

    def column(self, place: int) -> Floats:
        if self.sparse is None:
            return np.asarray(self.dense[place])
        return np.asarray(self @ (np.arange(self.width) == place).astype(float))

    def joined(self) -> Floats:
        """Return the columns as one dense array, with one row a column."""
        if self.sparse is None:
            return self.dense
        return self._together(self.dense, self.sparse.T.toarray())

    def all_sparse(self) -> Sparse:
        dense = sp.csr_array(self.dense.T)
        if self.sparse is None:
            return dense
        both = sp.hstack([dense, self.sparse], format="csr")
        return both[:, np.argsort(np.argsort(self.is_sparse, kind="stable"))]

    def sparse_ranges(self) -> Floats:
        """Return the least and the greatest value of each sparse column."""
        if self.sparse is None:
            return np.empty((2, 0))
        sparse, width = self.sparse, self.sparse.shape[1]
        is_full = np.bincount(sparse.indices, minlength=width) == len(self)
        ranges = np.where(is_full, [[np.inf], [-np.inf]], 0.0)
        np.minimum.at(ranges[0], sparse.indices, sparse.data)
        np.maximum.at(ranges[1], sparse.indices, sparse.data)
        return ranges

    def over_sparse(self, spreads: Floats) -> "Matrix":
        """Divide each sparse column by its entry among the spreads of all the columns."""
        if self.sparse is None:
            return self
        return self._with_entries(
            self.dense, self.sparse.data / spreads[self.is_sparse][self.sparse.indices]
        )

    def weighted(self, weights: Floats) -> "Matrix":
        """Multiply each row by its weight."""
        if self.sparse is None:
            return Matrix(self.dense * weights)
        entries = self.sparse.data * weights[self._rows_of_entries]
        return self._with_entries(self.dense * weights, entries)

    def _with_entries(self, dense: Floats, entries: Floats) -> "Matrix":
        old: Sparse = self.sparse
        sparse = sp.csr_array((entries, old.indices, old.indptr), old.shape)
        return Matrix(dense, sparse, self.sparse_places)

    def by_group(self, sums: Sparse) -> "Matrix":
        """Return ``sums @ self``, where `sums` has one row for each group."""
        dense = (sums @ self.dense.T).T
        if self.sparse is None:
            return Matrix(dense)
        return Matrix(dense, sp.csr_array(sums @ self.sparse), self.sparse_places)

    def __matmul__(self, values: Floats) -> Floats:
        if self.sparse is None:
            return self.dense.T @ values
        dense, sparse = self._apart(values)
        return np.asarray(self.dense.T @ dense + self.sparse @ sparse)

    def sums(self, weights: "Floats | Sparse") -> Floats:
        """Return ``self.T @ weights``."""
        dense: Floats = self.dense @ weights
        if self.sparse is None:
            return dense
        sparse = self.sparse.T @ weights
        return self._together(
            dense, sparse.toarray() if sp.issparse(sparse) else sparse
        )

    def sums_within(self, weights: Floats, starts: Ints) -> Floats:
        """Take `sums` within the runs of rows that begin at `starts`.

        The result is by row of `weights`, column and run.
        """
        dense = self.dense
        if len(starts) > 1 and dense.size < _CELLS_A_RUN * len(starts):
            totals = np.add.reduceat(weights[:, None] * dense, starts, axis=2)
        else:
            ends = [*starts.tolist(), None]
            runs = list(map(slice, ends, ends[1:]))
            by_run = [[dense[:, run] @ each[run] for run in runs] for each in weights]
            totals = np.array(by_run).swapaxes(1, 2)
        if self.sparse is None:
            return totals
        width, rows = self.sparse.shape[1], self._rows_of_entries
        cells = self.sparse.indices.astype(np.intp) * len(starts)
        run_lengths = np.diff(starts, append=len(self))
        cells += np.repeat(np.arange(len(starts)), run_lengths)[rows]
        sparse: Iterator[Any] = (
            np.bincount(cells, w[rows] * self.sparse.data, width * len(starts))
            for w in weights
        )
        pairs = zip(totals, sparse, strict=True)
        return np.array([self._together(a, b.reshape(width, -1)) for a, b in pairs])

    @cached_property
    def _rows_of_entries(self) -> Ints:
        sparse: Sparse = self.sparse
        return np.repeat(np.arange(len(self)), np.diff(sparse.indptr))

    @cached_property
    def _pairs(self) -> Sparse | None:
        """Every product of two sparse entries in a row, unless some rows have many."""
        sparse: Sparse = self.sparse
        counts = np.diff(sparse.indptr).astype(float)
        if counts.max(initial=0) <= 1:  # as with one factor
            places = sparse.indices.astype(np.intp) * (sparse.shape[1] + 1)
            shape = len(self), sparse.shape[1] ** 2
            return sp.csr_array((sparse.data**2, places, sparse.indptr), shape)
        if counts @ counts > _FEW_A_ROW * len(self):
            return None
        return row_products(sparse, sparse)

    def gram(self, weights: Floats | None = None) -> Floats:
        """Return ``self.T @ diag(weights) @ self``."""
        if self.sparse is None:
            return _dense_gram(self.dense, weights)
        weights = np.ones(len(self)) if weights is None else weights
        transposed, width = self.sparse.T, self.sparse.shape[1]
        if self._pairs is None:
            among_sparse = (transposed @ self.weighted(weights).sparse).toarray()
        else:
            among_sparse = (self._pairs.T @ weights).reshape(width, width)
        cross = np.reshape(
            [transposed @ (column * weights) for column in self.dense], (-1, width)
        )
        return self._together(
            self._together(_dense_gram(self.dense, weights), cross.T).T,
            self._together(cross, among_sparse).T,
        )

    def squares(self, weights: Floats) -> Floats:
        """Return the diagonal of `gram`."""
        dense = np.einsum("ij,ij,j->i", self.dense, self.dense, weights)
        if self.sparse is None:
            return np.asarray(dense)
        return self._together(dense, self.sparse.power(2).T @ weights)

    def centred_factor(self) -> Floats:
        """Return a few rows with the cross-products of the centred columns."""
        if self.sparse is not None:
            return self.factor_beyond(np.ones(len(self)))
        centred = self.dense - self.dense.mean(axis=1, keepdims=True)
        return np.asarray(np.linalg.qr(centred.T, mode="r"))

    def factor_beyond(self, column: Floats) -> Floats:
        """Return the triangle of a QR, once `column` has been projected out of all the others."""
        factor = self.beside([column[:, None], self]).factor()
        return np.asarray(np.linalg.qr(factor, mode="r"))[1:, 1:]

    def factor(self) -> Floats:
        """Return a few rows with the same cross-products, as a QR would give.

        The sparse columns' own cross-products will do, except in directions where those
        columns nearly cancel. Such directions are written out, and with the dense columns
        they get a QR of what the others leave unexplained.
        """
        if self.sparse is None:
            return self.dense.T
        products = (self.sparse.T @ self.sparse).toarray()
        lengths = np.sqrt(products.diagonal()) + (products.diagonal() == 0)
        sizes, axes = np.linalg.eigh(products / np.outer(lengths, lengths))
        is_clear = sizes > _FAINT_BELOW * sizes.max(initial=0)
        roots = np.sqrt(sizes[is_clear])
        clear, faint = axes[:, is_clear], axes[:, ~is_clear]
        # Aliased dummies cancel exactly, and need not be written out.
        if _cancels_along(self.sparse, faint / lengths[:, None]):
            faint = faint[:, :0]
        to_basis = clear / roots / lengths[:, None]
        rest = np.hstack([self.sparse @ (faint / lengths[:, None]), self.dense.T])
        along = np.zeros((len(roots), rest.shape[1]))
        for _ in range(2):  # the second round takes up the rounding of the first
            more = to_basis.T @ (self.sparse.T @ rest)
            rest, along = rest - self.sparse @ (to_basis @ more), along + more
        triangle: Any = np.linalg.qr(rest, mode="r")
        of_faint, dense = np.split(np.vstack([along, triangle]), [faint.shape[1]], 1)
        sparse = of_faint @ faint.T
        sparse[: len(roots)] += (clear * roots).T
        return self._together(dense.T, (sparse * lengths).T).T

    def distances(self, centre: Floats, root: Floats) -> Floats:
        """Return each row's squared length of ``(row - centre) @ root``."""
        if self.sparse is None:
            distances = np.empty(len(self))
            for start in range(0, len(self), _ROWS_IN_CACHE):
                rows = slice(start, start + _ROWS_IN_CACHE)
                spread = root.T @ (self.dense[:, rows] - centre[:, None])
                distances[rows] = np.einsum("ij,ij->j", spread, spread)
            return distances
        (dense, sparse), (of_dense, of_sparse) = self._apart(centre), self._apart(root)
        # Turned so, the dense columns reach only the first few coordinates.
        axes = np.linalg.qr(of_dense.T, mode="complete")[0]
        first, others = np.split(of_sparse @ axes, [len(dense)], axis=1)
        near = (self.dense.T - dense) @ (of_dense @ axes[:, : len(dense)])
        near += self.sparse @ first - sparse @ first
        form = others @ others.T
        far = sparse @ form @ sparse - 2 * (self.sparse @ (form @ sparse))
        is_full = np.diff(self.sparse.indptr) > _FEW_A_ROW  # as under sum contrasts
        for run in _in_runs(np.flatnonzero(is_full), len(form)):
            full = self.sparse[run].toarray()
            far[run] += np.einsum("ij,ij->i", full @ form, full)
        for run in _in_runs(np.flatnonzero(~is_full), _FEW_A_ROW**2):
            few = self.sparse[run]
            far[run] += row_products(few, few) @ form.ravel()
        return np.asarray(np.einsum("ij,ij->i", near, near) + far.clip(min=0))

    def _apart(self, by_column: Any) -> tuple[Any, Any]:
        return by_column[~self.is_sparse], by_column[self.is_sparse]

    def _together(self, dense: Floats, sparse: Floats) -> Floats:
        whole = np.empty((self.width, *dense.shape[1:]))
        whole[~self.is_sparse], whole[self.is_sparse] = dense, sparse
        return whole


def _dense_gram(columns: Floats, weights: Floats | None) -> Floats:
    if weights is not None and weights.min() < 0:
        return (columns * weights) @ columns.T
    # A symmetric product is half the work.
    rooted = columns if weights is None else columns * np.sqrt(weights)
    return rooted @ rooted.T


def _cancels_along(sparse: Sparse, directions: Floats) -> bool:
    """Whether the sparse columns cancel in all of them. A few arbitrary mixtures tell."""
    mixtures = np.random.default_rng(0).normal(size=(directions.shape[1], 4))
    return bool(np.linalg.norm(sparse @ (directions @ mixtures)) < _NULL_BELOW)


def _in_runs(rows: Ints, width: int) -> Iterator[Ints]:
    step = max(_CELLS_A_CHUNK // max(width, 1), 1)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def row_products(slow: Sparse, fast: Sparse) -> Sparse:
    """Return every product of a column of `slow` with a column of `fast`."""
    n_slow, n_fast = np.diff(slow.indptr), np.diff(fast.indptr)
    ends = np.concatenate([[0], np.cumsum(n_slow * n_fast.astype(np.intp))])
    rows = np.repeat(np.arange(len(n_slow)), np.diff(ends))
    left, right = np.divmod(np.arange(ends[-1]) - ends[rows], n_fast[rows])
    left, right = left + slow.indptr[rows], right + fast.indptr[rows]
    columns = slow.indices[left].astype(np.intp) * fast.shape[1] + fast.indices[right]
    shape = len(n_slow), slow.shape[1] * fast.shape[1]
    return sp.csr_array((slow.data[left] * fast.data[right], columns, ends), shape)


def indicators(codes: Ints, weights: Floats, n_codes: int) -> Sparse:
    """Return a row for each of the `codes`, which holds its weight in that code's column."""
    entries = weights, codes, np.arange(len(codes) + 1)
    return sp.csr_array(entries, (len(codes), n_codes))
