"""The five latent distributions, accurate far into both tails."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

from ordstat.system.arrays import Bools, Floats, Ints

FAR = 1e100
"""A stand-in for the infinite outer cut points, whose square is still finite."""

_LOG_SPACE_BELOW = 1e-5
_NARROW_BELOW = 1e-5
_ODDS_ARE_SAFE_BELOW = 150  # on the logit scale
_FAR_ODDS = 1e200


class RowTerms(NamedTuple):
    """Each row's log-likelihood, and its derivatives in the bounds of the row's rank."""

    log_p: Floats
    d_lower: Floats
    d_upper: Floats
    pull_lower: Floats
    """The information between the lower bound and a shift of both."""
    pull_upper: Floats


class Link(ABC):
    scipy_name: str
    variance: float
    smooth_over: float
    """A step at which the trapezoid rule integrates the cdf to about nine digits."""

    @abstractmethod
    def cdf(self, z: Floats) -> Floats: ...

    @abstractmethod
    def log_cdf(self, z: Floats) -> Floats: ...

    @abstractmethod
    def log_pdf(self, z: Floats) -> Floats: ...

    @abstractmethod
    def log_pdf_slope(self, z: Floats) -> Floats: ...

    @abstractmethod
    def log_pdf_curvature(self, z: Floats) -> Floats: ...

    @abstractmethod
    def quantile(self, p: Floats) -> Floats: ...

    def sf(self, z: Floats) -> Floats:
        return self.cdf(-z)

    def log_sf(self, z: Floats) -> Floats:
        return self.log_cdf(-z)

    def inverse_sf(self, p: Floats) -> Floats:
        return -self.quantile(p)

    def body(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the cdf, the pdf and the slope of the log pdf."""
        return self.cdf(z), np.exp(self.log_pdf(z)), self.log_pdf_slope(z)

    def rank_probabilities(
        self, cuts: Floats, latent: Floats, scale: Floats | None = None
    ) -> Floats:
        z = with_outer_cuts(cuts) - latent[:, None]
        if scale is not None:
            z /= scale[:, None]
        from_above, from_below = -np.diff(self.sf(z)), np.diff(self.cdf(z))
        return abs(np.where(z[:, :-1] > 0, from_above, from_below))

    def between(self, lower: Floats, upper: Floats) -> RowTerms:
        """Return ``log P(lower < Z < upper)`` and its derivatives."""
        cdf_lower, pdf_lower, slope_lower = self.body(lower)
        cdf_upper, pdf_upper, slope_upper = self.body(upper)
        p = cdf_upper - cdf_lower
        with np.errstate(all="ignore"):
            log_p, d_lower, d_upper = np.log(p), -pdf_lower / p, pdf_upper / p
            if (tiny := np.flatnonzero(p < _LOG_SPACE_BELOW)).size:
                lower, upper = lower[tiny], upper[tiny]
                is_high = lower > 0
                larger = np.where(is_high, self.log_sf(lower), self.log_cdf(upper))
                smaller = np.where(is_high, self.log_sf(upper), self.log_cdf(lower))
                log_p[tiny] = np.where(
                    upper - lower < _NARROW_BELOW,  # a difference would be all rounding
                    self.log_pdf((lower + upper) / 2) + np.log(upper - lower),
                    larger + np.log(-np.expm1(smaller - larger)),
                )
                d_lower[tiny] = -np.exp(self.log_pdf(lower) - log_p[tiny])
                d_upper[tiny] = np.exp(self.log_pdf(upper) - log_p[tiny])
        both = d_lower + d_upper
        pulls = d_lower * (both - slope_lower), d_upper * (both - slope_upper)
        return RowTerms(log_p, d_lower, d_upper, *pulls)

    def shifted(
        self, lower: Floats, upper: Floats, shifts: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return the log probability and its two slopes, with `shifts` taken off the bounds."""
        t = self.between((lower - shifts).ravel(), (upper - shifts).ravel())
        # So far out in a Gumbel tail the slopes have lost their digits, and nothing counts.
        is_lost = t.log_p < -1e9
        shape = shifts.shape
        t.d_lower[is_lost] = t.d_upper[is_lost] = 0
        return (
            t.log_p.reshape(shape),
            t.d_lower.reshape(shape),
            t.d_upper.reshape(shape),
        )

    def binary(self, z: Floats, is_below: Bools) -> tuple[Floats, Floats, Floats]:
        """Return the log of the cdf or else of its complement, with its slope and information."""
        bounds = np.where(is_below, -FAR, z), np.where(is_below, z, FAR)
        t = self.between(*(bound.ravel() for bound in bounds))
        return (
            t.log_p.reshape(z.shape),
            (t.d_lower + t.d_upper).reshape(z.shape),
            (t.pull_lower + t.pull_upper).reshape(z.shape),
        )

    def row_terms(self, cuts: Floats, latent: Floats, ranks: Ints) -> RowTerms:
        """Return the terms of `between`, for rows that share their cut points."""
        bounds = with_outer_cuts(cuts)
        return self.between(
            bounds[:-1].take(ranks) - latent, bounds[1:].take(ranks) - latent
        )

    def row_slopes(
        self, cuts: Floats, latent: Floats, ranks: Ints
    ) -> tuple[Floats, Floats]:
        """Return the first derivatives of `row_terms` to about seven digits, for a start."""
        return self.row_terms(cuts, latent, ranks)[1:3]


def null_cuts(link: Link, ranks: Ints, weights: Floats) -> Floats:
    """Return the cut points that reproduce the shares of the ranks."""
    below = np.cumsum(np.bincount(ranks, weights))
    return link.quantile(below[:-1] / below[-1])


def with_outer_cuts(cuts: Floats) -> Floats:
    """Add the two infinite cut points along the last axis."""
    bounds = np.empty((*cuts.shape[:-1], cuts.shape[-1] + 2))
    bounds[..., 0], bounds[..., 1:-1], bounds[..., -1] = -FAR, cuts, FAR
    return bounds


class _Logit(Link):
    scipy_name = "logistic"
    variance, smooth_over = np.pi**2 / 3, 0.8

    def cdf(self, z: Floats) -> Floats:
        return np.asarray(special.expit(z))

    def log_cdf(self, z: Floats) -> Floats:
        return -np.logaddexp(0, -z)

    def log_pdf(self, z: Floats) -> Floats:
        return self.log_cdf(z) + self.log_cdf(-z)

    def log_pdf_slope(self, z: Floats) -> Floats:
        return -np.tanh(z / 2)

    def log_pdf_curvature(self, z: Floats) -> Floats:
        return -2 * self.body(z)[1]

    def quantile(self, p: Floats) -> Floats:
        return np.asarray(special.logit(p))

    def body(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        # All three come from one exponential.
        odds = np.exp(z.clip(-200, 200))
        above = 1 / (1 + odds)
        below = odds * above
        return below, below * above, above - below

    def shifted(
        self, lower: Floats, upper: Floats, shifts: Floats
    ) -> tuple[Floats, Floats, Floats]:
        # The probability is sf(lower) * cdf(upper) times a factor that no shift changes.
        farthest = max(lower.max(), -upper.min(), shifts.max(), -shifts.min())
        if farthest > _ODDS_ARE_SAFE_BELOW:
            return super().shifted(lower, upper, shifts)
        odds, gap = np.exp(shifts), (upper - lower).clip(max=700)
        above_lower = odds / (odds + np.exp(lower))
        below_upper = 1 / (1 + odds * np.exp(-upper))
        log_p = np.log(above_lower * below_upper) + np.log(-np.expm1(-gap))
        push = 1 + 1 / np.expm1(gap)
        return log_p, above_lower - push, push - below_upper

    def rank_probabilities(
        self, cuts: Floats, latent: Floats, scale: Floats | None = None
    ) -> Floats:
        if scale is not None or cuts.ndim > 1 or not _has_safe_odds(cuts, latent):
            return super().rank_probabilities(cuts, latent, scale)
        odds, (at_lower, at_upper, push) = np.exp(latent), _by_rank(cuts)[..., None]
        proba = odds / (odds + at_lower) * (at_upper / (1 + push) / (odds + at_upper))
        return np.asarray(proba.T)

    def binary(self, z: Floats, is_below: Bools) -> tuple[Floats, Floats, Floats]:
        signs = 2.0 * is_below - 1
        towards = signs * z
        odds = np.exp(-towards.clip(-200, 200))
        hit = 1 / (1 + odds)
        miss = odds * hit
        log_p = np.minimum(towards + 200, 0) - np.log1p(odds)
        return log_p, signs * miss, hit * miss

    def row_terms(self, cuts: Floats, latent: Floats, ranks: Ints) -> RowTerms:
        # As in `shifted`, with one exponential a row. Most of a fit's time is spent here.
        if not _has_safe_odds(cuts, latent):
            return super().row_terms(cuts, latent, ranks)
        odds, by_row = np.exp(latent), _by_rank(cuts).take(ranks, axis=1)
        at_bounds, push = by_row[:2], by_row[2]
        shares = 1 / (odds + at_bounds)
        below, above = at_bounds * shares, odds * shares
        log_p = np.log(above[0] * below[1] / (1 + push))
        d_lower, d_upper = -push - below[0], push + above[1]
        below *= above
        return RowTerms(log_p, d_lower, d_upper, below[0], below[1])

    def row_slopes(
        self, cuts: Floats, latent: Floats, ranks: Ints
    ) -> tuple[Floats, Floats]:
        # Single precision is three times as quick. Beyond its range the result is NaN.
        odds = np.exp(latent.astype(np.float32))
        at_lower, at_upper, push = _by_rank(cuts).take(ranks, axis=1).astype(np.float32)
        return -push - at_lower / (odds + at_lower), push + odds / (odds + at_upper)


def _by_rank(cuts: Floats) -> Floats:
    """Return ``exp`` of each rank's two bounds, and ``1 / expm1`` of their gap."""
    table = np.zeros((3, len(cuts) + 1))
    table[0, 1:] = table[1, :-1] = np.exp(cuts)
    table[1, -1] = _FAR_ODDS
    table[2, 1:-1] = 1 / np.expm1(cuts[1:] - cuts[:-1])
    return table


def _has_safe_odds(cuts: Floats, latent: Floats) -> bool:
    """Tell whether the cut points increase, and no product of odds could overflow."""
    reach = _ODDS_ARE_SAFE_BELOW
    is_near = (
        len(cuts)
        and -reach < cuts[0]
        and cuts[-1] < reach
        and abs(latent).max(initial=0) < reach
    )
    return bool(is_near and (cuts[1:] > cuts[:-1]).all())


class _Probit(Link):
    scipy_name = "norm"
    variance, smooth_over = 1.0, 0.6

    def cdf(self, z: Floats) -> Floats:
        return np.asarray(special.ndtr(z))

    def log_cdf(self, z: Floats) -> Floats:
        return np.asarray(special.log_ndtr(z))

    def log_pdf(self, z: Floats) -> Floats:
        return -0.5 * z * z - 0.5 * float(np.log(2 * np.pi))

    def log_pdf_slope(self, z: Floats) -> Floats:
        return -z

    def log_pdf_curvature(self, z: Floats) -> Floats:
        return -np.ones_like(z)

    def quantile(self, p: Floats) -> Floats:
        return np.asarray(special.ndtri(p))


class _Cloglog(Link):
    scipy_name = "gumbel_l"
    variance, smooth_over = np.pi**2 / 6, 0.35

    def cdf(self, z: Floats) -> Floats:
        return -np.expm1(self.log_sf(z))

    def sf(self, z: Floats) -> Floats:
        return np.exp(self.log_sf(z))

    def log_cdf(self, z: Floats) -> Floats:
        return np.where(z < -40, z, np.log(self.cdf(z.clip(min=-40))))

    def log_sf(self, z: Floats) -> Floats:
        return np.asarray(-np.exp(z.clip(max=300)))

    def log_pdf(self, z: Floats) -> Floats:
        return z + self.log_sf(z)

    def log_pdf_slope(self, z: Floats) -> Floats:
        return 1 + self.log_sf(z)

    def log_pdf_curvature(self, z: Floats) -> Floats:
        return self.log_sf(z)

    def quantile(self, p: Floats) -> Floats:
        return np.log(-np.log1p(-p))

    def inverse_sf(self, p: Floats) -> Floats:
        return np.log(-np.log(p))


class _Loglog(Link):
    """The mirror image of cloglog."""

    scipy_name = "gumbel_r"
    _mirror = _Cloglog()
    variance, smooth_over = _mirror.variance, _mirror.smooth_over

    def cdf(self, z: Floats) -> Floats:
        return self._mirror.sf(-z)

    def sf(self, z: Floats) -> Floats:
        return self._mirror.cdf(-z)

    def log_cdf(self, z: Floats) -> Floats:
        return self._mirror.log_sf(-z)

    def log_sf(self, z: Floats) -> Floats:
        return self._mirror.log_cdf(-z)

    def log_pdf(self, z: Floats) -> Floats:
        return self._mirror.log_pdf(-z)

    def log_pdf_slope(self, z: Floats) -> Floats:
        return -self._mirror.log_pdf_slope(-z)

    def log_pdf_curvature(self, z: Floats) -> Floats:
        return self._mirror.log_pdf_curvature(-z)

    def quantile(self, p: Floats) -> Floats:
        return -np.log(-np.log(p))

    def inverse_sf(self, p: Floats) -> Floats:
        return -self._mirror.quantile(p)


class _Cauchit(Link):
    scipy_name = "cauchy"
    variance, smooth_over = np.inf, 0.28

    def cdf(self, z: Floats) -> Floats:
        return np.arctan2(1, -z) / np.pi

    def log_cdf(self, z: Floats) -> Floats:
        return np.log(self.cdf(z))

    def log_pdf(self, z: Floats) -> Floats:
        return -np.log(np.pi * (1 + z * z))

    def log_pdf_slope(self, z: Floats) -> Floats:
        return -2 * z / (1 + z * z)

    def log_pdf_curvature(self, z: Floats) -> Floats:
        share = 1 / (1 + z * z)
        return 2 * share * (1 - 2 * share)

    def quantile(self, p: Floats) -> Floats:
        return np.tan(np.pi * (p - 0.5))


LINKS: dict[str, Link] = {
    "logit": _Logit(),
    "probit": _Probit(),
    "cloglog": _Cloglog(),
    "loglog": _Loglog(),
    "cauchit": _Cauchit(),
}
