"""The result of ``ordstat.fit``."""

import copy
from collections.abc import Hashable
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats
from ordstat.data.frames import as_frame
from ordstat.decision.rules import Rule, as_rule
from ordstat.errors import DataWarning, OptionError, UnsupportedError, counted, warn
from ordstat.formula.scope import callers_names
from ordstat.inference.likelihood import fit_statistics
from ordstat.models.base import Likelihood, Model
from ordstat.options import check_number, checked
from ordstat.pipeline.assessment import Batch, Scored
from ordstat.pipeline.learner import Learner, tuned_on_all_rows
from ordstat.pipeline.new_rows import assess_new_rows
from ordstat.pipeline.problem import Problem
from ordstat.pipeline.training import train
from ordstat.resampling.loop import Record, Study, run_studies
from ordstat.resampling.schemes import CrossValidation, Holdout
from ordstat.results.estimates import TIDY_COLUMNS, Estimates
from ordstat.results.fit_summary import fit_summary
from ordstat.results.interval_report import MOST_RANKS_REPORTED, interval_report
from ordstat.results.model_report import coefficient_tables
from ordstat.results.run import Run
from ordstat.tables.table import Summary, Table

_LINKS = 'the cumulative links ("logit", "probit", "cloglog", "loglog", "cauchit")'
_SUMMARY_FOLDS = 10


