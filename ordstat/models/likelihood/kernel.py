"""The fast path for a cumulative link with only slopes and free thresholds.

Its rows are sorted by rank, so sums by threshold are sums over runs, and the thresholds'
information is tridiagonal. Eliminating that block first keeps a Newton step linear in the
number of ranks. The result is what `Chunk.at` would give without the kernel.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ordstat.formula.matrix import Matrix
from ordstat.models.numerics.links import Link
from ordstat.models.numerics.newton import Position
from ordstat.models.numerics.tridiagonal import Inverse, solve_tridiagonal
from ordstat.system.arrays import Floats, Ints

_CELLS_IN_CACHE = 2**18
_FEWEST_ROWS, _MOST_ROWS = 1024, 16384


@dataclass(frozen=True)
class Information:
    """The information in blocks. The cut points' block is tridiagonal."""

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
        width = len(self.slopes)
        matrix = np.zeros((width + len(self.diagonal),) * 2)
        matrix[:width, :width] = self.slopes
        matrix[width:, :width], matrix[:width, width:] = self.cross, self.cross.T
        cuts = np.arange(width, len(matrix))
        matrix[cuts, cuts] = self.diagonal
        matrix[cuts[1:], cuts[:-1]] = matrix[cuts[:-1], cuts[1:]] = self.neighbours
        return matrix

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
            pull = -solve_tridiagonal(diagonal, self.neighbours, self.cross)
        except np.linalg.LinAlgError:
            return None
        root = slopes
        if len(slopes):
            factor, failed = lapack.dpotrf(slopes + self.cross.T @ pull, lower=True)
            if failed:
                return None
            root = lapack.dtrtri(factor, lower=True)[0].T
        return Inverse(np.concatenate([root, pull @ root]), diagonal, self.neighbours)


class _Run(NamedTuple):
    columns: Matrix
    offset: Floats | None
    ranks: Ints
    weights: Floats
    present: Ints
    starts: Ints
    """The first row of each rank that is present."""

    def latent(self, slopes: Floats) -> Floats:
        latent = self.columns @ slopes
        return latent if self.offset is None else latent + self.offset


@dataclass(frozen=True)
class Kernel:
    """Rows that are sorted by rank, ready to give the log-likelihood and its derivatives."""

    link: Link
    columns: Matrix
    ranks: Ints
    weights: Floats
    offset: Floats | None

    def at(self, coefficients: Floats) -> Position | None:
        n_slopes = self.columns.width
        slopes, cuts = coefficients[:n_slopes], coefficients[n_slopes:]
        if not (cuts[1:] > cuts[:-1]).all():
            return None
        value = 0.0
        gradient = np.zeros(n_slopes)
        curvature = np.zeros((n_slopes,) * 2)
        sums = np.zeros((5, len(cuts) + 1))
        cross = np.zeros((2, n_slopes, len(cuts) + 1))
        for run in self._runs:
            log_p, weighted = self._terms(run, slopes, cuts)
            value += log_p
            sums[:, run.present] += np.add.reduceat(weighted, run.starts, axis=1)
            gradient -= run.columns.sums(weighted[0] + weighted[1])
            curvature += run.columns.gram(weighted[2] + weighted[3])
            cross[:, :, run.present] += run.columns.sums_within(
                weighted[2:4], run.starts
            )
        if not math.isfinite(value + sums.sum() + curvature.sum()):
            return None
        d_lower, d_upper, pull_lower, pull_upper, between = sums
        information = Information(
            curvature,
            -(cross[0, :, 1:] + cross[1, :, :-1]).T,
            (pull_lower - between)[1:] + (pull_upper - between)[:-1],
            between[1:-1],
        )
        gradient = np.concatenate([gradient, d_lower[1:] + d_upper[:-1]])
        return Position(coefficients, value, gradient, information)

    def _terms(self, run: _Run, slopes: Floats, cuts: Floats) -> tuple[float, Floats]:
        """Return the log-likelihood, and by row the weighted `RowTerms` and their coupling."""
        latent = run.latent(slopes)
        value = 0.0
        weighted = np.empty((5, len(latent)))
        for first in range(0, len(latent), _MOST_ROWS):
            rows = slice(first, first + _MOST_ROWS)
            ranks = _condensed(run.ranks[rows])
            terms = self.link.row_terms(cuts, latent[rows], ranks)
            weights = run.weights[rows]
            value += float(weights @ terms.log_p)
            for into, term in zip(weighted[:4, rows], terms[1:], strict=True):
                np.multiply(term, weights, out=into)
            np.multiply(weighted[0, rows], terms.d_upper, out=weighted[4, rows])
        return value, weighted

    @np.errstate(all="ignore")
    def rough_gradient(self, coefficients: Floats) -> Floats:
        """Return that of `at`, to about seven digits. Nothing is checked, so it may be NaN."""
        slopes, cuts = np.split(coefficients, [self.columns.width])
        gradient, sums = np.zeros(len(slopes)), np.zeros((2, len(cuts) + 1))
        for run in self._runs:
            terms = self.link.row_slopes(
                cuts, run.latent(slopes), _condensed(run.ranks)
            )
            weighted = np.array(terms, dtype=float)
            weighted *= run.weights
            sums[:, run.present] += np.add.reduceat(weighted, run.starts, axis=1)
            gradient -= run.columns.sums(weighted[0] + weighted[1])
        return np.concatenate([gradient, sums[0, 1:] + sums[1, :-1]])

    @cached_property
    def _runs(self) -> list[_Run]:
        step = min(
            max(_CELLS_IN_CACHE // max(self.columns.width, 1), _FEWEST_ROWS), _MOST_ROWS
        )
        if not self.columns.is_dense:  # each run would have a large matrix to add
            step = len(self.ranks)
        runs = []
        for first in range(0, len(self.ranks), step):
            rows = slice(first, first + step)
            ranks, starts = self.ranks[rows], np.zeros(1, dtype=np.intp)
            if ranks[0] < ranks[-1]:
                starts = np.append(starts, (ranks[1:] != ranks[:-1]).nonzero()[0] + 1)
            columns = (
                self.columns if step >= len(self.ranks) else self.columns.take(rows)
            )
            offset = None if self.offset is None else self.offset[rows]
            runs.append(
                _Run(columns, offset, ranks, self.weights[rows], ranks[starts], starts)
            )
        return runs


def _condensed(ranks: Ints) -> Ints:
    """Keep only one of sorted ranks that are all alike, so its bounds are not repeated."""
    return ranks[:1] if ranks[0] == ranks[-1] else ranks


def rank_order(ranks: Ints) -> Ints:
    # Small integers get NumPy's radix sort.
    return np.argsort(ranks.astype(np.min_scalar_type(ranks.max())), kind="stable")
