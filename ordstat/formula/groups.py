"""The groups of random terms: learning their labels, and finding them in new rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats, Ints
from ordstat.data.columns import clean_column
from ordstat.data.frames import column_of
from ordstat.errors import DataError, shown
from ordstat.formula.coding import Coding, column_names
from ordstat.formula.evaluation import Columns
from ordstat.formula.random_terms import RandomTerm
from ordstat.levels import plain_labels, positions_in

NEW_GROUP = -1


@dataclass(frozen=True)
class Grouping:
    """All the random terms that share their groups."""

    terms: tuple[RandomTerm, ...]
    codings: tuple[tuple[tuple[Coding, ...], ...], ...]
    """For each slope of each term, how each of its variables enters."""
    levels: pd.DataFrame
    """One row a group, with the values that identify it."""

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
        known, given = [], []
        for name in self.terms[0].group:
            own, new = self.levels[name], clean_column(column_of(data, name))
            self._check_kind(own, new)
            codes, labels = pd.factorize(own)
            known.append(codes)
            given.append(positions_in(list(labels), new))
        groups = pd.MultiIndex.from_arrays(known)
        return groups.get_indexer(pd.MultiIndex.from_arrays(given))

    def _check_kind(self, own: "pd.Series[Any]", new: "pd.Series[Any]") -> None:
        """The label "7" would silently make the known group 7 a new one."""
        was_text = isinstance(own.iloc[0], str)
        for value in new.dropna().iloc[:1]:
            if isinstance(value, str) != was_text:
                how = f", as read(..., text=[{shown(own.name)}]) does"
                raise DataError(
                    f"The groups of {self.text} had labels such as {shown(own.iloc[0])}, but "
                    f"{own.name} now holds values such as {shown(value)}. Convert it to "
                    f"match{how if was_text else ''}."
                )


@dataclass(frozen=True)
class GroupDesign:
    """A grouping in some rows."""

    grouping: Grouping
    codes: Ints
    matrix: Floats
    """What each of a group's effects is multiplied by, in each row."""

    def take(self, rows: Ints) -> "GroupDesign":
        return replace(self, codes=self.codes[rows], matrix=self.matrix[rows])


def learn_groups(names: tuple[str, ...], columns: Columns) -> tuple[pd.DataFrame, Ints]:
    """The sorted combinations that occur in these columns, and each row's place there."""
    codes = np.zeros(len(columns[names[0]]), dtype=np.intp)
    for name in names:
        own, labels = pd.factorize(columns[name], sort=True)
        codes = pd.factorize(codes * len(labels) + own, sort=True)[0]
    examples = np.empty(codes.max() + 1, dtype=np.intp)
    examples[codes] = np.arange(len(codes))
    levels = {name: np.asarray(columns[name].iloc[examples]) for name in names}
    return pd.DataFrame(levels), codes


def lies_within(inner: Ints, outer: Ints) -> bool:
    """Whether rows that share their `inner` group always share their `outer` one."""
    parents = np.empty(inner.max() + 1, dtype=np.intp)
    parents[inner] = outer
    return np.array_equal(parents[inner], outer)
