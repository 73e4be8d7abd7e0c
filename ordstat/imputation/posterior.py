"""Drawing an equation's parameters, from the normal approximation to their posterior."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack

from ordstat.models.numerics.newton import (
    DenseInformation,
    Position,
    Surface,
    maximise,
)
from ordstat.system.arrays import Floats

# A t prior keeps a log odds ratio finite under separation, and hardly shrinks a strong one.
# The usual scale of 2.5 pulls pooled effects about 4% towards zero at 500 rows.
_PRIOR_SCALE, _PRIOR_DF = 5, 3
_MOST_STEPS = 100
_RIDGES = (1e-9, 1e-6, 1e-3, 1.0, 1e3, 1e6)


class Mode(NamedTuple):
    parameters: Floats
    factor: Floats
    """The upper Cholesky factor of the information."""

    def drawn(self, rng: Generator) -> Floats:
        noise = rng.normal(size=len(self.parameters))
        return np.asarray(self.parameters + lapack.dtrtrs(self.factor, noise)[0])


def prior_precisions(effects: Floats) -> Floats:
    """The prior is not log-concave, so its curvature is that of the normal that touches it."""
    return (_PRIOR_DF + 1) / (_PRIOR_DF * _PRIOR_SCALE**2 + effects**2)


@dataclass(frozen=True)
class Posterior:
    """A log-likelihood with a t prior on its effects."""

    likelihood: Surface
    to_effects: Floats
    """A matrix that gives the effects from the parameters, or a 1 for each that is one."""
    tether: Position | None = None
    """A further normal term in the first parameters, by its derivatives at some point."""

    @property
    def weights(self) -> Floats:
        return self.likelihood.weights

    def at(self, parameters: Floats) -> Position | None:
        if (point := self.likelihood.at(parameters)) is None:
            return None
        matrix, is_flags = self.to_effects, self.to_effects.ndim == 1
        effects = matrix * parameters if is_flags else matrix @ parameters
        precision = prior_precisions(effects)
        prior = (
            np.diag(matrix * precision) if is_flags else matrix.T * precision @ matrix
        )
        value = point.value + (_PRIOR_DF + 1) / 2 * float(np.log(precision).sum())
        gradient = point.gradient - prior @ parameters
        information = point.information.dense() + prior
        if tether := self.tether:
            size, curvature = len(tether.parameters), tether.information.dense()
            step = parameters[:size] - tether.parameters
            value += float(step @ (tether.gradient - curvature @ step / 2))
            gradient[:size] += tether.gradient - curvature @ step
            information[:size, :size] += curvature
        return Position(parameters, value, gradient, DenseInformation(information))

    def mode(self, start: Position, enough: float) -> Mode:
        """Climb to the mode. A step of under `enough` standard errors is the last."""
        factor = _factor(start)
        step = lapack.dpotrs(factor, start.gradient)[0]
        if (
            step @ start.gradient < enough**2
        ):  # as it mostly is, from the last round's mode
            return Mode(start.parameters + step, factor)
        top = maximise(
            self, start, _MOST_STEPS, stop_if_flat=False, enough=enough
        ).point
        return Mode(top.parameters, _factor(top))


def _factor(point: Position) -> Floats:
    """Return the information's Cholesky factor. Under the cauchit, that may take a ridge."""
    information = point.information.dense()
    for ridge in _RIDGES:
        factor, failed = lapack.dpotrf(information + ridge * np.eye(len(information)))
        if not failed:
            break
    return np.asarray(factor)
