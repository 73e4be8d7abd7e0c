"""The directions in which a search may move the parameters.

Two things restrict them. Under separation some run off for ever, and are held so far
out that going on gains nothing. Under nominal effects, thresholds may meet but not cross.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from ordstat.arrays import Floats
from ordstat.models.likelihood.objective import Objective
from ordstat.models.likelihood.search import TOUCHING_BELOW
from ordstat.models.mixed.likelihood import MarginalLikelihood, Point
from ordstat.models.mixed.search import Climb, Evaluate

_MEET_WITHIN = 1e-7
_IMPOSSIBLE = 1e6
_MOST_DOUBLINGS, _NO_GAIN_BELOW = 10, 1e-8


@dataclass(frozen=True)
class Feasible:
    gaps: Floats
    """The gap between each pair of thresholds that could cross, by fixed parameter."""
    flat: Floats
    """One row for each direction in which the fixed parameters have no bound."""

    @classmethod
    def of(cls, fixed: Objective, flat: Floats) -> "Feasible":
        if not fixed.may_cross:
            return cls(flat[:0], flat)
        predictors = fixed.chunk.predictors
        patterns = np.unique(predictors.with_constant.T, axis=0)
        widening = np.diff(predictors.split(fixed.expansion)[1], axis=1)
        return cls(np.tensordot(patterns, widening, 1).reshape(-1, fixed.size), flat)

    def widths(self, parameters: Floats) -> Floats:
        return self.gaps @ parameters[: self.gaps.shape[1]]

    def touches(self, parameters: Floats) -> bool:
        return bool((self.widths(parameters) < TOUCHING_BELOW).any())

    def evaluate(self, likelihood: MarginalLikelihood) -> Evaluate:
        return partial(self._at, likelihood)

    def _at(
        self, likelihood: MarginalLikelihood, parameters: Floats, near: Point
    ) -> Point | None:
        is_crossed = (self.widths(parameters) < -_MEET_WITHIN).any()
        return None if is_crossed else likelihood.at(parameters, near)

    def basis(
        self, parameters: Floats | None = None, *, holds_flat: bool = True
    ) -> Floats:
        """Of the fixed parameters' moves. Thresholds that meet at `parameters` stay together."""
        held = self.flat if holds_flat else self.flat[:0]
        if parameters is not None:
            held = np.vstack([held, self.gaps[self.widths(parameters) < _MEET_WITHIN]])
        if not len(held):
            return np.eye(held.shape[1])
        return np.asarray(linalg.null_space(np.linalg.qr(held, mode="r"), rcond=1e-7))

    def further_out(self, likelihood: MarginalLikelihood, point: Point) -> Point | None:
        """A higher point along the flat directions, if wide random effects have left one."""
        if not len(self.flat):
            return None
        axes, best = linalg.orth(self.flat.T, rcond=1e-7), point
        uphill = np.zeros(len(point.parameters))
        uphill[: len(axes)] = axes @ (point.gradient[: len(axes)] @ axes)
        uphill /= np.linalg.norm(uphill) or 1
        for length in 2.0 ** np.arange(_MOST_DOUBLINGS):
            trial = self._at(likelihood, point.parameters + length * uphill, best)
            if trial is None or trial.value < best.value + _NO_GAIN_BELOW:
                break
            best = trial
        return None if best is point else best

    def along_the_edge(self, likelihood: MarginalLikelihood, state: Climb) -> Point:
        """The highest point at which no thresholds cross."""
        from scipy.optimize import minimize

        start, root = state.point, state.root
        widths, by_step = (
            self.widths(start.parameters),
            self.gaps @ root[: self.gaps.shape[1]],
        )
        latest = [start]

        def loss(step: Floats) -> tuple[float, Floats]:
            if (
                point := likelihood.at(start.parameters + root @ step, latest[0])
            ) is None:
                return _IMPOSSIBLE, -latest[0].gradient @ root
            latest[0] = point
            return start.value - point.value, -point.gradient @ root

        apart = {
            "type": "ineq",
            "fun": lambda x: widths + by_step @ x,
            "jac": lambda _: by_step,
        }
        zero = np.zeros(root.shape[1])
        found = minimize(
            loss, zero, jac=True, method="SLSQP", constraints=apart, tol=1e-11
        )
        return (
            self._at(likelihood, start.parameters + root @ found.x, latest[0]) or start
        )
