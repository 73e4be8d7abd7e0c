"""The families of distributions of a rank: a row's log probability, and its derivatives.

Linear predictors are called `eta`. They have one row a threshold and one column a case.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ordstat.data.ranks.bounds import Ranks
from ordstat.models.numerics.links import FAR, LINKS
from ordstat.system.arrays import Bools, Floats, Ints

_STEP = 1e-4  # in a shift, for central differences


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
        """Differentiate each row's log probability. `eta` holds what `thresholds_of` names."""

    @abstractmethod
    def probabilities(self, eta: Floats) -> Floats:
        """Return the probabilities by case and rank, from the predictors at all thresholds."""

    @abstractmethod
    def null_eta(self, shares: Floats) -> Floats:
        """Return the predictors that give the ranks these shares."""

    @abstractmethod
    def smooth_over(self, n_cuts: int) -> float:
        """Return the step at which the trapezoid rule averages to about nine digits."""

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

    # Random effects need these three. All follow from `derivatives`.

    def shifted(self, eta: Floats, ranks: Ranks, shifts: Floats) -> tuple[Floats, ...]:
        """Take each row of `shifts` off the predictors. Return `log_p`, then each slope."""
        moved = self.derivatives(*_at_shifts(eta, ranks, shifts))
        slopes = moved.slopes.reshape(-1, *shifts.shape)
        return moved.log_p.reshape(shifts.shape), *slopes

    def shifted_pulls(
        self, eta: Floats, ranks: Ranks, shifts: Floats
    ) -> tuple[Floats, ...]:
        """Shift as `shifted` does. Return the total pull, then its slope in each predictor."""
        rows = _at_shifts(eta, ranks, shifts)
        moved = self.derivatives(*rows)
        slopes = self.pull_slopes(*rows, moved).reshape(-1, *shifts.shape)
        return moved.pulls.sum(axis=0).reshape(shifts.shape), *slopes

    def pull_slopes(self, eta: Floats, ranks: Ranks, at_eta: Derivatives) -> Floats:
        """Differentiate each of the pulls in a common shift of the predictors."""
        above, below = (self.derivatives(eta + step, ranks) for step in (_STEP, -_STEP))
        return (above.pulls - below.pulls) / (2 * _STEP)


def _at_shifts(eta: Floats, ranks: Ranks, shifts: Floats) -> tuple[Floats, Ranks]:
    """Repeat the rows for each row of `shifts`, with that taken off their predictors."""
    repeated = ranks.take(np.tile(np.arange(eta.shape[1]), len(shifts)))
    return (eta[:, None] - shifts).reshape(len(eta), -1), repeated


def chained(slopes: Floats, gradients: Floats) -> Floats:
    """Carry `Family.cumulative_slopes` through the predictors' own gradients."""
    return slopes[..., None] * gradients if slopes.ndim == 2 else slopes @ gradients


@dataclass(frozen=True)
class CumulativeFamily(Family):
    """``P(Y <= j) = F(eta[j])``."""

    link: str = "logit"

    is_ordered = True

    def thresholds_of(self, ranks: Ranks) -> Ints:
        return np.array([ranks.low - 1, ranks.high])

    def derivatives(self, eta: Floats, ranks: Ranks) -> Derivatives:
        terms = LINKS[self.link].between(eta[0], eta[1])
        slopes, pulls = np.array(terms[1:3]), np.array(terms[3:])
        return Derivatives(terms.log_p, slopes, pulls, ((slopes, slopes),))

    def probabilities(self, eta: Floats) -> Floats:
        return LINKS[self.link].rank_probabilities(eta.T, np.zeros(eta.shape[1]))

    def null_eta(self, shares: Floats) -> Floats:
        return LINKS[self.link].quantile(shares.cumsum()[:-1])

    def smooth_over(self, n_cuts: int) -> float:
        return LINKS[self.link].smooth_over

    def cumulative_slopes(self, eta: Floats) -> Floats:
        return np.exp(LINKS[self.link].log_pdf(eta)).T

    def shifted(self, eta: Floats, ranks: Ranks, shifts: Floats) -> tuple[Floats, ...]:
        return LINKS[self.link].shifted(eta[0], eta[1], shifts)

    def shifted_pulls(
        self, eta: Floats, ranks: Ranks, shifts: Floats
    ) -> tuple[Floats, ...]:
        if self.link != "logit":
            return super().shifted_pulls(eta, ranks, shifts)
        # The logit's pull at each threshold is its density there.
        half = np.tanh((eta[:, None] - shifts) / 2)
        density = (1 - half * half) / 4
        return density[0] + density[1], *(-half * density)

    def pull_slopes(self, eta: Floats, ranks: Ranks, at_eta: Derivatives) -> Floats:
        link, slopes, pulls = LINKS[self.link], at_eta.slopes, at_eta.pulls
        excess = link.log_pdf_slope(eta) - (slopes[0] + slopes[1])
        bend = excess**2 + link.log_pdf_curvature(eta) + (pulls[0] + pulls[1])
        return np.asarray(-slopes * bend)


