"""Partition schemes: which rows tune, which train and which test."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.options import DEFAULT_SEED
from ordstat.resampling.parts import Part, Split, deal, rotations


@dataclass(frozen=True)
class Cases:
    """All that a scheme may know about the rows."""

    weights: Floats
    strata: Ints


@dataclass(frozen=True)
class Round:
    repeat: int
    fold: int
    splits: tuple[Split, ...]


class Scheme(ABC):
    @abstractmethod
    def rounds(self, cases: Cases) -> Iterator[Round]: ...

    @abstractmethod
    def n_rounds(self, cases: Cases) -> int: ...


@dataclass(frozen=True)
class CrossValidation(Scheme):
    folds: int = 10
    repeats: int = 1
    seed: int = DEFAULT_SEED

    def n_rounds(self, cases: Cases) -> int:
        return self.folds * self.repeats

    def rounds(self, cases: Cases) -> Iterator[Round]:
        for repeat in range(self.repeats):
            rng = np.random.default_rng([self.seed, repeat])
            shares = np.full(self.folds, 1 / self.folds)
            folds = deal(Part.of(cases.weights), cases.strata, shares, rng)
            for fold, split in enumerate(rotations(folds)):
                yield Round(repeat, fold, (split,))
