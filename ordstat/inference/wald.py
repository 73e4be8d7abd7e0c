"""Wald tests and intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ordstat.arrays import Floats


@dataclass(frozen=True)
class Wald:
    estimate: Floats
    std_error: Floats
    statistic: Floats
    p_value: Floats
    conf_low: Floats
    conf_high: Floats


def wald(estimate: Floats, std_error: Floats, alpha: float) -> Wald:
    with np.errstate(all="ignore"):
        z = estimate / std_error
    reach = -special.ndtri(alpha / 2) * std_error
    p = 2 * special.ndtr(-abs(z))
    return Wald(estimate, std_error, z, p, estimate - reach, estimate + reach)
