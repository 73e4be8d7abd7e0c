"""The weights and clusters of some rows. This is the one place that combines them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.errors import DataError
from ordstat.formula.matrix import Matrix, indicators
from ordstat.memory import check_memory
from ordstat.surveys.design import SurveyDesign


@dataclass(frozen=True)
class Weights:
    """A frequency repeats a case, and a sampling weight enlarges one."""

    frequency: Floats
    sampling: Floats | None = None
    cluster: Ints | None = None
    """Codes from 0. Rows that share one may be correlated."""
    survey: SurveyDesign | None = None
    """How the rows were sampled. Only those of a whole fit have it, and not a split's."""

    @cached_property
    def total(self) -> Floats:
        """The weight of each row in a likelihood or a mean."""
        if self.sampling is None:
            return self.frequency
        return self.frequency * self.sampling

    @property
    def of_one_case(self) -> Floats:
        """The weight of one of the cases that each row stands for."""
        return np.ones(len(self.frequency)) if self.sampling is None else self.sampling

    @property
    def n_units(self) -> float:
        """The number of independent units: clusters, or else cases."""
        if self.cluster is None:
            return float(self.frequency.sum())
        return int(np.count_nonzero(np.bincount(self.cluster)))

    def take(self, rows: Ints | slice, frequency: Floats | None = None) -> "Weights":
        """The weights of these rows, with other frequencies if they are given."""
        return Weights(
            self.frequency[rows] if frequency is None else frequency,
            None if self.sampling is None else self.sampling[rows],
            None if self.cluster is None else self.cluster[rows],
            self.survey and self.survey.take(rows),
        )

    def variance_of_sum(self, chunks: Iterable[tuple[slice, Floats]]) -> Floats:
        """The covariance of the columns' weighted sums, from the spread between units.

        The values come in runs of rows. G clusters get the factor G/(G-1).
        """
        if self.survey:
            parts = []
            for rows, values in chunks:
                shape = len(self.total), values.shape[1]
                check_memory(*shape, "The survey's scores", "Use fewer terms.")
                parts.append(values * self.total[rows, None])
            deviations = self.survey.deviations(np.vstack(parts))
            return deviations.T @ deviations
        count, sums = self.n_units, None
        total: Any = 0.0
        squares: Any = 0.0
        for rows, values in chunks:
            weighted = values * self.total[rows, None]
            total += weighted.sum(axis=0)
            if self.cluster is None:
                squares += (weighted.T / self.frequency[rows]) @ weighted
                continue
            if sums is None:
                shape = int(self.cluster.max()) + 1, values.shape[1]
                check_memory(*shape, "The clusters' scores", "Use fewer terms.")
                sums = np.zeros(shape)
            np.add.at(sums, self.cluster[rows], weighted)
        if self.cluster is None or sums is None:
            return np.asarray(squares - np.outer(total, total) / count)
        sums = sums[np.bincount(self.cluster) > 0] - total / count
        return np.asarray(sums.T @ sums * count / (count - 1))

    def variance_of_sparse_sum(
        self, values: Matrix, whiten: Callable[[Floats], Floats]
    ) -> Floats:
        """Return `variance_of_sum` of the whitened values, which would not be sparse."""
        if self.survey:
            return self.survey.variance(values.weighted(self.total), whiten)
        if self.cluster is None:
            repeats = np.sqrt(self.frequency)
            units, factor = values.weighted(self.total / repeats), 1.0
        else:
            codes, count = np.unique(self.cluster, return_inverse=True)[1], self.n_units
            units = values.by_group(indicators(codes, self.total, int(count)).T)
            repeats, factor = np.ones(int(count)), count / (count - 1)
        root = whiten(units.factor_beyond(repeats))
        return root.T @ root * factor


def one_cluster() -> DataError:
    return DataError("Every row is in the same cluster. Name a column that varies.")
