"""Many of scikit-learn's trees in a few plain arrays, which can be saved without a pickle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordstat.arrays import Floats
from ordstat.models.boosting.features import Singles

_PATHS_AT_ONCE = 30_000  # rows times trees; more would not stay in the cache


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
        """From an estimator's ``tree_``, and a row of values for each of its leaves."""
        children = np.column_stack([tree.children_left, tree.children_right])
        own = np.arange(len(children))[:, None]
        # Rounding down sends every single-precision value the same way as before.
        thresholds = tree.threshold.astype(np.float32)
        below = np.nextafter(thresholds, np.float32(-np.inf))
        return cls(
            np.zeros(1, np.int32),
            np.where(children < 0, own, children).astype(np.int32),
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
                found = x.take(row_starts + self.columns.take(nodes))
                goes_right = found > self.thresholds.take(nodes)
                nodes = self.children.take(2 * nodes + goes_right)
            values = self.values.take(leaf_numbers.take(nodes), axis=0)
            total += values.sum(axis=0, dtype=float)
        return total
