"""The groups of random terms: learning their labels, and finding them in new rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats, Ints
from ordstat.data.columns import clean_column, is_time
from ordstat.data.frames import column_of
from ordstat.data.letter_case import are_words
from ordstat.errors import DataError, shown
from ordstat.formula.coding import Coding, column_names
from ordstat.formula.evaluation import Columns
from ordstat.formula.random_terms import RandomTerm
from ordstat.levels import plain_labels, positions_in

NEW_GROUP = -1
UNCHECKED_GROUP = -2
"""The code of a label that may be known or new, since a saved model lacks the known ones."""


@dataclass(frozen=True)
class Grouping:
    """All the random terms that share their groups."""

    terms: tuple[RandomTerm, ...]
    codings: tuple[tuple[tuple[Coding, ...], ...], ...]
    """For each slope of each term, how each of its variables enters."""
    levels: pd.DataFrame
    """One row a group, with the values that identify it. A saved model may lack the columns."""

    @property
    def has_labels(self) -> bool:
        return bool(len(self.levels.columns))

    def without_labels(self) -> "Grouping":
        return replace(self, levels=pd.DataFrame(index=range(len(self.levels))))

    @property
    def name(self) -> str:
        return ":".join(self.terms[0].group)

    @property
    def text(self) -> str:
        return " + ".join(term.text for term in self.terms)

    def names_by_term(self) -> list[list[str]]:
        """The names of each term's effects."""
        found = []
        for term, slopes in zip(self.terms, self.codings, strict=True):
            names = [n for each in slopes for n in column_names(each, for_print=True)]
            found.append(["Intercept", *names] if term.has_intercept else names)
        return found

    @property
    def names(self) -> list[str]:
        return [name for names in self.names_by_term() for name in names]

    @property
    def blocks(self) -> list[range]:
        """The runs of effects that may be correlated."""
        found: list[range] = []
        for term, names in zip(self.terms, self.names_by_term(), strict=True):
            for size in [len(names)] if term.is_correlated else [1] * len(names):
                start = found[-1].stop if found else 0
                found.append(range(start, start + size))
        return found

    @property
    def labels(self) -> list[Any]:
        """Each group's own value, or text such as ``north:3`` for a combination."""
        columns = [plain_labels(column) for _, column in self.levels.items()]
        if len(columns) == 1:
            return list(columns[0])
        return [":".join(map(str, values)) for values in zip(*columns, strict=True)]

    def absent_from(self, data: pd.DataFrame) -> list[str]:
        present = set(map(str, data.columns))
        return [name for name in self.terms[0].group if name not in present]

    def codes_in(self, data: pd.DataFrame) -> Ints:
        """Each row's group, or `NEW_GROUP` if its label is unknown, missing or absent."""
        if self.absent_from(data):
            return np.full(len(data), NEW_GROUP)
        if not self.has_labels:
            gaps = [column_of(data, name).isna() for name in self.terms[0].group]
            return np.where(np.any(gaps, axis=0), NEW_GROUP, UNCHECKED_GROUP)
        known, given = [], []
        for name in self.terms[0].group:
            codes, labels = pd.factorize(self.levels[name])
            known.append(codes)
            given.append(self._places(pd.Series(labels), column_of(data, name)))
        groups = pd.MultiIndex.from_arrays(known)
        return groups.get_indexer(pd.MultiIndex.from_arrays(given))

    def _places(self, labels: "pd.Series[Any]", new: "pd.Series[Any]") -> Ints:
        """Find each value among the labels. The text "7" finds the number 7, and the reverse."""
        codes, distinct = pd.factorize(_long_numbers_as_text(new))
        values = pd.Series(list(distinct), dtype=object)
        places = positions_in(list(labels), values, any_case=are_words(labels))
        is_text = np.array([isinstance(value, str) for value in values], dtype=bool)
        was_text = isinstance(labels.iloc[0], str)
        is_other = (places < 0) & ~(is_text & was_text)
        if is_other.any():
            own, others = _as_numbers(labels), _as_numbers(values[is_other])
            is_date = is_time(labels)
            if (is_text.any() and is_date) or own.dropna().duplicated().any():
                raise DataError(
                    f"The groups of {self.text} had labels such as {shown(labels.iloc[0])}, "
                    f"but {new.name} now holds values such as "
                    f"{shown(values[is_other].iloc[0])}. Convert it to match."
                )
            places[is_other] = positions_in(list(own), others)
        return np.append(places, NEW_GROUP)[codes]


