"""A random forest that splits on cumulative shares, and so respects the ranks' order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.models.cells import DistinctRows

_TREES, _MOST_ROWS = 100, 20_000


@dataclass(frozen=True)
class Tree:
    """scikit-learn's tree as plain arrays, which can be saved without a pickle."""

    children: Ints
    """Left and right, for each node; -1 at a leaf."""
    columns: Ints
    thresholds: Floats
    leaf_shares: Floats
    """One row a leaf, in the order of the nodes."""

    def shares(self, x: Floats) -> Floats:
        is_leaf = self.children[:, 0] < 0
        nodes, rows = np.zeros(len(x), np.intp), np.arange(len(x))
        while len(rows := rows[~is_leaf[nodes[rows]]]):
            at = nodes[rows]
            goes_right = x[rows, self.columns[at]] > self.thresholds[at]
            nodes[rows] = self.children[at, goes_right.astype(np.intp)]
        return self.leaf_shares.take(np.cumsum(is_leaf)[nodes] - 1, axis=0)


def grow_forest(distinct: DistinctRows, seed: int) -> tuple[Tree, ...]:
    from sklearn.ensemble import RandomForestRegressor

    # Evenly spaced cases: with whole weights and under the limit, all of them.
    ends = np.cumsum(distinct.weights)
    n_rows = min(max(round(ends[-1]), len(distinct)), _MOST_ROWS)
    rows = np.searchsorted(ends, (np.arange(n_rows) + 0.5) * ends[-1] / n_rows)
    forest = RandomForestRegressor(
        _TREES,
        min_samples_leaf=max(3, int(np.sqrt(n_rows) / 5)),
        max_features=1 / 3,
        random_state=seed % 2**32,
    )
    at_most = distinct.ranks[rows, None] <= np.arange(distinct.n_ranks)
    forest.fit(distinct.x[rows], at_most)
    return tuple(_as_arrays(estimator.tree_) for estimator in forest.estimators_)


def _as_arrays(tree: Any) -> Tree:
    children = np.column_stack([tree.children_left, tree.children_right])
    shares = np.diff(tree.value[tree.children_left < 0, :, 0], prepend=0).clip(min=0)
    return Tree(children, tree.feature.copy(), tree.threshold.copy(), shares)


def forest_shares(trees: tuple[Tree, ...], x: Floats) -> Floats:
    x = x.astype(np.float32).astype(float)  # as the trees saw it
    return sum((tree.shares(x) for tree in trees), np.zeros(1)) / len(trees)
