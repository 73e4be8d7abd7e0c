"""Any scikit-learn classifier as a source of posteriors."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.weights import can_expand, expanded_rows
from ordstat.errors import (
    ConvergenceWarning,
    DataWarning,
    OptionError,
    OrdstatError,
    OrdstatWarning,
    listed,
    shown,
)
from ordstat.formula.design import Design
from ordstat.formula.terms import Formula
from ordstat.interval_rules.posteriors import normalised
from ordstat.models.base import Model, Predictor, RankShares
from ordstat.models.learners.distinct_rows import DistinctRows
from ordstat.models.learners.folds import clusters_to_keep_whole
from ordstat.notes import Note
from ordstat.resampling.cases import stratified_splits
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Bools, Floats, Ints

_USUAL_FOLDS = 5
_WRAPPED = (
    "steps",
    "estimator",
    "estimator_",
    "estimators_",
    "best_estimator_",
    "calibrated_classifiers_",
)


@dataclass(frozen=True)
class Classifier(Model):
    """A classifier, which is given the unscaled design matrix and ranks coded 0, 1, ..."""

    estimator: Any

    holds_rows_out = True

    @classmethod
    def of(cls, estimator: Any) -> "Classifier":
        from sklearn.base import clone

        name = type(estimator).__name__
        if not hasattr(estimator, "predict_proba"):
            raise OptionError(
                f"{name} has no predict_proba, so it gives no posterior. If it is a "
                "classifier, wrap it in sklearn.calibration.CalibratedClassifierCV."
            )
        with blamed_on(estimator, "be copied"):
            return cls(clone(estimator))

    @property
    def title(self) -> str:
        return f"{type(self.estimator).__name__} (scikit-learn classifier)"

    def kind_for(self, formula: Formula) -> str:
        return type(self.estimator).__name__

    @property
    def draws_folds(self) -> bool:
        settable = _fold_counts(self.estimator)
        for path, value in self.estimator.get_params().items():
            name = path.rpartition("__")[2]
            is_drawn = name == "cv" and not isinstance(value, list | tuple | str)
            is_held_out = name in ("probability", "early_stopping") and value is True
            if is_held_out or (is_drawn and path not in settable):
                return True
        return False

    def option_names(self) -> list[str]:
        return list(self.estimator.get_params())

    def with_options(self, options: Mapping[str, Any]) -> "Classifier":
        copy = self.of(self.estimator).estimator
        with blamed_on(copy, "take the grid's options"):
            return self.of(copy.set_params(**options))

    def fit(self, rows: Rows) -> Predictor:
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        if _is_constant(rows).all():
            shares = RankShares(rows)
            if rows.design.names:
                shares.problems = (
                    DataWarning(
                        Note(
                            "no_predictors",
                            f"{listed(rows.design.names)}: constant in the rows used, so "
                            "the model has no predictors.",
                            "Check any filter.",
                        )
                    ),
                )
            return shares
        estimator = seeded(clone(self.estimator), rows.seed)
        weights = rows.weights
        # Repeating comes first: to a forest, a weight of 5 is not five cases.
        if can_expand(weights) or not has_fit_parameter(estimator, "sample_weight"):
            remedy = "Choose a model that takes weights."
            cases = expanded_rows(weights, type(estimator).__name__, remedy)
            options = {}
        else:
            cases = np.arange(len(weights))
            options = {"sample_weight": weights}
        _translate_class_weights(estimator, rows)
        x, y = rows.design.matrix[cases], rows.ranks[cases]
        if (clusters := clusters_to_keep_whole(rows)) is not None:
            _keep_whole(estimator, y, clusters[cases], rows.seed)
        with blamed_on(estimator, "be fitted"):
            problems = fit_watched(estimator, x, y, **options)
        copies = DistinctRows.of(rows.design.matrix, rows.ranks, weights).copies()
        return _FittedClassifier(rows.n_ranks, estimator, (*problems, *copies))


def _fold_counts(estimator: Any) -> dict[str, int]:
    """Return the number of folds of the estimator, or of its pipeline's steps, by parameter.

    One that lies deeper is given only some of the rows, so its folds cannot be listed.
    """
    counts = {}
    values = estimator.get_params()
    for prefix in ("", *(f"{name}__" for name, _ in getattr(estimator, "steps", ()))):
        if isinstance(folds := values.get(f"{prefix}cv", ""), int | None):
            counts[f"{prefix}cv"] = folds or _USUAL_FOLDS
    return counts


def _keep_whole(estimator: Any, ranks: Ints, clusters: Ints, seed: int) -> None:
    """Give the estimator's own cross-validations folds that keep the clusters whole."""
    for path, count in _fold_counts(estimator).items():
        rng = np.random.default_rng(seed)
        splits = stratified_splits(ranks, np.ones(len(ranks)), clusters, count, rng)
        estimator.set_params(**{path: [(s.train.rows, s.test.rows) for s in splits]})


