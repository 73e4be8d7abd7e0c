"""The regression side of a `Fit`: parameters, errors and likelihood."""

import copy
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from ordstat.arrays import Floats
from ordstat.errors import (
    OrdstatWarning,
    UnsupportedError,
    listed,
    warn,
)
from ordstat.inference.concordance import concordance, ordering_score
from ordstat.inference.likelihood import fit_statistics
from ordstat.inference.profile import profile_intervals
from ordstat.inference.robust import Robust
from ordstat.models.base import LINEAR_MODELS, WITHHELD
from ordstat.options import check_choice, check_count, checked
from ordstat.results.estimates import TIDY_COLUMNS, Estimates
from ordstat.results.fit.state import FitState

IntervalMethod: TypeAlias = Literal["wald", "profile"]


class Regression(FitState):
    @cached_property
    def _estimates(self) -> Estimates:
        """Made on first use, since some models bootstrap their errors."""
        return Estimates(self._coefficients, self._trained, self._fitted.errors)

    def _by_parameter(self, values: Floats) -> "pd.Series[float]":
        return pd.Series(
            values,
            pd.Index([each.name for each in self._trained.parameters]),
            copy=True,
        )

    @property
    def params(self) -> "pd.Series[float]":
        """Slopes, cut points named ``low|high``, then any nominal and scale effects."""
        return self._by_parameter(self._coefficients.values)

    @property
    def thresholds(self) -> "pd.Series[float]":
        """The cut points on the latent scale."""
        if (cuts := self._trained.predictor.cuts) is None:
            raise self.model.lacks("thresholds", f'"gp", {LINEAR_MODELS}')
        return pd.Series(cuts, pd.Index(self._trained.cut_names), copy=True)

    @property
    def bse(self) -> "pd.Series[float]":
        """Standard errors of `params`."""
        return self._by_parameter(self._estimates.wald().std_error)

    @property
    def pvalues(self) -> "pd.Series[float]":
        """Two-sided Wald p-values of `params`."""
        self._warn_if_withheld()
        return self._by_parameter(self._estimates.wald().p_value)

    def _warn_if_withheld(self) -> None:
        """For results that have no notes in which to say so."""
        if self.model.has_biased_slopes:
            warn(OrdstatWarning(f"{WITHHELD} To get them, fit without the penalty."))

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of `params`."""
        names = self.params.index
        return pd.DataFrame(self._estimates.errors.covariance.matrix(), names, names)

    @checked
    def conf_int(
        self, alpha: float = 0.05, method: IntervalMethod = "wald"
    ) -> pd.DataFrame:
        """Intervals by parameter: ``conf_low`` and ``conf_high``.

        Parameters
        ----------
        method : {"wald", "profile"}
            An end of a profile-likelihood interval is infinite if the data set none.
            Where the likelihood is no valid basis, Wald's are given, with a warning.
        """
        ends = self._intervals(alpha, method)[0]
        self._warn_if_withheld()
        return pd.DataFrame(
            ends, self.params.index, pd.Index(["conf_low", "conf_high"])
        )

    def _intervals(self, alpha: float, method: IntervalMethod) -> tuple[Floats, str]:
        """The ends, and the name of the method that was really used, if any was."""
        check_choice("method", method, ("wald", "profile"))
        test = self._estimates.wald(alpha)
        if not self._estimates.are_tested:
            return np.column_stack([test.conf_low, test.conf_high]), ""
        if method == "profile" and (obstacle := self._fitted.obstacle):
            warn(
                OrdstatWarning(
                    f"These are Wald intervals, not profiles, because {obstacle}."
                )
            )
        elif method == "profile":
            ends = profile_intervals(self._fitted, alpha)
            if lost := listed(self.params.index[np.isnan(ends[:, 0] - ends[:, 1])]):
                warn(
                    OrdstatWarning(
                        f"The profile of {lost} could not be followed, so an end is "
                        "missing. Heed any warning of the fit's, or use Wald's."
                    )
                )
            return ends, "profile-likelihood"
        return np.column_stack([test.conf_low, test.conf_high]), "Wald"

    @checked
    def robust(
        self,
        cluster: Any = None,
        *,
        method: Literal["sandwich", "bootstrap"] = "sandwich",
        resamples: int = 1000,
    ) -> Self:
        """The same fit, with standard errors that do not assume the model is right.

        Every later test, interval and plot uses them, and `update` keeps them.

        Parameters
        ----------
        cluster : str or array, optional
            Rows that share a value may be correlated. Cross-validation keeps them together.
        method : {"sandwich", "bootstrap"}
            The sandwich is HC0, times G/(G-1) for G clusters. A mord model's clusters
            are always bootstrapped.
        resamples : int
            For the bootstrap, which follows the fit's seed.
        """
        self._need_coefficients("standard errors")
        check_choice("method", method, ("sandwich", "bootstrap"))
        check_count("resamples", resamples, least=20)
        twin, robust = (
            copy.copy(self),
            Robust(copy.deepcopy(cluster), method, resamples),
        )
        problem, fitted = self._needed_rows()
        twin._attach(replace(problem, robust=robust), fitted.training, fitted.predictor)
        for warning in twin._warnings[len(self._diagnoses) :]:
            warn(warning)
        return twin

    def _from_likelihood(self, name: str) -> float:
        self._need_link("maximised likelihood")
        if np.isnan(value := self._statistics[name]):
            raise UnsupportedError(
                f"Sampling weights give no true likelihood, and so no {name.upper()}. Use "
                "anova() or ordstat.compare()."
            )
        return value

    @property
    def llf(self) -> float:
        """The log-likelihood, without any penalty."""
        return self._from_likelihood("log_likelihood")

    @property
    def aic(self) -> float:
        return self._from_likelihood("aic")

    @property
    def bic(self) -> float:
        return self._from_likelihood("bic")

    @cached_property
    def statsmodels(self) -> Any:
        """The fit as a statsmodels results object, with real cut points."""
        self._need_link("statsmodels results")
        fitted = self._fitted
        return fitted.predictor.statsmodels(
            fitted.training,
            self._trained.recipe,
            self._sample.data,
            fitted.errors if fitted.is_robust else None,
        )

    @property
    def estimator(self) -> Any:
        """A copy of mord's or scikit-learn's own fitted estimator."""
        if self._fitted.predictor.estimator is None:
            raise self.model.lacks(
                "estimator", "mord and scikit-learn models with predictors"
            )
        return copy.deepcopy(self._fitted.predictor.estimator)

    @checked
    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row a parameter, with Wald tests; no rows if the model has none."""
        if not self._has_coefficients:
            return pd.DataFrame(columns=TIDY_COLUMNS)
        return self._estimates.tidy(alpha)

    @cached_property
    def _statistics(self) -> dict[str, float]:
        return asdict(fit_statistics(self._fitted))

    @cached_property
    def _glance(self) -> dict[str, Any]:
        training = self._fitted.training
        scores = ordering_score(
            self._trained.predictor, training.design, training.n_ranks
        )
        ordered = concordance(scores, training.ranks, training.weights)
        return {
            "model": self._trained.specification.title,
            "nobs": self.nobs,
            "n_dropped": self._sample.n_dropped,
            "n_ranks": len(self.levels),
            **self._statistics,
            "apparent_concordance": ordered,
            "apparent_somers_d": 2 * ordered - 1,
        }

    def glance(self) -> pd.DataFrame:
        """One row of statistics for the whole fit; NaN where the model has none."""
        return pd.DataFrame([self._glance])
