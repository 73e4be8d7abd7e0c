"""The information matrix, whose block for the cut points is tridiagonal.

Eliminating that block first keeps a Newton step linear in the number of ranks.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_banded

from ordstat.arrays import Bools, Floats, Ints
from ordstat.models.numerics.covariance import masked


@dataclass(frozen=True)
class Information:
    slopes: Floats
    cross: Floats
    """One row a cut point, one column a slope."""
    diagonal: Floats
    neighbours: Floats

    @classmethod
    def of(cls, matrix: Floats, n_slopes: int) -> "Information":
        """Undo `dense`."""
        cuts = matrix[n_slopes:, n_slopes:]
        slopes, cross = matrix[:n_slopes, :n_slopes], matrix[n_slopes:, :n_slopes]
        return cls(slopes, cross, cuts.diagonal(), cuts.diagonal(1))

    @property
    def of_shift(self) -> float:
        """The information about a move of all the cut points together."""
        return float(self.diagonal.sum() + 2 * self.neighbours.sum())

    def dense(self) -> Floats:
        above = np.diag(self.neighbours, 1)
        cuts = np.diag(self.diagonal) + above + above.T
        return np.block([[self.slopes, self.cross.T], [self.cross, cuts]])

    def plus(self, places: Ints, matrix: Floats) -> "Information":
        """Add a matrix. Its `places` must be all the slopes."""
        return replace(self, slopes=self.slopes + matrix)

    def inverse(self, damping: float = 0.0) -> "Inverse | None":
        return self._inverted(damping) if damping else self._exact_inverse

    @cached_property
    def _exact_inverse(self) -> "Inverse | None":
        """The last step of a search needs it, and then the covariance does."""
        return self._inverted(0.0)

    def _inverted(self, damping: float) -> "Inverse | None":
        diagonal, slopes = self.diagonal, self.slopes
        if damping:
            diagonal = diagonal + damping * (abs(diagonal) + 1e-100)
            slopes = slopes + np.diag(damping * (abs(slopes.diagonal()) + 1e-100))
        try:
            pull = -_solve_tridiagonal(diagonal, self.neighbours, self.cross)
        except np.linalg.LinAlgError:
            return None
        root = slopes
        if len(slopes):
            factor, failed = lapack.dpotrf(slopes + self.cross.T @ pull, lower=True)
            if failed:
                return None
            root = lapack.dtrtri(factor, lower=True)[0].T
        return Inverse(np.concatenate([root, pull @ root]), diagonal, self.neighbours)


@dataclass(frozen=True)
class Inverse:
    """``loadings @ loadings.T``, plus the tridiagonal's inverse in the cut points."""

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

    def __call__(self, vector: Floats) -> Floats:
        product = self.loadings @ (vector @ self.loadings)
        tail = vector[self.n_slopes :, None]
        solved = _solve_tridiagonal(self.diagonal, self.neighbours, tail)
        product[self.n_slopes :] += solved[:, 0]
        return product

    def variances(self) -> Floats:
        variances: Floats = (self.loadings**2).sum(axis=1)
        down = _factorised(self.diagonal, self.neighbours)[0]
        up = _factorised(self.diagonal[::-1], self.neighbours[::-1])[0][::-1]
        variances[self.n_slopes :] += 1 / (down + up - self.diagonal)
        if self.undefined is not None:
            variances[self.undefined] = np.nan
        return variances

    def matrix(self) -> Floats:
        matrix = self.loadings @ self.loadings.T
        cuts = slice(self.n_slopes, None)
        identity = np.eye(len(self.diagonal))
        inverse = _solve_tridiagonal(self.diagonal, self.neighbours, identity)
        matrix[cuts, cuts] += inverse
        return masked(matrix, self.undefined)

    def along(self, rows: Floats) -> Floats:
        pivots, multipliers = _factorised(self.diagonal, self.neighbours)
        bands = np.ones((2, len(pivots)))
        bands[1, :-1] = multipliers[: len(pivots) - 1]
        tails = rows[:, self.n_slopes :].T
        cuts = solve_banded((1, 0), bands, tails, check_finite=False)
        return np.hstack([rows @ self.loadings, cuts.T / np.sqrt(pivots)])


def _factorised(diagonal: Floats, neighbours: Floats) -> tuple[Floats, Floats]:
    # SciPy's wrapper wants one neighbour even for a 1 by 1 matrix.
    padded = neighbours if len(neighbours) else [0]
    pivots, multipliers, failed = lapack.dpttrf(diagonal, padded)
    if failed or not pivots.min() > 0:
        raise np.linalg.LinAlgError("not positive definite")
    return pivots, multipliers


def _solve_tridiagonal(diagonal: Floats, neighbours: Floats, right: Floats) -> Floats:
    factors = _factorised(diagonal, neighbours)
    return lapack.dpttrs(*factors, right)[0] if right.size else right