def fit_watched(
    estimator: Any, x: Any, y: Any, **options: Any
) -> tuple[OrdstatWarning, ...]:
    """Fit, with a warning that can be counted if the estimator used up its iterations."""
    estimator.fit(x, y, **options)
    stopped = ConvergenceWarning(
        Note(
            "not_converged",
            f"{type(estimator).__name__} did not converge.",
            "Put a StandardScaler before it in a pipeline, or raise its max_iter.",
        )
    )
    return (stopped,) if _ran_out(estimator) else ()


def _ran_out(estimator: Any) -> bool:
    """Tell whether the estimator, or one that it wraps, stopped at its ``max_iter``."""
    if isinstance(estimator, list | tuple):
        return any(map(_ran_out, estimator))
    if any(_ran_out(getattr(estimator, name, ())) for name in _WRAPPED):
        return True
    used = getattr(estimator, "n_iter_", None)
    limit = getattr(estimator, "max_iter", None)
    # Boosting, and descent without a tolerance, are meant to take every iteration.
    if used is None or limit is None or getattr(estimator, "tol", None) is None:
        return False
    return bool(0 < limit <= np.max(used)) and not hasattr(estimator, "staged_predict")


def _translate_class_weights(estimator: Any, rows: Rows) -> None:
    """Key ``class_weight`` by the codes that the estimator sees, not by the labels."""
    for name, weights in estimator.get_params().items():
        if name.rpartition("__")[2] == "class_weight" and isinstance(weights, dict):
            if strays := [shown(key) for key in weights if key not in rows.labels]:
                raise OptionError(
                    f"{name} names {listed(strays)}, which is not a rank. Key it by "
                    "the response's labels."
                )
            by_code = [weights.get(label, 1) for label in rows.present_labels]
            estimator.set_params(**{name: dict(enumerate(by_code))})


def _is_constant(rows: Rows) -> Bools:
    return np.asarray(np.ptp(rows.design.matrix, axis=0) == 0)


@dataclass(eq=False)
class _FittedClassifier(Predictor):
    n_ranks: int
    estimator: Any
    problems: tuple[OrdstatWarning, ...]

    def diagnose(self, rows: Rows) -> list[OrdstatWarning]:
        if not (constant := listed(compress(rows.design.names, _is_constant(rows)))):
            return list(self.problems)
        remedy = "Remove it from the formula, or check any filter."
        warning = DataWarning(
            Note("constant_columns", f"{constant}: constant in the rows used.", remedy)
        )
        return [*self.problems, warning]

    def predict_proba(self, design: Design) -> Floats:
        proba = np.zeros((len(design), self.n_ranks))
        classes = getattr(self.estimator, "classes_", range(self.n_ranks))
        with blamed_on(self.estimator, "predict"):
            # A copy, since some estimators scale their input in place.
            predicted = self.estimator.predict_proba(design.matrix.copy())
            proba[:, np.asarray(classes, dtype=int)] = predicted
        owner = f"The posteriors of {type(self.estimator).__name__}"
        return normalised(proba, pd.RangeIndex(len(proba)), owner)


def seeded(estimator: Any, seed: int) -> Any:
    """Set every unset ``random_state`` in the estimator, and return it."""
    unseeded = {
        name: seed % 2**32
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return estimator.set_params(**unseeded) if unseeded else estimator


@contextmanager
def blamed_on(estimator: Any, action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise OrdstatError(
            f"{type(estimator).__name__} could not {action}: "
            f"{str(error).rstrip('.')}. Check its options against the data."
        ) from error
