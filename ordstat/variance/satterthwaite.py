"""Tests of a mixed model's fixed part that allow for the error in its variances.

They are t and F tests with Satterthwaite's degrees of freedom. In a balanced linear
model they would be the exact ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ordstat.arrays import Floats


@dataclass(frozen=True)
class Satterthwaite:
    """Contrasts come as `Covariance.along` gives them, so that their own errors are lengths."""

    inflation: Floats
    """The covariance that tests use, which allows for the variances' downward bias."""
    changes: Floats
    """Its change along each independent error of the variances."""
    most_df: float

    def single(self, spreads: Floats) -> tuple[Floats, Floats]:
        """The errors and the df of t tests."""
        variances = ((spreads @ self.inflation) * spreads).sum(axis=1)
        doubts = sum(
            ((spreads @ each) * spreads).sum(axis=1) ** 2 for each in self.changes
        )
        with np.errstate(all="ignore"):
            df = np.where(variances == 0, np.inf, 2 * variances**2 / doubts)
        return np.sqrt(variances), df.clip(1, self.most_df)

    def joint(self, estimates: Floats, spreads: Floats) -> tuple[float, float]:
        """Wald's statistic, and the p-value of its F test."""
        whitening, df = self._whitening(spreads)
        wald, size = float(((whitening @ estimates) ** 2).sum()), len(estimates)
        return wald, float(special.fdtrc(size, df, wald / size))

    def ratio_p_value(self, statistic: float, size: float, spreads: Floats) -> float:
        """Of a likelihood ratio on `size` df, which a linear model would turn into an F.

        With n units it is ``n log(1 + size F / df)``. Maximum likelihood shrinks a variance
        by df / n, so n follows from the inflation.
        """
        whitening, df = self._whitening(spreads)
        n_units = df * len(spreads) / ((whitening @ spreads) ** 2).sum()
        with np.errstate(over="ignore"):
            return float(
                special.fdtrc(size, df, np.expm1(statistic / n_units) * df / size)
            )

    def profile_reach(self, spreads: Floats, alpha: float) -> Floats:
        """For each contrast, the root of the likelihood ratio whose p-value is `alpha`."""
        errors, df = self.single(spreads)
        with np.errstate(all="ignore"):
            n_units = df * errors**2 / (spreads**2).sum(axis=1)
        reach = np.sqrt(n_units * np.log1p(special.stdtrit(df, alpha / 2) ** 2 / df))
        return np.asarray(np.where(np.isnan(reach), -special.ndtri(alpha / 2), reach))

    def _whitening(self, spreads: Floats) -> tuple[Floats, float]:
        """The map that makes the contrasts independent with unit error, and their joint df."""
        lengths = np.linalg.norm(spreads, axis=1)
        left, sizes, basis = np.linalg.svd(
            spreads / lengths[:, None], full_matrices=False
        )
        inverse = np.linalg.inv(np.linalg.cholesky(basis @ self.inflation @ basis.T))
        basis = inverse @ basis
        doubt = max(float(((basis @ self.changes @ basis.T) ** 2).sum()), 1e-300)
        df = float(np.clip(2 * len(spreads) / doubt, 1, self.most_df))
        return inverse @ (left / sizes).T / lengths, df
