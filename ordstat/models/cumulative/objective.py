"""The log-likelihood with its analytic gradient and information, on arrays."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.formula.design import Design
from ordstat.formula.partly_sparse import PartlySparse, indicators
from ordstat.models.cumulative.information import Information
from ordstat.models.numerics.links import Link, RowTerms, null_cuts
from ordstat.models.numerics.newton import Position

_CELLS_A_BLOCK = 2**18  # a block of predictors stays in the processor's cache
_CELLS_A_RANK = 4000  # from here, a product for each rank is quicker than one for all

_Totals: TypeAlias = tuple[float, Floats, Floats, Floats, Floats]
"""The value; the slopes' gradient and information; `_by_row` by rank; and the pulls times
the predictors, by bound, predictor and rank."""


@dataclass(frozen=True)
class Objective:
    """Rows sorted by rank. Parameters are slopes, then cuts.

    Only `at` allows a rank to be absent, as it may be in a part of the rows.
    """

    link: Link
    predictors: Floats | PartlySparse
    """One row a predictor."""
    ranks: Ints
    weights: Floats
    offset: Floats | None = None
    ridge: Floats | None = None
    """The objective loses ``ridge @ slopes**2 / 2``."""

    @classmethod
    def sorting(
        cls, link: Link, design: Design, ranks: Ints, weights: Floats
    ) -> "Objective":
        """Build it from rows in any order. The arrays are copied."""
        order, counts = rank_order(ranks), np.bincount(ranks)
        offset = None if design.offset is None else design.offset[order]
        in_order = np.repeat(np.arange(len(counts)), counts)
        return cls(link, design.transposed(order), in_order, weights[order], offset)

    @property
    def dense(self) -> Floats:
        """The predictors that are not sparse."""
        own = self.predictors
        return own.dense if isinstance(own, PartlySparse) else own

    @property
    def n_slopes(self) -> int:
        own = self.predictors
        return own.width if isinstance(own, PartlySparse) else len(own)

    def thinned(self, step: int) -> "Objective | None":
        """Keep every `step`-th row, with more weight. Return None if a rank is lost."""
        ranks = self.ranks[::step].copy()
        if np.count_nonzero(np.bincount(ranks)) <= self.ranks[-1]:
            return None
        offset = None if self.offset is None else self.offset[::step]
        predictors = (
            self.predictors.take(np.arange(0, len(self.ranks), step))
            if isinstance(self.predictors, PartlySparse)
            else self.predictors[:, ::step].copy()
        )
        weights = self.weights[::step] * step
        return Objective(self.link, predictors, ranks, weights, offset, self.ridge)

    def start(self) -> Floats:
        """Start with zero slopes, and cut points that reproduce the shares of the ranks."""
        cuts = null_cuts(self.link, self.ranks, self.weights, self.offset)
        return np.concatenate([np.zeros(self.n_slopes), cuts])

    def penalty(self, parameters: Floats) -> float:
        slopes = parameters[: self.n_slopes]
        return 0.0 if self.ridge is None else float(self.ridge @ slopes**2) / 2

    @np.errstate(all="ignore")
    def at(self, parameters: Floats) -> Position | None:
        """Evaluate it, or return None where the cut points cross or the likelihood is zero."""
        slopes, cuts = parameters[: self.n_slopes], parameters[self.n_slopes :]
        if not (cuts[1:] > cuts[:-1]).all():
            return None
        value, gradient, curvature, sums, cross = (
            self._wide_totals(self.predictors, slopes, cuts)
            if isinstance(self.predictors, PartlySparse)
            else self._totals(slopes, cuts)
        )
        if self.ridge is not None:
            value -= self.penalty(parameters)
            gradient -= self.ridge * slopes
            curvature += np.diag(self.ridge)
        d_lower, d_upper, pull_lower, pull_upper, between = sums
        information = Information(
            curvature,
            -(cross[0, :, 1:] + cross[1, :, :-1]).T,
            (pull_lower - between)[1:] + (pull_upper - between)[:-1],
            between[1:-1],
        )
        gradient = np.concatenate([gradient, d_lower[1:] + d_upper[:-1]])
        if not math.isfinite(value + sums.sum() + curvature.sum()):
            return None
        return Position(parameters, value, gradient, information)

    @np.errstate(all="ignore")
    def gradient(self, parameters: Floats) -> Floats:
        """Nearly that of `at`, for dense predictors. Nothing is checked, so it may be NaN."""
        slopes, cuts = parameters[: self.n_slopes], parameters[self.n_slopes :]
        gradient, sums = np.zeros(len(slopes)), np.zeros((2, len(cuts) + 1))
        for block, latent, ranks, weights, present, starts in self._blocks(slopes):
            terms = np.array(self.link.row_slopes(cuts, latent, ranks), dtype=float)
            terms *= weights
            sums[:, present] += np.add.reduceat(terms, starts, axis=1)
            gradient -= block @ (terms[0] + terms[1])
        if self.ridge is not None:
            gradient -= self.ridge * slopes
        return np.concatenate([gradient, sums[0, 1:] + sums[1, :-1]])

    def _blocks(
        self, slopes: Floats
    ) -> Iterator[tuple[Floats, Floats, Ints, Floats, Ints, Ints]]:
        """Predictors, latent values, ranks and weights; the ranks present and their starts."""
        step = min(max(_CELLS_A_BLOCK // max(len(slopes), 1), 1024), 16384)
        predictors, first_only = self.dense, np.zeros(1, dtype=np.intp)
        for first in range(0, len(self.ranks), step):
            rows = slice(first, first + step)
            block, ranks = predictors[:, rows], self.ranks[rows]
            latent = slopes @ block
            if self.offset is not None:
                latent += self.offset[rows]
            if ranks[0] == ranks[-1]:  # its one pair of bounds is then not repeated
                ranks, starts = ranks[:1], first_only
            else:
                changes = (ranks[1:] != ranks[:-1]).nonzero()[0]
                starts = np.concatenate([first_only, changes + 1])
            yield block, latent, ranks, self.weights[rows], ranks[starts], starts

    def _totals(self, slopes: Floats, cuts: Floats) -> _Totals:
        n_slopes, n_ranks = len(slopes), len(cuts) + 1
        value, gradient, curvature = 0.0, np.zeros(n_slopes), np.zeros((n_slopes,) * 2)
        sums, cross = np.zeros((5, n_ranks)), np.zeros((2, n_slopes, n_ranks))
        for block, latent, ranks, weights, present, starts in self._blocks(slopes):
            t = self.link.row_terms(cuts, latent, ranks)
            value += float(weights @ t.log_p)
            terms = _by_row(t, weights)
            sums[:, present] += np.add.reduceat(terms, starts, axis=1)
            gradient -= block @ (terms[0] + terms[1])
            curvature += _weighted_gram(block, terms[2] + terms[3])
            cross[:, :, present] += _sums_by_rank(block, terms[2:4], starts)
        return value, gradient, curvature, sums, cross

    def _wide_totals(self, x: PartlySparse, slopes: Floats, cuts: Floats) -> _Totals:
        latent = x @ slopes if self.offset is None else x @ slopes + self.offset
        t, n_ranks = self.link.row_terms(cuts, latent, self.ranks), len(cuts) + 1
        terms = _by_row(t, self.weights)
        return (
            float(self.weights @ t.log_p),
            -x.sums(terms[0] + terms[1]),
            x.gram(terms[2] + terms[3]),
            np.array([np.bincount(self.ranks, each, n_ranks) for each in terms]),
            np.array([x.sums(indicators(self.ranks, e, n_ranks)) for e in terms[2:4]]),
        )


def rank_order(ranks: Ints) -> Ints:
    # Small integers get NumPy's radix sort.
    return np.argsort(ranks.astype(np.min_scalar_type(ranks.max())), kind="stable")


def _by_row(t: RowTerms, weights: Floats) -> Floats:
    """The weighted derivatives, and the information between a row's two bounds."""
    terms = np.array([*t[1:], t.d_lower * t.d_upper])
    terms *= weights
    return terms


def _weighted_gram(block: Floats, weights: Floats) -> Floats:
    if weights.min() < 0:
        return (block * weights) @ block.T
    rooted = block * np.sqrt(weights)  # a symmetric product is half the work
    return rooted @ rooted.T


def _sums_by_rank(block: Floats, factors: Floats, starts: Ints) -> Floats:
    """Sum ``block * factor`` within each rank. The axes are factor, predictor, rank."""
    if len(starts) > 1 and block.size < _CELLS_A_RANK * len(starts):
        return np.add.reduceat(factors[:, None] * block, starts, axis=2)
    ends = [*starts.tolist(), None]
    runs = list(map(slice, ends, ends[1:]))
    sums = [[block[:, run] @ factor[run] for run in runs] for factor in factors]
    return np.array(sums).swapaxes(1, 2)
