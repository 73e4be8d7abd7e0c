"""scikit-learn's one-against-one machines, and their decision values."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.models.cells import DistinctRows
from ordstat.models.gp.kernels import squared_distances
from ordstat.resampling.parts import Part, Split, deal, rotations

_CELLS_A_CHUNK = 2**20


def machine(x: Floats, ranks: Ints, weights: Floats, **options: Any) -> Any:
    """An SVC, whose ``fit_status_`` says whether it stopped short."""
    from sklearn import config_context
    from sklearn.svm import SVC

    fitted = SVC(decision_function_shape="ovo", **options)
    # A search tries settings that stop short. Only the final machine's status is reported.
    fitted._warn_from_fit_status = lambda: None
    with config_context(assume_finite=True, skip_parameter_validation=True):
        fitted.fit(x, ranks, weights)
    del fitted._warn_from_fit_status
    return fitted


def pair_weights(fitted: Any) -> tuple[Floats, Floats]:
    """Each support vector's weight in each pair's decision value, and the intercepts."""
    n_ranks = len(fitted.classes_)
    lower, upper = np.triu_indices(n_ranks, 1)
    own = np.repeat(np.arange(n_ranks), fitted.n_support_)[:, None]
    dual = fitted.dual_coef_.T
    weights = (own == lower) * dual[:, upper - 1] + (own == upper) * dual[:, lower]
    sign = -1 if n_ranks == 2 else 1  # there, scikit-learn reverses libsvm's
    return sign * weights, sign * fitted.intercept_


@dataclass(frozen=True)
class Machines:
    """A fitted RBF SVC as plain arrays, which can be saved without a pickle."""

    c: float
    gamma: float
    vectors: Floats
    weights: Floats
    intercepts: Floats

    @classmethod
    def of(cls, fitted: Any) -> "Machines":
        return cls(
            float(fitted.C),
            float(fitted.gamma),
            fitted.support_vectors_,
            *pair_weights(fitted),
        )

    def values(self, x: Floats) -> Floats:
        chunks = np.array_split(x, len(x) * len(self.vectors) // _CELLS_A_CHUNK + 1)
        kernels = (
            np.exp(-self.gamma * squared_distances(c, self.vectors)) for c in chunks
        )
        values: Floats = np.concatenate([kernel @ self.weights for kernel in kernels])
        return values + self.intercepts


def held_out_values(
    train_x: Floats, test_x: Floats, cells: DistinctRows, train: Part, **options: Any
) -> Floats:
    """As in libsvm, a rank without training rows loses each of its pairs by 1."""
    ranks = cells.ranks[train.rows]
    lower, upper = np.triu_indices(cells.n_ranks, 1)
    present = np.bincount(ranks, minlength=cells.n_ranks) > 0
    values = np.tile(present[lower].astype(float) - present[upper], (len(test_x), 1))
    if present.sum() > 1:
        fitted = machine(train_x, ranks, train.counts, **options)
        found: Floats
        if fitted.kernel == "precomputed":
            weights, intercepts = pair_weights(fitted)
            found = test_x[:, fitted.support_] @ weights + intercepts
        else:
            found = Machines.of(fitted).values(test_x)
        values[:, present[lower] & present[upper]] = found
    return values


def stratified_splits(
    cells: DistinctRows, folds: int, rng: np.random.Generator
) -> Iterator[Split]:
    whole = Part.of(cells.weights)
    folds = min(folds, whole.n_cases)
    yield from rotations(deal(whole, cells.ranks, np.full(folds, 1 / folds), rng))
