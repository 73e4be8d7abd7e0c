"""What a scheme knows about the rows, and the two ways of dividing them."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Bools, Floats, Ints
from ordstat.data.frames import as_series, column_of, rows_where
from ordstat.errors import DataError, OptionError, counted
from ordstat.resampling.parts import Part, Split, deal


@dataclass(frozen=True)
class Cases:
    weights: Floats
    strata: Ints
    """The rank or class of each row; all zero if there is none."""
    table: Any
    """The user's table, for their own splitter. It may hold further, unused rows."""
    table_rows: Ints
    groups: Ints | None = None
    is_test: Bools | None = None
    """The user's own test set."""

    @classmethod
    def of(
        cls,
        weights: Floats,
        strata: Ints,
        table: Any,
        rows: Ints,
        groups: Any,
        test: Any,
    ) -> "Cases":
        """`groups` and `test` are a column's name, or one value for each row of `table`."""
        codes = is_test = None
        if groups is not None:
            codes = pd.factorize(row_values(groups, "groups", table, rows))[0]
        if test is not None:
            marks = row_values(test, "test", table, rows)
            if not marks.isin([True, False]).all() or marks.nunique() < 2:
                raise OptionError(
                    "test= must be True for some usable rows and False for the others."
                )
            is_test = marks.to_numpy(bool)
        cases = cls(weights, strata, table, rows, codes, is_test)
        if is_test is not None:
            whole = cases.whole
            cases._check_groups(whole.where(~is_test), whole.where(is_test), "test=")
        return cases

    def _check_groups(self, train: Part, test: Part, source: str) -> None:
        if self.groups is None:
            return
        shared = np.intersect1d(self.groups[train.rows], self.groups[test.rows])
        if len(shared):
            raise OptionError(
                f"{source} puts rows of {counted(len(shared), 'group')} on both sides, although "
                "groups= was given. Split by group, or leave groups= out."
            )

    @property
    def whole(self) -> Part:
        return Part.of(self.weights)

    def n_units(self, part: Part) -> int:
        """How many cases, or groups, there are to divide."""
        if self.groups is None:
            return part.n_cases
        return len(np.unique(self.groups[part.rows]))

    def divide(
        self, part: Part, shares: Floats, stratify: bool, rng: np.random.Generator
    ) -> list[Part]:
        """Groups stay whole, and are stratified by their commonest rank."""
        strata = self.strata if stratify else np.zeros_like(self.strata)
        if self.groups is None:
            return deal(part, strata, shares, rng)
        groups = np.unique(self.groups[part.rows], return_inverse=True)[1]
        cells = pd.Series(part.counts).groupby([groups, strata[part.rows]]).sum()
        commonest = np.array([cell[1] for cell in cells.groupby(level=0).idxmax()])
        hands = deal(Part.of(np.ones(len(commonest))), commonest, shares, rng)
        return [part.where(np.isin(groups, hand.rows)) for hand in hands]

    def own_splits(
        self, splitter: Any, seed: int, within: Part | None = None
    ) -> list[Split]:
        """From a scikit-learn splitter or index pairs, over the table or a part of it."""
        if within is None:
            part, places, table = self.whole, self.table_rows, self.table
        else:
            part, places = within, np.arange(len(within.rows))
            table = np.zeros((len(places), 1))
        size = _length(table)
        if hasattr(splitter, "split"):
            # Unused rows are split too, so that positions mean what the user expects.
            y, groups = np.full(size, np.bincount(self.strata).argmax()), None
            y[places] = self.strata[part.rows]
            if self.groups is not None:
                groups = np.full(size, self.groups[part.rows[0]])
                groups[places] = self.groups[part.rows]
            splitter = _pairs_from(splitter, seed, table, y, groups)
        splits = []
        for number, pair in enumerate(splitter, start=1):
            train, test = map(part.where, _masks(pair, size, number)[:, places])
            if not (len(train.rows) and len(test.rows)):
                raise DataError(
                    f"Split {number} has no usable rows on one side. Drop incomplete "
                    "rows before making the splits."
                )
            self._check_groups(train, test, f"Split {number}")
            splits.append(Split(train, test))
        return splits


def _length(table: Any) -> int:
    return int(table.shape[0]) if hasattr(table, "shape") else len(table)


def row_values(given: Any, option: str, table: Any, rows: Ints) -> "pd.Series[Any]":
    if isinstance(given, str) and isinstance(table, pd.DataFrame):
        values = column_of(table, given)
    elif np.ndim(given) == 1 and len(given) == _length(table):
        values = as_series(given)
        is_labelled = isinstance(given, pd.Series) and isinstance(table, pd.DataFrame)
        if is_labelled and not values.index.equals(table.index):
            raise DataError(
                f"The index of {option} does not match that of the data. Name a "
                "column, or pass .to_numpy() to pair them by position."
            )
    else:
        hint = " Stack a separate test set under X and y, and mark its rows."
        raise OptionError(
            f"{option}= must name a column of the data, or give one value for each of "
            f"its {_length(table):,} rows.{hint if np.ndim(given) == 2 else ''}"
        )
    values = values.iloc[rows]
    if values.hasnans:
        where = rows_where(values.index, values.isna().to_numpy())
        raise DataError(
            f"{values.name or option} is missing in {where}. Fill it in, or drop such rows."
        )
    return values


def seeded_splitter(splitter: Any, seed: int) -> Any:
    splitter = copy.deepcopy(splitter)
    is_unseeded = getattr(splitter, "random_state", 0) is None
    if is_unseeded and getattr(splitter, "shuffle", True):
        splitter.random_state = seed
    return splitter


def _pairs_from(
    splitter: Any, seed: int, table: Any, y: Ints, groups: Ints | None
) -> list[Any]:
    splitter = seeded_splitter(splitter, seed)
    # scikit-learn's splitters warn of groups that they ignore. The splits are checked later.
    is_theirs = type(splitter).__module__.startswith("sklearn.")
    if is_theirs and not splitter.get_metadata_routing().consumes("split", ["groups"]):
        groups = None
    try:
        return list(splitter.split(table, y, groups))
    except (ValueError, TypeError) as error:
        raise OptionError(
            f"{type(splitter).__name__} could not split the data: {error} If it needs "
            'groups, pass CrossValidation(splitter, groups="column").'
        ) from error


def _masks(pair: Any, size: int, number: int) -> Bools:
    """Return a split as two rows of flags: for training, and for testing."""
    masks = np.zeros((2, size), dtype=bool)
    try:
        for mask, positions in zip(masks, pair, strict=True):
            mask[np.asarray(positions)] = True
            if np.asarray(positions).dtype != bool and mask.sum() < len(positions):
                raise ValueError("a row is listed twice")
    except (IndexError, TypeError, ValueError) as error:
        raise OptionError(
            f"Split {number} is not a pair of training and test positions among "
            f"{size:,} rows: {error}."
        ) from None
    if masks.all(axis=0).any():
        raise OptionError(
            f"Split {number} tests on rows that it also trains on, which would flatter "
            "the model. Make the two sides disjoint."
        )
    return masks
