"""Covariances whose thresholds have a tridiagonal information. All work is linear in those."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from ordstat.formula.matrix import Sparse
from ordstat.models.numerics.covariance import bands_of, masked, root_of
from ordstat.system.arrays import Bools, Floats, Ints

_MOST_WRITTEN_OUT = 50


class _Decay(NamedTuple):
    """A tridiagonal's inverse: its diagonal, and how a column falls off from there."""

    diagonal: Floats
    upwards: Floats
    """The ratio of each entry above the diagonal to the one below it."""
    downwards: Floats


@dataclass(frozen=True)
class Inverse:
    """The covariance ``loadings @ loadings.T``, plus a tridiagonal's inverse in the cuts."""

    loadings: Floats
    diagonal: Floats
    neighbours: Floats
    undefined: Bools | None = None
    flat: Floats | None = None

    @property
    def n_slopes(self) -> int:
        return len(self.loadings) - len(self.diagonal)

    @property
    def main_root(self) -> Floats:
        """A root of the covariance that is exact for all but the thresholds."""
        return self.loadings

    def times(self, right: Floats) -> Floats:
        """Multiply a vector or a matrix by the covariance."""
        product = self.loadings @ (self.loadings.T @ right)
        product[self.n_slopes :] += self.of_cuts(right[self.n_slopes :])
        return product

    __call__ = times  # which makes it a `Solver`

    def of_cuts(self, columns: Floats) -> Floats:
        """Apply the tridiagonal's inverse alone."""
        return solve_tridiagonal(self.diagonal, self.neighbours, columns)

    def decay(self) -> _Decay:
        down, upwards = _factorised(self.diagonal, self.neighbours)
        up, downwards = _factorised(self.diagonal[::-1], self.neighbours[::-1])
        count = len(self.neighbours)
        diagonal = 1 / (down + up[::-1] - self.diagonal)
        return _Decay(diagonal, -upwards[:count], -downwards[:count][::-1])

    def bands(self) -> tuple[Floats, Floats]:
        own, with_next = bands_of(self.loadings)
        decay = self.decay()
        own[self.n_slopes :] += decay.diagonal
        with_next[self.n_slopes :] += decay.diagonal[1:] * decay.upwards
        return own, with_next

    def variances(self) -> Floats:
        variances: Floats = (self.loadings**2).sum(axis=1)
        variances[self.n_slopes :] += self.decay().diagonal
        return masked(variances, self.undefined)

    def matrix(self) -> Floats:
        matrix, cuts = self.loadings @ self.loadings.T, slice(self.n_slopes, None)
        matrix[cuts, cuts] += self.of_cuts(np.eye(len(self.diagonal)))
        return masked(matrix, self.undefined)

    def along(self, rows: Floats) -> Floats:
        size = len(self.loadings)
        if size <= _MOST_WRITTEN_OUT < len(rows):  # one product is then the quickest
            return rows @ self.along(np.eye(size))
        pivots, multipliers = _factorised(self.diagonal, self.neighbours)
        cuts = _running_sums(rows[:, self.n_slopes :].T, -multipliers)
        return np.hstack([rows @ self.loadings, cuts.T / np.sqrt(pivots)])

    def back(self, spreads: Floats) -> Floats:
        pivots, multipliers = _factorised(self.diagonal, self.neighbours)
        main, cuts = np.hsplit(spreads, [self.loadings.shape[1]])
        reversed_cuts = (cuts / np.sqrt(pivots)).T[::-1]
        product = main @ self.loadings.T
        of_cuts = _running_sums(reversed_cuts, -multipliers[::-1])
        product[:, self.n_slopes :] += of_cuts[::-1].T
        return product

    def coarse_root(self, cuts: Ints) -> Floats:
        """Return the columns of a root that are all there is to the slopes and these cuts."""
        units = np.zeros((len(self.diagonal), len(cuts)))
        units[cuts, np.arange(len(cuts))] = 1
        columns = self.of_cuts(units)
        factor = np.linalg.cholesky(columns[cuts])
        whitened = linalg.solve_triangular(factor, columns.T, lower=True).T
        padded = np.pad(whitened, ((self.n_slopes, 0), (0, 0)))
        return np.hstack([self.loadings, padded])


