"""What the mord models share: standardising, and turning a score into a posterior.

mord's own probabilities are far from calibrated, or absent. So mord supplies the
direction ``w``, and a proportional-odds model on the one predictor ``x'w`` supplies
its scale and the cut points.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ordstat.arrays import Bools, Floats
from ordstat.data.weights import weighted_mean, weighted_sd
from ordstat.errors import InfluenceWarning, OrdstatWarning, SeparationWarning
from ordstat.formula.design import Design
from ordstat.models.aliasing import usable_columns
from ordstat.models.base import (
    Errors,
    Model,
    Training,
)
from ordstat.models.bootstrap import bootstrap_errors
from ordstat.models.coefficients import Coefficients
from ordstat.models.covariance import RootCovariance
from ordstat.models.cumulative.model import Cumulative
from ordstat.models.cumulative.solution import solve
from ordstat.models.linear import LinearPredictor
from ordstat.models.mord.uncertainty import (
    floored,
    sandwich_covariance,
)
from ordstat.options import check_number


@dataclass(frozen=True)
class MordModel(Model):
    alpha: float = 1.0

    name: ClassVar[str]
    mord_class: ClassVar[str]

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, least=0)

    @property
    def title(self) -> str:
        return f"{self.name} (mord {self.mord_class}, alpha = {self.alpha:g})"

    @property
    def has_biased_slopes(self) -> bool:
        # Up to mord's default, the floor under the standard errors covers the bias.
        return self.alpha > 1

    @abstractmethod
    def estimate(self, z: Floats, training: Training) -> Any:
        """mord's estimator, fitted to standardised predictors."""

    def check(
        self, estimator: Any, z: Floats, training: Training
    ) -> OrdstatWarning | None:
        """A warning if mord, which never says so itself, missed its optimum."""
        return None

    def direction(self, estimator: Any) -> Floats:
        return np.array(estimator.coef_, dtype=float)

    def influence(self, estimator: Any, z: Floats, training: Training) -> Floats | None:
        """Each row's effect on the direction; None if the loss is not smooth."""
        return None

    def fit(self, training: Training) -> "MordFit":
        return MordFit(self, training)


class MordFit(LinearPredictor):
    def __init__(self, model: MordModel, training: Training) -> None:
        self.model = model
        design, weights = training.design, training.weights
        columns = usable_columns(design.matrix.T.copy(), design.names)
        self.kept = columns.kept
        self.mean = weighted_mean(design.matrix[:, self.kept], weights)
        self.sd = weighted_sd(design.matrix[:, self.kept], weights)
        z = self._standardised(design)
        problems: list[OrdstatWarning | None] = [*columns.problems]
        self.direction: Floats = np.zeros(z.shape[1])
        if self.kept.any():
            self.estimator = model.estimate(z, training)
            problems.append(model.check(self.estimator, z, training))
            self.direction = model.direction(self.estimator)

        score = z @ self.direction
        width = int(score.any())
        on_score = training.with_predictors(
            score[:, None][:, :width], ("mord's score",) * width
        )
        self.calibration = solve(on_score, "logit")
        self.factor = float(self.calibration.coefficients.slopes.sum())
        self.problems = tuple(filter(None, (*problems, *self.calibration.problems)))
        values = self._to_user_units() @ self._standardised_values()
        slopes = np.zeros(len(self.kept))
        slopes[self.kept], cuts = np.split(values, [z.shape[1]])
        super().__init__(Coefficients(slopes, cuts, self.kept, "logit"))

    def _standardised(self, design: Design) -> Floats:
        z: Floats = (design.matrix[:, self.kept] - self.mean) / self.sd
        return z

    def _standardised_values(self) -> Floats:
        cuts = self.calibration.coefficients.cuts
        return np.concatenate([self.factor * self.direction, cuts])

    def _to_user_units(self) -> Floats:
        n_slopes, n_cuts = len(self.sd), len(self.calibration.coefficients.cuts)
        linear_map = np.diag(np.concatenate([1 / self.sd, np.ones(n_cuts)]))
        linear_map[n_slopes:, :n_slopes] = self.mean / self.sd
        return linear_map

    @property
    def undefined(self) -> Bools | None:
        is_regular = self.calibration.is_regular
        return (
            None if is_regular else np.ones(len(self.coefficients.values), dtype=bool)
        )

    def diagnose(self, training: Training) -> list[OrdstatWarning]:
        """mord's penalty hides separation and wild rows; the plain likelihood does not."""
        own = [p for p in self.problems if not isinstance(p, SeparationWarning)]
        plain = Cumulative().fit(training).diagnose(training)
        return own + [
            p for p in plain if isinstance(p, SeparationWarning | InfluenceWarning)
        ]

    def errors(self, training: Training) -> Errors:
        scale = (
            f"Slopes are mord's, in the data's units, times {self.factor:.3g}: a "
            "proportional-odds fit on mord's score sets that factor and the thresholds."
        )
        plain = solve(training, "logit").covariance.matrix()
        z = self._standardised(training.design)
        influence = (
            self.model.influence(self.estimator, z, training) if self.kept.any() else z
        )
        if not self.calibration.is_regular:
            return Errors(RootCovariance.of(np.nan * plain), scale)
        if not self.direction.any():
            if influence is None:  # a flat LAD, whose zeros are no estimates
                plain = np.nan * plain
                plain[z.shape[1] :, z.shape[1] :] = self.calibration.covariance.matrix()
            return Errors(
                RootCovariance.of(plain),
                "mord's score is flat, so every slope is zero.",
            )
        if influence is None:
            resampled = bootstrap_errors(self.model, self, training)
            covariance, method = resampled.covariance.matrix(), resampled.method
            method += " With few ranks the slopes jump between a few values, so tests are rough."
        else:
            cuts, linear_map = self.calibration.coefficients.cuts, self._to_user_units()
            covariance = sandwich_covariance(
                z, training, self.direction, self.factor, cuts, influence
            )
            covariance = linear_map @ covariance @ linear_map.T
            method = "Sandwich standard errors, which allow for both steps."
        floor = "They are kept no smaller than those of maximum likelihood."
        return Errors(
            RootCovariance.of(floored(covariance, plain)),
            f"{scale} {method} {floor}",
        )
