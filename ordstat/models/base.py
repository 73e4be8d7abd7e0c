"""What every model is given, and what it must hand back."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats, Ints
from ordstat.errors import OrdstatWarning
from ordstat.formula.design import Design
from ordstat.tables.table import Table


@dataclass(frozen=True)
class Training:
    """Rows of positive weight, whose ranks run 0, 1, ... with none absent."""

    design: Design
    ranks: Ints
    weights: Floats
    positions: Ints
    """Where each of those ranks stands on the whole scale."""
    labels: tuple[Hashable, ...]
    """The whole scale."""
    index: "pd.Index[Any]"
    seed: int

    @classmethod
    def of(
        cls,
        design: Design,
        ranks: Ints,
        weights: Floats,
        labels: tuple[Hashable, ...],
        index: "pd.Index[Any]",
        seed: int,
    ) -> "Training":
        """From ranks on the whole scale."""
        is_present = np.bincount(ranks, minlength=len(labels)) > 0
        compact = (np.cumsum(is_present) - 1)[ranks]
        return cls(
            design, compact, weights, np.flatnonzero(is_present), labels, index, seed
        )

    @property
    def n_ranks(self) -> int:
        return len(self.positions)

    @property
    def shares(self) -> Floats:
        return np.bincount(self.ranks, self.weights) / float(self.weights.sum())

    @property
    def present_labels(self) -> list[Hashable]:
        return [self.labels[position] for position in self.positions]

    def reweighted(self, weights: Floats) -> "Training":
        """The same rows with other weights, less any that fall to zero."""
        rows = np.flatnonzero(weights > 0)
        ranks = self.positions[self.ranks[rows]]
        design, index = self.design.take(rows), self.index[rows]
        return Training.of(design, ranks, weights[rows], self.labels, index, self.seed)

    @property
    def cut_names(self) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(self.present_labels)]

    def with_predictors(self, matrix: Floats, names: tuple[str, ...]) -> "Training":
        return replace(self, design=Design(matrix, names, self.design.offset))


class Covariance(Protocol):
    """Of the slopes, then the cut points. The whole matrix can be large."""

    def variances(self) -> Floats: ...

    def matrix(self) -> Floats: ...


@dataclass(frozen=True)
class DenseCovariance:
    values: Floats

    def variances(self) -> Floats:
        return self.values.diagonal().copy()

    def matrix(self) -> Floats:
        return self.values.copy()


@dataclass(frozen=True)
class Coefficients:
    """``P(Y <= j) = F(cuts[j] - x'slopes)``, in the user's units."""

    slopes: Floats
    """One for each column of the design; zero where it was dropped."""
    cuts: Floats
    kept: Bools
    are_log_odds: bool

    @property
    def values(self) -> Floats:
        return np.concatenate([self.slopes[self.kept], self.cuts])

    def latent(self, design: Design) -> Floats:
        latent = design.matrix @ self.slopes
        return latent if design.offset is None else latent + design.offset


@dataclass(frozen=True)
class Errors:
    """The sampling covariance of `Coefficients.values`; NaN where there is none."""

    covariance: Covariance
    method: str
    """A sentence for the summary, or nothing for plain maximum likelihood."""


@dataclass(frozen=True)
class Likelihood:
    value: float
    n_parameters: float
    null_value: float | None
    """With thresholds and offset only; None where the ratio test would not hold."""


class Predictor(ABC):
    """A fitted model. Methods that take `training` are given the rows it was fitted to."""

    problems: tuple[OrdstatWarning, ...] = ()
    """Faults that the fitting itself ran into."""
    coefficients: Coefficients | None = None
    estimator: Any = None
    """The outside library's own fitted object, if there is one."""

    @property
    def cuts(self) -> Floats | None:
        """The thresholds on the latent scale, if there is one."""
        return None if self.coefficients is None else self.coefficients.cuts

    @abstractmethod
    def predict_proba(self, design: Design) -> Floats:
        """One column for each rank that was present in training."""

    def diagnose(self, training: Training) -> list[OrdstatWarning]:
        """Every fault, after checks that are too costly to run in each fold."""
        return list(self.problems)

    def errors(self, training: Training) -> Errors | None:
        return None

    def likelihood(self, training: Training) -> Likelihood | None:
        return None

    def tables(self, training: Training, names: Sequence[str]) -> list[Table]:
        """For the summary of a model without coefficients; `names` are the columns'."""
        return []

    def statsmodels(self, training: Training, response: str) -> Any:
        return None


@dataclass(frozen=True)
class Model(ABC):
    """A frozen dataclass of options."""

    takes_offset: ClassVar[bool] = False

    @property
    @abstractmethod
    def title(self) -> str:
        """The heading of a summary."""

    @abstractmethod
    def fit(self, training: Training) -> Predictor:
        """Fit to two or more ranks."""

    def option_names(self) -> list[str]:
        """What a grid may vary."""
        return [option.name for option in fields(self)]

    def open_options(self) -> list[str]:
        """What the model searches for by itself."""
        return []

    def searched(self, training: Training) -> dict[str, Any]:
        """The values that `fit` would find for `open_options`."""
        return {}

    def with_options(self, options: Mapping[str, Any]) -> "Model":
        return replace(self, **options)


class RankShares(Predictor):
    """The model without predictors: every row gets the training shares."""

    def __init__(self, training: Training) -> None:
        self.shares = training.shares

    def predict_proba(self, design: Design) -> Floats:
        return np.tile(self.shares, (len(design), 1))
