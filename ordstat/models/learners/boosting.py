"""Gradient boosting of the ranks' probabilities, on scikit-learn's trees.

Each tree splits on `Features`, and each of its leaves takes a Newton step in a few smooth
curves over the ranks. `boost` grows one such booster for each fold.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from ordstat.formula.design import Design
from ordstat.models.base import Predictor
from ordstat.models.learners.distinct_rows import (
    DistinctRows,
    DistinctRowsModel,
    NormalScores,
    Standardiser,
    decorrelation,
    no_better_than_shares,
)
from ordstat.models.learners.folds import Fold, inner_folds, one_cluster_warning
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import check_memory
from ordstat.system.options import check_count, check_number, checked_init
from ordstat.tables.cells import Cell, Number
from ordstat.tables.table import Table

Singles: TypeAlias = NDArray[np.float32]
"""scikit-learn's trees work in single precision."""

# Prior variances of a leaf's curve, beside 1 for its tilt. Those of the waves fall
# away with their frequency, as under a Gaussian kernel.
_BEND_VARIANCE = 0.5
_WAVE_VARIANCES = 1.1 * np.exp(-0.1 * np.arange(1, 9) ** 2)
_NEGLIGIBLE_BELOW = 1e-3  # as a share of the largest variance
PENALTY = 10.0

_PATHS_AT_ONCE = 30_000  # rows times trees; more would not stay in the cache

_DEPTH = 12
_LEAF_SIZES = 4.5, 14.5  # the fewest cases in a leaf, for few rows and for many
_SHARE_OF_CASES, _SHARE_OF_COLUMNS = 0.7, 0.5
_PATIENCE = 12  # rounds without a better held-out likelihood
# Heavy weights swamp the penalty, and Newton's step for a rare rank then overshoots.
_LONGEST_STEP = 3.0
# Sums of gradients on this grid are exact, so the last digits, which vary with the
# machine and its threads, do not choose among equally good splits.
_GRADIENT_GRID = 2.0**-12
_NO_BETTER_BELOW = 2.0  # gain in held-out log-likelihood
_ROWS_A_CHUNK = 10_000


@dataclass(frozen=True)
class Features:
    """Normal scores, those decorrelated, and the gaps within their closest pairs.

    A tree splits on one column at a time. Without the last two kinds it would need many
    splits to see a ratio, such as that of rooms to households.
    """

    normal_scores: NormalScores
    decorrelation: Floats
    pairs: Ints
    """Two rows, with a column for each pair."""
    signs: Floats
    """The sign of each pair's correlation."""

    @classmethod
    def of(cls, distinct: DistinctRows) -> "Features":
        normal_scores = NormalScores.of(distinct)
        scores = normal_scores(distinct.x)
        weights = distinct.weights
        pairs = np.array(np.triu_indices(scores.shape[1], 1))
        # Rounded, so that the last digit does not choose among equal correlations.
        products = (scores.T * weights) @ scores / weights.sum()
        correlations = products[pairs[0], pairs[1]].round(9)
        closest = np.argsort(-abs(correlations), kind="stable")[: scores.shape[1]]
        signs = np.where(correlations[closest] < 0, -1.0, 1.0)
        matrix = decorrelation(scores, weights)
        return cls(normal_scores, matrix, pairs[:, closest], signs)

    def __call__(self, x: Floats) -> Singles:
        scores = self.normal_scores(x)
        gaps = scores[:, self.pairs[0]] - self.signs * scores[:, self.pairs[1]]
        columns = np.hstack([scores, scores @ self.decorrelation, gaps])
        return np.ascontiguousarray(columns, dtype=np.float32)


def rank_curves(n_ranks: int) -> Floats:
    """Return curves over the ranks, one a column, each as large as it is plausible.

    A tilt moves the posterior up or down the scale, a bend narrows or widens it, and
    waves give it any other smooth shape. A ridge penalty on the curves' coefficients
    therefore makes neighbouring ranks share their evidence.
    """
    places = (np.arange(n_ranks) + 0.5) / n_ranks
    tilt = (places - 0.5) / places.std()
    frequencies = np.arange(1, len(_WAVE_VARIANCES) + 1)[: n_ranks - 1]
    waves = np.cos(np.pi * np.outer(places, frequencies))
    waves *= np.sqrt(_WAVE_VARIANCES[frequencies - 1])
    curves = np.column_stack([tilt, np.sqrt(_BEND_VARIANCE) * tilt**2, waves])
    axes, sizes, _ = np.linalg.svd(curves - curves.mean(axis=0), full_matrices=False)
    return np.asarray((axes * sizes)[:, sizes**2 > _NEGLIGIBLE_BELOW * sizes[0] ** 2])


