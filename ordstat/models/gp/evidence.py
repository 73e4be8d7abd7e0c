"""Choosing the kernel and the cut points by maximising the evidence."""

from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats
from ordstat.models.cells import DistinctRows
from ordstat.models.gp.laplace import Hyperparameters, Laplace
from ordstat.models.numerics.links import LINKS, null_cuts

_START_AMPLITUDE = 2.0
_LOG_AMPLITUDES = (np.log(1e-3), np.log(300))
_LOG_LENGTHS = (np.log(0.02), np.log(1000))  # as multiples of the starting length
_CENTRES = (-1e3, 1e3)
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
    distinct: DistinctRows
    anchors: Floats
    n_lengths: int
    guess: Floats | None = None

    def approximation(self, vector: Floats) -> Laplace:
        log_lengths, rest = np.split(vector[1:], [self.n_lengths])
        cuts = np.concatenate([[0], np.cumsum(np.exp(rest[1:]))])
        cuts = cuts - cuts.mean() + rest[0]
        width = self.distinct.x.shape[1]
        lengths = np.sqrt(width) * np.exp(log_lengths) * np.ones(width)
        hyper = Hyperparameters(float(np.exp(vector[0])), lengths, cuts)
        found = Laplace(self.kernel, hyper, self.distinct, self.anchors, self.guess)
        self.guess = found.latent
        return found

    def loss(self, vector: Floats) -> tuple[float, Floats]:
        """Return the penalised negative log evidence per row, and its gradient."""
        found = self.approximation(vector)
        by_amplitude, by_length, by_cut = found.gradient()
        excess = max(float(vector[0] - _USUAL_LOG_AMPLITUDE), 0) / _AMPLITUDE_PRIOR_SD
        by_amplitude -= excess / _AMPLITUDE_PRIOR_SD
        log_lengths = vector[1 : 1 + self.n_lengths]
        departures = (log_lengths - log_lengths.mean()) / _LENGTH_PRIOR_SD
        by_length = by_length.reshape(self.n_lengths, -1).sum(axis=1)
        by_length -= departures / _LENGTH_PRIOR_SD
        above = np.cumsum((by_cut - by_cut.mean())[::-1])[::-1][1:]
        by_gap = above * np.diff(found.hyper.cuts)
        gradient = np.hstack([by_amplitude, by_length, by_cut.sum(), by_gap])
        penalty = (float(departures @ departures) + excess**2) / 2
        # Without dividing by the rows, L-BFGS-B's first step would be wild.
        total = float(self.distinct.weights.sum())
        return (penalty - found.log_evidence) / total, -gradient / total

    def start(self) -> Floats:
        cuts = null_cuts(LINKS["probit"], self.distinct.ranks, self.distinct.weights)
        cuts *= np.hypot(1, _START_AMPLITUDE / 2)
        log_gaps = np.log(np.diff(cuts)).clip(*_LOG_GAPS)
        log_lengths = np.zeros(self.n_lengths)
        return np.hstack([np.log(_START_AMPLITUDE), log_lengths, cuts.mean(), log_gaps])

    def maximise(self, start: Floats, max_iter: int) -> tuple[Floats, bool]:
        """Return the best vector, and whether the search ended before `max_iter`."""
        from scipy.optimize import minimize

        bounds = [_LOG_AMPLITUDES, *[_LOG_LENGTHS] * self.n_lengths, _CENTRES]
        bounds += [_LOG_GAPS] * (len(start) - len(bounds))
        options = {"maxiter": max_iter, "ftol": 1e-6, "gtol": 1e-4, "maxcor": 30}
        method = {"method": "L-BFGS-B", "jac": True, "options": options}
        result = minimize(self.loss, start, bounds=bounds, **method)
        return result.x, result.nit < max_iter
