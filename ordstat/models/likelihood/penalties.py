"""Penalties: what each kind asks of a block, and their sum over a model's coefficients."""

from dataclasses import dataclass, replace

import numpy as np

from ordstat.models.likelihood.kernel import Information
from ordstat.models.numerics.newton import DenseInformation, Position
from ordstat.system.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Penalty:
    """The log-likelihood loses half the sum of a block's squared effects, each times a weight.

    If the effects differ between the thresholds, it loses the mean of that over them.
    """

    ridge: Floats
    """Each column's weight if its variance is 1, so that the columns' units do not matter."""
    roughness: Floats | float = 0.0
    """Each column's weight whatever its variance."""

    def matrix(self, variances: Floats) -> Floats:
        return np.diag(self.ridge * variances + self.roughness)


@dataclass(frozen=True)
class TotalPenalty:
    """All the blocks' penalties, on the coefficients at `places`. The log scales come last.

    Other effects are counted in units of the latent spread at the mean of the scale columns.
    Otherwise shrinking that spread would escape the penalty, by more or less according to
    where those columns have their zero.
    """

    places: Ints
    matrix: Floats
    """It is diagonal."""
    scale_centre: Floats

    @property
    def bounds_every_effect(self) -> bool:
        return bool(self.matrix.diagonal().all())

    def matrix_at(self, coefficients: Floats) -> Floats:
        """Return `matrix` in units of the latent spread that these log scales give."""
        if not self.scale_centre.any():
            return self.matrix
        factor = np.exp(self._rate @ coefficients[self.places])
        return np.asarray(self.matrix * np.where(self._is_scale, 1, factor))

    @property
    def _is_scale(self) -> Bools:
        return np.arange(len(self.places)) >= len(self.places) - len(self.scale_centre)

    @property
    def _rate(self) -> Floats:
        """The slope of the log of that factor."""
        return np.append(np.zeros((~self._is_scale).sum()), -2 * self.scale_centre)

    def at(self, coefficients: Floats) -> tuple[float, Floats, Floats]:
        """Return its value, gradient and second derivatives."""
        effects, matrix = coefficients[self.places], self.matrix_at(coefficients)
        pull = matrix @ effects
        if not self.scale_centre.any():
            return float(pull @ effects) / 2, pull, matrix
        of_others = pull * ~self._is_scale
        rate = self._rate
        shrinking = float(of_others @ effects) / 2
        cross = np.outer(of_others + shrinking * rate / 2, rate)
        return (
            float(pull @ effects) / 2,
            pull + shrinking * rate,
            matrix + cross + cross.T,
        )

    def taken_from(self, point: Position) -> Position:
        value, pull, matrix = self.at(point.parameters)
        gradient = point.gradient.copy()
        gradient[self.places] -= pull
        assert isinstance(point.information, DenseInformation | Information)
        information = point.information.plus(self.places, matrix)
        return Position(point.parameters, point.value - value, gradient, information)

    def shrinkage(self, coefficients: Floats, root: Floats) -> Floats:
        """Turn a root of the covariance at `places` into one of the penalty's share in it.

        The squares of a row add up to the part of that parameter that is taken away. They are
        counted where the penalty is quadratic, which is at `scale_centre`.
        """
        others = coefficients[self.places] * ~self._is_scale
        root = root + np.outer(others, self._rate @ root / 2)
        return np.asarray(
            np.sqrt(self.matrix_at(coefficients).diagonal())[:, None] * root
        )

    def centred(self) -> "TotalPenalty":
        return replace(self, scale_centre=0 * self.scale_centre)
