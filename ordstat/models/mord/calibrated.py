"""What the mord models share: standardising, and turning a score into a posterior.

mord's own probabilities are far from calibrated, or absent. So mord supplies the
direction ``w``, and a proportional-odds model on the one predictor ``x'w`` supplies
its scale and the cut points.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ordstat.arrays import Floats
from ordstat.data.weights import weighted_mean, weighted_sd
from ordstat.errors import InfluenceWarning, OrdstatWarning, SeparationWarning
from ordstat.frame.rows import Rows
from ordstat.models.base import Model
from ordstat.models.cells import Standardiser
from ordstat.models.likelihood.blocks import Blocks
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.families import CumulativeFamily
from ordstat.models.likelihood.fits import LinearFit
from ordstat.models.likelihood.solve import solve
from ordstat.models.mord.uncertainty import floored, sandwich_covariance
from ordstat.models.numerics.aliasing import usable_columns
from ordstat.models.numerics.covariance import Covariance, RootCovariance
from ordstat.models.parametric import Bootstrap
from ordstat.models.regressions import Cumulative
from ordstat.options import check_number


@dataclass(frozen=True)
class MordModel(Model):
    alpha: float = 1.0

    has_thresholds = True
    relative_cost = 30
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

    @property
    def nesting_key(self) -> object:
        return type(self)

    @property
    def needs_every_rank(self) -> bool:
        return False

    @abstractmethod
    def estimate(self, z: Floats, rows: Rows) -> Any:
        """Fit mord's estimator to standardised predictors."""

    def check(self, estimator: Any, z: Floats, rows: Rows) -> OrdstatWarning | None:
        """Return a warning if mord missed its optimum, which it never reports itself."""
        return None

    def direction(self, estimator: Any) -> Floats:
        return np.array(estimator.coef_, dtype=float)

    def influence(self, estimator: Any, z: Floats, rows: Rows) -> Floats | None:
        """Return each row's effect on the direction, or None if the loss is not smooth."""
        return None

    def fit(self, rows: Rows) -> "MordFit":
        return MordFit(self, rows)


class MordFit(LinearFit):
    """A fitted mord model. A file keeps only its coefficients, so `restored` refits."""

    def __init__(self, model: MordModel, rows: Rows) -> None:
        self.model = model
        design, weights = rows.design, rows.weights
        columns = usable_columns(design.copied_columns(), design.names)
        self.kept, x = columns.kept, design.matrix[:, columns.kept]
        mean, sd = weighted_mean(x, weights), weighted_sd(x, weights)
        self.standardiser = Standardiser(self.kept, mean, sd)
        z = self.standardiser(design.matrix)
        problems: list[OrdstatWarning | None] = [*columns.problems]
        self.direction: Floats = np.zeros(z.shape[1])
        if self.kept.any():
            self.estimator = model.estimate(z, rows)
            problems.append(model.check(self.estimator, z, rows))
            self.direction = model.direction(self.estimator)

        score = z @ self.direction
        on_score = rows.with_predictors(score[:, None], ("mord's score",))
        if not score.any():
            on_score = rows.without_columns()
        self.calibration = solve(on_score, Cumulative())
        self.factor = float(self.calibration.coefficients.slopes.sum())
        self.problems = tuple(filter(None, (*problems, *self.calibration.problems)))
        cuts = self.calibration.coefficients.cuts
        values = self._to_user_units() @ np.append(self.factor * self.direction, cuts)
        blocks = Blocks.parallel(self.kept, len(cuts))
        self.coefficients = Coefficients(CumulativeFamily(), blocks, values)
        if not self.calibration.is_regular:
            self.undefined = np.ones(len(values), dtype=bool)

    @property
    def likelihood_model(self) -> Cumulative:
        return Cumulative()

    def _to_user_units(self) -> Floats:
        mean, sd = self.standardiser.mean, self.standardiser.sd
        n_cuts = len(self.calibration.coefficients.cuts)
        linear_map = np.diag(np.concatenate([1 / sd, np.ones(n_cuts)]))
        linear_map[len(sd) :, : len(sd)] = mean / sd
        return linear_map

    def restored(self, rows: Rows) -> Self:
        return self if hasattr(self, "calibration") else type(self)(self.model, rows)

    def diagnose(self, rows: Rows) -> list[OrdstatWarning]:
        """Also check a plain fit, since mord's penalty hides separation and wild rows."""
        own = [p for p in self.problems if not isinstance(p, SeparationWarning)]
        plain = Cumulative().fit(rows).diagnose(rows)
        wild = [
            InfluenceWarning(f"{each} These are the coefficients of a logit fit.")
            for each in plain
            if isinstance(each, InfluenceWarning)
        ]
        return own + [p for p in plain if isinstance(p, SeparationWarning)] + wild

    def covariance(self, rows: Rows, bootstrap: Bootstrap) -> tuple[Covariance, str]:
        scale = (
            f"Slopes are mord's, in the data's units, times {self.factor:.3g}: a "
            "proportional-odds fit on mord's score sets that factor and the thresholds."
        )
        plain = solve(rows, Cumulative()).covariance.matrix()
        z = self.standardiser(rows.design.matrix)
        influence: Floats | None = z  # without predictors, it has no columns
        if self.kept.any():
            influence = self.model.influence(self.estimator, z, rows)
        if not self.calibration.is_regular:
            return RootCovariance.of(np.nan * plain), scale
        if not self.direction.any():
            if influence is None:  # a flat LAD, whose zeros are no estimates
                plain = np.nan * plain
                plain[z.shape[1] :, z.shape[1] :] = self.calibration.covariance.matrix()
            note = "mord's score is flat, so every slope is zero."
            return RootCovariance.of(plain), note
        if influence is None:
            resampled, method = bootstrap()
            covariance = resampled.matrix()
            method += " With few ranks the slopes jump between a few values, so tests are rough."
        else:
            cuts, linear_map = self.calibration.coefficients.cuts, self._to_user_units()
            covariance = sandwich_covariance(
                z, rows, self.direction, self.factor, cuts, influence
            )
            covariance = linear_map @ covariance @ linear_map.T
            method = "Sandwich standard errors, which allow for both steps."
        note = f"{scale} {method} They are kept no smaller than those of maximum likelihood."
        return RootCovariance.of(floored(covariance, plain)), note
