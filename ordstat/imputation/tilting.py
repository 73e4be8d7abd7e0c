"""A regression for a column of any shape: one free distribution, which the regressors tilt.

A band's log probability is its own constant plus a few functions of its value, each times a
linear predictor (Rathouz and Gao, 2009). That is exact for a normal regression. Whatever the
truth, the fit keeps each function's covariance with its regressors, and those are what the
estimates of a later model rest on.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ordstat.imputation.equation import Equation, Layout
from ordstat.models.likelihood.predictors import LinearPredictors
from ordstat.models.numerics.newton import DenseInformation, Position
from ordstat.system.arrays import Floats, Ints


def _scores(basis: Floats, latent: Floats, varying: Floats, others: Floats) -> Floats:
    """Return the log probabilities by band and row, but for a constant in each row.

    `others` are the bands' constants, and then the slopes of the `varying` columns.
    """
    n_cuts = len(basis) - 1
    scores: Floats = basis[:, :1] * latent
    if len(varying):
        effects = others[n_cuts:].reshape(len(varying), -1)
        scores += basis[:, 1:] @ effects.T @ varying
    scores[1:] += others[:n_cuts, None]
    return scores


def _probabilities(scores: Floats) -> Floats:
    """Turn scores by band and row into probabilities, in their place."""
    scores -= scores.max(axis=0)
    np.exp(scores, out=scores)
    scores *= 1 / scores.sum(axis=0)
    return scores


@np.errstate(invalid="ignore")
def drawn_by_score(scores: Floats, chances: Floats) -> Ints:
    """Return the place along the first axis at each chance. It is 0 if all are impossible."""
    below = np.exp(scores - scores.max(axis=0))
    for before, own in pairwise(below):  # far quicker than cumsum along this axis
        own += before
    return np.asarray((below[:-1] < chances * below[-1]).sum(axis=0, dtype=np.int16))


@dataclass(frozen=True)
class TiltedLikelihood:
    """The parameters are the slopes of the first function, the constants, and the other slopes."""

    basis: Floats
    """One row a band, and one column a function."""
    predictors: LinearPredictors
    bands: Ints

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.bands))

    @property
    def size(self) -> int:
        predictors = self.predictors
        further = predictors.varying.width * (self.basis.shape[1] - 1)
        return int(predictors.parallel.width + predictors.n_cuts + further)

    def start(self) -> Floats:
        counts = np.bincount(self.bands)
        start, first = np.zeros(self.size), self.predictors.parallel.width
        start[first : first + len(counts) - 1] = np.log(counts[1:] / counts[0])
        return start

    @np.errstate(all="ignore")
    def at(self, parameters: Floats) -> Position | None:
        basis, bands, predictors = self.basis, self.bands, self.predictors
        first, varying = predictors.parallel.width, predictors.varying.dense
        latent = predictors.latent(parameters)
        proba = _probabilities(_scores(basis, latent, varying, parameters[first:]))
        value = float(np.log(proba[bands, np.arange(len(bands))]).sum())
        if not math.isfinite(value):
            return None
        last, n_further = first + predictors.n_cuts, basis.shape[1] - 1
        constants = slice(first, last)
        blocks = [(slice(0, first), predictors.parallel.dense)]
        if len(varying):
            blocks += [
                (slice(last + j, None, n_further), varying) for j in range(n_further)
            ]
        means, totals = basis.T @ proba, proba.sum(axis=1)[1:]
        gradient, information = (
            np.empty(len(parameters)),
            np.empty((len(parameters),) * 2),
        )
        later = proba[1:]  # the first band has no constant
        gradient[constants] = np.bincount(bands)[1:] - totals
        information[constants, constants] = np.diag(totals) - later @ later.T
        for j, (own, x) in enumerate(blocks):
            gradient[own] = x @ (basis[:, j].take(bands) - means[j])
            cross = x @ (later * (basis[1:, j, None] - means[j])).T
            information[own, constants], information[constants, own] = cross, cross.T
            for k, (other, z) in enumerate(blocks[: j + 1]):
                covariances = (basis[:, j] * basis[:, k]) @ proba - means[j] * means[k]
                information[own, other] = (x * covariances) @ z.T
                information[other, own] = information[own, other].T
        return Position(parameters, value, gradient, DenseInformation(information))


class TiltedEquation(Equation):
    """Parallel columns and random effects tilt by the first function, and others by the rest."""

    def __init__(
        self, layout: Layout, basis: Floats, columns: Floats, rows: Ints
    ) -> None:
        self.basis = basis
        super().__init__(layout, columns, rows)

    @property
    def _n_each(self) -> int:
        return int(self.basis.shape[1]) - 1

    def scores(self, columns: Floats, rows: Ints) -> Floats:
        standardised = self._standardised(columns, rows)
        varying = standardised[self.layout.spans[1]]
        return _scores(
            self.basis, self._latent(standardised, rows), varying, self.others
        )

    def _objective(self, predictors: LinearPredictors, ranks: Ints) -> TiltedLikelihood:
        return TiltedLikelihood(self.basis, predictors, ranks)

    def _row_terms(
        self, predictors: LinearPredictors, ranks: Ints, shifts: Floats
    ) -> tuple[Floats, Floats, Floats]:
        first = self.basis[:, 0]
        latent, varying = (
            predictors.latent(self.others) + shifts,
            predictors.varying.dense,
        )
        proba = _probabilities(_scores(self.basis, latent, varying, self.others))
        log_p, means = (
            np.log(proba[ranks, np.arange(len(ranks))].clip(min=1e-300)),
            first @ proba,
        )
        return log_p, first[ranks] - means, (first**2 @ proba - means**2).clip(min=0)

    def _shifting(self, varying: Floats) -> Floats:
        return np.ones((1, varying.shape[1]))

    def _take_up(self, shifts: Floats) -> None:
        first = self.basis[:, 0]
        self.others[: self.layout.n_cuts] += shifts[0] * (first[1:] - first[0])