@dataclass(frozen=True)
class SequentialFamily(Family):
    """``P(Y = j | Y >= j) = F(eta[j])``: a binary regression at each step."""

    link: str = "logit"

    def derivatives(self, eta: Floats, ranks: Ranks) -> Derivatives:
        steps = np.arange(len(eta))[:, None]
        is_range = ranks.low < ranks.high
        stops = (steps == ranks.low) & ~is_range
        # A step that was never reached is passed for certain, and so counts for nothing.
        reached = np.where(steps <= ranks.high, eta, -FAR)
        log_p, slopes, pulls = LINKS[self.link].binary(reached, stops)
        if not is_range.any():
            return Derivatives(log_p.sum(axis=0), slopes, pulls)
        is_inside = (steps >= ranks.low) & is_range
        is_closed = is_range & (ranks.high < len(eta))
        return _stopping_within(log_p, slopes, pulls, is_inside, is_closed)

    def probabilities(self, eta: Floats) -> Floats:
        link = LINKS[self.link]
        reached = np.pad(link.log_sf(eta).cumsum(axis=0), ((1, 0), (0, 0)))
        return np.asarray(
            np.exp(reached + np.pad(link.log_cdf(eta), ((0, 1), (0, 0)))).T
        )

    def null_eta(self, shares: Floats) -> Floats:
        reached = shares[::-1].cumsum()[::-1]
        return LINKS[self.link].quantile((shares / reached)[:-1])

    def smooth_over(self, n_cuts: int) -> float:
        return LINKS[self.link].smooth_over / float(np.sqrt(n_cuts))


def _stopping_within(
    log_p: Floats, slopes: Floats, pulls: Floats, is_inside: Bools, is_closed: Bools
) -> Derivatives:
    """Return the derivatives of stopping within a range, from those of passing each step.

    A range that is open at the top only says that its first rank was reached.
    """
    passing = np.where(is_closed, (log_p * is_inside).sum(axis=0), -np.inf)
    stopping = -np.expm1(passing)
    odds, inside = np.exp(passing) / stopping, slopes * is_inside
    coupled = odds * (1 + odds) * inside
    return Derivatives(
        (log_p * ~is_inside).sum(axis=0) + np.log(stopping),
        np.where(is_inside, -odds * slopes, slopes),
        np.where(is_inside, coupled * inside.sum(axis=0) - odds * pulls, pulls),
        ((coupled, inside),),
    )


@dataclass(frozen=True)
class _LogLinear(Family):
    """Each predictor is added to the log probabilities of some ranks, its members."""

    link = "logit"

    @abstractmethod
    def members(self, n_cuts: int) -> Floats:
        """Return ones and zeros, with one row a predictor and one column a rank."""

    @abstractmethod
    def coupling(self, inside: Floats, outside: Floats) -> tuple[Floats, Floats]:
        """Return two memberships' covariance, from the chances of being in and out of each."""

    def derivatives(self, eta: Floats, ranks: Ranks) -> Derivatives:
        members = self.members(len(eta))
        scores = members.T @ eta
        log_total, proba = log_sum_and_shares(scores)
        inside, outside, pulls = _moments(members, proba)
        couplings = [self.coupling(inside, outside)]
        if ranks.are_exact:
            log_part: Floats = scores[ranks.low, np.arange(len(ranks.low))]
            is_member = members.astype(bool).take(ranks.low, axis=1)
            slopes = np.where(is_member, outside, -inside)
            return Derivatives(log_part - log_total, slopes, pulls, tuple(couplings))
        # What is known of the rank takes back the information of its own distribution.
        every = np.arange(len(scores))[:, None]
        is_allowed = (ranks.low <= every) & (every <= ranks.high)
        log_part, given = log_sum_and_shares(np.where(is_allowed, scores, -np.inf))
        given_in, given_out, given_pulls = _moments(members, given)
        first, second = self.coupling(given_in, given_out)
        return Derivatives(
            log_part - log_total,
            given_in * outside - given_out * inside,
            pulls - given_pulls,
            (*couplings, (-first, second)),
        )

    def probabilities(self, eta: Floats) -> Floats:
        return log_sum_and_shares(self.members(len(eta)).T @ eta)[1].T

    def null_eta(self, shares: Floats) -> Floats:
        members = self.members(len(shares) - 1).T
        return np.linalg.solve(members[1:] - members[0], np.log(shares[1:] / shares[0]))

    def smooth_over(self, n_cuts: int) -> float:
        return LINKS["logit"].smooth_over * 2 / (n_cuts + 1)


def log_sum_and_shares(scores: Floats) -> tuple[Floats, Floats]:
    """Return the log-sum-exp over the last axis but one, and each term's share of it."""
    top = scores.max(axis=-2, keepdims=True)
    shares = np.exp(scores - top)
    total = shares.sum(axis=-2, keepdims=True)
    shares /= total
    return (top + np.log(total)).squeeze(-2), shares


def _moments(members: Floats, proba: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the chances of each membership and of its opposite, and the pulls.

    Neither chance is taken from 1, which would lose its digits under separation.
    """
    sides, counts = np.concatenate([members, 1 - members]), members.sum(axis=0)
    sums = np.concatenate([sides, sides * counts]) @ proba
    inside, outside, counted_in, counted_out = sums.reshape(4, len(members), -1)
    return inside, outside, outside * counted_in - inside * counted_out


@dataclass(frozen=True)
class AdjacentFamily(_LogLinear):
    """``log P(Y = j) / P(Y = j + 1) = eta[j]``."""

    def members(self, n_cuts: int) -> Floats:
        return np.tri(n_cuts, n_cuts + 1)

    def coupling(self, inside: Floats, outside: Floats) -> tuple[Floats, Floats]:
        return inside, outside


@dataclass(frozen=True)
class MultinomialFamily(_LogLinear):
    """``log P(Y = j + 1) / P(Y = 0) = eta[j]``."""

    def members(self, n_cuts: int) -> Floats:
        return np.eye(n_cuts, n_cuts + 1, 1)

    def coupling(self, inside: Floats, outside: Floats) -> tuple[Floats, Floats]:
        return -inside, inside
