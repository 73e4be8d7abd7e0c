"""The regression side of a `Fit`: parameters, errors and likelihood."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats
from ordstat.data.frames import as_frame
from ordstat.decision.rules import Rule
from ordstat.errors import (
    AliasingWarning,
    DataError,
    OrdstatWarning,
    UnsupportedError,
    counted,
    listed,
    warn,
)
from ordstat.formula.design import Design
from ordstat.formula.sample import Sample
from ordstat.inference.concordance import concordance, ordering_score
from ordstat.inference.fitted import Fitted, coefficients_of
from ordstat.inference.likelihood import fit_statistics
from ordstat.inference.profile import profile_intervals
from ordstat.inference.robust import Robust
from ordstat.models.base import CUMULATIVE_LINKS, Model, Predictor, Training
from ordstat.models.coefficients import Coefficients
from ordstat.models.estimability import Aliases
from ordstat.options import check_choice, check_count, checked
from ordstat.pipeline.learner import tuned_on_all_rows
from ordstat.pipeline.problem import Problem
from ordstat.pipeline.training import train
from ordstat.results.estimates import TIDY_COLUMNS, Estimates

IntervalMethod: TypeAlias = Literal["wald", "profile"]
_LINEAR = f"{CUMULATIVE_LINKS} and the mord models"


class Regression:
    _rows: tuple[Problem, Fitted] | None
    """None in a model that was saved without them."""
    _arguments: Mapping[str, Any]
    _robust: Robust | None

    def __init__(self, problem: Problem) -> None:
        choice = tuned_on_all_rows(problem)
        self._hyperparameters = problem.plan.settings(choice)
        trained, training, _ = train(problem.plan.specification(choice), problem.sample)
        self._trained = replace(
            trained, aliases=Aliases.of(trained.predictor.coefficients, training.design)
        )
        self._attach(problem, training, trained.predictor)
        self._diagnoses = self._trained.predictor.diagnose(training)
        for warning in self._warnings:
            warn(warning)

    def _attach(
        self, problem: Problem, training: Training, predictor: Predictor
    ) -> None:
        self._arguments, self._robust = problem.arguments, problem.robust
        self._rows = (
            problem,
            Fitted(
                self.model, training, predictor, problem.robust, problem.cluster_codes()
            ),
        )

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave out whatever the rows can give again."""
        return {
            name: value
            for name, value in vars(self).items()
            if self._rows is None
            or not isinstance(getattr(type(self), name, None), cached_property)
        }

    def _needed_rows(self) -> tuple[Problem, Fitted]:
        if self._rows is None:
            raise DataError(
                "This needs the training rows, which the saved model leaves out. Give them back "
                "with ordstat.load(path, data=...), or save with rows=True. To "
                "predict, pass new rows."
            )
        return self._rows

    @property
    def _problem(self) -> Problem:
        return self._needed_rows()[0]

    @property
    def _fitted(self) -> Fitted:
        return self._needed_rows()[1]

    @property
    def _sample(self) -> Sample:
        return self._problem.sample

    @cached_property
    def _warnings(self) -> list[OrdstatWarning]:
        return [*self._diagnoses, *self._fitted.doubts_about_errors()]

    def _frame(self, new: Any) -> pd.DataFrame:
        return self._sample.data if new is None else as_frame(new)

    def _design(self, new: Any) -> tuple[pd.DataFrame, Bools, Design]:
        """The table, which of its rows are complete, and the design of those."""
        data, recipe = self._frame(new), self._trained.recipe
        present, design = (
            self._sample.own_rows(recipe) if new is None else recipe.apply(data)
        )
        for doubt in self._trained.predictor.doubts(design):
            warn(doubt)
        if new is not None and (count := self._trained.unestimable(design).sum()):
            warn(
                AliasingWarning(
                    f"The training data hold no information on {counted(count, 'row')} "
                    "like these, since "
                    f"{listed(self.aliased)} was dropped. Their predictions take its "
                    "effect to be zero."
                )
            )
        return data, present, design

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
        return list(self._trained.response.levels.labels)

    @property
    def nobs(self) -> float:
        """The number of rows used, or the sum of their weights."""
        total = float(
            self._sample.weights.sum() if self._rows else self._glance["nobs"]
        )
        return int(total) if total.is_integer() else total

    @property
    def aliased(self) -> list[str]:
        """Columns dropped as constant, or as determined by earlier ones."""
        fitted, recipe = self._trained.predictor.coefficients, self._trained.recipe
        if fitted is None:
            return []
        kept = {(each.part, each.column) for each in self._trained.parameters}
        nominal = recipe.names_of("nominal")
        return [
            name if part == "location" else f"{name} ({part})"
            for part in recipe.codings
            for column, name in enumerate(recipe.names_of(part))
            if (part, column) not in kept
            and not (part == "location" and name in nominal)
        ]

    @property
    def _coefficients(self) -> Coefficients:
        return coefficients_of(self.model, self._trained.predictor)

    @cached_property
    def _estimates(self) -> Estimates:
        """Made on first use, since some models bootstrap their errors."""
        return Estimates(self._coefficients, self._trained, self._fitted.errors)

    @property
    def _has_coefficients(self) -> bool:
        return self._trained.predictor.coefficients is not None

    def _need_coefficients(self, what: str) -> None:
        if not self._has_coefficients:
            raise self.model.lacks(what, _LINEAR)

    def _need_link(self, what: str) -> None:
        if not self.model.is_cumulative_link:
            raise self.model.lacks(what, CUMULATIVE_LINKS)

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
            raise self.model.lacks("thresholds", f'"gp", {_LINEAR}')
        return pd.Series(cuts, pd.Index(self._trained.cut_names), copy=True)

    @property
    def bse(self) -> "pd.Series[float]":
        """Standard errors of `params`."""
        return self._by_parameter(self._estimates.wald().std_error)

    @property
    def pvalues(self) -> "pd.Series[float]":
        """Two-sided Wald p-values of `params`."""
        return self._by_parameter(self._estimates.wald().p_value)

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
        return pd.DataFrame(
            ends, self.params.index, pd.Index(["conf_low", "conf_high"])
        )

    def _intervals(self, alpha: float, method: IntervalMethod) -> tuple[Floats, str]:
        """The ends, and the name of the method that was really used."""
        check_choice("method", method, ("wald", "profile"))
        test = self._estimates.wald(alpha)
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
        fitted, response = (
            self._fitted,
            self._trained.specification.formula.response.label,
        )
        return fitted.predictor.statsmodels(
            fitted.training, response, fitted.errors if fitted.is_robust else None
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
