"""The rows of a model whose missing values are to be imputed."""

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import pandas as pd

from ordstat.formula.design import Design
from ordstat.formula.evaluation import Columns
from ordstat.formula.groups import learn_groups
from ordstat.formula.terms import Formula
from ordstat.resampling.parts import Part
from ordstat.rows.model_frame import ModelFrame
from ordstat.system.arrays import Bools, Floats, Ints

ADDED = CLUSTER, STRATUM, WEIGHT, ARM = "(cluster)", "(stratum)", "(weight)", "(arm)"
"""The names under which an imputation's table holds what describes the sample."""


@dataclass(frozen=True)
class IncompleteRows:
    """All that an imputation reads."""

    table: pd.DataFrame
    """Clean columns under a default index, with NA in every gap."""
    ranks: Ints
    """Their places on the whole scale, or -1 for a missing outcome."""
    incomplete: tuple[str, ...]
    """The predictors that have gaps. The formula has a value for any other missing one."""
    auxiliaries: tuple[str, ...]
    by: str | None = None
    """The user's name for the column of arms."""
    shares_groups: bool = False
    """Whether some group has rows in several arms, which can then not be imputed apart."""
    copies: Ints | None = None
    """In a resample, which copy of its row each is."""

    def __len__(self) -> int:
        return len(self.ranks)

    def take(self, rows: Ints) -> "IncompleteRows":
        return replace(
            self,
            table=self.table.iloc[rows].reset_index(drop=True),
            ranks=self.ranks[rows],
            copies=None if self.copies is None else self.copies[rows],
        )

    @property
    def columns(self) -> Columns:
        return {str(name): column for name, column in self.table.items()}

    @property
    def gaps(self) -> dict[str, Bools]:
        """Those of each predictor or auxiliary column that has any."""
        names = *self.incomplete, *self.auxiliaries
        flags = {name: self.table[name].isna().to_numpy() for name in names}
        return {name: each for name, each in flags.items() if each.any()}

    @property
    def has_gaps(self) -> bool:
        """Whether any is in a column of the model."""
        return bool((self.ranks < 0).any() or self.gaps.keys() & set(self.incomplete))

    def groupings(self, formula: Formula) -> dict[str, Ints]:
        """Return each row's group, for the formula's random terms and for any clusters."""
        names = [term.group for term in formula.random]
        names += [(CLUSTER,)] if CLUSTER in self.table else []
        return {":".join(each): learn_groups(each, self.columns)[1] for each in names}

    @property
    def arms(self) -> list[Ints]:
        """The rows of each part that is imputed apart."""
        if self.by is None or self.shares_groups:
            return [np.arange(len(self))]
        codes = pd.factorize(self.table[ARM], sort=True)[0]
        return [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]


@dataclass(frozen=True, kw_only=True)
class IncompleteFrame(ModelFrame):
    """The rows that have an outcome, whatever predictors they lack.

    Its `columns` have stand-ins in their gaps. Those give levels and groups, and are never fitted.
    """

    everyone: IncompleteRows
    """These rows, and those that lack the outcome."""
    places: Ints
    """Where the rows in use stand among `everyone`."""
    everyones_rows: Ints
    """Where `everyone` stands in `data`."""
    sampling: Floats | None
    """The sampling weight of each row of `data`, as it was given."""

    @property
    def observed_columns(self) -> pd.DataFrame:
        table = self.everyone.table[list(self.columns)]
        return table.iloc[self.places].reset_index(drop=True)

    def with_gaps(self, design: Design) -> Design:
        """Return a design of these rows, whose predictions will pass over the stand-ins."""
        table = self.observed_columns
        has_gaps = table[list(self.everyone.incomplete)].isna().any(axis=None)
        return replace(design, observed=table) if has_gaps else design

    def model_rows(
        self, formula: Formula, seed: int, part: Part | None = None
    ) -> NoReturn:
        raise AssertionError("These rows must be imputed before they are fitted.")

    def repeated(self, rows: Ints) -> "IncompleteFrame":
        repeated = super().repeated(rows)
        assert isinstance(repeated, IncompleteFrame)
        return replace(repeated, places=self.places[rows])
