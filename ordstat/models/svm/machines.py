"""scikit-learn's one-against-one machines, their held-out values, and their tuning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from ordstat.arrays import Floats, Ints
from ordstat.decision.intervals import TIE_TOLERANCE
from ordstat.decision.rules import FBeta
from ordstat.decision.scores import interval_scores
from ordstat.models.cells import DistinctRows
from ordstat.models.gp.kernels import squared_distances
from ordstat.models.svm.coupling import Sigmoids
from ordstat.resampling.cases import Cases
from ordstat.resampling.parts import Split

_CELLS_A_CHUNK = 2**20
_COARSE_C = 10.0 ** np.arange(-3, 4)
_COARSE_GAMMA = 10.0 ** np.arange(-3, 3)
_FINE_FACTORS = 10.0 ** (np.arange(-4, 5) / 5)
_MAX_ITER = 20_000  # a candidate that needs more is judged as it stands


def machine(x: Floats, ranks: Ints, weights: Floats, **options: Any) -> Any:
    """Fit an SVC. Its ``fit_status_`` says whether the solver stopped short."""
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
    """Return the support vectors' weights in each pair's value, and the intercepts."""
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
        c, gamma = float(fitted.C), float(fitted.gamma)
        return cls(c, gamma, fitted.support_vectors_, *pair_weights(fitted))

    def values(self, x: Floats) -> Floats:
        chunks = np.array_split(x, len(x) * len(self.vectors) // _CELLS_A_CHUNK + 1)
        squares = (squared_distances(chunk, self.vectors) for chunk in chunks)
        kernels = (np.exp(-self.gamma * each) for each in squares)
        values: Floats = np.concatenate([kernel @ self.weights for kernel in kernels])
        return values + self.intercepts


def held_out_values(
    distinct: DistinctRows, split: Split, kernel: Floats | None = None, **options: Any
) -> Floats:
    """Fit to a split's training rows, and return its test rows' decision values.

    As in libsvm, a rank without training rows loses each of its pairs by 1.
    """
    train, test, counts = split.train.rows, split.test.rows, split.train.counts
    ranks = distinct.ranks[train]
    lower, upper = np.triu_indices(distinct.n_ranks, 1)
    present = np.bincount(ranks, minlength=distinct.n_ranks) > 0
    values = np.tile(present[lower].astype(float) - present[upper], (len(test), 1))
    if present.sum() < 2:
        return values
    pairs = present[lower] & present[upper]
    if kernel is None:
        fitted = machine(distinct.x[train], ranks, counts, **options)
        values[:, pairs] = Machines.of(fitted).values(distinct.x[test])
    else:
        among = kernel[np.ix_(train, train)]
        fitted = machine(among, ranks, counts, kernel="precomputed", **options)
        weights, intercepts = pair_weights(fitted)
        across = kernel[test][:, train[fitted.support_]]
        values[:, pairs] = across @ weights + intercepts
    return values


def held_out_ranks(
    distinct: DistinctRows, splits: Sequence[Split]
) -> tuple[Ints, Floats]:
    """Return the ranks and the weights of the test rows, one split after another."""
    ranks = np.concatenate([distinct.ranks[split.test.rows] for split in splits])
    return ranks, np.concatenate([split.test.counts for split in splits])


def stratified_splits(
    distinct: DistinctRows, clusters: Ints | None, folds: int, rng: Generator
) -> list[Split]:
    cases = Cases(
        distinct.weights, distinct.ranks, None, np.arange(len(distinct)), clusters
    )
    folds = min(folds, cases.n_units(cases.whole))
    return cases.folds(cases.whole, folds, True, rng, "the model's folds")


def search(
    distinct: DistinctRows,
    splits: Sequence[Split],
    c: float | None,
    gamma: float | None,
    *,
    fine: bool,
) -> tuple[float, float]:
    """Find C and gamma by Alonso et al.'s search. One that is given stays as it is."""
    squares = squared_distances(distinct.x, distinct.x)

    def best(cs: Floats, gammas: Floats) -> tuple[float, float]:
        cs = cs if c is None else np.array([c])
        gammas = gammas if gamma is None else np.array([gamma])
        kernels = (np.exp(-each * squares) for each in gammas)
        scores = np.array([_scores(kernel, cs, distinct, splits) for kernel in kernels])
        row, column = np.argwhere(scores >= scores.max() - TIE_TOLERANCE)[0]
        return float(cs[column]), float(gammas[row])

    found = best(_COARSE_C, _COARSE_GAMMA)
    return best(found[0] * _FINE_FACTORS, found[1] * _FINE_FACTORS) if fine else found


def _scores(
    kernel: Floats, cs: Floats, distinct: DistinctRows, splits: Sequence[Split]
) -> list[float]:
    """Return the cross-validated F1 of each C.

    One set of sigmoids serves all the splits, which spares libsvm's five inner folds.
    """
    ranks, weights = held_out_ranks(distinct, splits)
    weights = weights * (distinct.weights.sum() / weights.sum())
    scores = []
    for c in cs:
        options = {"C": c, "max_iter": _MAX_ITER}
        by_split = [held_out_values(distinct, s, kernel, **options) for s in splits]
        values = np.vstack(by_split)
        proba = Sigmoids.fitted(values, ranks, weights).posteriors(values)
        f1 = interval_scores(FBeta().intervals(proba), ranks)["f1"]
        scores.append(float(np.average(f1, weights=weights)))
    return scores
