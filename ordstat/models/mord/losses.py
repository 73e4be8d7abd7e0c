"""Derivatives of mord's threshold losses, which mord does not hand out."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ordstat.arrays import Floats, Ints

_TIED_WITHIN = 1e-9


@dataclass(frozen=True)
class ThresholdLoss:
    """A penalised sum of logistic losses, one for each row and threshold."""

    row_gradients: Floats
    gradient: Floats
    hessian: Floats
    n_slopes: int

    @classmethod
    def at(
        cls,
        slopes: Floats,
        thresholds: Floats,
        z: Floats,
        ranks: Ints,
        weights: Floats,
        costs: Floats,
        alpha: float,
    ) -> "ThresholdLoss":
        """`costs` weights each row's loss at each threshold."""
        below = special.expit(thresholds - (z @ slopes)[:, None])
        is_below = ranks[:, None] <= np.arange(len(thresholds))
        # Thresholds that mord has pressed together move as one.
        groups = np.cumsum(np.diff(thresholds, prepend=-np.inf) > _TIED_WITHIN) - 1
        merge = np.eye(groups[-1] + 1)[groups]
        residuals = (costs * (below - is_below)) @ merge
        curvature = (costs * below * (1 - below) * weights[:, None]) @ merge
        row_gradients = np.hstack(
            [-residuals.sum(axis=1, keepdims=True) * z, residuals]
        )
        gradient = weights @ row_gradients
        gradient[: len(slopes)] += alpha * slopes
        in_slopes = (z.T * curvature.sum(axis=1)) @ z + alpha * np.eye(len(slopes))
        cross = -z.T @ curvature
        hessian = np.block(
            [[in_slopes, cross], [cross.T, np.diag(curvature.sum(axis=0))]]
        )
        return cls(row_gradients, gradient, hessian, len(slopes))

    def remaining_step(self) -> Floats:
        """How far the slopes still are from the optimum."""
        return -(np.linalg.pinv(self.hessian, hermitian=True) @ self.gradient)[
            : self.n_slopes
        ]

    def influence(self) -> Floats:
        inverse = np.linalg.pinv(self.hessian, hermitian=True)
        return -self.row_gradients @ inverse[:, : self.n_slopes]
