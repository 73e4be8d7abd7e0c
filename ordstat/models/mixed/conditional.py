"""The covariance of the standardised random effects, given the training rows.

The groups of the first grouping are independent once all the other effects are given. So
each needs only its regression on the others that share a row with it, and its residual
covariance. That grows with the rows, where the whole matrix would grow with their square.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ordstat.arrays import Floats, Ints

_CELLS_A_CHUNK = 2**22


@dataclass(frozen=True)
class ConditionalCovariance:
    """The first grouping's effects are numbered one term at a time, and then the others."""

    residual: Floats
    """Of each first group's effects, given the other effects. The last axis is the group."""
    slopes: Floats
    """Of the regressions, with a row for each first term."""
    slope_groups: Ints
    regressors: Ints
    """For each column of `slopes`, its first group, in order, and the effect it multiplies."""
    blocks: Floats
    """The covariance of each other effect with those of its block, padded with zeros."""
    block_starts: Ints
    """For each other effect, where its block starts. Different blocks are independent."""

    @property
    def n_first(self) -> int:
        return len(self.residual) * int(self.residual.shape[2])

    @cached_property
    def _slope_starts(self) -> Ints:
        return self.slope_groups.searchsorted(np.arange(self.residual.shape[2]))

    @cached_property
    def slope_matrix(self) -> Any:
        """The slopes as a sparse matrix of the first effects by the others."""
        n_terms, n_slopes = self.slopes.shape
        starts = self._slope_starts + n_slopes * np.arange(n_terms)[:, None]
        columns = np.tile(self.regressors, n_terms)
        return sparse.csr_array(
            (self.slopes.ravel(), columns, np.append(starts, self.slopes.size)),
            (self.n_first, len(self.block_starts)),
        )

    def among(self, index: Ints) -> Floats:
        """Return the covariances among the effects in each column of `index`.

        A column holds all of one first group's effects, and then any others.
        """
        (n_terms, n_slopes), groups = self.slopes.shape, index[0]
        if not len(self.block_starts):
            return np.asarray(self.residual.take(groups, axis=2))
        others = index[n_terms:] - self.n_first
        across = self._across(
            np.concatenate([self.slope_groups, np.tile(groups, len(others))]),
            np.concatenate([self.regressors, others.ravel()]),
        )
        explained = across[:, None, :n_slopes] * self.slopes
        by_group = self.residual + np.add.reduceat(
            explained, self._slope_starts, axis=2
        )
        first, rest = slice(n_terms), slice(n_terms, None)
        covariances = np.empty((len(index), *index.shape))
        covariances[first, first] = by_group.take(groups, axis=2)
        covariances[first, rest] = across[:, n_slopes:].reshape(n_terms, *others.shape)
        covariances[rest, first] = covariances[first, rest].swapaxes(0, 1)
        starts = self.block_starts[others]
        cells = others[:, None] * self.blocks.shape[1] + (others - starts)
        covariances[rest, rest] = self.blocks.take(cells) * (starts[:, None] == starts)
        return covariances

    def _across(self, groups: Ints, others: Ints) -> Floats:
        """Return the covariance of each first group's effects with one other effect."""
        n_groups, width = self.residual.shape[2], self.blocks.shape[1]
        covariances = np.empty((len(self.slopes), len(groups)))
        starts = self.block_starts[others]
        in_block = others - starts
        step = max(_CELLS_A_CHUNK // width, 1)
        for first in range(0, n_groups, step):
            stop = min(first + step, n_groups)
            pairs = np.flatnonzero((groups >= first) & (groups < stop))
            cells = (groups[pairs] - first) * width + in_block[pairs]
            for term, start in enumerate(range(0, self.n_first, n_groups)):
                product = self.slope_matrix[start + first : start + stop] @ self.blocks
                covariances[term, pairs] = product.take(cells)
        # All of a group's regressors lie in one block.
        of_groups = self.block_starts[self.regressors[self._slope_starts]]
        return np.asarray(covariances * (of_groups[groups] == starts))
