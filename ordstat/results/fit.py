"""The result of ``ordstat.fit``. Each method is its documentation and a call."""

import copy
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import pandas as pd

from ordstat.analysis import fitting, parameters
from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.parameters import IntervalMethod
from ordstat.analysis.random_effects import Random
from ordstat.analysis.reimputing import for_check_of, on_common_tables
from ordstat.effects.by_row import outcome_frame
from ordstat.effects.comparisons import Pairs
from ordstat.effects.outcomes import Outcome, OutcomeName, is_continuous
from ordstat.effects.scenarios import paths_of, scenarios_of
from ordstat.effects.splines import spline_effects
from ordstat.effects.trials.arms import read_trial
from ordstat.effects.trials.methods import TrialMethod, trial_effects
from ordstat.effects.trials.tipping import tipping
from ordstat.effects.trials.treatment import Measures
from ordstat.errors import OptionError, UnsupportedError, counted
from ordstat.formula.scope import callers_names
from ordstat.inference.diagnostics import row_influence
from ordstat.inference.proportional_odds import BinaryFits, binary_model
from ordstat.inference.variance.choice import ROBUST_TESTS, Robust
from ordstat.inference.wald_tests import wald_tests
from ordstat.interval_rules.coverage import Coverage
from ordstat.interval_rules.losses import Losses, read_loss
from ordstat.interval_rules.referral import Referral
from ordstat.interval_rules.rules import Point, Rule
from ordstat.models.base import Model
from ordstat.prediction import importance
from ordstat.prediction import predict as predictions
from ordstat.prediction.calibrating import calibrated
from ordstat.prediction.cross_validation import run_of, usable_rule
from ordstat.prediction.drift import Drift, Unseen
from ordstat.prediction.new_rows import read_new_rows
from ordstat.prediction.pooled_scores import single_rank_rule
from ordstat.prediction.risks import event_position
from ordstat.prediction.scored_rows import scored_rows
from ordstat.prediction.scores import scores
from ordstat.prediction.simulation import simulated
from ordstat.report import (
    averages,
    diagnostics,
    observed_shares,
    occupancy,
    penalties,
    proportional_odds,
    risks,
    smooths,
    term_tests,
    validation,
)
from ordstat.report.agreement import Agreement, model_agreement
from ordstat.report.coefficient_names import labels_for
from ordstat.report.coefficients import (
    EstimateKind,
    labelled_estimates,
    plot_forest,
    ratio_name,
)
from ordstat.report.contrasts import contrasts
from ordstat.report.equation import equation_table
from ordstat.report.estimates import interval_heading
from ordstat.report.importance import importance_table
from ordstat.report.imputation import check_notes, subgroups_note
from ordstat.report.margins import margins
from ordstat.report.power import PowerTable, power_table
from ordstat.report.random_effects import (
    plot_random_effects,
    random_effects,
    variance_components,
)
from ordstat.report.referral import referral_table
from ordstat.report.scores import plot_intervals, triage_table
from ordstat.report.summary import model_description, summary
from ordstat.report.trials.subgroups import subgroups
from ordstat.report.trials.tipping import tipping_table
from ordstat.report.trials.treatment import treatment_table
from ordstat.report.wald_tests import wald_table
from ordstat.results.imputations import Imputations, imputations_of
from ordstat.storage.saved import Saved
from ordstat.storage.saving import SavedRows, save_fit
from ordstat.system.limits import MANY_RANKS
from ordstat.system.options import (
    DEFAULT_SEED,
    Better,
    as_list,
    check_choice,
    check_count,
    check_number,
    checked,
)
from ordstat.tables.cells import Footnote
from ordstat.tables.table import PlottedTable, Summary, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_AnyTable = TypeVar("_AnyTable", bound=Table)
_NAMES_IN_R = {
    "coef": "fit.params, or fit.tidy() for a table",
    "vcov": "fit.cov_params()",
    "confint": "fit.conf_int()",
    "logLik": "fit.llf",
    "AIC": "fit.aic",
    "BIC": "fit.bic",
    "ranef": "fit.random_effects()",
    "emmeans": 'fit.average_probabilities(by=..., average="balanced"), or fit.contrasts()',
}


