"""The five models, each calling mord itself."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.data.weights import expanded_rows
from ordstat.errors import ConvergenceWarning, OrdstatWarning
from ordstat.frame.rows import Rows
from ordstat.memory import check_memory
from ordstat.models.mord.calibrated import MordModel
from ordstat.models.mord.uncertainty import threshold_steps
from ordstat.options import check_count, check_number, checked_init

_CONVERGED_WITHIN = 1e-3  # of the largest standardised slope, or of 1
_FLAT_BELOW = 0.01  # ranks for each standard deviation of a predictor


@dataclass(frozen=True)
class _Iterative(MordModel):
    _: KW_ONLY
    max_iter: int = 100_000

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("max_iter", self.max_iter, least=1)

    def _stopped_short(self) -> ConvergenceWarning:
        return ConvergenceWarning(
            "mord did not converge, so the estimates are not its optimum. Pass "
            f"model=ordstat.models.{type(self).__name__}(...) with a larger max_iter "
            "or a larger alpha."
        )


@dataclass(frozen=True)
class _Threshold(_Iterative):
    @staticmethod
    @abstractmethod
    def cost(distance: Floats) -> Floats:
        """Return the weight of a threshold that lies 0.5, 1.5, ... ranks from a row."""

    def estimate(self, z: Floats, rows: Rows) -> Any:
        import mord
        from scipy import optimize

        remedy = "Bin the response with equal_frequency(), or use a cumulative link."
        check_memory(len(z), 2 * rows.n_ranks, "mord's table of losses", remedy)
        kind = getattr(mord, self.mord_class)
        estimator = kind(alpha=self.alpha, max_iter=self.max_iter)
        # mord's own fit() passes SciPy an option that is deprecated, and so always warns.
        n_slopes, ranks = z.shape[1], np.arange(rows.n_ranks)
        sums = np.tri(len(ranks) - 1)  # from increments to thresholds
        costs = self._costs(ranks)
        found = optimize.minimize(
            mord.threshold_based.obj_margin,
            np.append(np.zeros(n_slopes), ranks[:-1]),
            (z, rows.ranks, self.alpha, len(ranks), costs, sums, rows.weights),
            "L-BFGS-B",
            mord.threshold_based.grad_margin,
            bounds=[(None, None)] * (n_slopes + 1) + [(0, None)] * (len(ranks) - 2),
            tol=1e-12,
            options={"maxiter": self.max_iter},
        )
        estimator.classes_, estimator.n_class_ = ranks, len(ranks)
        estimator.coef_ = found.x[:n_slopes]
        estimator.theta_ = sums @ found.x[n_slopes:]
        return estimator

    def _costs(self, ranks: Ints) -> Floats:
        return self.cost(abs(np.arange(ranks.max()) + 0.5 - ranks[:, None]))

    def check(self, estimator: Any, z: Floats, rows: Rows) -> OrdstatWarning | None:
        step, _ = threshold_steps(estimator, z, rows, self._costs(rows.ranks))
        tolerance = _CONVERGED_WITHIN * max(abs(estimator.coef_).max(), 1)
        return None if abs(step).max() < tolerance else self._stopped_short()

    def influence(self, estimator: Any, z: Floats, rows: Rows) -> Floats:
        return threshold_steps(estimator, z, rows, self._costs(rows.ranks))[1]


@checked_init
@dataclass(frozen=True)
class AllThreshold(_Threshold):
    """mord's ``LogisticAT``, which has a logistic loss at every threshold.

    Parameters
    ----------
    alpha : float
        mord's ridge penalty, here on standardised predictors.
    max_iter : int
        The most steps that mord's optimiser may take.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> model = ordstat.models.AllThreshold(alpha=0.5)
    >>> fit = ordstat.fit("PID ~ selfLR + age", anes, model)
    >>> fit.params[["selfLR", "age"]].round(2).to_dict()
    {'selfLR': 0.98, 'age': -0.01}
    """

    name = "All-threshold model"
    mord_class = "LogisticAT"

    @staticmethod
    def cost(distance: Floats) -> Floats:
        return np.ones_like(distance)


@checked_init
@dataclass(frozen=True)
class ImmediateThreshold(_Threshold):
    """mord's ``LogisticIT``, which has a loss only at the thresholds beside a row's rank.

    Parameters
    ----------
    alpha : float
        mord's ridge penalty, here on standardised predictors.
    max_iter : int
        The most steps that mord's optimiser may take.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> model = ordstat.models.ImmediateThreshold(alpha=0.5)
    >>> fit = ordstat.fit("PID ~ selfLR + age", anes, model)
    >>> fit.params[["selfLR", "age"]].round(2).to_dict()
    {'selfLR': 0.97, 'age': -0.01}
    """

    name = "Immediate-threshold model"
    mord_class = "LogisticIT"

    @staticmethod
    def cost(distance: Floats) -> Floats:
        return (distance < 1).astype(float)


@checked_init
@dataclass(frozen=True)
class SquaredThreshold(_Threshold):
    """mord's ``LogisticSE``, in which thresholds far from a row's rank count for more.

    Parameters
    ----------
    alpha : float
        mord's ridge penalty, here on standardised predictors.
    max_iter : int
        The most steps that mord's optimiser may take.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> model = ordstat.models.SquaredThreshold(alpha=0.5)
    >>> fit = ordstat.fit("PID ~ selfLR + age", anes, model)
    >>> fit.params[["selfLR", "age"]].round(2).to_dict()
    {'selfLR': 0.98, 'age': -0.01}
    """

    name = "Squared-threshold model"
    mord_class = "LogisticSE"

    @staticmethod
    def cost(distance: Floats) -> Floats:
        return 2 * distance


def _rank_positions(rows: Rows) -> Ints:
    return rows.positions[rows.ranks]


@checked_init
@dataclass(frozen=True)
class OrdinalRidge(MordModel):
    """mord's ``OrdinalRidge``: ridge regression on the positions of the ranks.

    Parameters
    ----------
    alpha : float
        The ridge penalty, on standardised predictors.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> model = ordstat.models.OrdinalRidge(alpha=0.5)
    >>> fit = ordstat.fit("PID ~ selfLR + age", anes, model)
    >>> fit.params[["selfLR", "age"]].round(2).to_dict()
    {'selfLR': 0.98, 'age': -0.01}
    """

    name = "Ordinal ridge model"
    mord_class = "OrdinalRidge"

    def estimate(self, z: Floats, rows: Rows) -> Any:
        import mord

        estimator = mord.OrdinalRidge(alpha=self.alpha)
        positions = _rank_positions(rows).astype(float)
        return estimator.fit(z, positions, sample_weight=rows.weights)

    def influence(self, estimator: Any, z: Floats, rows: Rows) -> Floats:
        residuals = _rank_positions(rows) - estimator.intercept_ - z @ estimator.coef_
        gram = (z.T * rows.weights) @ z + self.alpha * np.eye(z.shape[1])
        inverse = np.linalg.pinv(gram, hermitian=True)
        return np.asarray((z * residuals[:, None]) @ inverse)


@checked_init
@dataclass(frozen=True)
class LAD(_Iterative):
    """mord's ``LAD``: least absolute deviation from the positions of the ranks.

    Parameters
    ----------
    alpha : float
        The ridge penalty, on standardised predictors; mord's ``C`` is its inverse.
    max_iter : int
        The most passes that mord's optimiser may make.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> model = ordstat.models.LAD()
    >>> fit = ordstat.fit("PID ~ selfLR + age", anes, model)
    >>> fit.params[["selfLR"]].round(1).to_dict()
    {'selfLR': 1.0}
    """

    name = "Least-absolute-deviation model"
    mord_class = "LAD"

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, above=0)
        super().__post_init__()

    def estimate(self, z: Floats, rows: Rows) -> Any:
        import mord

        remedy = 'Use model="ordinal_ridge" or "all_threshold".'
        cases = expanded_rows(rows.weights, "mord's LAD", remedy)
        # The solver stops at a point that depends on the order of the rows.
        cases = cases[np.lexsort([*z[cases].T, rows.ranks[cases]])]
        options = {"max_iter": self.max_iter, "random_state": rows.seed % 2**32}
        estimator = mord.LAD(C=1 / self.alpha, **options)
        return estimator.fit(z[cases], _rank_positions(rows)[cases])

    def direction(self, estimator: Any) -> Floats:
        # A flat fit comes back as rounding noise, which calibration would magnify.
        direction = super().direction(estimator)
        return direction if abs(direction).max() >= _FLAT_BELOW else 0 * direction

    def check(self, estimator: Any, z: Floats, rows: Rows) -> OrdstatWarning | None:
        if estimator.n_iter_ >= self.max_iter:
            return self._stopped_short()
        if self.direction(estimator).any():
            return None
        return OrdstatWarning(
            "mord's LAD found the same median rank everywhere, so every slope is zero "
            "and has no standard error. This is common with few ranks or weak effects. "
            'Use model="all_threshold" or "logit".'
        )
