"""A scikit-learn estimator and its arrays, in the form that the fold loop runs."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing, get_tags

from ordstat.arrays import Ints
from ordstat.errors import DataError, OptionError, OrdstatError
from ordstat.models.classifier import blamed_on, seeded
from ordstat.options import check_names
from ordstat.resampling.parts import Split
from ordstat.resampling.tuning import Choice, Settings, choose, grid_points


@dataclass(frozen=True)
class Tested:
    scores: Mapping[str, float]
    rows: Ints
    predicted: Any
    problems: tuple[str, ...] = ()


def as_rows(values: Any) -> Any:
    """Something whose rows can be picked by position."""
    if sparse.issparse(values):
        return values.tocsr()
    return (
        values if hasattr(values, "shape") or isinstance(values, list) else list(values)
    )


def n_rows(values: Any) -> int:
    return int(values.shape[0]) if hasattr(values, "shape") else len(values)


@dataclass(frozen=True)
class EstimatorLearner:
    estimator: Any
    x: Any
    y: Any
    points: Sequence[Settings]
    scorer: Any
    keeps_rows: bool = True

    @classmethod
    def of(
        cls, estimator: Any, x: Any, y: Any, grid: Any, scorer: Any, seed: int
    ) -> Self:
        with blamed_on(estimator, "be used as an estimator"):
            estimator = seeded(clone(estimator), seed)
            if isinstance(scorer, list | tuple | set | dict):
                raise ValueError("pass one scorer at a time")
            check_scoring(estimator, scorer)
            is_pairwise = get_tags(estimator).input_tags.pairwise
        if is_pairwise:
            raise OptionError(
                "A precomputed kernel cannot be split by rows alone. Pass the features."
            )
        points = grid_points(copy.deepcopy(grid))
        check_names(
            type(estimator).__name__,
            {name for p in points for name in p},
            estimator.get_params(),
        )
        if not all(np.iterable(each) or sparse.issparse(each) for each in (x, y)):
            raise DataError("X and y must each have one row a case.")
        x, y = as_rows(x), as_rows(y)
        if n_rows(x) != n_rows(y) or not n_rows(x):
            raise DataError(
                f"X has {n_rows(x):,} rows and y has {n_rows(y):,}. Give both one row a case."
            )
        if np.asarray(pd.isna(y)).any():
            raise DataError("y has missing values. Drop those rows from X and y.")
        return cls(estimator, x, y, points, scorer)

    @property
    def is_tuned(self) -> bool:
        return len(self.points) > 1

    def strata(self) -> Ints:
        by_class = is_classifier(self.estimator) and np.asarray(self.y).size == n_rows(
            self.y
        )
        return self.response() if by_class else np.zeros(n_rows(self.y), dtype=np.intp)

    def fitted(self, candidate: int, rows: Ints) -> Any:
        estimator = clone(self.estimator).set_params(
            **clone(dict(self.points[candidate]), safe=False)
        )
        return estimator.fit(_safe_indexing(self.x, rows), _safe_indexing(self.y, rows))

    def _score(self, estimator: Any, rows: Ints) -> float:
        scorer = (
            self.scorer
            if callable(self.scorer)
            else check_scoring(estimator, self.scorer)
        )
        score = float(
            scorer(
                estimator, _safe_indexing(self.x, rows), _safe_indexing(self.y, rows)
            )
        )
        if not np.isfinite(score):
            raise OrdstatError(
                f"The scorer gave {score} on {len(rows):,} test rows. Use fewer "
                "folds, or another scorer."
            )
        return score

    def assess(self, choice: Choice, split: Split) -> Tested:
        estimator, rows = (
            self.fitted(choice.candidate, split.train.rows),
            split.test.rows,
        )
        can_predict = self.keeps_rows and hasattr(estimator, "predict")
        predicted = (
            estimator.predict(_safe_indexing(self.x, rows)) if can_predict else None
        )
        return Tested({"score": self._score(estimator, rows)}, rows, predicted)

    def choose(self, splits: Sequence[Split]) -> Choice:
        return choose(
            len(self.points),
            splits,
            lambda candidate, split: self._score(
                self.fitted(candidate, split.train.rows), split.test.rows
            ),
            lambda _, scores: (float(np.mean(scores)), {}),
        )

    def identity(self) -> object:
        x = (
            (self.x.data, self.x.indices, self.x.indptr, self.x.shape)
            if sparse.issparse(self.x)
            else self.x
        )
        return self.estimator, x, self.y, self.points, self.scorer, self.keeps_rows

    def response(self) -> Ints:
        values = pd.DataFrame(np.asarray(self.y).reshape(n_rows(self.y), -1))
        return values.groupby(list(values.columns)).ngroup().to_numpy()

    def on_rows(self, rows: Ints) -> Self:
        return replace(
            self.with_response_from(rows),
            x=_safe_indexing(self.x, rows),
            keeps_rows=False,
        )

    def with_response_from(self, rows: Ints) -> Self:
        return replace(self, y=_safe_indexing(self.y, rows))
