"""The columns that the trees split on."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ordstat.arrays import Floats, Ints
from ordstat.models.cells import DistinctRows
from ordstat.models.views import NormalScores, decorrelation

Singles: TypeAlias = NDArray[np.float32]
"""scikit-learn's trees work in single precision."""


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
    """Of each pair's correlation."""

    @classmethod
    def of(cls, distinct: DistinctRows) -> "Features":
        normal_scores = NormalScores.of(distinct)
        scores, weights = normal_scores(distinct.x), distinct.weights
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
