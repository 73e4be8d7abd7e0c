"""Drawing the random effects of one grouping, and their covariance, within a chain."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from ordstat.formula.matrix import Sparse, indicators
from ordstat.system.arrays import Floats, Ints

# Huang and Wand's (2013) prior: half-t deviations of this scale, and uniform correlations.
_PRIOR_SCALE, _PRIOR_DF = 2.5, 2
_PROPOSAL_DF = 8  # heavy tails let a group leave a poor start

RowTerms: TypeAlias = Callable[[Floats], tuple[Floats, Floats, Floats]]
"""From a shift of each row to its log probability, with the slope and the information there."""


@dataclass(frozen=True)
class Groups:
    codes: Ints
    """Each row's group, from 0."""
    size: int = 1
    """The number of effects of a group."""
    has_intercept: bool = True
    """Whether the first is an intercept."""

    @cached_property
    def sums(self) -> Sparse:
        """The matrix that adds up each group's rows."""
        ones = np.ones(len(self.codes))
        return indicators(self.codes, ones, int(self.codes.max()) + 1).T.tocsr()

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes)

    def means(self, values: Floats) -> Floats:
        """Average each row of `values` within the groups."""
        return np.asarray((self.sums @ values.T).T / self.counts)


def _shifts(effects: Floats, loadings: Floats, codes: Ints) -> Floats:
    """Return what the groups' effects add to each row."""
    return np.asarray((loadings * effects[codes].T).sum(axis=0))


class DrawnEffects:
    """The present draw of a grouping's effects. `loadings` are what multiplies them."""

    def __init__(self, groups: Groups, rows: Ints) -> None:
        self.groups = groups
        self.fit_to(rows)
        self.values = np.zeros((len(groups.counts), groups.size))
        self.covariance = np.eye(groups.size)
        self.row_information = 0.0
        """The mean information that a row has on its shift."""

    def fit_to(self, rows: Ints) -> None:
        self.codes, self.sums = self.groups.codes[rows], self.groups.sums[:, rows]

    @property
    def precision(self) -> Floats:
        return np.linalg.inv(self.covariance)

    def shifts(self, loadings: Floats, codes: Ints) -> Floats:
        return _shifts(self.values, loadings, codes)

    def log_prior(self, values: Floats) -> Floats:
        return np.asarray(-(values @ self.precision * values).sum(axis=-1) / 2)

    def _cross(self, left: Floats, right: Floats) -> Floats:
        """Return each group's sums of products of two sets of columns."""
        products = (left[:, None] * right).reshape(-1, len(self.codes))
        return np.reshape(self.sums @ products.T, (-1, len(left), len(right)))

    def draw(self, loadings: Floats, terms: RowTerms, rng: Generator) -> None:
        """Take one Metropolis step for every group, from where Newton's step would lead."""
        precision, size = self.precision, self.groups.size

        def at(values: Floats) -> tuple[Floats, Floats, Floats, float]:
            changes = _shifts(values - self.values, loadings, self.codes)
            log_p, slopes, information = terms(changes)
            gradient = self.sums @ (loadings * slopes).T - values @ precision
            curvature = self._cross(loadings * information, loadings) + precision
            centre = values + np.linalg.solve(curvature, gradient[..., None])[..., 0]
            value = self.sums @ log_p + self.log_prior(values)
            return value, centre, np.linalg.cholesky(curvature), information.mean()

        def log_proposal(values: Floats, centre: Floats, factor: Floats) -> Floats:
            squares = (np.einsum("ga,gab->gb", values - centre, factor) ** 2).sum(
                axis=1
            )
            heights = np.log(factor.diagonal(axis1=1, axis2=2)).sum(axis=1)
            tails = (_PROPOSAL_DF + size) / 2 * np.log1p(squares / _PROPOSAL_DF)
            return np.asarray(heights - tails)

        here, centre, factor, self.row_information = at(self.values)
        noise = rng.normal(size=(*self.values.shape, 1))
        noise /= np.sqrt(rng.chisquare(_PROPOSAL_DF, (len(noise), 1, 1)) / _PROPOSAL_DF)
        tried = centre + np.linalg.solve(factor.swapaxes(1, 2), noise)[..., 0]
        there, *back, _ = at(tried)
        odds = there - here + log_proposal(self.values, *back)
        odds -= log_proposal(tried, centre, factor)
        moves = -rng.exponential(size=len(odds)) < odds
        self.values = np.where(moves[:, None], tried, self.values)
        self._draw_covariance(rng)

    def _draw_covariance(self, rng: Generator) -> None:
        n_groups, size = self.values.shape
        rates = _PRIOR_DF * self.precision.diagonal() + _PRIOR_SCALE**-2
        scales = rng.gamma((_PRIOR_DF + size) / 2, 1 / rates)
        squares = np.diag(2 * _PRIOR_DF * scales) + self.values.T @ self.values
        # Bartlett's factor of a Wishart matrix.
        factor = np.tril(rng.normal(size=(size, size)), -1)
        df = _PRIOR_DF + size - 1 + n_groups - np.arange(size)
        np.fill_diagonal(factor, np.sqrt(rng.chisquare(df)))
        root = np.linalg.solve(factor, np.linalg.cholesky(squares).T)
        self.covariance = root.T @ root

    def absorbed(self, loadings: Floats, columns: Floats) -> Floats:
        """Return how far the effects would give way to a slope, by group, effect and column."""
        weighted = loadings * self.row_information
        curvature = self._cross(weighted, loadings) + self.precision
        return np.linalg.solve(curvature, self._cross(weighted, columns))

    @property
    def reliabilities(self) -> Floats:
        """The share of a shift of each group that its intercept would take up."""
        information = self.row_information * self.sums.sum(axis=1)
        return np.asarray(information / (information + self.precision[0, 0]))

    def rescale(self, factors: Floats) -> None:
        self.values = self.values * factors
        self.covariance = self.covariance * np.outer(factors, factors)
