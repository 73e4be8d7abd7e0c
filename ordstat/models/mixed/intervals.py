"""Profile-likelihood intervals for smooth functions of the variance parameters."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import special

from ordstat.arrays import Floats
from ordstat.models.mixed.few_groups import Adjusted
from ordstat.models.mixed.search import constrained, remembered

Quantity: TypeAlias = Callable[[Floats], float]
"""A function of all the likelihood's parameters."""

_STEP, _TOLERANCE = 1e-5, 1e-6  # standard errors
_HALVINGS = 20


def gradient_along(quantity: Quantity, parameters: Floats, root: Floats) -> Floats:
    steps = _STEP * root.T
    rises = [
        quantity(parameters + step) - quantity(parameters - step) for step in steps
    ]
    return np.asarray(np.array(rises) / (2 * _STEP))


def profile_end(
    adjusted: Adjusted, quantity: Quantity, sign: int, alpha: float, known: list[Floats]
) -> float:
    """The highest or lowest value in the region that the adjusted likelihood allows.

    `known` holds earlier ends, as steps along the root. They are starts, and this one
    joins them. The end is NaN if the search fails.
    """
    top, root, z = adjusted.point, adjusted.root, -special.ndtri(alpha / 2)
    at = remembered(adjusted.at, top, root)

    def signed(step: Floats) -> float:
        return sign * quantity(top.parameters + root @ step)

    def slope(step: Floats) -> Floats:
        return sign * gradient_along(quantity, top.parameters + root @ step, root)

    def slack(step: Floats) -> tuple[Floats, Floats]:
        point = at(step)
        return np.array([point.value - top.value + z**2 / 2]), point.gradient @ root

    nudge = adjusted.off_zero(top.parameters) - top.parameters
    inside = np.linalg.lstsq(root, nudge, rcond=None)[0]
    towards = slope(inside)
    outward = z * towards / (np.linalg.norm(towards) or 1)
    # A variance rises again once its deviation has passed through zero.
    wald = max((inside + outward / 2**k for k in range(_HALVINGS)), key=signed)
    start = max([wald, *known], key=signed)
    for _ in range(_HALVINGS):
        if slack(start)[0][0] > -(z**2):
            break
        start = start / 2
    unit = max(np.linalg.norm(slope(start)), np.linalg.norm(towards)) or 1
    end = constrained(
        lambda x: (-signed(x) / unit, -slope(x) / unit), slack, start, _TOLERANCE
    )
    if end is None:
        return np.nan
    known.append(end)
    return sign * signed(end)
