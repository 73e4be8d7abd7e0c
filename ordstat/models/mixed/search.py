"""Climbing a likelihood that has a gradient but no Hessian, and differencing that gradient."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ordstat.arrays import Floats
from ordstat.models.mixed.likelihood import Point
from ordstat.resampling.progress import with_progress

Evaluate: TypeAlias = Callable[[Floats, Point], Point | None]
"""It takes the parameters, and a point near them."""

_HALVINGS, _DOUBLINGS = 14, 10
_CENTRAL_STEP, _FORWARD_STEP = 2e-4, 2e-5  # standard errors
_MANY_EFFECTS = 300


@dataclass(frozen=True)
class Climb:
    """The state of a quasi-Newton search."""

    point: Point
    root: Floats
    """Of the estimated inverse information. The search moves only along its columns."""
    iterations: int = 0

    @property
    def distance(self) -> float:
        """To the maximum, in standard errors."""
        return float(np.linalg.norm(self.point.gradient @ self.root))


def climbed(evaluate: Evaluate, state: Climb, within: float, max_iter: int) -> Climb:
    """Take BFGS steps until the maximum is `within` so many standard errors, or none gains."""
    for _ in with_progress(range(state.iterations, max_iter), None, "Mixed model"):
        point, root = state.point, state.root
        slope = point.gradient @ root
        if state.distance < within or not (found := _along(evaluate, state, slope)):
            break
        better, step = found
        change = slope - better.gradient @ root
        if (curve := step @ change) > 1e-10 * (step @ step):
            # The update of the inverse, in the product form that keeps it definite.
            turn = step / np.sqrt(curve * (step @ step)) - change / curve
            root = root + np.outer(root @ step, turn)
        state = Climb(better, root, state.iterations + 1)
    return state


def _along(
    evaluate: Evaluate, state: Climb, step: Floats
) -> tuple[Point, Floats] | None:
    """A higher point in the direction of `step`, and the step to it."""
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
    for _ in range(_DOUBLINGS):
        if trial.gradient @ root @ step < 0.9 * (slope @ step):
            break
        further = evaluate(point.parameters + 2 * root @ step, trial)
        if not further or further.value < trial.value:
            break
        trial, step = further, 2 * step
    return trial, step


def neighbours(
    evaluate: Evaluate, point: Point, root: Floats
) -> Iterator[tuple[Point, Point, float]]:
    """For each column of `root`, two close points along it, and how far apart they are.

    With many groups the surface is so nearly quadratic that one side of `point` will do.
    """
    is_forward = len(point.modes.effects) >= _MANY_EFFECTS
    gap = _FORWARD_STEP if is_forward else _CENTRAL_STEP
    for direction in with_progress(root.T, root.shape[1], "Standard errors"):
        above, below = evaluate(point.parameters + gap * direction, point), None
        if not (above and is_forward):
            below = evaluate(point.parameters - gap * direction, point)
        if above and below:
            yield below, above, 2 * gap
        else:
            yield below or point, above or point, gap


def information_along(evaluate: Evaluate, point: Point, root: Floats) -> Floats:
    """Minus the Hessian, in coordinates whose axes are the columns of `root`."""
    pairs = neighbours(evaluate, point, root)
    found = np.array([(a.gradient - b.gradient) / gap for a, b, gap in pairs]) @ root
    return np.asarray(np.asarray(found + found.T) / 2)