def _as_numbers(labels: "pd.Series[Any]") -> "pd.Series[float]":
    return pd.to_numeric(labels.astype(object), errors="coerce").astype(float)


@dataclass(frozen=True)
class GroupDesign:
    """A grouping in some rows."""

    grouping: Grouping
    codes: Ints
    matrix: Floats
    """What each of a group's effects is multiplied by, in each row."""

    def take(self, rows: Ints) -> "GroupDesign":
        return replace(self, codes=self.codes[rows], matrix=self.matrix[rows])


def terms_text(random: Iterable[GroupDesign]) -> str:
    return " + ".join(each.grouping.text for each in random)


def clean_labels(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """As `clean_column`, but long whole numbers become text, and blank text is missing."""
    column = clean_column(_long_numbers_as_text(column))
    if column.dtype.kind == "O" and not is_time(column):
        blanks = [
            v for v in column.dropna().unique() if isinstance(v, str) and not v.strip()
        ]
        return column.mask(column.isin(blanks)) if blanks else column
    return column


def _long_numbers_as_text(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Floats would merge neighbouring identifiers of sixteen digits or more."""
    is_whole = pd.api.types.infer_dtype(column) == "integer"
    if is_whole and column.notna().any() and column.dropna().abs().max() >= 2**53:
        return column.astype(object).map(str, na_action="ignore").astype("string")
    return column


def learn_groups(names: tuple[str, ...], columns: Columns) -> tuple[pd.DataFrame, Ints]:
    """The sorted combinations that occur in these columns, and each row's place there."""
    codes = np.zeros(len(columns[names[0]]), dtype=np.intp)
    for name in names:
        own, labels = pd.factorize(columns[name], sort=True)
        codes = pd.factorize(codes * len(labels) + own, sort=True)[0]
    examples = example_rows(codes)
    levels = {name: np.asarray(columns[name].iloc[examples]) for name in names}
    return pd.DataFrame(levels), codes


def example_rows(codes: Ints) -> Ints:
    """One row of each group that has any."""
    examples = np.empty(codes.max() + 1, dtype=np.intp)
    examples[codes] = np.arange(len(codes))
    return examples


def lies_within(inner: Ints, outer: Ints) -> bool:
    """Whether rows that share their `inner` group always share their `outer` one."""
    return np.array_equal(outer[example_rows(inner)[inner]], outer)


def outermost(random: Sequence[GroupDesign]) -> GroupDesign:
    """The first grouping, or the widest one that it is nested in."""
    return random[outermost_place([each.codes for each in random])]


def outermost_place(codes: Sequence[Ints]) -> int:
    around = (place for place, own in enumerate(codes) if lies_within(codes[0], own))
    return min(around, key=lambda place: codes[place].max())


def copies_apart(
    random: Sequence[GroupDesign], number: Ints
) -> tuple[GroupDesign, ...]:
    """Give each numbered copy of an `outermost` group, and of those inside it, its own label."""
    whole, found = outermost(random).codes, []
    for each in random:
        if lies_within(each.codes, whole):
            levels = each.grouping.levels
            pairs, codes = np.unique(
                number * len(levels) + each.codes, return_inverse=True
            )
            grouping = replace(each.grouping, levels=levels.iloc[pairs % len(levels)])
            each = replace(each, grouping=grouping, codes=codes)
        found.append(each)
    return tuple(found)
