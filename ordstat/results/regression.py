"""The regression side of a `Fit`: parameters, errors and likelihood."""

import copy
from collections.abc import Hashable
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordstat.decision.rules import Rule
from ordstat.errors import (
    UnsupportedError,
    warn,
)
from ordstat.inference.likelihood import fit_statistics
from ordstat.models.base import Likelihood, Model
from ordstat.options import checked
from ordstat.pipeline.learner import tuned_on_all_rows
from ordstat.pipeline.problem import Problem
from ordstat.pipeline.training import train
from ordstat.results.estimates import TIDY_COLUMNS, Estimates

_LINKS = 'the cumulative links ("logit", "probit", "cloglog", "loglog", "cauchit")'


class Regression:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._sample = problem.sample
        choice = tuned_on_all_rows(problem)
        self._hyperparameters = problem.plan.settings(choice)
        self._trained, self._training, _ = train(
            problem.plan.specification(choice), problem.sample
        )
        predictor = self._predictor = self._trained.predictor
        self._warnings = predictor.diagnose(self._training)
        fitted = predictor.coefficients
        self._estimates = (
            Estimates(fitted, self._trained, self._training) if fitted else None
        )
        for warning in self._warnings:
            warn(warning)

    @property
    def formula(self) -> str:
        return self._trained.specification.formula.text

    @property
    def model(self) -> Model:
        return self._trained.specification.model

    @property
    def rule(self) -> Rule:
        return self._trained.specification.rule

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """What the grid, or ``FBeta("tune")``, settled on."""
        return copy.deepcopy(dict(self._hyperparameters))

    @property
    def levels(self) -> list[Hashable]:
        """The ranks, lowest first."""
        return list(self._sample.levels.labels)

    @property
    def nobs(self) -> float:
        """The number of rows used, or the sum of their weights."""
        total = float(self._sample.weights.sum())
        return int(total) if total.is_integer() else total

    @property
    def aliased(self) -> list[str]:
        """Columns dropped as constant, or as determined by earlier ones."""
        if self._estimates is None:
            return []
        dropped = np.flatnonzero(~self._estimates.coefficients.kept)
        return [self._training.design.names[column] for column in dropped]

    def _lacks(self, what: str, who_has: str) -> UnsupportedError:
        return UnsupportedError(f"{self.model.title} has no {what}. Only {who_has} do.")

    @property
    def _linear(self) -> Estimates:
        if self._estimates is None:
            raise self._lacks("coefficients", f"{_LINKS} and the mord models")
        return self._estimates

    @property
    def params(self) -> "pd.Series[float]":
        """Slopes, then the cut points, named ``low|high``."""
        return self._linear.series(self._linear.coefficients.values)

    @property
    def thresholds(self) -> "pd.Series[float]":
        """The cut points on the latent scale."""
        if (cuts := self._predictor.cuts) is None:
            raise self._lacks("thresholds", f'{_LINKS}, the mord models and "gp"')
        return pd.Series(cuts, pd.Index(self._training.cut_names), copy=True)

    @property
    def bse(self) -> "pd.Series[float]":
        """Standard errors of `params`."""
        return self._linear.series(self._linear.wald().std_error)

    @property
    def pvalues(self) -> "pd.Series[float]":
        """Two-sided Wald p-values of `params`."""
        return self._linear.series(self._linear.wald().p_value)

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of `params`."""
        names = self.params.index
        return pd.DataFrame(self._linear.errors.covariance.matrix(), names, names)

    @checked
    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals by parameter: ``conf_low`` and ``conf_high``."""
        frame = self._linear.tidy(alpha).set_index("term").rename_axis(None)
        return frame[["conf_low", "conf_high"]]

    @cached_property
    def _likelihood(self) -> Likelihood | None:
        return self._predictor.likelihood(self._training)

    def _from_likelihood(self, name: str) -> float:
        if self._likelihood is None:
            raise self._lacks("maximised likelihood", _LINKS)
        return self._statistics()[name]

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
        response = self._trained.specification.formula.response.label
        results = self._predictor.statsmodels(self._training, response)
        if results is None:
            raise self._lacks("statsmodels results", _LINKS)
        return results

    @property
    def estimator(self) -> Any:
        """A copy of mord's or scikit-learn's own fitted estimator."""
        if self._predictor.estimator is None:
            raise self._lacks(
                "estimator", "mord and scikit-learn models with predictors"
            )
        return copy.deepcopy(self._predictor.estimator)

    @checked
    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row a parameter, with Wald tests; no rows if the model has none."""
        if self._estimates is None:
            return pd.DataFrame(columns=TIDY_COLUMNS)
        return self._estimates.tidy(alpha)

    def _statistics(self) -> dict[str, float]:
        n_slopes = self._estimates.n_slopes if self._estimates else 0
        return asdict(fit_statistics(self._likelihood, self.nobs, n_slopes))

    def glance(self) -> pd.DataFrame:
        """One row of statistics for the whole fit; NaN where the model has none."""
        counts = {
            "nobs": self.nobs,
            "n_dropped": self._sample.n_dropped,
            "n_ranks": len(self.levels),
        }
        return pd.DataFrame(
            [{"model": self.model.title, **counts, **self._statistics()}]
        )
