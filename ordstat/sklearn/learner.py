"""A scikit-learn estimator and its arrays, in the form that the fold loop runs."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    RegressorMixin,
    clone,
    is_classifier,
)
from sklearn.metrics import check_scoring, get_scorer, get_scorer_names
from sklearn.utils import _safe_indexing, get_tags

from ordstat.arrays import Ints
from ordstat.errors import DataError, OptionError, OrdstatError
from ordstat.models.classifier import blamed_on, fit_watched, seeded
from ordstat.options import check_names
from ordstat.resampling.parts import Split
from ordstat.resampling.tuning import Choice, Settings, choose, grid_points


@dataclass(frozen=True)
class Tested:
    scores: Mapping[str, float]
    rows: Ints
    predicted: Any
    problems: tuple[str, ...] = ()


class _Replay(BaseEstimator):  # type: ignore[misc]
    def __init__(self, predictions: list[Any]) -> None:
        self.predictions = predictions

    def predict(self, _: Any) -> Any:
        return np.concatenate(self.predictions)


def as_rows(values: Any) -> Any:
    """Something whose rows can be picked by position."""
    if sparse.issparse(values):
        return values.tocsr()
    if isinstance(values, pd.Categorical):
        return pd.Series(values)
    if not np.iterable(values):
        raise DataError(f"X and y must each have one row a case, not be {values!r}.")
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
    seed: int
    keeps_rows: bool = True

    @classmethod
    def of(
        cls, estimator: Any, x: Any, y: Any, grid: Any, scorer: Any, seed: int
    ) -> Self:
        with blamed_on(estimator, "be used as an estimator"):
            estimator = clone(estimator)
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
        x, y = as_rows(x), as_rows(y)
        if n_rows(x) != n_rows(y) or not n_rows(x):
            raise DataError(
                f"X has {n_rows(x):,} rows and y has {n_rows(y):,}. Give both one row a case."
            )
        if np.asarray(pd.isna(y)).any():
            raise DataError("y has missing values. Drop those rows from X and y.")
        return cls(estimator, copy.deepcopy(x), copy.deepcopy(y), points, scorer, seed)

    @property
    def is_tuned(self) -> bool:
        return len(self.points) > 1

    def strata(self) -> Ints:
        by_class = is_classifier(self.estimator) and np.asarray(self.y).size == n_rows(
            self.y
        )
        return self.response() if by_class else np.zeros(n_rows(self.y), dtype=np.intp)

    def fitted(self, candidate: int, rows: Ints) -> tuple[Any, tuple[str, ...]]:
        """The estimator, and the kinds of trouble that fitting it ran into."""
        point = clone(dict(self.points[candidate]), safe=False)
        estimator = seeded(clone(self.estimator).set_params(**point), self.seed)
        problems = fit_watched(
            estimator, _safe_indexing(self.x, rows), _safe_indexing(self.y, rows)
        )
        return estimator, tuple(type(problem).__name__ for problem in problems)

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
        estimator, problems = self.fitted(choice.candidate, split.train.rows)
        rows = split.test.rows
        can_predict = self.keeps_rows and hasattr(estimator, "predict")
        predicted = (
            estimator.predict(_safe_indexing(self.x, rows)) if can_predict else None
        )
        return Tested(
            {"score": self._score(estimator, rows)}, rows, predicted, problems
        )

    def choose(self, splits: Sequence[Split]) -> Choice:
        def run(candidate: int, split: Split) -> float:
            return self._score(
                self.fitted(candidate, split.train.rows)[0], split.test.rows
            )

        return choose(
            len(self.points), splits, run, lambda _, s: (float(np.mean(s)), {})
        )

    @property
    def scorer_name(self) -> str:
        if self.scorer is not None:
            return str(getattr(self.scorer, "__name__", self.scorer))
        final = self.estimator
        while hasattr(final, "steps"):
            final = final.steps[-1][1]
        usual = {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}
        return usual.get(getattr(type(final), "score", None), "score")

    def pooled_score(self, tested: Sequence[Tested]) -> float | None:
        """Of several folds' predictions together; None if the scorer needs more than those."""
        if self.scorer_name not in get_scorer_names() or callable(self.scorer):
            return None
        rows = np.concatenate([each.rows for each in tested])
        replay = _Replay([each.predicted for each in tested])
        try:
            return float(
                get_scorer(self.scorer_name)(replay, None, _safe_indexing(self.y, rows))
            )
        except (AttributeError, ValueError):
            return None

    def identity(self) -> object:
        x = (
            (self.x.data, self.x.indices, self.x.indptr, self.x.shape)
            if sparse.issparse(self.x)
            else self.x
        )
        return (
            self.estimator,
            x,
            self.y,
            self.points,
            self.scorer,
            self.seed,
            self.keeps_rows,
        )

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
