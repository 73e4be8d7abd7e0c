"""Derivatives in the slopes of a sparse design, without writing out its zeros.

Where the slopes act only through ``x'beta``, a row's derivatives in them are its `x`
times one number. That number is the derivative in a column of ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ordstat.formula.design import Design
from ordstat.formula.matrix import Matrix, Sparse, row_products
from ordstat.models.base import Predictor
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.models.parametric import Parametric
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats

# From so many columns and rows, a dense design gains too.
_DENSE_FROM, _ROWS_FROM = 6, 10_000
_MOST_OTHERS = 100  # parameters beside the slopes, each of which takes a number a row


@dataclass(frozen=True)
class OneColumnModel:
    """A model and design in which ``x'beta`` is an offset, beside one column of ones."""

    predictor: Parametric
    design: Design
    columns: Matrix
    """The columns of the slopes, which are the first parameters."""

    def scores(self, rows: Rows) -> Matrix:
        """Return each row's derivatives of its log probability in the parameters."""
        scores = np.vstack([each.scores for _, each in self._likelihoods(rows)])
        return Matrix.beside([self.columns.weighted(scores[:, 0]), scores[:, 1:]])

    def mean_jacobian(self, means: Sparse, n_ranks: int, cumulative: bool) -> Floats:
        """Return ``means @ jacobian``, where `means` is a CSC array with one row a group."""
        shape = means.shape[0], n_ranks - cumulative, len(self.predictor.values) - 1
        slopes, others = np.empty((len(self.design), shape[1])), np.zeros(shape)
        for run, chunk in self.design.chunks(n_ranks * (shape[2] + 1)):
            jacobian = self.predictor.jacobian(chunk, cumulative=cumulative)
            slopes[run] = jacobian[:, :, 0]
            of_others = jacobian[:, :, 1:].reshape(len(jacobian), -1)
            others += (means[:, run] @ of_others).reshape(shape)
        if shape[0] == 1:
            weights = slopes * means.data[:, None]
        else:
            weights = row_products(csr_array(means.T), csr_array(slopes))
        return np.dstack([self.columns.sums(weights).T.reshape(*shape[:2], -1), others])

    def _likelihoods(self, rows: Rows) -> Iterator[tuple[slice, RowLikelihood]]:
        rows = replace(rows, design=self.design)
        for run, chunk in rows.chunks(self.predictor.work_a_row(rows)):
            yield run, self.predictor.row_likelihood(chunk)


def one_column_model(
    predictor: Predictor, design: Design, *, even_if_dense: bool = False
) -> OneColumnModel | None:
    """Reduce the slopes to one column, if the model allows it and the design is sparse.

    With `even_if_dense`, a large dense design will do.
    """
    is_large = len(design.names) >= _DENSE_FROM and len(design) >= _ROWS_FROM
    is_worth = design.is_wide or (even_if_dense and is_large)
    if not (is_worth and isinstance(predictor, Parametric)) or design.steps:
        return None
    small = predictor.with_one_column()
    if small is None or len(small.values) > _MOST_OTHERS:
        return None
    whole = design.columns
    kept = np.isin(np.arange(whole.width), predictor.columns_of("location"))
    columns = whole.with_columns(kept)
    latent = columns @ predictor.values[: kept.sum()]
    offset = latent if design.offset is None else latent + design.offset
    ones = np.ones((len(design), 1))
    narrow = Design(ones, (), offset, nominal=design.nominal, scale=design.scale)
    return OneColumnModel(small, narrow, columns)
