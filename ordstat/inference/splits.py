"""Means and tests over the splits of a scheme."""

from dataclasses import dataclass, replace

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.inference.differences import Difference, corrected_difference


@dataclass(frozen=True)
class SplitLayout:
    repeats: Ints
    n_train: Floats
    n_test: Floats
    is_pooled: bool
    tests_overlap: bool

    def mean(self, values: Floats) -> float:
        return float(
            np.average(values, weights=self.n_test if self.is_pooled else None)
        )

    def test(self, values: Floats) -> Difference:
        """Of whether the mean is zero, allowing for the rows that the splits share."""
        n_train, n_test = self.n_train.mean(), self.n_test.mean()
        estimate = self.mean(values)
        if self.tests_overlap:
            # Each split tests on all folds but one, so its score varies too little.
            # Jackknife pseudo-values restore the spread of a single fold.
            repeats = np.unique(self.repeats, return_inverse=True)[1]
            sizes = np.bincount(repeats)
            means = (np.bincount(repeats, values) / sizes)[repeats]
            others = max(sizes.max() - 1, 1)
            values = means + others * (means - values)
            n_train, n_test = n_train + n_test - n_test / others, n_test / others
        # Centred on the scheme's own mean, which may weight the splits.
        result = corrected_difference(
            values - values.mean() + estimate, n_test / n_train
        )
        return replace(result, estimate=estimate)
