"""A `FittedAnalysis` is what a ``Fit`` holds: a specification, an estimate and perhaps rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, wraps
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from ordstat.analysis import capabilities
from ordstat.analysis.analysis import Analysis
from ordstat.analysis.automatic import variance_after_choice
from ordstat.analysis.capabilities import CHOSEN_BY_GRID, Feature, Features
from ordstat.analysis.estimate import Estimate, StoredResults
from ordstat.analysis.leaks import leaks_between, leaks_in_models
from ordstat.analysis.specification import Specification
from ordstat.data.frames import as_frame
from ordstat.data.spelling import columns_spelt_as
from ordstat.errors import OrdstatWarning
from ordstat.inference.concordance import concordance, ordering_score
from ordstat.inference.fit_statistics import NO_STATISTICS, fit_statistics
from ordstat.inference.inference import Inference
from ordstat.inference.term_tests import TermTests
from ordstat.inference.variance.choice import is_robust
from ordstat.inference.variance.extra_errors import RowErrors
from ordstat.inference.variance.reference import JointTest, Withheld
from ordstat.inference.variance.rubin import pooled_components
from ordstat.inference.variance.variance import Variance
from ordstat.interval_rules.rules import Rule
from ordstat.models.fitted_model import FittedModel
from ordstat.models.numerics.covariance import Covariance
from ordstat.models.parametric import Parametric
from ordstat.models.pooled import fit_tables
from ordstat.rows.model_frame import ModelFrame
from ordstat.rows.partitions.rows import PartitionedRows
from ordstat.rows.partitions.selection import Source
from ordstat.rows.ranges import indicators_among, predictor_ranges
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats
from ordstat.system.options import check_number

SAVED_ALPHA = 0.05
_Result = TypeVar("_Result")


class Training(NamedTuple):
    analysis: Analysis
    rows: Rows


@dataclass(frozen=True, eq=False)
class FittedAnalysis:
    """Each result comes from the estimate if it has it, and else from the rows, once."""

    specification: Specification
    estimate: Estimate
    training: Training | None
    """None in a model that was saved without its rows."""
    tuning_groups: Any = None
    """The clusters that were known, and so kept whole, when it was tuned."""
    calibration: pd.DataFrame | None = None
    """The rows that calibrated its rule."""
    maximum: Parametric | None = None
    """Where tests and profiles start, if the stored estimates are at a lower maximum."""
    folds: dict[Any, Any] = field(default_factory=dict)
    """Its cross-validations so far, by rule and question."""

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave out whatever can be worked out again."""
        return {f.name: getattr(self, f.name) for f in fields(self)} | {"folds": {}}

    def with_estimate(self, **changes: Any) -> Self:
        return replace(self, estimate=replace(self.estimate, **changes))

    @property
    def fitted(self) -> FittedModel:
        return self.estimate.fitted

    @property
    def stored(self) -> StoredResults:
        return self.estimate.results

    # What it can do

    @cached_property
    def features(self) -> Features:
        features = capabilities.features_asked(self.specification)
        features |= capabilities.features_of_model(
            self.fitted.model, self.fitted.formula
        )
        if self.training:
            features |= self.training.analysis.features_of_rows
            if self.training.analysis.plan.chooses_predictors:
                features["chosen predictors"] = ""
        if len(self.fitted.positions) < 3:  # there was nothing to choose
            features.pop("auto", None)
        if self.training:
            return features
        variance = self.stored.variance
        if variance and variance.sampling.is_pooled:
            features["pooled"] = ""
            if not self.specification.impute:
                features["tables"] = ""
        return features | {"no rows": ""}

    def require(self, *asked: Feature) -> None:
        """Raise if it cannot give what is asked."""
        model, predictor = self.fitted.model, self.fitted.predictor
        for each in asked:
            capabilities.check(
                {**self.features, each: ""}, model, predictor, about=each
            )

    # Its rows

    @property
    def training_or_sample(self) -> Training:
        """The analysis and its rows. Over partitions, their arrays are only a sample."""
        if self.training is None:
            self.require("rows")
        assert self.training
        return self.training

    @property
    def training_in_memory(self) -> Training:
        """The analysis and its rows, for work that reads every row."""
        self.require("rows in memory")
        return self.training_or_sample

    @property
    def analysis(self) -> Analysis:
        return self.training_in_memory.analysis

    @property
    def observed(self) -> Analysis:
        """The analysis before any ``impute=``, whose rows are the ones to split and score."""
        return self.analysis.as_observed

    @property
    def frame(self) -> ModelFrame:
        return self.analysis.frame

    @property
    def partitions(self) -> Source | None:
        """The Dask frame that it was fitted over, if it was."""
        rows = self.training and self.training.rows
        return rows.source if isinstance(rows, PartitionedRows) else None

    @property
    def has_rows_in_memory(self) -> bool:
        return self.training is not None and self.partitions is None

    def spelt(self, table: Any) -> Any:
        """Return a user's table, with its columns in the letter case that the fit has."""
        formula = self.fitted.formula
        names = *formula.columns, *self.specification.named_columns
        return columns_spelt_as(table, names, formula.twins)

    def table(self, new: Any) -> pd.DataFrame:
        """Return the user's table, or else the fit's own."""
        if new is None:
            return self.observed.frame.data
        return self.fitted.with_history(self.spelt(as_frame(new)))

    @property
    def tables_with_labels(self) -> list[pd.DataFrame]:
        """The tables whose columns and levels a user's ``labels=`` may name."""
        if self.training is None:
            return []
        header = [self.partitions.partitions.empty] if self.partitions else []
        return [*header, self.training.analysis.frame.data]

    @property
    def nobs(self) -> float:
        glance = self.stored.glance
        total = float(
            glance["nobs"] if glance else self.training_or_sample.analysis.counts.total
        )
        return int(total) if total.is_integer() else total

    @property
    def n_clusters(self) -> float:
        if self.training:
            weights = self.training.rows.weighting
            return 0 if weights.cluster is None or weights.survey else weights.n_units
        return self.variance.sampling.n_clusters if self.has_coefficients else 0

    @property
    def rows_key(self) -> str:
        return self.stored.rows_key or self.training_or_sample.analysis.frame.key

    @property
    def row_sums(self) -> list[float]:
        return self.stored.row_sums or self.fitted.row_sums(
            self.training_or_sample.rows
        )

    @cached_property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """A file from before there were any has none, until it gets its rows back."""
        if self.stored.ranges is not None or self.training is None:
            return self.stored.ranges or {}
        return predictor_ranges(
            self.fitted.recipe, self.training.analysis.frame.columns
        )

    @cached_property
    def indicators(self) -> dict[str, float]:
        if self.stored.indicators is not None or self.training is None:
            return self.stored.indicators or {}
        return indicators_among(
            self.fitted.recipe, self.training.analysis.frame.columns
        )

    # Its parameters

    @property
    def has_coefficients(self) -> bool:
        return isinstance(self.fitted.predictor, Parametric)

    @property
    def parametric(self) -> Parametric:
        if not isinstance(predictor := self.fitted.predictor, Parametric):
            self.require("coefficients")
        assert isinstance(predictor, Parametric)
        return predictor

    @cached_property
    def parameter_names(self) -> "pd.Index[str]":
        return pd.Index(self.fitted.parameter_names(), dtype=str)

    @property
    def is_tuned(self) -> bool:
        """Whether tuning chose the model, and not only the rule."""
        return bool(set(self.estimate.hyperparameters) - {"beta"})

    @property
    def asked_rule(self) -> Rule:
        """The rule before it was tuned or calibrated."""
        if self.training:
            return self.training.analysis.plan.rule
        return self.specification.rule or self.fitted.candidate.rule

    @cached_property
    def predictor(self) -> Any:
        """The predictor, with whatever its tests need that a file does not keep."""
        rows, predictor = self.training_or_sample.rows, self.fitted.predictor
        if rows.n_tables == 1:
            return self.maximum or predictor.restored(rows)
        is_whole = bool(self.parametric.members)
        return predictor if is_whole else fit_tables(self.fitted.model, rows)

    @cached_property
    def inference(self) -> Inference:
        rows, robust = self.training_or_sample.rows, self.specification.robust
        return Inference(self.fitted.model, self.predictor, rows, robust)

    @property
    def terms(self) -> TermTests:
        self.require("tests of terms", "tests")
        frame = self.training_or_sample.analysis.frame
        return TermTests(self.inference, self.fitted.formula, frame)

    @cached_property
    def variance(self) -> Variance:
        if not self.has_coefficients:
            self.require("coefficients")
        stored = self.stored.variance
        if stored and stored.reference.is_finished and self.training:
            return self.inference.with_leverages(stored)
        if not stored and "auto" in self.features:
            return variance_after_choice(self.analysis, self.fitted, self.inference)
        if not stored and "chosen predictors" in self.features:
            plain = self.inference.large_sample
            return replace(plain, reference=Withheld(plain.reference, *CHOSEN_BY_GRID))
        return stored or self.inference.variance

    @property
    def _has_chosen_terms(self) -> bool:
        return bool(self.features.keys() & {"auto", "chosen predictors"})

    @property
    def any_variance(self) -> Variance | None:
        return self.variance if self.has_coefficients else None

    @property
    def covariance(self) -> Covariance:
        """Standard errors need none of the work that small-sample tests take."""
        self.require("coefficients", "covariance")
        return (self.stored.variance or self.inference.large_sample).covariance

    @property
    def errors(self) -> Floats:
        if self.features.keys() & {"auto", "lasso"}:
            return self.variance.wald(self.parametric.values).std_error
        return np.sqrt(self.covariance.variances())

    @cached_property
    def variance_of_averages(self) -> tuple[Variance | None, RowErrors | None]:
        """The variance for averages over the rows, and the error that the rows add."""
        is_sampled = self.specification.survey or "pooled" in self.features
        if is_sampled and not self._has_chosen_terms:
            return self.inference.for_averages()
        return self.any_variance, None

    def components(self, alpha: float) -> pd.DataFrame:
        """Return the variance components of a mixed model, with their intervals."""
        check_number("alpha", alpha, above=0, below=1)
        if alpha not in self._components:
            tables: list[Any] = self.inference.members or [self.inference]
            frames = [each.predictor.components(each.rows, alpha) for each in tables]
            frame = pooled_components(frames, alpha) if frames[1:] else frames[0]
            if self.fitted.model.has_biased_slopes:  # even an end on the boundary
                frame = frame.assign(conf_low=np.nan, conf_high=np.nan)
            self._components[alpha] = frame
        return self._components[alpha]

    @cached_property
    def _components(self) -> dict[float, pd.DataFrame]:
        stored = self.stored.components
        return {} if stored is None else {SAVED_ALPHA: stored}

    # The whole fit

    @cached_property
    def statistics_and_test(self) -> tuple[dict[str, float], JointTest | None]:
        if not self.has_coefficients:
            return NO_STATISTICS, None
        statistics, test = fit_statistics(self.inference)
        if not self._has_chosen_terms:
            return statistics, test
        untested = {k: np.nan for k in statistics if k.startswith(("lr_", "wald_"))}
        return statistics | untested, None

    @property
    def statistics(self) -> dict[str, float]:
        if glance := self.stored.glance:
            return {name: glance.get(name, np.nan) for name in NO_STATISTICS}
        return self.statistics_and_test[0]

    @cached_property
    def glance(self) -> dict[str, Any]:
        if self.stored.glance:
            return self.stored.glance
        (analysis, rows), ordered = self.training_or_sample, np.nan
        # The concordance sorts the rows.
        if self.has_rows_in_memory and rows.bounds.are_exact:
            n_ranks, rows = rows.n_ranks, rows.single_steps()
            scores = ordering_score(self.fitted.predictor, rows.design, n_ranks)
            ordered = concordance(scores, rows.ranks, rows.weights)
        return {
            "model": self.fitted.title,
            "nobs": self.nobs,
            "n_dropped": analysis.counts.n_dropped,
            "n_ranks": len(self.fitted.levels),
            **self.statistics,
            "apparent_concordance": ordered,
            "apparent_somers_d": 2 * ordered - 1,
        }

    @cached_property
    def warnings(self) -> list[OrdstatWarning]:
        """The diagnoses, then any doubts about the errors and the clusters."""
        analysis, rows = self.training_or_sample
        warnings = list(self.estimate.diagnoses)
        if is_robust(self.specification.robust, rows) and self.fitted.parameters:
            warnings += self.inference.doubts()
        if analysis.units is not None:
            warnings += [*leaks_in_models(analysis), *self.calibration_leaks]
        return warnings

    @property
    def calibration_leaks(self) -> tuple[OrdstatWarning, ...]:
        if self.calibration is None or not self.has_rows_in_memory:
            return self.estimate.calibration_leaks
        earlier = {"training": self.observed.frame.data_in_use}
        return tuple(
            leaks_between(self.specification, earlier, self.calibration, "calibration")
        )


def once_for_each_fit(
    work: Callable[[FittedAnalysis], _Result],
) -> Callable[[FittedAnalysis], _Result]:
    """Keep a function's result with the fit, as ``cached_property`` keeps a method's."""

    @wraps(work)
    def cached(fit: FittedAnalysis) -> _Result:
        results, name = vars(fit), f"{work.__module__}.{work.__name__}"
        if name not in results:
            results[name] = work(fit)
        result: _Result = results[name]
        return result

    return cached