def _gradients(curves: Floats, proba: Floats, ranks: Ints) -> Floats:
    """Differentiate each row's log-likelihood by the coefficients of the curves."""
    return np.asarray(curves[ranks] - proba @ curves)


def newton_steps(
    curves: Floats, proba: Floats, ranks: Ints, weights: Floats, leaves: Ints
) -> Floats:
    """Return one penalised Newton step in the coefficients for each leaf, from its rows."""
    n_rows, width = len(ranks), curves.shape[1]
    by_leaf = sparse.csc_array((weights, leaves, np.arange(n_rows + 1)))
    means = proba @ curves
    score = by_leaf @ (curves[ranks] - means)
    information = (by_leaf @ proba) @ _squares(curves) - by_leaf @ _squares(means)
    penalised = information.reshape(-1, width, width) + PENALTY * np.eye(width)
    return np.asarray(np.linalg.solve(penalised, score[:, :, None])[:, :, 0])


def _squares(vectors: Floats) -> Floats:
    """Return each row's outer product with itself, flattened."""
    products = np.einsum("ij,ik->ijk", vectors, vectors)
    return np.asarray(products.reshape(len(vectors), -1))


@dataclass(frozen=True)
class Trees:
    """The nodes of all the trees, numbered in one run."""

    roots: NDArray[np.int32]
    children: NDArray[np.int32]
    """Left and right, for each node. A leaf is its own child."""
    columns: NDArray[np.int32]
    thresholds: Singles
    values: Singles
    """One row a leaf, in the order of the nodes."""
    depth: int

    @classmethod
    def of(cls, tree: Any, values: Floats) -> "Trees":
        """Build one tree from an estimator's ``tree_``, and a row of values for each leaf."""
        children = np.column_stack([tree.children_left, tree.children_right])
        nodes = np.arange(len(children))[:, None]
        # Rounding down sends every single-precision value the same way as before.
        thresholds = tree.threshold.astype(np.float32)
        below = np.nextafter(thresholds, np.float32(-np.inf))
        return cls(
            np.zeros(1, np.int32),
            np.where(children < 0, nodes, children).astype(np.int32),
            np.maximum(tree.feature, 0).astype(np.int32),
            np.where(thresholds > tree.threshold, below, thresholds),
            values.astype(np.float32),
            int(tree.max_depth),
        )

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> "Trees":
        starts = np.cumsum([0, *(len(part.columns) for part in parts[:-1])]).tolist()
        placed = list(zip(parts, starts, strict=True))
        return cls(
            np.concatenate([part.roots + start for part, start in placed]),
            np.concatenate([part.children + start for part, start in placed]),
            np.concatenate([part.columns for part in parts]),
            np.concatenate([part.thresholds for part in parts]),
            np.concatenate([part.values for part in parts]),
            max(part.depth for part in parts),
        )

    def total(self, x: Singles) -> Floats:
        """Add up the values of the leaves that each row falls in."""
        leaf_numbers = np.cumsum(self.children[:, 0] == self.children[:, 1]) - 1
        total = np.zeros((len(x), self.values.shape[1]))
        row_starts = np.arange(len(x)) * x.shape[1]
        at_once = _PATHS_AT_ONCE // (len(x) + 1) + 1
        for first in range(0, len(self.roots), at_once):
            nodes = np.repeat(self.roots[first : first + at_once, None], len(x), axis=1)
            for _ in range(self.depth):
                split_values = x.take(row_starts + self.columns.take(nodes))
                goes_right = split_values > self.thresholds.take(nodes)
                nodes = self.children.take(2 * nodes + goes_right)
            values = self.values.take(leaf_numbers.take(nodes), axis=0)
            total += values.sum(axis=0, dtype=float)
        return total


