"""Tests of a mixed model's fixed part that allow for the error in its variances.

They are t and F tests with Satterthwaite's degrees of freedom. In a balanced linear
model they would be the exact ones.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from ordstat.inference.variance.reference import (
    Contrasts,
    ErrorsAndDf,
    Hypothesis,
    JointTest,
    MethodNotes,
    Reference,
)
from ordstat.models.numerics.banded_rows import dense
from ordstat.models.numerics.covariance import Covariance, spread_of
from ordstat.system.arrays import Floats


@dataclass(frozen=True)
class Satterthwaite(Reference):
    """The t and F tests of a mixed model, with Satterthwaite's degrees of freedom.

    Its matrices act on spreads, in whose terms the estimates' covariance is the
    identity.
    """

    inflation: Floats
    """The covariance that tests use, which allows for the variances' downward bias."""
    changes: Floats
    """Its change along each independent error of the variances."""
    most_df: float

    @property
    def notes(self) -> MethodNotes:
        return MethodNotes(
            single="Tests and intervals allow for the number of groups: they use errors from "
            "bias-adjusted variances, and t with Satterthwaite's df.",
            joint="The p-values of fixed terms allow for the number of groups, by an F "
            "distribution with Satterthwaite's df.",
            if_pooled=", and errors that allow for the number of groups",
        )

    def single(self, contrasts: Contrasts) -> ErrorsAndDf:
        return self._errors_and_df(contrasts.covariance.along(dense(contrasts.rows())))

    def _joint_of_finite(self, null: Hypothesis) -> JointTest:
        if null.wald_statistic() is None:
            return JointTest.singular(null.df)
        whitening, denominator = self._whitening(null.spreads)
        wald = float(((whitening @ null.estimates) ** 2).sum())
        p_value = float(special.fdtrc(null.df, denominator, wald / null.df))
        return JointTest(wald, null.df, "Wald", small_sample_p=p_value)

    def ratio_p_value(
        self, covariance: Covariance, rows: Floats, statistic: float, df: float
    ) -> float:
        """Refer the likelihood ratio to the F that a linear model would turn it into.

        With n units the ratio is ``n log(1 + df F / denominator)``. Maximum likelihood shrinks
        a variance by denominator / n, so n follows from the inflation.
        """
        if not len(rows):
            return super().ratio_p_value(covariance, rows, statistic, df)
        spreads = spread_of(rows, covariance)
        if np.isnan(spreads).any():
            # An infinite estimate has no df, so it takes the fewest that any other has.
            spreads = spread_of(np.eye(len(covariance.variances())), covariance)
            spreads = spreads[[np.nanargmin(self._errors_and_df(spreads)[1])]]
        whitening, denominator = self._whitening(spreads)
        n_units = denominator * len(spreads) / ((whitening @ spreads) ** 2).sum()
        with np.errstate(over="ignore"):
            f_value = np.expm1(statistic / n_units) * denominator / df
        return float(special.fdtrc(df, denominator, f_value))

    def profile_reach(self, covariance: Covariance, alpha: float) -> Floats:
        spreads = covariance.along(np.eye(len(covariance.variances())))
        errors, df = self._errors_and_df(spreads)
        with np.errstate(all="ignore"):
            n_units = df * errors**2 / (spreads**2).sum(axis=1)
        reach = np.sqrt(n_units * np.log1p(special.stdtrit(df, alpha / 2) ** 2 / df))
        return np.asarray(np.where(np.isnan(reach), -special.ndtri(alpha / 2), reach))

    def with_further_errors(self, count: int) -> Reference:
        return replace(
            self,
            inflation=linalg.block_diag(np.eye(count), self.inflation),
            changes=np.pad(self.changes, ((0, 0), (count, 0), (count, 0))),
        )

    def _errors_and_df(self, spreads: Floats) -> tuple[Floats, Floats]:
        variances = ((spreads @ self.inflation) * spreads).sum(axis=1)
        doubts = sum(
            ((spreads @ each) * spreads).sum(axis=1) ** 2 for each in self.changes
        )
        with np.errstate(all="ignore"):
            df = np.where(variances == 0, np.inf, 2 * variances**2 / doubts)
        return np.sqrt(variances), df.clip(1, self.most_df)

    def _whitening(self, spreads: Floats) -> tuple[Floats, float]:
        """Return the map to independent contrasts with unit error, and their joint df."""
        lengths = np.linalg.norm(spreads, axis=1)
        left, sizes, basis = np.linalg.svd(
            spreads / lengths[:, None], full_matrices=False
        )
        inverse = np.linalg.inv(np.linalg.cholesky(basis @ self.inflation @ basis.T))
        basis = inverse @ basis
        doubt = max(float(((basis @ self.changes @ basis.T) ** 2).sum()), 1e-300)
        df = float(np.clip(2 * len(spreads) / doubt, 1, self.most_df))
        return inverse @ (left / sizes).T / lengths, df
