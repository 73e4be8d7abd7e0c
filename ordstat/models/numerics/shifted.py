"""Rows whose distributions are one curve over many ranks, which each row shifts.

A continuous outcome has about as many ranks as rows, so a table of both would be quadratic.
But whatever is summed over the ranks is smooth in the shift. It is worked out on a short grid
of shifts and interpolated, which is right to about ten digits.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ordstat.data.ranks.bounds import Ranks
from ordstat.formula.matrix import Matrix, Sparse
from ordstat.models.numerics.links import FAR, Link, with_outer_cuts
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.limits import check_memory

_OFFSETS = np.arange(-5, 7)  # of the nodes that a row is interpolated from
_STEPS_A_SMOOTH_STRETCH = 4
_CELLS_A_GRID = 2**22
_FEWEST_NODES = 64


class Grid(NamedTuple):
    """Some rows, the nodes that stand in for them, and the map from the nodes to the rows."""

    rows: Ints
    nodes: "Shifted"
    interpolation: Sparse

    def at_ranks(self, table: Floats, ranks: Ints) -> Floats:
        """Interpolate a table of nodes and ranks, at each of its rows' own rank."""
        cells = self.interpolation.tocoo()
        terms = cells.data * table[cells.col, ranks[self.rows][cells.row]]
        return np.bincount(cells.row, terms, len(self.rows)).astype(float)


