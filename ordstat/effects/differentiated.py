"""Estimates together with their gradients, which the delta method turns into errors."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ordstat.inference.variance.variance import Variance, Wald
from ordstat.models.numerics.banded_rows import BandedRows, Gradients, dense
from ordstat.system.arrays import Floats, Ints


@dataclass(frozen=True)
class Differentiated:
    """Quantities by row and rank, with what the delta method needs."""

    value: Floats
    gradient: Floats
    """The gradients by row, rank and parameter, with NaN where there is no finite estimate.

    For cumulative results it is that of the sums up to each rank but the last.
    """
    thresholds: slice | None = None
    """If there are many, their places among the parameters.

    Two entries of the gradient then stand for them all: those below and above its own rank.
    """

    def tested(
        self, variance: Variance | None, alpha: float, *, is_curved: bool = False
    ) -> Wald:
        """Test each quantity. A model without a variance gives the estimates alone."""
        return wald_of(self.value, self.rows(), variance, alpha, is_curved=is_curved)

    def rows(self) -> Gradients:
        """Return the gradient with one row a quantity."""
        *counts, width = self.gradient.shape
        flat = self.gradient.reshape(math.prod(counts), width)
        if (cuts := self.thresholds) is None:
            return flat
        n_rows, size = counts
        places = np.r_[: cuts.start, cuts.stop : cuts.stop + width - cuts.start - 2]
        basis = np.zeros((len(places), width - 2 + cuts.stop - cuts.start))
        basis[np.arange(len(places)), places] = 1
        pair = slice(cuts.start, cuts.start + 2)
        own = np.tile(cuts.start + np.arange(size), n_rows)
        return BandedRows(np.delete(flat, pair, axis=1), basis, own, flat[:, pair])

    def gradient_at(self, ranks: Ints) -> Floats:
        """Return the whole gradient of some quantities, which `ranks` names for each row."""
        n_rows, size, _ = self.gradient.shape
        places = (np.arange(n_rows)[:, None] * size + ranks).ravel()
        chosen = dense(self.rows()[places])
        return chosen.reshape(n_rows, ranks.shape[1], chosen.shape[1])

    def gradient_of_sum(self, weights: Floats) -> Floats:
        """Return by row the whole gradient of a weighted sum of the cumulative probabilities."""
        used = weights != 0  # another threshold may lack a finite estimate
        summed: Floats = weights[used] @ self.gradient[:, used]
        if (cuts := self.thresholds) is None:
            return summed
        of_cuts = np.where(used, weights * self.gradient[..., cuts.start + 1], 0)
        return np.hstack(
            [summed[:, : cuts.start], of_cuts, summed[:, cuts.start + 2 :]]
        )

    # With a cumulative gradient, it is a `Distributions`.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @cached_property
    def _sides(self) -> Floats:
        return np.array([self.value.cumsum(axis=1)[:, :-1], beyond_each(self.value)])

    def sides(self, cuts: Ints) -> Floats:
        return np.take_along_axis(self._sides, cuts[None], axis=2)

    def mean(self, scores: Floats) -> tuple[Floats, Floats]:
        return self.value @ scores, self.gradient_of_sum(-np.diff(scores))

    def gradient_near(self, cuts: Ints, weights: Floats) -> Floats:
        places = cuts_near(cuts, self.gradient.shape[1])
        total: Any = 0
        for at, weight in zip(places, weights[..., None], strict=True):
            if weight.any() or at is places[1]:
                terms = weight * self.gradient_at(at)
                total = total + np.where(weight == 0, 0, terms)
        return np.reshape(total, (cuts.size, np.shape(total)[2]))


class Distributions(Protocol):
    """Some rows' or groups' distributions of the ranks, as means and quantiles need them."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of ranks."""

    def sides(self, cuts: Ints) -> Floats:
        """Return the chances up to the thresholds that `cuts` names by row, and beyond them."""

    def mean(self, scores: Floats) -> tuple[Floats, Gradients]:
        """Return each row's mean of the ranks' scores, and its gradient."""

    def gradient_near(self, cuts: Ints, weights: Floats) -> Gradients:
        """Differentiate weighted sums of four cumulative probabilities, one for each of `cuts`.

        The four `weights` are for the threshold before it, itself, the first and the last.
        """


def cuts_near(cuts: Ints, n_cuts: int) -> list[Ints]:
    """Return the four thresholds that the weights of `Distributions.gradient_near` are for."""
    last = n_cuts - 1
    return [at.clip(0, last) for at in (cuts - 1, cuts, 0 * cuts, 0 * cuts + last)]


def wald_of(
    values: Floats,
    gradient: Gradients,
    variance: Variance | None,
    alpha: float,
    *,
    is_curved: bool = False,
) -> Wald:
    if variance is None:
        return Wald(values.ravel(), *np.full((5, values.size), np.nan))
    return variance.wald(values.ravel(), gradient, alpha, is_curved=is_curved)


def in_pairs(gradient: Floats, place: int, cumulative: bool) -> Floats:
    """Turn a cumulative gradient with one entry for its own threshold into one with two."""
    gradient = np.insert(gradient, place, 0, axis=2)
    if cumulative:
        return gradient
    by_rank = np.diff(gradient, axis=1, prepend=0, append=0)
    own = np.pad(gradient[..., place + 1], ((0, 0), (1, 1)))
    by_rank[..., place], by_rank[..., place + 1] = -own[:, :-1], own[:, 1:]
    return by_rank


def beyond_each(proba: Floats) -> Floats:
    """Return the chance of a rank above each but the last. Summing keeps small ones' digits."""
    return proba[:, ::-1].cumsum(axis=1)[:, -2::-1]
