"""Training rows as the kernel and tree models want them: distinct and weighted."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Bools, Floats, Ints
from ordstat.data.weights import weighted_mean, weighted_variance
from ordstat.models.aliasing import Columns, usable_columns
from ordstat.models.base import Model, Predictor, RankShares, Training


@dataclass(frozen=True)
class Cells:
    """Equal rows become one weighted row, so neither order nor repetition matters."""

    x: Floats
    ranks: Ints
    weights: Floats

    @classmethod
    def of(cls, x: Floats, ranks: Ints, weights: Floats) -> "Cells":
        table, cell = np.unique(
            np.column_stack([x, ranks]), axis=0, return_inverse=True
        )
        totals = np.bincount(cell.ravel(), weights).astype(float)
        return cls(table[:, :-1], table[:, -1].astype(np.intp), totals)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def n_ranks(self) -> int:
        return int(self.ranks.max()) + 1

    def with_predictors(self, x: Floats) -> "Cells":
        return Cells(x, self.ranks, self.weights)

    def sampled(self, most: int, rng: np.random.Generator) -> "Cells":
        """About `most` of them, with every rank present."""
        if len(self) <= most:
            return self
        firsts = np.unique(self.ranks, return_index=True)[1]
        rows = np.union1d(rng.permutation(len(self))[:most], firsts)
        return Cells(self.x[rows], self.ranks[rows], self.weights[rows])


@dataclass(frozen=True)
class Standardiser:
    kept: Bools
    mean: Floats
    sd: Floats

    def __call__(self, matrix: Floats) -> Floats:
        return (matrix[:, self.kept] - self.mean) / self.sd


def standardised(training: Training, kept: Bools) -> tuple[Standardiser, Cells]:
    cells = Cells.of(training.design.matrix[:, kept], training.ranks, training.weights)
    mean = weighted_mean(cells.x, cells.weights)
    sd = np.sqrt(weighted_variance(cells.x, cells.weights, ddof=0))
    return Standardiser(kept, mean, sd), cells.with_predictors((cells.x - mean) / sd)


def varying_columns(training: Training) -> Columns:
    design = training.design
    return usable_columns(design.matrix.T.copy(), design.names, keep_dependent=True)


@dataclass(frozen=True)
class CellModel(Model):
    """A model of the standardised columns that vary."""

    @abstractmethod
    def fit_cells(
        self, standardiser: Standardiser, cells: Cells, seed: int
    ) -> Predictor: ...

    def fit(self, training: Training) -> Predictor:
        columns = varying_columns(training)
        fitted = (
            self.fit_cells(*standardised(training, columns.kept), training.seed)
            if columns.kept.any()
            else RankShares(training)
        )
        fitted.problems = (*columns.problems, *fitted.problems)
        return fitted
