"""What a family must give: a row's log probability, and its derivatives.

Linear predictors are called `eta`. They have one row a threshold and one column a case.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ordstat.arrays import Floats, Ints

_STEP = 1e-4  # in a shift, for central differences


class Ranks(NamedTuple):
    """Each row's rank is known to lie between `low` and `high`, both included."""

    low: Ints
    high: Ints

    @classmethod
    def exactly(cls, ranks: Ints) -> "Ranks":
        return cls(ranks, ranks)

    @property
    def are_exact(self) -> bool:
        return self.low is self.high

    def take(self, rows: Ints | slice) -> "Ranks":
        low = self.low[rows]
        return Ranks(low, low if self.are_exact else self.high[rows])

    def totals(self, weights: Floats, n_ranks: int) -> Floats:
        """Return each rank's weight. A range gives half of its own to either end."""
        at_low = np.bincount(self.low, weights, n_ranks).astype(float)
        if self.are_exact:
            return at_low
        return np.asarray((at_low + np.bincount(self.high, weights, n_ranks)) / 2)


class Derivatives(NamedTuple):
    """Each row's log probability, with its derivatives in the row's linear predictors.

    The information is kept in a form that is linear in the number of predictors.
    """

    log_p: Floats
    slopes: Floats
    pulls: Floats
    """The information between each predictor and a common shift of them all."""
    couplings: tuple[tuple[Floats, Floats], ...] = ()
    """The information between predictors ``j < k`` is the sum of ``first[j] * second[k]``."""

    def curvatures(self) -> Floats:
        """Return the information in each predictor alone."""
        curvatures = self.pulls.copy()
        for first, second in self.couplings:
            curvatures[1:] -= first[:-1].cumsum(axis=0) * second[1:]
            curvatures[:-1] -= first[:-1] * second[:0:-1].cumsum(axis=0)[::-1]
        return curvatures

    def information(self) -> Floats:
        """Write out minus the second derivatives, by row and pair of predictors."""
        size, n_rows = self.slopes.shape
        information = np.zeros((size, size, n_rows))
        for first, second in self.couplings:
            for j in range(size - 1):
                information[j, j + 1 :] += first[j] * second[j + 1 :]
        information = information + information.swapaxes(0, 1)
        information[range(size), range(size)] = self.pulls - information.sum(axis=1)
        return np.ascontiguousarray(information.transpose(2, 0, 1))


class Family(ABC):
    """The distribution of a rank, given a linear predictor at each threshold."""

    link: str
    is_ordered: ClassVar[bool] = False
    """Whether a row's predictors must increase, as those of a latent variable's cuts do."""

    @abstractmethod
    def derivatives(self, eta: Floats, ranks: Ranks) -> Derivatives:
        """`eta` holds the predictors that `thresholds_of` names."""

    @abstractmethod
    def probabilities(self, eta: Floats) -> Floats:
        """From all the predictors, with one row a case and one column a rank."""

    @abstractmethod
    def null_eta(self, shares: Floats) -> Floats:
        """Return the predictors that give the ranks these shares."""

    @abstractmethod
    def smooth_over(self, n_cuts: int) -> float:
        """A shift over which the trapezoid rule averages probabilities to about nine digits."""

    def with_link(self, link: str) -> Self:
        return replace(self, link=link)  # type: ignore[type-var]

    def thresholds_of(self, ranks: Ranks) -> Ints | None:
        """Name the thresholds that each row's probability depends on, unless it is all.

        One beyond either end of the scale has an infinite predictor.
        """
        return None

    def cumulative_slopes(self, eta: Floats) -> Floats:
        """Differentiate ``P(Y <= j)``, by row, threshold and predictor.

        If each depends on its own predictor alone, the last axis is left out.
        """
        n_cuts, n_rows = eta.shape
        ranks = (Ranks.exactly(np.full(n_rows, rank)) for rank in range(n_cuts))
        by_rank = (self.derivatives(eta, each) for each in ranks)
        slopes = np.array([np.exp(each.log_p) * each.slopes for each in by_rank])
        return slopes.cumsum(axis=0).transpose(2, 0, 1)

    # Random effects need these two. Both follow from `derivatives`.

    def shifted(self, eta: Floats, ranks: Ranks, shifts: Floats) -> tuple[Floats, ...]:
        """Take each row of `shifts` off the predictors. Return `log_p`, then each slope."""
        repeated = ranks.take(np.tile(np.arange(eta.shape[1]), len(shifts)))
        moved = self.derivatives(
            (eta[:, None] - shifts).reshape(len(eta), -1), repeated
        )
        return moved.log_p.reshape(shifts.shape), *moved.slopes.reshape(
            -1, *shifts.shape
        )

    def pull_slopes(self, eta: Floats, ranks: Ranks, at_eta: Derivatives) -> Floats:
        """Differentiate each of the pulls in a common shift of the predictors."""
        above, below = (self.derivatives(eta + step, ranks) for step in (_STEP, -_STEP))
        return (above.pulls - below.pulls) / (2 * _STEP)


def chained(slopes: Floats, gradients: Floats) -> Floats:
    """Carry `Family.cumulative_slopes` through the predictors' own gradients."""
    return slopes[..., None] * gradients if slopes.ndim == 2 else slopes @ gradients
