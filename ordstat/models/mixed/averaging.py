"""Averaging over a normal shift of the latent scale, by the trapezoid rule.

For smooth curves that rule is as exact as Gauss-Hermite's, and needs far fewer points
when the shift is wide.
"""

from collections.abc import Callable

import numpy as np

from ordstat.arrays import Floats, Ints

_WIDEST_STEP, _REACH = 0.7, 7.0  # standard deviations of the shift
_MOST_HALVINGS = 8


def averaged(
    smooth_over: float, deviations: Floats, at: Callable[[Ints, Floats], Floats]
) -> Floats:
    """The mean of ``at(rows, shifts)``, whose first axis is the rows, over each row's shift.

    The shifts have mean zero, and these deviations in units of the latent spread.
    `smooth_over` is as `Family` gives it.
    """
    coarseness = (deviations * _WIDEST_STEP / smooth_over).clip(min=1)
    halvings = np.ceil(np.log2(coarseness)).clip(max=_MOST_HALVINGS)
    found = np.zeros((len(deviations), *at(np.arange(0), np.zeros(0)).shape[1:]))
    for count in np.unique(halvings):
        rows, step = np.flatnonzero(halvings == count), _WIDEST_STEP / 2**count
        points = step * np.arange(-round(_REACH / step), round(_REACH / step) + 1)
        weights = np.exp(-(points**2) / 2)
        pairs = zip(points, weights / weights.sum(), strict=True)
        found[rows] = sum(w * at(rows, point * deviations[rows]) for point, w in pairs)
    return found
