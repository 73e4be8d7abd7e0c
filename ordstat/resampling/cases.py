"""What a scheme knows about the rows, and the two ways of dividing them."""

import copy
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from ordstat.data.frames import as_series, column_of, rows_where
from ordstat.errors import DataError, OptionError, counted, option
from ordstat.notes import Wording
from ordstat.resampling.parts import Part, Split, deal, rotations
from ordstat.system.arrays import Bools, Floats, Ints

_MOST_STRATA, _BANDS = 200, 20


@dataclass(frozen=True)
class Cases:
    """The rows that a scheme divides, with their weights, ranks and groups."""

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
        """Read `groups` and `test`, each a column's name or one value for each row of `table`."""
        codes = is_test = None
        if groups is not None and groups is not False:
            codes = pd.factorize(row_values(groups, "groups", table, rows))[0]
        if test is not None:
            marks = row_values(test, "test", table, rows)
            if not marks.isin([True, False]).all() or marks.nunique() < 2:
                raise OptionError(
                    "test= must be True for some usable rows and False for the others."
                )
            is_test = marks.to_numpy(bool)
        cases = cls(weights, _in_bands(strata, weights), table, rows, codes, is_test)
        if is_test is not None:
            cases.check_groups(cases.given_split(is_test), "test=")
        return cases

    def given_split(self, is_test: Bools) -> Split:
        return Split(self.whole.where(~is_test), self.whole.where(is_test))

    def check_groups(self, split: Split, source: str) -> None:
        if self.groups is None:
            return
        shared = set(self.groups[split.train.rows]) & set(self.groups[split.test.rows])
        if len(shared):
            scheme = "Holdout(test=" if source == "test=" else "CrossValidation("
            on_purpose = Wording(
                " or, to cut them on purpose, give the scheme groups=False, as in "
                f"{scheme}..., groups=False)",
                "",
            )
            raise OptionError(
                f"{source} puts rows of {counted(len(shared), 'group')} on both "
                "sides, which would flatter the model. The groups are the scheme's "
                "or else the fit's, from "
                + option("cluster")
                + ", a survey or a random term. Split by whole groups"
                + on_purpose
                + "."
            )

    @property
    def whole(self) -> Part:
        return Part.of(self.weights)

    def n_units(self, part: Part) -> int:
        """Count the cases, or the groups, that there are to divide."""
        if self.groups is None:
            return part.n_cases
        return len(np.unique(self.groups[part.rows]))

    def _counted(self, units: int) -> str:
        return counted(units, "row" if self.groups is None else "group")

    def side_shares(
        self, train_size: Any, test_size: Any, usual_share: float
    ) -> Floats:
        """Return the shares of the training set, the test set, and any rows left over."""
        whole = self.whole
        units = self.n_units(whole)

        def in_units(size: Any) -> int:
            if size is None:
                return 0
            is_count = isinstance(size, numbers.Integral)
            share = float(size) / whole.n_cases if is_count else float(size)
            return max(round(share * units), 1)

        n_train, n_test = in_units(train_size), in_units(test_size)
        n_test = n_test or (units - n_train if n_train else in_units(usual_share))
        n_train = n_train or units - n_test
        if min(n_train, n_test) < 1 or n_train + n_test > units:
            raise DataError(
                f"test_size={test_size} and train_size={train_size} leave "
                f"nothing for one side of {self._counted(units)}. Lower them."
            )
        sizes = [n for n in (n_train, n_test, units - n_train - n_test) if n]
        return np.divide(sizes, units, dtype=float)

    def folds(
        self, part: Part, count: int, stratify: bool, rng: Generator, purpose: str
    ) -> list[Split]:
        if (units := self.n_units(part)) < count:
            raise DataError(
                f"{count} folds cannot be made from the {self._counted(units)} there are "
                f"for {purpose}. Ask for fewer folds, or change the split."
            )
        return rotations(self.divide(part, np.full(count, 1 / count), stratify, rng))

    def divide(
        self, part: Part, shares: Floats, stratify: bool, rng: Generator
    ) -> list[Part]:
        """Divide a part in shares. Groups stay whole, stratified by their commonest rank."""
        strata = self.strata if stratify else np.zeros_like(self.strata)
        if self.groups is None:
            return deal(part, strata, shares, rng)
        groups = np.unique(self.groups[part.rows], return_inverse=True)[1]
        cells = pd.Series(part.counts).groupby([groups, strata[part.rows]]).sum()
        commonest = np.array([cell[1] for cell in cells.groupby(level=0).idxmax()])
        hands = deal(Part.of(np.ones(len(commonest))), commonest, shares, rng)
        return [part.where(np.isin(groups, hand.rows)) for hand in hands]

    def user_splits(
        self, splitter: Any, seed: int, within: Part | None = None
    ) -> list[Split]:
        """Make the splits of a scikit-learn splitter or of index pairs, on the table or a part."""
        if within is None:
            part, places, table = self.whole, self.table_rows, self.table
        else:
            part, places = within, np.arange(len(within.rows))
            table = np.zeros((len(places), 1))
        size = n_rows(table)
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
            splits.append(Split(train, test))
            self.check_groups(splits[-1], f"Split {number}")
        return splits


def n_rows(table: Any) -> int:
    return int(table.shape[0]) if hasattr(table, "shape") else len(table)


def row_values(given: Any, keyword: str, table: Any, rows: Ints) -> "pd.Series[Any]":
    if isinstance(given, str) and isinstance(table, pd.DataFrame):
        values = column_of(table, given)
    elif np.ndim(given) == 1 and len(given) == n_rows(table):
        values = as_series(given)
        is_labelled = isinstance(given, pd.Series) and isinstance(table, pd.DataFrame)
        if is_labelled and not values.index.equals(table.index):
            raise DataError(
                f"The index of {keyword} does not match that of the data. Name a "
                "column, or pass .to_numpy() to pair them by position."
            )
    else:
        hint = " Stack a separate test set under X and y, and mark its rows."
        raise OptionError(
            option(keyword)
            + " must name a column of the data, or give one value for each of its "
            f"{n_rows(table):,} rows.{hint if np.ndim(given) == 2 else ''}"
        )
    values = values.iloc[rows]
    if values.hasnans:
        where = rows_where(values.index, values.isna().to_numpy())
        raise DataError(
            f"{values.name or keyword} is missing in {where}. Fill it in, or drop such rows."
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


def stratified_splits(
    ranks: Ints,
    weights: Floats,
    clusters: Ints | None,
    most: int,
    rng: np.random.Generator,
) -> list[Split]:
    """Split the cases by rank into `most` folds, or fewer if the clusters are too few."""
    cases = Cases(weights, ranks, None, np.arange(len(ranks)), clusters)
    count = min(most, cases.n_units(cases.whole))
    return cases.folds(cases.whole, count, True, rng, "the model's folds")


def _in_bands(strata: Ints, weights: Floats) -> Ints:
    """Join a continuous outcome's values, which one by one would stratify nothing."""
    if strata.max(initial=0) < _MOST_STRATA:
        return strata
    totals = np.bincount(strata, weights)
    bands: Ints = (_BANDS * (totals.cumsum() - totals) / totals.sum()).astype(np.intp)
    return bands[strata]
