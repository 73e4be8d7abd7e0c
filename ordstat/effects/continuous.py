"""Probabilities and their gradients where the rows only shift one curve.

That is quicker for any outcome, and for a continuous one it needs no table of rows and ranks.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array

from ordstat.effects.differentiated import in_pairs
from ordstat.formula.matrix import Sparse, row_products
from ordstat.models.numerics.banded_rows import BandedRows
from ordstat.models.numerics.shifted import Shifted
from ordstat.system.arrays import Floats, Ints

Factored: TypeAlias = tuple[Floats, Floats | None]
"""Rows' probabilities, or a part of them, as the product of these two. None is the identity."""


class Averaged(NamedTuple):
    value: Floats
    gradient: Floats
    by_row: Callable[[], Iterable[Factored]]
    """A function for parts that add up to the rows' own probabilities."""


def averaged_over_few(shifted: Shifted, means: Sparse, cumulative: bool) -> Averaged:
    """Average the probabilities of a few ranks by each row of `means`, a CSC array."""
    n_groups, n_cuts = means.shape[0], len(shifted.cuts)
    table = shifted.table()
    densities = shifted.link.body(shifted.cuts[:, None] - shifted.latent)[1].T
    if n_groups == 1:
        weights = densities * means.data[:, None]
    else:
        weights = row_products(csr_array(means.T), csr_array(densities))
    of_slopes = -shifted.columns.sums(weights).T.reshape(
        n_groups, n_cuts, shifted.columns.width
    )
    gradient = np.dstack([of_slopes, (means @ densities)[..., None] * np.eye(n_cuts)])
    if not cumulative:
        gradient = np.diff(gradient, axis=1, prepend=0, append=0)
    return Averaged(means @ table, gradient, lambda: [(table, None)])


def averaged_over_many(shifted: Shifted, means: Sparse, cumulative: bool) -> Averaged:
    """Do the same for many ranks, on a grid and with a banded gradient."""
    n_groups, n_slopes = means.shape[0], shifted.columns.width
    value = np.zeros((n_groups, shifted.shape[1]))
    gradient = np.zeros((n_groups, n_slopes + 1, len(shifted.cuts)))
    for rows, nodes, interpolation in shifted.grids():
        by_node = row_products(csr_array(means[:, rows].T), csr_array(interpolation))
        weights = np.reshape(np.asarray(by_node.sum(axis=0)), (n_groups, 1, len(nodes)))
        sums = shifted.columns.take(rows).sums(by_node)
        pulls = -sums.reshape(n_slopes, n_groups, len(nodes)).swapaxes(0, 1)
        value += weights[:, 0] @ nodes.table()
        gradient += np.concatenate([pulls, weights], axis=1) @ nodes.densities()

    def by_row() -> Iterator[Factored]:
        for rows, nodes, interpolation in shifted.grids():
            weights = np.zeros((len(shifted), len(nodes)))
            weights[rows] = interpolation.toarray()
            yield weights, nodes.table()

    paired = in_pairs(gradient.swapaxes(1, 2), n_slopes, cumulative)
    return Averaged(value.clip(min=0), paired, by_row)


@dataclass(frozen=True)
class ShiftedRows:
    """Each row's own `Distributions`, which is worked out only where it is asked for."""

    shifted: Shifted

    @property
    def shape(self) -> tuple[int, int]:
        return self.shifted.shape

    def sides(self, cuts: Ints) -> Floats:
        link, eta = self.shifted.link, self.shifted.eta(cuts)
        return np.array([link.cdf(eta), link.sf(eta)])

    def mean(self, scores: Floats) -> tuple[Floats, BandedRows]:
        shifted, steps = self.shifted, np.diff(scores)
        _, nodes, interpolation = shifted.whole_grid()
        of_cuts = -steps * nodes.densities()
        means = scores[0] + interpolation @ (shifted.link.sf(nodes.eta()) @ steps)
        of_shift = interpolation @ of_cuts.sum(axis=1)
        cuts, entries = (
            np.zeros(len(shifted), dtype=np.intp),
            np.zeros((len(shifted), 2)),
        )
        shares = interpolation.toarray()
        return means, self._rows(of_shift[:, None], shares, of_cuts, cuts, entries)

    def gradient_near(self, cuts: Ints, weights: Floats) -> BandedRows:
        shifted, last = self.shifted, len(self.shifted.cuts) - 1
        places = (cuts - 1, cuts, 0 * cuts, 0 * cuts + last)
        terms = np.zeros(weights.shape)
        for term, at, weight in zip(terms, places, weights, strict=True):
            if weight.any():
                term[:] = weight * shifted.densities(at.clip(0, last))
        ends = np.zeros((2, last + 1))
        ends[[0, 1], [0, last]] = 1
        entries, shares = terms.reshape(2, 2, cuts.size).swapaxes(1, 2)
        return self._rows(terms.sum(axis=0), shares, ends, cuts.ravel(), entries)

    def _rows(
        self,
        of_shift: Floats,
        shares: Floats,
        of_cuts: Floats,
        cuts: Ints,
        entries: Floats,
    ) -> BandedRows:
        """Add the slopes to a gradient in the thresholds, given its sums by row and quantity."""
        columns = self.shifted.columns
        of_slopes = -of_shift[..., None] * columns.joined().T[:, None]
        return BandedRows(
            np.hstack([of_slopes.reshape(of_shift.size, columns.width), shares]),
            linalg.block_diag(np.eye(columns.width), of_cuts),
            columns.width + cuts,
            entries,
        )
