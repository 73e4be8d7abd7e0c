"""A test of several restrictions at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from ordstat.arrays import Floats

_SINGULAR_BELOW = 1e-11


@dataclass(frozen=True)
class JointTest:
    statistic: float
    df: float
    test: str
    """Such as "LR" or "Wald"."""
    caveat: str = ""
    """Why the statistic is missing or rough."""
    small_sample_p: float | None = None
    """If the statistic is not referred to the chi-square distribution."""
    f_value: float = np.nan
    df_denominator: float = np.nan
    """Both only where the p-value is that of an F test that papers report."""

    @classmethod
    def by_f(
        cls, wald: float, df: int, f_value: float, denominator: float
    ) -> "JointTest":
        p_value = float(special.fdtrc(df, min(denominator, 1e12), f_value))
        return cls(wald, df, "Wald", "", p_value, f_value, denominator)

    @classmethod
    def withheld(cls, df: int, reason: str) -> "JointTest":
        return cls(np.nan, df, "Wald", f"the test is withheld because {reason}")

    @classmethod
    def singular(cls, df: int) -> "JointTest":
        reason = "its covariance is singular, as with too few clusters or rows"
        return cls(np.nan, df, "Wald", reason)

    @property
    def p_value(self) -> float:
        if self.small_sample_p is not None:
            return self.small_sample_p
        return float(special.chdtrc(self.df, self.statistic)) if self.df else np.nan


class Hypothesis(NamedTuple):
    """That ``rows @ parameters``, which are the estimates, are all zero."""

    estimates: Floats
    rows: Floats
    spreads: Floats
    """A root of the estimates' covariance, with NaN for any that is not finite."""

    @property
    def df(self) -> int:
        return len(self.estimates)

    def wald_statistic(self) -> float | None:
        """Return None if the estimates' covariance is singular."""
        if (whitening := whitening_of(self.spreads)) is None:
            return None
        return float(((whitening @ self.estimates) ** 2).sum())


def whitening_of(spreads: Floats) -> Floats | None:
    """Return the map that makes contrasts independent with unit error, if there is one."""
    lengths = np.linalg.norm(spreads, axis=1).clip(min=1e-300)
    left, sizes, _ = np.linalg.svd(spreads / lengths[:, None], full_matrices=False)
    if (sizes > _SINGULAR_BELOW).sum() < len(spreads):
        return None
    return np.asarray((left / sizes).T / lengths)
