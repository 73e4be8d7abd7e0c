"""What every model is given, and what it must hand back.

`parametric` has the further capabilities of a model with parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from ordstat.errors import OrdstatWarning
from ordstat.formula.design import Design
from ordstat.formula.terms import Formula
from ordstat.models.numerics.shifted import Shifted
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats
from ordstat.tables.table import Table

WITHHELD = (
    "The penalty biases the slopes, so tests and intervals would not hold their level "
    "and are withheld."
)

SELECTED = (
    "The lasso chose the terms and shrank their slopes, so standard errors, tests and "
    "intervals would not hold and are withheld."
)


class Predictor(ABC):
    """A fitted model. Methods that take `rows` are given those it was fitted to."""

    problems: tuple[OrdstatWarning, ...] = ()
    """Faults that the fitting itself ran into."""
    is_smooth: ClassVar[bool] = False
    """Whether its probabilities have derivatives in the predictors."""
    estimator: Any = None
    """The outside library's own fitted object, if there is one."""

    @abstractmethod
    def predict_proba(self, design: Design) -> Floats:
        """Return a column for each rank that was present in training. Each row sums to 1."""

    @property
    def cuts(self) -> Floats | None:
        """The thresholds, if it has any."""
        return None

    @property
    def latent_link(self) -> str | None:
        """The distribution of the latent error, if it is a cumulative link."""
        return None

    @property
    def chosen(self) -> dict[str, Any]:
        """The values that fitting found for options that were left to it."""
        return {}

    def linear_predictor(self, design: Design) -> Floats | None:
        """Return ``x'beta``, if that alone decides a row's probabilities."""
        return None

    def shifted(self, design: Design, *, even_if_few: bool = False) -> Shifted | None:
        """Return the rows' distributions, if there are many ranks and rows only shift them."""
        return None

    def doubts(self, design: Design) -> list[OrdstatWarning]:
        """Return faults in its predictions for these rows."""
        return []

    def diagnose(self, rows: Rows) -> list[OrdstatWarning]:
        """Return every fault, after checks that are too costly to run in each fold."""
        return list(self.problems)

    def restored(self, rows: Rows) -> Self:
        """Return a loaded predictor, with whatever its tests need that a file does not keep."""
        return self

    def tables(self, rows: Rows, names: Sequence[str]) -> list[Table]:
        """Return the tables that summarise a model without parameters. `names` are the columns'."""
        return []


@dataclass(frozen=True)
class Model(ABC):
    """A frozen dataclass of options."""

    has_thresholds: ClassVar[bool] = False

    @property
    def holds_rows_out(self) -> bool:
        """Whether it has folds of its own that keep the rows' clusters whole."""
        return False

    @property
    def relative_cost(self) -> float:
        """Roughly how many times as long as a logit fit it takes."""
        return 1

    @property
    @abstractmethod
    def title(self) -> str:
        """The heading of a summary."""

    @abstractmethod
    def fit(self, rows: Rows) -> Predictor:
        """Fit to two or more ranks."""

    @property
    def accepts(self) -> Collection[str]:
        """Which of "offset", "nominal", "scale", "random", "smooth" and "sampling" it honours."""
        return ()

    @property
    def nesting_key(self) -> object:
        """A key that is equal for models that can be nested in each other."""
        return self

    @property
    def has_biased_slopes(self) -> bool:
        """Whether a penalty shrinks them so far that no test or interval holds its level."""
        return False

    @property
    def selects_terms(self) -> bool:
        """Whether a penalty leaves some out, so that not even a standard error holds."""
        return False

    @property
    def needs_every_rank(self) -> bool:
        """Whether its slopes would mean something else in a resample without a rank."""
        return True

    @property
    def draws_folds(self) -> bool:
        """Whether fitting it takes a cross-validation that knows nothing of clusters."""
        return False

    @property
    def binary(self) -> "Model | None":
        """A model for one threshold at a time that has the same slopes, if there is one."""
        return None

    def title_for(self, formula: Formula) -> str:
        return self.title

    def kind_for(self, formula: Formula) -> str:
        """Return the title without any options in brackets."""
        return self.title

    def gains_from_start(self, design: Design) -> bool:
        """Tell whether `fit_from` is quicker than `fit`, and finds the same estimates."""
        return False

    def fit_from(self, rows: Rows, start: Predictor) -> Predictor:
        """Fit from a start near the estimates. The result only has to predict."""
        return self.fit(rows)

    def option_names(self) -> list[str]:
        """Return what a grid may vary."""
        return [option.name for option in fields(self)]

    def open_options(self) -> list[str]:
        """Return what the model searches for by itself."""
        return []

    def searched(self, rows: Rows) -> dict[str, Any]:
        """Return the values that `fit` would find for `open_options`."""
        return {}

    def with_options(self, options: Mapping[str, Any]) -> "Model":
        return replace(self, **options)


class RankShares(Predictor):
    """The model without predictors: every row gets the training shares."""

    def __init__(self, rows: Rows) -> None:
        self.shares = rows.shares

    def predict_proba(self, design: Design) -> Floats:
        return np.tile(self.shares, (len(design), 1))
