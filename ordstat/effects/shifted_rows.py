"""Means and quantiles of a continuous outcome by row, without a table of rows and ranks."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ordstat.effects.differentiated import cuts_near
from ordstat.models.numerics.banded_rows import BandedRows
from ordstat.models.numerics.shifted import Shifted
from ordstat.system.arrays import Floats, Ints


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
        places = cuts_near(cuts, len(shifted.cuts))
        terms = np.zeros(weights.shape)
        for term, at, weight in zip(terms, places, weights, strict=True):
            if weight.any():
                term[:] = weight * shifted.densities(at)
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