@dataclass(frozen=True)
class BandedSandwich:
    """The covariance whose root is `bread` times the units' scores, with a column a unit."""

    bread: Inverse
    whitened: Floats
    """The scores times the bread's loadings, with one row a unit."""
    units: Ints
    cuts: Ints
    entries: Floats
    """The scores of the thresholds that are not zero, in order of `units` and then of `cuts`."""

    @property
    def undefined(self) -> Bools | None:
        return self.bread.undefined

    @property
    def flat(self) -> Floats | None:
        return self.bread.flat

    @cached_property
    def _of_cuts(self) -> Sparse:
        shape = len(self.whitened), len(self.bread.diagonal)
        return sparse.csr_array((self.entries, (self.units, self.cuts)), shape)

    @cached_property
    def _pulls(self) -> tuple[Floats, Floats]:
        """Return A and B, for which all that involves the loadings L is ``A L' + L B'``."""
        crossed = self.bread.of_cuts(self._of_cuts.T @ self.whitened)
        crossed = np.pad(crossed, ((self.bread.n_slopes, 0), (0, 0)))
        return self.bread.loadings @ (
            self.whitened.T @ self.whitened
        ) + crossed, crossed

    def along(self, rows: Floats) -> Floats:
        moves = self.bread.of_cuts(rows[:, self.bread.n_slopes :].T)
        spreads: Floats = rows @ self.bread.loadings @ self.whitened.T
        return np.asarray(spreads + (self._of_cuts @ moves).T)

    def back(self, spreads: Floats) -> Floats:
        product = spreads @ self.whitened @ self.bread.loadings.T
        product[:, self.bread.n_slopes :] += self.bread.of_cuts(
            self._of_cuts.T @ spreads.T
        ).T
        return product

    def matrix(self) -> Floats:
        loadings, cuts = self.bread.loadings, slice(self.bread.n_slopes, None)
        pulled, crossed = self._pulls
        matrix = pulled @ loadings.T + loadings @ crossed.T
        meat = (self._of_cuts.T @ self._of_cuts).toarray()
        matrix[cuts, cuts] += self.bread.of_cuts(self.bread.of_cuts(meat).T)
        return masked(matrix, self.undefined)

    def square_root(self) -> Floats:
        """Return a root with a column for each parameter, in which no unit can be seen."""
        root = self.bread.along(np.eye(len(self.bread.loadings)))
        of_cuts = root[self.bread.n_slopes :, self.whitened.shape[1] :]
        crossed = of_cuts.T @ (self._of_cuts.T @ self.whitened)
        among_cuts = of_cuts.T @ (self._of_cuts.T @ self._of_cuts @ of_cuts)
        meat = np.block(
            [[self.whitened.T @ self.whitened, crossed.T], [crossed, among_cuts]]
        )
        return np.asarray(root @ root_of(meat))

    def variances(self) -> Floats:
        return masked(self.bands()[0].copy(), self.undefined)

    def bands(self) -> tuple[Floats, Floats]:
        return self._bands

    @cached_property
    def _bands(self) -> tuple[Floats, Floats]:
        loadings, n_slopes = self.bread.loadings, self.bread.n_slopes
        pulled, crossed = self._pulls
        own = ((pulled + crossed) * loadings).sum(axis=1)
        with_next = (pulled[1:] * loadings[:-1] + crossed[:-1] * loadings[1:]).sum(
            axis=1
        )
        own_cuts, with_next_cut = self._bands_given_slopes()
        own[n_slopes:] += own_cuts
        with_next[n_slopes:] += with_next_cut
        return own.clip(min=0), with_next

    def _bands_given_slopes(self) -> tuple[Floats, Floats]:
        """Sum the squares of the units' moves of each threshold, with the slopes held.

        A unit moves threshold j by ``diagonal[j] * (below + above)``. `below` sums its scores up
        to j, and `above` the rest, each as it has decayed on the way. Between a unit's own
        thresholds both only decay, so their squares and product change only at its entries.
        """
        diagonal, upwards, downwards = self.bread.decay()
        cuts, scores = self.cuts, self.entries

        def between_entries(ratios: Floats) -> Floats:
            logs = np.append(0, np.log(ratios.clip(min=1e-300)).cumsum())
            is_same = np.diff(self.units) == 0
            return np.exp(np.where(is_same, np.diff(logs[cuts]), -np.inf))

        def by_cut(changes: Floats) -> Floats:
            return np.bincount(cuts, changes, len(diagonal)).astype(float)

        up_to = _running_sums(scores, between_entries(upwards))
        onwards = _running_sums(scores[::-1], between_entries(downwards)[::-1])[::-1]
        below = _running_sums(by_cut(scores * (2 * up_to - scores)), upwards**2)
        from_top = by_cut(scores * (2 * onwards - scores))[::-1]
        from_next = _running_sums(from_top, downwards[::-1] ** 2)[::-1][1:]
        above = np.append(downwards**2 * from_next, 0)
        both = (diagonal * by_cut(scores * (onwards - up_to))).cumsum() / diagonal
        own = diagonal**2 * (below + 2 * both + above)
        # A move of the next threshold is ``upwards * below + above / downwards``.
        with_next = upwards * (below + both)[:-1] + downwards * from_next
        with_next += both[:-1] / downwards.clip(min=1e-300)
        return own, diagonal[:-1] * diagonal[1:] * with_next


def _running_sums(terms: Floats, ratios: Floats) -> Floats:
    """Return ``sums[j] = terms[j] + ratios[j - 1] * sums[j - 1]``."""
    bands = np.ones((2, len(terms)))
    bands[1, :-1] = -ratios[: len(terms) - 1]
    if not terms.size:
        return terms
    columns = terms.reshape(len(terms), -1)
    return np.reshape(lapack.dtbtrs(bands, columns, uplo="L", diag="U")[0], terms.shape)


def _factorised(diagonal: Floats, neighbours: Floats) -> tuple[Floats, Floats]:
    # SciPy's wrapper wants one neighbour even for a 1 by 1 matrix.
    padded = neighbours if len(neighbours) else [0]
    pivots, multipliers, failed = lapack.dpttrf(diagonal, padded)
    if failed or not pivots.min() > 0:
        raise np.linalg.LinAlgError("not positive definite")
    return pivots, multipliers


def solve_tridiagonal(diagonal: Floats, neighbours: Floats, right: Floats) -> Floats:
    factors = _factorised(diagonal, neighbours)
    return lapack.dpttrs(*factors, right)[0] if right.size else right
