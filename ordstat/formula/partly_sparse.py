"""A matrix that keeps the dummies of wide factors without their zeros.

Its other columns stay dense, so that their products still go through BLAS.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse as sp

from ordstat.arrays import Bools, Floats, Ints

Sparse: TypeAlias = Any
"""A ``scipy.sparse.csr_array``."""
_CELLS_A_CHUNK = 2**20
_FEW_A_ROW = 8  # entries that are not zero
# Both are for sparse columns that were scaled to unit length.
_FAINT_BELOW = 1e-9  # of the largest eigenvalue of their cross-products
_NULL_BELOW = 1e-10  # the length of a combination of them


@dataclass(frozen=True)
class PartlySparse:
    dense: Floats
    """One row a column."""
    sparse: Sparse
    """One row a row."""
    is_sparse: Bools
    """For each column in order, which of the two holds it."""

    @classmethod
    def beside(
        cls, blocks: Sequence["Floats | Sparse | PartlySparse"]
    ) -> "PartlySparse":
        """Join blocks that have one row a row."""
        parts = list(map(cls.of, blocks))
        return cls(
            np.vstack([part.dense for part in parts]),
            sp.csr_array(sp.hstack([part.sparse for part in parts], format="csr")),
            np.concatenate([part.is_sparse for part in parts]),
        )

    @classmethod
    def of(cls, block: Any) -> "PartlySparse":
        if isinstance(block, PartlySparse):
            return block
        n_rows, width = block.shape
        if sp.issparse(block):
            return cls(np.empty((0, n_rows)), block, np.ones(width, dtype=bool))
        return cls(block.T, sp.csr_array((n_rows, 0)), np.zeros(width, dtype=bool))

    def __len__(self) -> int:
        return len(self.dense.T)

    @property
    def width(self) -> int:
        return len(self.is_sparse)

    @property
    def arrays(self) -> tuple[Any, ...]:
        """All that it holds, without the flags that SciPy sets as it works."""
        own = self.sparse
        return self.dense, self.is_sparse, own.data, own.indices, own.indptr

    def take(self, rows: Ints) -> "PartlySparse":
        dense, sparse = self.dense.take(rows, axis=1), self.sparse[rows]
        return PartlySparse(dense, sparse, self.is_sparse)

    def with_columns(self, kept: Bools) -> "PartlySparse":
        if kept.all():
            return self
        dense, sparse = self._apart(kept)
        return PartlySparse(
            self.dense[dense],
            self.sparse[:, np.flatnonzero(sparse)],
            self.is_sparse[kept],
        )

    def joined(self) -> Floats:
        """Return a new dense array, with one row a column."""
        return self._together(self.dense, self.sparse.T.toarray())

    def all_sparse(self) -> Sparse:
        both = sp.hstack([sp.csr_array(self.dense.T), self.sparse], format="csr")
        return both[:, np.argsort(np.argsort(self.is_sparse, kind="stable"))]

    def scaled(self, centre: Floats, spread: Floats) -> "PartlySparse":
        """``(x - centre) / spread``. The centre of a sparse column must be zero."""
        (of_dense, of_sparse), sparse = self._apart(spread), self.sparse.copy()
        dense = self.dense - self._apart(centre)[0][:, None]
        dense /= of_dense[:, None]
        sparse.data /= of_sparse[sparse.indices]
        return PartlySparse(dense, sparse, self.is_sparse)

    def weighted(self, weights: Floats) -> "PartlySparse":
        """Each row times its weight."""
        own = self.sparse
        data = own.data * np.repeat(weights, np.diff(own.indptr))
        sparse = sp.csr_array((data, own.indices, own.indptr), own.shape)
        return PartlySparse(self.dense * weights, sparse, self.is_sparse)

    def by_group(self, sums: Sparse) -> "PartlySparse":
        """``sums @ self``, where `sums` has one row a group."""
        dense, sparse = (sums @ self.dense.T).T, sp.csr_array(sums @ self.sparse)
        return replace(self, dense=dense, sparse=sparse)

    def __matmul__(self, values: Floats) -> Floats:
        dense, sparse = self._apart(values)
        return np.asarray(self.dense.T @ dense + self.sparse @ sparse)

    def sums(self, weights: "Floats | Sparse") -> Floats:
        """``self.T @ weights``."""
        sparse = self.sparse.T @ weights
        return self._together(
            self.dense @ weights, sparse.toarray() if sp.issparse(sparse) else sparse
        )

    def gram(self, weights: Floats) -> Floats:
        """``self.T @ diag(weights) @ self``."""
        weighted = self.weighted(weights)
        cross = weighted.sparse.T @ self.dense.T
        own = (weighted.sparse.T @ self.sparse).toarray()
        return self._together(
            self._together(weighted.dense @ self.dense.T, cross).T,
            self._together(cross.T, own).T,
        )

    def factor_beyond(self, column: Floats) -> Floats:
        """The triangle of a QR, once `column` has been projected out of all the others."""
        factor = self.beside([column[:, None], self])._factor()
        return np.asarray(np.linalg.qr(factor, mode="r"))[1:, 1:]

    def _factor(self) -> Floats:
        """A few rows with the same cross-products, as a QR would give.

        The sparse columns' own cross-products will do, except in directions where those
        columns nearly cancel. Such directions are written out, and with the dense columns
        they get a QR of what the others leave unexplained.
        """
        own = (self.sparse.T @ self.sparse).toarray()
        lengths = np.sqrt(own.diagonal()) + (own.diagonal() == 0)
        sizes, axes = np.linalg.eigh(own / np.outer(lengths, lengths))
        is_clear = sizes > _FAINT_BELOW * sizes.max(initial=0)
        roots = np.sqrt(sizes[is_clear])
        clear, faint = axes[:, is_clear], axes[:, ~is_clear]
        if self._cancels_along(faint / lengths[:, None]):  # as aliased dummies do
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

    def _cancels_along(self, directions: Floats) -> bool:
        """Whether the sparse columns cancel in all of them. A few arbitrary mixtures tell."""
        mixtures = np.random.default_rng(0).normal(size=(directions.shape[1], 4))
        return bool(np.linalg.norm(self.sparse @ (directions @ mixtures)) < _NULL_BELOW)

    def distances(self, centre: Floats, root: Floats) -> Floats:
        """For each row, the squared length of ``(row - centre) @ root``."""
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
            rows = self.sparse[run].toarray()
            far[run] += np.einsum("ij,ij->i", rows @ form, rows)
        for run in _in_runs(np.flatnonzero(~is_full), _FEW_A_ROW**2):
            rows = self.sparse[run]
            far[run] += row_products(rows, rows) @ form.ravel()
        return np.asarray(np.einsum("ij,ij->i", near, near) + far.clip(min=0))

    def _apart(self, by_column: Any) -> tuple[Any, Any]:
        return by_column[~self.is_sparse], by_column[self.is_sparse]

    def _together(self, dense: Floats, sparse: Floats) -> Floats:
        whole = np.empty((self.width, *dense.shape[1:]))
        whole[~self.is_sparse], whole[self.is_sparse] = dense, sparse
        return whole


def _in_runs(rows: Ints, width: int) -> Iterator[Ints]:
    step = max(_CELLS_A_CHUNK // max(width, 1), 1)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def row_products(slow: Sparse, fast: Sparse) -> Sparse:
    """Every product of a column of `slow` with a column of `fast`."""
    n_slow, n_fast = np.diff(slow.indptr), np.diff(fast.indptr)
    ends = np.concatenate([[0], np.cumsum(n_slow * n_fast.astype(np.intp))])
    rows = np.repeat(np.arange(len(n_slow)), np.diff(ends))
    left, right = np.divmod(np.arange(ends[-1]) - ends[rows], n_fast[rows])
    left, right = left + slow.indptr[rows], right + fast.indptr[rows]
    columns = slow.indices[left].astype(np.intp) * fast.shape[1] + fast.indices[right]
    shape = len(n_slow), slow.shape[1] * fast.shape[1]
    return sp.csr_array((slow.data[left] * fast.data[right], columns, ends), shape)


def indicators(codes: Ints, weights: Floats, n_codes: int) -> Sparse:
    """One row a code, which holds its weight in that code's column."""
    entries = weights, codes, np.arange(len(codes) + 1)
    return sp.csr_array(entries, (len(codes), n_codes))