@dataclass(eq=False, repr=False)
class Fit:
    """A fitted ordinal model, with the rule that turns its probabilities into intervals.

    `ordstat.fit` and `ordstat.load` make one. It never changes: `update`, `robust` and
    `calibrate` each return a new fit. Methods that take ``new`` accept the same kinds
    of table as `ordstat.fit`, and use the fit's own data if it is left out.

    To read the fit
        `summary`, `tidy`, `glance`, `params`, `bse`, `pvalues`, `conf_int`, `cov_params`,
        `aic`, `plot_forest` and `plot_path`.
    To test terms
        `anova`, `drop1`, `wald_test` and `smooth_terms`.
    To check the model
        `brant`, `nominal_test`, `scale_test`, `goodness_of_fit`, `residuals`, `influence`,
        `plot_check`, `plot_proportional_odds`, `plot_residuals` and `imputations`.
    To show effects
        `margins`, `contrasts`, `average_probabilities`, `probabilities` and `plot_effect`.
    To report a trial
        `treatment_effects`, `subgroups`, `plot_subgroups` and `tipping_point`.
    To report transitions
        `occupancy` and `time_in_state`.
    To plan a study
        `simulate` and `power`.
    To report random effects
        `variance_components`, `random_effects` and `plot_random_effects`.
    To predict
        `predict`, `predict_proba`, `augment`, `calibrate`, `referral_curve` and `triage`.
    To judge predictions
        `score`, `agreement`, `validate`, `importance`, `decision_curve`, `plot_calibration` and
        `plot_intervals`.
    To change or keep it
        `update`, `robust`, `save` and `equation`.

    Examples
    --------
    >>> import ordstat
    >>> housing = ordstat.datasets.load("housing")
    >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
    >>> fit
    <Fit: Proportional-odds model (logit link), Sat ~ Infl + Cont, 1,681 rows>
    >>> fit.levels
    ['Low', 'Medium', 'High']
    >>> fit.predict({"Infl": ["Low", "High"], "Cont": ["Low", "High"]}).round(2)
      lower   upper  n_ranks  probability
    0   Low  Medium        2         0.75
    1  High    High        1         0.61
    """

    _fit: FittedAnalysis
    _file: Saved | None = None
    """What it was loaded from, which knows things of the training table that it may lack."""

    def __repr__(self) -> str:
        title = self._fit.fitted.title
        rows = counted(self.nobs, "row")
        pooled = ", pooled over imputations" if "pooled" in self._fit.features else ""
        return f"<Fit: {title}, {self.formula}, {rows}{pooled}>"

    def _repr_html_(self) -> str:
        return model_description(self._fit)._repr_html_()

    def __getstate__(self) -> dict[str, Any]:
        return {"_fit": self._fit, "_file": self._file}

    if not TYPE_CHECKING:  # it would hide misspelt names from type checkers

        def __getattr__(self, name: str) -> Any:
            if name in _NAMES_IN_R:
                raise UnsupportedError(
                    f"{name} is R's name. In ordstat, use {_NAMES_IN_R[name]}."
                )
            # A property that refuses also ends up here, and must give its own message.
            return object.__getattribute__(self, name)

    # What was fitted

    @property
    def formula(self) -> str:
        """The model's formula, as text."""
        return self._fit.fitted.formula.text

    @property
    def model(self) -> Model:
        """The model object, which holds the family and its options."""
        return self._fit.fitted.model

    @property
    def rule(self) -> Rule:
        """The rule by which `predict` turns probabilities into an interval of ranks."""
        return self._fit.fitted.candidate.rule

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The values that were chosen by the grid or by ``FBeta("tune")``, by name."""
        return copy.deepcopy(self._fit.estimate.hyperparameters)

    @property
    def levels(self) -> list[Hashable]:
        """The ranks, lowest first."""
        return list(self._fit.fitted.levels.labels)

    @property
    def nobs(self) -> float:
        """The number of rows used, or the sum of their weights."""
        return self._fit.nobs

    @property
    def aliased(self) -> list[str]:
        """The columns that were dropped for being constant or determined by earlier ones."""
        return self._fit.fitted.aliased()

    @checked
    def summary(
        self,
        data: Any = None,
        *,
        weights: Any = None,
        random: Random = None,
        scores: bool = True,
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
    ) -> Summary:
        """Describe the model, its coefficients, and how well its intervals predict.

        Parameters
        ----------
        data : table, optional
            Held-out rows to score. Without them the model is cross-validated, and the
            result is kept for later calls.
        weights : str or array, optional
            Frequencies of the rows of `data`, as in `score`.
        random : {"conditional", "marginal"}, optional
            For a model with random terms: as in `predict_proba` with `data`, and as in
            `ordstat.evaluate` without.
        scores : bool
            Whether to score the predictions. Leaving that out spares the cross-validation.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for columns, levels and ranks. With any dict, even an empty one,
            the coefficients are named as in `ordstat.table`.

        Returns
        -------
        Summary
            A report to print or save. Its ``tables`` holds the parts.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> print(fit.summary())
        Proportional-odds model (logit link)
        Formula   Sat ~ Infl + Cont
        Ranks     Low < Medium < High
        ...
        Coefficients     Estimate  Std. error      z       p  Odds ratio          95% CI
        Infl[T.Medium]      0.579       0.104   5.58  <0.001       1.785  [1.456, 2.188]
        Infl[T.High]        1.287       0.126  10.23  <0.001       3.623  [2.831, 4.636]
        Cont[T.High]        0.270       0.093   2.89   0.004       1.310  [1.090, 1.573]
        ...
        Predictions, 10-fold cross-validated     F1  Recall  Size  Linear loss  Log loss
        Interval (F-beta rule, beta = 1)      0.516   0.867  2.41        0.704     1.054
        ...
        """
        return summary(self._fit, data, weights, random, bool(scores), alpha, labels)

    def update(
        self, formula: str | None = None, data: Any = None, **changes: Any
    ) -> "Fit":
        """Fit the model again, with some arguments of `ordstat.fit` changed.

        Parameters
        ----------
        formula : str, optional
            The new formula. A dot stands for the same side of this fit's formula, as in
            ``". ~ . + age"``.
        data : table, optional
            Other rows to fit to. Any weights, clusters or subset that were given as
            arrays must then be given again.
        **changes
            Any other arguments of `ordstat.fit`, such as ``model="probit"``. Pass None
            to remove an option, as in ``subset=None``.

        Returns
        -------
        Fit
            A new fit. This one is unchanged.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.update(". ~ . - Cont + Type", model="probit")
        <Fit: Cumulative link model (probit link), Sat ~ Infl + Type, 1,681 rows>
        """
        given = {"formula": formula, "data": data}
        changes |= {name: value for name, value in given.items() if value is not None}
        return Fit(fitting.updated_fit(self._fit, changes, callers_names()))

    @checked
    def robust(
        self,
        cluster: Any = None,
        *,
        method: Literal["sandwich", "bootstrap"] = "sandwich",
        resamples: int = 1000,
        tests: Literal["small-sample", "large-sample"] = "small-sample",
    ) -> "Fit":
        """Return the same fit, with standard errors that do not assume the model is right.

        Every later test, interval and plot uses them, and `update` keeps them.

        Parameters
        ----------
        cluster : str or array, optional
            A column, or a value for each row. Rows that share a value may be correlated,
            and cross-validation keeps them together. By default they are this fit's own
            clusters, if it has any; ``update(cluster=None)`` drops those.
        method : {"sandwich", "bootstrap"}
            How the errors are estimated. The sandwich is HC0, times G/(G-1) for G
            clusters. A mord model's clusters are always bootstrapped.
        resamples : int
            How many bootstrap samples to draw, at least 20. They follow the fit's seed.
        tests : {"small-sample", "large-sample"}
            How p-values and intervals are obtained; `bse` is the same under both. The
            small-sample tests hold their level with few or unequal clusters. They are
            t tests, so `tidy` and `margins` gain a ``df`` column. The large-sample ones
            are the z and chi-square tests of R and Stata.

        Returns
        -------
        Fit
            A new fit with the same estimates.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> fit = ordstat.fit("PID ~ age + educ", anes).robust("income")
        >>> fit.tidy()[["term", "estimate", "std_error", "p_value", "df"]].head(2).round(3)
           term  estimate  std_error  p_value      df
        0   age     0.001      0.003    0.763  17.914
        1  educ     0.124      0.027    0.000  14.385
        """
        self._fit.require("standard errors", "robust")
        check_choice("method", method, ("sandwich", "bootstrap"))
        check_choice("tests", tests, ROBUST_TESTS)
        check_count("resamples", resamples, least=20)
        cluster = self._fit.specification.cluster if cluster is None else cluster
        robust = Robust(copy.deepcopy(cluster), method, resamples, tests)
        return Fit(fitting.with_errors(self._fit, robust), self._file)

    @checked
    def save(self, path: str | os.PathLike[str], *, rows: SavedRows = False) -> None:
        """Write the model and its summary to one file, which `ordstat.load` opens.

        Parameters
        ----------
        path : str or path
            The file to write, such as ``"model.ordstat"``. It replaces only a saved model.
        rows : False, "needed" or True
            By default the file holds no row, group label or list of identifiers, and a
            model that cannot predict without them is refused. "needed" also keeps what the
            model works from: leverages, support rows, trees, known groups, or the values
            of a continuous outcome. True keeps the whole training table, so that every
            method works after loading.

        Examples
        --------
        >>> import ordstat
        >>> import tempfile
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.save(f"{folder}/model.ordstat", rows=True)
        ...     ordstat.load(f"{folder}/model.ordstat")
        <Fit: Proportional-odds model (logit link), Sat ~ Infl + Cont, 1,681 rows>
        """
        save_fit(self._fit, self._file, path, rows)

    @checked
    def equation(self, *, labels: Mapping[Any, str] | None = None) -> Table:
        """Return all that a reader needs to compute the model's predictions.

        Every term is written out in the data's own columns, with its knots, breaks and
        centres. The notes say how the sums become probabilities.

        Parameters
        ----------
        labels : dict, optional
            Your own words for columns and ranks. A note explains the columns with them.

        Returns
        -------
        Table
            Its ``to_frame()`` has ``part`` ("location", "scale", "variance" or "threshold"),
            the ``group`` (a threshold or rank) if it is not for all, the ``term`` in R's
            syntax, and its unrounded ``estimate``.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> frame = ordstat.fit("PID ~ rcs(age, 3)", anes).equation().to_frame()
        >>> list(frame.term[frame.part == "location"])
        ['age', 'pmax(age - 27.3, 0)^3', 'pmax(age - 44, 0)^3', 'pmax(age - 72, 0)^3']
        """
        names = labels_for(self._fit, labels, from_file=True)
        return equation_table(self._fit.fitted, self._fit.ranges, names)

    # Parameters and likelihood

    @property
    def params(self) -> "pd.Series[float]":
        """The estimated parameters, by name.

        The slopes come first, then the cut points, named like ``Low|High``, then any
        nominal and scale effects. A free nominal effect is added to its threshold, but a
        shaped one, named like ``by_cut(age, "linear")``, is signed like a slope. A
        multinomial model instead has an intercept and slopes for each rank above the
        lowest, named like ``High:age``.
        """
        return parameters.by_parameter(self._fit, self._fit.parametric.values)

    @property
    def thresholds(self) -> "pd.Series[float]":
        """The cut points between neighbouring ranks. A multinomial model has none."""
        return parameters.thresholds(self._fit.fitted)

    @property
    def bse(self) -> "pd.Series[float]":
        """The standard errors of `params`."""
        return parameters.by_parameter(self._fit, self._fit.errors)

    @property
    def pvalues(self) -> "pd.Series[float]":
        """The two-sided Wald p-values of `params`, from the same z or t tests as `tidy`."""
        fit = self._fit
        fit.require("tests")
        parameters.warn_if_untested(fit.variance)
        test = fit.variance.wald(fit.parametric.values)
        return parameters.by_parameter(fit, test.p_value)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance matrix of `params`.

        Returns
        -------
        DataFrame
            A row and a column for each parameter. The diagonal is the square of `bse`.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> ordstat.fit("Sat ~ Cont", housing, weights="Freq").cov_params().round(4)
                      Cont[T.High]  Low|Medium  Medium|High
        Cont[T.High]        0.0083      0.0048       0.0049
        Low|Medium          0.0048      0.0054       0.0043
        Medium|High         0.0049      0.0043       0.0054
        """
        names = self.params.index
        return pd.DataFrame(self._fit.covariance.matrix(), names, names)

    @checked
    def conf_int(
        self, alpha: float = 0.05, method: IntervalMethod = "wald"
    ) -> pd.DataFrame:
        """Return a confidence interval for each parameter.

        Parameters
        ----------
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        method : {"wald", "profile"}
            Wald intervals or profile-likelihood intervals. A profile interval is
            unbounded on one side when the data are separated. Where profiles are not
            valid, as with robust errors, sampling weights or ``firth=True``, you get
            Wald intervals and a warning.

        Returns
        -------
        DataFrame
            ``conf_low`` and ``conf_high``, with the index and the scale of `params`.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.conf_int(method="profile").round(2)
                        conf_low  conf_high
        Infl[T.Medium]      0.38       0.78
        Infl[T.High]        1.04       1.54
        Cont[T.High]        0.09       0.45
        Low|Medium         -0.22       0.16
        Medium|High         0.93       1.32
        """
        self._fit.require("tests")
        ends = parameters.intervals(self._fit, alpha, method)[0]
        parameters.warn_if_untested(self._fit.variance)
        return pd.DataFrame(
            ends, self.params.index, pd.Index(["conf_low", "conf_high"])
        )

    @checked
    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return each parameter's estimate, Wald test and confidence interval.

        Parameters
        ----------
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            A row for each parameter, or none if the model has no coefficients:
            ``term``, ``estimate``, ``std_error``, ``statistic``, ``p_value``,
            ``conf_low`` and ``conf_high``. The estimates are coefficients, not ratios.
            When the tests are t tests, as they are by default with robust errors, ``df``
            holds their degrees of freedom. Such a test has a corrected error of its own,
            so ``statistic`` is then not exactly ``estimate / std_error``. A survey fit adds
            ``design_effect``, and a pooled one ``fmi``, the fraction of missing information.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.tidy()[["term", "estimate", "std_error", "p_value"]].round(3)
                     term  estimate  std_error  p_value
        0  Infl[T.Medium]     0.579      0.104    0.000
        1    Infl[T.High]     1.287      0.126    0.000
        2    Cont[T.High]     0.270      0.093    0.004
        3      Low|Medium    -0.032      0.097    0.740
        4     Medium|High     1.122      0.101    0.000
        """
        return parameters.tidy(self._fit, alpha)

    def glance(self) -> pd.DataFrame:
        """Return the statistics of the whole fit, as one row.

        Returns
        -------
        DataFrame
            The counts of rows, ranks and parameters, the log-likelihood, AIC and BIC,
            the overall test, pseudo R², and the concordance on the training rows. A
            statistic that the model does not have is NaN.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.glance()[["nobs", "aic", "lr_statistic", "r2_mcfadden"]].round(2)
           nobs      aic  lr_statistic  r2_mcfadden
        0  1681  3545.06        113.82         0.03
        """
        return pd.DataFrame([self._fit.glance])

    @property
    def llf(self) -> float:
        """The log-likelihood, without any penalty."""
        return parameters.from_likelihood(self._fit, "log_likelihood")

    @property
    def aic(self) -> float:
        """Akaike's information criterion; lower is better.

        It needs a maximised likelihood, so fits with sampling weights or ``firth=True``
        have none.
        """
        return parameters.from_likelihood(self._fit, "aic")

    @property
    def bic(self) -> float:
        """The Bayesian information criterion; lower is better. It exists when `aic` does."""
        return parameters.from_likelihood(self._fit, "bic")

    @cached_property
    def statsmodels(self) -> Any:
        """A cumulative link fit as a statsmodels results object.

        Its parameters hold the cut points themselves, not statsmodels' log increments.
        """
        return parameters.statsmodels(self._fit)

    @property
    def estimator(self) -> Any:
        """A copy of mord's or scikit-learn's own fitted estimator."""
        self._fit.require("estimator", "rows in memory")
        return parameters.estimator(self.model, self._fit.predictor)

    # Random effects

    @checked
    def variance_components(self, alpha: float = 0.05, *, icc: bool = False) -> Table:
        """Return the standard deviations and correlations of the random effects.

        The intervals come from the profile likelihood, adjusted for the fixed terms as
        REML is. A Wald test of a variance would not hold its level, so ``p_value`` is
        missing: use `anova`. A fit with a penalty has only the estimates.

        Parameters
        ----------
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        icc : bool
            Add each grouping's latent intraclass correlation, with the ``kind`` "icc".
            Only a cumulative link has one, since the other families have no single latent
            variable.

        Returns
        -------
        Table
            Its ``to_frame()`` has ``group``, ``term``, ``kind`` ("sd" or "correlation"),
            ``estimate``, ``std_error``, ``p_value``, ``conf_low`` and ``conf_high``. An
            estimate on its boundary, such as a deviation of zero, has no error.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> fit = ordstat.fit("PID ~ selfLR + (1 | income)", anes)
        >>> frame = fit.variance_components().to_frame()
        >>> frame[["group", "kind", "estimate", "conf_low", "conf_high"]].round(2)
            group kind  estimate  conf_low  conf_high
        0  income   sd      0.43      0.27        0.7
        """
        return variance_components(self._fit, alpha, icc=icc)

    def random_effects(self) -> pd.DataFrame:
        """Return each group's most probable effects, given its rows and the estimates.

        Returns
        -------
        DataFrame
            ``group``, ``level``, ``term``, ``estimate`` (the conditional mode) and
            ``std_error`` (the conditional standard deviation). A positive effect moves
            towards higher ranks. The errors take the parameters as known.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> fit = ordstat.fit("PID ~ selfLR + (1 | income)", anes)
        >>> fit.random_effects().tail(2).round(2)
             group level       term  estimate  std_error
        22  income    23  Intercept      0.45       0.22
        23  income    24  Intercept      0.76       0.19
        """
        return random_effects(self._fit.fitted)

    # Tests

    @checked
    def smooth_terms(self, *, labels: Mapping[Any, str] | None = None) -> Table:
        """Give each smooth curve's effective degrees of freedom, and test that it is flat.

        ``s(x, by=g)`` has a curve for each level. To test that a curve is straight, or that
        the curves of the levels are alike, give the simpler fit to `anova`.

        Parameters
        ----------
        labels : dict, optional
            Names to print for columns and levels, as in `summary`.

        Returns
        -------
        Table
            A row for each curve. Its ``to_frame()`` has ``term``, ``edf``, ``df``,
            ``statistic``, ``p_value``, and the kind of ``test``.

        Examples
        --------
        >>> import ordstat
        >>> fit = ordstat.fit("PID ~ s(selfLR, k=7) + s(age)", ordstat.datasets.load("anes"))
        >>> fit.smooth_terms().to_frame().round(1)
                     term  edf  df  statistic  p_value  test
        0  s(selfLR, k=7)  5.1   6      388.7      0.0  Wald
        1          s(age)  1.0   1        5.5      0.0  Wald
        """
        named = (
            None if labels is None else labels_for(self._fit, labels, from_file=True)
        )
        return smooths.smooth_table(self._fit, named)

    def drop1(self) -> Table:
        """Test each term by dropping it, unless a higher-order term contains it.

        The tests are likelihood-ratio tests where those are valid. Otherwise, as with
        robust errors or ``firth=True``, they are Wald tests.

        Returns
        -------
        Table
            A row for each term. Its ``to_frame()`` has ``term``, ``df``, ``statistic``,
            ``p_value``, and the kind of ``test``.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.drop1().to_frame().round(3)
           term  df  statistic  p_value test
        0  Infl   2    110.549    0.000   LR
        1  Cont   1      8.356    0.004   LR
        """
        return term_tests.drop1(self._fit.terms, self._fit.is_tuned)

    def anova(self, *others: "Fit") -> Table:
        """Test every term of this fit or, given other fits, compare the nested models.

        Parameters
        ----------
        *others : Fit
            Smaller or larger models, in any order, with the same rows, family and link.
            Without them, each term is tested after all the others except those that
            contain it (type II tests), and then each random term is tested. A test of a
            variance has the boundary correction.

        Returns
        -------
        Table
            A row for each term, as from `drop1`. With other fits, a row for each model,
            smallest first, with its test against the one before it.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> table = fit.anova(fit.update(". ~ . + Type"))
        >>> table.to_frame()[["term", "aic", "df", "statistic"]].round(1)
                               term     aic   df  statistic
        0         Sat ~ Infl + Cont  3545.1  NaN        NaN
        1  Sat ~ Infl + Cont + Type  3495.1  3.0       55.9
        """
        if not others:
            return term_tests.type_two(self._fit.terms, self._fit.is_tuned)
        if not all(isinstance(other, Fit) for other in others):
            raise OptionError(
                "anova() takes other results of fit(), as in small.anova(large)."
            )
        fits = [each._fit for each in (self, *others)]
        for each in fits:
            each.require("rows in memory", "rows")
            # Robust errors that were asked for in one fit hold for all.
            if each.fitted.formula.random and any(f.specification.robust for f in fits):
                each.require("robust")
        fits = on_common_tables(fits)
        return term_tests.nested([(each.terms, each.statistics) for each in fits])

    @checked
    def wald_test(self, hypotheses: Any, *, alpha: float = 0.05) -> PlottedTable:
        """Test linear hypotheses about `params`, singly and together.

        Parameters
        ----------
        hypotheses : str, list of str, or dict of str by name
            Equations in the names of `params`, such as
            ``"temp[T.warm] = contact[T.yes]"``. An expression without ``=`` is tested
            against 0.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.

        Returns
        -------
        PlottedTable
            A row for each hypothesis, whose estimate is its left side minus its right.
            If there are several, a last row tests them together.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> table = fit.wald_test({"High - Medium": "Infl[T.High] = Infl[T.Medium]"})
        >>> table.to_frame()[["term", "estimate", "conf_low", "conf_high"]].round(2)
                    term  estimate  conf_low  conf_high
        0  High - Medium      0.71      0.47       0.95
        """
        self._fit.require("tests", "tests of hypotheses")
        tests = wald_tests(hypotheses, self.params, self._fit.variance, alpha)
        return wald_table(*tests, alpha, self._fit.variance)

    def brant(self) -> Table:
        """Test the assumption of proportional odds by Brant's test, overall and by term.

        It is for the "logit" model, without scale effects, a penalty or ``firth=True``.
        If the fit has nominal effects, only the terms without them are tested. Where ranks or
        levels are too sparse for Brant's binary fits, it gives score tests instead.

        Returns
        -------
        Table
            The overall test, then a row for each term. A small p-value is evidence that
            the effect differs between thresholds.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.brant().to_frame().round(2)
              term  df  statistic  p_value  test
        0  Overall   3       2.45     0.48  Wald
        1     Infl   2       0.77     0.68  Wald
        2     Cont   1       1.50     0.22  Wald
        """
        fit = self._fit
        binary = proportional_odds.brant_model(fit)
        freed = for_check_of(fit, "nominal")
        table = proportional_odds.brant(freed.fitted, freed.inference, binary)
        return _with_notes(table, check_notes(fit))

    def nominal_test(self) -> Table:
        """Test, term by term, whether its effect differs between thresholds.

        It is for the cumulative, adjacent and sequential models, without a penalty. Each
        term in turn is given free nominal effects. A term that has a shaped effect, from
        ``by_cut``, is thus tested for whether its shape is enough.

        Returns
        -------
        Table
            A row for each term, as from `drop1`. A small p-value suggests passing that
            term as ``nominal=``.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.nominal_test().to_frame().round(2)
           term  df  statistic  p_value test
        0  Infl   2       0.92     0.63   LR
        1  Cont   1       1.88     0.17   LR
        """
        fit = self._fit
        fit.require("nominal test")
        terms = for_check_of(fit, "nominal").terms
        table = proportional_odds.added_effects(
            terms, "nominal", fit.is_tuned, has_brant=proportional_odds.has_brant(fit)
        )
        return _with_notes(table, check_notes(fit))

    def scale_test(self) -> Table:
        """Test, term by term, whether it changes the spread of the latent scale.

        It is for the cumulative links, without a penalty or ``firth=True``. Each term in
        turn is given scale effects.

        Returns
        -------
        Table
            A row for each term, as from `drop1`. A small p-value suggests passing that
            term as ``scale=``.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.scale_test().to_frame().round(2)
           term  df  statistic  p_value test
        0  Infl   2       0.90     0.64   LR
        1  Cont   1       2.62     0.11   LR
        """
        fit = self._fit
        fit.require("scale test")
        terms = for_check_of(fit, "scale").terms
        table = proportional_odds.added_effects(terms, "scale", fit.is_tuned)
        return _with_notes(table, check_notes(fit))

    @checked
    def goodness_of_fit(self, groups: int = 10) -> Table:
        """Test whether the model fits the data.

        Lipsitz's test is always given. The deviance and Pearson's test are added if the
        fit has likelihood-ratio tests and most cells have an expected count of 5 or more.

        Parameters
        ----------
        groups : int
            How many groups Lipsitz's test makes of the rows, by predicted rank. It makes
            fewer if many rows share a prediction.

        Returns
        -------
        Table
            A row for each test. A small p-value is evidence against the model.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.goodness_of_fit().to_frame().round(2)
               term  df  statistic  p_value     test
        0   Lipsitz   2       0.58     0.75       LR
        1  Deviance   7       4.54     0.72       LR
        2   Pearson   7       4.51     0.72  Pearson
        """
        fit = self._fit
        fit.require("goodness of fit", "rows in memory", "tests")
        table = diagnostics.goodness_of_fit(fit.inference, groups)
        return _with_notes(table, check_notes(fit, is_freed=False))

    @checked
    def residuals(
        self,
        kind: Literal["probability", "surrogate"] = "probability",
        *,
        seed: int = DEFAULT_SEED,
    ) -> "pd.Series[float]":
        """Return a residual for each row that was used.

        Parameters
        ----------
        kind : {"probability", "surrogate"}
            "probability" is the chance of a lower rank than the observed one, minus that
            of a higher one. "surrogate" is a random draw of the latent error. If the
            model is right, the draws follow the link's distribution, or the standard
            normal in a model without a latent link.
        seed : int
            Fixes the draws of the surrogate residuals.

        Returns
        -------
        Series
            The residuals, under the data's index.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> fit = ordstat.fit("PID ~ age + selfLR", anes)
        >>> fit.residuals().head(3).round(2)
        0    0.33
        1   -0.08
        2    0.37
        Name: probability, dtype: float64
        """
        fit = self._fit
        fit.require("residuals")
        return diagnostics.residuals(
            fit.fitted.predictor, fit.training_in_memory.rows, kind, seed
        )

    def influence(self) -> pd.DataFrame:
        """Estimate how much the parameters would change if each row were left out.

        The change is approximated by one Newton step. If a row has a frequency weight,
        only one of its cases is left out.

        Returns
        -------
        DataFrame
            ``cooks_distance``, ``leverage``, and ``dfbeta_<name>`` for each parameter,
            which is its estimate minus the estimate without the case. Past 2,000
            parameters, the thresholds have none.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> fit = ordstat.fit("PID ~ age + selfLR", anes)
        >>> worst = fit.influence().nlargest(3, "cooks_distance")
        >>> worst[["cooks_distance", "dfbeta_selfLR"]].round(3)
             cooks_distance  dfbeta_selfLR
        495           0.006         -0.007
        115           0.006         -0.006
        66            0.005         -0.009
        """
        fit = self._fit
        fit.require("influence")
        return row_influence(
            fit.predictor, fit.training_in_memory.rows, fit.fitted.parameter_names()
        )

    # Effects

    @checked
    def probabilities(
        self,
        new: Any = None,
        *,
        outcome: OutcomeName | None = None,
        at_least: Any = None,
        q: Any = None,
        cumulative: bool = False,
        alpha: float = 0.05,
        time: float | None = None,
        random: Random = None,
        unseen: Unseen = "error",
        extrapolate: bool = False,
    ) -> pd.DataFrame:
        """Return each row's probability of each rank, or another outcome, with its interval.

        Parameters
        ----------
        new : table, optional
            The rows to predict; by default, the fit's own data.
        outcome : {"rank", "at_least", "mean", "quantile", "latent"}, optional
            Give the probability of each rank (the default), that of each rank or a higher
            one, the mean, a quantile, or the linear predictor less the mean threshold. A
            mean uses the ranks' own numbers, or else 1, 2, ...
        at_least : rank, number or list, optional
            Give only the probability of this rank or a higher one. If the ranks are
            numbers, any number between them will do.
        q : float or list, optional
            Give this quantile, such as 0.9; "quantile" alone gives the median. It is
            interpolated if the ranks are numbers, and is otherwise one of the ranks.
        cumulative : bool
            Give the probability of each rank or a lower one. The highest is left out.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        time : float, optional
            For a model of transitions, the later time to predict, as in `predict_proba`.
        random : {"conditional", "marginal"}, optional
            For a model with random terms, as in `predict_proba`. The intervals allow for
            the error in the parameters; a group's own effect is integrated out.
        unseen : {"error", "missing"}
            What to do with a level that the model never saw, as in `predict_proba`.
        extrapolate : bool
            Accept values far outside the training range, as in `predict_proba`.

        Returns
        -------
        DataFrame
            A row for each row and rank, under the index of `new`: ``group`` (the rank or
            `q`), ``estimate``, ``std_error``, ``conf_low`` and ``conf_high``. The intervals
            stay on the scale. A model without coefficients gives only estimates.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.probabilities({"Infl": ["High"], "Cont": ["Low"]}).round(2)
            group  estimate  std_error  conf_low  conf_high
        0     Low      0.21       0.02      0.18       0.25
        0  Medium      0.25       0.01      0.22       0.27
        0    High      0.54       0.03      0.49       0.59
        """
        fit = self._fit
        asked = Outcome.of(outcome, at_least, q, cumulative=bool(cumulative))
        table = predictions.designed(
            fit, new, random, Drift.of(fit, unseen, extrapolate, time)
        )
        variance = fit.any_variance
        frame = outcome_frame(fit.fitted, variance, table, asked, alpha)
        parameters.warn_if_withheld(variance)
        return frame

    @checked
    def average_probabilities(
        self,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        outcome: OutcomeName | None = None,
        at_least: Any = None,
        q: Any = None,
        cumulative: bool = False,
        average: Literal["rows", "balanced"] = "rows",
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
    ) -> PlottedTable:
        """Return each rank's probability, or another outcome, averaged over the rows of the fit.

        Parameters
        ----------
        by : str or list, optional
            Average within each group of these columns. The groups of a random term have
            their own effects here.
        at : dict, optional
            Set predictors to these values in every row, as in ``{"age": [30, 60]}``.
        outcome : {"rank", "at_least", "mean", "quantile", "latent"}, optional
            What to average, as in `probabilities`. A quantile is that of the average
            probabilities.
        at_least : rank, number or list, optional
            Only the probability of this rank or a higher one, as in `probabilities`.
        q : float or list, optional
            The quantile, as in `probabilities`.
        cumulative : bool
            Give the probability of each rank or a lower one. The highest is left out.
        average : {"rows", "balanced"}
            Average over the rows, or over a balanced grid, as in `contrasts`.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for columns, levels and ranks.

        Returns
        -------
        PlottedTable
            A row for each rank, in each combination of `at` and `by`. Its ``to_frame()``
            has those columns, then the columns of `probabilities`. Its ``plot()`` draws
            them along the first of those columns.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.average_probabilities(at={"Cont": ["Low", "High"]}).to_frame().round(2)
           Cont   group  estimate  std_error  conf_low  conf_high
        0   Low     Low      0.37       0.02      0.34       0.40
        1   Low  Medium      0.27       0.01      0.25       0.29
        2   Low    High      0.36       0.02      0.33       0.40
        3  High     Low      0.31       0.01      0.29       0.34
        4  High  Medium      0.26       0.01      0.24       0.28
        5  High    High      0.42       0.01      0.39       0.45
        """
        asked = Outcome.of(outcome, at_least, q, cumulative=bool(cumulative))
        scenarios = scenarios_of(self._fit, at, by, alpha, asked).averaged(average)
        return averages.averages_table(scenarios, labels_for(self._fit, labels))

    @checked
    def margins(
        self,
        variables: Any = None,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        outcome: OutcomeName | None = None,
        at_least: Any = None,
        q: Any = None,
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
    ) -> PlottedTable:
        """Return each predictor's average effect on the probabilities, or on another outcome.

        A factor's levels are compared with its reference, and a 0/1 column's 1 with 0.
        For a numeric predictor, the effect is the slope. Where there is no slope, as with
        trees, a quantile or a term such as ``cut(age, 3)``, the predictor's upper quartile
        is compared with its lower.

        Parameters
        ----------
        variables : str, list or dict, optional
            Columns of the data; by default, every predictor. A dict gives two values to
            compare, as in ``{"age": (30, 60)}``.
        by : str or list, optional
            Average within each group of these columns.
        at : dict, optional
            Set predictors to these values in every row, as in ``{"age": [30, 60]}``.
        outcome : {"rank", "at_least", "mean", "quantile", "latent"}, optional
            What changes, as in `average_probabilities`; by default, each rank's probability.
        at_least : rank, number or list, optional
            Only the probability of this rank or a higher one, as in `probabilities`.
        q : float or list, optional
            The quantile, as in `probabilities`.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for columns, levels and ranks.

        Returns
        -------
        PlottedTable
            A row for each effect and rank, which ``plot()`` draws. Its ``to_frame()`` has ``term``,
            ``contrast``, any columns of `at` and `by`, ``group`` (the rank), and the
            numeric columns of `tidy`, including ``df`` when the tests are t tests.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> effects = fit.margins("Cont").to_frame()
        >>> effects[["contrast", "group", "estimate", "std_error"]].round(3)
             contrast   group  estimate  std_error
        0  High - Low     Low    -0.058      0.020
        1  High - Low  Medium    -0.003      0.002
        2  High - Low    High     0.061      0.021
        """
        asked = Outcome.of(outcome, at_least, q)
        scenarios = scenarios_of(self._fit, at, by, alpha, asked)
        return margins(scenarios, variables, labels_for(self._fit, labels))

    @checked
    def contrasts(
        self,
        variable: str | Sequence[str],
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        pairs: Pairs | Sequence[Pairs] = "reference",
        adjust: Literal["auto", "tukey", "holm", "bonferroni", "none"] = "auto",
        average: Literal["rows", "balanced"] = "rows",
        outcome: OutcomeName | None = None,
        at_least: Any = None,
        q: Any = None,
        better: Better = "higher",
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
    ) -> PlottedTable:
        """Compare the levels of a predictor, allowing for the number of comparisons.

        Parameters
        ----------
        variable : str or list of str
            The predictor's column. A list gives differences of differences, which ask
            whether one predictor's gap differs by another. A number in such a list is
            compared by its slope, unless `at` gives it values.
        by : str or list, optional
            Compare within each group of these columns.
        at : dict, optional
            Set predictors to these values in every row. Values for `variable` itself are
            the levels to compare, in order, so it may be numeric.
        pairs : {"reference", "all", "consecutive", "trend"} or list
            Compare each level with the reference, with every other, or with the one before;
            or give the linear, quadratic and higher trends. A list has one for each predictor.
        adjust : {"auto", "tukey", "holm", "bonferroni", "none"}
            How p-values and intervals allow for the comparisons within each group of `by`
            and `at`. "auto" is Tukey's method for all pairs of one predictor, and Holm's
            otherwise. Holm's p-values come with Bonferroni's intervals.
        average : {"rows", "balanced"}
            Average the other predictors over the rows, or over the grid of R's emmeans,
            which weights the levels of factors equally and holds numbers at their means.
        outcome : {"rank", "at_least", "mean", "quantile", "latent"}, optional
            What to compare, as in `average_probabilities`; by default, the latent value.
        at_least : rank, number or list, optional
            Only the probability of this rank or a higher one, as in `probabilities`.
        q : float or list, optional
            The quantile, as in `probabilities`.
        better : {"higher", "lower"}
            Which ranks are good. A ratio above 1 is then a benefit, and "at_least" means a
            rank or a better one. A mean keeps the direction of the scale.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for columns, levels and ranks.

        Returns
        -------
        PlottedTable
            Its ``to_frame()`` has the columns of `margins`. A ``contrast`` is "b - a", the
            later level less the earlier. If the model has odds ratios, or its family's own
            ratios, they are in ``odds_ratio``, ``odds_ratio_low`` and ``odds_ratio_high``.
            A contrast that cannot be estimated is NaN, and a note names it. With several
            predictors, ``p_interaction`` tests each block's differences together.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> frame = fit.contrasts("Infl", pairs="all").to_frame()
        >>> frame[["contrast", "estimate", "conf_low", "conf_high", "odds_ratio"]].round(2)
                contrast  estimate  conf_low  conf_high  odds_ratio
        0   Medium - Low      0.58      0.34       0.82        1.78
        1     High - Low      1.29      0.99       1.58        3.62
        2  High - Medium      0.71      0.42       1.00        2.03
        """
        asked = Outcome.of(outcome, at_least, q, default="latent").towards(better)
        scenarios = scenarios_of(self._fit, at, by, alpha, asked)
        names = labels_for(self._fit, labels, from_file=True)
        return contrasts(scenarios, variable, pairs, adjust, average, better, names)

    # Trials

    @checked
    def treatment_effects(
        self,
        variable: str,
        *,
        at_least: Any = None,
        q: Any = None,
        outcome: OutcomeName | None = None,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        better: Better = "higher",
        control: Hashable | None = None,
        method: TrialMethod = "augmented",
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
    ) -> PlottedTable:
        """Return the measures by which a trial reports the effect of its treatment.

        They are standardised: every patient is set to each arm in turn, and the predicted
        probabilities are averaged. The common odds ratio alone is conditional on the
        covariates, and it alone assumes proportional odds.

        With transitions, they compare the states at a time, which by default is the last, and
        there is no odds ratio.

        Parameters
        ----------
        variable : str
            The column of arms. Each is compared with the control.
        at_least : rank or list of ranks, optional
            The risk difference and risk ratio are for this rank or a better one. Without
            it they are left out, unless there are only two ranks. If the ranks are numbers,
            any number between them will do.
        q : float or list, optional
            Also compare these quantiles, if the ranks are numbers. With more than 50
            values, the default is the median.
        outcome : {"rank", "at_least", "mean", "quantile", "latent"}, optional
            Give only the wins, the risks, the means, the quantiles or the odds ratio.
        by : str or list, optional
            Standardise within each group of these columns, such as each visit.
        at : dict, optional
            Set predictors to these values in every row, as in ``{"week": 12}``.
        better : {"higher", "lower"}
            Which ranks are good, and so what counts as a win. The mean difference keeps
            the direction of the scale.
        control : level, optional
            The control arm. By default it is the reference level. If only sorting chose
            that level, an arm with a name such as "Placebo" or "Control" takes its place.
        method : {"augmented", "model"}
            "augmented" corrects the predictions by each arm's residuals, so that without
            covariates the risks are the observed shares. With random terms, ranges or
            transitions, it fits the model again with the arm's effect free at each threshold.
            "model" takes the predictions as they are, as R's marginaleffects does.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for columns, levels and ranks.

        Returns
        -------
        PlottedTable
            Its ``to_frame()`` has a row for each ``contrast`` and ``measure``:
            "odds_ratio" (if the model has one), "risk_difference", "risk_ratio",
            "mean_difference", "quantile_difference" (with its ``q``), "mann_whitney" and
            "win_odds". The estimate, error and interval are on the measure's own scale.
            ``control`` and ``treated`` have each arm's risk, mean or quantile. A risk's row
            has its rank in ``at_least``, and the observed
            ``events_control``, ``n_control``, ``events_treated`` and ``n_treated``.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> frame = fit.treatment_effects("Cont", at_least="High").to_frame()
        >>> frame[["measure", "estimate", "conf_low", "conf_high"]].round(2)
                   measure  estimate  conf_low  conf_high
        0       odds_ratio      1.31      1.09       1.57
        1  risk_difference      0.05      0.00       0.09
        2       risk_ratio      1.13      1.01       1.28
        3  mean_difference      0.12      0.04       0.20
        4     mann_whitney      0.54      0.51       0.56
        5         win_odds      1.16      1.05       1.29
        """
        fit = self._fit
        fit.require("treatment effects")
        read = paths_of if fit.fitted.schedule else scenarios_of
        scenarios = read(fit, at, by, alpha)
        names = labels_for(fit, labels, from_file=True).with_factors(
            scenarios.population
        )
        trial = read_trial(scenarios, variable, better, control)
        asked = Measures.of(fit.fitted, trial.sign, outcome, at_least, q)
        effects = trial_effects(fit, scenarios, trial, asked, method)
        return treatment_table(effects, names)

    @checked
    def occupancy(
        self,
        variable: str | None = None,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
    ) -> PlottedTable:
        """Return each state's probability at each time, from a model of transitions.

        Every subject is followed from its own baseline state, and the results are averaged.

        Parameters
        ----------
        variable : str, optional
            The column of arms. Every subject is set to each in turn.
        by : str or list, optional
            Average within each group of these columns, which must not change within a subject.
        at : dict, optional
            The times to show, as in ``{"day": [7, 14, 28]}``; by default, all. It also sets
            predictors in every row, and the previous state that it sets is the baseline's.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for columns, levels and ranks.

        Returns
        -------
        PlottedTable
            Its ``plot()`` stacks the states. Its ``to_frame()`` has columns for the variable,
            the time and the state, which is ``group``. If nothing but the time is set, it also
            has the ``observed`` share, allowing for dropout, and ``n_observed``.

        Examples
        --------
        >>> import ordstat
        >>> days = ordstat.datasets.load("daily_status")
        >>> steps = ordstat.Transitions("id", "day", absorbing="Dead")
        >>> fit = ordstat.fit("status ~ previous(status) + arm + day", days, transitions=steps)
        >>> frame = fit.occupancy("arm", at={"day": 28}).to_frame()
        >>> frame.query("group == 'Dead'")[["arm", "day", "estimate"]].round(2)
               arm  day  estimate
        4  Control   28      0.08
        9     Drug   28      0.04
        """
        return occupancy.occupancy_table(self._fit, variable, at, by, alpha, labels)

    @checked
    def time_in_state(
        self,
        variable: str,
        *,
        states: Any = None,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        control: Hashable | None = None,
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
    ) -> PlottedTable:
        """Compare the arms' mean time in each state, from a model of transitions.

        The time is the sum of `occupancy` over the steps, and the baseline does not count.

        Parameters
        ----------
        variable : str
            The column of arms. Each is compared with the control.
        states : rank, list of ranks or dict of such, optional
            One set of states, or several by name, as in ``{"In hospital": [2, 3]}``. By default
            each state has a row.
        by : str or list, optional
            Average within each group of these columns, as in `occupancy`.
        at : dict, optional
            The time up to which to count, as in ``{"day": 14}``; by default, the last. It also
            sets predictors, as in `occupancy`.
        control : level, optional
            The control arm, as in `treatment_effects`.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for columns, levels and ranks.

        Returns
        -------
        PlottedTable
            Its ``to_frame()`` has a row for each ``contrast`` and state, which is ``group``.
            ``estimate`` is ``treated`` less ``control``, and those have errors of their own.

        Examples
        --------
        >>> import ordstat
        >>> days = ordstat.datasets.load("daily_status")
        >>> steps = ordstat.Transitions("id", "day", absorbing="Dead")
        >>> fit = ordstat.fit("status ~ previous(status) + arm + day", days, transitions=steps)
        >>> frame = fit.time_in_state("arm", states="Home").to_frame()
        >>> frame[["group", "control", "treated", "estimate"]].round(1)
          group  control  treated  estimate
        0  Home     14.6     18.3       3.7
        """
        return occupancy.time_in_state_table(
            self._fit, variable, states, at, by, control, alpha, labels
        )

    @checked
    def simulate(
        self, data: Any = None, *, n: int = 1, seed: int = DEFAULT_SEED
    ) -> pd.DataFrame:
        """Draw responses from the model, taking its estimates for the truth.

        Random effects are drawn anew for every group. The rows of a cluster are correlated, as
        far as the fit's own were. With transitions, each subject gets a whole path.

        Parameters
        ----------
        data : table, optional
            The rows to draw for; by default, the fit's own data. With transitions, a subject's
            path starts from its first known state.
        n : int
            The number of draws.
        seed : int
            Fixes the draws.

        Returns
        -------
        DataFrame
            The columns ``sim_1``, ``sim_2`` and so on, under the index of `data`. A row with a
            frequency is repeated for each of its cases, and one with a missing predictor has no
            draws. With transitions the index is the subject and the time, and an absorbing
            state is carried forward.

        Examples
        --------
        >>> import ordstat
        >>> wine = ordstat.datasets.load("wine")
        >>> ordstat.fit("rating ~ temp + (1 | judge)", wine).simulate(n=3).shape
        (72, 3)
        """
        return simulated(self._fit, data, n, seed)

    @checked
    def power(
        self,
        term: str,
        n: Any = None,
        *,
        power: float = 0.8,
        effect: Any = None,
        alpha: float = 0.05,
        simulations: int = 1000,
        seed: int = DEFAULT_SEED,
        n_jobs: int | None = None,
    ) -> PowerTable:
        """Find the power of a term's test, or the size that it needs, with this fit as the pilot.

        Each study repeats the pilot's units, draws their responses as `simulate` does, and is
        fitted and tested as the pilot was.

        Parameters
        ----------
        term : str
            A term or a column. It is tested together with every term that holds it, so "arm"
            covers ``arm:day`` too.
        n : int or list of int, optional
            The sizes to simulate. They count subjects, clusters or groups if the fit has any,
            and otherwise rows. By default, the size that has the wanted `power` is searched for.
        power : float
            The chance of a significant result that the needed size is to give.
        effect : float or dict, optional
            The true coefficient, such as a log odds ratio, in place of the pilot's estimate.
            For several, pass a dict by their names in `params`. The others move as they would
            in a refit, so that the ranks keep about their overall shares.
        alpha : float
            The level of the two-sided test.
        simulations : int
            The number of studies of each size.
        seed : int
            Fixes the simulation.
        n_jobs : int, optional
            The number of worker processes; -1 uses every core.

        Returns
        -------
        PowerTable
            A table with ``n`` and ``power``. Its ``to_frame()`` has a row for each size, with
            the simulation's ``std_error`` and interval, and ``n_needed`` as scaled from it.

        Examples
        --------
        >>> import ordstat
        >>> pilot = ordstat.fit("rating ~ temp + contact", ordstat.datasets.load("wine"))
        >>> round(pilot.power("contact", 150, effect=1, simulations=100).power, 1)
        0.9
        """
        return power_table(
            self._fit,
            term,
            n,
            power=power,
            effect=effect,
            alpha=alpha,
            n_studies=simulations,
            seed=seed,
            n_jobs=n_jobs,
        )

    @checked
    def subgroups(
        self,
        variable: str,
        within: Any,
        *,
        better: Better = "higher",
        control: Hashable | None = None,
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
    ) -> PlottedTable:
        """Return a treatment's effect in subgroups, with counts and tests of interaction.

        For each column of `within`, the model is fitted again with that column as a factor
        and its interaction with the treatment.

        Parameters
        ----------
        variable : str
            The column of arms.
        within : str or list of str
            The columns whose levels are the subgroups. They need not be in the model.
        better : {"higher", "lower"}
            Which ranks are good. An odds ratio above 1 then favours the treatment.
        control : level, optional
            The control arm, as in `treatment_effects`.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for columns, levels and ranks.

        Returns
        -------
        PlottedTable
            Its ``to_frame()`` has ``subgroup`` (the column, or "Overall"), ``level``, ``n``,
            ``n_control``, ``n_treated``, the columns of `contrasts`, and ``p_interaction``.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> frame = fit.subgroups("Cont", "Infl").to_frame()
        >>> frame[["level", "n", "odds_ratio", "p_interaction"]].tail(3).round(2)
            level      n  odds_ratio  p_interaction
        1     Low  627.0        1.19           0.75
        2  Medium  659.0        1.37           0.75
        3    High  395.0        1.40           0.75
        """
        report = subgroups(self._fit, variable, within, better, control, alpha, labels)
        return _with_notes(report.table(), subgroups_note(self._fit.analysis))

    # Validation

    @checked
    def tipping_point(
        self,
        variable: str,
        *,
        deltas: Any = None,
        at: Mapping[str, Any] | None = None,
        better: Better = "higher",
        control: Hashable | None = None,
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
    ) -> PlottedTable:
        """Show how a treatment's effect changes if the treated who dropped out did worse.

        The fit needs ``impute=``. Each row shifts the imputed outcomes of the treated arms on
        the latent scale, as ``Impute(delta=)`` does, and pools the fits again. The effect is the
        latent contrast with the control or, if the model has no single one, that in mean rank.

        Parameters
        ----------
        variable : str
            The column of the arms.
        deltas : list of float, optional
            The shifts, in place of any that the fit gives the treated. A negative one moves
            towards lower ranks. By default there are nine,
            from none to one that should be about enough to remove the effect.
        at : dict, optional
            One value for other predictors, such as the last visit.
        better : {"higher", "lower"}
            Which ranks are a benefit. The default shifts go the other way.
        control : optional
            The control arm, as in `treatment_effects`.
        alpha : float
            One less the intervals' confidence.
        labels : dict, optional
            Your own words for columns and levels.

        Returns
        -------
        PlottedTable
            Its note gives the shift at which the interval reaches no effect, and ``plot()`` draws
            it. Its ``to_frame()`` has ``delta`` and the columns of `contrasts`.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> anes["graduate"] = anes.educ > 5
        >>> anes.loc[::3, "PID"] = None
        >>> fit = ordstat.fit("PID ~ graduate + age", anes, impute=ordstat.Impute(5, by="graduate"))
        >>> table = fit.tipping_point("graduate", deltas=[0, -1, -2])
        >>> table.to_frame().estimate.is_monotonic_decreasing
        True
        """
        result = tipping(self._fit, variable, deltas, at, better, control, alpha)
        return tipping_table(result, labels_for(self._fit, labels, from_file=True))

    @property
    def imputations(self) -> Imputations:
        """The tables that ``impute=`` completed, with a summary and plots to check them.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> anes.loc[::4, "selfLR"] = None
        >>> ordstat.fit("PID ~ selfLR", anes, impute=3).imputations
        <Imputations: 3 tables of 944 rows, with selfLR filled>
        """
        analysis = self._fit.analysis
        if not analysis.specification.impute:
            raise UnsupportedError(
                "This fit has imputed nothing. Fit it with impute=20."
            )
        return imputations_of(analysis, self._fit.fitted.candidate, analysis.chains)

    @checked
    def validate(
        self,
        data: Any = None,
        *,
        resamples: int = 200,
        weights: Any = None,
        random: Random = None,
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
        n_jobs: int | None = None,
    ) -> PlottedTable:
        """Measure how well the model orders new rows, and how well it is calibrated.

        Parameters
        ----------
        data : table, optional
            New rows with known ranks. Without them, the measures on the fit's own rows are
            corrected for optimism by the bootstrap, which keeps clusters and groups whole.
        resamples : int
            How many bootstrap samples to draw, at least 20. They follow the fit's seed.
            With `data`, they give only the intervals, and nothing is refitted.
        weights : str or array, optional
            Frequencies of the rows of `data`, as in `score`.
        random : {"conditional", "marginal"}, optional
            For a model with random terms, as in `predict_proba`. Without `data`, the
            predictions are for new groups.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for columns, levels and ranks.
        n_jobs : int, optional
            How many processes share the refits; -1 uses every core.

        Returns
        -------
        PlottedTable
            Its ``to_frame()`` has a row for each ``measure``: "concordance", "somers_d",
            "rps", "calibration_slope" and "calibration_intercept". The bootstrap adds
            ``apparent`` and ``optimism`` to the corrected ``estimate``. Its ``plot()`` draws
            the calibration curves.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> fit = ordstat.fit("PID ~ age + selfLR", anes.iloc[::2])
        >>> frame = fit.validate(anes.iloc[1::2], resamples=50).to_frame()
        >>> frame[["measure", "estimate"]].round(2)
                         measure  estimate
        0            concordance      0.76
        1               somers_d      0.53
        2                    rps      0.89
        3      calibration_slope      1.04
        4  calibration_intercept     -0.01
        """
        fit = self._fit
        validation.check_options(resamples, alpha)
        options = (resamples, alpha, random)
        names = labels_for(fit, labels, from_file=True)
        if rows := read_new_rows(fit, data, weights, random, n_jobs):
            return validation.on_new_rows(fit.fitted, rows, *options, names)
        return validation.by_bootstrap(
            fit.fitted, fit.observed, *options, n_jobs, names
        )

    @checked
    def importance(
        self,
        data: Any = None,
        *,
        metric: Literal["rps", "log_loss"] = "rps",
        weights: Any = None,
        random: Random = None,
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
        n_jobs: int | None = None,
    ) -> PlottedTable:
        """Measure how much worse the predictions get when each predictor is shuffled.

        A predictor is a column of the data, with all its dummies, splines and interactions.

        Parameters
        ----------
        data : table, optional
            Held-out rows with known ranks. Without them the model is cross-validated.
        metric : {"rps", "log_loss"}
            The loss: the ranked probability score, or the log loss.
        weights : str or array, optional
            Frequencies of the rows of `data`, as in `score`.
        random : {"conditional", "marginal"}, optional
            For a model with random terms: as in `predict_proba` with `data`, and as in
            `ordstat.evaluate` without.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for columns, levels and ranks.
        n_jobs : int, optional
            How many processes share the folds; -1 uses every core.

        Returns
        -------
        PlottedTable
            A row for each ``term``, the most important first, with the increase in the loss
            as its ``estimate``. Its ``plot()`` draws them with their intervals.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> frame = ordstat.fit("PID ~ age + selfLR", anes).importance().to_frame()
        >>> frame[["term", "estimate", "std_error"]].round(2)
             term  estimate  std_error
        0  selfLR      0.72       0.04
        1     age      0.00       0.00
        """
        fit = self._fit
        fit.require("importance")
        importance.check_options(fit.fitted, metric, alpha)
        options = (metric, alpha, random)
        names = labels_for(fit, labels, from_file=True)
        if rows := read_new_rows(fit, data, weights, random, n_jobs):
            frame, notes = importance.on_new_rows(fit.fitted, rows, *options)
        else:
            frame, notes = importance.cross_validated(
                fit.fitted, fit.observed, *options, n_jobs
            )
        return importance_table(frame, metric, notes, alpha, names)

    # Predictions

    @checked
    def predict_proba(
        self,
        new: Any = None,
        *,
        time: float | None = None,
        random: Random = None,
        unseen: Unseen = "error",
        extrapolate: bool = False,
    ) -> pd.DataFrame:
        """Predict each row's probability of each rank.

        Parameters
        ----------
        new : table, optional
            The rows to predict; by default, the fit's own data. A Dask DataFrame is
            accepted, and the result is then a lazy Dask frame.
        time : float, optional
            For a model of transitions, the later time to predict. Each row of `new` then has a
            subject's state today, in the response's column, and today's time.
        random : {"conditional", "marginal"}, optional
            For a model with random terms. "conditional" uses what a group's training rows
            say of it, and integrates over what is still uncertain. "marginal" averages over
            groups, and needs no column of groups. By default a known group is conditional
            and a new one marginal.
        unseen : {"error", "missing"}
            Whether a level that the model never saw is refused, or counts as a missing value.
        extrapolate : bool
            Accept a predictor that is far outside its training range in most of 20 or more
            rows. By default that is refused, as it suggests other units.

        Returns
        -------
        DataFrame
            A column for each rank, lowest first, under the index of `new`. A row with a
            missing predictor has missing probabilities.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.predict_proba({"Infl": ["Low", "High"], "Cont": ["Low", "High"]}).round(2)
            Low  Medium  High
        0  0.49    0.26  0.25
        1  0.17    0.22  0.61
        """
        drift = Drift.of(self._fit, unseen, extrapolate, time)
        return predictions.predicted(
            self._fit, new, random, drift, predictions.proba_table
        )

    @checked
    def predict(
        self,
        new: Any = None,
        rule: Rule | None = None,
        *,
        time: float | None = None,
        random: Random = None,
        unseen: Unseen = "error",
        extrapolate: bool = False,
    ) -> pd.DataFrame:
        """Predict an interval of ranks for each row.

        Parameters
        ----------
        new : table, optional
            The rows to predict; by default, the fit's own data. A Dask DataFrame is
            accepted, and the result is then a lazy Dask frame.
        rule : Rule, optional
            How to choose each interval of ranks; by default, the fit's own rule.
        time : float, optional
            For a model of transitions, the later time to predict, as in `predict_proba`.
        random : {"conditional", "marginal"}, optional
            For a model with random terms, as in `predict_proba`.
        unseen : {"error", "missing"}
            What to do with a level that the model never saw, as in `predict_proba`.
        extrapolate : bool
            Accept values far outside the training range, as in `predict_proba`.

        Returns
        -------
        DataFrame
            ``lower`` and ``upper`` in the response's own labels, the ``n_ranks`` that
            the interval covers, and the model's ``probability`` that it holds the true
            rank. A row with a missing predictor has missing results. A `Referral` adds
            ``refer``, which is true for such a row too.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.predict({"Infl": ["Low", "High"], "Cont": ["Low", "High"]}).round(2)
          lower   upper  n_ranks  probability
        0   Low  Medium        2         0.75
        1  High    High        1         0.61
        """
        drift = Drift.of(self._fit, unseen, extrapolate, time)
        request = predictions.Request(
            usable_rule(self._fit, rule, random, new), drift, random
        )
        table = partial(predictions.interval_table, request=request)
        return predictions.predicted(self._fit, new, random, drift, table)

    @checked
    def augment(
        self,
        new: Any = None,
        rule: Rule | None = None,
        *,
        time: float | None = None,
        random: Random = None,
        unseen: Unseen = "error",
        extrapolate: bool = False,
    ) -> pd.DataFrame:
        """Return a copy of the data with the predictions added as columns.

        Parameters
        ----------
        new : table, optional
            The rows to predict; by default, the fit's own data. A Dask DataFrame is
            accepted, and the result is then a lazy Dask frame.
        rule : Rule, optional
            How to choose each interval of ranks; by default, the fit's own rule.
        time : float, optional
            For a model of transitions, the later time to predict, as in `predict_proba`.
        random : {"conditional", "marginal"}, optional
            For a model with random terms, as in `predict_proba`.
        unseen : {"error", "missing"}
            What to do with a level that the model never saw, as in `predict_proba`.
        extrapolate : bool
            Accept values far outside the training range, as in `predict_proba`.

        Returns
        -------
        DataFrame
            The data, the columns of `predict`, and each rank's probability as
            ``p_<rank>``; with over 200 ranks, the ``median`` in place of those.
            For new rows of a model with numeric predictors, ``outside`` names
            any that is far outside its training range. If the data already have one of these
            names, the new column's name ends in ``_fit``.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl", housing, weights="Freq")
        >>> fit.augment({"Infl": ["Low", "High"]}).round(2)
           Infl lower upper  n_ranks  probability  p_Low  p_Medium  p_High
        0   Low   Low  High        3         1.00   0.45      0.27    0.28
        1  High  High  High        1         0.57   0.19      0.24    0.57
        """
        drift = Drift.of(self._fit, unseen, extrapolate, time)
        request = predictions.Request(
            usable_rule(self._fit, rule, random, new), drift, random
        )
        table = partial(predictions.augmented, request=request, are_new=new is not None)
        return predictions.predicted(self._fit, new, random, drift, table)

    @checked
    def score(
        self,
        new: Any = None,
        rule: Rule | None = None,
        *,
        beta: float | None = None,
        weights: Any = None,
        random: Random = None,
        unseen: Unseen = "error",
        extrapolate: bool = False,
    ) -> "pd.Series[float]":
        """Score the predictions against the true ranks.

        Parameters
        ----------
        new : table, optional
            Rows with the predictors and the response. The default is the fit's own data,
            whose scores flatter the model. A Dask DataFrame is accepted, and is scored
            over its partitions.
        rule : Rule, optional
            How to choose each interval of ranks; by default, the fit's own rule.
        beta : float, optional
            Adds the score ``f_beta`` with this beta. It does not change the predictions.
        weights : str or array, optional
            Frequencies. By default, the fit's weights column if `new` has it.
        random : {"conditional", "marginal"}, optional
            For a model with random terms, as in `predict_proba`.
        unseen : {"error", "missing"}
            What to do with a level that the model never saw, as in `predict_proba`.
        extrapolate : bool
            Accept values far outside the training range, as in `predict_proba`.

        Returns
        -------
        Series
            ``f1``, ``recall``, ``precision``, ``mean_size``, ``linear_loss``,
            ``log_loss`` and ``rps``. A `Referral` adds the share ``referred``, and the
            ``error_rate`` among the rest. Its name is "held-out", or else "apparent" or
            "partly apparent" if all or some of the rows were used in fitting.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> fit = ordstat.fit("PID ~ age + selfLR", anes.iloc[::2])
        >>> fit.score(anes.iloc[1::2]).round(2)
        f1             0.42
        recall         0.63
        precision      0.33
        mean_size      2.10
        linear_loss    1.39
        log_loss       1.62
        rps            0.89
        Name: held-out, dtype: float64
        """
        rule = usable_rule(self._fit, rule, random, new)
        if beta is not None:
            check_number("beta", beta, above=0, below=1e100)
        if new is None:
            self._fit.require("own scores")
        drift = Drift.of(self._fit, unseen, extrapolate)
        return scores(self._fit, new, rule, beta, weights, random, drift)

    @checked
    def calibrate(
        self,
        data: Any,
        rule: Coverage | Referral | None = None,
        *,
        weights: Any = None,
        random: Random = None,
        unseen: Unseen = "error",
        extrapolate: bool = False,
    ) -> "Fit":
        """Return the same model, with a `Coverage` or `Referral` rule calibrated on held-out rows.

        For new rows drawn like `data`, the rule then keeps its promise: the intervals hold the
        true rank at the stated rate on average, or the decisions keep their error rate with the
        stated confidence. Any clusters of the fit are allowed for, if `data` has their column.

        Parameters
        ----------
        data : table
            Rows with known ranks, none of which was used to fit the model.
        rule : Coverage or Referral, optional
            The default is the fit's own rule if it is one of these, and otherwise
            ``Coverage(0.9)``.
        weights : str or array, optional
            Frequencies of the rows of `data`, as in `score`.
        random : {"conditional", "marginal"}, optional
            For a model with random terms, as in `predict_proba`. The guarantee holds for
            rows that are predicted in the same way, with known or new groups as in `data`.
        unseen : {"error", "missing"}
            What to do with a level that the model never saw, as in `predict_proba`.
        extrapolate : bool
            Accept values far outside the training range, as in `predict_proba`.

        Returns
        -------
        Fit
            A new fit with the same estimates, which predicts by the calibrated rule.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> train, spare, test = anes.iloc[::3], anes.iloc[1::3], anes.iloc[2::3]
        >>> fit = ordstat.fit("PID ~ age + selfLR", train)
        >>> calibrated = fit.calibrate(spare, ordstat.Coverage(0.9))
        >>> calibrated.score(test)[["recall", "mean_size"]].round(2)
        recall       0.94
        mean_size    4.82
        Name: held-out, dtype: float64
        """
        drift = Drift.of(self._fit, unseen, extrapolate)
        return Fit(
            calibrated(self._fit, data, rule, weights, random, drift), self._file
        )

    @checked
    def referral_curve(
        self,
        data: Any = None,
        *,
        loss: Any = None,
        bar: Hashable = None,
        weights: Any = None,
        random: Random = None,
        alpha: float = 0.05,
    ) -> PlottedTable:
        """Show how the error rate falls as more of the doubtful rows are referred.

        Use it to choose a `Referral` rule's budget, error rate or cost.

        Parameters
        ----------
        data : table, optional
            Held-out rows with known ranks. Without them the model is cross-validated.
        loss : {"zero-one", "linear"} or matrix, optional
            As in `Referral`. Without it and `bar`, both are those of the fit's own rule, if that
            is a `Referral`. Otherwise the loss is zero-one.
        bar : rank, optional
            Decide only whether the rank is below this one.
        weights : str or array, optional
            Frequencies of the rows of `data`, as in `score`.
        random : {"conditional", "marginal"}, optional
            For a model with random terms, as in `triage`.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.

        Returns
        -------
        PlottedTable
            Its ``to_frame()`` has a row for about every tenth ``referred``, with the ``threshold``
            of expected loss that does so. The ``estimate`` is the error rate among the rest.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> curve = ordstat.fit("PID ~ selfLR + age", anes).referral_curve(bar="Independent")
        >>> curve.to_frame()[["referred", "estimate"]].iloc[[0, 5]].round(2)
           referred  estimate
        0       0.0      0.23
        5       0.5      0.11
        """
        check_number("alpha", alpha, above=0, below=1)
        if (
            loss is None
            and bar is None
            and isinstance(own := self._fit.asked_rule, Referral)
        ):
            loss, bar = own.loss, own.bar
        loss = read_loss("zero-one" if loss is None else loss, bar is not None)
        losses = Losses.of(loss, bar, self.levels)
        rows = scored_rows(self._fit, data, weights, random)
        return referral_table(rows, losses, loss, bar, alpha)

    @checked
    def decision_curve(
        self,
        at_least: Any,
        data: Any = None,
        *,
        thresholds: Any = None,
        name: str | None = None,
        weights: Any = None,
        random: Random = None,
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
    ) -> PlottedTable:
        """Show the net benefit of acting on the predicted risk of a rank or a higher one.

        Parameters
        ----------
        at_least : rank or number
            The event is this rank or a higher one.
        data : table, optional
            Held-out rows with known ranks. Without them the model is cross-validated.
        thresholds : list of float, optional
            The risks at which one might act; by default, round ones that span the predicted
            risks. The plot runs from the lowest to the highest.
        name : str, optional
            What the plot's legend calls the model.
        weights : str or array, optional
            Frequencies of the rows of `data`, as in `score`.
        random : {"conditional", "marginal"}, optional
            For a model with random terms, as in `triage`.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for the response and its ranks.

        Returns
        -------
        PlottedTable
            Its ``to_frame()`` has a row for each ``threshold``, with the share ``treated``, the
            net benefit as its ``estimate``, and that of ``treat_all``. To add a rival model to
            the plot, pass the first one's axes to its ``plot(ax=)``.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> fit = ordstat.fit("PID ~ selfLR + age", anes.iloc[::2])
        >>> curve = fit.decision_curve("Weak Republican", anes.iloc[1::2], thresholds=[0.2, 0.5])
        >>> curve.to_frame()[["threshold", "estimate", "treat_all"]].round(2)
           threshold  estimate  treat_all
        0        0.2      0.24       0.18
        1        0.5      0.14      -0.31
        """
        fit, asked = self._fit, risks.read_thresholds(thresholds)
        check_number("alpha", alpha, above=0, below=1)
        event_position(fit.fitted, at_least)
        names = labels_for(fit, labels, from_file=True)
        rows = scored_rows(fit, data, weights, random)
        return risks.decision_table(
            rows, fit.fitted, at_least, asked, name, alpha, names
        )

    @checked
    def agreement(
        self,
        data: Any = None,
        rule: Point | None = None,
        *,
        weights: Any = None,
        random: Random = None,
        alpha: float = 0.05,
    ) -> Agreement:
        """Measure how far the model agrees with the true ranks, as if it were a second grader.

        Parameters
        ----------
        data : table, optional
            Held-out rows with known ranks. Without them the model is cross-validated.
        rule : Point, optional
            Which single rank the model gives. The default is the fit's own rule if that is a
            `Point`, and otherwise the most probable rank.
        weights : str or array, optional
            Frequencies of the rows of `data`, as in `score`.
        random : {"conditional", "marginal"}, optional
            For a model with random terms, as in `triage`.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.

        Returns
        -------
        Agreement
            As from `ordstat.agreement`, with the true ranks as the first grader's.

        Examples
        --------
        >>> import ordstat
        >>> anes = ordstat.datasets.load("anes")
        >>> fit = ordstat.fit("PID ~ selfLR + age", anes.iloc[::2])
        >>> fit.agreement(anes.iloc[1::2]).to_frame()[["measure", "estimate"]].round(2)
                   measure  estimate
        0            exact      0.36
        1       within_one      0.69
        2     linear_kappa      0.49
        3  quadratic_kappa      0.63
        """
        check_number("alpha", alpha, above=0, below=1)
        point = single_rank_rule(self._fit.asked_rule) if rule is None else rule
        if not isinstance(point, Point):
            raise OptionError(
                'Agreement is for one rank, so its rule must be Point("mode") or Point("median").'
            )
        rows = scored_rows(self._fit, data, weights, random)
        return model_agreement(self._fit.fitted, rows, point, alpha)

    @checked
    def triage(
        self,
        bar: Hashable,
        data: Any = None,
        rule: Rule | None = None,
        *,
        weights: Any = None,
        random: Random = None,
    ) -> Table:
        """Count the rows whose interval is below a rank, at or above it, or across it.

        Use it to see how many cases the model could settle, and how often wrongly.

        Parameters
        ----------
        bar : rank
            The lowest rank that counts as a pass. It cannot be the lowest of `levels`.
        data : table, optional
            Held-out rows with known ranks. Without them the model is cross-validated.
        rule : Rule, optional
            How to choose each interval of ranks; by default, the fit's own rule.
        weights : str or array, optional
            Frequencies of the rows of `data`, as in `score`.
        random : {"conditional", "marginal"}, optional
            For a model with random terms: as in `predict_proba` with `data`, and as in
            `ordstat.evaluate` without.

        Returns
        -------
        Table
            The count, share and error rate of each of the three groups. An error is a
            true rank on the other side of the bar. For intervals across the bar, it is
            the error of taking the likelier side.

        Examples
        --------
        >>> import ordstat
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> fit.triage("High").to_frame().round(2)
                          Interval    Rows  Share  Error rate
        0        Wholly below High   197.0   0.12        0.29
        1  Wholly at or above High   395.0   0.23        0.42
        2  Across it: to an expert  1089.0   0.65        0.35
        """
        return triage_table(
            *run_of(self._fit, data, weights, rule, random), self.levels, bar
        )

    # Plots

    @checked
    def plot_effect(
        self,
        variable: str,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        outcome: OutcomeName | None = None,
        at_least: Any = None,
        q: Any = None,
        kind: Literal["lines", "stacked"] = "lines",
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw each rank's average probability, or another outcome, against one predictor.

        Parameters
        ----------
        variable : str
            The predictor to put on the horizontal axis.
        by : str or list, optional
            Draw a panel for each group of these columns. If the outcome is one number, such
            as the mean, the first column's groups share a panel, with a line each.
        at : dict, optional
            Set predictors to these values in every row, and draw them as for `by`. Values
            for `variable` itself choose the points along the axis.
        outcome : {"rank", "at_least", "mean", "quantile", "latent"}, optional
            What to draw, as in `average_probabilities`. By default it is each rank's
            probability or, with more than 50 values, the mean.
        at_least : rank, number or list, optional
            Only the probability of this rank or a higher one, as in `probabilities`.
        q : float or list, optional
            The quantile, as in `probabilities`.
        kind : {"lines", "stacked"}
            Draw each rank with its confidence interval, or stack the ranks.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for columns, levels and ranks.
        ax : Axes or array of Axes, optional
            Where to draw, with one Axes for each panel; by default, a new figure.

        Returns
        -------
        Axes, or array of Axes
            An array if `by` or `at` make several panels.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> ax = fit.plot_effect("Infl", labels={"Infl": "Influence"})
        >>> ax.get_xlabel(), ax.get_ylabel()
        ('Influence', 'Average probability')
        >>> pyplot.close(ax.figure)
        """
        usual = "mean" if is_continuous(self._fit.fitted) else "rank"
        asked = Outcome.of(outcome, at_least, q, default=usual)
        scenarios = partial(scenarios_of, self._fit, by=by, alpha=alpha, outcome=asked)
        return averages.plot_effect(
            scenarios,
            variable,
            as_list(by),
            at,
            kind,
            labels_for(self._fit, labels, from_file=True),
            ax,
        )

    @checked
    def plot_forest(
        self,
        *,
        estimate: EstimateKind | None = None,
        method: IntervalMethod = "wald",
        better: Better = "higher",
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw each effect with its confidence interval, as a forest plot.

        Parameters
        ----------
        estimate : {"odds_ratio", "coefficient"}, optional
            What to draw; by default, ratios if the model has them. The axis names the
            family's own ratio, such as the multinomial model's relative risk ratio. A spline
            is drawn as the contrast of its quartiles, unless "coefficient" is asked for.
        method : {"wald", "profile"}
            How the confidence intervals are made, as in `Fit.conf_int`.
        better : {"higher", "lower"}
            Which ranks are good. A benefit is drawn to the right.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for variables, levels or whole lines, as in `ordstat.table`.
        ax : Axes, optional
            Where to draw; by default, a new figure.

        Returns
        -------
        Axes
            The plot, with a line for each effect.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> ax = fit.plot_forest()
        >>> print(ax.get_xlabel())
        Odds ratio, Wald 95% CI
        >>> pyplot.close(ax.figure)
        """
        self._fit.require("coefficients")
        ratio = ratio_name(estimate, [self._fit.fitted])
        ends, used = parameters.intervals(self._fit, alpha, method)
        lines = labelled_estimates(
            self._fit.fitted,
            self._fit.variance,
            ends,
            labels_for(self._fit, labels),
            bool(ratio),
            better,
            alpha,
            None if estimate == "coefficient" else spline_effects(self._fit),
        )
        parameters.warn_if_untested(self._fit.variance)
        return plot_forest(
            lines, ratio, used and f"{used} {interval_heading(alpha)}", better, ax
        )

    @checked
    def plot_subgroups(
        self,
        variable: str,
        within: Any,
        *,
        better: Better = "higher",
        control: Hashable | None = None,
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the table of `subgroups` as a forest plot, with its counts and tests.

        Parameters
        ----------
        variable : str
            The column of arms.
        within : str or list of str
            The columns whose levels are the subgroups.
        better : {"higher", "lower"}
            Which ranks are good. The treatment is then favoured to the right.
        control : level, optional
            The control arm, as in `treatment_effects`.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for columns, levels and ranks.
        ax : Axes, optional
            Where to draw; by default, a new figure as wide as a page.

        Returns
        -------
        Axes
            The plot. A dotted line marks the overall effect.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> ax = fit.plot_subgroups("Cont", "Infl")
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['Overall', 'Infl', 'Low', 'Medium', 'High']
        >>> pyplot.close(ax.figure)
        """
        report = subgroups(self._fit, variable, within, better, control, alpha, labels)
        parameters.warn_if_withheld(self._fit.variance)
        return report.plot(ax)

    @checked
    def plot_random_effects(
        self,
        group: str | None = None,
        *,
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw each group's effect with its interval, in order of size: a caterpillar plot.

        Parameters
        ----------
        group : str, optional
            The grouping to draw, as `random_effects` names it; by default, all of them.
        alpha : float
            One minus the level of the intervals, which come from `random_effects`.
        labels : dict, optional
            Your own words for groupings and terms.
        ax : Axes or array of Axes, optional
            Where to draw, with one Axes for each panel; by default, a new figure.

        Returns
        -------
        Axes, or array of Axes
            A panel for each grouping and term. Up to 30 groups are named.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> anes = ordstat.datasets.load("anes")
        >>> fit = ordstat.fit("PID ~ selfLR + (1 | income)", anes)
        >>> ax = fit.plot_random_effects()
        >>> ax.get_title()
        'income: Intercept'
        >>> pyplot.close(ax.figure)
        """
        return plot_random_effects(
            self._fit.fitted, group, alpha, labels_for(self._fit, labels), ax
        )

    @checked
    def plot_proportional_odds(
        self, *, alpha: float = 0.05, labels: Any = None, ax: Any = None
    ) -> Any:
        """Draw how each slope changes when it is fitted separately at each threshold.

        The separate slopes come from binary regressions, and are drawn over the model's
        shared slope. If the effects are parallel, they stay close to it. It is for the
        cumulative links, without scale effects, a penalty or ``firth=True``.

        Parameters
        ----------
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for variables, levels or whole lines, as in `ordstat.table`.
        ax : array of Axes, optional
            Where to draw, with one Axes for each slope; by default, a new figure.

        Returns
        -------
        array of Axes
            A panel for each slope.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> housing = ordstat.datasets.load("housing")
        >>> fit = ordstat.fit("Sat ~ Infl + Cont", housing, weights="Freq")
        >>> axes = fit.plot_proportional_odds()
        >>> [ax.get_title() for ax in axes]
        ['Infl: Medium', 'Infl: High', 'Cont: High']
        >>> pyplot.close(axes[0].figure)
        """
        fit = self._fit
        fit.require("parallel plot")
        binary = binary_model(fit.fitted, "check of parallel effects")
        fit.require("rows in memory")
        fit = for_check_of(fit, "nominal")
        is_long = len(fit.fitted.positions) > MANY_RANKS
        fits = BinaryFits.of(fit.inference, binary, at_deciles=is_long)
        return proportional_odds.plot_by_threshold(
            fit.fitted, fits, alpha, labels_for(fit, labels), ax
        )

    @checked
    def plot_check(
        self,
        by: Any = None,
        *,
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the observed share of each rank over the predicted one, in groups of the rows.

        Where a bar lies outside the interval of the observed share, the model misses that group.
        With transitions, each state has a panel instead, with its observed and predicted shares
        over time in each group of `by`.

        Parameters
        ----------
        by : str or list, optional
            Any columns of the data, in the model or not. A number with many values is divided
            at its quartiles. By default, the predicted mean is divided so.
        alpha : float
            One minus the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            Your own words for columns, levels and ranks.
        ax : Axes or array of Axes, optional
            Where to draw, with one Axes for each group; by default, a new figure.

        Returns
        -------
        array of Axes
            A panel for each group. A lone panel is returned by itself.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> housing = ordstat.datasets.load("housing")
        >>> axes = ordstat.fit("Sat ~ Infl", housing, weights="Freq").plot_check("Cont")
        >>> [ax.get_title() for ax in axes]
        ['Cont: Low\\n(n = 713)', 'Cont: High\\n(n = 968)']
        >>> pyplot.close(axes[0].figure)
        """
        if self._fit.fitted.schedule:
            return occupancy.plot_check(self._fit, by, alpha, labels, ax)
        names = labels_for(self._fit, labels, from_file=True)
        return observed_shares.plot_check(self._fit, by, alpha, names, ax)

    @checked
    def plot_path(
        self, *, labels: Mapping[Any, str] | None = None, ax: Any = None
    ) -> Any:
        """Draw the standardised slopes under penalties from the weakest to the strongest.

        With ``penalty="tune"``, a second panel has the held-out log loss that chose the
        penalty. The seven terms that matter most are named, and the others are grey.

        Parameters
        ----------
        labels : dict, optional
            Names to print for columns, as in `summary`.
        ax : array of Axes, optional
            Where to draw, with one Axes for each panel; by default, a new figure.

        Returns
        -------
        array of Axes
            The slopes, and then any log loss.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> lasso = ordstat.models.Cumulative(penalty="tune", l1_ratio=1)
        >>> fit = ordstat.fit("poverty ~ .", ordstat.datasets.load("wvs")[::10], lasso)
        >>> axes = fit.plot_path()
        >>> [ax.get_ylabel() for ax in axes]
        ['Slope for one SD', 'Held-out log loss, ± 1 SE']
        >>> pyplot.close(axes[0].figure)
        """
        names = labels_for(self._fit, labels, from_file=True)
        return penalties.plot_path(self._fit, names, ax)

    @checked
    def plot_residuals(
        self, variables: Any = None, *, seed: int = DEFAULT_SEED, ax: Any = None
    ) -> Any:
        """Draw surrogate residuals against their quantiles, the prediction and predictors.

        If the model is right, the first panel is a straight line and the others show no
        trend.

        Parameters
        ----------
        variables : str or list, optional
            Any columns of the data; by default, the first four predictors.
        seed : int
            Fixes the random draws of the residuals.
        ax : array of Axes, optional
            Where to draw, with one Axes for each panel; by default, a new figure.

        Returns
        -------
        array of Axes
            The quantile plot, the plot against the prediction, and one for each variable.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> anes = ordstat.datasets.load("anes")
        >>> fit = ordstat.fit("PID ~ age + selfLR", anes)
        >>> axes = fit.plot_residuals("educ")
        >>> [ax.get_xlabel() for ax in axes]
        ['Expected quantile', 'Linear predictor', 'educ']
        >>> pyplot.close(axes[0].figure)
        """
        fit = self._fit
        fit.require("residuals")
        return diagnostics.plot_residuals(
            fit.fitted, fit.frame, fit.training_in_memory.rows, variables, seed, ax
        )

    @checked
    def plot_intervals(
        self,
        data: Any = None,
        rule: Rule | None = None,
        *,
        weights: Any = None,
        ax: "Axes | None" = None,
        random: Random = None,
    ) -> "Axes":
        """Draw where the true ranks fell for each interval that was predicted.

        Parameters
        ----------
        data : table, optional
            Held-out rows with known ranks. Without them the model is cross-validated.
        rule : Rule, optional
            How to choose each interval of ranks; by default, the fit's own rule.
        weights : str or array, optional
            Frequencies of the rows of `data`, as in `score`.
        ax : Axes, optional
            Where to draw; by default, a new figure.
        random : {"conditional", "marginal"}, optional
            For a model with random terms: as in `predict_proba` with `data`, and as in
            `ordstat.evaluate` without.

        Returns
        -------
        Axes
            The plot, with the predicted intervals in grey.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> anes = ordstat.datasets.load("anes")
        >>> fit = ordstat.fit("PID ~ age + selfLR", anes.iloc[::2])
        >>> ax = fit.plot_intervals(anes.iloc[1::2])
        >>> print(ax.get_title())
        Interval (F-beta rule, beta = 1) in grey
        472 rows, held-out
        >>> pyplot.close(ax.figure)
        """
        return plot_intervals(
            *run_of(self._fit, data, weights, rule, random), self._fit.fitted.levels, ax
        )

    @checked
    def plot_calibration(
        self,
        data: Any = None,
        *,
        at_least: Any = None,
        bins: int | None = None,
        weights: Any = None,
        alpha: float | None = None,
        labels: Mapping[Any, str] | None = None,
        ax: "Axes | None" = None,
        random: Random = None,
    ) -> "Axes":
        """Draw observed against predicted cumulative probabilities, for up to six cuts.

        If the probabilities are well calibrated, the points lie near the diagonal. With
        `at_least`, it draws one smooth curve with its band, over a histogram of the risks.

        Parameters
        ----------
        data : table, optional
            Held-out rows with known ranks. Without them the model is cross-validated.
        at_least : rank or number, optional
            Draw the smooth curve of the risk of this rank or a higher one.
        bins : int, optional
            Without `at_least`, how many groups to make of the rows at each cut; by default, 8.
        weights : str or array, optional
            Frequencies of the rows of `data`, as in `score`.
        alpha : float, optional
            With `at_least`, one minus the level of the band; by default, 0.05.
        labels : dict, optional
            Your own words for the response and its ranks.
        ax : Axes, optional
            Where to draw; by default, a new figure.
        random : {"conditional", "marginal"}, optional
            For a model with random terms: as in `predict_proba` with `data`, and as in
            `ordstat.evaluate` without.

        Returns
        -------
        Axes
            The plot, with a curve for each cut between ranks.

        Examples
        --------
        >>> import ordstat
        >>> from matplotlib import pyplot
        >>> anes = ordstat.datasets.load("anes")
        >>> fit = ordstat.fit("PID ~ age + selfLR", anes.iloc[::2])
        >>> ax = fit.plot_calibration(anes.iloc[1::2], bins=5)
        >>> ax.get_xlabel(), ax.get_ylabel()
        ('Predicted cumulative probability', 'Observed share')
        >>> pyplot.close(ax.figure)
        """
        names = labels_for(self._fit, labels, from_file=True)
        rows = (data, weights, random)
        return risks.plot_any_calibration(
            self._fit, rows, at_least, bins, alpha, names, ax
        )


def _with_notes(table: _AnyTable, notes: Iterable[Footnote]) -> _AnyTable:
    return replace(table, notes=(*table.notes, *notes))