@dataclass(frozen=True)
class Shifted:
    """``P(Y <= j) = F(cuts[j] - latent)``. The parameters are the slopes, then the cuts.

    It is also a `LongPosteriors`.
    """

    link: Link
    cuts: Floats
    latent: Floats
    columns: Matrix
    """The columns of the slopes."""

    def __len__(self) -> int:
        return len(self.latent)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of ranks."""
        return len(self), len(self.cuts) + 1

    def __getitem__(self, rows: Ints | Bools | slice) -> "Shifted":
        places = np.arange(len(self))[rows]
        return replace(
            self, latent=self.latent[places], columns=self.columns.take(places)
        )

    def at(self, latent: Floats) -> "Shifted":
        """Return the same curve at other shifts, without any columns."""
        return replace(self, latent=latent, columns=Matrix(np.empty((0, len(latent)))))

    def on_scale(self, positions: Ints, n_ranks: int) -> "Shifted":
        """Spread it over a longer scale, whose other ranks get no probability."""
        places = positions.searchsorted(np.arange(n_ranks - 1), "right")
        return replace(self.at(self.latent), cuts=with_outer_cuts(self.cuts)[places])

    def with_shares(self, shares: Floats) -> "Shifted":
        with np.errstate(divide="ignore"):
            cuts = self.link.quantile(shares.cumsum()[:-1].clip(max=1))
        return replace(self.at(np.zeros(len(self))), cuts=cuts.clip(-FAR, FAR))

    def eta(self, cuts: Ints | None = None) -> Floats:
        """Return by row the predictors at these thresholds, which may lie one past an end."""
        values = self.cuts if cuts is None else with_outer_cuts(self.cuts)[cuts + 1]
        return values - self.latent[:, None]

    def table(self) -> Floats:
        return self.link.rank_probabilities(self.cuts, self.latent)

    def up_to(self, cuts: Ints) -> Floats:
        return self.link.cdf(self.eta(cuts))

    def densities(self, cuts: Ints | None = None) -> Floats:
        """Return the derivatives of `up_to` in its own thresholds."""
        if cuts is None:
            # This is quicker, and inexact only far below what a sum can show.
            return self.link.body(self.eta())[1]
        return np.exp(self.link.log_pdf(self.eta(cuts)))

    def between(self, bounds: Ranks) -> Floats:
        lower, upper = self.eta(np.column_stack([bounds.low - 1, bounds.high])).T
        from_above = self.link.sf(lower) - self.link.sf(upper)
        return np.where(
            lower > 0, from_above, self.link.cdf(upper) - self.link.cdf(lower)
        )

    def quantile_ranks(self, share: float | Floats) -> Ints:
        return self.cuts.searchsorted(self.latent + self.link.quantile(np.array(share)))

    def rps(self, ranks: Ints) -> Floats:
        scores = np.empty(len(self))
        for grid in self.grids():
            nodes = grid.nodes
            up_to = self.link.body(nodes.eta())[0]
            # Passing a cut turns its term from (1 - F)^2 into F^2.
            by_rank = np.empty(nodes.shape)
            by_rank[:, 0] = np.einsum("nk,nk->n", up_to, up_to - 2) + len(self.cuts)
            by_rank[:, 1:] = 2 * up_to - 1
            scores[grid.rows] = grid.at_ranks(by_rank.cumsum(axis=1), ranks)
        return scores

    def whole_grid(self) -> Grid:
        """Return one grid for all the rows. If those are few, they are their own nodes."""
        grid, remedy = self._grid(), "Round the response, so that it has fewer values."
        check_memory(*grid.nodes.shape, "The table of probabilities", remedy)
        return grid

    def _grid(self) -> Grid:
        step = self.link.smooth_over / _STEPS_A_SMOOTH_STRETCH
        rows, places = np.arange(len(self)), self.latent / step
        starts, among = np.unique(np.floor(places), return_inverse=True)
        nodes = np.unique(starts[:, None] + _OFFSETS)
        if len(nodes) >= len(self):
            return Grid(
                rows, self.at(self.latent), sparse.identity(len(self), format="csr")
            )
        firsts = nodes.searchsorted(starts + _OFFSETS[0])[among]
        columns = firsts[:, None] + np.arange(len(_OFFSETS))
        entries = (
            _lagrange_weights(places - starts[among]).ravel(),
            columns.ravel(),
            np.arange(len(self) + 1) * len(_OFFSETS),
        )
        interpolation = sparse.csr_array(entries, (len(self), len(nodes)))
        return Grid(rows, self.at(nodes * step), interpolation)

    def grids(self) -> Iterator[Grid]:
        """Yield grids whose tables of nodes and ranks are small, however far the rows spread."""
        whole = self._grid()
        if len(whole.nodes) <= max(_CELLS_A_GRID // self.shape[1], _FEWEST_NODES):
            yield whole
            return
        for half in np.array_split(np.argsort(self.latent), 2):
            for part in self.at(self.latent[half]).grids():
                yield part._replace(rows=half[part.rows])

    def terms(self, bounds: Ranks) -> tuple[Ints, RowLikelihood]:
        """Return each row's two thresholds, and its likelihood without the gradients."""
        cuts = np.column_stack([bounds.low - 1, bounds.high])
        terms = self.link.between(*self.eta(cuts).T)
        coupling = terms.d_lower * terms.d_upper
        information = np.array(
            [
                [terms.pull_lower - coupling, coupling],
                [coupling, terms.pull_upper - coupling],
            ]
        )
        slopes, none = np.column_stack(terms[1:3]), np.empty((len(self), 2, 0))
        by_row = np.ascontiguousarray(information.transpose(2, 0, 1))
        return cuts, RowLikelihood(terms.log_p, none, slopes, by_row)

    def _is_inner(self, cuts: Ints) -> Bools:
        return (cuts >= 0) & (cuts < len(self.cuts))

    def scores(self, bounds: Ranks) -> tuple[Matrix, Sparse]:
        """Return the derivatives of each row's log probability in the slopes, and in the cuts."""
        cuts, terms = self.terms(bounds)
        is_inner = self._is_inner(cuts)
        cells = np.nonzero(is_inner)[0], cuts[is_inner]
        shape = len(self), len(self.cuts)
        of_cuts = sparse.csr_array((terms.slopes[is_inner], cells), shape)
        return self.columns.weighted(-terms.slopes.sum(axis=1)), of_cuts

    def row_likelihood(self, bounds: Ranks, root: Floats) -> RowLikelihood:
        """Return it in the parameters that `root` maps to the model's."""
        cuts, terms = self.terms(bounds)
        of_slopes, of_cuts = np.split(root, [self.columns.width])
        gradients = of_cuts.take(cuts, axis=0, mode="clip")
        gradients -= (self.columns @ of_slopes)[:, None]
        gradients[~self._is_inner(cuts)] = 0
        return replace(terms, gradients=gradients)


def _lagrange_weights(along: Floats) -> Floats:
    """Return the weights of the `_OFFSETS` in the polynomial through them, at these points."""
    gaps = along - _OFFSETS[:, None]
    weights = np.ones(gaps.shape)
    weights[1:] = gaps[:-1].cumprod(axis=0)
    weights[:-1] *= gaps[:0:-1].cumprod(axis=0)[::-1]
    sizes = [math.prod(int(a - b) for b in _OFFSETS if b != a) for a in _OFFSETS]
    return weights.T / sizes