@dataclass(frozen=True)
class Boosters:
    """The mean of the folds' boosters, on the scale of log-probabilities."""

    features: Features
    curves: Floats
    shares: Floats
    trees: Trees | None
    """None if no tree helped."""
    n_folds: int
    n_rounds: int
    is_cut_short: bool
    """Whether the limit on rounds ended the search."""
    gain: float
    """The gain in held-out log-likelihood, over the model without predictors."""

    @property
    def has_signal(self) -> bool:
        return self.gain > _NO_BETTER_BELOW

    def posteriors(self, x: Floats) -> Floats:
        if self.trees is None:
            return np.tile(self.shares, (len(x), 1))
        chunks = np.array_split(x, len(x) // _ROWS_A_CHUNK + 1)
        total = np.vstack([self.trees.total(self.features(chunk)) for chunk in chunks])
        return _posteriors(self.shares, self.curves, total / self.n_folds)


def _posteriors(shares: Floats, curves: Floats, coefficients: Floats) -> Floats:
    # With a row for each rank, the softmax runs along long rows, which is far quicker.
    logits = curves @ coefficients.T + np.log(shares)[:, None]
    return np.asarray(softmax(logits, axis=0).T)


class _Booster:
    """One fold's trees, and their running totals for its training and held-out rows."""

    def __init__(
        self, fold: Fold, features: Features, curves: Floats, rng: np.random.Generator
    ) -> None:
        from sklearn.tree import ExtraTreeRegressor

        self.fold, self.curves, self.rng = fold, curves, rng
        self.x = features(np.vstack([fold.train.x, fold.held_out.x]))
        self.shares = fold.train.shares
        self.totals = np.zeros((len(self.x), curves.shape[1]))
        self.trees: list[Trees] = []
        size = fold.train.weights.sum()
        leaf = np.clip(0.3 * np.sqrt(size), *_LEAF_SIZES) / (_SHARE_OF_CASES * size)
        self.estimator = ExtraTreeRegressor(
            max_depth=_DEPTH,
            min_weight_fraction_leaf=min(leaf, 0.15),
            max_features=_SHARE_OF_COLUMNS,
            random_state=np.random.RandomState(rng.integers(2**32)),
        )

    def add_tree(self, learning_rate: float) -> None:
        train, curves = self.fold.train, self.curves
        weights = _thinned(train.weights, self.rng)
        rows = np.flatnonzero(weights)
        ranks, weights = train.ranks[rows], weights[rows]
        proba = _posteriors(self.shares, curves, self.totals[rows])
        targets = (
            np.round(_gradients(curves, proba, ranks) / _GRADIENT_GRID) * _GRADIENT_GRID
        )
        self.estimator.fit(self.x[rows], targets, weights, check_input=False)
        tree = self.estimator.tree_
        leaves = (np.cumsum(tree.children_left < 0) - 1)[tree.apply(self.x)]
        steps = learning_rate * newton_steps(
            curves, proba, ranks, weights, leaves[rows]
        )
        lengths = abs(steps @ curves.T).max(axis=1, keepdims=True)
        self.trees.append(
            Trees.of(tree, steps / np.maximum(lengths / _LONGEST_STEP, 1))
        )
        self.totals += self.trees[-1].values.take(leaves, axis=0)

    def held_out_posteriors(self) -> Floats:
        totals = self.totals[len(self.fold.train) :]
        return _posteriors(self.shares, self.curves, totals)


def _thinned(weights: Floats, rng: np.random.Generator) -> Floats:
    """Draw a share of the cases that the rows stand for."""
    cases = np.ceil(weights).clip(max=2**53)
    drawn = rng.binomial(cases.astype(np.int64), _SHARE_OF_CASES)
    return np.asarray(weights * drawn / cases) if drawn.any() else weights


def boost(
    distinct: DistinctRows,
    folds: Sequence[Fold],
    learning_rate: float,
    max_iter: int,
    seed: int,
) -> tuple[Boosters, list[Floats]]:
    """Return the boosters, and each one's posteriors for the rows that it did not see."""
    from sklearn import config_context

    width = 3 * distinct.x.shape[1] * len(folds) + distinct.n_ranks
    remedy = "Use fewer terms, or bin the response with equal_frequency()."
    check_memory(len(distinct), width, "Boosting's working table", remedy)
    features, curves = Features.of(distinct), rank_curves(distinct.n_ranks)
    rngs = np.random.default_rng(seed).spawn(len(folds))
    boosters = [
        _Booster(fold, features, curves, rng)
        for fold, rng in zip(folds, rngs, strict=True)
    ]
    held_out = [booster.held_out_posteriors() for booster in boosters]
    null = best = _log_likelihood(folds, held_out)
    n_rounds = 0
    # On few rows, checking the tree's options again would take longer than growing it.
    with config_context(skip_parameter_validation=True):
        for count in range(1, max_iter + 1):
            for booster in boosters:
                booster.add_tree(learning_rate)
            posteriors = [booster.held_out_posteriors() for booster in boosters]
            reached = _log_likelihood(folds, posteriors)
            if reached > best + 1e-9 * abs(best):
                best, n_rounds, held_out = reached, count, posteriors
            elif count - n_rounds >= _PATIENCE:
                break
    kept = [tree for booster in boosters for tree in booster.trees[:n_rounds]]
    trees = Trees.joined(kept) if kept else None
    result = Boosters(
        features,
        curves,
        distinct.shares,
        trees,
        len(folds),
        n_rounds,
        is_cut_short=max_iter - n_rounds < _PATIENCE,
        gain=best - null,
    )
    return result, held_out


def _log_likelihood(folds: Sequence[Fold], posteriors: Sequence[Floats]) -> float:
    total = 0.0
    for fold, proba in zip(folds, posteriors, strict=True):
        of_observed = proba[np.arange(len(proba)), fold.held_out.ranks]
        total += float(fold.held_out.weights @ np.log(np.maximum(of_observed, 1e-300)))
    return total


@checked_init
@dataclass(frozen=True)
class Boosting(DistinctRowsModel):
    """Boosted trees whose leaves move the probabilities of neighbouring ranks together.

    One booster is grown for each of five folds of the training rows, and they are
    averaged. The rows that they leave out choose the number of trees.

    Parameters
    ----------
    learning_rate : float
        The share of its Newton step that each tree takes. A lower rate needs more trees.
    max_iter : int
        The most trees in each booster.

    Examples
    --------
    >>> import ordstat
    >>> anes = ordstat.datasets.load("anes")
    >>> model = ordstat.models.Boosting(learning_rate=0.2)
    >>> fit = ordstat.fit("PID ~ selfLR + age", anes[::4], model)
    >>> fit.predict(anes[:1], ordstat.Point())["lower"].tolist()
    ['Strong Republican']
    """

    _: KW_ONLY
    learning_rate: float = 0.15
    max_iter: int = 500

    holds_rows_out = True

    def __post_init__(self) -> None:
        check_number("learning_rate", self.learning_rate, above=0, below=2)
        check_count("max_iter", self.max_iter, least=1)

    @property
    def title(self) -> str:
        return "Boosted ordinal trees"

    def fit_distinct(
        self, standardiser: Standardiser, distinct: DistinctRows, rows: Rows
    ) -> Predictor:
        folds = inner_folds(rows, standardiser, distinct)
        boosters, _ = boost(
            distinct, folds, self.learning_rate, self.max_iter, rows.seed
        )
        predictor = BoostingFit(self, standardiser, boosters)
        predictor.problems += tuple(one_cluster_warning(rows))
        return predictor


class BoostingFit(Predictor):
    def __init__(
        self, model: Boosting, standardiser: Standardiser, boosters: Boosters
    ) -> None:
        self.model, self.standardiser, self.boosters = model, standardiser, boosters
        if not boosters.has_signal:
            fact = (
                "On held-out folds, boosting is no better than the model without "
                "predictors."
            )
            self.problems = (no_better_than_shares(fact),)

    def predict_proba(self, design: Design) -> Floats:
        return self.boosters.posteriors(self.standardiser(design.matrix))

    def tables(self, rows: Rows, names: Sequence[str]) -> list[Table]:
        boosters, model = self.boosters, self.model
        counts = (Number(n, "count") for n in (boosters.n_folds, boosters.n_rounds))
        cause = "The limit on trees" if boosters.is_cut_short else "Held-out likelihood"
        line: tuple[Cell, ...] = cause, *counts, f"{model.learning_rate:g}"
        header = "Stopped by", "Boosters", "Trees in each", "Learning rate"
        return [Table(header, (line,))]