class Fit:
    """A fitted ordinal model with its decision rule. It never changes.

    Made by `ordstat.fit`. Methods that take ``new`` accept the same kinds of table
    as `ordstat.fit`, and use the fit's own data if it is left out.
    """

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

    def __repr__(self) -> str:
        rows = counted(self.nobs, "row")
        return f"<Fit: {self.model.title}, {self.formula}, {rows}>"

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != "statsmodels"}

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
        return self.params.iloc[self._linear.n_slopes :]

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

    def _frame(self, new: Any) -> pd.DataFrame:
        return self._sample.data if new is None else as_frame(new)

    def _posteriors(self, new: Any) -> tuple[pd.DataFrame, Bools, Floats]:
        data, recipe = self._frame(new), self._trained.recipe
        present, design = (
            self._sample.own_rows(recipe) if new is None else recipe.apply(data)
        )
        return data, present, self._trained.posteriors(design)

    @checked
    def predict_proba(self, new: Any = None) -> pd.DataFrame:
        """Each rank's probability; missing where a predictor is missing."""
        data, present, proba = self._posteriors(new)
        filled = np.full((len(data), proba.shape[1]), np.nan)
        filled[present] = proba
        return pd.DataFrame(
            filled, data.index, pd.Index(self.levels, tupleize_cols=False)
        )

    @checked
    def predict(self, new: Any = None, rule: Rule | None = None) -> pd.DataFrame:
        """An interval of ranks for each row, by the fit's rule or another.

        Returns
        -------
        DataFrame
            ``lower`` and ``upper`` in the response's own labels, ``n_ranks``, and
            the posterior ``probability`` inside; missing where a predictor is.
        """
        rule = as_rule(rule, self.rule)
        data, present, proba = self._posteriors(new)
        return rule.intervals(proba).to_frame(self._sample.levels, data.index, present)

    def _assessed(self, new: Any, weights: Any) -> tuple[Batch, float, str]:
        return assess_new_rows(self._trained, self._problem, self._frame(new), weights)

    @checked
    def score(
        self,
        new: Any = None,
        rule: Rule | None = None,
        *,
        beta: float | None = None,
        weights: Any = None,
    ) -> "pd.Series[float]":
        """Score the predictions against the ranks in `new`.

        Parameters
        ----------
        rule : Rule, optional
            How to predict; by default, the fit's rule.
        beta : float, optional
            Adds ``f_beta``, judged with this beta whatever the rule's is.
        weights : str or array, optional
            Frequencies. By default, the fit's weights column if `new` has it.

        Returns
        -------
        Series
            ``f1``, ``recall``, ``precision``, ``mean_size``, ``linear_loss``,
            ``log_loss`` and ``rps``. Its name is "apparent" on training rows.
        """
        rule = as_rule(rule, self.rule)
        if beta is not None:
            check_number("beta", beta, above=0, below=1e100)
        batch, dropped, origin = self._assessed(new, weights)
        if dropped and new is not None:
            warn(
                DataWarning(
                    f"The scores leave out {counted(dropped, 'row')} with a missing "
                    "response or predictor. Drop them first to silence this."
                )
            )
        return pd.Series(batch.under(rule).scores(beta), name=origin)

    @cached_property
    def _cross_validated(self) -> tuple[list[Table], list[str]]:
        seed = self._trained.specification.seed
        cases = self._problem.under(CrossValidation())[1]
        scheme = CrossValidation(min(_SUMMARY_FOLDS, cases.whole.n_cases), seed=seed)
        (records,) = run_studies(
            [Study(Learner.of(self._problem), scheme, cases)], scheme.folds
        )
        run, plan = Run(records, scheme), self._problem.plan
        heading = f"{'nested ' * plan.is_tuned}{scheme.folds}-fold cross-validated"
        return interval_report(run, plan.rule, self._sample.levels, heading), list(
            run.notes()
        )

    def _report(self, data: Any, weights: Any) -> tuple[list[Table], list[str]]:
        if len(self.levels) > MOST_RANKS_REPORTED:
            return [], [
                f"With more than {MOST_RANKS_REPORTED} ranks the interval report is left "
                "out. Bin the response with ordstat.equal_frequency() to get one."
            ]
        if data is None:
            return self._cross_validated
        batch, dropped, origin = self._assessed(data, weights)
        n_test = batch.weights.sum()
        run = Run(
            [Record(0, 0, self.nobs, n_test, None, Scored.of(batch), "")], Holdout()
        )
        notes = list(run.notes())
        if dropped:
            notes.append(
                f"{counted(dropped, 'row')} with missing values could not be scored."
            )
        if "apparent" in origin:
            notes.append(
                "Apparent scores come from training rows, and flatter the model."
            )
        heading = f"{counted(n_test, 'row')}, {origin}"
        return interval_report(run, self.rule, self._sample.levels, heading), notes

    @checked
    def summary(self, data: Any = None, *, weights: Any = None) -> Summary:
        """The model, its coefficients, and how well its intervals predict.

        Parameters
        ----------
        data : table, optional
            Held-out rows to score. Without them the model is cross-validated, once.
        weights : str or array, optional
            Frequencies of the held-out rows, as in `score`.
        """
        if data is None and weights is not None:
            raise OptionError("weights= belongs to held-out rows. Pass data= too.")
        report = self._report(data, weights)
        tables = self._predictor.tables(
            self._training, self._trained.recipe.names(for_print=True)
        )
        return fit_summary(
            self._trained,
            self._sample,
            [*coefficient_tables(self._estimates)] if self._estimates else tables,
            self._statistics(),
            self._hyperparameters,
            self._warnings,
            report,
        )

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

    @checked
    def augment(self, new: Any = None, rule: Rule | None = None) -> pd.DataFrame:
        """The data with the columns of `predict`, and ``p_<rank>`` for each rank.

        A new column whose name is taken gets ``_fit`` added.
        """
        augmented = self._frame(new).copy()
        proba = self.predict_proba(new).add_prefix("p_")
        for added in (self.predict(new, rule), proba):
            added.columns = pd.Index([_unused(str(name), augmented) for name in added])
            augmented = pd.concat([augmented, added], axis=1)
        return augmented

    def update(
        self, formula: str | None = None, data: Any = None, **changes: Any
    ) -> "Fit":
        """A new fit, with any arguments of `ordstat.fit` changed.

        In `formula`, a dot stands for the same side of this fit's formula, as in
        ``". ~ . + age"``.
        """
        given = {
            name: v
            for name, v in (("formula", formula), ("data", data))
            if v is not None
        }
        return Fit(self._problem.changed({**given, **changes}, callers_names()))


def _unused(name: str, frame: pd.DataFrame) -> str:
    return _unused(f"{name}_fit", frame) if name in frame.columns else name
