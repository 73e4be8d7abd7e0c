"""A regression for a column of any shape: one free distribution, which the regressors tilt.

A band's log probability is its own constant plus a few functions of its value, each times a
linear predictor (Rathouz and Gao, 2009). That is exact for a normal regression. Whatever the
truth, the fit keeps each function's covariance with its regressors, and those are what the
estimates of a later model rest on.
"""

from dataclasses import dataclass

import numpy as np

from ordstat.imputation.equation import Equation, Layout
from ordstat.models.likelihood.predictors import LinearPredictors
from ordstat.models.numerics.newton import DenseInformation, Position
from ordstat.system.arrays import Floats, Ints


def _scores(basis: Floats, predictors: LinearPredictors, parameters: Floats) -> Floats:
    """Return the log probabilities by band and row, but for a constant in each row."""
    first, last = (
        predictors.parallel.width,
        predictors.parallel.width + predictors.n_cuts,
    )
    effects = parameters[last:].reshape(predictors.varying.width, basis.shape[1] - 1)
    tilts = np.vstack(
        [predictors.latent(parameters), effects.T @ predictors.varying.dense]
    )
    scores: Floats = basis @ tilts
    scores[1:] += parameters[first:last, None]
    return scores


def probabilities(scores: Floats) -> Floats:
    """Turn scores, with the bands along their first axis, into probabilities in their place."""
    scores -= scores.max(axis=0)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=0)
    return scores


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
        proba = probabilities(_scores(basis, predictors, parameters))
        value = float(np.log(proba[bands, np.arange(len(bands))]).sum())
        if not np.isfinite(value):
            return None
        first, last = (
            predictors.parallel.width,
            predictors.parallel.width + predictors.n_cuts,
        )
        means, totals, constants = (
            basis.T @ proba,
            proba.sum(axis=1),
            slice(first, last),
        )
        n_further = basis.shape[1] - 1
        blocks = [(slice(0, first), predictors.parallel.dense)]
        if predictors.varying.width:
            places = (slice(last + j, None, n_further) for j in range(n_further))
            blocks += [(each, predictors.varying.dense) for each in places]
        gradient, information = np.empty(self.size), np.empty((self.size,) * 2)
        gradient[constants] = (np.bincount(bands) - totals)[1:]
        information[constants, constants] = (np.diag(totals) - proba @ proba.T)[1:, 1:]
        for j, (own, x) in enumerate(blocks):
            gradient[own] = x @ (basis[bands, j] - means[j])
            cross = (x @ proba.T) * basis[:, j] - (x * means[j]) @ proba.T
            information[own, constants], information[constants, own] = (
                cross[:, 1:],
                cross.T[1:],
            )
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
        predictors = self._at(standardised, self._latent(standardised, rows))
        return _scores(self.basis, predictors, self.others)

    def _objective(self, predictors: LinearPredictors, ranks: Ints) -> TiltedLikelihood:
        return TiltedLikelihood(self.basis, predictors, ranks)

    def _row_terms(
        self, predictors: LinearPredictors, ranks: Ints, shifts: Floats
    ) -> tuple[Floats, Floats, Floats]:
        first = self.basis[:, 0]
        proba = probabilities(
            _scores(self.basis, predictors, self.others) + np.outer(first, shifts)
        )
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
