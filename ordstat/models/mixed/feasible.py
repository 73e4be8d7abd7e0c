"""The directions in which a search may move the parameters.

Two things restrict them. Under separation some run off for ever, and stay where the fit
without random effects left them. Under nominal effects, thresholds may meet but not cross.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from ordstat.arrays import Floats
from ordstat.models.cumulative.general_objective import GeneralObjective
from ordstat.models.cumulative.general_search import TOUCHING_BELOW
from ordstat.models.mixed.likelihood import MarginalLikelihood, Point
from ordstat.models.mixed.search import Climb, Evaluate, constrained, remembered

_MEET_WITHIN = 1e-7


@dataclass(frozen=True)
class Feasible:
    gaps: Floats
    """The gap between each pair of thresholds that could cross, by fixed parameter."""
    flat: Floats
    """One row for each direction in which the fixed parameters have no bound."""

    @classmethod
    def of(cls, fixed: GeneralObjective, flat: Floats) -> "Feasible":
        _, cuts, shifts, _ = fixed.shape.places
        if fixed.design.nominal is None or not len(shifts):
            return cls(flat[:0], flat)
        patterns = np.unique(fixed.design.nominal.matrix, axis=0)
        patterns = np.column_stack([np.ones(len(patterns)), patterns])
        widening = np.kron(patterns, np.diff(np.eye(len(cuts)), axis=0))
        return cls(widening @ fixed.expansion[np.concatenate([cuts, shifts])], flat)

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

    def along_the_edge(self, likelihood: MarginalLikelihood, state: Climb) -> Point:
        """The highest point at which no thresholds cross."""
        start, root = state.point, state.root
        at = remembered(likelihood.at, start, root)
        by_step = self.gaps @ root[: self.gaps.shape[1]]
        step = constrained(
            lambda x: (start.value - at(x).value, -at(x).gradient @ root),
            lambda x: (self.widths(start.parameters) + by_step @ x, by_step),
            np.zeros(root.shape[1]),
            1e-12,
        )
        return start if step is None else at(step)
