"""The log-likelihood with its analytic gradient and information, on arrays."""

from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.formula.design import Design
from ordstat.models.cumulative.information import Information
from ordstat.models.numerics.links import Link, RowTerms, null_cuts
from ordstat.models.numerics.newton import Position

_CELLS_A_BLOCK = 2**17  # a block of predictors stays in the processor's cache


@dataclass(frozen=True)
class Objective:
    """Rows sorted by rank, with no rank absent. Parameters are slopes, then cuts."""

    link: Link
    predictors: Floats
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
        order = rank_order(ranks)
        offset = None if design.offset is None else design.offset[order]
        return cls(link, design.transposed(order), ranks[order], weights[order], offset)

    def thinned(self, step: int) -> "Objective | None":
        """Keep every `step`-th row, with more weight. Return None if a rank is lost."""
        ranks = self.ranks[::step]
        if np.count_nonzero(np.bincount(ranks)) <= self.ranks[-1]:
            return None
        offset = None if self.offset is None else self.offset[::step]
        predictors = self.predictors[:, ::step].copy()
        weights = self.weights[::step] * step
        return Objective(self.link, predictors, ranks, weights, offset, self.ridge)

    def start(self) -> Floats:
        """Start with zero slopes, and cut points that reproduce the shares of the ranks."""
        cuts = null_cuts(self.link, self.ranks, self.weights, self.offset)
        return np.concatenate([np.zeros(len(self.predictors)), cuts])

    def row_terms(self, parameters: Floats, rows: slice = slice(None)) -> RowTerms:
        slopes, cuts = np.split(parameters, [len(self.predictors)])
        latent = slopes @ self.predictors[:, rows]
        if self.offset is not None:
            latent += self.offset[rows]
        return self.link.row_terms(cuts, latent, self.ranks[rows])

    def penalty(self, parameters: Floats) -> float:
        slopes = parameters[: len(self.predictors)]
        return 0.0 if self.ridge is None else float(self.ridge @ slopes**2) / 2

    @np.errstate(all="ignore")
    def at(self, parameters: Floats) -> Position | None:
        """Evaluate it, or return None where the cut points cross or the likelihood is zero."""
        n_slopes, n_ranks = len(self.predictors), int(self.ranks[-1]) + 1
        if not (np.diff(parameters[n_slopes:]) > 0).all():
            return None
        value, gradient = -self.penalty(parameters), np.zeros(n_slopes)
        slopes = np.zeros((n_slopes, n_slopes))
        sums, cross = np.zeros((5, n_ranks)), np.zeros((2, n_slopes, n_ranks))
        step = min(max(_CELLS_A_BLOCK // max(n_slopes, 1), 1024), 8192)
        for first in range(0, len(self.ranks), step):
            rows = slice(first, first + step)
            block = self.predictors[:, rows]
            ranks = self.ranks[rows]
            weights = self.weights[rows]
            t = self.row_terms(parameters, rows)
            value += float(weights @ t.log_p)
            terms = np.array([*t[1:], t.d_lower * t.d_upper])
            terms *= weights
            present = slice(ranks[0], ranks[-1] + 1)
            starts = np.searchsorted(ranks, np.arange(present.start, present.stop))
            sums[:, present] += np.add.reduceat(terms, starts, axis=1)
            gradient -= block @ (terms[0] + terms[1])
            slopes += _weighted_gram(block, terms[2] + terms[3])
            cross[:, :, present] -= _sums_by_rank(block, terms[2:4], starts)
        if self.ridge is not None:
            gradient -= self.ridge * parameters[:n_slopes]
            slopes += np.diag(self.ridge)
        d_lower, d_upper, pull_lower, pull_upper, between = sums
        information = Information(
            slopes,
            (cross[0, :, 1:] + cross[1, :, :-1]).T,
            (pull_lower - between)[1:] + (pull_upper - between)[:-1],
            between[1:-1],
        )
        gradient = np.concatenate([gradient, d_lower[1:] + d_upper[:-1]])
        if not np.isfinite(value + sums.sum() + slopes.sum()):
            return None
        return Position(parameters, value, gradient, information)


def rank_order(ranks: Ints) -> Ints:
    # Small integers get NumPy's radix sort.
    return np.argsort(ranks.astype(np.min_scalar_type(ranks.max())), kind="stable")


def _weighted_gram(block: Floats, weights: Floats) -> Floats:
    if weights.min() < 0:
        return (block * weights) @ block.T
    rooted = block * np.sqrt(weights)  # a symmetric product is half the work
    return rooted @ rooted.T


def _sums_by_rank(block: Floats, factors: Floats, starts: Ints) -> Floats:
    """Sum ``block * factor`` within each rank. The axes are factor, predictor, rank."""
    if len(starts) > 16:
        return np.array([np.add.reduceat(block * f, starts, axis=1) for f in factors])
    runs = list(map(slice, starts, [*starts[1:], None]))
    sums = [[block[:, run] @ factor[run] for run in runs] for factor in factors]
    return np.array(sums).swapaxes(1, 2)
