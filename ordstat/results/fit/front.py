"""The result of ``ordstat.fit``."""

import copy
import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats
from ordstat.data.frames import as_frame
from ordstat.decision.coverage import CalibratedCoverage, Coverage
from ordstat.decision.rules import Rule, as_rule
from ordstat.decision.scores import mean_scores
from ordstat.effects.probabilities import probability_frame
from ordstat.effects.scenarios import Scenarios
from ordstat.errors import DataError, OptionError, OrdstatWarning, counted, warn
from ordstat.files import as_path
from ordstat.formula.design import Design
from ordstat.formula.scope import callers_names
from ordstat.frame.model_frame import ModelFrame
from ordstat.frame.rows import Rows
from ordstat.inference.brant import BinaryFits
from ordstat.inference.contrasts import wald_tests
from ordstat.inference.estimates import Estimates
from ordstat.inference.likelihood import NO_STATISTICS, fit_statistics
from ordstat.inference.residuals import row_influence
from ordstat.inference.terms import TermTests
from ordstat.models.base import Model
from ordstat.models.cumulative.model import CumulativeFit
from ordstat.models.estimability import Aliases
from ordstat.models.fitted import FittedModel, fit_model
from ordstat.models.numerics.covariance import Covariance
from ordstat.models.parametric import HasScores, Parametric
from ordstat.models.registry import require, require_option
from ordstat.options import (
    DEFAULT_SEED,
    as_list,
    check_choice,
    check_count,
    check_number,
    checked,
)
from ordstat.pipeline.analysis import Analysis
from ordstat.pipeline.arguments import updated, with_rule
from ordstat.pipeline.clusters import leaks_between, leaks_in_calibration, leaks_in_fit
from ordstat.pipeline.new_rows import predict_known_rows
from ordstat.pipeline.predictions import Predictions
from ordstat.resampling.tuning import Choice, Settings
from ordstat.results.fit import checks, diagnostics, effects, hypotheses, parameters
from ordstat.results.fit.parameters import IntervalMethod
from ordstat.results.fit.summary import fit_summary
from ordstat.results.reports.hypotheses import contrast_table
from ordstat.results.reports.intervals import MOST_RANKS_REPORTED
from ordstat.results.reports.labels import Labels
from ordstat.results.reports.model import (
    coefficient_tables,
    interval_heading,
    warning_lines,
)
from ordstat.results.reports.ratios import EstimateKind, labelled_estimates, ratio_name
from ordstat.results.run import Run
from ordstat.storage.saved import Saved
from ordstat.storage.saving import check_savable, probe_of, save
from ordstat.storage.training import (
    higher_maximum,
    row_sums,
    saved_analysis,
    saved_training,
)
from ordstat.tables.table import Summary, Table
from ordstat.variance.methods import ROBUST_TESTS, Robust, doubts_about, is_robust
from ordstat.variance.variance import Variance, Wald

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class Fit:
    """A fitted ordinal model with its decision rule. It never changes.

    Made by `ordstat.fit`. Methods that take ``new`` accept the same kinds of table
    as `ordstat.fit`, and use the fit's own data if it is left out.
    """

    _fitted: FittedModel
    _training: tuple[Analysis, Rows] | None
    """None in a model that was saved without its rows."""
    _hyperparameters: Settings
    _diagnoses: list[OrdstatWarning]
    _tuning_groups: Any = None
    """The clusters that were known, and so kept whole, when it was tuned."""
    _calibration: pd.DataFrame | tuple[OrdstatWarning, ...] = ()
    """The rows that calibrated it or, after loading, the warnings that they gave."""
    _saved: Saved | None = None
    """The file's contents, whose results a loaded fit gives as they were."""
    _folds: dict[Rule | None, Run] = field(default_factory=dict)
    """Its cross-validations so far, by rule."""

    def __repr__(self) -> str:
        title = self._fitted.specification.title
        return f"<Fit: {title}, {self.formula}, {counted(self.nobs, 'row')}>"

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave out whatever can be worked out again."""
        derived = [k for k, v in vars(Fit).items() if isinstance(v, cached_property)]
        return {k: v for k, v in vars(self).items() if k not in derived} | {
            "_folds": {}
        }

    # What was fitted

    @property
    def formula(self) -> str:
        return self._fitted.formula.text

    @property
    def model(self) -> Model:
        return self._fitted.model

    @property
    def rule(self) -> Rule:
        return self._fitted.specification.rule

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """What the grid, or ``FBeta("tune")``, settled on."""
        return copy.deepcopy(dict(self._hyperparameters))

    @property
    def levels(self) -> list[Hashable]:
        """The ranks, lowest first."""
        return list(self._fitted.levels.labels)

    @property
    def nobs(self) -> float:
        """The number of rows used, or the sum of their weights."""
        total = float(
            self._saved.glance["nobs"] if self._saved else self._frame.frequency.sum()
        )
        return int(total) if total.is_integer() else total

    @property
    def aliased(self) -> list[str]:
        """Columns dropped as constant, or as determined by earlier ones."""
        return self._fitted.aliased()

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
        if data is not None or weights is not None:
            return self._summary(data, weights)
        return self._saved.summary if self._saved else self._own_summary

    def update(
        self, formula: str | None = None, data: Any = None, **changes: Any
    ) -> "Fit":
        """A new fit, with any arguments of `ordstat.fit` changed.

        In `formula`, a dot stands for the same side of this fit's formula, as in
        ``". ~ . + age"``.
        """
        given = {"formula": formula, "data": data}
        changes |= {name: value for name, value in given.items() if value is not None}
        if self._saved and not self._training and data is not None:
            analysis = saved_analysis(self._saved, data, changes)
        else:
            analysis = self._analysis
        return fit_analysis(updated(analysis, changes, callers_names()))

    @checked
    def robust(
        self,
        cluster: Any = None,
        *,
        method: Literal["sandwich", "bootstrap"] = "sandwich",
        resamples: int = 1000,
        tests: Literal["small-sample", "large-sample"] = "small-sample",
    ) -> "Fit":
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
        tests : {"small-sample", "large-sample"}
            How p-values and intervals are obtained; `bse` is the same under both. The
            small-sample tests hold their level with few or unequal clusters. The
            large-sample ones are the z and chi-square tests of R and Stata.
        """
        require(self._fitted, Parametric, "standard errors")
        check_choice("method", method, ("sandwich", "bootstrap"))
        check_choice("tests", tests, ROBUST_TESTS)
        check_count("resamples", resamples, least=20)
        robust = Robust(copy.deepcopy(cluster), method, resamples, tests)
        analysis = replace(self._analysis, robust=robust)
        # Cross-validation depends on the clusters, but not on the kind of errors.
        is_same = np.array_equal(cluster, self._analysis.cluster)
        changed = replace(
            self,
            _training=(analysis, self._rows.with_clusters(analysis.cluster_codes())),
            _saved=None,
            _folds=self._folds if is_same else {},
        )
        for warning in changed._warnings[len(self._diagnoses) :]:
            warn(warning)
        return changed

    @checked
    def save(self, path: str | os.PathLike[str], *, rows: bool = False) -> None:
        """Write the model and its summary to one file, which `ordstat.load` opens.

        Parameters
        ----------
        rows : bool
            Include the whole training table, so that every method works after loading.
        """
        check_savable(self._fitted)
        target = as_path(path, "model.ordstat")
        stored = self._saved if not (self._training or rows) else None
        save(target, stored or self._record(), rows=bool(rows))

    # Parameters and likelihood

    @property
    def params(self) -> "pd.Series[float]":
        """Slopes, cut points named ``low|high``, then any nominal and scale effects."""
        return self._by_parameter(self._parametric.values)

    @property
    def thresholds(self) -> "pd.Series[float]":
        """The cut points on the latent scale."""
        return parameters.thresholds(self._fitted)

    @property
    def bse(self) -> "pd.Series[float]":
        """Standard errors of `params`."""
        return self._by_parameter(np.sqrt(self._covariance.variances()))

    @property
    def pvalues(self) -> "pd.Series[float]":
        """Two-sided Wald p-values of `params`."""
        parameters.warn_if_withheld(self._variance)
        return self._by_parameter(self._wald().p_value)

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of `params`."""
        names = self.params.index
        return pd.DataFrame(self._covariance.matrix(), names, names)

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
        parameters.warn_if_withheld(self._variance)
        return pd.DataFrame(
            ends, self.params.index, pd.Index(["conf_low", "conf_high"])
        )

    @checked
    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row a parameter, with Wald tests; no rows if the model has none."""
        return parameters.tidy(self._fitted, self._any_variance, alpha)

    def glance(self) -> pd.DataFrame:
        """One row of statistics for the whole fit; NaN where the model has none."""
        return pd.DataFrame([self._glance])

    @property
    def llf(self) -> float:
        """The log-likelihood, without any penalty."""
        return parameters.from_likelihood(
            self._fitted, self._statistics, "log_likelihood"
        )

    @property
    def aic(self) -> float:
        return parameters.from_likelihood(self._fitted, self._statistics, "aic")

    @property
    def bic(self) -> float:
        return parameters.from_likelihood(self._fitted, self._statistics, "bic")

    @cached_property
    def statsmodels(self) -> Any:
        """The fit as a statsmodels results object, with real cut points."""
        require(self._fitted, CumulativeFit, "statsmodels results")
        return parameters.statsmodels(self._fitted, self._estimates, self._frame.data)

    @property
    def estimator(self) -> Any:
        """A copy of mord's or scikit-learn's own fitted estimator."""
        return parameters.estimator(self.model, self._restored)

    # Tests

    def drop1(self) -> Table:
        """Test each term that no higher-order term contains, by dropping it."""
        return hypotheses.drop1(self._terms, self._is_tuned)

    def anova(self, *others: "Fit") -> Table:
        """Test every term (type II) or, given other fits, compare the nested models.

        The fits may come in any order, but must share their rows and link.
        """
        if not others:
            return hypotheses.type_two(self._terms, self._is_tuned)
        if not all(isinstance(other, Fit) for other in others):
            raise OptionError(
                "anova() takes other results of fit(), as in small.anova(large)."
            )
        return hypotheses.nested([(f._terms, f._statistics) for f in (self, *others)])

    @checked
    def wald_test(self, hypotheses: Any, *, alpha: float = 0.05) -> Table:
        """Test linear hypotheses about `params`, singly and together.

        Parameters
        ----------
        hypotheses : str, list of str, or dict of str by name
            Such as ``"temp[T.warm] = contact[T.yes]"``. Without ``=``, it is set to 0.
        """
        tests = wald_tests(hypotheses, self.params, self._variance, alpha)
        return contrast_table(*tests, alpha, self._variance)

    def brant(self) -> Table:
        """Brant's test of proportional odds, overall and by term.

        After nominal effects, it tests the terms that are still parallel.
        """
        binary = hypotheses.binary_model(self._fitted, "Brant test", needs_logit=True)
        return hypotheses.brant(self._fitted, BinaryFits.of(self._estimates, binary))

    def nominal_test(self) -> Table:
        """Test, term by term, whether its effect differs between thresholds."""
        require_option(self.model, "nominal", "nominal effects to test")
        return hypotheses.added(self._terms, "nominal", self._is_tuned)

    def scale_test(self) -> Table:
        """Test, term by term, whether it changes the spread of the latent scale."""
        require_option(self.model, "scale", "scale effects to test")
        return hypotheses.added(self._terms, "scale", self._is_tuned)

    @checked
    def goodness_of_fit(self, groups: int = 10) -> Table:
        """Lipsitz's test and, if few cells are sparse, the deviance and Pearson's test.

        Parameters
        ----------
        groups : int
            How many groups Lipsitz's test makes of the rows, by predicted rank.
        """
        require(self._fitted, HasScores, "test of goodness of fit")
        return diagnostics.goodness_of_fit(self._estimates, groups)

    @checked
    def residuals(
        self,
        kind: Literal["probability", "surrogate"] = "probability",
        *,
        seed: int = DEFAULT_SEED,
    ) -> "pd.Series[float]":
        """One residual for each row that was used.

        Parameters
        ----------
        kind : {"probability", "surrogate"}
            "probability" is the chance of a lower rank than the observed one, minus that
            of a higher. "surrogate" is a random draw of the latent error: if the model
            is right, it follows the link's distribution, or else the standard normal.
        """
        return diagnostics.residuals(self._fitted.predictor, self._rows, kind, seed)

    def influence(self) -> pd.DataFrame:
        """How far one case of each row moves the estimates, by one Newton step.

        Returns
        -------
        DataFrame
            ``cooks_distance``, ``leverage``, and ``dfbeta_<name>`` for each parameter:
            its estimate minus that without the case.
        """
        require(self._fitted, HasScores, "measures of influence")
        return row_influence(self._restored, self._rows, self._fitted.parameter_names())

    # Effects

    @checked
    def probabilities(
        self, new: Any = None, *, cumulative: bool = False, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Each row's probability of each rank, with an interval inside [0, 1].

        Parameters
        ----------
        cumulative : bool
            Give the probability of that rank or a lower one.

        Returns
        -------
        DataFrame
            One row for each row and rank, under the index of `new`: ``group`` (the rank),
            ``estimate``, ``std_error``, ``conf_low`` and ``conf_high``.
        """
        table, variance = self._design(new), self._any_variance
        found = probability_frame(
            self._fitted, variance, table, bool(cumulative), alpha
        )
        parameters.warn_if_withheld(variance)
        return found

    @checked
    def average_probabilities(
        self,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        cumulative: bool = False,
        alpha: float = 0.05,
    ) -> Table:
        """Each rank's probability, averaged over the rows. Options are as in `margins`."""
        return effects.average_probabilities(
            self._scenarios(at, by, alpha), bool(cumulative)
        )

    @checked
    def margins(
        self,
        variables: Any = None,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
    ) -> Table:
        """The average effect of each predictor on the probability of each rank.

        A factor's levels are compared with its reference, and a 0/1 column's 1 with 0.
        A number gets its slope or, where there is none (trees, or a term such as
        ``cut(age, 3)``), its upper quartile is compared with its lower.

        Parameters
        ----------
        variables : str, list or dict, optional
            Columns of the data; by default, every predictor. A dict gives two values to
            compare, as in ``{"age": (30, 60)}``.
        by : str or list, optional
            Average within each group of these columns.
        at : dict, optional
            Set predictors to these values in every row, as in ``{"age": [30, 60]}``.
        """
        return effects.margins(self._scenarios(at, by, alpha), variables)

    # Predictions

    @checked
    def predict_proba(self, new: Any = None) -> pd.DataFrame:
        """Each rank's probability; missing where a predictor is missing."""
        data, present, design = self._design(new)
        return checks.proba_frame(
            self._fitted.posteriors(design), self.levels, data.index, present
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
        rule = self._rule(rule)
        data, present, design = self._design(new)
        intervals = rule.intervals(self._fitted.posteriors(design))
        return intervals.to_frame(self._fitted.levels, data.index, present)

    @checked
    def augment(self, new: Any = None, rule: Rule | None = None) -> pd.DataFrame:
        """The data with the columns of `predict`, and ``p_<rank>`` for each rank.

        A new column whose name is taken gets ``_fit`` added.
        """
        return checks.augmented(self._fitted, *self._design(new), self._rule(rule))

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
        rule = self._rule(rule)
        if beta is not None:
            check_number("beta", beta, above=0, below=1e100)
        found, origin = self._complete_rows(new, weights)
        self._announce_leaks(self._table(new), origin)
        scores = mean_scores(found.with_rule(rule).row_scores(beta), found.weights)
        return pd.Series(scores, name=origin)

    @checked
    def calibrate(
        self, data: Any, rule: Coverage | None = None, *, weights: Any = None
    ) -> "Fit":
        """The same model, with a `Coverage` rule calibrated on held-out rows.

        For new rows drawn like `data`, the intervals then hold the true rank at the
        stated rate or more, on average over calibration sets. By default the rule is
        the fit's own if that is a `Coverage`, and otherwise ``Coverage(0.9)``.
        """
        rule = checks.coverage_rule(rule, self._analysis.plan.rule)
        analysis = with_rule(self._analysis, rule)
        calibrated = checks.calibrated(
            rule, *self._complete_rows(data, weights), self.levels
        )
        changed = replace(
            self,
            _fitted=self._fitted.with_rule(calibrated),
            _training=(analysis, self._rows),
            _hyperparameters={
                k: v for k, v in self._hyperparameters.items() if k != "beta"
            },
            _calibration=as_frame(data, copy=True),
            _saved=None,
            _folds={},
        )
        for leak in leaks_in_calibration(analysis, changed._calibration):
            warn(leak)
        return changed

    @checked
    def triage(
        self,
        bar: Hashable,
        data: Any = None,
        rule: Rule | None = None,
        *,
        weights: Any = None,
    ) -> Table:
        """How many rows fall wholly below a rank, wholly at or above it, or across it.

        Gives each group's share and error rate, on `data` or else cross-validated.
        """
        return checks.triage_table(*self._tested(data, weights, rule), self.levels, bar)

    # Plots

    @checked
    def plot_effect(
        self,
        variable: str,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        kind: Literal["lines", "stacked"] = "lines",
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw `average_probabilities` as one predictor runs over its values.

        `labels` renames columns, levels and ranks.

        Returns
        -------
        Axes, or array of Axes
            An array if `by` or `at` make several panels.
        """
        scenarios = partial(self._scenarios, by=by, alpha=alpha)
        return effects.plot_effect(
            scenarios, variable, as_list(by), at, kind, labels, ax
        )

    @checked
    def plot_forest(
        self,
        *,
        estimate: EstimateKind | None = None,
        method: IntervalMethod = "wald",
        alpha: float = 0.05,
        labels: Mapping[Any, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the odds ratios with their intervals. Options are as in `ordstat.table`."""
        require(self._fitted, Parametric, "coefficients")
        ratio = ratio_name(estimate, [self._fitted])
        ends, used = self._intervals(alpha, method)
        lines = labelled_estimates(
            self._fitted,
            self._variance,
            ends,
            Labels.of(labels, [self._fitted]),
            bool(ratio),
        )
        parameters.warn_if_withheld(self._variance)
        return effects.plot_forest(
            lines, ratio, used and f"{used} {interval_heading(alpha)}", ax
        )

    @checked
    def plot_proportional_odds(
        self, *, alpha: float = 0.05, labels: Any = None, ax: Any = None
    ) -> Any:
        """Draw each slope from a binary fit at every threshold, over the shared slope.

        Returns
        -------
        array of Axes
            One a slope. `labels` is as in `ordstat.table`.
        """
        binary = hypotheses.binary_model(self._fitted, "check of parallel effects")
        fits = BinaryFits.of(self._estimates, binary)
        return hypotheses.plot_by_threshold(self._fitted, fits, alpha, labels, ax)

    @checked
    def plot_residuals(
        self, variables: Any = None, *, seed: int = DEFAULT_SEED, ax: Any = None
    ) -> Any:
        """Draw surrogate residuals against their quantiles, the prediction and predictors.

        Parameters
        ----------
        variables : str or list, optional
            Any columns of the data; by default, the first four predictors.

        Returns
        -------
        array of Axes
        """
        return diagnostics.plot_residuals(
            self._fitted, self._frame, self._rows, variables, seed, ax
        )

    @checked
    def plot_intervals(
        self,
        data: Any = None,
        rule: Rule | None = None,
        *,
        weights: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the true ranks against each interval, on `data` or else cross-validated."""
        return checks.plot_intervals(
            *self._tested(data, weights, rule), self._fitted.levels, ax
        )

    @checked
    def plot_calibration(
        self,
        data: Any = None,
        *,
        bins: int = 8,
        weights: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw observed against predicted cumulative probabilities, for up to six cuts."""
        check_count("bins", bins, least=1)
        return checks.plot_calibration(
            self._tested(data, weights)[0], self._fitted.levels, bins, ax
        )

    # What those are made from. Each is worked out once, when it is first needed.

    def _needed_training(self) -> tuple[Analysis, Rows]:
        if self._training is None:
            raise DataError(
                "This needs the training rows, which the saved model leaves out. Give them back "
                "with ordstat.load(path, data=...), or save with rows=True. Without "
                "them, predict needs new rows and a rule that takes no tuning."
            )
        return self._training

    @property
    def _analysis(self) -> Analysis:
        return self._needed_training()[0]

    @property
    def _rows(self) -> Rows:
        return self._needed_training()[1]

    @property
    def _frame(self) -> ModelFrame:
        return self._analysis.frame

    @property
    def _request(self) -> Saved | Analysis:
        """Either one has the ``arguments`` and ``robust`` that the user gave."""
        return self._saved if self._saved and not self._training else self._analysis

    @property
    def _is_tuned(self) -> bool:
        return bool(set(self._hyperparameters) - {"beta"})

    @property
    def _parametric(self) -> Parametric:
        return require(self._fitted, Parametric, "coefficients")

    @cached_property
    def _restored(self) -> Any:
        return self._fitted.predictor.restored(self._rows)

    @cached_property
    def _estimates(self) -> Estimates:
        return Estimates(self.model, self._restored, self._rows, self._analysis.robust)

    @property
    def _terms(self) -> TermTests:
        require(self._fitted, Parametric, "tests of terms")
        return TermTests(self._estimates, self._fitted.formula, self._frame)

    @property
    def _variance(self) -> Variance:
        require(self._fitted, Parametric, "coefficients")
        return (self._saved and self._saved.variance) or self._estimates.variance

    @property
    def _covariance(self) -> Covariance:
        """It is quicker to get than `_variance`."""
        require(self._fitted, Parametric, "coefficients")
        return (
            self._variance if self._saved else self._estimates.large_sample
        ).covariance

    @property
    def _any_variance(self) -> Variance | None:
        return (
            self._variance if isinstance(self._fitted.predictor, Parametric) else None
        )

    def _wald(self, alpha: float = 0.05) -> Wald:
        return self._variance.wald(self._parametric.values, alpha=alpha)

    def _by_parameter(self, values: Floats) -> "pd.Series[float]":
        return pd.Series(values, pd.Index(self._fitted.parameter_names()), copy=True)

    def _intervals(self, alpha: float, method: IntervalMethod) -> tuple[Floats, str]:
        """The ends, and the name of the method that was really used, if any was."""
        check_choice("method", method, ("wald", "profile"))
        test = self._wald(alpha)
        wald = np.column_stack([test.conf_low, test.conf_high])
        if self._variance.is_withheld:
            return wald, ""
        if method == "profile":
            ends = parameters.profiles(self._estimates, self.params.index, alpha)
            if ends is not None:
                return ends, "profile-likelihood"
        return wald, "Wald"

    @cached_property
    def _statistics_with_caveat(self) -> tuple[dict[str, float], str]:
        if not isinstance(self._fitted.predictor, Parametric):
            return NO_STATISTICS, ""
        return fit_statistics(self._estimates)

    @property
    def _statistics(self) -> dict[str, float]:
        if self._saved:
            return {
                name: self._saved.glance.get(name, np.nan) for name in NO_STATISTICS
            }
        return self._statistics_with_caveat[0]

    @cached_property
    def _glance(self) -> dict[str, Any]:
        if self._saved:
            return self._saved.glance
        counts = {"nobs": self.nobs, "n_dropped": self._frame.n_dropped}
        return parameters.glance(self._fitted, self._rows, counts, self._statistics)

    @cached_property
    def _warnings(self) -> list[OrdstatWarning]:
        found, analysis = list(self._diagnoses), self._analysis
        if is_robust(analysis.robust, self._rows) and self._fitted.parameters:
            variance = self._estimates.large_sample
            found += doubts_about(variance, self._restored, self._rows, analysis.robust)
        if analysis.cluster is not None:
            found += leaks_in_fit(analysis, self.rule, self._tuning_groups)
            found += leaks_in_calibration(analysis, self._calibration)
        return found

    def _scenarios(self, at: Any, by: Any, alpha: float) -> Scenarios:
        return Scenarios.of(
            self._fitted, self._frame, self._any_variance, at, by, alpha
        )

    def _table(self, new: Any) -> pd.DataFrame:
        return self._frame.data if new is None else as_frame(new)

    def _design(self, new: Any) -> tuple[pd.DataFrame, Bools, Design]:
        """The table, which of its rows are complete, and the design of those."""
        data, recipe = self._table(new), self._fitted.recipe
        present, design = (
            self._frame.own_rows(recipe) if new is None else recipe.apply(data)
        )
        checks.warn_of_doubts(self._fitted, design, are_new=new is not None)
        return data, present, design

    def _rule(self, rule: Rule | None) -> Rule:
        """The fit's own, or another; one that needs tuning is tuned on the folds."""
        rule = as_rule(rule, self.rule)
        if not rule.needs_tuning:
            return rule
        asked = (
            self._analysis.plan.rule
            if self._training
            else self._request.arguments["rule"]
        )
        if rule == asked:
            return self.rule
        self._analysis.check_rule(rule)
        return checks.tuned_rule(rule, self._tested()[0], self.levels)

    def _predictions(
        self, data: pd.DataFrame, weights: Any
    ) -> tuple[Predictions, float, str]:
        frame = self._frame if self._training else None
        return predict_known_rows(
            self._fitted, self._request.arguments, frame, data, weights
        )

    def _complete_rows(self, new: Any, weights: Any) -> tuple[Predictions, str]:
        found, dropped, origin = self._predictions(self._table(new), weights)
        checks.warn_of_gaps(found, 0 if new is None else dropped)
        return found, origin

    def _announce_leaks(self, data: pd.DataFrame, origin: str) -> list[OrdstatWarning]:
        if origin != "held-out":  # those are reported as apparent already
            return []
        earlier = (
            self._calibration if isinstance(self._calibration, pd.DataFrame) else None
        )
        leaks = list(leaks_between(self._analysis, data, "testing", earlier))
        for leak in leaks:
            warn(leak)
        return leaks

    def _tested(
        self, data: Any = None, weights: Any = None, rule: Rule | None = None
    ) -> tuple[Run, Rule]:
        """Predictions for held-out `data`, or else cross-validated; and their rule."""
        if data is not None:
            rule, data, robust = self._rule(rule), as_frame(data), self._request.robust
            found, dropped, origin = self._predictions(data, weights)
            run = checks.held_out(found.with_rule(rule), dropped, origin, self.nobs)
            leaks = warning_lines(self._announce_leaks(data, origin))
            groups = checks.groups_in(data, robust and robust.cluster)
            return replace(run, groups=groups, caveats=(*run.caveats, *leaks)), rule
        if weights is not None:
            raise OptionError("weights= belongs to held-out rows. Pass data= too.")
        if rule not in self._folds:
            analysis = (
                self._analysis
                if rule is None
                else with_rule(self._analysis, as_rule(rule))
            )
            self._folds[rule] = checks.cross_validated(analysis)
        asked = self._analysis.plan.rule if rule is None else rule
        return self._folds[rule], asked.asked if isinstance(
            asked, CalibratedCoverage
        ) else asked

    @cached_property
    def _validation(self) -> dict[str, Any] | None:
        """The cross-validated ``scores``, and a ``description`` of how they were made."""
        if self._saved:
            return self._saved.validation
        if len(self.levels) > MOST_RANKS_REPORTED:
            return None
        return checks.validation(*self._tested())

    @cached_property
    def _own_summary(self) -> Summary:
        return self._summary(None, None)

    def _summary(self, data: Any, weights: Any) -> Summary:
        is_reported = len(self.levels) <= MOST_RANKS_REPORTED
        report = self._tested(data, weights) if is_reported else None
        if variance := self._any_variance:
            tables = list(coefficient_tables(self._fitted, variance))
        else:
            names = self._fitted.recipe.names_of("location", for_print=True)
            tables = self._fitted.predictor.tables(self._rows, names)
        return fit_summary(
            self._fitted,
            self._frame,
            tables,
            (self._statistics, self._statistics_with_caveat[1]),
            self._hyperparameters,
            self._warnings,
            report,
        )

    @property
    def _rows_key(self) -> str:
        return self._saved.rows_key if self._saved else self._frame.key

    def _record(self) -> Saved:
        analysis, frame = self._analysis, self._frame
        return Saved(
            self._fitted,
            dict(analysis.arguments),
            analysis.robust,
            analysis.captured,
            list(map(str, analysis.arguments["data"].columns)),
            dict(self._hyperparameters),
            self._any_variance,
            self._diagnoses,
            self._glance,
            self.summary(),
            self._validation,
            self._rows_key,
            row_sums(self._fitted, self._rows),
            probe_of(self._fitted, frame),
            list(frame.data.attrs.get("missing", ())),
            np.array_equal(self._tuning_groups, analysis.cluster),
            tuple(leaks_in_calibration(analysis, self._calibration)),
        )


def fit_analysis(analysis: Analysis) -> Fit:
    """Tune, fit and diagnose, and give the warnings."""
    plan, frame, choice = analysis.plan, analysis.frame, Choice()
    clusters = analysis.cluster_codes()  # refused before a long fit, if they are faulty
    if plan.is_tuned:
        choice = analysis.for_folds().choose(analysis.tuning_splits(analysis.cluster))
    if choice.problem:
        warn(
            OrdstatWarning(
                f"Some fits failed in tuning. The first error: {choice.problem}"
            )
        )
    fitted, rows, design = fit_model(plan.specification(choice), frame)
    fit = Fit(
        replace(fitted, aliases=Aliases.of(fitted.predictor, design)),
        (analysis, rows.with_clusters(clusters)),
        plan.settings(choice),
        [*frame.doubts, *fitted.predictor.diagnose(rows)],
        analysis.cluster,
    )
    for warning in fit._warnings[len(frame.doubts) :]:  # the frame gave its own
        warn(warning)
    if isinstance(plan.rule, Coverage):
        warn(OrdstatWarning(fit.rule.note))
    return fit


def loaded_fit(saved: Saved, data: Any) -> Fit:
    """With its rows, it can do all that the original could."""
    fit = Fit(
        saved.fitted,
        saved_training(saved, data),
        saved.hyperparameters,
        saved.diagnoses,
        saved.robust.cluster if saved.robust and saved.is_tuned_by_cluster else None,
        saved.calibration_leaks,
        saved,
    )
    if fit._training and (higher := higher_maximum(saved, fit._rows)):
        vars(fit)["_restored"] = higher
    return fit
