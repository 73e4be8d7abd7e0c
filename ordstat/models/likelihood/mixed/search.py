"""Climbing the marginal likelihood: BFGS, the directions that are free, and enough nodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import linalg

from ordstat.errors import LimitError, option
from ordstat.formula.design import Design
from ordstat.formula.groups import terms_text
from ordstat.models.likelihood.mixed.crossed import HeldModes, left_to_find
from ordstat.models.likelihood.mixed.layout import Layout
from ordstat.models.likelihood.mixed.likelihood import MarginalLikelihood, MarginalPoint
from ordstat.models.likelihood.objective import Objective
from ordstat.models.likelihood.search import TOUCHING_BELOW
from ordstat.system.arrays import Floats
from ordstat.system.limits import check_memory
from ordstat.system.progress import with_progress

Evaluate: TypeAlias = Callable[[Floats, MarginalPoint], MarginalPoint | None]
"""A function that evaluates the likelihood at some parameters, given a point near them."""

_HALVINGS, _STEP_DOUBLINGS = 14, 10
_CENTRAL_STEP, _FORWARD_STEP = 2e-4, 2e-5  # standard errors
_MANY_EFFECTS = 300

_MEET_WITHIN = 1e-7  # the gap at which two thresholds are held together
_IMPOSSIBLE = 1e6  # the loss where the likelihood is zero
_OUTWARD_DOUBLINGS, _NO_GAIN_BELOW = 10, 1e-8

MAX_NODES = 100
_MOST_POINTS = 20_000
_FEWEST_POINTS, _FEWEST_IN_TURN, _MOST_BY_DEFAULT = 9, 7, 2_500
_LADDER = (3, 5, 7, 11, 15, 21, 31, 45, 67, MAX_NODES)
_SETTLED_WITHIN = 0.005  # of log-likelihood, and in standard errors


@dataclass(frozen=True)
class Climb:
    """The state of a quasi-Newton search."""

    point: MarginalPoint
    root: Floats
    """A root of the estimated inverse information. The search moves only along its columns."""
    iterations: int = 0

    @property
    def distance(self) -> float:
        """The distance to the maximum, in standard errors."""
        return float(np.linalg.norm(self.point.gradient @ self.root))


def climbed(evaluate: Evaluate, state: Climb, within: float, max_iter: int) -> Climb:
    """Take BFGS steps until the maximum is `within` so many standard errors, or none gains."""
    for _ in with_progress(range(state.iterations, max_iter), None, "Mixed model"):
        point, root = state.point, state.root
        slope = point.gradient @ root
        if state.distance < within:
            break
        if (ascent := _along(evaluate, state, slope)) is None:
            break
        better, step = ascent
        change = slope - better.gradient @ root
        if (curve := step @ change) > 1e-10 * (step @ step):
            # The update of the inverse, in the product form that keeps it definite.
            turn = step / np.sqrt(curve * (step @ step)) - change / curve
            root = root + np.outer(root @ step, turn)
        state = Climb(better, root, state.iterations + 1)
    return state


def _along(
    evaluate: Evaluate, state: Climb, step: Floats
) -> tuple[MarginalPoint, Floats] | None:
    """Return a higher point in the direction of `step`, and the step to it."""
    point, root, slope = state.point, state.root, step
    rounding = 1e-13 * abs(point.value) + 1e-11
    for _ in range(_HALVINGS):
        trial = evaluate(point.parameters + root @ step, point)
        if trial and trial.value >= point.value + 1e-4 * (step @ slope) - rounding:
            break
        step = step / 2 if trial else step / 4
    else:
        return None
    # Near a deviation of zero the surface can curve upwards, and longer steps escape it.
    for _ in range(_STEP_DOUBLINGS):
        if trial.gradient @ root @ step < 0.9 * (slope @ step):
            break
        further = evaluate(point.parameters + 2 * root @ step, trial)
        if not further or further.value < trial.value:
            break
        trial = further
        step = 2 * step
    return trial, step


def neighbours(
    evaluate: Evaluate, point: MarginalPoint, root: Floats
) -> Iterator[tuple[MarginalPoint, MarginalPoint, float]]:
    """Yield two close points along each column of `root`, and how far apart they are.

    With many groups the surface is so nearly quadratic that one side of `point` will do.
    """
    while (left := left_to_find(point.modes)) > 0:
        closer = evaluate(point.parameters, point)
        if closer is None or left_to_find(closer.modes) >= left:
            break
        point = closer
    is_forward = len(point.modes.effects) >= _MANY_EFFECTS
    gap = _FORWARD_STEP if is_forward else _CENTRAL_STEP
    if isinstance(point.modes, HeldModes):  # its gradient has fewer digits
        gap *= 10
    for direction in with_progress(root.T, root.shape[1], "Standard errors"):
        above = evaluate(point.parameters + gap * direction, point)
        below = None
        if not (above and is_forward):
            below = evaluate(point.parameters - gap * direction, point)
        if above and below:
            yield below, above, 2 * gap
        else:
            yield below or point, above or point, gap


def information_along(evaluate: Evaluate, point: MarginalPoint, root: Floats) -> Floats:
    """Return minus the Hessian, in coordinates whose axes are the columns of `root`."""
    pairs = neighbours(evaluate, point, root)
    information = (
        np.array([(a.gradient - b.gradient) / gap for a, b, gap in pairs]) @ root
    )
    return np.asarray((information + information.T) / 2)


@dataclass(frozen=True)
class Feasible:
    """The directions in which the fixed parameters may move.

    Two things restrict them. Under separation some run off for ever, and are held so far
    out that going on gains nothing. Under nominal effects, thresholds may meet but not cross.
    """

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
        self, likelihood: MarginalLikelihood, parameters: Floats, near: MarginalPoint
    ) -> MarginalPoint | None:
        is_crossed = (self.widths(parameters) < -_MEET_WITHIN).any()
        return None if is_crossed else likelihood.at(parameters, near)

    def basis(
        self, parameters: Floats | None = None, *, holds_flat: bool = True
    ) -> Floats:
        """Return a basis of the fixed parameters' moves.

        Thresholds that meet at `parameters` stay together.
        """
        held = self.flat if holds_flat else self.flat[:0]
        if parameters is not None:
            held = np.vstack([held, self.gaps[self.widths(parameters) < _MEET_WITHIN]])
        if not len(held):
            return np.eye(held.shape[1])
        return np.asarray(linalg.null_space(np.linalg.qr(held, mode="r"), rcond=1e-7))

    def further_out(
        self, likelihood: MarginalLikelihood, point: MarginalPoint
    ) -> MarginalPoint | None:
        """Return a higher point along the flat directions, if wide random effects have left one."""
        if not len(self.flat):
            return None
        axes = linalg.orth(self.flat.T, rcond=1e-7)
        best = point
        uphill = np.zeros(len(point.parameters))
        uphill[: len(axes)] = axes @ (point.gradient[: len(axes)] @ axes)
        uphill /= np.linalg.norm(uphill) or 1
        for length in 2.0 ** np.arange(_OUTWARD_DOUBLINGS):
            trial = self._at(likelihood, point.parameters + length * uphill, best)
            if trial is None or trial.value < best.value + _NO_GAIN_BELOW:
                break
            best = trial
        return None if best is point else best

    def along_the_edge(
        self, likelihood: MarginalLikelihood, state: Climb
    ) -> MarginalPoint:
        """Return the highest point at which no thresholds cross."""
        from scipy.optimize import minimize

        start, root = state.point, state.root
        widths = self.widths(start.parameters)
        by_step = self.gaps @ root[: self.gaps.shape[1]]
        latest = [start]

        def loss(step: Floats) -> tuple[float, Floats]:
            point = likelihood.at(start.parameters + root @ step, latest[0])
            if point is None:
                return _IMPOSSIBLE, -latest[0].gradient @ root
            latest[0] = point
            return start.value - point.value, -point.gradient @ root

        apart = {
            "type": "ineq",
            "fun": lambda x: widths + by_step @ x,
            "jac": lambda _: by_step,
        }
        zero = np.zeros(root.shape[1])
        optimum = minimize(
            loss, zero, jac=True, method="SLSQP", constraints=apart, tol=1e-11
        )
        best = self._at(likelihood, start.parameters + root @ optimum.x, latest[0])
        return best or start


def nodes_to_try(asked: int | None, layout: Layout, design: Design) -> list[int]:
    """List the numbers of nodes an effect that the search goes through, from the fewest."""
    size = len(layout.integrated.index)
    terms = terms_text(design.random)
    fewest = _FEWEST_POINTS if layout.has_small_integrals else _FEWEST_IN_TURN
    usual = [n for n in _LADDER if fewest <= n**size <= _MOST_BY_DEFAULT]
    if asked is None:
        return usual if len(usual) > 1 else [1]
    if asked**size > _MOST_POINTS:
        raise LimitError(
            option("quadrature", asked)
            + f" would need {asked**size:,} points for {terms}; the limit is "
            f"{_MOST_POINTS:,}. Use "
            + option("quadrature", int(_MOST_POINTS ** (1 / size)))
            + " or fewer."
        )
    return [*(n for n in usual[:1] if n < asked), asked]


def check_points(nodes: int, layout: Layout, n_predictors: int) -> None:
    """Refuse too many nodes for the memory. The rows of one outer group are integrated at once."""
    if nodes > 1:
        index = layout.integrated.index
        rows, points = np.bincount(index[-1]).max(), nodes ** len(index)
        check_memory(
            rows,
            n_predictors * points,
            "The largest group's nodes",
            "Use " + option("quadrature", 1) + ".",
        )


def disagreement(rough: Climb, finer: MarginalPoint) -> tuple[float, bool]:
    """Return how far more nodes move the estimates, in standard errors, and if all is settled."""
    move = float(np.linalg.norm((finer.gradient - rough.point.gradient) @ rough.root))
    return move, max(move, abs(finer.value - rough.point.value)) < _SETTLED_WITHIN
