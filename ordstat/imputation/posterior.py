"""Drawing an equation's parameters, from the normal approximation to their posterior."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack

from ordstat.data.ranks.bounds import Ranks
from ordstat.formula.matrix import Matrix
from ordstat.models.likelihood.families import Family
from ordstat.models.likelihood.kernel import rank_order
from ordstat.models.likelihood.objective import Chunk, Objective
from ordstat.models.likelihood.predictors import LinearPredictors
from ordstat.models.numerics.newton import (
    DenseInformation,
    Position,
    Surface,
    first_point,
    maximise,
)
from ordstat.system.arrays import Floats, Ints

# A t prior keeps a log odds ratio finite under separation, and hardly shrinks a strong one.
# The usual scale of 2.5 pulls pooled effects about 4% towards zero at 500 rows.
_PRIOR_SCALE, _PRIOR_DF = 5, 3
_MOST_STEPS, _MOST_RETREATS = 100, 10
_LAST_STEP_FROM_AFAR = 0.1  # of a standard error
_ABSENT_WEIGHT = 0.5  # of a made-up row, for a rank that no row has
_RIDGES = (1e-9, 1e-6, 1e-3, 1.0, 1e3, 1e6)


class Likelihood(Surface, Protocol):
    @property
    def size(self) -> int: ...

    def start(self) -> Floats: ...


class Mode(NamedTuple):
    parameters: Floats
    factor: Floats
    """The upper Cholesky factor of the information."""

    def drawn(self, rng: Generator) -> Floats:
        noise = rng.normal(size=len(self.parameters))
        return np.asarray(self.parameters + lapack.dtrtrs(self.factor, noise)[0])


def prior_precisions(effects: Floats) -> Floats:
    """Return the precision of the normal that touches the prior, which is not log-concave."""
    return (_PRIOR_DF + 1) / (_PRIOR_DF * _PRIOR_SCALE**2 + effects**2)


@dataclass(frozen=True)
class Posterior:
    """A log-likelihood with a t prior on its effects."""

    likelihood: Likelihood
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
        precision = prior_precisions(self._effects(parameters))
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

    def mode(self, start: Floats | None, enough: float | None = None) -> Mode:
        """Climb to the mode, from the last round's if there was one.

        A step of under `enough` standard errors is the last. By default the first one mostly
        is. Near separation it would overshoot, which a large change in an effect gives away.
        """
        point = None if start is None else self.at(start)
        if point is None:
            point, enough = self._retreated(start), enough or _LAST_STEP_FROM_AFAR
        elif enough is None:
            factor, usual = _factor(point), math.sqrt(self.likelihood.size)
            step = lapack.dpotrs(factor, point.gradient)[0]
            length = math.sqrt(max(step @ point.gradient, 0))
            if length < 2 * usual and abs(self._effects(step)).max(initial=0) < 1:
                return Mode(point.parameters + step, factor)
            enough = min(usual, length / 2)
        climbed = maximise(self, point, _MOST_STEPS, stop_if_flat=False, enough=enough)
        return Mode(climbed.point.parameters, _factor(climbed.point))

    def _effects(self, parameters: Floats) -> Floats:
        matrix = self.to_effects
        return matrix * parameters if matrix.ndim == 1 else matrix @ parameters

    def _retreated(self, wanted: Floats | None) -> Position:
        """Return a point at which no row's thresholds cross, on the way to no effects."""
        null = self.likelihood.start()
        if wanted is not None:
            for share in 0.7 ** np.arange(1, _MOST_RETREATS):
                if point := self.at(null + share * (wanted - null)):
                    return point
        return first_point(self.at(null))


def _factor(point: Position) -> Floats:
    """Return the information's Cholesky factor. Under the cauchit, that may take a ridge."""
    information = point.information.dense()
    for ridge in _RIDGES:
        ridged = information.copy()
        ridged.flat[:: len(ridged) + 1] += ridge
        factor, failed = lapack.dpotrf(ridged)
        if not failed:
            break
    return np.asarray(factor)


def objective_of(
    family: Family, predictors: LinearPredictors, ranks: Ints
) -> Objective:
    """Return the log-likelihood of rows that weigh alike."""
    chunk = Chunk(family, predictors, Ranks.exactly(ranks), np.ones(len(ranks)))
    absent = np.flatnonzero(np.bincount(ranks, minlength=predictors.n_cuts + 1) == 0)
    if len(absent):
        chunk = _with_rows_at_centre(chunk, absent)
    if family.is_ordered and predictors.is_parallel:
        chunk = chunk.take(rank_order(chunk.ranks.low))
        return Objective(
            Chunk(family, chunk.predictors, chunk.ranks, chunk.weights, True)
        )
    # The barrier weighs as much as one row, and keeps the thresholds from crossing.
    has_barrier = family.is_ordered and predictors.varying.width > 0
    return Objective(chunk, barrier=has_barrier / len(ranks))


def _with_rows_at_centre(chunk: Chunk, ranks: Ints) -> Chunk:
    """Add a made-up row for each of these ranks, which the missing rows can still have."""
    old, more = chunk.predictors, (0, len(ranks))
    parallel, varying, scale = (
        Matrix(np.pad(part.dense, ((0, 0), more)))
        for part in (old.parallel, old.varying, old.scale)
    )
    offset = None if old.offset is None else np.pad(old.offset, more, "mean")
    return Chunk(
        chunk.family,
        LinearPredictors(old.n_cuts, parallel, varying, scale, offset),
        Ranks.exactly(np.append(chunk.ranks.low, ranks)),
        np.pad(chunk.weights, more, constant_values=_ABSENT_WEIGHT),
    )
