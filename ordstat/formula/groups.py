"""The groups of random terms: learning their labels, and finding them in new rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import clean_column, column_of, is_time
from ordstat.data.ranks.levels import plain_labels, positions_in
from ordstat.data.spelling import are_words
from ordstat.errors import DataError, listed, shown
from ordstat.formula.coding import Coding, column_names
from ordstat.formula.evaluation import Columns
from ordstat.formula.random_terms import RandomTerm
from ordstat.system.arrays import Floats, Ints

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
        """Return the names of each term's effects."""
        by_term = []
        for term, slopes in zip(self.terms, self.codings, strict=True):
            names = [n for each in slopes for n in column_names(each, for_print=True)]
            by_term.append(["Intercept", *names] if term.has_intercept else names)
        return by_term

    @property
    def names(self) -> list[str]:
        return [name for names in self.names_by_term() for name in names]

    @property
    def blocks(self) -> list[range]:
        """The runs of effects that may be correlated."""
        blocks: list[range] = []
        for term, names in zip(self.terms, self.names_by_term(), strict=True):
            for size in [len(names)] if term.is_correlated else [1] * len(names):
                start = blocks[-1].stop if blocks else 0
                blocks.append(range(start, start + size))
        return blocks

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
        """Return each row's group, or `NEW_GROUP` if its label is unknown, missing or absent."""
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
        """Find each value among the labels, however it is typed or spaced."""
        codes, distinct = pd.factorize(_long_numbers_as_text(new))
        values = pd.Series(list(distinct), dtype=object, name=new.name)
        places = positions_in(list(labels), values)
        if (is_unknown := places < 0).any():
            known, others = self._comparable(labels, values[is_unknown])
            # Only a key that one label has can find it.
            keys = known.dropna().drop_duplicates(keep=False)
            matches = pd.Index(keys).get_indexer(pd.Index(others))
            places[is_unknown] = np.append(keys.index, NEW_GROUP)[matches]
            if (is_vague := (matches < 0) & others.isin(known.dropna())).any():
                raise self._mismatch(labels.iloc[0], values[is_unknown][is_vague])
        return np.append(places, NEW_GROUP)[codes]

    def _comparable(
        self, labels: "pd.Series[Any]", values: "pd.Series[Any]"
    ) -> tuple["pd.Series[Any]", "pd.Series[Any]"]:
        """Convert both to times, to numbers or to plain text. The text "7" finds the number 7."""
        are_texts = [all(isinstance(v, str) for v in each) for each in (labels, values)]
        if (
            is_time(labels)
            and type(labels.iloc[0]) is type(values.iloc[0])
            and not isinstance(values.iloc[0], date)
        ):
            return labels, values  # periods or durations of one kind
        if is_time(labels) or is_time(values):
            known, others = _as_times(labels), _as_times(values)
            if known.hasnans or others.hasnans or known.dtype != others.dtype:
                raise self._mismatch(labels.iloc[0], values)
        elif all(are_texts):
            known, others = (_plain_text(each) for each in (labels, values))
            numbers, new = _as_numbers(known), _as_numbers(others)
            if not numbers.hasnans:
                # "007" may be "7" as another program wrote it, but "1.10" need not be "1.1".
                is_twin = new.isin(numbers) & (new.abs() < 1e15) & ~others.isin(known)
                if is_twin.any() and numbers.is_unique:
                    raise self._mismatch(labels.iloc[0], values[is_twin])
            elif (times := _as_times(known)).is_unique and not times.hasnans:
                later = _as_times(others)
                if later.dtype != times.dtype:
                    raise self._mismatch(labels.iloc[0], values)
                return times, later
            if _ignores_case(known):
                return known.str.casefold(), others.str.casefold()
            folded = known.str.casefold()
            is_twin = others.str.casefold().isin(folded) & ~others.isin(known)
            if is_twin.any() and folded.is_unique:
                raise DataError(
                    f"{values.name} has {listed(map(shown, values[is_twin]))}, which the fit knows "
                    "only in another letter case. If they are the same groups, spell them as "
                    "the fit does; if they are new, give them other labels."
                )
        else:
            known, others = _as_numbers(labels), _as_numbers(values)
            if known.dropna().duplicated().any():
                raise self._mismatch(labels.iloc[0], values)
        return known, others

    def _mismatch(self, label: Any, values: "pd.Series[Any]") -> DataError:
        return DataError(
            f"The groups of {self.text} had labels such as {shown(label)}, but {values.name} "
            f"now holds values such as {shown(values.iloc[0])}. Convert it to match."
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
    """Return the sorted combinations that occur in these columns, and each row's place there."""
    codes = np.zeros(len(columns[names[0]]), dtype=np.intp)
    for name in names:
        places, labels = pd.factorize(columns[name], sort=True)
        codes = pd.factorize(codes * len(labels) + places, sort=True)[0]
    examples = example_rows(codes)
    levels = {name: np.asarray(columns[name].iloc[examples]) for name in names}
    return pd.DataFrame(levels), codes


def clean_labels(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Clean a column of labels. Long whole numbers become text, and blank text is missing."""
    column = clean_column(_long_numbers_as_text(column))
    if column.dtype.kind == "O" and not is_time(column):
        blanks = [
            v for v in column.dropna().unique() if isinstance(v, str) and not v.strip()
        ]
        return column.mask(column.isin(blanks)) if blanks else column
    return column


def terms_text(random: Iterable[GroupDesign]) -> str:
    return " + ".join(each.grouping.text for each in random)


def example_rows(codes: Ints) -> Ints:
    """Return one row of each group that has any."""
    examples = np.empty(codes.max() + 1, dtype=np.intp)
    examples[codes] = np.arange(len(codes))
    return examples


def lies_within(inner: Ints, outer: Ints) -> bool:
    """Whether rows that share their `inner` group always share their `outer` one."""
    return np.array_equal(outer[example_rows(inner)[inner]], outer)


def outermost(random: Sequence[GroupDesign]) -> GroupDesign:
    """Return the first grouping, or the widest one that it is nested in."""
    return random[outermost_place([each.codes for each in random])]


def outermost_place(codes: Sequence[Ints]) -> int:
    around = (
        place for place, outer in enumerate(codes) if lies_within(codes[0], outer)
    )
    return min(around, key=lambda place: codes[place].max())


def copies_apart(
    random: Sequence[GroupDesign], number: Ints, whole: Ints | None = None
) -> tuple[GroupDesign, ...]:
    """Give each numbered copy of a `whole` group, and of those inside it, its own label.

    By default those are the `outermost` groups.
    """
    whole = outermost(random).codes if whole is None else whole
    relabelled = []
    for each in random:
        if lies_within(each.codes, whole):
            levels = each.grouping.levels
            pairs, codes = np.unique(
                number * len(levels) + each.codes, return_inverse=True
            )
            grouping = replace(each.grouping, levels=levels.iloc[pairs % len(levels)])
            each = replace(each, grouping=grouping, codes=codes)
        relabelled.append(each)
    return tuple(relabelled)


def _plain_text(labels: "pd.Series[Any]") -> "pd.Series[str]":
    return labels.astype(str).str.normalize("NFKC").str.split().str.join(" ")


def _ignores_case(labels: "pd.Series[str]") -> bool:
    """Whether case means nothing, as in words, or in codes that are all in one case."""
    text = "".join(labels)
    is_alike = are_words(labels) or text.islower() or text.isupper()
    return is_alike and labels.str.casefold().nunique() == labels.nunique()


def _as_times(labels: "pd.Series[Any]") -> "pd.Series[Any]":
    """Convert labels to times, in one time zone if any has one. What is no date is missing."""
    dates = labels.astype(object).map(
        lambda v: v if isinstance(v, str | date) else None
    )
    has_zone = any(getattr(each, "tzinfo", None) for each in dates)
    times = pd.to_datetime(dates, errors="coerce", format="ISO8601", utc=has_zone)
    return times.dt.as_unit("us")


def _as_numbers(labels: "pd.Series[Any]") -> "pd.Series[float]":
    return pd.to_numeric(labels.astype(object), errors="coerce").astype(float)


def _long_numbers_as_text(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Make text of identifiers with sixteen digits or more, which floats would merge."""
    is_whole = pd.api.types.infer_dtype(column) == "integer"
    if is_whole and column.notna().any() and column.dropna().abs().max() >= 2**53:
        return column.astype(object).map(str, na_action="ignore").astype("string")
    return column
