"""The Laplace approximation, its evidence, and the evidence's analytic gradient.

The latent function is ``features @ u`` with ``u`` standard normal, where the features
come from the kernel at some anchor points. With every distinct row as an anchor this
is the exact process; with fewer, it is the usual inducing-point approximation (DTC).
The probit's noise has variance 1, so the kernel's amplitude sets the signal.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ordstat.arrays import Floats
from ordstat.models.cells import DistinctRows
from ordstat.models.gp.kernels import KERNELS, by_log_length, squared_distances
from ordstat.models.numerics.links import LINKS, RowTerms, with_outer_cuts

_JITTER = 1e-8
_MAX_STEPS = 60
_MODE_TOLERANCE = 1e-8  # the evidence's determinant feels any error in the mode
_PROBIT = LINKS["probit"]


@dataclass(frozen=True)
class Hyperparameters:
    amplitude: float
    lengths: Floats
    """One for each predictor."""
    cuts: Floats


@dataclass(frozen=True)
class Posterior:
    """The approximate posterior of the latent function, as prediction needs it."""

    kernel: str
    hyper: Hyperparameters
    anchors: Floats
    to_features: Floats
    mode: Floats
    root: Floats
    """``root @ root.T`` is the covariance of ``u``."""

    def latent(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the variance of the latent function."""
        lengths = self.hyper.lengths
        squares = squared_distances(x / lengths, self.anchors / lengths)
        features = KERNELS[self.kernel](squares)[0] @ self.to_features
        unexplained = (self.hyper.amplitude**2 - (features**2).sum(axis=1)).clip(min=0)
        variance = unexplained + ((features @ self.root) ** 2).sum(axis=1)
        return features @ self.mode, variance


class Laplace:
    """The approximation at given hyper-parameters, found from a `guess` at the latents."""

    def __init__(
        self,
        kernel: str,
        hyper: Hyperparameters,
        distinct: DistinctRows,
        anchors: Floats,
        guess: Floats | None = None,
    ) -> None:
        profile = KERNELS[kernel]
        self.hyper, self.ranks, self.weights = hyper, distinct.ranks, distinct.weights
        self.rows, self.anchors = distinct.x / hyper.lengths, anchors / hyper.lengths
        among, self.slope_among = profile(squared_distances(self.anchors, self.anchors))
        across, self.slope_across = profile(squared_distances(self.rows, self.anchors))
        self.whitener = _inverse_root(among + _JITTER * np.eye(len(among)))
        to_features = hyper.amplitude * self.whitener
        self.features = across @ to_features
        self._find_mode(np.zeros(len(distinct)) if guess is None else guess)
        mode, root = self.mode, self.root
        self.posterior = Posterior(kernel, hyper, anchors, to_features, mode, root)

    def _terms(self, latent: Floats) -> RowTerms:
        return _PROBIT.row_terms(self.hyper.cuts, latent, self.ranks)

    def _find_mode(self, latent: Floats) -> None:
        mode, value = np.zeros(self.features.shape[1]), -np.inf
        terms, self.converged = self._terms(latent), False
        for _ in range(_MAX_STEPS):
            self.score = -self.weights * (terms.d_lower + terms.d_upper)
            pull = terms.pull_lower + terms.pull_upper
            self.curvature = self.weights * pull.clip(0, 1)
            rooted = self.features * np.sqrt(self.curvature)[:, None]
            self.root = _inverse_root(rooted.T @ rooted + np.eye(len(mode)))
            target = (self.curvature * latent + self.score) @ self.features
            step = self.root @ (target @ self.root) - mode
            if np.isfinite(value) and abs(self.features @ step).max() < _MODE_TOLERANCE:
                self.converged = True
                break
            for halving in range(30):
                trial = mode + step / 2**halving
                latent = self.features @ trial
                terms = self._terms(latent)
                reached = float(self.weights @ terms.log_p - trial @ trial / 2)
                if reached >= value - 1e-12 * abs(reached):
                    break
            mode, value = trial, reached
        self.mode, self.latent, self.terms = mode, latent, terms
        self.log_evidence = value + float(np.log(self.root.diagonal()).sum())

    def gradient(self) -> tuple[float, Floats, Floats]:
        """Differentiate the log evidence by the log amplitude, log lengths and cuts."""
        features, root, weights, t = self.features, self.root, self.weights, self.terms
        bounds = with_outer_cuts(self.hyper.cuts)
        lower = bounds[self.ranks] - self.latent
        upper = bounds[self.ranks + 1] - self.latent
        both, moment = t.d_lower + t.d_upper, lower * t.d_lower + upper * t.d_upper
        # How each row's curvature changes with the cut on either side of it.
        bend_lower = t.d_lower * (1 - lower**2 - moment) - 2 * both * t.pull_lower
        bend_upper = t.d_upper * (1 - upper**2 - moment) - 2 * both * t.pull_upper
        spread = features @ (root @ root.T)
        variance = np.einsum("ij,ij->i", spread, features)
        # The mode moves with the hyper-parameters, and the determinant with the mode.
        by_latent = 0.5 * variance * weights * (bend_lower + bend_upper)
        shift = spread @ (by_latent @ features)
        by_lower = t.d_lower - 0.5 * variance * bend_lower + shift * t.pull_lower
        by_upper = t.d_upper - 0.5 * variance * bend_upper + shift * t.pull_upper
        by_cut = np.bincount(self.ranks, weights * by_lower)[1:]
        by_cut += np.bincount(self.ranks, weights * by_upper)[:-1]

        implicit = by_latent - self.curvature * shift
        by_features = spread
        by_features *= -self.curvature[:, None]
        left = np.column_stack([self.score + implicit, self.score])
        by_features += left @ np.array([self.mode, implicit @ features])
        inner = features.T @ by_features
        by_across = by_features @ (self.hyper.amplitude * self.whitener.T)
        by_across *= self.slope_across
        by_among = -0.5 * self.whitener @ inner @ self.whitener.T * self.slope_among
        by_length = by_log_length(by_across, self.rows, self.anchors)
        by_length += by_log_length(by_among, self.anchors, self.anchors)
        return float(inner.trace()), by_length, by_cut.astype(float)


def _inverse_root(matrix: Floats) -> Floats:
    """Return an upper triangular ``R`` such that ``R @ R.T`` is the matrix's inverse."""
    root: Floats = linalg.lapack.dtrtri(linalg.cholesky(matrix, check_finite=False))[0]
    return root
