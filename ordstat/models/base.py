"""What every model is given, and what it must hand back."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats, Ints
from ordstat.errors import OrdstatWarning, UnsupportedError
from ordstat.formula.design import Design, Recipe
from ordstat.formula.terms import Formula
from ordstat.levels import cut_names
from ordstat.models.coefficients import Coefficients
from ordstat.models.covariance import Covariance
from ordstat.models.shared_start import SharedStart
from ordstat.tables.table import Table

CUMULATIVE_LINKS = (
    'the cumulative links ("logit", "probit", "cloglog", "loglog", "cauchit")'
)
LINEAR_MODELS = f"{CUMULATIVE_LINKS} and the mord models"
WITHHELD = (
    "The penalty biases the slopes, so tests and intervals would not hold their level "
    "and are withheld."
)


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
    sampling: Floats | None = None
    """The factor in `weights` that is a sampling weight, not a frequency."""
    near: Coefficients | None = None
    """A start from `Model.shared_start`, in a fit that is only to predict."""

    @classmethod
    def of(
        cls,
        design: Design,
        ranks: Ints,
        frequencies: Floats,
        labels: tuple[Hashable, ...],
        index: "pd.Index[Any]",
        seed: int,
        sampling: Floats | None = None,
    ) -> "Training":
        """From ranks on the whole scale."""
        is_present = np.bincount(ranks, minlength=len(labels)) > 0
        compact = (np.cumsum(is_present) - 1)[ranks]
        weights = frequencies if sampling is None else frequencies * sampling
        positions = np.flatnonzero(is_present)
        return cls(design, compact, weights, positions, labels, index, seed, sampling)

    @property
    def frequencies(self) -> Floats:
        return self.weights if self.sampling is None else self.weights / self.sampling

    @property
    def n_ranks(self) -> int:
        return len(self.positions)

    @property
    def shares(self) -> Floats:
        return np.bincount(self.ranks, self.weights) / float(self.weights.sum())

    @property
    def present_labels(self) -> list[Hashable]:
        return [self.labels[position] for position in self.positions]

    def split_at(self, cut: int) -> "Training":
        """With two ranks: those up to the cut point, and those above it."""
        ranks = (self.ranks > cut).astype(np.intp)
        return replace(self, ranks=ranks, positions=self.positions[cut : cut + 2])

    def reweighted(self, frequencies: Floats) -> "Training":
        """The same rows with other frequencies, less any that fall to zero."""
        rows = np.flatnonzero(frequencies > 0)
        return Training.of(
            self.design.take(rows),
            self.positions[self.ranks[rows]],
            frequencies[rows],
            self.labels,
            self.index[rows],
            self.seed,
            None if self.sampling is None else self.sampling[rows],
        )

    @property
    def cut_names(self) -> list[str]:
        return cut_names(self.present_labels)

    def with_predictors(self, matrix: Floats, names: tuple[str, ...]) -> "Training":
        return replace(self, design=Design(matrix, names, self.design.offset))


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
    null_parameters: float


class Predictor(ABC):
    """A fitted model. Methods that take `training` are given the rows it was fitted to."""

    problems: tuple[OrdstatWarning, ...] = ()
    """Faults that the fitting itself ran into."""
    coefficients: Coefficients | None = None
    is_smooth: ClassVar[bool] = False
    """Whether its probabilities have derivatives in the predictors."""
    estimator: Any = None
    """The outside library's own fitted object, if there is one."""

    @property
    def cuts(self) -> Floats | None:
        """The thresholds on the latent scale, if there is one."""
        return None if self.coefficients is None else self.coefficients.cuts

    @abstractmethod
    def predict_proba(self, design: Design) -> Floats:
        """One column for each rank that was present in training. Each row sums to 1."""

    @property
    def undefined(self) -> Bools | None:
        """Which coefficients have no finite estimate, if any lack one."""
        return None

    @property
    def flat(self) -> Floats | None:
        """The directions in which those can move without a loss, if they are known."""
        return None

    def doubts(self, design: Design) -> list[OrdstatWarning]:
        """Faults in its predictions for these rows."""
        return []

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

    def statsmodels(
        self,
        training: Training,
        recipe: Recipe,
        data: pd.DataFrame,
        robust: Errors | None,
    ) -> Any:
        return None


@dataclass(frozen=True)
class Model(ABC):
    """A frozen dataclass of options."""

    is_cumulative_link: ClassVar[bool] = False
    """Only these take offsets, nominal and scale effects, and sampling weights."""

    @property
    @abstractmethod
    def title(self) -> str:
        """The heading of a summary."""

    @abstractmethod
    def fit(self, training: Training) -> Predictor:
        """Fit to two or more ranks."""

    @property
    def has_biased_slopes(self) -> bool:
        """Whether a penalty shrinks them so far that no test or interval holds its level."""
        return False

    @property
    def draws_folds(self) -> bool:
        """Whether fitting it takes a cross-validation that knows nothing of clusters."""
        return False

    def title_for(self, formula: Formula) -> str:
        return self.title

    def lacks(self, what: str, who_has: str) -> UnsupportedError:
        return UnsupportedError(f"{self.title} has no {what}. Only {who_has} do.")

    def shared_start(self, training: Training) -> SharedStart | None:
        """A start for fits to parts of these rows, where it cannot change their optimum."""
        return None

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
