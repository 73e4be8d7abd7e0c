"""The fast path for a cumulative link with only slopes and free thresholds.

Its rows are sorted by rank, so sums by threshold are sums over runs, and the thresholds'
information is tridiagonal. It gives what `Chunk.at` would give without it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.formula.matrix import Matrix
from ordstat.models.likelihood.tridiagonal import Information
from ordstat.models.numerics.links import Link
from ordstat.models.numerics.newton import Position

_CELLS_IN_CACHE = 2**18
_FEWEST_ROWS, _MOST_ROWS = 1024, 16384


class _Run(NamedTuple):
    columns: Matrix
    offset: Floats | None
    ranks: Ints
    weights: Floats
    present: Ints
    starts: Ints
    """Of the ranks that are present."""

    def latent(self, slopes: Floats) -> Floats:
        latent = self.columns @ slopes
        return latent if self.offset is None else latent + self.offset


@dataclass(frozen=True)
class Kernel:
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
        value, gradient, curvature = 0.0, np.zeros(n_slopes), np.zeros((n_slopes,) * 2)
        sums, cross = (
            np.zeros((5, len(cuts) + 1)),
            np.zeros((2, n_slopes, len(cuts) + 1)),
        )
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
        latent, value = run.latent(slopes), 0.0
        weighted = np.empty((5, len(latent)))
        for first in range(0, len(latent), _MOST_ROWS):
            rows = slice(first, first + _MOST_ROWS)
            ranks = _condensed(run.ranks[rows])
            terms, weights = (
                self.link.row_terms(cuts, latent[rows], ranks),
                run.weights[rows],
            )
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
