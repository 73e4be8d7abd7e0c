"""One booster a fold, grown in step until their held-out rows stop gaining."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ordstat.arrays import Floats
from ordstat.memory import check_memory
from ordstat.models.boosting.features import Features
from ordstat.models.boosting.leaves import gradients, newton_steps, rank_curves
from ordstat.models.boosting.trees import Trees
from ordstat.models.cells import DistinctRows
from ordstat.models.folds import Fold

_DEPTH = 12
_LEAF_SIZES = 4.5, 14.5  # the fewest cases in a leaf, for few rows and for many
_SHARE_OF_CASES, _SHARE_OF_COLUMNS = 0.7, 0.5
_PATIENCE = 12  # rounds without a better held-out likelihood
# Heavy weights swamp the penalty, and Newton's step for a rare rank then overshoots.
_LONGEST_STEP = 3.0
# Sums of gradients on this grid are exact, so the last digits, which vary with the
# machine and its threads, do not choose among equally good splits.
_GRID = 2.0**-12
_NO_BETTER_BELOW = 2.0  # gain in held-out log-likelihood
_ROWS_A_CHUNK = 10_000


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
    """In held-out log-likelihood, over the model without predictors."""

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
        targets = np.round(gradients(curves, proba, ranks) / _GRID) * _GRID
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
            found = [booster.held_out_posteriors() for booster in boosters]
            if (reached := _log_likelihood(folds, found)) > best + 1e-9 * abs(best):
                best, n_rounds, held_out = reached, count, found
            elif count - n_rounds >= _PATIENCE:
                break
    kept = [tree for booster in boosters for tree in booster.trees[:n_rounds]]
    trees = Trees.joined(kept) if kept else None
    facts = len(folds), n_rounds, max_iter - n_rounds < _PATIENCE, best - null
    return Boosters(features, curves, distinct.shares, trees, *facts), held_out


def _log_likelihood(folds: Sequence[Fold], posteriors: Sequence[Floats]) -> float:
    total = 0.0
    for fold, proba in zip(folds, posteriors, strict=True):
        own = proba[np.arange(len(proba)), fold.held_out.ranks]
        total += float(fold.held_out.weights @ np.log(np.maximum(own, 1e-300)))
    return total
