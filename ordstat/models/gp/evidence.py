"""Choosing the kernel and the cut points by maximising the evidence."""

from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.models.gp.laplace import Hyperparameters, Laplace
from ordstat.models.numerics.links import LINKS, null_cuts

_START_AMPLITUDE = 2.0
_LOG_AMPLITUDES = (np.log(1e-3), np.log(300))
_LOG_LENGTHS = (np.log(0.02), np.log(1000))  # as multiples of the starting length
_LOG_GAPS = (-14.0, 5.0)
# Separate lengths have a log-normal prior about their common value, since a few
# hundred rows cannot pin down dozens of them.
_LENGTH_PRIOR_SD = 0.5
# With little noise the evidence barely limits the amplitude, and Laplace's variances
# then grow far too wide. A prior holds it back above this value.
_USUAL_LOG_AMPLITUDE, _AMPLITUDE_PRIOR_SD = np.log(5), 0.3


@dataclass
class Evidence:
    """The objective, over log amplitude, log lengths, the cuts' mean and their log gaps."""

    kernel: str
    x: Floats
    anchors: Floats
    ranks: Ints
    weights: Floats
    n_lengths: int
    guess: Floats | None = None

    def hyperparameters(self, vector: Floats) -> Hyperparameters:
        log_lengths, centre, log_gaps = np.split(
            vector[1:], [self.n_lengths, self.n_lengths + 1]
        )
        cuts = np.concatenate([[0], np.cumsum(np.exp(log_gaps))])
        width = self.x.shape[1]
        lengths = np.sqrt(width) * np.exp(log_lengths) * np.ones(width)
        return Hyperparameters(
            float(np.exp(vector[0])), lengths, cuts - cuts.mean() + centre
        )

    def approximation(self, vector: Floats) -> Laplace:
        hyper = self.hyperparameters(vector)
        found = Laplace(
            self.kernel,
            hyper,
            self.x,
            self.anchors,
            self.ranks,
            self.weights,
            self.guess,
        )
        self.guess = found.latent
        return found

    def loss(self, vector: Floats) -> tuple[float, Floats]:
        """With its gradient. Scaled by the rows, or L-BFGS-B's first step is wild."""
        found = self.approximation(vector)
        by_amplitude, by_length, by_cut = found.gradient()
        excess = max(float(vector[0] - _USUAL_LOG_AMPLITUDE), 0) / _AMPLITUDE_PRIOR_SD
        by_amplitude -= excess / _AMPLITUDE_PRIOR_SD
        log_lengths = vector[1 : 1 + self.n_lengths]
        departures = (log_lengths - log_lengths.mean()) / _LENGTH_PRIOR_SD
        by_length = (
            by_length.reshape(self.n_lengths, -1).sum(axis=1)
            - departures / _LENGTH_PRIOR_SD
        )
        above = np.cumsum((by_cut - by_cut.mean())[::-1])[::-1][1:]
        gradient = np.concatenate(
            [
                [by_amplitude],
                by_length,
                [by_cut.sum()],
                above * np.diff(found.hyper.cuts),
            ]
        )
        total = float(self.weights.sum())
        return (
            (float(departures @ departures) + excess**2) / 2 - found.log_evidence
        ) / total, -gradient / total

    def start(self) -> Floats:
        cuts = null_cuts(LINKS["probit"], self.ranks, self.weights)
        cuts *= np.hypot(1, _START_AMPLITUDE / 2)
        log_gaps = np.log(np.diff(cuts)).clip(*_LOG_GAPS)
        return np.concatenate(
            [
                [np.log(_START_AMPLITUDE)],
                np.zeros(self.n_lengths),
                [cuts.mean()],
                log_gaps,
            ]
        )

    def maximise(self, start: Floats, max_iter: int) -> tuple[Floats, bool]:
        """The best vector, and whether the search ended before `max_iter`."""
        from scipy.optimize import minimize

        n_gaps = len(start) - self.n_lengths - 2
        bounds = [
            _LOG_AMPLITUDES,
            *[_LOG_LENGTHS] * self.n_lengths,
            (-1e3, 1e3),
            *[_LOG_GAPS] * n_gaps,
        ]
        options = {"maxiter": max_iter, "ftol": 1e-6, "gtol": 1e-4, "maxcor": 30}
        result = minimize(
            self.loss,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options=options,
        )
        return result.x, result.nit < max_iter
