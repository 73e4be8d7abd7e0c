"""Any scikit-learn classifier as a source of posteriors."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats
from ordstat.data.weights import MAX_EXPANDED_ROWS, are_whole, expanded_rows
from ordstat.decision.posteriors import normalised
from ordstat.errors import OptionError, OrdstatError
from ordstat.formula.design import Design
from ordstat.models.base import Model, Predictor, RankShares, Training


@dataclass(frozen=True)
class Classifier(Model):
    """It is given the design matrix unscaled, and ranks coded 0, 1, ..."""

    estimator: Any

    @classmethod
    def of(cls, estimator: Any) -> "Classifier":
        from sklearn.base import clone

        name = type(estimator).__name__
        if not hasattr(estimator, "predict_proba"):
            raise OptionError(
                f"{name} has no predict_proba, so it gives no posterior. If it is a "
                "classifier, wrap it in sklearn.calibration.CalibratedClassifierCV."
            )
        with _blamed_on(estimator, "be copied"):
            return cls(clone(estimator))

    @property
    def title(self) -> str:
        return f"{type(self.estimator).__name__} (scikit-learn classifier)"

    def fit(self, training: Training) -> Predictor:
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        if not training.design.names:
            return RankShares(training)
        estimator, weights = clone(self.estimator), training.weights
        unseeded = {
            name: training.seed % 2**32
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        }
        # Repeating comes first: to a forest, a weight of 5 is not five rows.
        can_repeat = are_whole(weights) and weights.sum() <= max(
            MAX_EXPANDED_ROWS, len(weights)
        )
        if can_repeat or not has_fit_parameter(estimator, "sample_weight"):
            remedy = "Choose a model that takes weights."
            rows, options = expanded_rows(weights, type(estimator).__name__, remedy), {}
        else:
            rows, options = np.arange(len(weights)), {"sample_weight": weights}
        with _blamed_on(estimator, "be fitted"):
            if unseeded:
                estimator.set_params(**unseeded)
            estimator.fit(training.design.matrix[rows], training.ranks[rows], **options)
        return _FittedClassifier(estimator, training.n_ranks)


class _FittedClassifier(Predictor):
    def __init__(self, estimator: Any, n_ranks: int) -> None:
        self.estimator = estimator
        self.n_ranks = n_ranks

    def predict_proba(self, design: Design) -> Floats:
        proba = np.zeros((len(design), self.n_ranks))
        classes = getattr(self.estimator, "classes_", range(self.n_ranks))
        with _blamed_on(self.estimator, "predict"):
            # A copy, since some estimators scale their input in place.
            found = self.estimator.predict_proba(design.matrix.copy())
            proba[:, np.asarray(classes, dtype=int)] = found
        owner = f"The posteriors of {type(self.estimator).__name__}"
        return normalised(proba, pd.RangeIndex(len(proba)), owner)


@contextmanager
def _blamed_on(estimator: Any, action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise OrdstatError(
            f"{type(estimator).__name__} could not {action}: "
            f"{str(error).rstrip('.')}. Check its options against the data."
        ) from error
